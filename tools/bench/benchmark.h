/* A benchmark is a round of work, which a batch repeats. */
#ifndef BENCH_BENCHMARK_H
#define BENCH_BENCHMARK_H

#include "buffer.h"
#include "collectives.h"
#include "group.h"

enum { WINDOW = 64, STEP_MESSAGES = 6, CG_MESSAGES = 2, ROOT = 0, BENCHMARK_COUNT = 35 };

/* A mode has a method for each kind of work that it can do. */
typedef enum {
    WORK_PINGPONG,
    WORK_WINDOW,
    WORK_PUT,
    WORK_GET,
    WORK_PLAN,
    WORK_STEP,
    WORK_CG,
    WORK_PARTICLES,
    WORK_DOT,
    WORK_FACE,
    WORK_COLLECTIVE,
    WORK_COPY,
    WORK_HANDOVER,
    WORK_OVERLAP,
    WORK_IDLE,
    WORK_GROWTH,
    WORK_THREADS,
    WORK_COUNT
} work_t;

typedef enum { MICROSECONDS, GB_PER_SECOND, MILLIONS_PER_SECOND } unit_t;

typedef struct {
    const char *name;
    const char *figure; /* what the table shows */
    unit_t unit;
    work_t work;
    collective_t collective;
    size_t sizes[3]; /* the defaults, if not the usual ones */
    bool computes;   /* with GPU memory, a tiny kernel comes before the sends */
    bool is_both_ways;
} benchmark_t;

extern const benchmark_t benchmarks[BENCHMARK_COUNT];

const benchmark_t *benchmark_named(const char *name);
scope_t benchmark_scope(const benchmark_t *benchmark);
bool benchmark_takes_memory(const benchmark_t *benchmark, memory_t memory);
bool benchmark_is_barrier(const benchmark_t *benchmark);

/* Those that spend most of their time waiting, and those of growth, are not. */
bool benchmark_is_in_all(const benchmark_t *benchmark);

bool benchmark_is_in_growth(const benchmark_t *benchmark);

/* Whether a sweep can take it, and whether one does so unasked. */
bool benchmark_suits_sweep(const benchmark_t *benchmark);
bool benchmark_is_in_sweep(const benchmark_t *benchmark);

/* Sizes and offsets are multiples of this. */
size_t benchmark_element_bytes(const benchmark_t *benchmark);

/* If so, the content is floats, and `in` gets a sum of its origin's slot over the ranks. */
bool benchmark_sums(const benchmark_t *benchmark);

/* Figures are for one message. A step, an iteration, a face or a collective counts as one. */
int benchmark_messages_in_round(const benchmark_t *benchmark);

/* NULL if it can use this size, or else the reason. */
const char *benchmark_size_obstacle(const benchmark_t *benchmark, size_t bytes, int ranks,
                                    int rows);

/* This rank's buffers, not yet allocated. `items` are the messages of a benchmark of growth. */
void benchmark_shape(const benchmark_t *benchmark, const group_t *group, size_t bytes, int items,
                     buffer_t *out, buffer_t *in);
role_t benchmark_role(const benchmark_t *benchmark, const group_t *group);

/* The slot of `out` whose content a slot of `in` gets. */
origin_t benchmark_origin(const benchmark_t *benchmark, const group_t *group, int slot);

/* The messages of a plan, a step or a face go to the other ranks in turn, and those of cg to the
 * next and the previous. */
int exchange_target(const benchmark_t *benchmark, const group_t *group, int message);
int exchange_source(const benchmark_t *benchmark, const group_t *group, int message);

#endif
