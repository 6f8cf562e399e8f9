/* The entry points of the windows' kernels. */
#include "rma/kernel.h"

extern "C" __global__ void __launch_bounds__(WEIR_LONE_BLOCK_THREADS, 2)
    weir_run_window(const __grid_constant__ weir_window_launch_t launch)
{
    __shared__ weir_block_t helper;
    weir_execute_window(&helper, &launch, NULL, blockIdx.x, gridDim.x);
}

extern "C" __global__ void __launch_bounds__(WEIR_BLOCK_THREADS, 2)
    weir_run_indirect_window(const __grid_constant__ weir_indirect_launch_t indirect)
{
    __shared__ weir_block_t helper;
    weir_execute_window(&helper, &indirect.launch, &indirect, 0, 1);
}

extern "C" __global__ void __launch_bounds__(WEIR_BLOCK_THREADS, 2)
    weir_run_landing(const __grid_constant__ weir_landing_launch_t launch)
{
    __shared__ weir_landing_t put;
    weir_execute_landing(&put, &launch);
}
