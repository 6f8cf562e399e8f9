#include "peer/peer.h"

#include "base/polling.h"

#include <errno.h>
#include <stdlib.h>

_Static_assert((int)WEIR_AM_MAX_BYTES <= (int)WEIR_MAILBOX_MAX_BYTES,
               "an AM must fit in a mailbox");

enum { CELLS_PREFETCHED = 5 };

/* This layer's active messages are nothing but their kind. */
enum {
    AM_RANK_LOST = WEIR_AM_PEER, /* a rank of the sender's node has died */
    AM_PING,
    AM_PONG,
};

typedef struct {
    weir_link_t link;
    size_t bytes;
    char data[];
} queued_t;

static weir_status_t tell(weir_peer_t *peer, uint32_t kind)
{
    return weir_peer_send(peer, &(weir_am_t){.head = &kind, .head_bytes = sizeof kind});
}

weir_status_t weir_peer_ping(weir_peer_t *peer)
{
    const weir_status_t status = tell(peer, AM_PING);
    peer->owes_pong = status == WEIR_OK;
    return status;
}

static void receive_am(weir_peer_t *peer, const void *message, size_t bytes)
{
    const uint32_t kind = *(const uint32_t *)message;
    (void)bytes;
    if (kind == AM_RANK_LOST)
        peer->group->has_lost_rank = true;
    else if (kind == AM_PING)
        tell(peer, AM_PONG);
    else
        peer->owes_pong = false;
}

static weir_am_handler_t handlers[WEIR_AM_KINDS / WEIR_AM_LAYER_KINDS] = {receive_am};

void weir_am_set_handler(uint32_t first_kind, weir_am_handler_t handler)
{
    handlers[first_kind / WEIR_AM_LAYER_KINDS] = handler;
}

void weir_am_dispatch(weir_peer_t *peer, const void *message, size_t bytes)
{
    handlers[*(const uint32_t *)message / WEIR_AM_LAYER_KINDS](peer, message, bytes);
}

bool weir_peer_read(weir_peer_t *peer, void *to, uint64_t from, size_t bytes)
{
    const int error = weir_process_read(peer->process, to, from, bytes);
    if (error && error != EFAULT)
        peer->caps &= ~WEIR_CAP_READ;
    return !error;
}

weir_status_t weir_peer_send(weir_peer_t *peer, const weir_am_t *am)
{
    weir_peer_group_t *group = peer->group;
    const size_t bytes = am->head_bytes + am->body_bytes;
    peer->messages_sent++;
    if (!weir_peer_is_local(peer))
        return group->is_draining ? WEIR_OK : weir_net_send(group->net, peer->rank, am);
    char *cell =
        weir_list_is_empty(&peer->backlog) ? weir_mailbox_reserve(&peer->outbox, bytes) : NULL;
    if (cell) {
        weir_am_copy(cell, am);
        weir_mailbox_publish(&peer->outbox, bytes);
        return WEIR_OK;
    }
    queued_t *queued = malloc(sizeof *queued + bytes);
    if (!queued)
        return weir_fail_memory("a message");
    queued->bytes = bytes;
    weir_am_copy(queued->data, am);
    if (weir_list_is_empty(&peer->backlog))
        weir_peer_wake(peer);
    weir_list_append(&peer->backlog, &queued->link);
    group->backlog_count++;
    return WEIR_OK;
}

static bool push_backlog(weir_peer_t *peer)
{
    bool moved = false;
    weir_list_for_each (link, &peer->backlog) {
        queued_t *queued = weir_container_of(link, queued_t, link);
        char *cell = weir_mailbox_reserve(&peer->outbox, queued->bytes);
        if (!cell)
            break;
        memcpy(cell, queued->data, queued->bytes);
        weir_mailbox_publish(&peer->outbox, queued->bytes);
        weir_list_remove(link);
        peer->group->backlog_count--;
        free(queued);
        moved = true;
    }
    if (moved)
        weir_peer_wake(peer);
    return moved;
}

bool weir_peer_poll(weir_peer_t *peer)
{
    int delivered = 0;
    for (; delivered < WEIR_MOST_AMS_PER_POLL; delivered++) {
        const weir_cell_t *cell = weir_mailbox_peek(peer->inbox);
        if (!cell)
            break;
        /* In a burst the next cells are written too, and their misses can overlap. */
        for (int ahead = 1; ahead <= CELLS_PREFETCHED; ahead++)
            __builtin_prefetch(cell + ahead);
        weir_am_dispatch(peer, (const char *)cell + offsetof(weir_cell_t, data), cell->bytes);
        weir_mailbox_consume(peer->inbox, cell);
    }
    return delivered > 0;
}

bool weir_peer_group_poll(weir_peer_group_t *group)
{
    bool moved = false;
    for (int i = 0; i < group->local_count; i++) {
        moved |= weir_peer_poll(group->locals[i]);
        if (group->backlog_count)
            moved |= push_backlog(group->locals[i]);
    }
    return moved;
}

bool weir_peer_group_push(weir_peer_group_t *group)
{
    bool moved = false;
    for (int i = 0; i < group->local_count && group->backlog_count; i++)
        moved |= push_backlog(group->locals[i]);
    return moved;
}

bool weir_peer_group_is_sending(const weir_peer_group_t *group)
{
    return group->backlog_count || (group->net && !weir_net_arm(group->net));
}

static void tell_of_loss(const weir_peer_group_t *group)
{
    const uint32_t rank_lost = AM_RANK_LOST;
    for (int rank = 0; rank < group->size; rank++)
        if (!weir_peer_is_local(&group->peers[rank]))
            weir_net_send(group->net, rank,
                          &(weir_am_t){.head = &rank_lost, .head_bytes = sizeof rank_lost});
}

bool weir_peer_group_drain(weir_peer_group_t *group)
{
    for (int i = 0; i < group->local_count && !group->has_lost_rank; i++) {
        group->has_lost_rank = weir_peer_has_died(group->locals[i]);
        if (group->has_lost_rank)
            tell_of_loss(group);
    }
    if (group->has_lost_rank)
        return true;
    if (group->backlog_count)
        return false;
    group->is_draining = true;
    return (!group->net || weir_net_drain(group->net)) &&
           weir_bootstrap_test_barrier(group->mpi, &group->barrier);
}
