/* After an abort, copies or kernels on Weir's own streams may still touch a request's buffer. So a
 * word is stored behind them, and the request ends when that has come. */
#include "base/thread.h"
#include "gpu/kernel/block.h"
#include "gpu/work_slot.h"
#include "p2p/request.h"

static uint64_t last_mark(const weir_request_t *request)
{
    return request->op.handle.generation << 32 | UINT32_MAX;
}

static void enqueue_mark(weir_cuda_work_t *work)
{
    weir_request_t *request = weir_container_of(work, weir_request_t, copy_work);
    weir_gpu_t *gpu = request->op.gpu;
    weir_queue_t *queue =
        request->op.uses_copy_engine ? &gpu->copy_queues[request->sends] : &gpu->queue;
    const uint64_t word = weir_gpu_address(gpu, &weir_own_op_slot(request->op.handle)->copied);
    weir_work_slots_close(gpu);
    weir_progress_unlock();
    const weir_status_t status = queue->ops->write_word(queue, word, last_mark(request));
    weir_progress_lock();
    if (status != WEIR_OK)
        request->deadline = 0;
    weir_request_release(request);
}

/* While it is listed, the work holds the request. */
static void drop_cuda_work(weir_request_t *request)
{
    request->holders -= weir_link_is_listed(&request->copy_work.link);
    weir_list_remove(&request->copy_work.link);
}

/* A GPU that is full or has faulted must not hold up an abort for good, nor a stream that waits for
 * the request and so keeps the word back. */
static weir_phase_result_t await_mark(weir_request_t *request)
{
    if (weir_load_acquire(&weir_own_op_slot(request->op.handle)->copied) != last_mark(request) &&
        weir_now() < request->deadline)
        return WEIR_PHASE_POLL;
    drop_cuda_work(request);
    return weir_request_complete(request);
}

static weir_phase_result_t await_launches(weir_request_t *request)
{
    const weir_gpu_t *gpu = request->op.gpu;
    if ((gpu->launching || gpu->is_copying) && weir_now() < request->deadline)
        return WEIR_PHASE_POLL;
    request->holders++;
    request->copy_work.run = enqueue_mark;
    weir_cuda_work_post(&request->copy_work);
    return weir_request_enter(request, await_mark);
}

weir_phase_result_t weir_request_drain(weir_request_t *request)
{
    if (!(request->op.was_launched || request->op.chunks_issued) || weir_comms_are_winding_up())
        return weir_request_complete(request);
    weir_op_close(&request->op);
    drop_cuda_work(request);
    request->deadline = weir_now() + weir_abort_grace(0);
    return weir_request_enter(request, await_launches);
}
