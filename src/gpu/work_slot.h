/*
 * The CPU's side of ferries that stand by. Handing a job to a waiting block takes a few stores,
 * where a launch takes microseconds. It is only a hint: the block may be leaving just then.
 */
#ifndef WEIR_GPU_WORK_SLOT_H
#define WEIR_GPU_WORK_SLOT_H

#include "gpu/op.h"

/* Has the launch, which has its number, stand by. Its steps are `ops`, of one lane each. */
void weir_work_slots_open(weir_gpu_t *gpu, weir_copy_launch_t *launch, weir_gpu_op_t *const *ops,
                          uint64_t now);

/* Sends the blocks home, as another kernel is to follow them on the pump's queue. */
void weir_work_slots_close(weir_gpu_t *gpu);

/* Returns false if no block is free. */
bool weir_work_slot_post(weir_gpu_op_t *op, uint64_t now);

typedef enum {
    WEIR_WORK_SLOT_AHEAD,
    WEIR_WORK_SLOT_VISITED,
    WEIR_WORK_SLOT_MISSED
} weir_work_slot_state_t;

/* What has become of a job that has a berth. */
weir_work_slot_state_t weir_work_slot_state(const weir_gpu_op_t *op);

/* Whether a block has yet to get to a job. */
bool weir_work_slots_are_busy(const weir_gpu_t *gpu);

#endif
