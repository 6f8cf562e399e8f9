/* Plans and windows from inside a kernel. */
#include "harness/check_cuda.h"
#include "harness/rig.h"

#include <weir/device.cuh>

enum { ROUNDS = 20, WORDS_BYTES = 64 };

static __device__ void add_one(weir_crew_t crew, buffer_t buffer)
{
    for (size_t i = crew.index; i < buffer.bytes; i += crew.size)
        buffer.at[i]++;
}

static __device__ weir_crew_t crew_of(bool is_block)
{
    return is_block ? weir_block() : weir_thread();
}

static dim3 threads_of(bool is_block)
{
    return is_block ? dim3(32, 2, 3) : dim3(1);
}

static int origin_after(int rounds)
{
    return (rank + rounds * (ranks - 1)) % ranks;
}

static weir_plan_t *shift_for_device(buffer_t buffer, weir_device_plan_t *device)
{
    weir_plan_t *plan = plan_shift(buffer, buffer);
    CHECK_OK(weir_plan_for_device(plan, device));
    return plan;
}

static __global__ void shift_by_plan(weir_device_plan_t plan, buffer_t buffer, bool is_block)
{
    const weir_crew_t crew = crew_of(is_block);
    for (int round = 0; round < ROUNDS; round++) {
        add_one(crew, buffer);
        if (!weir_device_plan_start(crew, plan) || !weir_device_plan_wait(crew, plan))
            return;
    }
}

TEST(kernels, a_thread_or_a_block_runs_a_plan, 1, NEEDS_CUDA)
{
    stream_t stream = stream_create(DEVICE_STREAM);
    for (bool is_block : {false, true}) {
        buffer_t buffer = buffer_filled(DEVICE, is_block ? 30 * KIB : 24, rank);
        weir_device_plan_t device;
        weir_plan_t *plan = shift_for_device(buffer, &device);
        shift_by_plan<<<1, threads_of(is_block), 0, stream.cuda>>>(device, buffer, is_block);
        CHECK_OK(weir_plan_run(plan, stream.weir));
        rig->drain(stream);
        CHECK_INCREMENTED(buffer, origin_after(ROUNDS + 1), ROUNDS);
        CHECK_OK(weir_plan_destroy(plan));
    }
}

static __global__ void start_in_parts(weir_device_plan_t plan)
{
    weir_device_plan_start(weir_block(), plan, blockIdx.x, gridDim.x);
}

TEST(kernels, a_grid_starts_a_plan_that_the_stream_awaits, 1, NEEDS_CUDA)
{
    stream_t stream = stream_create(DEVICE_STREAM);
    buffer_t buffer = buffer_filled(DEVICE, MIB, rank);
    weir_device_plan_t device;
    weir_plan_t *plan = shift_for_device(buffer, &device);
    for (int round = 0; round < 3; round++) {
        start_in_parts<<<7, 128, 0, stream.cuda>>>(device);
        CHECK_OK(weir_plan_wait(plan, stream.weir));
    }
    rig->drain(stream);
    CHECK_PATTERN(buffer, origin_after(3));
    CHECK_OK(weir_plan_destroy(plan));
}

static weir_window_t *window_over(buffer_t memory, stream_t stream, weir_device_window_t *device)
{
    const char zeros[WORDS_BYTES] = {};
    weir_window_t *window = NULL;
    buffer_write(slice(memory, 0, WORDS_BYTES), zeros);
    CHECK_OK(weir_window_create(memory.at, memory.bytes, world, &window));
    CHECK_OK(weir_window_for_device(window, stream.weir, device));
    return window;
}

static __global__ void shift_by_window(weir_device_window_t window, const char *data,
                                       buffer_t local, int left_rank, int right_rank, bool is_block)
{
    const weir_crew_t crew = crew_of(is_block);
    const weir_device_peer_t left = weir_device_peer(window, left_rank);
    const weir_device_peer_t right = weir_device_peer(window, right_rank);
    for (uint64_t round = 1; round <= ROUNDS; round++) {
        add_one(crew, local);
        if (!weir_device_wait(crew, window, 0, WEIR_GEQ, round - 1) ||
            !weir_device_put_signal(crew, local.at, local.bytes, right, WORDS_BYTES, 8, round) ||
            !weir_device_wait(crew, window, 8, WEIR_EQ, round))
            return;
        for (size_t i = crew.index; i < local.bytes; i += crew.size)
            local.at[i] = data[i];
        weir_device_signal(crew, left, 0, round);
    }
}

TEST(kernels, a_thread_or_a_block_puts_signals_and_waits, 1, NEEDS_CUDA)
{
    stream_t stream = stream_create(DEVICE_STREAM);
    for (kind_t kind : {DEVICE, POOL, PINNED}) {
        for (bool is_block : {false, true}) {
            test_context("%s memory, by a %s", kind_names[kind], is_block ? "block" : "thread");
            buffer_t local = buffer_filled(DEVICE, is_block ? 10 * KIB : 13, rank);
            buffer_t memory = buffer_create(kind, WORDS_BYTES + local.bytes);
            weir_device_window_t device;
            weir_window_t *window = window_over(memory, stream, &device);
            shift_by_window<<<1, threads_of(is_block), 0, stream.cuda>>>(
                device, memory.at + WORDS_BYTES, local, LEFT, RIGHT, is_block);
            rig->drain(stream);
            CHECK_INCREMENTED(local, origin_after(ROUNDS), ROUNDS);
            CHECK_OK(weir_window_destroy(window));
        }
    }
}

static __global__ void put_to(weir_device_window_t window, int peer, buffer_t local)
{
    weir_device_put(weir_block(), local.at, local.bytes, weir_device_peer(window, peer),
                    WORDS_BYTES);
}

TEST(kernels, a_streams_signal_follows_a_kernels_put, 1, NEEDS_CUDA)
{
    stream_t stream = stream_create(DEVICE_STREAM);
    buffer_t local = buffer_filled(DEVICE, 200 * KIB, rank);
    buffer_t memory = buffer_create(POOL, WORDS_BYTES + local.bytes);
    weir_device_window_t device;
    weir_window_t *window = window_over(memory, stream, &device);
    put_to<<<1, 128, 0, stream.cuda>>>(device, WEIR_PROC_NULL, local);
    put_to<<<1, 128, 0, stream.cuda>>>(device, RIGHT, local);
    CHECK_OK(weir_put_signal(NULL, 0, RIGHT, 0, 0, 1, window, stream.weir));
    CHECK_OK(weir_wait_value(0, WEIR_EQ, 1, window, stream.weir));
    rig->drain(stream);
    CHECK_PATTERN(slice(memory, WORDS_BYTES, local.bytes), LEFT);
    CHECK_OK(weir_comm_error(world));
    CHECK_OK(weir_window_destroy(window));
}

static __global__ void put_outside_then_wait(weir_device_window_t window, int *failures)
{
    const double value = 1;
    *failures =
        !weir_device_put(weir_thread(), &value, sizeof value, weir_device_peer(window, 0), KIB - 4);
    __threadfence_system();
    *failures += !weir_device_wait(weir_thread(), window, 0, WEIR_EQ, 1);
}

TEST(kernels, a_refusal_and_an_abort_reach_the_kernel, 1, NEEDS_CUDA)
{
    stream_t stream = stream_create(DEVICE_STREAM);
    volatile int *failures = (int *)buffer_create(PINNED, sizeof(int)).at;
    weir_device_window_t device;
    weir_window_t *window = window_over(buffer_create(DEVICE, KIB), stream, &device);
    *failures = 0;
    put_outside_then_wait<<<1, 1, 0, stream.cuda>>>(device, (int *)failures);
    while (!*failures)
        continue;
    CHECK_FAILS(weir_comm_error(world), WEIR_ERR_ARGUMENT, "8 bytes at offset 1020 of rank 0");
    barrier();
    CHECK_OK(weir_comm_abort(world));
    rig->drain(stream);
    CHECK_EQUAL(*failures, 2);
    CHECK_OK(weir_window_destroy(window));
}

static __global__ void loop_until_aborted(weir_device_comm_t comm, volatile char *state,
                                          bool is_block)
{
    while (!weir_device_is_aborted(crew_of(is_block), comm))
        *state = 1;
    *state = 2;
}

TEST(kernels, a_loop_on_the_gpu_sees_an_abort, 1, NEEDS_CUDA)
{
    const stream_t stream = stream_create(DEVICE_STREAM);
    const buffer_t state = buffer_create(PINNED, 1);
    volatile char *seen = state.at;
    weir_device_comm_t device;
    CHECK_FAILS(weir_comm_for_device(world, WEIR_NOW, &device), WEIR_ERR_ARGUMENT, "CUDA stream");
    CHECK_OK(weir_comm_for_device(world, stream.weir, &device));
    *seen = 0;
    loop_until_aborted<<<1, threads_of(rank % 2), 0, stream.cuda>>>(device, seen, rank % 2);
    while (*seen == 0)
        continue;
    CHECK_EQUAL(*seen, 1);
    barrier();
    if (rank == 0)
        CHECK_OK(weir_comm_abort(world));
    rig->drain(stream);
    CHECK_EQUAL(*seen, 2);
}
