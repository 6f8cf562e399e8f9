/*
 * MPI's matching, in the receiving process.
 *
 * Sends become known in the order of their calls, and a receive that names its source matches one
 * at once. An untriggered send might depend on the very receive, so WEIR_ANY_SOURCE and probes see
 * only triggered sends. Until then the match is deferred, and later receives leave that send alone.
 */
#ifndef WEIR_P2P_MATCH_H
#define WEIR_P2P_MATCH_H

#include "p2p/wire.h"

/* A send, as its receiver knows it. */
typedef struct weir_incoming {
    weir_link_t by_pattern[WEIR_PATTERNS];
    /* An untriggered local send is in a ring with the others of its stream, and the oldest of those
     * is listed in the communicator. */
    weir_link_t stream_link, untriggered_link;
    weir_link_t expecting_link;
    weir_comm_t *comm;
    weir_peer_t *peer;
    int source, tag;
    weir_sender_t sender;

    weir_request_t *receive;
    bool has_payload;
    const char *payload; /* `copy`, or for a moment the active message */
    char copy[];
} weir_incoming_t;

/* Both hand any match to weir_receive_matched. */
void weir_match_post(weir_request_t *receive);
void weir_match_arrive(weir_incoming_t *incoming);

/* Call both when a send is known to be triggered. The second retries deferred matches. */
void weir_match_note_triggered(weir_incoming_t *incoming);
void weir_match_retry(weir_comm_t *comm);

void weir_match_unpost(weir_request_t *receive);

/* The posted receive that a triggered send would match, or NULL while a match is deferred. */
weir_request_t *weir_match_peek(weir_comm_t *comm, int source, int tag);

/* Whether only receives in the receive table could match a send ahead of this newest one. */
bool weir_match_follows_only_published(const weir_request_t *receive);

weir_incoming_t *weir_match_probe(weir_comm_t *comm, int source, int tag);
weir_incoming_t *weir_match_find_send(weir_comm_t *comm, int source, int tag, uint64_t id);

/* Removes a send from the unexpected queue. */
void weir_match_take(weir_incoming_t *incoming);

void weir_match_visit_unexpected(weir_comm_t *comm,
                                 void (*visit)(const weir_incoming_t *incoming, void *arg),
                                 void *arg);

/* Frees the unexpected sends. */
void weir_match_discard(weir_comm_t *comm);

#endif
