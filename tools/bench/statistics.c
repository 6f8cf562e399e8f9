#include "statistics.h"

#include <stdlib.h>

static int compare_times(const void *left, const void *right)
{
    double a = *(const double *)left;
    double b = *(const double *)right;
    return (a > b) - (a < b);
}

void sort_times(double *times, int count)
{
    qsort(times, (size_t)count, sizeof *times, compare_times);
}

double sort_for_median(double *times, int count)
{
    sort_times(times, count);
    return (times[(count - 1) / 2] + times[count / 2]) / 2;
}
