/* One measurement: a row of the CSV. */
#ifndef BENCH_RESULT_H
#define BENCH_RESULT_H

#include "modes/mode.h"

/* From good to bad. At a deadline the operation is let go; a deadlock takes an abort. */
typedef enum { OUTCOME_OK, OUTCOME_DEADLINE, OUTCOME_DEADLOCK } outcome_t;

/* The state of a plan with a computation between its start and its wait. */
#define STATE_OVERLAPPED "overlapped"

/* A computation beside an operation. Figures that do not apply are NAN. */
typedef struct {
    const char *operation; /* NULL in other benchmarks */
    const char *state;
    const char *compute;
    double compute_us;
    double together_us;
    double slowdown;
    double hidden_share;
    outcome_t outcome;
} overlap_t;

/* Times are microseconds a message, on the slowest rank; NAN where the mode has no such time. */
typedef struct {
    const link_t *link;
    size_t bytes;
    size_t offset; /* of the buffers, in a sweep */
    int batches;
    long messages;           /* in a batch */
    long messages_in_launch; /* of a graph or a kernel, or else 0 */
    double median_us;
    double min_us;
    double max_us;
    double p99_us;
    double enqueue_us;
    double gb_per_s;
    int wait_ms;             /* in idle */
    const char *growth_case; /* NULL in other benchmarks */
    int items;
    int threads; /* 0 in other benchmarks */
    overlap_t overlap;
} result_t;

/* From each batch's seconds for a round of `messages`, which it sorts. */
result_t result_of(const trial_t *trial, long rounds, int messages, double *seconds, int batches);

#endif
