/*
 * UCP's own put and get, whose remote end is always GPU memory.
 *
 * An adapter refuses a key that is no longer registered, and breaks the connection with all that is
 * under way on it. So each access that fails is tried once more, alone on a new connection.
 */
#include "net/ucx.h"

static weir_ucx_rdma_ep_t *endpoint_of(const weir_ucx_transfer_t *transfer)
{
    return transfer->rdma.memh ? &transfer->peer->from_gpu : &transfer->peer->from_host;
}

static void note_break(void *arg, ucp_ep_h ep, ucs_status_t result)
{
    (void)ep;
    (void)result;
    ((weir_ucx_rdma_ep_t *)arg)->is_broken = true;
}

/* Neither worker has cuda_ipc, so unpacking a key is cheap, and calls no CUDA. */
static ucs_status_t prepare(weir_ucx_rdma_ep_t *endpoint, weir_ucx_transfer_t *transfer)
{
    const weir_ucx_peer_t *peer = transfer->peer;
    const weir_ucx_t *ucx = peer->ucx;
    if (peer->loss)
        return peer->loss;
    if (!weir_ucp.can_forbid_emulation)
        return UCS_ERR_UNSUPPORTED;
    if (!endpoint->ep &&
        weir_ucx_connect(transfer->rdma.memh ? &ucx->gpu : &ucx->host, &ucx->gpu, peer->rank,
                         (ucp_err_handler_t){note_break, endpoint}, &endpoint->ep) != WEIR_OK)
        return UCS_ERR_UNREACHABLE;
    return weir_ucp.ep_rkey_unpack(endpoint->ep, transfer->rdma.key->rkey, &transfer->rdma.rkey);
}

/* A put is followed by a flush. UCX's fence would be quicker, but may wait for the peer. */
static void post(weir_ucx_rdma_ep_t *endpoint, weir_ucx_transfer_t *transfer)
{
    const ucp_request_param_t plain = weir_ucx_send_params(transfer);
    ucp_request_param_t params = plain;
    params.op_attr_mask |= transfer->rdma.memh ? UCP_OP_ATTR_FIELD_MEMH : 0;
    params.memh = transfer->rdma.memh;
    const uint64_t address = transfer->rdma.key->address;
    if (transfer->rdma.is_get) {
        weir_ucx_track(transfer,
                       weir_ucp.get_nbx(endpoint->ep, transfer->rdma.local, transfer->rdma.bytes,
                                        address, transfer->rdma.rkey, &params));
        return;
    }
    weir_ucx_track(transfer,
                   weir_ucp.put_nbx(endpoint->ep, transfer->rdma.local, transfer->rdma.bytes,
                                    address, transfer->rdma.rkey, &params));
    weir_ucx_track(transfer, weir_ucp.ep_flush_nbx(endpoint->ep, &plain));
}

static void finish(weir_ucx_transfer_t *transfer);

static void post_waiting(weir_ucx_rdma_ep_t *endpoint)
{
    if (endpoint->is_broken) {
        weir_ucx_disconnect(&endpoint->ep);
        endpoint->is_broken = endpoint->posted;
    }
    weir_list_for_each (link, &endpoint->waiting) {
        weir_ucx_transfer_t *transfer = weir_ucx_transfer_at(link);
        if (endpoint->posted &&
            (endpoint->is_broken || endpoint->is_retrying || transfer->rdma.is_retry))
            return;
        weir_list_remove(link);
        endpoint->posted++;
        endpoint->is_retrying = transfer->rdma.is_retry;
        transfer->result = prepare(endpoint, transfer);
        if (transfer->result == UCS_OK)
            post(endpoint, transfer);
        weir_ucx_then(transfer, finish);
    }
}

static void finish(weir_ucx_transfer_t *transfer)
{
    weir_ucx_rdma_ep_t *endpoint = endpoint_of(transfer);
    const bool has_failed = transfer->result != UCS_OK;
    if (transfer->rdma.rkey)
        weir_ucp.rkey_destroy(transfer->rdma.rkey);
    transfer->rdma.rkey = NULL;
    endpoint->posted--;
    endpoint->is_broken |= has_failed;
    if (has_failed && !transfer->rdma.is_retry) {
        transfer->rdma.is_retry = true;
        weir_list_append(&endpoint->waiting, &transfer->link);
    } else {
        weir_ucx_mark_done(transfer);
    }
    post_waiting(endpoint);
}

void weir_ucx_start_rdma(weir_ucx_transfer_t *transfer)
{
    weir_list_append(&endpoint_of(transfer)->waiting, &transfer->link);
    post_waiting(endpoint_of(transfer));
}
