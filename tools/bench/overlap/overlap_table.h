/* The table of overlap: a row for each operation and state, a column for each computation. */
#ifndef BENCH_OVERLAP_TABLE_H
#define BENCH_OVERLAP_TABLE_H

#include "measure.h"

void overlap_table_print_header(const comparison_t *comparison);

/* The results differ only in their computation. */
void overlap_table_print_row(const comparison_t *comparison, const result_t *results, int count);

#endif
