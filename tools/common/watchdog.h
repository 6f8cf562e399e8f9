/* A thread that acts when its time is up, whatever the other threads are stuck in. */
#ifndef TOOLS_WATCHDOG_H
#define TOOLS_WATCHDOG_H

#include <stdbool.h>

typedef struct watchdog watchdog_t;

watchdog_t *watchdog_start(double seconds, void (*expire)(void *), void *argument);

/* Gives it another time, from now on. */
void watchdog_set(watchdog_t *watchdog, double seconds);

/* Begins its time anew. */
void watchdog_feed(watchdog_t *watchdog);

/* Returns whether it has expired. */
bool watchdog_stop(watchdog_t *watchdog);

#endif
