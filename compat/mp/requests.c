/* The calls that make a request: they check it, and most go on to post it. */
#include "library.h"

#include <stdlib.h>

typedef struct {
    weir_ext_op_kind_t kind;
    const struct iovec *blocks;
    int block_count, peer;
    const mp_reg_t *reg;
    const mp_window_t *window;
    size_t offset;
    int flags;
} call_t;

weir_status_t find_request(mp_request_t handle, request_t **request)
{
    *request = handle_find(&mp_library.requests, handle);
    if (!*request)
        return refuse("a request is unknown: the CPU has awaited it already, it had MP_PUT_NOWAIT, "
                      "or no call has made it");
    return WEIR_OK;
}

bool mp_private_is_request(const void *handle)
{
    return handle_find(&mp_library.requests, handle);
}

void release_request(mp_request_t handle)
{
    request_t *request = handle_find(&mp_library.requests, handle);
    free(request->work.vector);
    handle_destroy(&mp_library.requests, handle);
}

static weir_status_t check_blocks(const call_t *call, size_t *bytes)
{
    if (call->block_count < 1 || !call->blocks)
        return refuse("the vector is NULL, or its %d blocks are too few", call->block_count);
    for (const struct iovec *block = call->blocks; block < call->blocks + call->block_count;
         block++) {
        if ((ptrdiff_t)block->iov_len < 0)
            return refuse("the size is %td", (ptrdiff_t)block->iov_len);
        if (!(call->flags & MP_PUT_INLINE))
            WEIR_TRY(check_registered(block, call->reg));
        *bytes += block->iov_len;
    }
    return WEIR_OK;
}

static weir_status_t check_target(const call_t *call, weir_ext_op_t *op)
{
    if (call->flags & ~(MP_PUT_INLINE | MP_PUT_NOWAIT))
        return refuse("flags is %d, not made of MP_PUT_INLINE and MP_PUT_NOWAIT", call->flags);
    WEIR_TRY(find_window(call->window, &op->window));
    const size_t room = weir_ext_window_bytes(op->window, call->peer);
    if (call->offset > room || op->bytes > room - call->offset)
        return refuse("%zu bytes at offset %zu lie outside the window of rank %d, which has %zu",
                      op->bytes, call->offset, call->peer, room);
    return WEIR_OK;
}

static weir_status_t prepare(const call_t *call, mp_request_t *req)
{
    work_t work = {.op = {.kind = call->kind, .peer = call->peer, .offset = call->offset}};
    const bool is_inline = call->flags & MP_PUT_INLINE;
    WEIR_TRY(check_initialised());
    REQUIRE(req);
    WEIR_TRY(check_peer(call->peer));
    WEIR_TRY(check_blocks(call, &work.op.bytes));
    if (call->kind == WEIR_EXT_PUT || call->kind == WEIR_EXT_GET)
        WEIR_TRY(check_target(call, &work.op));
    work.op.buffer = call->blocks[0].iov_base;
    if (call->block_count > 1 || is_inline)
        WEIR_TRY(vector_create(call->blocks, (size_t)call->block_count, is_inline, &work.vector));
    void *handle = NULL;
    void *object = NULL;
    const weir_status_t status =
        handle_create(&mp_library.requests, sizeof(request_t), &handle, &object);
    if (status != WEIR_OK) {
        free(work.vector);
        return status;
    }
    request_t *request = object;
    request->work = work;
    request->work.op.truncation = call->kind == WEIR_EXT_RECV ? &request->truncation : NULL;
    request->is_released_when_posted = call->flags & MP_PUT_NOWAIT;
    request->window = call->window ? *call->window : NULL;
    *req = handle;
    return WEIR_OK;
}

static weir_status_t post(const char *function, const call_t *call, unsigned what,
                          mp_request_t *req, const cudaStream_t *stream)
{
    WEIR_TRY(prepare(call, req));
    const weir_status_t status = step_requests(function, what, 1, req, stream);
    if (status != WEIR_OK && mp_private_is_request(*req))
        release_request(*req);
    return status;
}

/* These take the calls' parameters by name. A negative size stays negative as a ptrdiff_t. */
#define VECTOR(work_kind) (&(call_t){work_kind, v, nblocks, peer, reg, NULL, 0, 0})
#define BLOCK(buffer) (&(struct iovec){buffer, (size_t)size})
#define MESSAGE(work_kind) (&(call_t){work_kind, BLOCK(buf), 1, peer, reg, NULL, 0, 0})
#define PUT() (&(call_t){WEIR_EXT_PUT, BLOCK(src), 1, peer, src_reg, window, displ, flags})

int mp_isend(void *buf, int size, int peer, mp_reg_t *reg, mp_request_t *req)
{
    return RESULT(post(__func__, MESSAGE(WEIR_EXT_SEND), POSTS, req, NULL));
}

int mp_irecv(void *buf, int size, int peer, mp_reg_t *reg, mp_request_t *req)
{
    return RESULT(post(__func__, MESSAGE(WEIR_EXT_RECV), POSTS, req, NULL));
}

int mp_isendv(struct iovec *v, int nblocks, int peer, mp_reg_t *reg, mp_request_t *req)
{
    return RESULT(post(__func__, VECTOR(WEIR_EXT_SEND), POSTS, req, NULL));
}

int mp_irecvv(struct iovec *v, int nblocks, int peer, mp_reg_t *reg, mp_request_t *req)
{
    return RESULT(post(__func__, VECTOR(WEIR_EXT_RECV), POSTS, req, NULL));
}

int mp_send_on_stream(void *buf, int size, int peer, mp_reg_t *reg, mp_request_t *req,
                      cudaStream_t stream)
{
    return RESULT(post(__func__, MESSAGE(WEIR_EXT_SEND), POSTS | AWAITS, req, &stream));
}

int mp_isend_on_stream(void *buf, int size, int peer, mp_reg_t *reg, mp_request_t *req,
                       cudaStream_t stream)
{
    return RESULT(post(__func__, MESSAGE(WEIR_EXT_SEND), POSTS, req, &stream));
}

int mp_isendv_on_stream(struct iovec *v, int nblocks, int peer, mp_reg_t *reg, mp_request_t *req,
                        cudaStream_t stream)
{
    return RESULT(post(__func__, VECTOR(WEIR_EXT_SEND), POSTS, req, &stream));
}

int mp_send_prepare(void *buf, int size, int peer, mp_reg_t *reg, mp_request_t *req)
{
    return RESULT(prepare(MESSAGE(WEIR_EXT_SEND), req));
}

int mp_sendv_prepare(struct iovec *v, int nblocks, int peer, mp_reg_t *reg, mp_request_t *req)
{
    return RESULT(prepare(VECTOR(WEIR_EXT_SEND), req));
}

int mp_iput(void *src, int size, mp_reg_t *src_reg, int peer, size_t displ, mp_window_t *window,
            mp_request_t *req, int flags)
{
    return RESULT(post(__func__, PUT(), POSTS, req, NULL));
}

int mp_iput_on_stream(void *src, int size, mp_reg_t *src_reg, int peer, size_t displ,
                      mp_window_t *window, mp_request_t *req, int flags, cudaStream_t stream)
{
    return RESULT(post(__func__, PUT(), POSTS, req, &stream));
}

int mp_put_prepare(void *src, int size, mp_reg_t *src_reg, int peer, size_t displ,
                   mp_window_t *window, mp_request_t *req, int flags)
{
    return RESULT(prepare(PUT(), req));
}

int mp_iget(void *dst, int size, mp_reg_t *dst_reg, int peer, size_t displ, mp_window_t *window,
            mp_request_t *req)
{
    const call_t call = {WEIR_EXT_GET, BLOCK(dst), 1, peer, dst_reg, window, displ, 0};
    return RESULT(post(__func__, &call, POSTS, req, NULL));
}
