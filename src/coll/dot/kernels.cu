/* The entry points of a dot product's kernels. */
#include "coll/dot/kernel.h"

extern "C" __global__ void __launch_bounds__(WEIR_SUM_THREADS, WEIR_SUM_BLOCKS_A_PROCESSOR)
    weir_run_dot_sum(const __grid_constant__ weir_sum_launch_t launch)
{
    __shared__ weir_sum_block_t shared;
    weir_execute_dot_sum(&shared, &launch, blockIdx.x, gridDim.x);
}

extern "C" __global__ void __launch_bounds__(WEIR_ROUND_THREADS)
    weir_run_dot_round(const __grid_constant__ weir_round_launch_t launch)
{
    __shared__ weir_round_block_t shared;
    weir_execute_dot_round(&shared, &launch, blockIdx.x);
}
