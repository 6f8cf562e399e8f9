/* An operation of Weir's between the ranks of a pair, which outlives an abort. */
#ifndef BENCH_OPERATION_H
#define BENCH_OPERATION_H

#include "result.h"
#include "watchdog.h"

/* As the first rank sees them. */
typedef enum {
    OPERATION_RECEIVE,
    OPERATION_SEND,
    OPERATION_PLAN,
    OPERATION_WINDOW,
    OPERATION_ALLREDUCE,
    OPERATION_COUNT
} operation_kind_t;

typedef struct {
    operation_kind_t kind;
    link_t *link; /* opened anew after an abort */
    trial_t trial;
    result_t alone; /* with no computation beside it */
    watchdog_t *watchdog;
    bool has_timed_out; /* this rank's watchdog has aborted */
    bool has_seen_abort;
} operation_t;

const char *operation_name(operation_kind_t kind);

/* Collective. Opening warms up, so that no later call is the first of its kind. */
operation_t operation_open(operation_kind_t kind, link_t *link, payload_t *payload);
void operation_close(operation_t *operation);

/* Collective. Fills `alone`, or gives false on all ranks if a payload was wrong. */
bool operation_time_alone(operation_t *operation, int batches, double batch_seconds);

/* On a stream this only enqueues. */
void operation_run(operation_t *operation, long rounds);
void operation_finish(operation_t *operation);

/* Ends the job after any error but an abort. */
void operation_require(operation_t *operation, weir_status_t status);

/* Collective. Renews the payload. */
void operation_begin(operation_t *operation);

/* Starts the watchdog, which must be fed within `seconds`, a batch of the operation and a margin.
 */
void operation_watch(operation_t *operation, double seconds);
void operation_unwatch(operation_t *operation);

/* Collective. Agrees on the worst outcome. After an abort it makes the operation ready again, and
 * otherwise gives false on all ranks if a payload was wrong. */
bool operation_end(operation_t *operation, outcome_t *outcome);

#endif
