/* Dot products, against sums worked out digit by digit and rounded by strtod. */
#include "harness/gauges.h"
#include "harness/pattern.h"
#include "library/collective_case.h"

#include <fenv.h>
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#ifdef __x86_64__
#include <xmmintrin.h>
#endif

/* The reference -------------------------------------------------------------------------------- */

/* Hexadecimal digits, of which the first counts 2^-LOWEST. */
enum { LOWEST = 1128, DIGITS = 560 };

/* Returns the carry out of the last digit. */
static long carry_through(long *digits)
{
    long carry = 0;
    for (int i = 0; i < DIGITS; i++) {
        carry += digits[i];
        digits[i] = carry & 15;
        carry = (carry - digits[i]) / 16;
    }
    return carry;
}

static double round_digits(long *digits)
{
    char text[DIGITS + 16] = "+0x";
    if (carry_through(digits) < 0) {
        text[0] = '-';
        for (int i = 0; i < DIGITS; i++)
            digits[i] = -digits[i];
        carry_through(digits);
    }
    for (int i = 0; i < DIGITS; i++)
        text[3 + i] = "0123456789abcdef"[digits[DIGITS - 1 - i]];
    snprintf(text + 3 + DIGITS, 12, "p-%d", LOWEST);
    return strtod(text, NULL);
}

static double exact_dot(const double *x, const double *y, size_t count)
{
    long digits[DIGITS] = {0};
    double not_finite = 0;
    bool is_minus_zero = count > 0;
    for (size_t i = 0; i < count; i++) {
        const volatile double product = y ? x[i] * y[i] : x[i];
        is_minus_zero &= product == 0 && signbit(product);
        if (!isfinite(product)) {
            not_finite += product;
            continue;
        }
        int exponent = 0;
        const long whole = (long)ldexp(frexp(product, &exponent), 53);
        const int place = exponent - 53 + LOWEST;
        long rest = whole * (1 << place % 4);
        for (int digit = place / 4; rest; digit++, rest /= 16)
            digits[digit] += rest % 16;
    }
    if (not_finite != 0)
        return isnan(not_finite) ? NAN : not_finite;
    return is_minus_zero ? -0.0 : round_digits(digits);
}

/* Running a case ------------------------------------------------------------------------------- */

enum { MOST = 300000, SMALL = 3000 };

/* Every rank has the whole of both vectors, and passes its share. */
typedef struct {
    double x[MOST], y[MOST];
    size_t count;
    weir_type_t type;
    bool is_sum;
} problem_t;

static problem_t problem;

typedef struct {
    buffer_t x, y, result;
} buffers_t;

static buffers_t buffers_create(kind_t x, kind_t y, kind_t result, size_t count)
{
    const size_t bytes = (count + 1) * sizeof(double);
    return (buffers_t){buffer_create(x, bytes), buffer_create(y, bytes),
                       buffer_create(result, 3 * sizeof(double))};
}

/* Uneven, and often empty. */
static size_t start_of(int owner, uint64_t split)
{
    uint64_t before = 0;
    uint64_t all = 0;
    for (int other = 0; other < ranks; other++) {
        const uint64_t weight = pattern_word(split, other) % 3 + (other == (int)(split % ranks));
        before += other < owner ? weight : 0;
        all += weight;
    }
    return before ? problem.count * before / all : 0;
}

/* At an odd element for every other split. Returns NULL for an empty share. */
static const void *put_share(buffer_t buffer, const double *whole, uint64_t split)
{
    static float narrow[MOST];
    const double *own = whole + start_of(rank, split);
    const size_t count = start_of(rank + 1, split) - start_of(rank, split);
    const size_t element = problem.type == WEIR_F32 ? sizeof(float) : sizeof(double);
    const buffer_t used = slice(buffer, split % 2 * element, count * element);
    for (size_t i = 0; problem.type == WEIR_F32 && i < count; i++)
        narrow[i] = (float)own[i];
    if (count)
        buffer_write(used, problem.type == WEIR_F32 ? (const void *)narrow : own);
    return count ? used.at : NULL;
}

static weir_status_t call_dot(const buffers_t *buffers, uint64_t split, stream_t stream)
{
    const void *x = put_share(buffers->x, problem.x, split);
    const void *y = problem.is_sum ? NULL : put_share(buffers->y, problem.y, split);
    return weir_dot(x, y, start_of(rank + 1, split) - start_of(rank, split), problem.type,
                    (double *)buffers->result.at + 1, world, stream.weir);
}

static double exact_result(void)
{
    return exact_dot(problem.x, problem.is_sum ? NULL : problem.y, problem.count);
}

static void check_dot(const buffers_t *buffers, uint64_t split, stream_t stream, double expected)
{
    buffer_write(buffers->result, (double[]){7, 8, 9});
    CHECK_OK(call_dot(buffers, split, stream));
    CHECK_OK(weir_stream_sync(stream.weir));
    CHECK_BYTES(buffers->result, ((double[]){7, expected, 9}));
}

/* Ill-conditioned input ------------------------------------------------------------------------ */

/* With all its bits or with few, which makes ties. */
static double draw_number(uint64_t *random, int middle, int spread)
{
    const int bits = random_below(random, 4) ? 53 : 2;
    const double significand = (double)random_below(random, 1ULL << bits);
    const int exponent = middle - spread + (int)random_below(random, 2 * (uint64_t)spread + 1);
    const double number =
        ldexp(random_below(random, 2) ? significand : -significand, exponent - bits);
    return problem.type == WEIR_F32 ? (float)number : number;
}

/* Products span up to the type's whole range. In most problems nearly all of them cancel, wholly or
 * but for their last bits, with one that lies far away. */
static void draw_problem(uint64_t *random, size_t count)
{
    problem.count = count;
    problem.type = random_below(random, 3) ? WEIR_F64 : WEIR_F32;
    problem.is_sum = random_below(random, 4) == 0;
    const int reach = problem.type == WEIR_F32 ? 127 : problem.is_sum ? 1023 : 511;
    const int spread = reach >> random_below(random, 8);
    const int middle =
        ((int)random_below(random, 3) - 1) * (reach - spread) - (random_below(random, 4) ? 0 : 40);
    const size_t cancelled = random_below(random, 4) ? count / 2 - (count > 8) : 0;
    const bool is_nudged = random_below(random, 2) && problem.type == WEIR_F64;
    for (size_t i = 0; i < count; i++) {
        problem.x[i] = draw_number(random, middle, spread);
        problem.y[i] = draw_number(random, middle, spread);
    }
    for (size_t i = 0; i < cancelled; i++) {
        problem.x[count - 1 - i] = is_nudged ? -nextafter(problem.x[i], 0) : -problem.x[i];
        problem.y[count - 1 - i] = problem.y[i];
    }
}

/* Each rank draws its own memory and mode, so kernels and CPUs meet in one sum. */
TEST(dot, ill_conditioned_sums_are_exact_on_any_split_memory_and_mode, 1, 0)
{
    const buffers_t choices[] = {buffers_create(DEVICE, DEVICE, DEVICE, SMALL),
                                 buffers_create(PAGEABLE, PAGEABLE, PAGEABLE, SMALL),
                                 buffers_create(POOL, POOL, PAGEABLE, SMALL),
                                 buffers_create(PAGEABLE, PINNED, DEVICE, SMALL),
                                 buffers_create(PINNED, MANAGED, PINNED, SMALL),
                                 buffers_create(PINNED, PINNED, MANAGED, SMALL)};
    stream_t streams[MODES] = {0};
    FOR_EACH_MODE (mode)
        streams[mode] = stream_create(mode);
    uint64_t random = (uint64_t)test_setting("TEST_SEED", ranks) << 40;
    uint64_t own = random + ((uint64_t)(rank + 1) << 32);
    for (long round = 0; round < test_setting("TEST_ROUNDS", 100); round++) {
        draw_problem(&random, random_below(&random, SMALL >> random_below(&random, 10)));
        const long choice = round % 3 ? (long)random_below(&own, COUNT_OF(choices)) : round % 2;
        const uint64_t mode = random_below(&own, rig->modes);
        test_context("round %ld, memory %ld, %s", round, choice, mode_names[mode]);
        check_dot(&choices[choice], round, streams[mode], exact_result());
    }
}

/* More elements than a grid loads at once, and than the CPU sums in a piece. */
TEST(dot, long_vectors_are_summed_exactly, 1, 0)
{
    const buffers_t choices[] = {buffers_create(DEVICE, DEVICE, DEVICE, MOST),
                                 buffers_create(PAGEABLE, PAGEABLE, DEVICE, MOST)};
    const stream_t stream = stream_create(DEVICE_STREAM);
    uint64_t random = (uint64_t)test_setting("TEST_SEED", ranks) << 40;
    draw_problem(&random, MOST - 1);
    const double expected = exact_result();
    for (size_t i = 0; i < COUNT_OF(choices); i++)
        check_dot(&choices[i], i, stream, expected);
}

/* The edges of IEEE arithmetic ----------------------------------------------------------------- */

#define TINY 0x1p-1074

static const struct {
    double expected;
    size_t count;
    double x[5], y[5]; /* a sum if y begins with 0 */
} edges[] = {
    {0.0, 0, {0}, {0}},
    {-0.0, 3, {-0.0, -0.0, -0.0}, {0}},
    {0.0, 3, {-0.0, 0.0, -0.0}, {0}},
    {-0.0, 2, {0.0, -TINY}, {-1, TINY}},
    {0.0, 3, {-1, -0.0, 1}, {0}},
    {0.0, 3, {-DBL_MAX, -0.0, DBL_MAX}, {0}},
    {1, 2, {1, 0x1p-53}, {0}},
    {1 + 0x1p-51, 2, {1 + 0x1p-52, 0x1p-53}, {0}},
    {1 + 0x1p-52, 3, {1, 0x1p-53, TINY}, {0}},
    {1 + 0x1p-52, 3, {1, 0x1p-53, 0x1p-70}, {0}},
    {-1 - 0x1p-52, 3, {-1 - 0x1p-52, -0x1p-53, TINY}, {0}},
    {2, 2, {2 - 0x1p-52, 0x1p-53}, {0}},
    {0.0, 2, {1 + 0x1p-30, -1 - 0x1p-29}, {1 + 0x1p-30, 1}}, /* a fused product leaves 2^-60 */
    {0.0, 2, {-1 - 0x1p-29, 1 + 0x1p-30}, {1, 1 + 0x1p-30}},
    {DBL_MIN - TINY, 2, {DBL_MIN, -TINY}, {0}},
    {4 * TINY, 2, {3 * TINY, 5 * TINY}, {0.5, 0.5}},
    {TINY, 5, {DBL_MAX, DBL_MAX, TINY, -DBL_MAX, -DBL_MAX}, {0}},
    {DBL_MAX, 3, {DBL_MAX, 0x1p970, -TINY}, {0}},
    {INFINITY, 2, {DBL_MAX, 0x1p970}, {0}},
    {-INFINITY, 5, {-DBL_MAX, -DBL_MAX, -DBL_MAX, -DBL_MAX, -DBL_MAX}, {0}},
    {INFINITY, 2, {0x1p600, -DBL_MAX}, {0x1p600, 1}},
    {-INFINITY, 3, {1, -INFINITY, -INFINITY}, {0}},
    {NAN, 3, {INFINITY, 1, -INFINITY}, {0}},
    {NAN, 2, {1, 0}, {1, INFINITY}},
    {NAN, 3, {1, -NAN, INFINITY}, {0}},
};

static void set_edge(size_t i)
{
    test_context("edge %zu", i);
    problem.count = edges[i].count;
    problem.type = WEIR_F64;
    problem.is_sum = edges[i].y[0] == 0;
    memcpy(problem.x, edges[i].x, sizeof edges[i].x);
    memcpy(problem.y, edges[i].y, sizeof edges[i].y);
}

TEST(dot, zeros_ties_and_overflow_follow_ieee, 1, 0)
{
    const buffers_t buffers = buffers_create(DEVICE, DEVICE, DEVICE, 5);
    const stream_t stream = stream_create(DEVICE_STREAM);
    for (size_t i = 0; i < COUNT_OF(edges); i++) {
        set_edge(i);
        double reference = exact_result();
        CHECK_BYTES(((buffer_t){(char *)&reference, sizeof reference, PAGEABLE}),
                    &edges[i].expected);
        check_dot(&buffers, i, stream, edges[i].expected);
    }
}

TEST(dot, the_programs_rounding_mode_changes_nothing_and_stays, 1, 0)
{
    const buffers_t buffers = buffers_create(PAGEABLE, PAGEABLE, PAGEABLE, 5);
    const stream_t stream = stream_create(NOW);
    fesetround(FE_UPWARD);
#ifdef __x86_64__
    _mm_setcsr(_mm_getcsr() | 0x8040); /* subnormals are zero, as under -ffast-math */
#endif
    for (size_t i = 0; i < COUNT_OF(edges); i++) {
        fenv_t changed;
        fegetenv(&changed);
        fesetenv(FE_DFL_ENV);
        set_edge(i);
        fesetenv(&changed);
        check_dot(&buffers, i, stream, edges[i].expected);
    }
    CHECK_EQUAL(fegetround(), FE_UPWARD);
    fesetenv(FE_DFL_ENV);
}

/* Several products, graphs and errors ---------------------------------------------------------- */

/* Product i is of the vector and itself from element i on, and every third is a sum. */
static void check_dots(size_t products, kind_t vector_kind, kind_t results_kind, stream_t stream)
{
    enum { MOST_PRODUCTS = 2 * WEIR_DOT_BATCH, EACH = 70 };
    const void *x[MOST_PRODUCTS];
    const void *y[MOST_PRODUCTS];
    double expected[MOST_PRODUCTS + 1] = {0};
    const size_t count = (size_t)EACH * ranks;
    uint64_t random = products << 32;
    problem.type = WEIR_F64;
    for (size_t i = 0; i < count + products; i++)
        problem.x[i] = draw_number(&random, 0, 200);
    const buffer_t vector = buffer_create(vector_kind, (count + products) * sizeof(double));
    const buffer_t results = buffer_create(results_kind, (products + 1) * sizeof(double));
    buffer_write(vector, problem.x);
    buffer_write(results, expected);
    const double *own = (const double *)vector.at + (size_t)EACH * rank;
    for (size_t i = 0; i < products; i++) {
        x[i] = own + i;
        y[i] = i % 3 ? own : NULL;
        expected[i] = exact_dot(problem.x + i, y[i] ? problem.x : NULL, count);
    }
    test_context("%zu products, %s to %s", products, kind_names[vector_kind],
                 kind_names[results_kind]);
    CHECK_OK(weir_dots(products, x, products > 1 ? y : NULL, EACH, WEIR_F64, (double *)results.at,
                       world, stream.weir));
    memset(x, 0, sizeof x);
    CHECK_OK(weir_stream_sync(stream.weir));
    CHECK_BYTES(results, expected);
}

TEST(dot, a_call_takes_any_number_of_products, 1, 0)
{
    const size_t counts[] = {0, 1, 3, WEIR_DOT_BATCH + 9, 2 * (size_t)WEIR_DOT_BATCH};
    size_t turn = 0;
    FOR_EACH_MODE (mode) {
        const stream_t stream = stream_create(mode);
        for (size_t i = 0; i < COUNT_OF(counts); i++, turn++)
            check_dots(counts[i], turn % 4 == 1 ? PAGEABLE : DEVICE, turn % 3 ? DEVICE : PAGEABLE,
                       stream);
    }
}

/* Each replay reads new vectors. The second product takes the result of the first. */
TEST(dot, a_graph_of_them_is_replayed, 1, NEEDS_GPU)
{
    const stream_t stream = stream_create(DEVICE_STREAM);
    for (int kinds = 0; kinds < 4; kinds++) {
        const kind_t kind = kinds % 2 ? PAGEABLE : DEVICE;
        const buffers_t buffers = buffers_create(kind, kind, kinds / 2 ? PAGEABLE : DEVICE, SMALL);
        double *results = (double *)buffers.result.at;
        problem.count = SMALL;
        problem.type = WEIR_F64;
        buffer_write(buffers.result, (double[]){0, 0, 0});
        rig->begin_capture(stream);
        CHECK_OK(weir_dot(buffers.x.at, buffers.y.at, start_of(rank + 1, 0) - start_of(rank, 0),
                          WEIR_F64, results, world, stream.weir));
        CHECK_OK(weir_dot(results, NULL, 1, WEIR_F64, results + 1, world, stream.weir));
        void *graph = rig->end_capture(stream);
        for (uint64_t replay = 0, random = 0; replay < 3; replay++) {
            test_context("memory %d, replay %d", kinds, (int)replay);
            for (size_t i = 0; i < 2 * (size_t)SMALL; i++)
                (i % 2 ? problem.x : problem.y)[i / 2] = draw_number(&random, 0, 30);
            put_share(buffers.x, problem.x, 0);
            put_share(buffers.y, problem.y, 0);
            rig->replay(graph, stream);
            rig->drain(stream);
            const double expected = exact_dot(problem.x, problem.y, SMALL);
            CHECK_BYTES(buffers.result, ((double[]){expected, expected * ranks, 0}));
        }
        rig->destroy_graph(graph);
    }
}

/* The accumulators of the aborted call are those that the third communicator takes over. */
TEST(dot, an_aborted_call_leaves_no_result_and_no_trace, 2, 0)
{
    const buffers_t buffers = buffers_create(DEVICE, DEVICE, DEVICE, SMALL);
    const stream_t stream = stream_create(DEVICE_STREAM);
    uint64_t random = 0;
    draw_problem(&random, SMALL);
    for (int round = 0; round < 3; round++) {
        check_dot(&buffers, 1, stream, exact_result());
        buffer_write(buffers.result, (double[]){7, 8, 9});
        barrier();
        if (rank > 0)
            CHECK_OK(call_dot(&buffers, 1, stream));
        barrier();
        CHECK_OK(weir_comm_abort(world));
        const weir_status_t status = weir_stream_sync(stream.weir);
        CHECK(rank == 0 || status == WEIR_ERR_ABORTED);
        CHECK_BYTES(buffers.result, ((double[]){7, 8, 9}));
        renew_world();
    }
}

TEST(dot, vectors_that_no_processor_reads_together_are_refused, 1, NEEDS_GPU)
{
    double host = 1;
    const buffer_t device = buffer_filled(DEVICE, sizeof host, 0);
    CHECK_FAILS(weir_dot(&host, device.at, 1, WEIR_F64, &host, world, WEIR_NOW),
                WEIR_ERR_UNSUPPORTED, "pageable memory and another in GPU memory");
}

/* Run where kernels may spin. A CPU that took part would send messages. */
TEST(fused, a_dot_product_in_a_node_needs_no_cpu, 2, NEEDS_GPU | NEEDS_ONE_NODE)
{
    const buffers_t buffers = buffers_create(DEVICE, DEVICE, DEVICE, SMALL);
    const stream_t stream = stream_create(DEVICE_STREAM);
    uint64_t random = 0;
    draw_problem(&random, SMALL);
    check_dot(&buffers, 0, stream, exact_result());
    const weir_counters_t before = read_counters();
    check_dot(&buffers, 1, stream, exact_result());
    problem.count = 0;
    check_dot(&buffers, 1, stream, 0);
    const double *vector = (const double *)buffers.x.at;
    buffer_write(slice(buffers.x, 0, sizeof *vector), &(double){3});
    double result = 0;
    CHECK_OK(weir_dot(vector, vector, 1, WEIR_F64, &result, world, WEIR_NOW));
    CHECK(result == 9 * ranks);
    const weir_counters_t after = read_counters();
    for (int path = 0; path < WEIR_PATH_COUNT; path++)
        CHECK_EQUAL(after.received[path], before.received[path]);
}
