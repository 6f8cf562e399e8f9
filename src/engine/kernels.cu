/* The executor as CUDA kernels. They are embedded in the library as a fatbin. */
#include "engine/collective_kernel.h"
#include "engine/executor.h"
#include "engine/ferry.h"
#include "engine/plan_kernel.h"
#include "engine/solo.h"
#include "engine/typemap_kernel.h"
#include "engine/window_kernel.h"

#include <stddef.h>

static_assert(offsetof(weir_block_t, steps) == offsetof(weir_launch_t, steps),
              "a block's state begins as its launch does");

template <typename Launch> static __device__ __forceinline__ void run(const Launch &launch)
{
    __shared__ weir_block_t self;
    const size_t bytes = offsetof(Launch, steps) + launch.header.count * sizeof(weir_step_t);
    WEIR_FOR_THREADS (i, bytes / sizeof(uint32_t))
        ((uint32_t *)&self)[i] = ((const uint32_t *)&launch)[i];
    weir_execute(&self, blockIdx.x, gridDim.x);
}

/* Four ordinary blocks fit on a processor, so that the ranks of a GPU leave each other room. */
extern "C" __global__ void __launch_bounds__(WEIR_LONE_BLOCK_THREADS, 2)
    weir_run_step(const __grid_constant__ weir_small_launch_t launch)
{
    run(launch);
}

extern "C" __global__ void __launch_bounds__(WEIR_LONE_BLOCK_THREADS, 2)
    weir_run_steps(const __grid_constant__ weir_launch_t launch)
{
    run(launch);
}

extern "C" __global__ void __launch_bounds__(WEIR_LONE_BLOCK_THREADS, 2)
    weir_run_solo(const __grid_constant__ weir_solo_launch_t launch)
{
    __shared__ weir_solo_t self;
    weir_execute_solo(&self, &launch, NULL);
}

extern "C" __global__ void __launch_bounds__(WEIR_LONE_BLOCK_THREADS, 2)
    weir_run_helpful_solo(const __grid_constant__ weir_solo_launch_t launch)
{
    __shared__ weir_solo_t self;
    __shared__ weir_block_t helper;
    weir_execute_solo(&self, &launch, &helper);
}

extern "C" __global__ void __launch_bounds__(WEIR_LONE_BLOCK_THREADS, 2)
    weir_run_tiles(const __grid_constant__ weir_solo_launch_t launch)
{
    weir_execute_tile(&launch, blockIdx.x);
}

extern "C" __global__ void weir_run_return(const __grid_constant__ weir_solo_launch_t launch)
{
    weir_execute_return(&launch);
}

extern "C" __global__ void __launch_bounds__(WEIR_LONE_BLOCK_THREADS, 2)
    weir_run_ferry(const __grid_constant__ weir_ferry_launch_t launch)
{
    __shared__ weir_block_t self;
    weir_execute_ferry(&self, &launch, blockIdx.x);
}

extern "C" __global__ void __launch_bounds__(WEIR_LONE_BLOCK_THREADS, 2)
    weir_run_typemap(const __grid_constant__ weir_typemap_launch_t launch)
{
    weir_execute_typemap(&launch, blockIdx.x, gridDim.x);
}

extern "C" __global__ void __launch_bounds__(WEIR_LONE_BLOCK_THREADS, 2)
    weir_run_plan(const __grid_constant__ weir_plan_launch_t launch)
{
    __shared__ weir_plan_block_t self;
    weir_execute_plan(&self, &launch, blockIdx.x, gridDim.x);
}

extern "C" __global__ void __launch_bounds__(WEIR_LONE_BLOCK_THREADS, 2)
    weir_run_window(const __grid_constant__ weir_window_launch_t launch)
{
    __shared__ weir_block_t helper;
    weir_execute_window(&helper, &launch, blockIdx.x, gridDim.x);
}

extern "C" __global__ void __launch_bounds__(WEIR_LONE_BLOCK_THREADS, 2)
    weir_run_collective(const __grid_constant__ weir_collective_launch_t launch)
{
    __shared__ weir_collective_block_t shared;
    weir_execute_collective(&shared, &launch, NULL, blockIdx.x, gridDim.x);
}

extern "C" __global__ void __launch_bounds__(WEIR_LONE_BLOCK_THREADS, 2)
    weir_run_wide_collective(const __grid_constant__ weir_wide_launch_t wide)
{
    __shared__ weir_collective_block_t shared;
    weir_execute_collective(&shared, &wide.launch, &wide, blockIdx.x, gridDim.x);
}
