/* The calls on a window. Each checks a batch of accesses, chooses protocols, and runs them. */
#include "base/arguments.h"
#include "comm/timer.h"
#include "gpu/kernel/block.h"
#include "mem/classify.h"
#include "profile/nvtx.h"
#include "rma/window.h"

#include <inttypes.h>
#include <stdlib.h>
#include <weir/detail/protocol.h>

typedef enum { PROTO_NONE, PROTO_CPU, PROTO_KERNEL, PROTO_DOORBELL, PROTO_NET, PROTO_AM } proto_t;

typedef struct {
    weir_access_t access;
    weir_memory_t memory;
    weir_target_t *target;
    const weir_doorbell_t *doorbell; /* NULL unless kernels post to the peer */
    proto_t proto;
    bool meets_cmds; /* users' kernels reach the peer by commands, which queue separately */
    bool is_made;    /* a signal, together with the put before it */
} item_t;

typedef struct {
    const char *function;
    weir_window_t *window;
    weir_stream_t *stream; /* NULL for WEIR_NOW */
    uint64_t capture;
    bool spins;
    weir_indirect_launch_t kernel; /* accesses that await their kernel */
    bool is_followed;              /* by a launch that copies */
    weir_doorbell_launch_t posts;  /* like `kernel`; one of the two is empty */
    const item_t *last_rendezvous;
    bool holds_calls; /* the mutex, since a push in `kernel` took its turn */
} batch_t;

static bool is_copy(const weir_access_t *access)
{
    return access->kind == WEIR_PUT || access->kind == WEIR_GET;
}

/* An add takes the ways of a signal. */
static bool is_signal(const weir_access_t *access)
{
    return access->kind == WEIR_SIGNAL || access->kind == WEIR_ADD;
}

/* Checking ------------------------------------------------------------------------------------- */

static weir_status_t check_word(const char *function, const weir_access_t *access)
{
    if (access->kind == WEIR_ADD && access->bytes != sizeof(uint64_t))
        return weir_fail(WEIR_ERR_ARGUMENT, "%s: bytes is %zu, but the word of an add has 8",
                         function, access->bytes);
    if (access->bytes != sizeof(uint32_t) && access->bytes != sizeof(uint64_t))
        return weir_fail(WEIR_ERR_ARGUMENT, "%s: bytes is %zu, but a word has 4 or 8", function,
                         access->bytes);
    if (access->offset % access->bytes)
        return weir_fail(WEIR_ERR_ARGUMENT, "%s: a word's offset is %zu, not a multiple of %zu",
                         function, access->offset, access->bytes);
    if (access->kind == WEIR_WAIT && (unsigned)access->compare > WEIR_NOR)
        return weir_fail(WEIR_ERR_ARGUMENT, "%s: compare is %d, not a weir_compare_t", function,
                         access->compare);
    return WEIR_OK;
}

static weir_status_t check(const batch_t *batch, item_t *item)
{
    const weir_window_t *window = batch->window;
    weir_access_t *access = &item->access;
    if (access->kind < WEIR_PUT || access->kind > WEIR_ADD)
        return weir_fail(WEIR_ERR_ARGUMENT, "%s: kind is %d, not a weir_access_kind_t",
                         batch->function, access->kind);
    if (access->reserved)
        return weir_fail(WEIR_ERR_ARGUMENT, "%s: reserved is not 0", batch->function);
    if (access->kind == WEIR_WAIT)
        access->peer = window->child.comm->rank;
    WEIR_TRY(weir_check_address(batch->function, window->child.comm, access->peer, 0, false));
    if (access->peer == WEIR_PROC_NULL)
        return WEIR_OK;
    const uint64_t window_bytes = weir_window_key(window, access->peer)->bytes;
    if (!weir_span_fits(access->offset, access->bytes, window_bytes))
        return weir_fail(WEIR_ERR_ARGUMENT,
                         "%s: %zu bytes at offset %zu lie outside the window of rank %d, which has "
                         "%" PRIu64,
                         batch->function, access->bytes, access->offset, access->peer,
                         window_bytes);
    if (!is_copy(access))
        return check_word(batch->function, access);
    return weir_stream_check_buffer(batch->function, batch->stream, "buf", access->buf,
                                    access->bytes, &item->memory);
}

/* Choosing ------------------------------------------------------------------------------------- */

static bool can_be_mapped(const weir_window_t *window, int rank)
{
    const weir_comm_t *comm = window->child.comm;
    return rank == comm->rank || (weir_peer_is_local(weir_comm_peer(comm, rank)) &&
                                  weir_window_rkey_is_mappable(&window->peers[rank].target->rkey));
}

/* Whether some accesses to the peer take no active message, and so could overtake one. */
static bool has_direct_way(const batch_t *batch, const item_t *item)
{
    return item->doorbell || can_be_mapped(batch->window, item->access.peer);
}

/* An adapter's adds are not atomic with a GPU's. */
static bool suits_doorbell(const batch_t *batch, const item_t *item)
{
    const weir_gpu_t *gpu = batch->stream ? batch->stream->gpu : NULL;
    return item->doorbell && gpu &&
           (item->access.kind == WEIR_SIGNAL ||
            (item->access.kind == WEIR_PUT && weir_device_reaches(gpu->device, &item->memory)));
}

/* Accesses that wait for a stream must keep the order of their calls, which only the target's queue
 * of active messages ensures. And the network has no add. */
static bool suits_net(const batch_t *batch, const item_t *item)
{
    return !batch->stream && item->target->has_remote && !item->target->uses_ams &&
           !item->meets_cmds && weir_cpu_reaches(&item->memory) && item->access.kind != WEIR_ADD;
}

static proto_t choose(const batch_t *batch, const item_t *item)
{
    const weir_access_t *access = &item->access;
    const weir_gpu_t *gpu = batch->window->gpu;
    const bool on_cuda_stream = batch->stream && batch->stream->gpu;
    const bool cpu_can = item->target->at && weir_cpu_reaches(&item->memory);
    const bool kernel_can = item->target->address &&
                            (access->kind != WEIR_ADD || item->target->has_atomics) &&
                            (!is_copy(access) || weir_device_reaches(gpu->device, &item->memory));
    if (suits_net(batch, item) && (access->bytes || access->kind == WEIR_GET))
        return PROTO_NET;
    if (is_copy(access) && !access->bytes) /* an empty get still flushes active messages */
        return access->kind == WEIR_GET && !has_direct_way(batch, item) ? PROTO_AM : PROTO_NONE;
    if (suits_doorbell(batch, item))
        return PROTO_DOORBELL;
    const bool should_not_spin = access->kind == WEIR_WAIT && !batch->spins && !batch->capture;
    if (cpu_can && (!kernel_can || !on_cuda_stream || should_not_spin))
        return PROTO_CPU;
    return kernel_can ? PROTO_KERNEL : PROTO_AM;
}

static weir_status_t prepare(batch_t *batch, item_t *item)
{
    weir_window_t *window = batch->window;
    WEIR_TRY(check(batch, item));
    if (item->access.peer == WEIR_PROC_NULL)
        return WEIR_OK;
    if (!window->gpu && !weir_cpu_reaches(&item->memory)) {
        weir_gpu_t *gpu = NULL;
        WEIR_TRY(weir_gpu_of_memory(&item->memory, &gpu));
        WEIR_TRY(weir_window_adopt_gpu(window, gpu));
    }
    WEIR_TRY(weir_window_reach(window, item->access.peer, &item->target));
    item->doorbell = weir_doorbells_find(&window->doorbells, item->access.peer);
    item->meets_cmds = window->table.address && !item->target->address &&
                       item->access.kind != WEIR_WAIT &&
                       !(item->doorbell && window->doorbell_table.address);
    item->proto = choose(batch, item);
    item->target->uses_ams |= item->proto == PROTO_AM;
    if (batch->capture && (item->proto == PROTO_CPU || item->proto == PROTO_AM || item->meets_cmds))
        return weir_fail(
            WEIR_ERR_UNSUPPORTED,
            "%s: stream is being captured, but this access to rank %d needs a CPU; use "
            "a plan (weir_plan_create), or enqueue it outside the graph",
            batch->function, item->access.peer);
    if (batch->capture && item->access.kind == WEIR_WAIT)
        return weir_occupancy_capture(batch->function, window->gpu, &batch->stream->queue,
                                      batch->capture, false, &window->child.captured);
    return WEIR_OK;
}

/* Making --------------------------------------------------------------------------------------- */

static weir_status_t flush_posts(batch_t *batch)
{
    const weir_status_t status = batch->posts.count
                                     ? weir_window_ring(batch->window, &batch->posts, batch->stream)
                                     : WEIR_OK;
    batch->posts.count = 0;
    return status;
}

static weir_status_t flush_launch(batch_t *batch)
{
    weir_status_t status = batch->kernel.launch.count
                               ? weir_window_by_kernel(batch->window, &batch->kernel, batch->stream,
                                                       batch->is_followed)
                               : flush_posts(batch);
    batch->kernel.launch.count = 0;
    batch->is_followed = false;
    if (batch->holds_calls)
        pthread_mutex_unlock(&batch->window->calls);
    batch->holds_calls = false;
    return status;
}

/* For the word or the bytes at `there`. */
static weir_rma_op_t op_of(const item_t *item, uint64_t there)
{
    const weir_access_t *access = &item->access;
    const uint64_t here = is_copy(access) ? item->memory.address : access->value;
    return (weir_rma_op_t){.to = access->kind == WEIR_GET ? here : there,
                           .from = access->kind == WEIR_GET ? there : here,
                           .bytes = is_signal(access) ? weir_signal_op(access->kind, access->bytes)
                                                      : access->bytes,
                           .detail = (uint32_t)(access->offset / 4),
                           .kind = (uint8_t)(is_signal(access) ? WEIR_SIGNAL : access->kind),
                           .compare = (uint8_t)access->compare,
                           .same_gpu = item->target->same_gpu};
}

/* A large copy has a launch of its own, with many blocks. */
static bool has_own_launch(const item_t *item)
{
    return item && item->proto == PROTO_KERNEL && item->access.bytes > WEIR_LONE_BLOCK_BYTES;
}

static weir_status_t add_to_launch(batch_t *batch, const item_t *item, const item_t *next)
{
    const weir_access_t *access = &item->access;
    const bool is_large = has_own_launch(item);
    if (is_large || batch->kernel.launch.count == WEIR_MOST_RMA_OPS)
        WEIR_TRY(flush_launch(batch));
    batch->kernel.launch.ops[batch->kernel.launch.count++] =
        op_of(item, item->target->address + access->offset);
    batch->is_followed = is_large && has_own_launch(next);
    return is_large ? flush_launch(batch) : WEIR_OK;
}

/* Eager puts: of `item`, which is a put or a signal, and of the signal behind a put, or NULL. */

static weir_put_cmd_t put_cmd_of(const item_t *item, const item_t *signal)
{
    const weir_access_t *access = &item->access;
    weir_put_cmd_t put = {.peer = access->peer};
    if (access->kind == WEIR_PUT) {
        put.offset = access->offset;
        put.bytes = access->bytes;
    } else {
        signal = item;
    }
    if (signal) {
        put.signal_offset = signal->access.offset;
        put.signal_op = weir_signal_op(signal->access.kind, signal->access.bytes);
        put.value = signal->access.value;
    }
    return put;
}

/* A large put has a launch of its own, with many blocks, and its signal comes in the next. */
static weir_status_t add_post(batch_t *batch, const item_t *item, item_t *signal)
{
    const bool is_large = item->access.bytes > WEIR_STAGED_BYTES;
    if (is_large || batch->kernel.launch.count || batch->posts.count == WEIR_MOST_DOORBELL_OPS)
        WEIR_TRY(flush_launch(batch));
    const weir_put_cmd_t put = put_cmd_of(item, is_large ? NULL : signal);
    batch->posts.ops[batch->posts.count++] = (weir_doorbell_op_t){
        *item->doorbell, item->memory.address, put.offset, put.bytes, put.signal_offset,
        put.value,       put.signal_op,        put.peer};
    if (signal)
        signal->is_made = !is_large;
    return is_large ? flush_posts(batch) : WEIR_OK;
}

static bool suits_eager(const batch_t *batch, const item_t *item)
{
    const weir_access_t *access = &item->access;
    const weir_gpu_t *gpu = batch->stream ? batch->stream->gpu : NULL;
    if (item->proto != PROTO_AM || item->doorbell || access->kind == WEIR_GET ||
        access->bytes > WEIR_EAGER_PUT_BYTES ||
        (weir_peer_is_local(weir_comm_peer(batch->window->child.comm, access->peer)) &&
         (gpu || can_be_mapped(batch->window, access->peer))))
        return false;
    return is_signal(access) || (gpu ? weir_device_reaches(gpu->device, &item->memory)
                                     : weir_cpu_reaches(&item->memory));
}

static void add_push(batch_t *batch, const item_t *item, uint8_t pushed)
{
    weir_rma_op_t op = op_of(item, item->access.offset);
    op.detail = (uint32_t)item->access.peer;
    op.pushed = pushed;
    batch->kernel.launch.ops[batch->kernel.launch.count++] = op;
}

/* The next two set *is_made, unless the put must be a rendezvous after all. */
static weir_status_t push_by_kernel(batch_t *batch, const item_t *item, const item_t *signal,
                                    bool *is_made)
{
    weir_window_t *window = batch->window;
    const int rank = item->access.peer;
    const uint8_t ops = signal ? 2 : 1;
    if (batch->kernel.launch.count + ops > WEIR_MOST_RMA_OPS)
        WEIR_TRY(flush_launch(batch));
    if (!batch->holds_calls)
        pthread_mutex_lock(&window->calls);
    batch->holds_calls = true;
    weir_progress_lock();
    *is_made = weir_window_may_be_eager(window, rank, batch->stream);
    if (*is_made)
        batch->kernel.pushes[batch->kernel.launch.count] =
            weir_window_defer_put(window, rank, put_cmd_of(item, signal).bytes, batch->stream);
    weir_progress_unlock();
    if (*is_made)
        add_push(batch, item, ops);
    if (*is_made && signal)
        add_push(batch, signal, 1);
    return WEIR_OK;
}

/* With no stream it does not wait for credit, since it holds the mutex. */
static weir_status_t send_by_cpu(const batch_t *batch, const item_t *item, const item_t *signal,
                                 bool *is_made)
{
    weir_window_t *window = batch->window;
    weir_put_cmd_t put = put_cmd_of(item, signal);
    pthread_mutex_lock(&window->calls);
    weir_progress_lock();
    *is_made = weir_window_may_be_eager(window, put.peer, batch->stream);
    if (*is_made && batch->stream) {
        put.turn = weir_window_defer_put(window, put.peer, put.bytes, batch->stream).turn;
    } else if (*is_made) {
        put.turn = item->target->turns + 1;
        *is_made = weir_window_send_put(window, &put, item->access.buf);
        item->target->turns += *is_made;
    }
    weir_progress_unlock();
    const weir_status_t status =
        *is_made && batch->stream
            ? weir_window_send_on_stream(window, &put, item->access.buf, batch->stream)
            : WEIR_OK;
    pthread_mutex_unlock(&window->calls);
    return status;
}

/* The active message and the posts of its data must be one atomic step, so waiting comes later. */
static weir_status_t post_am(const batch_t *batch, const weir_access_t *access, bool has_trigger,
                             weir_request_t **requests)
{
    weir_window_t *window = batch->window;
    weir_comm_t *internal = window->child.comm;
    weir_stream_t *stream = batch->stream ? batch->stream : WEIR_NOW;
    weir_window_attach_gpu(window, access);
    weir_progress_lock();
    weir_window_note_rendezvous(window, access->peer, batch->stream);
    weir_window_tell(window, access->peer,
                     (weir_window_am_t){access->offset, access->bytes, access->value,
                                        (uint8_t)access->kind, .has_trigger = has_trigger});
    weir_progress_unlock();
    if (access->kind == WEIR_PUT || has_trigger)
        WEIR_TRY(weir_isend(access->buf, has_trigger ? 0 : access->bytes, access->peer,
                            weir_window_tag(window, WEIR_WINDOW_DATA), internal, stream,
                            &requests[0]));
    if (access->kind == WEIR_GET)
        WEIR_TRY(weir_irecv(access->buf, access->bytes, access->peer,
                            weir_window_tag(window, WEIR_WINDOW_REPLY), internal, stream,
                            &requests[1]));
    return WEIR_OK;
}

static weir_status_t make_by_am(const batch_t *batch, const weir_access_t *access, bool has_trigger)
{
    weir_request_t *requests[2] = {NULL, NULL};
    pthread_mutex_lock(&batch->window->calls);
    weir_status_t status = post_am(batch, access, has_trigger, requests);
    pthread_mutex_unlock(&batch->window->calls);
    WEIR_TRY(status);
    return weir_wait(2, requests, batch->stream ? batch->stream : WEIR_NOW, NULL);
}

static weir_status_t make_rendezvous(const batch_t *batch, const item_t *item, bool follows_put)
{
    const weir_access_t *access = &item->access;
    WEIR_TRY(make_by_am(batch, access, access->kind != WEIR_PUT && !follows_put));
    if (access->kind == WEIR_GET || !(item->meets_cmds || has_direct_way(batch, item)))
        return WEIR_OK;
    /* An empty get keeps a later direct access, or a kernel's, from overtaking this one. */
    return make_by_am(batch, &(weir_access_t){.kind = WEIR_GET, .peer = access->peer}, false);
}

/* Pushes share the FIFO with the commands of users' kernels, so only they need not wait for those.
 */
static weir_status_t settle_cmds(batch_t *batch, const item_t *item)
{
    if (!item->meets_cmds || (item->proto == PROTO_NONE && item->access.kind == WEIR_PUT))
        return WEIR_OK;
    WEIR_TRY(flush_launch(batch));
    return weir_window_settle_cmds(batch->window, item->access.peer, batch->stream);
}

static weir_status_t make_indirect(batch_t *batch, const item_t *item, item_t *signal,
                                   const item_t *previous)
{
    const weir_access_t *access = &item->access;
    /* Behind a put's rendezvous an access needs no trigger, so a signal costs the stream nothing.
     */
    const bool follows_put = !item->meets_cmds && previous && previous == batch->last_rendezvous &&
                             previous->access.kind == WEIR_PUT &&
                             previous->access.peer == access->peer;
    const bool is_eager = suits_eager(batch, item) && !(follows_put && !is_copy(access));
    const bool on_cuda_stream = batch->stream && batch->stream->gpu;
    bool is_made = false;
    if (item->target->has_remote)
        WEIR_TRY(weir_window_flush_net(batch->window, access->peer));
    if (is_eager && on_cuda_stream)
        WEIR_TRY(push_by_kernel(batch, item, signal, &is_made));
    if (!is_made) {
        WEIR_TRY(settle_cmds(batch, item));
        WEIR_TRY(flush_launch(batch));
    }
    if (is_eager && !on_cuda_stream)
        WEIR_TRY(send_by_cpu(batch, item, signal, &is_made));
    if (is_made && signal)
        signal->is_made = true;
    if (is_made)
        return WEIR_OK;
    batch->last_rendezvous = item;
    return make_rendezvous(batch, item, follows_put);
}

/* `previous` and `next` are the batch's, or NULL. */
static weir_status_t make(batch_t *batch, const item_t *item, const item_t *previous, item_t *next)
{
    const weir_access_t *access = &item->access;
    const bool has_signal = next && access->kind == WEIR_PUT && is_signal(&next->access) &&
                            next->access.peer == access->peer && next->proto == item->proto;
    if (item->proto != PROTO_DOORBELL)
        WEIR_TRY(flush_posts(batch));
    if (item->proto == PROTO_AM)
        return make_indirect(batch, item, has_signal ? next : NULL, previous);
    WEIR_TRY(settle_cmds(batch, item));
    if (item->proto == PROTO_NONE)
        return WEIR_OK;
    if (item->proto == PROTO_KERNEL)
        return add_to_launch(batch, item, next);
    if (item->proto == PROTO_DOORBELL)
        return add_post(batch, item, has_signal ? next : NULL);
    WEIR_TRY(flush_launch(batch));
    if (item->proto == PROTO_CPU)
        return weir_window_by_cpu(batch->window, access, item->target->at + access->offset,
                                  batch->stream);
    if (has_signal)
        next->is_made = true;
    return weir_window_by_net(batch->window, access, has_signal ? &next->access : NULL);
}

static weir_status_t prepare_all(batch_t *batch, size_t count, item_t *items)
{
    weir_window_t *window = batch->window;
    weir_gpu_t *gpu = batch->stream ? batch->stream->gpu : NULL;
    if (gpu) {
        WEIR_TRY(weir_stream_get_capture(batch->stream, &batch->capture));
        WEIR_TRY(weir_window_adopt_gpu(window, gpu));
        if (gpu != window->gpu)
            return weir_fail(WEIR_ERR_ARGUMENT,
                             "%s: stream belongs to another CUDA context than the one that uses "
                             "the window",
                             batch->function);
    }
    if (batch->capture)
        WEIR_TRY(weir_exposure_give_addresses(window->exposure));
    weir_progress_lock();
    weir_status_t status = weir_error_raise(&window->child.comm->failure);
    batch->spins = gpu && weir_gpu_spins(gpu);
    if (status == WEIR_OK)
        status = weir_child_use_stream(&window->child, batch->stream);
    weir_progress_unlock();
    for (size_t i = 0; status == WEIR_OK && i < count; i++)
        status = prepare(batch, &items[i]);
    return status;
}

static weir_status_t make_all(batch_t *batch, size_t count, item_t *items)
{
    weir_status_t status = WEIR_OK;
    for (size_t i = 0; status == WEIR_OK && i < count; i++)
        if (!items[i].is_made)
            status = make(batch, &items[i], i ? &items[i - 1] : NULL,
                          i + 1 < count ? &items[i + 1] : NULL);
    if (status != WEIR_OK)
        batch->kernel.launch.count = batch->posts.count = 0;
    const weir_status_t launched = flush_launch(batch);
    return status == WEIR_OK ? launched : status;
}

static weir_status_t make_timed(batch_t *batch, size_t count, item_t *items, uint64_t began)
{
    const weir_comm_t *comm = batch->window->child.comm;
    weir_timed_call_t call = weir_timed_call(began, batch->window, comm->name, batch->stream);
    weir_sample_t sample = {.operation = batch->function};
    for (const item_t *item = items; item < items + count; item++) {
        const weir_access_t *access = &item->access;
        if (!is_copy(access) || access->peer == WEIR_PROC_NULL)
            continue;
        sample = (weir_sample_t){batch->function, "Weir", item->memory.kind,
                                 sample.bytes + access->bytes, 0};
        if (access->kind == WEIR_PUT)
            weir_timed_call_add_traffic(
                &call, (weir_traffic_t){1, access->bytes, comm->members[access->peer].world_rank});
    }
    weir_timed_call_begin(&call, sample);
    return weir_timed_call_end(&call, make_all(batch, count, items));
}

static weir_status_t run_batch(batch_t *batch, size_t count, item_t *items, uint64_t began)
{
    weir_window_t *window = batch->window;
    pthread_mutex_lock(&window->calls);
    const weir_status_t status = prepare_all(batch, count, items);
    pthread_mutex_unlock(&window->calls);
    WEIR_TRY(status);
    return weir_child_check(&window->child, began ? make_timed(batch, count, items, began)
                                                  : make_all(batch, count, items));
}

/* -1 unless the accesses go to one rank. A wait goes to none. */
static int peer_of(size_t count, const item_t *items)
{
    for (size_t i = 0; i < count; i++)
        if (items[i].access.kind == WEIR_WAIT || items[i].access.peer != items->access.peer)
            return -1;
    return count ? items->access.peer : -1;
}

static size_t copied_bytes(size_t count, const item_t *items)
{
    size_t bytes = 0;
    for (size_t i = 0; i < count; i++)
        bytes += is_copy(&items[i].access) ? items[i].access.bytes : 0;
    return bytes;
}

static weir_status_t run(const char *function, size_t count, item_t *items, weir_window_t *window,
                         weir_stream_t *stream)
{
    if (!window)
        return weir_fail(WEIR_ERR_ARGUMENT, "%s: window is NULL", function);
    WEIR_TRY(weir_check_not_finalized(function));
    const uint64_t began = weir_profile_clock();
    WEIR_NVTX_RANGE("%s peer=%d bytes=%zu window=%u", function, peer_of(count, items),
                    copied_bytes(count, items), window->child.am_id);
    batch_t batch = {.function = function, .window = window};
    WEIR_TRY(weir_stream_check_capturable(function, stream, &batch.stream));
    window->calls_under_way++;
    const weir_status_t status = run_batch(&batch, count, items, began);
    window->calls_under_way--;
    WEIR_TRY(status);
    return batch.stream ? WEIR_OK : weir_child_failure(&window->child);
}

/* The calls ------------------------------------------------------------------------------------ */

static item_t copy_of(weir_access_kind_t kind, const void *buf, size_t bytes, int peer,
                      size_t offset)
{
    return (item_t){
        .access = {
            .kind = kind, .peer = peer, .offset = offset, .bytes = bytes, .buf = (void *)buf}};
}

static item_t word_of(weir_access_kind_t kind, int peer, size_t offset, weir_compare_t compare,
                      uint64_t value)
{
    item_t item = copy_of(kind, NULL, sizeof value, peer, offset);
    item.access.compare = compare;
    item.access.value = value;
    return item;
}

weir_status_t weir_put(const void *buf, size_t bytes, int peer, size_t offset,
                       weir_window_t *window, weir_stream_t *stream)
{
    item_t item = copy_of(WEIR_PUT, buf, bytes, peer, offset);
    return run(__func__, 1, &item, window, stream);
}

weir_status_t weir_get(void *buf, size_t bytes, int peer, size_t offset, weir_window_t *window,
                       weir_stream_t *stream)
{
    item_t item = copy_of(WEIR_GET, buf, bytes, peer, offset);
    return run(__func__, 1, &item, window, stream);
}

weir_status_t weir_put_signal(const void *buf, size_t bytes, int peer, size_t offset,
                              size_t signal_offset, uint64_t value, weir_window_t *window,
                              weir_stream_t *stream)
{
    item_t items[] = {copy_of(WEIR_PUT, buf, bytes, peer, offset),
                      word_of(WEIR_SIGNAL, peer, signal_offset, WEIR_GEQ, value)};
    return run(__func__, 2, items, window, stream);
}

weir_status_t weir_wait_value(size_t offset, weir_compare_t compare, uint64_t value,
                              weir_window_t *window, weir_stream_t *stream)
{
    item_t item = word_of(WEIR_WAIT, 0, offset, compare, value);
    return run(__func__, 1, &item, window, stream);
}

weir_status_t weir_atomic_add(uint64_t amount, int peer, size_t offset, weir_window_t *window,
                              weir_stream_t *stream)
{
    item_t item = word_of(WEIR_ADD, peer, offset, WEIR_GEQ, amount);
    return run(__func__, 1, &item, window, stream);
}

weir_status_t weir_window_batch(size_t count, const weir_access_t *accesses, weir_window_t *window,
                                weir_stream_t *stream)
{
    item_t *items = count < INT32_MAX ? calloc(count + 1, sizeof *items) : NULL;
    weir_status_t status = items ? WEIR_OK : weir_fail_memory("a batch");
    for (size_t i = 0; status == WEIR_OK && i < count; i++) {
        const void *entry = NULL;
        status = weir_struct_at(__func__, "accesses", accesses, i, sizeof *accesses, &entry);
        if (status == WEIR_OK)
            items[i].access = *(const weir_access_t *)entry;
    }
    if (status == WEIR_OK)
        status = run(__func__, count, items, window, stream);
    free(items);
    return status;
}
