#include "comm.h"

#include <stdlib.h>
#include <string.h>

enum { SLOT_BITS = 8 };

/* A cache, as the MPI's attributes are slow. A communicator keeps its slot until it is freed. */
static struct {
    _Atomic(MPI_Comm) mpi;
    comm_t *comm;
} slots[1 << SLOT_BITS];

comm_t *comm_world;

static int key = MPI_KEYVAL_INVALID;
static int mark_key = MPI_KEYVAL_INVALID; /* an attribute, so that any copy inherits it */
static weir_link_t comms;

/* The attributes' callbacks may communicate on a communicator that this thread is freeing. */
typedef struct freeing {
    comm_t *comm;
    const struct freeing *outer;
} freeing_t;

static _Thread_local const freeing_t *freeing;

static int *find_world_ranks(MPI_Comm mpi, int count, bool is_remote)
{
    MPI_Group group = MPI_GROUP_NULL;
    MPI_Group all = MPI_GROUP_NULL;
    int *ranks = calloc((size_t)count, 2 * sizeof *ranks);
    if (!ranks)
        return NULL;
    for (int i = 0; i < count; i++)
        ranks[count + i] = i;
    (is_remote ? PMPI_Comm_remote_group : PMPI_Comm_group)(mpi, &group);
    PMPI_Comm_group(MPI_COMM_WORLD, &all);
    PMPI_Group_translate_ranks(group, count, ranks + count, all, ranks);
    PMPI_Group_free(&group);
    PMPI_Group_free(&all);
    return ranks;
}

/* The attribute has no delete callback: MPICH may run one in Weir's progress thread. */
static comm_t *add(MPI_Comm mpi)
{
    int is_inter = 0;
    comm_t *comm = calloc(1, sizeof *comm);
    if (!comm) { /* this rank would match in the MPI, and its peers in Weir */
        weir_log(WEIR_LOG_WARN, "out of memory for a communicator");
        PMPI_Abort(mpi, MPI_ERR_NO_MEM);
        return NULL;
    }
    PMPI_Comm_test_inter(mpi, &is_inter);
    PMPI_Comm_rank(mpi, &comm->rank);
    PMPI_Comm_size(mpi, &comm->size);
    (is_inter ? PMPI_Comm_remote_size : PMPI_Comm_size)(mpi, &comm->peers);
    comm->mpi = mpi;
    comm->is_inter = is_inter;
    comm->holders = 1;
    comm->collective_gpu = -1;
    comm->world_ranks = layer.is_profiled ? find_world_ranks(mpi, comm->peers, is_inter) : NULL;
    PMPI_Comm_set_attr(mpi, key, comm);
    weir_list_append(&comms, &comm->link);
    return comm;
}

static comm_t *find_or_add(MPI_Comm mpi)
{
    comm_t *comm = NULL;
    int found = 0;
    for (const freeing_t *at = freeing; at; at = at->outer)
        if (at->comm->mpi == mpi)
            return at->comm;
    if (PMPI_Comm_get_attr(mpi, key, &comm, &found) != MPI_SUCCESS)
        return NULL;
    if (found)
        return comm;
    layer_lock();
    PMPI_Comm_get_attr(mpi, key, &comm, &found);
    if (!found)
        comm = add(mpi);
    layer_unlock();
    return comm;
}

comm_t *comm_look_up(MPI_Comm mpi)
{
    if (!layer.is_on || mpi == MPI_COMM_NULL)
        return NULL;
    const size_t slot = SLOT_OF(mpi, SLOT_BITS);
    return mpi && slots[slot].mpi == mpi ? slots[slot].comm : find_or_add(mpi);
}

static void take_slot(comm_t *comm)
{
    const size_t slot = SLOT_OF(comm->mpi, SLOT_BITS);
    layer_lock();
    if (!slots[slot].mpi || slots[slot].mpi == comm->mpi) {
        slots[slot].comm = comm;
        slots[slot].mpi = comm->mpi;
    }
    layer_unlock();
}

static void leave_slot(MPI_Comm mpi)
{
    const size_t slot = SLOT_OF(mpi, SLOT_BITS);
    if (slots[slot].mpi == mpi)
        slots[slot].mpi = (MPI_Comm)0;
}

static bool is_of_this_job(MPI_Comm mpi, int count, bool is_remote)
{
    int *ranks = find_world_ranks(mpi, count, is_remote);
    bool has_all = true;
    for (int i = 0; ranks && i < count; i++)
        has_all &= ranks[i] != MPI_UNDEFINED;
    free(ranks);
    return has_all;
}

bool comm_is_all_layered(const comm_t *comm)
{
    if (comm->weir || comm->is_inter || !layer.uses_weir)
        return comm->weir;
    return is_of_this_job(comm->mpi, comm->size, false);
}

void comm_mark(MPI_Comm mpi)
{
    if (mpi == MPI_COMM_NULL || !layer.uses_weir || !progress_has_threads_in_mpi())
        return;
    const comm_t *comm = find_or_add(mpi);
    if (comm->weir || (is_of_this_job(mpi, comm->size, false) &&
                       (!comm->is_inter || is_of_this_job(mpi, comm->peers, true))))
        PMPI_Comm_set_attr(mpi, mark_key, NULL);
}

bool comm_is_marked(const comm_t *comm)
{
    int found = 0;
    PMPI_Comm_get_attr(comm->mpi, mark_key, &(void *){NULL}, &found);
    return found;
}

void comm_attach(MPI_Comm mpi, weir_comm_t *weir)
{
    comm_t *comm = find_or_add(mpi);
    comm->weir = weir;
    comm->spans_nodes = weir_ext_comm_spans_nodes(weir);
    take_slot(comm);
}

void comm_log_staging(void)
{
    weir_log(WEIR_LOG_INFO, "a communicator is staged through the host: %s", weir_last_error());
}

void comm_adopt(MPI_Comm mpi)
{
    weir_comm_t *weir = NULL;
    comm_t *comm = mpi != MPI_COMM_NULL && comm_world && comm_world->weir ? find_or_add(mpi) : NULL;
    if (comm && comm_is_all_layered(comm)) {
        if (weir_ext_comm_derive(comm_world->weir, mpi, &weir) == WEIR_OK)
            comm_attach(mpi, weir);
        else
            comm_log_staging();
    }
    comm_mark(mpi);
}

void comms_start(void)
{
    PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, &key, NULL);
    PMPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, &mark_key, NULL);
}

void comms_start_world(void)
{
    comm_world = add(MPI_COMM_WORLD);
    if (layer.uses_weir && progress_start(&comm_world->weir) != WEIR_OK && comm_world->rank == 0)
        weir_log(WEIR_LOG_WARN, "all GPU data is staged through the host: %s", weir_last_error());
    comm_world->spans_nodes = comm_world->weir && weir_ext_comm_spans_nodes(comm_world->weir);
    comm_mark(MPI_COMM_WORLD);
    comm_adopt(MPI_COMM_SELF);
    comm_rename(MPI_COMM_SELF, "MPI_COMM_SELF");
}

void comm_rename(MPI_Comm mpi, const char *name)
{
    const comm_t *comm = mpi != MPI_COMM_NULL && comm_world ? find_or_add(mpi) : NULL;
    if (comm && comm->weir && name[0])
        weir_ext_comm_rename(comm->weir, name);
}

void comm_destroy(comm_t *comm)
{
    layer_lock();
    weir_list_remove(&comm->link);
    layer_unlock();
    if (comm->weir)
        weir_comm_destroy(comm->weir);
    if (comm->last_handler)
        PMPI_Errhandler_free(&comm->last_handler);
    free(comm->neighbours);
    free(comm->world_ranks);
    free(comm);
}

void comms_stop_world(void)
{
    weir_list_for_each (link, &comms) {
        comm_t *comm = weir_container_of(link, comm_t, link);
        if (comm->weir)
            weir_comm_destroy(comm->weir);
        comm->weir = NULL;
    }
}

void comms_stop(void)
{
    weir_list_for_each (link, &comms)
        comm_destroy(weir_container_of(link, comm_t, link));
    comm_world = NULL;
    memset(slots, 0, sizeof slots);
    PMPI_Comm_free_keyval(&key);
    PMPI_Comm_free_keyval(&mark_key);
}

int comm_free(MPI_Comm *mpi, int (*free_in_mpi)(MPI_Comm *mpi))
{
    comm_t *comm = mpi ? comm_of(*mpi) : NULL;
    if (!comm)
        return free_in_mpi(mpi);
    leave_slot(*mpi); /* first, as another thread may be given the same handle at once */
    if (comm->holders > 1 && !comm->last_handler)
        PMPI_Comm_get_errhandler(*mpi, &comm->last_handler);
    const freeing_t innermost = {comm, freeing};
    freeing = &innermost;
    const int result = free_in_mpi(mpi);
    freeing = innermost.outer;
    TRY(result);
    comm->mpi = MPI_COMM_NULL;
    comm_release(comm);
    return MPI_SUCCESS;
}

/* A handler can only be called on a communicator, so a freed one gets a stand-in. */
int comm_raise(const char *call, const comm_t *comm, int error)
{
    MPI_Comm stand_in = MPI_COMM_NULL;
    if (error == MPI_SUCCESS || !comm || comm->mpi != MPI_COMM_NULL || !comm->last_handler)
        return error_raise(call, comm ? comm->mpi : MPI_COMM_NULL, error);
    layer_lock();
    const int result = PMPI_Comm_dup(layer.self, &stand_in);
    layer_unlock();
    if (result != MPI_SUCCESS)
        return error_raise(call, MPI_COMM_NULL, error);
    PMPI_Comm_set_errhandler(stand_in, comm->last_handler);
    error_raise(call, stand_in, error);
    PMPI_Comm_free(&stand_in);
    return error;
}

void comm_count_traffic(const comm_t *comm, int peer, uint64_t bytes)
{
    if (comm->world_ranks && peer >= 0 && peer < comm->peers)
        weir_profile_count_traffic(comm->world_ranks[peer], bytes);
}
