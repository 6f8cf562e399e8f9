/*
 * Admission control for the kernels that block a stream.
 *
 * A GPU runs 128 kernels at most. If waiting kernels took all those places, the kernels that they
 * wait for could never start. So only so many streams get a permit to launch freely. The other
 * streams' kernels are serialised in a few chains, in call order, as CUDA itself might do. Weir
 * does not see a graph's launches, so it limits their captures instead.
 *
 * A kernel that has ended keeps its place while the next one, launched to start early, has none.
 * Such kernels could take the last places too. So a stream launches that way only with a permit,
 * and a process has fewer such streams than the others' waits leave places.
 */
#ifndef WEIR_GPU_OCCUPANCY_H
#define WEIR_GPU_OCCUPANCY_H

#include "gpu/gpu.h"

/* These two need the progress lock to be free. The second is for a kernel whose end the CPU will
 * see, as it awaits only operations that the GPU counts as enqueued. Any other wait is unseen: only
 * a sync shows that it is over. */
weir_status_t weir_occupancy_launch(weir_gpu_t *gpu, weir_queue_t *queue,
                                    const weir_kernel_t *kernel);
weir_status_t weir_occupancy_launch_seen(weir_gpu_t *gpu, weir_queue_t *queue,
                                         const weir_kernel_t *kernel);

/* Whether an unseen wait may be enqueued, or a graph may launch one. */
bool weir_occupancy_may_wait_unseen(const weir_gpu_t *gpu);

/* Returns the queue's permit. After an unseen wait, that takes until the next sync. */
void weir_occupancy_leave(const weir_gpu_t *gpu, weir_queue_t *queue);

/* The streams that have a permit. */
unsigned weir_occupancy_count_streams(const weir_gpu_t *gpu);

/* Waits for all the GPU's work. */
void weir_occupancy_sync(const weir_gpu_t *gpu);

/* The waits of one plan, window or team that graphs could make at once. */
typedef struct {
    const weir_gpu_t *gpu;
    unsigned count;
    uint64_t capture; /* the latest, and its queue */
    const weir_queue_t *queue;
} weir_captured_waits_t;

/* Call before a waiting kernel is captured. `takes_turns` says that its object never waits in two
 * kernels at once. Fails with WEIR_ERR_LIMIT, and without effect, if too many graphs could wait. */
weir_status_t weir_occupancy_capture(const char *function, const weir_gpu_t *gpu,
                                     weir_queue_t *queue, uint64_t capture, bool takes_turns,
                                     weir_captured_waits_t *waits);

/* The object is being destroyed. */
void weir_occupancy_forget(weir_captured_waits_t *waits);

#endif
