/*
 * An operation as kernels know it, and the launches that advance it.
 *
 * An incomplete operation is open unless one blocking kernel both starts and finishes it. To avoid
 * deadlock, every kernel that blocks a stream also advances its GPU's triggered open operations.
 */
#ifndef WEIR_GPU_OP_H
#define WEIR_GPU_OP_H

#include "gpu/gpu.h"

typedef struct {
    weir_op_handle_t handle;
    weir_gpu_t *gpu; /* whose kernels move the bytes; NULL if a CPU does */
    weir_side_t side;
    const weir_process_t *owner;
    weir_xfer_desc_t desc; /* a copy of the op slot's, once that has been seen */
    uint64_t bytes;
    const weir_queue_t *queue; /* whose kernel starts it; NULL for the internal stream */
    bool is_started;           /* triggered, as far as the CPU knows */
    bool is_open, is_enqueued, holds_stream, is_attended, is_single_op, is_awaited_by_host;
    bool is_expected; /* its data are on their way, and a kernel may wait for them */
    bool is_followed; /* by another operation of the same call, so its kernel should linger */

    bool is_registered; /* peers may read its buffer, or an adapter may use it */
    bool was_launched, had_copy_kernel;
    bool uses_copy_engine; /* and no kernel: see gpu/copy_engine.h */
    bool is_taken_over;    /* by the copy engine, from kernels */
    bool is_withdrawn;     /* from the copy engine, which has begun: it issues no more chunks */
    uint32_t chunks_issued, chunks_passed;
    uint64_t short_copy; /* its number in its copy queue, or 0 */
    unsigned work_slot;
    weir_work_ref_t work_ref; /* its stamp is 0 unless the work slot's block may yet take it */
    weir_link_t open_link, due_link;
    uint64_t ready_since, patience;

} weir_gpu_op_t;

void weir_op_open(weir_gpu_op_t *op);
void weir_op_close(weir_gpu_op_t *op);

/* Whether the GPU has no other open operation. */
static inline bool weir_op_is_alone(const weir_gpu_op_t *op)
{
    const weir_link_t *open = &op->gpu->open_ops;
    return weir_list_is_empty(open) ||
           (open->next == &op->open_link && open->prev == &op->open_link);
}

/* The copy engine cannot move LL words. */
static inline bool weir_op_needs_ring(const weir_gpu_op_t *op)
{
    return op->uses_copy_engine || op->side.may_be_taken_over;
}

/* The side by which the CPU finds the operation's flags and LL words. */
static inline weir_side_t weir_op_host_side(const weir_gpu_op_t *op)
{
    return (weir_side_t){.owner_segment = (uintptr_t)op->owner->segment, .sends = op->side.sends};
}

/* The address of its device state. */
static inline uint64_t weir_op_dev_state(const weir_gpu_op_t *op)
{
    return op->gpu->dev_segment + offsetof(weir_dev_segment_t, dev_states) +
           op->handle.index * sizeof(weir_op_dev_state_t);
}

static inline weir_work_t weir_op_copy_work(const weir_gpu_op_t *op, unsigned first_block)
{
    return (weir_work_t){.side = op->side,
                         .desc = op->desc,
                         .generation = op->handle.generation,
                         .op_slot = (uint16_t)op->handle.index,
                         .flags = op->is_followed ? WEIR_WORK_FOLLOWED : 0,
                         .first_block = first_block};
}

/* Fetches the descriptor from the op slot if need be. */
bool weir_op_has_desc(weir_gpu_op_t *op);

/* For an operation whose flags the CPU sees: the rounds that this side has finished in a ring's
 * slot, and the slots in which it may move a chunk. */
uint64_t weir_op_rounds_passed(const weir_gpu_op_t *op, unsigned slot);
unsigned weir_op_count_ready_slots(const weir_gpu_op_t *op);

/* Whether a kernel could finish the operation without waiting, as far as the CPU can see. */
bool weir_op_can_finish(weir_gpu_op_t *op);

/* Call on each poll of a started operation. If no other kernel is advancing the operation, this
 * launches a short one on the internal stream. */
void weir_op_progress(weir_gpu_op_t *op);

extern const weir_function_t *const weir_copy_kernel;

/* Whether the internal stream is held up, as behind a stream wait in a shared hardware queue. */
bool weir_internal_stream_is_stuck(const weir_gpu_t *gpu);

/* The work items of one launch. */
typedef struct {
    weir_gpu_t *gpu;
    unsigned slots, blocks;
    uint64_t largest;   /* message */
    bool is_seen;       /* see weir_occupancy_launch_seen */
    bool may_wait_wide; /* some operation has several slots, and its peer may be late */
    weir_launch_t launch;
} weir_batch_t;

void weir_batch_init(weir_batch_t *batch, weir_gpu_t *gpu, bool blocks_stream);
bool weir_batch_is_full(const weir_batch_t *batch);

/* `queue` is where the batch will be launched. `flags` are START and AWAIT. */
void weir_batch_add(weir_batch_t *batch, weir_gpu_op_t *op, const weir_queue_t *queue,
                    unsigned flags);

/* Completes a blocking batch with the GPU's open operations. */
void weir_batch_add_others(weir_batch_t *batch, const weir_queue_t *queue);

/* Has the kernel mark the op slot triggered on exit, and done if it may and has finished. */
void weir_batch_signal(weir_batch_t *batch, weir_op_handle_t handle, bool may_mark_done);

unsigned weir_batch_threads(const weir_batch_t *batch);

/* Without the progress lock. The second function makes only the second of two launches. */
weir_status_t weir_batch_launch(const weir_batch_t *batch, weir_queue_t *queue);
weir_status_t weir_batch_resume(const weir_batch_t *batch, weir_queue_t *queue,
                                bool follows_wide_op);

#endif
