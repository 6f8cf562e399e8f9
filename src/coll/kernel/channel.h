/*
 * A collective among the kernels, or the CPUs, of a node, through memory that they all map.
 *
 * Thread block k of every rank forms channel k, which is independent of the others. In each round,
 * every rank copies a chunk to a stage (a buffer in its sync area), signals the others, and reads
 * their stages. A rank signals a round only after reading the previous one, so two stages are
 * enough and nothing needs an acknowledgement.
 */
#ifndef WEIR_COLL_KERNEL_CHANNEL_H
#define WEIR_COLL_KERNEL_CHANNEL_H

#include "coll/kernel/context.h"
#include "coll/kernel/reduce.h"

/* The includer defines the next four functions for its kind of sync area. */
WEIR_SHARED_CODE unsigned weir_stage_bytes(void);
WEIR_SHARED_CODE bool weir_reduces_own_part_unstaged(void); /* if sources need no alignment */
WEIR_SHARED_CODE char *weir_stage_of(const weir_coll_ctx_t *self, unsigned rank, uint64_t round);

/* The barrier of a round: signals this rank's stage, awaits the others' and makes them the sources.
 * Returns false after an abort, or to leave. */
WEIR_SHARED_CODE bool weir_meet(weir_coll_ctx_t *self);

/* A stage has one chunk for all the readers, or one for each. */
typedef struct {
    unsigned per_stage, bytes;
    uint64_t largest; /* of the blocks or parts that are cut into chunks */
    bool has_parts;
} weir_chunks_t;

WEIR_SHARED_CODE weir_chunks_t weir_chunks_of(const weir_coll_ctx_t *self, uint64_t largest)
{
    const weir_collective_launch_t *launch = self->launch;
    weir_chunks_t chunks = {1, 0, largest, launch->proto == WEIR_FUSE_TWO_PHASE};
    if (chunks.has_parts)
        chunks.largest = weir_part_bytes(largest, launch->size);
    if (chunks.has_parts || weir_is_wide(launch->call.signature.kind, WEIR_IN))
        chunks.per_stage = launch->size;
    const unsigned most = weir_stage_bytes() / chunks.per_stage & -256U;
    chunks.bytes = chunks.largest >= (uint64_t)most * self->blocks
                       ? most
                       : ((unsigned)chunks.largest / self->blocks + 256) & -256U;
    return chunks;
}

WEIR_SHARED_CODE weir_span_t weir_chunk_span(const weir_coll_ctx_t *self,
                                             const weir_chunks_t *chunks, unsigned side,
                                             unsigned other, uint64_t first)
{
    const weir_signature_t *signature = &self->launch->call.signature;
    return weir_span_cut(chunks->has_parts
                             ? weir_part_span(signature->bytes, chunks->largest, other)
                             : weir_span_for(self, signature, side, other),
                         first, chunks->bytes);
}

WEIR_SHARED_CODE void weir_stage(const weir_coll_ctx_t *self, const weir_chunks_t *chunks,
                                 uint64_t first)
{
    if (!weir_rank_has(&self->launch->call.signature, WEIR_IN, self->launch->rank))
        return;
    char *stage = weir_stage_of(self, self->launch->rank, self->round);
    const weir_group_t group = weir_group_for(chunks->per_stage);
    for (unsigned i = group.index; i < chunks->per_stage; i += group.count) {
        const weir_span_t span = weir_chunk_span(self, chunks, WEIR_IN, i, first);
        const bool stays =
            weir_reduces_own_part_unstaged() && chunks->has_parts && i == self->launch->rank;
        if (span.bytes && !stays)
            weir_group_copy(stage + (size_t)i * chunks->bytes, self->buffers[WEIR_IN] + span.offset,
                            span.bytes, group);
    }
}

/* Staging needs no peer, so it can overlap the exchange of signature words. */
WEIR_SHARED_CODE void weir_stage_first_chunk(const weir_coll_ctx_t *self, uint64_t largest)
{
    const weir_chunks_t chunks = weir_chunks_of(self, largest);
    weir_stage(self, &chunks, (uint64_t)self->block * chunks.bytes);
}

/* `offset` is where this rank's chunk lies in a stage. */
WEIR_SHARED_CODE void weir_fetch_chunks(const weir_coll_ctx_t *self, const weir_chunks_t *chunks,
                                        uint64_t first, unsigned offset)
{
    const weir_sources_t sources = weir_sources_of(self, &self->launch->call.signature);
    const weir_group_t group = weir_group_for(sources.count);
    for (unsigned i = group.index; i < sources.count; i += group.count) {
        /* Each rank begins with itself, so that they do not all read one GPU at once. */
        const unsigned rank = sources.first + (i + self->launch->rank) % sources.count;
        const weir_span_t span = weir_chunk_span(self, chunks, WEIR_OUT, rank, first);
        if (span.bytes)
            weir_group_copy(self->buffers[WEIR_OUT] + span.offset,
                            self->shared->sources[rank] + offset, span.bytes, group);
    }
}

/* In two phases the result goes to the next stage, from which all ranks then fetch it. */
WEIR_SHARED_CODE void weir_reduce_chunk(const weir_coll_ctx_t *self, const weir_chunks_t *chunks,
                                        uint64_t first, unsigned offset)
{
    const weir_collective_launch_t *launch = self->launch;
    const weir_signature_t *signature = &launch->call.signature;
    const weir_span_t span = weir_chunk_span(self, chunks, WEIR_OUT, launch->rank, first);
    if (span.bytes && weir_reduces_own_part_unstaged() && chunks->has_parts)
        self->shared->sources[launch->rank] = self->buffers[WEIR_IN] + span.offset - offset;
    if (span.bytes && weir_rank_has(signature, WEIR_OUT, launch->rank))
        weir_block_reduce(chunks->has_parts ? weir_stage_of(self, launch->rank, self->round)
                                            : self->buffers[WEIR_OUT] + span.offset,
                          self->shared->sources, launch->size, offset, (unsigned)span.bytes,
                          signature->type, signature->op);
}

/* Returns false after an abort, or to leave. */
WEIR_SHARED_CODE bool weir_run_channel(weir_coll_ctx_t *self, uint64_t largest,
                                       bool is_first_staged)
{
    const weir_chunks_t chunks = weir_chunks_of(self, largest);
    const unsigned offset = chunks.per_stage > 1 ? self->launch->rank * chunks.bytes : 0;
    const bool reduces = weir_is_reduction(self->launch->call.signature.kind);
    for (uint64_t first = self->resumes_at ? self->position : (uint64_t)self->block * chunks.bytes;
         first < chunks.largest;
         first += (uint64_t)self->blocks * chunks.bytes, is_first_staged = false) {
        const bool is_reduced = self->resumes_at == WEIR_AT_REDUCED;
        if (!is_first_staged && !self->resumes_at)
            weir_stage(self, &chunks, first);
        if (!is_reduced && !weir_meet(self))
            return weir_coll_stop_at(self, WEIR_AT_STAGED, first);
        if (reduces && !is_reduced)
            weir_reduce_chunk(self, &chunks, first, offset);
        if (chunks.has_parts && !weir_meet(self))
            return weir_coll_stop_at(self, WEIR_AT_REDUCED, first);
        if (!reduces || chunks.has_parts)
            weir_fetch_chunks(self, &chunks, first, reduces ? 0 : offset);
    }
    return true;
}

#endif
