/*
 * The single-op kernel runs a blocking call whose message is one chunk or tiled, while no other
 * operation is open. This is the path of a ping-pong.
 *
 * No other block knows of the operation, so it needs no claims, and the code is short enough to
 * start fast. Peers may open operations on a window at any time. So if the GPU has a window, the
 * kernel gets `others`, and advances those operations after a long wait.
 */
#ifndef WEIR_P2P_SINGLE_OP_KERNEL_H
#define WEIR_P2P_SINGLE_OP_KERNEL_H

#include "gpu/kernel/spin.h"
#include "p2p/tiles_kernel.h"

/* In the block's shared memory. */
typedef struct {
    weir_xfer_desc_t desc;
    uint64_t scratch[WEIR_LL_BYTES / 8];
    weir_ll_word_t seen[WEIR_DESC_LL_WORDS + WEIR_DATA_LL_WORDS]; /* of the op slot */
} weir_single_op_t;

typedef struct {
    const weir_work_t *work;
    weir_op_slot_t *op_slot;
    weir_waiter_t waiter;
} weir_single_op_wait_t;

/* Whether a CPU has finished or aborted the operation. */
WEIR_SHARED_CODE bool weir_single_op_gives_up(weir_single_op_wait_t *wait, unsigned period)
{
    wait->waiter.spin.period = period;
    wait->waiter.checks_per_progress = WEIR_POLLS_PER_RARE_CHECK / period;
    return weir_waiter_gives_up(&wait->waiter);
}

WEIR_SHARED_CODE bool weir_single_op_fetch_desc(weir_single_op_t *self,
                                                const weir_single_op_wait_t *wait)
{
    return weir_fetch_descriptor(&self->desc, wait->op_slot->desc, wait->work->generation,
                                 self->scratch);
}

/* A read of host memory takes microseconds. So this one takes the op slot's data words along. */
WEIR_SHARED_CODE bool weir_single_op_fetch_both(weir_single_op_t *self,
                                                const weir_single_op_wait_t *wait)
{
    bool whole = true;
    WEIR_FOR_THREADS (i, WEIR_DESC_LL_WORDS + WEIR_DATA_LL_WORDS) {
        const bool is_desc = i < WEIR_DESC_LL_WORDS;
        self->seen[i] = weir_load(is_desc ? &wait->op_slot->desc[i]
                                          : &wait->op_slot->ll_words[i - WEIR_DESC_LL_WORDS]);
        whole &= !is_desc || (uint32_t)(self->seen[i] >> 32) == (uint32_t)wait->work->generation;
    }
    if (!weir_block_all(whole))
        return false;
    WEIR_FOR_THREADS (i, WEIR_DESC_LL_WORDS)
        ((weir_half_t *)&self->desc)[i] = (uint32_t)self->seen[i];
    weir_block_sync();
    return true;
}

/* After that: if those words were the whole message, this stores it and returns true. */
WEIR_SHARED_CODE bool weir_single_op_store_seen(weir_single_op_t *self, const weir_work_t *work)
{
    const weir_xfer_desc_t *desc = &self->desc;
    if (desc->proto != WEIR_PROTO_LL || desc->data_on_device || desc->bytes > WEIR_LL_BYTES ||
        desc->owner != work->op_slot)
        return false;
    bool whole = true;
    WEIR_FOR_THREADS (i, weir_ll_word_count(desc->bytes)) {
        const weir_ll_word_t word = self->seen[WEIR_DESC_LL_WORDS + i];
        whole &= (uint32_t)(word >> 32) == (uint32_t)desc->stamp;
        ((weir_half_t *)self->scratch)[i] = (uint32_t)word;
    }
    if (!weir_block_all(whole))
        return false;
    weir_ll_move(&work->side, desc, self->scratch);
    weir_block_sync();
    return true;
}

/* The next two functions return false if they gave up. */
WEIR_SHARED_CODE bool weir_single_op_ll(weir_single_op_t *self, weir_single_op_wait_t *wait)
{
    const weir_side_t *side = &wait->work->side;
    const weir_xfer_desc_t *desc = &self->desc;
    if (weir_ll_is_long(desc)) {
        while (!weir_long_ll_try(side, desc))
            if (weir_single_op_gives_up(wait, WEIR_SINGLE_OP_POLLS))
                return false;
        return true;
    }
    while (!side->sends &&
           !weir_ll_read(self->scratch, weir_owner_ll_words(side, desc), desc->bytes, desc->stamp))
        if (weir_single_op_gives_up(wait, WEIR_SINGLE_OP_POLLS))
            return false;
    weir_ll_move(side, desc, self->scratch);
    weir_block_sync();
    return true;
}

WEIR_SHARED_CODE bool weir_single_op_chunk(weir_single_op_t *self, weir_single_op_wait_t *wait)
{
    const weir_side_t *side = &wait->work->side;
    const weir_xfer_desc_t *desc = &self->desc;
    const bool exposes = desc->proto == WEIR_PROTO_EXPOSE;
    if (exposes && weir_is_leader())
        weir_zcopy_expose(desc);
    while (
        !weir_block_any(weir_is_leader() &&
                        weir_round_is_allowed(side, desc, exposes, weir_slot_poll(side, desc, 0))))
        if (weir_single_op_gives_up(wait, WEIR_SINGLE_OP_POLLS))
            return false;
    if (exposes || (wait->work->flags & WEIR_WORK_TILED))
        return true;
    weir_chunk_move(side, desc, 0, 0);
    weir_block_sync();
    if (!weir_is_leader())
        return true;
    if (desc->proto != WEIR_PROTO_RING) {
        weir_fence(desc->same_gpu);
        weir_zcopy_finish(desc);
        return true;
    }
    weir_ring_release(side, desc, 0, 0);
    if (!desc->is_hidden)
        weir_fence(false); /* the flag is written before the CPU may reuse the ring */
    return true;
}

WEIR_SHARED_CODE bool weir_single_op_move(weir_single_op_t *self, weir_single_op_wait_t *wait)
{
    return self->desc.proto == WEIR_PROTO_LL ? weir_single_op_ll(self, wait)
                                             : weir_single_op_chunk(self, wait);
}

WEIR_SHARED_CODE weir_op_slot_t *weir_single_op_slot(const weir_single_op_launch_t *launch)
{
    return &weir_segment_at(launch->wait_ctx.segment)->op_slots[launch->work.op_slot];
}

WEIR_SHARED_CODE weir_single_op_wait_t weir_single_op_wait(const weir_single_op_launch_t *launch,
                                                           weir_block_t *others)
{
    weir_single_op_wait_t wait = {&launch->work, weir_single_op_slot(launch),
                                  weir_waiter(&launch->wait_ctx, others)};
    weir_waiter_begin(&wait.waiter, WEIR_NO_DETAIL); /* the watchdog times the request instead */
    return wait;
}

/* A release would hold up the leader's warp. */
WEIR_SHARED_CODE void weir_single_op_trigger(const weir_single_op_launch_t *launch, bool releases)
{
    uint64_t *triggered = &weir_single_op_slot(launch)->triggered;
    if (!releases && weir_is_leader())
        weir_store(triggered, launch->work.generation);
    if (releases && weir_is_last_thread())
        weir_store_release(triggered, launch->work.generation,
                           !(launch->work.flags & WEIR_WORK_SHARES_BUFFER));
}

/* The end of the kernel orders the received data ahead of the rest of the stream. */
WEIR_SHARED_CODE void weir_execute_single_op(weir_single_op_t *self,
                                             const weir_single_op_launch_t *launch,
                                             weir_block_t *others)
{
    const weir_work_t *work = &launch->work;
    weir_single_op_wait_t wait = weir_single_op_wait(launch, others);
    if (weir_is_leader())
        self->desc = work->desc;
    weir_block_sync();
    /* If the kernel started early, this read of host memory costs nothing. */
    bool has_desc = work->desc.proto != WEIR_PROTO_NONE || weir_single_op_fetch_desc(self, &wait);
    weir_await_previous_grid();
    if (!(work->flags & WEIR_WORK_TILED)) /* the tiles would fill the GPU during the wait */
        weir_let_next_kernel_start();
    weir_single_op_trigger(launch, work->flags & WEIR_WORK_SHARES_BUFFER);
    bool has_moved = false;
    if (!has_desc && (work->flags & WEIR_WORK_FROM_AFAR)) {
        while (!weir_single_op_fetch_both(self, &wait))
            if (weir_single_op_gives_up(&wait, WEIR_SINGLE_OP_POLLS))
                return;
        has_desc = true;
        has_moved = weir_single_op_store_seen(self, work);
    }
    for (; !has_desc; has_desc = weir_single_op_fetch_desc(self, &wait))
        if (weir_single_op_gives_up(&wait, WEIR_SINGLE_OP_DESC_POLLS))
            return;
    if ((has_moved || weir_single_op_move(self, &wait)) && weir_is_leader())
        weir_store(work->flags & WEIR_WORK_TILED ? weir_tiles_flag(launch) : &wait.op_slot->done,
                   work->generation);
}

#endif
