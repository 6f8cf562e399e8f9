/*
 * The internal stream, which is Weir's own. Its kernels run the operations of WEIR_NOW and of host
 * streams, and advance a CUDA stream's operation while that stream is busy or idle. They wait only
 * briefly, as a waiting kernel would block the program's cudaDeviceSynchronize or cudaFree.
 */
#include "base/sizes.h"
#include "gpu/copy_engine.h"
#include "gpu/kernel/protocol.h"
#include "gpu/staging.h"
#include "gpu/work_slot.h"

enum { MOST_COPY_KERNELS = 2 };

/* Launches must reach the queue in the order of their numbers, so they go one at a time. */
static bool is_launching[WEIR_MOST_GPUS];

uint64_t weir_op_rounds_passed(const weir_gpu_op_t *op, unsigned slot)
{
    const weir_side_t side = weir_op_host_side(op);
    const weir_slot_flags_t *flags = weir_ring_flags(&side, &op->desc, slot);
    const uint64_t own = weir_load(side.sends ? &flags->filled : &flags->drained);
    return own > op->desc.stamp ? own - op->desc.stamp : 0;
}

unsigned weir_op_count_ready_slots(const weir_gpu_op_t *op)
{
    weir_xfer_desc_t seen = op->desc;
    seen.flags_on_device = false;
    const weir_xfer_desc_t *desc = &seen;
    const weir_side_t side = weir_op_host_side(op);
    if (desc->proto == WEIR_PROTO_ZCOPY || (desc->proto == WEIR_PROTO_LL && side.sends))
        return desc->slots;
    if (desc->proto == WEIR_PROTO_LL) {
        char scratch[WEIR_LL_BYTES];
        return weir_ll_read(scratch, weir_owner_ll_words(&side, desc), desc->bytes, desc->stamp);
    }
    unsigned ready = 0;
    for (unsigned slot = 0; slot < desc->slots; slot++) {
        const uint64_t round = weir_op_rounds_passed(op, slot);
        ready += weir_chunk_exists(desc, slot, round) &&
                 weir_ring_allows(&side, desc, round, weir_ring_poll(&side, desc, slot));
    }
    return ready;
}

bool weir_op_can_finish(weir_gpu_op_t *op)
{
    if (!op->gpu || op->uses_copy_engine || !weir_op_has_desc(op))
        return false;
    /* Flags are hidden only where kernels may spin. */
    return op->desc.is_hidden ||
           (weir_desc_has_one_round(&op->desc) && weir_op_count_ready_slots(op) == op->desc.slots);
}

static bool is_in_flight(const weir_gpu_t *gpu)
{
    return weir_load_acquire(&weir_gpu_page(gpu)->internal_launches_done) <
               gpu->internal_launches ||
           weir_work_slots_are_busy(gpu);
}

bool weir_internal_stream_is_stuck(const weir_gpu_t *gpu)
{
    if (gpu->landing_since && weir_now() - gpu->landing_since > WEIR_STUCK_AFTER)
        return true;
    return (is_in_flight(gpu) || !weir_list_is_empty(&gpu->due_ops)) &&
           weir_now() - gpu->launch_wanted_at > WEIR_STUCK_AFTER;
}

/* Only an operation's first launch may be a copy kernel. */
static bool suits_copy_kernel(const weir_gpu_op_t *op)
{
    return !op->queue && !op->was_launched && !op->desc.is_hidden &&
           weir_desc_has_one_round(&op->desc) &&
           (op->is_expected || weir_op_count_ready_slots(op) == op->desc.slots);
}

/* A copy kernel may be queued behind a running kernel, which hides the launch latency. */
static bool may_launch(const weir_gpu_op_t *op)
{
    const weir_gpu_t *gpu = op->gpu;
    return !is_launching[gpu->index] &&
           gpu->internal_launches - weir_load_acquire(&weir_gpu_page(gpu)->internal_launches_done) <
               (suits_copy_kernel(op) ? MOST_COPY_KERNELS : 1);
}

static weir_gpu_op_t *first_due_op(const weir_gpu_t *gpu)
{
    weir_link_t *link = weir_list_first(&gpu->due_ops);
    return link ? weir_container_of(link, weir_gpu_op_t, due_link) : NULL;
}

static void number_launch(weir_gpu_t *gpu, weir_launch_header_t *header)
{
    header->leaving_word = weir_gpu_address(gpu, &weir_gpu_page(gpu)->internal_launches_done);
    header->signal = ++gpu->internal_launches;
    is_launching[gpu->index] = true;
    weir_work_slots_close(gpu);
}

static weir_gpu_op_t *take(weir_gpu_op_t *op, bool by_copy_kernel)
{
    weir_list_remove(&op->due_link);
    op->was_launched = true;
    op->had_copy_kernel |= by_copy_kernel;
    return op;
}

/* The next three functions return with the progress lock dropped. */
static weir_status_t launch_work_kernel(weir_gpu_t *gpu)
{
    weir_batch_t batch;
    weir_batch_init(&batch, gpu, false);
    while (!weir_batch_is_full(&batch) && first_due_op(gpu))
        weir_batch_add(&batch, take(first_due_op(gpu), false), &gpu->queue, WEIR_WORK_AWAIT);
    batch.launch.header.linger_ns = WEIR_LINGER_NS;
    number_launch(gpu, &batch.launch.header);
    weir_gpu_begin_launch(gpu);
    return weir_batch_launch(&batch, &gpu->queue);
}

/* The first due operation is known to suit. A second check could differ, as flags change. */
static weir_status_t launch_copy_kernel(weir_gpu_t *gpu, uint64_t now)
{
    weir_copy_launch_t launch = {
        .header = {.segment = gpu->segment, .dev_segment = gpu->dev_segment}};
    weir_kernel_t kernel = {weir_copy_kernel, 0, WEIR_WARP_THREADS, &launch, sizeof launch,
                            WEIR_NEXT_ANY};
    weir_gpu_op_t *ops[WEIR_WORK_SLOTS];
    do {
        weir_gpu_op_t *op = ops[launch.header.count] = take(first_due_op(gpu), true);
        launch.works[launch.header.count++] = weir_op_copy_work(op, kernel.blocks);
        kernel.blocks += op->desc.slots;
        if (op->desc.proto != WEIR_PROTO_LL)
            kernel.threads = WEIR_LONE_BLOCK_THREADS;
    } while (launch.header.count < WEIR_WORK_SLOTS && first_due_op(gpu) &&
             suits_copy_kernel(first_due_op(gpu)));
    number_launch(gpu, &launch.header);
    if (kernel.blocks == launch.header.count && weir_gpu_spins(gpu)) {
        weir_work_slots_open(gpu, &launch, ops, now);
        kernel.blocks = WEIR_WORK_SLOTS;
        kernel.threads = (unsigned)weir_max(kernel.threads, WEIR_BLOCK_THREADS);
    }
    weir_gpu_begin_launch(gpu);
    return gpu->queue.ops->launch(&gpu->queue, &kernel);
}

static weir_status_t check_for_fault(weir_gpu_t *gpu)
{
    bool is_idle = false;
    weir_gpu_begin_launch(gpu);
    return gpu->queue.ops->query(&gpu->queue, &is_idle);
}

static void launch_due_ops(weir_cuda_work_t *work)
{
    weir_gpu_t *gpu = weir_container_of(work, weir_gpu_t, launcher);
    const weir_gpu_op_t *first = first_due_op(gpu);
    const bool launches = first && may_launch(first);
    const uint64_t now = weir_now();
    if (!launches && (!is_in_flight(gpu) || now - gpu->fault_checked_at < WEIR_FAULT_CHECK_PERIOD))
        return;
    gpu->fault_checked_at = now;
    weir_status_t status = !launches                  ? check_for_fault(gpu)
                           : suits_copy_kernel(first) ? launch_copy_kernel(gpu, now)
                                                      : launch_work_kernel(gpu);
    weir_gpu_end_launch(gpu);
    if (launches)
        is_launching[gpu->index] = false;
    if (launches && status != WEIR_OK)
        gpu->internal_launches--;
    weir_progress_check(status);
}

/* How long other kernels get before the internal stream helps the operation. */
static uint64_t patience_with(const weir_gpu_op_t *op)
{
    if (op->had_copy_kernel) /* block 0 has exited, but others may still be copying */
        return op->desc.slots > 1 ? WEIR_FIRST_HELP_DELAY : WEIR_STALL_NS;
    if (!op->queue || op->is_awaited_by_host)
        return 0;
    bool streams_through_host = !op->desc.is_hidden && !weir_desc_has_one_round(&op->desc);
    return streams_through_host ? 0 : op->patience ? op->patience : WEIR_FIRST_HELP_DELAY;
}

/* One block keeps up with a slow network, so help pays only if chunks have piled up. */
static bool wants_help(const weir_gpu_op_t *op)
{
    uint64_t *word = &weir_own_op_slot(op->handle)->wants_help;
    if (weir_load(word) != op->handle.generation)
        return false;
    weir_store(word, 0);
    return op->desc.is_hidden || weir_op_count_ready_slots(op) > 1;
}

static bool is_due(weir_gpu_op_t *op, uint64_t now)
{
    if (suits_copy_kernel(op) || (op->is_expected && !op->was_launched) || wants_help(op))
        return true;
    if (op->is_attended)
        return false;
    if (!op->desc.is_hidden && weir_op_count_ready_slots(op) == 0) {
        op->ready_since = 0;
        return false;
    }
    if (!op->ready_since)
        op->ready_since = now;
    if (now - op->ready_since < patience_with(op))
        return false;
    op->ready_since = 0;
    op->patience =
        weir_min(2 * (op->patience ? op->patience : WEIR_FIRST_HELP_DELAY), WEIR_LAST_HELP_DELAY);
    return true;
}

/* Returns whether the operation is pending in a work slot, after posting it if possible. */
static bool is_in_work_slot(weir_gpu_op_t *op, uint64_t now)
{
    if (op->work_ref.stamp) {
        const weir_work_slot_state_t state = weir_work_slot_state(op);
        if (state == WEIR_WORK_SLOT_AHEAD)
            return true;
        op->work_ref.stamp = 0;
        op->was_launched = state == WEIR_WORK_SLOT_VISITED;
    }
    if (!op->gpu->work_slots.launch || op->desc.slots > 1 || !suits_copy_kernel(op) ||
        !weir_work_slot_post(op, now))
        return false;
    take(op, true);
    op->gpu->launch_wanted_at = now;
    return true;
}

void weir_op_progress(weir_gpu_op_t *op)
{
    weir_gpu_t *gpu = op->gpu;
    if (op->is_single_op || !weir_op_has_desc(op))
        return;
    if (op->uses_copy_engine) {
        weir_copy_engine_progress(op);
        return;
    }
    uint64_t now = weir_now();
    gpu->launcher.run = launch_due_ops;
    if (op->side.may_be_taken_over)
        weir_copy_engine_offer(op, now);
    if (is_in_work_slot(op, now) || !may_launch(op)) {
        /* A fault would stop the running kernel silently. */
        if (now - gpu->fault_checked_at > WEIR_FAULT_CHECK_PERIOD)
            weir_cuda_work_post(&gpu->launcher);
        return;
    }
    if (!weir_link_is_listed(&op->due_link)) {
        if (!is_due(op, now))
            return;
        if (weir_list_is_empty(&gpu->due_ops))
            gpu->launch_wanted_at = now;
        weir_list_append(&gpu->due_ops, &op->due_link);
    }
    weir_cuda_work_post(&gpu->launcher);
}
