#include "problem.h"

#include "fatal.h"

#include <math.h>
#include <stdlib.h>

/* Over the sum of a row's couplings. It is small, so that a cycle ends far from the solution. */
static const double DIAGONAL_EXCESS = 0.1;

enum { DIAGONAL = 0, GHOST = CG_ROW_ENTRIES - 1 };

static void couple(problem_t *problem, int row, int entry, int column)
{
    size_t at = (size_t)entry * problem->rows + row;
    problem->columns[at] = column;
    problem->values[at] = -1;
    problem->values[row] += 1;
}

static void fill_row(problem_t *problem, int row, int side)
{
    const int offsets[] = {-side * side, -side, -1, 1, side, side * side};
    for (int entry = 0; entry < CG_ROW_ENTRIES; entry++)
        problem->columns[(size_t)entry * problem->rows + row] = row;
    problem->values[row] = DIAGONAL_EXCESS;
    for (int entry = DIAGONAL + 1; entry < GHOST; entry++) {
        int column = row + offsets[entry - 1];
        if (column >= 0 && column < problem->rows)
            couple(problem, row, entry, column);
    }
}

/* The two lists take turns over all the rows. The row that is sent as a neighbour's k-th ghost is
 * coupled to the k-th ghost from that neighbour, which makes the matrix symmetric. */
static void add_halo(problem_t *problem)
{
    int half = problem->ghost_count / 2;
    for (int i = 0; i < problem->ghost_count; i++) {
        int row = (int)((long)i * problem->rows / problem->ghost_count);
        int list = i % 2;
        problem->rows_sent[list * half + i / 2] = row;
        couple(problem, row, GHOST, problem->rows + (1 - list) * half + i / 2);
    }
}

problem_t problem_create(int rank, int rows, int ghost_count)
{
    size_t entries = (size_t)rows * CG_ROW_ENTRIES;
    problem_t problem = {.rows = rows,
                         .ghost_count = ghost_count,
                         .columns = must_allocate(entries * sizeof(int)),
                         .values = must_allocate(entries * sizeof(double)),
                         .rows_sent = must_allocate(ghost_count * sizeof(int)),
                         .b = must_allocate(rows * sizeof(double))};
    int side = (int)lround(cbrt(rows));
    unsigned short seed[3] = {1, (unsigned short)(rank >> 16), (unsigned short)rank};
    for (int row = 0; row < rows; row++) {
        fill_row(&problem, row, side);
        problem.b[row] = erand48(seed);
    }
    add_halo(&problem);
    return problem;
}

void problem_destroy(problem_t *problem)
{
    free(problem->columns);
    free(problem->values);
    free(problem->rows_sent);
    free(problem->b);
}
