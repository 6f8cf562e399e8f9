/* The entry points of the single-op, wide-op and tile kernels. */
#include "p2p/wide_op_kernel.h"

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
    __shared__ weir_block_t others;
    weir_execute_single_op(&self, &launch, &others);
}

extern "C" __global__ void __launch_bounds__(WEIR_LONE_BLOCK_THREADS, 2)
    weir_run_wide_op(const __grid_constant__ weir_single_op_launch_t launch)
{
    __shared__ weir_wide_op_t shared;
    weir_execute_wide_op(&shared, &launch, blockIdx.x, gridDim.x);
}

extern "C" __global__ void __launch_bounds__(WEIR_LONE_BLOCK_THREADS, 2)
    weir_run_tiles(const __grid_constant__ weir_single_op_launch_t launch)
{
    weir_execute_tile(&launch, blockIdx.x);
}

extern "C" __global__ void
weir_run_tiles_end(const __grid_constant__ weir_single_op_launch_t launch)
{
    weir_execute_tiles_end(&launch);
}
