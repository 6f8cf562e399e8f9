/* Threads, time, and how to wait without wasting a core. */
#ifndef WEIR_BASE_THREAD_H
#define WEIR_BASE_THREAD_H

#include "base/polling.h"
#include "base/status.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* Monotonic nanoseconds. */
uint64_t weir_now(void);

void weir_sleep(uint64_t nanoseconds);

/* Starts a thread that takes no signals. */
weir_status_t weir_thread_start(const char *name, void *(*run)(void *), void *arg,
                                pthread_t *thread);

/* Whether that call has started this thread. */
bool weir_thread_is_own(void);

typedef struct {
    pthread_mutex_t mutex;
    atomic_bool is_done;
} weir_once_t;

#define WEIR_ONCE_INIT                                                                             \
    {                                                                                              \
        .mutex = PTHREAD_MUTEX_INITIALIZER                                                         \
    }

/* Like pthread_once, but after a failure the next call tries again. */
weir_status_t weir_once(weir_once_t *once, weir_status_t (*run)(void));

/* Sleeps while *word equals `expected`, for at most `timeout`. Works across processes. */
void weir_futex_wait(atomic_uint *word, unsigned expected, uint64_t timeout);
void weir_futex_wake(atomic_uint *word);

/* The state of one polling loop. Zero it at the start and after progress. */
typedef struct {
    unsigned polls;
    uint64_t idle_since;
} weir_backoff_t;

/* Spins or yields, and returns 0. Where ranks outnumber cores and the loop has been idle for long,
 * it instead returns how long to sleep: a small fraction of the time already waited. */
uint64_t weir_backoff_step(weir_backoff_t *backoff);

/* Calls weir_backoff_step, and sleeps for as long as it says. */
void weir_backoff(weir_backoff_t *backoff);

/* With more ranks than cores, polling only delays the rank that is awaited. */
void weir_backoff_stop_spinning(void);

#endif
