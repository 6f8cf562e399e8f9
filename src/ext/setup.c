#include "comm/comm.h"
#include "ext/ext.h"
#include "gpu/module.h"
#include "mem/classify.h"

#include <stdio.h>
#include <unistd.h>

weir_status_t weir_ext_settings(const weir_settings_t **settings)
{
    *settings = &weir_settings;
    return weir_settings_load();
}

bool weir_ext_supports_gpus(void)
{
    return weir_program.fatbin || weir_settings.unkind;
}

/* Programs set CUDA_VISIBLE_DEVICES or fork after MPI_Init, so CUDA itself cannot be asked. */
bool weir_ext_sees_gpu(void)
{
    bool has_device = access("/dev/nvidiactl", F_OK) == 0 || access("/dev/dxg", F_OK) == 0 ||
                      access("/dev/nvgpu", F_OK) == 0;
    return weir_settings.unkind || (has_device && weir_cuda_ops());
}

weir_status_t weir_ext_comm_derive(const weir_comm_t *parent, MPI_Comm mpi, weir_comm_t **comm)
{
    return weir_comm_derive(parent->members[0].peer->group, mpi, comm);
}

bool weir_ext_comm_spans_nodes(const weir_comm_t *comm)
{
    for (int rank = 0; rank < comm->size; rank++)
        if (!comm->members[rank].peer->process)
            return true;
    return false;
}

void weir_ext_comm_rename(weir_comm_t *comm, const char *name)
{
    weir_progress_lock();
    snprintf(comm->name, sizeof comm->name, "%s", name);
    snprintf(comm->paired->name, sizeof comm->name, "%s", name);
    weir_progress_unlock();
}

void weir_ext_comm_waits_in_mpi(weir_comm_t *comm, const char *call)
{
    atomic_store_explicit(&comm->mpi_call_since, 0, memory_order_relaxed);
    atomic_store_explicit(&comm->mpi_call, call, memory_order_release);
}

weir_status_t weir_ext_meet_before(weir_comm_t *comm, const char *call)
{
    comm->paired->barrier_stands_for = call;
    weir_profile_mute(true);
    const weir_status_t status = weir_barrier(comm, WEIR_NOW);
    weir_profile_mute(false);
    comm->paired->barrier_stands_for = NULL;
    return status;
}

void weir_ext_call_while_waiting(void (*fn)(void))
{
    weir_progress_call_while_waiting(fn);
}

void weir_ext_rest_thread(void)
{
    weir_progress_lock();
    weir_progress_rest_thread();
    weir_progress_unlock();
}

/* A cudaMemcpy to a GPU may return early, yet programs send its result at once, as CUDA-aware MPIs
 * let them. */
static void make_copies_wait(const weir_memory_t *memory)
{
    static atomic_uint_fast64_t treated[256];
    atomic_uint_fast64_t *slot = &treated[memory->id % WEIR_COUNT_OF(treated)];
    if (*slot == memory->id || !weir_accelerator()->make_copies_wait)
        return;
    weir_accelerator()->make_copies_wait(memory);
    *slot = memory->id;
}

weir_status_t weir_ext_locate(const char *function, const void *buffer, size_t bytes,
                              weir_memory_t *memory)
{
    WEIR_TRY(weir_buffer_check(function, "the buffer", buffer, bytes, memory));
    if (memory->exportable)
        make_copies_wait(memory);
    return WEIR_OK;
}
