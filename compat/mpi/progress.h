/*
 * How Weir and the MPI advance each other, and which threads may call the MPI.
 *
 * A thread that waits in Weir pokes the MPI. One that waits in Open MPI polls Weir, from a hook in
 * the MPI's progress loop. MPICH has no such hook, so there Weir's progress thread stands in.
 */
#ifndef WEIR_MPI_PROGRESS_H
#define WEIR_MPI_PROGRESS_H

#include "layer.h"

/* Before MPI_Init: the level to ask the MPI for. */
int progress_choose_level(int required, bool is_layer_wanted);

/* Collective. Makes Weir's communicator of all ranks. */
weir_status_t progress_start(weir_comm_t **world);
void progress_stop(void);

/* Lets the MPI advance its own requests. */
void progress_poke_mpi(void);

/* Whether Weir's threads call the MPI, on any rank. */
bool progress_has_threads_in_mpi(void);

/* Whether they could come to run `op` if the MPI had it to do. */
bool progress_must_confine(MPI_Op op);

/* MPI_Wait, for a reduction that it has all the same. */
int progress_wait_under_ban(MPI_Request *request, MPI_Status *status);

#endif
