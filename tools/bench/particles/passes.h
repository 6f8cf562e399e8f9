/* The passes of a particle step. A kernel and the CPU run this same text, for each border atom. */
#ifndef BENCH_PARTICLES_PASSES_H
#define BENCH_PARTICLES_PASSES_H

#include "gpu/shared_code.h"

#include <stddef.h>

enum { ATOMS = 1 << 14, AXES = 3, ATOM_BYTES = AXES * sizeof(double) };
enum { FEWEST_BORDER_ATOMS = 1000, MOST_BORDER_ATOMS = 2000 };

/* The last is for exchanges by hand, as a reverse plan does its work. */
typedef enum {
    PARTICLES_LIST,
    PARTICLES_FORCE,
    PARTICLES_ADD,
    PARTICLES_PASS_COUNT
} particle_pass_t;

/* A rank's own atoms. The step lies with them, so that a graph can replay it. */
typedef struct {
    double x[ATOMS][AXES];
    double force[ATOMS][AXES];
    int border_count;
    int ghost_count;
    unsigned step;
} particles_t;

typedef struct {
    particle_pass_t pass;
    int rank;
    particles_t *own;
    int *border;
    const double *in; /* the ghosts, or the forces that have come back */
    double *out;      /* their forces, or if not NULL the border atoms' positions */
    size_t *count;    /* if not NULL, gets that of the border atoms */
    int ghost_count;  /* if not 0, the CPU passes it here */
} particle_task_t;

SHARED_CODE int particles_on_border(int rank, unsigned step)
{
    return FEWEST_BORDER_ATOMS +
           (int)((step * 389 + rank * 211U) % (MOST_BORDER_ATOMS - FEWEST_BORDER_ATOMS + 1));
}

/* An odd stride names no atom twice. */
SHARED_CODE int particles_border_atom(unsigned step, int i)
{
    return (int)((step * 101 + i * 7919U) % ATOMS);
}

/* Small and whole, so that sums are exact. */
SHARED_CODE double particles_force(int rank, double x)
{
    return x + rank;
}

SHARED_CODE void particles_list(const particle_task_t *task, int i)
{
    particles_t *own = task->own;
    const int count = particles_on_border(task->rank, own->step);
    if (i >= count)
        return;
    const int atom = task->border[i] = particles_border_atom(own->step, i);
    for (int axis = 0; task->out && axis < AXES; axis++)
        task->out[i * AXES + axis] = own->x[atom][axis];
    if (i == 0)
        own->border_count = count;
    if (i == 0 && task->count)
        *task->count = count;
}

SHARED_CODE void particles_compute(const particle_task_t *task, int i)
{
    const int count = task->ghost_count ? task->ghost_count : task->own->ghost_count;
    for (int axis = 0; i < count && axis < AXES; axis++)
        task->out[i * AXES + axis] = particles_force(task->rank, task->in[i * AXES + axis]);
    if (i == 0)
        task->own->step++;
}

SHARED_CODE void particles_add(const particle_task_t *task, int i)
{
    particles_t *own = task->own;
    for (int axis = 0; i < own->border_count && axis < AXES; axis++)
        own->force[task->border[i]][axis] += task->in[i * AXES + axis];
}

SHARED_CODE void particles_run(const particle_task_t *task, int i)
{
    if (task->pass == PARTICLES_LIST)
        particles_list(task, i);
    else if (task->pass == PARTICLES_FORCE)
        particles_compute(task, i);
    else
        particles_add(task, i);
}

#endif
