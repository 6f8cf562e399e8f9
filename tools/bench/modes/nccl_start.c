#include "nccl_start.h"

#include "nccl_library.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Collective: the reason of the lowest rank that has one, or NULL. */
static const char *first_reason(const group_t *group, const char *own)
{
    static char reason[512];
    int candidate = own ? group->rank : group->size;
    int first = 0;
    MPI_Allreduce(&candidate, &first, 1, MPI_INT, MPI_MIN, group->mpi);
    if (first == group->size)
        return NULL;
    if (own && first == group->rank)
        snprintf(reason, sizeof reason, "on rank %d, %s", group->job->rank, own);
    MPI_Bcast(reason, sizeof reason, MPI_CHAR, first, group->mpi);
    return reason;
}

/* NCCL refuses two ranks of one host on one GPU, unless the user has told it otherwise. */
static const char *sharing_obstacle(const group_t *group)
{
    const place_t *own = group_place(group, group->rank);
    bool is_allowed = getenv("NCCL_HOSTID") || getenv("NCCL_MULTI_RANK_GPU_ENABLE");
    for (int rank = 0; rank < group->size; rank++) {
        const place_t *other = group_place(group, rank);
        if (rank == group->rank || !places_share_gpu(own, other))
            continue;
        if (own->part == other->part && !is_allowed)
            return "NCCL needs a GPU for each rank of a node; WEIR_RANKS_PER_NODE=1 splits the "
                   "node";
        if (strcmp(own->gpu.mps, "no") == 0)
            return "NCCL needs MPS where ranks share a GPU";
    }
    return NULL;
}

/* Gives NCCL the nodes that WEIR_RANKS_PER_NODE gives Weir. It reads the variable only once. */
static void name_own_node(const job_t *job)
{
    const place_t *own = &job->places[job->rank];
    char name[48];
    snprintf(name, sizeof name, "weir-node-%d-%d", own->node, own->part);
    if (job->places[job->size - 1].part > 0)
        setenv("NCCL_HOSTID", name, 0);
}

/* NCCL connects its ranks in the first call, so only that shows whether it works. */
static const char *try_a_sum(const group_t *group, nccl_comm_t *comm, float *number)
{
    gpu_zero(number, sizeof *number, group->gpu);
    int result = nccl.allreduce(number, number, 1, NCCL_FLOAT, NCCL_SUM, comm, group->gpu);
    return first_reason(group, nccl_failure(result));
}

static const char *connect_ranks(const group_t *group, nccl_comm_t **comm)
{
    nccl_id_t id = {0};
    int result = group->rank == 0 ? nccl.get_id(&id) : NCCL_SUCCESS;
    const char *reason = first_reason(group, nccl_failure(result));
    if (reason)
        return reason;
    MPI_Bcast(&id, sizeof id, MPI_BYTE, 0, group->mpi);
    float *number = gpu_alloc(sizeof *number);
    result = nccl.init_rank(comm, group->size, id, group->rank);
    reason = first_reason(group, nccl_failure(result)) ?: try_a_sum(group, *comm, number);
    /* This also ends a kernel that waits for the rank that failed. */
    if (reason && result == NCCL_SUCCESS)
        nccl.abort(*comm);
    gpu_stream_sync(group->gpu);
    gpu_free(number);
    return reason;
}

const char *nccl_start(link_t *link)
{
    const group_t *group = link->group;
    nccl_comm_t *comm = NULL;
    const char *reason = first_reason(group, sharing_obstacle(group));
    if (reason)
        return reason;
    name_own_node(group->job);
    reason = first_reason(group, nccl_load()) ?: connect_ranks(group, &comm);
    link->state = comm;
    link->nccl_version = nccl.version;
    return reason;
}
