/* The results on standard output: a row for each size, a column for each mode. */
#ifndef BENCH_TABLE_H
#define BENCH_TABLE_H

#include "measure.h"

void table_print_job(const job_t *job);
void table_print_title(const options_t *options, const comparison_t *comparison);
void table_print_header(const comparison_t *comparison);
void table_print_row(const options_t *options, const comparison_t *comparison,
                     const result_t *results);

#endif
