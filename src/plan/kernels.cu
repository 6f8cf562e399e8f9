/* The entry points of the plans' kernels. */
#include "plan/kernel.h"

extern "C" __global__ void __launch_bounds__(WEIR_BLOCK_THREADS, 3)
    weir_run_plan(const __grid_constant__ weir_plan_launch_t launch)
{
    __shared__ weir_plan_block_t self;
    weir_execute_plan(&self, &launch, blockIdx.x, gridDim.x);
}

extern "C" __global__ void
weir_run_plan_by_proxy(const __grid_constant__ weir_plan_proxy_launch_t launch)
{
    __shared__ weir_block_t helper;
    weir_execute_plan_by_proxy(&helper, &launch);
}
