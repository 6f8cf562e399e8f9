/* The entry point of the plans' kernel. */
#include "plan/kernel.h"

extern "C" __global__ void __launch_bounds__(WEIR_LONE_BLOCK_THREADS, 2)
    weir_run_plan(const __grid_constant__ weir_plan_launch_t launch)
{
    __shared__ weir_plan_block_t self;
    weir_execute_plan(&self, &launch, blockIdx.x, gridDim.x);
}
