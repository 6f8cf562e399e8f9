/* A rank's part of a symmetric, positive definite system, in host memory. Its rows form a cube with
 * a stencil of seven points, and some are coupled to rows of the next and the previous rank. */
#ifndef BENCH_CG_PROBLEM_H
#define BENCH_CG_PROBLEM_H

#include "passes.h"

/* The first half of `rows_sent` goes to the next rank, and is the first half of its ghosts. The
 * second halves go the other way. The other members are as in cg_task_t. */
typedef struct {
    int rows;
    int ghost_count;
    int *columns;
    double *values;
    int *rows_sent;
    double *b;
} problem_t;

/* `ghost_count` is even, and at most `rows`. */
problem_t problem_create(int rank, int rows, int ghost_count);
void problem_destroy(problem_t *problem);

#endif
