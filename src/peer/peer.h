/*
 * A channel carries short messages, in order, between any two ranks of a group: through mailboxes
 * in a node and through the MPI between nodes. All communicators within the group share it, and it
 * lives until MPI_Finalize.
 *
 * Apart from set-up, the caller serialises these calls.
 */
#ifndef WEIR_PEER_PEER_H
#define WEIR_PEER_PEER_H

#include "base/list.h"
#include "shm/mailbox.h"
#include "shm/process.h"

typedef struct weir_peer_group weir_peer_group_t;
typedef struct weir_network weir_network_t;

typedef struct {
    weir_peer_group_t *group;
    int rank;                /* in the channel */
    int node;                /* the lowest rank in its node */
    weir_process_t *process; /* NULL on another node */
    weir_mailbox_t *inbox;
    weir_mailbox_writer_t outbox;
    weir_link_t backlog; /* what the outbox had no room for */
    uint64_t messages_sent;
    void *state; /* the message layer's, zeroed at first */
} weir_peer_t;

struct weir_peer_group {
    weir_link_t link;
    uint64_t id; /* the same on all its ranks */
    MPI_Comm mpi;
    /* For data between nodes. On `mpi`, each receive would search the short messages that wait. */
    MPI_Comm bulk;
    MPI_Comm parcels; /* for plans: what is left on it lies in Weir's memory, and can be received */
    int rank, size;
    weir_peer_t *peers;
    char *states;
    int local_count;
    weir_peer_t **locals;
    size_t backlog_count;
    weir_network_t *network; /* NULL if all ranks are in this node */
    bool draining, has_lost_rank;
    MPI_Request barrier;
};

/* `message` is 8-byte aligned, and valid during the call. The handler may send. */
typedef void (*weir_handler_t)(weir_peer_t *peer, const void *message, size_t bytes);

/* Collective. `segment` is this process's; `state_bytes` sizes each peer's state. */
weir_status_t weir_peer_group_create(MPI_Comm mpi, const weir_region_key_t *segment,
                                     size_t state_bytes, weir_peer_group_t **group);

/* Call it until it returns true, polling in between: then no rank has a message in flight, or one
 * has died, and would be awaited for ever. */
bool weir_peer_group_drain(weir_peer_group_t *group);
void weir_peer_group_destroy(weir_peer_group_t *group);

/* Sends head and body as one message of at most WEIR_MESSAGE_MAX_BYTES. Never blocks. */
weir_status_t weir_peer_send(weir_peer_t *peer, const void *head, size_t head_bytes,
                             const void *body, size_t body_bytes);

/* Delivers what has arrived and pushes what is queued. Sets *moved if anything happened. */
weir_status_t weir_peer_group_poll(weir_peer_group_t *group, weir_handler_t handler, bool *moved);

/* Delivers what one rank of this node has sent. Returns whether there was anything. */
bool weir_peer_poll(weir_peer_t *peer, weir_handler_t handler);

/* Whether messages wait in this process for more polling. */
bool weir_peer_group_is_sending(const weir_peer_group_t *group);

/* Collective: gives every rank the error of the lowest rank that has one. */
weir_status_t weir_agree(MPI_Comm mpi, weir_status_t status);

#endif
