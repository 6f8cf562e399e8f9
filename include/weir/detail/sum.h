/*
 * Part of <weir/device.cuh>, and not for direct use: a block's exact sum of products. Define
 * WEIR_DOT_COLUMNS and WEIR_DOT_DEPTH first.
 *
 * Each thread sums into an expansion: a few doubles in registers, of which each takes the rounding
 * errors of the one before. Only what that cannot hold goes to the block's superaccumulator.
 */
#ifndef WEIR_DETAIL_SUM_H
#define WEIR_DETAIL_SUM_H

#include <weir/detail/accumulator.h>

enum { WEIR_EXPANSION = 3 };

/* With a column for each lane of a warp, the lanes never contend. */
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

WEIR_SHARED_CODE void weir_sum_clear(weir_sum_block_t *shared)
{
    WEIR_FOR_THREADS (i, WEIR_ACCUMULATOR_WORDS * WEIR_DOT_COLUMNS)
        shared->columns[i / WEIR_DOT_COLUMNS][i % WEIR_DOT_COLUMNS] = 0;
    weir_block_sync();
}

/* Adds the block's sum to that of its rank, which has `count` elements. */
WEIR_SHARED_CODE void weir_sum_merge(weir_sum_block_t *shared, weir_accumulator_t *total,
                                     bool is_first, uint64_t count)
{
    weir_block_sync();
    /* Each thread begins in another column, and so in another bank. */
    WEIR_FOR_THREADS (word, WEIR_ACCUMULATOR_WORDS) {
        uint64_t sum = is_first ? weir_dot_first_word(word, count) : 0;
        WEIR_UNROLL
        for (unsigned column = 0; column < WEIR_DOT_COLUMNS; column++)
            sum += shared->columns[word][(column + word) % WEIR_DOT_COLUMNS];
        shared->sum.words[word] = sum;
    }
    weir_block_sync();

    WEIR_FOR_THREADS (word, WEIR_ACCUMULATOR_WORDS) {
        const uint64_t amount = weir_accumulator_carried(&shared->sum, word);
        if (amount)
            weir_fetch_add(&total->words[word], amount);
    }
}

#endif
