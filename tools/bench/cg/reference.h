/* The textbook's conjugate gradients on the CPU, with plain MPI. It shares only the problem with
 * the solver that it checks. */
#ifndef BENCH_CG_REFERENCE_H
#define BENCH_CG_REFERENCE_H

#include "problem.h"

#include <mpi.h>

typedef struct {
    int rows;
    double bb;
    double *x; /* after each of 0 to CG_CYCLE iterations */
} reference_t;

/* Collective. */
reference_t reference_create(const problem_t *problem, MPI_Comm mpi);
void reference_destroy(reference_t *reference);

/* The sum of the solutions of all cycles so far, with the last as far as it has come. */
double reference_x(const reference_t *reference, long iterations, int row);

#endif
