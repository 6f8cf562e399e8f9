/* Which GPUs a destroy waits for. The process uses both of the simulator's. */
#include "gpu/gpu.h"
#include "harness/rig.h"

enum { NO_GPU = 0, SECOND_GPU = 2 };

static weir_gpu_set_t synced;
static hold_t *hold_until_sync;

void real_sync(const weir_gpu_t *gpu) __asm__("__real_weir_occupancy_sync");
void note_sync(const weir_gpu_t *gpu) __asm__("__wrap_weir_occupancy_sync");
void note_sync(const weir_gpu_t *gpu)
{
    synced |= weir_gpu_set_of(gpu);
    if (hold_until_sync)
        hold_release(hold_until_sync);
    hold_until_sync = NULL;
    real_sync(gpu);
}

#define CHECK_WAITS_FOR(gpus, destroy)                                                             \
    do {                                                                                           \
        synced = 0;                                                                                \
        CHECK_OK(destroy);                                                                         \
        CHECK_EQUAL(synced, gpus);                                                                 \
    } while (0)

/* Opens both GPUs, and returns a stream of the second. */
static stream_t use_second_gpu(void)
{
    CHECK(rig->use_gpu);
    rig->use_gpu(0);
    stream_create(DEVICE_STREAM);
    rig->use_gpu(1);
    return stream_create(DEVICE_STREAM);
}

TEST(destroy, a_plan_and_a_window_wait_only_for_their_gpu, 1, NEEDS_GPU)
{
    const stream_t stream = use_second_gpu();
    const buffer_t in = buffer_create(DEVICE, 64);
    weir_plan_t *plan = plan_shift(buffer_filled(DEVICE, 64, rank), in);
    CHECK_OK(weir_plan_run(plan, stream.weir));
    CHECK_WAITS_FOR(SECOND_GPU, weir_plan_destroy(plan));
    CHECK_PATTERN(in, LEFT);

    weir_window_t *window = NULL;
    CHECK_OK(weir_window_create(in.at, in.bytes, world, &window));
    CHECK_WAITS_FOR(SECOND_GPU, weir_window_destroy(window));
    CHECK_OK(weir_window_create(buffer_create(PAGEABLE, 64).at, 64, world, &window));
    CHECK_WAITS_FOR(NO_GPU, weir_window_destroy(window));
}

TEST(destroy, a_communicator_waits_only_for_its_gpu, 1, NEEDS_GPU)
{
    const stream_t stream = use_second_gpu();
    const buffer_t buffer = buffer_filled(DEVICE, 64, rank);
    CHECK_OK(weir_broadcast(buffer.at, buffer.bytes, 0, world, stream.weir));
    CHECK_WAITS_FOR(SECOND_GPU, weir_comm_destroy(world));
    CHECK_PATTERN(buffer, 0);

    create_world();
    CHECK_OK(weir_recv(buffer.at, buffer.bytes, rank, 0, world, stream.weir, NULL));
    barrier();
    CHECK_OK(weir_comm_abort(world));
    CHECK_WAITS_FOR(SECOND_GPU, weir_comm_destroy(world));
    world = NULL;
}

TEST(destroy, a_plan_on_host_memory_waits_only_for_rounds_that_may_be_left, 1, NEEDS_GPU)
{
    const stream_t stream = use_second_gpu();
    const buffer_t out = buffer_filled(PAGEABLE, 64, rank);
    const buffer_t in = buffer_create(PAGEABLE, 64);
    weir_plan_t *plan = plan_shift(out, in);
    CHECK_OK(weir_plan_run(plan, stream.weir));
    rig->drain(stream);
    CHECK_WAITS_FOR(NO_GPU, weir_plan_destroy(plan));

    test_context("a round that has yet to run");
    buffer_fill(out, rank + 10);
    plan = plan_shift(out, in);
    hold_until_sync = stream_hold(stream);
    CHECK_OK(weir_plan_run(plan, stream.weir));
    CHECK_WAITS_FOR(SECOND_GPU, weir_plan_destroy(plan));
    CHECK_PATTERN(in, LEFT + 10);

    test_context("a graph's launch that has yet to run");
    plan = plan_shift(out, in);
    rig->begin_capture(stream);
    CHECK_OK(weir_plan_run(plan, stream.weir));
    void *graph = rig->end_capture(stream);
    rig->replay(graph, stream);
    rig->drain(stream);
    buffer_fill(out, rank + 20);
    hold_until_sync = stream_hold(stream);
    rig->replay(graph, stream);
    CHECK_WAITS_FOR(SECOND_GPU, weir_plan_destroy(plan));
    CHECK_PATTERN(in, LEFT + 20);
    rig->destroy_graph(graph);
}
