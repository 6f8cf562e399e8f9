/* The executor as CUDA kernels. They are embedded in the library as a fatbin. */
#include "coll/kernel/main.h"
#include "ext/pack_kernel.h"
#include "gpu/kernel/copy_kernel.h"
#include "gpu/kernel/work_kernel.h"
#include "p2p/single_op_kernel.h"
#include "plan/kernel.h"
#include "rma/kernel.h"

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

/* Four ordinary blocks fit on a processor, so that the ranks of a GPU leave each other room. */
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
    weir_run_single_op(const __grid_constant__ weir_single_op_launch_t launch)
{
    __shared__ weir_single_op_t self;
    weir_execute_single_op(&self, &launch, NULL);
}

extern "C" __global__ void __launch_bounds__(WEIR_LONE_BLOCK_THREADS, 2)
    weir_run_single_op_with_others(const __grid_constant__ weir_single_op_launch_t launch)
{
    __shared__ weir_single_op_t self;
    __shared__ weir_block_t helper;
    weir_execute_single_op(&self, &launch, &helper);
}

extern "C" __global__ void __launch_bounds__(WEIR_LONE_BLOCK_THREADS, 2)
    weir_run_tiles(const __grid_constant__ weir_single_op_launch_t launch)
{
    weir_execute_tile(&launch, blockIdx.x);
}

extern "C" __global__ void weir_run_return(const __grid_constant__ weir_single_op_launch_t launch)
{
    weir_execute_return(&launch);
}

extern "C" __global__ void __launch_bounds__(WEIR_LONE_BLOCK_THREADS, 2)
    weir_run_copy_kernel(const __grid_constant__ weir_copy_launch_t launch)
{
    __shared__ weir_block_t self;
    weir_execute_copy_kernel(&self, &launch, blockIdx.x);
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
