/* The entry points of the collectives' kernels. */
#include "coll/kernel/main.h"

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

extern "C" __global__ void __launch_bounds__(WEIR_BLOCK_THREADS, 3)
    weir_run_replied_collective(const __grid_constant__ weir_collective_launch_t launch)
{
    __shared__ weir_reply_block_t shared;
    weir_execute_replied_collective(&shared, &launch);
}
