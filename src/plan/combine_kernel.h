/* The kernel that combines what a reverse plan has received. It follows the plan's own kernel, and
 * never waits. */
#ifndef WEIR_PLAN_COMBINE_KERNEL_H
#define WEIR_PLAN_COMBINE_KERNEL_H

#include "plan/shifts.h"

enum {
    WEIR_TARGETS_AT_HAND = 32,
    WEIR_COMBINING_TILE = 2048,
    WEIR_MOST_PENDING_UNITS = 3072,
    WEIR_COMBINING_BUCKETS = 4096
};

#include <weir/detail/combining.h>

WEIR_SHARED_CODE void weir_execute_combining(weir_combining_block_t *self,
                                             const weir_plan_combining_launch_t *launch,
                                             const weir_plan_shift_t *all_shifts, unsigned block,
                                             unsigned blocks)
{
    const weir_plan_shifts_t shifts = {all_shifts, (unsigned)launch->shift_count};
    weir_await_earlier_kernels();
    if (launch->cells)
        weir_combining_cells(launch, shifts, block, blocks);
    else
        weir_combining_addresses(self, launch, shifts, block, blocks);
}

#endif
