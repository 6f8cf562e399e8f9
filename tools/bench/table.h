/* The results on standard output: a row for each size, a column for each mode. */
#ifndef BENCH_TABLE_H
#define BENCH_TABLE_H

#include "measure.h"

/* Sizes of benchmarks, over the whole run. */
typedef struct {
    int done;
    int total;
} tally_t;

/* All ranks may call these two. The second says why if the benchmark cannot use the size. */
void table_show_progress(const comparison_t *comparison, size_t bytes, tally_t tally);
bool table_takes_size(const comparison_t *comparison, size_t bytes);

void table_print_job(const job_t *job);
void table_print_title(const options_t *options, const comparison_t *comparison);
void table_print_header(const options_t *options, const comparison_t *comparison);

/* A result for each link. One that was not measured has NAN for its times. */
void table_print_row(const options_t *options, const comparison_t *comparison,
                     const result_t *results);

#endif
