/* Messages to and from peers, in order, as UCP's active messages. */
#include "base/sizes.h"
#include "base/thread.h"
#include "net/ucx.h"

#include <stdlib.h>

enum { AM_ID = 0, LONGEST_HEAD = 256 };

/* Peers ---------------------------------------------------------------------------------------- */

void weir_ucx_lose_peer(weir_ucx_peer_t *peer, ucs_status_t cause)
{
    if (peer->loss)
        return;
    peer->loss = cause;
    weir_list_remove(&peer->link);
    weir_list_append(&peer->ucx->lost, &peer->link);
}

static void note_loss(void *peer, ucp_ep_h ep, ucs_status_t cause)
{
    (void)ep;
    weir_ucx_lose_peer(peer, cause);
}

static weir_ucx_peer_t *peer_of(weir_ucx_t *ucx, int rank)
{
    if (!ucx->peers[rank] && (ucx->peers[rank] = malloc(sizeof **ucx->peers)))
        *ucx->peers[rank] = (weir_ucx_peer_t){.ucx = ucx, .rank = rank};
    return ucx->peers[rank];
}

weir_status_t weir_ucx_find_peer(weir_ucx_t *ucx, int rank, weir_ucx_peer_t **peer)
{
    weir_ucx_peer_t *found = *peer = peer_of(ucx, rank);
    if (!found)
        return weir_fail_memory("a connection");
    if (found->ep || found->loss)
        return WEIR_OK;
    return weir_ucx_connect(&ucx->host, &ucx->host, rank, (ucp_err_handler_t){note_loss, found},
                            &found->ep);
}

/* Sending -------------------------------------------------------------------------------------- */

static ucs_status_ptr_t post(weir_ucx_peer_t *peer, weir_ucx_kind_t kind,
                             weir_ucx_envelope_t *envelope, size_t head_bytes, const void *body,
                             size_t body_bytes, const ucp_request_param_t *params)
{
    weir_ucx_t *ucx = peer->ucx;
    if (peer->loss || !peer->ep)
        return UCS_STATUS_PTR(peer->loss ?: UCS_ERR_NOT_CONNECTED);
    *envelope = (weir_ucx_envelope_t){ucx->rank, kind, peer->sent};
    void *request = weir_ucp.am_send_nbx(peer->ep, AM_ID, envelope, sizeof *envelope + head_bytes,
                                         body, body_bytes, params);
    if (UCS_PTR_IS_ERR(request))
        return request;
    peer->sent += kind != WEIR_UCX_REPLY;
    ucx->sends++;
    if (!weir_link_is_listed(&peer->link))
        weir_list_append(&ucx->unflushed, &peer->link);
    return request;
}

/* UCX takes a short message at once, if it has room. Over TCP, that is any up to a segment. */
static bool send_at_once(weir_ucx_peer_t *peer, weir_ucx_kind_t kind, const weir_am_t *am)
{
    static const ucp_request_param_t params = {.op_attr_mask = UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL |
                                                               UCP_OP_ATTR_FIELD_FLAGS,
                                               .flags = UCP_AM_SEND_FLAG_EAGER};
    struct {
        weir_ucx_envelope_t envelope;
        char head[LONGEST_HEAD];
    } header;
    memcpy(header.head, am->head, am->head_bytes);
    return !post(peer, kind, &header.envelope, am->head_bytes, am->body, am->body_bytes, &params);
}

/* A spare comes back once the send that has it is complete. */
static weir_ucx_transfer_t *await_buffer(weir_ucx_peer_t *peer, size_t bytes)
{
    const uint64_t deadline = weir_now() + WEIR_SECOND;
    weir_ucx_transfer_t *copy = NULL;
    while (!(copy = weir_ucx_transfer_create(peer, bytes, true)) && weir_now() < deadline) {
        weir_ucx_worker_progress(&peer->ucx->host);
        weir_ucx_settle(peer->ucx);
    }
    return copy;
}

weir_status_t weir_ucx_send(weir_ucx_peer_t *peer, weir_ucx_kind_t kind, const weir_am_t *am)
{
    const bool is_head_short = am->head_bytes <= LONGEST_HEAD;
    if (peer->loss || (is_head_short && send_at_once(peer, kind, am)))
        return WEIR_OK;
    const size_t bytes = am->head_bytes + am->body_bytes;
    weir_ucx_transfer_t *copy = am->must_arrive
                                    ? await_buffer(peer, bytes)
                                    : weir_ucx_transfer_create(peer, bytes, kind == WEIR_UCX_REPLY);
    if (!copy)
        return weir_fail_memory("a message");
    weir_am_copy(copy->data, am);
    const size_t head_bytes = is_head_short ? am->head_bytes : 0;
    ucp_request_param_t params = weir_ucx_send_params(copy);
    params.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
    params.flags = UCP_AM_SEND_FLAG_EAGER;
    weir_ucx_track(copy, post(peer, kind, &copy->envelope, head_bytes, copy->data + head_bytes,
                              bytes - head_bytes, &params));
    if (copy->requests)
        weir_ucx_then(copy, weir_ucx_transfer_free);
    else
        weir_ucx_transfer_free(copy);
    return WEIR_OK;
}

/* Each fragment of a put is a put of its own, and the last has the signal. */
weir_status_t weir_ucx_send_in_place(weir_ucx_transfer_t *transfer, const weir_ucx_access_t *access,
                                     const char *data)
{
    const ucp_request_param_t params = weir_ucx_send_params(transfer);
    const size_t most = transfer->peer->ucx->fragment_bytes;
    const size_t count = weir_divide_up(access->bytes, most);
    transfer->headers = malloc(count * sizeof *transfer->headers);
    if (!transfer->headers)
        return weir_fail_memory("a transfer");
    for (size_t i = 0; i < count && transfer->result == UCS_OK; i++) {
        weir_ucx_header_t *header = &transfer->headers[i];
        const size_t bytes = weir_min(access->bytes - i * most, most);
        if (access->is_get) {
            header->reply = (weir_ucx_reply_t){access->serial, UCS_OK, i * most};
        } else {
            header->access = *access;
            header->access.offset += i * most;
            header->access.bytes = bytes;
            header->access.signal_bytes = i + 1 == count ? access->signal_bytes : 0;
        }
        weir_ucx_track(transfer,
                       post(transfer->peer, access->is_get ? WEIR_UCX_REPLY : WEIR_UCX_ACCESS,
                            &header->envelope,
                            access->is_get ? sizeof header->reply : sizeof header->access,
                            data + i * most, bytes, &params));
    }
    return WEIR_OK;
}

/* Receiving ------------------------------------------------------------------------------------ */

static void take_in_turn(weir_ucx_transfer_t *message)
{
    message->peer->arrived++;
    if (message->envelope.kind == WEIR_UCX_AM)
        weir_list_append(&message->peer->ucx->inbox, &message->link);
    else
        weir_ucx_serve(message);
}

static bool take_an_early_one(weir_ucx_peer_t *peer)
{
    weir_list_for_each (link, &peer->early) {
        if (weir_ucx_transfer_at(link)->envelope.sequence == peer->arrived) {
            weir_list_remove(link);
            take_in_turn(weir_ucx_transfer_at(link));
            return true;
        }
    }
    return false;
}

static weir_ucx_transfer_t *copy_message(weir_ucx_peer_t *peer, const weir_ucx_arrival_t *arrival)
{
    const weir_am_t am = {arrival->head, arrival->body, arrival->head_bytes,
                          arrival->is_rendezvous ? 0 : arrival->body_bytes, false};
    weir_ucx_transfer_t *message =
        weir_ucx_transfer_create(peer, am.head_bytes + am.body_bytes, true);
    if (!message)
        return NULL;
    weir_am_copy(message->data, &am);
    message->rendezvous = arrival->is_rendezvous ? arrival->body : NULL;
    return message;
}

/* Returns whether the message is kept. */
static bool take(weir_ucx_peer_t *peer, const weir_ucx_envelope_t *envelope,
                 const weir_ucx_arrival_t *arrival)
{
    const bool is_in_turn = envelope->sequence == peer->arrived;
    if (is_in_turn && envelope->kind == WEIR_UCX_ACCESS && weir_ucx_try_put(peer, arrival)) {
        peer->arrived++;
        return false;
    }
    weir_ucx_transfer_t *message = copy_message(peer, arrival);
    if (!message) {
        weir_error_keep(&peer->ucx->failure, weir_fail_memory("a message from another node"));
        weir_ucx_lose_peer(peer, UCS_ERR_NO_MEMORY);
        return false;
    }
    message->envelope = *envelope;
    if (is_in_turn)
        take_in_turn(message);
    else
        weir_list_append(&peer->early, &message->link);
    return true;
}

/* For a rendezvous, UCS_OK drops the data, and ends the peer's send. */
static ucs_status_t receive(void *arg, const void *header, size_t header_bytes, void *data,
                            size_t bytes, const ucp_am_recv_param_t *params)
{
    weir_ucx_t *ucx = arg;
    weir_ucx_envelope_t envelope;
    memcpy(&envelope, header, sizeof envelope);
    const weir_ucx_arrival_t arrival = {(const char *)header + sizeof envelope, data,
                                        header_bytes - sizeof envelope, bytes,
                                        params->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV};
    if (ucx->is_closing)
        return UCS_OK;
    weir_ucx_peer_t *peer = peer_of(ucx, envelope.rank);
    if (!peer) {
        weir_error_keep(&ucx->failure, weir_fail_memory("a connection"));
        return UCS_OK;
    }
    if (envelope.kind == WEIR_UCX_REPLY) {
        weir_ucx_take_reply(peer, &arrival);
        return UCS_OK;
    }
    const bool is_kept = take(peer, &envelope, &arrival);
    while (take_an_early_one(peer))
        continue;
    return is_kept && arrival.is_rendezvous ? UCS_INPROGRESS : UCS_OK;
}

weir_status_t weir_ucx_listen(weir_ucx_t *ucx)
{
    const ucp_am_handler_param_t params = {
        .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_FLAGS |
                      UCP_AM_HANDLER_PARAM_FIELD_CB | UCP_AM_HANDLER_PARAM_FIELD_ARG,
        .id = AM_ID,
        .flags = UCP_AM_FLAG_WHOLE_MSG,
        .cb = receive,
        .arg = ucx};
    return weir_check_ucx("ucp_worker_set_am_recv_handler",
                          weir_ucp.worker_set_am_recv_handler(ucx->host.handle, &params));
}
