/* The results as CSV: a row for each measurement. Readers rely on the columns in docs/bench.md. */
#ifndef BENCH_CSV_H
#define BENCH_CSV_H

#include "measure.h"

extern const char csv_header[];

void csv_write_rows(const options_t *options, const comparison_t *comparison,
                    const result_t *results, int count);

#endif
