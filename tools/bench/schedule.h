/* Which benchmarks run on which ranks, with which memory. All ranks work out the same. */
#ifndef BENCH_SCHEDULE_H
#define BENCH_SCHEDULE_H

#include "lineup.h"

typedef struct {
    lineup_t lineups[MEMORY_COUNT * (PLACEMENT_COUNT + SCOPE_COUNT)];
    int count;
} schedule_t;

gpu_use_t schedule_gpu_use(const options_t *options, int rank);

/* Whether the options suit a job of this size. If not, its rank 0 says why. */
bool schedule_fits(const options_t *options, int rank, int ranks);

schedule_t schedule_make(const options_t *options, const job_t *job);

/* Names the placements and the memory that `all` could not measure. */
void schedule_print_gaps(const options_t *options, const job_t *job);

#endif
