/* Requests that no program will wait for: those that it has freed, and the copies of buffered
 * sends. */
#ifndef WEIR_MPI_ABANDONED_H
#define WEIR_MPI_ABANDONED_H

#include "layer.h"

typedef struct request request_t;

/* Requests in the order of their starts. It starts zeroed. */
typedef struct {
    weir_link_t requests, link; /* it is listed while it has any */
    size_t count, next_scan;    /* the weight at which all are looked at */
    _Atomic uint64_t bytes;     /* the sum of their charges */
    _Atomic uint64_t added;     /* how many it has ever had */
    uint64_t watched;           /* the number of the one that the watchdog times */
} backlog_t;

/* Destroys the request once it is complete. */
void request_abandon(request_t *request);

/* The same for a started request, which meanwhile counts for `charge` bytes. */
void backlog_add(backlog_t *backlog, request_t *request, uint64_t charge);

/* Removes all that are complete. */
void backlog_scan(backlog_t *backlog);

/* Whether the first `count` requests that were added are gone. */
bool backlog_is_past(backlog_t *backlog, uint64_t count, bool waits);

extern atomic_size_t requests_abandoned;
void requests_reap_abandoned(void);

/* A program may learn from any call that an abandoned request is complete. */
static inline void requests_reap(void)
{
    if (atomic_load_explicit(&requests_abandoned, memory_order_relaxed))
        requests_reap_abandoned();
}

/* For MPI_Finalize, when no other thread is in the layer. */
void abandoned_for_each(void (*visit)(request_t *request));
void abandoned_scan_all(void);

#endif
