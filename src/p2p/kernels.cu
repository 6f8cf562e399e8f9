/* The entry points of the single-op kernel and the tile kernels. */
#include "p2p/single_op_kernel.h"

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
    weir_run_tiles(const __grid_constant__ weir_single_op_launch_t launch)
{
    weir_execute_tile(&launch, blockIdx.x);
}

extern "C" __global__ void
weir_run_tiles_end(const __grid_constant__ weir_single_op_launch_t launch)
{
    weir_execute_tiles_end(&launch);
}
