/*
 * Tests of the MPI transport's requests. The MPI's progress also runs what the program has left
 * with it. So under a ban (progress/progress.h), Weir's threads only look for requests that are
 * complete, and rely on a call of the program's for the progress.
 */
#ifndef WEIR_NET_MPI_REQUESTS_H
#define WEIR_NET_MPI_REQUESTS_H

#include <mpi.h>
#include <stdbool.h>

/* Whether this thread may have the MPI make progress. */
bool weir_mpi_may_advance(void);

/* As MPI_Test and MPI_Testsome. */
int weir_mpi_test(MPI_Request *request, int *done, MPI_Status *status);
int weir_mpi_test_some(int count, MPI_Request *requests, int *done, int *indices,
                       MPI_Status *statuses);

#endif
