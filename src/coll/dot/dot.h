/*
 * An exact dot product has three steps. Each rank sums its products into a superaccumulator, an
 * allreduce of integers adds those up, and each rank rounds the total. The first and the last step
 * are kernels, unless only the CPU reaches their memory or the call has no GPU.
 */
#ifndef WEIR_COLL_DOT_DOT_H
#define WEIR_COLL_DOT_DOT_H

#include "coll/dot/layout.h"

/* Up to WEIR_DOT_BATCH products of a call. */
typedef struct {
    weir_sum_launch_t input; /* with the CPU's addresses, unless a kernel sums */
    double *results;
    uint64_t results_address; /* for kernels, or 0 if they do not reach it */
    bool sums_on_gpu;
} weir_dot_batch_t;

/* cpu.c ---------------------------------------------------------------------------------------- */

/* Sums a piece of the elements from *done on, which begins as 0. Returns whether all are done. */
bool weir_dot_sum_piece(const weir_dot_batch_t *batch, weir_dot_area_t *area, uint64_t *done);
void weir_dot_round(const weir_dot_batch_t *batch, const weir_dot_area_t *area);

#endif
