/* The active messages of point-to-point. All ranks run the same build on the same ABI. */
#ifndef WEIR_P2P_WIRE_H
#define WEIR_P2P_WIRE_H

#include "comm/comm.h"
#include "gpu/staging.h"
#include "p2p/pair.h"
#include "proxy/chan.h"

/* The largest eager message: in a node, and between nodes. */
enum { WEIR_EAGER_BYTES = 8192, WEIR_NET_EAGER_BYTES = 65536 };

typedef enum {
    /* Each send begins with one of the first four kinds, so they fix the order of matching. */
    WEIR_WIRE_EAGER = WEIR_AM_P2P, /* the bytes follow the head */
    WEIR_WIRE_EAGER_AND_CREDIT,    /* between nodes: WEIR_WIRE_CREDIT, then the bytes */
    WEIR_WIRE_RTS,                 /* weir_wire_rts_t */
    WEIR_WIRE_MATCHED, /* weir_wire_matched_t: the sender has matched a posted receive */

    WEIR_WIRE_TRIGGERED, /* weir_wire_number_t, with a send's id; between nodes */
    WEIR_WIRE_PAYLOAD,   /* likewise, then the bytes of an eager send that sent an RTS */
    WEIR_WIRE_CTS,       /* weir_wire_cts_t: how the sending CPU is to move the bytes, if at all */
    WEIR_WIRE_CREDIT,    /* weir_wire_number_t: eager bytes that the receiver no longer holds */
    WEIR_WIRE_CANCEL,    /* weir_wire_number_t, with the id of the send to cancel */
    WEIR_WIRE_CANCELLED, /* the answer, if the send was still unmatched */
    WEIR_WIRE_IS_CAPTURED, /* weir_wire_number_t: see p2p/graph/mismatch.c */
} weir_wire_kind_t;

/* What a receiver must know of a send to choose the protocol. */
typedef struct {
    uint64_t bytes, id;
    weir_end_t end;
    uint64_t address;      /* of the buffer, for zero-copy, or its offset in the registration */
    uint64_t registration; /* or 0 */
    uint32_t stream;       /* a stream's sends are triggered in order; 0 for none */
    bool is_triggered : 1;
    bool is_eager : 1;
    bool by_kernel : 1;
    bool is_blocking : 1;
} weir_sender_t;

typedef struct {
    weir_wire_t head;
    weir_sender_t sender;
} weir_wire_rts_t;

typedef struct {
    weir_wire_t head;
    uint64_t bytes;
    weir_op_handle_t send;
    uint32_t op_slot, proto;
} weir_wire_matched_t;

typedef struct {
    weir_wire_t head;
    uint64_t number;
} weir_wire_number_t;

/* Where a sender on another node is to put the chunks. */
typedef struct {
    weir_chan_address_t address;
    uint64_t span; /* after this many bytes, the receiver uses its slots again */
} weir_net_target_t;

typedef struct {
    weir_wire_t head;
    uint64_t id;
    weir_xfer_desc_t desc;
    weir_net_target_t target; /* left off within a node */
} weir_wire_cts_t;

/* A peer's point-to-point state, shared by the communicators of a peer group. */
typedef struct {
    uint64_t credit_used, credit_owed, overdraft;
    weir_link_t expecting; /* its sends whose TRIGGERED or PAYLOAD is still to come */
    /* Between nodes, our sends that it has yet to hear of: the older have credit, the rest not. */
    weir_link_t untold, uncredited;
    weir_link_t told; /* our eager sends of which it has an RTS, but no payload */
    weir_staging_share_t inbound, outbound, in_place;
    uint64_t last_unmatched; /* the number of our last send that its CPU has to match */
    uint64_t first_posted;   /* its receive table has no live entry before this */
    bool sends_registered;   /* we read its last large message from its buffer */
} weir_p2p_peer_t;

static inline weir_p2p_peer_t *weir_p2p_peer(const weir_peer_t *peer)
{
    return peer->state;
}

static inline uint64_t weir_eager_limit(const weir_peer_t *peer)
{
    return weir_peer_is_local(peer) ? WEIR_EAGER_BYTES : WEIR_NET_EAGER_BYTES;
}

/* Eager bytes are bounded by credit, so a sender far ahead of its receiver is slowed. */
bool weir_credit_take(weir_peer_t *peer, uint64_t bytes);
void weir_credit_put_back(weir_peer_t *peer, uint64_t bytes); /* the message was never sent */
void weir_credit_return(weir_peer_t *peer, uint64_t bytes);

/* MPI programs count on small sends returning. This raises the credit to cover one more, unless the
 * process's overdrafts would pass their limit. */
enum { WEIR_MOST_OVERDRAFT_MIB = 2048 };
bool weir_credit_overdraw(weir_peer_t *peer, uint64_t bytes);

/* The handler of all the kinds above. */
void weir_wire_deliver(weir_peer_t *peer, const void *message, size_t bytes);

#endif
