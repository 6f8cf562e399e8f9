/* Making and freeing the part of a window that has GPU memory. */
#include "rma/gpu_window.h"

#include <stdlib.h>

/* A page of its own, as Open MPI merges attached ranges that share one. */
_Alignas(DECOY_BYTES) char gpu_window_decoy[DECOY_BYTES];

static weir_link_t gpu_windows; /* the oldest first */

static int allocate_lists(gpu_window_t *gpu, bool is_dynamic)
{
    gpu->peers = calloc((size_t)gpu->size, sizeof *gpu->peers);
    gpu->extents = is_dynamic ? NULL : calloc((size_t)gpu->size, sizeof *gpu->extents);
    return gpu->peers && (is_dynamic || gpu->extents) ? MPI_SUCCESS : fail_memory("a window");
}

static int expose(gpu_window_t *gpu, MPI_Comm comm, const view_t *view, MPI_Aint unit)
{
    extent_t own = {0};
    if (view->memory.kind == WEIR_MEMORY_DEVICE) {
        own = (extent_t){(int64_t)view->bytes, unit, (int64_t)(view->base % sizeof(uint64_t))};
        gpu->base = (void *)view->base;
        gpu->bytes = own.bytes;
        gpu->memory = view->memory;
        gpu->has_memory = gpu->has_live_memory = true;
    }
    TRY(control_check(
        PMPI_Allgather(&own, sizeof own, MPI_BYTE, gpu->extents, sizeof own, MPI_BYTE, comm)));
    return error_class_of(weir_window_create((void *)((uintptr_t)gpu->base - own.skew),
                                             (size_t)(own.bytes + own.skew), gpu->comm,
                                             &gpu->weir));
}

/* Making Weir's window is also the barrier after which the control window may be used. */
static int open_windows(gpu_window_t *gpu, MPI_Comm comm, const view_t *view, MPI_Aint unit)
{
    gpu->spans_nodes = weir_ext_comm_spans_nodes(gpu->comm);
    PMPI_Comm_group(comm, &gpu->group);
    TRY(control_create(gpu, comm));
    return view ? expose(gpu, comm, view, unit)
                : error_class_of(weir_ext_window_create_dynamic(gpu->comm, &gpu->weir));
}

/* The window has a communicator of its own, since the program's may be freed or used meanwhile. */
int gpu_window_create(MPI_Win mpi, MPI_Comm comm, const view_t *view, MPI_Aint unit)
{
    weir_comm_t *own_comm = NULL;
    window_t *window = NULL;
    TRY(error_class_of(weir_ext_comm_derive(comm_world->weir, comm, &own_comm)));
    gpu_window_t *gpu = calloc(1, sizeof *gpu);
    int error = gpu ? window_find_or_add(mpi, &window) : fail_memory("a window");
    if (gpu) {
        *gpu = (gpu_window_t){.mpi = mpi,
                              .control_win = MPI_WIN_NULL,
                              .group = MPI_GROUP_NULL,
                              .comm = own_comm,
                              .mutex = PTHREAD_MUTEX_INITIALIZER};
        PMPI_Comm_rank(comm, &gpu->rank);
        PMPI_Comm_size(comm, &gpu->size);
    }
    if (error == MPI_SUCCESS)
        error = allocate_lists(gpu, !view);
    const weir_status_t agreed =
        weir_ext_comm_agree(own_comm, error == MPI_SUCCESS ? WEIR_OK : WEIR_ERR_NO_MEMORY);
    if (error == MPI_SUCCESS)
        error = agreed == WEIR_OK ? open_windows(gpu, comm, view, unit) : error_class_of(agreed);
    if (error != MPI_SUCCESS) {
        if (gpu)
            gpu_window_destroy(gpu);
        else
            weir_comm_destroy(own_comm);
        return error;
    }
    window->gpu = gpu;
    layer_lock();
    weir_list_append(&gpu_windows, &gpu->link);
    layer_unlock();
    return MPI_SUCCESS;
}

/* The record comes first, so that no rank fails alone after the vote. */
int gpu_window_create_dynamic(MPI_Win mpi, const comm_t *comm)
{
    window_t *window = NULL;
    int64_t id = 0;
    const bool has_record = window_find_or_add(mpi, &window) == MPI_SUCCESS;
    gpu_window_t *spare = spare_take(comm, has_record, &id);
    if (spare) {
        spare->mpi = mpi;
        window->gpu = spare;
        return MPI_SUCCESS;
    }
    TRY(gpu_window_create(mpi, comm->mpi, NULL, 1));
    window_of(mpi)->gpu->spare_id = id;
    return MPI_SUCCESS;
}

int gpu_window_close(gpu_window_t *gpu)
{
    weir_window_t *weir = gpu->weir;
    if (!weir)
        return MPI_SUCCESS;
    const int error = transfer_complete(gpu, ALL_RANKS, false);
    gpu->weir = NULL;
    TRY(error_class_of(weir_window_destroy(weir)));
    return error;
}

void gpu_window_destroy(gpu_window_t *gpu)
{
    layer_lock();
    weir_list_remove(&gpu->link);
    layer_unlock();
    gpu_window_close(gpu);
    control_destroy(gpu);
    weir_comm_destroy(gpu->comm);
    if (gpu->group != MPI_GROUP_NULL)
        PMPI_Group_free(&gpu->group);
    for (int i = 0; gpu->peers && i < gpu->size; i++)
        free(gpu->peers[i].table);
    free(gpu->peers);
    free(gpu->extents);
    free(gpu->started);
    free(gpu);
}

/* MPICH may abort if a control window is left. The order of their making suits all ranks. */
void gpu_windows_stop(void)
{
    weir_list_for_each (link, &gpu_windows) {
        gpu_window_t *gpu = weir_container_of(link, gpu_window_t, link);
        if (gpu->mpi != MPI_WIN_NULL)
            window_of(gpu->mpi)->gpu = NULL;
        gpu_window_destroy(gpu);
    }
}
