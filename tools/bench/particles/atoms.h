/* The atoms of the benchmark particles, and the check of their forces. */
#ifndef BENCH_PARTICLES_ATOMS_H
#define BENCH_PARTICLES_ATOMS_H

#include "buffer.h"
#include "group.h"
#include "passes.h"

typedef struct {
    const group_t *group;
    const heap_t *heap;
    particles_t *own;    /* on that heap, and followed by the list of border atoms */
    particles_t *mirror; /* on the host */
    particle_task_t tasks[PARTICLES_PASS_COUNT];
    uint64_t batch;
} atoms_t;

/* Their memory is of the same kind as the ghosts'. */
atoms_t *atoms_create(const group_t *group, const buffer_t *ghosts, const buffer_t *ghost_forces);
void atoms_destroy(atoms_t *atoms);

/* On the GPU it only enqueues. */
void atoms_run(const atoms_t *atoms, const particle_task_t *task);

/* The CPU's kernel, for a particle_task_t. */
void atoms_run_on_cpu(void *task);

/* Gives them new positions and no forces. */
void atoms_renew(atoms_t *atoms, uint64_t batch);

/* Whether each has the forces of all the steps. If not, says where they differ. */
bool atoms_are_right(const atoms_t *atoms, long steps, const char *mode);

#endif
