/*
 * A word is stored behind each copy, to tell the CPU that it has ended. For a short copy, which is
 * a whole message, that is half of the cost. So those of one queue share a count, and in a burst
 * only the first stores it at once. The next poll does so for all the others.
 */
#include "gpu/copy_engine.h"

#include "base/counters.h"
#include "base/sizes.h"
#include "gpu/kernel/protocol.h"
#include "gpu/occupancy.h"
#include "gpu/staging.h"

/* Each copy costs two CUDA calls. But the other side can go on only when a copy has ended. */
#define MOST_RING_BYTES_A_COPY (256 * WEIR_KIB)

static bool was_moved_by_kernel(const weir_gpu_op_t *op, uint32_t chunk)
{
    return op->is_taken_over &&
           weir_op_rounds_passed(op, chunk % op->desc.slots) > chunk / op->desc.slots;
}

/* The end of the chunks that one copy can move now. They are adjacent in the ring too. */
static uint32_t find_ready_end(const weir_gpu_op_t *op)
{
    const weir_xfer_desc_t *desc = &op->desc;
    const uint32_t chunks = (uint32_t)weir_desc_count_chunks(desc);
    if (desc->proto == WEIR_PROTO_ZCOPY)
        return chunks;
    if (op->is_withdrawn)
        return op->chunks_issued;
    const weir_side_t side = weir_op_host_side(op);
    const uint32_t round = op->chunks_issued / desc->slots;
    const uint64_t most =
        op->chunks_issued + weir_divide_up(MOST_RING_BYTES_A_COPY, weir_chunk_size(desc));
    uint32_t end = op->chunks_issued;
    while (end < chunks && end < most && end / desc->slots == round &&
           !was_moved_by_kernel(op, end) &&
           weir_ring_allows(&side, desc, round, weir_ring_poll(&side, desc, end % desc->slots)))
        end++;
    return end;
}

typedef struct {
    weir_queue_t *queue;
    uint64_t to, from, bytes;
    uint64_t word, value; /* to store behind the copy, if `word` is not 0 */
    bool only_checks;     /* for a fault, which would store no word */
    bool stores_claims;   /* in place of a copy */
} copy_t;

static bool is_uncounted(const weir_gpu_op_t *op)
{
    return op->short_copy > op->gpu->short_copies[op->side.sends].counted;
}

static void add_count(const weir_gpu_op_t *op, copy_t *copy)
{
    weir_gpu_t *gpu = op->gpu;
    const unsigned queue = op->side.sends;
    copy->word = weir_gpu_address(gpu, &weir_gpu_page(gpu)->short_copies_done[queue]);
    copy->value = gpu->short_copies[queue].counted = gpu->short_copies[queue].issued;
}

static void make_short(weir_gpu_op_t *op, copy_t *copy)
{
    op->short_copy = ++op->gpu->short_copies[op->side.sends].issued;
    copy->word = 0;
    if (op->short_copy == op->gpu->short_copies[op->side.sends].passed + 1)
        add_count(op, copy);
}

static copy_t take_chunks(weir_gpu_op_t *op, uint32_t end)
{
    const weir_xfer_desc_t *desc = &op->desc;
    const uint64_t chunk_size = weir_chunk_size(desc);
    const uint64_t offset = op->chunks_issued * chunk_size;
    const uint64_t own = op->side.buffer + offset;
    const uint64_t other =
        desc->proto == WEIR_PROTO_ZCOPY
            ? desc->data + offset
            : (uintptr_t)weir_ring_slot(&op->side, desc, op->chunks_issued % desc->slots);
    weir_counters.by_copy_engine += op->chunks_issued == 0;
    op->chunks_issued = end;
    return (copy_t){&op->gpu->copy_queues[op->side.sends],
                    op->side.sends ? other : own,
                    op->side.sends ? own : other,
                    weir_min(end * chunk_size, desc->bytes) - offset,
                    weir_gpu_address(op->gpu, &weir_own_op_slot(op->handle)->copied),
                    op->handle.generation << 32 | end,
                    false,
                    false};
}

static bool needs_claims(const weir_gpu_op_t *op)
{
    return op->is_withdrawn && !op->short_copy;
}

/* Leaves the device state as if kernels had moved the chunks that have been issued. */
static weir_status_t store_claims(const weir_gpu_op_t *op, weir_queue_t *queue)
{
    const uint64_t state = weir_op_dev_state(op);
    const unsigned slots = op->desc.slots;
    for (unsigned slot = 0; slot < weir_min(slots, op->chunks_issued); slot++)
        WEIR_TRY(queue->ops->write_word(
            queue, state + offsetof(weir_op_dev_state_t, claims) + slot * sizeof(uint64_t),
            (op->handle.generation << WEIR_ROUND_BITS) +
                weir_divide_up(op->chunks_issued - slot, slots)));
    return queue->ops->write_word(queue, state + offsetof(weir_op_dev_state_t, chunks_moved),
                                  op->handle.generation << 32 | op->chunks_issued);
}

static copy_t next_copy(weir_gpu_op_t *op)
{
    const uint32_t end = find_ready_end(op);
    copy_t copy = {.queue = &op->gpu->copy_queues[op->side.sends]};
    if (end > op->chunks_issued) {
        copy = take_chunks(op, end);
        if (op->desc.bytes <= WEIR_LONE_BLOCK_BYTES && weir_desc_count_chunks(&op->desc) == 1 &&
            !op->is_taken_over)
            make_short(op, &copy);
    } else if (needs_claims(op)) { /* they count as a short copy */
        copy.stores_claims = true;
        make_short(op, &copy);
    } else if (is_uncounted(op)) {
        add_count(op, &copy);
    } else {
        copy.only_checks = true;
    }
    return copy;
}

static weir_status_t enqueue(const copy_t *copy, const weir_gpu_op_t *op)
{
    const weir_queue_ops_t *ops = copy->queue->ops;
    if (copy->only_checks)
        return ops->query(copy->queue, &(bool){false});
    if (copy->stores_claims)
        WEIR_TRY(store_claims(op, copy->queue));
    if (copy->bytes)
        WEIR_TRY(ops->copy(copy->queue, copy->to, copy->from, copy->bytes));
    return copy->word ? ops->write_word(copy->queue, copy->word, copy->value) : WEIR_OK;
}

static bool is_overdue(const weir_gpu_op_t *op)
{
    return (op->chunks_passed < op->chunks_issued || op->is_withdrawn) &&
           weir_now() - op->ready_since > WEIR_FAULT_CHECK_PERIOD;
}

/* An operation's copies must reach the queue in order, so one thread enqueues at a time. */
static void enqueue_due_copies(weir_cuda_work_t *work)
{
    weir_gpu_t *gpu = weir_container_of(work, weir_gpu_t, copy_work);
    if (gpu->is_copying)
        return;
    gpu->is_copying = true;
    for (weir_link_t *link; (link = weir_list_pop(&gpu->due_copy_ops));) {
        weir_gpu_op_t *op = weir_container_of(link, weir_gpu_op_t, due_link);
        if (op->short_copy && !is_uncounted(op) && !is_overdue(op))
            continue; /* another has stored the count meanwhile */
        const copy_t copy = next_copy(op);
        op->ready_since = weir_now();
        const weir_gpu_op_t seen = *op; /* which may end while the lock is dropped */
        weir_gpu_begin_launch(gpu);
        const weir_status_t status = enqueue(&copy, &seen);
        weir_gpu_end_launch(gpu);
        weir_progress_check(status);
    }
    gpu->is_copying = false;
}

static uint32_t count_copied_chunks(const weir_gpu_op_t *op)
{
    const unsigned queue = op->side.sends;
    if (op->short_copy)
        return weir_load_acquire(&weir_gpu_page(op->gpu)->short_copies_done[queue]) < op->short_copy
                   ? 0
                   : op->chunks_issued;
    const uint64_t copied = weir_load_acquire(&weir_own_op_slot(op->handle)->copied);
    return (uint32_t)(copied >> 32) == (uint32_t)op->handle.generation ? (uint32_t)copied : 0;
}

static void pass_copied_chunks(weir_gpu_op_t *op)
{
    const weir_xfer_desc_t *desc = &op->desc;
    const weir_side_t side = weir_op_host_side(op);
    const uint32_t copied = count_copied_chunks(op);
    uint64_t *passed = &op->gpu->short_copies[op->side.sends].passed;
    if (copied)
        *passed = weir_max(*passed, op->short_copy);
    for (; op->chunks_passed < copied; op->chunks_passed++)
        if (desc->proto == WEIR_PROTO_RING)
            weir_ring_pass(&side, desc, op->chunks_passed % desc->slots,
                           op->chunks_passed / desc->slots);
}

void weir_copy_engine_progress(weir_gpu_op_t *op)
{
    weir_gpu_t *gpu = op->gpu;
    if (op->chunks_passed < op->chunks_issued)
        pass_copied_chunks(op);
    const uint64_t chunks = weir_desc_count_chunks(&op->desc);
    while (op->chunks_passed == op->chunks_issued && op->chunks_passed < chunks &&
           was_moved_by_kernel(op, op->chunks_passed))
        op->chunks_passed = ++op->chunks_issued;
    if (op->chunks_passed == chunks)
        weir_op_slot_set_done(weir_own_process(), op->handle);
    if (weir_link_is_listed(&op->due_link) ||
        (find_ready_end(op) == op->chunks_issued && !needs_claims(op) && !is_uncounted(op) &&
         !is_overdue(op)))
        return;
    weir_list_append(&gpu->due_copy_ops, &op->due_link);
    gpu->copy_work.run = enqueue_due_copies;
    weir_cuda_work_post(&gpu->copy_work);
}

bool weir_copy_engine_is_safe(const weir_gpu_t *gpu)
{
    return !gpu->enqueued_ops && !weir_occupancy_may_wait_unseen(gpu);
}

static void leave_to_kernels(weir_gpu_op_t *op)
{
    if (op->is_withdrawn) {
        pass_copied_chunks(op);
        op->was_launched = true; /* a copy kernel would begin anew */
    }
    weir_list_remove(&op->open_link);
    weir_list_remove(&op->due_link);
    op->uses_copy_engine = op->is_withdrawn = false;
    op->short_copy = 0;
    weir_op_open(op);
}

static bool has_withdrawn_all(void *arg)
{
    weir_gpu_t *gpu = arg;
    bool needs_calls = gpu->is_copying;
    weir_list_for_each (link, &gpu->copy_ops) {
        weir_gpu_op_t *op = weir_container_of(link, weir_gpu_op_t, open_link);
        const bool is_unfinished = /* one that has not begun may lack a descriptor */
            !op->chunks_issued || op->chunks_issued < weir_desc_count_chunks(&op->desc);
        op->is_withdrawn = op->chunks_issued && is_unfinished && !op->is_taken_over;
        if (op->is_withdrawn ? op->short_copy && count_copied_chunks(op)
                             : is_unfinished && !op->is_taken_over)
            leave_to_kernels(op);
        else
            needs_calls |= is_unfinished || is_uncounted(op);
    }
    return !needs_calls;
}

void weir_copy_engine_withdraw(weir_gpu_t *gpu)
{
    if (gpu->has_copy_ops)
        weir_progress_wait(has_withdrawn_all, gpu);
    gpu->has_copy_ops = false;
}
