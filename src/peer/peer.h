/*
 * A peer is a rank that this process can send active messages (AMs) to: short messages that a
 * handler takes on arrival. They arrive in order, through a mailbox in a node and through the
 * network between nodes.
 *
 * A peer group holds the peers of a set of ranks. All communicators within that set share it, and
 * it lives until MPI_Finalize. Apart from set-up, calls need the progress lock.
 */
#ifndef WEIR_PEER_PEER_H
#define WEIR_PEER_PEER_H

#include "base/list.h"
#include "bootstrap/bootstrap.h"
#include "net/net.h"
#include "shm/mailbox.h"
#include "shm/process.h"

typedef enum { WEIR_LINK_SELF, WEIR_LINK_SHM, WEIR_LINK_NET } weir_link_kind_t;

/* What a peer's link allows beyond active messages. */
enum {
    WEIR_CAP_READ = 1,       /* weir_peer_read */
    WEIR_CAP_GPU_IPC = 2,    /* the peer may map this process's GPU memory */
    WEIR_CAP_GPU_DIRECT = 4, /* the transports of both do GPUDirect RDMA */
    WEIR_CAP_CUDA_AWARE = 8, /* the MPI takes GPU memory, with no staging */
    WEIR_CAP_DOORBELL = 16,  /* the transports of both let kernels post puts */
};

typedef struct weir_peer_group weir_peer_group_t;

typedef struct {
    weir_peer_group_t *group;
    int rank;        /* in the group */
    int node;        /* the lowest rank in its node */
    int world_rank;  /* MPI_UNDEFINED outside MPI_COMM_WORLD */
    int local_index; /* in the group's `locals`, if it is there */
    weir_link_kind_t link;
    unsigned caps;
    uint64_t messages_sent;
    void *state; /* for point-to-point messages; zeroed at first */

    /* Only between nodes: see weir_peer_ping. The watchdog keeps the other two. */
    bool owes_pong, is_named_as_silent;
    uint64_t pinged_at;

    /* Only for local peers, those of this node. */
    weir_process_t *process;
    weir_mailbox_t *inbox;
    weir_mailbox_writer_t outbox;
    weir_link_t backlog; /* messages that did not fit in the outbox */
} weir_peer_t;

struct weir_peer_group {
    weir_link_t link;
    int64_t id; /* positive, the same on all its ranks, and no other group's */
    MPI_Comm mpi;
    int rank, size;
    weir_peer_t *peers;
    char *states;
    int local_count;
    weir_peer_t **locals;
    size_t backlog_count;
    weir_net_t *net;   /* NULL if all ranks are in this node */
    bool is_streaming; /* the last poll of the network found a message */
    bool is_draining, has_lost_rank;
    char doorbell_state[32]; /* set once, when a plan or a window first connects its doorbells */
    weir_error_t doorbell_failure;
    weir_bootstrap_barrier_t barrier;
};

/* Whether the peer shares memory with this process. */
static inline bool weir_peer_is_local(const weir_peer_t *peer)
{
    return peer->link != WEIR_LINK_NET;
}

/* A death is seen only within a node. */
static inline bool weir_peer_has_died(const weir_peer_t *peer)
{
    return weir_peer_is_local(peer) && weir_process_has_died(peer->process);
}

/* Wakes the peer's progress thread. Does nothing between nodes. */
static inline void weir_peer_wake(const weir_peer_t *peer)
{
    if (weir_peer_is_local(peer))
        weir_process_wake(peer->process);
}

/* Copies from the peer's host memory. If Linux refuses, WEIR_CAP_READ is cleared. */
bool weir_peer_read(weir_peer_t *peer, void *to, uint64_t from, size_t bytes);

/* Active messages ------------------------------------------------------------------------------ */

/* An AM begins with its kind, a uint32_t. Each layer numbers its kinds from its base here. */
enum {
    WEIR_AM_LAYER_KINDS = 0x100,
    WEIR_AM_PEER = 0x000,
    WEIR_AM_CHAN = 0x100,
    WEIR_AM_COMM = 0x200,
    WEIR_AM_P2P = 0x300,
    WEIR_AM_REGISTRY = 0x400,
    WEIR_AM_GPU_REGION = 0x500,
    WEIR_AM_KINDS = 0x600,
};

/* `message` is aligned to 8 bytes, and valid during the call. The handler may send. */
typedef void (*weir_am_handler_t)(weir_peer_t *peer, const void *message, size_t bytes);

/* Before the first group is made. */
void weir_am_set_handler(uint32_t first_kind, weir_am_handler_t handler);
void weir_am_dispatch(weir_peer_t *peer, const void *message, size_t bytes);

/* Never blocks. Between nodes, messages are dropped once the group drains. */
weir_status_t weir_peer_send(weir_peer_t *peer, const weir_am_t *am);

/* Sets `owes_pong`, until whichever thread polls in the peer has answered. */
weir_status_t weir_peer_ping(weir_peer_t *peer);

/* Handles what a local peer has sent. Returns whether there was anything. */
bool weir_peer_poll(weir_peer_t *peer);

/* Peer groups ---------------------------------------------------------------------------------- */

/* Collective, and without the lock. `state_bytes` sizes each peer's state. */
weir_status_t weir_peer_group_create(MPI_Comm mpi, size_t state_bytes, weir_peer_group_t **group);

/* Handles what the local peers have sent, and pushes what is queued for them. Returns whether
 * anything happened. */
bool weir_peer_group_poll(weir_peer_group_t *group);

/* Only moves backlogs to the mailboxes, so no handler runs and the network is not called. */
bool weir_peer_group_push(weir_peer_group_t *group);

/* Whether messages wait in this process for more polling. */
bool weir_peer_group_is_sending(const weir_peer_group_t *group);

/* Call until true, polling in between. Then no rank has a message in flight, or a rank has died and
 * would be awaited for ever. */
bool weir_peer_group_drain(weir_peer_group_t *group);
void weir_peer_group_destroy(weir_peer_group_t *group);

#endif
