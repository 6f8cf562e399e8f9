#include "solve.h"

#include "complain.h"
#include "fail.h"

#include <stdio.h>
#include <stdlib.h>

enum { MOST_CYCLES = 50 };

/* A cycle that gains less has met the rounding errors. */
static const double least_gain = 1.5;

typedef struct {
    double *seconds;
    size_t count;
} times_t;

static double run_cycle(const grid_t *grid, const comm_mode_t *mode)
{
    if (mode->cycle)
        return mode->cycle(grid);
    for (int i = 0; i < grid->cycle_length; i++)
        mode->step(grid, &grid->cycle[i]);
    return mode->measure(grid, &grid->residual);
}

/* Returns the last residual, relative to the first. */
static double converge(const grid_t *grid, const comm_mode_t *mode, double tolerance, bool prints,
                       times_t *times)
{
    mode->step(grid, &grid->pose);
    const double first = mode->measure(grid, &grid->residual);
    double residual = first;
    double previous = HUGE_VAL;
    for (int cycle = 0;; cycle++) {
        if (prints) {
            printf("cycle %d residual %.6e\n", cycle, residual);
            fflush(stdout);
        }
        if (residual <= tolerance * first || residual * least_gain >= previous ||
            cycle == MOST_CYCLES)
            return residual / first;
        previous = residual;
        const double start = MPI_Wtime();
        residual = run_cycle(grid, mode);
        times->seconds[times->count++] = MPI_Wtime() - start;
    }
}

static int compare_seconds(const void *left, const void *right)
{
    const double difference = *(const double *)left - *(const double *)right;
    return (difference > 0) - (difference < 0);
}

static double slowest_median(const grid_t *grid, times_t *times)
{
    qsort(times->seconds, times->count, sizeof *times->seconds, compare_seconds);
    double median = times->seconds[times->count / 2];
    MPI_Allreduce(MPI_IN_PLACE, &median, 1, MPI_DOUBLE, MPI_MAX, grid->mpi);
    return median;
}

bool solve(const grid_t *grid, const comm_mode_t *mode, const options_t *options)
{
    int rank = 0;
    MPI_Comm_rank(grid->mpi, &rank);
    times_t times = {must_allocate(sizeof(double) * options->solves * MOST_CYCLES), 0};
    double reached = 0;
    for (int i = 0; i < options->solves && reached <= options->tolerance; i++)
        reached = converge(grid, mode, options->tolerance, rank == 0 && i == 0, &times);
    const bool has_converged = reached <= options->tolerance;
    const double error = mode->measure(grid, &grid->error);
    const double seconds = slowest_median(grid, &times);
    if (rank == 0 && has_converged)
        printf("error %.6e\ntime a cycle %.1f us\n", error, seconds * 1e6);
    else if (rank == 0)
        complain("the residual stopped falling at %.1e times the first; --tolerance is %g", reached,
                 options->tolerance);
    free(times.seconds);
    return has_converged;
}
