/* Creating and destroying windows. */
#include "mem/classify.h"
#include "p2p/exchange.h"
#include "rma/window.h"

#include <stdlib.h>
#include <string.h>

/* The progress thread will post messages on the memory, and cannot map anything itself. */
static weir_status_t prepare_gpu(weir_window_t *window, weir_window_rkey_t *rkey)
{
    const weir_comm_t *comm = window->child.comm;
    const weir_memory_t *memory = &window->memory;
    WEIR_TRY(weir_gpu_of_memory(memory, &window->owner_gpu));
    WEIR_TRY(weir_window_adopt_gpu(window, window->owner_gpu));
    for (int rank = 0; rank < comm->size; rank++)
        if (weir_peer_is_local(weir_comm_peer(comm, rank)))
            WEIR_TRY(weir_gpu_reach(window->owner_gpu, comm->members[rank].peer->process,
                                    &(weir_side_t){0}));
    weir_mem_export(window->owner_gpu->device, memory, &rkey->gpu);
    return WEIR_OK;
}

static weir_status_t prepare(weir_window_t *window, weir_window_rkey_t *rkey, weir_window_t **out)
{
    static const char function[] = "weir_window_create";
    const size_t size = (size_t)window->child.comm->size;
    if (!out)
        return weir_fail(WEIR_ERR_ARGUMENT, "%s: window is NULL", function);
    WEIR_TRY(weir_buffer_check(function, "base", window->base, rkey->bytes, &window->memory));
    if ((uintptr_t)window->base % sizeof(uint64_t))
        return weir_fail(WEIR_ERR_ARGUMENT, "%s: base is not a multiple of 8, as its words must be",
                         function);
    window->rkeys = calloc(size, sizeof *window->rkeys);
    window->targets = calloc(size, sizeof *window->targets);
    if (!window->rkeys || !window->targets)
        return weir_fail_memory("a window");
    WEIR_TRY(weir_window_register(window, rkey));
    if (!weir_cpu_reaches(&window->memory))
        return prepare_gpu(window, rkey);
    weir_shared_describe(window->base, rkey);
    return WEIR_OK;
}

static weir_status_t open_window(weir_window_t *window, size_t bytes, weir_window_t **out)
{
    weir_comm_t *internal = window->child.comm;
    weir_window_rkey_t rkey;
    memset(&rkey, 0, sizeof rkey); /* the padding is sent too */
    rkey.bytes = bytes;
    weir_status_t status = prepare(window, &rkey, out);
    weir_progress_lock();
    uint32_t am_id = ++internal->last_am_id;
    if (status == WEIR_OK)
        status = weir_window_serve(window, internal, am_id);
    weir_progress_unlock();
    WEIR_TRY(weir_comm_agree(internal, status));
    return weir_comm_all_to_all(internal, &rkey, 0, window->rkeys, sizeof rkey);
}

static void dismantle(weir_window_t *window)
{
    weir_error_t earlier = {0};
    weir_error_keep(&earlier, WEIR_ERR_STATE);
    weir_window_deregister(window);
    weir_progress_lock();
    weir_window_stop_serving(window);
    weir_progress_unlock();
    weir_gpu_area_close(&window->table);
    weir_host_area_close(&window->page);
    if (window->queue.ops)
        window->queue.ops->destroy(&window->queue);
    pthread_mutex_destroy(&window->calls);
    free(window->rkeys);
    free(window->targets);
    free(window);
    weir_error_raise(&earlier);
}

weir_status_t weir_window_create(void *base, size_t bytes, weir_comm_t *comm,
                                 weir_window_t **window)
{
    if (window)
        *window = NULL;
    WEIR_REQUIRE_POINTER(comm);
    weir_window_t *made = calloc(1, sizeof *made);
    if (!made)
        return weir_comm_give_up(comm->paired, weir_fail_memory("a window"));
    made->child.comm = comm->paired;
    made->base = base;
    pthread_mutex_init(&made->calls, NULL);
    weir_status_t status = open_window(made, bytes, window);
    if (status == WEIR_OK && window)
        *window = made;
    else
        dismantle(made);
    return status;
}

static void await(bool (*is_over)(void *window), weir_window_t *window)
{
    weir_progress_lock();
    weir_progress_wait(is_over, window);
    weir_progress_unlock();
}

/* The empty all-to-all follows each rank's last active message. The agreement then keeps the memory
 * from being freed while a peer maps it. After an abort neither waits. */
weir_status_t weir_window_destroy(weir_window_t *window)
{
    WEIR_REQUIRE_POINTER(window);
    weir_comm_t *internal = window->child.comm;
    weir_progress_lock();
    weir_child_await_callbacks(&window->child);
    weir_progress_unlock();
    if (window->gpu || window->has_used_cuda_stream)
        weir_gpu_sync_all();
    await(weir_window_has_passed_cmds, window);
    for (int rank = 0; rank < internal->size; rank++)
        weir_child_check(&window->child, weir_window_flush_net(window, rank));
    weir_comm_all_to_all(internal, window, 0, window, 0);
    await(weir_window_has_served_all, window);
    weir_window_unmap(window);
    weir_comm_agree(internal, WEIR_OK);
    dismantle(window);
    return WEIR_OK;
}
