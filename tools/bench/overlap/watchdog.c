#include "watchdog.h"

#include "clock.h"
#include "fatal.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>

struct watchdog {
    weir_comm_t *comm;
    double seconds;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t stopped;
    double deadline;
    bool is_stopped;
    bool has_aborted;
};

static void *watch(void *argument)
{
    watchdog_t *watchdog = argument;
    pthread_mutex_lock(&watchdog->lock);
    while (!watchdog->is_stopped && clock_seconds() < watchdog->deadline) {
        struct timespec until = {(time_t)watchdog->deadline,
                                 (long)(fmod(watchdog->deadline, 1) * 1e9)};
        pthread_cond_timedwait(&watchdog->stopped, &watchdog->lock, &until);
    }
    watchdog->has_aborted = !watchdog->is_stopped;
    pthread_mutex_unlock(&watchdog->lock);
    if (watchdog->has_aborted)
        weir_comm_abort(watchdog->comm);
    return NULL;
}

watchdog_t *watchdog_start(weir_comm_t *comm, double seconds)
{
    watchdog_t *watchdog = must_allocate(sizeof *watchdog);
    watchdog->comm = comm;
    watchdog->seconds = seconds;
    watchdog->deadline = clock_seconds() + seconds;
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&watchdog->stopped, &attributes);
    pthread_condattr_destroy(&attributes);
    pthread_mutex_init(&watchdog->lock, NULL);
    if (pthread_create(&watchdog->thread, NULL, watch, watchdog) != 0)
        die("cannot start a thread");
    return watchdog;
}

void watchdog_feed(watchdog_t *watchdog)
{
    pthread_mutex_lock(&watchdog->lock);
    watchdog->deadline = clock_seconds() + watchdog->seconds;
    pthread_mutex_unlock(&watchdog->lock);
}

bool watchdog_stop(watchdog_t *watchdog)
{
    pthread_mutex_lock(&watchdog->lock);
    watchdog->is_stopped = true;
    pthread_cond_signal(&watchdog->stopped);
    pthread_mutex_unlock(&watchdog->lock);
    pthread_join(watchdog->thread, NULL);
    bool has_aborted = watchdog->has_aborted;
    pthread_cond_destroy(&watchdog->stopped);
    pthread_mutex_destroy(&watchdog->lock);
    free(watchdog);
    return has_aborted;
}
