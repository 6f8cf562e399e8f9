/* The inside of dispatch.h. The engine's lock guards it. */
#ifndef WEIR_EXT_DISPATCHER_H
#define WEIR_EXT_DISPATCHER_H

#include "ext/dispatch.h"
#include "mem/alloc.h"
#include "p2p/internal.h"

enum { WEIR_DISPATCH_TAG, WEIR_VECTOR_TAG };
enum { WEIR_MOST_CUES = 1 << 15 };

/* A wait that the CPU knows to have begun. A kernel's shows only in its pulse. */
typedef struct {
    weir_link_t link;
    const void *word;
} weir_word_wait_t;

/* Posted work. */
typedef struct {
    weir_link_t link;
    uint64_t number;
    const char *function;
    weir_wr_kind_t kind;
    size_t bytes;
    const weir_window_t *window;
    weir_word_wait_t wait;
    weir_cue_t go, after;        /* it starts once both are given */
    weir_request_t *requests[2]; /* its data, and for a put the target's answer */
    bool is_deferred;
    weir_vector_t *vector;
    weir_action_t flag; /* in place of requests: a store to memory that this CPU has mapped */
} weir_entry_t;

typedef struct {
    weir_link_t link, entries;
    weir_entry_t *unstarted; /* the first */
    uint64_t *done;          /* counts the entries that have ended */
    uint64_t posted;
    uint64_t watched; /* a GPU depends on the entries up to here */
    uint64_t last_put;
    const weir_window_t *last_window;
    uint64_t last_by_kernel;
    /* That stream is past the entries up to here before it runs anything enqueued from now on. */
    const weir_stream_t *awaited_on;
    uint64_t awaited;
} weir_line_t;

/* Where kernels must not spin, a stream waits at a gate until its kernel will find the word set. */
typedef struct {
    weir_link_t link;
    weir_cue_t triggered; /* the word after this one opens it */
    weir_action_t watch;
    const weir_gpu_t *gpu;
    weir_word_wait_t wait;
} weir_gate_t;

typedef struct {
    uint64_t words[2] WEIR_ALIGNED(64);
} weir_cue_slot_t;

struct weir_dispatcher {
    weir_comm_t *comm;
    weir_stream_t *deferrer; /* its requests start when the dispatcher says so */
    weir_host_area_t area;
    weir_cue_slot_t *slots;
    uint32_t free_slots[WEIR_MOST_CUES], free_count;
    uint64_t last_cue;
    weir_line_t *lines;
    weir_link_t busy_lines, gates, failures;
    weir_progress_cb_t cb;
    bool wants_busy_poll;
    /* The profile has yet to count the last post, which gets the time of its call. */
    weir_request_t *uncounted_request;
    weir_sample_t uncounted_flag;
};

/* Pinned for as long as the process lives. */
typedef struct {
    uint64_t aborted, heartbeat;
    uint8_t bytes[UINT8_MAX + 1]; /* a kernel stores a single byte by copying it from here */
} weir_dispatch_page_t;

/* dispatcher.c: these want the lock ---------------------------------------------------------- */

static inline weir_line_t *weir_line_of(const weir_dispatcher_t *dispatcher, const weir_wr_t *work)
{
    return &dispatcher->lines[2 * work->peer + (work->kind == WEIR_WR_RECV)];
}

weir_status_t weir_cue_take(weir_dispatcher_t *dispatcher, weir_cue_t *cue);
void weir_cue_release(weir_dispatcher_t *dispatcher, weir_cue_t cue);

/* Keeps the progress thread polling until the line has come that far. */
void weir_line_watch(weir_dispatcher_t *dispatcher, weir_line_t *line, uint64_t number);

/* Returns whether anything moved. */
bool weir_line_advance(weir_dispatcher_t *dispatcher, weir_line_t *line);

/* Waits for the work on this thread, and returns its outcome. */
weir_status_t weir_dispatcher_await(weir_dispatcher_t *dispatcher, const weir_wr_t *work);

/* Without the lock. Pinned memory that CPUs and the GPU address alike. */
weir_status_t weir_dispatch_area_create(size_t bytes, weir_gpu_t *gpu, weir_host_area_t *area);

/* dispatch_stalls.c: these want the lock ----------------------------------------------------- */

void weir_stalls_attach(weir_dispatcher_t *dispatcher);
void weir_stalls_detach(void);

/* The failure of the dispatcher's communicator, if there is one. */
weir_status_t weir_dispatch_failure(void);

/* Either may be repeated. */
void weir_word_wait_begin(weir_word_wait_t *wait, const void *word);
void weir_word_wait_end(weir_word_wait_t *wait);

/* Waits on this thread. */
weir_status_t weir_word_await(weir_action_t watch);

/* Without the lock. */
weir_status_t weir_dispatch_page(weir_gpu_t *gpu, weir_dispatch_page_t **page);

/* dispatch_post.c: without the lock ---------------------------------------------------------- */

/* With `go`, the work waits for that cue. Otherwise `stream` starts it, or is WEIR_NOW. */
weir_status_t weir_dispatcher_post(weir_dispatcher_t *dispatcher, const char *function,
                                   weir_wr_t *work, weir_stream_t *stream, weir_cue_t *go);

/* Ends a call for the profile, unless `began` is 0. The dispatcher may be NULL. */
void weir_dispatcher_count_call(weir_dispatcher_t *dispatcher, const char *function,
                                uint64_t began);

/* vector.c ----------------------------------------------------------------------------------- */

char *weir_vector_buffer(weir_vector_t *vector);

/* Wants the lock. Copies the first `bytes` to the buffer or from it. Returns whether it is done. */
bool weir_vector_advance(weir_vector_t *vector, weir_comm_t *comm, size_t bytes, bool scatters);

#endif
