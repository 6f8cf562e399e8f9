/* A particle step: the border atoms go to the next rank as ghosts, and their forces come back. */
#ifndef BENCH_PARTICLES_STEPS_H
#define BENCH_PARTICLES_STEPS_H

#include "modes/mode.h"

extern const method_t particles_by_plans, particles_by_mpi, particles_by_staging;

#endif
