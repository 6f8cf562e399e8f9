#include "bootstrap/own_mpi.h"
#include "bootstrap/thread_level.h"
#include "ext/ext.h"
#include "p2p/exchange.h"

#include <stdio.h>
#include <stdlib.h>

void weir_ext_require_own_mpi(void)
{
    if (weir_check_own_mpi() == WEIR_OK)
        return;
    fprintf(stderr, "weir: MPI_Init: %s\n", weir_last_error());
    exit(EXIT_FAILURE);
}

weir_status_t weir_ext_settings(const weir_settings_t **settings)
{
    *settings = &weir_settings;
    return weir_settings_load();
}

bool weir_ext_supports_gpus(void)
{
    return weir_device_is_supported();
}

bool weir_ext_sees_gpu(void)
{
    return weir_device_is_present();
}

weir_status_t weir_ext_prepare_staging(void)
{
    weir_progress_on_failure(weir_comm_fail_all);
    return weir_gpu_prepare();
}

void weir_ext_sync_gpus(void)
{
    weir_gpus_sync(WEIR_ALL_GPUS);
}

unsigned weir_ext_count_resets(void)
{
    return weir_gpus_count_resets();
}

weir_status_t weir_ext_comm_create_world(bool bans_threads, weir_comm_t **comm)
{
    static const weir_options_t options = {sizeof options, "MPI_COMM_WORLD"};
    WEIR_TRY(weir_bootstrap_check("MPI_Init", MPI_COMM_WORLD));
    weir_ext_count_bans(bans_threads);
    weir_net_has_one_caller = bans_threads;
    const weir_status_t status = weir_comm_make(MPI_COMM_WORLD, &options, NULL, comm);
    weir_net_has_one_caller = false;
    return status;
}

weir_status_t weir_ext_comm_derive(const weir_comm_t *parent, MPI_Comm mpi, weir_comm_t **comm)
{
    return weir_comm_make(mpi, NULL, weir_comm_peer(parent, 0)->group, comm);
}

weir_status_t weir_ext_comm_begin_copy(const weir_comm_t *parent, weir_comm_t **comm)
{
    return weir_comm_begin_copy(parent, comm);
}

uint32_t *weir_ext_comm_context(weir_comm_t *comm, int rank, int index)
{
    return &(index ? comm->paired : comm)->members[rank].context;
}

bool weir_ext_comm_end_copy(weir_comm_t *comm)
{
    return weir_comm_end_copy(comm);
}

bool weir_ext_comm_spans_nodes(const weir_comm_t *comm)
{
    for (int rank = 0; rank < comm->size; rank++)
        if (!weir_peer_is_local(weir_comm_peer(comm, rank)))
            return true;
    return false;
}

bool weir_ext_comm_is_like_world(const weir_comm_t *comm)
{
    for (int rank = 0; rank < comm->size; rank++)
        if (comm->members[rank].world_rank != rank)
            return false;
    return comm->size == weir_bootstrap_size(MPI_COMM_WORLD);
}

weir_status_t weir_ext_comm_agree(weir_comm_t *comm, weir_status_t status)
{
    return weir_comm_agree(comm->paired, status);
}

void weir_ext_comm_rename(weir_comm_t *comm, const char *name)
{
    weir_progress_lock();
    weir_copy_name(comm->name, name);
    weir_copy_name(comm->paired->name, name);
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

void weir_ext_count_bans(int change)
{
    weir_progress_lock();
    weir_progress_count_bans(change);
    weir_progress_unlock();
}

bool weir_ext_has_programs_comm(void)
{
    return weir_progress_has_programs_comm();
}

bool weir_ext_is_mpi_transport(void)
{
    weir_progress_lock();
    const bool is_transport = weir_progress_is_mpi_transport();
    weir_progress_unlock();
    return is_transport;
}

bool weir_ext_is_own_thread(void)
{
    return weir_thread_is_own();
}

bool weir_ext_is_calling_mpi(void)
{
    return weir_thread_is_own() || weir_net_is_in_call();
}

int weir_ext_poll_from_mpi(void)
{
    return weir_progress_poll_from_mpi();
}

bool weir_ext_enter_mpi(void)
{
    return weir_progress_enter_mpi();
}

void weir_ext_leave_mpi(void)
{
    weir_progress_leave_mpi();
}

void weir_ext_withdraw_thread_level(void)
{
    weir_thread_level_withdraw();
}

weir_status_t weir_ext_classify(const char *function, const char *name, const void *buffer,
                                size_t bytes, weir_memory_t *memory)
{
    return weir_buffer_classify(function, name, buffer, bytes, memory);
}

/* A cudaMemcpy to a GPU may return early, yet programs send its result at once, as CUDA-aware MPIs
 * let them. */
weir_status_t weir_ext_locate(const char *function, const void *buffer, size_t bytes,
                              weir_memory_t *memory)
{
    WEIR_TRY(weir_buffer_classify(function, "the buffer", buffer, bytes, memory));
    if (!weir_cpu_reaches(memory))
        weir_mem_make_copies_wait(memory);
    return WEIR_OK;
}
