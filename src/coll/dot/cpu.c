/*
 * A dot product's first and last step on the CPU.
 *
 * Adding to a superaccumulator does not vectorise. So the products of a tile are split, as in Rump,
 * Ogita and Oishi's ExtractVector, into leading parts whose sum is exact in any order, and
 * remainders. Two or three such passes leave nothing of most tiles.
 */
#include "base/sizes.h"
#include "coll/dot/dot.h"

#include <fenv.h>

enum { LANES = 16, TILE = 512, MOST_PASSES = 8, PIECE = 128 << 10 };

#define INLINED __attribute__((always_inline)) static inline

typedef struct {
    double terms[TILE] WEIR_ALIGNED(64);
    size_t count; /* whole lanes, filled up with -0 */
} tile_t;

#define MULTIPLY_AS(Type)                                                                          \
    for (size_t i = 0; i < count; i++)                                                             \
    tile->terms[i] = (double)((const Type *)x)[i] * (y ? (double)((const Type *)y)[i] : 1)

INLINED void multiply(tile_t *restrict tile, const void *x, const void *y, size_t count,
                      bool is_double)
{
    if (is_double)
        MULTIPLY_AS(double);
    else
        MULTIPLY_AS(float);
    for (tile->count = count; tile->count % LANES; tile->count++)
        tile->terms[tile->count] = -0.0;
}

INLINED double sum_of_lanes(double *lanes)
{
    for (size_t half = LANES / 2; half; half /= 2)
        for (size_t lane = 0; lane < half; lane++)
            lanes[lane] += lanes[lane + half];
    return lanes[0];
}

INLINED double sum_of_magnitudes(const tile_t *tile)
{
    double magnitudes[LANES] = {0};
    for (const double *terms = tile->terms; terms < tile->terms + tile->count; terms += LANES)
        for (size_t lane = 0; lane < LANES; lane++)
            magnitudes[lane] += __builtin_fabs(terms[lane]);
    return sum_of_lanes(magnitudes);
}

/* Takes off each term what a power of two, above twice their magnitude, can hold of it. Returns the
 * sum of that. */
INLINED double extract(tile_t *tile, double magnitude)
{
    const double power = weir_bits_double(((weir_double_bits(magnitude) >> 52) + 2) << 52);
    double sums[LANES] = {0};
    for (double *terms = tile->terms; terms < tile->terms + tile->count; terms += LANES)
        for (size_t lane = 0; lane < LANES; lane++) {
            const double leading = (power + terms[lane]) - power;
            terms[lane] -= leading;
            sums[lane] += leading;
        }
    return sum_of_lanes(sums);
}

/* Terms go one by one if they are huge or not finite, if their range is too wide, or if they may
 * all be -0. */
INLINED void add_tile(weir_accumulator_t *sum, tile_t *tile)
{
    double magnitude = sum_of_magnitudes(tile);
    for (int pass = 0; pass < MOST_PASSES && magnitude > 0 && magnitude < 0x1p1000; pass++) {
        weir_accumulator_add(sum->words, 1, extract(tile, magnitude));
        magnitude = sum_of_magnitudes(tile);
    }
    for (size_t i = 0; i < tile->count && (magnitude != 0 || !sum->words[WEIR_NOT_MINUS_ZERO]); i++)
        weir_accumulator_add(sum->words, 1, tile->terms[i]);
}

/* Tile by tile, so that a vector that products share stays in the cache. */
INLINED void add_elements(const weir_sum_launch_t *input, weir_accumulator_t *sums, uint64_t first,
                          uint64_t end)
{
    tile_t tile;
    for (uint64_t at = first; at < end; at += TILE) {
        const uint64_t offset = at * (input->is_double ? sizeof(double) : sizeof(float));
        for (unsigned product = 0; product < input->products; product++) {
            const uint64_t *vectors = input->vectors[product];
            multiply(&tile, (const void *)(uintptr_t)(vectors[0] + offset),
                     (const void *)(uintptr_t)(vectors[1] ? vectors[1] + offset : 0),
                     weir_min(end - at, TILE), input->is_double);
            add_tile(&sums[product], &tile);
        }
    }
}

#ifdef __x86_64__
__attribute__((target("avx2"))) static void add_elements_with_avx2(const weir_sum_launch_t *input,
                                                                   weir_accumulator_t *sums,
                                                                   uint64_t first, uint64_t end)
{
    add_elements(input, sums, first, end);
}
#endif

/* Not inlined, so that no arithmetic moves past a change of the floating-point environment. */
__attribute__((noinline)) static void
add_piece(const weir_sum_launch_t *input, weir_accumulator_t *sums, uint64_t first, uint64_t end)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2")) {
        add_elements_with_avx2(input, sums, first, end);
        return;
    }
#endif
    add_elements(input, sums, first, end);
}

/* The program may round another way, trap, or flush subnormals to zero, as -ffast-math does. */
bool weir_dot_sum_piece(const weir_dot_batch_t *batch, weir_dot_area_t *area, uint64_t *done)
{
    const weir_sum_launch_t *input = &batch->input;
    const uint64_t first = *done;
    for (unsigned product = 0; !first && product < input->products; product++)
        for (unsigned word = 0; word < WEIR_ACCUMULATOR_WORDS; word++)
            area->sums[product].words[word] = weir_dot_first_word(word, input->count);
    *done = weir_min(first + PIECE, input->count);
    fenv_t programs;
    fegetenv(&programs);
    fesetenv(FE_DFL_ENV);
    add_piece(input, area->sums, first, *done);
    fesetenv(&programs);
    for (weir_accumulator_t *sum = area->sums; sum < area->sums + input->products; sum++)
        for (unsigned digit = WEIR_DIGITS; digit-- > 0;)
            sum->words[digit] = weir_accumulator_carried(sum, digit);
    return *done == input->count;
}

void weir_dot_round(const weir_dot_batch_t *batch, const weir_dot_area_t *area)
{
    for (unsigned product = 0; product < batch->input.products; product++)
        batch->results[product] =
            weir_bits_double(weir_accumulator_round(&area->totals[product], 0, WEIR_DIGITS));
}
