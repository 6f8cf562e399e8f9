/* A sweep of one benchmark: the neighbours of each size, in a given time. */
#ifndef BENCH_SWEEP_H
#define BENCH_SWEEP_H

#include "table.h"

/* Collective. Measures and reports, or gives false on all ranks after a failure. */
bool sweep_run(const options_t *options, const comparison_t *comparison, tally_t tally);

#endif
