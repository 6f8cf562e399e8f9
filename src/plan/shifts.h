/* How far a call's binding moves each of a plan's buffers. For CPUs and kernels. */
#ifndef WEIR_PLAN_SHIFTS_H
#define WEIR_PLAN_SHIFTS_H

#include "gpu/kernel/protocol.h"
#include "plan/launch.h"

#include <weir/detail/vary.h>

typedef struct {
    const weir_plan_shift_t *at;
    unsigned count;
} weir_plan_shifts_t;

WEIR_SHARED_CODE uint64_t weir_plan_distance(weir_plan_shifts_t shifts, uint32_t buffer)
{
    unsigned low = 0;
    for (unsigned high = shifts.count; low < high;) {
        const unsigned middle = (low + high) / 2;
        if (shifts.at[middle].end <= buffer)
            low = middle + 1;
        else
            high = middle;
    }
    return low < shifts.count ? shifts.at[low].distance : 0;
}

#endif
