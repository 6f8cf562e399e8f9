/* On a host stream the worker thread starts requests and waits for them, as any caller would. */
#include "p2p/wait.h"

static void start(weir_request_t *request)
{
    request->stream->starts_triggered++;
    if (request->op.handle.generation)
        weir_op_slot_set_triggered(request->op.handle);
    weir_request_start(request);
}

static void run_start(void *request)
{
    weir_progress_lock();
    start(request);
    weir_progress_do_cuda_work();
    weir_request_release(request);
    weir_progress_unlock();
}

static void run_wait(void *arg)
{
    weir_wait_t *wait = arg;
    weir_progress_lock();
    if (wait->starts)
        start(wait->requests[0]);
    weir_progress_wait(weir_wait_is_over, wait);
    weir_wait_finish_copy(wait);
    weir_progress_unlock();
}

static weir_status_t enqueue(weir_stream_t *stream, void (*fn)(void *), void *arg)
{
    weir_progress_unlock();
    weir_status_t status = stream->queue.ops->call(&stream->queue, fn, arg);
    weir_progress_lock();
    return status;
}

weir_status_t weir_host_stream_start(weir_request_t *request)
{
    request->holders++;
    WEIR_TRY(enqueue(request->stream, run_start, request));
    request->stream->starts_enqueued++;
    return WEIR_OK;
}

weir_status_t weir_host_stream_wait(weir_stream_t *stream, const weir_wait_t *wait)
{
    weir_wait_t *copy = weir_wait_copy(wait, sizeof *copy);
    WEIR_TRY(copy ? enqueue(stream, run_wait, copy) : weir_fail_memory("a wait"));
    stream->starts_enqueued += wait->starts;
    return WEIR_OK;
}
