/* A thread that aborts a communicator when its time is up, and so ends a deadlock. */
#ifndef BENCH_WATCHDOG_H
#define BENCH_WATCHDOG_H

#include <stdbool.h>
#include <weir/weir.h>

typedef struct watchdog watchdog_t;

watchdog_t *watchdog_start(weir_comm_t *comm, double seconds);

/* Begins its time anew. */
void watchdog_feed(watchdog_t *watchdog);

/* Returns whether it has aborted the communicator. */
bool watchdog_stop(watchdog_t *watchdog);

#endif
