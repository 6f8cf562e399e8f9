/* The program's error handler communicates from inside MPI_File_open, and never returns. */
#include <mpi.h>
#include <setjmp.h>
#include <stdio.h>

static jmp_buf recovery;
static int rank;

/* NOLINTNEXTLINE(readability-non-const-parameter): the MPI's type */
static void leave(MPI_File *file, int *error, ...)
{
    (void)file;
    (void)error;
    MPI_Send(&rank, 1, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD);
    longjmp(recovery, 1);
}

int main(int argc, char **argv)
{
    static int got = -1;
    static MPI_Request request;
    MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
    MPI_File file = MPI_FILE_NULL;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_File_create_errhandler(leave, &handler);
    MPI_File_set_errhandler(MPI_FILE_NULL, handler);
    MPI_Irecv(&got, 1, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD, &request);
    if (!setjmp(recovery))
        MPI_File_open(MPI_COMM_WORLD, "no/such/file", MPI_MODE_RDONLY, MPI_INFO_NULL, &file);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    printf("rank %d got %d\n", rank, got);
    return MPI_Finalize();
}
