/* The buffers of one message size, and the check of what arrives in them. */
#ifndef BENCH_PAYLOAD_H
#define BENCH_PAYLOAD_H

#include "benchmark.h"
#include "cg/solver.h"
#include "particles/atoms.h"

#include <stdint.h>

typedef struct {
    const benchmark_t *benchmark;
    const group_t *group;
    size_t bytes; /* the size that is measured */
    buffer_t out;
    buffer_t in;
    bool is_view;     /* the memory is another payload's */
    solver_t *solver; /* in cg, where `in` holds the ghosts */
    atoms_t *atoms;   /* in particles, where `in` holds the ghosts and `out` their forces */
    double product;   /* in dot: that of `out` and `in`, once it is known */
    uint64_t batch;
    long rounds;               /* so far in this batch */
    uint64_t rounds_signalled; /* modes that share the buffers also share their signals */
} payload_t;

/* `heap`, unless it is NULL, replaces the usual one for its kind of memory. `items` are the rows
 * of cg, or the messages of a benchmark of growth. */
payload_t payload_create(const benchmark_t *benchmark, const group_t *group, size_t bytes,
                         int items, const heap_t *heap);
void payload_destroy(payload_t *payload);

/* Payloads that count their batches from different indices never have the same pattern. */
static inline uint64_t payload_first_batch(int index)
{
    return (uint64_t)index << 32;
}

/* As buffer_view. It is not destroyed. */
payload_t payload_view(const payload_t *whole, size_t bytes, size_t offset, int index);

/* Fills `out` with a new pattern, and poisons `in`. */
void payload_renew(payload_t *payload);

/* Whether `in`, or what was computed, is what it should be. If not, says where it differs. */
bool payload_has_arrived(const payload_t *payload, const char *mode);

#endif
