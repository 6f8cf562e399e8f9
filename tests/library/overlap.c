/* While an operation waits for a late rank, the GPU belongs to the program. */
#include "base/thread.h"
#include "plan/plan.h"

#include "harness/rig.h"

#include <unistd.h>

/* The program's kernels lose a processor to the waiting block. Small operations also let one block
 * of the next start early. */
enum { SPARED = 2, LAG_MICROSECONDS = 3000, ROUNDS_AT_ONCE = 2 };

static const size_t sizes[] = {48 * KIB, 300 * KIB + 4, 2 * MIB, 20 * MIB};

static buffer_t out, in;
static stream_t stream;
static weir_plan_t *plan;
static void *graph;

typedef struct {
    const char *name;
    void (*enqueue)(void);
    void (*check)(uint64_t seed); /* each rank's `out` has the pattern of the seed plus its rank */
} operation_t;

static void replay_graph(void)
{
    rig->replay(graph, stream);
}

static void enqueue_rounds(void (*enqueue)(void))
{
    for (int i = 0; i < ROUNDS_AT_ONCE; i++)
        enqueue();
}

/* The ranks but `waiter` call only after it has found room on the GPU. Their streams are later
 * still if they are held, and then their CPUs have matched the messages. */
static void run_late(const operation_t *operation, void (*enqueue)(void), int waiter, bool holds)
{
    static uint64_t seed;
    seed += ranks;
    buffer_fill(out, seed + rank);
    hold_t *hold = rank != waiter && holds ? stream_hold(stream) : NULL;
    barrier();
    if (rank == waiter || holds)
        enqueue_rounds(enqueue);
    barrier();
    if (rank == waiter) {
        usleep(LAG_MICROSECONDS);
        CHECK(rig->has_room(rig == &sim_rig ? 1 : SPARED));
    }
    barrier();
    if (hold)
        hold_release(hold);
    else if (rank != waiter)
        enqueue_rounds(enqueue);
    rig->drain(stream);
    CHECK_OK(weir_comm_error(world));
    operation->check(seed);
}

static void run_every_way(const operation_t *operation)
{
    test_context("%s of %zu bytes of %s memory", operation->name, out.bytes, kind_names[out.kind]);
    for (int i = 0; i < 2; i++) { /* first uses make the ranks meet */
        operation->enqueue();
        rig->drain(stream);
        barrier();
    }
    run_late(operation, operation->enqueue, 0, false);
    run_late(operation, operation->enqueue, ranks - 1, true);
    rig->begin_capture(stream);
    operation->enqueue();
    graph = rig->end_capture(stream);
    replay_graph();
    rig->drain(stream);
    run_late(operation, replay_graph, ranks - 1, false);
    rig->destroy_graph(graph);
}

static void create_buffers(kind_t kind, size_t bytes, size_t blocks_in)
{
    out = buffer_filled(kind, bytes, rank);
    in = buffer_create(kind, blocks_in * bytes);
}

static void destroy_buffers(void)
{
    barrier();
    buffer_destroy(out);
    buffer_destroy(in);
}

#define FOR_EACH_SIZE(bytes)                                                                       \
    for (size_t i_ = 0, (bytes) = 0;                                                               \
         i_ < COUNT_OF(sizes) && ((bytes) = sizes[i_]) <= (rig == &sim_rig ? 2 * MIB : GIB); i_++)

/* Messages and plans --------------------------------------------------------------------------- */

static void check_shift(uint64_t seed)
{
    CHECK_PATTERN(in, seed + LEFT);
}

static void check_first_to_last(uint64_t seed)
{
    if (rank == ranks - 1)
        CHECK_PATTERN(in, seed);
}

static void shift_messages(void)
{
    shift_right(out, in, 0, world, stream);
}

static void send_first_to_last(void)
{
    if (rank == 0)
        CHECK_OK(weir_send(out.at, out.bytes, ranks - 1, 0, world, stream.weir));
    if (rank == ranks - 1)
        CHECK_OK(weir_recv(in.at, in.bytes, 0, 0, world, stream.weir, NULL));
}

TEST(overlap, a_waiting_message_keeps_one_block, 2, NEEDS_GPU)
{
    stream = stream_create(DEVICE_STREAM);
    for (kind_t kind = DEVICE; kind <= POOL; kind++)
        FOR_EACH_SIZE (bytes) {
            create_buffers(kind, bytes, 1);
            run_every_way(&(operation_t){"an exchange", shift_messages, check_shift});
            run_every_way(&(operation_t){"a send", send_first_to_last, check_first_to_last});
            destroy_buffers();
        }
}

static void run_plan(void)
{
    CHECK_OK(weir_plan_run(plan, stream.weir));
}

static void start_and_await_plan(void)
{
    CHECK_OK(weir_plan_start(plan, stream.weir));
    CHECK_OK(weir_plan_wait(plan, stream.weir));
}

/* The sender runs out of slots. */
static void run_plan_twice(void)
{
    run_plan();
    start_and_await_plan();
}

static weir_plan_t *plan_first_to_last(void)
{
    const weir_transfer_t transfer =
        rank == 0 ? transfer_of(WEIR_SEND, out, ranks - 1, 0) : transfer_of(WEIR_RECV, in, 0, 0);
    weir_plan_t *made = NULL;
    CHECK_OK(weir_plan_create(rank == 0 || rank == ranks - 1, &transfer, world, &made));
    return made;
}

TEST(overlap, a_waiting_plan_keeps_one_block, 2, NEEDS_GPU)
{
    stream = stream_create(DEVICE_STREAM);
    FOR_EACH_SIZE (bytes) {
        create_buffers(DEVICE, bytes, 1);
        plan = plan_shift(out, in);
        run_every_way(&(operation_t){"a plan's run", run_plan, check_shift});
        run_every_way(&(operation_t){"a plan's wait", start_and_await_plan, check_shift});
        CHECK_OK(weir_plan_destroy(plan));
        plan = plan_first_to_last();
        run_every_way(&(operation_t){"a one-way plan", run_plan_twice, check_first_to_last});
        CHECK_OK(weir_plan_destroy(plan));
        destroy_buffers();
    }
}

/* Collectives ---------------------------------------------------------------------------------- */

static void gather_all(void)
{
    CHECK_OK(weir_allgather(out.at, in.at, out.bytes, world, stream.weir));
}

static void check_gathered(uint64_t seed)
{
    for (int other = 0; other < ranks; other++)
        CHECK_PATTERN(slice(in, other * out.bytes, out.bytes), seed + other);
}

static void reduce_all(void)
{
    CHECK_OK(weir_allreduce(out.at, in.at, out.bytes, WEIR_U8, WEIR_MAX, world, stream.weir));
}

static void check_reduced(uint64_t seed)
{
    const buffer_t largest = buffer_filled(PAGEABLE, out.bytes, seed);
    for (int other = 1; other < ranks; other++) {
        const buffer_t input = buffer_filled(PAGEABLE, out.bytes, seed + other);
        for (size_t i = 0; i < out.bytes; i++)
            if ((uint8_t)input.at[i] > (uint8_t)largest.at[i])
                largest.at[i] = input.at[i];
        buffer_destroy(input);
    }
    CHECK_BYTES(slice(in, 0, out.bytes), largest.at);
    buffer_destroy(largest);
}

TEST(overlap, a_waiting_collective_keeps_one_block, 2, NEEDS_GPU)
{
    stream = stream_create(DEVICE_STREAM);
    FOR_EACH_SIZE (bytes) {
        create_buffers(DEVICE, bytes, (size_t)ranks);
        run_every_way(&(operation_t){"an allgather", gather_all, check_gathered});
        run_every_way(&(operation_t){"an allreduce", reduce_all, check_reduced});
        destroy_buffers();
    }
}

/* The CPU -------------------------------------------------------------------------------------- */

static bool keeps_thread_polling(void)
{
    weir_progress_lock();
    weir_progress_poll();
    const bool polls = plan->wants_busy_poll;
    weir_progress_unlock();
    return polls;
}

TEST(resting, a_plan_whose_data_came_early_lets_the_thread_sleep, 2, 0)
{
    create_buffers(PAGEABLE, KIB, 1);
    plan = plan_first_to_last();
    if (rank == 0)
        CHECK_OK(weir_plan_run(plan, WEIR_NOW));
    barrier();
    for (int i = 0; i < 20; i++, usleep(1000))
        keeps_thread_polling();
    if (rank != 0)
        CHECK_OK(weir_plan_run(plan, WEIR_NOW));
    CHECK(rank == 0 || !keeps_thread_polling());
    check_first_to_last(0);
    CHECK_OK(weir_plan_destroy(plan));
}

TEST(polling, a_wait_sleeps_only_where_ranks_outnumber_cores, 1, 0)
{
    weir_backoff_t backoff = {UINT32_MAX, weir_now() - WEIR_SECOND};
    CHECK_EQUAL(weir_backoff_step(&backoff), 0);
    weir_backoff_stop_spinning();
    CHECK_EQUAL(weir_backoff_step(&backoff), WEIR_LONGEST_SLEEP);
}
