/* Creating communicators, and the library's life: from the first creation to MPI_Finalize. */
#include "base/arguments.h"
#include "base/counters.h"
#include "base/log.h"
#include "base/sizes.h"
#include "base/thread.h"
#include "comm/comm.h"
#include "comm/watchdog.h"
#include "gpu/registry.h"
#include "profile/nvtx.h"
#include "profile/profile.h"
#include "proxy/chan.h"

#include <stdio.h>
#include <stdlib.h>

/* A communicator and its internal one are made together. */
enum { USERS, INTERNAL, PAIR };

typedef struct {
    MPI_Comm mpi;
    int rank, size;
    const weir_peer_group_t *given; /* the group to use, or NULL for any */
    bool is_programs;               /* and not libweir-mpi's */
    weir_comm_t *comms[PAIR];
    int *scratch; /* two ints a rank */
} making_t;

static void finalize(void)
{
    weir_comms_wind_up();
    weir_registry_unmap_all();
    if (!weir_progress_stop())
        weir_profile_lacks_a_rank();
    weir_gpu_regions_finish();
    weir_comms_disconnect();
    weir_counters_log();
}

static weir_status_t start_library(void)
{
    static const weir_progress_hooks_t hooks = {weir_comm_fail_all, weir_watchdog_look};
    static void (*const at_finalize)(void) = finalize;
    weir_log_set_rank(weir_bootstrap_rank(MPI_COMM_WORLD));
    WEIR_TRY(weir_gpu_prepare());
    weir_profile_start();
    weir_nvtx_prepare();
    WEIR_TRY(weir_bootstrap_check_cuda_awareness());
    weir_chan_prepare();
    weir_gpu_regions_prepare();
    weir_am_set_handler(WEIR_AM_REGISTRY, weir_registry_deliver);
    weir_am_set_handler(WEIR_AM_COMM, weir_comm_deliver);
    weir_am_set_handler(WEIR_AM_P2P, weir_p2p_hooks.deliver);
    WEIR_TRY(weir_progress_start(&hooks));
    return weir_bootstrap_at_finalize(&at_finalize);
}

/* Finding the peers ---------------------------------------------------------------------------- */

#define NO_GROUP INT64_MAX

/* Of this process's groups that may have all the ranks, that with the lowest id from `least` on. */
static weir_peer_group_t *propose_group(const making_t *making, int64_t least)
{
    weir_peer_group_t *lowest = NULL;
    weir_progress_lock();
    weir_list_for_each (link, weir_progress_groups()) {
        weir_peer_group_t *group = weir_container_of(link, weir_peer_group_t, link);
        if ((!making->given || group == making->given) && group->size >= making->size &&
            group->id >= least && (!lowest || group->id < lowest->id))
            lowest = group;
    }
    weir_progress_unlock();
    return lowest;
}

/* A group has all the ranks if each is in it. They skip to the highest proposal until all propose
 * the same, so no rank searches a group for the others. Sets *group to NULL if there is none. */
static weir_status_t find_group(const making_t *making, weir_peer_group_t **group)
{
    for (int64_t least = 0; least != NO_GROUP;) {
        *group = propose_group(making, least);
        const int64_t id = *group ? (*group)->id : NO_GROUP;
        int64_t highest[] = {id, -id};
        WEIR_TRY(weir_bootstrap_maximum(making->mpi, highest, WEIR_COUNT_OF(highest)));
        if (highest[0] == -highest[1])
            return WEIR_OK;
        least = highest[0];
    }
    *group = NULL;
    return WEIR_OK;
}

static weir_status_t make_group(const making_t *making, weir_peer_group_t **group)
{
    if (making->given)
        return weir_fail(WEIR_ERR_UNSUPPORTED, "a rank is of another job");
    WEIR_TRY(weir_peer_group_create(making->mpi, weir_p2p_hooks.peer_state_bytes, group));
    weir_progress_lock();
    weir_progress_add_group(*group);
    weir_progress_unlock();
    return WEIR_OK;
}

/* The scratch array has each member's rank in the group. */
static void list_members(const making_t *making, weir_peer_group_t *group)
{
    for (int i = USERS; i < PAIR; i++) {
        weir_comm_t *comm = making->comms[i];
        comm->first_local = -1;
        for (int rank = comm->size; rank-- > 0;) {
            weir_peer_t *peer = &group->peers[making->scratch[rank]];
            comm->members[rank] = (weir_member_t){
                .peer = peer, .world_rank = peer->world_rank, .next_local = comm->first_local};
            if (weir_peer_is_local(peer)) {
                comm->first_local = rank;
                comm->open_local_ranks++;
            }
        }
    }
}

static weir_status_t find_peers(const making_t *making)
{
    weir_peer_group_t *group = NULL;
    WEIR_TRY(find_group(making, &group));
    if (!group)
        WEIR_TRY(make_group(making, &group));
    WEIR_TRY(weir_bootstrap_allgather(making->mpi, &group->rank, making->scratch, sizeof(int)));
    list_members(making, group);
    return WEIR_OK;
}

/* Connecting ----------------------------------------------------------------------------------- */

static weir_status_t register_pair(const making_t *making)
{
    weir_comm_t *comm = making->comms[USERS];
    weir_comm_t *internal = making->comms[INTERNAL];
    internal->is_internal = true;
    internal->paired = comm;
    comm->paired = internal;
    weir_progress_lock();
    weir_status_t status = making->is_programs ? weir_progress_note_programs_comm() : WEIR_OK;
    if (status == WEIR_OK)
        status = weir_comm_register(comm);
    if (status == WEIR_OK)
        status = weir_comm_register(internal);
    if (status != WEIR_OK)
        weir_comm_unregister(comm);
    weir_progress_unlock();
    return status;
}

/* So that all ranks use one name, an unnamed communicator is numbered by rank 0's context. */
static void name_pair(weir_comm_t *comm)
{
    if (!comm->name[0])
        snprintf(comm->name, sizeof comm->name, "#%u", (comm->members[0].context + 1) / 2);
    memcpy(comm->paired->name, comm->name, sizeof comm->name);
}

static void learn_contexts(const making_t *making, const uint32_t (*contexts)[PAIR])
{
    for (int rank = 0; rank < making->size; rank++)
        for (int i = USERS; i < PAIR; i++)
            making->comms[i]->members[rank].context = contexts[rank][i];
    name_pair(making->comms[USERS]);
}

/* The last agreement also keeps any rank from sending too early. */
static weir_status_t connect_pair(const making_t *making)
{
    weir_error_t error = {0};
    weir_error_keep(&error, register_pair(making));
    const uint32_t own[PAIR] = {making->comms[USERS]->context, making->comms[INTERNAL]->context};
    WEIR_TRY(weir_bootstrap_allgather(making->mpi, own, making->scratch, sizeof own));
    weir_progress_lock();
    learn_contexts(making, (const uint32_t(*)[PAIR])making->scratch);
    /* The peers cannot have been told of a failure before this. */
    weir_error_keep(&error, weir_error_raise(&making->comms[USERS]->failure));
    weir_progress_unlock();
    return weir_bootstrap_agree(making->mpi, weir_error_raise(&error));
}

/* Making --------------------------------------------------------------------------------------- */

static weir_status_t allocate(making_t *making)
{
    const size_t size = (size_t)making->size;
    making->scratch = calloc(size, PAIR * sizeof *making->scratch);
    for (int i = USERS; making->scratch && i < PAIR; i++) {
        weir_comm_t *comm = calloc(1, sizeof *comm + size * sizeof(weir_member_t));
        if (!comm)
            break;
        comm->rank = making->rank;
        comm->size = making->size;
        comm->members = (weir_member_t *)(comm + 1);
        making->comms[i] = comm;
    }
    return making->comms[INTERNAL] ? WEIR_OK : weir_fail_memory("a communicator");
}

static weir_status_t prepare(making_t *making, const weir_options_t *options, weir_comm_t **out)
{
    static weir_once_t start = WEIR_ONCE_INIT;
    if (!out)
        return weir_fail(WEIR_ERR_ARGUMENT, "weir_comm_create: comm is NULL");
    WEIR_TRY(allocate(making));
    weir_comm_t *comm = making->comms[USERS];
    if (options)
        WEIR_TRY(weir_struct_check("weir_comm_create", "options", options, sizeof *options));
    if (options && options->name)
        weir_copy_name(comm->name, options->name);
    return weir_once(&start, start_library);
}

static weir_status_t await_all_ranks(MPI_Comm mpi, weir_status_t own)
{
    weir_creation_t creation = {0};
    weir_progress_lock();
    weir_watchdog_add_creation(&creation);
    weir_progress_unlock();
    weir_status_t status = weir_bootstrap_agree(mpi, own);
    weir_progress_lock();
    weir_list_remove(&creation.link);
    weir_progress_unlock();
    return status;
}

static void discard(weir_comm_t *const comms[PAIR])
{
    weir_progress_lock();
    for (int i = USERS; i < PAIR && comms[i]; i++) {
        weir_comm_unregister(comms[i]);
        free(comms[i]);
    }
    weir_progress_unlock();
}

static weir_status_t make(making_t making, const weir_options_t *options, weir_comm_t **comm)
{
    MPI_Comm mpi = making.mpi;
    making.rank = weir_bootstrap_rank(mpi);
    making.size = weir_bootstrap_size(mpi);
    const weir_status_t own = prepare(&making, options, comm);
    weir_status_t status = await_all_ranks(mpi, own);
    status = status == WEIR_OK ? own : status;
    if (status == WEIR_OK)
        status = find_peers(&making);
    if (status == WEIR_OK)
        status = connect_pair(&making);
    free(making.scratch);
    if (comm)
        *comm = status == WEIR_OK ? making.comms[USERS] : NULL;
    if (status != WEIR_OK)
        discard(making.comms);
    return status;
}

weir_status_t weir_comm_make(MPI_Comm mpi, const weir_options_t *options, weir_peer_group_t *group,
                             weir_comm_t **comm)
{
    return make((making_t){.mpi = mpi, .given = group}, options, comm);
}

weir_status_t weir_comm_begin_copy(const weir_comm_t *parent, weir_comm_t **comm)
{
    making_t making = {.rank = parent->rank, .size = parent->size};
    weir_status_t status = allocate(&making);
    if (status == WEIR_OK) {
        for (int rank = 0; rank < parent->size; rank++)
            making.scratch[rank] = weir_comm_peer(parent, rank)->rank;
        list_members(&making, weir_comm_peer(parent, 0)->group);
        status = register_pair(&making);
    }
    for (int i = USERS; status == WEIR_OK && i < PAIR; i++)
        making.comms[i]->members[making.rank].context = making.comms[i]->context;
    free(making.scratch);
    *comm = status == WEIR_OK ? making.comms[USERS] : NULL;
    if (status != WEIR_OK)
        discard(making.comms);
    return status;
}

bool weir_comm_end_copy(weir_comm_t *comm)
{
    bool has_all = true;
    weir_progress_lock();
    for (int rank = 0; rank < comm->size; rank++)
        has_all &= comm->members[rank].context != 0;
    name_pair(comm);
    weir_progress_unlock();
    if (!has_all)
        discard((weir_comm_t *[]){comm, comm->paired});
    return has_all;
}

static bool covers_world(const weir_comm_t *comm)
{
    int in_world = 0;
    for (int rank = 0; rank < comm->size; rank++)
        in_world += comm->members[rank].world_rank != MPI_UNDEFINED;
    return in_world == comm->size && in_world == weir_bootstrap_size(MPI_COMM_WORLD);
}

weir_status_t weir_comm_create(MPI_Comm mpi, const weir_options_t *options, weir_comm_t **comm)
{
    if (comm)
        *comm = NULL;
    WEIR_TRY(weir_bootstrap_check(__func__, mpi));
    weir_nvtx_prepare();
    WEIR_NVTX_RANGE("%s", __func__);
    WEIR_TRY(make((making_t){.mpi = mpi, .is_programs = true}, options, comm));
    if (covers_world(*comm))
        weir_profile_covers_world();
    return WEIR_OK;
}
