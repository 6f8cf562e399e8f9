/*
 * GPUDirect RDMA, with WEIR_GPUDIRECT=1 and a node for each rank. The suite `gpudirect` is for any
 * transport that does it. The others need the adapter of net/adapter.h.
 */
#include "proxy/gpudirect.h"
#include "comm/comm.h"
#include "harness/rig.h"
#include "net/adapter.h"
#include "p2p/request.h"
#include "sim/sim.h"

#include <stdlib.h>
#include <unistd.h>

enum { SENDER, RECEIVER };
enum { SENT = 1, BACKGROUND, BYTES = 512 * KIB, MOST_TRIES = 2000 };

static uint64_t count_received(weir_path_t path)
{
    weir_progress_lock();
    const uint64_t count = weir_counters.received[path];
    weir_progress_unlock();
    return count;
}

static weir_region_t *register_buffer(buffer_t buffer)
{
    weir_region_t *region = NULL;
    CHECK_OK(weir_register(buffer.at, buffer.bytes, world, &region));
    return region;
}

/* Each rank passes new data to the right, once its receive is triggered. Returns whether they came
 * by the path. */
static bool shift_takes(weir_path_t path, buffer_t out, buffer_t in, stream_t stream)
{
    static uint64_t seed;
    const uint64_t before = count_received(path);
    seed += (uint64_t)ranks;
    buffer_fill(out, seed + (uint64_t)rank);
    weir_request_t *requests[2];
    CHECK_OK(weir_irecv(in.at, in.bytes, LEFT, 0, world, stream.weir, &requests[0]));
    rig->drain(stream);
    CHECK_OK(weir_comm_error(world));
    barrier();
    CHECK_OK(weir_isend(out.at, out.bytes, RIGHT, 0, world, stream.weir, &requests[1]));
    CHECK_OK(weir_wait(2, requests, stream.weir, NULL));
    rig->drain(stream);
    CHECK_PATTERN(slice(in, 0, out.bytes), seed + (uint64_t)LEFT);
    return count_received(path) > before;
}

static bool holds_on_all(bool holds)
{
    MPI_Allreduce(MPI_IN_PLACE, &holds, 1, MPI_C_BOOL, MPI_LAND, MPI_COMM_WORLD);
    return holds;
}

/* Data take other paths until the sender has attached the receiver's memory. */
static void settle_on(weir_path_t path, buffer_t out, buffer_t in, stream_t stream)
{
    for (int tries = 0; !holds_on_all(shift_takes(path, out, in, stream)); tries++)
        CHECK(tries < MOST_TRIES);
}

static void settle_on_slots(weir_path_t path, stream_t stream)
{
    settle_on(path, buffer_create(DEVICE, BYTES), buffer_create(DEVICE, BYTES), stream);
}

/* Any transport -------------------------------------------------------------------------------- */

TEST(gpudirect, a_streams_messages_take_slots_in_gpu_memory, 2, NEEDS_GPU)
{
    const stream_t stream = stream_create(DEVICE_STREAM);
    const buffer_t out = buffer_create(DEVICE, 5 * MIB + 1);
    const buffer_t in = buffer_create(MANAGED, out.bytes);
    settle_on_slots(WEIR_PATH_GPUDIRECT_RING, stream);
    CHECK(shift_takes(WEIR_PATH_GPUDIRECT_RING, out, in, stream));
    CHECK(shift_takes(WEIR_PATH_EAGER, slice(out, 0, 100), in, stream));
    CHECK(shift_takes(WEIR_PATH_NETWORK, slice(out, 0, BYTES), buffer_create(PAGEABLE, BYTES),
                      stream));
    CHECK(shift_takes(WEIR_PATH_NETWORK_RING, slice(out, 0, BYTES), in, stream_create(NOW)));
}

TEST(gpudirect, registered_buffers_need_no_slots, 2, NEEDS_GPU)
{
    const buffer_t both = buffer_create(DEVICE, 4 * MIB);
    const buffer_t out = slice(both, 3, MIB + 1);
    const buffer_t in = slice(both, 2 * MIB + 5, MIB + 1);
    weir_region_t *region = register_buffer(both);
    FOR_EACH_MODE (mode) {
        const stream_t stream = stream_create(mode);
        test_context("%s", mode_names[mode]);
        settle_on(WEIR_PATH_GPUDIRECT, slice(out, 0, BYTES), in, stream);
        CHECK(shift_takes(WEIR_PATH_GPUDIRECT, out, in, stream));
        CHECK(shift_takes(WEIR_PATH_GPUDIRECT, buffer_create(DEVICE, MIB), in, stream));
        CHECK(shift_takes(WEIR_PATH_GPUDIRECT, buffer_create(PAGEABLE, BYTES), in, stream));
        CHECK(shift_takes(WEIR_PATH_NETWORK, out, buffer_create(PAGEABLE, out.bytes), stream));
        CHECK(!shift_takes(WEIR_PATH_GPUDIRECT, out, buffer_create(DEVICE, out.bytes), stream));
        CHECK(shift_takes(WEIR_PATH_EAGER, slice(out, 0, KIB), in, stream));
    }
    CHECK_OK(weir_deregister(region));
}

static weir_path_t path_of_send(buffer_t out, stream_t stream)
{
    weir_request_t *send = NULL;
    CHECK_OK(weir_isend(out.at, out.bytes, RIGHT, 0, world, stream.weir, &send));
    CHECK_OK(weir_recv(buffer_create(PAGEABLE, out.bytes).at, out.bytes, LEFT, 0, world, WEIR_NOW,
                       NULL));
    barrier();
    weir_progress_lock();
    const weir_path_t path = send->path;
    weir_progress_unlock();
    CHECK_OK(weir_wait(1, &send, WEIR_NOW, NULL));
    return path;
}

TEST(gpudirect, a_send_needs_no_offer, 2, NEEDS_GPU)
{
    const stream_t stream = stream_create(DEVICE_STREAM);
    const buffer_t out = buffer_filled(DEVICE, BYTES, SENT);
    weir_region_t *region = register_buffer(out);
    CHECK_EQUAL(path_of_send(out, stream), WEIR_PATH_GPUDIRECT);
    CHECK_EQUAL(path_of_send(out, stream_create(NOW)), WEIR_PATH_GPUDIRECT);
    CHECK_OK(weir_deregister(region));
    CHECK_EQUAL(path_of_send(out, stream), WEIR_PATH_GPUDIRECT_RING);
}

/* No ring holds the message, so the sender has to wait for a late receiver. */
TEST(gpudirect, the_adapter_keeps_the_order_of_both_streams, 2, NEEDS_GPU)
{
    const stream_t stream = stream_create(DEVICE_STREAM);
    const buffer_t buffer = buffer_create(DEVICE, 4 * MIB + 1);
    weir_region_t *region = register_buffer(buffer);
    settle_on(WEIR_PATH_GPUDIRECT, buffer_create(DEVICE, BYTES), buffer, stream);
    for (int late = SENDER; late <= RECEIVER; late++) {
        const uint64_t before = count_received(WEIR_PATH_GPUDIRECT);
        buffer_fill(buffer, rank == SENDER ? SENT : BACKGROUND);
        hold_t *hold = rank == late ? stream_hold(stream) : NULL;
        rig->increment(stream, buffer);
        if (rank == SENDER)
            CHECK_OK(weir_send(buffer.at, buffer.bytes, RECEIVER, 0, world, stream.weir));
        if (rank == RECEIVER) /* a wildcard would itself wait for a late sender */
            CHECK_OK(weir_recv(buffer.at, buffer.bytes, late == SENDER ? SENDER : WEIR_ANY_SOURCE,
                               0, world, stream.weir, NULL));
        rig->increment(stream, buffer);
        barrier();
        usleep(50 * 1000); /* time for what should not happen */
        if (hold)
            hold_release(hold);
        rig->drain(stream);
        CHECK_INCREMENTED(buffer, rank <= RECEIVER ? SENT : BACKGROUND, 2);
        CHECK_EQUAL(count_received(WEIR_PATH_GPUDIRECT) - before, rank == RECEIVER);
    }
    CHECK_OK(weir_deregister(region));
}

TEST(gpudirect, a_sender_that_is_ahead_fills_slots_and_goes_on, 2, NEEDS_GPU)
{
    const stream_t stream = stream_create(DEVICE_STREAM);
    const buffer_t out = buffer_create(DEVICE, BYTES);
    const buffer_t in = buffer_create(DEVICE, BYTES);
    weir_region_t *regions[] = {register_buffer(out), register_buffer(in)};
    settle_on(WEIR_PATH_GPUDIRECT, out, in, stream);
    buffer_fill(out, SENT + (uint64_t)rank);
    CHECK_OK(weir_send(out.at, BYTES, RIGHT, 0, world, stream.weir));
    CHECK_OK(weir_recv(in.at, BYTES, LEFT, 0, world, stream.weir, NULL));
    rig->drain(stream);
    CHECK_PATTERN(in, SENT + (uint64_t)LEFT);
    for (size_t i = 0; i < COUNT_OF(regions); i++)
        CHECK_OK(weir_deregister(regions[i]));
}

TEST(gpudirect, a_long_message_stops_at_the_end_of_a_registered_receive, 2, NEEDS_GPU)
{
    const buffer_t buffer = buffer_create(DEVICE, BYTES + KIB);
    const buffer_t behind = slice(buffer, BYTES, KIB);
    weir_region_t *region = register_buffer(buffer);
    settle_on(WEIR_PATH_GPUDIRECT, buffer_create(DEVICE, BYTES), buffer, stream_create(NOW));
    buffer_fill(slice(buffer, 0, BYTES), SENT + (uint64_t)rank);
    buffer_fill(behind, BACKGROUND + (uint64_t)rank);
    if (rank == SENDER)
        CHECK_OK(weir_send(buffer.at, buffer.bytes, RECEIVER, 0, world, WEIR_NOW));
    if (rank == RECEIVER) {
        CHECK_FAILS(weir_recv(buffer.at, BYTES, SENDER, 0, world, WEIR_NOW, NULL),
                    WEIR_ERR_TRUNCATED, "has room for");
        CHECK_PATTERN(slice(buffer, 0, BYTES), SENT);
    }
    CHECK_PATTERN(behind, BACKGROUND + (uint64_t)rank);
    CHECK_OK(weir_deregister(region));
}

TEST(gpudirect, a_receive_outlasts_its_registration, 2, NEEDS_GPU)
{
    const buffer_t out = buffer_create(DEVICE, BYTES);
    const buffer_t in = buffer_create(DEVICE, BYTES);
    weir_region_t *region = register_buffer(in);
    weir_request_t *request = NULL;
    settle_on(WEIR_PATH_GPUDIRECT, out, in, stream_create(NOW));
    buffer_fill(out, SENT);
    CHECK_OK(weir_irecv(in.at, BYTES, LEFT, 0, world, WEIR_NOW, &request));
    CHECK_OK(weir_deregister(region));
    barrier();
    CHECK_OK(weir_send(out.at, BYTES, RIGHT, 0, world, WEIR_NOW));
    CHECK_OK(weir_wait(1, &request, WEIR_NOW, NULL));
    CHECK_PATTERN(in, SENT);
}

enum { PUT_AT = 0, PUT_FROM = BYTES, GOT_AT = 2 * BYTES, FLAG_AT = 3 * BYTES };

static weir_window_t *create_window(buffer_t *memory, weir_comm_t *comm)
{
    weir_window_t *window = NULL;
    *memory = buffer_filled(DEVICE, FLAG_AT + sizeof(uint64_t), BACKGROUND);
    buffer_write(slice(*memory, FLAG_AT, sizeof(uint64_t)), &(uint64_t){0});
    buffer_fill(slice(*memory, PUT_FROM, BYTES), SENT + (uint64_t)rank);
    CHECK_OK(weir_window_create(memory->at, memory->bytes, comm, &window));
    return window;
}

static void put_right(buffer_t memory, weir_window_t *window, stream_t stream)
{
    CHECK_OK(weir_put_signal(memory.at + PUT_FROM, BYTES, RIGHT, PUT_AT, FLAG_AT, 1, window,
                             stream.weir));
    CHECK_OK(weir_wait_value(FLAG_AT, WEIR_GEQ, 1, window, stream.weir));
}

TEST(gpudirect, puts_and_gets_go_from_window_to_window, 2, NEEDS_GPU)
{
    FOR_EACH_MODE (mode) {
        const stream_t stream = stream_create(mode);
        buffer_t memory;
        uint64_t before = count_received(WEIR_PATH_GPUDIRECT);
        weir_window_t *window = create_window(&memory, world);
        put_right(memory, window, stream);
        rig->drain(stream);
        CHECK_PATTERN(slice(memory, PUT_AT, BYTES), SENT + (uint64_t)LEFT);
        CHECK_EQUAL(count_received(WEIR_PATH_GPUDIRECT), ++before);
        /* A reply that comes before the stream is ready for it takes slots. */
        for (int tries = 0; count_received(WEIR_PATH_GPUDIRECT) == before; tries++) {
            CHECK(tries < MOST_TRIES);
            buffer_fill(slice(memory, GOT_AT, BYTES), BACKGROUND);
            CHECK_OK(weir_get(memory.at + GOT_AT, BYTES, LEFT, PUT_FROM, window, stream.weir));
            rig->drain(stream);
        }
        CHECK_PATTERN(slice(memory, GOT_AT, BYTES), SENT + (uint64_t)LEFT);
        CHECK_OK(weir_window_destroy(window));
    }
}

/* Returns whether all blocks came straight to the GPU. */
static bool gather_is_direct(buffer_t all, stream_t stream)
{
    static uint64_t seed;
    const uint64_t direct = count_received(WEIR_PATH_GPUDIRECT);
    const uint64_t to_host = count_received(WEIR_PATH_NETWORK);
    seed += (uint64_t)ranks;
    const buffer_t own = slice(all, (size_t)rank * BYTES, BYTES);
    buffer_fill(own, seed + (uint64_t)rank);
    CHECK_OK(weir_allgather(own.at, all.at, BYTES, world, stream.weir));
    rig->drain(stream);
    for (int from = 0; from < ranks; from++)
        CHECK_PATTERN(slice(all, (size_t)from * BYTES, BYTES), seed + (uint64_t)from);
    return count_received(WEIR_PATH_GPUDIRECT) > direct &&
           count_received(WEIR_PATH_NETWORK) == to_host;
}

static uint64_t count_bytes_through_host(void)
{
    weir_progress_lock();
    const uint64_t bytes = weir_counters.collective_bytes_down + weir_counters.collective_bytes_up;
    weir_progress_unlock();
    return bytes;
}

static bool sum_is_direct(stream_t stream)
{
    const size_t count = (size_t)ranks * BYTES / sizeof(int32_t);
    const buffer_t sums = buffer_create(DEVICE, count * sizeof(int32_t));
    int32_t *values = malloc(sums.bytes);
    CHECK(values);
    for (size_t i = 0; i < count; i++)
        values[i] = (int32_t)i + rank;
    buffer_write(sums, values);
    const uint64_t before = count_bytes_through_host();
    CHECK_OK(weir_allreduce(sums.at, sums.at, count, WEIR_I32, WEIR_SUM, world, stream.weir));
    rig->drain(stream);
    for (size_t i = 0; i < count; i++)
        values[i] = ranks * (int32_t)i + ranks * (ranks - 1) / 2;
    CHECK_BYTES(sums, values);
    free(values);
    buffer_destroy(sums);
    return count_bytes_through_host() == before;
}

TEST(gpudirect, large_collectives_keep_off_the_host, 2, NEEDS_GPU)
{
    const stream_t stream = stream_create(DEVICE_STREAM);
    const buffer_t all = buffer_create(DEVICE, (size_t)ranks * BYTES);
    for (int tries = 0; !holds_on_all(gather_is_direct(all, stream)); tries++)
        CHECK(tries < MOST_TRIES);
    const uint64_t before = count_bytes_through_host();
    CHECK(gather_is_direct(all, stream));
    CHECK_EQUAL(count_bytes_through_host(), before);
    for (int tries = 0; !holds_on_all(sum_is_direct(stream)); tries++)
        CHECK(tries < MOST_TRIES);
}

/* Counts --------------------------------------------------------------------------------------- */

/* Returns the regions that this rank has, once it has detached all but its right peer's slots. */
static long settle_counts(stream_t stream)
{
    settle_on_slots(WEIR_PATH_GPUDIRECT_RING, stream);
    for (int tries = 0; adapter_counts.attached - adapter_counts.detached > 1; tries++) {
        CHECK(tries < MOST_TRIES);
        CHECK_OK(weir_comm_error(world));
        usleep(5000);
    }
    barrier();
    return adapter_counts.registered - adapter_counts.deregistered;
}

TEST(adapter, memory_is_registered_and_attached_once, 2, NEEDS_GPU)
{
    enum { ROUNDS = 10 };
    const stream_t stream = stream_create(DEVICE_STREAM);
    CHECK_EQUAL(settle_counts(stream), 1);
    const long registered = adapter_counts.registered;
    const long attached = adapter_counts.attached;
    const long flushes = adapter_counts.flushes;
    const buffer_t out = buffer_create(DEVICE, BYTES);
    const buffer_t in = buffer_create(DEVICE, BYTES);
    buffer_t memory;
    barrier();
    weir_region_t *region = register_buffer(in);
    weir_plan_t *plan = plan_shift(out, in);
    weir_window_t *window = create_window(&memory, world);
    settle_on(WEIR_PATH_GPUDIRECT, out, in, stream);
    for (int round = 0; round < ROUNDS; round++) {
        CHECK(shift_takes(WEIR_PATH_GPUDIRECT, out, in, stream));
        CHECK(shift_takes(WEIR_PATH_GPUDIRECT_RING, in, out, stream));
        CHECK_OK(weir_plan_run(plan, stream.weir));
        put_right(memory, window, stream);
        rig->drain(stream);
    }
    CHECK_EQUAL(adapter_counts.registered - registered, 3);
    CHECK_EQUAL(adapter_counts.attached - attached, 3);
    CHECK(adapter_is_ordered() ? adapter_counts.flushes == flushes
                               : adapter_counts.flushes >= flushes + 3L * ROUNDS);
    CHECK_OK(weir_window_destroy(window));
    CHECK_OK(weir_plan_destroy(plan));
    CHECK_OK(weir_deregister(region));
    CHECK_EQUAL(settle_counts(stream), 1);
}

TEST(adapter, a_plans_slots_lie_in_gpu_memory_in_a_graph_too, 2, NEEDS_GPU)
{
    enum { ROUNDS = 5 };
    const stream_t stream = stream_create(DEVICE_STREAM);
    const buffer_t out = buffer_filled(DEVICE, BYTES, SENT + (uint64_t)rank);
    const buffer_t in = buffer_create(DEVICE, BYTES);
    weir_plan_t *plan = plan_shift(out, in);
    const long written = adapter_counts.bytes_written;
    const long read = adapter_counts.bytes_read - adapter_counts.flushes;
    barrier();
    rig->begin_capture(stream);
    rig->increment(stream, out);
    CHECK_OK(weir_plan_start(plan, stream.weir));
    CHECK_OK(weir_plan_wait(plan, stream.weir));
    void *graph = rig->end_capture(stream);
    for (int round = 1; round <= ROUNDS; round++) {
        rig->replay(graph, stream);
        rig->drain(stream);
        CHECK_INCREMENTED(in, SENT + (uint64_t)LEFT, round);
    }
    rig->destroy_graph(graph);
    CHECK_OK(weir_plan_destroy(plan));
    CHECK_EQUAL(adapter_counts.bytes_written - written, ROUNDS * BYTES);
    CHECK_EQUAL(adapter_counts.bytes_read - adapter_counts.flushes - read, ROUNDS * BYTES);
}

/* The middle buffer is not registered, and the ranges at its ends span two buffers. */
TEST(adapter, a_run_sends_registered_buffers_in_place_and_a_start_does_not, 2, NEEDS_GPU)
{
    enum { BUFFERS = 3, RUN = 0, STARTS, GRAPH, KINDS_OF_ROUND };
    const stream_t stream = stream_create(DEVICE_STREAM);
    const buffer_t outs[BUFFERS] = {buffer_create(DEVICE, BYTES + 3), buffer_create(DEVICE, KIB),
                                    buffer_create(DEVICE, BYTES)};
    buffer_t ins[BUFFERS];
    weir_transfer_t transfers[2 * BUFFERS];
    for (size_t i = 0; i < BUFFERS; i++) {
        buffer_fill(outs[i], 10 * i + (uint64_t)rank);
        ins[i] = buffer_create(DEVICE, outs[i].bytes);
        transfers[i] = transfer_of(WEIR_SEND, outs[i], RIGHT, 0);
        transfers[BUFFERS + i] = transfer_of(WEIR_RECV, ins[i], LEFT, 0);
    }
    const long regions = settle_counts(stream);
    weir_region_t *registered[] = {register_buffer(outs[0]), register_buffer(outs[2])};
    weir_plan_t *plan = NULL;
    CHECK_OK(weir_plan_create(COUNT_OF(transfers), transfers, world, &plan));
    for (size_t i = 0; i < COUNT_OF(registered); i++)
        CHECK_OK(weir_deregister(registered[i]));
    rig->begin_capture(stream);
    CHECK_OK(weir_plan_run(plan, stream.weir));
    void *graph = rig->end_capture(stream);
    adapter_counts.watched = (uintptr_t)outs[0].at;
    const long read = adapter_counts.watched_bytes_read;
    int rounds = 0;
    long runs = 0;
    for (int burst = 0; burst < KINDS_OF_ROUND; burst++) {
        for (int i = 0; i <= 2 * KINDS_OF_ROUND; i++, rounds++) {
            const int kind = (rank + burst + i / 2) % KINDS_OF_ROUND;
            for (size_t j = 0; j < BUFFERS; j++)
                rig->increment(stream, outs[j]);
            if (kind == GRAPH)
                rig->replay(graph, stream);
            else
                CHECK_OK((kind == RUN ? weir_plan_run : weir_plan_start)(plan, stream.weir));
            if (kind == STARTS)
                CHECK_OK(weir_plan_wait(plan, stream.weir));
            runs += kind != STARTS;
        }
        for (size_t i = 0; i < BUFFERS; i++) /* behind the run, which has let go of them */
            for (int step = 0; step < 2; step++)
                rig->increment(stream, outs[i]);
        rig->drain(stream);
        for (size_t i = 0; i < BUFFERS; i++)
            CHECK_INCREMENTED(ins[i], 10 * i + (uint64_t)LEFT, rounds);
        rounds += 2;
    }
    rig->destroy_graph(graph);
    CHECK_OK(weir_plan_destroy(plan));
    CHECK_EQUAL(adapter_counts.watched_bytes_read - read, runs * BYTES);
    CHECK_EQUAL(settle_counts(stream), regions);
}

static weir_plan_t *plan_one_way(buffer_t buffer)
{
    const weir_transfer_t transfer = rank == SENDER ? transfer_of(WEIR_SEND, buffer, RECEIVER, 0)
                                                    : transfer_of(WEIR_RECV, buffer, SENDER, 0);
    weir_region_t *region = register_buffer(buffer);
    weir_plan_t *plan = NULL;
    CHECK_OK(weir_plan_create(rank <= RECEIVER, &transfer, world, &plan));
    CHECK_OK(weir_deregister(region));
    barrier(); /* so that no abort finds a rank still making the plan */
    return plan;
}

TEST(gpudirect, a_plan_that_sends_in_place_may_run_two_rounds_ahead, 2, NEEDS_GPU)
{
    const stream_t stream = stream_create(DEVICE_STREAM);
    const buffer_t buffer = buffer_filled(DEVICE, 5 * MIB, rank == SENDER ? SENT : BACKGROUND);
    weir_plan_t *plan = plan_one_way(buffer);
    if (rank != SENDER)
        barrier();
    for (int round = 0; round < 2; round++) {
        CHECK_OK(weir_plan_run(plan, stream.weir));
        if (rank == SENDER)
            rig->increment(stream, buffer);
        rig->drain(stream);
        if (rank == RECEIVER)
            CHECK_INCREMENTED(buffer, SENT, round);
    }
    if (rank == SENDER)
        barrier();
    CHECK_OK(weir_plan_destroy(plan));
}

/* The simulator, like cudaMalloc, gives the same address again. */
TEST(adapter, a_plan_bound_to_new_memory_at_its_first_address_does_not_send_in_place, 2, NEEDS_GPU)
{
    buffer_t buffer = buffer_create(DEVICE, BYTES);
    weir_plan_t *plan = plan_one_way(buffer);
    buffer_destroy(buffer);
    buffer = buffer_filled(DEVICE, BYTES, rank == SENDER ? SENT : BACKGROUND);
    adapter_counts.watched = (uintptr_t)buffer.at;
    const long read = adapter_counts.watched_bytes_read;
    CHECK_OK(weir_plan_bind(plan, rank <= RECEIVER, (void *[]){buffer.at}));
    CHECK_OK(weir_plan_run(plan, WEIR_NOW));
    if (rank == RECEIVER)
        CHECK_PATTERN(buffer, SENT);
    CHECK_OK(weir_plan_destroy(plan));
    CHECK_EQUAL(adapter_counts.watched_bytes_read, read);
}

/* The second buffer has no room, and the third is an arena, which is not counted. */
TEST(cached, the_cache_registers_allocations_with_the_adapter, 2, NEEDS_GPU)
{
    const stream_t now = stream_create(NOW);
    const buffer_t out = buffer_create(PAGEABLE, BYTES);
    const buffer_t first = buffer_create(DEVICE, 3 * MIB);
    const buffer_t second = buffer_create(DEVICE, MIB);
    const long regions = settle_counts(stream_create(DEVICE_STREAM));
    weir_settings.ipc_cache = 4 * MIB;
    settle_on(WEIR_PATH_GPUDIRECT, out, slice(first, 0, BYTES), now);
    CHECK(shift_takes(WEIR_PATH_GPUDIRECT, out, slice(first, 2 * MIB, BYTES), now));
    for (int round = 0; round < 5; round++)
        CHECK(shift_takes(WEIR_PATH_NETWORK_RING, out, second, now));
    settle_on(WEIR_PATH_GPUDIRECT, out, buffer_create(DEVICE, 5 * MIB), now);
    weir_settings.ipc_cache = 0;
    CHECK_EQUAL(adapter_counts.registered - adapter_counts.deregistered, regions + 2);
}

/* Refusals ------------------------------------------------------------------------------------- */

static void run_plan_once(buffer_t out, buffer_t in, stream_t stream)
{
    weir_plan_t *plan = plan_shift(out, in);
    buffer_fill(out, SENT + (uint64_t)rank);
    CHECK_OK(weir_plan_run(plan, stream.weir));
    rig->drain(stream);
    CHECK_PATTERN(in, SENT + (uint64_t)LEFT);
    CHECK_OK(weir_plan_destroy(plan));
}

/* A plan, a window and a collective, on whichever paths. */
static void use_all_objects(stream_t stream)
{
    buffer_t memory;
    run_plan_once(buffer_create(DEVICE, BYTES), buffer_create(DEVICE, BYTES), stream);
    weir_window_t *window = create_window(&memory, world);
    put_right(memory, window, stream);
    rig->drain(stream);
    CHECK_PATTERN(slice(memory, PUT_AT, BYTES), SENT + (uint64_t)LEFT);
    CHECK_OK(weir_window_destroy(window));
    for (int round = 0; round < 3; round++)
        sum_is_direct(stream);
}

TEST(adapter, memory_that_cannot_be_registered_takes_slots, 2, NEEDS_GPU)
{
    const stream_t stream = stream_create(DEVICE_STREAM);
    const buffer_t in = buffer_create(DEVICE, BYTES);
    settle_on_slots(WEIR_PATH_GPUDIRECT_RING, stream);
    adapter_faults.refuses_registering = rank == SENDER;
    overhear_begin();
    weir_region_t *region = register_buffer(in);
    CHECK_EQUAL(strstr(overhear_end(), "so their data are staged: the adapter refuses") != NULL,
                rank == SENDER);
    settle_on(rank == SENDER ? WEIR_PATH_GPUDIRECT_RING : WEIR_PATH_GPUDIRECT,
              buffer_create(DEVICE, BYTES), in, stream);
    use_all_objects(stream);
    CHECK_OK(weir_deregister(region));
    adapter_faults.refuses_registering = false;
}

TEST(adapter, so_does_memory_that_a_peer_cannot_attach, 2, NEEDS_GPU)
{
    const stream_t stream = stream_create(DEVICE_STREAM);
    const buffer_t out = buffer_create(DEVICE, BYTES);
    const buffer_t in = buffer_create(DEVICE, BYTES);
    settle_on_slots(WEIR_PATH_GPUDIRECT_RING, stream);
    adapter_faults.refuses_attaching = true;
    barrier();
    weir_region_t *region = register_buffer(in);
    for (int round = 0; round < 5; round++)
        CHECK(shift_takes(WEIR_PATH_GPUDIRECT_RING, out, in, stream));
    CHECK_OK(weir_deregister(region));
    use_all_objects(stream);
    barrier();
    adapter_faults.refuses_attaching = false;
}

/* A peer that does not answer ------------------------------------------------------------------ */

/* The sender falls silent with a put that its adapter has yet to make. The receiver's wait for the
 * data aborts, and `take_back` ends the registration. Only then does the put come. */
static void take_back_amid_put(buffer_t target, weir_comm_t *comm, void (*take_back)(void *),
                               void *object)
{
    CHECK(adapter_is_ordered()); /* or a late write would be held back unseen */
    if (rank == SENDER) {
        while (!adapter_faults.is_holding_a_job)
            CHECK_OK(weir_comm_error(comm));
        weir_progress_lock();
    }
    barrier();
    if (rank == RECEIVER) {
        CHECK_OK(weir_comm_abort(comm));
        take_back(object);
        buffer_fill(target, BACKGROUND);
    }
    barrier();
    if (rank == SENDER) {
        adapter_faults.is_paused = false;
        weir_progress_unlock();
    }
    if (rank != RECEIVER)
        take_back(object);
    barrier();
    CHECK_OK(weir_comm_destroy(comm));
    if (rank == RECEIVER)
        CHECK_PATTERN(target, BACKGROUND);
}

static void deregister(void *region)
{
    CHECK_OK(weir_deregister(region));
}

TEST(silent_adapter, nothing_lands_after_a_deregistration, 2, NEEDS_GPU)
{
    const buffer_t buffer = buffer_filled(DEVICE, BYTES, SENT);
    weir_region_t *region = register_buffer(buffer);
    weir_request_t *request = NULL;
    settle_on(WEIR_PATH_GPUDIRECT, buffer_create(DEVICE, BYTES), buffer, stream_create(NOW));
    adapter_faults.is_paused = rank == SENDER;
    if (rank == SENDER)
        CHECK_OK(weir_isend(buffer.at, BYTES, RECEIVER, 0, world, WEIR_NOW, &request));
    if (rank == RECEIVER)
        CHECK_OK(weir_irecv(buffer.at, BYTES, SENDER, 0, world, WEIR_NOW, &request));
    take_back_amid_put(buffer, world, deregister, region);
    world = NULL;
}

static void destroy_window(void *window)
{
    CHECK_OK(weir_window_destroy(window));
}

TEST(silent_adapter, or_after_a_window_is_destroyed, 2, NEEDS_GPU)
{
    const stream_t stream = stream_create(DEVICE_STREAM);
    buffer_t memory;
    weir_window_t *window = create_window(&memory, world);
    adapter_faults.is_paused = rank == SENDER;
    if (rank == SENDER)
        CHECK_OK(weir_put(memory.at + PUT_FROM, BYTES, RECEIVER, PUT_AT, window, stream.weir));
    take_back_amid_put(slice(memory, PUT_AT, BYTES), world, destroy_window, window);
    world = NULL;
}

TEST(silent_adapter, nothing_is_read_after_a_plan_is_destroyed, 2, NEEDS_GPU)
{
    const stream_t stream = stream_create(DEVICE_STREAM);
    const buffer_t buffer = buffer_filled(DEVICE, BYTES, SENT);
    weir_plan_t *plan = plan_one_way(buffer);
    adapter_counts.watched = (uintptr_t)buffer.at;
    const long read = adapter_counts.watched_bytes_read;
    adapter_faults.is_paused = rank == SENDER;
    if (rank == SENDER) {
        CHECK_OK(weir_plan_run(plan, stream.weir));
        while (!adapter_faults.is_holding_a_job)
            CHECK_OK(weir_comm_error(world));
        CHECK_OK(weir_comm_abort(world));
    }
    CHECK_OK(weir_plan_destroy(plan));
    adapter_faults.is_paused = false;
    usleep(50 * 1000); /* time for what should not happen */
    CHECK_EQUAL(adapter_counts.watched_bytes_read, read);
}

/* The sender hears of an abort, as from a third rank, before its adapter has read the buffer. Its
 * stream goes on and changes that. The receiver's must stay where it is until it hears too. */
TEST(late_abort, no_round_ends_well_with_a_send_buffer_that_was_given_back, 2, NEEDS_GPU)
{
    const stream_t stream = stream_create(DEVICE_STREAM);
    const buffer_t buffer = buffer_filled(DEVICE, BYTES / 2, SENT); /* one put */
    const buffer_t marker = buffer_filled(DEVICE, KIB, BACKGROUND);
    CHECK(ranks == 2);
    weir_plan_t *plan = plan_one_way(buffer);
    adapter_faults.is_paused = rank == SENDER;
    CHECK_OK(weir_plan_run(plan, stream.weir));
    rig->increment(stream, rank == SENDER ? buffer : marker);
    if (rank == SENDER) {
        while (!adapter_faults.is_holding_a_job)
            CHECK_OK(weir_comm_error(world));
        weir_progress_lock();
        weir_comm_fail_locally(world, weir_fail(WEIR_ERR_ABORTED, "a third rank has aborted"));
        weir_progress_unlock();
        CHECK_FAILS(weir_stream_sync(stream.weir), WEIR_ERR_ABORTED, "a third rank");
        adapter_faults.is_paused = false;
    }
    barrier();
    if (rank == RECEIVER) {
        usleep(200 * 1000); /* time for what should not happen */
        CHECK_PATTERN(marker, BACKGROUND);
        CHECK_OK(weir_comm_abort(world));
        CHECK_FAILS(weir_stream_sync(stream.weir), WEIR_ERR_ABORTED, "rank 1 aborted");
    }
    CHECK_OK(weir_plan_destroy(plan));
}

/* A blocked cudaFree --------------------------------------------------------------------------- */

static void *block_as_free(void *unused)
{
    sim_block_as_free();
    return unused;
}

/* A receive whose stream is behind its sender's takes slots, even for a registered buffer. */
static uint64_t count_received_by_adapter(void)
{
    return count_received(WEIR_PATH_GPUDIRECT) + count_received(WEIR_PATH_GPUDIRECT_RING);
}

/* Most of the memory is new, so offers come to the sender while it cannot attach them. */
TEST(blocked_free, data_move_while_every_cuda_call_is_blocked, 2, NEEDS_GPU)
{
    const stream_t stream = stream_create(DEVICE_STREAM);
    const buffer_t out = buffer_create(DEVICE, BYTES);
    const buffer_t ins[] = {buffer_create(DEVICE, BYTES), buffer_create(DEVICE, BYTES),
                            buffer_create(DEVICE, BYTES), buffer_create(DEVICE, BYTES)};
    const buffer_t all = buffer_create(DEVICE, (size_t)ranks * BYTES);
    buffer_t memory;
    pthread_t thread = {0};
    CHECK(rig == &sim_rig);
    weir_region_t *regions[] = {register_buffer(out), register_buffer(ins[0]),
                                register_buffer(ins[1])};
    weir_plan_t *plan = plan_shift(out, ins[3]);
    weir_window_t *window = create_window(&memory, world);
    settle_on(WEIR_PATH_GPUDIRECT, out, ins[0], stream);
    settle_on_slots(WEIR_PATH_GPUDIRECT_RING, stream);
    buffer_fill(out, SENT + (uint64_t)rank);
    const uint64_t before = count_received_by_adapter();
    if (rank != SENDER)
        barrier();
    for (int i = 0; i < 3; i++)
        shift_right(out, ins[i], 0, world, stream);
    CHECK_OK(weir_plan_run(plan, stream.weir));
    put_right(memory, window, stream);
    CHECK_OK(weir_allgather(out.at, all.at, BYTES, world, stream.weir));
    if (rank == SENDER) {
        CHECK_EQUAL(pthread_create(&thread, NULL, block_as_free, NULL), 0);
        while (!sim_is_freeing())
            usleep(1000);
        barrier();
        pthread_join(thread, NULL);
    }
    rig->drain(stream);
    for (size_t i = 0; i < COUNT_OF(ins); i++)
        CHECK_PATTERN(ins[i], SENT + (uint64_t)LEFT);
    CHECK_PATTERN(slice(memory, PUT_AT, BYTES), SENT + (uint64_t)LEFT);
    CHECK_PATTERN(slice(all, (size_t)LEFT * BYTES, BYTES), SENT + (uint64_t)LEFT);
    CHECK(count_received_by_adapter() > before);
    CHECK_OK(weir_window_destroy(window));
    CHECK_OK(weir_plan_destroy(plan));
    for (size_t i = 0; i < COUNT_OF(regions); i++)
        CHECK_OK(weir_deregister(regions[i]));
}

/* The trial ------------------------------------------------------------------------------------ */

/* `words` are in the reason, or NULL if the trial passes. */
static void check_trial(stream_t stream, const char *words)
{
    const char *reason = NULL;
    const weir_gpudirect_state_t state =
        weir_gpudirect_state(stream.weir->gpu, weir_comm_peer(world, rank)->group, &reason);
    test_context("%s", reason);
    CHECK(words
              ? state < WEIR_GPUDIRECT_FLUSHED && strstr(reason, words)
              : state == (adapter_is_ordered() ? WEIR_GPUDIRECT_ORDERED : WEIR_GPUDIRECT_FLUSHED));
}

static void use_everything(weir_path_t slots, stream_t stream)
{
    const buffer_t in = buffer_create(DEVICE, BYTES);
    weir_region_t *region = register_buffer(in);
    settle_on(slots, in, buffer_create(DEVICE, BYTES), stream);
    settle_on(slots == WEIR_PATH_GPUDIRECT_RING ? WEIR_PATH_GPUDIRECT : slots,
              buffer_create(DEVICE, BYTES), in, stream);
    CHECK_OK(weir_deregister(region));
    use_all_objects(stream);
}

/* Only the first GPU of rank 1 has the path, and the last rank does not even ask for it. */
TEST(trials, ranks_and_gpus_that_decide_differently_work_together, 3, NEEDS_GPU | NEEDS_FIRST_USE)
{
    const char *const reasons[][SIM_GPUS] = {{"was lost", "the adapter refuses"},
                                             {NULL, "did not end in 5 s"},
                                             {"WEIR_GPUDIRECT is 0", "WEIR_GPUDIRECT is 0"}};
    CHECK(rig == &sim_rig && ranks == COUNT_OF(reasons));
    if (rank == 2)
        weir_settings.gpudirect = 0;
    for (int gpu = 0; gpu < SIM_GPUS; gpu++) {
        if (world) /* whose collectives use the first GPU */
            CHECK_OK(weir_comm_destroy(world));
        create_world();
        rig->use_gpu(gpu);
        const stream_t stream = stream_create(DEVICE_STREAM);
        adapter_faults.never_answers = rank == 1 && gpu == 1;
        adapter_faults.loses_writes = rank == 0 && gpu == 0;
        adapter_faults.refuses_registering = rank == 0 && gpu == 1;
        check_trial(stream, reasons[rank][gpu]);
        CHECK_EQUAL(adapter_counts.registered - adapter_counts.deregistered > 0, rank == 1);
        use_everything(reasons[rank][gpu] ? WEIR_PATH_NETWORK_RING : WEIR_PATH_GPUDIRECT_RING,
                       stream);
    }
}

TEST(no_gpudirect, a_transport_without_it_says_so_once, 2, NEEDS_GPU)
{
    static const char warning[] = "has no GPUDirect RDMA, so its data cross the network through";
    const stream_t stream = stream_create(DEVICE_STREAM);
    overhear_begin();
    use_everything(WEIR_PATH_NETWORK_RING, stream);
    const char *first = strstr(overhear_end(), warning);
    CHECK(first && strstr(first, "the MPI transport cannot") && !strstr(first + 1, warning));
    check_trial(stream, "the MPI transport cannot");
}
