/*
 * Room on a GPU for the kernels that hold up a stream.
 *
 * A GPU runs 128 kernels at most, of a few hundred blocks in all. If waiting kernels filled it,
 * those that they wait for could never start. So only the first few streams have a seat, and launch
 * freely. The kernels of the others take turns in the order of their calls, as CUDA might make
 * them.
 */
#ifndef WEIR_GPU_OCCUPANCY_H
#define WEIR_GPU_OCCUPANCY_H

#include "gpu/gpu.h"

/* Without the lock. `kept_blocks` are those that stay through a long wait. */
weir_status_t weir_occupancy_launch(const weir_gpu_t *gpu, weir_queue_t *queue,
                                    const weir_kernel_t *kernel, unsigned kept_blocks);

void weir_occupancy_leave(const weir_gpu_t *gpu, weir_queue_t *queue);

#endif
