/* Collectives whose ranks disagree or fail. None may hang, or succeed with wrong data. */
#include "base/status.h"
#include "coll/spans.h"
#include "coll/team.h"
#include "harness/pattern.h"
#include "library/collective_case.h"

#include <stdio.h>

typedef weir_status_t (*attempt_t)(char *in, char *out, bool is_odd_one, weir_stream_t *stream);

/* Every rank comes to an error, and its text names both values. */
static void expect_both_named(attempt_t attempt, const char *one, const char *other)
{
    buffer_t in = buffer_filled(DEVICE, ranks * MIB, 0);
    buffer_t out = buffer_create(DEVICE, ranks * MIB);
    FOR_EACH_MODE (mode) {
        test_context("%s and %s, %s", one, other, mode_names[mode]);
        stream_t stream = stream_create(mode);
        CHECK_OK(weir_allgather(in.at, out.at, 8, world, stream.weir));
        CHECK_OK(weir_stream_sync(stream.weir));
        barrier();
        weir_status_t status = attempt(in.at, out.at, rank == ranks - 1, stream.weir);
        if (status == WEIR_OK)
            status = weir_stream_sync(stream.weir);
        if (status == WEIR_OK) /* what it got was right, or it got nothing */
            status = weir_barrier(world, WEIR_NOW);
        CHECK(status == WEIR_ERR_ARGUMENT || status == WEIR_ERR_ABORTED);
        CHECK_FAILS(status, status, one);
        CHECK_FAILS(status, status, other);
        renew_world();
    }
    buffer_destroy(in);
    buffer_destroy(out);
}

/* For a rank whose result needs all the others' data. */
static weir_status_t must_fail(weir_status_t status, weir_stream_t *stream)
{
    if (status == WEIR_OK)
        status = weir_stream_sync(stream);
    CHECK(status != WEIR_OK);
    return status;
}

static weir_status_t differ_in_count(char *in, char *out, bool is_odd_one, weir_stream_t *stream)
{
    return must_fail(
        weir_allreduce(in, out, is_odd_one ? 3 : 200000, WEIR_F32, WEIR_SUM, world, stream),
        stream);
}

static weir_status_t differ_in_memory_too(char *in, char *out, bool is_odd_one,
                                          weir_stream_t *stream)
{
    static float pageable[3];
    return is_odd_one ? differ_in_count((char *)pageable, (char *)pageable, true, stream)
                      : differ_in_count(in, out, false, stream);
}

static weir_status_t differ_in_type(char *in, char *out, bool is_odd_one, weir_stream_t *stream)
{
    return must_fail(
        weir_allreduce(in, out, 4, is_odd_one ? WEIR_I32 : WEIR_F32, WEIR_SUM, world, stream),
        stream);
}

static weir_status_t differ_in_op(char *in, char *out, bool is_odd_one, weir_stream_t *stream)
{
    const weir_status_t status =
        weir_reduce(in, out, 9000, WEIR_I32, is_odd_one ? WEIR_MAX : WEIR_SUM, 0, world, stream);
    return rank == 0 ? must_fail(status, stream) : status;
}

/* Both roots only send, so nobody stalls. */
static weir_status_t differ_in_root(char *in, char *out, bool is_odd_one, weir_stream_t *stream)
{
    const int root = is_odd_one ? ranks - 1 : 0;
    const buffer_t buffer = buffer_filled(DEVICE, 8, rank);
    (void)in, (void)out;
    WEIR_TRY(weir_broadcast(buffer.at, 8, root, world, stream));
    WEIR_TRY(weir_stream_sync(stream));
    CHECK_PATTERN(buffer, root);
    return WEIR_OK;
}

static weir_status_t differ_in_kind(char *in, char *out, bool is_odd_one, weir_stream_t *stream)
{
    return is_odd_one ? weir_barrier(world, stream) : weir_alltoall(in, out, 100, world, stream);
}

static weir_status_t differ_in_a_pair(char *in, char *out, bool is_odd_one, weir_stream_t *stream)
{
    size_t sent[32] = {0};
    size_t received[32] = {0};
    const size_t offsets[32] = {0};
    sent[ranks - 1] = rank == 0 ? 1234 : 0;
    received[0] = is_odd_one ? 900000 : 0;
    return weir_alltoallv(in, sent, offsets, out, received, offsets, world, stream);
}

static weir_status_t differ_in_products(char *in, char *out, bool is_odd_one, weir_stream_t *stream)
{
    (void)in;
    return must_fail(weir_dots(is_odd_one ? WEIR_DOT_BATCH : WEIR_DOT_BATCH + 2, NULL, NULL, 0,
                               WEIR_F32, (double *)out, world, stream),
                     stream);
}

/* To the kernels the two calls are the same. */
static weir_status_t differ_in_derivation(char *in, char *out, bool is_odd_one,
                                          weir_stream_t *stream)
{
    return must_fail(is_odd_one ? weir_dot(in, in, 1, WEIR_F64, (double *)out, world, stream)
                                : weir_allreduce(in, out, WEIR_ACCUMULATOR_WORDS, WEIR_I64,
                                                 WEIR_SUM, world, stream),
                     stream);
}

static weir_status_t differ_from_the_root(char *in, char *out, bool is_odd_one,
                                          weir_stream_t *stream)
{
    size_t received[32] = {0};
    received[ranks - 1] = 900000;
    const weir_status_t status =
        weir_gatherv(in, is_odd_one ? 1234 : 0, out, received, (size_t[32]){0}, 0, world, stream);
    return rank == 0 ? must_fail(status, stream) : status;
}

static weir_status_t differ_in_scanning(char *in, char *out, bool is_odd_one, weir_stream_t *stream)
{
    return is_odd_one ? must_fail(weir_scan(in, out, 3, WEIR_C128, WEIR_SUM, world, stream), stream)
                      : weir_allreduce(in, out, 6, WEIR_F64, WEIR_SUM, world, stream);
}

static weir_status_t fail_alone(char *in, char *out, bool is_odd_one, weir_stream_t *stream)
{
    return weir_allgather(is_odd_one ? NULL : in, out, 8, world, stream);
}

TEST(disagreements, both_values_are_named, 2, 0)
{
    char root[32];
    snprintf(root, sizeof root, "root %d", ranks - 1);
    expect_both_named(differ_in_count, "count 3,", "count 200000,");
    expect_both_named(differ_in_memory_too, "count 3,", "count 200000,");
    expect_both_named(differ_in_type, "WEIR_I32", "WEIR_F32");
    expect_both_named(differ_in_op, "WEIR_MAX", "WEIR_SUM");
    expect_both_named(differ_in_root, "root 0", root);
    expect_both_named(differ_in_kind, "weir_barrier", "weir_alltoall");
    expect_both_named(differ_in_a_pair, "sends 1234 bytes", "receives 900000");
    expect_both_named(differ_in_products, "batch of 0", "batch of 2");
    expect_both_named(differ_in_derivation, "weir_dot", "weir_allreduce");
    expect_both_named(differ_from_the_root, "weir_gatherv: rank", "sends 1234 bytes");
    expect_both_named(differ_in_scanning, "weir_scan, count 3, WEIR_C128",
                      "weir_allreduce, count 6");
}

TEST(disagreements, one_ranks_bad_argument_releases_the_others, 2, 0)
{
    expect_both_named(fail_alone, "weir_allgather", "send is NULL");
}

/* A peer that has yet to hear of the abort would take the round for data of an earlier call. */
TEST(disagreements, calls_behind_an_abort_keep_off_the_host_sync, 2, NEEDS_ONE_NODE)
{
    stream_t stream = stream_create(HOST_STREAM);
    CHECK_OK(weir_barrier(world, WEIR_NOW));
    hold_t *hold = stream_hold(stream);
    CHECK_OK(weir_barrier(world, stream.weir));
    barrier();
    CHECK_OK(weir_comm_abort(world));
    hold_release(hold);
    CHECK_FAILS(weir_stream_sync(stream.weir), WEIR_ERR_ABORTED, "aborted");
    weir_team_t *team = NULL;
    weir_progress_lock();
    CHECK_OK(weir_team_of(world, &team));
    CHECK_EQUAL(team->host_sync.round, 0);
    weir_progress_unlock();
}

#define CHECK_REFUSED(call, words)                                                                 \
    do {                                                                                           \
        CHECK_FAILS(call, WEIR_ERR_ARGUMENT, words);                                               \
        renew_world();                                                                             \
    } while (0)

TEST(disagreements, bad_arguments_are_named, 1, 0)
{
    static double data[64];
    char *bytes = (char *)data;
    CHECK_REFUSED(weir_broadcast(data, 8, ranks, world, WEIR_NOW), "root is");
    CHECK_REFUSED(weir_barrier(world, NULL), "stream is NULL");
    CHECK_REFUSED(weir_allreduce(data, data, 1, 20, WEIR_SUM, world, WEIR_NOW), "type is 20");
    CHECK_REFUSED(weir_scan(data, data, 1, WEIR_F64, 9, world, WEIR_NOW), "op is 9");
    CHECK_REFUSED(weir_scan(data, data, 1, WEIR_F64, WEIR_MINLOC, world, WEIR_NOW), "WEIR_F64_I32");
    CHECK_REFUSED(weir_scan(data, data, 1, WEIR_I32_I32, WEIR_MIN, world, WEIR_NOW), "WEIR_MINLOC");
    CHECK_REFUSED(weir_exscan(data, data, 1, WEIR_C64, WEIR_PROD, world, WEIR_NOW), "complex");
    CHECK_REFUSED(weir_gatherv(data, 8, data, NULL, NULL, rank, world, WEIR_NOW), "is NULL");
    CHECK_REFUSED(
        weir_scatterv(data, (size_t[32]){0}, (size_t[32]){0}, data, 8, rank, world, WEIR_NOW),
        "sends itself 0 bytes, but receives 8");
    CHECK_REFUSED(weir_allreduce(data, data, 1, WEIR_F32, WEIR_BXOR, world, WEIR_NOW), "bitwise");
    CHECK_REFUSED(weir_allreduce(data, data, SIZE_MAX, WEIR_F32, WEIR_SUM, world, WEIR_NOW),
                  "count is");
    CHECK_REFUSED(weir_allreduce(data, data + 1, 2, WEIR_F64, WEIR_SUM, world, WEIR_NOW),
                  "overlap");
    CHECK_REFUSED(weir_allreduce(bytes + 1, data + 8, 1, WEIR_F64, WEIR_SUM, world, WEIR_NOW),
                  "aligned");
    CHECK_REFUSED(
        weir_allgather(MPI_IN_PLACE, data, 8, world, WEIR_NOW),
        "send is MPI_IN_PLACE, which Weir does not take; to work in place, pass the same");
    CHECK_REFUSED(weir_allgatherv(data, data, NULL, NULL, world, WEIR_NOW), "is NULL");
    CHECK_REFUSED(weir_dot(data, data, 1, WEIR_I64, data, world, WEIR_NOW), "not WEIR_F32 or");
    CHECK_REFUSED(weir_dot(NULL, data, 1, WEIR_F64, data, world, WEIR_NOW), "x is NULL");
    CHECK_REFUSED(weir_dot(data, data, 0, WEIR_F64, NULL, world, WEIR_NOW), "result is NULL");
    CHECK_REFUSED(weir_dot(data, bytes + 2, 1, WEIR_F32, data, world, WEIR_NOW),
                  "y is not aligned");
    CHECK_REFUSED(weir_dot(data, data, SIZE_MAX, WEIR_F32, data, world, WEIR_NOW), "count is");
    CHECK_REFUSED(weir_dots(SIZE_MAX, NULL, NULL, 0, WEIR_F32, data, world, WEIR_NOW),
                  "products is");
    CHECK_REFUSED(weir_dots(1, NULL, NULL, 1, WEIR_F32, data, world, WEIR_NOW), "x is NULL");
}

TEST(disagreements, uneven_blocks_that_overlap_are_refused, 2, 0)
{
    static char data[1024];
    size_t bytes[32];
    size_t offsets[32];
    for (int other = 0; other < ranks; other++) {
        bytes[other] = 8;
        offsets[other] = 8 * (size_t)other;
    }
    CHECK_REFUSED(weir_alltoallv(data, bytes, offsets, data + 8, bytes, offsets, world, WEIR_NOW),
                  "overlaps");
    offsets[0] = 8 * (size_t)ranks - 1;
    CHECK_REFUSED(weir_allgatherv(data + 512, data, bytes, offsets, world, WEIR_NOW),
                  "two blocks of recv overlap at offset");
}

static bool intersect(weir_span_t a, weir_span_t b)
{
    return a.bytes && b.bytes && a.offset < b.offset + b.bytes && b.offset < a.offset + a.bytes;
}

TEST(disagreements, the_checks_of_overlap_agree_with_comparing_each_pair, 1, 0)
{
    enum { SIZE = 4 };
    const weir_collective_t call = {.signature.kind = WEIR_ALLTOALLV, .buffers = {64, 64}};
    int accepted = 0;
    for (uint64_t trial = 0, state = 1; trial < 20000; trial++) {
        weir_span_t spans[2 * SIZE];
        weir_span_t *received = spans + SIZE;
        bool are_apart = true;
        bool clashes = false;
        for (int i = 0; i < 2 * SIZE; i++)
            spans[i] = (weir_span_t){random_below(&state, 16), random_below(&state, 4)};
        for (int i = 0; i < SIZE * SIZE; i++) {
            const int to = i / SIZE;
            const int from = i % SIZE;
            are_apart &= to == from || !intersect(received[to], received[from]);
            clashes |= intersect(spans[to], received[from]) &&
                       (to != from || spans[to].offset != received[from].offset);
        }
        CHECK_EQUAL(weir_spans_check_apart("f", received, SIZE) == WEIR_OK, are_apart);
        if (are_apart)
            CHECK_EQUAL(weir_spans_check_overlap("f", &call, spans, 0, SIZE) != WEIR_OK, clashes);
        accepted += are_apart && !clashes;
    }
    CHECK(accepted > 100);
}
