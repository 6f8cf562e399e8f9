/* The point-to-point calls on a communicator that Weir matches. */
#ifndef WEIR_MPI_EXCHANGE_H
#define WEIR_MPI_EXCHANGE_H

#include "data/host.h"
#include "request.h"

#include <limits.h>

/* Each call has its own copy of the fast paths, in which its mode and count are constants. */
#define EXCHANGE_INLINE static inline __attribute__((always_inline))

/* The general paths, for any data. There is one transfer, or a receive and then a send. */
int exchange_in_full(const char *call, comm_t *comm, int count, const transfer_t *transfers,
                     MPI_Status *status);
int exchange_request(const char *call, comm_t *comm, int count, const transfer_t *transfers,
                     bool is_persistent, MPI_Request *handle);

/* Host memory of a common type takes a fast path, with no view. */
EXCHANGE_INLINE bool is_plain(const comm_t *comm, const transfer_t *transfer, size_t limit,
                              size_t *bytes)
{
    const bool receives = transfer->mode == MODE_RECEIVE;
    return !layer.is_profiled && !transfer->incoming &&
           ((unsigned)transfer->peer < (unsigned)comm->peers ||
            (receives && transfer->peer == MPI_ANY_SOURCE)) &&
           ((unsigned)transfer->tag <= (unsigned)layer.tag_limit ||
            (receives && transfer->tag == MPI_ANY_TAG)) &&
           host_has_plainly(transfer->buffer, transfer->count, transfer->type, limit, bytes);
}

EXCHANGE_INLINE bool goes_at_once(const comm_t *comm, const transfer_t *send)
{
    size_t bytes = 0;
    return (send->mode == MODE_STANDARD || send->mode == MODE_COPIED) &&
           is_plain(comm, send, EAGER_BYTES, &bytes) &&
           weir_ext_try_to_send(comm->weir, send->buffer, bytes, send->peer, send->tag);
}

EXCHANGE_INLINE bool receives_plainly(const comm_t *comm, const transfer_t *transfer, size_t *bytes)
{
    return transfer->mode == MODE_RECEIVE && is_plain(comm, transfer, INT_MAX, bytes);
}

EXCHANGE_INLINE int receive_now(const comm_t *comm, const transfer_t *receive, size_t bytes,
                                MPI_Status *status)
{
    weir_receipt_t receipt = empty_receipt;
    weir_status_t outcome = weir_ext_receive(comm->weir, (void *)receive->buffer, bytes,
                                             receive->peer, receive->tag, NULL, &receipt);
    status_set(status, &receipt);
    return error_class_of(outcome);
}

EXCHANGE_INLINE int receive_later(const char *call, comm_t *comm, const transfer_t *receive,
                                  size_t bytes, MPI_Request *handle)
{
    request_t *request = NULL;
    TRY(request_create(call, comm, &request));
    message_t *message = request->messages;
    message_address(call, comm, MODE_RECEIVE, receive->peer, message);
    message->view.layout = NULL;
    request->message_count = 1;
    request->is_active = true;
    weir_status_t outcome = weir_ext_receive(comm->weir, (void *)receive->buffer, bytes,
                                             receive->peer, receive->tag, &message->pending, NULL);
    if (outcome == WEIR_OK)
        *handle = request->handle;
    else
        request_destroy(request);
    return error_class_of(outcome);
}

/* exchange_now and exchange_later raise their errors. */
EXCHANGE_INLINE int exchange_now(const char *call, comm_t *comm, int count,
                                 const transfer_t *transfers, MPI_Status *status)
{
    size_t bytes = 0;
    int error = MPI_SUCCESS;
    count -= goes_at_once(comm, &transfers[count - 1]);
    if (count == 1 && receives_plainly(comm, transfers, &bytes))
        error = receive_now(comm, transfers, bytes, status);
    else if (count)
        error = exchange_in_full(call, comm, count, transfers, status);
    if (error != MPI_SUCCESS)
        comm_raise(call, comm, error);
    requests_reap();
    return error;
}

EXCHANGE_INLINE int exchange_later(const char *call, comm_t *comm, int count,
                                   const transfer_t *transfers, bool is_persistent,
                                   MPI_Request *handle)
{
    const bool is_single = count == 1 && !is_persistent && handle;
    size_t bytes = 0;
    if (is_single && goes_at_once(comm, transfers)) {
        *handle = request_sent->handle;
        return MPI_SUCCESS;
    }
    const int error = is_single && receives_plainly(comm, transfers, &bytes)
                          ? receive_later(call, comm, transfers, bytes, handle)
                          : exchange_request(call, comm, count, transfers, is_persistent, handle);
    return error == MPI_SUCCESS ? error : comm_raise(call, comm, error);
}

/* matched.c ------------------------------------------------------------------------------------ */

/* Makes a handle for a message that a probe has taken. */
int matched_create(comm_t *comm, const weir_receipt_t *receipt, weir_incoming_t *incoming,
                   MPI_Message *handle);

/* If the handle is the layer's, frees it, addresses the receive, and returns its communicator,
 * held. */
comm_t *matched_take(MPI_Message *handle, transfer_t *receive);

#endif
