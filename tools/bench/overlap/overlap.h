/* The benchmark overlap: what communication costs a computation beside it. */
#ifndef BENCH_OVERLAP_H
#define BENCH_OVERLAP_H

#include "measure.h"

/* Both are collective. The second measures and reports, or gives false on all ranks if a payload
 * was wrong. */
void overlap_print_header(const comparison_t *comparison);
bool overlap_run_size(const options_t *options, const comparison_t *comparison, size_t bytes);

#endif
