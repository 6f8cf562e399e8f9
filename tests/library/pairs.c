/* Reductions whose elements have two parts: complex numbers, and values with their locations. */
#include "harness/pattern.h"
#include "library/collective_case.h"

#include <math.h>
#include <stdlib.h>

typedef struct {
    double first, second;
} pair_t;

/* The second part lies in the element's second half, as C puts it. */
typedef struct {
    weir_type_t type, parts[2];
    size_t bytes;
} layout_t;

static const layout_t layouts[] = {
    {WEIR_C64, {WEIR_F32, WEIR_F32}, 8},      {WEIR_C128, {WEIR_F64, WEIR_F64}, 16},
    {WEIR_I32_I32, {WEIR_I32, WEIR_I32}, 8},  {WEIR_I64_I32, {WEIR_I64, WEIR_I32}, 16},
    {WEIR_I64_I64, {WEIR_I64, WEIR_I64}, 16}, {WEIR_F32_I32, {WEIR_F32, WEIR_I32}, 8},
    {WEIR_F64_I32, {WEIR_F64, WEIR_I32}, 16}, {WEIR_F64_I64, {WEIR_F64, WEIR_I64}, 16}};

/* Few values, so that many tie. Those of 64 bits differ only in their upper half. */
static pair_t operand(const layout_t *layout, int from, size_t index)
{
    const uint64_t word = pattern_word(from, index);
    const bool may_be_nan = layout->type >= WEIR_F32_I32 && word % 11 == 0;
    const pair_t pair = {(double)(word / 16 % 5) - 2, (double)(word / 256 % 9) - 4};
    return (pair_t){may_be_nan ? NAN : pair.first * (layout->parts[0] == WEIR_I64 ? 0x1p40 : 1),
                    pair.second * (layout->parts[1] == WEIR_I64 ? 0x1p40 : 1)};
}

/* Finds the best value first, and then its lowest index. */
static pair_t reduction(const layout_t *layout, weir_op_t op, int count, size_t index)
{
    pair_t total = operand(layout, 0, index);
    for (int from = 1; from < count; from++) {
        const pair_t next = operand(layout, from, index);
        if (op == WEIR_SUM)
            total = (pair_t){total.first + next.first, total.second + next.second};
        else if (isnan(next.first) || isnan(total.first))
            total.first = NAN;
        else
            total.first = (op == WEIR_MINLOC ? fmin : fmax)(total.first, next.first);
    }
    total.second = op == WEIR_SUM ? total.second : INFINITY;
    for (int from = 0; op != WEIR_SUM && from < count; from++) {
        const pair_t next = operand(layout, from, index);
        if (next.first == total.first || isnan(next.first))
            total.second = fmin(total.second, next.second);
    }
    return total;
}

static void encode_part(weir_type_t type, double value, char *to)
{
    if (type == WEIR_I32)
        memcpy(to, &(int32_t){(int32_t)value}, sizeof(int32_t));
    else if (type == WEIR_I64)
        memcpy(to, &(int64_t){(int64_t)value}, sizeof(int64_t));
    else if (type == WEIR_F32)
        memcpy(to, &(float){(float)value}, sizeof(float));
    else
        memcpy(to, &value, sizeof value);
}

/* The padding is not zero, so an index that is read too wide loses its sign. */
static void encode(const layout_t *layout, pair_t pair, char *to)
{
    memset(to, 0x5a, layout->bytes);
    encode_part(layout->parts[0], pair.first, to);
    encode_part(layout->parts[1], pair.second, to + layout->bytes / 2);
}

static weir_status_t call(case_t test, char *in, char *out, size_t count, weir_stream_t *stream)
{
    if (test.kind == WEIR_REDUCE)
        return weir_reduce(in, out, count, test.type, test.op, test.root, world, stream);
    return (test.kind == WEIR_ALLREDUCE        ? weir_allreduce
            : test.kind == WEIR_REDUCE_SCATTER ? weir_reduce_scatter
            : test.kind == WEIR_SCAN
                ? weir_scan
                : weir_exscan)(in, out, count, test.type, test.op, world, stream);
}

/* The buffers are aligned to a part, but not to an element. */
static void check_pairs(const layout_t *layout, case_t test, kind_t memory, stream_t stream)
{
    const size_t count = test.bytes / layout->bytes;
    const size_t given = count * (test.kind == WEIR_REDUCE_SCATTER ? ranks : 1);
    const size_t first = test.kind == WEIR_REDUCE_SCATTER ? count * rank : 0;
    const int operands = weir_is_scan(test.kind) ? rank + (test.kind == WEIR_SCAN) : ranks;
    const size_t bytes = given * layout->bytes;
    const buffer_t whole = buffer_create(memory, 2 * bytes + layout->bytes);
    const buffer_t in = slice(whole, layout->bytes / 2, bytes);
    const buffer_t out = slice(in, test.is_in_place ? 0 : bytes, count * layout->bytes);
    char *image = malloc(bytes);
    test_context("kind %d, type %d, op %d, count %zu", test.kind, test.type, test.op, count);
    for (size_t i = 0; i < given; i++)
        encode(layout, operand(layout, rank, i), image + i * layout->bytes);
    buffer_write(in, image);
    CHECK_OK(call(test, in.at, out.at, count, stream.weir));
    CHECK_OK(weir_stream_sync(stream.weir));
    if (operands && (test.kind != WEIR_REDUCE || rank == test.root)) {
        for (size_t i = 0; i < count; i++)
            encode(layout, reduction(layout, test.op, operands, first + i),
                   image + i * layout->bytes);
        CHECK_BYTES(out, image);
    }
    free(image);
    buffer_destroy(whole);
}

TEST(collectives, complex_numbers_and_locations_are_reduced, 1, 0)
{
    const int kinds[] = {WEIR_REDUCE, WEIR_ALLREDUCE, WEIR_REDUCE_SCATTER, WEIR_SCAN, WEIR_EXSCAN};
    const size_t sizes[] = {16, 3 * KIB + 16, 140 * KIB + 48};
    stream_t streams[MODES] = {0};
    FOR_EACH_MODE (mode)
        streams[mode] = stream_create(mode);
    for (size_t i = 0; i < COUNT_OF(kinds) * COUNT_OF(layouts); i++) {
        const layout_t *layout = &layouts[i / COUNT_OF(kinds)];
        const weir_op_t op = layout->type <= WEIR_C128 ? WEIR_SUM
                             : i % 2                   ? WEIR_MINLOC
                                                       : WEIR_MAXLOC;
        const case_t test = {
            kinds[i % COUNT_OF(kinds)], sizes[i % 3], ranks / 2, layout->type, op, i % 4 == 0, i};
        check_pairs(layout, test, (i + rank) % 7 ? DEVICE : PAGEABLE,
                    streams[i / 3 % (size_t)rig->modes]);
    }
}
