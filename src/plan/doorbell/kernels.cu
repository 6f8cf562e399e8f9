/* The entry points of the kernels for plans that post their own puts. */
#define WEIR_CHUNKS_VARY 1
#include "plan/doorbell/kernel.h"

#define WEIR_DEFINE_KERNEL(name, Parameters)                                                       \
    extern "C" __global__ void __launch_bounds__(WEIR_BLOCK_THREADS, 3)                            \
        name(const __grid_constant__ Parameters launch)                                            \
    {                                                                                              \
        __shared__ weir_plan_block_t self;                                                         \
        weir_execute_varying_plan(&self, &launch.head, launch.shifts, blockIdx.x, gridDim.x);      \
    }

WEIR_DEFINE_KERNEL(weir_run_doorbell_plan, weir_plan_varying_few_t)
WEIR_DEFINE_KERNEL(weir_run_doorbell_plan_many, weir_plan_varying_many_t)

extern "C" __global__ void
weir_run_doorbell_flush(const __grid_constant__ weir_plan_flush_launch_t launch)
{
    weir_execute_doorbell_flush(&launch);
}
