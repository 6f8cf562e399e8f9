/* Sends and receives in graphs. */
#include "base/sizes.h"
#include "gpu/registry.h"
#include "harness/gauges.h"
#include "harness/rig.h"
#include "sim/sim.h"

#include <limits.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

/* The simulator takes every other capture for the body of a conditional node. */
enum { KINDS_OF_CAPTURE = 2, REPLAYS = 3, UNTOUCHED = 999 };

static stream_t stream;

#define CAPTURE(...) (rig->begin_capture(stream), __VA_ARGS__, rig->end_capture(stream))

static void send_to(int peer, buffer_t buffer, int tag)
{
    CHECK_OK(weir_send(buffer.at, buffer.bytes, peer, tag, world, stream.weir));
}

static void receive_from(int peer, buffer_t buffer, int tag)
{
    CHECK_OK(weir_recv(buffer.at, buffer.bytes, peer, tag, world, stream.weir, NULL));
}

static weir_request_t *start_send(int peer, buffer_t buffer, int tag)
{
    weir_request_t *request = NULL;
    CHECK_OK(weir_isend(buffer.at, buffer.bytes, peer, tag, world, stream.weir, &request));
    return request;
}

static weir_request_t *start_receive(int peer, buffer_t buffer, int tag)
{
    weir_request_t *request = NULL;
    CHECK_OK(weir_irecv(buffer.at, buffer.bytes, peer, tag, world, stream.weir, &request));
    return request;
}

static void wait_for(weir_request_t *request)
{
    CHECK_OK(weir_wait(1, &request, stream.weir, NULL));
    CHECK(!request);
}

/* From rank 0 to rank 1. */
static void pass(buffer_t buffer, int tag)
{
    if (rank == 0)
        send_to(1, buffer, tag);
    if (rank == 1)
        receive_from(0, buffer, tag);
}

/* The graph is destroyed while its launches may still be enqueued. */
static void launch_and_destroy(void *graph, int times)
{
    for (int i = 0; i < times; i++)
        rig->replay(graph, stream);
    rig->destroy_graph(graph);
}

static void run(void *graph, int times)
{
    launch_and_destroy(graph, times);
    CHECK_OK(weir_stream_sync(stream.weir));
    CHECK_OK(weir_comm_error(world));
}

static int ranks_to_the_left(int steps)
{
    return (rank + steps * (ranks - 1)) % ranks;
}

/* Replays -------------------------------------------------------------------------------------- */

/* Each replay passes on what the one before has received, so none may be lost or early. */
static void shift_twice_a_replay(kind_t kind, size_t bytes, int replays)
{
    test_context("%zu bytes of %s memory", bytes, kind_names[kind]);
    const buffer_t first = buffer_filled(kind, bytes, rank);
    const buffer_t second = buffer_create(DEVICE, bytes);
    run(CAPTURE(shift_right(first, second, 0, world, stream), rig->increment(stream, second),
                shift_right(second, first, 0, world, stream)),
        replays);
    CHECK_INCREMENTED(first, ranks_to_the_left(2 * replays), replays);
    buffer_destroy(first);
    buffer_destroy(second);
}

TEST(graphs, a_step_is_replayed, 1, NEEDS_GPU)
{
    static const size_t sizes[] = {1, 8, 129, 16 * KIB, 48 * KIB, 300 * KIB + 4};
    stream = stream_create(DEVICE_STREAM);
    for (size_t i = 0; i < COUNT_OF(sizes) * KINDS_OF_CAPTURE; i++)
        shift_twice_a_replay(DEVICE, sizes[i / KINDS_OF_CAPTURE], REPLAYS);
    for (kind_t kind = 0; (int)kind < rig->kinds; kind++) {
        shift_twice_a_replay(kind, 8, REPLAYS);
        shift_twice_a_replay(kind, 100 * KIB, REPLAYS);
    }
    run(CAPTURE(shift_right((buffer_t){0}, (buffer_t){0}, 0, world, stream)), REPLAYS);
    shift_twice_a_replay(DEVICE, 8, 40); /* more commands than the FIFO holds */
    CHECK_EQUAL(weir_registry_mapped_bytes(), 0);
}

TEST(graphs, blocking_calls_pass_a_buffer_round, 2, NEEDS_GPU)
{
    stream = stream_create(DEVICE_STREAM);
    for (size_t bytes = 4; bytes <= MIB; bytes *= 64) {
        const buffer_t buffer = buffer_filled(DEVICE, bytes, rank);
        run(rank == 0 ? CAPTURE(send_to(RIGHT, buffer, 3), receive_from(LEFT, buffer, 3))
                      : CAPTURE(receive_from(LEFT, buffer, 3), rig->increment(stream, buffer),
                                send_to(RIGHT, buffer, 3)),
            REPLAYS);
        CHECK_INCREMENTED(buffer, 0, REPLAYS * (ranks - 1) - (rank ? ranks - 1 - rank : 0));
    }
}

/* Each blocking send must advance the receive too, since no ring holds the message. */
TEST(graphs, head_on_sends_pass_through_bounded_rings, 1, NEEDS_GPU)
{
    stream = stream_create(DEVICE_STREAM);
    const buffer_t out = buffer_filled(DEVICE, 9 * MIB, rank);
    const buffer_t in = buffer_create(DEVICE, out.bytes);
    weir_request_t *receive = NULL;
    run(CAPTURE(rig->increment(stream, out), receive = start_receive(LEFT, in, 0),
                send_to(RIGHT, out, 0), wait_for(receive)),
        2);
    CHECK_INCREMENTED(in, LEFT, 2);
}

/* Each replay finds out anew whether peers or the adapter may use the buffers. */
TEST(graphs, a_graph_outlasts_a_registration, 1, NEEDS_GPU)
{
    stream = stream_create(DEVICE_STREAM);
    const buffer_t both = buffer_create(DEVICE, 2 * MIB);
    const buffer_t out = slice(both, 0, MIB);
    const buffer_t in = slice(both, MIB, MIB);
    weir_region_t *region = NULL;
    buffer_fill(out, rank);
    CHECK_OK(weir_register(both.at, both.bytes, world, &region));
    void *graph = CAPTURE(rig->increment(stream, out), shift_right(out, in, 0, world, stream));
    for (int i = 1; i <= REPLAYS; i++) {
        rig->replay(graph, stream);
        CHECK_OK(weir_stream_sync(stream.weir));
        CHECK_INCREMENTED(in, LEFT, i);
    }
    barrier();
    CHECK_OK(weir_deregister(region));
    barrier();
    run(graph, 1);
    CHECK_INCREMENTED(in, LEFT, REPLAYS + 1);
}

TEST(graphs, a_plan_and_a_collective_may_lie_between_a_start_and_its_wait, 1, NEEDS_GPU)
{
    stream = stream_create(DEVICE_STREAM);
    const buffer_t out = buffer_filled(DEVICE, 100 * KIB, rank);
    const buffer_t in = buffer_create(DEVICE, out.bytes);
    const buffer_t planned = buffer_create(DEVICE, out.bytes);
    weir_plan_t *plan = plan_shift(out, planned);
    weir_request_t *receive = NULL;
    CHECK_OK(weir_barrier(world, stream.weir));
    run(CAPTURE(receive = start_receive(RIGHT, in, 0), send_to(LEFT, out, 0),
                CHECK_OK(weir_plan_run(plan, stream.weir)),
                CHECK_OK(weir_barrier(world, stream.weir)), wait_for(receive)),
        REPLAYS);
    CHECK_PATTERN(in, RIGHT);
    CHECK_PATTERN(planned, LEFT);
    CHECK_OK(weir_plan_destroy(plan));
}

/* Matching ------------------------------------------------------------------------------------- */

/* Rank 0 has launched all before rank 1 captures anything, and the other ranks do nothing. */
TEST(graphs, messages_match_in_the_order_of_launches_not_of_captures, 2, NEEDS_GPU)
{
    stream = stream_create(DEVICE_STREAM);
    buffer_t buffers[3];
    for (int i = 0; i < 3; i++)
        buffers[i] = buffer_filled(DEVICE, 20 * KIB, rank == 0 ? i : UNTOUCHED);
    if (rank == 0) {
        launch_and_destroy(CAPTURE(pass(buffers[0], 0), pass(buffers[1], 0)), 1);
        launch_and_destroy(CAPTURE(pass(buffers[2], 0)), 1);
    }
    barrier();
    void *graphs[3];
    for (int i = 3; rank == 1 && i-- > 0;)
        graphs[i] = CAPTURE(pass(buffers[i], 0));
    for (int i = 0; rank == 1 && i < 3; i++)
        launch_and_destroy(graphs[i], 1);
    CHECK_OK(weir_stream_sync(stream.weir));
    for (int i = 0; rank == 1 && i < 3; i++)
        CHECK_PATTERN(buffers[i], i);
}

/* More than one kernel awaits. The highest tags include the one that would map to the wildcard. */
TEST(graphs, messages_match_by_tag_and_then_in_order, 1, NEEDS_GPU)
{
    enum { TAGS = 5, EACH = 4, COUNT = TAGS * EACH };
    const int tags[TAGS] = {0, 1, 8, INT_MAX - 1, (int)((unsigned)WEIR_ANY_TAG & INT_MAX)};
    stream = stream_create(DEVICE_STREAM);
    buffer_t out[COUNT];
    buffer_t in[COUNT];
    weir_request_t *requests[2 * COUNT];
    for (int i = 0; i < COUNT; i++) {
        out[i] = buffer_filled(DEVICE, i % 3 ? 100 : 70 * KIB, (uint64_t)rank * COUNT + i);
        in[i] = buffer_create(DEVICE, out[i].bytes);
    }
    rig->begin_capture(stream);
    for (int i = 0; i < COUNT; i++)
        requests[i] = start_send(RIGHT, out[i], tags[i % TAGS]);
    for (int i = 0; i < COUNT; i++) {
        const int index = i % EACH * TAGS + TAGS - 1 - i / EACH;
        requests[COUNT + i] = start_receive(LEFT, in[index], tags[index % TAGS]);
    }
    CHECK_OK(weir_wait(COUNT_OF(requests), requests, stream.weir, NULL));
    run(rig->end_capture(stream), 2);
    for (int i = 0; i < COUNT; i++)
        CHECK_PATTERN(in[i], (uint64_t)LEFT * COUNT + i);
}

/* On rank 0 the later call is made before the graph runs, and on rank 1 after. */
TEST(graphs, a_later_call_does_not_overtake_a_launch, 2, NEEDS_GPU)
{
    stream = stream_create(DEVICE_STREAM);
    buffer_t buffers[3];
    for (int i = 0; i < 3; i++)
        buffers[i] = buffer_filled(DEVICE, KIB, rank == 0 ? i : UNTOUCHED);
    void *graph = CAPTURE(pass(buffers[1], 0));
    pass(buffers[0], 0);
    hold_t *hold = stream_hold(stream);
    launch_and_destroy(graph, 1);
    if (rank == 0)
        pass(buffers[2], 0);
    barrier();
    hold_release(hold);
    if (rank == 1) {
        rig->drain(stream);
        pass(buffers[2], 0);
    }
    CHECK_OK(weir_stream_sync(stream.weir));
    for (int i = 0; rank == 1 && i < 3; i++)
        CHECK_PATTERN(buffers[i], i);
}

/* Rank 0's graph waits for rank 1, which first needs a message whose wait lies behind the graph. */
TEST(graphs, a_graph_advances_the_requests_around_it, 2, NEEDS_GPU)
{
    stream = stream_create(DEVICE_STREAM);
    const buffer_t large = buffer_filled(DEVICE, MIB, rank);
    const buffer_t reply = buffer_filled(DEVICE, 8, rank);
    if (rank > 1)
        return;
    void *graph = CAPTURE(rank == 0 ? receive_from(1, reply, 0) : send_to(0, reply, 0));
    weir_request_t *request = NULL;
    hold_t *hold = stream_hold(stream);
    if (rank == 0)
        request = start_send(1, large, 0);
    if (rank == 0)
        launch_and_destroy(graph, 1);
    wait_for(request);
    hold_release(hold);
    if (rank == 1) {
        usleep(20 * 1000);
        receive_from(0, large, 0);
        launch_and_destroy(graph, 1);
    }
    CHECK_OK(weir_stream_sync(stream.weir));
    CHECK_PATTERN(large, 0);
    CHECK_PATTERN(reply, 1);
}

/* Sizes and envelopes -------------------------------------------------------------------------- */

static void exchange_with_envelopes(buffer_t out, buffer_t in, weir_envelope_t *envelopes)
{
    weir_request_t *requests[] = {start_receive(LEFT, in, 7), start_send(RIGHT, out, 7),
                                  start_receive(WEIR_PROC_NULL, in, WEIR_ANY_TAG), NULL};
    CHECK_OK(weir_wait(COUNT_OF(requests), requests, stream.weir, envelopes));
}

static void check_sizes(size_t sent, size_t room)
{
    test_context("%zu bytes into %zu", sent, room);
    const size_t length = weir_min(sent, room);
    const buffer_t out = buffer_filled(DEVICE, sent, rank);
    const buffer_t in = buffer_create(DEVICE, weir_max(sent, room));
    const buffer_t rest = slice(in, length, in.bytes - length);
    const weir_status_t status = sent > room ? WEIR_ERR_TRUNCATED : WEIR_OK;
    weir_envelope_t envelopes[4];
    buffer_fill(rest, UNTOUCHED);
    void *graph = CAPTURE(exchange_with_envelopes(out, slice(in, 0, room), envelopes));
    for (int i = 0; i < 2; i++) {
        memset(envelopes, 0x55, sizeof envelopes);
        rig->replay(graph, stream);
        CHECK_FAILS(weir_stream_sync(stream.weir), status, sent > room ? "tag 7" : NULL);
        CHECK_FAILS(weir_comm_error(world), status, NULL);
        CHECK_EQUAL(envelopes[0].source, LEFT);
        CHECK_EQUAL(envelopes[0].tag, 7);
        CHECK_EQUAL(envelopes[0].length, length);
        CHECK_EQUAL(envelopes[0].status, status);
        CHECK_ENVELOPE(envelopes[1], rank, 7, sent);
        CHECK_ENVELOPE(envelopes[2], WEIR_PROC_NULL, WEIR_ANY_TAG, 0);
        CHECK_ENVELOPE(envelopes[3], WEIR_ANY_SOURCE, WEIR_ANY_TAG, 0);
    }
    rig->destroy_graph(graph);
    CHECK_PATTERN(slice(in, 0, length), LEFT);
    CHECK_PATTERN(rest, UNTOUCHED);
}

TEST(graphs, a_message_may_be_shorter_or_truncated, 1, NEEDS_GPU)
{
    stream = stream_create(DEVICE_STREAM);
    check_sizes(8, 200 * KIB);
    check_sizes(200 * KIB, 8);
    check_sizes(100 * KIB, 200 * KIB);
    check_sizes(200 * KIB, 100 * KIB);
    check_sizes(64, 64);
}

TEST(graphs, blocking_calls_fill_envelopes_and_take_the_null_rank, 2, NEEDS_GPU)
{
    stream = stream_create(DEVICE_STREAM);
    const buffer_t buffer = buffer_filled(DEVICE, KIB, rank);
    const int source = rank == 1 ? 0 : WEIR_PROC_NULL;
    weir_envelope_t envelope = {0};
    run(CAPTURE(CHECK_OK(weir_recv(buffer.at, KIB, source, 5, world, stream.weir, &envelope)),
                send_to(rank == 0 ? 1 : WEIR_PROC_NULL, buffer, 5)),
        REPLAYS);
    CHECK_ENVELOPE(envelope, source, rank == 1 ? 5 : WEIR_ANY_TAG, rank == 1 ? KIB : 0);
    CHECK_PATTERN(buffer, rank == 1 ? 0 : rank);
}

/* Errors --------------------------------------------------------------------------------------- */

TEST(graphs, a_refusal_spoils_neither_the_capture_nor_a_request, 1, NEEDS_GPU)
{
    stream = stream_create(DEVICE_STREAM);
    const buffer_t out = buffer_filled(DEVICE, KIB, rank);
    const buffer_t in = buffer_create(DEVICE, KIB);
    weir_request_t *outside = start_receive(WEIR_PROC_NULL, in, 0);
    rig->begin_capture(stream);
    CHECK_FAILS(weir_recv(in.at, KIB, WEIR_ANY_SOURCE, 0, world, stream.weir, NULL),
                WEIR_ERR_UNSUPPORTED, "name its source");
    CHECK_FAILS(weir_recv(in.at, KIB, LEFT, WEIR_ANY_TAG, world, stream.weir, NULL),
                WEIR_ERR_UNSUPPORTED, "name its tag");
    CHECK_FAILS(weir_wait(1, &outside, stream.weir, NULL), WEIR_ERR_ARGUMENT, "outside");
    weir_request_t *inside[] = {start_receive(LEFT, in, 0), NULL};
    CHECK_FAILS(weir_wait(1, inside, WEIR_NOW, NULL), WEIR_ERR_ARGUMENT, "only in its capture");
    CHECK_FAILS(weir_test(1, inside, &(int){0}, NULL), WEIR_ERR_ARGUMENT, "only in its capture");
    inside[1] = inside[0];
    CHECK_FAILS(weir_wait(2, inside, stream.weir, NULL), WEIR_ERR_ARGUMENT, "twice");
    send_to(RIGHT, out, 0);
    wait_for(inside[0]);
    run(rig->end_capture(stream), 1);
    wait_for(outside);
    CHECK_PATTERN(in, LEFT);
}

TEST(graphs, a_request_without_a_wait_aborts_at_the_launch, 1, NEEDS_GPU)
{
    stream = stream_create(DEVICE_STREAM);
    const buffer_t in = buffer_create(DEVICE, KIB);
    weir_request_t *request = NULL;
    void *graph = CAPTURE(request = start_receive(LEFT, in, 4));
    rig->destroy_graph(CAPTURE(CHECK_FAILS(weir_wait(1, &request, stream.weir, NULL),
                                           WEIR_ERR_ARGUMENT, "another capture")));
    barrier();
    launch_and_destroy(graph, 1);
    CHECK(weir_stream_sync(stream.weir) != WEIR_OK);
    CHECK(strstr(weir_last_error(), "weir_irecv") && strstr(weir_last_error(), "not awaited"));
    CHECK_FAILS(weir_wait(1, &request, stream.weir, NULL), WEIR_ERR_ARGUMENT, "its capture");
}

static void capture_only(int capturing, size_t bytes, const char *words)
{
    test_context("rank %d captures %zu bytes", capturing, bytes);
    const buffer_t buffer = buffer_filled(DEVICE, bytes, rank);
    if (rank == capturing)
        launch_and_destroy(CAPTURE(pass(buffer, 6)), 1);
    else
        pass(buffer, 6);
    while (weir_comm_error(world) == WEIR_OK)
        usleep(1000);
    CHECK_FAILS(weir_comm_error(world), rank == 1 ? WEIR_ERR_STATE : WEIR_ERR_ABORTED, words);
    CHECK(weir_stream_sync(stream.weir) != WEIR_OK || rank != 1);
    CHECK_PATTERN(buffer, rank);
    CHECK_OK(weir_comm_destroy(world));
    create_world();
}

TEST(lone_captures, a_message_that_one_end_captures_aborts, 2, NEEDS_GPU)
{
    stream = stream_create(DEVICE_STREAM);
    capture_only(0, 8, "rank 0 sends with tag 6 in a graph, but rank 1 receives outside one");
    capture_only(1, 8, "rank 0 sends with tag 6 outside a graph, but rank 1 receives in one");
}

/* Rank 1 waits long for a message of one kind, beside one of the other that it has yet to take. */
TEST(lone_captures, a_late_peer_is_not_taken_for_one, 2, NEEDS_GPU)
{
    enum { WATCHDOG_PASSES = 4 };
    stream = stream_create(DEVICE_STREAM);
    const buffer_t buffer = buffer_filled(DEVICE, 8, rank);
    void *graph = CAPTURE(pass(buffer, 0));
    weir_request_t *request = NULL;
    int number = rank;
    if (rank == 0) {
        CHECK_OK(weir_isend(&number, sizeof number, 1, 0, world, WEIR_NOW, &request));
        usleep(WATCHDOG_PASSES * WEIR_WATCHDOG_PERIOD / WEIR_MICROSECOND);
    }
    run(graph, 1);
    if (rank == 1)
        CHECK_OK(weir_irecv(&number, sizeof number, 0, 0, world, WEIR_NOW, &request));
    CHECK_OK(weir_wait(1, &request, WEIR_NOW, NULL));
    CHECK_EQUAL(number, rank == 1 ? 0 : rank);
    CHECK_PATTERN(buffer, rank == 1 ? 0 : rank);
}

/* Run with WEIR_STALL_SECONDS=1. */
TEST(stalls, a_report_names_a_graphs_receive_and_its_near_miss, 2, NEEDS_GPU)
{
    stream = stream_create(DEVICE_STREAM);
    const buffer_t buffer = buffer_filled(DEVICE, KIB, rank);
    void *first = CAPTURE(pass(buffer, rank == 0 ? 8 : 7));
    overhear_begin();
    launch_and_destroy(first, 1);
    usleep(1800 * 1000);
    barrier();
    const char *log = overhear_end();
    CHECK_OK(weir_comm_abort(world));
    CHECK_EQUAL(weir_stream_sync(stream.weir), rank < 2 ? WEIR_ERR_ABORTED : WEIR_OK);
    test_context("%s", log);
    CHECK(rank != 1 || strstr(log, "receive of 1024 bytes from rank 0 with tag 7 (a graph from"));
    CHECK(rank != 1 ||
          strstr(log, "from rank 0 with tag 8 on communicator world, sent by a graph"));
}

/* Lifetimes ------------------------------------------------------------------------------------ */

TEST(graphs, an_abort_releases_launches_and_fails_later_ones, 2, NEEDS_GPU)
{
    stream = stream_create(DEVICE_STREAM);
    const buffer_t buffer = buffer_filled(DEVICE, 300 * KIB, rank);
    weir_envelope_t envelope = {0};
    void *graph = CAPTURE(
        CHECK_OK(weir_recv(buffer.at, buffer.bytes, LEFT, 0, world, stream.weir, &envelope)),
        send_to(RIGHT, buffer, 0));
    for (int i = 0; i < REPLAYS; i++)
        rig->replay(graph, stream);
    usleep(5000);
    barrier();
    if (rank == 0)
        CHECK_OK(weir_comm_abort(world));
    for (int later = 0; later < 2; later++) {
        if (later)
            launch_and_destroy(graph, 1);
        CHECK_FAILS(weir_stream_sync(stream.weir), WEIR_ERR_ABORTED, "rank 0 aborted");
        CHECK_EQUAL(envelope.status, WEIR_ERR_ABORTED);
        envelope.status = WEIR_OK;
    }
    CHECK_PATTERN(buffer, rank);
    rig->destroy_graph(CAPTURE(CHECK_FAILS(weir_send(NULL, 0, RIGHT, 0, world, stream.weir),
                                           WEIR_ERR_ABORTED, "rank 0 aborted")));
}

TEST(graphs, a_graph_may_outlive_its_communicator_and_its_stream, 1, NEEDS_GPU)
{
    const buffer_t out = buffer_filled(DEVICE, 100 * KIB, rank);
    const buffer_t in = buffer_create(DEVICE, out.bytes);
    const stream_t lasting = stream = stream_create(DEVICE_STREAM);
    void *graphs[KINDS_OF_CAPTURE];
    for (int i = 0; i < KINDS_OF_CAPTURE; i++)
        graphs[i] = CAPTURE(shift_right(out, in, 0, world, stream));
    CHECK_OK(weir_stream_from_cuda(lasting.cuda, &stream.weir));
    void *last = CAPTURE(shift_right(out, in, 0, world, stream));
    CHECK_OK(weir_stream_destroy(stream.weir));
    stream = lasting;
    rig->replay(last, stream);
    CHECK_OK(weir_comm_destroy(world)); /* it waits for that launch */
    world = NULL;
    CHECK_PATTERN(in, LEFT);
    rig->destroy_graph(last);
    buffer_fill(in, UNTOUCHED);
    for (int i = 0; i < KINDS_OF_CAPTURE; i++) {
        rig->replay(graphs[i], stream);
        CHECK_FAILS(weir_stream_sync(stream.weir), WEIR_ERR_STATE, "was destroyed");
        rig->destroy_graph(graphs[i]);
    }
    CHECK_PATTERN(in, UNTOUCHED);
}

/* The registration comes after the capture, and ends before the graph does. */
TEST(graphs_in_a_node, a_buffer_takes_a_single_copy_only_while_it_is_registered, 2,
     NEEDS_GPU | NEEDS_ONE_NODE)
{
    enum { MOST_REPLAYS_UNTIL_MAPPED = 2000 };
    stream = stream_create(DEVICE_STREAM);
    const buffer_t out = buffer_filled(DEVICE, MIB, rank);
    const buffer_t in = buffer_create(DEVICE, MIB);
    void *graph = CAPTURE(shift_right(out, in, 0, world, stream));
    const uint64_t before = read_counters().received[WEIR_PATH_ZCOPY];
    weir_region_t *region = NULL;
    CHECK_OK(weir_register(out.at, MIB, world, &region));
    for (int replays = 0, all_have = 0; !all_have; replays++) {
        CHECK(replays < MOST_REPLAYS_UNTIL_MAPPED);
        rig->replay(graph, stream);
        CHECK_OK(weir_stream_sync(stream.weir));
        all_have = read_counters().received[WEIR_PATH_ZCOPY] > before;
        MPI_Allreduce(MPI_IN_PLACE, &all_have, 1, MPI_INT, MPI_LAND, MPI_COMM_WORLD);
    }
    CHECK_PATTERN(in, LEFT);
    CHECK_OK(weir_deregister(region));
    barrier();
    CHECK_EQUAL(weir_registry_mapped_bytes(), 0);
    const weir_counters_t unregistered = read_counters();
    buffer_fill(in, UNTOUCHED);
    run(graph, 1);
    CHECK_PATTERN(in, LEFT);
    CHECK_EQUAL(read_counters().received[WEIR_PATH_DEVICE_RING],
                unregistered.received[WEIR_PATH_DEVICE_RING] + 1);
}

/* For the simulator. */
TEST(graph_resets, graphs_are_captured_again_after_a_reset, 1, NEEDS_GPU)
{
    for (int round = 0; round < 2; round++) {
        stream = stream_create(DEVICE_STREAM);
        shift_twice_a_replay(DEVICE, 100 * KIB, REPLAYS);
        rig_release_all();
        sim_reset();
    }
}

static void capture_many(int count, buffer_t out, buffer_t in)
{
    for (int i = 0; i < count; i++) {
        launch_and_destroy(CAPTURE(shift_right(out, in, i, world, stream)), i % 16 == 0);
        if (i % 16 == 15 || i == count - 1)
            CHECK_OK(weir_stream_sync(stream.weir));
    }
}

/* Each graph reserves two op slots and one of 72 places, so a leak of either ends in a refusal. */
TEST(graph_limits, thousands_of_captures_leak_nothing, 1, NEEDS_GPU)
{
    enum { CAPTURES = 4200, MOST_BYTES_A_CAPTURE = 32 };
    stream = stream_create(DEVICE_STREAM);
    const buffer_t out = buffer_filled(DEVICE, 8, rank);
    const buffer_t in = buffer_create(DEVICE, 8);
    capture_many(100, out, in);
    const long heap = heap_bytes();
    const long mappings = shared_mappings();
    const long descriptors = open_descriptors();
    capture_many(CAPTURES, out, in);
    CHECK_PATTERN(in, LEFT);
    CHECK(rig != &sim_rig || heap_bytes() - heap < (long)CAPTURES * MOST_BYTES_A_CAPTURE);
    CHECK_EQUAL(shared_mappings(), mappings);
    CHECK(open_descriptors() <= descriptors);
}

static size_t free_op_slots(void)
{
    weir_progress_lock();
    const size_t count = weir_op_slots_free(true);
    weir_progress_unlock();
    return count;
}

static void *release_once_calls_block(void *hold)
{
    while (free_op_slots() > 1)
        usleep(1000);
    usleep(10 * 1000);
    hold_release(hold);
    return NULL;
}

/* Most op slots are put out of use, so that a few calls need all the rest. */
TEST(graphs_in_a_node, calls_behind_a_launch_leave_it_an_op_slot, 2, NEEDS_GPU)
{
    enum { LEFT_FREE = 20, CALLS = 2 * LEFT_FREE };
    static weir_op_handle_t taken[WEIR_GPU_OP_SLOTS];
    size_t count = 0;
    pthread_t thread = {0};
    stream = stream_create(DEVICE_STREAM);
    const buffer_t buffer = buffer_filled(DEVICE, 8, rank);
    void *graph = CAPTURE(pass(buffer, 0));
    weir_progress_lock();
    while (rank == 0 && weir_op_slots_free(true) > LEFT_FREE)
        taken[count++] = weir_op_slot_take(true);
    weir_progress_unlock();
    if (rank == 0)
        CHECK_EQUAL(pthread_create(&thread, NULL, release_once_calls_block, stream_hold(stream)),
                    0);
    launch_and_destroy(graph, 1);
    for (int i = 0; i < CALLS; i++)
        pass(buffer, 0);
    CHECK_OK(weir_stream_sync(stream.weir));
    CHECK_PATTERN(buffer, rank == 1 ? 0 : rank);
    if (rank == 0)
        pthread_join(thread, NULL);
    weir_progress_lock();
    while (count > 0)
        weir_op_slot_release(taken[--count]);
    weir_progress_unlock();
}

TEST(graph_limits, a_capture_past_a_limit_is_refused, 1, NEEDS_GPU)
{
    enum { MOST_GRAPHS = 72, MOST_REQUESTS = 8000 };
    static weir_request_t *requests[MOST_REQUESTS + 1];
    void *graphs[MOST_GRAPHS + 1];
    stream = stream_create(DEVICE_STREAM);
    weir_status_t status = WEIR_OK;
    int count = 0;
    for (; status == WEIR_OK && count <= MOST_GRAPHS; count++)
        graphs[count] = CAPTURE(status = weir_send(NULL, 0, RIGHT, 0, world, stream.weir));
    CHECK_FAILS(status, WEIR_ERR_LIMIT, "graphs");
    while (count > 0)
        rig->destroy_graph(graphs[--count]);
    do { /* CUDA says in its own time that a graph is gone */
        rig->drain(stream);
        rig->destroy_graph(CAPTURE(status = weir_wait(0, NULL, stream.weir, NULL)));
    } while (status != WEIR_OK);
    rig->drain(stream);
    rig->begin_capture(stream);
    for (; status == WEIR_OK && count <= MOST_REQUESTS; count++)
        status = weir_irecv(NULL, 0, WEIR_PROC_NULL, 0, world, stream.weir, &requests[count]);
    CHECK_FAILS(status, WEIR_ERR_LIMIT, "8000");
    CHECK_OK(weir_wait((size_t)count, requests, stream.weir, NULL));
    run(rig->end_capture(stream), 1);
}
