/* The entry point of the windows' kernel. */
#include "rma/kernel.h"

extern "C" __global__ void __launch_bounds__(WEIR_LONE_BLOCK_THREADS, 2)
    weir_run_window(const __grid_constant__ weir_window_launch_t launch)
{
    __shared__ weir_block_t helper;
    weir_execute_window(&helper, &launch, blockIdx.x, gridDim.x);
}
