#include "fail.h"

#include "complain.h"

#include <limits.h>
#include <stdlib.h>

void stop_on_complaint(const char *complaint)
{
    int rank = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    int first = complaint ? rank : INT_MAX;
    MPI_Allreduce(MPI_IN_PLACE, &first, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
    if (first == INT_MAX)
        return;
    if (first == rank)
        complain("%s", complaint);
    MPI_Finalize();
    exit(EXIT_FAILURE);
}
