/* A branch is what one stream has put into one graph. Its kernels run one after another, so they
 * share the memory for an answer. The progress lock guards all but the atomic fields. */
#ifndef WEIR_P2P_GRAPH_BRANCH_H
#define WEIR_P2P_GRAPH_BRANCH_H

#include "gpu/occupancy.h"
#include "p2p/graph/graph.h"
#include "p2p/graph/launch.h"
#include "proxy/stream_wait.h"

typedef struct weir_branch weir_branch_t;

/* A send or a receive. */
typedef struct {
    weir_link_t link;
    weir_branch_t *branch; /* NULL once the graph is gone, if the program has kept the handle */
    /* What each replay's request is copied from. Its address is the program's handle. */
    weir_request_t model;
    weir_memory_t memory;
    const char *function;
    bool has_wait;
    weir_request_t *request; /* from a replay's start to its wait, unless that start has failed */
} weir_captured_call_t;

typedef enum { WEIR_CMD_START, WEIR_CMD_WAIT, WEIR_CMD_ENVELOPES } weir_graph_cmd_kind_t;

/* What one kernel of the graph asks the CPU to do. */
typedef struct {
    weir_link_t link;
    weir_branch_t *branch;
    weir_graph_cmd_kind_t kind;
    bool starts;                /* its one call */
    bool waits_in_stream;       /* for the answer, which comes once a kernel need not wait */
    unsigned blocks;            /* of the grid that gets the answer */
    weir_envelope_t *envelopes; /* a wait that has some leaves its requests for them */
    size_t count;
    weir_captured_call_t *calls[]; /* with WEIR_CMD_ENVELOPES, some may be NULL */
} weir_graph_cmd_t;

/* What all the graphs on a GPU share. It lives as long as the process. */
typedef struct {
    weir_gpu_t *gpu;
    weir_host_area_t page;
    unsigned resets;          /* the GPU's: each takes its count of commands */
    weir_link_t open, closed; /* its branches */
    bool is_taken[WEIR_MOST_BRANCHES];
    atomic_bool has_gone_branch;
    weir_progress_cb_t cb;
    weir_cuda_work_t mapping;
    weir_process_t *unmapped; /* what `mapping` is for */
} weir_graphs_t;

struct weir_branch {
    weir_link_t link;
    weir_graphs_t *graphs;
    unsigned index;
    weir_stream_t *stream;
    uint64_t capture;
    pthread_t thread; /* a per-thread stream is another in each */
    /* Stands for the queues that the graph is launched on, where `stream` may have later calls. */
    weir_queue_t queue;
    weir_link_t calls, cmds;
    weir_captured_waits_t waits;
    long unawaited, op_slots; /* its calls so far, and the most at once, for which it reserves */
    bool is_in_call, wants_busy_poll;
    atomic_bool is_gone;

    const weir_graph_cmd_t *unanswered;
    size_t settled; /* the calls of that which are known to be ready for the answer */
    weir_stream_wait_t answer;
    weir_progress_cb_t cb;
};

static inline weir_graph_page_t *weir_graphs_page(const weir_graphs_t *graphs)
{
    return (weir_graph_page_t *)(void *)graphs->page.at;
}

static inline weir_branch_page_t *weir_branch_page(const weir_branch_t *branch)
{
    return &weir_graphs_page(branch->graphs)->branches[branch->index];
}

/* Where kernels find a place in the page. */
static inline uint64_t weir_graphs_address(const weir_graphs_t *graphs, const void *in_page)
{
    return graphs->page.address + (uint64_t)((const char *)in_page - graphs->page.at);
}

/* branch.c ------------------------------------------------------------------------------------- */

/* Finds or makes the branch, which lasts until it is left. Needs the stream's mutex, and may drop
 * the lock. */
weir_status_t weir_branch_enter(const char *function, weir_stream_t *stream, uint64_t capture,
                                weir_branch_t **branch);
void weir_branch_leave(weir_branch_t *branch);

/* Whether a graph that can be launched has such a call. The communicator is the internal one. */
bool weir_graphs_have_call(const weir_comm_t *comm, bool sends, int peer, int tag);

/* replay.c ------------------------------------------------------------------------------------- */

/* Takes the commands that kernels have pushed. Returns whether there were any. */
bool weir_graphs_serve(weir_graphs_t *graphs);

/* A start that has no wait may still lie in the FIFO, behind another branch's command. */
void weir_branch_drop_cmds(const weir_branch_t *branch);

#endif
