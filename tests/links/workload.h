/* Traffic around the ring of ranks, in rounds whose results are checked. */
#ifndef TESTS_LINKS_WORKLOAD_H
#define TESTS_LINKS_WORKLOAD_H

#include "library/collective_case.h"

typedef enum {
    RELAY,    /* blocking calls pass one message around */
    EXCHANGE, /* all ranks send and receive at once */
    PLAN,
    PUT, /* with a signal; the kernel that awaits it reads the data */
    COLLECTIVE,
    PACK, /* no traffic: a kernel packs GPU memory into the `odd` kind */
} pattern_t;

typedef struct {
    pattern_t pattern;
    size_t bytes;
    kind_t even, odd; /* the memory of even and of odd ranks */
    stream_mode_t mode;
    bool is_registered;
    int collective;
    bool is_for_cpu; /* results are in pinned memory, and the CPU awaits an exchange */
} workload_t;

typedef struct {
    workload_t workload;
    stream_t stream;
    buffer_t out, in;
    workshop_t shop;
    weir_region_t *regions[2];
    weir_plan_t *plan;
    weir_window_t *window;
    buffer_t exposed;
    int round;
} traffic_t;

/* All three are collective. The first also runs the rounds that map memory and try links. */
traffic_t traffic_begin(workload_t workload);
void traffic_end(const traffic_t *traffic);

/* The ranks take turns to be late, so that the others' kernels are waiting. */
void traffic_round(traffic_t *traffic);

#endif
