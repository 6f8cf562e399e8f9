#include "library/collective_case.h"

#include "harness/pattern.h"

#include <stdlib.h>

enum { GUARD = 32, GAP = 3 };

static const size_t type_bytes[] = {1, 1, 2, 2, 4, 4, 8, 8, 2, 2, 4, 8};

workshop_t workshop_create(kind_t in, kind_t out, size_t largest)
{
    const size_t bytes = (largest + GAP) * ranks + 3 * (size_t)GUARD;
    CHECK(ranks <= MOST_CASE_RANKS);
    return (workshop_t){{buffer_create(in, bytes), buffer_create(out, bytes)},
                        {malloc(bytes), malloc(bytes)}};
}

void workshop_destroy(const workshop_t *shop)
{
    free(shop->images[0]);
    free(shop->images[1]);
}

void renew_world(void)
{
    CHECK_OK(weir_comm_destroy(world));
    CHECK_OK(weir_comm_create(MPI_COMM_WORLD, NULL, &world));
}

/* Elements ------------------------------------------------------------------------------------- */

/* Integers are extended to 64 bits. Floats are -2, -1, 1 or 2, so that any order is exact. */
static int64_t operand(const case_t *test, uint64_t seed, size_t index)
{
    const uint64_t word = pattern_word(seed, index);
    const unsigned unused = 64 - 8 * (unsigned)type_bytes[test->type];
    if (test->type >= WEIR_F16)
        return (int64_t)(1 + word % 2) * (word & 2 ? 1 : -1);
    return test->type % 2 ? (int64_t)(word >> unused) : (int64_t)word >> unused;
}

static int64_t apply(const case_t *test, int64_t a, int64_t b)
{
    const bool is_less = test->type == WEIR_U64 ? (uint64_t)a < (uint64_t)b : a < b;
    const uint64_t results[] = {
        (uint64_t)a + b, (uint64_t)a * b, is_less ? a : b, is_less ? b : a, a & b, a | b, a ^ b};
    return (int64_t)results[test->op];
}

static void encode(const case_t *test, int64_t value, char *to)
{
    const double wide = (double)value;
    const float narrow = (float)value;
    uint32_t bits = 0;
    memcpy(&bits, &narrow, sizeof bits);
    uint64_t word = (uint64_t)value;
    if (test->type == WEIR_F64)
        memcpy(&word, &wide, sizeof word);
    else if (test->type >= WEIR_BF16)
        word = test->type == WEIR_F32 ? bits : bits >> 16;
    else if (test->type == WEIR_F16 && value)
        word = (bits >> 16 & 0x8000) | (((bits & 0x7fffffff) >> 13) - ((127 - 15) << 10));
    word = htole64(word);
    memcpy(to, &word, type_bytes[test->type]);
}

/* Blocks --------------------------------------------------------------------------------------- */

static unsigned shape_of(const case_t *test)
{
    return weir_shape_of(test->kind);
}

static uint64_t seed_of(const case_t *test, int from, int to)
{
    return (test->seed * MOST_CASE_RANKS + from) * MOST_CASE_RANKS +
           (weir_is_wide(shape_of(test), WEIR_IN) ? to : 0);
}

/* In place, two ranks swap equal amounts. */
static size_t length_of(const case_t *test, int from, int to)
{
    if (!weir_is_uneven(weir_kind_of(test->kind)))
        return test->bytes;
    from = test->kind == WEIR_SCATTERV ? test->root : from;
    const bool is_symmetric = test->kind == WEIR_ALLTOALLV && test->is_in_place && from > to;
    const uint64_t word =
        pattern_word(is_symmetric ? seed_of(test, to, from) : seed_of(test, from, to), 0);
    return word % 4 ? word / 4 % (test->bytes + 1) : 0;
}

/* The reduction of the blocks for `to` from ranks `first` to `last`, or the block of one. */
static void paint(const case_t *test, char *block, int first, int last, int to)
{
    if (!weir_is_reduction(shape_of(test))) {
        cpu_fill((buffer_t){block, length_of(test, first, to), PAGEABLE}, seed_of(test, first, to));
        return;
    }
    for (size_t i = 0; i < test->bytes / type_bytes[test->type]; i++) {
        int64_t total = operand(test, seed_of(test, first, to), i);
        for (int from = first + 1; from <= last; from++)
            total = apply(test, total, operand(test, seed_of(test, from, to), i));
        encode(test, total, block + i * type_bytes[test->type]);
    }
}

/* Uneven blocks lie in reverse order, with gaps. */
static case_side_t lay_out(const case_t *test, int which)
{
    case_side_t side = {.blocks = weir_is_wide(shape_of(test), which) ? ranks : 1, .buffer = which};
    const bool is_uneven = weir_is_uneven(weir_kind_of(test->kind)) && side.blocks > 1;
    for (int i = 0; i < side.blocks; i++) {
        const int other = is_uneven ? side.blocks - 1 - i : i;
        side.bytes[other] =
            which == WEIR_IN ? length_of(test, rank, other) : length_of(test, other, rank);
        side.offsets[other] = side.extent;
        side.extent += side.bytes[other] + (is_uneven ? GAP : 0);
    }
    side.start = GUARD + test->seed % 2 * ((which + rank) % 2) * type_bytes[test->type];
    return side;
}

static void put_in_place(const case_t *test, case_side_t *sides)
{
    const int larger = weir_is_wide(shape_of(test), WEIR_OUT);
    const int smaller = !larger;
    sides[smaller].buffer = larger;
    sides[smaller].start = sides[larger].start;
    if (sides[smaller].blocks < sides[larger].blocks)
        sides[smaller].start += sides[larger].offsets[rank];
}

/* In place, either the block's address or the whole buffer's may stand for the narrow side. */
static char *address_of(const case_t *test, const buffer_t *used, const case_side_t *sides,
                        int which)
{
    const bool is_used =
        rank == test->root || (shape_of(test) != WEIR_GATHER && shape_of(test) != WEIR_SCATTER);
    if (test->is_in_place && test->seed % 4 < 2 && is_used && !weir_is_reduction(shape_of(test)))
        which = weir_is_wide(shape_of(test), WEIR_OUT);
    return used[sides[which].buffer].at + sides[which].start;
}

static weir_status_t call(const case_t *test, char *in, char *out, const case_side_t *sides,
                          weir_stream_t *stream)
{
    const size_t count = test->bytes / type_bytes[test->type];
    const bool is_root = rank == test->root;
    switch (test->kind) {
    case WEIR_BARRIER:
        return weir_barrier(world, stream);
    case WEIR_BROADCAST:
        return weir_broadcast(is_root ? in : out, test->bytes, test->root, world, stream);
    case WEIR_ALLGATHER:
        return weir_allgather(in, out, test->bytes, world, stream);
    case WEIR_ALLGATHERV:
        return weir_allgatherv(in, out, sides[1].bytes, sides[1].offsets, world, stream);
    case WEIR_GATHER:
        return weir_gather(in, is_root ? out : NULL, test->bytes, test->root, world, stream);
    case WEIR_SCATTER:
        return weir_scatter(is_root ? in : NULL, out, test->bytes, test->root, world, stream);
    case WEIR_ALLTOALL:
        return weir_alltoall(in, out, test->bytes, world, stream);
    case WEIR_ALLTOALLV:
        return weir_alltoallv(in, sides[0].bytes, sides[0].offsets, out, sides[1].bytes,
                              sides[1].offsets, world, stream);
    case WEIR_GATHERV:
        return weir_gatherv(in, sides[0].bytes[0], is_root ? out : NULL,
                            is_root ? sides[1].bytes : NULL, is_root ? sides[1].offsets : NULL,
                            test->root, world, stream);
    case WEIR_SCATTERV:
        return weir_scatterv(is_root ? in : NULL, is_root ? sides[0].bytes : NULL,
                             is_root ? sides[0].offsets : NULL, out, sides[1].bytes[0], test->root,
                             world, stream);
    case WEIR_SCAN:
        return weir_scan(in, out, count, test->type, test->op, world, stream);
    case WEIR_EXSCAN:
        return weir_exscan(in, rank || test->seed % 2 ? out : NULL, count, test->type, test->op,
                           world, stream);
    case WEIR_REDUCE:
        return weir_reduce(in, out, count, test->type, test->op, test->root, world, stream);
    case WEIR_ALLREDUCE:
        return weir_allreduce(in, out, count, test->type, test->op, world, stream);
    default:
        return weir_reduce_scatter(in, out, count, test->type, test->op, world, stream);
    }
}

static void expect(const case_t *test, char *out, const case_side_t *side)
{
    const bool from_root = test->kind == WEIR_BROADCAST || shape_of(test) == WEIR_SCATTER;
    const bool to_root = shape_of(test) == WEIR_GATHER || test->kind == WEIR_REDUCE;
    const int last = test->kind == WEIR_SCAN     ? rank
                     : test->kind == WEIR_EXSCAN ? rank - 1
                                                 : ranks - 1;
    if (test->kind == WEIR_BARRIER || last < 0 || (to_root && rank != test->root) ||
        (test->kind == WEIR_BROADCAST && rank == test->root))
        return;
    for (int other = 0; other < side->blocks; other++)
        paint(test, out + side->offsets[other], from_root ? test->root : other, last, rank);
}

static void name_case(const workshop_t *shop, const case_t *test)
{
    test_context("kind %d, %zu bytes, root %d, type %d, op %d, %s, seed %d, %s to %s", test->kind,
                 test->bytes, test->root, test->type, test->op,
                 test->is_in_place ? "in place" : "apart", (int)test->seed,
                 kind_names[shop->buffers[0].kind], kind_names[shop->buffers[1].kind]);
}

prepared_case_t prepare_case(const workshop_t *shop, case_t test)
{
    if (!weir_is_reduction(shape_of(&test)))
        test.type = WEIR_U8;
    test.bytes -= test.bytes % type_bytes[test.type];
    name_case(shop, &test);
    prepared_case_t made = {shop, test,
                            .sides = {lay_out(&test, WEIR_IN), lay_out(&test, WEIR_OUT)}};
    case_side_t *sides = made.sides;
    for (int i = 0; i < 2; i++) {
        made.used[i] = slice(shop->buffers[i], 0, sides[i].start + sides[i].extent + GUARD);
        memset(shop->images[i], 0x5a, made.used[i].bytes);
    }
    if (test.is_in_place)
        put_in_place(&test, sides);
    for (int other = 0; other < sides[0].blocks; other++)
        paint(&test, shop->images[sides[0].buffer] + sides[0].start + sides[0].offsets[other], rank,
              rank, other);
    for (int i = 0; i < 2; i++)
        buffer_write(made.used[i], shop->images[i]);
    return made;
}

weir_status_t call_case(const prepared_case_t *prepared, stream_t stream)
{
    const case_t *test = &prepared->test;
    const case_side_t *sides = prepared->sides;
    name_case(prepared->shop, test);
    return call(test, address_of(test, prepared->used, sides, WEIR_IN),
                address_of(test, prepared->used, sides, WEIR_OUT), sides, stream.weir);
}

void check_case(const prepared_case_t *prepared)
{
    char *const *images = prepared->shop->images;
    const case_side_t *out = &prepared->sides[WEIR_OUT];
    name_case(prepared->shop, &prepared->test);
    expect(&prepared->test, images[out->buffer] + out->start, out);
    for (int i = 0; i < 2; i++)
        CHECK_BYTES(prepared->used[i], images[i]);
}

void run_case(const workshop_t *shop, case_t test, stream_t stream)
{
    const prepared_case_t prepared = prepare_case(shop, test);
    CHECK_OK(call_case(&prepared, stream));
    CHECK_OK(weir_stream_sync(stream.weir));
    check_case(&prepared);
}
