/* The matrix and the vectors of the cg benchmark, and the check of its solution. */
#ifndef BENCH_CG_SOLVER_H
#define BENCH_CG_SOLVER_H

#include "buffer.h"
#include "group.h"
#include "reference.h"

#include <stdint.h>

typedef struct {
    const group_t *group;
    problem_t problem;
    reference_t reference;
    buffer_t memory;
    cg_task_t tasks[CG_PASS_COUNT];
    double scale; /* of b, in this batch */
} solver_t;

/* Collective. The solver's memory is of the same kind as the ghosts'. */
solver_t *solver_create(const group_t *group, int rows, const buffer_t *ghosts);
void solver_destroy(solver_t *solver);

/* On the GPU it only enqueues. */
void solver_run(const solver_t *solver, const cg_task_t *task);

/* Starts from x = 0, with a right-hand side that differs from the last batch's. */
void solver_renew(solver_t *solver, uint64_t batch);

/* Whether x is the reference's. If not, says where it differs. */
bool solver_is_right(const solver_t *solver, long iterations, const char *mode);

/* The CPU's kernel, for a cg_task_t. */
void solver_run_on_cpu(void *task);

#endif
