/* Kernels like users', which are compiled only for test_registers.py to count their registers. */
#include <weir/device.cuh>

extern "C" __global__ void block_waits(weir_device_window_t window, uint64_t round)
{
    weir_device_wait(weir_block(), window, 0, WEIR_GEQ, round);
}

extern "C" __global__ void block_puts(weir_device_window_t window, int next, const char *data,
                                      size_t bytes)
{
    weir_device_put_signal(weir_block(), data, bytes, weir_device_peer(window, next), 64, 0, 1);
}

extern "C" __global__ void block_puts_and_waits(weir_device_window_t window, int next,
                                                const char *data, size_t bytes, uint64_t round)
{
    if (weir_device_put_signal(weir_block(), data, bytes, weir_device_peer(window, next), 64, 0,
                               round))
        weir_device_wait(weir_block(), window, 0, WEIR_GEQ, round);
}

extern "C" __global__ void block_adds(weir_device_window_t window, int next)
{
    weir_device_atomic_add(weir_block(), weir_device_peer(window, next), 0, 1);
}

/* A block for each face. */
extern "C" __global__ void halo(weir_device_window_t window, const int *neighbours, double *faces,
                                const double *ghosts, unsigned cells, uint64_t rounds)
{
    const weir_crew_t crew = weir_block();
    const weir_device_peer_t peer = weir_device_peer(window, neighbours[blockIdx.x]);
    const size_t bytes = cells * sizeof *faces;
    const size_t own = blockIdx.x;
    const size_t opposite = own ^ 1;
    double *face = faces + own * cells;
    for (uint64_t round = 1; round <= rounds; round++) {
        if (!weir_device_put(crew, face, bytes, peer, 64 + (2 * opposite + round % 2) * bytes) ||
            !weir_device_signal(crew, peer, 8 * opposite, round) ||
            !weir_device_wait(crew, window, 8 * own, WEIR_GEQ, round))
            return;
        for (unsigned i = crew.index; i < cells; i += crew.size)
            face[i] = (face[i] + ghosts[(2 * own + round % 2) * cells + i]) / 2;
    }
}

extern "C" __global__ void block_runs_plan(weir_device_plan_t plan, int rounds)
{
    for (int round = 0; round < rounds; round++)
        if (!weir_device_plan_start(weir_block(), plan, blockIdx.x, gridDim.x) ||
            !weir_device_plan_wait(weir_block(), plan, blockIdx.x, gridDim.x))
            return;
}

/* A stencil holds its cells in registers while it waits. */
extern "C" __global__ void stencil_waits(weir_device_window_t window, float *field, int rounds)
{
    enum { CELLS = 40 };
    float cells[CELLS];
#pragma unroll
    for (int i = 0; i < CELLS; i++)
        cells[i] = field[threadIdx.x + i * 1024];
    for (int round = 0; round < rounds; round++) {
        if (!weir_device_wait(weir_block(), window, 0, WEIR_GEQ, round))
            return;
        const float ghost = field[round];
#pragma unroll
        for (int i = 0; i < CELLS; i++)
            cells[i] = cells[i] * ghost + cells[(i + 1) % CELLS];
    }
#pragma unroll
    for (int i = 0; i < CELLS; i++)
        field[threadIdx.x + i * 1024] = cells[i];
}

extern "C" __global__ void block_binds_plan(weir_device_varying_plan_t plan, void *u, void *v)
{
    void *const fields[] = {u, v};
    if (weir_device_plan_bind(weir_block(), plan, 2, fields) &&
        weir_device_plan_start(weir_block(), plan, blockIdx.x, gridDim.x))
        weir_device_plan_wait(weir_block(), plan, blockIdx.x, gridDim.x);
}

extern "C" __global__ void block_reduces(weir_device_collectives_t all, double *value)
{
    if (weir_device_barrier(weir_block(), all))
        weir_device_allreduce(weir_block(), all, value, value, 1, WEIR_F64, WEIR_SUM);
}

extern "C" __global__ void blocks_take_dot(weir_device_collectives_t all, const double *x,
                                           size_t count, double *result)
{
    weir_device_dot(all, x, x, count, WEIR_F64, result, blockIdx.x, gridDim.x);
}
