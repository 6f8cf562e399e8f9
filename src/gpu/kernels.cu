/* The entry points of the work kernel and the copy kernel. */
#include "gpu/kernel/copy_kernel.h"
#include "gpu/kernel/work_kernel.h"

#include <stddef.h>

static_assert(offsetof(weir_block_t, works) == offsetof(weir_launch_t, works),
              "a block's state begins as its launch does");

template <typename Launch> static __device__ __forceinline__ void run(const Launch &launch)
{
    __shared__ weir_block_t self;
    const size_t bytes = offsetof(Launch, works) + launch.header.count * sizeof(weir_work_t);
    WEIR_FOR_THREADS (i, bytes / sizeof(uint32_t))
        ((uint32_t *)&self)[i] = ((const uint32_t *)&launch)[i];
    weir_execute(&self, blockIdx.x, gridDim.x);
}

/* Four ordinary blocks fit on a processor, so that ranks can share a GPU. */
extern "C" __global__ void __launch_bounds__(WEIR_LONE_BLOCK_THREADS, 2)
    weir_run_work(const __grid_constant__ weir_small_launch_t launch)
{
    run(launch);
}

extern "C" __global__ void __launch_bounds__(WEIR_LONE_BLOCK_THREADS, 2)
    weir_run_works(const __grid_constant__ weir_launch_t launch)
{
    run(launch);
}

extern "C" __global__ void __launch_bounds__(WEIR_LONE_BLOCK_THREADS, 2)
    weir_run_copy_kernel(const __grid_constant__ weir_copy_launch_t launch)
{
    __shared__ weir_block_t self;
    weir_execute_copy_kernel(&self, &launch, blockIdx.x);
}
