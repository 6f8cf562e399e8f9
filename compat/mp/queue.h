/*
 * The queues that stand in for an adapter's queue pairs. Each peer has one for receives and one
 * for all else. A queue's work starts in order and completes in order, and nothing overtakes a
 * put. The progress thread runs the queues, so Weir's lock guards them.
 */
#ifndef MP_QUEUE_H
#define MP_QUEUE_H

#include "common.h"

#include <sys/uio.h>

/* A vector's blocks, and the buffer in which they travel together. */
typedef struct vector vector_t;

/* A send, receive, put or get that has been checked. Posting sets `op.done`. */
typedef struct {
    weir_ext_op_t op;
    vector_t *vector; /* if not NULL, stands for the buffer; posting takes it over */
} work_t;

typedef struct {
    weir_link_t link;
    work_t work;
} queue_entry_t;

/* Entries are numbered from 1, in the order of their posting. */
typedef struct {
    weir_link_t link, entries;
    queue_entry_t *first_unstarted;
    uint64_t *done; /* counts the entries that are complete */
    uint64_t posted;
    uint64_t needed_by_gpu; /* a GPU depends on the entries up to here */
    uint64_t last_put;
    const weir_window_t *last_window;
    uint64_t last_on_gpu;
    uint64_t last_rung; /* the last put that a kernel posts, which is on this stream */
    const weir_stream_t *rung_on;
    /* That stream is past the entries up to here before it runs anything enqueued from now on. */
    const weir_stream_t *awaited_on;
    uint64_t awaited;
} peer_queue_t;

static inline queue_entry_t *queue_entry_at(weir_link_t *link)
{
    return link ? weir_container_of(link, queue_entry_t, link) : NULL;
}

static inline bool put_is_word(const weir_ext_op_t *op)
{
    return (op->bytes == sizeof(uint32_t) || op->bytes == sizeof(uint64_t)) &&
           op->offset % op->bytes == 0;
}

/* queue.c: these take the lock ----------------------------------------------------------------- */

/* `stream` names the GPU, and is NULL without one. */
weir_status_t queues_open(weir_comm_t *comm, const weir_stream_t *stream);

/* Collective. Completes the work that has been triggered, and gives up the rest. */
void queues_close(void);

peer_queue_t *queue_of(const work_t *work);

/* With `trigger`, the work starts once a stream or a kernel has stored that. Otherwise `stream`
 * starts it, or is NULL. */
weir_status_t queue_post(const char *function, work_t *work, weir_stream_t *stream,
                         weir_threshold_t *trigger);

/* Keeps the progress thread polling until the queue has completed entry `number`. */
void queue_hurry(peer_queue_t *queue, uint64_t number);

/* Waits on this thread, and returns the work's outcome. */
weir_status_t queue_await(const work_t *work);

/* Waits for the puts and gets that have been posted on the window. */
void queues_await_window(const weir_window_t *window);

/* A counter from the pool, with a value that it has yet to reach. */
weir_status_t counter_take(weir_threshold_t *counter);

/* Waits until a kernel has stored that value, and returns the counter to the pool. */
weir_status_t counter_await(weir_threshold_t counter);

/* vector.c ------------------------------------------------------------------------------------- */

/* The blocks lie in memory of one kind. Inline blocks are read during the call. free() ends it. */
weir_status_t vector_create(const struct iovec *blocks, size_t count, bool is_inline,
                            vector_t **vector);
char *vector_buffer(vector_t *vector);

/* The `pack` of a work_t's operation. */
bool vector_pack(weir_ext_op_t *op, size_t bytes);

#endif
