/* The table of overlap: a row for each operation and state, a column for each computation. */
#ifndef BENCH_OVERLAP_TABLE_H
#define BENCH_OVERLAP_TABLE_H

#include "result.h"

void overlap_table_print_header(const group_t *group);

/* The results differ only in their computation. */
void overlap_table_print_row(const group_t *group, const result_t *results, int count);

#endif
