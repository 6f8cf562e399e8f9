/* On a host stream the worker thread starts requests and waits for them, as any caller would. */
#include "message/wait.h"

static void start(weir_request_t *request)
{
    request->stream->starts_reached++;
    if (request->job.stub.generation)
        weir_ticket_set_reached(request->job.stub);
    weir_request_start(request);
}

static void run_start(void *request)
{
    weir_engine_lock();
    start(request);
    weir_engine_do_chores();
    weir_request_release(request);
    weir_engine_unlock();
}

static void run_wait(void *arg)
{
    weir_wait_t *wait = arg;
    weir_engine_lock();
    if (wait->starts)
        start(wait->requests[0]);
    weir_engine_wait(weir_wait_is_over, wait);
    weir_wait_finish_copy(wait);
    weir_engine_unlock();
}

static weir_status_t enqueue(weir_stream_t *stream, void (*fn)(void *), void *arg)
{
    weir_engine_unlock();
    weir_status_t status = stream->queue.ops->call(&stream->queue, fn, arg);
    weir_engine_lock();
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
