#include "net/mpi_requests.h"

#include "base/thread.h"
#include "net/net.h"

bool weir_mpi_may_advance(void)
{
    return !weir_net_has_ban || !weir_thread_is_own();
}

/* MPI_Testany makes no progress if it finds a complete request, so it is given one as the last. */
static int test_without_progress(MPI_Request *request, int *done, MPI_Status *status)
{
    MPI_Request pair[] = {*request, MPI_REQUEST_NULL};
    int index = MPI_UNDEFINED;
    PMPI_Irecv(NULL, 0, MPI_BYTE, MPI_PROC_NULL, 0, MPI_COMM_WORLD, &pair[1]);
    const int result = PMPI_Testany(2, pair, &index, &(int){0}, status);
    if (pair[1] != MPI_REQUEST_NULL)
        PMPI_Wait(&pair[1], MPI_STATUS_IGNORE);
    *request = pair[0];
    *done = pair[0] == MPI_REQUEST_NULL;
    return result;
}

/* MPICH's MPI_Test runs a round of progress even for a request that is complete, and over TCP that
 * takes system calls. */
int weir_mpi_test(MPI_Request *request, int *done, MPI_Status *status)
{
    if (!weir_mpi_may_advance())
        return test_without_progress(request, done, status);
#ifdef OPEN_MPI
    return PMPI_Test(request, done, status);
#else
    const int result = PMPI_Request_get_status(*request, done, MPI_STATUS_IGNORE);
    return *done ? PMPI_Wait(request, status) : result;
#endif
}

int weir_mpi_test_some(int count, MPI_Request *requests, int *done, int *indices,
                       MPI_Status *statuses)
{
    if (weir_mpi_may_advance())
        return PMPI_Testsome(count, requests, done, indices, statuses);
    bool has_failed = false;
    *done = 0;
    for (int i = 0; i < count; i++) {
        int is_done = 0;
        const int result = test_without_progress(&requests[i], &is_done, &statuses[*done]);
        has_failed |= result != MPI_SUCCESS;
        statuses[*done].MPI_ERROR = result;
        if (is_done)
            indices[(*done)++] = i;
    }
    return has_failed ? MPI_ERR_IN_STATUS : MPI_SUCCESS;
}
