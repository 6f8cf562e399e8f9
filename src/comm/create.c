/* Creating communicators, and the life of the engine: from the first of them to MPI_Finalize. */
#include "base/counters.h"
#include "base/log.h"
#include "base/settings.h"
#include "base/thread.h"
#include "bootstrap/own_mpi.h"
#include "comm/comm.h"
#include "comm/watchdog.h"
#include "mem/classify.h"
#include "profile/profile.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* MPI_Finalize deletes the attributes of MPI_COMM_SELF first, while MPI still works. */
static int finalize(MPI_Comm self, int key, void *value, void *extra)
{
    (void)self;
    (void)key;
    (void)value;
    (void)extra;
    weir_comms_wind_up();
    if (!weir_progress_stop())
        weir_profile_lacks_a_rank();
    weir_comms_disconnect();
    weir_counters_log();
    return MPI_SUCCESS;
}

static weir_status_t check_cuda_awareness(void)
{
    int (*query)(void) = NULL;
    *(void **)&query = dlsym(RTLD_DEFAULT, "MPIX_Query_cuda_support");
    if (query && !query())
        return weir_fail(WEIR_ERR_SETTING,
                         "WEIR_CUDA_AWARE_MPI=1, but this MPI says that it is not CUDA-aware");
    return WEIR_OK;
}

static weir_status_t start_engine(void)
{
    static const weir_progress_hooks_t hooks = {weir_wire_deliver, weir_comm_fail_all,
                                                weir_watchdog_look};
    int world_rank = 0;
    int key = MPI_KEYVAL_INVALID;
    PMPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
    weir_log_set_rank(world_rank);
    WEIR_TRY(weir_gpu_prepare());
    weir_profile_start();
    if (weir_settings.cuda_aware_mpi)
        WEIR_TRY(check_cuda_awareness());
    WEIR_TRY(weir_check_mpi("MPI_Comm_create_keyval",
                            PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, finalize, &key, NULL)));
    weir_status_t status = weir_progress_start(&hooks);
    if (status == WEIR_OK)
        PMPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
    PMPI_Comm_free_keyval(&key);
    return status;
}

/* `ranks` has two ints a rank of `mpi`. Returns its second half, with their ranks in `other`. */
static const int *translate_ranks(MPI_Comm mpi, int size, MPI_Comm other, int *ranks)
{
    MPI_Group own = MPI_GROUP_NULL;
    MPI_Group wider = MPI_GROUP_NULL;
    for (int i = 0; i < size; i++)
        ranks[i] = i;
    PMPI_Comm_group(mpi, &own);
    PMPI_Comm_group(other, &wider);
    PMPI_Group_translate_ranks(own, size, ranks, wider, ranks + size);
    PMPI_Group_free(&own);
    PMPI_Group_free(&wider);
    return ranks + size;
}

static void find_world_ranks(weir_comm_t *comm, MPI_Comm mpi, int *ranks)
{
    const int *translated = translate_ranks(mpi, comm->size, MPI_COMM_WORLD, ranks);
    for (int i = 0; i < comm->size; i++)
        comm->members[i].world_rank = translated[i];
}

/* Fills in the members' peers. Returns whether the channel has them all. */
static bool join_group(weir_comm_t *comm, MPI_Comm mpi, weir_peer_group_t *group, int *ranks)
{
    const int *translated = translate_ranks(mpi, comm->size, group->mpi, ranks);
    comm->open_local_ranks = 0;
    for (int i = 0; i < comm->size; i++) {
        if (translated[i] == MPI_UNDEFINED)
            return false;
        comm->members[i].peer = &group->peers[translated[i]];
        comm->open_local_ranks += comm->members[i].peer->process != NULL;
    }
    return true;
}

/* Returns the id of the first channel that has all the ranks, or 0. */
static uint64_t join_existing_group(weir_comm_t *comm, MPI_Comm mpi, int *ranks)
{
    uint64_t id = 0;
    weir_progress_lock();
    weir_list_for_each (link, weir_progress_groups()) {
        weir_peer_group_t *group = weir_container_of(link, weir_peer_group_t, link);
        if (!id && join_group(comm, mpi, group, ranks))
            id = group->id;
    }
    weir_progress_unlock();
    return id;
}

static weir_status_t find_group(weir_comm_t *comm, MPI_Comm mpi, int *ranks)
{
    uint64_t id = join_existing_group(comm, mpi, ranks);
    uint64_t everywhere[2] = {id, ~id};
    WEIR_TRY(weir_check_mpi(
        "MPI_Allreduce", PMPI_Allreduce(MPI_IN_PLACE, everywhere, 2, MPI_UINT64_T, MPI_BAND, mpi)));
    if (everywhere[0] && everywhere[0] == ~everywhere[1])
        return WEIR_OK;
    weir_peer_group_t *group = NULL;
    WEIR_TRY(
        weir_peer_group_create(mpi, &weir_own_process()->key, sizeof(weir_p2p_peer_t), &group));
    join_group(comm, mpi, group, ranks);
    weir_progress_lock();
    weir_progress_add_group(group);
    weir_progress_unlock();
    return WEIR_OK;
}

/* By its first rank's count, so that all ranks call it the same. */
static void name_by_default(weir_comm_t *comm)
{
    if (!comm->name[0])
        snprintf(comm->name, sizeof comm->name, "#%u", (comm->members[0].context + 1) / 2);
}

/* `scratch` has two ints a rank. The last agreement keeps any rank from sending too early. */
static weir_status_t connect_members(weir_comm_t *comm, MPI_Comm mpi, int *scratch)
{
    find_world_ranks(comm, mpi, scratch);
    WEIR_TRY(find_group(comm, mpi, scratch));
    WEIR_TRY(weir_agree(mpi, weir_comm_register(comm)));
    WEIR_TRY(weir_check_mpi("MPI_Allgather", PMPI_Allgather(&comm->context, 1, MPI_UINT32_T,
                                                            scratch, 1, MPI_UINT32_T, mpi)));
    weir_progress_lock();
    for (int i = 0; i < comm->size; i++)
        comm->members[i].context = (uint32_t)scratch[i];
    name_by_default(comm);
    /* The peers cannot have been told of a failure before this. */
    weir_status_t status = weir_error_raise(&comm->failure);
    if (status == WEIR_OK && comm->paired)
        status = weir_error_raise(&comm->paired->failure);
    weir_progress_unlock();
    return weir_agree(mpi, status);
}

static weir_status_t read_options(const weir_options_t *options, weir_comm_t *comm)
{
    if (!options)
        return WEIR_OK;
    WEIR_TRY(weir_struct_check("weir_comm_create", "options", options, sizeof *options));
    if (options->name)
        snprintf(comm->name, sizeof comm->name, "%s", options->name);
    return WEIR_OK;
}

static weir_status_t check_mpi_comm(MPI_Comm mpi)
{
    int initialised = 0;
    int finalised = 0;
    int is_inter = 0;
    WEIR_TRY(weir_check_own_mpi());
    PMPI_Initialized(&initialised);
    PMPI_Finalized(&finalised);
    if (!initialised || finalised)
        return weir_fail(WEIR_ERR_STATE, "weir_comm_create: called %s",
                         finalised ? "after MPI_Finalize" : "before MPI_Init");
    if (mpi == MPI_COMM_NULL)
        return weir_fail(WEIR_ERR_ARGUMENT, "weir_comm_create: mpi is MPI_COMM_NULL");
    PMPI_Comm_test_inter(mpi, &is_inter);
    if (is_inter)
        return weir_fail(WEIR_ERR_ARGUMENT, "weir_comm_create: mpi is an intercommunicator");
    return WEIR_OK;
}

static weir_status_t prepare(weir_comm_t *made, MPI_Comm mpi, const weir_options_t *options,
                             weir_comm_t **comm)
{
    static weir_once_t start = WEIR_ONCE_INIT;
    if (!comm)
        return weir_fail(WEIR_ERR_ARGUMENT, "weir_comm_create: comm is NULL");
    PMPI_Comm_rank(mpi, &made->rank);
    PMPI_Comm_size(mpi, &made->size);
    made->members = (weir_member_t *)(made + 1);
    WEIR_TRY(read_options(options, made));
    return weir_once(&start, start_engine);
}

static void pair(weir_comm_t *outer, weir_comm_t *internal)
{
    if (!outer)
        return;
    weir_progress_lock();
    outer->paired = internal;
    if (internal) {
        internal->paired = outer;
        internal->is_internal = true;
    }
    weir_progress_unlock();
}

static weir_status_t await_all_ranks(MPI_Comm mpi, weir_status_t own)
{
    weir_blocked_call_t call = {0};
    weir_progress_lock();
    weir_watchdog_add(&call);
    weir_progress_unlock();
    weir_status_t status = weir_agree(mpi, own);
    weir_progress_lock();
    weir_watchdog_remove(&call);
    weir_progress_unlock();
    return status;
}

/* `comm` is only checked. An inner communicator is given its sibling before any peer can abort. */
static weir_status_t create(MPI_Comm mpi, const weir_options_t *options, weir_comm_t **comm,
                            weir_comm_t *paired, weir_comm_t **created)
{
    int size = 0;
    PMPI_Comm_size(mpi, &size);
    weir_comm_t *made = calloc(1, sizeof *made + (size_t)size * sizeof(weir_member_t));
    int *scratch = calloc((size_t)size, 2 * sizeof *scratch);
    weir_status_t own =
        made && scratch ? prepare(made, mpi, options, comm) : weir_fail_memory("a communicator");
    weir_status_t status = await_all_ranks(mpi, own);
    if (own == WEIR_OK && status == WEIR_OK) {
        pair(paired, made);
        status = connect_members(made, mpi, scratch);
    }
    free(scratch);
    if (own == WEIR_OK && status == WEIR_OK) {
        *created = made;
        return WEIR_OK;
    }
    pair(paired, NULL);
    if (made)
        weir_comm_unregister(made);
    free(made);
    return status != WEIR_OK ? status : own;
}

weir_status_t weir_comm_create(MPI_Comm mpi, const weir_options_t *options, weir_comm_t **comm)
{
    weir_comm_t *outer = NULL;
    weir_comm_t *internal = NULL;
    if (comm)
        *comm = NULL;
    WEIR_TRY(check_mpi_comm(mpi));
    WEIR_TRY(create(mpi, options, comm, NULL, &outer));
    weir_options_t same_name = {sizeof same_name, outer->name};
    weir_status_t status = create(mpi, &same_name, comm, outer, &internal);
    if (status == WEIR_OK) {
        int likeness = MPI_UNEQUAL;
        PMPI_Comm_compare(mpi, MPI_COMM_WORLD, &likeness);
        if (likeness != MPI_UNEQUAL)
            weir_profile_covers_world();
        *comm = outer;
        return WEIR_OK;
    }
    weir_comm_unregister(outer);
    free(outer);
    return status;
}

/* Deriving ----------------------------------------------------------------------------------- */

/* Returns NULL if it fails. */
static weir_comm_t *register_on_group(weir_peer_group_t *group, MPI_Comm mpi, int size,
                                      int *scratch)
{
    weir_comm_t *made = calloc(1, sizeof *made + (size_t)size * sizeof(weir_member_t));
    if (!made)
        return NULL;
    PMPI_Comm_rank(mpi, &made->rank);
    made->size = size;
    made->members = (weir_member_t *)(made + 1);
    find_world_ranks(made, mpi, scratch);
    if (join_group(made, mpi, group, scratch) && weir_comm_register(made) == WEIR_OK)
        return made;
    free(made);
    return NULL;
}

/* What a peer sends before this rank has the contexts only waits in the matcher. */
weir_status_t weir_comm_derive(weir_peer_group_t *group, MPI_Comm mpi, weir_comm_t **comm)
{
    enum { OUTER, INNER, BOTH };
    int size = 0;
    PMPI_Comm_size(mpi, &size);
    uint32_t(*contexts)[BOTH] = calloc((size_t)size, sizeof *contexts);
    weir_comm_t *made[BOTH] = {NULL};
    for (int i = OUTER; contexts && i < BOTH; i++)
        made[i] = register_on_group(group, mpi, size, (int *)contexts);
    const bool is_ready = made[OUTER] && made[INNER];
    if (is_ready)
        pair(made[OUTER], made[INNER]);
    weir_status_t status = weir_agree(
        mpi,
        is_ready
            ? WEIR_OK
            : weir_fail(
                  WEIR_ERR_UNSUPPORTED,
                  "a rank is of another job, has too many communicators, or is out of memory"));
    if (is_ready && status == WEIR_OK)
        status =
            weir_check_mpi("MPI_Allgather",
                           PMPI_Allgather((uint32_t[]){made[OUTER]->context, made[INNER]->context},
                                          BOTH, MPI_UINT32_T, contexts, BOTH, MPI_UINT32_T, mpi));
    if (is_ready && status == WEIR_OK) {
        weir_progress_lock();
        for (int rank = 0; rank < size; rank++)
            for (int i = OUTER; i < BOTH; i++)
                made[i]->members[rank].context = contexts[rank][i];
        name_by_default(made[OUTER]);
        memcpy(made[INNER]->name, made[OUTER]->name, sizeof made[INNER]->name);
        weir_progress_unlock();
    }
    free(contexts);
    *comm = status == WEIR_OK ? made[OUTER] : NULL;
    for (int i = OUTER; status != WEIR_OK && i < BOTH; i++) {
        if (made[i])
            weir_comm_unregister(made[i]);
        free(made[i]);
    }
    return status;
}
