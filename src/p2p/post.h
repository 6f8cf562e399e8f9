/* The stages of a send, a receive or a probe whose arguments have been checked. */
#ifndef WEIR_P2P_POST_H
#define WEIR_P2P_POST_H

#include "p2p/request.h"

typedef struct {
    const char *function;
    bool sends;
    void *buffer;
    size_t bytes;
    int peer, tag;
    weir_comm_t *comm;
    weir_stream_t *stream;
    weir_envelope_t *envelope;
    weir_request_t **request; /* NULL for a blocking call */
    bool is_synchronous, is_deferred;
    weir_incoming_t *incoming; /* that a probe has taken for this receive */
} weir_call_t;

/* Call the next three without the progress lock. The first two return whether the message has gone,
 * with no request. */
static inline bool weir_try_to_send(weir_comm_t *comm, const void *host, size_t bytes, int peer,
                                    int tag)
{
    if (bytes > WEIR_NET_EAGER_BYTES)
        return false;
    weir_progress_lock();
    const bool sent = weir_comm_is_open(comm) && weir_send_at_once(comm, host, bytes, peer, tag);
    weir_progress_unlock();
    return sent;
}

bool weir_call_sends_at_once(const weir_call_t *call, const weir_memory_t *memory);
weir_status_t weir_call_prepare(const weir_call_t *call, const weir_memory_t *memory,
                                weir_request_t **made);

/* Takes over the prepared request. May drop the lock. */
weir_status_t weir_call_post(const weir_call_t *call, weir_request_t *request);

/* Prepares and posts a receive, for WEIR_NOW and a peer that is not WEIR_PROC_NULL. */
weir_status_t weir_post_host_receive(weir_comm_t *comm, void *host, size_t bytes, int peer, int tag,
                                     weir_request_t **request);

/* Posts a copy of a captured request, as one that is triggered. An op slot must be free. */
weir_status_t weir_request_repeat(const weir_request_t *model, const weir_memory_t *memory,
                                  weir_request_t **posted);

typedef struct {
    weir_comm_t *comm;
    int peer, tag;
    weir_incoming_t **taken; /* if not NULL, gets the send, which leaves its queue */
    bool found;
    weir_envelope_t envelope;
} weir_probe_t;

/* Without the progress lock. */
weir_status_t weir_probe_run(weir_probe_t *probe, bool blocks);

#endif
