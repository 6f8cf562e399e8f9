/* Known calls from a kernel, for tests/profile to find in the profile. */
#include "kernels/launch.h"

enum { PROFILED_ROUNDS = 5 };

static __global__ void make_known_calls(weir_device_plan_t plan, weir_device_window_t window,
                                        weir_device_collectives_t collectives, double *values)
{
    const weir_crew_t crew = weir_block();
    const weir_device_peer_t next = weir_device_peer(window, (window.own.rank + 1) % window.size);
    double result = 0;
    for (int round = 1; round <= PROFILED_ROUNDS; round++) {
        weir_device_plan_start(crew, plan, blockIdx.x, gridDim.x);
        weir_device_plan_wait(crew, plan, blockIdx.x, gridDim.x);
        weir_device_barrier(crew, collectives, gridDim.x);
        weir_device_dot(collectives, values, nullptr, 4, WEIR_F64, &result, blockIdx.x, gridDim.x);
        if (blockIdx.x == 0) {
            weir_device_put_signal(crew, values, 16, next, 8, 0, round);
            weir_device_wait(crew, window, 0, WEIR_GEQ, round);
            weir_device_allreduce(crew, collectives, values, values, 3, WEIR_F64, WEIR_MAX);
        }
        weir_device_grid_barrier(crew, collectives, gridDim.x);
    }
}

TEST(profile, kernels_make_known_calls, 2, NEEDS_GPU)
{
    const stream_t stream = stream_create(DEVICE_STREAM);
    const buffer_t in = buffer_create(DEVICE, 100);
    weir_plan_t *plans[2] = {plan_shift(buffer_filled(DEVICE, 100, rank), in)};
    weir_window_t *window = nullptr;
    weir_device_plan_t plan;
    weir_device_window_t device_window;
    weir_device_collectives_t collectives;
    CHECK_OK(weir_window_create(on_gpu(std::vector<uint64_t>(3)), 24, world, &window));
    CHECK_OK(weir_plan_set_name(plans[0], "halo"));
    CHECK_OK(weir_plan_for_device(plans[0], &plan));
    CHECK_OK(weir_window_for_device(window, stream.weir, &device_window));
    CHECK_OK(weir_collectives_for_device(world, stream.weir, &plans[1], &collectives));
    double *values = on_gpu(std::vector<double>(4));
    barrier();
    if (rank == 1)
        usleep(400 * 1000);
    run_kernel(make_known_calls, 2, BY_BLOCK, stream, plan, device_window, collectives, values);
    CHECK_PATTERN(in, LEFT);
    for (weir_plan_t *made : plans)
        CHECK_OK(weir_plan_destroy(made));
    CHECK_OK(weir_window_destroy(window));
}
