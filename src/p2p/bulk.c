/*
 * The largest single copies of WEIR_NOW go to the driver, which is some percent faster than a
 * kernel whose blocks claim their chunks, and between GPUs takes no processor. The ticket gets no
 * order, so no other kernel can help: hence only where no stream can be waiting in the way.
 */
#include "base/sizes.h"
#include "base/thread.h"
#include "gpu/work_slot.h"
#include "p2p/request.h"

#define BULK_BYTES (16 * WEIR_MIB)
#define CHECK_PERIOD (100 * WEIR_MILLISECOND)

bool weir_bulk_suits(const weir_request_t *receive)
{
    weir_gpu_t *gpu = receive->op.gpu;
    return receive->desc.bytes >= BULK_BYTES && !receive->stream && !gpu->has_streams &&
           receive->memory_kind == WEIR_MEMORY_DEVICE && weir_gpu_spins(gpu);
}

static weir_status_t enqueue(weir_gpu_t *gpu, const weir_request_t *receive)
{
    const weir_gpu_op_t *op = &receive->op;
    WEIR_TRY(gpu->queue.ops->copy(&gpu->queue, op->side.buffer, receive->desc.data,
                                  receive->desc.bytes));
    return gpu->queue.ops->write_word(&gpu->queue,
                                      weir_gpu_address(gpu, &weir_own_op_slot(op->handle)->done),
                                      op->handle.generation);
}

/* After the first time it looks for a fault, which would stop the copy silently. */
static void run_work(weir_cuda_work_t *work)
{
    weir_request_t *receive = weir_container_of(work, weir_request_t, bulk_work);
    weir_gpu_t *gpu = receive->op.gpu;
    if (!receive->is_complete) {
        const bool is_first = !receive->op.was_launched;
        bool is_idle = false;
        receive->op.was_launched = true;
        weir_work_slots_close(gpu);
        weir_progress_unlock();
        weir_status_t status =
            is_first ? enqueue(gpu, receive) : gpu->queue.ops->query(&gpu->queue, &is_idle);
        weir_progress_lock();
        weir_progress_check(status);
    }
    weir_request_release(receive);
}

void weir_bulk_progress(weir_request_t *receive)
{
    const uint64_t now = weir_now();
    if (receive->bulk_work.run &&
        (now < receive->deadline || weir_link_is_listed(&receive->bulk_work.link)))
        return;
    receive->deadline = now + CHECK_PERIOD;
    receive->holders++;
    receive->bulk_work.run = run_work;
    weir_cuda_work_post(&receive->bulk_work);
}
