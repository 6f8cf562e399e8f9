/*
 * The two kernels of a dot product. One sums a rank's products before the allreduce, and the other
 * rounds the total after it. Neither waits for anything but the kernel before it.
 *
 * Each thread sums into an expansion: a few doubles in registers, of which each takes the rounding
 * errors of the one before. Only what that cannot hold goes to the block's superaccumulator.
 */
#ifndef WEIR_COLL_DOT_KERNEL_H
#define WEIR_COLL_DOT_KERNEL_H

#include "coll/dot/layout.h"

enum { WEIR_EXPANSION = 3, WEIR_DOT_COLUMNS = 32 };

/* Each lane of a warp has a column, so the lanes never contend. */
typedef struct {
    uint64_t columns[WEIR_ACCUMULATOR_WORDS][WEIR_DOT_COLUMNS];
    weir_accumulator_t sum;
} weir_sum_block_t;

typedef struct {
    double parts[WEIR_EXPANSION];
} weir_expansion_t;

WEIR_RARE_CODE void weir_spill(weir_sum_block_t *shared, double term)
{
    WEIR_ASSUME_SHARED(shared);
    weir_accumulator_add(&shared->columns[0][weir_thread_index() % WEIR_DOT_COLUMNS],
                         WEIR_DOT_COLUMNS, term);
}

/* Knuth's two-sum is exact unless it overflows, and terms below the bound cannot make it. */
WEIR_SHARED_CODE void weir_expansion_add(weir_sum_block_t *shared, weir_expansion_t *expansion,
                                         double term)
{
    if (__builtin_fabs(term) < 0x1p960) {
        WEIR_UNROLL
        for (unsigned i = 0; i < WEIR_EXPANSION; i++) {
            const double part = expansion->parts[i];
            const double sum = part + term;
            const double taken = sum - part;
            term = (part - (sum - taken)) + (term - taken);
            expansion->parts[i] = sum;
        }
    }
    if (term != 0)
        weir_spill(shared, term);
}

WEIR_SHARED_CODE double weir_element_at(const void *vector, uint64_t index, bool is_double)
{
    return is_double ? ((const double *)vector)[index] : (double)((const float *)vector)[index];
}

/* The thread takes every `step`th element from `first` on. No load has a branch, so that a
 * batch of them is in flight at once. */
WEIR_SHARED_CODE void weir_sum_elements(weir_sum_block_t *shared, const void *x, const void *y,
                                        uint64_t count, uint64_t first, uint64_t step,
                                        bool is_double)
{
    weir_expansion_t expansion = {{-0.0}};
    WEIR_KEEP_ROLLED
    for (uint64_t at = first; at < count; at += WEIR_DOT_DEPTH * step) {
        double terms[WEIR_DOT_DEPTH];
        WEIR_UNROLL
        for (unsigned i = 0; i < WEIR_DOT_DEPTH; i++) {
            const uint64_t index = at + i * step < count ? at + i * step : at;
            const double factor = weir_element_at(y ? y : x, index, is_double);
            terms[i] = weir_multiply(weir_element_at(x, index, is_double), y ? factor : 1);
        }
        WEIR_UNROLL
        for (unsigned i = 0; i < WEIR_DOT_DEPTH; i++)
            weir_expansion_add(shared, &expansion, at + i * step < count ? terms[i] : -0.0);
    }
    /* The first part is -0 only if all its terms were. The sign of any other zero means nothing. */
    if (weir_double_bits(expansion.parts[0]) != WEIR_SIGN_BIT)
        weir_spill(shared, expansion.parts[0]);
    WEIR_UNROLL
    for (unsigned i = 1; i < WEIR_EXPANSION; i++)
        if (expansion.parts[i] != 0)
            weir_spill(shared, expansion.parts[i]);
}

/* Neighbouring blocks take the same elements of different products, which often share a vector. */
WEIR_SHARED_CODE void weir_execute_dot_sum(weir_sum_block_t *shared,
                                           const weir_sum_launch_t *launch, unsigned block,
                                           unsigned blocks)
{
    const unsigned product = block % launch->products;
    const unsigned share = block / launch->products;
    const uint64_t first = (uint64_t)share * weir_thread_count() + weir_thread_index();
    const uint64_t step = (uint64_t)(blocks / launch->products) * weir_thread_count();
    const uint64_t *vectors = launch->vectors[product];
    const void *x = vectors[0] ? WEIR_POINTER_AT(vectors[0]) : NULL;
    const void *y = vectors[1] ? WEIR_POINTER_AT(vectors[1]) : NULL;
    WEIR_FOR_THREADS (i, WEIR_ACCUMULATOR_WORDS * WEIR_DOT_COLUMNS)
        shared->columns[i / WEIR_DOT_COLUMNS][i % WEIR_DOT_COLUMNS] = 0;
    weir_block_sync();
    weir_await_earlier_kernels();

    if (x && launch->is_double)
        weir_sum_elements(shared, x, y, launch->count, first, step, true);
    else if (x)
        weir_sum_elements(shared, x, y, launch->count, first, step, false);
    weir_block_sync();

    /* Each thread begins in another column, and so in another bank. */
    WEIR_FOR_THREADS (word, WEIR_ACCUMULATOR_WORDS) {
        uint64_t sum = share ? 0 : weir_dot_first_word(word, launch->count);
        WEIR_UNROLL
        for (unsigned column = 0; column < WEIR_DOT_COLUMNS; column++)
            sum += shared->columns[word][(column + word) % WEIR_DOT_COLUMNS];
        shared->sum.words[word] = sum;
    }
    weir_block_sync();

    weir_accumulator_t *sum = (weir_accumulator_t *)WEIR_POINTER_AT(launch->sums) + product;
    WEIR_FOR_THREADS (word, WEIR_ACCUMULATOR_WORDS) {
        const uint64_t amount = weir_accumulator_carried(&shared->sum, word);
        if (amount)
            weir_fetch_add(&sum->words[word], amount);
    }
}

typedef struct {
    weir_accumulator_t total;
    uint32_t zeros_below, zeros_above; /* digits */
} weir_round_block_t;

/* A block for each product. It leaves the GPU's accumulators zero for the next call. */
WEIR_SHARED_CODE void weir_execute_dot_round(weir_round_block_t *shared,
                                             const weir_round_launch_t *launch, unsigned product)
{
    weir_dot_area_t *area = (weir_dot_area_t *)WEIR_POINTER_AT(launch->area);
    if (weir_is_leader())
        shared->zeros_below = shared->zeros_above = WEIR_DIGITS;
    weir_block_sync();
    weir_await_earlier_kernels();

    WEIR_FOR_THREADS (word, WEIR_ACCUMULATOR_WORDS) {
        const uint64_t total = weir_load(&area->totals[product].words[word]);
        shared->total.words[word] = total;
        area->sums[product].words[word] = area->totals[product].words[word] = 0;
        if (total && word < WEIR_DIGITS) {
            weir_block_lower(&shared->zeros_below, word);
            weir_block_lower(&shared->zeros_above, WEIR_DIGITS - 1 - word);
        }
    }
    weir_block_sync();

    /* There is no total after an abort, or if the CPU has it. */
    if (weir_is_leader() && shared->total.words[WEIR_RANKS_SUMMED])
        ((double *)WEIR_POINTER_AT(launch->results))[product] =
            weir_bits_double(weir_accumulator_round(&shared->total, shared->zeros_below,
                                                    WEIR_DIGITS - shared->zeros_above));
}

#endif
