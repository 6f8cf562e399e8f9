/* The send and receive calls: they check their arguments, and decide who moves the bytes. */
#include "p2p/post.h"

#include "base/thread.h"
#include "gpu/copy_engine.h"
#include "mem/classify.h"
#include "p2p/graph/graph.h"
#include "p2p/internal.h"
#include "p2p/wait.h"
#include "profile/nvtx.h"
#include "profile/profile.h"

#include <stdlib.h>
#include <string.h>

/* The stream's kernels, if they can access the buffer; else the CPU; else the buffer's GPU. */
static weir_status_t choose_mover(weir_request_t *request, const weir_memory_t *memory)
{
    weir_stream_t *stream = request->stream;
    bool stream_reaches = stream && stream->gpu &&
                          (!request->bytes || weir_device_reaches(stream->gpu->device, memory));
    if (stream_reaches) {
        request->op.gpu = stream->gpu;
        request->op.queue = &stream->queue;
        return WEIR_OK;
    }
    if (weir_cpu_reaches(memory))
        return WEIR_OK;
    return (request->starts_later ? weir_gpu_of_memory
                                  : weir_gpu_of_memory_at_once)(memory, &request->op.gpu);
}

/* NULL for a wildcard. */
static weir_peer_t *named_peer(const weir_request_t *request)
{
    return request->peer == WEIR_ANY_SOURCE ? NULL : weir_comm_peer(request->comm, request->peer);
}

/* Returns the owner. */
static weir_process_t *describe_op(weir_request_t *request, const weir_memory_t *memory)
{
    weir_gpu_op_t *op = &request->op;
    const weir_peer_t *peer = request->sends ? named_peer(request) : NULL;
    weir_process_t *owner = peer && weir_peer_is_local(peer) ? peer->process : weir_own_process();
    op->owner = owner;
    op->bytes = request->bytes;
    op->side.buffer = memory->address;
    op->side.sends = request->sends;
    return owner;
}

/* A receiver reads registered buffers, and writes flags to its sender's GPU. */
static void map_senders(const weir_request_t *receive)
{
    const weir_peer_t *peer = named_peer(receive);
    const weir_peer_group_t *group = weir_comm_peer(receive->comm, 0)->group;
    if (peer && peer->link == WEIR_LINK_SHM)
        weir_registry_map(receive->op.gpu, peer->process);
    for (int i = 0; !peer && i < group->local_count; i++)
        weir_registry_map(receive->op.gpu, group->locals[i]->process);
}

static void find_registration(weir_request_t *send, const weir_memory_t *memory)
{
    if (!(named_peer(send)->caps & WEIR_CAP_GPU_IPC) || send->bytes <= WEIR_LL_BYTES ||
        send->bytes < weir_zcopy_min(!send->starts_later))
        return;
    send->range = send->is_captured ? weir_registry_try_to_hold(memory, send->bytes)
                                    : weir_registry_hold(send->op.gpu, memory, send->bytes);
    send->offset = memory->address - memory->base;
    send->op.is_registered = send->range != NULL;
}

/* Makes the CUDA calls, which must come before the progress lock is taken. */
static weir_status_t prepare_op(weir_request_t *request, const weir_memory_t *memory)
{
    weir_gpu_op_t *op = &request->op;
    WEIR_TRY(choose_mover(request, memory));
    if (!op->gpu)
        return WEIR_OK;
    WEIR_TRY(weir_gpu_reach(op->gpu, describe_op(request, memory), &op->side));
    if (request->sends)
        find_registration(request, memory);
    else if (request->bytes > WEIR_LL_BYTES)
        map_senders(request);
    request->moment = weir_registry_moment();
    if (weir_settings.gpudirect)
        weir_request_prepare_gpudirect(request, memory);
    return WEIR_OK;
}

static inline weir_request_t *fill_request(weir_request_t *request, const weir_call_t *call,
                                           const weir_memory_t *memory)
{
    if (!request)
        return NULL;
    /* GCC would inline memset as a string instruction, which is several times slower. */
    explicit_bzero(request, offsetof(weir_request_t, desc));
    request->comm = call->comm;
    request->stream = call->stream;
    request->buffer = call->buffer;
    request->bytes = call->bytes;
    request->peer = call->peer;
    request->tag = call->tag;
    request->sends = call->sends;
    request->is_synchronous = call->is_synchronous;
    request->incoming = call->incoming;
    request->memory_kind = memory->kind;
    request->starts_later = call->stream || call->is_deferred;
    request->op.is_started = !request->starts_later;
    return request;
}

static weir_request_t *new_request(const weir_call_t *call, const weir_memory_t *memory)
{
    return fill_request(malloc(sizeof(weir_request_t)), call, memory);
}

weir_status_t weir_call_prepare(const weir_call_t *call, const weir_memory_t *memory,
                                weir_request_t **made)
{
    weir_request_t *request = new_request(call, memory);
    if (!request)
        return weir_fail_memory("a request");
    const bool needs_op =
        call->peer != WEIR_PROC_NULL && (request->starts_later || !weir_cpu_reaches(memory));
    weir_status_t status = needs_op ? prepare_op(request, memory) : WEIR_OK;
    if (status == WEIR_OK)
        *made = request;
    else
        free(request);
    return status;
}

static void begin(weir_request_t *request)
{
    weir_gpu_op_t *op = &request->op;
    if (request->peer == WEIR_PROC_NULL) {
        request->envelope = (weir_envelope_t){.source = WEIR_PROC_NULL, .tag = WEIR_ANY_TAG};
        weir_request_complete(request);
        return;
    }
    if (op->handle.generation && op->is_started)
        weir_op_slot_set_triggered(op->handle);
    if (request->allocation || request->gpu_region_id)
        weir_request_find_gpu_region(request);
    if (request->sends)
        weir_send_begin(request);
    else
        weir_receive_begin(request);
    if (op->gpu && (!op->queue || request->is_captured) && !request->is_complete)
        weir_op_open(op);
}

weir_status_t weir_internal_msg_post(weir_comm_t *comm, const weir_internal_msg_t *msg,
                                     weir_request_t **request)
{
    *request = NULL;
    if (!weir_comm_is_open(comm))
        return weir_error_raise(&comm->failure);
    if (msg->sends && !msg->gpu &&
        weir_send_at_once(comm, msg->buffer, msg->bytes, msg->peer, msg->tag))
        return WEIR_OK;
    const weir_call_t call = {.sends = msg->sends,
                              .buffer = msg->buffer,
                              .bytes = msg->bytes,
                              .peer = msg->peer,
                              .tag = msg->tag,
                              .comm = comm};
    const weir_memory_t memory = {.kind = msg->gpu ? WEIR_MEMORY_DEVICE : WEIR_MEMORY_PAGEABLE,
                                  .address = (uintptr_t)msg->buffer};
    weir_request_t *made = new_request(&call, &memory);
    if (!made)
        return weir_fail_memory("a request");
    made->is_internal = msg->tag != WEIR_TAG_SETUP;
    made->must_be_staged = true;
    made->op.gpu = msg->gpu;
    made->gpu_region_id =
        msg->gpu_region && weir_request_suits_adapter(made) ? msg->gpu_region->id : 0;
    made->in_gpu_region = msg->in_gpu_region;
    made->moment = weir_registry_moment();
    if (msg->gpu)
        weir_gpu_reach_as_mapped(msg->gpu, describe_op(made, &memory), &made->op.side);
    weir_status_t status = weir_request_admit(made);
    if (status != WEIR_OK) {
        free(made);
        return status;
    }
    weir_request_mark_awaited(made, NULL);
    begin(made);
    *request = made;
    return WEIR_OK;
}

bool weir_internal_msg_finish(void *address)
{
    weir_request_t **request = address;
    if (*request && !(*request)->is_complete)
        return false;
    if (*request)
        weir_request_release(*request);
    *request = NULL;
    return true;
}

weir_status_t weir_post_host_receive(weir_comm_t *comm, void *host, size_t bytes, int peer, int tag,
                                     weir_request_t **request)
{
    const weir_call_t call = {
        .buffer = host, .bytes = bytes, .peer = peer, .tag = tag, .comm = comm};
    *request =
        fill_request(weir_request_reuse(), &call, &(weir_memory_t){.kind = WEIR_MEMORY_PAGEABLE});
    if (!*request)
        return weir_fail_memory("a request");
    (*request)->is_reusable = true;
    weir_status_t status = weir_request_admit(*request);
    if (status == WEIR_OK) {
        weir_receive_begin(*request);
        return WEIR_OK;
    }
    free(*request);
    *request = NULL;
    return status;
}

weir_status_t weir_request_repeat(const weir_request_t *model, const weir_memory_t *memory,
                                  weir_request_t **posted)
{
    weir_request_t *request = malloc(sizeof *request);
    if (!request)
        return weir_fail_memory("a request");
    memcpy(request, model, offsetof(weir_request_t, desc));
    weir_gpu_op_t *op = &request->op;
    op->is_started = true;
    op->patience = WEIR_GRAPH_HELP_DELAY;
    request->moment = weir_registry_moment();
    request->spins = op->queue && weir_gpu_spins(op->gpu);
    if (op->gpu && request->sends)
        find_registration(request, memory);
    const weir_status_t status = weir_request_admit(request);
    if (status != WEIR_OK) {
        weir_request_discard(request);
        return status;
    }
    begin(request);
    *posted = request;
    return WEIR_OK;
}

static weir_status_t enqueue_or_wait(const weir_call_t *call, weir_request_t *request)
{
    if (!call->request)
        return weir_wait_on(call->stream, &(weir_wait_t){.count = 1,
                                                         .requests = &request,
                                                         .envelopes = call->envelope,
                                                         .starts = true});
    weir_status_t status = call->stream ? weir_start_on_stream(request) : WEIR_OK;
    if (status == WEIR_OK) {
        *call->request = request;
    } else {
        weir_request_mark_awaited(request, NULL);
        weir_request_release(request);
    }
    return status;
}

static bool may_cross_nodes(const weir_request_t *request)
{
    const weir_peer_t *peer = named_peer(request);
    return peer ? !weir_peer_is_local(peer) : weir_comm_peer(request->comm, 0)->group->net != NULL;
}

/* Between nodes a message goes through pinned memory anyway, so a kernel would be no faster. */
static bool suits_copy_engine(const weir_request_t *request)
{
    const weir_gpu_t *gpu = request->op.gpu;
    return gpu && !request->starts_later &&
           (!gpu->has_kernels || (may_cross_nodes(request) && weir_copy_engine_is_safe(gpu)));
}

weir_status_t weir_call_post(const weir_call_t *call, weir_request_t *request)
{
    if (request->starts_later && weir_comm_is_open(request->comm))
        weir_progress_poll_briefly(); /* to match what has been sent, and to reclaim op slots */
    if (request->op.gpu)
        request->spins = weir_gpu_spins(request->op.gpu) && request->op.queue;
    request->is_blocking = !call->request && !call->stream;
    weir_status_t status = weir_request_admit(request);
    if (status != WEIR_OK) {
        weir_request_discard(request);
        return status;
    }
    request->op.uses_copy_engine = suits_copy_engine(request);
    request->op.side.may_be_taken_over =
        request->op.gpu && !request->starts_later && may_cross_nodes(request);
    begin(request);
    if (request->op.gpu)
        weir_progress_do_cuda_work();
    request->holders++;
    status = enqueue_or_wait(call, request);
    if (request->profiled_call)
        request->returned_at = weir_now();
    weir_request_release(request);
    return status;
}

bool weir_call_sends_at_once(const weir_call_t *call, const weir_memory_t *memory)
{
    return call->sends && !call->stream && !call->is_synchronous && call->peer != WEIR_PROC_NULL &&
           weir_cpu_reaches(memory) &&
           weir_try_to_send(call->comm, call->buffer, call->bytes, call->peer, call->tag);
}

static void count_sent_at_once(const weir_call_t *call, const weir_memory_t *memory, uint64_t began)
{
    weir_profile_count_since(began, (weir_sample_t){call->function, weir_path_name(WEIR_PATH_EAGER),
                                                    memory->kind, call->bytes, 0});
    weir_profile_count_traffic(call->comm->members[call->peer].world_rank, call->bytes);
}

static weir_status_t post(weir_call_t *call)
{
    const uint64_t began = weir_profile_clock();
    weir_memory_t memory;
    weir_request_t *request = NULL;
    uint64_t capture = 0;
    if (call->request)
        *call->request = NULL;
    WEIR_TRY(weir_check_address(call->function, call->comm, call->peer, call->tag, !call->sends));
    WEIR_TRY(weir_stream_check_capturable(call->function, call->stream, &call->stream));
    WEIR_TRY(weir_stream_get_capture(call->stream, &capture));
    WEIR_NVTX_RANGE("%s peer=%d tag=%d bytes=%zu comm=%s", call->function, call->peer, call->tag,
                    call->bytes, call->comm->name);
    WEIR_TRY(weir_stream_check_buffer(call->function, call->stream, "buf", call->buffer,
                                      call->peer == WEIR_PROC_NULL ? 0 : call->bytes, &memory));
    if (capture)
        return weir_graph_capture_call(call, &memory, capture);
    if (!call->request && weir_call_sends_at_once(call, &memory)) {
        if (began)
            count_sent_at_once(call, &memory, began);
        return WEIR_OK;
    }
    WEIR_TRY(weir_call_prepare(call, &memory, &request));
    request->profiled_call = began ? call->function : NULL;
    request->called_at = began;
    weir_stream_begin_call(call->stream);
    weir_status_t status = weir_call_post(call, request);
    weir_stream_end_call(call->stream);
    return status;
}

/* The arguments that all four calls share. */
#define CALL(...)                                                                                  \
    &(weir_call_t)                                                                                 \
    {                                                                                              \
        .function = __func__, .buffer = (void *)buf, .bytes = bytes, .peer = peer, .tag = tag,     \
        .comm = comm, .stream = stream, __VA_ARGS__                                                \
    }

weir_status_t weir_send(const void *buf, size_t bytes, int peer, int tag, weir_comm_t *comm,
                        weir_stream_t *stream)
{
    return post(CALL(.sends = true));
}

weir_status_t weir_recv(void *buf, size_t bytes, int peer, int tag, weir_comm_t *comm,
                        weir_stream_t *stream, weir_envelope_t *envelope)
{
    return post(CALL(.envelope = envelope));
}

weir_status_t weir_isend(const void *buf, size_t bytes, int peer, int tag, weir_comm_t *comm,
                         weir_stream_t *stream, weir_request_t **request)
{
    WEIR_REQUIRE_POINTER(request);
    return post(CALL(.sends = true, .request = request));
}

weir_status_t weir_irecv(void *buf, size_t bytes, int peer, int tag, weir_comm_t *comm,
                         weir_stream_t *stream, weir_request_t **request)
{
    WEIR_REQUIRE_POINTER(request);
    return post(CALL(.request = request));
}
