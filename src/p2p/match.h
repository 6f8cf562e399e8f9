/*
 * MPI's matching, in the receiving process.
 *
 * A send is known from the moment it is called, and a receive that names its source takes it at
 * once. WEIR_ANY_SOURCE and probes see a send only when its stream has reached it: an earlier match
 * could pick one that depends on the very receive. Until then later receives leave that send alone.
 */
#ifndef WEIR_P2P_MATCH_H
#define WEIR_P2P_MATCH_H

#include "p2p/wire.h"

/* A send, as its receiver knows it. */
typedef struct weir_incoming {
    weir_link_t by_pattern[WEIR_PATTERNS];
    weir_link_t untriggered_link, expecting_link;
    weir_comm_t *comm;
    weir_peer_t *peer;
    int source, tag;
    weir_sender_t sender;
    weir_rkey_t buffer;
    weir_request_t *receive;
    bool has_payload;
    char payload[];
} weir_incoming_t;

/* Each hands any match to weir_receive_matched. */
void weir_match_post(weir_request_t *receive);
void weir_match_arrive(weir_incoming_t *incoming);

/* Call it when a send of another node has been reached. */
void weir_match_retry(weir_comm_t *comm);

void weir_match_unpost(weir_request_t *receive);

/* The posted receive that a reached send would match now, if no send is ahead of it. */
weir_request_t *weir_match_peek(weir_comm_t *comm, int source, int tag);

/* Whether the newest receive gets its source's next send with its tag, after offered ones. */
bool weir_match_follows_only_published(const weir_request_t *receive);

weir_incoming_t *weir_match_probe(weir_comm_t *comm, int source, int tag);
weir_incoming_t *weir_match_find_send(weir_comm_t *comm, int source, int tag, uint64_t id);

/* Takes an unexpected send out of the matcher's sight. */
void weir_match_take(weir_incoming_t *incoming);

void weir_match_visit_unexpected(weir_comm_t *comm,
                                 void (*visit)(const weir_incoming_t *incoming, void *arg),
                                 void *arg);

/* Frees the unexpected sends. */
void weir_match_discard(weir_comm_t *comm);

#endif
