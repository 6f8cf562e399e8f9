/* The payload of dot: the vectors are `out` and `in`, and the result follows `in`. */
#ifndef BENCH_DOT_H
#define BENCH_DOT_H

#include "payload.h"

typedef struct {
    const double *x, *y;
    int count;
    double *result;
} dot_t;

dot_t dot_of(const payload_t *payload);

/* Collective. Writes the vectors, the same in each batch, and clears the result. */
void dot_renew(payload_t *payload);

/* Whether the result is the CPU's. If not, says so. */
bool dot_is_right(const payload_t *payload, const char *mode);

#endif
