/*
 * Zero-copy: a large collective straight between the ranks' registered buffers.
 *
 * Each rank sends its offer (coll/offer.h) to all with its signature word. So all know whether
 * every rank sees every buffer, and otherwise all stage the data.
 *
 * After an abort, a rank's kernel must not end while a peer's still touches its buffers. So a block
 * announces its copy and then looks whether a rank has closed its buffers, and a rank that gives up
 * closes them and then waits for the copies that are announced. One of the two sees the other. A
 * copy never waits, so it ends soon unless its process does.
 */
#ifndef WEIR_COLL_KERNEL_ZCOPY_H
#define WEIR_COLL_KERNEL_ZCOPY_H

#include "coll/kernel/sync.h"
#include "coll/offer.h"

/* Offers --------------------------------------------------------------------------------------- */

WEIR_SHARED_CODE bool weir_has_offers(const weir_coll_ctx_t *self)
{
    return self->wide && !weir_is_uneven(self->launch->call.signature.kind);
}

WEIR_SHARED_CODE unsigned weir_offer_bytes(unsigned size)
{
    return (unsigned)(offsetof(weir_offer_t, views) + size * sizeof(weir_view_t));
}

/* The registry is in pinned memory and slow to read, but that need not await earlier kernels. */
WEIR_SHARED_CODE void weir_make_offer(const weir_coll_ctx_t *self)
{
    const weir_zcopy_launch_t *zcopy = &self->wide->zcopy;
    weir_offer_t *offer = &self->shared->meta.offer;
    WEIR_FOR_RANKS (rank, self->launch->size) {
        offer->views[rank] = zcopy->offer.views[rank];
        if (zcopy->reads_registry && rank != self->launch->rank)
            offer->views[rank] = weir_view_of(
                ((const weir_segment_t *)WEIR_POINTER_AT(self->launch->wait_ctx.segment))
                    ->registrations,
                &zcopy->registered, zcopy->mappers[rank]);
    }
    if (weir_is_last_thread())
        offer->moment = zcopy->offer.moment;
}

/* Whether this rank may have offered its buffers. */
WEIR_SHARED_CODE bool weir_is_registered(const weir_coll_ctx_t *self)
{
    return self->wide && weir_has_offers(self) &&
           self->wide->zcopy.offer.views[self->launch->rank].moment != WEIR_UNSEEN;
}

/* The offers have arrived as LL words. */
WEIR_SHARED_CODE const weir_offer_t *weir_offer_of(const weir_coll_ctx_t *self, unsigned rank)
{
    return (const weir_offer_t *)(const void *)&self->shared
        ->ll[rank * weir_offer_bytes(self->launch->size) / 8];
}

/* A kernel may use only what its process had mapped at the launch. */
WEIR_SHARED_CODE bool weir_all_see_all(const weir_coll_ctx_t *self)
{
    const unsigned size = self->launch->size;
    bool sees = true;
    WEIR_KEEP_ROLLED
    WEIR_FOR_THREADS (pair, size * size)
        sees &= weir_offer_of(self, pair / size)->views[pair % size].moment <=
                weir_offer_of(self, pair % size)->moment;
    return weir_block_all(sees);
}

/* Copying -------------------------------------------------------------------------------------- */

WEIR_SHARED_CODE char *weir_buffer_of(const weir_coll_ctx_t *self, unsigned rank, unsigned side,
                                      uint64_t offset)
{
    const weir_view_t *view = &weir_offer_of(self, rank)->views[self->launch->rank];
    return (char *)WEIR_POINTER_AT(view->buffers[side]) + offset;
}

/* Where all ranks share one block or vector, each takes a part of it. Each page touched takes an
 * entry in the GPU's TLB, so that is one range. */
WEIR_SHARED_CODE weir_span_t weir_own_span(const weir_collective_launch_t *launch)
{
    const weir_signature_t *signature = &launch->call.signature;
    const weir_span_t whole = {0, signature->bytes};
    if (weir_is_wide(signature->kind, WEIR_IN) || weir_is_wide(signature->kind, WEIR_OUT))
        return whole;
    return weir_part_span(whole.bytes, (weir_part_bytes(whole.bytes, launch->size) + 127) & -128ULL,
                          launch->rank);
}

/* A rank writes its input to the ranks that get it. But from a root, and in a reduction, it reads
 * the inputs of its own part or block, so that every rank has a share of the work. */
WEIR_SHARED_CODE void weir_copy_share(const weir_coll_ctx_t *self)
{
    const weir_collective_launch_t *launch = self->launch;
    const weir_signature_t *signature = &launch->call.signature;
    const bool reduces = weir_is_reduction(signature->kind);
    const bool reads = reduces || weir_comes_from_root(signature->kind);
    const bool has_wide_input = weir_is_wide(signature->kind, WEIR_IN);
    const weir_span_t span = weir_own_span(launch);
    const uint64_t own_block = launch->rank * signature->bytes;
    weir_moves_t *moves = self->shared->moves;
    WEIR_FOR_RANKS (i, launch->size) {
        const unsigned reader = weir_rank_at(self, i);
        const unsigned writer = reduces ? i : reads ? (unsigned)signature->root : launch->rank;
        const uint64_t block = reads ? own_block : reader * signature->bytes;
        moves->sources[i] =
            weir_buffer_of(self, writer, WEIR_IN, has_wide_input ? block : span.offset);
        moves->lengths[i] = span.bytes;
        moves->targets[i] =
            weir_rank_has(signature, WEIR_OUT, reader)
                ? weir_buffer_of(self, reader, WEIR_OUT,
                                 weir_is_wide(signature->kind, WEIR_OUT) ? own_block : span.offset)
                : NULL;
    }
    const unsigned targets = reads && has_wide_input ? 1 : launch->size;
    if (weir_is_leader())
        weir_moves_count(moves,
                         reduces          ? launch->size
                         : has_wide_input ? targets
                                          : 1,
                         targets, 0, 0);
    weir_block_sync();
    const weir_coll_chunk_t chunk = {
        0, span.bytes, 0, 0, (uint16_t)self->block, (uint16_t)self->blocks};
    if (reduces)
        weir_block_reduce(moves, chunk, signature->type, signature->op);
    else
        weir_block_copy_all(moves, chunk);
}

/* Aborts --------------------------------------------------------------------------------------- */

/* Returns whether the buffers of all ranks are open. */
WEIR_SHARED_CODE bool weir_announce_copy(const weir_coll_ctx_t *self)
{
    const weir_collective_launch_t *launch = self->launch;
    bool is_open = true;
    WEIR_FOR_RANKS (rank, launch->size) {
        weir_store(&weir_sync_of(self, rank)->channels[self->block].copies[launch->rank],
                   self->round + 1);
        weir_full_fence(launch->same_gpu);
        is_open &= !weir_load(&self->sync->closed[rank]);
    }
    return weir_block_all(is_open);
}

/* Whether a peer that lives has announced a copy, and not yet voted on it. */
WEIR_SHARED_CODE bool weir_is_peer_copying(const weir_coll_ctx_t *self)
{
    const weir_collective_launch_t *launch = self->launch;
    bool is_copying = false;
    WEIR_KEEP_ROLLED
    WEIR_FOR_THREADS (i, WEIR_MOST_CHANNELS * launch->size) {
        const unsigned rank = i / WEIR_MOST_CHANNELS;
        const weir_coll_channel_t *channel = &self->sync->channels[i % WEIR_MOST_CHANNELS];
        const uint64_t round = weir_load(&channel->copies[rank]);
        is_copying |= rank != launch->rank &&
                      weir_load_acquire(&channel->votes[round % 2][rank]) / 2 < round &&
                      !(weir_load_acquire(&self->page->ended_ranks) >> rank & 1);
    }
    return weir_block_any(is_copying);
}

/* For good, as an abort is final. */
WEIR_SHARED_CODE void weir_close_buffers(const weir_coll_ctx_t *self)
{
    const weir_collective_launch_t *launch = self->launch;
    WEIR_FOR_RANKS (rank, launch->size) {
        weir_store(&weir_sync_of(self, rank)->closed[launch->rank], 1);
        weir_full_fence(launch->same_gpu);
    }
    weir_block_sync();
    const uint64_t deadline = weir_wall_clock() + WEIR_LONGEST_COPY;
    while (weir_is_peer_copying(self) && weir_block_all(weir_wall_clock() < deadline))
        weir_block_rest();
}

/* The votes say that all ranks have finished with this rank's buffers. Returns false after an
 * abort, or to leave. */
WEIR_SHARED_CODE bool weir_coll_zcopy(weir_coll_ctx_t *self)
{
    if (self->resumes_at == WEIR_AT_START) {
        const bool is_open = weir_announce_copy(self);
        if (is_open)
            weir_copy_share(self);
        weir_vote(self, is_open);
    }
    return weir_await_votes(self) || weir_coll_stop_at(self, WEIR_AT_COPIED, 0);
}

#endif
