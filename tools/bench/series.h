/* The batches of one mode at one size: running them, timing them and checking what arrives. */
#ifndef BENCH_SERIES_H
#define BENCH_SERIES_H

#include "modes/mode.h"

enum { MOST_ROUNDS_IN_GRAPH = 100 };

/* Times are those of the slowest rank, so all ranks have the same. */
typedef struct {
    trial_t trial;
    const method_t *method;
    long rounds;           /* in a batch */
    long rounds_in_launch; /* of a graph or a kernel, or else 0 */
    bool rewrites;         /* what it sends, before each round; for host memory */
    gpu_graph_t *graph;
    uint64_t rounds_waited;
    double round_seconds; /* of the last batch, as is the next */
    double enqueue_round_seconds;
} series_t;

/* All are collective. */
series_t series_open(const link_t *link, payload_t *payload);
void series_close(series_t *series);

/* A graph's batch is rounded down to whole replays. */
void series_set_rounds(series_t *series, long rounds);

/* Between nodes, Weir's thread polls the MPI while its graph exists, which would disturb the other
 * modes. So there a graph lasts only for its mode's turn, and is captured again for the next. */
void series_end_turn(series_t *series);
void series_begin_turn(series_t *series);

/* Some rounds that are awaited, but neither timed nor checked. */
void series_run_rounds(series_t *series, long rounds);

/* These two return false on all ranks if a payload was wrong. The second awaits each round. */
bool series_run_batch(series_t *series);
bool series_run_singly(series_t *series, int rounds, double *seconds);

/* As series_run_batch, but each round comes after a wait, which does not count in its time. */
bool series_run_after_waits(series_t *series, long rounds, double wait_seconds);

#endif
