#include "watchdog.h"

#include "clock.h"
#include "fatal.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>

struct watchdog {
    void (*expire)(void *);
    void *argument;
    double seconds;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    double deadline;
    bool is_stopped;
    bool has_expired;
};

static void *watch(void *argument)
{
    watchdog_t *watchdog = argument;
    pthread_mutex_lock(&watchdog->lock);
    while (!watchdog->is_stopped && clock_seconds() < watchdog->deadline) {
        struct timespec until = {(time_t)watchdog->deadline,
                                 (long)(fmod(watchdog->deadline, 1) * 1e9)};
        pthread_cond_timedwait(&watchdog->changed, &watchdog->lock, &until);
    }
    watchdog->has_expired = !watchdog->is_stopped;
    pthread_mutex_unlock(&watchdog->lock);
    if (watchdog->has_expired)
        watchdog->expire(watchdog->argument);
    return NULL;
}

watchdog_t *watchdog_start(double seconds, void (*expire)(void *), void *argument)
{
    watchdog_t *watchdog = must_allocate(sizeof *watchdog);
    watchdog->expire = expire;
    watchdog->argument = argument;
    watchdog->seconds = seconds;
    watchdog->deadline = clock_seconds() + seconds;
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&watchdog->changed, &attributes);
    pthread_condattr_destroy(&attributes);
    pthread_mutex_init(&watchdog->lock, NULL);
    if (pthread_create(&watchdog->thread, NULL, watch, watchdog) != 0)
        die("cannot start a thread");
    return watchdog;
}

void watchdog_set(watchdog_t *watchdog, double seconds)
{
    pthread_mutex_lock(&watchdog->lock);
    if (seconds < watchdog->seconds)
        pthread_cond_signal(&watchdog->changed);
    watchdog->seconds = seconds;
    watchdog->deadline = clock_seconds() + seconds;
    pthread_mutex_unlock(&watchdog->lock);
}

void watchdog_feed(watchdog_t *watchdog)
{
    watchdog_set(watchdog, watchdog->seconds);
}

bool watchdog_stop(watchdog_t *watchdog)
{
    pthread_mutex_lock(&watchdog->lock);
    watchdog->is_stopped = true;
    pthread_cond_signal(&watchdog->changed);
    pthread_mutex_unlock(&watchdog->lock);
    pthread_join(watchdog->thread, NULL);
    bool has_expired = watchdog->has_expired;
    pthread_cond_destroy(&watchdog->changed);
    pthread_mutex_destroy(&watchdog->lock);
    free(watchdog);
    return has_expired;
}
