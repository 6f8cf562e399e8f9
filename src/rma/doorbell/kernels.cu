/* The entry point of the kernel that posts a stream's puts. */
#include "rma/doorbell/kernel.h"

extern "C" __global__ void __launch_bounds__(WEIR_BLOCK_THREADS)
    weir_run_doorbell_window(const __grid_constant__ weir_doorbell_launch_t launch)
{
    weir_execute_doorbell_window(&launch, blockIdx.x, gridDim.x);
}
