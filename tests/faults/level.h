/* All that a leak would raise, read when the ranks are at rest. */
#ifndef TESTS_FAULTS_LEVEL_H
#define TESTS_FAULTS_LEVEL_H

#include <stdbool.h>

typedef enum {
    BLOCKS,
    OP_SLOTS,
    DESCRIPTORS,
    THREADS,
    SHARED_MAPPINGS,
    IPC_MAPPINGS,
    QUEUES,
    GPU_BYTES,
    PINNED_BYTES,
    GAUGES
} gauge_t;

extern const char *const gauge_names[GAUGES];

typedef struct {
    long of[GAUGES];
} level_t;

/* Collective. Weir answers its peers meanwhile, even if it has no communicator left. */
bool on_any_rank(bool is_true);

/* Collective. It first lets Weir take in what the other ranks have sent. */
level_t read_level(void);

/* The first gauge that is higher than in `limit`, or GAUGES. */
gauge_t first_above(const level_t *level, const level_t *limit);

#endif
