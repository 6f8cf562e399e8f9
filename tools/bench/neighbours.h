/* A round size and its neighbours: 8 bytes less, 8 bytes more, and the same at each offset. */
#ifndef BENCH_NEIGHBOURS_H
#define BENCH_NEIGHBOURS_H

#include "measure.h"

typedef struct {
    size_t bytes;
    size_t offset;
} point_t;

typedef struct {
    point_t points[MOST_VIEWS]; /* in order */
    int count;
    int round;                                /* the point that the others are neighbours of */
    result_t results[MOST_VIEWS][MOST_LINKS]; /* with no batches where a link was left out */
} neighbours_t;

/* Fills in the points that the benchmark can use. */
void neighbours_list(const options_t *options, const comparison_t *comparison, size_t bytes,
                     neighbours_t *neighbours);

/* Collective. Fills in the results, or gives false on all ranks if a payload was wrong. */
bool neighbours_measure(const options_t *options, const comparison_t *comparison, pace_t pace,
                        neighbours_t *neighbours);

#endif
