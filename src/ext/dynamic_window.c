/* A window over the address space. Peers have no key for it, so each access is an active message,
 * which the target serves as for any GPU memory that cannot be mapped. */
#include "ext/ext.h"
#include "rma/landing.h"
#include "rma/window.h"

weir_status_t weir_ext_window_create_dynamic(weir_comm_t *comm, weir_window_t **window)
{
    WEIR_TRY(weir_window_create((void *)WEIR_EXT_DYNAMIC_BASE, 0, comm, window));
    weir_window_t *made = *window;
    weir_progress_lock();
    for (int i = 0; i < comm->size; i++)
        made->keys[i] = (weir_window_key_t){.bytes = INT64_MAX};
    made->expects_ams = false;
    weir_window_update_polling(made);
    weir_progress_unlock();
    return WEIR_OK;
}

static bool has_lost_gpu(const weir_window_t *window)
{
    return window->gpu && weir_gpus_count_resets() && weir_queue_is_lost(&window->queue);
}

static void forget_gpu(weir_window_t *window)
{
    for (int rank = 0; rank < window->child.comm->size; rank++) {
        weir_target_t *target = window->peers[rank].target;
        if (!target)
            continue;
        weir_host_area_close(&target->for_gpu);
        weir_mem_close(&target->device);
        target->address = 0;
        target->has_tried_gpu = false;
    }
    weir_progress_lock();
    window->polled_page = NULL;
    window->child.heartbeat = NULL;
    weir_progress_unlock();
    weir_window_leave_gpu(window);
    window->queue = (weir_queue_t){0};
    window->gpu = NULL;
}

bool weir_ext_window_survive_reset(weir_window_t *window)
{
    pthread_mutex_lock(&window->calls);
    const bool has_lost = has_lost_gpu(window);
    if (has_lost)
        forget_gpu(window);
    pthread_mutex_unlock(&window->calls);
    return has_lost;
}

static weir_status_t take_gpu(weir_window_t *window, weir_gpu_t *gpu, const weir_memory_t *memory)
{
    weir_landing_ref_t landing;
    WEIR_TRY(weir_window_prepare_to_serve(window, gpu));
    WEIR_TRY(weir_landing_open(gpu, &landing));
    weir_progress_lock();
    window->memory = (weir_memory_t){
        .kind = memory->kind, .ordinal = memory->ordinal, .address = WEIR_EXT_DYNAMIC_BASE};
    gpu->windows += !window->owner_gpu;
    window->owner_gpu = gpu;
    window->expects_ams = window->net;
    weir_window_update_polling(window);
    weir_progress_unlock();
    return WEIR_OK;
}

/* The GPU is taken each time, as it may have been reset since. */
weir_status_t weir_ext_window_attach(weir_window_t *window, const weir_memory_t *memory)
{
    weir_gpu_t *gpu = NULL;
    weir_ext_window_survive_reset(window);
    WEIR_TRY(weir_gpu_of_memory(memory, &gpu));
    pthread_mutex_lock(&window->calls);
    const weir_status_t status =
        window->owner_gpu && window->owner_gpu != gpu
            ? weir_fail(WEIR_ERR_UNSUPPORTED,
                        "this rank has attached memory of another GPU to the window")
            : take_gpu(window, gpu, memory);
    pthread_mutex_unlock(&window->calls);
    return status;
}
