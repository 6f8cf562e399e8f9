/* A thread that runs calls in order from a finite queue. */
#ifndef WEIR_DEVICE_WORKER_H
#define WEIR_DEVICE_WORKER_H

#include "base/status.h"

#include <stdbool.h>

typedef struct weir_worker weir_worker_t;

weir_status_t weir_worker_create(const char *name, weir_worker_t **worker);

/* First runs what is queued. */
void weir_worker_destroy(weir_worker_t *worker);

/* Blocks while the queue is full. */
void weir_worker_push(weir_worker_t *worker, void (*fn)(void *), void *arg);

/* Waits for all that was pushed before. */
void weir_worker_sync(weir_worker_t *worker);

bool weir_worker_is_idle(const weir_worker_t *worker);

#endif
