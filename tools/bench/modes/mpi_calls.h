/* MPI's part of a step, a halo, a face or a collective, on GPU memory or on a copy. */
#ifndef BENCH_MPI_CALLS_H
#define BENCH_MPI_CALLS_H

#include "mode.h"

/* The counts and offsets of the collectives that take them. */
void mpi_prepare_tables(trial_t *trial);

void mpi_operate(const trial_t *trial, const buffer_t *out, const buffer_t *in);

/* Copies or packs all that is sent, waits for that, operates, and copies or unpacks the result. */
void mpi_operate_on_copies(trial_t *trial);

#endif
