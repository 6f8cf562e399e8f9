/* Starting and awaiting requests, in each mode. All want the lock, and drop it at times. */
#ifndef WEIR_P2P_WAIT_H
#define WEIR_P2P_WAIT_H

#include "p2p/request.h"

/* The requests of one wait. It holds them; entries may be NULL. */
typedef struct {
    size_t count;
    weir_request_t **requests;
    weir_envelope_t *envelopes;
    bool starts;    /* its one request too: this is a blocking send or receive */
    size_t settled; /* the requests before this one are known to be */
} weir_wait_t;

/* `stream` is NULL for WEIR_NOW. Takes over the owners' holds, and sets the entries to NULL. */
weir_status_t weir_wait_on(weir_stream_t *stream, const weir_wait_t *wait);

/* Has the request's stream start it. */
weir_status_t weir_start_on_stream(weir_request_t *request);

/* For the kinds of stream. ------------------------------------------------------------------- */

/* A copy that holds the requests once more, in `bytes` of zeroed memory that begin with it. */
weir_wait_t *weir_wait_copy(const weir_wait_t *wait, size_t bytes);

bool weir_wait_is_over(void *wait);

/* Fills the envelopes, lets go of the requests and frees the copy. */
void weir_wait_finish_copy(weir_wait_t *wait);

weir_status_t weir_host_stream_start(weir_request_t *request);
weir_status_t weir_host_stream_wait(weir_stream_t *stream, const weir_wait_t *wait);
weir_status_t weir_gpu_stream_start(weir_request_t *request);
weir_status_t weir_gpu_stream_wait(weir_stream_t *stream, const weir_wait_t *wait);

#endif
