/*
 * The kernel for a blocking call whose message is one chunk or tiled, while no other job is open.
 *
 * No other block knows of the job, so it needs no claims, and the code is short enough to start
 * fast. This is the path of a ping-pong. Peers may open jobs on a window at any time, so with one
 * the kernel has a helper, and after a long wait advances those too.
 */
#ifndef WEIR_P2P_SINGLE_OP_KERNEL_H
#define WEIR_P2P_SINGLE_OP_KERNEL_H

#include "gpu/kernel/spin.h"
#include "p2p/tiles_kernel.h"

enum { WEIR_POLLS_A_LOOK = 64, WEIR_DESC_POLLS_A_LOOK = 4 };

/* In the block's shared memory. */
typedef struct {
    weir_xfer_desc_t desc;
    uint64_t scratch[WEIR_LL_BYTES / 8];
} weir_single_op_t;

typedef struct {
    const weir_work_t *work;
    weir_op_slot_t *op_slot;
    unsigned polls;
    const weir_wait_ctx_t *wait_ctx;
    weir_block_t *helper; /* or NULL */
} weir_single_op_wait_t;

/* Whether a CPU has finished or aborted the job. Host memory is slow, so it seldom looks. */
WEIR_SHARED_CODE bool weir_single_op_gives_up(weir_single_op_wait_t *spin, unsigned polls_a_look)
{
    if (++spin->polls % polls_a_look)
        return false;
    weir_block_rest();
    if (spin->helper && spin->polls % WEIR_OTHER_BLOCKS_POLLS == 0)
        weir_wait_progress_others(*spin->wait_ctx, spin->helper);
    return weir_block_sees(&spin->op_slot->done, spin->work->generation);
}

WEIR_SHARED_CODE bool weir_single_op_fetch_desc(weir_single_op_t *self,
                                                const weir_single_op_wait_t *spin)
{
    return weir_fetch_descriptor(&self->desc, spin->op_slot->desc, spin->work->generation,
                                 self->scratch);
}

/* These two return false if they gave up. */
WEIR_SHARED_CODE bool weir_single_op_ll(weir_single_op_t *self, weir_single_op_wait_t *spin)
{
    const weir_side_t *side = &spin->work->side;
    const weir_xfer_desc_t *desc = &self->desc;
    while (!side->sends &&
           !weir_ll_read(self->scratch, weir_owner_ll_words(side, desc), desc->bytes, desc->stamp))
        if (weir_single_op_gives_up(spin, WEIR_POLLS_A_LOOK))
            return false;
    weir_ll_move(side, desc, self->scratch);
    weir_block_sync();
    return true;
}

WEIR_SHARED_CODE bool weir_single_op_chunk(weir_single_op_t *self, weir_single_op_wait_t *spin)
{
    const weir_side_t *side = &spin->work->side;
    const weir_xfer_desc_t *desc = &self->desc;
    const bool exposes = desc->proto == WEIR_PROTO_EXPOSE;
    if (exposes && weir_is_leader())
        weir_zcopy_expose(side, desc);
    while (
        !weir_block_any(weir_is_leader() &&
                        weir_round_is_allowed(side, desc, exposes, weir_slot_poll(side, desc, 0))))
        if (weir_single_op_gives_up(spin, WEIR_POLLS_A_LOOK))
            return false;
    if (exposes || (spin->work->flags & WEIR_WORK_TILED))
        return true;
    weir_chunk_move(side, desc, 0, 0);
    weir_block_sync();
    if (!weir_is_leader())
        return true;
    weir_fence(desc->same_gpu);
    if (desc->proto == WEIR_PROTO_RING) {
        weir_ring_pass(side, desc, 0, 0);
        weir_fence(desc->same_gpu); /* before the CPU may grant the ring anew */
    } else {
        weir_zcopy_finish(side, desc);
    }
    return true;
}

/* The end of the kernel orders the received data ahead of the rest of the stream. */
WEIR_SHARED_CODE void weir_execute_single_op(weir_single_op_t *self,
                                             const weir_single_op_launch_t *launch,
                                             weir_block_t *helper)
{
    const weir_work_t *work = &launch->work;
    weir_single_op_wait_t spin = {
        work, &weir_segment_at(launch->wait_ctx.segment)->op_slots[work->op_slot], 0,
        &launch->wait_ctx, helper};
    if (weir_is_leader())
        self->desc = work->desc;
    weir_block_sync();
    /* If the kernel started early, this read of host memory costs nothing. */
    bool has_desc = work->desc.proto != WEIR_PROTO_NONE || weir_single_op_fetch_desc(self, &spin);
    weir_await_previous_grid();
    if (!(work->flags & WEIR_WORK_TILED)) /* the tiles would fill the GPU during the wait */
        weir_let_next_kernel_start();
    if (weir_is_leader())
        weir_store(&spin.op_slot->triggered, work->generation);
    for (; !has_desc; has_desc = weir_single_op_fetch_desc(self, &spin))
        if (weir_single_op_gives_up(&spin, WEIR_DESC_POLLS_A_LOOK))
            return;
    bool is_finished = self->desc.proto == WEIR_PROTO_LL ? weir_single_op_ll(self, &spin)
                                                         : weir_single_op_chunk(self, &spin);
    if (is_finished && weir_is_leader())
        weir_store(work->flags & WEIR_WORK_TILED ? weir_tiles_permit(launch) : &spin.op_slot->done,
                   work->generation);
}

#endif
