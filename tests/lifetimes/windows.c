/* Rank 1 aborts, destroys its window and takes the memory back, while rank 0 is still using it. */
#include "base/settings.h"
#include "harness/rig.h"
#include "progress/progress.h"

#include <unistd.h>

enum { ORIGIN, TARGET };
enum { PUT = 1, REUSED = 2, BYTES = 100 * KIB };

typedef struct {
    weir_comm_t *comm;
    weir_window_t *window;
    buffer_t memory, source;
    stream_t stream;
} scene_t;

static scene_t open_scene(buffer_t memory, kind_t source, stream_mode_t mode)
{
    scene_t scene = {.memory = memory,
                     .source = buffer_filled(source, BYTES, PUT),
                     .stream = stream_create(mode)};
    CHECK_OK(weir_comm_create(MPI_COMM_WORLD, NULL, &scene.comm));
    CHECK_OK(weir_window_create(memory.at, BYTES, scene.comm, &scene.window));
    return scene;
}

static void put(const scene_t *scene)
{
    CHECK_OK(weir_put(scene->source.at, BYTES, TARGET, 0, scene->window, scene->stream.weir));
}

static void destroy(const scene_t *scene)
{
    CHECK_OK(weir_window_destroy(scene->window));
    CHECK_OK(weir_comm_destroy(scene->comm));
}

static void abort_and_reuse(const scene_t *scene)
{
    CHECK_OK(weir_comm_abort(scene->comm));
    destroy(scene);
    buffer_fill(scene->memory, REUSED);
}

/* Returns on the origin once a target that does not wait for it would have reused its memory. */
static void let_target_leave(const scene_t *scene)
{
    barrier();
    if (rank == TARGET) {
        abort_and_reuse(scene);
        return;
    }
    while (weir_comm_error(scene->comm) == WEIR_OK)
        usleep(100);
    usleep(50 * 1000);
}

static void check_untouched(const scene_t *scene)
{
    if (rank != TARGET) {
        weir_stream_sync(scene->stream.weir);
        destroy(scene);
    }
    barrier();
    if (rank == TARGET)
        CHECK_PATTERN(scene->memory, REUSED);
}

static void put_late(buffer_t memory, kind_t source, stream_mode_t mode)
{
    const scene_t scene = open_scene(memory, source, mode);
    hold_t *hold = NULL;
    if (rank == ORIGIN) {
        put(&scene);
        CHECK_OK(weir_stream_sync(scene.stream.weir));
        hold = stream_hold(scene.stream);
        put(&scene);
    }
    let_target_leave(&scene);
    if (hold)
        hold_release(hold);
    barrier(); /* the target's destroy does not wait for the origin's */
    check_untouched(&scene);
}

TEST(late_peers, no_enqueued_put_lands_in_destroyed_shared_memory, 2, 0)
{
    void *memory = NULL;
    CHECK_OK(weir_shared_allocate(BYTES, WEIR_NOW, &memory));
    put_late((buffer_t){memory, BYTES, PAGEABLE}, PAGEABLE, HOST_STREAM);
    put_late((buffer_t){memory, BYTES, PAGEABLE}, DEVICE, DEVICE_STREAM);
    CHECK_OK(weir_shared_free(memory));
}

TEST(late_peers, nor_in_any_other_window, 2, 0)
{
    const kind_t kinds[] = {PAGEABLE, DEVICE, POOL};
    for (size_t i = 0; i < COUNT_OF(kinds) && (int)kinds[i] < rig->kinds; i++) {
        test_context("%s", kind_names[kinds[i]]);
        put_late(buffer_create(kinds[i], BYTES), DEVICE, DEVICE_STREAM);
    }
}

TEST(late_peers, nothing_is_unmapped_under_a_call, 2, NEEDS_ONE_NODE)
{
    enum { LARGE = 16 << 20 };
    const buffer_t source = buffer_filled(PAGEABLE, LARGE, PUT);
    scene_t scene = {.memory = {NULL, LARGE, PAGEABLE}, .stream = stream_create(NOW)};
    CHECK_OK(weir_shared_allocate(LARGE, WEIR_NOW, (void **)&scene.memory.at));
    CHECK_OK(weir_comm_create(MPI_COMM_WORLD, NULL, &scene.comm));
    CHECK_OK(weir_window_create(scene.memory.at, LARGE, scene.comm, &scene.window));
    if (rank == TARGET) {
        CHECK_OK(weir_wait_value(0, WEIR_AND, UINT64_MAX, scene.window, WEIR_NOW));
        abort_and_reuse(&scene);
    }
    const weir_access_t access = {sizeof access, WEIR_PUT, TARGET, .bytes = LARGE,
                                  .buf = source.at};
    const weir_access_t batch[] = {access, access, access, access, access, access, access, access};
    while (rank == ORIGIN &&
           weir_window_batch(COUNT_OF(batch), batch, scene.window, WEIR_NOW) == WEIR_OK)
        continue;
    barrier();
    check_untouched(&scene);
    CHECK_OK(weir_shared_free(scene.memory.at));
}

static void *capture_put(const scene_t *scene)
{
    put(scene);
    rig->begin_capture(scene->stream);
    put(scene);
    void *graph = rig->end_capture(scene->stream);
    CHECK_OK(weir_stream_sync(scene->stream.weir));
    return graph;
}

TEST(late_peers, nor_does_that_of_a_graph_launched_after_the_abort, 2, NEEDS_GPU | NEEDS_ONE_NODE)
{
    const scene_t scene = open_scene(buffer_create(DEVICE, BYTES), DEVICE, DEVICE_STREAM);
    void *graph = rank == ORIGIN ? capture_put(&scene) : NULL;
    let_target_leave(&scene);
    if (graph) {
        rig->replay(graph, scene.stream);
        weir_stream_sync(scene.stream.weir);
        rig->destroy_graph(graph);
    }
    check_untouched(&scene);
}

TEST(late_peers, a_peer_that_has_not_mapped_the_window_is_not_awaited, 2, 0)
{
    const scene_t scene = open_scene(buffer_create(DEVICE, BYTES), DEVICE, NOW);
    barrier();
    if (rank == TARGET)
        abort_and_reuse(&scene);
    barrier();
    while (rank == ORIGIN && weir_comm_error(scene.comm) == WEIR_OK)
        usleep(100);
    if (rank == ORIGIN)
        CHECK_FAILS(weir_put(scene.source.at, BYTES, TARGET, 0, scene.window, WEIR_NOW),
                    WEIR_ERR_ABORTED, "rank 1 aborted");
    check_untouched(&scene);
}

TEST(late_peers, ranks_destroy_their_windows_in_any_order, 2, NEEDS_GPU | NEEDS_ONE_NODE)
{
    const stream_t stream = stream_create(DEVICE_STREAM);
    const buffer_t source = buffer_filled(DEVICE, BYTES, PUT);
    weir_comm_t *comm = NULL;
    weir_window_t *windows[2];
    CHECK_OK(weir_comm_create(MPI_COMM_WORLD, NULL, &comm));
    for (int i = 0; i < 2; i++) {
        CHECK_OK(weir_window_create(buffer_create(DEVICE, BYTES).at, BYTES, comm, &windows[i]));
        CHECK_OK(weir_put(source.at, BYTES, RIGHT, 0, windows[i], stream.weir));
        rig->begin_capture(stream);
        CHECK_OK(weir_put(source.at, BYTES, RIGHT, 0, windows[i], stream.weir));
        rig->destroy_graph(rig->end_capture(stream));
    }
    barrier();
    CHECK_OK(weir_comm_abort(comm));
    for (int i = 0; i < 2; i++)
        CHECK_OK(weir_window_destroy(windows[(rank + i) % 2]));
    CHECK_OK(weir_comm_destroy(comm));
    weir_stream_sync(stream.weir);
}

/* A second's wait for each plan would outlast the case's deadline. */
TEST(absent_peers, plans_wait_for_one_only_once, 2, NEEDS_GPU | NEEDS_ONE_NODE)
{
    const buffer_t buffer = buffer_create(DEVICE, KIB);
    const weir_transfer_t transfer =
        transfer_of(rank == ORIGIN ? WEIR_SEND : WEIR_RECV, buffer, RIGHT, 0);
    weir_comm_t *comm = NULL;
    weir_plan_t *plans[250];
    CHECK_OK(weir_comm_create(MPI_COMM_WORLD, NULL, &comm));
    for (size_t i = 0; i < COUNT_OF(plans); i++)
        CHECK_OK(weir_plan_create(1, &transfer, comm, &plans[i]));
    barrier();
    CHECK_OK(weir_comm_abort(comm));
    if (rank == ORIGIN)
        barrier();
    for (size_t i = 0; i < COUNT_OF(plans); i++)
        CHECK_OK(weir_plan_destroy(plans[i]));
    CHECK_OK(weir_comm_destroy(comm));
    if (rank == TARGET)
        barrier();
}

TEST(absent_peers, one_whose_graph_may_yet_run_is_named, 2, NEEDS_GPU | NEEDS_ONE_NODE)
{
    const scene_t scene = open_scene(buffer_create(DEVICE, BYTES), DEVICE, DEVICE_STREAM);
    void *graph = rank == ORIGIN ? capture_put(&scene) : NULL;
    barrier();
    if (rank == TARGET) {
        CHECK_OK(weir_comm_abort(scene.comm));
        weir_progress_lock();
        weir_settings.timeout = 1;
        weir_progress_unlock();
        CHECK_FAILS(weir_window_destroy(scene.window), WEIR_ERR_TIMEOUT,
                    "rank 0 has not unmapped the window in 1 s, so its streams, graphs");
        weir_progress_lock();
        weir_settings.timeout = 0;
        weir_progress_unlock();
        CHECK_OK(weir_comm_destroy(scene.comm));
    }
    barrier();
    if (graph) {
        rig->destroy_graph(graph);
        destroy(&scene);
    }
}
