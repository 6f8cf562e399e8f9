/* The calls that synchronise a window. The MPI makes each. Weir's accesses are completed before it,
 * and staged results are stored after it. */
#include "progress.h"
#include "rma/gpu_window.h"
#include "rma/posts.h"

typedef struct {
    const char *name;
    MPI_Win win;
    window_t *window;
    gpu_window_t *gpu;
    int rank;
    uint64_t staged_count; /* other threads may stage more meanwhile */
    int error;
} sync_t;

static sync_t begin(const char *name, MPI_Win win, int rank, bool at_target)
{
    sync_t sync = {.name = name, .win = win, .window = window_of(win), .rank = rank};
    if (!sync.window)
        return sync;
    sync.gpu = sync.window->gpu;
    sync.staged_count = sync.window->staged_count;
    if (sync.gpu)
        sync.error = transfer_complete(sync.gpu, rank, at_target);
    return sync;
}

static void keep_error(sync_t *sync, int error)
{
    if (sync->error == MPI_SUCCESS)
        sync->error = error;
}

static void store(sync_t *sync)
{
    if (sync->window)
        keep_error(sync, window_finish(sync->window, sync->rank, sync->staged_count));
}

static int end(sync_t *sync, int result)
{
    TRY(result);
    store(sync);
    return window_raise(sync->name, sync->win, sync->error);
}

/* Fences --------------------------------------------------------------------------------------- */

/* With MPI_MODE_NOPRECEDE a rank might leave before it learns that another has attached memory. */
int MPI_Win_fence(int assertion, MPI_Win win)
{
    sync_t sync = begin(__func__, win, ALL_RANKS, true);
    const bool is_dynamic = sync.gpu && !sync.gpu->extents;
    TRY(PMPI_Win_fence(is_dynamic ? assertion & ~MPI_MODE_NOPRECEDE : assertion, win));
    store(&sync);
    if (sync.gpu)
        keep_error(&sync, epoch_fence(sync.gpu, assertion));
    return window_raise(__func__, win, sync.error);
}

/* Post, start and complete --------------------------------------------------------------------- */

int MPI_Win_post(MPI_Group group, int assertion, MPI_Win win)
{
    gpu_window_t *gpu = gpu_window_of(win);
    TRY(posts_send(group, assertion, win));
    return gpu ? window_raise(__func__, win, epoch_post(gpu, group)) : MPI_SUCCESS;
}

int MPI_Win_start(MPI_Group group, int assertion, MPI_Win win)
{
    gpu_window_t *gpu = gpu_window_of(win);
    TRY(posts_await(group, assertion, win));
    return gpu ? window_raise(__func__, win, epoch_start(gpu, group, assertion)) : MPI_SUCCESS;
}

int MPI_Win_complete(MPI_Win win)
{
    sync_t sync = begin(__func__, win, ALL_RANKS, true);
    const int result = PMPI_Win_complete(win);
    if (sync.gpu && result == MPI_SUCCESS)
        epoch_complete(sync.gpu);
    return end(&sync, result);
}

/* Locks ---------------------------------------------------------------------------------------- */

static int locked(MPI_Win win, int rank, int assertion, int result)
{
    gpu_window_t *gpu = gpu_window_of(win);
    if (gpu && result == MPI_SUCCESS)
        epoch_lock(gpu, rank, assertion);
    return result;
}

int MPI_Win_lock(int type, int rank, int assertion, MPI_Win win)
{
    return locked(win, rank, assertion, PMPI_Win_lock(type, rank, assertion, win));
}

int MPI_Win_lock_all(int assertion, MPI_Win win)
{
    return locked(win, ALL_RANKS, assertion, PMPI_Win_lock_all(assertion, win));
}

static int unlocked(sync_t *sync, int result)
{
    if (sync->gpu && result == MPI_SUCCESS)
        epoch_unlock(sync->gpu, sync->rank);
    return end(sync, result);
}

int MPI_Win_unlock(int rank, MPI_Win win)
{
    sync_t sync = begin(__func__, win, rank, true);
    return unlocked(&sync, PMPI_Win_unlock(rank, win));
}

int MPI_Win_unlock_all(MPI_Win win)
{
    sync_t sync = begin(__func__, win, ALL_RANKS, true);
    return unlocked(&sync, PMPI_Win_unlock_all(win));
}

int MPI_Win_flush(int rank, MPI_Win win)
{
    sync_t sync = begin(__func__, win, rank, true);
    return end(&sync, PMPI_Win_flush(rank, win));
}

int MPI_Win_flush_all(MPI_Win win)
{
    sync_t sync = begin(__func__, win, ALL_RANKS, true);
    return end(&sync, PMPI_Win_flush_all(win));
}

int MPI_Win_flush_local(int rank, MPI_Win win)
{
    sync_t sync = begin(__func__, win, rank, false);
    return end(&sync, PMPI_Win_flush_local(rank, win));
}

int MPI_Win_flush_local_all(MPI_Win win)
{
    sync_t sync = begin(__func__, win, ALL_RANKS, false);
    return end(&sync, PMPI_Win_flush_local_all(win));
}

/* A program may call only this while it waits for a peer's access. */
int MPI_Win_sync(MPI_Win win)
{
    const gpu_window_t *gpu = gpu_window_of(win);
    if (gpu && gpu_window_is_used(gpu)) {
        weir_ext_poll();
        progress_poke_mpi();
    }
    return PMPI_Win_sync(win);
}
