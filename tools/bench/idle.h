/* The benchmark idle: the time of a message that comes after a long wait. */
#ifndef BENCH_IDLE_H
#define BENCH_IDLE_H

#include "measure.h"

/* Collective. Measures and reports, or gives false on all ranks if a payload was wrong. */
bool idle_run_size(const options_t *options, const comparison_t *comparison, size_t bytes);

#endif
