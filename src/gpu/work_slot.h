/*
 * The CPU's side of work slots. A launch takes microseconds, so the blocks of a copy kernel linger
 * and each poll a work slot, where a few stores post further work. A post can be missed, as the
 * block may be exiting just then.
 */
#ifndef WEIR_GPU_WORK_SLOT_H
#define WEIR_GPU_WORK_SLOT_H

#include "gpu/op.h"

/* Makes a numbered launch linger. Its work items are `ops`, of one chunk each. */
void weir_work_slots_open(weir_gpu_t *gpu, weir_copy_launch_t *launch, weir_gpu_op_t *const *ops,
                          uint64_t now);

/* Tells the blocks to exit, as another kernel is to follow on the internal stream. */
void weir_work_slots_close(weir_gpu_t *gpu);

/* Returns false if no block is free. */
bool weir_work_slot_post(weir_gpu_op_t *op, uint64_t now);

typedef enum {
    WEIR_WORK_SLOT_AHEAD,
    WEIR_WORK_SLOT_VISITED,
    WEIR_WORK_SLOT_MISSED
} weir_work_slot_state_t;

/* What has become of an operation that was given to a work slot. */
weir_work_slot_state_t weir_work_slot_state(const weir_gpu_op_t *op);

/* Whether any block has yet to handle its work item. */
bool weir_work_slots_are_busy(const weir_gpu_t *gpu);

#endif
