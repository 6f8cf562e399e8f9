/* Weir's own memory is given back, but not while a peer maps it. */
#include "sim/memory.h"
#include "base/settings.h"
#include "harness/gauges.h"
#include "harness/rig.h"

#include <weir/detail/layout.h>

enum { BYTES = 300 * KIB };

typedef struct {
    weir_comm_t *comm;
    weir_plan_t *plan;
    weir_window_t *window;
} objects_t;

static buffer_t out, in;
static stream_t stream;

static void create_buffers(void)
{
    out = buffer_filled(DEVICE, BYTES, rank);
    in = buffer_create(DEVICE, BYTES);
    stream = stream_create(DEVICE_STREAM);
}

/* The first rank only receives, so that it maps nothing of the second's on one GPU. */
static objects_t create_and_use(bool has_window)
{
    objects_t made = {0};
    const weir_transfer_t transfer =
        rank ? transfer_of(WEIR_SEND, out, 0, 0) : transfer_of(WEIR_RECV, in, 1, 0);
    CHECK_OK(weir_comm_create(MPI_COMM_WORLD, NULL, &made.comm));
    CHECK_OK(weir_plan_create(rank < 2, &transfer, made.comm, &made.plan));
    CHECK_OK(weir_plan_run(made.plan, stream.weir));
    CHECK_OK(weir_stream_sync(stream.weir));
    if (has_window) {
        CHECK_OK(weir_window_create(in.at, BYTES, made.comm, &made.window));
        CHECK_OK(weir_window_export(made.window, stream.weir, WEIR_DEVICE_LAYOUT,
                                    &(weir_device_window_t){0}));
        CHECK_OK(weir_put(out.at, BYTES, RIGHT, 0, made.window, stream.weir));
        CHECK_OK(weir_stream_sync(stream.weir));
    }
    barrier();
    return made;
}

static void destroy(objects_t objects)
{
    if (objects.window)
        CHECK_OK(weir_window_destroy(objects.window));
    CHECK_OK(weir_plan_destroy(objects.plan));
    CHECK_OK(weir_comm_destroy(objects.comm));
    weir_stream_sync(stream.weir); /* which takes the error of an abort */
}

TEST(absent_peers, a_plans_memory_stays_in_quarantine_while_a_peer_maps_it, 2,
     NEEDS_GPU | NEEDS_ONE_NODE)
{
    create_buffers();
    const size_t before = sim_allocated_bytes();
    const objects_t objects = create_and_use(false);
    const size_t with_plan = sim_allocated_bytes();
    CHECK(with_plan > before);
    barrier();
    if (rank == 0) {
        CHECK_OK(weir_comm_abort(objects.comm));
        destroy(objects);
        CHECK_EQUAL(sim_allocated_bytes(), with_plan);
    }
    barrier();
    if (rank != 0)
        destroy(objects);
    destroy(create_and_use(false));
    CHECK_EQUAL(sim_allocated_bytes(), before);
}

static void churn(int rounds)
{
    for (int round = 0; round < rounds; round++) {
        const objects_t objects = create_and_use(true);
        if (round % 2 == 0 && rank == round / 2 % ranks)
            CHECK_OK(weir_comm_abort(objects.comm));
        destroy(objects);
    }
    barrier();
    CHECK_OK(weir_comm_error(world)); /* which takes the peers' last messages */
}

/* The C library keeps a little heap of its own, and between nodes the MPI keeps much. */
TEST(given_back, destroyed_objects_leave_nothing_also_after_aborts, 2, NEEDS_GPU)
{
    enum { ROUNDS = 100, HEAP_BYTES_A_ROUND = 200 };
    create_buffers();
    churn(8);
    const size_t on_gpu = sim_allocated_bytes();
    const long mappings = shared_mappings();
    const long descriptors = open_descriptors();
    const long heap = heap_bytes();
    churn(ROUNDS);
    CHECK_EQUAL(sim_allocated_bytes(), on_gpu);
    CHECK_EQUAL(shared_mappings(), mappings);
    CHECK_EQUAL(open_descriptors(), descriptors);
    test_context("the heap has grown by %ld bytes", heap_bytes() - heap);
    CHECK(weir_settings.ranks_per_node || heap_bytes() - heap < (long)ROUNDS * HEAP_BYTES_A_ROUND);
}
