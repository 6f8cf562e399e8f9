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
    const unsigned early = sim_take_early_streams();
    test_context("%u kernels may wait, and %u streams start kernels early", kernels, early);
    CHECK(kernels > 0 && kernels * (ranks - 1) + early < SIM_MOST_KERNELS);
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
        sim_take_early_streams();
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

TEST(crowding, single_copies_wait_on_many_streams, 2, NEEDS_GPU)
{
    weir_region_t *region = NULL;
    create_buffers(MOST_STREAMS, 80 * KIB);
    CHECK_OK(weir_register(out.at, out.bytes, world, &region));
    run_with_a_laggard(MOST_STREAMS, enqueue_exchange);
    CHECK_PATTERN(in, LEFT);
    barrier();
    CHECK_OK(weir_deregister(region));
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

/* Counting ------------------------------------------------------------------------------------- */

enum { PROMISED = 64, WORD = sizeof(uint64_t) };

static void create_window_of_words(size_t words)
{
    static const uint64_t zeros[2 * MOST_STREAMS];
    in = buffer_create(DEVICE, words * WORD);
    buffer_write(in, zeros);
    CHECK_OK(weir_window_create(in.at, in.bytes, world, &window));
}

static void signal_now(int peer, int index, uint64_t value)
{
    CHECK_OK(weir_put_signal(NULL, 0, peer, 0, (size_t)index * WORD, value, window, WEIR_NOW));
}

static void enqueue_wait_in_passing(int index, uint64_t round)
{
    weir_stream_t *wrapper = NULL;
    for (int peer = 0; rank == 0 && peer < ranks; peer++)
        signal_now(peer, index, round);
    CHECK_OK(weir_stream_from_cuda(streams[index].cuda, &wrapper));
    CHECK_OK(weir_wait_value((size_t)index * WORD, WEIR_GEQ, round, window, wrapper));
    CHECK_OK(weir_stream_destroy(wrapper));
}

TEST(crowding, words_are_awaited_on_streams_that_weir_has_let_go, 2, NEEDS_CUDA)
{
    create_window_of_words(MOST_STREAMS);
    run_with_a_laggard(MOST_STREAMS, enqueue_wait_in_passing);
    CHECK_OK(weir_window_destroy(window));
}

/* One kernel waits for rank 1's signal, and answers it. */
static weir_status_t enqueue_echo(int index, uint64_t value, stream_t stream)
{
    weir_access_t accesses[2] = {{.size = sizeof(weir_access_t),
                                  .kind = WEIR_WAIT,
                                  .offset = (size_t)index * WORD,
                                  .bytes = WORD,
                                  .compare = WEIR_GEQ,
                                  .value = value}};
    accesses[1] = accesses[0];
    accesses[1].kind = WEIR_SIGNAL;
    accesses[1].peer = 1;
    return weir_window_batch(2, accesses, window, stream.weir);
}

/* Rank 1 gets the last stream's answer before it signals any other. But CUDA runs only one graph at
 * a time in each hardware queue, so graphs are answered in reverse only a few at a time. */
static void echo_in_reverse(bool in_graphs)
{
    void *graphs[PROMISED] = {NULL};
    create_window_of_words(PROMISED);
    for (int i = 0; rank == 0 && i < PROMISED; i++)
        streams[i] = stream_create(DEVICE_STREAM);
    for (int i = 0; rank == 0 && in_graphs && i < PROMISED; i++) {
        rig->begin_capture(streams[i]);
        CHECK_OK(enqueue_echo(i, 1, streams[i]));
        graphs[i] = rig->end_capture(streams[i]);
    }
    for (int i = 0; rank == 0 && i < PROMISED; i++)
        if (in_graphs)
            rig->replay(graphs[i], streams[i]);
        else
            CHECK_OK(enqueue_echo(i, 1, streams[i]));
    barrier();
    const int at_a_time = in_graphs ? 8 : PROMISED;
    for (int count = 0; rank == 1 && count < PROMISED; count++) {
        const int i = count ^ (at_a_time - 1);
        signal_now(0, i, 1);
        CHECK_OK(weir_wait_value((size_t)i * WORD, WEIR_GEQ, 1, window, WEIR_NOW));
    }
    CHECK_OK(weir_window_destroy(window));
    for (int i = 0; rank == 0 && in_graphs && i < PROMISED; i++)
        rig->destroy_graph(graphs[i]);
}

TEST(counting, so_many_streams_wait_at_once, 2, NEEDS_CUDA)
{
    echo_in_reverse(false);
}

TEST(counting, so_many_graphs_wait_at_once, 2, NEEDS_CUDA)
{
    echo_in_reverse(true);
}

TEST(counting, a_capture_past_the_limit_is_refused, 2, NEEDS_GPU)
{
    void *graphs[MOST_STREAMS];
    int count = 0;
    const stream_t stream = stream_create(DEVICE_STREAM);
    create_window_of_words(MOST_STREAMS);
    weir_status_t status = WEIR_OK;
    for (; status == WEIR_OK && count < MOST_STREAMS; count++) {
        rig->begin_capture(stream);
        status = weir_wait_value((size_t)count * WORD, WEIR_GEQ, 0, window, stream.weir);
        graphs[count] = rig->end_capture(stream);
    }
    CHECK_FAILS(status, WEIR_ERR_LIMIT, "graphs");
    CHECK(count > PROMISED && count <= SIM_MOST_KERNELS);
    for (int i = 0; i < count; i++)
        rig->replay(graphs[i], stream);
    rig->drain(stream);
    for (int i = 0; i < count; i++)
        rig->destroy_graph(graphs[i]);
    CHECK_OK(weir_comm_error(world));
    CHECK_OK(weir_window_destroy(window));
}

/* A plan's rounds follow each other, so only one of its graphs can wait. */
TEST(counting, one_plan_may_be_in_any_number_of_graphs, 2, NEEDS_GPU)
{
    void *graphs[MOST_STREAMS];
    const stream_t stream = stream_create(DEVICE_STREAM);
    create_buffers(1, KIB);
    weir_plan_t *plan = plan_shift(out, in);
    for (int i = 0; i < MOST_STREAMS; i++) {
        rig->begin_capture(stream);
        CHECK_OK(weir_plan_run(plan, stream.weir));
        graphs[i] = rig->end_capture(stream);
    }
    rig->replay(graphs[MOST_STREAMS - 1], stream);
    rig->drain(stream);
    CHECK_PATTERN(in, LEFT);
    for (int i = 0; i < MOST_STREAMS; i++)
        rig->destroy_graph(graphs[i]);
    CHECK_OK(weir_plan_destroy(plan));
}
