/*
 * Preparing a dynamic window for GPU memory takes several times as long as the MPI's own window. So
 * if one that has all ranks is freed without having had any, that part is kept for the next.
 */
#include "rma/gpu_window.h"

/* Threads may make and free windows at once, so the ranks vote on each change. */
static gpu_window_t *spare;
static bool is_contested;
static _Atomic int64_t last_id; /* on rank 0 */

static bool begin_contest(bool needs_spare)
{
    layer_lock();
    const bool may = !is_contested && (spare != NULL) == needs_spare;
    is_contested |= may;
    layer_unlock();
    return may;
}

static void end_contest(gpu_window_t *kept)
{
    layer_lock();
    spare = kept;
    is_contested = false;
    layer_unlock();
}

gpu_window_t *spare_take(const comm_t *comm, bool is_ready, int64_t *id)
{
    *id = 0;
    if (!comm->weir || !weir_ext_comm_is_like_world(comm->weir))
        return NULL;
    gpu_window_t *offered = is_ready && begin_contest(true) ? spare : NULL;
    const int64_t own = offered ? offered->spare_id : 0;
    int64_t highest[] = {own, -own, comm->rank ? 0 : ++last_id};
    const bool is_agreed = PMPI_Allreduce(MPI_IN_PLACE, highest, WEIR_COUNT_OF(highest),
                                          MPI_INT64_T, MPI_MAX, comm->mpi) == MPI_SUCCESS &&
                           highest[0] == -highest[1];
    if (offered)
        end_contest(is_agreed ? NULL : offered);
    *id = highest[2];
    return is_agreed ? offered : NULL;
}

bool spare_keep(gpu_window_t *gpu)
{
    if (!gpu->spare_id)
        return false;
    const bool offers = !gpu->has_memory && !epoch_is_open(gpu) && begin_contest(false);
    const bool is_agreed =
        weir_ext_comm_agree(gpu->comm, offers ? WEIR_OK : WEIR_ERR_STATE) == WEIR_OK;
    if (is_agreed) {
        gpu->mpi = MPI_WIN_NULL;
        gpu->is_fenced = false;
    }
    if (offers)
        end_contest(is_agreed ? gpu : NULL);
    return is_agreed;
}
