/* What the files of this folder share. All of it needs the progress lock. */
#ifndef WEIR_PROGRESS_STATE_H
#define WEIR_PROGRESS_STATE_H

#include "base/lock.h"
#include "progress/progress.h"

#include <semaphore.h>

typedef enum { THREAD_POLLING, THREAD_BESIDE_MPI, THREAD_NAPPING, THREAD_DORMANT } thread_state_t;

typedef struct {
    _Alignas(128) weir_lock_t lock;
    weir_progress_hooks_t hooks;
    void (*idle_hook)(void);
    weir_link_t groups, retired_groups, callbacks, passive, cuda_work;
    weir_error_t failure;
    long pending, busy_polls, comms;
    atomic_long captures;
    unsigned waiters;
    bool running, has_cuda_thread, cuda_work_signalled;
    bool is_polling_net;  /* some thread is, without the lock */
    bool was_called;      /* since the progress thread last polled */
    bool is_watchdog_due; /* and left to a caller */
    thread_state_t state;
    struct {
        bool is_transport;
        atomic_bool has_programs_comm;
        long bans;
        atomic_uint calls, calls_begun; /* of the program's */
        bool has_helped;                /* the progress thread, during the last of those */
    } mpi;
    pthread_t progress_thread, cuda_thread;
    sem_t cuda_work_posted, has_started;
} weir_progress_t;

extern weir_progress_t weir_progress __attribute__((visibility("hidden")));

bool weir_progress_must_busy_poll(void);
bool weir_progress_is_busy(void);

/* Whether active messages wait for room in a local peer's mailbox. */
bool weir_progress_has_backlog(void);

/* Waits until no thread polls a network. Drops the lock for that. */
void weir_progress_await_net_poll(void);

/* Leaves any CUDA work to the thread for that. */
void weir_progress_signal_cuda_thread(void);

#endif
