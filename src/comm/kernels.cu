/* The entry point of the profile's kernel. */
#include "comm/timer_kernel.h"

extern "C" __global__ void weir_run_timer(const __grid_constant__ weir_timer_launch_t launch)
{
    weir_execute_timer(&launch);
}
