/* Aborting a communicator, and reclaiming its operations' memory once no rank can touch it. */
#include "base/arguments.h"
#include "base/log.h"
#include "comm/child.h"
#include "profile/profile.h"

static void fail_one(weir_comm_t *comm, weir_status_t status)
{
    weir_error_keep(&comm->failure, status);
    __atomic_store_n(comm->abort_word, 1, __ATOMIC_RELEASE);
    weir_p2p_hooks.abort(comm);
    weir_children_abort(comm);
}

void weir_comm_fail_locally(weir_comm_t *comm, weir_status_t status)
{
    if (!weir_comm_is_open(comm))
        return;
    fail_one(comm, status);
    weir_log(WEIR_LOG_INFO, "%s", comm->failure.text);
    if (comm->paired)
        fail_one(comm->paired, weir_error_raise(&comm->failure));
    if (!weir_comms_are_winding_up()) {
        weir_profile_report_failure();
        weir_error_raise(&comm->failure);
    }
}

weir_error_t weir_comm_failure_for_peers(const weir_comm_t *comm)
{
    weir_error_t error = comm->failure;
    if (error.status != WEIR_ERR_ABORTED) {
        error.status = WEIR_OK;
        weir_error_keep(&error, weir_fail(WEIR_ERR_ABORTED, "rank %d failed: %s", comm->rank,
                                          comm->failure.text));
    }
    return error;
}

/* If memory has run out, the watchdog sends again. */
static void tell_of_abort(weir_comm_t *comm, int rank)
{
    weir_member_t *member = &comm->members[rank];
    const weir_wire_t head = weir_wire_head(comm, rank, WEIR_WIRE_ABORT, 0);
    const weir_error_t error = weir_comm_failure_for_peers(comm);
    const weir_status_t status = weir_peer_send(
        member->peer, &(weir_am_t){&head, &error, sizeof head, sizeof error, .must_arrive = true});
    member->has_missed_abort = status == WEIR_ERR_NO_MEMORY;
    if (!member->has_missed_abort)
        weir_progress_check(status);
    weir_peer_wake(weir_comm_peer(comm, rank));
}

void weir_comm_fail(weir_comm_t *comm, weir_status_t status)
{
    if (!weir_comm_is_open(comm))
        return;
    weir_comm_fail_locally(comm, status);
    for (int rank = 0; rank < comm->size; rank++)
        tell_of_abort(comm, rank);
    weir_error_raise(&comm->failure);
}

void weir_comm_fail_all(weir_status_t status)
{
    weir_error_t error = {0};
    weir_error_keep(&error, status);
    weir_list_for_each (link, weir_comms())
        weir_comm_fail(weir_container_of(link, weir_comm_t, link), weir_error_raise(&error));
    weir_error_raise(&error);
}

weir_status_t weir_comm_give_up(weir_comm_t *comm, weir_status_t status)
{
    weir_progress_lock();
    weir_comm_fail(comm, status);
    weir_progress_unlock();
    return status;
}

weir_status_t weir_comm_abort(weir_comm_t *comm)
{
    WEIR_TRY(weir_check_comm(__func__, comm));
    weir_progress_lock();
    weir_comm_fail(comm, weir_fail(WEIR_ERR_ABORTED, "rank %d aborted communicator %s", comm->rank,
                                   comm->name));
    weir_progress_unlock();
    return WEIR_OK;
}

weir_status_t weir_comm_error(weir_comm_t *comm)
{
    WEIR_TRY(weir_check_comm(__func__, comm));
    weir_progress_lock();
    weir_progress_poll();
    weir_status_t status = comm->failure.status != WEIR_OK ? weir_error_raise(&comm->failure)
                                                           : weir_error_take(&comm->late_error);
    weir_progress_unlock();
    return status;
}

/* After an abort ------------------------------------------------------------------------------- */

void weir_comm_note_held_buffer(weir_comm_t *comm, const void *buffer, size_t bytes)
{
    weir_error_keep(
        &comm->held_buffer,
        weir_fail(WEIR_ERR_TIMEOUT,
                  "a rank of communicator %s on another node did not answer after the "
                  "abort, so the network may still read or write the %zu bytes at %p, and "
                  "other buffers that were in transfer: neither free nor reuse them",
                  comm->name, bytes, buffer));
}

/* Nothing tells when an enqueued kernel has run, so a rank that has one stops only by closing. */
static bool has_just_stopped(const weir_comm_t *comm)
{
    return !comm->has_told_stopped && !comm->is_destroyed && !comm->incomplete &&
           !weir_p2p_hooks.gpus_with_aborted_kernels(comm);
}

void weir_comm_follow_up_abort(weir_comm_t *comm)
{
    const bool tells_stopped = has_just_stopped(comm);
    bool all_have_stopped = true;
    comm->has_told_stopped |= tells_stopped;
    for (int rank = 0; rank < comm->size; rank++) {
        const weir_member_t *member = &comm->members[rank];
        const weir_wire_t head = weir_wire_head(comm, rank, WEIR_WIRE_STOPPED, 0);
        if (member->has_missed_abort)
            tell_of_abort(comm, rank);
        if (tells_stopped && weir_peer_is_local(member->peer))
            weir_comm_tell(comm, rank, &head, sizeof head, NULL, 0);
        all_have_stopped &= !weir_peer_is_local(member->peer) || member->has_stopped;
    }
    if (all_have_stopped)
        weir_p2p_hooks.end_quarantine(comm);
}

weir_status_t weir_comm_export(weir_comm_t *comm, weir_stream_t *stream, int layout,
                               weir_device_comm_t *device)
{
    static const char function[] = "weir_comm_for_device";
    WEIR_TRY(weir_check_export(function, comm, "comm", layout, device));
    WEIR_TRY(weir_check_not_finalized(function));
    WEIR_TRY(weir_stream_check_cuda(function, stream, &stream));
    device->abort_word = weir_gpu_address(stream->gpu, comm->abort_word);
    return WEIR_OK;
}
