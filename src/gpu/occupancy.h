/*
 * Admission control for the kernels that block a stream.
 *
 * A GPU runs 128 kernels at most, of a few hundred blocks in all. If waiting kernels filled it,
 * those that they wait for could never start. So only the first few streams get a permit to launch
 * freely. The other streams' kernels are serialised in call order, as CUDA itself might do.
 */
#ifndef WEIR_GPU_OCCUPANCY_H
#define WEIR_GPU_OCCUPANCY_H

#include "gpu/gpu.h"

/* Without the progress lock. `kept_blocks` is how many blocks stay through a long wait. */
weir_status_t weir_occupancy_launch(const weir_gpu_t *gpu, weir_queue_t *queue,
                                    const weir_kernel_t *kernel, unsigned kept_blocks);

void weir_occupancy_leave(const weir_gpu_t *gpu, weir_queue_t *queue);

#endif
