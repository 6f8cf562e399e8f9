/* Streams: a device's queue, and what the CPU knows of how far it has come. */
#ifndef WEIR_COMM_STREAM_H
#define WEIR_COMM_STREAM_H

#include "gpu/gpu.h"

#include <pthread.h>

/* A point in a GPU stream. A kernel there marks the op slot as triggered, and the CPU polls it. */
typedef struct weir_trigger {
    weir_link_t link;
    weir_op_handle_t handle;
    void (*on_triggered)(struct weir_trigger *trigger);
} weir_trigger_t;

struct weir_stream {
    weir_queue_t queue;
    weir_gpu_t *gpu; /* NULL for a host stream */
    uint32_t id;
    /* Held over a call, so that messages are matched in the order in which they are enqueued. Taken
     * before the progress lock. */
    pthread_mutex_t calls;
    /* A default stream follows cudaSetDevice. So the program's handle heads a list, with a stream
     * for each further device on which it has been used. */
    _Atomic(weir_stream_t *) next;
    const weir_gpu_t *wrapped_on; /* the GPU of the list's head */

    /* Guarded by the progress lock. */
    unsigned holders;
    bool is_destroyed;
    weir_link_t triggers;
    weir_progress_cb_t trigger_cb;
    weir_error_t late_error;
    uint64_t starts_enqueued, starts_triggered, moved_at; /* for the watchdog */
};

/* Sets *actual to NULL for WEIR_NOW, and for a default stream to that of the current device. */
weir_status_t weir_stream_resolve(weir_stream_t *stream, weir_stream_t **actual);

/* Checks the stream argument of `function`, and resolves it. */
weir_status_t weir_stream_check(const char *function, weir_stream_t *stream,
                                weir_stream_t **actual);

/* The same for a call that may be captured in a graph. */
weir_status_t weir_stream_check_capturable(const char *function, weir_stream_t *stream,
                                           weir_stream_t **actual);

/* The same for a call that takes only a CUDA stream. */
weir_status_t weir_stream_check_cuda(const char *function, weir_stream_t *stream,
                                     weir_stream_t **actual);

/* weir_buffer_check for a call on a stream, which may be NULL or WEIR_NOW. */
weir_status_t weir_stream_check_buffer(const char *function, weir_stream_t *stream,
                                       const char *name, const void *buffer, size_t bytes,
                                       weir_memory_t *memory);

/* Sets *capture to the id of the graph capture that the stream is in, or to 0. It may be NULL. */
weir_status_t weir_stream_get_capture(weir_stream_t *stream, uint64_t *capture);

/* Takes the stream's mutex, if there is a stream, and the progress lock. */
static inline void weir_stream_begin_call(weir_stream_t *stream)
{
    if (stream)
        pthread_mutex_lock(&stream->calls);
    weir_progress_lock();
}

static inline void weir_stream_end_call(weir_stream_t *stream)
{
    weir_progress_unlock();
    if (stream)
        pthread_mutex_unlock(&stream->calls);
}

/* The rest needs the progress lock. */
void weir_stream_release(weir_stream_t *stream);
void weir_stream_add_trigger(weir_stream_t *stream, weir_trigger_t *trigger);

/* Fires the trigger at once. For a failed launch, after which no kernel will. */
void weir_stream_drop_trigger(weir_trigger_t *trigger);

#endif
