/* The entry points of the kernels for plans that are bound, counted or reversed. */
#define WEIR_CHUNKS_VARY 1
#include "plan/combine_kernel.h"
#include "plan/kernel.h"

/* Parameters cost a launch time, so each kernel has a form for few shifts. */
#define WEIR_DEFINE_KERNEL(name, Parameters, Shared, execute, ...)                                 \
    extern "C" __global__ void __launch_bounds__(__VA_ARGS__)                                      \
        name(const __grid_constant__ Parameters launch)                                            \
    {                                                                                              \
        __shared__ Shared self;                                                                    \
        execute(&self, &launch.head, launch.shifts, blockIdx.x, gridDim.x);                        \
    }

WEIR_DEFINE_KERNEL(weir_run_varying_plan, weir_plan_varying_few_t, weir_plan_block_t,
                   weir_execute_varying_plan, WEIR_BLOCK_THREADS, 3)
WEIR_DEFINE_KERNEL(weir_run_varying_plan_many, weir_plan_varying_many_t, weir_plan_block_t,
                   weir_execute_varying_plan, WEIR_BLOCK_THREADS, 3)
WEIR_DEFINE_KERNEL(weir_run_combining, weir_plan_combining_few_t, weir_combining_block_t,
                   weir_execute_combining, WEIR_LONE_BLOCK_THREADS, 2)
WEIR_DEFINE_KERNEL(weir_run_combining_many, weir_plan_combining_many_t, weir_combining_block_t,
                   weir_execute_combining, WEIR_LONE_BLOCK_THREADS, 2)
