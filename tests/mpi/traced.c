/* A program for tool.c, which wraps only some of its calls. The argument is a file to write. */
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    int rank = 0;
    int got = -1;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Status status;
    MPI_File file = MPI_FILE_NULL;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Irecv(&got, 1, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD, &request);
    PMPI_Send(&rank, 1, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD);
    MPI_Waitall(1, &request, &status);
    printf("rank %d got %d\n", rank, got);
    MPI_File_open(MPI_COMM_WORLD, argv[1], MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
    MPI_File_write_at(file, rank, &"ab"[rank], 1, MPI_CHAR, &status);
    MPI_File_write_at_all(file, 2 + rank, &"cd"[rank], 1, MPI_CHAR, &status);
    MPI_File_close(&file);
    return MPI_Finalize();
}
