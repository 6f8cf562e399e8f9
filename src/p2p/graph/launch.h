/* What a graph's message kernels share with the CPU. Compiled as C and as CUDA. */
#ifndef WEIR_P2P_GRAPH_LAUNCH_H
#define WEIR_P2P_GRAPH_LAUNCH_H

#include "gpu/layout.h"

enum { WEIR_GRAPH_FIFO_DEPTH = 64, WEIR_NO_WORKS = 1 };

typedef struct {
    /* A kernel clears it. The CPU then stores WEIR_NO_WORKS plus the count of `launch`. */
    uint64_t answer WEIR_ALIGNED(64);
    uint64_t is_closed WEIR_ALIGNED(64); /* no CPU answers any more */
    uint64_t was_launched_closed;
    weir_launch_t launch WEIR_ALIGNED(128);
} weir_branch_page_t;

/* In pinned memory, one for each GPU. */
typedef struct {
    uint64_t cmds_taken WEIR_ALIGNED(64);
    weir_proxy_cmd_t cmds[WEIR_GRAPH_FIFO_DEPTH];
    weir_branch_page_t branches[WEIR_MOST_BRANCHES];
} weir_graph_page_t;

/* What a kernel does, in this order. */
enum {
    WEIR_GRAPH_CLEAR = 1,   /* the answer */
    WEIR_GRAPH_PUSH = 2,    /* the command */
    WEIR_GRAPH_FETCH = 4,   /* the answer's launch, once there is one */
    WEIR_GRAPH_RELAY = 8,   /* that launch to GPU memory, for the next kernels */
    WEIR_GRAPH_RUN = 16,    /* the launch that it has fetched, or else the relayed one */
    WEIR_GRAPH_FIRST = 32,  /* as the first of two launches */
    WEIR_GRAPH_SECOND = 64, /* as the second */
};

typedef struct {
    weir_wait_ctx_t wait_ctx;
    uint64_t page, cmd;
    uint32_t branch, steps;
} weir_graph_launch_t;

#endif
