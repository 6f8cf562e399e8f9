/* The plans' kernel with the doorbell, and one that awaits all its posts. Include it before
 * plan/kernel.h. */
#ifndef WEIR_PLAN_DOORBELL_KERNEL_H
#define WEIR_PLAN_DOORBELL_KERNEL_H

#include "gpu/kernel/spin.h"

#include <weir/detail/doorbell_chunks.h>

#define WEIR_CHUNKS_POST 1
#include "plan/kernel.h"

/* Adding nothing to a peer's first word completes after all earlier posts to it. */
WEIR_SHARED_CODE void weir_execute_doorbell_flush(const weir_plan_flush_launch_t *launch)
{
    const weir_crew_t thread = {0, 1};
    weir_await_earlier_kernels();
    WEIR_FOR_THREADS (i, launch->count) {
        const weir_doorbell_t *doorbell =
            (const weir_doorbell_t *)WEIR_POINTER_AT(launch->doorbells) + i;
        weir_spin_t spin = {&launch->spin, WEIR_ABORT_POLLS, 0, WEIR_NO_DETAIL, 0};
        weir_post_t post;
        if (!doorbell->targets)
            continue;
        weir_post_add(doorbell, 0, 0, &post);
        weir_post_state_t state = WEIR_POST_PENDING;
        while (state == WEIR_POST_PENDING && !weir_spin_gives_up(&spin, thread))
            state = weir_post_test(&post);
        if (state == WEIR_POST_FAILED)
            weir_store((uint64_t *)WEIR_POINTER_AT(launch->lost_pair), i + 1);
    }
}

#endif
