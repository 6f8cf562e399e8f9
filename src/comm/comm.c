/* Finding and destroying communicators. */
#include "comm/comm.h"

#include "base/log.h"
#include "comm/child.h"
#include "comm/exposure.h"
#include "profile/nvtx.h"

#include <stdlib.h>

/* A context's low bits index the table, and its high bits count the entry's uses. So a late message
 * never finds a newer communicator. */
enum { TABLE_SIZE = WEIR_MOST_CONTEXTS };

static weir_comm_t *table[TABLE_SIZE];
static uint32_t last_context;
static weir_link_t comms;
static bool is_winding_up;
static atomic_bool is_finalized;

weir_status_t weir_comm_register(weir_comm_t *comm)
{
    for (int tried = 0; table[++last_context % TABLE_SIZE];)
        if (++tried == TABLE_SIZE)
            return weir_fail(WEIR_ERR_LIMIT, "a process can have at most %d communicators at once",
                             TABLE_SIZE / 2);
    weir_segment_t *segment = weir_own_process()->segment;
    comm->context = last_context;
    comm->abort_word = comm->is_internal ? comm->paired->abort_word
                                         : &segment->abort_words[comm->context % TABLE_SIZE];
    __atomic_store_n(comm->abort_word, 0, __ATOMIC_RELEASE);
    table[comm->context % TABLE_SIZE] = comm;
    weir_list_append(&comms, &comm->link);
    weir_progress_count_comms(1);
    return WEIR_OK;
}

static void leave_registry(weir_comm_t *comm)
{
    if (weir_link_is_listed(&comm->link))
        table[comm->context % TABLE_SIZE] = NULL;
    weir_list_remove(&comm->link);
}

void weir_comm_unregister(weir_comm_t *comm)
{
    if (weir_link_is_listed(&comm->link))
        weir_progress_count_comms(-1);
    leave_registry(comm);
}

const weir_link_t *weir_comms(void)
{
    return &comms;
}

weir_comm_t *weir_comm_of_context(uint32_t context)
{
    weir_comm_t *comm = table[context % TABLE_SIZE];
    return comm && comm->context == context ? comm : NULL;
}

void weir_comm_deliver(weir_peer_t *peer, const void *message, size_t bytes)
{
    const weir_wire_t *head = message;
    weir_comm_t *comm = weir_comm_of_context(head->context);
    (void)peer;
    if (!comm)
        return;
    if (head->kind == WEIR_WIRE_CLOSED)
        weir_comm_closed_by(comm, head->source);
    else if (head->kind == WEIR_WIRE_STOPPED)
        comm->members[head->source].has_stopped = true;
    else if (head->kind == WEIR_WIRE_ABORT)
        weir_comm_fail_locally(comm, weir_error_raise((const void *)(head + 1)));
    else if (head->kind == WEIR_WIRE_REVOKE || head->kind == WEIR_WIRE_UNMAPPED)
        weir_exposure_deliver(comm, head);
    else if (weir_comm_is_open(comm))
        weir_child_deliver(comm, head, bytes - sizeof *head);
}

bool weir_comms_are_finalized(void)
{
    return atomic_load_explicit(&is_finalized, memory_order_relaxed);
}

weir_status_t weir_check_not_finalized(const char *function)
{
    if (weir_comms_are_finalized())
        return weir_fail(WEIR_ERR_STATE, "%s: MPI_Finalize has been called", function);
    return WEIR_OK;
}

weir_status_t weir_check_comm(const char *function, const weir_comm_t *comm)
{
    if (!comm)
        return weir_fail(WEIR_ERR_ARGUMENT, "%s: comm is NULL", function);
    return weir_check_not_finalized(function);
}

weir_status_t weir_comm_rank(const weir_comm_t *comm, int *rank)
{
    WEIR_TRY(weir_check_comm(__func__, comm));
    WEIR_REQUIRE_POINTER(rank);
    *rank = comm->rank;
    return WEIR_OK;
}

weir_status_t weir_comm_size(const weir_comm_t *comm, int *size)
{
    WEIR_TRY(weir_check_comm(__func__, comm));
    WEIR_REQUIRE_POINTER(size);
    *size = comm->size;
    return WEIR_OK;
}

weir_status_t weir_check_address(const char *function, const weir_comm_t *comm, int peer, int tag,
                                 bool allows_wildcards)
{
    WEIR_TRY(weir_check_comm(function, comm));
    if (!allows_wildcards && (peer == WEIR_ANY_SOURCE || tag == WEIR_ANY_TAG))
        return weir_fail(WEIR_ERR_ARGUMENT, "%s: %s is %d, a wildcard, which only a receive takes",
                         function, tag == WEIR_ANY_TAG ? "tag" : "peer",
                         tag == WEIR_ANY_TAG ? tag : peer);
    if ((peer < 0 || peer >= comm->size) && peer != WEIR_ANY_SOURCE && peer != WEIR_PROC_NULL)
        return weir_fail(WEIR_ERR_ARGUMENT, "%s: peer is %d, but communicator %s has ranks 0 to %d",
                         function, peer, comm->name, comm->size - 1);
    if (tag < 0 && tag != WEIR_ANY_TAG)
        return weir_fail(WEIR_ERR_ARGUMENT, "%s: tag is %d, but tags are not negative", function,
                         tag);
    return WEIR_OK;
}

/* Destroying ----------------------------------------------------------------------------------- */

void weir_comm_collect(weir_comm_t *comm)
{
    if (!weir_link_is_listed(&comm->link) && weir_list_is_empty(&comm->requests))
        free(comm);
}

static void retire(weir_comm_t *comm)
{
    weir_p2p_hooks.end_quarantine(comm);
    weir_children_retire(comm);
    weir_exposures_retire(comm);
    leave_registry(comm);
    weir_comm_collect(comm);
}

void weir_comm_closed_by(weir_comm_t *comm, int rank)
{
    weir_member_t *member = &comm->members[rank];
    if (member->has_closed)
        return;
    member->has_closed = member->has_stopped = true;
    if (--comm->open_local_ranks == 0)
        retire(comm);
}

static bool is_idle(void *comm)
{
    return ((weir_comm_t *)comm)->incomplete == 0;
}

static void close_comm(weir_comm_t *comm)
{
    comm->is_destroyed = true;
    weir_progress_count_comms(-1);
    weir_p2p_hooks.close(comm);
    if (is_finalized) {
        retire(comm);
        return;
    }
    weir_for_each_local_rank (rank, comm) {
        weir_wire_t head = weir_wire_head(comm, rank, WEIR_WIRE_CLOSED, 0);
        weir_comm_tell(comm, rank, &head, sizeof head, NULL, 0);
    }
}

static weir_status_t check_unused(const weir_comm_t *comm)
{
    if (comm->paired->objects)
        return weir_fail(WEIR_ERR_STATE,
                         "weir_comm_destroy: communicator %s still has %u plans or windows",
                         comm->name, comm->paired->objects);
    if (comm->regions)
        return weir_fail(WEIR_ERR_STATE,
                         "weir_comm_destroy: communicator %s still has %u regions; deregister them",
                         comm->name, comm->regions);
    if (comm->unawaited && weir_comm_is_open(comm))
        return weir_fail(WEIR_ERR_STATE,
                         "weir_comm_destroy: %zu requests of communicator %s have not been "
                         "awaited; wait for them, or abort it",
                         comm->unawaited, comm->name);
    return WEIR_OK;
}

/* Fails if the network still holds a buffer, but closes all the same. */
static weir_status_t drain_and_close(weir_comm_t *comm)
{
    weir_comm_t *internal = comm->paired;
    weir_p2p_hooks.close_graphs(comm);
    weir_children_drain(internal);
    weir_progress_wait(is_idle, internal);
    weir_progress_wait(is_idle, comm);
    /* Kernels that were enqueued before an abort still run, and may still move data. */
    const weir_gpu_set_t gpus = weir_p2p_hooks.gpus_with_aborted_kernels(comm) |
                                weir_p2p_hooks.gpus_with_aborted_kernels(internal);
    if (gpus) {
        weir_progress_unlock();
        weir_gpus_sync(gpus);
        weir_progress_lock();
    }
    const weir_error_t held = comm->held_buffer.status ? comm->held_buffer : internal->held_buffer;
    comm->paired = internal->paired = NULL;
    close_comm(internal);
    close_comm(comm);
    weir_progress_poll();
    weir_progress_leave_net_if_unused();
    return weir_error_raise(&held);
}

weir_status_t weir_comm_destroy(weir_comm_t *comm)
{
    WEIR_REQUIRE_POINTER(comm);
    WEIR_NVTX_RANGE("%s comm=%s", __func__, comm->name);
    weir_progress_lock();
    weir_status_t status = check_unused(comm);
    if (status == WEIR_OK)
        status = drain_and_close(comm);
    weir_progress_unlock();
    return status;
}

/* Finalising ----------------------------------------------------------------------------------- */

static bool has_sent_all(void *unused)
{
    (void)unused;
    weir_list_for_each (link, &comms) {
        const weir_comm_t *comm = weir_container_of(link, weir_comm_t, link);
        if (weir_children_are_sending(comm) || weir_p2p_hooks.is_sending(comm))
            return false;
    }
    return true;
}

static bool all_are_idle(void *unused)
{
    (void)unused;
    weir_list_for_each (link, &comms)
        if (!is_idle(weir_container_of(link, weir_comm_t, link)))
            return false;
    return true;
}

bool weir_comms_are_winding_up(void)
{
    return is_winding_up;
}

void weir_comms_wind_up(void)
{
    weir_progress_lock();
    is_winding_up = true;
    weir_progress_wait(has_sent_all, NULL);
    weir_list_for_each (link, &comms) {
        weir_comm_t *comm = weir_container_of(link, weir_comm_t, link);
        weir_status_t status =
            weir_fail(WEIR_ERR_STATE,
                      "MPI_Finalize was called with %zu operations unfinished on "
                      "communicator %s",
                      comm->incomplete, comm->name);
        if (comm->incomplete && weir_comm_is_open(comm)) {
            weir_log(WEIR_LOG_WARN, "%s", weir_last_error());
            weir_comm_fail(comm, status);
        }
        weir_comm_fail_locally(comm, weir_fail(WEIR_ERR_STATE, "MPI_Finalize has been called"));
    }
    weir_p2p_hooks.close_graphs(NULL);
    weir_progress_wait(all_are_idle, NULL);
    weir_progress_unlock();
    weir_exposures_unmap_all();
}

void weir_comms_disconnect(void)
{
    weir_progress_lock();
    is_finalized = true;
    weir_list_for_each (link, &comms) {
        weir_comm_t *comm = weir_container_of(link, weir_comm_t, link);
        comm->failure.status = WEIR_OK; /* this reason replaces an earlier abort */
        weir_error_keep(&comm->failure, weir_fail(WEIR_ERR_STATE, "MPI_Finalize has been called"));
        if (comm->is_destroyed)
            retire(comm);
    }
    weir_progress_unlock();
}
