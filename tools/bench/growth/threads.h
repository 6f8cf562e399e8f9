/* The benchmark threads: the message rate of 1, 2, 4 and 8 threads, each with a stream and a tag.
 */
#ifndef BENCH_THREADS_H
#define BENCH_THREADS_H

#include "measure.h"

/* Collective. Measures and reports, or gives false on all ranks if a payload was wrong. */
bool threads_run_size(const options_t *options, const comparison_t *comparison, size_t bytes);

#endif
