/* What a dot product's CPU code and kernels share. Compiled as C and as CUDA. */
#ifndef WEIR_COLL_DOT_LAYOUT_H
#define WEIR_COLL_DOT_LAYOUT_H

#include "gpu/kernel/protocol.h"

#include <weir/detail/accumulator.h>

enum {
    WEIR_DOT_BATCH = 56, /* products in one allreduce, which so stays below WEIR_COLL_EARLY_BYTES */
    WEIR_DOT_DEPTH = 4,  /* elements that a thread loads at once */
    WEIR_SUM_THREADS = 256,
    WEIR_SUM_BLOCKS_A_PROCESSOR = 4,
    WEIR_ROUND_THREADS = 96,
};

/* The input and the output of a batch's allreduce. On the GPU both are zero between calls. */
typedef struct {
    weir_accumulator_t sums[WEIR_DOT_BATCH], totals[WEIR_DOT_BATCH];
} weir_dot_area_t;

/* The grid has the same number of blocks for each product. */
typedef struct {
    uint64_t sums, count;
    uint32_t products, is_double;
    uint64_t vectors[WEIR_DOT_BATCH][2]; /* x is 0 if there are no elements, and y for a sum */
} weir_sum_launch_t;

typedef struct {
    uint64_t area, results;
} weir_round_launch_t;

#endif
