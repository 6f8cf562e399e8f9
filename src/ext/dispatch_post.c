/* Turns a piece of work into Weir's messages, and puts it in its line. */
#include "ext/dispatcher.h"
#include "rma/window.h"

#include <stdlib.h>
#include <string.h>

size_t weir_ext_window_bytes(const weir_window_t *window, int rank)
{
    return window->rkeys[rank].bytes;
}

static void send_note(const weir_wr_t *work, weir_access_kind_t kind, size_t bytes, uint64_t value)
{
    weir_window_am_t am;
    memset(&am, 0, sizeof am); /* its padding travels too */
    am.offset = work->offset;
    am.bytes = bytes;
    am.value = value;
    am.kind = (uint8_t)kind;
    am.has_trigger = kind == WEIR_SIGNAL;
    weir_progress_lock();
    weir_child_send(&work->window->child, work->peer, &am, sizeof am);
    weir_peer_wake(weir_comm_peer(work->window->child.comm, work->peer));
    weir_progress_unlock();
}

static weir_status_t post_get(const weir_wr_t *work, void *buffer, size_t bytes,
                              weir_request_t **request)
{
    WEIR_TRY(weir_irecv(buffer, bytes, work->peer, weir_window_tag(work->window, WEIR_WINDOW_REPLY),
                        work->window->child.comm, WEIR_NOW, request));
    send_note(work, WEIR_GET, bytes, 0);
    return WEIR_OK;
}

/* An inline word is a flag that somebody polls, so it goes as a signal, which lands whole. */
static bool read_flag(const weir_wr_t *work, const void *buffer, uint64_t *value)
{
    uint32_t half = 0;
    if (!work->vector || (work->bytes != sizeof half && work->bytes != sizeof *value) ||
        work->offset % work->bytes)
        return false;
    if (work->bytes == sizeof half) {
        memcpy(&half, buffer, sizeof half);
        *value = half;
    } else {
        memcpy(value, buffer, sizeof *value);
    }
    return true;
}

/* The target serves notes in order, so its answer to an empty get says that the put has landed. */
static weir_status_t post_put(const weir_wr_t *work, const void *buffer, weir_stream_t *stream,
                              weir_request_t **requests)
{
    uint64_t value = 0;
    const bool is_flag = read_flag(work, buffer, &value);
    WEIR_TRY(weir_isend(buffer, is_flag ? 0 : work->bytes, work->peer,
                        weir_window_tag(work->window, WEIR_WINDOW_DATA), work->window->child.comm,
                        stream, &requests[0]));
    send_note(work, is_flag ? WEIR_SIGNAL : WEIR_PUT, work->bytes, value);
    return weir_child_check(&work->window->child, post_get(work, NULL, 0, &requests[1]));
}

/* Leaves `flag` as it is, unless the work is a flag in memory that the ranks of a node share. */
static weir_status_t find_mapped_flag(const weir_wr_t *work, weir_action_t *flag)
{
    weir_window_t *window = work->window;
    if (work->kind != WEIR_WR_PUT || !work->vector || !window->rkeys[work->peer].has_host_key ||
        !read_flag(work, weir_vector_buffer(work->vector), &flag->value))
        return WEIR_OK;
    weir_target_t *target = NULL;
    pthread_mutex_lock(&window->calls);
    const weir_status_t status = weir_window_reach(window, work->peer, &target);
    pthread_mutex_unlock(&window->calls);
    if (status == WEIR_OK && target->at) {
        flag->word = target->at + work->offset;
        flag->bytes = work->bytes;
    }
    return status;
}

static weir_status_t post_messages(weir_comm_t *comm, const weir_wr_t *work, weir_stream_t *stream,
                                   weir_request_t **requests)
{
    void *buffer = work->vector ? weir_vector_buffer(work->vector) : work->buffer;
    if (work->kind == WEIR_WR_SEND)
        return weir_isend(buffer, work->bytes, work->peer, WEIR_DISPATCH_TAG, comm, stream,
                          requests);
    if (work->kind == WEIR_WR_RECV)
        return weir_irecv(buffer, work->bytes, work->peer, WEIR_DISPATCH_TAG, comm, stream,
                          requests);
    return work->kind == WEIR_WR_PUT ? post_put(work, buffer, stream, requests)
                                     : post_get(work, buffer, work->bytes, requests);
}

/* The target itself keeps the notes of one window in order. */
static weir_cue_t put_to_follow(const weir_line_t *line, const weir_wr_t *work, bool is_mapped)
{
    const bool follows = work->kind == WEIR_WR_SEND || is_mapped ||
                         (work->kind == WEIR_WR_PUT && work->window != line->last_window);
    return (weir_cue_t){line->done, follows ? line->last_put : 0};
}

static void enlist(weir_dispatcher_t *dispatcher, weir_wr_t *work, weir_entry_t *entry)
{
    weir_line_t *line = weir_line_of(dispatcher, work);
    entry->number = ++line->posted;
    entry->vector = work->vector;
    work->vector = NULL;
    work->done = (weir_cue_t){line->done, entry->number};
    if (work->kind == WEIR_WR_PUT) {
        line->last_put = entry->number;
        line->last_window = entry->flag.word ? NULL : work->window;
    }
    if (entry->requests[0] && entry->requests[0]->op.gpu)
        line->last_by_kernel = entry->number;
    if (!line->unstarted)
        line->unstarted = entry;
    weir_list_append(&line->entries, &entry->link);
    if (!weir_link_is_listed(&line->link))
        weir_list_append(&dispatcher->busy_lines, &line->link);
    if (entry->go.word)
        weir_line_watch(dispatcher, line, entry->number);
    weir_line_advance(dispatcher, line);
}

/* The profile -------------------------------------------------------------------------------- */

/* Returns whether there was one. A request is counted when its last holder lets go. */
static bool count_last_post(weir_dispatcher_t *dispatcher, uint64_t nanoseconds)
{
    weir_request_t *request = dispatcher->uncounted_request;
    weir_sample_t flag = dispatcher->uncounted_flag;
    dispatcher->uncounted_request = NULL;
    dispatcher->uncounted_flag.operation = NULL;
    flag.nanoseconds = nanoseconds;
    if (flag.operation)
        weir_profile_count(&flag);
    if (request) {
        request->returned_at = request->called_at + nanoseconds;
        weir_request_release(request);
    }
    return request || flag.operation;
}

static void note_post(weir_dispatcher_t *dispatcher, const weir_wr_t *work,
                      const weir_entry_t *entry)
{
    count_last_post(dispatcher, 0);
    /* A flag has no message, or an empty one. */
    if (entry->requests[0] && entry->requests[0]->bytes == work->bytes) {
        dispatcher->uncounted_request = entry->requests[0];
        entry->requests[0]->profiled_call = entry->function;
        entry->requests[0]->holders++;
        return;
    }
    dispatcher->uncounted_flag =
        (weir_sample_t){entry->function, "Weir", WEIR_MEMORY_PAGEABLE, work->bytes, 0};
    weir_profile_count_traffic(dispatcher->comm->members[work->peer].world_rank, work->bytes);
}

void weir_dispatcher_count_call(weir_dispatcher_t *dispatcher, const char *function, uint64_t began)
{
    if (!began)
        return;
    weir_progress_lock();
    const bool has_posted = dispatcher && count_last_post(dispatcher, weir_now() - began);
    weir_progress_unlock();
    if (!has_posted)
        weir_profile_count_since(began, (weir_sample_t){.operation = function});
}

/* Posting ------------------------------------------------------------------------------------ */

/* From now on the entry answers for them, to the watchdog and to the profile. */
static void adopt_requests(weir_entry_t *entry)
{
    for (size_t i = 0; i < WEIR_COUNT_OF(entry->requests) && entry->requests[i]; i++) {
        weir_request_t *request = entry->requests[i];
        weir_request_mark_awaited(request, NULL);
        request->op.is_awaited_by_host = false;
        request->is_internal = true;
        request->profiled_call = NULL;
    }
}

weir_status_t weir_dispatcher_post(weir_dispatcher_t *dispatcher, const char *function,
                                   weir_wr_t *work, weir_stream_t *stream, weir_cue_t *go)
{
    weir_action_t flag = {.kind = WEIR_ACTION_STORE};
    WEIR_TRY(find_mapped_flag(work, &flag));
    weir_entry_t *entry = malloc(sizeof *entry);
    if (!entry)
        return weir_fail_memory("a request");
    *entry = (weir_entry_t){.function = function,
                            .kind = work->kind,
                            .bytes = work->bytes,
                            .window = work->window,
                            .flag = flag};
    entry->after = put_to_follow(weir_line_of(dispatcher, work), work, flag.word);
    const bool must_wait =
        !weir_cue_is_given(entry->after) || (work->vector && work->kind != WEIR_WR_RECV);
    entry->is_deferred = go || (stream == WEIR_NOW && must_wait);
    weir_status_t status = WEIR_OK;
    if (go) {
        weir_progress_lock();
        status = weir_cue_take(dispatcher, &entry->go);
        weir_progress_unlock();
        *go = entry->go;
    }
    if (status == WEIR_OK && !flag.word)
        status = post_messages(dispatcher->comm, work,
                               entry->is_deferred ? dispatcher->deferrer : stream, entry->requests);
    weir_progress_lock();
    adopt_requests(entry);
    if (entry->requests[0] || (flag.word && status == WEIR_OK)) {
        if (weir_profile_clock())
            note_post(dispatcher, work, entry);
        enlist(dispatcher, work, entry);
    } else {
        weir_cue_release(dispatcher, entry->go);
        free(entry);
    }
    weir_progress_unlock();
    return status;
}

weir_status_t weir_ext_post_for_kernel(weir_dispatcher_t *dispatcher, const char *function,
                                       weir_wr_t *work, weir_cue_t *go)
{
    const uint64_t began = weir_profile_clock();
    const weir_status_t status = weir_dispatcher_post(dispatcher, function, work, NULL, go);
    weir_dispatcher_count_call(dispatcher, function, began);
    return status;
}
