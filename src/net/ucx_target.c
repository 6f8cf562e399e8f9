/* The target of an access that comes as a message. It looks the region up, so a late access can
 * reach no memory that is deregistered. */
#include "net/ucx.h"

static const weir_ucx_access_t *head_of(const weir_ucx_transfer_t *access)
{
    return (const void *)access->data;
}

static weir_ucx_region_t *region_of(weir_ucx_t *ucx, const weir_ucx_access_t *head)
{
    return weir_ucx_find_region(ucx, head->region, head->offset, head->bytes);
}

static void store_signal(weir_ucx_t *ucx, const weir_ucx_access_t *head)
{
    const weir_ucx_region_t *words =
        head->signal_bytes ? weir_ucx_find_region(ucx, head->signal_region, head->signal_offset,
                                                  head->signal_bytes)
                           : NULL;
    if (!words)
        return;
    void *word = words->base + head->signal_offset;
    if (head->signal_bytes == sizeof(uint32_t))
        __atomic_store_n((uint32_t *)word, (uint32_t)head->signal_value, __ATOMIC_RELEASE);
    else
        __atomic_store_n((uint64_t *)word, head->signal_value, __ATOMIC_RELEASE);
}

/* `data` is NULL if they have landed already. */
static void finish_put(weir_ucx_t *ucx, const weir_ucx_access_t *head, const void *data)
{
    const weir_ucx_region_t *region = region_of(ucx, head);
    if (region && data && head->bytes)
        memcpy(region->base + head->offset, data, head->bytes);
    if (region && !region->has_lost_put)
        store_signal(ucx, head);
}

bool weir_ucx_try_put(weir_ucx_peer_t *peer, const weir_ucx_arrival_t *arrival)
{
    weir_ucx_access_t head;
    memcpy(&head, arrival->head, sizeof head);
    if (peer->access_count || arrival->is_rendezvous || head.is_get || head.is_reversed)
        return false;
    finish_put(peer->ucx, &head, arrival->body);
    return true;
}

/* Accesses that take their turn ---------------------------------------------------------------- */

static void reply(weir_ucx_transfer_t *access, const void *data, size_t bytes)
{
    const weir_ucx_reply_t head = {head_of(access)->serial, access->result, 0};
    weir_error_keep(&access->peer->ucx->failure,
                    weir_ucx_send(access->peer, WEIR_UCX_REPLY,
                                  &(weir_am_t){&head, data, sizeof head, bytes, false}));
}

static void end_put(weir_ucx_transfer_t *put)
{
    const weir_ucx_access_t *head = head_of(put);
    weir_ucx_region_t *region = region_of(put->peer->ucx, head);
    if (region && put->result != UCS_OK)
        region->has_lost_put = true;
    const bool has_data = !head->is_reversed && put->bytes > sizeof *head;
    finish_put(put->peer->ucx, head, has_data ? head + 1 : NULL);
}

static void end_access(weir_ucx_transfer_t *access)
{
    const weir_ucx_access_t *head = head_of(access);
    if (!head->is_get)
        end_put(access);
    if (head->is_reversed || (head->is_get && access->result != UCS_OK))
        reply(access, NULL, 0);
    access->peer->access_count--;
    weir_ucx_transfer_free(access);
}

/* The origin's end is GPU memory, so this end reads or writes that. */
static void begin_reversed(weir_ucx_transfer_t *access, char *local)
{
    const weir_ucx_access_t *head = head_of(access);
    access->rdma.local = local;
    access->rdma.key = (const void *)(head + 1);
    access->rdma.bytes = head->bytes;
    access->rdma.is_get = !head->is_get;
    weir_ucx_start_rdma(access);
}

static void begin_access(weir_ucx_transfer_t *access)
{
    const weir_ucx_access_t *head = head_of(access);
    weir_ucx_region_t *region = region_of(access->peer->ucx, head);
    char *local = region && head->bytes ? region->base + head->offset : NULL;
    const bool is_short = head->is_get ? head->bytes <= WEIR_UCX_COPIED_BYTES : !access->rendezvous;
    access->result = region ? access->peer->loss : UCS_ERR_NO_ELEM;
    if (access->result != UCS_OK || (is_short && !head->is_reversed)) {
        if (head->is_get && !head->is_reversed && access->result == UCS_OK)
            reply(access, local, head->bytes);
        access->is_done = true;
        return;
    }
    weir_ucx_use_region(access, region);
    if (head->is_reversed) {
        begin_reversed(access, local);
        return;
    }
    if (!head->is_get)
        weir_ucx_fetch(access, local, head->bytes);
    else if (weir_ucx_send_in_place(access, head, local) != WEIR_OK)
        access->result = UCS_ERR_NO_MEMORY;
    weir_ucx_then(access, weir_ucx_mark_done);
}

/* Only an endpoint of its own tells this rank if the origin dies amid the access. */
static void admit(weir_ucx_transfer_t *access)
{
    const weir_ucx_access_t *head = head_of(access);
    weir_ucx_t *ucx = access->peer->ucx;
    if (!ucx->is_closing)
        weir_error_keep(&ucx->failure, weir_ucx_find_peer(ucx, access->peer->rank, &access->peer));
    access->may_overtake = head->may_overtake;
    access->begin = begin_access;
    access->end = end_access;
    weir_ucx_enqueue(&access->peer->accesses, access);
}

void weir_ucx_serve(weir_ucx_transfer_t *access)
{
    access->peer->access_count++;
    weir_ucx_then(access, admit);
}
