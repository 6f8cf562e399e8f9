/* Steps that the user's kernel takes: the words that it stores and polls. */
#include "library.h"

#include <mp/descriptors.h>

static const char function[] = "get_descriptors";

static weir_status_t describe_word(gds_word32_t *desc, uint32_t *ptr, uint32_t value)
{
    REQUIRE(desc);
    WEIR_TRY(word_op_create(WEIR_WORD_WAIT, ptr, value, WEIR_GEQ, &(weir_word_op_t){0}));
    weir_stream_t *stream = NULL;
    uint64_t address = 0;
    WEIR_TRY(stream_for(NULL, &stream));
    WEIR_TRY(weir_ext_word_address(stream, ptr, &address));
    *desc = (gds_word32_t){(uint32_t *)(uintptr_t)address, value, weir_ext_wait_ctx()};
    return WEIR_OK;
}

int mp_describe_word(gds_word32_t *desc, uint32_t *ptr, uint32_t value)
{
    return log_failure(function, describe_word(desc, ptr, value));
}

static weir_status_t begin_step(step_kind_t kind, const void *desc, const mp_request_t *req,
                                step_t *step, request_t **request)
{
    REQUIRE(desc);
    REQUIRE(req);
    *step = (step_t){kind, .request = *req};
    WEIR_TRY(check_steps(1, step, true));
    return find_request(*req, request);
}

static mp_word64_t word_of(weir_threshold_t counter)
{
    return (mp_word64_t){counter.word, counter.value};
}

static weir_status_t describe_send(mp_send_desc_t *desc, const mp_request_t *req)
{
    step_t step;
    request_t *request = NULL;
    WEIR_TRY(begin_step(STEP_POST, desc, req, &step, &request));
    static const char send[] = "mp::device::mlx5::send";
    weir_threshold_t trigger;
    const uint64_t began = weir_profile_clock();
    const weir_status_t status = queue_post(send, &request->work, NULL, &trigger);
    weir_ext_count_call(send, began);
    WEIR_TRY(status);
    desc->go = word_of(trigger);
    return pass_step(&step, true);
}

int mp_describe_send(mp_send_desc_t *desc, mp_request_t *req)
{
    return log_failure(function, describe_send(desc, req));
}

static weir_status_t describe_wait(mp_wait_desc_t *desc, const mp_request_t *req)
{
    step_t step;
    request_t *request = NULL;
    WEIR_TRY(begin_step(STEP_AWAIT, desc, req, &step, &request));
    queue_hurry(queue_of(&request->work), request->work.op.done.value);
    WEIR_TRY(counter_take(&request->seen));
    *desc = (mp_wait_desc_t){word_of(request->work.op.done), word_of(request->seen),
                             weir_ext_wait_ctx()};
    return pass_step(&step, true);
}

int mp_describe_wait(mp_wait_desc_t *desc, mp_request_t *req)
{
    return log_failure(function, describe_wait(desc, req));
}
