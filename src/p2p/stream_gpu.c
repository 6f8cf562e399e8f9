/*
 * On a GPU stream a call is one kernel, two if it is wide and may wait, or three if it is tiled. In
 * two cases the stream also waits for the CPU, through a cpu_wait_t:
 *
 * - If envelopes are wanted, or a request has no op slot to poll, a further kernel waits until the
 *   CPU has seen the requests settle.
 * - Where kernels must not spin, a stream wait comes first. The CPU releases it when the kernel can
 *   finish without waiting.
 */
#include "gpu/copy_engine.h"
#include "p2p/single_op.h"
#include "p2p/wait.h"
#include "proxy/stream_wait.h"

typedef struct {
    weir_wait_t wait;
    weir_trigger_t trigger;
    weir_progress_cb_t cb;
    weir_stream_wait_t stream_wait; /* unused if a kernel spins instead */
} cpu_wait_t;

static weir_status_t launch(weir_stream_t *stream, const weir_batch_t *batch, bool is_single_op)
{
    weir_gpu_begin_launch(stream->gpu);
    weir_status_t status =
        (is_single_op ? weir_single_op_launch : weir_batch_launch)(batch, &stream->queue);
    weir_gpu_end_launch(stream->gpu);
    return status;
}

/* Starting ------------------------------------------------------------------------------------- */

static void on_request_triggered(weir_trigger_t *trigger)
{
    weir_request_t *request = weir_container_of(trigger, weir_request_t, trigger);
    request->stream->starts_triggered++;
    weir_request_start(request);
    weir_request_release(request);
}

static void add_start(weir_batch_t *batch, weir_request_t *request)
{
    request->holders++;
    request->stream->starts_enqueued++;
    request->trigger =
        (weir_trigger_t){.handle = request->op.handle, .on_triggered = on_request_triggered};
    weir_stream_add_trigger(request->stream, &request->trigger);
    weir_batch_add(batch, &request->op, &request->stream->queue, WEIR_WORK_START | WEIR_WORK_AWAIT);
}

static weir_status_t launch_start(const weir_batch_t *batch, weir_request_t *request,
                                  bool is_single_op)
{
    weir_status_t status = launch(request->stream, batch, is_single_op);
    if (status != WEIR_OK)
        weir_stream_drop_trigger(&request->trigger);
    return status;
}

static void open_op(weir_request_t *request)
{
    if (request->op.queue)
        weir_op_open(&request->op);
}

weir_status_t weir_gpu_stream_start(weir_request_t *request)
{
    weir_batch_t batch;
    weir_batch_init(&batch, request->stream->gpu, false);
    add_start(&batch, request);
    open_op(request);
    return launch_start(&batch, request, false);
}

/* Waits for the CPU ---------------------------------------------------------------------------- */

static void finish_cpu_wait(cpu_wait_t *cpu_wait)
{
    weir_op_handle_t handle = cpu_wait->trigger.handle;
    weir_list_remove(&cpu_wait->cb.link);
    weir_progress_count_busy_poll(-1);
    weir_wait_finish_copy(&cpu_wait->wait);
    weir_op_slot_set_done(weir_own_process(), handle);
    weir_op_slot_release(handle);
}

static bool poll_envelopes(weir_progress_cb_t *cb)
{
    cpu_wait_t *cpu_wait = weir_container_of(cb, cpu_wait_t, cb);
    bool is_over = weir_wait_is_over(&cpu_wait->wait);
    if (is_over)
        finish_cpu_wait(cpu_wait);
    return is_over;
}

static bool can_all_finish(weir_stream_wait_t *stream_wait)
{
    weir_wait_t *wait = &weir_container_of(stream_wait, cpu_wait_t, stream_wait)->wait;
    while (wait->settled < wait->count &&
           (!wait->requests[wait->settled] ||
            weir_request_can_finish(wait->requests[wait->settled], stream_wait->gpu)))
        wait->settled++;
    return wait->settled == wait->count;
}

/* The preceding kernel releases the stream wait itself if it has finished all the requests. */
static bool poll_stream_wait(weir_progress_cb_t *cb)
{
    cpu_wait_t *cpu_wait = weir_container_of(cb, cpu_wait_t, cb);
    weir_stream_wait_progress(&cpu_wait->stream_wait);
    if (weir_stream_wait_holds(&cpu_wait->stream_wait))
        return false;
    finish_cpu_wait(cpu_wait);
    return true;
}

static void on_cpu_wait_triggered(weir_trigger_t *trigger)
{
    weir_progress_cb_add(&weir_container_of(trigger, cpu_wait_t, trigger)->cb);
}

/* The caller has made sure of a free op slot. */
static cpu_wait_t *add_cpu_wait(weir_stream_t *stream, const weir_wait_t *wait,
                                bool (*poll)(weir_progress_cb_t *cb))
{
    cpu_wait_t *cpu_wait = (cpu_wait_t *)weir_wait_copy(wait, sizeof *cpu_wait);
    if (!cpu_wait)
        return NULL;
    cpu_wait->cb.poll = poll;
    cpu_wait->trigger =
        (weir_trigger_t){.handle = weir_op_slot_take(true), .on_triggered = on_cpu_wait_triggered};
    weir_stream_add_trigger(stream, &cpu_wait->trigger);
    weir_progress_count_busy_poll(1);
    return cpu_wait;
}

/* A cpu_wait_t frees itself, so it may be touched after the launch only if that failed. */
static weir_status_t launch_cpu_wait(weir_stream_t *stream, const weir_batch_t *batch,
                                     cpu_wait_t *cpu_wait)
{
    weir_status_t status = launch(stream, batch, false);
    if (status != WEIR_OK) {
        cpu_wait->wait.envelopes = NULL;
        weir_stream_drop_trigger(&cpu_wait->trigger);
    }
    return status;
}

/* Waiting -------------------------------------------------------------------------------------- */

static bool is_open(const weir_request_t *request)
{
    return request && !request->is_complete;
}

static bool has_open_op_slot(const weir_request_t *request)
{
    return is_open(request) && request->op.handle.generation;
}

/* Adds requests as far as they fit, and returns whether any is left. */
static bool add_awaited(weir_batch_t *batch, weir_stream_t *stream, const weir_wait_t *wait,
                        weir_wait_cursor_t *cursor)
{
    while (weir_wait_peek(wait, cursor, has_open_op_slot)) {
        if (weir_batch_is_full(batch))
            return true;
        weir_batch_add(batch, &weir_wait_take(wait, cursor)->op, &stream->queue, WEIR_WORK_AWAIT);
    }
    return false;
}

static weir_status_t enqueue_stream_wait(weir_stream_t *stream, const weir_wait_t *wait,
                                         bool all_have_op_slots)
{
    weir_await_op_slots(true, 1);
    weir_batch_t batch;
    weir_batch_init(&batch, stream->gpu, false);
    weir_request_t *starter = wait->starts && is_open(wait->requests[0]) ? wait->requests[0] : NULL;
    if (starter) {
        add_start(&batch, starter);
        open_op(starter);
    }
    const bool has_all = starter || !add_awaited(&batch, stream, wait, &(weir_wait_cursor_t){0});
    cpu_wait_t *cpu_wait = add_cpu_wait(
        stream, &(weir_wait_t){.count = wait->count, .requests = wait->requests}, poll_stream_wait);
    weir_status_t status = cpu_wait ? WEIR_OK : weir_fail_memory("a wait");
    weir_stream_wait_t stream_wait = {0};
    if (cpu_wait) {
        const weir_op_handle_t handle = cpu_wait->trigger.handle;
        uint64_t *done = &weir_own_op_slot(handle)->done;
        cpu_wait->stream_wait = stream_wait =
            (weir_stream_wait_t){stream->gpu, done, weir_gpu_address(stream->gpu, done),
                                 handle.generation, can_all_finish};
        weir_batch_signal(&batch, handle, all_have_op_slots && has_all);
        status = launch_cpu_wait(stream, &batch, cpu_wait);
    }
    if (status != WEIR_OK) {
        if (starter)
            weir_stream_drop_trigger(&starter->trigger);
        return status;
    }
    weir_progress_unlock();
    status = weir_stream_wait_enqueue(&stream_wait, &stream->queue);
    weir_progress_lock();
    return status;
}

static weir_status_t enqueue_blocking_call(weir_request_t *request)
{
    if (!is_open(request))
        return WEIR_OK;
    weir_batch_t batch;
    weir_batch_init(&batch, request->stream->gpu, true);
    add_start(&batch, request);
    weir_batch_add_others(&batch, &request->stream->queue);
    const bool is_in_node = request->peer != WEIR_ANY_SOURCE &&
                            weir_peer_is_local(weir_comm_peer(request->comm, request->peer));
    return launch_start(&batch, request, weir_single_op_choose(&batch, &request->op, is_in_node));
}

static weir_status_t enqueue_waits(weir_stream_t *stream, const weir_wait_t *wait)
{
    for (weir_wait_cursor_t cursor = {0};;) {
        weir_batch_t batch;
        weir_batch_init(&batch, stream->gpu, true);
        add_awaited(&batch, stream, wait, &cursor);
        if (batch.launch.header.count == 0)
            return WEIR_OK;
        weir_batch_add_others(&batch, &stream->queue);
        WEIR_TRY(launch(stream, &batch, false));
    }
}

static weir_status_t enqueue_envelopes(weir_stream_t *stream, const weir_wait_t *wait)
{
    weir_await_op_slots(true, 1);
    cpu_wait_t *cpu_wait = add_cpu_wait(stream, wait, poll_envelopes);
    if (!cpu_wait)
        return weir_fail_memory("a wait");
    weir_batch_t batch;
    weir_batch_init(&batch, stream->gpu, true);
    weir_batch_add(&batch, &(weir_gpu_op_t){.handle = cpu_wait->trigger.handle}, &stream->queue,
                   WEIR_WORK_START | WEIR_WORK_AWAIT);
    weir_batch_add_others(&batch, &stream->queue);
    return launch_cpu_wait(stream, &batch, cpu_wait);
}

weir_status_t weir_gpu_stream_wait(weir_stream_t *stream, const weir_wait_t *wait)
{
    weir_copy_engine_withdraw(stream->gpu); /* now, so that this call's kernel lists them */
    bool any_open = false;
    bool all_have_op_slots = true;
    for (size_t i = 0; i < wait->count; i++) {
        any_open |= is_open(wait->requests[i]);
        all_have_op_slots &= is_open(wait->requests[i]) == has_open_op_slot(wait->requests[i]);
    }
    bool waits_in_stream = any_open && !weir_gpu_spins(stream->gpu);
    if (waits_in_stream)
        WEIR_TRY(enqueue_stream_wait(stream, wait, all_have_op_slots));
    if (wait->starts && !waits_in_stream)
        WEIR_TRY(enqueue_blocking_call(wait->requests[0]));
    else
        WEIR_TRY(enqueue_waits(stream, wait));
    bool needs_cpu_wait = (wait->envelopes && wait->count) || !all_have_op_slots;
    return needs_cpu_wait ? enqueue_envelopes(stream, wait) : WEIR_OK;
}
