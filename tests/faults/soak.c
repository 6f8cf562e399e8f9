/*
 * Seeded traffic of every sort, for TEST_SECONDS, while buffers, streams and communicators come and
 * go. Afterwards the process must hold what it did once it was warm. TEST_SEED chooses another run.
 */
#include "base/settings.h"
#include "faults/level.h"
#include "faults/traffic.h"
#include "harness/gauges.h"
#include "harness/pattern.h"
#include "library/collective_case.h"

#include <stdio.h>

enum { STEPS_A_ROUND = 16, LARGEST_BLOCK = 100000, REPORTS = 10 };
#define LARGEST (2 * MIB - TRAFFIC_SPARE_BYTES)
#define MPI_HEAP_BYTES (8 * MIB) /* by which the pools of the MPI and of CUDA may grow */

static struct {
    long seed, steps;
    uint64_t shared, own; /* the generators */
    stream_t streams[MODES];
    traffic_t traffic[KINDS], background;
    workshop_t shop;
} soak;

static int draw(uint64_t *state, int limit)
{
    return (int)random_below(state, (uint64_t)limit);
}

static size_t draw_size(size_t largest)
{
    const size_t limits[] = {16, 200, 9000, 9000, 70 * KIB, largest};
    return 1 + random_below(&soak.shared, limits[draw(&soak.shared, COUNT_OF(limits))]);
}

static int draw_kind(void)
{
    return draw(&soak.own, 2) && rig->kinds > DEVICE ? DEVICE : draw(&soak.own, rig->kinds);
}

/* Ranks agree on what is sent, but each has its own memory and, unless all capture, mode. */
static void exchange(weir_comm_t *comm, sort_t sort, size_t bytes)
{
    traffic_t *traffic = &soak.traffic[draw_kind()];
    const int mode = sort == CAPTURED_MESSAGES ? DEVICE_STREAM : draw(&soak.own, rig->modes);
    test_context("seed %ld, step %ld: %s, %zu bytes of %s memory, %s", soak.seed, soak.steps,
                 sort_names[sort], bytes, kind_names[traffic->in.kind], mode_names[mode]);
    traffic->comm = comm;
    traffic->stream = soak.streams[mode];
    traffic->bytes = bytes;
    traffic->seed = (uint64_t)soak.steps << 20;
    CHECK_OK(traffic_run(traffic, sort));
}

static void exchange_any(weir_comm_t *comm)
{
    const sort_t sort = (sort_t)draw(&soak.shared, SORTS);
    exchange(comm, sort, draw_size(LARGEST));
}

static void run_any_collective(void)
{
    case_t test = {.kind = draw(&soak.shared, CASE_KINDS), .seed = (uint64_t)soak.steps};
    test.bytes = draw_size(LARGEST_BLOCK);
    test.root = draw(&soak.shared, ranks);
    test.type = (weir_type_t)draw(&soak.shared, WEIR_F64 + 1);
    test.op = draw(&soak.shared, 2) ? WEIR_SUM : WEIR_MAX;
    run_case(&soak.shop, test, soak.streams[draw(&soak.own, rig->modes)]);
}

static void exchange_in_halves(void)
{
    MPI_Comm half = MPI_COMM_NULL;
    weir_comm_t *comm = NULL;
    MPI_Comm_split(MPI_COMM_WORLD, draw(&soak.own, 2), draw(&soak.own, ranks), &half);
    CHECK_OK(weir_comm_create(half, NULL, &comm));
    MPI_Comm_free(&half);
    exchange_any(comm);
    CHECK_OK(weir_comm_destroy(comm));
}

/* A message on either side stays open through the steps, on a communicator of its own, and one
 * buffer stays registered. */
static void run_round(void)
{
    const traffic_t *open = &soak.background;
    const size_t bytes = draw_size(LARGEST);
    const uint64_t seed = (uint64_t)soak.steps << 20;
    weir_stream_t *stream = soak.streams[draw(&soak.own, rig->modes)].weir;
    weir_request_t *requests[2];
    weir_region_t *region = NULL;
    const buffer_t registered = soak.traffic[draw_kind()].out;
    CHECK_OK(weir_register(registered.at, registered.bytes, open->comm, &region));
    buffer_fill(slice(open->out, 0, bytes), seed + rank);
    CHECK_OK(weir_irecv(open->in.at, bytes, LEFT, 0, open->comm, stream, &requests[0]));
    CHECK_OK(weir_isend(open->out.at, bytes, RIGHT, 0, open->comm, stream, &requests[1]));
    for (int step = 0; step < STEPS_A_ROUND; step++, soak.steps++) {
        const int choice = draw(&soak.shared, 8);
        if (choice == 0)
            exchange_in_halves();
        else if (choice < 3)
            run_any_collective();
        else
            exchange_any(world);
    }
    CHECK_OK(weir_wait(2, requests, WEIR_NOW, NULL));
    CHECK_PATTERN(slice(open->in, 0, bytes), seed + LEFT);
    CHECK_OK(weir_deregister(region));

    renew_world();
    traffic_t *renewed = &soak.traffic[draw_kind()];
    buffer_destroy(renewed->out);
    buffer_destroy(renewed->in);
    *renewed = traffic_create(renewed->in.kind, LARGEST, soak.streams[NOW]);
}

/* Fills Weir's pools as far as a run can: a destroyed communicator keeps its memory for collectives
 * until its peers have destroyed it too. */
static void warm_up(void)
{
    weir_comm_t *comms[4];
    for (size_t i = 0; i < COUNT_OF(comms); i++) {
        CHECK_OK(weir_comm_create(MPI_COMM_WORLD, NULL, &comms[i]));
        soak.background.comm = comms[i];
        traffic_run_all(&soak.background);
    }
    for (size_t i = 0; i + 1 < COUNT_OF(comms); i++)
        CHECK_OK(weir_comm_destroy(comms[i]));
    run_round();
}

static level_t report(double seconds)
{
    const level_t level = read_level();
    if (rank != 0)
        return level;
    printf("%5.0f s, %ld steps: %ld heap bytes", seconds, soak.steps, heap_bytes());
    for (gauge_t gauge = 0; gauge < GAUGES; gauge++)
        printf(", %ld %s", level.of[gauge], gauge_names[gauge]);
    printf(", %ld MiB free on the GPU\n", gpu_free_bytes() / (long)MIB);
    return level;
}

/* What may differ at rest: which of the peers' sync areas are mapped, and Weir's later threads. */
static level_t highest_allowed(level_t level)
{
    const long mappings = rig->offers & NEEDS_GPU ? 4L * ranks : 0;
    level.of[BLOCKS] += mappings + 8;
    level.of[SHARED_MAPPINGS] += mappings;
    level.of[IPC_MAPPINGS] += mappings;
    level.of[THREADS] += 2;
    return level;
}

TEST(soak, mixed_traffic_leaves_memory_and_descriptors_level, 1, 0)
{
    const double seconds = (double)test_setting("TEST_SECONDS", 2);
    soak.seed = test_setting("TEST_SEED", 1);
    soak.shared = (uint64_t)soak.seed << 40;
    soak.own = soak.shared + ((uint64_t)(rank + 1) << 32);
    FOR_EACH_MODE (mode)
        soak.streams[mode] = stream_create(mode);
    for (int kind = 0; kind < rig->kinds; kind++)
        soak.traffic[kind] = traffic_create((kind_t)kind, LARGEST, soak.streams[NOW]);
    soak.background = traffic_create(DEVICE, LARGEST, soak.streams[DEVICE_STREAM]);
    soak.shop = workshop_create(DEVICE, POOL, LARGEST_BLOCK);
    warm_up();

    const level_t limit = highest_allowed(report(0));
    const long heap_limit = heap_bytes() + (long)MPI_HEAP_BYTES;
    const long least_free = gpu_free_bytes() - ranks * (long)(32 * MIB);
    const double start = MPI_Wtime();
    for (int part = 1, parts = seconds < REPORTS ? 1 : REPORTS; part <= parts; part++) {
        do
            run_round();
        while (on_any_rank(MPI_Wtime() - start < seconds * part / parts));
        const level_t level = report(MPI_Wtime() - start);
        const gauge_t risen = first_above(&level, &limit);
        if (risen < GAUGES)
            test_fail(__FILE__, __LINE__, "%ld %s, not %ld at most", level.of[risen],
                      gauge_names[risen], limit.of[risen]);
        CHECK(level.of[BLOCKS] >= 0); /* or some allocator is not counted */
        barrier();
    }
    CHECK(heap_bytes() <= heap_limit);
    if (rig->free_bytes) /* only now, as other programs take from it too */
        CHECK(gpu_free_bytes() >= least_free);
    workshop_destroy(&soak.shop);
    CHECK_OK(weir_comm_destroy(soak.background.comm));
}
