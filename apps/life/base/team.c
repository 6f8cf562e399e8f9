#include "team.h"

#include "complain.h"

void team_open(team_t *team, MPI_Comm mpi)
{
    team->mpi = mpi;
    MPI_Comm_rank(mpi, &team->rank);
    MPI_Comm_size(mpi, &team->size);
    MPI_Comm_split_type(mpi, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &team->node);
    MPI_Comm_rank(team->node, &team->node_rank);
    weir_options_t options = {.size = sizeof options, .name = "life"};
    must_weir(weir_comm_create(mpi, &options, &team->weir));
}

void team_close(team_t *team)
{
    must_weir(weir_comm_destroy(team->weir));
    MPI_Comm_free(&team->node);
}

int64_t team_reduce(const team_t *team, int64_t value, MPI_Op op)
{
    int64_t result = 0;
    MPI_Allreduce(&value, &result, 1, MPI_INT64_T, op, team->mpi);
    return result;
}

bool team_agrees(const team_t *team, bool succeeded)
{
    int64_t first_failed = team_reduce(team, succeeded ? team->size : team->rank, MPI_MIN);
    if (first_failed == team->rank && team->rank == 0)
        complain("%s", error_text());
    else if (first_failed == team->rank)
        complain("rank %d: %s", team->rank, error_text());
    return succeeded && first_failed == team->size;
}
