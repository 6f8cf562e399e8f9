/*
 * A staged collective among the kernels, or the CPUs, of a node, through memory that they all map.
 *
 * Thread block k of every rank forms channel k, which is independent of the others. In each round,
 * every rank copies a chunk for each peer to a stage (a buffer in a sync area), signals them, and
 * reads the chunks that are for it. A rank signals a round only after reading the previous one, so
 * two stages are enough and nothing needs an acknowledgement. A rank's own block is never staged.
 *
 * A stage has a slot for each peer of its owner. Between GPUs a writer pushes into its slot at each
 * reader, so no load crosses a link. Where all ranks share one memory, a writer fills its own stage
 * instead, and so needs to write a chunk that is for all readers only once.
 */
#ifndef WEIR_COLL_KERNEL_CHANNEL_H
#define WEIR_COLL_KERNEL_CHANNEL_H

#include "coll/kernel/context.h"
#include "coll/kernel/reduce.h"

/* The includer defines the next three functions for its kind of sync area. */
WEIR_SHARED_CODE char *weir_stages_of(const weir_coll_ctx_t *self, unsigned rank);
WEIR_SHARED_CODE unsigned weir_stage_offset(const weir_coll_ctx_t *self, uint64_t round);

/* The barrier that ends a round: signals this rank's chunks, and awaits the others'. Returns false
 * after an abort, or to leave. */
WEIR_SHARED_CODE bool weir_meet(weir_coll_ctx_t *self);

WEIR_SHARED_CODE bool weir_has_parts(const weir_coll_ctx_t *self)
{
    return self->launch->proto == WEIR_FUSE_TWO_PHASE;
}

/* Slots ---------------------------------------------------------------------------------------- */

WEIR_SHARED_CODE char *weir_slot_of(const weir_coll_ctx_t *self, unsigned writer, unsigned reader,
                                    bool fans_out)
{
    const bool pushes = self->launch->pushes;
    const unsigned owner = pushes ? reader : writer;
    const unsigned peer = pushes ? writer : reader;
    const unsigned slot = fans_out && !pushes ? 0 : peer - (peer > owner);
    return weir_stages_of(self, owner) + (size_t)slot * self->launch->slot_bytes;
}

/* Where output for the peer `distance` ranks on goes. NULL if it takes none, or shares the slot of
 * the peer before it. */
WEIR_SHARED_CODE char *weir_slot_for(const weir_coll_ctx_t *self, unsigned distance, bool fans_out)
{
    const weir_collective_launch_t *launch = self->launch;
    const unsigned reader = weir_rank_at(self, distance);
    const bool is_shared =
        fans_out && !launch->pushes && distance > 1 &&
        weir_rank_has(&launch->call.signature, WEIR_OUT, weir_rank_at(self, distance - 1));
    return is_shared || !weir_rank_has(&launch->call.signature, WEIR_OUT, reader)
               ? NULL
               : weir_slot_of(self, launch->rank, reader, fans_out);
}

/* The moves of each step ----------------------------------------------------------------------- */

/* The block or part that is for, or from, `other`. */
WEIR_SHARED_CODE weir_span_t weir_share_of(const weir_coll_ctx_t *self, unsigned side,
                                           unsigned other)
{
    const weir_signature_t *signature = &self->launch->call.signature;
    return weir_has_parts(self) ? weir_part_span(signature->bytes, self->launch->part_bytes, other)
                                : weir_span_for(self, signature, side, other);
}

/* NULL if that is empty, or this rank has no such buffer. */
WEIR_SHARED_CODE char *weir_own_share(const weir_coll_ctx_t *self, unsigned side, unsigned other)
{
    const weir_span_t span = weir_share_of(self, side, other);
    char *buffer = weir_own_buffer(self, side);
    return span.bytes && buffer ? buffer + span.offset : NULL;
}

/* Input goes to the peers' slots. Unless it is to be reduced, this rank's own goes to its output.
 */
WEIR_SHARED_CODE void weir_list_stage(const weir_coll_ctx_t *self, unsigned i, weir_moves_t *moves)
{
    const weir_collective_launch_t *launch = self->launch;
    const unsigned reader = weir_rank_at(self, i);
    const bool fans_out = weir_input_fans_out(self->launch);
    moves->sources[i] = weir_own_share(self, WEIR_IN, reader);
    moves->lengths[i] = moves->sources[i] ? weir_share_of(self, WEIR_IN, reader).bytes : 0;
    if (i) {
        moves->targets[i] = weir_has_parts(self) ? weir_slot_of(self, launch->rank, reader, false)
                                                 : weir_slot_for(self, i, fans_out);
        return;
    }
    moves->targets[0] = weir_is_reduction(launch->call.signature.kind)
                            ? NULL
                            : weir_own_share(self, WEIR_OUT, reader);
    weir_moves_count(moves, fans_out ? 1 : launch->size, launch->size, 0, ~1U);
}

/* This rank's share is reduced into its output, or in a broadcast taken from the root. In two
 * phases the same pass stages the result for the peers. */
WEIR_SHARED_CODE void weir_list_reduce(const weir_coll_ctx_t *self, unsigned i, weir_moves_t *moves)
{
    const weir_collective_launch_t *launch = self->launch;
    const bool reduces = weir_is_reduction(launch->call.signature.kind);
    const unsigned writer = reduces ? i : (unsigned)launch->call.signature.root;
    moves->sources[i] = writer == launch->rank ? weir_own_share(self, WEIR_IN, writer)
                                               : weir_slot_of(self, writer, launch->rank,
                                                              weir_input_fans_out(self->launch));
    if (i) {
        moves->targets[i] = weir_slot_for(self, i, true);
        return;
    }
    moves->targets[0] = weir_own_share(self, WEIR_OUT, launch->rank);
    moves->lengths[0] = weir_has_parts(self) || moves->targets[0]
                            ? weir_share_of(self, WEIR_OUT, launch->rank).bytes
                            : 0;
    weir_moves_count(
        moves, reduces ? weir_count_givers(&launch->call.signature, launch->rank, launch->size) : 1,
        weir_has_parts(self) ? launch->size : 1,
        reduces ? ~(1U << launch->rank) : writer != launch->rank, ~1U);
}

WEIR_SHARED_CODE void weir_list_fetch(const weir_coll_ctx_t *self, unsigned i, weir_moves_t *moves)
{
    const weir_collective_launch_t *launch = self->launch;
    if (!i) {
        weir_moves_count(moves, launch->size - 1, launch->size - 1, ~0U, 0);
        return;
    }
    const unsigned writer = weir_rank_at(self, i);
    const bool has_parts = weir_has_parts(self);
    const bool gives = has_parts || weir_rank_has(&launch->call.signature, WEIR_IN, writer);
    moves->sources[i - 1] =
        weir_slot_of(self, writer, launch->rank, has_parts || weir_input_fans_out(self->launch));
    moves->targets[i - 1] = gives ? weir_own_share(self, WEIR_OUT, writer) : NULL;
    moves->lengths[i - 1] = moves->targets[i - 1] ? weir_share_of(self, WEIR_OUT, writer).bytes : 0;
}

/* The first index for this thread in a step's list. Each step has a warp, but not the leader's. */
WEIR_SHARED_CODE unsigned weir_first_to_list(unsigned step)
{
    return weir_thread_count() == 1 ? 0 : weir_thread_index() - (step + 1) * WEIR_WARP_THREADS;
}

/* A barrier must follow. */
WEIR_SHARED_CODE void weir_list_moves(const weir_coll_ctx_t *self)
{
    const unsigned size = self->launch->size;
    const bool reduces = weir_is_reduction(self->launch->call.signature.kind);
    weir_moves_t *moves = self->shared->moves;
    WEIR_KEEP_ROLLED
    for (unsigned i = weir_first_to_list(WEIR_STEP_STAGE); i < size; i += weir_thread_count())
        weir_list_stage(self, i, &moves[WEIR_STEP_STAGE]);
    WEIR_KEEP_ROLLED
    for (unsigned i = weir_first_to_list(WEIR_STEP_REDUCE);
         i < size && (reduces || weir_has_parts(self)); i += weir_thread_count())
        weir_list_reduce(self, i, &moves[WEIR_STEP_REDUCE]);
    WEIR_KEEP_ROLLED
    for (unsigned i = weir_first_to_list(WEIR_STEP_FETCH);
         i < size && (!reduces || weir_has_parts(self)); i += weir_thread_count())
        weir_list_fetch(self, i, &moves[WEIR_STEP_FETCH]);
}

/* Running -------------------------------------------------------------------------------------- */

/* `largest` is the longest block or part of any rank. */
WEIR_SHARED_CODE unsigned weir_chunk_size_for(const weir_coll_ctx_t *self, uint64_t largest)
{
    const unsigned most = self->launch->slot_bytes;
    return largest >= (uint64_t)most * self->channels
               ? most
               : ((unsigned)largest / self->channels + 256) & -256U;
}

WEIR_SHARED_CODE void weir_take_step(const weir_coll_ctx_t *self, unsigned step, uint64_t first,
                                     unsigned bytes)
{
    const weir_signature_t *signature = &self->launch->call.signature;
    const weir_coll_chunk_t chunk = {first,
                                     bytes,
                                     weir_stage_offset(self, self->round - 1),
                                     weir_stage_offset(self, self->round),
                                     0,
                                     1};
    if (step == WEIR_STEP_REDUCE && weir_is_reduction(signature->kind))
        weir_block_reduce(&self->shared->moves[step], chunk, signature->type, signature->op);
    else
        weir_block_copy_all(&self->shared->moves[step], chunk);
}

/* Staging needs no peer, so it can overlap the exchange of signature words. */
WEIR_SHARED_CODE void weir_stage_first_chunk(const weir_coll_ctx_t *self)
{
    const unsigned bytes = weir_chunk_size_for(self, self->launch->part_bytes);
    weir_block_sync();
    weir_take_step(self, WEIR_STEP_STAGE, (uint64_t)self->block * bytes, bytes);
}

/* The step behind the barrier that follows `step`. */
WEIR_SHARED_CODE unsigned weir_step_after(const weir_coll_ctx_t *self, unsigned step)
{
    const bool reduces =
        weir_has_parts(self) || weir_is_reduction(self->launch->call.signature.kind);
    return step == WEIR_STEP_STAGE && reduces ? WEIR_STEP_REDUCE : WEIR_STEP_FETCH;
}

/* One loop takes every step, so that a kernel has the code of a copy only once. Returns false after
 * an abort, or to leave. */
WEIR_SHARED_CODE bool weir_run_channel(weir_coll_ctx_t *self, uint64_t largest,
                                       bool is_first_staged)
{
    const unsigned bytes = weir_chunk_size_for(self, largest);
    uint64_t first = self->resumes_at ? self->position : (uint64_t)self->block * bytes;
    unsigned step = self->resumes_at == WEIR_AT_REDUCED ? WEIR_STEP_REDUCE : WEIR_STEP_STAGE;
    for (bool is_taken = is_first_staged || self->resumes_at; first < largest || self->resumes_at;
         is_taken = false) {
        if (!is_taken)
            weir_take_step(self, step, first, bytes);
        if (step == WEIR_STEP_FETCH || (step == WEIR_STEP_REDUCE && !weir_has_parts(self))) {
            first += (uint64_t)self->channels * bytes;
            step = WEIR_STEP_STAGE;
        } else if (weir_meet(self)) {
            step = weir_step_after(self, step);
        } else {
            return weir_coll_stop_at(
                self, step == WEIR_STEP_STAGE ? WEIR_AT_STAGED : WEIR_AT_REDUCED, first);
        }
    }
    return true;
}

#endif
