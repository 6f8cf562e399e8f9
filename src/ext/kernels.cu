/* The entry points of the kernels that pack and reduce. */
#include "ext/pack_kernel.h"
#include "ext/reduce_kernel.h"

extern "C" __global__ void __launch_bounds__(WEIR_LONE_BLOCK_THREADS, 2)
    weir_run_typemap(const __grid_constant__ weir_typemap_launch_t launch)
{
    weir_execute_typemap(&launch, blockIdx.x, gridDim.x);
}

extern "C" __global__ void __launch_bounds__(WEIR_LONE_BLOCK_THREADS, 2)
    weir_run_reduction(const __grid_constant__ weir_operands_t operands)
{
    weir_execute_reduction(&operands, blockIdx.x, gridDim.x);
}
