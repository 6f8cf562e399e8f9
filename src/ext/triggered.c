/* Triggered operations, made of Weir's messages and a window's active messages. */
#include "ext/ext.h"
#include "gpu/kernel/block.h"
#include "p2p/post.h"
#include "p2p/wait.h"
#include "rma/window.h"

#include <weir/detail/protocol.h>

enum { MESSAGE_TAG, COPY_TAG };

_Static_assert((int)WEIR_EXT_MOST_CLAIMS == (int)WEIR_MOST_WORKS, "they fill one launch");

/* The profile ---------------------------------------------------------------------------------- */

/* This thread's last operation. It gets the time of its call, so it is counted when that ends. */
static _Thread_local struct {
    weir_request_t *request;
    weir_sample_t word;
} uncounted;

/* Returns whether there was one. The profile counts a request when its last holder lets go. */
static bool count_last_op(uint64_t nanoseconds)
{
    const bool has_op = uncounted.request || uncounted.word.operation;
    uncounted.word.nanoseconds = nanoseconds;
    if (uncounted.word.operation)
        weir_profile_count(&uncounted.word);
    if (uncounted.request) {
        uncounted.request->returned_at = uncounted.request->called_at + nanoseconds;
        weir_request_release(uncounted.request);
    }
    uncounted.request = NULL;
    uncounted.word.operation = NULL;
    return has_op;
}

static void profile_op(const weir_ext_op_t *op)
{
    weir_progress_lock();
    count_last_op(0);
    if (op->kind == WEIR_EXT_SIGNAL || op->kind == WEIR_EXT_STORE) {
        uncounted.word = (weir_sample_t){op->function, "Weir", WEIR_MEMORY_PAGEABLE, op->bytes, 0};
        weir_profile_count_traffic(op->comm->members[op->peer].world_rank, op->bytes);
    } else {
        uncounted.request = op->requests[0];
        uncounted.request->profiled_call = op->function;
        uncounted.request->holders++;
    }
    weir_progress_unlock();
}

void weir_ext_count_call(const char *function, uint64_t began)
{
    if (!began)
        return;
    weir_progress_lock();
    const bool has_op = count_last_op(weir_now() - began);
    weir_progress_unlock();
    if (!has_op)
        weir_profile_count_since(began, (weir_sample_t){.operation = function});
}

/* Posting -------------------------------------------------------------------------------------- */

/* The watchdog leaves the request out, as it times the waits for the operation instead. */
static weir_status_t post_message(const weir_ext_op_t *op, weir_call_t call)
{
    weir_memory_t memory;
    weir_request_t *request = NULL;
    call.peer = op->peer;
    WEIR_TRY(weir_buffer_check(op->function, "buf", call.buffer, call.bytes, &memory));
    WEIR_TRY(weir_call_prepare(&call, &memory, &request));
    weir_stream_begin_call(call.stream);
    const weir_status_t status = weir_call_post(&call, request);
    if (status == WEIR_OK) {
        weir_request_mark_awaited(request, NULL);
        request->op.is_awaited_by_host = false;
        request->is_internal = true;
    }
    weir_stream_end_call(call.stream);
    return status;
}

/* Posts the origin's message, and has the target post the one that matches it. */
static weir_status_t post_access(const weir_ext_op_t *op, weir_call_t call, weir_window_am_t am)
{
    call.comm = op->window->child.comm;
    call.tag = weir_window_tag(op->window, call.sends ? WEIR_WINDOW_DATA : WEIR_WINDOW_REPLY);
    WEIR_TRY(post_message(op, call));
    weir_progress_lock();
    weir_window_tell(op->window, op->peer, am);
    weir_progress_unlock();
    return WEIR_OK;
}

static weir_status_t post_requests(weir_ext_op_t *op, weir_stream_t *stream)
{
    const bool is_signal = op->kind == WEIR_EXT_SIGNAL;
    const weir_call_t call = {.sends = op->kind != WEIR_EXT_RECV && op->kind != WEIR_EXT_GET,
                              .buffer = op->buffer,
                              .bytes = is_signal ? 0 : op->bytes,
                              .tag = MESSAGE_TAG,
                              .comm = op->comm,
                              .stream = stream,
                              .request = &op->requests[0],
                              .is_deferred = op->is_deferred};
    if (op->kind == WEIR_EXT_SEND || op->kind == WEIR_EXT_RECV)
        return post_message(op, call);
    weir_window_am_t am = {op->offset, op->bytes, op->value, WEIR_GET, .has_trigger = is_signal};
    if (op->kind == WEIR_EXT_GET)
        return post_access(op, call, am);
    am.kind = is_signal ? WEIR_SIGNAL : WEIR_PUT;
    WEIR_TRY(post_access(op, call, am));
    /* The target serves accesses in order, so its reply to an empty get says that this landed. */
    return weir_child_check(&op->window->child,
                            post_access(op, (weir_call_t){.request = &op->requests[1]},
                                        (weir_window_am_t){.kind = WEIR_GET}));
}

static bool is_triggered(const weir_ext_op_t *op)
{
    return weir_threshold_is_reached(op->triggers[0]) && weir_threshold_is_reached(op->triggers[1]);
}

weir_status_t weir_ext_op_post(weir_ext_op_t *op, weir_stream_t *stream)
{
    WEIR_TRY(weir_check_not_finalized(op->function));
    const bool is_store = op->kind == WEIR_EXT_STORE;
    op->is_deferred =
        !stream && (!is_triggered(op) || is_store || (op->pack && op->kind != WEIR_EXT_RECV));
    const weir_status_t status = is_store ? WEIR_OK : post_requests(op, stream);
    op->is_posted = is_store || op->requests[0];
    op->uses_gpu = op->requests[0] && op->requests[0]->op.gpu;
    if (op->is_posted && weir_profile_clock())
        profile_op(op);
    return status;
}

size_t weir_ext_window_bytes(const weir_window_t *window, int rank)
{
    return weir_window_key(window, rank)->bytes;
}

bool weir_ext_window_rings(const weir_window_t *window, int rank, const weir_stream_t *stream)
{
    return weir_doorbells_find(&window->doorbells, rank) && stream->gpu == window->gpu;
}

weir_status_t weir_ext_window_map(weir_window_t *window, int rank, char **base)
{
    *base = NULL;
    WEIR_TRY(weir_check_not_finalized("a put"));
    if (!weir_window_has_host_key(window, rank))
        return WEIR_OK;
    weir_target_t *target = NULL;
    pthread_mutex_lock(&window->calls);
    const weir_status_t status = weir_window_reach(window, rank, &target);
    pthread_mutex_unlock(&window->calls);
    if (status == WEIR_OK)
        *base = target->at;
    return status;
}

/* Progress ------------------------------------------------------------------------------------- */

bool weir_ext_op_try_start(weir_ext_op_t *op)
{
    if (!op->is_deferred)
        return true;
    if (!is_triggered(op) && weir_comm_is_open(op->comm))
        return false;
    if (op->kind == WEIR_EXT_STORE) {
        if (weir_comm_is_open(op->comm)) /* MPI_Finalize may have unmapped the word */
            weir_word_update(op->buffer, op->bytes, op->value);
        return true;
    }
    weir_request_t *request = op->requests[0];
    if (op->pack && request->sends && !op->pack(op, request->bytes))
        return false;
    weir_op_slot_set_triggered(request->op.handle);
    weir_request_start(request);
    return true;
}

bool weir_ext_op_try_complete(weir_ext_op_t *op)
{
    const weir_request_t *request = op->requests[0];
    if (request) {
        if (!request->is_complete || !weir_internal_msg_finish(&op->requests[1]) ||
            (op->pack && !request->sends && !op->pack(op, request->envelope.length)))
            return false;
        if (op->truncation && request->envelope.status == WEIR_ERR_TRUNCATED)
            weir_error_keep(op->truncation, weir_request_raise(request));
        weir_internal_msg_finish(&op->requests[0]);
    }
    weir_store(op->done.word, op->done.value);
    weir_ext_wait_end(&op->wait);
    return true;
}

void weir_ext_op_cancel(weir_ext_op_t *op)
{
    weir_request_cancel(op->requests[0]);
}

void weir_ext_op_mark_awaited(weir_ext_op_t *op)
{
    if (op->requests[0])
        op->requests[0]->op.is_awaited_by_host = true;
    weir_ext_wait_begin(&op->wait, op->done.word);
}

weir_request_t *weir_ext_op_claim(weir_ext_op_t *op, const weir_stream_t *stream)
{
    weir_request_t *request = op->requests[0];
    if (!request || request->op.gpu != stream->gpu || op->requests[1] || op->is_deferred)
        return NULL;
    /* Message kernels send no heartbeat. The watchdog knows when a stream reaches a request of its
     * own, and times the others from now. */
    request->is_internal = !request->stream;
    if (request->is_internal)
        weir_ext_wait_begin(&op->wait, op->done.word);
    request->holders++;
    return request;
}

weir_status_t weir_ext_stream_await(weir_stream_t *stream, size_t count, weir_request_t **claimed)
{
    weir_stream_begin_call(stream);
    const weir_status_t status =
        weir_gpu_stream_wait(stream, &(weir_wait_t){.count = count, .requests = claimed});
    for (size_t i = 0; i < count; i++)
        weir_request_release(claimed[i]);
    weir_stream_end_call(stream);
    return status;
}

/* Copies: messages from this rank to itself, which any of Weir's kernels advances -------------- */

weir_status_t weir_ext_copy_prepare(const weir_memory_t *memory, weir_ext_gpu_t **gpu)
{
    weir_gpu_t *owner = NULL;
    WEIR_TRY(weir_gpu_of_memory(memory, &owner));
    *gpu = (weir_ext_gpu_t *)owner;
    return weir_gpu_reach(owner, weir_own_process(), &(weir_side_t){0});
}

bool weir_ext_copy_try_start(weir_ext_copy_t *copy, weir_comm_t *comm)
{
    if (!weir_op_slots_free(true))
        return false;
    const weir_internal_msg_t msgs[] = {
        {!copy->to_gpu, copy->on_gpu, copy->bytes, comm->rank, COPY_TAG,
         .gpu = (weir_gpu_t *)copy->gpu},
        {copy->to_gpu, copy->on_host, copy->bytes, comm->rank, .tag = COPY_TAG}};
    for (size_t i = 0; i < WEIR_COUNT_OF(msgs); i++)
        weir_comm_check(comm, weir_internal_msg_post(comm, &msgs[i], &copy->requests[i]));
    return true;
}

bool weir_ext_copy_try_complete(weir_ext_copy_t *copy)
{
    return weir_internal_msg_finish(&copy->requests[1]) &&
           weir_internal_msg_finish(&copy->requests[0]);
}
