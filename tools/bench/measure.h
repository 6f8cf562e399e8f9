/* Warm-up, turns and statistics. */
#ifndef BENCH_MEASURE_H
#define BENCH_MEASURE_H

#include "options.h"
#include "result.h"
#include "series.h"

/* The modes that take turns on one benchmark. */
typedef struct {
    const benchmark_t *benchmark;
    const group_t *group;
    int rows; /* of a rank, in cg */
    link_t *links[MOST_LINKS];
    int count;
} comparison_t;

/* The buffers of a link, from among `payloads`, which has a zeroed entry for each. Links share
 * theirs where they can, which keeps the runs alike and the memory small. Collective. */
payload_t *comparison_payload(const comparison_t *comparison, int index, size_t bytes,
                              payload_t *payloads);

typedef struct {
    double batch_seconds;
    int enough_messages; /* to hide a batch's start and end, for which it may take longer */
} pace_t;

/* These two are collective, and give false on all ranks if a payload was wrong. The first grows the
 * batch until it is long enough. */
bool measure_warm_up(series_t *series, pace_t pace);
bool measure_in_turns(series_t *all, int count, int batches, result_t *results);

/* Collective. Gives a result for each link, or false on all ranks if a payload was wrong. */
bool measure_size(const options_t *options, const comparison_t *comparison, size_t bytes,
                  result_t *results);

#endif
