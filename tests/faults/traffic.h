/*
 * One exchange of each sort that Weir has, written as a careful program would: it checks the bytes
 * if all went well, and otherwise releases all that it made and returns the first error.
 */
#ifndef TESTS_FAULTS_TRAFFIC_H
#define TESTS_FAULTS_TRAFFIC_H

#include "harness/rig.h"

typedef struct {
    weir_comm_t *comm;
    stream_t stream;
    buffer_t out, in; /* each of `bytes` and TRAFFIC_SPARE_BYTES more, at least */
    size_t bytes;     /* 1 or more */
    uint64_t seed;    /* the same on all ranks, and not that of the last exchange */
} traffic_t;

enum { TRAFFIC_SPARE_BYTES = 1024 };

typedef enum {
    MESSAGES,
    WILDCARDS,
    PLAN,
    GRAPH,
    WINDOW,
    COLLECTIVES,
    REVERSE,
    CAPTURED_MESSAGES,
    SORTS
} sort_t;
extern const char *const sort_names[SORTS];

/* On `world`. The buffers are of the kind, for up to `bytes`. */
traffic_t traffic_create(kind_t kind, size_t bytes, stream_t stream);

/* Collective. Moves on to the next seed. */
weir_status_t traffic_run(traffic_t *traffic, sort_t sort);

/* Each sort must succeed. */
void traffic_run_all(traffic_t *traffic);

/* Sends `out` to the next rank of the communicator, and receives `in` from the one before. */
weir_status_t traffic_plan(const traffic_t *traffic, weir_plan_t **plan);

#endif
