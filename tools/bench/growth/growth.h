/* The benchmarks matching, waiting and setup: the time an item, with some and ten times as many. */
#ifndef BENCH_GROWTH_H
#define BENCH_GROWTH_H

#include "measure.h"

void growth_print_header(const comparison_t *comparison);

/* Collective. Measures and reports, or gives false on all ranks if a payload was wrong. */
bool growth_run_size(const options_t *options, const comparison_t *comparison, size_t bytes);

#endif
