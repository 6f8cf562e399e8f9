/* A window's memory as the network knows it, and accesses from host memory to host memory on
 * another node, which are the network's puts and gets. */
#include "base/sizes.h"
#include "base/thread.h"
#include "rma/window.h"

/* Puts need no receive, so a flush now and then keeps their origin from running far ahead. */
#define MOST_UNFLUSHED (512 * WEIR_KIB)

weir_status_t weir_window_register(weir_window_t *window, weir_window_key_t *key)
{
    const weir_comm_t *comm = window->child.comm;
    for (int rank = 0; rank < comm->size; rank++)
        if (!weir_peer_is_local(weir_comm_peer(comm, rank)))
            window->net = weir_comm_peer(comm, rank)->group->net;
    if (!window->net || !weir_cpu_reaches(&window->memory))
        return WEIR_OK;
    window->region = (weir_net_region_t){.base = window->base, .bytes = key->bytes};
    WEIR_TRY(weir_net_register(window->net, &window->region));
    key->has_net_key = true;
    key->net = window->region.key;
    return WEIR_OK;
}

void weir_window_register_gpu(weir_window_t *window, weir_window_key_t *key)
{
    if (window->memory.kind != WEIR_MEMORY_DEVICE || key->bytes <= WEIR_NET_EAGER_BYTES)
        return;
    window->gpu_region = weir_comm_register_with_adapter(window->child.comm, window->owner_gpu,
                                                         window->memory.address, key->bytes);
    if (!window->gpu_region)
        return;
    key->gpu_region = window->gpu_region->id;
    key->net = window->gpu_region->net.key;
}

/* If attaching fails, the puts take slots. */
void weir_window_attach_gpu(weir_window_t *window, const weir_access_t *access)
{
    const weir_window_key_t *key = weir_window_key(window, access->peer);
    weir_peer_t *peer = weir_comm_peer(window->child.comm, access->peer);
    weir_target_t *target = window->peers[access->peer].target;
    if (!key->gpu_region || target->has_tried_gpu_region || access->kind != WEIR_PUT ||
        access->bytes <= WEIR_NET_EAGER_BYTES || !(peer->caps & WEIR_CAP_GPU_DIRECT))
        return;
    target->has_tried_gpu_region = true;
    weir_gpu_remote_attach(peer, key->gpu_region, &key->net);
}

typedef struct {
    weir_window_t *window;
    const weir_net_op_t *op;
    int rank;
    uint64_t deadline; /* 0 until an abort */
} wait_t;

static bool is_out_of_grace(wait_t *wait)
{
    if (!wait->deadline && !weir_comm_is_open(wait->window->child.comm))
        wait->deadline =
            weir_now() + weir_abort_grace(wait->op ? wait->op->bytes : wait->window->region.bytes);
    return wait->deadline && weir_now() > wait->deadline;
}

static bool is_deregistered(void *arg)
{
    wait_t *wait = arg;
    return weir_net_deregister(wait->window->net, &wait->window->region, is_out_of_grace(wait));
}

/* What the network still holds is noted in the communicator. */
void weir_window_deregister(weir_window_t *window)
{
    weir_progress_lock(); /* the window is still being served */
    weir_gpu_region_t *gpu_region = window->gpu_region;
    window->gpu_region = NULL;
    weir_progress_unlock();
    weir_comm_deregister_from_adapter(window->child.comm, gpu_region);
    for (int rank = 0; rank < window->child.comm->size; rank++)
        if (window->peers[rank].target)
            weir_net_detach(window->net, &window->peers[rank].target->remote);
    weir_progress_lock();
    weir_progress_wait(is_deregistered, &(wait_t){.window = window});
    if (window->region.is_held)
        weir_comm_note_held_buffer(window->child.comm, window->base, window->region.bytes);
    weir_progress_unlock();
}

static bool is_op_over(void *arg)
{
    wait_t *wait = arg;
    weir_window_note_wait(wait->window, wait->rank);
    return wait->op->is_complete || is_out_of_grace(wait);
}

/* run, flush and make need the progress lock. */
static weir_status_t run(weir_window_t *window, int rank, weir_net_op_t *op,
                         weir_status_t (*start)(weir_net_t *net, weir_net_op_t *op))
{
    WEIR_TRY(weir_error_raise(&window->child.comm->failure));
    WEIR_TRY(start(window->net, op));
    if (!op->is_complete) {
        weir_progress_wait(is_op_over, &(wait_t){window, op, rank, 0});
        weir_window_end_wait(window);
        if (!weir_net_abandon(window->net, op))
            weir_comm_note_held_buffer(window->child.comm, op->local, op->bytes);
    }
    WEIR_TRY(weir_error_raise(&window->child.comm->failure));
    if (op->status == WEIR_OK)
        return WEIR_OK;
    /* The target has given up the window, and the notice of its abort is on the way. */
    return weir_fail(WEIR_ERR_ABORTED, "the window of a rank on another node is gone");
}

static weir_status_t flush(weir_window_t *window, int rank)
{
    weir_target_t *target = window->peers[rank].target;
    const uint64_t issued = target->issued;
    if (issued > target->flushed)
        WEIR_TRY(run(window, rank, &(weir_net_op_t){.remote = &target->remote}, weir_net_flush));
    target->flushed = weir_max(target->flushed, issued);
    return WEIR_OK;
}

/* Makes a part of a put or a get, and then the signal, if there is one. That may be `copy` itself.
 */
static weir_status_t make(weir_window_t *window, const weir_access_t *copy, size_t done,
                          const weir_access_t *signal)
{
    weir_target_t *target = window->peers[copy->peer].target;
    weir_net_op_t op = {.remote = &target->remote};
    if (signal) {
        op.signal.remote = &target->remote;
        op.signal.offset = signal->offset;
        op.signal.value = signal->value;
        op.signal.bytes = signal->bytes;
    }
    if (copy->kind != WEIR_SIGNAL) {
        op.local = (char *)copy->buf + done;
        op.offset = copy->offset + done;
        op.bytes = weir_min(copy->bytes - done, WEIR_NET_MAX_BYTES);
    }
    if (copy->kind == WEIR_GET)
        return run(window, copy->peer, &op, weir_net_get);
    if (target->issued - target->flushed > MOST_UNFLUSHED)
        WEIR_TRY(flush(window, copy->peer));
    target->issued += weir_min(op.bytes, WEIR_EAGER_PUT_BYTES) + WEIR_WINDOW_COST_OF_A_PUT;
    return run(window, copy->peer, &op, weir_net_put);
}

weir_status_t weir_window_by_net(weir_window_t *window, const weir_access_t *access,
                                 const weir_access_t *signal)
{
    if (!access->bytes)
        return weir_window_flush_net(window, access->peer);
    if (access->kind == WEIR_SIGNAL)
        signal = access;
    weir_status_t status = WEIR_OK;
    weir_progress_lock();
    for (size_t done = 0; status == WEIR_OK && done < access->bytes; done += WEIR_NET_MAX_BYTES)
        status =
            make(window, access, done, access->bytes - done <= WEIR_NET_MAX_BYTES ? signal : NULL);
    weir_progress_unlock();
    return status;
}

weir_status_t weir_window_flush_net(weir_window_t *window, int rank)
{
    if (!window->peers[rank].target)
        return WEIR_OK;
    weir_progress_lock();
    const weir_status_t status = flush(window, rank);
    weir_progress_unlock();
    return status;
}
