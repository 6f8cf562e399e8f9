#include "gpu/op.h"

#include "base/sizes.h"
#include "gpu/kernel/protocol.h"
#include "gpu/module.h"
#include "gpu/occupancy.h"
#include "gpu/staging.h"

enum { ONE_WORK, MANY_WORKS, COPY };
static weir_function_t functions[] = {[ONE_WORK] = {.name = "weir_run_work"},
                                      [MANY_WORKS] = {.name = "weir_run_works"},
                                      [COPY] = {.name = "weir_run_copy_kernel"}};
WEIR_MODULE(functions)

const weir_function_t *const weir_copy_kernel = &functions[COPY];

static void set_open_bit(const weir_gpu_op_t *op, bool open)
{
    uint32_t *word = &weir_gpu_page(op->gpu)->open_ops.ops[op->handle.index / 32];
    uint32_t bit = 1U << op->handle.index % 32;
    __atomic_store_n(word, open ? *word | bit : *word & ~bit, __ATOMIC_RELEASE);
}

void weir_op_open(weir_gpu_op_t *op)
{
    if (op->uses_copy_engine) {
        weir_list_append(&op->gpu->copy_ops, &op->open_link);
        op->gpu->has_copy_ops = true;
        return;
    }
    weir_ll_write(weir_own_op_slot(op->handle)->side, &op->side, sizeof op->side,
                  op->handle.generation ^ weir_gpu_side_stamp(op->gpu));
    set_open_bit(op, true);
    op->is_open = true;
    weir_list_append(&op->gpu->open_ops, &op->open_link);
}

void weir_op_close(weir_gpu_op_t *op)
{
    if (op->is_open)
        set_open_bit(op, false);
    op->gpu->enqueued_ops -= op->is_enqueued;
    op->gpu->waits_ended += op->holds_stream;
    op->is_open = op->is_enqueued = op->holds_stream = false;
    weir_list_remove(&op->open_link);
    weir_list_remove(&op->due_link);
}

bool weir_op_has_desc(weir_gpu_op_t *op)
{
    return op->desc.proto != WEIR_PROTO_NONE || weir_op_slot_read_desc(op->handle, &op->desc);
}

void weir_batch_init(weir_batch_t *batch, weir_gpu_t *gpu, bool blocks_stream)
{
    batch->gpu = gpu;
    batch->slots = 0;
    batch->blocks = 1;
    batch->largest = 0;
    batch->may_wait_wide = false;
    batch->is_seen = true;
    batch->launch.header = (weir_launch_header_t){.segment = gpu->segment,
                                                  .dev_segment = gpu->dev_segment,
                                                  .side_stamp = weir_gpu_side_stamp(gpu),
                                                  .serial = gpu->batches += 2,
                                                  .linger_ns = blocks_stream ? WEIR_PATIENCE_NS : 0,
                                                  .blocks_stream = blocks_stream};
}

bool weir_batch_is_full(const weir_batch_t *batch)
{
    return batch->launch.header.count == WEIR_MOST_WORKS;
}

static unsigned count_slots(weir_gpu_op_t *op)
{
    if (weir_op_has_desc(op))
        return op->desc.slots;
    return (unsigned)weir_min(weir_slots_for(op->bytes), weir_gpu_most_blocks(op->gpu));
}

static bool needs_no_peer(const weir_gpu_op_t *op)
{
    const weir_xfer_desc_t *desc = &op->desc;
    return desc->proto == WEIR_PROTO_ZCOPY
               ? desc->is_exposed
               : desc->proto == WEIR_PROTO_RING && op->side.sends && weir_desc_has_one_round(desc);
}

void weir_batch_add(weir_batch_t *batch, weir_gpu_op_t *op, const weir_queue_t *queue,
                    unsigned flags)
{
    weir_work_t *work = &batch->launch.works[batch->launch.header.count++];
    *work =
        (weir_work_t){.generation = op->handle.generation, .op_slot = (uint16_t)op->handle.index};
    if ((flags & WEIR_WORK_AWAIT) && (op->gpu != batch->gpu || !op->queue))
        batch->is_seen = false;
    if (op->gpu != batch->gpu || op->uses_copy_engine) {
        work->flags = (uint16_t)(flags | WEIR_WORK_POLL_ONLY | WEIR_WORK_SHARES_BUFFER);
        return;
    }
    if ((flags & WEIR_WORK_AWAIT) && batch->launch.header.blocks_stream) {
        weir_list_remove(&op->open_link);
        op->gpu->waits_begun += !op->holds_stream;
        op->holds_stream = true;
    }
    /* By stream order, an earlier operation of the same queue is triggered. One of another queue
     * that this kernel does not await may have been aborted by the time that it runs. */
    const bool only_helps = op->queue && queue == &op->gpu->queue;
    bool is_triggered = (op->is_started && (flags & WEIR_WORK_AWAIT) && !only_helps) ||
                        (flags & WEIR_WORK_START) ||
                        (queue && op->queue == queue && !queue->is_per_thread);
    work->flags = (uint16_t)(flags | (is_triggered ? 0 : WEIR_WORK_CHECK_TRIGGER) |
                             (op->is_registered ? WEIR_WORK_SHARES_BUFFER : 0));
    unsigned most_blocks = weir_gpu_most_blocks(batch->gpu);
    work->first_block = batch->slots % most_blocks;
    const unsigned slots = count_slots(op);
    work->flags |= slots > 1 ? WEIR_WORK_WIDE : 0;
    batch->may_wait_wide |= slots > 1 && !(is_triggered && needs_no_peer(op));
    batch->slots += slots;
    batch->blocks = (unsigned)weir_min(batch->slots, most_blocks);
    batch->launch.header.has_block_for_each_slot = batch->slots <= most_blocks;
    if (is_triggered && op->desc.proto != WEIR_PROTO_NONE)
        work->flags |= WEIR_WORK_HAS_DESC;
    work->side = op->side;
    work->desc = op->desc;
    batch->largest = weir_max(batch->largest, op->bytes);
    if ((flags & WEIR_WORK_START) && !op->is_enqueued) {
        op->is_enqueued = true;

        op->gpu->enqueued_ops++;
    }
}

static void add_open_ops(weir_batch_t *batch, const weir_queue_t *queue)
{
    weir_launch_header_t *header = &batch->launch.header;
    weir_list_for_each (link, &batch->gpu->open_ops) {
        header->has_others = true;
        if (weir_batch_is_full(batch)) {
            header->open_ops = weir_gpu_open_ops(batch->gpu);
            batch->largest = weir_max(batch->largest, WEIR_LONG_LL_BYTES); /* for a whole block */
            return;
        }
        weir_batch_add(batch, weir_container_of(link, weir_gpu_op_t, open_link), queue, 0);
    }
}

void weir_batch_add_others(weir_batch_t *batch, const weir_queue_t *queue)
{
    add_open_ops(batch, queue);
    weir_launch_header_t *header = &batch->launch.header;
    header->others_come_late = batch->gpu->windows && !header->open_ops;
    if (header->others_come_late)
        header->open_ops = weir_gpu_open_ops(batch->gpu);
}

static uint64_t done_address(const weir_gpu_t *gpu, weir_op_handle_t handle)
{
    return weir_gpu_address(gpu, &weir_own_op_slot(handle)->done);
}

void weir_batch_signal(weir_batch_t *batch, weir_op_handle_t handle, bool may_mark_done)
{
    weir_launch_header_t *header = &batch->launch.header;
    header->finished_word = may_mark_done ? done_address(batch->gpu, handle) : 0;
    header->leaving_word = weir_gpu_address(batch->gpu, &weir_own_op_slot(handle)->triggered);
    header->signal = handle.generation;
    header->linger_ns = WEIR_LINGER_NS;
}

unsigned weir_batch_threads(const weir_batch_t *batch)
{
    if (batch->largest <= WEIR_LL_BYTES)
        return 2 * WEIR_WARP_THREADS;
    const bool is_lone = batch->blocks == 1 && batch->largest > WEIR_LONG_LL_BYTES / 2;
    const bool has_large_chunks = batch->largest / batch->blocks >= WEIR_DEVICE_CHUNK_BYTES;
    return is_lone || has_large_chunks ? WEIR_LONE_BLOCK_THREADS : WEIR_BLOCK_THREADS;
}

static weir_kernel_t kernel_for(const weir_batch_t *batch, const weir_launch_t *launch)
{
    const bool is_small = launch->header.count <= 1;
    return (weir_kernel_t){&functions[is_small ? ONE_WORK : MANY_WORKS],
                           batch->blocks,
                           weir_batch_threads(batch),
                           launch,
                           is_small ? sizeof(weir_small_launch_t) : sizeof *launch,
                           launch->header.blocks_stream && batch->blocks == 1 ? WEIR_NEXT_ONE_BLOCK
                                                                              : WEIR_NEXT_ANY};
}

static weir_status_t launch_blocking(const weir_batch_t *batch, weir_queue_t *queue,
                                     const weir_kernel_t *kernel)
{
    return (batch->is_seen ? weir_occupancy_launch_seen : weir_occupancy_launch)(batch->gpu, queue,
                                                                                 kernel);
}

weir_status_t weir_batch_resume(const weir_batch_t *batch, weir_queue_t *queue,
                                bool follows_wide_op)
{
    weir_launch_t launch = batch->launch;
    const weir_kernel_t kernel = kernel_for(batch, &launch);
    launch.header.resumes = true;
    launch.header.follows_wide_op = follows_wide_op;
    for (unsigned i = 0; i < launch.header.count; i++) /* its op slot may be another's by then */
        launch.works[i].flags &= (uint16_t)~WEIR_WORK_START;
    return launch_blocking(batch, queue, &kernel);
}

static weir_status_t launch_twice(const weir_batch_t *batch, weir_queue_t *queue)
{
    weir_launch_t launch = batch->launch;
    const weir_kernel_t kernel = kernel_for(batch, &launch);
    launch.header.is_followed = true;
    WEIR_TRY(launch_blocking(batch, queue, &kernel));
    return weir_batch_resume(batch, queue, false);
}

weir_status_t weir_batch_launch(const weir_batch_t *batch, weir_queue_t *queue)
{
    const weir_kernel_t kernel = kernel_for(batch, &batch->launch);
    if (!batch->launch.header.blocks_stream)
        return queue->ops->launch(queue, &kernel);
    return batch->may_wait_wide && batch->blocks > 1 ? launch_twice(batch, queue)
                                                     : launch_blocking(batch, queue, &kernel);
}
