/*
 * Takes a list of actions, at once or on a stream. On a stream, neighbouring stores and waits share
 * a kernel. Work on host memory is set off by a store and moved by the CPU; work on GPU memory is
 * moved by the stream's own kernels, as any message of Weir's.
 */
#include "ext/dispatcher.h"
#include "gpu/kernel/block.h"
#include "gpu/occupancy.h"
#include "mem/classify.h"
#include "p2p/wait.h"
#include "rma/window.h"

#include <stdlib.h>
#include <unistd.h>
#include <weir/detail/protocol.h>

typedef struct {
    weir_dispatcher_t *dispatcher;
    const char *function;
    weir_stream_t *stream;
    weir_dispatch_page_t *page;
    bool spins;
    /* What is still to be enqueued, in this order. */
    size_t request_count;
    weir_request_t *requests[WEIR_MOST_WORKS];
    weir_window_launch_t launch;
    bool ends_with_cue;
} script_t;

weir_status_t weir_ext_stream_wrap(struct CUstream_st *cuda, weir_stream_t **stream)
{
    return weir_stream_from_cuda(cuda, stream);
}

/* At once ------------------------------------------------------------------------------------ */

static weir_status_t act_now(weir_dispatcher_t *dispatcher, const char *function,
                             const weir_action_t *action)
{
    if (action->kind == WEIR_ACTION_POST)
        return weir_dispatcher_post(dispatcher, function, action->work, WEIR_NOW, NULL);
    weir_memory_t memory;
    WEIR_TRY(weir_buffer_check(function, "the word", action->word, action->bytes, &memory));
    if (memory.kind == WEIR_MEMORY_DEVICE)
        return weir_fail(WEIR_ERR_ARGUMENT,
                         "the word is in GPU memory, which only a stream reaches");
    if (action->kind == WEIR_ACTION_STORE) {
        if (action->bytes == 1)
            __atomic_store_n((uint8_t *)action->word, (uint8_t)action->value, __ATOMIC_RELEASE);
        else
            weir_word_set(action->word, action->bytes, action->value);
        return WEIR_OK;
    }
    weir_progress_lock();
    const weir_status_t status = action->kind == WEIR_ACTION_AWAIT
                                     ? weir_dispatcher_await(dispatcher, action->work)
                                     : weir_word_await(*action);
    weir_progress_unlock();
    return status;
}

static weir_status_t act_all_now(weir_dispatcher_t *dispatcher, const char *function, size_t count,
                                 const weir_action_t *actions)
{
    weir_error_t error = {0};
    for (size_t i = 0; i < count; i++)
        if (error.status == WEIR_OK || actions[i].kind == WEIR_ACTION_AWAIT)
            weir_error_keep(&error, act_now(dispatcher, function, &actions[i]));
    return weir_error_raise(&error);
}

/* Words that kernels reach ------------------------------------------------------------------- */

weir_status_t weir_ext_word_address(const weir_stream_t *stream, void *word, uint64_t *address)
{
    weir_memory_t memory;
    WEIR_TRY(weir_buffer_check("a stream or kernel", "the word", word, 1, &memory));
    *address = memory.address;
    if (weir_device_reaches(stream->gpu->device, &memory))
        return WEIR_OK;
    if (!weir_cpu_reaches(&memory))
        return weir_fail(WEIR_ERR_ARGUMENT, "the word is in the memory of another GPU");
    const size_t page = (size_t)getpagesize();
    const size_t offset = (uintptr_t)word % page;
    weir_device_t *device = stream->gpu->device;
    WEIR_TRY(weir_mem_pin(device, (char *)word - offset, page, address));
    *address += offset;
    return WEIR_OK;
}

/* Enqueuing ---------------------------------------------------------------------------------- */

static weir_status_t flush_requests(script_t *script)
{
    if (!script->request_count)
        return WEIR_OK;
    weir_stream_begin_call(script->stream);
    const weir_status_t status =
        weir_gpu_stream_wait(script->stream, &(weir_wait_t){.count = script->request_count,
                                                            .requests = script->requests});
    while (script->request_count)
        weir_request_release(script->requests[--script->request_count]);
    weir_stream_end_call(script->stream);
    return status;
}

static weir_status_t flush(script_t *script)
{
    weir_window_launch_t *launch = &script->launch;
    weir_queue_t *queue = &script->stream->queue;
    WEIR_TRY(flush_requests(script));
    if (!launch->count)
        return WEIR_OK;
    /* A write costs the CPU a third of a launch. A wait needs its kernel, which helps the pump. */
    const weir_status_t status =
        launch->count == 1 && script->ends_with_cue
            ? queue->ops->write_word(queue, launch->ops[0].to, launch->ops[0].from)
            : weir_rma_launch(script->stream->gpu, queue, launch, 1);
    launch->count = 0;
    return status;
}

static weir_status_t add_op(script_t *script, weir_rma_op_t op)
{
    if (script->launch.count == WEIR_MOST_RMA_OPS)
        WEIR_TRY(flush(script));
    script->launch.ops[script->launch.count++] = op;
    script->ends_with_cue = false;
    return WEIR_OK;
}

static weir_status_t add_cue(script_t *script, weir_cue_t cue)
{
    WEIR_TRY(add_op(script, (weir_rma_op_t){.to = (uintptr_t)cue.word,
                                            .from = cue.value,
                                            .bytes = sizeof *cue.word,
                                            .kind = WEIR_SIGNAL}));
    script->ends_with_cue = true;
    return WEIR_OK;
}

static weir_status_t add_gate(script_t *script, const weir_action_t *watch)
{
    weir_dispatcher_t *dispatcher = script->dispatcher;
    weir_queue_t *queue = &script->stream->queue;
    weir_gate_t *gate = malloc(sizeof *gate);
    if (!gate)
        return weir_fail_memory("a wait");
    weir_cue_t triggered = {0};
    weir_progress_lock();
    const weir_status_t status = weir_cue_take(dispatcher, &triggered);
    if (status == WEIR_OK) {
        *gate = (weir_gate_t){.triggered = triggered, .watch = *watch, .gpu = script->stream->gpu};
        weir_list_append(&dispatcher->gates, &gate->link);
        weir_progress_set_busy_poll(&dispatcher->wants_busy_poll, true);
    } else {
        free(gate);
    }
    weir_progress_unlock();
    WEIR_TRY(status);
    WEIR_TRY(add_cue(script, triggered));
    WEIR_TRY(flush(script));
    return queue->ops->wait_word(queue, (uintptr_t)(triggered.word + 1), triggered.value);
}

static weir_status_t add_watch(script_t *script, const weir_action_t *watch, uint64_t address)
{
    weir_memory_t memory = {.kind = WEIR_MEMORY_DEVICE};
    if (script->dispatcher && !script->spins)
        WEIR_TRY(
            weir_buffer_check(script->function, "the word", watch->word, watch->bytes, &memory));
    if (weir_cpu_reaches(&memory))
        WEIR_TRY(add_gate(script, watch));
    return add_op(script, (weir_rma_op_t){.to = address,
                                          .from = watch->value,
                                          .bytes = watch->bytes,
                                          .detail = (uint32_t)(uintptr_t)watch->word,
                                          .kind = WEIR_WAIT,
                                          .compare = (uint8_t)watch->compare});
}

static weir_status_t add_word(script_t *script, const weir_action_t *action)
{
    weir_rma_op_t op = {.from = action->value, .bytes = action->bytes, .kind = WEIR_SIGNAL};
    WEIR_TRY(weir_ext_word_address(script->stream, action->word, &op.to));
    if (action->kind == WEIR_ACTION_WATCH)
        return add_watch(script, action, op.to);
    if (action->bytes == 1) {
        op.from = (uintptr_t)&script->page->bytes[action->value];
        op.kind = WEIR_PUT;
    }
    return add_op(script, op);
}

/* Work --------------------------------------------------------------------------------------- */

/* Takes the entries after *passed that the stream's kernels can finish, as far as they fit. Raises
 * *by_cpu to the last of the others. */
static void gather_requests(script_t *script, const weir_line_t *line, uint64_t number,
                            uint64_t *passed, uint64_t *by_cpu)
{
    weir_list_for_each (link, &line->entries) {
        weir_entry_t *entry = weir_container_of(link, weir_entry_t, link);
        weir_request_t *request = entry->requests[0];
        if (entry->number <= *passed)
            continue;
        if (entry->number > number)
            break;
        if (script->request_count == WEIR_COUNT_OF(script->requests))
            return;
        *passed = entry->number;
        if (!request || request->op.gpu != script->stream->gpu || entry->requests[1] ||
            entry->is_deferred) {
            *by_cpu = entry->number;
        } else {
            /* These kernels leave no pulse. A send on a stream knows when it is reached. */
            request->is_internal = !request->stream;
            if (request->is_internal)
                weir_word_wait_begin(&entry->wait, line->done);
            request->holders++;
            script->requests[script->request_count++] = request;
        }
    }
    *passed = number;
}

static weir_status_t add_await(script_t *script, weir_line_t *line, uint64_t number)
{
    weir_stream_t *stream = script->stream;
    const bool has_awaited = line->awaited_on == stream && !stream->queue.is_per_thread;
    uint64_t passed = weir_max(weir_load_acquire(line->done), has_awaited ? line->awaited : 0);
    if (passed >= number)
        return WEIR_OK;
    uint64_t by_cpu = line->last_by_kernel > passed ? 0 : number;
    /* Requests are enqueued ahead of the touches, so they may not join an earlier action's. */
    while (line->last_by_kernel > passed && passed < number) {
        if (script->launch.count || script->request_count == WEIR_COUNT_OF(script->requests))
            WEIR_TRY(flush(script));
        weir_progress_lock();
        gather_requests(script, line, number, &passed, &by_cpu);
        weir_progress_unlock();
    }
    by_cpu = passed < number ? number : by_cpu;
    line->awaited_on = stream;
    line->awaited = number;
    weir_progress_lock();
    weir_line_watch(script->dispatcher, line, number);
    weir_progress_unlock();
    const weir_action_t watch = {.word = line->done, .bytes = sizeof *line->done, .value = by_cpu};
    return by_cpu ? add_watch(script, &watch, (uintptr_t)line->done) : WEIR_OK;
}

static weir_status_t add_post(script_t *script, weir_wr_t *work)
{
    weir_dispatcher_t *dispatcher = script->dispatcher;
    weir_memory_t memory = {.kind = WEIR_MEMORY_PAGEABLE};
    if (work->kind == WEIR_WR_SEND && !work->vector)
        WEIR_TRY(weir_buffer_check(script->function, "buf", work->buffer, work->bytes, &memory));
    if (weir_cpu_reaches(&memory)) {
        weir_cue_t go;
        WEIR_TRY(weir_dispatcher_post(dispatcher, script->function, work, NULL, &go));
        return add_cue(script, go);
    }
    weir_line_t *line = weir_line_of(dispatcher, work);
    WEIR_TRY(add_await(script, line, line->last_put));
    WEIR_TRY(flush(script));
    return weir_dispatcher_post(dispatcher, script->function, work, script->stream, NULL);
}

static weir_status_t add(script_t *script, const weir_action_t *action)
{
    if (action->kind == WEIR_ACTION_POST)
        return add_post(script, action->work);
    if (action->kind == WEIR_ACTION_AWAIT)
        return add_await(script, weir_line_of(script->dispatcher, action->work),
                         action->work->done.value);
    return add_word(script, action);
}

static weir_status_t open_script(script_t *script)
{
    weir_gpu_t *gpu = script->stream->gpu;
    WEIR_TRY(weir_dispatch_page(gpu, &script->page));
    script->launch.wait_ctx =
        weir_gpu_wait_ctx(gpu, (weir_spin_words_t){(uintptr_t)&script->page->aborted, 1,
                                                   (uintptr_t)&script->page->heartbeat});
    weir_progress_lock();
    script->spins = weir_gpu_spins(gpu);
    const weir_status_t status = weir_dispatch_failure();
    weir_progress_unlock();
    return status;
}

/* What was posted before a failure is still set off, since peers count on it. */
static weir_status_t act_on_stream(script_t *script, size_t count, const weir_action_t *actions)
{
    WEIR_TRY(open_script(script));
    weir_error_t error = {0};
    for (size_t i = 0; i < count && error.status == WEIR_OK; i++)
        weir_error_keep(&error, add(script, &actions[i]));
    weir_error_keep(&error, flush(script));
    return weir_error_raise(&error);
}

weir_status_t weir_ext_act(weir_dispatcher_t *dispatcher, const char *function, size_t count,
                           const weir_action_t *actions, weir_stream_t *stream)
{
    const uint64_t began = weir_profile_clock();
    WEIR_TRY(weir_stream_check(function, stream, &stream));
    const weir_status_t status =
        stream ? act_on_stream(
                     &(script_t){.dispatcher = dispatcher, .function = function, .stream = stream},
                     count, actions)
               : act_all_now(dispatcher, function, count, actions);
    weir_dispatcher_count_call(dispatcher, function, began);
    return status;
}
