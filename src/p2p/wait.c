#include "p2p/wait.h"

#include "comm/timer.h"
#include "p2p/graph/graph.h"
#include "profile/nvtx.h"
#include "profile/profile.h"

#include <stdlib.h>

bool weir_wait_is_over(void *arg)
{
    weir_wait_t *wait = arg;
    while (wait->settled < wait->count && (!wait->requests[wait->settled] ||
                                           weir_request_is_settled(wait->requests[wait->settled])))
        wait->settled++;
    return wait->settled == wait->count;
}

bool weir_wait_peek(const weir_wait_t *wait, weir_wait_cursor_t *cursor,
                    bool (*counts)(const weir_request_t *request))
{
    for (int turn = 0; turn < 2; turn++, cursor->receives = !cursor->receives)
        for (size_t *next = &cursor->next[cursor->receives]; *next < wait->count; ++*next)
            if (counts(wait->requests[*next]) && wait->requests[*next]->sends != cursor->receives)
                return true;
    return false;
}

weir_request_t *weir_wait_take(const weir_wait_t *wait, weir_wait_cursor_t *cursor)
{
    weir_request_t *request = wait->requests[cursor->next[cursor->receives]++];
    cursor->receives = !cursor->receives;
    return request;
}

/* A WEIR_NOW caller may not call Weir again for long, so it waits until its sends are complete, not
 * just settled. */
static bool are_complete(void *arg)
{
    weir_wait_t *wait = arg;
    while (wait->settled < wait->count &&
           (!wait->requests[wait->settled] || wait->requests[wait->settled]->is_complete))
        wait->settled++;
    return wait->settled == wait->count;
}

static void fill_envelopes(const weir_wait_t *wait)
{
    static const weir_envelope_t empty = {.source = WEIR_ANY_SOURCE, .tag = WEIR_ANY_TAG};
    for (size_t i = 0; wait->envelopes && i < wait->count; i++)
        wait->envelopes[i] = wait->requests[i] ? wait->requests[i]->envelope : empty;
}

static void release_requests(const weir_wait_t *wait)
{
    for (size_t i = 0; i < wait->count; i++) {
        if (wait->requests[i])
            weir_request_release(wait->requests[i]);
        wait->requests[i] = NULL;
    }
}

weir_wait_t *weir_wait_copy(const weir_wait_t *wait, size_t bytes)
{
    weir_wait_t *copy = calloc(1, bytes + wait->count * sizeof(weir_request_t *));
    if (!copy)
        return NULL;
    *copy = *wait;
    copy->requests = (weir_request_t **)(void *)((char *)copy + bytes);
    for (size_t i = 0; i < wait->count; i++)
        if ((copy->requests[i] = wait->requests[i]))
            copy->requests[i]->holders++;
    return copy;
}

void weir_wait_finish_copy(weir_wait_t *wait)
{
    fill_envelopes(wait);
    release_requests(wait);
    free(wait);
}

static weir_status_t wait_now(const weir_wait_t *wait)
{
    weir_wait_t progress = *wait;
    uint64_t moved_at = 0;
    for (size_t i = 0; i < wait->count; i++)
        if (wait->requests[i] && !wait->requests[i]->is_complete)
            wait->requests[i]->waiter_moved_at = &moved_at; /* they complete before this returns */
    weir_progress_wait(are_complete, &progress);
    fill_envelopes(wait);
    for (size_t i = 0; i < wait->count; i++)
        if (wait->requests[i] && wait->requests[i]->envelope.status != WEIR_OK)
            return weir_request_raise(wait->requests[i]);
    return WEIR_OK;
}

/* Peers already know of these operations, and would wait for ever. */
static weir_status_t abort_if_failed(weir_status_t status, const weir_wait_t *wait)
{
    if (status == WEIR_OK)
        return status;
    weir_error_t error = {0};
    weir_error_keep(&error, status);
    for (size_t i = 0; i < wait->count; i++)
        if (wait->requests[i])
            weir_comm_fail(wait->requests[i]->comm, weir_error_raise(&error));
    return weir_error_raise(&error);
}

weir_status_t weir_wait_on(weir_stream_t *stream, const weir_wait_t *wait)
{
    for (size_t i = 0; i < wait->count; i++)
        if (wait->requests[i])
            weir_request_mark_awaited(wait->requests[i], stream);
    weir_status_t status = WEIR_OK;
    if (!stream)
        status = wait_now(wait);
    else
        status = abort_if_failed(stream->gpu ? weir_gpu_stream_wait(stream, wait)
                                             : weir_host_stream_wait(stream, wait),
                                 wait);
    release_requests(wait);
    return status;
}

weir_status_t weir_start_on_stream(weir_request_t *request)
{
    if (request->is_complete)
        return WEIR_OK;
    return abort_if_failed(request->stream->gpu ? weir_gpu_stream_start(request)
                                                : weir_host_stream_start(request),
                           &(weir_wait_t){.count = 1, .requests = &request});
}

/* The public calls ----------------------------------------------------------------------------- */

static weir_status_t check_entry(const char *function, weir_request_t *request, size_t index,
                                 const weir_stream_t *stream, bool is_capturing)
{
    if (request->is_listed_for_wait || !request->is_unawaited)
        return weir_fail(WEIR_ERR_ARGUMENT, "%s: requests[%zu] is listed twice or has been awaited",
                         function, index);
    if (request->is_captured != is_capturing)
        return weir_fail(WEIR_ERR_ARGUMENT, "%s: requests[%zu] was %s", function, index,
                         is_capturing ? "posted outside the capture, so a graph cannot await it"
                                      : "captured, so it can be awaited only in its capture");
    if (stream && request->stream && request->stream != stream)
        return weir_fail(WEIR_ERR_ARGUMENT,
                         "%s: requests[%zu] belongs to another stream; await it there%s", function,
                         index, is_capturing ? "" : " or with WEIR_NOW");
    request->is_listed_for_wait = true;
    return WEIR_OK;
}

static weir_status_t check_entries(const char *function, const weir_wait_t *wait,
                                   const weir_stream_t *stream, bool is_capturing)
{
    if (wait->count && !wait->requests)
        return weir_fail(WEIR_ERR_ARGUMENT, "%s: requests is NULL", function);
    weir_status_t status = WEIR_OK;
    size_t checked = 0;
    for (; checked < wait->count && status == WEIR_OK; checked++)
        if (wait->requests[checked])
            status = check_entry(function, wait->requests[checked], checked, stream, is_capturing);
    for (size_t i = 0; i < checked; i++)
        if (wait->requests[i])
            wait->requests[i]->is_listed_for_wait = false;
    return status;
}

weir_status_t weir_wait(size_t count, weir_request_t **requests, weir_stream_t *stream,
                        weir_envelope_t *envelopes)
{
    const uint64_t began = weir_profile_clock();
    WEIR_TRY(weir_check_not_finalized(__func__));
    WEIR_TRY(weir_stream_check_capturable(__func__, stream, &stream));
    uint64_t capture = 0;
    WEIR_TRY(weir_stream_get_capture(stream, &capture));
    WEIR_NVTX_RANGE("%s requests=%zu", __func__, count);
    weir_wait_t wait = {.count = count, .requests = requests, .envelopes = envelopes};
    weir_stream_begin_call(stream);
    weir_status_t status = check_entries(__func__, &wait, stream, capture);
    if (status == WEIR_OK)
        status =
            capture ? weir_graph_capture_wait(stream, capture, &wait) : weir_wait_on(stream, &wait);
    weir_stream_end_call(stream);
    if (!capture)
        weir_profile_count_since(began, (weir_sample_t){.operation = __func__});
    else if (began && status == WEIR_OK)
        weir_timer_count_replays(stream, __func__);
    return status;
}

weir_status_t weir_test(size_t count, weir_request_t **requests, int *done,
                        weir_envelope_t *envelopes)
{
    WEIR_REQUIRE_POINTER(done);
    const uint64_t began = weir_profile_clock();
    *done = 0;
    WEIR_TRY(weir_check_not_finalized(__func__));
    weir_wait_t wait = {.count = count, .requests = requests, .envelopes = envelopes};
    weir_progress_lock();
    weir_status_t status = check_entries(__func__, &wait, NULL, false);
    if (status == WEIR_OK) {
        weir_progress_poll();
        weir_progress_do_cuda_work();
        *done = are_complete(&wait);
    }
    if (*done)
        status = weir_wait_on(NULL, &wait);
    weir_progress_unlock();
    weir_profile_count_since(began, (weir_sample_t){.operation = __func__});
    return status;
}
