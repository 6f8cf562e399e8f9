/* Known traffic through Weir's own API, on two ranks. */
#include "harness/gauges.h"
#include "harness/rig.h"

#include <unistd.h>
#include <weir/detail/layout.h>

static void send_and_receive(buffer_t data, weir_stream_t *stream)
{
    for (size_t bytes = 8; bytes <= MIB; bytes *= 128)
        CHECK_OK(rank ? weir_recv(data.at, data.bytes, 0, 0, world, stream, NULL)
                      : weir_send(data.at, bytes, 1, 0, world, stream));
}

static void run_plan(buffer_t data, weir_stream_t *stream)
{
    weir_transfer_t transfers[4];
    weir_plan_t *plan = NULL;
    for (int i = 0; i < 4; i++)
        transfers[i] = (weir_transfer_t){.size = sizeof *transfers,
                                         .direction = i % 2 ? WEIR_SEND : WEIR_RECV,
                                         .peer = 1 - rank,
                                         .buf = data.at + i * KIB,
                                         .element_bytes = 101};
    CHECK_OK(weir_plan_create(4, transfers, world, &plan));
    CHECK_OK(weir_plan_set_name(plan, "100%s edges"));
    for (int i = 0; i < 5; i++)
        CHECK_OK(weir_plan_run(plan, stream));
    CHECK_OK(weir_stream_sync(stream));
    CHECK_OK(weir_plan_destroy(plan));
}

TEST(profile, known_traffic, 2, 0)
{
    buffer_t data = buffer_filled(DEVICE, MIB, 0);
    weir_stream_t *stream = stream_create(DEVICE_STREAM).weir;
    weir_window_t *window = NULL;
    send_and_receive(data, stream);
    CHECK_OK(weir_allreduce(data.at, data.at, 100, WEIR_I32, WEIR_SUM, world, stream));
    CHECK_OK(weir_alltoall(data.at, data.at + KIB, 30, world, stream));
    CHECK_OK(weir_dot(data.at, data.at, 5, WEIR_F32, (double *)(data.at + KIB), world, stream));
    CHECK_OK(weir_scatterv(data.at, (size_t[]){3, 4}, (size_t[]){0, 3}, data.at + KIB, 3 + rank, 0,
                           world, stream));
    run_plan(data, stream);
    CHECK_OK(weir_window_create(data.at, KIB, world, &window));
    CHECK_OK(weir_put(data.at + KIB, 33, 1 - rank, 0, window, stream));
    CHECK_OK(weir_stream_sync(stream));
    CHECK_OK(weir_window_destroy(window));
}

TEST(profile, replays, 2, NEEDS_GPU)
{
    const buffer_t data = buffer_filled(DEVICE, MIB, 0);
    const stream_t stream = stream_create(DEVICE_STREAM);
    weir_plan_t *plan = plan_shift(slice(data, 0, 100), slice(data, KIB, 100));
    weir_window_t *window = NULL;
    CHECK_OK(weir_window_create(data.at + 4 * KIB, KIB, world, &window));
    CHECK_OK(weir_plan_set_name(plan, "halo"));
    CHECK_OK(weir_plan_run(plan, stream.weir));
    CHECK_OK(weir_stream_sync(stream.weir));
    void *graphs[2];
    for (int i = 0; i < 2; i++) {
        rig->begin_capture(stream);
        CHECK_OK(weir_plan_start(plan, stream.weir));
        CHECK_OK(weir_plan_wait(plan, stream.weir));
        for (size_t count = 2; count <= 3; count++)
            CHECK_OK(
                weir_allreduce(data.at, data.at, count, WEIR_I32, WEIR_SUM, world, stream.weir));
        CHECK_OK(weir_barrier(world, stream.weir));
        CHECK_OK(weir_put(data.at, 33, 1 - rank, 0, window, stream.weir));
        graphs[i] = rig->end_capture(stream);
    }
    for (int i = 0; i < 7; i++)
        rig->replay(graphs[0], stream);
    rig->drain(stream);
    for (int i = 0; i < 2; i++)
        rig->destroy_graph(graphs[i]);
    CHECK_OK(weir_window_destroy(window));
    CHECK_OK(weir_plan_destroy(plan));
}

/* The plans' names are awkward for a CSV, and the last is cut in the middle of a character. */
TEST(profile, a_late_rank, 2, NEEDS_GPU)
{
    static const char *const names[MODES] = {
        "=now()", "a \"stream\",\nof the GPU",
        "on a host stream, with a name that is too long to be kept: 123\u00e9"};
    const buffer_t data = buffer_filled(DEVICE, 2 * KIB, 0);
    weir_plan_t *plan = plan_shift(slice(data, 0, KIB), slice(data, KIB, KIB));
    for (stream_mode_t mode = NOW; mode < MODES; mode++) {
        const stream_t stream = stream_create(mode);
        CHECK_OK(weir_plan_set_name(plan, names[mode]));
        barrier();
        if (rank == 1)
            usleep(400 * 1000);
        CHECK_OK(weir_plan_run(plan, stream.weir));
        if (mode != NOW)
            CHECK_OK(weir_stream_sync(stream.weir));
    }
    CHECK_OK(weir_plan_destroy(plan));
}

TEST(profile, replayed_messages, 2, NEEDS_GPU)
{
    const stream_t stream = stream_create(DEVICE_STREAM);
    const buffer_t data = buffer_filled(DEVICE, MIB, 0);
    rig->begin_capture(stream);
    send_and_receive(data, stream.weir);
    weir_request_t *requests[3];
    CHECK_OK(weir_irecv(data.at, KIB, 1 - rank, 1, world, stream.weir, &requests[0]));
    CHECK_OK(weir_isend(data.at + KIB, 7, 1 - rank, 1, world, stream.weir, &requests[1]));
    CHECK_OK(weir_isend(data.at + KIB, 7, WEIR_PROC_NULL, 1, world, stream.weir, &requests[2]));
    CHECK_OK(weir_wait(3, requests, stream.weir, NULL));
    void *graph = rig->end_capture(stream);
    rig->begin_capture(stream);
    send_and_receive(data, stream.weir);
    CHECK_OK(weir_wait(0, NULL, stream.weir, NULL));
    rig->destroy_graph(rig->end_capture(stream));
    for (int i = 0; i < 3; i++)
        rig->replay(graph, stream);
    rig->destroy_graph(graph);
    rig->drain(stream);
}

/* Each size takes a timer for the graph, and one for kernels' calls of the plan. */
static void capture_and_export(buffer_t data, size_t bytes, stream_t stream)
{
    weir_plan_t *plan = plan_shift(slice(data, 0, bytes), slice(data, 2 * KIB, bytes));
    CHECK_OK(weir_plan_export(plan, WEIR_DEVICE_LAYOUT, &(weir_device_plan_t){0}));
    rig->begin_capture(stream);
    CHECK_OK(weir_plan_run(plan, stream.weir));
    void *graph = rig->end_capture(stream);
    rig->replay(graph, stream);
    rig->drain(stream);
    rig->destroy_graph(graph);
    CHECK_OK(weir_plan_destroy(plan));
}

TEST(profile, many_objects, 1, NEEDS_GPU)
{
    enum { SIZES = 240 };
    const buffer_t data = buffer_filled(DEVICE, 4 * KIB, 0);
    const stream_t stream = stream_create(DEVICE_STREAM);
    rig->begin_capture(stream);
    CHECK_OK(weir_barrier(world, stream.weir));
    void *lasting = rig->end_capture(stream);
    long before = 0;
    for (size_t bytes = 1; bytes <= SIZES; bytes++) {
        before = bytes == SIZES / 2 ? heap_bytes() : before;
        capture_and_export(data, bytes, stream);
    }
    CHECK(rig->free_bytes || heap_bytes() - before < 32 * (long)KIB); /* CUDA's heap varies */
    rig->replay(lasting, stream);
    rig->drain(stream);
    rig->destroy_graph(lasting);
}

TEST(profile, an_abort, 2, 0)
{
    send_and_receive(buffer_filled(DEVICE, MIB, 0), WEIR_NOW);
    barrier();
    CHECK_OK(weir_comm_abort(world));
}
