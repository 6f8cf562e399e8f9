#include "p2p/single_op.h"

#include "base/thread.h"
#include "gpu/kernel/protocol.h"
#include "gpu/module.h"
#include "gpu/occupancy.h"
#include "gpu/staging.h"
#include "gpu/work_slot.h"
#include "p2p/launch.h"

/* Below this, the further launches cost what the faster copy saves. */
#define LEAST_TILED_BYTES (16 * WEIR_MIB)

enum { ALONE, WITH_OTHERS, WIDE, TILES, TILES_END };
static weir_function_t functions[] = {[ALONE] = {.name = "weir_run_single_op"},
                                      [WITH_OTHERS] = {.name = "weir_run_single_op_with_others"},
                                      [WIDE] = {.name = "weir_run_wide_op"},
                                      [TILES] = {.name = "weir_run_tiles"},
                                      [TILES_END] = {.name = "weir_run_tiles_end"}};
WEIR_MODULE(functions)

static weir_single_op_launch_t describe(const weir_gpu_t *gpu, const weir_work_t *work)
{
    const weir_op_slot_t *op_slot = weir_own_op_slot((weir_op_handle_t){.index = work->op_slot});
    const weir_spin_words_t words = {weir_gpu_address(gpu, &op_slot->done), work->generation, 0};
    return (weir_single_op_launch_t){weir_gpu_wait_ctx(gpu, words), *work};
}

static weir_status_t launch_tiles(const weir_single_op_launch_t *launch, weir_queue_t *queue)
{
    const unsigned tiles = (unsigned)weir_divide_up(launch->work.desc.bytes, WEIR_COPY_TILE_BYTES);
    WEIR_TRY(
        queue->ops->launch(queue, &(weir_kernel_t){&functions[TILES], tiles, WEIR_BLOCK_THREADS,
                                                   launch, sizeof *launch, WEIR_NEXT_ANY}));
    return queue->ops->launch(queue, &(weir_kernel_t){&functions[TILES_END], 1, 1, launch,
                                                      sizeof *launch, WEIR_NEXT_ANY});
}

/* On a stream ---------------------------------------------------------------------------------- */

bool weir_single_op_choose(weir_batch_t *batch, weir_gpu_op_t *op, bool is_in_node)
{
    if (op->gpu != batch->gpu)
        return false;
    op->is_attended = true;
    const bool is_tiled = !batch->launch.header.has_others && op->desc.proto == WEIR_PROTO_ZCOPY &&
                          op->desc.bytes >= LEAST_TILED_BYTES;
    if (is_tiled)
        batch->launch.works[0].flags |= WEIR_WORK_TILED;
    if (!is_in_node && !op->side.sends)
        batch->launch.works[0].flags |= WEIR_WORK_FROM_AFAR;
    weir_counters.tiled += is_tiled;
    const bool is_small = op->desc.proto == WEIR_PROTO_NONE ? weir_slots_for(op->bytes) == 1
                                                            : weir_is_for_one_block(&op->desc);
    op->is_single_op = is_tiled || (batch->slots == 1 && is_small);
    return op->is_single_op ||
           (is_in_node && batch->blocks > 1 && !batch->launch.header.has_others);
}

static weir_status_t launch_wide_op(const weir_batch_t *batch, weir_queue_t *queue)
{
    weir_single_op_launch_t launch = describe(batch->gpu, &batch->launch.works[0]);
    const bool is_followed = batch->may_wait_wide || !launch.work.side.sends;
    launch.work.flags |= is_followed ? WEIR_WORK_FOLLOWED : 0;
    launch.work.flags |=
        is_followed && batch->launch.header.others_come_late ? WEIR_WORK_YIELDS : 0;
    const weir_kernel_t kernel = {&functions[WIDE], batch->blocks, weir_batch_threads(batch),
                                  &launch,          sizeof launch, WEIR_NEXT_ANY};
    WEIR_TRY(weir_occupancy_launch_seen(batch->gpu, queue, &kernel));
    return is_followed ? weir_batch_resume(batch, queue, true) : WEIR_OK;
}

weir_status_t weir_single_op_launch(const weir_batch_t *batch, weir_queue_t *queue)
{
    const weir_single_op_launch_t launch = describe(batch->gpu, &batch->launch.works[0]);
    const bool is_tiled = launch.work.flags & WEIR_WORK_TILED;
    if (!is_tiled && batch->blocks > 1)
        return launch_wide_op(batch, queue);
    const weir_kernel_t kernel = {
        .function = &functions[batch->launch.header.others_come_late ? WITH_OTHERS : ALONE],
        .blocks = 1,
        .threads = is_tiled ? WEIR_BLOCK_THREADS : weir_batch_threads(batch),
        .parameters = &launch,
        .parameter_bytes = sizeof launch,
        .next = is_tiled ? WEIR_NEXT_ANY : WEIR_NEXT_ONE_BLOCK};
    WEIR_TRY(weir_occupancy_launch_seen(batch->gpu, queue, &kernel));
    return is_tiled ? launch_tiles(&launch, queue) : WEIR_OK;
}

/* With WEIR_NOW -------------------------------------------------------------------------------- */

/* No other kernel can help with tiles, so they go on the internal stream only where none of the
 * program's streams can be waiting in their way. */
bool weir_tiles_suit_now(const weir_request_t *receive)
{
    weir_gpu_t *gpu = receive->op.gpu;
    return receive->desc.bytes >= LEAST_TILED_BYTES && !receive->starts_later &&
           !receive->op.uses_copy_engine && !gpu->has_streams && weir_gpu_spins(gpu);
}

/* The first call launches the tiles. Later calls check for a fault, which sets no flag. */
static void run_work(weir_cuda_work_t *work)
{
    weir_request_t *receive = weir_container_of(work, weir_request_t, copy_work);
    weir_gpu_t *gpu = receive->op.gpu;
    if (!receive->is_complete) {
        const bool is_first = !receive->op.was_launched;
        weir_work_t work_of_copy = weir_op_copy_work(&receive->op, 0);
        work_of_copy.desc = receive->desc;
        bool is_idle = false;
        receive->op.was_launched = true;
        weir_counters.tiled += is_first;
        const weir_single_op_launch_t launch = describe(gpu, &work_of_copy);
        weir_work_slots_close(gpu);
        weir_gpu_begin_launch(gpu);
        weir_status_t status = is_first ? launch_tiles(&launch, &gpu->queue)
                                        : gpu->queue.ops->query(&gpu->queue, &is_idle);
        weir_gpu_end_launch(gpu);
        weir_progress_check(status);
    }
    weir_request_release(receive);
}

void weir_tiles_progress_now(weir_request_t *receive)
{
    const uint64_t now = weir_now();
    if (receive->copy_work.run &&
        (now < receive->deadline || weir_link_is_listed(&receive->copy_work.link)))
        return;
    receive->deadline = now + WEIR_FAULT_CHECK_PERIOD;
    receive->holders++;
    receive->copy_work.run = run_work;
    weir_cuda_work_post(&receive->copy_work);
}
