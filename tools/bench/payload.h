/* The buffers of one message size, and the check of what arrives in them. */
#ifndef BENCH_PAYLOAD_H
#define BENCH_PAYLOAD_H

#include "benchmark.h"
#include "cg/solver.h"

#include <stdint.h>

typedef struct {
    const benchmark_t *benchmark;
    const group_t *group;
    size_t bytes; /* the size that is measured */
    buffer_t out;
    buffer_t in;
    buffer_t mirror;  /* on the host, to fill and read buffers that are on the GPU or have gaps */
    solver_t *solver; /* in cg, where `in` holds the ghosts */
    uint64_t batch;
    long rounds;               /* so far in this batch */
    uint64_t rounds_signalled; /* modes that share the buffers also share their signals */
} payload_t;

/* `heap`, unless it is NULL, replaces the usual one for its kind of memory. */
payload_t payload_create(const benchmark_t *benchmark, const group_t *group, size_t bytes, int rows,
                         const heap_t *heap);
void payload_destroy(payload_t *payload);

/* Fills `out` with a new pattern, and poisons `in`. */
void payload_renew(payload_t *payload);

/* Whether `in`, or in cg the solution, is what it should be. If not, says where it differs. */
bool payload_has_arrived(const payload_t *payload, const char *mode);

#endif
