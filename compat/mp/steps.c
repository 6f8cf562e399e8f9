/* Posting and awaiting requests and words. Each call is a list of steps. */
#include "library.h"

#include <stdlib.h>

static bool has_request(const step_t *step)
{
    return step->kind != STEP_WORD;
}

request_t *request_of(const step_t *step)
{
    return has_request(step) ? handle_find(&mp_library.requests, step->request) : NULL;
}

static stage_t stage_after(const step_t *step, const request_t *request, bool is_on_gpu)
{
    if (step->kind == STEP_POST)
        return request->is_released_when_posted ? STAGE_RELEASED : STAGE_POSTED;
    return is_on_gpu ? STAGE_AWAITED_ON_GPU : STAGE_RELEASED;
}

static weir_status_t try_step(const step_t *step, request_t *request, bool is_on_gpu)
{
    const bool posts = step->kind == STEP_POST;
    if (posts && request->trial != STAGE_PREPARED)
        return refuse("a request has been posted already");
    if (posts && request->window)
        WEIR_TRY(find_window(&request->window, &request->work.op.window));
    if (!posts && request->trial == STAGE_PREPARED)
        return refuse("a request has been prepared, but not posted");
    if (request->trial == STAGE_RELEASED || (is_on_gpu && request->trial == STAGE_AWAITED_ON_GPU))
        return refuse("a request is awaited twice, or has MP_PUT_NOWAIT");
    request->trial = stage_after(step, request, is_on_gpu);
    return WEIR_OK;
}

weir_status_t check_steps(size_t count, const step_t *steps, bool is_on_gpu)
{
    WEIR_TRY(check_initialised());
    for (const step_t *step = steps; step < steps + count; step++) {
        request_t *request = NULL;
        if (!has_request(step))
            continue;
        WEIR_TRY(find_request(step->request, &request));
        request->trial = request->stage;
    }
    for (const step_t *step = steps; step < steps + count; step++)
        if (has_request(step))
            WEIR_TRY(try_step(step, request_of(step), is_on_gpu));
    return WEIR_OK;
}

weir_status_t pass_step(const step_t *step, bool is_on_gpu)
{
    request_t *request = request_of(step);
    if (!request || !request->work.op.done.word)
        return WEIR_OK;
    request->stage = stage_after(step, request, is_on_gpu);
    if (request->stage != STAGE_RELEASED)
        return WEIR_OK;
    const weir_threshold_t seen = request->seen;
    release_request(step->request);
    /* The program may now overwrite the kernel's descriptor. */
    return seen.word ? counter_await(seen) : WEIR_OK;
}

static weir_status_t take_step_now(const char *function, const step_t *step)
{
    if (step->kind == STEP_WORD)
        return word_op_run_now(function, step->word);
    work_t *work = &request_of(step)->work;
    return step->kind == STEP_POST ? queue_post(function, work, NULL, NULL) : queue_await(work);
}

/* Every request is awaited, even after a failure. */
static weir_status_t take_steps_now(const char *function, size_t count, const step_t *steps)
{
    weir_error_t error = {0};
    for (size_t i = 0; i < count; i++)
        if (error.status == WEIR_OK || steps[i].kind == STEP_AWAIT)
            weir_error_keep(&error, take_step_now(function, &steps[i]));
    return weir_error_raise(&error);
}

weir_status_t take_steps(const char *function, size_t count, const step_t *steps,
                         const cudaStream_t *stream)
{
    weir_stream_t *weir_stream = NULL;
    WEIR_TRY(check_steps(count, steps, stream != NULL));
    if (stream)
        WEIR_TRY(stream_for(*stream, &weir_stream));
    const uint64_t began = weir_profile_clock();
    weir_status_t status = stream ? enqueue_steps(function, count, steps, weir_stream)
                                  : take_steps_now(function, count, steps);
    weir_ext_count_call(function, began);
    /* After a failure, what has been posted stays so, and a wait holds only for what has ended. */
    for (const step_t *step = steps; step < steps + count; step++) {
        const request_t *request = request_of(step);
        if (request && (status == WEIR_OK || step->kind == STEP_POST ||
                        (!stream && weir_threshold_is_reached(request->work.op.done)))) {
            const weir_status_t passed = pass_step(step, stream != NULL);
            status = passed == WEIR_OK ? status : passed;
        }
    }
    return status;
}

weir_status_t step_requests(const char *function, unsigned what, size_t count,
                            const mp_request_t *req, const cudaStream_t *stream)
{
    if (count)
        REQUIRE(req);
    step_t *steps = calloc(2 * count + 1, sizeof *steps);
    if (!steps)
        return weir_fail_memory("a list of steps");
    size_t length = 0;
    for (size_t i = 0; (what & POSTS) && i < count; i++)
        steps[length++] = (step_t){STEP_POST, .request = req[i]};
    for (size_t i = 0; (what & AWAITS) && i < count; i++)
        steps[length++] = (step_t){STEP_AWAIT, .request = req[i]};
    const weir_status_t status = take_steps(function, length, steps, stream);
    free(steps);
    return status;
}

/* Waiting -------------------------------------------------------------------------------------- */

int mp_wait(mp_request_t *req)
{
    return RESULT(step_requests(__func__, AWAITS, 1, req, NULL));
}

int mp_wait_all(uint32_t count, mp_request_t *req)
{
    return RESULT(step_requests(__func__, AWAITS, count, req, NULL));
}

int mp_wait_on_stream(mp_request_t *req, cudaStream_t stream)
{
    return RESULT(step_requests(__func__, AWAITS, 1, req, &stream));
}

int mp_wait_all_on_stream(uint32_t count, mp_request_t *req, cudaStream_t stream)
{
    return RESULT(step_requests(__func__, AWAITS, count, req, &stream));
}

static weir_status_t count_complete(uint32_t count, const mp_request_t *req, int *complete)
{
    WEIR_TRY(check_initialised());
    if (count)
        REQUIRE(req);
    weir_ext_poll();
    for (uint32_t i = 0; i < count; i++) {
        request_t *request = NULL;
        WEIR_TRY(find_request(req[i], &request));
        *complete +=
            request->stage != STAGE_PREPARED && weir_threshold_is_reached(request->work.op.done);
    }
    return WEIR_OK;
}

int mp_progress_all(uint32_t count, mp_request_t *req)
{
    int complete = 0;
    return log_failure(__func__, count_complete(count, req, &complete)) ? -MP_FAILURE : complete;
}

static weir_status_t wait32(const char *function, uint32_t *ptr, uint32_t value, int flags,
                            const cudaStream_t *stream)
{
    step_t step = {.kind = STEP_WORD};
    WEIR_TRY(word_op_create(WEIR_WORD_WAIT, ptr, value, flags, &step.word));
    return take_steps(function, 1, &step, stream);
}

int mp_wait32(uint32_t *ptr, uint32_t value, int flags)
{
    return RESULT(wait32(__func__, ptr, value, flags, NULL));
}

int mp_wait32_on_stream(uint32_t *ptr, uint32_t value, int flags, cudaStream_t stream)
{
    return RESULT(wait32(__func__, ptr, value, flags, &stream));
}

/* Posting what has been prepared --------------------------------------------------------------- */

int mp_send_post_on_stream(mp_request_t *req, cudaStream_t stream)
{
    return RESULT(step_requests(__func__, POSTS | AWAITS, 1, req, &stream));
}

int mp_isend_post_on_stream(mp_request_t *req, cudaStream_t stream)
{
    return RESULT(step_requests(__func__, POSTS, 1, req, &stream));
}

int mp_iput_post_on_stream(mp_request_t *req, cudaStream_t stream)
{
    return RESULT(step_requests(__func__, POSTS, 1, req, &stream));
}

int mp_send_post_all_on_stream(uint32_t count, mp_request_t *req, cudaStream_t stream)
{
    return RESULT(step_requests(__func__, POSTS | AWAITS, count, req, &stream));
}

int mp_isend_post_all_on_stream(uint32_t count, mp_request_t *req, cudaStream_t stream)
{
    return RESULT(step_requests(__func__, POSTS, count, req, &stream));
}

int mp_iput_post_all_on_stream(uint32_t count, mp_request_t *req, cudaStream_t stream)
{
    return RESULT(step_requests(__func__, POSTS, count, req, &stream));
}
