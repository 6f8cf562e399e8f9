/*
 * The largest single copies of a blocking call, in three kernels. The solo kernel awaits the loan,
 * a plain grid copies a tile a block, and one thread returns the loan. The grid neither waits nor
 * claims, so it may fill the GPU. Unlike the driver's copy, it does nothing if an abort ended the
 * wait.
 */
#ifndef WEIR_ENGINE_TILES_H
#define WEIR_ENGINE_TILES_H

#include "engine/protocol.h"

WEIR_SHARED_CODE uint64_t *weir_tiles_permit(const weir_solo_launch_t *launch)
{
    return &weir_arena_at(launch->lookout.arena)->twins[launch->step.ticket].has_loan;
}

WEIR_SHARED_CODE bool weir_tiles_begin(const weir_solo_launch_t *launch)
{
    weir_await_earlier_kernels();
    return weir_load(weir_tiles_permit(launch)) == launch->step.generation;
}

WEIR_SHARED_CODE void weir_execute_tile(const weir_solo_launch_t *launch, unsigned block)
{
    const weir_step_t *step = &launch->step;
    const uint64_t offset = (uint64_t)block * WEIR_COPY_TILE_BYTES;
    const uint64_t left = step->order.bytes - offset;
    if (!weir_tiles_begin(launch))
        return;
    void *own = WEIR_POINTER_AT(step->end.buffer + offset);
    void *other = WEIR_POINTER_AT(step->order.data + offset);
    weir_block_copy(step->end.sends ? other : own, step->end.sends ? own : other,
                    left < WEIR_COPY_TILE_BYTES ? left : (uint64_t)WEIR_COPY_TILE_BYTES);
}

WEIR_SHARED_CODE void weir_execute_return(const weir_solo_launch_t *launch)
{
    const weir_step_t *step = &launch->step;
    if (!weir_tiles_begin(launch))
        return;
    weir_fence(step->order.same_gpu);
    weir_return_loan(&step->end, &step->order);
    weir_store(&weir_segment_at(launch->lookout.segment)->tickets[step->ticket].done,
               step->generation);
}

#endif
