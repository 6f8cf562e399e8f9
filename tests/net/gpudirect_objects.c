/* Windows, collectives and plans with GPUDirect RDMA. */
#include "net/gpudirect_fixture.h"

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
