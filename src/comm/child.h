/*
 * What plans, windows and collectives get from their inner communicator: word of its fate, short
 * notes between their ranks, and messages that a task can post. All want the engine's lock.
 */
#ifndef WEIR_COMM_CHILD_H
#define WEIR_COMM_CHILD_H

#include "comm/comm.h"
#include "comm/stream.h"

/* Topic 0 is the collectives'. Windows count on from it, alike on all ranks. */
enum { WEIR_AM_ID_COLLECTIVES = 0 };
#define WEIR_AM_ID_NONE UINT32_MAX

typedef struct weir_comm_child weir_comm_child_t;

/* All but `describe` may be NULL. */
typedef struct {
    /* Releases the waits that do not watch the abort word. It makes no CUDA call. */
    void (*abort)(weir_comm_child_t *child);
    /* It may be in the midst of a delivery, so it posts nothing. */
    void (*receive_am)(weir_comm_child_t *child, int source, const void *text, size_t bytes);
    /* The communicator is being destroyed: waits for enqueued work. May drop the lock. */
    void (*drain)(weir_comm_child_t *child);
    /* No rank of the node uses the communicator any more. It makes no CUDA call. */
    void (*retire)(weir_comm_child_t *child);
    /* Whether the CPU has yet to pass on data that a stream has already left behind. */
    bool (*is_sending)(weir_comm_child_t *child);
    /* Says what a kernel or the CPU waits for, from the detail that it left. */
    void (*describe)(weir_comm_child_t *child, bool by_kernel, uint32_t detail, char *text,
                     size_t room);
} weir_child_ops_t;

struct weir_comm_child {
    weir_link_t link;
    const weir_child_ops_t *ops;
    weir_comm_t *comm;
    uint32_t am_id;
    weir_link_t streams; /* that it has used, which are told of an abort */
    unsigned callbacks;  /* that streams have yet to finish */

    /* For the watchdog: a kernel's pulse, if it has kernels, and the CPU's wait. */
    uint64_t *heartbeat;
    bool is_waiting;
    uint32_t detail;
    uint64_t quiet_since, stalled_at;
};

/* The CPU begins or ends a wait for it. */
static inline void weir_child_set_waiting(weir_comm_child_t *child, bool is_waiting,
                                          uint32_t detail)
{
    child->is_waiting = is_waiting;
    child->detail = detail;
    child->quiet_since = 0;
}

/* Hands it the notes that came early, and any abort. */
void weir_child_attach(weir_comm_child_t *child, weir_comm_t *internal, uint32_t am_id,
                       const weir_child_ops_t *ops);
void weir_child_detach(weir_comm_child_t *child);
weir_comm_child_t *weir_child_of(const weir_comm_t *internal, uint32_t am_id);

/* `stream` may be NULL. */
weir_status_t weir_child_use_stream(weir_comm_child_t *child, weir_stream_t *stream);

/* Without the lock. The first aborts unless `status` is WEIR_OK, since the peers count on this
 * rank, and returns it. The second returns the communicator's failure. */
weir_status_t weir_child_check(const weir_comm_child_t *child, weir_status_t status);
weir_status_t weir_child_failure(const weir_comm_child_t *child);

/* Without the lock. The first enqueues a callback, and counts it until that calls the second, which
 * checks its outcome. */
weir_status_t weir_child_defer(weir_comm_child_t *child, weir_queue_t *queue, void (*fn)(void *),
                               void *arg);
void weir_child_end_callback(weir_comm_child_t *child, weir_status_t outcome);

/* Drops the lock at times. */
void weir_child_await_callbacks(weir_comm_child_t *child);

/* Notes from one rank arrive in order. They take no credit, so their sender must bound them. */
void weir_child_send(const weir_comm_child_t *child, int to, const void *text, size_t bytes);

/* For the communicator. ---------------------------------------------------------------------- */

void weir_child_deliver(weir_comm_t *comm, const weir_wire_t *head, size_t bytes);
void weir_children_abort(weir_comm_t *comm);
bool weir_children_are_sending(const weir_comm_t *comm);
void weir_children_drain(weir_comm_t *comm);
void weir_children_retire(weir_comm_t *comm);

#endif
