/*
 * Seeded random collectives, on communicators of random ranks, and so of uneven nodes. Each rank
 * draws its own memory and mode, and has several calls under way. TEST_SEED and TEST_ROUNDS vary
 * it.
 */
#include "harness/pattern.h"
#include "library/collective_case.h"
#include "sim/sim.h"

#include <unistd.h>

enum { AT_ONCE = 3, MEMORIES = 5, BATCHES_A_WORLD = 4, MOST_BYTES = 6 << 20 };

static struct {
    uint64_t shared, own; /* the generators of all ranks, and of this one */
    uint64_t cases;
    workshop_t shops[AT_ONCE][MEMORIES];
    stream_t streams[MODES];
    bool lacks_kernels;
} stress;

static bool one_in(uint64_t *state, uint64_t count)
{
    return random_below(state, count) == 0;
}

/* Near a size at which a call takes another path, for a block or a whole buffer, or else any. */
static size_t draw_bytes(int kind)
{
    static const size_t edges[] = {16, WEIR_COLL_REPLY_BYTES, WEIR_COLL_EARLY_BYTES, 128 * KIB};
    const bool is_wide = weir_is_wide(kind, WEIR_IN) || weir_is_wide(kind, WEIR_OUT);
    const size_t most = MOST_BYTES / (is_wide ? ranks : 1);
    if (one_in(&stress.shared, 3))
        return random_below(&stress.shared, most >> random_below(&stress.shared, 8));
    const size_t edge = edges[random_below(&stress.shared, COUNT_OF(edges))];
    const size_t block = is_wide && one_in(&stress.shared, 2) ? edge / ranks : edge;
    return (block < 16 ? 0 : block - 16) + 4 * random_below(&stress.shared, 8);
}

static case_t draw_case(void)
{
    case_t drawn = {.kind = (int)random_below(&stress.shared, CASE_KINDS), .seed = stress.cases++};
    drawn.bytes = draw_bytes(drawn.kind);
    drawn.root = (int)random_below(&stress.shared, ranks);
    drawn.type = (weir_type_t)random_below(&stress.shared, WEIR_F64 + 1);
    drawn.op = (weir_op_t)random_below(&stress.shared, WEIR_MAX + 1);
    drawn.is_in_place = one_in(&stress.shared, 2);
    if (one_in(&stress.shared, 3)) {
        drawn.type = WEIR_F32;
        drawn.op = WEIR_SUM;
    }
    return drawn;
}

typedef struct {
    prepared_case_t cases[AT_ONCE];
    int count;
    stream_t stream;
    bool is_graph;
} batch_t;

/* Rank `odd_one`, if there is such a rank, makes another call than the rest. */
static batch_t draw_batch(int odd_one)
{
    const bool is_mixed = one_in(&stress.shared, 2);
    stream_mode_t mode = is_mixed ? (stream_mode_t)random_below(&stress.own, MODES) : DEVICE_STREAM;
    mode = mode == DEVICE_STREAM && stress.lacks_kernels ? NOW : mode;
    batch_t batch = {.count = 1 + (int)random_below(&stress.shared, AT_ONCE),
                     .stream = stress.streams[mode]};
    batch.is_graph = mode == DEVICE_STREAM && rig->offers & NEEDS_GPU && one_in(&stress.own, 4);
    for (int i = 0; i < batch.count; i++) {
        case_t drawn = draw_case();
        const int shift = 1 + (int)random_below(&stress.shared, CASE_KINDS - 1);
        if (rank == odd_one && i == batch.count - 1)
            drawn = (case_t){(drawn.kind + shift) % CASE_KINDS, .bytes = drawn.bytes / ranks};
        batch.cases[i] = prepare_case(
            &stress.shops[i][is_mixed ? random_below(&stress.own, MEMORIES) : 0], drawn);
    }
    return batch;
}

/* Sets *graph, if the batch is one. */
static weir_status_t enqueue(const batch_t *batch, void **graph)
{
    weir_status_t status = WEIR_OK;
    if (batch->is_graph)
        rig->begin_capture(batch->stream);
    for (int i = 0; i < batch->count && status == WEIR_OK; i++)
        status = call_case(&batch->cases[i], batch->stream);
    if (batch->is_graph)
        rig->replay(*graph = rig->end_capture(batch->stream), batch->stream);
    return status;
}

/* Checks the results unless it fails. */
static weir_status_t run_batch(const batch_t *batch, bool aborts)
{
    void *graph = NULL;
    weir_status_t status = enqueue(batch, &graph);
    if (aborts) {
        usleep((unsigned)random_below(&stress.own, 20000 >> random_below(&stress.own, 8)));
        CHECK_OK(weir_comm_abort(world));
    }
    const weir_status_t synced = weir_stream_sync(batch->stream.weir);
    if (graph)
        rig->destroy_graph(graph);
    status = status == WEIR_OK ? synced : status;
    for (int i = 0; status == WEIR_OK && i < batch->count; i++)
        check_case(&batch->cases[i]);
    return status;
}

static void expect_results(void)
{
    const batch_t batch = draw_batch(-1);
    CHECK_OK(run_batch(&batch, false));
}

/* Returns the error that a rank comes to, at the latest in a call that needs all the others. */
static weir_status_t run_to_failure(const batch_t *batch, bool aborts, MPI_Comm members)
{
    MPI_Barrier(members); /* all have had their last results */
    const weir_status_t status = run_batch(batch, aborts);
    return status == WEIR_OK ? weir_barrier(world, WEIR_NOW) : status;
}

static void run_world(MPI_Comm members, uint64_t round)
{
    const int culprit = (int)random_below(&stress.shared, ranks);
    CHECK_OK(weir_comm_create(members, NULL, &world));
    for (int i = 0; i < BATCHES_A_WORLD; i++)
        expect_results();
    if (round % 3 == 1) {
        const batch_t batch = draw_batch(-1);
        CHECK_FAILS(run_to_failure(&batch, rank == culprit, members), WEIR_ERR_ABORTED, "aborted");
    } else if (round % 3 == 2 && ranks > 1) {
        const batch_t batch = draw_batch(culprit);
        const weir_status_t status = run_to_failure(&batch, false, members);
        CHECK(status != WEIR_OK);
        CHECK_FAILS(status, status, "disagree");
    }
    CHECK_OK(weir_comm_destroy(world));
    for (stream_mode_t mode = NOW; mode < MODES; mode++)
        if (stress.streams[mode].weir)
            weir_stream_sync(stress.streams[mode].weir); /* takes the abort's error off it */
}

static void set_up(void)
{
    static const kind_t kinds[MEMORIES][2] = {
        {DEVICE, DEVICE}, {PAGEABLE, PAGEABLE}, {POOL, PINNED}, {PAGEABLE, DEVICE}, {DEVICE, POOL}};
    stress.lacks_kernels = rig == &sim_rig && rank == test_setting("TEST_BUSY_RANK", -1);
    if (stress.lacks_kernels)
        sim_set_busy(true);
    for (int i = 0; i < AT_ONCE * MEMORIES; i++)
        stress.shops[i / MEMORIES][i % MEMORIES] =
            workshop_create(kinds[i % MEMORIES][0], kinds[i % MEMORIES][1], MOST_BYTES / ranks + 1);
    for (stream_mode_t mode = NOW; mode < MODES; mode++)
        if (mode != DEVICE_STREAM || !stress.lacks_kernels)
            stress.streams[mode] = stream_create(mode);
}

/* It needs a job of its own if TEST_BUSY_RANK names a rank, which then has only the copy engine. */
TEST(stress, random_calls_give_their_results_or_name_their_failure, 2, 0)
{
    const int own_rank = rank;
    const int all = ranks;
    weir_comm_t *const whole = world;
    set_up();
    for (uint64_t round = 0; round < (uint64_t)test_setting("TEST_ROUNDS", 15); round++) {
        stress.shared = ((uint64_t)test_setting("TEST_SEED", all) << 40) + (round << 24);
        stress.own = stress.shared + ((uint64_t)(own_rank + 1) << 16);
        stress.cases = round * 100;
        MPI_Comm members = MPI_COMM_NULL;
        barrier();
        MPI_Comm_split(MPI_COMM_WORLD, one_in(&stress.own, 5), (int)random_below(&stress.own, 100),
                       &members);
        MPI_Comm_rank(members, &rank);
        MPI_Comm_size(members, &ranks);
        run_world(members, round);
        MPI_Comm_free(&members);
    }
    rank = own_rank;
    ranks = all;
    world = whole;
    for (int i = 0; i < AT_ONCE * MEMORIES; i++)
        workshop_destroy(&stress.shops[i / MEMORIES][i % MEMORIES]);
}
