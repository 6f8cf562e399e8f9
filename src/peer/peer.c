#include "peer/peer.h"

#include "net/net.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_DELIVERIES_A_POLL = 256 }; /* so that one busy peer does not starve the rest */
enum { CELLS_PREFETCHED = 5 };

typedef struct {
    weir_link_t link;
    size_t bytes;
    char data[];
} queued_t;

static void join(char *message, const void *head, size_t head_bytes, const void *body,
                 size_t body_bytes)
{
    memcpy(message, head, head_bytes);
    if (body_bytes)
        memcpy(message + head_bytes, body, body_bytes);
}

weir_status_t weir_peer_send(weir_peer_t *peer, const void *head, size_t head_bytes,
                             const void *body, size_t body_bytes)
{
    size_t bytes = head_bytes + body_bytes;
    peer->messages_sent++;
    if (!peer->process) {
        char *message = weir_network_reserve(peer->group->network);
        if (!message)
            return weir_fail_memory("a message");
        join(message, head, head_bytes, body, body_bytes);
        return weir_network_publish(peer->group->network, peer->rank, bytes);
    }
    char *room =
        weir_list_is_empty(&peer->backlog) ? weir_mailbox_reserve(&peer->outbox, bytes) : NULL;
    if (room) {
        join(room, head, head_bytes, body, body_bytes);
        weir_mailbox_publish(&peer->outbox, bytes);
        return WEIR_OK;
    }
    queued_t *queued = malloc(sizeof *queued + bytes);
    if (!queued)
        return weir_fail_memory("a message");
    queued->bytes = bytes;
    join(queued->data, head, head_bytes, body, body_bytes);
    if (weir_list_is_empty(&peer->backlog))
        weir_process_wake(peer->process);
    weir_list_append(&peer->backlog, &queued->link);
    peer->group->backlog_count++;
    return WEIR_OK;
}

static bool push_backlog(weir_peer_t *peer)
{
    bool moved = false;
    weir_list_for_each (link, &peer->backlog) {
        queued_t *queued = weir_container_of(link, queued_t, link);
        char *room = weir_mailbox_reserve(&peer->outbox, queued->bytes);
        if (!room)
            break;
        memcpy(room, queued->data, queued->bytes);
        weir_mailbox_publish(&peer->outbox, queued->bytes);
        weir_list_remove(link);
        peer->group->backlog_count--;
        free(queued);
        moved = true;
    }
    if (moved)
        weir_process_wake(peer->process);
    return moved;
}

bool weir_peer_poll(weir_peer_t *peer, weir_handler_t handler)
{
    int delivered = 0;
    for (; delivered < MOST_DELIVERIES_A_POLL; delivered++) {
        const weir_cell_t *cell = weir_mailbox_peek(peer->inbox);
        if (!cell)
            break;
        /* In a burst the next cells are written too, and their misses can overlap. */
        for (int ahead = 1; ahead <= CELLS_PREFETCHED; ahead++)
            __builtin_prefetch(cell + ahead);
        handler(peer, (const char *)cell + offsetof(weir_cell_t, data), cell->bytes);
        weir_mailbox_consume(peer->inbox, cell);
    }
    return delivered > 0;
}

weir_status_t weir_peer_group_poll(weir_peer_group_t *group, weir_handler_t handler, bool *moved)
{
    for (int i = 0; i < group->local_count; i++) {
        *moved |= weir_peer_poll(group->locals[i], handler);
        if (group->backlog_count)
            *moved |= push_backlog(group->locals[i]);
    }
    return group->network ? weir_network_poll(group->network, handler, moved) : WEIR_OK;
}

bool weir_peer_group_is_sending(const weir_peer_group_t *group)
{
    return group->backlog_count || (group->network && weir_network_is_sending(group->network));
}
