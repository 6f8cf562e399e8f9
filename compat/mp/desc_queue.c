/* Descriptor queues: lists of steps that the program builds itself. */
#include "library.h"

#include <stdlib.h>

typedef struct {
    step_t *steps;
    size_t count, room;
} queue_t;

static handles_t queues;

static weir_status_t allocate(mp_desc_queue_t *dq)
{
    REQUIRE(dq);
    void *handle = NULL;
    WEIR_TRY(handle_create(&queues, sizeof(queue_t), &handle, &(void *){0}));
    *dq = handle;
    return WEIR_OK;
}

int mp_desc_queue_alloc(mp_desc_queue_t *dq)
{
    return RESULT(allocate(dq));
}

static weir_status_t find_queue(const mp_desc_queue_t *dq, queue_t **queue)
{
    *queue = dq ? handle_find(&queues, *dq) : NULL;
    return *queue ? WEIR_OK : refuse("the queue has not been allocated, or has been freed");
}

int mp_desc_queue_free(mp_desc_queue_t *dq)
{
    queue_t *queue = NULL;
    const weir_status_t status = find_queue(dq, &queue);
    if (status == WEIR_OK) {
        free(queue->steps);
        handle_destroy(&queues, *dq);
        *dq = NULL;
    }
    return RESULT(status);
}

static weir_status_t append(const mp_desc_queue_t *dq, step_t step)
{
    queue_t *queue = NULL;
    WEIR_TRY(find_queue(dq, &queue));
    WEIR_TRY(make_room(&queue->steps, &queue->room, queue->count, sizeof step));
    queue->steps[queue->count++] = step;
    return WEIR_OK;
}

static weir_status_t append_request(const mp_desc_queue_t *dq, step_kind_t kind,
                                    const mp_request_t *req, bool receives)
{
    REQUIRE(req);
    request_t *request = NULL;
    WEIR_TRY(find_request(*req, &request));
    if (receives != (request->work.op.kind == WEIR_EXT_RECV))
        return refuse("the request is %s receive", receives ? "not a" : "a");
    return append(dq, (step_t){kind, .request = *req});
}

int mp_desc_queue_add_send(mp_desc_queue_t *dq, mp_request_t *req)
{
    return RESULT(append_request(dq, STEP_POST, req, false));
}

int mp_desc_queue_add_wait_send(mp_desc_queue_t *dq, mp_request_t *req)
{
    return RESULT(append_request(dq, STEP_AWAIT, req, false));
}

int mp_desc_queue_add_wait_recv(mp_desc_queue_t *dq, mp_request_t *req)
{
    return RESULT(append_request(dq, STEP_AWAIT, req, true));
}

static weir_status_t append_word(const mp_desc_queue_t *dq, weir_word_op_kind_t kind, uint32_t *ptr,
                                 uint32_t value, int compare)
{
    step_t step = {.kind = STEP_WORD};
    WEIR_TRY(word_op_create(kind, ptr, value, compare, &step.word));
    return append(dq, step);
}

int mp_desc_queue_add_wait_value32(mp_desc_queue_t *dq, uint32_t *ptr, uint32_t value, int flags)
{
    return RESULT(append_word(dq, WEIR_WORD_WAIT, ptr, value, flags));
}

int mp_desc_queue_add_write_value32(mp_desc_queue_t *dq, uint32_t *ptr, uint32_t value)
{
    return RESULT(append_word(dq, WEIR_WORD_STORE, ptr, value, WEIR_GEQ));
}

static weir_status_t post(const char *function, cudaStream_t stream, const mp_desc_queue_t *dq,
                          int flags)
{
    queue_t *queue = NULL;
    WEIR_TRY(find_queue(dq, &queue));
    if (flags)
        return refuse("flags is %d, not 0", flags);
    const size_t count = queue->count;
    queue->count = 0;
    return take_steps(function, count, queue->steps, &stream);
}

int mp_desc_queue_post_on_stream(cudaStream_t stream, mp_desc_queue_t *dq, int flags)
{
    return RESULT(post(__func__, stream, dq, flags));
}
