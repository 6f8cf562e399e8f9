/* The entry points of the packing kernel. */
#include "ext/pack_kernel.h"

extern "C" __global__ void __launch_bounds__(WEIR_LONE_BLOCK_THREADS, 2)
    weir_run_typemap(const __grid_constant__ weir_typemap_launch_t launch)
{
    weir_execute_typemap(&launch, blockIdx.x, gridDim.x);
}
