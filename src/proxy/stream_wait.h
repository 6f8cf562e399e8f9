/*
 * A stream wait blocks a stream without using an SM, for a GPU on which kernels must not spin.
 *
 * The stream waits for a pinned word to reach a value. The CPU stores the value once the kernel
 * behind the wait can finish at once. So that a graph can replay the wait, the kernel before it may
 * clear the word again.
 */
#ifndef WEIR_PROXY_STREAM_WAIT_H
#define WEIR_PROXY_STREAM_WAIT_H

#include "gpu/gpu.h"

typedef struct weir_stream_wait {
    const weir_gpu_t *gpu;
    uint64_t *word;
    uint64_t address; /* of the word, for the GPU */
    uint64_t value;
    /* Under the progress lock. Also returns true after an abort. */
    bool (*can_finish)(struct weir_stream_wait *wait);
} weir_stream_wait_t;

/* Without the lock. */
weir_status_t weir_stream_wait_enqueue(const weir_stream_wait_t *wait, weir_queue_t *queue);

bool weir_stream_wait_holds(const weir_stream_wait_t *wait);
void weir_stream_wait_release(const weir_stream_wait_t *wait);

/* Call on each poll once the stream is at the wait. Returns whether this call released it. */
bool weir_stream_wait_progress(weir_stream_wait_t *wait);

#endif
