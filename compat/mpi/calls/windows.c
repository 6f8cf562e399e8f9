/* Making and freeing windows, attaching memory, and asking where a window is. */
#include "calls/counts.h"
#include "rma/gpu_window.h"
#include "rma/posts.h"

#define WITHOUT_WEIR " unless MPI_Init has started Weir on all ranks of the window, in one job"

static bool can_have_gpu_memory(const comm_t *comm)
{
    return comm && comm_is_all_layered(comm) && comm_world->weir;
}

static int free_window(MPI_Win *win)
{
    window_t *window = window_of(*win);
    return window ? window_free(window, win) : PMPI_Win_free(win);
}

int CALL(Win_create)(void *base, MPI_Aint size, displacement_t unit, MPI_Info info, MPI_Comm comm,
                     MPI_Win *win)
{
    const comm_t *own = comm_of(comm);
    view_t view = {0};
    if (own) { /* Weir's window will report an error, and on all ranks */
        view_open(__func__, base, size, MPI_BYTE, &view);
        view_close(&view);
    }
    const bool is_on_gpu = view.memory.kind == WEIR_MEMORY_DEVICE;
    int has_gpu_memory = is_on_gpu;
    if (own && comm_is_all_layered(own))
        TRY(PMPI_Allreduce(MPI_IN_PLACE, &has_gpu_memory, 1, MPI_INT, MPI_LOR, comm));
    if (has_gpu_memory && !can_have_gpu_memory(own))
        return error_raise(__func__, comm, error_of_refusal(__func__, WITHOUT_WEIR));
    TRY(REAL(Win_create)(is_on_gpu ? gpu_window_decoy : base, is_on_gpu ? DECOY_BYTES : size, unit,
                         info, comm, win));
    posts_adopt(*win, own);
    const int error = has_gpu_memory ? gpu_window_create(*win, comm, &view, unit) : MPI_SUCCESS;
    if (error != MPI_SUCCESS)
        free_window(win);
    return error_raise(__func__, comm, error);
}

int CALL(Win_allocate)(MPI_Aint size, displacement_t unit, MPI_Info info, MPI_Comm comm, void *base,
                       MPI_Win *win)
{
    TRY(REAL(Win_allocate)(size, unit, info, comm, base, win));
    posts_adopt(*win, comm_of(comm));
    return MPI_SUCCESS;
}

int CALL(Win_allocate_shared)(MPI_Aint size, displacement_t unit, MPI_Info info, MPI_Comm comm,
                              void *base, MPI_Win *win)
{
    TRY(REAL(Win_allocate_shared)(size, unit, info, comm, base, win));
    posts_adopt(*win, comm_of(comm));
    return MPI_SUCCESS;
}

/* MPI 4.1 allows this on any window, and an empty range for memory that the CPU cannot reach. */
int CALL(Win_shared_query)(MPI_Win win, int rank, MPI_Aint *size, displacement_t *unit, void *base)
{
    const gpu_window_t *gpu = gpu_window_of(win);
    TRY(REAL(Win_shared_query)(win, rank, size, unit, base));
    if (gpu && gpu->extents && (rank < 0 || rank >= gpu->size || gpu->extents[rank].bytes)) {
        *size = 0;
        *(void **)base = NULL;
    }
    return MPI_SUCCESS;
}

#ifndef LARGE_COUNTS
/* Attaching is local, so the ranks prepare for GPU memory now. Without that they lack only it. */
int MPI_Win_create_dynamic(MPI_Info info, MPI_Comm comm, MPI_Win *win)
{
    TRY(PMPI_Win_create_dynamic(info, comm, win));
    const comm_t *own = comm_of(comm);
    posts_adopt(*win, own);
    if (can_have_gpu_memory(own) && gpu_window_create_dynamic(*win, own) != MPI_SUCCESS)
        weir_log(WEIR_LOG_INFO, "a dynamic window takes no GPU memory: %s", weir_last_error());
    return MPI_SUCCESS;
}

int MPI_Win_attach(MPI_Win win, void *base, MPI_Aint size)
{
    if (!layer.is_on || !view_is_out_of_reach(base, size, MPI_BYTE))
        return PMPI_Win_attach(win, base, size);
    gpu_window_t *gpu = gpu_window_of(win);
    if (!gpu || gpu->extents)
        return window_raise(__func__, win, error_of_refusal(__func__, WITHOUT_WEIR));
    view_t view;
    const int error = view_open(__func__, base, size, MPI_BYTE, &view);
    view_close(&view);
    return window_raise(__func__, win, error == MPI_SUCCESS ? regions_attach(gpu, &view) : error);
}

int MPI_Win_detach(MPI_Win win, const void *base)
{
    gpu_window_t *gpu = gpu_window_of(win);
    bool is_on_gpu = false;
    if (gpu && !gpu->extents && gpu->has_memory)
        TRY(window_raise(__func__, win, regions_detach(gpu, base, &is_on_gpu)));
    return is_on_gpu ? MPI_SUCCESS : PMPI_Win_detach(win, base);
}

int MPI_Win_get_attr(MPI_Win win, int key, void *value, int *flag)
{
    gpu_window_t *gpu = gpu_window_of(win);
    TRY(PMPI_Win_get_attr(win, key, value, flag));
    if (gpu && gpu->base && key == MPI_WIN_BASE)
        *(void **)value = gpu->base;
    if (gpu && gpu->base && key == MPI_WIN_SIZE)
        *(MPI_Aint **)value = &gpu->bytes;
    return MPI_SUCCESS;
}

/* An attribute's callback may free the memory, so the peers unmap that first. */
int MPI_Win_free(MPI_Win *win)
{
    gpu_window_t *gpu = win ? gpu_window_of(*win) : NULL;
    if (gpu && gpu->extents)
        TRY(window_raise(__func__, *win,
                         epoch_is_open(gpu) ? fail(MPI_ERR_RMA_SYNC, "an epoch is still open")
                                            : gpu_window_close(gpu)));
    TRY(win ? free_window(win) : PMPI_Win_free(win));
    if (gpu && !spare_keep(gpu))
        gpu_window_destroy(gpu);
    return MPI_SUCCESS;
}
#endif
