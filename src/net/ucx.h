/*
 * What the files of the UCX transport share. net/ucx.c describes the whole.
 *
 * UCX's callbacks only take note. A transfer whose requests have ended waits in `finished`, and
 * weir_ucx_settle runs what follows from that.
 */
#ifndef WEIR_NET_UCX_H
#define WEIR_NET_UCX_H

#include "net/transport.h"
#include "net/ucx_worker.h"

typedef struct weir_ucx weir_ucx_t;
typedef struct weir_ucx_doorbells weir_ucx_doorbells_t;
typedef struct weir_ucx_peer weir_ucx_peer_t;
typedef struct weir_ucx_transfer weir_ucx_transfer_t;
typedef void weir_ucx_step_t(weir_ucx_transfer_t *transfer);

/* The wire ------------------------------------------------------------------------------------- */

typedef enum { WEIR_UCX_AM, WEIR_UCX_ACCESS, WEIR_UCX_REPLY } weir_ucx_kind_t;

/* The start of each message. UCX promises no order, so all but replies are numbered. */
typedef struct {
    int32_t rank;
    uint32_t kind;
    uint64_t sequence;
} weir_ucx_envelope_t;

/* What a weir_net_key_t holds. */
typedef struct {
    uint64_t region, address;
    uint8_t is_on_gpu;
    char rkey[sizeof(weir_net_key_t) - 2 * sizeof(uint64_t) - 1]; /* packed; only of GPU memory */
} weir_ucx_key_t;

typedef struct {
    uint64_t region, offset, bytes;
    uint64_t signal_region, signal_offset, signal_value;
    uint32_t serial; /* that its reply has */
    uint8_t signal_bytes;
    bool is_get, may_overtake;
    bool is_reversed; /* the key of the origin's GPU memory follows, in place of data */
} weir_ucx_access_t;

typedef struct {
    uint32_t serial;
    int32_t status;
    uint64_t offset; /* of this fragment's data */
} weir_ucx_reply_t;

/* What UCX reads for as long as it sends a fragment. */
typedef struct {
    weir_ucx_envelope_t envelope;
    union {
        weir_ucx_access_t access;
        weir_ucx_reply_t reply;
    };
} weir_ucx_header_t;

/* State ---------------------------------------------------------------------------------------- */

typedef struct {
    weir_link_t link;
    char *base;
    size_t bytes;
    weir_ucx_key_t key;
    ucp_mem_h memh; /* only of GPU memory */
    unsigned users; /* transfers that UCX may be reading or writing it for */
    bool is_revoked, is_given_up;
    bool has_lost_put; /* so later signals would lie */
} weir_ucx_region_t;

/* An endpoint to a peer's worker for GPU memory. A refused access breaks it, so it is made anew. */
typedef struct {
    ucp_ep_h ep;
    weir_link_t waiting;
    unsigned posted;
    bool is_broken, is_retrying;
} weir_ucx_rdma_ep_t;

struct weir_ucx_peer {
    weir_ucx_t *ucx;
    int rank;
    ucp_ep_h ep;
    ucs_status_t loss;      /* why the connection has broken */
    weir_link_t link;       /* among the lost ones that are yet to be closed, or the unflushed */
    uint64_t sent, arrived; /* sequence numbers */
    weir_link_t early;      /* messages that have overtaken another */
    weir_link_t accesses;   /* the queue of its accesses to this rank's host memory */
    size_t access_count;    /* those, and the ones that are yet to join them */
    weir_link_t awaiting;   /* this rank's accesses that await its reply */
    weir_link_t rdma_ops;   /* the queue of this rank's accesses to its GPU memory */
    weir_ucx_rdma_ep_t from_host, from_gpu;
};

/* A message, or a put or a get at either end. */
struct weir_ucx_transfer {
    weir_link_t link; /* in `finished`, or in what it waits for */
    weir_ucx_peer_t *peer;
    unsigned requests;
    ucs_status_t result;
    weir_ucx_step_t *finish; /* once its requests have ended */

    /* In a queue. */
    weir_link_t queue_link, *queue;
    weir_ucx_step_t *begin, *end;
    bool may_overtake, has_begun, is_done;

    weir_net_op_t *op;          /* at the origin, until it is abandoned */
    weir_ucx_region_t *region;  /* that it is a user of */
    void *rendezvous;           /* UCX's descriptor of data that have yet to be fetched */
    weir_ucx_header_t *headers; /* of its fragments */
    size_t missing_bytes;       /* of the reply that it awaits */
    struct {
        char *local;
        ucp_mem_h memh;            /* NULL for host memory */
        const weir_ucx_key_t *key; /* with the address of the first byte */
        size_t bytes;
        ucp_rkey_h rkey;
        bool is_get, is_retry;
    } rdma;

    size_t bytes; /* behind the envelope */
    weir_ucx_envelope_t envelope;
    char data[];
};

enum { WEIR_UCX_REGION_BUCKETS = 1024, WEIR_UCX_SPARES = 4 };

struct weir_ucx {
    weir_net_t net;
    weir_ucx_worker_t host, gpu;
    weir_ucx_doorbells_t *doorbells; /* from their first use on */
    int rank, size;
    weir_ucx_peer_t **peers; /* each is made at its first use */
    weir_error_t failure, gpudirect;
    size_t fragment_bytes;
    bool is_closing;

    size_t requests, ops; /* UCX's, and the callers', that are under way */
    weir_link_t finished, lost;
    weir_link_t unflushed; /* peers that were sent to since their last flush */
    uint64_t sends, sends_at_arm, quiet_since;

    weir_link_t inbox;
    weir_ucx_transfer_t *delivered;
    weir_ucx_transfer_t *spares[WEIR_UCX_SPARES]; /* for when memory has run out */
    unsigned spares_in_use;                       /* a bit for each */

    uint32_t last_serial;
    uint64_t last_region;
    weir_link_t regions[WEIR_UCX_REGION_BUCKETS];
};

static inline weir_ucx_t *weir_as_ucx(weir_net_t *net)
{
    return weir_container_of(net, weir_ucx_t, net);
}

static inline weir_ucx_transfer_t *weir_ucx_transfer_at(weir_link_t *link)
{
    return weir_container_of(link, weir_ucx_transfer_t, link);
}

static inline weir_ucx_transfer_t *weir_ucx_queued_at(weir_link_t *link)
{
    return weir_container_of(link, weir_ucx_transfer_t, queue_link);
}

/* net/ucx_transfer.c --------------------------------------------------------------------------- */

weir_status_t weir_ucx_make_spares(weir_ucx_t *ucx);

/* With room for `bytes` of data. NULL if memory has run out, and so have the spares that it may
 * use. */
weir_ucx_transfer_t *weir_ucx_transfer_create(weir_ucx_peer_t *peer, size_t bytes,
                                              bool may_use_spare);

/* Also drops data that have not been fetched, and lets go of the region. */
void weir_ucx_transfer_free(weir_ucx_transfer_t *transfer);

/* Parameters for a send, put, get or flush of the transfer, and for fetching its data. Pass the
 * call's result to weir_ucx_track. */
ucp_request_param_t weir_ucx_send_params(weir_ucx_transfer_t *transfer);
void weir_ucx_track(weir_ucx_transfer_t *transfer, ucs_status_ptr_t request);

/* Has `finish` run once the tracked requests, if any, have ended. */
void weir_ucx_then(weir_ucx_transfer_t *transfer, weir_ucx_step_t *finish);

/* Starts to fetch the data of a rendezvous. */
void weir_ucx_fetch(weir_ucx_transfer_t *transfer, void *to, size_t bytes);

/* Returns whether any transfer had finished. */
bool weir_ucx_settle(weir_ucx_t *ucx);

/* The transfers of a queue end in order. Each begins once those before it have ended, or if it may
 * overtake, have begun. It ends after weir_ucx_mark_done, or if `begin` has set `is_done`. */
void weir_ucx_enqueue(weir_link_t *queue, weir_ucx_transfer_t *transfer);
void weir_ucx_mark_done(weir_ucx_transfer_t *transfer);
void weir_ucx_advance(weir_link_t *queue);

/* net/ucx_message.c ---------------------------------------------------------------------------- */

weir_status_t weir_ucx_listen(weir_ucx_t *ucx);

/* Connects at the first use. A peer whose connection has broken is no error, but has `loss`. */
weir_status_t weir_ucx_find_peer(weir_ucx_t *ucx, int rank, weir_ucx_peer_t **peer);

/* Has the next progress close the connection, which the peer then notices too. */
void weir_ucx_lose_peer(weir_ucx_peer_t *peer, ucs_status_t cause);

/* Copies the message. One to a lost peer is dropped. */
weir_status_t weir_ucx_send(weir_ucx_peer_t *peer, weir_ucx_kind_t kind, const weir_am_t *am);

/* Sends the data of a put, or of the reply to a get, from where they are. */
weir_status_t weir_ucx_send_in_place(weir_ucx_transfer_t *transfer, const weir_ucx_access_t *access,
                                     const char *data);

/* A message as UCX's callback has it. */
typedef struct {
    const void *head;
    void *body; /* or the descriptor of a rendezvous */
    size_t head_bytes, body_bytes;
    bool is_rendezvous;
} weir_ucx_arrival_t;

/* net/ucx_region.c ----------------------------------------------------------------------------- */

weir_status_t weir_ucx_register(weir_net_t *net, weir_net_region_t *given);
bool weir_ucx_deregister(weir_net_t *net, weir_net_region_t *given, bool gives_up);

/* NULL unless the bytes lie in a region that is registered. */
weir_ucx_region_t *weir_ucx_find_region(weir_ucx_t *ucx, uint64_t id, uint64_t offset,
                                        uint64_t bytes);

void weir_ucx_use_region(weir_ucx_transfer_t *transfer, weir_ucx_region_t *region);
void weir_ucx_leave_region(weir_ucx_transfer_t *transfer);

/* Those that were given up. */
void weir_ucx_free_regions(weir_ucx_t *ucx);

/* net/ucx_origin.c ----------------------------------------------------------------------------- */

weir_status_t weir_ucx_attach(weir_net_t *net, weir_net_remote_t *remote);
void weir_ucx_detach(weir_net_t *net, weir_net_remote_t *remote);
weir_status_t weir_ucx_put(weir_net_t *net, weir_net_op_t *op);
weir_status_t weir_ucx_get(weir_net_t *net, weir_net_op_t *op);
weir_status_t weir_ucx_flush(weir_net_t *net, weir_net_op_t *op);
bool weir_ucx_abandon(weir_net_t *net, weir_net_op_t *op);

void weir_ucx_take_reply(weir_ucx_peer_t *peer, const weir_ucx_arrival_t *arrival);

/* Fails the accesses that await a reply from a lost peer. */
void weir_ucx_stop_awaiting(weir_ucx_peer_t *peer);

/* net/ucx_target.c ----------------------------------------------------------------------------- */

/* Up to this size, a put or a get's reply is copied, so that no peer can hold its memory. */
enum { WEIR_UCX_COPIED_BYTES = 8 << 10 };

/* For an access whose turn has come. Returns true if it was a put that could be made at once. */
bool weir_ucx_try_put(weir_ucx_peer_t *peer, const weir_ucx_arrival_t *arrival);

/* Takes any other, as a copy of its message. */
void weir_ucx_serve(weir_ucx_transfer_t *access);

/* net/ucx_doorbell.c --------------------------------------------------------------------------- */

weir_status_t weir_ucx_find_doorbell(const weir_net_doorbell_ops_t **ops);
void weir_ucx_close_doorbells(weir_ucx_t *ucx);

/* net/ucx_rdma.c ------------------------------------------------------------------------------- */

/* Makes the transfer's `rdma`, and marks it as done once the data have landed, or cannot. */
void weir_ucx_start_rdma(weir_ucx_transfer_t *transfer);

#endif
