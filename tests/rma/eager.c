/* Eager puts, and what windows send between nodes. A window's first 64 bytes are words. */
#include "progress/state.h"
#include "proxy/fifo.h"
#include "rma/window.h"

/* After those, whose parameters would shadow `rank`. */
#include "harness/gauges.h"
#include "harness/rig.h"

#include <stdio.h>
#include <unistd.h>

enum { WORDS_BYTES = 64, ORIGIN = 0, TARGET = 1 };

/* What this rank has started on the network. */
static atomic_long messages, bytes_sent;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
weir_status_t __real_weir_net_send(weir_net_t *net, int to, const weir_am_t *am);
weir_status_t __wrap_weir_net_send(weir_net_t *net, int to, const weir_am_t *am);
weir_status_t __wrap_weir_net_send(weir_net_t *net, int to, const weir_am_t *am)
{
    messages++;
    bytes_sent += (long)am->body_bytes;
    return __real_weir_net_send(net, to, am);
}

#define COUNT_CALLS_OF(name)                                                                       \
    weir_status_t __real_##name(weir_net_t *net, weir_net_op_t *op);                               \
    weir_status_t __wrap_##name(weir_net_t *net, weir_net_op_t *op);                               \
    weir_status_t __wrap_##name(weir_net_t *net, weir_net_op_t *op)                                \
    {                                                                                              \
        messages++;                                                                                \
        return __real_##name(net, op);                                                             \
    }
COUNT_CALLS_OF(weir_net_put)
COUNT_CALLS_OF(weir_net_get)
COUNT_CALLS_OF(weir_net_flush)

static atomic_long hurries;

void __real_weir_landing_hurry(const weir_gpu_t *gpu);
void __wrap_weir_landing_hurry(const weir_gpu_t *gpu);
void __wrap_weir_landing_hurry(const weir_gpu_t *gpu)
{
    hurries++;
    __real_weir_landing_hurry(gpu);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static weir_window_t *window;

/* Returns its data. */
static buffer_t open_window(kind_t kind, size_t bytes, weir_comm_t *comm)
{
    const buffer_t memory = buffer_create(kind, WORDS_BYTES + bytes);
    buffer_fill(slice(memory, WORDS_BYTES, bytes), 0);
    buffer_write(slice(memory, 0, WORDS_BYTES), (char[WORDS_BYTES]){0});
    CHECK_OK(weir_window_create(memory.at, memory.bytes, comm, &window));
    return slice(memory, WORDS_BYTES, bytes);
}

static void begin_counting(void)
{
    barrier();
    messages = bytes_sent = 0;
    barrier();
}

static void put(buffer_t local, size_t offset, stream_t stream)
{
    CHECK_OK(weir_put(local.at, local.bytes, RIGHT, WORDS_BYTES + offset, window, stream.weir));
}

static void put_signal(buffer_t local, size_t offset, uint64_t value, stream_t stream)
{
    CHECK_OK(weir_put_signal(local.at, local.bytes, RIGHT, WORDS_BYTES + offset, 0, value, window,
                             stream.weir));
}

static void await_signal(uint64_t value, stream_t stream)
{
    CHECK_OK(weir_wait_value(0, WEIR_GEQ, value, window, stream.weir));
    CHECK_OK(weir_stream_sync(stream.weir));
}

TEST(message_counts, a_put_with_its_signal_is_one_message_and_gets_no_answer, 2, NEEDS_GPU)
{
    const kind_t kinds[] = {PINNED, DEVICE};
    FOR_EACH_MODE (mode) {
        const stream_t stream = stream_create(mode);
        const buffer_t local =
            buffer_filled(mode == DEVICE_STREAM ? DEVICE : PAGEABLE, 64 * KIB, 1);
        for (size_t i = 0; i < COUNT_OF(kinds); i++) {
            test_context("to %s, %s", kind_names[kinds[i]], mode_names[mode]);
            const buffer_t data = open_window(kinds[i], local.bytes + 1, world);
            begin_counting();
            if (rank == ORIGIN) {
                put_signal(slice(local, 0, 8), 0, 1, stream);
                put_signal(local, 1, 2, stream);
            } else {
                await_signal(2, stream);
                CHECK_PATTERN(slice(data, 1, local.bytes), 1);
            }
            barrier();
            CHECK_EQUAL(messages, rank == ORIGIN ? 2 : 0);
            barrier();
            CHECK_OK(weir_window_destroy(window));
        }
    }
}

TEST(message_counts, so_is_a_put_with_an_add, 2, NEEDS_GPU)
{
    const stream_t stream = stream_create(DEVICE_STREAM);
    const buffer_t local = buffer_filled(DEVICE, KIB, 1);
    const buffer_t data = open_window(DEVICE, local.bytes, world);
    const weir_access_t accesses[] = {
        {sizeof *accesses, WEIR_PUT, RIGHT, WORDS_BYTES, local.bytes, .buf = local.at},
        {sizeof *accesses, WEIR_ADD, RIGHT, 0, sizeof(uint64_t), .value = 1}};
    begin_counting();
    CHECK_OK(weir_window_batch(COUNT_OF(accesses), accesses, window, stream.weir));
    await_signal(1, stream);
    CHECK_PATTERN(data, 1);
    barrier();
    CHECK_EQUAL(messages, 1);
    barrier();
    CHECK_OK(weir_window_destroy(window));
}

/* Sizes on both sides of the limit overwrite each other at any alignment, and gets read them back.
 * Both ranks fill their FIFOs and landing queues several times. */
TEST(eager_puts, they_keep_their_order_with_larger_puts_and_with_gets, 2, NEEDS_GPU)
{
    enum { BYTES = 80 << 10, PUTS = 320 };
    static const size_t sizes[] = {1, 15, 33, 4032, 4033, 8 << 10, 64 << 10, 7};
    static char source[BYTES];
    static char expected[BYTES];
    const stream_t stream = stream_create(DEVICE_STREAM);
    const buffer_t data = open_window(DEVICE, BYTES, world);
    const buffer_t local = buffer_filled(DEVICE, BYTES, 1);
    const buffer_t fetched = buffer_create(DEVICE, BYTES);
    cpu_fill((buffer_t){source, BYTES, PAGEABLE}, 1);
    put(local, 0, stream);
    memcpy(expected, source, BYTES);
    for (size_t i = 1; i <= PUTS; i++) {
        const size_t bytes = i % 150 ? sizes[i % COUNT_OF(sizes)] : 64 * KIB + 1;
        const size_t from = i * 37 % (BYTES - bytes);
        const size_t to = i * 1031 % (BYTES - bytes);
        put_signal(slice(local, from, bytes), to, i, stream);
        memcpy(expected + to, source + from, bytes);
    }
    CHECK_OK(weir_get(fetched.at, BYTES, RIGHT, WORDS_BYTES, window, stream.weir));
    await_signal(PUTS, stream);
    CHECK_BYTES(fetched, expected);
    CHECK_BYTES(data, expected);
    CHECK_OK(weir_window_destroy(window));
}

/* The later puts are more than the credit, which the first one needs too. */
TEST(eager_puts, they_take_effect_in_the_order_of_their_calls_on_any_streams, 2, 0)
{
    const stream_t held = stream_create(HOST_STREAM);
    const stream_t later = stream_create(HOST_STREAM);
    const buffer_t first = buffer_filled(PAGEABLE, 64 * KIB + 1, 1);
    const buffer_t second = buffer_filled(PAGEABLE, 64 * KIB, 2);
    for (size_t bytes = first.bytes - 1; bytes <= first.bytes; bytes++) {
        const buffer_t data = open_window(DEVICE, first.bytes, world);
        hold_t *hold = stream_hold(held);
        put(slice(first, 0, bytes), 0, held);
        for (int i = 0; i < 10; i++)
            put(second, 0, later);
        put_signal(second, 0, 1, later);
        usleep(20 * 1000);
        hold_release(hold);
        await_signal(1, later);
        CHECK_OK(weir_window_destroy(window));
        CHECK_PATTERN(slice(data, 0, second.bytes), 2);
    }
}

/* A rendezvous would take a message of the internal communicator's. */
TEST(eager_puts, those_to_unmapped_memory_in_a_node_need_no_rendezvous, 2, NEEDS_ONE_NODE)
{
    const buffer_t data = open_window(PAGEABLE, 64 * KIB, world);
    const buffer_t local = buffer_filled(PAGEABLE, data.bytes, rank);
    const stream_t stream = stream_create(NOW);
    const weir_counters_t before = read_counters();
    barrier();
    put_signal(local, 0, 1, stream);
    await_signal(1, stream);
    const weir_counters_t after = read_counters();
    barrier();
    for (int path = 0; path < WEIR_PATH_COUNT; path++)
        CHECK_EQUAL(after.received[path], before.received[path]);
    CHECK_PATTERN(data, LEFT);
    CHECK_OK(weir_window_destroy(window));
}

/* The target holds its progress lock, and so takes nothing from the network. */
static void flood_a_stopped_target(buffer_t local, stream_t stream)
{
    enum { PUTS = 24 }; /* three times the credit */
    begin_counting();
    if (rank == TARGET)
        weir_progress_lock();
    barrier();
    for (int i = 0; rank == ORIGIN && i < PUTS; i++)
        put(local, 0, stream);
    while (rank == ORIGIN && bytes_sent < WEIR_WINDOW_CREDIT - 2 * (long)local.bytes)
        usleep(1000);
    usleep(30 * 1000);
    CHECK(bytes_sent <= WEIR_WINDOW_CREDIT);
}

static void wake_target(void)
{
    barrier();
    if (rank == TARGET)
        weir_progress_unlock();
}

TEST(message_counts, a_flood_waits_for_its_target_and_an_abort_ends_that, 2, NEEDS_GPU)
{
    const stream_t stream = stream_create(DEVICE_STREAM);
    const buffer_t local = buffer_filled(DEVICE, 64 * KIB, 1);
    weir_comm_t *comm = NULL;
    CHECK_OK(weir_comm_create(MPI_COMM_WORLD, NULL, &comm));
    buffer_t data = open_window(DEVICE, local.bytes, comm);
    flood_a_stopped_target(local, stream);
    if (rank == ORIGIN) {
        CHECK_OK(weir_comm_abort(comm));
        CHECK_FAILS(weir_stream_sync(stream.weir), WEIR_ERR_ABORTED, "rank 0 aborted");
    }
    wake_target();
    CHECK_OK(weir_window_destroy(window));
    buffer_fill(data, 2);
    CHECK_OK(weir_comm_destroy(comm));

    /* This one gets the first one's count of pushed commands. */
    const buffer_t later = open_window(DEVICE, local.bytes, world);
    flood_a_stopped_target(local, stream);
    if (rank == ORIGIN) { /* no command is left in the way of those for other peers */
        weir_progress_lock();
        weir_progress_wait(weir_window_has_passed_cmds, window);
        weir_progress_unlock();
    }
    wake_target();
    CHECK_OK(weir_window_destroy(window));
    CHECK_PATTERN(later, rank == TARGET ? 1 : 0);
    CHECK_PATTERN(data, 2);
}

/* The get ends only after the put has landed, and holds the send back until then. */
TEST(commands, a_signal_lands_while_its_target_waits_for_a_message, 2, NEEDS_GPU)
{
    const stream_t stream = stream_create(DEVICE_STREAM);
    const buffer_t local = buffer_filled(DEVICE, KIB, 1);
    const buffer_t data = open_window(POOL, local.bytes, world);
    const struct {
        size_t sent, room;
    } sizes[] = {{8, 8}, {MIB, MIB}, {8, MIB}};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        const size_t bytes = sizes[i].sent;
        const buffer_t room = buffer_create(DEVICE, sizes[i].room);
        const buffer_t message = slice(room, 0, bytes);
        buffer_fill(message, 2 + rank);
        if (rank == TARGET)
            CHECK_OK(weir_recv(room.at, room.bytes, ORIGIN, 0, world, stream.weir, NULL));
        barrier();
        if (rank == ORIGIN) {
            hold_t *hold = stream_hold(stream); /* until the send is matched */
            put_signal(local, 0, 1, stream);
            CHECK_OK(weir_get(NULL, 0, TARGET, 0, window, stream.weir));
            CHECK_OK(weir_send(message.at, bytes, TARGET, 0, world, stream.weir));
            usleep(10 * 1000);
            hold_release(hold);
        }
        CHECK_OK(weir_stream_sync(stream.weir));
        CHECK_PATTERN(message, 2);
        CHECK_PATTERN(data, rank == TARGET ? 1 : 0);
    }
    CHECK_OK(weir_window_destroy(window));
}

/* Users' kernels ------------------------------------------------------------------------------- */

static weir_window_page_t *export_window(stream_t stream)
{
    weir_device_window_t device;
    CHECK_OK(weir_window_export(window, stream.weir, WEIR_DEVICE_LAYOUT, &device));
    return window->polled_page;
}

static void ring(void)
{
    weir_alert_raise((uintptr_t)window->alert.word);
}

/* The simulated GPU runs no user's kernel, so this does what weir_device_put_signal does. */
static void push(weir_window_page_t *page, uint64_t *number, buffer_t local, size_t offset,
                 uint64_t value)
{
    const weir_fifo_t fifo = weir_window_fifo(page);
    const unsigned cells = weir_cmd_cells(local.bytes);
    while (!weir_fifo_has_room(fifo, *number + cells - 1))
        usleep(100);
    memcpy(weir_cmd_data(weir_fifo_at(fifo, *number)), local.at, local.bytes);
    weir_fifo_write_put(
        fifo, *number,
        (weir_put_cmd_t){WORDS_BYTES + offset, local.bytes, 0, value, 0, sizeof value, RIGHT});
    weir_fifo_publish(fifo, *number);
    ring();
    *number += cells;
}

/* The first put's data look like the stamp of the command that will next begin in its second cell.
 */
TEST(commands, data_in_the_fifo_never_pass_for_a_command, 2, NEEDS_GPU)
{
    const stream_t stream = stream_create(DEVICE_STREAM);
    const buffer_t local = buffer_create(PAGEABLE, 64 * KIB);
    const buffer_t data = open_window(POOL, local.bytes, world);
    weir_window_page_t *page = export_window(stream);
    uint64_t number = 0;
    uint64_t puts = 0;
    for (size_t i = 0; i < local.bytes / sizeof number; i++)
        ((uint64_t *)(void *)local.at)[i] = WEIR_WINDOW_FIFO_DEPTH + 2;
    push(page, &number, local, 0, ++puts);
    while (number <= WEIR_WINDOW_FIFO_DEPTH)
        push(page, &number, slice(local, 0, 0), 0, ++puts);
    await_signal(puts, stream);
    barrier();
    buffer_fill(local, 1);
    push(page, &number, local, 0, ++puts);
    await_signal(puts, stream);
    CHECK_PATTERN(data, 1);
    CHECK_OK(weir_window_destroy(window));
}

TEST(commands, the_alert_brings_a_refusal, 2, NEEDS_GPU)
{
    open_window(DEVICE, KIB, world);
    weir_window_page_t *page = export_window(stream_create(DEVICE_STREAM));
    weir_store(&page->refused_offset, 12345);
    weir_store(&page->refused, 1);
    ring();
    CHECK_FAILS(weir_comm_error(world), WEIR_ERR_ARGUMENT, "offset 12345");
    CHECK_OK(weir_window_destroy(window));
}

/* No user's kernel lands a put, so a delay for one to do so would be lost. */
/* Kernels map shared memory, but push their adds to it. An idle thread is dormant by then. */
TEST(commands, the_progress_thread_stays_up_for_a_kernels_first_add, 2, NEEDS_GPU)
{
    const stream_t stream = stream_create(DEVICE_STREAM);
    void *shared = NULL;
    CHECK_OK(weir_shared_allocate(WORDS_BYTES, stream.weir, &shared));
    CHECK_OK(weir_window_create(shared, WORDS_BYTES, world, &window));
    export_window(stream);
    usleep(WEIR_TICK / WEIR_MICROSECOND * WEIR_QUIET_TICKS * 3);
    weir_progress_lock();
    const thread_state_t state = weir_progress.state;
    weir_progress_unlock();
    CHECK(state != THREAD_DORMANT);
    CHECK_OK(weir_window_destroy(window));
    CHECK_OK(weir_shared_free(shared));
    weir_progress_lock();
    const long pending = weir_progress.pending;
    weir_progress_unlock();
    CHECK_EQUAL(pending, 0);
}

TEST(landing, it_begins_at_once_only_if_users_kernels_may_wait, 2, NEEDS_GPU)
{
    const stream_t stream = stream_create(DEVICE_STREAM);
    const buffer_t local = buffer_filled(DEVICE, KIB, 1);
    open_window(POOL, local.bytes, world);
    hurries = 0;
    for (uint64_t round = 1; round <= 2; round++) {
        barrier();
        put_signal(local, 0, round, stream);
        await_signal(round, stream);
        CHECK_EQUAL(hurries, round - 1);
        export_window(stream);
    }
    CHECK_OK(weir_window_destroy(window));
}

/* The landing queue ---------------------------------------------------------------------------- */

static void signal_rank(int peer, uint64_t value)
{
    CHECK_OK(weir_put_signal(NULL, 0, peer, 0, 0, value, window, WEIR_NOW));
}

/* A copy kernel that stood by for more messages would keep the landing kernel waiting. */
TEST(landing, its_kernel_sends_a_copy_kernel_away, 2, NEEDS_GPU)
{
    const buffer_t data = open_window(POOL, KIB, world);
    const weir_work_slots_t *work_slots = &window->owner_gpu->work_slots;
    if (rank == ORIGIN)
        CHECK_OK(weir_send(data.at, data.bytes, TARGET, 0, world, WEIR_NOW));
    else
        CHECK_OK(weir_recv(data.at, data.bytes, ORIGIN, 0, world, WEIR_NOW, NULL));
    CHECK(rank != ORIGIN || work_slots->launch != 0);
    barrier();
    signal_rank(RIGHT, 1);
    CHECK_OK(weir_window_destroy(window));
    CHECK_EQUAL(work_slots->launch, 0);
}

enum { FLOODER = 1, LATECOMER = 2, FLOOD = 4 * WEIR_LANDING_DEPTH };

/* The message behind each rank's signals tells rank 0 that those have come. */
static void signal_in_turn(void)
{
    for (int origin = FLOODER; origin <= LATECOMER; origin++) {
        barrier();
        for (int i = 0; rank == origin && i < (origin == FLOODER ? FLOOD : 1); i++)
            signal_rank(0, (uint64_t)origin);
        if (rank == origin)
            CHECK_OK(weir_send(NULL, 0, 0, 0, world, WEIR_NOW));
        if (rank == 0)
            CHECK_OK(weir_recv(NULL, 0, origin, 0, world, WEIR_NOW, NULL));
    }
}

/* Both set one word, which then tells whose signal landed last. */
TEST(fair_landing, a_flood_keeps_no_other_rank_out_of_the_queue, 3, NEEDS_GPU)
{
    const buffer_t data = open_window(DEVICE, sizeof(uint64_t), world);
    const buffer_t word = {data.at - WORDS_BYTES, sizeof(uint64_t), DEVICE};
    if (rank == 0)
        CHECK(rig->while_busy(true, signal_in_turn));
    else
        signal_in_turn();
    CHECK_OK(weir_window_destroy(window));
    CHECK_BYTES(word, &(uint64_t){rank == 0 ? FLOODER : 0});
}

static weir_comm_t *doomed;

static void signal_and_abort(void)
{
    signal_in_turn();
    if (rank == 0)
        CHECK_OK(weir_comm_abort(doomed));
}

TEST(fair_landing, an_aborted_window_leaves_the_queue_to_others, 3, NEEDS_GPU)
{
    CHECK_OK(weir_comm_create(MPI_COMM_WORLD, NULL, &doomed));
    open_window(DEVICE, 0, doomed);
    if (rank == 0)
        CHECK(rig->while_busy(true, signal_and_abort));
    else
        signal_and_abort();
    barrier();
    CHECK_OK(weir_window_destroy(window));
    CHECK_OK(weir_comm_destroy(doomed));
    open_window(DEVICE, 0, world);
    signal_rank(RIGHT, 1);
    await_signal(1, stream_create(DEVICE_STREAM));
    CHECK_OK(weir_window_destroy(window));
}

/* A halo step ---------------------------------------------------------------------------------- */

enum { FACES = 6, FACE_BYTES = 8 << 10, STEPS = 10 };

static long count_steps(void (*step)(uint64_t round))
{
    begin_counting();
    for (uint64_t round = 1; round <= STEPS; round++)
        step(round);
    barrier();
    const long count = messages;
    barrier();
    return count;
}

static stream_t step_stream;
static buffer_t faces;
static weir_plan_t *plan;

static void step_on_stream(uint64_t round)
{
    for (size_t i = 0; i < FACES; i++)
        put_signal(slice(faces, i * FACE_BYTES, FACE_BYTES), i * FACE_BYTES,
                   (round - 1) * FACES + i + 1, step_stream);
    await_signal(round * FACES, step_stream);
}

static void step_in_kernel(uint64_t round)
{
    uint64_t number = (round - 1) * FACES * weir_cmd_cells(FACE_BYTES);
    for (size_t i = 0; i < FACES; i++)
        push(window->polled_page, &number, slice(faces, i * FACE_BYTES, FACE_BYTES), i * FACE_BYTES,
             (round - 1) * FACES + i + 1);
    await_signal(round * FACES, step_stream);
}

static void step_by_plan(uint64_t round)
{
    (void)round;
    CHECK_OK(weir_plan_run(plan, step_stream.weir));
    CHECK_OK(weir_stream_sync(step_stream.weir));
}

/* Beside the puts, only credit travels. */
TEST(message_counts, six_puts_with_signals_are_six_messages, 2, NEEDS_GPU)
{
    enum { PUTS = STEPS * FACES };
    step_stream = stream_create(DEVICE_STREAM);
    faces = buffer_filled(PINNED, (size_t)FACES * FACE_BYTES, 1);
    long counts[2];
    for (int in_kernel = 0; in_kernel < 2; in_kernel++) {
        const buffer_t data = open_window(DEVICE, faces.bytes, world);
        if (in_kernel)
            export_window(step_stream);
        counts[in_kernel] = count_steps(in_kernel ? step_in_kernel : step_on_stream);
        CHECK(counts[in_kernel] >= PUTS && counts[in_kernel] <= PUTS + PUTS / 15);
        CHECK_OK(weir_window_destroy(window));
        CHECK_PATTERN(data, 1);
    }
    plan = plan_shift(faces, buffer_create(DEVICE, faces.bytes));
    printf("messages in %d steps: %ld on a stream, %ld from a kernel, %ld by a plan\n", STEPS,
           counts[0], counts[1], count_steps(step_by_plan));
    CHECK_OK(weir_plan_destroy(plan));
}

/* Making and destroying ------------------------------------------------------------------------ */

/* Each rank's window has another size, which the bounds of an access show. */
TEST(keys, making_and_destroying_take_one_message_for_each_doubling_of_the_ranks, 5, 0)
{
    long rounds = 0;
    while (1 << rounds < ranks)
        rounds++;
    begin_counting();
    open_window(PAGEABLE, 8 * (size_t)rank, world);
    CHECK_EQUAL(messages, rounds);
    for (int peer = 0; peer < ranks; peer++) {
        const size_t end = WORDS_BYTES + 8 * (size_t)peer;
        CHECK_OK(weir_put(NULL, 0, peer, end, window, WEIR_NOW));
        CHECK_FAILS(weir_put(NULL, 0, peer, end + 1, window, WEIR_NOW), WEIR_ERR_ARGUMENT,
                    "outside");
    }
    CHECK_OK(weir_window_destroy(window));
    CHECK_EQUAL(messages, 2 * rounds);
}
