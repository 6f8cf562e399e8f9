/* The life of a transfer: its memory, its UCX requests, and its place in a queue. */
#include "net/ucx.h"

#include <stdlib.h>

enum { MOST_BEGUN = 16 };

_Static_assert(offsetof(weir_ucx_transfer_t, data) % 8 == 0 &&
                   offsetof(weir_ucx_transfer_t, data) ==
                       offsetof(weir_ucx_transfer_t, envelope) + sizeof(weir_ucx_envelope_t),
               "the data are aligned, and follow the envelope");

/* Memory --------------------------------------------------------------------------------------- */

weir_status_t weir_ucx_make_spares(weir_ucx_t *ucx)
{
    for (int i = 0; i < WEIR_UCX_SPARES; i++)
        if (!(ucx->spares[i] = malloc(sizeof *ucx->spares[i] + WEIR_NET_AM_MAX_BYTES)))
            return weir_fail_memory("the network");
    return WEIR_OK;
}

static weir_ucx_transfer_t *take_spare(weir_ucx_t *ucx)
{
    for (int i = 0; i < WEIR_UCX_SPARES; i++) {
        if (!(ucx->spares_in_use & 1U << i)) {
            ucx->spares_in_use |= 1U << i;
            return ucx->spares[i];
        }
    }
    return NULL;
}

weir_ucx_transfer_t *weir_ucx_transfer_create(weir_ucx_peer_t *peer, size_t bytes,
                                              bool may_use_spare)
{
    weir_ucx_transfer_t *transfer = malloc(sizeof *transfer + bytes);
    if (!transfer && may_use_spare && bytes <= WEIR_NET_AM_MAX_BYTES)
        transfer = take_spare(peer->ucx);
    if (transfer)
        *transfer = (weir_ucx_transfer_t){.peer = peer, .bytes = bytes};
    return transfer;
}

void weir_ucx_transfer_free(weir_ucx_transfer_t *transfer)
{
    weir_ucx_t *ucx = transfer->peer->ucx;
    weir_list_remove(&transfer->link);
    weir_list_remove(&transfer->queue_link);
    weir_ucx_leave_region(transfer);
    free(transfer->headers);
    if (transfer->rendezvous)
        weir_ucp.am_data_release(ucx->host.handle, transfer->rendezvous);
    for (int i = 0; ucx->spares_in_use && i < WEIR_UCX_SPARES; i++) {
        if (transfer == ucx->spares[i]) {
            ucx->spares_in_use &= ~(1U << i);
            return;
        }
    }
    free(transfer);
}

/* Requests ------------------------------------------------------------------------------------- */

/* Whatever the cause, the messages behind one that is lost would wait for it for ever. */
static void note_result(weir_ucx_transfer_t *transfer, ucs_status_t result)
{
    transfer->result = transfer->result ?: result;
    if (result != UCS_OK && !transfer->rdma.key)
        weir_ucx_lose_peer(transfer->peer, result);
}

static void end_request(void *request, ucs_status_t result, void *arg)
{
    weir_ucx_transfer_t *transfer = arg;
    weir_ucx_t *ucx = transfer->peer->ucx;
    weir_ucp.request_free(request);
    note_result(transfer, result);
    ucx->requests--;
    if (!--transfer->requests && transfer->finish)
        weir_list_append(&ucx->finished, &transfer->link);
}

static void end_fetch(void *request, ucs_status_t result, size_t bytes, void *arg)
{
    (void)bytes;
    end_request(request, result, arg);
}

ucp_request_param_t weir_ucx_send_params(weir_ucx_transfer_t *transfer)
{
    return (ucp_request_param_t){.op_attr_mask =
                                     UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA,
                                 .cb.send = end_request,
                                 .user_data = transfer};
}

void weir_ucx_track(weir_ucx_transfer_t *transfer, ucs_status_ptr_t request)
{
    if (UCS_PTR_IS_PTR(request)) {
        transfer->requests++;
        transfer->peer->ucx->requests++;
    } else {
        note_result(transfer, UCS_PTR_STATUS(request));
    }
}

void weir_ucx_then(weir_ucx_transfer_t *transfer, weir_ucx_step_t *finish)
{
    transfer->finish = finish;
    if (!transfer->requests)
        weir_list_append(&transfer->peer->ucx->finished, &transfer->link);
}

void weir_ucx_fetch(weir_ucx_transfer_t *transfer, void *to, size_t bytes)
{
    ucp_request_param_t params = weir_ucx_send_params(transfer);
    void *rendezvous = transfer->rendezvous;
    params.cb.recv_am = end_fetch;
    transfer->rendezvous = NULL;
    weir_ucx_track(transfer, weir_ucp.am_recv_data_nbx(transfer->peer->ucx->host.handle, rendezvous,
                                                       to, bytes, &params));
}

bool weir_ucx_settle(weir_ucx_t *ucx)
{
    const bool had_any = !weir_list_is_empty(&ucx->finished);
    for (weir_link_t *link; (link = weir_list_pop(&ucx->finished));) {
        weir_ucx_transfer_t *transfer = weir_ucx_transfer_at(link);
        weir_ucx_step_t *finish = transfer->finish;
        transfer->finish = NULL;
        finish(transfer);
    }
    return had_any;
}

/* Queues --------------------------------------------------------------------------------------- */

void weir_ucx_advance(weir_link_t *queue)
{
    int ahead = 0;
    weir_list_for_each (link, queue) {
        weir_ucx_transfer_t *transfer = weir_ucx_queued_at(link);
        if (ahead && (!transfer->may_overtake || ahead == MOST_BEGUN))
            return;
        if (!transfer->has_begun) {
            transfer->has_begun = true;
            transfer->begin(transfer);
        }
        if (ahead || !transfer->is_done) {
            ahead++;
        } else {
            weir_list_remove(link);
            transfer->end(transfer);
        }
    }
}

void weir_ucx_enqueue(weir_link_t *queue, weir_ucx_transfer_t *transfer)
{
    transfer->queue = queue;
    weir_list_append(queue, &transfer->queue_link);
    weir_ucx_advance(queue);
}

void weir_ucx_mark_done(weir_ucx_transfer_t *transfer)
{
    transfer->is_done = true;
    weir_ucx_leave_region(transfer);
    weir_ucx_advance(transfer->queue);
}
