/* A copy lies in the layer's own memory. So an attached buffer only sets a limit, and serves the
 * communicators that the MPI matches. */
#include "buffered.h"

#include "request.h"

#include <inttypes.h>

/* A sender may learn late of a receive that has ended, so it waits this long for room. */
#define ROOM_PATIENCE WEIR_SECOND
#define FIRST_SCAN_DELAY WEIR_MILLISECOND

attached_t attached_to_process, attached_to_sessions;

static bool fits(const attached_t *attached, uint64_t bytes)
{
    return attached->copies.bytes + bytes <= attached->bytes;
}

/* The oldest copy may be for another receiver than the one that makes room, so all are scanned. */
static bool await_room(attached_t *attached, uint64_t bytes)
{
    const uint64_t began = weir_now();
    weir_backoff_t backoff = {0};
    for (uint64_t waited = 0, scan_after = FIRST_SCAN_DELAY;
         !fits(attached, bytes) && waited < ROOM_PATIENCE; weir_backoff(&backoff)) {
        waited = weir_now() - began;
        weir_ext_poll();
        progress_poke_mpi();
        requests_reap();
        if (waited >= weir_min(scan_after, ROOM_PATIENCE)) {
            backlog_scan(&attached->copies);
            scan_after *= 2;
        }
    }
    return fits(attached, bytes);
}

static attached_t *attached_for(comm_t *comm)
{
    if (comm->attached.bytes)
        return &comm->attached;
    return attached_to_process.bytes ? &attached_to_process : &attached_to_sessions;
}

int buffered_send(message_t *message)
{
    const uint64_t bytes = message->view.bytes;
    attached_t *attached = attached_for(message->comm);
    if (!fits(attached, bytes) && (bytes > attached->bytes || !await_room(attached, bytes)))
        return fail(MPI_ERR_BUFFER,
                    "the message has %" PRIu64 " bytes, but the attached buffer has %" PRIu64
                    ", of which earlier messages hold %" PRIu64,
                    bytes, attached->bytes, attached->copies.bytes);
    request_t *copy = NULL;
    TRY(request_create_hidden(message->call, message->comm, &copy));
    copy->message_count = 1;
    copy->messages[0] = *message;
    copy->messages[0].mode = MODE_COPIED;
    layout_hold(message->view.layout);
    /* On the host, as the program may reset its GPU before the copy has been received. */
    int error = pack_buf_take(&message->view, false, &copy->messages[0].pack_buf);
    if (error == MPI_SUCCESS)
        error = request_start(copy);
    if (error == MPI_SUCCESS)
        backlog_add(&attached->copies, copy, bytes);
    else
        request_destroy(copy);
    return error;
}
