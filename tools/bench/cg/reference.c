#include "reference.h"

#include "fatal.h"

#include <stdlib.h>
#include <string.h>

/* The ghosts follow the rows of `p`. */
static void fill_ghosts(const problem_t *problem, double *p, MPI_Comm mpi)
{
    int rank = 0;
    int ranks = 0;
    MPI_Comm_rank(mpi, &rank);
    MPI_Comm_size(mpi, &ranks);
    int next = (rank + 1) % ranks;
    int previous = (rank + ranks - 1) % ranks;
    int half = problem->ghost_count / 2;
    double *ghosts = p + problem->rows;
    for (int i = 0; i < problem->ghost_count; i++)
        ghosts[i] = p[problem->rows_sent[i]];
    MPI_Sendrecv_replace(ghosts, half, MPI_DOUBLE, next, 0, previous, 0, mpi, MPI_STATUS_IGNORE);
    MPI_Sendrecv_replace(ghosts + half, half, MPI_DOUBLE, previous, 0, next, 0, mpi,
                         MPI_STATUS_IGNORE);
}

static void multiply(const problem_t *problem, const double *p, double *q)
{
    size_t rows = problem->rows;
    memset(q, 0, rows * sizeof *q);
    for (size_t start = 0; start < rows * CG_ROW_ENTRIES; start += rows)
        for (size_t i = 0; i < rows; i++)
            q[i] += problem->values[start + i] * p[problem->columns[start + i]];
}

static double dot(const double *one, const double *other, size_t rows, MPI_Comm mpi)
{
    double sum = 0;
    for (size_t i = 0; i < rows; i++)
        sum += one[i] * other[i];
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, mpi);
    return sum;
}

reference_t reference_create(const problem_t *problem, MPI_Comm mpi)
{
    size_t rows = problem->rows;
    reference_t reference = {.rows = problem->rows,
                             .bb = dot(problem->b, problem->b, rows, mpi),
                             .x = must_allocate((CG_CYCLE + 1) * rows * sizeof(double))};
    double *r = must_allocate((3 * rows + problem->ghost_count) * sizeof *r);
    double *q = r + rows;
    double *p = q + rows;
    memcpy(r, problem->b, rows * sizeof *r);
    memcpy(p, problem->b, rows * sizeof *p);
    double rr = reference.bb;
    for (double *x = reference.x; x < reference.x + CG_CYCLE * rows; x += rows) {
        fill_ghosts(problem, p, mpi);
        multiply(problem, p, q);
        double alpha = rr / dot(p, q, rows, mpi);
        for (size_t i = 0; i < rows; i++) {
            x[rows + i] = x[i] + alpha * p[i];
            r[i] -= alpha * q[i];
        }
        double next_rr = dot(r, r, rows, mpi);
        for (size_t i = 0; i < rows; i++)
            p[i] = r[i] + next_rr / rr * p[i];
        rr = next_rr;
    }
    free(r);
    return reference;
}

void reference_destroy(reference_t *reference)
{
    free(reference->x);
}

double reference_x(const reference_t *reference, long iterations, int row)
{
    size_t rows = reference->rows;
    long cycles = iterations / CG_CYCLE;
    return (double)cycles * reference->x[CG_CYCLE * rows + row] +
           reference->x[iterations % CG_CYCLE * rows + row];
}
