/* Starting and awaiting requests, in each mode. All need the progress lock, and may drop it. */
#ifndef WEIR_P2P_WAIT_H
#define WEIR_P2P_WAIT_H

#include "p2p/request.h"

/* A wait holds its requests. Entries may be NULL. */
typedef struct {
    size_t count;
    weir_request_t **requests;
    weir_envelope_t *envelopes;
    bool starts;    /* a blocking send or receive, which also starts its one request */
    size_t settled; /* the requests before this index are known to be settled */
} weir_wait_t;

/* `stream` is NULL for WEIR_NOW. Takes over the caller's references, and clears the entries. */
weir_status_t weir_wait_on(weir_stream_t *stream, const weir_wait_t *wait);

/* Has the request's stream start it. */
weir_status_t weir_start_on_stream(weir_request_t *request);

/* For the kinds of stream ---------------------------------------------------------------------- */

/* Copies the wait to the start of `bytes` of zeroed memory, with new references to its requests. */
weir_wait_t *weir_wait_copy(const weir_wait_t *wait, size_t bytes);

bool weir_wait_is_over(void *wait);

/* The order in which kernels await requests. A peer that does the same needs our sends while we
 * await its own, so sends and receives take turns. It begins zeroed. */
typedef struct {
    size_t next[2]; /* of the sends, and of the receives */
    bool receives;
} weir_wait_cursor_t;

/* The first returns whether a request that `counts` is left, and the second then takes it. */
bool weir_wait_peek(const weir_wait_t *wait, weir_wait_cursor_t *cursor,
                    bool (*counts)(const weir_request_t *request));
weir_request_t *weir_wait_take(const weir_wait_t *wait, weir_wait_cursor_t *cursor);

/* Fills the envelopes, releases the requests and frees the copy. */
void weir_wait_finish_copy(weir_wait_t *wait);

weir_status_t weir_host_stream_start(weir_request_t *request);
weir_status_t weir_host_stream_wait(weir_stream_t *stream, const weir_wait_t *wait);
weir_status_t weir_gpu_stream_start(weir_request_t *request);
weir_status_t weir_gpu_stream_wait(weir_stream_t *stream, const weir_wait_t *wait);

#endif
