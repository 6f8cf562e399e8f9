#ifndef BENCH_STATISTICS_H
#define BENCH_STATISTICS_H

void sort_times(double *times, int count);
double sort_for_median(double *times, int count);

#endif
