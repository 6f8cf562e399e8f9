/*
 * What Weir needs from the MPI to start and to end: who the ranks are, and a few small collectives.
 * A call that takes a communicator is collective and blocks, unless it is only a query.
 */
#ifndef WEIR_BOOTSTRAP_BOOTSTRAP_H
#define WEIR_BOOTSTRAP_BOOTSTRAP_H

#include "base/status.h"

#include <stdbool.h>
#include <stdint.h>

/* WEIR_OK for MPI_SUCCESS, else WEIR_ERR_MPI with the MPI's text. */
weir_status_t weir_check_mpi(const char *what, int mpi_result);

/* Checks that the MPI is running, is the one that Weir was built for, and that `mpi` is usable. */
weir_status_t weir_bootstrap_check(const char *function, MPI_Comm mpi);

/* Fails if WEIR_CUDA_AWARE_MPI is set, but the MPI says that it is not CUDA-aware. */
weir_status_t weir_bootstrap_check_cuda_awareness(void);

int weir_bootstrap_rank(MPI_Comm mpi);
int weir_bootstrap_size(MPI_Comm mpi);

/* Sets *job to a number that is the same on just those ranks that share an MPI_COMM_WORLD. */
weir_status_t weir_bootstrap_number_jobs(MPI_Comm mpi, int *job);

/* The copy has MPI_ERRORS_RETURN. */
weir_status_t weir_bootstrap_dup(MPI_Comm mpi, MPI_Comm *copy);

/* The ranks of this node, as WEIR_RANKS_PER_NODE defines that. */
weir_status_t weir_bootstrap_split_node(MPI_Comm mpi, MPI_Comm *node);

/* Does nothing to MPI_COMM_NULL. */
void weir_bootstrap_free(MPI_Comm *mpi);

weir_status_t weir_bootstrap_allgather(MPI_Comm mpi, const void *own, void *all, size_t bytes);
weir_status_t weir_bootstrap_broadcast(MPI_Comm mpi, void *data, size_t bytes, int root);
weir_status_t weir_bootstrap_bitwise_or(MPI_Comm mpi, void *data, size_t bytes);
weir_status_t weir_bootstrap_maximum(MPI_Comm mpi, int64_t *values, int count);

/* weir_agree, through the MPI. */
weir_status_t weir_bootstrap_agree(MPI_Comm mpi, weir_status_t status);

typedef struct {
    bool has_begun;
    MPI_Request request;
} weir_bootstrap_barrier_t;

/* A nonblocking barrier. Zero *barrier, and call until the result is true. */
bool weir_bootstrap_test_barrier(MPI_Comm mpi, weir_bootstrap_barrier_t *barrier);

/* Has MPI_Finalize call *hook while the MPI still works. The latest hook runs first. */
weir_status_t weir_bootstrap_at_finalize(void (*const *hook)(void));

#endif
