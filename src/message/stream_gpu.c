/*
 * On a GPU stream a call is one kernel, or three if it is tiled. Two things put the CPU in the way:
 *
 * - A report follows the kernel if envelopes are wanted, or a request has no ticket to watch.
 * - A gate comes before it where kernels must not spin: a stream wait, which the CPU opens when the
 *   kernel can finish without waiting.
 */
#include "message/wait.h"

typedef struct {
    weir_wait_t wait;
    weir_marker_t marker;
    weir_task_t task;
    weir_gpu_t *gpu;
} checkpoint_t;

static weir_status_t launch(weir_stream_t *stream, const weir_batch_t *batch)
{
    weir_engine_unlock();
    weir_status_t status = weir_batch_launch(batch, &stream->queue);
    weir_engine_lock();
    return status;
}

/* Starting ----------------------------------------------------------------------------------- */

static void on_request_reached(weir_marker_t *marker)
{
    weir_request_t *request = weir_container_of(marker, weir_request_t, marker);
    request->stream->starts_reached++;
    weir_request_start(request);
    weir_request_release(request);
}

static void add_start(weir_batch_t *batch, weir_request_t *request)
{
    request->holders++;
    request->stream->starts_enqueued++;
    request->marker = (weir_marker_t){.stub = request->job.stub, .on_reached = on_request_reached};
    weir_stream_mark(request->stream, &request->marker);
    weir_batch_add(batch, &request->job, &request->stream->queue,
                   WEIR_STEP_START | WEIR_STEP_AWAIT);
}

static weir_status_t launch_start(const weir_batch_t *batch, weir_request_t *request)
{
    weir_status_t status = launch(request->stream, batch);
    if (status != WEIR_OK)
        weir_stream_drop_marker(&request->marker);
    return status;
}

static void open_job(weir_request_t *request)
{
    if (request->job.queue)
        weir_job_open(&request->job);
}

weir_status_t weir_gpu_stream_start(weir_request_t *request)
{
    weir_batch_t batch;
    weir_batch_init(&batch, request->stream->gpu, false);
    add_start(&batch, request);
    open_job(request);
    return launch_start(&batch, request);
}

/* Checkpoints -------------------------------------------------------------------------------- */

static void pass(checkpoint_t *checkpoint)
{
    weir_stub_t stub = checkpoint->marker.stub;
    weir_list_remove(&checkpoint->task.link);
    weir_engine_count_urgent(-1);
    weir_wait_finish_copy(&checkpoint->wait);
    weir_ticket_set_done(weir_own_process(), stub);
    weir_ticket_release(stub);
}

static bool poll_report(weir_task_t *task)
{
    checkpoint_t *report = weir_container_of(task, checkpoint_t, task);
    bool is_over = weir_wait_is_over(&report->wait);
    if (is_over)
        pass(report);
    return is_over;
}

static bool can_finish(weir_request_t *request, const weir_gpu_t *gpu)
{
    return !request || weir_request_is_settled(request) ||
           (request->job.gpu == gpu &&
            (weir_ticket_is_done(request->job.stub) || weir_job_can_finish(&request->job)));
}

static bool poll_gate(weir_task_t *task)
{
    checkpoint_t *gate = weir_container_of(task, checkpoint_t, task);
    weir_wait_t *wait = &gate->wait;
    while (wait->settled < wait->count && can_finish(wait->requests[wait->settled], gate->gpu))
        wait->settled++;
    bool opens = wait->settled == wait->count || weir_ticket_is_done(gate->marker.stub) ||
                 weir_pump_is_stuck(gate->gpu);
    if (opens)
        pass(gate);
    return opens;
}

static void on_checkpoint_reached(weir_marker_t *marker)
{
    weir_task_activate(&weir_container_of(marker, checkpoint_t, marker)->task);
}

/* The caller has made sure of a ticket. */
static checkpoint_t *add_checkpoint(weir_stream_t *stream, const weir_wait_t *wait,
                                    bool (*poll)(weir_task_t *task))
{
    checkpoint_t *checkpoint = (checkpoint_t *)weir_wait_copy(wait, sizeof *checkpoint);
    if (!checkpoint)
        return NULL;
    checkpoint->gpu = stream->gpu;
    checkpoint->task.poll = poll;
    checkpoint->marker =
        (weir_marker_t){.stub = weir_ticket_take(true), .on_reached = on_checkpoint_reached};
    weir_stream_mark(stream, &checkpoint->marker);
    weir_engine_count_urgent(1);
    return checkpoint;
}

/* A checkpoint frees itself, so it may be touched after the launch only if that failed. */
static weir_status_t launch_checkpoint(weir_stream_t *stream, const weir_batch_t *batch,
                                       checkpoint_t *checkpoint)
{
    weir_status_t status = launch(stream, batch);
    if (status != WEIR_OK) {
        checkpoint->wait.envelopes = NULL;
        weir_stream_drop_marker(&checkpoint->marker);
    }
    return status;
}

/* Waiting ------------------------------------------------------------------------------------ */

static bool is_open(const weir_request_t *request)
{
    return request && !request->is_complete;
}

static bool has_open_ticket(const weir_request_t *request)
{
    return is_open(request) && request->job.stub.generation;
}

/* Adds requests from *next on, as far as they fit. */
static void add_awaited(weir_batch_t *batch, weir_stream_t *stream, const weir_wait_t *wait,
                        size_t *next)
{
    for (; *next < wait->count && !weir_batch_is_full(batch); ++*next)
        if (has_open_ticket(wait->requests[*next]))
            weir_batch_add(batch, &wait->requests[*next]->job, &stream->queue, WEIR_STEP_AWAIT);
}

static weir_status_t enqueue_gate(weir_stream_t *stream, const weir_wait_t *wait, bool is_watchable)
{
    weir_await_tickets(true, 1);
    weir_batch_t batch;
    weir_batch_init(&batch, stream->gpu, false);
    size_t next = 0;
    weir_request_t *starter = wait->starts && is_open(wait->requests[0]) ? wait->requests[0] : NULL;
    if (starter) {
        add_start(&batch, starter);
        open_job(starter);
        next = 1;
    }
    add_awaited(&batch, stream, wait, &next);
    checkpoint_t *gate = add_checkpoint(
        stream, &(weir_wait_t){.count = wait->count, .requests = wait->requests}, poll_gate);
    weir_status_t status = gate ? WEIR_OK : weir_fail_memory("a wait");
    weir_stub_t stub = gate ? gate->marker.stub : (weir_stub_t){0};
    if (gate) {
        weir_batch_signal(&batch, stub, is_watchable && next == wait->count);
        status = launch_checkpoint(stream, &batch, gate);
    }
    if (status != WEIR_OK) {
        if (starter)
            weir_stream_drop_marker(&starter->marker);
        return status;
    }
    weir_engine_unlock();
    status = weir_queue_wait_for_ticket(&stream->queue, stream->gpu, stub);
    weir_engine_lock();
    return status;
}

static weir_status_t enqueue_blocking_call(weir_request_t *request)
{
    if (!is_open(request))
        return WEIR_OK;
    weir_batch_t batch;
    weir_batch_init(&batch, request->stream->gpu, true);
    add_start(&batch, request);
    weir_batch_add_bystanders(&batch, &request->job, &request->stream->queue);
    return launch_start(&batch, request);
}

static weir_status_t enqueue_waits(weir_stream_t *stream, const weir_wait_t *wait)
{
    for (size_t next = 0; next < wait->count;) {
        weir_batch_t batch;
        weir_batch_init(&batch, stream->gpu, true);
        add_awaited(&batch, stream, wait, &next);
        if (batch.launch.header.count == 0)
            break;
        weir_batch_add_bystanders(&batch, NULL, &stream->queue);
        WEIR_TRY(launch(stream, &batch));
    }
    return WEIR_OK;
}

static weir_status_t enqueue_report(weir_stream_t *stream, const weir_wait_t *wait)
{
    weir_await_tickets(true, 1);
    checkpoint_t *report = add_checkpoint(stream, wait, poll_report);
    if (!report)
        return weir_fail_memory("a wait");
    weir_batch_t batch;
    weir_batch_init(&batch, stream->gpu, true);
    weir_batch_add(&batch, &(weir_job_t){.stub = report->marker.stub}, &stream->queue,
                   WEIR_STEP_START | WEIR_STEP_AWAIT);
    weir_batch_add_bystanders(&batch, NULL, &stream->queue);
    return launch_checkpoint(stream, &batch, report);
}

weir_status_t weir_gpu_stream_wait(weir_stream_t *stream, const weir_wait_t *wait)
{
    bool any_open = false;
    bool is_watchable = true;
    for (size_t i = 0; i < wait->count; i++) {
        any_open |= is_open(wait->requests[i]);
        is_watchable &= is_open(wait->requests[i]) == has_open_ticket(wait->requests[i]);
    }
    bool is_gated = any_open && !weir_gpu_spins(stream->gpu);
    if (is_gated)
        WEIR_TRY(enqueue_gate(stream, wait, is_watchable));
    if (wait->starts && !is_gated)
        WEIR_TRY(enqueue_blocking_call(wait->requests[0]));
    else
        WEIR_TRY(enqueue_waits(stream, wait));
    bool wants_report = (wait->envelopes && wait->count) || !is_watchable;
    return wants_report ? enqueue_report(stream, wait) : WEIR_OK;
}
