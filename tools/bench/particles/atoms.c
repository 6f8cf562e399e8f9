#include "atoms.h"

#include "complain.h"
#include "fatal.h"
#include "gpu/kernels.h"

#include <stdlib.h>

atoms_t *atoms_create(const group_t *group, const buffer_t *ghosts, const buffer_t *ghost_forces)
{
    size_t list_bytes = ghosts->bytes / ATOM_BYTES * sizeof(int);
    atoms_t *atoms = must_allocate(sizeof *atoms);
    *atoms = (atoms_t){.group = group,
                       .heap = ghosts->heap,
                       .own = ghosts->heap->allocate(sizeof(particles_t) + list_bytes),
                       .mirror = must_allocate(sizeof(particles_t))};
    for (particle_pass_t pass = 0; pass < PARTICLES_PASS_COUNT; pass++)
        atoms->tasks[pass] = (particle_task_t){.pass = pass,
                                               .rank = group->rank,
                                               .own = atoms->own,
                                               .border = (int *)(atoms->own + 1),
                                               .in = (const double *)ghosts->start};
    atoms->tasks[PARTICLES_FORCE].out = (double *)ghost_forces->start;
    /* A graph's capture runs a step before the first batch. */
    atoms_renew(atoms, 0);
    return atoms;
}

void atoms_destroy(atoms_t *atoms)
{
    atoms->heap->release(atoms->own);
    free(atoms->mirror);
    free(atoms);
}

void atoms_run_on_cpu(void *task)
{
    const particle_task_t copy = *(const particle_task_t *)task;
    for (int i = 0; i < MOST_BORDER_ATOMS; i++)
        particles_run(&copy, i);
}

void atoms_run(const atoms_t *atoms, const particle_task_t *task)
{
    if (atoms->group->gpu)
        launch_particles(task, atoms->group->gpu);
    else
        atoms_run_on_cpu((void *)task);
}

static double position(const atoms_t *atoms, int atom, int axis)
{
    return (double)(1 +
                    (atoms->batch + (uint64_t)(atoms->group->rank + atom * AXES + axis)) % 65521);
}

void atoms_renew(atoms_t *atoms, uint64_t batch)
{
    atoms->batch = batch;
    memset(atoms->mirror, 0, sizeof *atoms->mirror);
    for (int atom = 0; atom < ATOMS; atom++)
        for (int axis = 0; axis < AXES; axis++)
            atoms->mirror->x[atom][axis] = position(atoms, atom, axis);
    heap_copy(atoms->heap, atoms->own, atoms->mirror, sizeof(particles_t), atoms->group->gpu);
}

bool atoms_are_right(const atoms_t *atoms, long steps, const char *mode)
{
    const group_t *group = atoms->group;
    int times_sent[ATOMS] = {0};
    for (unsigned step = 0; step < steps; step++)
        for (int i = particles_on_border(group->rank, step); i-- > 0;)
            times_sent[particles_border_atom(step, i)]++;
    heap_copy(atoms->heap, atoms->mirror, atoms->own, sizeof(particles_t), group->gpu);
    int next_rank = (group->rank + 1) % group->size;
    for (int atom = 0; atom < ATOMS; atom++)
        for (int axis = 0; axis < AXES; axis++) {
            double force = atoms->mirror->force[atom][axis];
            double expected =
                times_sent[atom] * particles_force(next_rank, position(atoms, atom, axis));
            if (force == expected)
                continue;
            complain("particles, %s: wrong force on rank %d after %ld steps: atom %d has %.17g, "
                     "not %.17g",
                     mode, group->job->rank, steps, atom, force, expected);
            return false;
        }
    return true;
}
