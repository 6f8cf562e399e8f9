/*
 * Zero-copy: a large broadcast, allgather or allreduce straight between the ranks' buffers.
 *
 * Each rank sends the names (allocation id and offset) of its two buffers with its signature word,
 * and looks up its peers' among the launch's mappings. All then vote, and stage the data instead if
 * a mapping is missing. Copying twice harms only an in-place reduction, so only that votes before
 * it copies.
 */
#ifndef WEIR_COLL_KERNEL_ZCOPY_H
#define WEIR_COLL_KERNEL_ZCOPY_H

#include "coll/kernel/sync.h"

WEIR_SHARED_CODE bool weir_tries_zcopy(const weir_coll_ctx_t *self)
{
    return self->wide && !weir_is_uneven(self->launch->call.signature.kind);
}

/* Parameters are slow to read the first time, and reading them need not await earlier kernels. */
WEIR_SHARED_CODE void weir_fetch_parameters(const weir_coll_ctx_t *self)
{
    WEIR_FOR_THREADS (i, self->wide->mapping_count)
        self->shared->mappings[i] = self->wide->mappings[i];
    WEIR_FOR_THREADS (i, sizeof self->wide->meta / sizeof(uint64_t))
        self->shared->meta[i] = self->wide->meta[i];
    WEIR_FOR_THREADS (rank, self->launch->size) /* only to warm the cache */
        self->shared->buffers[WEIR_IN][rank] = self->launch->peer_sync[rank];
    weir_block_sync();
}

/* Where this GPU sees a buffer that `rank` has named, or 0. */
WEIR_SHARED_CODE uint64_t weir_look_up(const weir_coll_ctx_t *self, unsigned rank, unsigned side)
{
    if (rank == self->launch->rank)
        return self->launch->call.buffers[side];
    uint64_t name[2];
    memcpy(name, &self->shared->ll[(rank * 2 + side) * sizeof name / 4], sizeof name);
    for (unsigned i = 0; i < self->wide->mapping_count; i++)
        if (self->shared->mappings[i].key == weir_mapping_key(rank, name[0]))
            return self->shared->mappings[i].address + name[1];
    return 0;
}

/* Returns whether this rank sees every buffer. */
WEIR_SHARED_CODE bool weir_look_up_all(const weir_coll_ctx_t *self)
{
    const weir_collective_launch_t *launch = self->launch;
    bool has_all = true;
    WEIR_FOR_THREADS (i, 2 * launch->size) {
        const uint64_t address = weir_look_up(self, i / 2, i % 2);
        self->shared->buffers[i % 2][i / 2] = address;
        has_all &=
            !weir_rank_has(&launch->call.signature, i % 2, i / 2) || (address && address % 16 == 0);
    }
    return weir_block_all(has_all);
}

/* Whether an allreduce is in place on any rank, which then sent the same name twice. */
WEIR_SHARED_CODE bool weir_reduces_in_place(const weir_coll_ctx_t *self)
{
    enum { NAME_WORDS = 4 };
    bool is_in_place = false;
    if (self->launch->call.signature.kind != WEIR_ALLREDUCE)
        return false;
    WEIR_FOR_THREADS (rank, self->launch->size) {
        const weir_half_t *names = &self->shared->ll[(size_t)rank * 2 * NAME_WORDS];
        bool is_same = true;
        for (unsigned i = 0; i < NAME_WORDS; i++)
            is_same &= names[i] == names[NAME_WORDS + i];
        is_in_place |= is_same;
    }
    return weir_block_any(is_in_place);
}

/* A rank reads its block, or its part of the vector, once, and writes that to every output. */
WEIR_SHARED_CODE void weir_copy_share(const weir_coll_ctx_t *self)
{
    const weir_collective_launch_t *launch = self->launch;
    const weir_signature_t *signature = &launch->call.signature;
    const bool gathers = signature->kind == WEIR_ALLGATHER;
    const bool reduces = signature->kind == WEIR_ALLREDUCE;
    /* Each page touched takes an entry in the GPU's TLB, so a rank keeps to one range. */
    const uint64_t share = weir_part_bytes(signature->bytes, gathers ? 1 : launch->size);
    const uint64_t stretch = (share + 127) & -128ULL;
    const uint64_t start = gathers ? 0 : launch->rank * stretch;
    const weir_tiles_t tiles = {
        start + (uint64_t)self->block * WEIR_TILE_BYTES,
        start + stretch < signature->bytes ? start + stretch : signature->bytes, self->blocks};
    const uint64_t shift = gathers ? launch->rank * signature->bytes : 0;
    const unsigned skipped =
        signature->kind == WEIR_BROADCAST ? (unsigned)signature->root : launch->size;
    const unsigned targets = launch->size - (skipped < launch->size);
    weir_collective_block_t *shared = self->shared;
    WEIR_FOR_THREADS (i, launch->size) {
        const unsigned source = reduces ? i : gathers ? launch->rank : skipped;
        shared->sources[i] = (const char *)WEIR_POINTER_AT(shared->buffers[WEIR_IN][source]);
        if (i != skipped)
            shared->targets[i - (i > skipped)] =
                (char *)WEIR_POINTER_AT(shared->buffers[WEIR_OUT][i] + shift);
    }
    weir_block_sync();
    if (reduces)
        weir_block_reduce_to_all(shared->targets, shared->sources, targets, tiles, signature->type,
                                 signature->op);
    else
        weir_block_copy_to_all(shared->targets, targets, shared->sources[0], tiles);
}

/* Sets *is_done, unless the data has to be staged. The last vote also says that all ranks have
 * finished with this rank's buffers. Returns false after an abort, or to leave. */
WEIR_SHARED_CODE bool weir_coll_zcopy(weir_coll_ctx_t *self, bool *is_done)
{
    if (self->resumes_at != WEIR_AT_VOTE_AFTER_COPY) {
        *is_done = weir_look_up_all(self);
        if (weir_reduces_in_place(self) && !weir_vote(self, is_done))
            return weir_coll_stop_at(self, WEIR_AT_VOTE_BEFORE_COPY, 0);
        if (*is_done)
            weir_copy_share(self);
    }
    return weir_vote(self, is_done) || weir_coll_stop_at(self, WEIR_AT_VOTE_AFTER_COPY, 0);
}

#endif
