/* The origin of a put, a get or a flush. */
#include "net/ucx.h"

#include <stdlib.h>

/* A peer's region in GPU memory. */
typedef struct {
    bool has_lost_put; /* so later signals and flushes would lie */
} remote_t;

/* The data of an operation's transfer. */
typedef struct {
    weir_ucx_access_t head;
    weir_ucx_key_t key; /* of whichever end is GPU memory */
} access_t;

static access_t *access_of(weir_ucx_transfer_t *transfer)
{
    return (access_t *)(void *)transfer->data;
}

static weir_ucx_key_t key_of(const weir_net_remote_t *remote)
{
    weir_ucx_key_t key;
    memcpy(&key, &remote->key, sizeof key);
    return key;
}

static weir_ucx_region_t *gpu_region_of(const weir_net_op_t *op)
{
    weir_ucx_region_t *region = op->region && op->bytes ? op->region->handle : NULL;
    return region && region->memh ? region : NULL;
}

weir_status_t weir_ucx_attach(weir_net_t *net, weir_net_remote_t *remote)
{
    (void)net;
    if (!key_of(remote).is_on_gpu)
        return WEIR_OK;
    if (!weir_ucp.can_forbid_emulation)
        return weir_fail(WEIR_ERR_UNSUPPORTED,
                         "rank %d uses GPUDirect RDMA, but this one has %s. Give all ranks one UCX",
                         remote->rank, weir_ucp.name);
    remote->handle = calloc(1, sizeof(remote_t));
    return remote->handle ? WEIR_OK : weir_fail_memory("a transfer");
}

void weir_ucx_detach(weir_net_t *net, weir_net_remote_t *remote)
{
    (void)net;
    free(remote->handle);
}

static weir_status_t status_of(const weir_ucx_peer_t *peer, ucs_status_t result)
{
    if (result == UCS_ERR_NO_ELEM)
        return weir_fail(WEIR_ERR_STATE, "the memory of a peer is no longer registered");
    if (result == UCS_OK)
        return WEIR_OK;
    return weir_fail(WEIR_ERR_SYSTEM, "a transfer with rank %d through UCX has failed: %s",
                     peer->rank, weir_ucp.status_string(result));
}

static void complete(weir_ucx_transfer_t *transfer)
{
    weir_net_op_t *op = transfer->op;
    const weir_status_t status = status_of(transfer->peer, transfer->result);
    transfer->peer->ucx->ops -= op != NULL;
    weir_ucx_transfer_free(transfer);
    if (op)
        weir_net_complete(op, status);
}

/* As a message --------------------------------------------------------------------------------- */

/* `key` may be NULL. */
static weir_status_t send_and_await(weir_ucx_transfer_t *transfer, const weir_ucx_key_t *key)
{
    weir_ucx_peer_t *peer = transfer->peer;
    weir_ucx_access_t *head = &access_of(transfer)->head;
    head->serial = ++peer->ucx->last_serial;
    head->is_reversed = key;
    transfer->missing_bytes = key ? 0 : head->bytes;
    WEIR_TRY(weir_ucx_send(peer, WEIR_UCX_ACCESS,
                           &(weir_am_t){head, key, sizeof *head, key ? sizeof *key : 0, false}));
    transfer->result = peer->loss;
    if (peer->loss)
        weir_ucx_then(transfer, complete);
    else
        weir_list_append(&peer->awaiting, &transfer->queue_link);
    return WEIR_OK;
}

static weir_status_t start_message(weir_ucx_transfer_t *transfer)
{
    const weir_net_op_t *op = transfer->op;
    weir_ucx_region_t *region = gpu_region_of(op);
    if (region) {
        weir_ucx_key_t key = region->key;
        key.address += (uint64_t)(op->local - region->base);
        weir_ucx_use_region(transfer, region);
        return send_and_await(transfer, &key);
    }
    if (access_of(transfer)->head.is_get)
        return send_and_await(transfer, NULL);
    WEIR_TRY(weir_ucx_send_in_place(transfer, &access_of(transfer)->head, op->local));
    weir_ucx_then(transfer, complete);
    return WEIR_OK;
}

static weir_ucx_transfer_t *find_awaiting(weir_ucx_peer_t *peer, uint32_t serial)
{
    weir_list_for_each (link, &peer->awaiting)
        if (access_of(weir_ucx_queued_at(link))->head.serial == serial)
            return weir_ucx_queued_at(link);
    return NULL;
}

/* The reply to an abandoned access is dropped. */
void weir_ucx_take_reply(weir_ucx_peer_t *peer, const weir_ucx_arrival_t *arrival)
{
    weir_ucx_reply_t reply;
    memcpy(&reply, arrival->head, sizeof reply);
    weir_ucx_transfer_t *transfer = find_awaiting(peer, reply.serial);
    if (!transfer)
        return;
    if (transfer->op && arrival->is_rendezvous) {
        transfer->rendezvous = arrival->body;
        weir_ucx_fetch(transfer, transfer->op->local + reply.offset, arrival->body_bytes);
    } else if (transfer->op && arrival->body_bytes) {
        memcpy(transfer->op->local + reply.offset, arrival->body, arrival->body_bytes);
    }
    transfer->result = transfer->result ?: (ucs_status_t)reply.status;
    transfer->missing_bytes -= arrival->body_bytes;
    if (transfer->missing_bytes && transfer->result == UCS_OK)
        return;
    weir_list_remove(&transfer->queue_link);
    weir_ucx_then(transfer, complete);
}

void weir_ucx_stop_awaiting(weir_ucx_peer_t *peer)
{
    for (weir_link_t *link; (link = weir_list_pop(&peer->awaiting));) {
        weir_ucx_queued_at(link)->result = peer->loss;
        weir_ucx_then(weir_ucx_queued_at(link), complete);
    }
}

/* To or from a peer's GPU memory --------------------------------------------------------------- */

static void begin_rdma(weir_ucx_transfer_t *transfer)
{
    transfer->is_done = !transfer->rdma.bytes;
    if (!transfer->is_done)
        weir_ucx_start_rdma(transfer);
}

/* The data have landed, and so have those of all earlier puts. A signal follows as an empty put,
 * and a flush as an empty get, which waits for the signals. */
static void end_rdma(weir_ucx_transfer_t *transfer)
{
    weir_ucx_access_t *head = &access_of(transfer)->head;
    remote_t *remote = transfer->op ? transfer->op->remote->handle : NULL;
    const bool is_flush = head->is_get && !head->bytes;
    const bool needs_message = remote && (is_flush || head->signal_bytes);
    if (remote && !head->is_get && transfer->result != UCS_OK)
        remote->has_lost_put = true;
    if (needs_message && remote->has_lost_put)
        transfer->result = transfer->result ?: UCS_ERR_NO_ELEM;
    head->bytes = 0;
    if (needs_message && transfer->result == UCS_OK) {
        const weir_am_t signal = {head, NULL, sizeof *head, 0, false};
        const weir_status_t status = is_flush
                                         ? send_and_await(transfer, NULL)
                                         : weir_ucx_send(transfer->peer, WEIR_UCX_ACCESS, &signal);
        if (is_flush && status == WEIR_OK)
            return;
        transfer->result = status == WEIR_OK ? transfer->peer->loss : UCS_ERR_NO_MEMORY;
    }
    complete(transfer);
}

static void queue_rdma(weir_ucx_transfer_t *transfer)
{
    const weir_net_op_t *op = transfer->op;
    access_t *access = access_of(transfer);
    weir_ucx_region_t *region = gpu_region_of(op);
    if (region) {
        weir_ucx_use_region(transfer, region);
        transfer->rdma.memh = region->memh;
    }
    access->key = key_of(op->remote);
    access->key.address += op->offset;
    transfer->rdma.local = op->local;
    transfer->rdma.key = &access->key;
    transfer->rdma.bytes = op->bytes;
    transfer->rdma.is_get = access->head.is_get;
    transfer->may_overtake = op->may_overtake;
    transfer->begin = begin_rdma;
    transfer->end = end_rdma;
    weir_ucx_enqueue(&transfer->peer->rdma_ops, transfer);
}

/* The calls ------------------------------------------------------------------------------------ */

static weir_ucx_access_t describe(const weir_net_op_t *op, bool is_get)
{
    weir_ucx_access_t head = {.region = key_of(op->remote).region,
                              .offset = op->offset,
                              .bytes = op->bytes,
                              .is_get = is_get,
                              .may_overtake = op->may_overtake};
    if (op->signal.remote) {
        head.signal_region = key_of(op->signal.remote).region;
        head.signal_offset = op->signal.offset;
        head.signal_value = op->signal.value;
        head.signal_bytes = (uint8_t)op->signal.bytes;
    }
    return head;
}

static weir_status_t start(weir_ucx_t *ucx, weir_net_op_t *op, bool is_get)
{
    weir_ucx_peer_t *peer = NULL;
    if (op->signal.remote && op->signal.remote->handle)
        return weir_fail(WEIR_ERR_ARGUMENT, "a signal must lie in host memory");
    WEIR_TRY(weir_ucx_find_peer(ucx, op->remote->rank, &peer));
    const weir_ucx_access_t head = describe(op, is_get);
    const bool is_remote_on_gpu = op->remote->handle;
    if (!is_get && op->bytes <= WEIR_UCX_COPIED_BYTES && !is_remote_on_gpu && !gpu_region_of(op)) {
        WEIR_TRY(weir_ucx_send(peer, WEIR_UCX_ACCESS,
                               &(weir_am_t){&head, op->local, sizeof head, op->bytes, false}));
        weir_net_complete(op, status_of(peer, peer->loss));
        return WEIR_OK;
    }
    weir_ucx_transfer_t *transfer = weir_ucx_transfer_create(peer, sizeof(access_t), false);
    if (!transfer)
        return weir_fail_memory("a transfer");
    access_of(transfer)->head = head;
    transfer->op = op;
    op->handle = transfer;
    weir_status_t status = WEIR_OK;
    ucx->ops++;
    if (is_remote_on_gpu) {
        queue_rdma(transfer);
    } else if ((status = start_message(transfer)) != WEIR_OK) {
        ucx->ops--;
        weir_ucx_transfer_free(transfer);
    }
    weir_ucx_settle(ucx);
    return status;
}

weir_status_t weir_ucx_put(weir_net_t *net, weir_net_op_t *op)
{
    return start(weir_as_ucx(net), op, false);
}

weir_status_t weir_ucx_get(weir_net_t *net, weir_net_op_t *op)
{
    return start(weir_as_ucx(net), op, true);
}

/* The target serves accesses in order, so an empty get is a flush. */
weir_status_t weir_ucx_flush(weir_net_t *net, weir_net_op_t *op)
{
    op->offset = op->bytes = 0;
    return weir_ucx_get(net, op);
}

bool weir_ucx_abandon(weir_net_t *net, weir_net_op_t *op)
{
    weir_ucx_transfer_t *transfer = op->handle;
    transfer->op = NULL;
    weir_as_ucx(net)->ops--;
    if (transfer->requests || weir_link_is_listed(&transfer->link))
        return false;
    /* The target may yet use the key that a reversed access has given it. */
    const bool has_let_go = !access_of(transfer)->head.is_reversed;
    weir_ucx_transfer_free(transfer);
    return has_let_go;
}
