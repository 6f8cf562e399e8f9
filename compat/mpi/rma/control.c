/* The control window, which all ranks keep locked for its life. */
#include "progress.h"
#include "rma/gpu_window.h"

#include <string.h>

int control_create(gpu_window_t *gpu, MPI_Comm comm)
{
    const size_t table = gpu->extents ? 0 : sizeof(region_table_t);
    const size_t regions = gpu->extents ? 0 : MOST_REGIONS * sizeof(region_t);
    /* Some MPIs lay the ranks' parts end to end, or misplace one that is not aligned. */
    const size_t bytes = weir_round_up(control_bytes(gpu) + table + regions, 64);
    TRY(control_check(PMPI_Win_allocate((MPI_Aint)bytes, 1, MPI_INFO_NULL, comm, &gpu->control,
                                        &gpu->control_win)));
    PMPI_Win_set_errhandler(gpu->control_win, MPI_ERRORS_RETURN);
    memset(gpu->control, 0, control_bytes(gpu) + table);
    gpu->control->first_fences = gpu->extents ? 0 : INT64_MAX;
    TRY(control_check(PMPI_Win_lock_all(MPI_MODE_NOCHECK, gpu->control_win)));
    return control_check(PMPI_Win_sync(gpu->control_win));
}

void control_destroy(gpu_window_t *gpu)
{
    if (gpu->control_win == MPI_WIN_NULL)
        return;
    PMPI_Win_unlock_all(gpu->control_win);
    PMPI_Win_free(&gpu->control_win);
}

static int fetch_and_add(const gpu_window_t *gpu, int rank, const uint64_t *words, int count,
                         const uint64_t *added, uint64_t *fetched)
{
    TRY(control_check(PMPI_Get_accumulate(added, count, MPI_UINT64_T, fetched, count, MPI_UINT64_T,
                                          rank, control_offset(gpu, words), count, MPI_UINT64_T,
                                          added ? MPI_SUM : MPI_NO_OP, gpu->control_win)));
    return control_check(PMPI_Win_flush(rank, gpu->control_win));
}

int control_await(const gpu_window_t *gpu, int rank, const uint64_t *word, uint64_t value)
{
    for (weir_backoff_t backoff = {0};; weir_backoff(&backoff)) {
        uint64_t seen = 0;
        TRY(fetch_and_add(gpu, rank, word, 1, NULL, &seen));
        if (seen >= value)
            return MPI_SUCCESS;
        weir_ext_poll();
        progress_poke_mpi();
    }
}

/* Tickets keep a rank that polls a word from starving the one that would change it. */
int control_lock(const gpu_window_t *gpu, int rank)
{
    uint64_t seen[2] = {0};
    TRY(fetch_and_add(gpu, rank, &gpu->control->tickets, 2, (const uint64_t[]){1, 0}, seen));
    return seen[1] == seen[0] ? MPI_SUCCESS
                              : control_await(gpu, rank, &gpu->control->served, seen[0]);
}

int control_unlock(const gpu_window_t *gpu, int rank, int error)
{
    uint64_t served = 0;
    const int result = fetch_and_add(gpu, rank, &gpu->control->served, 1, &(uint64_t){1}, &served);
    return error == MPI_SUCCESS ? result : error;
}
