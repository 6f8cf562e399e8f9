/* One group's turn: its benchmarks, each with the modes that can run it. */
#ifndef BENCH_LINEUP_H
#define BENCH_LINEUP_H

#include "table.h"

typedef struct {
    scope_t scope;
    memory_t memory;
    int job_ranks[2];
    bool runs[BENCHMARK_COUNT];
} lineup_t;

int lineup_count_sizes(const options_t *options, const lineup_t *lineup);

/* Collective over the job. Says why if it fails, and then fails on all ranks. */
bool lineup_run(const options_t *options, const job_t *job, const lineup_t *lineup, tally_t tally);

#endif
