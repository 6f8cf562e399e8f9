/* The kernel that begins or ends a run of a timer, in one thread. */
#ifndef WEIR_COMM_TIMER_KERNEL_H
#define WEIR_COMM_TIMER_KERNEL_H

#include "gpu/kernel/protocol.h"

#include <weir/detail/timer.h>

typedef struct {
    uint64_t words;
    uint64_t ends;
} weir_timer_launch_t;

/* Timed runs follow each other on a stream. Graphs that only count may run side by side. */
WEIR_SHARED_CODE void weir_execute_timer(const weir_timer_launch_t *launch)
{
    weir_timer_words_t *words = (weir_timer_words_t *)WEIR_POINTER_AT(launch->words);
    weir_await_previous_grid();
    const uint64_t now = weir_wall_clock();
    if (!launch->ends) {
        weir_store(&words->began, now);
        return;
    }
    const uint64_t began = weir_load(&words->began);
    const uint64_t nanoseconds = weir_load(&words->nanoseconds);
    weir_store(&words->nanoseconds, nanoseconds + (now > began ? now - began : 0));
    weir_fence(false); /* the CPU may reuse the words once it has seen the run */
    weir_fetch_add(&words->runs, 1);
}

#endif
