/*
 * What libweir gives libmp: messages and puts that a word in pinned memory sets off, and whose end
 * another word shows. So a stream or the user's kernel can drive them as it would an adapter.
 *
 * Each peer has a line for receives and one for all else. A line's work starts in order and ends in
 * order, and nothing overtakes a put. All is called without a lock, by one thread at a time.
 */
#ifndef WEIR_EXT_DISPATCH_H
#define WEIR_EXT_DISPATCH_H

#include "ext/ext.h"

#include <sys/uio.h>

typedef struct weir_dispatcher weir_dispatcher_t;

/* It is given once the word, which CPUs and GPUs address alike, has reached the value. */
typedef struct {
    uint64_t *word;
    uint64_t value;
} weir_cue_t;

static inline bool weir_cue_is_given(weir_cue_t cue)
{
    return !cue.word || __atomic_load_n(cue.word, __ATOMIC_ACQUIRE) >= cue.value;
}

/* A vector's blocks, and the buffer in which they travel together. */
typedef struct weir_vector weir_vector_t;

typedef enum { WEIR_WR_SEND, WEIR_WR_RECV, WEIR_WR_PUT, WEIR_WR_GET } weir_wr_kind_t;

/* The caller has checked it. */
typedef struct {
    weir_wr_kind_t kind;
    int peer;
    void *buffer;
    size_t bytes;
    /* If not NULL, stands for the buffer, and posting takes it over. A put's has been read. */
    weir_vector_t *vector;
    weir_window_t *window;
    size_t offset;
    weir_cue_t done; /* set by posting */
} weir_wr_t;

typedef enum {
    WEIR_ACTION_POST,  /* the work */
    WEIR_ACTION_AWAIT, /* the work */
    WEIR_ACTION_STORE, /* a word of 1, 4 or 8 bytes */
    WEIR_ACTION_WATCH  /* a word of 4 or 8 bytes */
} weir_action_kind_t;

typedef struct {
    weir_action_kind_t kind;
    weir_wr_t *work;
    void *word;
    size_t bytes;
    uint64_t value;
    weir_compare_t compare;
} weir_action_t;

/* Like weir_stream_from_cuda, but the simulated GPU takes any handle for its one queue. */
weir_status_t weir_ext_stream_wrap(struct CUstream_st *cuda, weir_stream_t **stream);

/* `stream` names the GPU, and is NULL without one. Nothing else sends on `comm`. A process has
 * one at a time, and the hang reports cover all waits on words while it does. */
weir_status_t weir_ext_dispatcher_create(weir_comm_t *comm, const weir_stream_t *stream,
                                         weir_dispatcher_t **dispatcher);

/* Waits for the puts and gets that have been posted on the window. */
void weir_ext_finish_accesses(weir_dispatcher_t *dispatcher, const weir_window_t *window);

/* Collective. Sees off what has been set off, and gives up the rest. */
void weir_ext_dispatcher_destroy(weir_dispatcher_t *dispatcher);

/* Takes the actions in order, at once or on a GPU's stream. Waits at once are all made, even if one
 * fails. The dispatcher may be NULL if the actions are all on words. The page of a pageable word is
 * pinned for a stream, and stays so. */
weir_status_t weir_ext_act(weir_dispatcher_t *dispatcher, const char *function, size_t count,
                           const weir_action_t *actions, weir_stream_t *stream);

/* For the user's kernels: posts work that `go` will set off, */
weir_status_t weir_ext_post_for_kernel(weir_dispatcher_t *dispatcher, const char *function,
                                       weir_wr_t *work, weir_cue_t *go);

/* and has the CPU hurry with work that one awaits. The kernel gives `seen` when it has. */
weir_status_t weir_ext_await_in_kernel(weir_dispatcher_t *dispatcher, const weir_wr_t *work,
                                       weir_cue_t *seen);

/* Waits for that, and takes the cue back. */
weir_status_t weir_ext_await_kernel(weir_dispatcher_t *dispatcher, weir_cue_t seen);

/* The abort word and the pulse of weir_send_heartbeat, or NULL if the dispatcher has no GPU. */
uint64_t *weir_ext_abort_word(void);

/* For the hang reports: word r of these counts the notices that rank r is ready. */
void weir_ext_name_notices(const uint32_t *notices);

/* One round of progress. Returns the failure of the dispatcher's communicator. */
weir_status_t weir_ext_dispatch_poll(void);

/* Where the stream's GPU finds a word. */
weir_status_t weir_ext_word_address(const weir_stream_t *stream, void *word, uint64_t *address);

size_t weir_ext_window_bytes(const weir_window_t *window, int rank);

/* The blocks lie in memory of one kind. With `reads_now`, a CPU reads them during the call. */
weir_status_t weir_ext_vector_create(const struct iovec *blocks, size_t count, bool reads_now,
                                     weir_vector_t **vector);
void weir_ext_vector_destroy(weir_vector_t *vector);

#endif
