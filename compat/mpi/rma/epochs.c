/*
 * When an origin may touch a target's GPU memory. The MPI's calls that open an epoch may return
 * before that, and leave the wait to its own accesses. So an epoch's first access to each target
 * waits here.
 */
#include "rma/gpu_window.h"

#include <stdlib.h>

/* The barrier follows the storing of staged results, which may lie in the window. All ranks know by
 * now of memory that was attached before this fence, and ignore what has been attached since. */
int epoch_fence(gpu_window_t *gpu, int assertion)
{
    gpu->is_fenced = !(assertion & MPI_MODE_NOSUCCEED);
    if (++gpu->fences <= __atomic_load_n(&gpu->control->first_fences, __ATOMIC_ACQUIRE))
        return MPI_SUCCESS;
    return error_class_of(weir_ext_meet_before(gpu->comm, "MPI_Win_fence"));
}

int epoch_post(gpu_window_t *gpu, MPI_Group group)
{
    int *ranks = NULL;
    int count = 0;
    const int error = window_translate(gpu->group, group, &ranks, &count);
    for (int i = 0; i < count; i++)
        __atomic_fetch_add(&gpu->control->ranks[ranks[i]].posts, 1, __ATOMIC_SEQ_CST);
    free(ranks);
    return error;
}

int epoch_start(gpu_window_t *gpu, MPI_Group group, int assertion)
{
    int *ranks = NULL;
    int count = 0;
    const int error = window_translate(gpu->group, group, &ranks, &count);
    free(gpu->started);
    gpu->started = ranks;
    gpu->started_count = count;
    gpu->is_fenced = false;
    for (int i = 0; i < count; i++) {
        peer_t *peer = &gpu->peers[ranks[i]];
        peer->starts++;
        peer->epoch = assertion & MPI_MODE_NOCHECK ? EPOCH_OPEN : EPOCH_AWAITS_POST;
    }
    return error;
}

void epoch_complete(gpu_window_t *gpu)
{
    while (gpu->started_count)
        gpu->peers[gpu->started[--gpu->started_count]].epoch = EPOCH_CLOSED;
}

static void set_epochs(gpu_window_t *gpu, int rank, epoch_t epoch)
{
    if (rank >= 0 && rank < gpu->size)
        gpu->peers[rank].epoch = epoch;
    for (int i = 0; rank == ALL_RANKS && i < gpu->size; i++)
        atomic_store_explicit(&gpu->peers[i].epoch, epoch, memory_order_relaxed);
}

void epoch_lock(gpu_window_t *gpu, int rank, int assertion)
{
    set_epochs(gpu, rank, assertion & MPI_MODE_NOCHECK ? EPOCH_OPEN : EPOCH_AWAITS_LOCK);
}

void epoch_unlock(gpu_window_t *gpu, int rank)
{
    set_epochs(gpu, rank, EPOCH_CLOSED);
}

static int await_lock(gpu_window_t *gpu, int rank)
{
    char byte = 0;
    TRY(control_check(
        PMPI_Get(&byte, 1, MPI_BYTE, rank, regions_decoy(gpu, rank), 1, MPI_BYTE, gpu->mpi)));
    return control_check(PMPI_Win_flush(rank, gpu->mpi));
}

int epoch_admit(gpu_window_t *gpu, int rank)
{
    peer_t *peer = &gpu->peers[rank];
    const epoch_t epoch = peer->epoch;
    if (epoch == EPOCH_OPEN || (epoch == EPOCH_CLOSED && gpu->is_fenced))
        return MPI_SUCCESS;
    if (epoch == EPOCH_CLOSED)
        return fail(MPI_ERR_RMA_SYNC, "no fence, start or lock has opened an epoch to rank %d",
                    rank);
    TRY(epoch == EPOCH_AWAITS_LOCK
            ? await_lock(gpu, rank)
            : control_await(gpu, rank, &gpu->control->ranks[gpu->rank].posts, peer->starts));
    peer->epoch = EPOCH_OPEN;
    return MPI_SUCCESS;
}

bool epoch_is_open(const gpu_window_t *gpu)
{
    for (int i = 0; i < gpu->size; i++)
        if (gpu->peers[i].epoch != EPOCH_CLOSED)
            return true;
    return false;
}
