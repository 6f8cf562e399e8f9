/*
 * The executor runs any schedule on the CPU, with messages on host memory.
 *
 * To bound staging memory and overlap copies with messages, blocks are cut into slices, and a few
 * slices run the schedule side by side. A GPU buffer has a shadow in pinned memory. Input is copied
 * there before the first step, and each output block is copied back once written, while later steps
 * still forward it.
 */
#ifndef WEIR_COLL_EXECUTOR_H
#define WEIR_COLL_EXECUTOR_H

#include "coll/algo/schedule.h"
#include "coll/exec_queue.h"
#include "p2p/internal.h"

enum { WEIR_SLICES_AT_ONCE = 4, WEIR_SLICE_STAGING_BYTES = 2 << 20 };
#define WEIR_COLLECTIVE_STAGING_BYTES ((size_t)WEIR_SLICES_AT_ONCE * WEIR_SLICE_STAGING_BYTES)

typedef struct {
    bool is_active;
    uint64_t number;
    char *staging;
    uint64_t stride;    /* between blocks in `staging` */
    uint64_t copy_mark; /* the slice waits until `copied_bytes` reaches this */
    size_t next_step, round_start;
    weir_request_t **requests;
    int posted, finished;
} weir_slice_t;

/* For a node reduction, each rank pushes its input into the stages of its island's leader. */
typedef struct {
    uint64_t address; /* of this rank's room there */
    uint64_t bytes;   /* the least room of any rank, or 0 if no node would reduce on a GPU */
    uint16_t ranks;   /* a bit for each local rank of the island */
} weir_node_inputs_t;

typedef struct {
    /* Set by the caller. */
    weir_comm_t *comm;
    const weir_collective_t *call;
    const weir_span_t *spans;
    const weir_schedule_t *schedule;
    uint64_t serial;               /* the same on all ranks */
    weir_exec_queue_t *exec_queue; /* NULL without an exec kernel */
    char *pinned;                  /* staging memory, if a buffer is on the GPU */
    uint64_t pinned_address;
    weir_node_inputs_t node_inputs;

    bool is_shadowed[2];
    uint64_t largest, slice_bytes, slices, begun;
    weir_slice_t window[WEIR_SLICES_AT_ONCE];

    /* Kept between collectives. */
    char *scratch;
    size_t scratch_bytes;
} weir_executor_t;

/* All calls need the progress lock. A failure aborts the communicator. */
void weir_executor_begin(weir_executor_t *executor);

/* Returns whether anything happened. Sets *is_over once all steps have run and all copies are
 * queued, or after an abort, once no message uses the memory. */
bool weir_executor_advance(weir_executor_t *executor, bool *is_over);

/* The peer of an unfinished message, or -1. */
int weir_executor_awaited_rank(const weir_executor_t *executor);

#endif
