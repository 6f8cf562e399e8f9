/* Ranks that wait on many streams leave the GPU room for the one that they wait for. */
#include "harness/rig.h"
#include "sim/sim.h"

#include <unistd.h>

enum { LAG_MICROSECONDS = 300 * 1000, MOST_STREAMS = 160 };

static stream_t streams[MOST_STREAMS];

/* A real GPU that is full hangs. The simulated one has to be asked. */
static void check_simulated_occupancy(void)
{
    const unsigned kernels = sim_take_waiting_kernels();
    test_context("%u kernels may wait", kernels);
    CHECK(kernels > 0 && kernels * (ranks - 1) < SIM_MOST_KERNELS);
}

/* Rank 0 calls only when all the others' kernels have had time to start. The first round is without
 * a lag, since first uses make the ranks meet. */
static void run_with_a_laggard(int count, void (*enqueue)(int index, uint64_t round))
{
    for (int i = 0; i < count; i++)
        streams[i] = stream_create(DEVICE_STREAM);
    for (uint64_t round = 1; round <= 2; round++) {
        barrier();
        if (rank == 0 && round == 2)
            usleep(LAG_MICROSECONDS);
        sim_take_waiting_kernels();
        for (int i = 0; i < count; i++)
            enqueue(i, round);
        if (rig == &sim_rig && round == 2)
            check_simulated_occupancy();
        for (int i = 0; i < count; i++)
            rig->drain(streams[i]);
    }
    CHECK_OK(weir_comm_error(world));
}

static buffer_t out, in;
static size_t bytes;

static void create_buffers(int count, size_t each)
{
    bytes = each;
    out = buffer_filled(DEVICE, count * bytes, rank);
    in = buffer_create(DEVICE, count * bytes);
}

static buffer_t part(buffer_t buffer, int index)
{
    return slice(buffer, index * bytes, bytes);
}

static void enqueue_exchange(int index, uint64_t round)
{
    (void)round;
    shift_right(part(out, index), part(in, index), index, world, streams[index]);
}

TEST(crowding, messages_wait_on_many_streams, 2, NEEDS_GPU)
{
    create_buffers(MOST_STREAMS, 40 * KIB);
    run_with_a_laggard(MOST_STREAMS, enqueue_exchange);
    CHECK_PATTERN(in, LEFT);
}

static void enqueue_exchange_in_passing(int index, uint64_t round)
{
    stream_t stream = streams[index];
    (void)round;
    CHECK_OK(weir_stream_from_cuda(stream.cuda, &stream.weir));
    shift_right(part(out, index), part(in, index), index, world, stream);
    CHECK_OK(weir_stream_destroy(stream.weir));
}

TEST(crowding, messages_wait_on_streams_that_weir_has_let_go, 2, NEEDS_CUDA)
{
    create_buffers(MOST_STREAMS, 40 * KIB);
    run_with_a_laggard(MOST_STREAMS, enqueue_exchange_in_passing);
    CHECK_PATTERN(in, LEFT);
}

static weir_window_t *window;

static void enqueue_signals_or_wait(int index, uint64_t round)
{
    const size_t word = out.bytes + index * sizeof round;
    for (int peer = 0; rank == 0 && peer < ranks; peer++)
        CHECK_OK(weir_put_signal(part(out, index).at, bytes, peer, index * bytes, word, round,
                                 window, streams[index].weir));
    CHECK_OK(weir_wait_value(word, WEIR_GEQ, round, window, streams[index].weir));
}

TEST(crowding, words_are_awaited_on_many_streams, 2, NEEDS_GPU)
{
    static const uint64_t zeros[MOST_STREAMS];
    create_buffers(MOST_STREAMS, KIB);
    in = buffer_create(DEVICE, out.bytes + sizeof zeros);
    buffer_write(slice(in, out.bytes, sizeof zeros), zeros);
    CHECK_OK(weir_window_create(in.at, in.bytes, world, &window));
    run_with_a_laggard(MOST_STREAMS, enqueue_signals_or_wait);
    CHECK_OK(weir_window_destroy(window));
    CHECK_PATTERN(slice(in, 0, out.bytes), 0);
}

/* If these kernels kept all their blocks, a few streams would fill the GPU. */
enum { PLANS = 24, COMMS = 6 };

static weir_plan_t *plans[PLANS];

static void enqueue_plan(int index, uint64_t round)
{
    (void)round;
    CHECK_OK(weir_plan_run(plans[index], streams[index].weir));
}

TEST(crowding, large_plans_wait_on_many_streams, 2, NEEDS_GPU)
{
    create_buffers(PLANS, MIB);
    for (int i = 0; i < PLANS; i++)
        plans[i] = plan_shift(part(out, i), part(in, i));
    run_with_a_laggard(PLANS, enqueue_plan);
    for (int i = 0; i < PLANS; i++)
        CHECK_OK(weir_plan_destroy(plans[i]));
    CHECK_PATTERN(in, LEFT);
}

static weir_comm_t *comms[COMMS];

static void enqueue_broadcast(int index, uint64_t round)
{
    (void)round;
    CHECK_OK(weir_broadcast(part(out, index).at, bytes, 0, comms[index], streams[index].weir));
}

TEST(crowding, large_collectives_wait_on_many_streams, 2, NEEDS_GPU)
{
    bytes = 2 * MIB + 1; /* which zcopy does not take, so the grid is the widest */
    out = buffer_filled(DEVICE, COMMS * bytes, rank);
    for (int i = 0; i < COMMS; i++)
        CHECK_OK(weir_comm_create(MPI_COMM_WORLD, NULL, &comms[i]));
    run_with_a_laggard(COMMS, enqueue_broadcast);
    for (int i = 0; i < COMMS; i++) {
        CHECK_OK(weir_comm_error(comms[i]));
        CHECK_OK(weir_comm_destroy(comms[i]));
    }
    CHECK_PATTERN(out, 0);
}
