/*
 * A child is a plan, a window or the collectives' state, attached to an internal communicator. It
 * is told of aborts and destruction, and exchanges active messages with its counterparts on the
 * other ranks. Calls need the progress lock, unless they say otherwise.
 */
#ifndef WEIR_COMM_CHILD_H
#define WEIR_COMM_CHILD_H

#include "comm/comm.h"
#include "comm/stream.h"
#include "gpu/occupancy.h"

/* An AM id names a child, alike on all ranks. Plans and windows count on from the collectives' id.
 */
enum { WEIR_AM_ID_COLLECTIVES = 0 };
#define WEIR_AM_ID_NONE UINT32_MAX

typedef struct weir_comm_child weir_comm_child_t;

/* All but `describe` may be NULL. */
typedef struct {
    /* Releases the waits that do not poll the abort word. Makes no CUDA call. */
    void (*abort)(weir_comm_child_t *child);
    /* May run in the middle of a delivery, so it must post no message. */
    void (*receive_am)(weir_comm_child_t *child, int source, const void *text, size_t bytes);
    /* The communicator is being destroyed: waits for enqueued work. May drop the lock. */
    void (*drain)(weir_comm_child_t *child);
    /* No rank of the node uses the communicator any more. Makes no CUDA call. */
    void (*retire)(weir_comm_child_t *child);
    /* Whether the CPU has yet to send data of an operation that its stream has passed. */
    bool (*is_sending)(weir_comm_child_t *child);
    /* Says what a kernel or the CPU waits for, given the wait's `detail`. */
    void (*describe)(weir_comm_child_t *child, bool by_kernel, uint32_t detail, char *text,
                     size_t capacity);
    int (*awaited_rank)(weir_comm_child_t *child, uint32_t detail);
} weir_child_ops_t;

struct weir_comm_child {
    weir_link_t link, table_link;
    const weir_child_ops_t *ops;
    weir_comm_t *comm;
    uint32_t am_id;
    weir_link_t streams; /* those that the child has used, and an abort must reach */
    unsigned callbacks;  /* enqueued on streams, and not finished */
    weir_captured_waits_t captured;
    weir_link_t timers; /* the profile's, in handles for users' kernels */

    /* For the watchdog: the kernels' heartbeat, or NULL, and the CPU's wait. */
    uint64_t *heartbeat;
    bool is_waiting;
    uint32_t detail;
    uint64_t quiet_since, stalled_at;
};

/* The CPU begins or ends a wait on the child. */
static inline void weir_child_set_waiting(weir_comm_child_t *child, bool is_waiting,
                                          uint32_t detail)
{
    child->is_waiting = is_waiting;
    child->detail = detail;
    child->quiet_since = 0;
}

/* Also delivers the active messages that came early, and any abort. */
void weir_child_attach(weir_comm_child_t *child, weir_comm_t *internal, uint32_t am_id,
                       const weir_child_ops_t *ops);
void weir_child_detach(weir_comm_child_t *child);
weir_comm_child_t *weir_child_of(const weir_comm_t *internal, uint32_t am_id);

/* `stream` may be NULL. */
weir_status_t weir_child_use_stream(weir_comm_child_t *child, weir_stream_t *stream);

/* Without the lock. Peers count on this rank, so a failure aborts. Returns `status`. */
weir_status_t weir_child_check(const weir_comm_child_t *child, weir_status_t status);

/* Without the lock. Returns the communicator's failure. */
weir_status_t weir_child_failure(const weir_comm_child_t *child);

/* Without the lock. Enqueues `fn`, which must end with weir_child_end_callback. That call aborts if
 * `outcome` is a failure. */
weir_status_t weir_child_defer(weir_comm_child_t *child, weir_queue_t *queue, void (*fn)(void *),
                               void *arg);
void weir_child_end_callback(weir_comm_child_t *child, weir_status_t outcome);

/* Drops the lock at times. */
void weir_child_await_callbacks(weir_comm_child_t *child);

/* One rank's messages arrive in order. They have no flow control, so the sender must bound them. */
void weir_child_send(const weir_comm_child_t *child, int to, const void *text, size_t bytes);

/* For the communicator ------------------------------------------------------------------------- */

void weir_child_deliver(weir_comm_t *comm, const weir_wire_t *head, size_t bytes);
void weir_children_abort(weir_comm_t *comm);
bool weir_children_are_sending(const weir_comm_t *comm);
void weir_children_drain(weir_comm_t *comm);
void weir_children_retire(weir_comm_t *comm);

#endif
