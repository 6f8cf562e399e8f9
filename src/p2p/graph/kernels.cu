/* The entry point of the kernel for captured messages. */
#include "p2p/graph/kernel.h"

extern "C" __global__ void __launch_bounds__(WEIR_LONE_BLOCK_THREADS, 2)
    weir_run_graph_cmd(const __grid_constant__ weir_graph_launch_t launch)
{
    __shared__ weir_block_t self;
    weir_execute_graph_cmd(&self, &launch, blockIdx.x, gridDim.x);
}
