/*
 * The two kernels of a dot product. One sums a rank's products before the allreduce, and the other
 * rounds the total after it. Neither waits for anything but the kernel before it.
 */
#ifndef WEIR_COLL_DOT_KERNEL_H
#define WEIR_COLL_DOT_KERNEL_H

#include "coll/dot/layout.h"

enum { WEIR_DOT_COLUMNS = 32 };

#include <weir/detail/sum.h>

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
    weir_sum_clear(shared);
    weir_await_earlier_kernels();

    if (x && launch->is_double)
        weir_sum_elements(shared, x, y, launch->count, first, step, true);
    else if (x)
        weir_sum_elements(shared, x, y, launch->count, first, step, false);
    weir_sum_merge(shared, (weir_accumulator_t *)WEIR_POINTER_AT(launch->sums) + product,
                   share == 0, launch->count);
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
