/* Warm-up, turns and statistics. */
#ifndef BENCH_MEASURE_H
#define BENCH_MEASURE_H

#include "options.h"

/* Times are microseconds a message, on the slowest rank; NAN where the mode has no such time. */
typedef struct {
    const bench_mode_t *mode;
    size_t bytes;
    long messages;           /* in a batch */
    long messages_in_launch; /* of a graph or a kernel, or else 0 */
    double median_us;
    double min_us;
    double max_us;
    double p99_us;
    double enqueue_us;
    double gb_per_s;
} result_t;

/* The modes that take turns on one benchmark. */
typedef struct {
    const benchmark_t *benchmark;
    const group_t *group;
    const link_t *links[MODE_COUNT];
    int count;
} comparison_t;

/* Collective. Gives a result for each link, or false on all ranks if a payload was wrong. */
bool measure_size(const options_t *options, const comparison_t *comparison, size_t bytes,
                  result_t *results);

#endif
