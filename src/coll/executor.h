/*
 * The executor runs any schedule on the CPU, and has the exec kernel touch GPU memory.
 *
 * To bound staging memory and overlap copies with messages, blocks are cut into slices, and a few
 * slices run the schedule side by side. Each slot of a slice has room in pinned memory and in the
 * stages on the GPU. A block is copied between the two only when a step needs it there, so what
 * stays in a node stays on its GPUs. With GPUDirect RDMA, large blocks leave the node from the
 * stages, and arrive there.
 */
#ifndef WEIR_COLL_EXECUTOR_H
#define WEIR_COLL_EXECUTOR_H

#include "coll/algo/schedule.h"
#include "coll/exec_queue.h"
#include "p2p/internal.h"

/* On the GPU, a block of the input or output is in the caller's buffer. The adapter needs a copy of
 * it in the stages, where any other is anyway. */
typedef enum { WEIR_ON_HOST, WEIR_ON_GPU, WEIR_IN_STAGES, WEIR_WHERES } weir_where_t;

#define WEIR_ABSENT UINT64_MAX

/* The kernel's commands finish later than they are queued, and in any order. A mark is the value
 * that the exec queue's `copied_bytes` has once a command and all before it are done. 0 is now. */
typedef struct {
    int space, index;            /* of the block that has the slot */
    uint64_t ready[WEIR_WHERES]; /* for each weir_where_t, the mark at which it is there, or
                                    WEIR_ABSENT */
    uint64_t idle;               /* that at which no command uses the slot */
} weir_slot_state_t;

/* The clear to send with which a receiver answers a local sender. */
typedef struct {
    uint64_t offset; /* in its stages, or WEIR_ABSENT if it wants the data in a message */
    uint64_t block_bytes;
} weir_coll_cts_t;

typedef struct {
    const weir_schedule_step_t *step;
    int phase;
    weir_request_t *request, *cts_request;
    weir_coll_cts_t cts;
    uint64_t pushed; /* the mark at which the peer has the block */
    bool is_on_gpu;  /* what was received */
} weir_coll_msg_t;

typedef struct {
    bool is_active;
    uint64_t number;
    char *staging;
    uint64_t stages; /* its offset in them */
    uint64_t stride; /* between slots */
    weir_slot_state_t *slots;
    uint64_t idle, input_read; /* the marks of its last command, and its last to read input */
    size_t next_step;
    weir_coll_msg_t *msgs; /* of this round */
    int posted, finished;
} weir_slice_t;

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
    uint64_t stages;                        /* this rank's, or 0 if the call may not use them */
    const weir_gpu_region_t *stages_region; /* if the adapter may use them too */
    const uint64_t *peer_sync; /* of each local rank, or NULL if the call may not write to them */

    uint64_t largest, slice_bytes; /* of a whole block, and of a slice of it */
    uint64_t slices, begun;
    weir_slice_t window[WEIR_SLICES_AT_ONCE];

    /* Kept between collectives. */
    char *scratch;
    size_t scratch_bytes;
} weir_executor_t;

static inline bool weir_executor_has_passed(const weir_executor_t *executor, uint64_t mark)
{
    return !mark || executor->exec_queue->copied_bytes >= mark;
}

/* executor.c: all calls need the progress lock, and a failure aborts the communicator ---------- */

void weir_executor_begin(weir_executor_t *executor);

/* Returns whether anything happened. Sets *is_over once all steps have run and all commands are
 * queued, or after an abort, once no message uses the memory. */
bool weir_executor_advance(weir_executor_t *executor, bool *is_over);

/* The peer of an unfinished message, or -1. */
int weir_executor_awaited_rank(const weir_executor_t *executor);

/* Whether a message of this size to or from another node may use the stages. */
static inline bool weir_executor_suits_adapter(const weir_executor_t *executor, uint64_t bytes)
{
    return executor->stages_region && bytes > WEIR_NET_EAGER_BYTES;
}

/* blocks.c: a function that returns false has to wait for the kernel, and is called again ------ */

/* One slice of one block. */
typedef struct {
    const weir_executor_t *executor;
    weir_slice_t *slice;
    weir_place_t place;
} weir_coll_block_t;

uint64_t weir_coll_block_whole_bytes(weir_coll_block_t block);
uint64_t weir_coll_block_bytes(weir_coll_block_t block);
char *weir_coll_block_on_host(weir_coll_block_t block);
uint64_t weir_coll_block_in_stages(weir_coll_block_t block);

/* Takes the block's slot. That comes before the calls below. */
bool weir_coll_block_claim(weir_coll_block_t block, bool writes);

/* Brings the block to the host. */
bool weir_coll_block_fetch(weir_coll_block_t block);

/* Whether the block is there, or on its way there. */
bool weir_coll_block_is_in(weir_coll_block_t block, weir_where_t where);

/* Brings a block that is on the GPU to the stages. */
bool weir_coll_block_stage(weir_coll_block_t block);

/* Whether the block is on the GPU or in pinned staging memory. This one never has to wait. */
bool weir_coll_kernel_reaches(weir_coll_block_t block);

/* Has the kernel copy such a block to a peer's GPU, and sets *mark. */
bool weir_coll_block_push(weir_coll_block_t block, uint64_t to, uint64_t *mark);

/* The block has been written in its slot. Output is passed on to the caller's buffer. */
void weir_coll_block_written(weir_coll_block_t block, weir_where_t where);

/* A copy or a reduction. */
bool weir_coll_block_compute(const weir_executor_t *executor, weir_slice_t *slice,
                             const weir_schedule_step_t *step);

/* locations.c ---------------------------------------------------------------------------------- */

/* `to` may be `a` or `b`. */
void weir_combine_locations(char *to, const char *a, const char *b, uint64_t bytes, unsigned type,
                            unsigned op);

/* messages.c ----------------------------------------------------------------------------------- */

/* Returns false if it has to wait for the kernel. */
bool weir_coll_msg_begin(const weir_executor_t *executor, weir_slice_t *slice,
                         const weir_schedule_step_t *step);

/* Returns whether anything happened. The round has ended once `finished` is `posted`. */
bool weir_coll_msgs_advance(const weir_executor_t *executor, weir_slice_t *slice);

/* Takes what the round has received into use. */
void weir_coll_msgs_end_round(const weir_executor_t *executor, weir_slice_t *slice);

#endif
