/* An iteration of conjugate gradients, around a mode's communication. */
#ifndef BENCH_CG_ITERATION_H
#define BENCH_CG_ITERATION_H

#include "modes/mode.h"

typedef struct {
    /* Brings the neighbours' rows of p into the payload's `in`. */
    void (*exchange)(trial_t *trial);
    /* Adds up `own` over the ranks. Leaves that in the scalars of `next`, or else in `next`. */
    void (*sum)(trial_t *trial, const double *own, cg_task_t *next);
} cg_calls_t;

void cg_iterate(trial_t *trial, const cg_calls_t *calls);

/* Gathers the rows of p that the neighbours need. On the GPU it only enqueues. */
void cg_pack(const trial_t *trial, const buffer_t *packed);

#endif
