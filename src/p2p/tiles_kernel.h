/*
 * The largest zero-copy transfers, in three kernels. The single-op kernel waits until the sender's
 * buffer is exposed, a plain grid copies one tile a block, and one thread hands the buffer back.
 * The grid neither waits nor claims, so it may fill the GPU. It does nothing if an abort ended the
 * wait. With WEIR_NOW the CPU waits in place of the first kernel.
 */
#ifndef WEIR_P2P_TILES_KERNEL_H
#define WEIR_P2P_TILES_KERNEL_H

#include "gpu/kernel/protocol.h"
#include "p2p/launch.h"

WEIR_SHARED_CODE uint64_t *weir_tiles_flag(const weir_single_op_launch_t *launch)
{
    return &weir_dev_segment_at(launch->wait_ctx.dev_segment)
                ->dev_states[launch->work.op_slot]
                .may_copy;
}

WEIR_SHARED_CODE bool weir_tiles_begin(const weir_single_op_launch_t *launch)
{
    weir_await_earlier_kernels();
    return !(launch->work.flags & WEIR_WORK_TILED) ||
           weir_load(weir_tiles_flag(launch)) == launch->work.generation;
}

WEIR_SHARED_CODE void weir_execute_tile(const weir_single_op_launch_t *launch, unsigned block)
{
    const weir_work_t *work = &launch->work;
    const uint64_t offset = (uint64_t)block * WEIR_COPY_TILE_BYTES;
    const uint64_t left = work->desc.bytes - offset;
    if (!weir_tiles_begin(launch))
        return;
    weir_block_copy(WEIR_POINTER_AT(work->side.buffer + offset),
                    WEIR_POINTER_AT(work->desc.data + offset),
                    left < WEIR_COPY_TILE_BYTES ? left : (uint64_t)WEIR_COPY_TILE_BYTES);
}

WEIR_SHARED_CODE void weir_execute_tiles_end(const weir_single_op_launch_t *launch)
{
    const weir_work_t *work = &launch->work;
    if (!weir_tiles_begin(launch))
        return;
    weir_fence(work->desc.same_gpu);
    weir_zcopy_finish(&work->desc);
    weir_store(&weir_segment_at(launch->wait_ctx.segment)->op_slots[work->op_slot].done,
               work->generation);
}

#endif
