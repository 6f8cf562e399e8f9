/*
 * The profile of a call on a plan, a communicator's collectives or a window. A stream runs such a
 * call later, and a graph any number of times. So a small kernel or callback before it reads the
 * clock, and one after it counts the run and its time. Other kernels know nothing of this.
 *
 * Use these only if weir_profile_clock is not 0, and without the progress lock.
 */
#ifndef WEIR_COMM_TIMER_H
#define WEIR_COMM_TIMER_H

#include "comm/child.h"
#include "profile/profile.h"

typedef struct {
    uint64_t began;
    const void *object;
    const char *name;
    weir_stream_t *stream; /* NULL for WEIR_NOW */
    const weir_gpu_t *gpu;
    bool is_captured; /* or made by users' kernels: no CPU sees it run */
    weir_sample_t sample;
    weir_traffic_t *traffic;
    size_t traffic_count;
    struct weir_timer_entry *timer;
    weir_comm_child_t *child; /* for users' kernels */
} weir_timed_call_t;

weir_timed_call_t weir_timed_call(uint64_t began, const void *object, const char *name,
                                  weir_stream_t *stream);
void weir_timed_call_add_traffic(weir_timed_call_t *call, weir_traffic_t traffic);

/* These two surround the call's work on its stream. The second returns `status`, that of the work.
 */
void weir_timed_call_begin(weir_timed_call_t *call, weir_sample_t sample);
weir_status_t weir_timed_call_end(weir_timed_call_t *call, weir_status_t status);

/* Counts each replay of a captured call that has no data, and does not time it. */
void weir_timer_count_replays(weir_stream_t *stream, const char *operation);

/* These two describe a call of users' kernels, which count it themselves. The second returns the
 * address of its timer's words, or 0 on failure. With no name, the runs are counted but not timed.
 */
static inline weir_timed_call_t weir_timed_kernel_call(weir_comm_child_t *child, const char *name,
                                                       const weir_gpu_t *gpu)
{
    return (weir_timed_call_t){
        .object = child, .name = name, .gpu = gpu, .is_captured = true, .child = child};
}
uint64_t weir_timed_call_export(weir_timed_call_t *call, weir_sample_t sample);

/* With the progress lock: no kernel uses the `timers` of a child any more. */
void weir_timers_release(weir_link_t *timers);

#endif
