#include "solver.h"

#include "complain.h"
#include "fatal.h"
#include "gpu/kernels.h"

#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

/* Of the largest element. Sums in another order, or with fused multiply-adds, stay far below it. */
static const double TOLERANCE = 1e-9;

enum { ALIGNMENT = 256, ARRAYS = 9, SCALES = 61 };

static void copy_and_wait(const solver_t *solver, void *to, const void *from, size_t bytes)
{
    heap_copy(solver->memory.heap, to, from, bytes, solver->group->gpu);
}

/* The next array of the solver's memory, with `content` unless that is NULL. */
static void *place(const solver_t *solver, size_t *used, const void *content, size_t bytes)
{
    char *start = solver->memory.start + *used;
    *used += roundup(bytes, ALIGNMENT);
    if (content)
        copy_and_wait(solver, start, content, bytes);
    return start;
}

static cg_task_t place_arrays(solver_t *solver, const heap_t *heap)
{
    const problem_t *problem = &solver->problem;
    size_t vector = problem->rows * sizeof(double);
    size_t columns = problem->rows * sizeof(int) * CG_ROW_ENTRIES;
    size_t list = problem->ghost_count * sizeof(int);
    size_t bytes = sizeof(cg_scalars_t) + (CG_ROW_ENTRIES + 5) * vector + columns + list;
    size_t used = 0;
    solver->memory =
        (buffer_t){.heap = heap, .bytes = bytes + (size_t)ARRAYS * ALIGNMENT, .slots = 1};
    buffer_allocate(&solver->memory);
    cg_task_t task = {.rows = problem->rows, .ghost_count = problem->ghost_count};
    task.scalars = place(solver, &used, NULL, sizeof(cg_scalars_t));
    task.columns = place(solver, &used, problem->columns, columns);
    task.values = place(solver, &used, problem->values, CG_ROW_ENTRIES * vector);
    task.rows_sent = place(solver, &used, problem->rows_sent, list);
    task.b = place(solver, &used, problem->b, vector);
    task.x = place(solver, &used, NULL, vector);
    task.r = place(solver, &used, NULL, vector);
    task.p = place(solver, &used, NULL, vector);
    task.q = place(solver, &used, NULL, vector);
    return task;
}

solver_t *solver_create(const group_t *group, int rows, const buffer_t *ghosts)
{
    solver_t *solver = must_allocate(sizeof *solver);
    int ghost_count = (int)(buffer_content_bytes(ghosts) / sizeof(double));
    solver->group = group;
    solver->problem = problem_create(group->rank, rows, ghost_count);
    solver->reference = reference_create(&solver->problem, group->mpi);
    cg_task_t task = place_arrays(solver, ghosts->heap);
    task.ghosts = (const double *)ghosts->start;
    for (task.pass = 0; task.pass < CG_PASS_COUNT; task.pass++)
        solver->tasks[task.pass] = task;
    return solver;
}

void solver_destroy(solver_t *solver)
{
    buffer_release(&solver->memory);
    reference_destroy(&solver->reference);
    problem_destroy(&solver->problem);
    free(solver);
}

void solver_run_on_cpu(void *task)
{
    const cg_task_t cg = *(const cg_task_t *)task;
    double sum = 0;
    for (int i = 0; i < cg_length(&cg); i++)
        sum += cg_row(&cg, i);
    if (cg_has_terms(&cg))
        *cg_own_sum(&cg) += sum;
}

void solver_run(const solver_t *solver, const cg_task_t *task)
{
    if (solver->group->gpu)
        launch_cg(task, solver->group->gpu);
    else
        solver_run_on_cpu((void *)task);
}

void solver_renew(solver_t *solver, uint64_t batch)
{
    const cg_task_t *begin = &solver->tasks[CG_BEGIN];
    double scale = solver->scale = 1 + (double)(batch % SCALES) / SCALES;
    cg_scalars_t scalars = {.scale = scale, .bb = scale * scale * solver->reference.bb};
    copy_and_wait(solver, begin->scalars, &scalars, sizeof scalars);
    solver_run(solver, begin);
    if (solver->group->gpu)
        gpu_stream_sync(solver->group->gpu);
}

bool solver_is_right(const solver_t *solver, long iterations, const char *mode)
{
    int rows = solver->problem.rows;
    double *x = must_allocate(rows * sizeof *x);
    copy_and_wait(solver, x, solver->tasks[CG_BEGIN].x, rows * sizeof *x);
    double largest = 0;
    for (int row = 0; row < rows; row++)
        largest = fmax(largest, fabs(reference_x(&solver->reference, iterations, row)));
    bool is_right = true;
    for (int row = 0; is_right && row < rows; row++) {
        double expected = solver->scale * reference_x(&solver->reference, iterations, row);
        is_right = fabs(x[row] - expected) <= TOLERANCE * largest;
        if (!is_right)
            complain("cg, %s: wrong solution on rank %d after %ld iterations: row %d is %.12g, not "
                     "%.12g",
                     mode, solver->group->job->rank, iterations, row, x[row], expected);
    }
    free(x);
    return is_right;
}
