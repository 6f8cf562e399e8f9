/* The progress thread's part in dispatch.h: it starts what is set off, and counts what ends. */
#include "ext/dispatcher.h"

#include "gpu/kernel/block.h"
#include "gpu/op.h"
#include "p2p/exchange.h"

#include <stdlib.h>
#include <weir/detail/protocol.h>

typedef struct {
    weir_link_t link;
    weir_cue_t done;
    weir_error_t error;
} failure_t;

/* Cues --------------------------------------------------------------------------------------- */

/* Each cue has a higher value than all before it, so no word is ever reset. */
weir_status_t weir_cue_take(weir_dispatcher_t *dispatcher, weir_cue_t *cue)
{
    if (!dispatcher->free_count)
        return weir_fail(WEIR_ERR_LIMIT,
                         "streams and kernels have %d operations open; wait for some of them",
                         WEIR_MOST_CUES);
    const uint32_t slot = dispatcher->free_slots[--dispatcher->free_count];
    *cue = (weir_cue_t){dispatcher->slots[slot].words, ++dispatcher->last_cue};
    return WEIR_OK;
}

void weir_cue_release(weir_dispatcher_t *dispatcher, weir_cue_t cue)
{
    if (cue.word)
        dispatcher->free_slots[dispatcher->free_count++] =
            (uint32_t)((weir_cue_slot_t *)(void *)cue.word - dispatcher->slots);
}

/* Lines -------------------------------------------------------------------------------------- */

static weir_entry_t *entry_at(weir_link_t *link)
{
    return link ? weir_container_of(link, weir_entry_t, link) : NULL;
}

static bool start(weir_dispatcher_t *dispatcher, weir_entry_t *entry)
{
    weir_request_t *request = entry->requests[0];
    if (!entry->is_deferred)
        return true;
    const bool is_due = weir_cue_is_given(entry->go) && weir_cue_is_given(entry->after);
    if (!is_due && weir_comm_is_open(dispatcher->comm))
        return false;
    if (!request) {
        if (is_due)
            weir_word_set(entry->flag.word, entry->flag.bytes, entry->flag.value);
        return true;
    }
    if (entry->vector &&
        !weir_vector_advance(entry->vector, dispatcher->comm, request->bytes, false))
        return false;
    weir_op_slot_set_triggered(request->op.handle);
    weir_request_start(request);
    return true;
}

static void keep_failure(weir_dispatcher_t *dispatcher, weir_cue_t done,
                         const weir_request_t *request)
{
    failure_t *failure = calloc(1, sizeof *failure);
    if (!failure) {
        weir_progress_check(weir_request_raise(request));
        return;
    }
    failure->done = done;
    weir_error_keep(&failure->error, weir_request_raise(request));
    weir_list_append(&dispatcher->failures, &failure->link);
}

static bool finish_messages(weir_dispatcher_t *dispatcher, weir_entry_t *entry, weir_cue_t done)
{
    const weir_request_t *request = entry->requests[0];
    if (!request->is_complete || !weir_internal_msg_finish(&entry->requests[1]))
        return false;
    if (entry->kind == WEIR_WR_RECV && entry->vector &&
        !weir_vector_advance(entry->vector, dispatcher->comm, request->envelope.length, true))
        return false;
    if (request->envelope.status == WEIR_ERR_TRUNCATED)
        keep_failure(dispatcher, done, request);
    return weir_internal_msg_finish(&entry->requests[0]);
}

static bool finish(weir_dispatcher_t *dispatcher, weir_line_t *line, weir_entry_t *entry)
{
    const weir_cue_t done = {line->done, entry->number};
    if (entry->requests[0] && !finish_messages(dispatcher, entry, done))
        return false;
    weir_store(done.word, done.value);
    weir_word_wait_end(&entry->wait);
    weir_ext_vector_destroy(entry->vector);
    weir_cue_release(dispatcher, entry->go);
    weir_list_remove(&entry->link);
    free(entry);
    return true;
}

bool weir_line_advance(weir_dispatcher_t *dispatcher, weir_line_t *line)
{
    bool moved = false;
    for (; line->unstarted && start(dispatcher, line->unstarted); moved = true)
        line->unstarted = entry_at(weir_list_next(&line->entries, &line->unstarted->link));
    weir_list_for_each (link, &line->entries) {
        if (entry_at(link) == line->unstarted || !finish(dispatcher, line, entry_at(link)))
            return moved;
        moved = true;
    }
    weir_list_remove(&line->link);
    return moved;
}

void weir_line_watch(weir_dispatcher_t *dispatcher, weir_line_t *line, uint64_t number)
{
    line->watched = weir_max(line->watched, number);
    if (*line->done < number)
        weir_progress_set_busy_poll(&dispatcher->wants_busy_poll, true);
}

/* The task ----------------------------------------------------------------------------------- */

/* The kernel behind a gate checks the word again, and helps the pump while it waits. */
static bool tend_gate(weir_dispatcher_t *dispatcher, weir_gate_t *gate)
{
    const weir_action_t *watch = &gate->watch;
    if (!weir_cue_is_given(gate->triggered))
        return false;
    if (!weir_word_is(watch->word, watch->bytes, watch->compare, watch->value) &&
        weir_comm_is_open(dispatcher->comm) && !weir_internal_stream_is_stuck(gate->gpu)) {
        weir_word_wait_begin(&gate->wait, watch->word);
        return false;
    }
    weir_word_wait_end(&gate->wait);
    weir_store(gate->triggered.word + 1, gate->triggered.value);
    weir_cue_release(dispatcher, gate->triggered);
    weir_list_remove(&gate->link);
    free(gate);
    return true;
}

static bool poll_dispatcher(weir_progress_cb_t *cb)
{
    weir_dispatcher_t *dispatcher = weir_container_of(cb, weir_dispatcher_t, cb);
    bool moved = false;
    bool is_watched = false;
    weir_list_for_each (link, &dispatcher->busy_lines) {
        weir_line_t *line = weir_container_of(link, weir_line_t, link);
        moved |= weir_line_advance(dispatcher, line);
        is_watched |= *line->done < line->watched;
    }
    weir_list_for_each (link, &dispatcher->gates)
        moved |= tend_gate(dispatcher, weir_container_of(link, weir_gate_t, link));
    weir_progress_set_busy_poll(&dispatcher->wants_busy_poll,
                                is_watched || !weir_list_is_empty(&dispatcher->gates));
    return moved;
}

/* Waiting ------------------------------------------------------------------------------------ */

static bool is_given(void *cue)
{
    return weir_cue_is_given(*(const weir_cue_t *)cue);
}

static void await_line(const weir_line_t *line, uint64_t number)
{
    weir_list_for_each (link, &line->entries) {
        weir_entry_t *entry = entry_at(link);
        if (entry->number > number)
            break;
        if (entry->requests[0])
            entry->requests[0]->op.is_awaited_by_host = true;
        weir_word_wait_begin(&entry->wait, line->done);
    }
    weir_progress_wait(is_given, &(weir_cue_t){line->done, number});
}

void weir_ext_finish_accesses(weir_dispatcher_t *dispatcher, const weir_window_t *window)
{
    weir_progress_lock();
    for (int peer = 0; peer < dispatcher->comm->size; peer++) {
        const weir_line_t *line =
            weir_line_of(dispatcher, &(weir_wr_t){.kind = WEIR_WR_PUT, .peer = peer});
        uint64_t last = 0;
        weir_list_for_each (link, &line->entries)
            if (entry_at(link)->window == window)
                last = entry_at(link)->number;
        await_line(line, last);
    }
    weir_progress_unlock();
}

weir_status_t weir_dispatcher_await(weir_dispatcher_t *dispatcher, const weir_wr_t *work)
{
    const weir_cue_t done = work->done;
    await_line(weir_line_of(dispatcher, work), done.value);
    weir_list_for_each (link, &dispatcher->failures) {
        failure_t *failure = weir_container_of(link, failure_t, link);
        if (failure->done.word != done.word || failure->done.value != done.value)
            continue;
        const weir_status_t status = weir_error_raise(&failure->error);
        weir_list_remove(link);
        free(failure);
        return status;
    }
    return weir_error_raise(&dispatcher->comm->failure);
}

weir_status_t weir_ext_await_in_kernel(weir_dispatcher_t *dispatcher, const weir_wr_t *work,
                                       weir_cue_t *seen)
{
    weir_progress_lock();
    weir_line_watch(dispatcher, weir_line_of(dispatcher, work), work->done.value);
    const weir_status_t status = weir_cue_take(dispatcher, seen);
    weir_progress_unlock();
    return status;
}

weir_status_t weir_ext_await_kernel(weir_dispatcher_t *dispatcher, weir_cue_t seen)
{
    weir_progress_lock();
    const weir_status_t status = weir_word_await(
        (weir_action_t){.word = seen.word, .bytes = sizeof *seen.word, .value = seen.value});
    weir_cue_release(dispatcher, seen);
    weir_progress_unlock();
    return status;
}

/* Beginning and end -------------------------------------------------------------------------- */

/* A host stream's request is matched at the call and started by a worker. This one has no worker,
 * so the hold that was meant for it is dropped. */
static weir_status_t drop_start(weir_queue_t *queue, void (*fn)(void *), void *request)
{
    (void)queue;
    (void)fn;
    weir_progress_lock();
    weir_request_release(request);
    weir_progress_unlock();
    return WEIR_OK;
}

weir_status_t weir_dispatch_area_create(size_t bytes, weir_gpu_t *gpu, weir_host_area_t *area)
{
    WEIR_TRY(weir_host_area_create(bytes, weir_device_of(gpu), area));
    weir_host_area_seal(area);
    if (area->address == (uintptr_t)area->at)
        return WEIR_OK;
    weir_host_area_close(area);
    return weir_fail(WEIR_ERR_UNSUPPORTED, "this GPU sees host memory at other addresses");
}

static weir_status_t lay_out(weir_dispatcher_t *dispatcher, weir_gpu_t *gpu)
{
    static const weir_queue_ops_t deferring = {.call = drop_start};
    const size_t lines = 2 * (size_t)dispatcher->comm->size;
    dispatcher->lines = calloc(lines, sizeof *dispatcher->lines);
    dispatcher->deferrer = malloc(sizeof *dispatcher->deferrer);
    if (!dispatcher->lines || !dispatcher->deferrer)
        return weir_fail_memory("a dispatcher");
    *dispatcher->deferrer =
        (weir_stream_t){.queue.ops = &deferring, .calls = PTHREAD_MUTEX_INITIALIZER, .holders = 1};
    weir_host_area_t *area = &dispatcher->area;
    WEIR_TRY(
        weir_dispatch_area_create((WEIR_MOST_CUES + lines) * sizeof(weir_cue_slot_t), gpu, area));
    dispatcher->slots = (weir_cue_slot_t *)(void *)area->at;
    for (uint32_t slot = 0; slot < WEIR_MOST_CUES; slot++)
        dispatcher->free_slots[dispatcher->free_count++] = slot;
    for (size_t i = 0; i < lines; i++)
        dispatcher->lines[i].done = dispatcher->slots[WEIR_MOST_CUES + i].words;
    return gpu ? weir_dispatch_page(gpu, &(weir_dispatch_page_t *){0}) : WEIR_OK;
}

weir_status_t weir_ext_dispatcher_create(weir_comm_t *comm, const weir_stream_t *stream,
                                         weir_dispatcher_t **dispatcher)
{
    weir_dispatcher_t *made = calloc(1, sizeof *made);
    if (!made)
        return weir_fail_memory("a dispatcher");
    made->comm = comm;
    made->cb.poll = poll_dispatcher;
    const weir_status_t status = lay_out(made, stream ? stream->gpu : NULL);
    if (status != WEIR_OK) {
        weir_host_area_close(&made->area);
        free(made->deferrer);
        free(made->lines);
        free(made);
        return status;
    }
    weir_progress_lock();
    weir_progress_cb_add_passive(&made->cb);
    weir_stalls_attach(made);
    weir_progress_unlock();
    *dispatcher = made;
    return WEIR_OK;
}

/* Once the GPU is idle, work that has not been set off never will be. */
static bool has_sent_all(void *arg)
{
    weir_dispatcher_t *dispatcher = arg;
    bool is_sending = false;
    weir_list_for_each (link, &dispatcher->busy_lines) {
        const weir_line_t *line = weir_container_of(link, weir_line_t, link);
        weir_entry_t *first = entry_at(weir_list_first(&line->entries));
        if (first->kind == WEIR_WR_RECV)
            continue;
        is_sending = true;
        weir_word_wait_begin(&first->wait, line->done);
        if (line->unstarted && !weir_cue_is_given(line->unstarted->go))
            weir_comm_fail(dispatcher->comm,
                           weir_fail(WEIR_ERR_STATE, "no kernel has set off a send to rank %d",
                                     (int)((line - dispatcher->lines) / 2)));
    }
    return !is_sending;
}

static bool is_idle(void *arg)
{
    const weir_dispatcher_t *dispatcher = arg;
    return weir_list_is_empty(&dispatcher->busy_lines) && weir_list_is_empty(&dispatcher->gates);
}

void weir_ext_dispatcher_destroy(weir_dispatcher_t *dispatcher)
{
    weir_gpu_sync_all();
    weir_ext_await(has_sent_all, dispatcher);
    weir_comm_agree(dispatcher->comm->paired, WEIR_OK);
    weir_progress_lock();
    weir_list_for_each (line, &dispatcher->busy_lines)
        weir_list_for_each (link, &weir_container_of(line, weir_line_t, link)->entries)
            if (entry_at(link)->kind == WEIR_WR_RECV)
                weir_request_cancel(entry_at(link)->requests[0]);
    weir_progress_wait(is_idle, dispatcher);
    weir_stalls_detach();
    weir_list_remove(&dispatcher->cb.link);
    weir_progress_set_busy_poll(&dispatcher->wants_busy_poll, false);
    weir_stream_release(dispatcher->deferrer);
    weir_progress_unlock();
    weir_list_for_each (link, &dispatcher->failures)
        free(weir_container_of(link, failure_t, link));
    weir_host_area_close(&dispatcher->area);
    free(dispatcher->lines);
    free(dispatcher);
}
