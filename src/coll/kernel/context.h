/* A thread block's state in a collective within a node, and the ranks that it reads from. */
#ifndef WEIR_COLL_KERNEL_CONTEXT_H
#define WEIR_COLL_KERNEL_CONTEXT_H

#include "coll/kernel/moves.h"
#include "gpu/kernel/handoff.h"
#include "gpu/kernel/spin.h"

/* WEIR_FOR_THREADS for a count up to a warp's. A loop would be unrolled, and cost registers. */
/* NOLINTBEGIN(bugprone-macro-parentheses): it declares the index */
#ifdef __CUDACC__
#define WEIR_FOR_RANKS(index, count)                                                               \
    for (unsigned index = threadIdx.x; index < (count); index = ~0U)
#else
#define WEIR_FOR_RANKS WEIR_FOR_THREADS
#endif
/* NOLINTEND(bugprone-macro-parentheses) */

/* The steps that each chunk takes: see coll/kernel/channel.h. */
enum { WEIR_STEP_STAGE, WEIR_STEP_REDUCE, WEIR_STEP_FETCH, WEIR_STEPS };

/* In the block's shared memory. */
typedef struct {
    uint64_t ll[WEIR_COLL_LL_BYTES / 8] WEIR_ALIGNED(16); /* the data of pairs of LL words */
    weir_moves_t moves[WEIR_STEPS];
    union {
        weir_sizes_t sizes;
        weir_offer_t offer;
    } meta; /* this rank's */
    uint32_t first_mark;
    weir_block_t helper;
} weir_collective_block_t;

/* Each thread's private state. */
typedef struct {
    weir_collective_block_t *shared;
    const weir_collective_launch_t *launch;
    const weir_wide_launch_t *wide;
    weir_coll_sync_t *sync;
    weir_coll_page_t *page;
    unsigned block, blocks;
    unsigned channels; /* the blocks that all ranks have */
    uint64_t stamp, launch_number;
    uint64_t round; /* of the channel, over all collectives */
    weir_waiter_t waiter;

    bool stays;          /* for as long as it has to wait */
    unsigned resumes_at; /* a wait that another block has begun, or WEIR_AT_START */
    bool is_leaving;     /* a function has returned false to leave, not for an abort */
    unsigned left_at;
    uint64_t position;
    /* For the block that stays. */
    bool only_waits, has_arrived;
    uint64_t handoffs;
} weir_coll_ctx_t;

WEIR_SHARED_CODE weir_coll_ctx_t weir_coll_ctx(weir_collective_block_t *shared,
                                               const weir_collective_launch_t *launch,
                                               const weir_wide_launch_t *wide, unsigned block,
                                               unsigned blocks)
{
    weir_coll_ctx_t self = {shared,
                            launch,
                            wide,
                            (weir_coll_sync_t *)WEIR_POINTER_AT(launch->sync),
                            (weir_coll_page_t *)WEIR_POINTER_AT(launch->page),
                            block,
                            blocks,
                            blocks,
                            0,
                            0,
                            0,
                            weir_waiter(&launch->wait_ctx, &shared->helper),
                            false,
                            WEIR_AT_START,
                            false,
                            WEIR_AT_START,
                            0,
                            false,
                            false,
                            0};
    return self;
}

/* Call after each failed poll, counting from 1. The block that stays looks up whenever another has
 * left, since the peers may be waiting for that one's work. */
WEIR_SHARED_CODE bool weir_coll_stops_waiting(weir_coll_ctx_t *self, unsigned polls,
                                              uint32_t *since, uint32_t patience)
{
    if (!self->stays)
        return self->is_leaving = weir_is_out_of_patience(polls, since, patience);
    if (weir_waiter_gives_up(&self->waiter))
        return true;
    return self->is_leaving = polls % WEIR_POLLS_PER_CLOCK_CHECK == 0 &&
                              weir_block_any(weir_is_leader() &&
                                             weir_load(&self->sync->handoffs) != self->handoffs);
}

/* For a wait that a late rank, or a network, may make long. */
WEIR_SHARED_CODE uint32_t weir_coll_patience(const weir_coll_ctx_t *self)
{
    return self->launch->is_followed ? WEIR_SHORT_PATIENCE_NS : WEIR_PATIENCE_NS;
}

/* Peers may copy into a registered buffer until its kernel has ended. So that may leave its work to
 * a second launch only once CUDA has taken that. */
WEIR_SHARED_CODE bool weir_coll_has_second_launch(const weir_coll_ctx_t *self)
{
    const weir_collective_launch_t *launch = self->launch;
    return launch->is_followed &&
           (!launch->second_launch ||
            weir_block_sees(&self->page->second_launches, launch->second_launch));
}

/* Call when a wait is over. Returns whether the work behind it is for the second launch. */
WEIR_SHARED_CODE bool weir_coll_hands_over(weir_coll_ctx_t *self)
{
    if (self->stays && !self->only_waits)
        self->only_waits = weir_coll_has_second_launch(self);
    return self->is_leaving = self->has_arrived = self->only_waits;
}

/* Returns false. */
WEIR_SHARED_CODE bool weir_coll_stop_at(weir_coll_ctx_t *self, unsigned place, uint64_t position)
{
    self->left_at = place;
    self->position = position;
    return false;
}

/* NULL if this rank does not use the buffer. */
WEIR_SHARED_CODE char *weir_own_buffer(const weir_coll_ctx_t *self, unsigned side)
{
    const uint64_t address = self->launch->call.buffers[side];
    return address ? (char *)WEIR_POINTER_AT(address) : NULL;
}

/* Each rank counts from itself, so that they do not all turn to one GPU at once. */
WEIR_SHARED_CODE unsigned weir_rank_at(const weir_coll_ctx_t *self, unsigned distance)
{
    const unsigned rank = self->launch->rank + distance;
    return rank < self->launch->size ? rank : rank - self->launch->size;
}

WEIR_SHARED_CODE bool weir_rank_has(const weir_signature_t *signature, unsigned side, unsigned rank)
{
    return weir_has_side(signature->kind, side, (int)rank == signature->root);
}

WEIR_SHARED_CODE weir_span_t weir_span_for(const weir_coll_ctx_t *self,
                                           const weir_signature_t *signature, unsigned side,
                                           unsigned other)
{
    if (self->wide && weir_is_uneven(signature->kind))
        return weir_block_span(signature, self->wide->spans, self->launch->size, side, other);
    const weir_span_t span = {weir_is_wide(signature->kind, side) ? other * signature->bytes : 0,
                              signature->bytes};
    return span;
}

/* The ranks that this one reads from. */
typedef struct {
    unsigned first, count;
} weir_sources_t;

WEIR_SHARED_CODE weir_sources_t weir_sources_of(const weir_coll_ctx_t *self,
                                                const weir_signature_t *signature)
{
    const bool is_root_alone = weir_comes_from_root(signature->kind);
    weir_sources_t sources = {
        is_root_alone ? (unsigned)signature->root : 0,
        is_root_alone ? 1 : weir_count_givers(signature, self->launch->rank, self->launch->size)};
    if (!weir_rank_has(signature, WEIR_OUT, self->launch->rank))
        sources.count = 0;
    return sources;
}

#endif
