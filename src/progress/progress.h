/*
 * The progress lock, and who makes progress.
 *
 * One lock guards this layer and all above it, and is never held over a CUDA call. A thread that
 * waits for something polls for everything. When none does, the progress thread takes over: it
 * busy-polls while a GPU depends on the CPU, polls every millisecond while anything is pending, and
 * otherwise sleeps. A CUDA call can block behind a waiting stream, so the progress thread makes
 * none. It leaves such CUDA work to the next caller or to a second thread.
 *
 * Every function here needs the lock, unless it says otherwise.
 */
#ifndef WEIR_PROGRESS_PROGRESS_H
#define WEIR_PROGRESS_PROGRESS_H

#include "device/device.h"
#include "peer/peer.h"

/* A progress callback: polled while it is listed. `poll` returns whether it moved data. */
typedef struct weir_progress_cb {
    weir_link_t link;
    bool (*poll)(struct weir_progress_cb *cb);
} weir_progress_cb_t;

/* CUDA work: `run` is called once for each posting, and may drop the lock. */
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

/* Without the lock. Stopping drains and destroys the peer groups, and returns false if one of their
 * ranks has died. */
weir_status_t weir_progress_start(const weir_progress_hooks_t *hooks);
bool weir_progress_stop(void);

/* Collective, without the lock. Drains the groups, which are then neither polled nor reused. Does
 * nothing, and returns false, while there is a communicator. */
bool weir_progress_retire_groups(void);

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

/* Adds a callback that does not keep the progress thread awake. */
void weir_progress_cb_add_passive(weir_progress_cb_t *cb);

/* Holds one count of busy polling while `wants_busy_poll`. *counted says whether it is held. */
void weir_progress_set_busy_poll(bool *counted, bool wants_busy_poll);

/* Without the lock. Weir cannot see a graph's replay coming, so the progress thread busy-polls
 * while the graph that the queue is capturing, or a copy of it, exists. */
weir_status_t weir_progress_stay_up_for_capture(weir_queue_t *queue);

/* One round of progress. Returns whether data moved. Drops the lock while it polls a network. */
bool weir_progress_poll(void);

/* The same, but its time does not grow with the number of callbacks. */
void weir_progress_poll_briefly(void);

/* Both drop the lock at times. */
void weir_progress_do_cuda_work(void);
void weir_progress_wait(bool (*is_over)(void *arg), void *arg);

/* For CUDA work: whether it runs within a call of the program's, and not on Weir's own thread. */
bool weir_progress_is_in_call(void);

/* Stops the progress thread's polling for good: only callers poll from then on. */
void weir_progress_rest_thread(void);

/* If no communicator is left, waits until no thread polls a network. Drops the lock for that. */
void weir_progress_leave_net_if_unused(void);

/* Sets the idle hook, which waits call now and then without the lock. Set it before any wait. */
void weir_progress_call_while_waiting(void (*fn)(void));

/* A wait for a thread that may not call CUDA, such as a stream's callback. */
void weir_progress_wait_without_cuda(bool (*is_over)(void *arg), void *arg);

/* Says that this thread runs no stream's callbacks, so the wait above may call the idle hook. */
void weir_progress_note_programs_thread(void);

/* Sharing the MPI with the program ------------------------------------------------------------- */

/* The MPI transport's polls also run what the program has left with the MPI, such as its own
 * reductions. While there is a ban, Weir's threads only push the node's backlogs, and leave all
 * other progress and the watchdog to callers. Beside a long call of the program's they also poll,
 * but without the MPI's progress. No ban holds once the program has made a communicator itself,
 * since its streams need those threads. Counting may drop the lock. */
void weir_progress_count_bans(int change);
weir_status_t weir_progress_note_programs_comm(void);
bool weir_progress_is_left_to_callers(void);
bool weir_progress_is_mpi_transport(void);

/* Between weir_progress_enter_mpi and weir_progress_leave_mpi. */
bool weir_progress_is_program_in_mpi(void);

/* Without the lock. */
bool weir_progress_has_programs_comm(void);

/* Without the lock. Sets the failure hook, for callers that poll before progress has started. */
void weir_progress_on_failure(void (*fail)(weir_status_t status));

/* Without the lock. For an MPI that can call this while it waits. Returns whether data moved. */
bool weir_progress_poll_from_mpi(void);

/* Without the lock. For any other MPI, these surround a call that may wait, and the progress thread
 * polls meanwhile. Leave only if entering has returned true. */
bool weir_progress_enter_mpi(void);
void weir_progress_leave_mpi(void);

#endif
