/* An MPI program with known traffic. It ends with the way that its argument names. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char out[1 << 20], in[1 << 20];

static void exchange(MPI_Comm reversed, int rank, int ranks)
{
    const int right = (rank + 1) % ranks;
    const int left = (rank + ranks - 1) % ranks;
    MPI_Request requests[2];
    MPI_Status statuses[2];
    for (int i = 0; i < 3; i++) {
        MPI_Irecv(in, sizeof in, MPI_BYTE, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &requests[0]);
        MPI_Send(out, 25 * (rank + 1), MPI_INT, right, 0, MPI_COMM_WORLD);
        MPI_Wait(&requests[0], statuses);
    }
    MPI_Recv_init(in, 70000, MPI_BYTE, left, 1, MPI_COMM_WORLD, &requests[0]);
    MPI_Send_init(out, 70000, MPI_BYTE, right, 1, MPI_COMM_WORLD, &requests[1]);
    for (int i = 0; i < 2; i++) {
        MPI_Startall(2, requests);
        MPI_Waitall(2, requests, statuses);
    }
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
    MPI_Sendrecv(out, 7, MPI_BYTE, ranks - 1 - left, 0, in, 7, MPI_BYTE, ranks - 1 - right, 0,
                 reversed, statuses);
    MPI_Send(out, 9, MPI_BYTE, MPI_PROC_NULL, 0, MPI_COMM_WORLD);
}

/* Rank 0 hangs, and the others wait for it in MPI_Finalize. */
static void hang(int rank)
{
    printf("rank %d is %d\n", rank, getpid());
    fflush(stdout);
    if (rank == 0)
        MPI_Recv(in, 1, MPI_BYTE, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv)
{
    const char *ending = argc > 1 ? argv[1] : "finalize";
    MPI_Comm reversed = MPI_COMM_NULL;
    int rank = 0;
    int ranks = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &reversed);
    exchange(reversed, rank, ranks);
    MPI_Allreduce(out, in, 10000, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    MPI_Scan(out, in, 10000, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    MPI_Exscan(out, in, 10000, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    MPI_Alltoall(out, 10, MPI_BYTE, in, 10, MPI_BYTE, reversed);
    MPI_Comm_free(&reversed);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0 && strcmp(ending, "abort") == 0)
        MPI_Abort(MPI_COMM_WORLD, 3);
    if (rank == 0 && strcmp(ending, "error") == 0)
        MPI_Send(out, 1, MPI_BYTE, ranks, 0, MPI_COMM_WORLD);
    if (rank == 0 && strcmp(ending, "exit") == 0)
        return 3;
    if (rank == 0 && strcmp(ending, "signal") == 0 && kill(getpid(), SIGTERM) == 0)
        for (;;)
            pause();
    if (strcmp(ending, "hang") == 0)
        hang(rank);
    return MPI_Finalize();
}
