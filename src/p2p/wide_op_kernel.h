/*
 * The wide-op kernel is the single-op kernel for a message of several slots in a node, with a block
 * for each. No other kernel knows of the operation, so it needs no claims either.
 *
 * It is the first of two launches, as gpu/kernel/handoff.h says. A block that gives up notes its
 * round as a claim, for the work kernel that follows. If none does, that kernel only marks the
 * operation done. A sender that needs no peer is launched alone, and its blocks count themselves.
 */
#ifndef WEIR_P2P_WIDE_OP_KERNEL_H
#define WEIR_P2P_WIDE_OP_KERNEL_H

#include "gpu/kernel/handoff.h"
#include "p2p/single_op_kernel.h"

/* In the block's shared memory. */
typedef struct {
    weir_single_op_t single;
    weir_side_t side;
    weir_rounds_t rounds;
} weir_wide_op_t;

/* All else is worked out when needed, which keeps the registers free for a chunk. */
typedef struct {
    weir_wide_op_t *shared;
    const weir_single_op_launch_t *launch;
    unsigned block;
} weir_wide_op_ctx_t;

WEIR_SHARED_CODE weir_op_dev_state_t *weir_wide_op_state(const weir_wide_op_ctx_t *self)
{
    return &weir_dev_segment_at(self->launch->wait_ctx.dev_segment)
                ->dev_states[self->launch->work.op_slot];
}

/* Returns false. */
WEIR_SHARED_CODE bool weir_wide_op_give_up(const weir_wide_op_ctx_t *self)
{
    if (weir_is_leader()) {
        weir_fetch_max(&weir_wide_op_state(self)->has_shrunk, self->launch->work.generation);
        weir_fence(true);
    }
    return false;
}

/* The peer may be waiting for its access to a window, which only the work kernel can advance. */
WEIR_SHARED_CODE bool weir_wide_op_must_yield(const weir_single_op_launch_t *launch)
{
    const weir_open_ops_t *open =
        (const weir_open_ops_t *)WEIR_POINTER_AT(launch->wait_ctx.open_ops);
    return weir_block_any(weir_is_leader() &&
                          (weir_load(&open->landing_queue) || weir_load(&open->window_ops)));
}

/* Block 0 stays until the peer has come, or an abort, which it looks for once in a period. */
WEIR_SHARED_CODE bool weir_wide_op_stops_waiting(const weir_wide_op_ctx_t *self, unsigned polls,
                                                 uint32_t *since, unsigned period)
{
    if (self->block != 0)
        return weir_is_out_of_patience(polls, since, WEIR_SHORT_PATIENCE_NS);
    if (polls % period)
        return false;
    if ((self->launch->work.flags & WEIR_WORK_YIELDS) && polls % WEIR_POLLS_PER_RARE_CHECK == 0 &&
        weir_wide_op_must_yield(self->launch))
        return true;
    weir_single_op_wait_t wait = weir_single_op_wait(self->launch, NULL);
    return weir_waiter_must_stop(&wait.waiter);
}

/* Reads of host memory are slow, so block 0 relays the descriptor through the device state. */
WEIR_SHARED_CODE bool weir_wide_op_try_desc(const weir_wide_op_ctx_t *self)
{
    weir_single_op_t *single = &self->shared->single;
    const weir_work_t *work = &self->launch->work;
    const bool has_desc =
        work->desc.proto != WEIR_PROTO_NONE ||
        weir_fetch_descriptor(&single->desc,
                              self->block ? weir_wide_op_state(self)->desc
                                          : weir_single_op_slot(self->launch)->desc,
                              work->generation, single->scratch);
    if (has_desc && self->block == 0)
        weir_ll_write(weir_wide_op_state(self)->desc, &single->desc, sizeof single->desc,
                      work->generation);
    return has_desc;
}

WEIR_SHARED_CODE bool weir_wide_op_await_desc(const weir_wide_op_ctx_t *self)
{
    uint32_t since = 0;
    for (unsigned polls = 1; !weir_wide_op_try_desc(self); polls++)
        if (weir_wide_op_stops_waiting(self, polls, &since, WEIR_SINGLE_OP_DESC_POLLS))
            return weir_wide_op_give_up(self);
    return true;
}

/* Returns false if this block, or another, has given up. */
WEIR_SHARED_CODE bool weir_wide_op_await_peer(const weir_wide_op_ctx_t *self, unsigned slot,
                                              unsigned round)
{
    const weir_side_t *side = &self->shared->side;
    const weir_xfer_desc_t *desc = &self->shared->single.desc;
    uint32_t since = 0;
    for (unsigned polls = 1;; polls++) {
        const bool has_shrunk =
            weir_is_leader() &&
            weir_load(&weir_wide_op_state(self)->has_shrunk) == self->launch->work.generation;
        if (weir_block_any(
                weir_is_leader() &&
                weir_round_is_allowed(side, desc, round, weir_slot_poll(side, desc, slot))))
            return !weir_block_any(has_shrunk);
        if (weir_wide_op_stops_waiting(self, polls, &since, WEIR_SINGLE_OP_POLLS))
            return false;
    }
}

WEIR_SHARED_CODE void weir_wide_op_move_chunk(const weir_wide_op_ctx_t *self, unsigned slot)
{
    const weir_side_t *side = &self->shared->side;
    const weir_xfer_desc_t *desc = &self->shared->single.desc;
    weir_chunk_move(side, desc, slot, 0);
    if (desc->proto == WEIR_PROTO_ZCOPY || (!side->sends && desc->is_hidden))
        return; /* nobody waits for a slot that is drained for the last time */
    weir_block_sync();
    if (weir_is_leader())
        weir_ring_release(side, desc, slot, 0);
}

WEIR_SHARED_CODE void weir_wide_op_prepare_rounds(const weir_wide_op_ctx_t *self, unsigned slot)
{
    const uint64_t generation = self->launch->work.generation;
    weir_wide_op_t *shared = self->shared;
    weir_block_sync();
    if (weir_is_last_thread()) {
        shared->rounds.claim = &weir_wide_op_state(self)->claims[slot];
        shared->rounds.first_claim = generation << WEIR_ROUND_BITS;
        shared->rounds.stop = &weir_wide_op_state(self)->has_shrunk;
        shared->rounds.stop_at = generation;
        weir_rounds_prepare(&shared->rounds, &shared->side, &shared->single.desc, slot);
    }
}

/* Adds the chunks that it has moved to *chunks. Returns false if it has left some. */
WEIR_SHARED_CODE bool weir_wide_op_run_slot(const weir_wide_op_ctx_t *self, unsigned slot,
                                            bool is_last, unsigned *chunks)
{
    const weir_xfer_desc_t *desc = &self->shared->single.desc;
    const bool sends = self->shared->side.sends;
    const unsigned end = weir_chunk_exists(desc, slot, 1) ? weir_count_rounds(desc, slot) : 1;
    unsigned round = 0;
    if (end == 1 && (sends || weir_wide_op_await_peer(self, slot, 0))) {
        if (is_last)
            weir_let_next_kernel_start();
        weir_wide_op_move_chunk(self, slot);
        round = 1;
    } else if (end > 1) {
        weir_wide_op_prepare_rounds(self, slot); /* the wait has the barrier */
        if (sends)
            weir_wide_op_move_chunk(self, slot);
        round = sends;
        if (weir_wide_op_await_peer(self, slot, round))
            round = weir_move_rounds(&self->shared->rounds, round);
    }
    if (weir_is_leader())
        weir_store(&weir_wide_op_state(self)->claims[slot],
                   (self->launch->work.generation << WEIR_ROUND_BITS) + round);
    *chunks += round;
    return round == end || weir_wide_op_give_up(self);
}

/* Leader only. */
WEIR_SHARED_CODE void weir_wide_op_finish(const weir_wide_op_ctx_t *self)
{
    weir_store(&weir_wide_op_state(self)->finished, self->launch->work.generation);
    weir_store(&weir_single_op_slot(self->launch)->done, self->launch->work.generation);
}

/* Leader only. The end of the kernel orders the count ahead of a second launch. */
WEIR_SHARED_CODE void weir_wide_op_count(const weir_wide_op_ctx_t *self, unsigned chunks)
{
    const weir_xfer_desc_t *desc = &self->shared->single.desc;
    uint64_t *moved = &weir_wide_op_state(self)->chunks_moved;
    weir_fetch_max(moved, self->launch->work.generation << 32);
    const bool is_followed = self->launch->work.flags & WEIR_WORK_FOLLOWED;
    if (!is_followed)
        weir_fence(desc->same_gpu);
    if (((uint32_t)weir_fetch_add(moved, chunks) + chunks) * weir_chunk_size(desc) < desc->bytes)
        return;
    if (is_followed) {
        weir_store(&weir_wide_op_state(self)->has_no_rest, self->launch->work.generation);
        return;
    }
    weir_fence(desc->same_gpu && desc->is_hidden);
    weir_wide_op_finish(self);
}

WEIR_SHARED_CODE void weir_execute_wide_op(weir_wide_op_t *shared,
                                           const weir_single_op_launch_t *launch, unsigned block,
                                           unsigned blocks)
{
    const weir_work_t *work = &launch->work;
    const weir_xfer_desc_t *desc = &shared->single.desc;
    const weir_wide_op_ctx_t self = {shared, launch, block};
    if (weir_is_leader()) {
        shared->single.desc = work->desc;
        shared->side = work->side;
    }
    weir_block_sync();
    /* If the kernel started early, this costs nothing. */
    const bool has_desc = weir_wide_op_try_desc(&self);
    weir_await_previous_grid();
    if (block == 0)
        weir_single_op_trigger(launch, true);
    if (!has_desc && !weir_wide_op_await_desc(&self))
        return;
    if (weir_is_for_one_block(desc)) {
        weir_single_op_wait_t wait = weir_single_op_wait(launch, NULL);
        /* That wait could not yield later. */
        if (block == 0 &&
            ((work->flags & WEIR_WORK_YIELDS) || !weir_single_op_move(&shared->single, &wait)))
            weir_wide_op_give_up(&self);
        else if (block == 0 && weir_is_leader())
            weir_wide_op_finish(&self);
        return;
    }
    unsigned chunks = 0;
    for (unsigned slot = block; slot < desc->slots; slot += blocks)
        if (!weir_wide_op_run_slot(&self, slot, slot + blocks >= desc->slots, &chunks))
            break;
    if (chunks && weir_is_leader())
        weir_wide_op_count(&self, chunks);
}

#endif
