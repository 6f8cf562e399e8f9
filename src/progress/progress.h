/*
 * The engine's lock, and who makes progress.
 *
 * One lock guards the engine and all layers above it, and is never held over a CUDA call. A thread
 * that waits for something polls for everything. When none does, the progress thread takes over: it
 * spins while a GPU depends on the CPU, looks every millisecond while anything is pending, and
 * otherwise sleeps. It makes no CUDA call, because those can block behind a waiting stream; it
 * leaves them as chores for the next caller or for a second thread.
 *
 * Unless it says otherwise, every function of the engine wants the lock held.
 */
#ifndef WEIR_PROGRESS_PROGRESS_H
#define WEIR_PROGRESS_PROGRESS_H

#include "device/device.h"
#include "peer/peer.h"

/* Polled while it is active. Returns whether it moved data. */
typedef struct weir_progress_cb {
    weir_link_t link;
    bool (*poll)(struct weir_progress_cb *cb);
} weir_progress_cb_t;

/* Run once for each posting. It may drop the lock. */
typedef struct weir_cuda_work {
    weir_link_t link;
    void (*run)(struct weir_cuda_work *work);
} weir_cuda_work_t;

typedef struct {

    /* Nothing can be relied on any more. This thread's error text says why. */
    void (*fail)(weir_status_t status);
    /* A few times a second, whatever the other threads do. */
    void (*watchdog)(void);
} weir_progress_hooks_t;

void weir_progress_lock(void);
void weir_progress_unlock(void);

/* Without the lock. Stopping drains and destroys the channels, and returns false if one of
 * their ranks has died. */
weir_status_t weir_progress_start(const weir_progress_hooks_t *hooks);
bool weir_progress_stop(void);

void weir_progress_add_group(weir_peer_group_t *group);
const weir_link_t *weir_progress_groups(void);

/* Calls the failure hook at the next poll, unless `status` is WEIR_OK. */
void weir_progress_check(weir_status_t status);

/* Counts operations in progress, and among them those for which a GPU waits on the CPU. */
void weir_progress_count_pending(int change);
void weir_progress_count_busy_poll(int change);

/* Counts the communicators that have not been destroyed. */
void weir_progress_count_comms(int change);

void weir_progress_cb_add(weir_progress_cb_t *cb);
void weir_cuda_work_post(weir_cuda_work_t *work);

/* Polls the task like an active one, but does not keep the progress thread awake for it. */
void weir_progress_cb_add_passive(weir_progress_cb_t *cb);

/* Keeps one count of urgency while `wants_busy_poll`. *counted is the caller's record of that. */
void weir_progress_set_busy_poll(bool *counted, bool wants_busy_poll);

/* Without the lock: the thread polls while the graph that the queue is capturing, or a copy of it,
 * exists. Weir cannot see a replay coming. */
weir_status_t weir_progress_stay_up_for_capture(weir_queue_t *queue);

/* One round of progress. Returns whether data moved. Drops the lock while it polls a network. */
bool weir_progress_poll(void);

/* These two drop the lock at times. */
void weir_progress_do_cuda_work(void);
void weir_progress_wait(bool (*is_over)(void *arg), void *arg);

/* For good: only callers poll from now on. */
void weir_progress_rest_thread(void);

/* Has weir_progress_wait call `fn` now and then, without the lock. Set before any thread waits. */
void weir_progress_call_while_waiting(void (*fn)(void));

/* A wait for a thread that may not call CUDA, such as a stream's callback. */
void weir_progress_wait_without_cuda(bool (*is_over)(void *arg), void *arg);

/* This thread runs no stream's callbacks, so that wait may call `fn` too. */
void weir_progress_note_programs_thread(void);

#endif
