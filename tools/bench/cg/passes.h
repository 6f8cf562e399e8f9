/* The passes of conjugate gradients over a rank's rows. A kernel and the CPU run this same text. */
#ifndef BENCH_CG_PASSES_H
#define BENCH_CG_PASSES_H

#include "gpu/shared_code.h"

#include <stdbool.h>
#include <stddef.h>

/* The solver starts again after CG_CYCLE iterations, so that it never converges to 0 / 0. It keeps
 * adding to x, which so shows a fault in any iteration. */
enum { CG_CYCLE = 10, CG_ROW_ENTRIES = 8 };

typedef enum { CG_BEGIN, CG_PACK, CG_MULTIPLY, CG_UPDATE, CG_TURN, CG_PASS_COUNT } cg_pass_t;

/* They lie with the vectors, so that a graph can replay an iteration. Row 0 writes them, and only
 * those that no other row uses in that pass. */
typedef struct {
    double scale; /* of b */
    double bb;
    double rr;
    double next_rr;
    double own_pq; /* this rank's part of a sum, as is the next */
    double own_rr;
    double sum; /* of the latest part, over all ranks */
    long iterations;
} cg_scalars_t;

typedef struct {
    cg_pass_t pass;
    int rows;
    int ghost_count;
    const int *columns; /* entry k of row i is at k * rows + i; from `rows` on, it is a ghost */
    const double *values;
    const int *rows_sent;
    const double *b;
    const double *ghosts;
    double *x, *r, *p, *q;
    cg_scalars_t *scalars;
    double *packed; /* for CG_PACK */
    bool has_sum;   /* the CPU passes the sum here, and not in the scalars */
    double sum;
} cg_task_t;

SHARED_CODE void cg_begin(const cg_task_t *cg, int i)
{
    cg->x[i] = 0;
    cg->r[i] = cg->p[i] = cg->scalars->scale * cg->b[i];
}

SHARED_CODE double cg_multiply(const cg_task_t *cg, int i)
{
    cg_scalars_t *scalars = cg->scalars;
    double q = 0;
    for (int k = 0; k < CG_ROW_ENTRIES; k++) {
        size_t at = (size_t)k * cg->rows + i;
        int column = cg->columns[at];
        q += cg->values[at] * (column < cg->rows ? cg->p[column] : cg->ghosts[column - cg->rows]);
    }
    cg->q[i] = q;
    if (i == 0) {
        scalars->rr = scalars->iterations % CG_CYCLE == 0 ? scalars->bb : scalars->next_rr;
        scalars->iterations++;
        scalars->own_rr = 0;
    }
    return cg->p[i] * q;
}

SHARED_CODE double cg_sum(const cg_task_t *cg)
{
    return cg->has_sum ? cg->sum : cg->scalars->sum;
}

SHARED_CODE double cg_update(const cg_task_t *cg, int i)
{
    double alpha = cg->scalars->rr / cg_sum(cg);
    double r = cg->r[i] - alpha * cg->q[i];
    cg->x[i] += alpha * cg->p[i];
    cg->r[i] = r;
    if (i == 0)
        cg->scalars->own_pq = 0;
    return r * r;
}

SHARED_CODE void cg_turn(const cg_task_t *cg, int i)
{
    cg_scalars_t *scalars = cg->scalars;
    if (scalars->iterations % CG_CYCLE == 0)
        cg->r[i] = cg->p[i] = scalars->scale * cg->b[i];
    else
        cg->p[i] = cg->r[i] + cg_sum(cg) / scalars->rr * cg->p[i];
    if (i == 0)
        scalars->next_rr = cg_sum(cg);
}

SHARED_CODE int cg_length(const cg_task_t *cg)
{
    return cg->pass == CG_PACK ? cg->ghost_count : cg->rows;
}

/* Gives the row's term of the pass's sum. */
SHARED_CODE double cg_row(const cg_task_t *cg, int i)
{
    if (cg->pass == CG_MULTIPLY)
        return cg_multiply(cg, i);
    if (cg->pass == CG_UPDATE)
        return cg_update(cg, i);
    if (cg->pass == CG_TURN)
        cg_turn(cg, i);
    else if (cg->pass == CG_PACK)
        cg->packed[i] = cg->p[cg->rows_sent[i]];
    else
        cg_begin(cg, i);
    return 0;
}

SHARED_CODE bool cg_has_terms(const cg_task_t *cg)
{
    return cg->pass == CG_MULTIPLY || cg->pass == CG_UPDATE;
}

/* What the terms are added to. */
SHARED_CODE double *cg_own_sum(const cg_task_t *cg)
{
    return cg->pass == CG_MULTIPLY ? &cg->scalars->own_pq : &cg->scalars->own_rr;
}

#endif
