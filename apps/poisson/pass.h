/* A pass visits a level's cells in any order. CPUs and GPUs compile the same arithmetic. */
#ifndef POISSON_PASS_H
#define POISSON_PASS_H

#include <math.h>
#include <stdbool.h>

#ifdef __CUDACC__
#define NUMERICAL static __host__ __device__ __forceinline__
#else
#define NUMERICAL static inline __attribute__((always_inline))
#endif

enum { AXES = 3, FACES = 2 * AXES };

/* A rank's cube of one grid, with a layer of ghost cells. Those beyond a wall stay zero. */
typedef struct {
    double *u, *f;
    int size;
    int first[AXES], whole[AXES]; /* where the cube lies in the grid, and the grid's cells */
    double spacing_squared;
    double relaxation;
} level_t;

typedef enum {
    PASS_POSE,        /* the problem's f, and u = 0 */
    PASS_RELAX_RED,   /* half a sweep of Gauss-Seidel */
    PASS_RELAX_BLACK, /* the other half */
    PASS_RESTRICT,    /* the other level's residual as f, and a red half sweep from u = 0 */
    PASS_INTERPOLATE, /* adds the other level's u */
    PASS_RESIDUAL,    /* its largest magnitude goes to the buffer */
    PASS_ERROR,       /* likewise */
    PASS_PACK,        /* faces to the buffer */
    PASS_UNPACK       /* the buffer to the ghosts */
} pass_kind_t;

typedef struct {
    pass_kind_t kind;
    int depth; /* of `level`; 0 is the finest */
    level_t level, other;
    double *buffer;
} pass_t;

typedef struct {
    int at[AXES];
} cell_t;

/* Geometry ------------------------------------------------------------------------------------- */

NUMERICAL int stride_of(const level_t *level, int axis)
{
    const int row = level->size + 2;
    return axis == 0 ? row * row : axis == 1 ? row : 1;
}

NUMERICAL int index_of(const level_t *level, cell_t cell)
{
    const int row = level->size + 2;
    return ((cell.at[0] + 1) * row + cell.at[1] + 1) * row + cell.at[2] + 1;
}

NUMERICAL bool touches_wall(const level_t *level, int axis, int place, bool above)
{
    return level->first[axis] + place == (above ? level->whole[axis] - 1 : 0);
}

/* Faces are numbered by axis, the lower one first. */
NUMERICAL bool face_is_wall(const level_t *level, int face)
{
    const bool above = face % 2;
    const int place = above ? level->size - 1 : 0;
    return face < 2   ? touches_wall(level, 0, place, above)
           : face < 4 ? touches_wall(level, 1, place, above)
                      : touches_wall(level, 2, place, above);
}

/* 0 is red. */
NUMERICAL int colour_of(const level_t *level, cell_t cell)
{
    int sum = 0;
    for (int axis = 0; axis < AXES; axis++)
        sum += level->first[axis] + cell.at[axis];
    return sum & 1;
}

/* The problem ---------------------------------------------------------------------------------- */

/* The solution is the product of sin(pi t) exp(t) over the axes, with t from 0 to 1 on each. */
NUMERICAL double solution_at(const level_t *level, cell_t cell, double *laplacian)
{
    double u = 1;
    *laplacian = 0;
    for (int axis = 0; axis < AXES; axis++) {
        const double cells = level->whole[axis];
        const double t = (level->first[axis] + cell.at[axis] + 0.5) / cells;
        const double factor = sin(M_PI * t) * exp(t);
        const double curvature = (1 - M_PI * M_PI) * factor + 2 * M_PI * cos(M_PI * t) * exp(t);
        *laplacian = *laplacian * factor + u * curvature / (cells * cells * level->spacing_squared);
        u *= factor;
    }
    return u;
}

/* The seven-point operator --------------------------------------------------------------------- */

/* u is zero on a wall, so the value beyond it is minus the cell's own. */
NUMERICAL double diagonal_at(const level_t *level, cell_t cell)
{
    int diagonal = FACES;
    for (int axis = 0; axis < AXES; axis++)
        diagonal += touches_wall(level, axis, cell.at[axis], false) +
                    touches_wall(level, axis, cell.at[axis], true);
    return diagonal;
}

/* Times the square of the spacing. */
NUMERICAL double scaled_residual_at(const level_t *level, cell_t cell)
{
    const int index = index_of(level, cell);
    const double *u = level->u + index;
    double sum = level->spacing_squared * level->f[index] - diagonal_at(level, cell) * u[0];
    for (int axis = 0; axis < AXES; axis++)
        sum += u[-stride_of(level, axis)] + u[stride_of(level, axis)];
    return sum;
}

/* What each pass does at one point ------------------------------------------------------------- */

NUMERICAL void pose(const level_t *level, cell_t cell)
{
    double laplacian = 0;
    solution_at(level, cell, &laplacian);
    level->f[index_of(level, cell)] = -laplacian;
    level->u[index_of(level, cell)] = 0;
}

/* On the fastest axis, `cell` counts only those of the colour. */
NUMERICAL void relax(const level_t *level, cell_t cell, int colour)
{
    cell.at[2] *= 2;
    cell.at[2] += colour_of(level, cell) ^ colour;
    if (cell.at[2] < level->size)
        level->u[index_of(level, cell)] +=
            level->relaxation * scaled_residual_at(level, cell) / diagonal_at(level, cell);
}

NUMERICAL void restrict_residual(const level_t *coarse, const level_t *fine, cell_t cell)
{
    double sum = 0;
    for (int child = 0; child < 8; child++) {
        const cell_t part = {{2 * cell.at[0] + child / 4, 2 * cell.at[1] + child / 2 % 2,
                              2 * cell.at[2] + child % 2}};
        sum += scaled_residual_at(fine, part);
    }
    const double f = sum / (8 * fine->spacing_squared);
    const double u = coarse->relaxation * coarse->spacing_squared * f / diagonal_at(coarse, cell);
    coarse->f[index_of(coarse, cell)] = f;
    coarse->u[index_of(coarse, cell)] = colour_of(coarse, cell) ? 0 : u;
}

/* Linear, from the parent and its three nearest neighbours, so faces are all that ranks share. */
NUMERICAL void interpolate(const level_t *fine, const level_t *coarse, cell_t cell)
{
    const cell_t parent = {{cell.at[0] / 2, cell.at[1] / 2, cell.at[2] / 2}};
    const double *u = coarse->u + index_of(coarse, parent);
    double sum = u[0];
    for (int axis = 0; axis < AXES; axis++) {
        const bool above = cell.at[axis] % 2;
        const int step = above ? stride_of(coarse, axis) : -stride_of(coarse, axis);
        sum += touches_wall(coarse, axis, parent.at[axis], above) ? -u[0] : u[step];
    }
    fine->u[index_of(fine, cell)] += sum / 4;
}

/* Here `point` is a face, and a row and a column on it. */
NUMERICAL void copy_face(const level_t *level, cell_t point, double *buffer, bool packs)
{
    const int face = point.at[0];
    if (face_is_wall(level, face))
        return;
    const int row = point.at[1];
    const int column = point.at[2];
    const int place = face % 2 ? level->size - packs : packs - 1;
    const cell_t cell = {{face < 2 ? place : row,
                          face < 2   ? row
                          : face < 4 ? place
                                     : column,
                          face < 4 ? column : place}};
    const int packed = (face * level->size + row) * level->size + column;
    if (packs)
        buffer[packed] = level->u[index_of(level, cell)];
    else
        level->u[index_of(level, cell)] = buffer[packed];
}

/* So that a maximum cannot hide a NaN. */
NUMERICAL double magnitude(double value)
{
    return isnan(value) ? HUGE_VAL : fabs(value);
}

/* Passes. Callers name the kind as a constant, so that each loop is compiled for one. ---------- */

NUMERICAL bool pass_measures(pass_kind_t kind)
{
    return kind == PASS_RESIDUAL || kind == PASS_ERROR;
}

/* The points on each axis. */
NUMERICAL cell_t pass_extent(pass_kind_t kind, int size)
{
    const bool is_relaxing = kind == PASS_RELAX_RED || kind == PASS_RELAX_BLACK;
    const bool is_copying = kind == PASS_PACK || kind == PASS_UNPACK;
    const cell_t extent = {{is_copying ? FACES : size, size, is_relaxing ? (size + 1) / 2 : size}};
    return extent;
}

/* Returns the point's magnitude, if the pass measures. */
NUMERICAL double pass_visit(pass_kind_t kind, const pass_t *pass, cell_t point)
{
    const level_t *level = &pass->level;
    double laplacian = 0;
    switch (kind) {
    case PASS_POSE:
        pose(level, point);
        break;
    case PASS_RELAX_RED:
    case PASS_RELAX_BLACK:
        relax(level, point, kind == PASS_RELAX_BLACK);
        break;
    case PASS_RESTRICT:
        restrict_residual(level, &pass->other, point);
        break;
    case PASS_INTERPOLATE:
        interpolate(level, &pass->other, point);
        break;
    case PASS_RESIDUAL:
        return magnitude(scaled_residual_at(level, point) / level->spacing_squared);
    case PASS_ERROR:
        return magnitude(level->u[index_of(level, point)] - solution_at(level, point, &laplacian));
    case PASS_PACK:
    case PASS_UNPACK:
        copy_face(level, point, pass->buffer, kind == PASS_PACK);
        break;
    }
    return 0;
}

#define FOR_EACH_PASS_KIND(X)                                                                      \
    X(PASS_POSE)                                                                                   \
    X(PASS_RELAX_RED)                                                                              \
    X(PASS_RELAX_BLACK)                                                                            \
    X(PASS_RESTRICT)                                                                               \
    X(PASS_INTERPOLATE)                                                                            \
    X(PASS_RESIDUAL)                                                                               \
    X(PASS_ERROR)                                                                                  \
    X(PASS_PACK)                                                                                   \
    X(PASS_UNPACK)

#endif
