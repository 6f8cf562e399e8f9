/* Creating and destroying windows. */
#include "base/sizes.h"
#include "mem/classify.h"
#include "p2p/exchange.h"
#include "profile/nvtx.h"
#include "rma/landing.h"
#include "rma/window.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* After an abort, how long a destroy waits for the peers to unmap, unless WEIR_TIMEOUT is set. */
enum { SECONDS_FOR_PEERS = 30 };

static void await(bool (*is_over)(void *window), weir_window_t *window)
{
    weir_progress_lock();
    weir_progress_wait(is_over, window);
    weir_progress_unlock();
}

static void await_enqueued_work(weir_window_t *window)
{
    weir_progress_lock();
    weir_child_await_callbacks(&window->child);
    weir_progress_unlock();
    weir_gpus_sync(weir_gpu_set_of(window->gpu));
}

static void unmap_at_finalize(void *window)
{
    await_enqueued_work(window);
    weir_window_unmap(window);
}

static bool has_no_calls(void *arg)
{
    const weir_window_t *window = arg;
    return !window->calls_under_way && !window->child.callbacks;
}

/* Later calls fail. Closing a mapping waits for the enqueued kernels, and unlike a synchronisation
 * spoils no capture. */
static void unmap_revoked(void *window)
{
    weir_progress_lock();
    weir_progress_wait_without_cuda(has_no_calls, window);
    weir_progress_unlock();
    weir_window_unmap(window);
}

static const weir_exposure_ops_t exposure_ops = {unmap_at_finalize, unmap_revoked};

/* The progress thread will post messages on the memory, and cannot map anything itself. */
weir_status_t weir_window_prepare_to_serve(weir_window_t *window, weir_gpu_t *gpu)
{
    const weir_comm_t *comm = window->child.comm;
    WEIR_TRY(weir_window_adopt_gpu(window, gpu));
    for (int rank = 0; rank < comm->size; rank++)
        if (weir_peer_is_local(weir_comm_peer(comm, rank)))
            WEIR_TRY(weir_gpu_reach(gpu, comm->members[rank].peer->process, &(weir_side_t){0}));
    return WEIR_OK;
}

static weir_status_t prepare_gpu(weir_window_t *window, weir_window_rkey_t *rkey)
{
    const weir_comm_t *comm = window->child.comm;
    const weir_memory_t *memory = &window->memory;
    WEIR_TRY(weir_gpu_of_memory(memory, &window->owner_gpu));
    WEIR_TRY(weir_window_prepare_to_serve(window, window->owner_gpu));
    weir_mem_export(window->owner_gpu->device, memory, &rkey->gpu);
    weir_window_register_gpu(window, window->keys);
    window->keys->suits_doorbell = weir_window_suits_doorbell(window);
    /* Looking for puts slows a wait, so it is done only if peers cannot map the memory. */
    weir_landing_ref_t landing;
    WEIR_TRY(weir_landing_open(window->owner_gpu, &landing));
    if (window->net || (!rkey->gpu.id && comm->size > 1))
        window->landing = landing;
    return WEIR_OK;
}

static weir_status_t prepare(weir_window_t *window, weir_window_rkey_t *rkey, weir_window_t **out)
{
    static const char function[] = "weir_window_create";
    weir_window_key_t *key = window->keys;
    if (!out)
        return weir_fail(WEIR_ERR_ARGUMENT, "%s: window is NULL", function);
    WEIR_TRY(
        weir_buffer_check_lasting(function, "base", window->base, key->bytes, &window->memory));
    if ((uintptr_t)window->base % sizeof(uint64_t))
        return weir_fail(WEIR_ERR_ARGUMENT, "%s: base is not a multiple of 8, as its words must be",
                         function);
    WEIR_TRY(weir_window_register(window, key));
    if (!weir_cpu_reaches(&window->memory))
        return prepare_gpu(window, rkey);
    weir_shared_describe(window->base, key->bytes, rkey);
    return WEIR_OK;
}

static weir_status_t open_window(weir_window_t *window, size_t bytes, weir_window_t **out)
{
    weir_comm_t *internal = window->child.comm;
    weir_window_rkey_t rkey;
    memset(&rkey, 0, sizeof rkey); /* the padding is sent too */
    window->keys->bytes = bytes;
    weir_status_t status = weir_exposure_create(internal, &exposure_ops, window, &window->exposure);
    if (status == WEIR_OK)
        status = prepare(window, &rkey, out);
    weir_progress_lock();
    uint32_t am_id = ++internal->last_am_id;
    if (status == WEIR_OK)
        weir_window_begin_serving(window, internal, am_id);
    weir_progress_unlock();
    WEIR_TRY(weir_window_share_keys(window, status, &rkey));
    return weir_window_open_doorbells(window);
}

/* A peer's enqueued work, its graphs and its kernels may touch the memory until it unmaps it. */
static weir_status_t revoke_mappings(const weir_window_t *window)
{
    const uint64_t seconds = weir_settings.timeout ? weir_settings.timeout : SECONDS_FOR_PEERS;
    const int rank =
        weir_exposure_revoke(window->exposure, weir_min(seconds, INT32_MAX) * WEIR_SECOND);
    if (rank < 0)
        return WEIR_OK;
    return weir_fail(WEIR_ERR_TIMEOUT,
                     "communicator %s was aborted, and rank %d has not unmapped the window in "
                     "%" PRIu64 " s, so its streams, graphs or kernels may still read or write "
                     "the memory at %p: neither free nor reuse that",
                     window->child.comm->name, rank, seconds, (void *)window->base);
}

static void free_window(weir_window_t *window)
{
    for (int rank = 0; window->peers && rank < window->child.comm->size; rank++) {
        free(window->peers[rank].target);
        free(window->peers[rank].origin);
    }
    free(window->keys);
    free(window->peers);
    free(window);
}

static weir_window_t *allocate_window(weir_comm_t *internal)
{
    weir_window_t *window = calloc(1, sizeof *window);
    if (!window)
        return NULL;
    window->child.comm = internal;
    window->keys = calloc((size_t)internal->size, sizeof *window->keys);
    window->peers = calloc((size_t)internal->size, sizeof *window->peers);
    if (window->keys && window->peers)
        return window;
    free_window(window);
    return NULL;
}

/* Fails if a peer or the network may still touch the program's memory, but frees all the same. */
static weir_status_t dismantle(weir_window_t *window)
{
    weir_error_t earlier = {0};
    weir_error_t exposed = {0};
    weir_error_keep(&earlier, WEIR_ERR_STATE);
    if (window->is_mappable)
        weir_error_keep(&exposed, revoke_mappings(window));
    weir_exposure_destroy(window->exposure, NULL);
    weir_error_keep(&exposed, weir_window_close_doorbells(window));
    weir_window_deregister(window);
    weir_progress_lock();
    weir_window_stop_serving(window);
    weir_error_keep(&exposed, weir_error_raise(&window->child.comm->held_buffer));
    weir_progress_unlock();
    weir_window_leave_gpu(window);
    pthread_mutex_destroy(&window->calls);
    free_window(window);
    weir_error_raise(&earlier);
    return weir_error_raise(&exposed);
}

weir_status_t weir_window_create(void *base, size_t bytes, weir_comm_t *comm,
                                 weir_window_t **window)
{
    if (window)
        *window = NULL;
    WEIR_TRY(weir_check_comm(__func__, comm));
    WEIR_NVTX_RANGE("%s bytes=%zu", __func__, bytes);
    weir_window_t *made = allocate_window(comm->paired);
    if (!made)
        return weir_comm_give_up(comm->paired, weir_fail_memory("a window"));
    made->base = base;
    pthread_mutex_init(&made->calls, NULL);
    weir_status_t status = open_window(made, bytes, window);
    if (status == WEIR_OK && window) {
        *window = made;
        return WEIR_OK;
    }
    if (made->cb.poll) /* after an abort, a peer may have finished, and begun its accesses */
        await(weir_window_is_idle, made);
    WEIR_TRY(dismantle(made));
    return status;
}

/* Only the ranks that this one has accessed get a message. */
static void complete_own_accesses(weir_window_t *window)
{
    const int size = window->child.comm->size;
    await_enqueued_work(window);
    await(weir_window_has_passed_cmds, window);
    for (int rank = 0; rank < size; rank++)
        weir_child_check(&window->child, weir_window_flush_net(window, rank));
    weir_progress_lock();
    for (int rank = 0; rank < size; rank++)
        if (window->peers[rank].target && window->peers[rank].target->needs_flush)
            weir_window_begin_flush(window, rank, true);
    for (int rank = 0; rank < size; rank++)
        if (window->peers[rank].target && window->peers[rank].target->needs_flush)
            weir_window_await_flush(window, rank, window->peers[rank].target->flushes);
    weir_progress_unlock();
}

/* The agreement shows that all accesses are complete, and that no peer maps the memory. After an
 * abort it does not wait, and kernels may outlast the messages that they served. */
weir_status_t weir_window_destroy(weir_window_t *window)
{
    WEIR_REQUIRE_POINTER(window);
    WEIR_NVTX_RANGE("%s window=%u", __func__, window->child.am_id);
    complete_own_accesses(window);
    weir_window_unmap(window);
    weir_exposure_end_mappings(window->exposure);
    if (weir_comm_agree(window->child.comm, WEIR_OK) == WEIR_OK)
        window->is_mappable = false;
    await(weir_window_is_idle, window);
    if (weir_comm_is_aborted(window->child.comm))
        await_enqueued_work(window);
    return dismantle(window);
}
