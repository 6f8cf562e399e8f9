/* Mapping the peers' parts of a window, each when it is first used. */
#include "base/arguments.h"
#include "comm/timer.h"
#include "gpu/registry.h"
#include "mem/classify.h"
#include "rma/window.h"

#include <stdlib.h>
#include <string.h>

/* For each GPU, which of its device segment's FIFO counts are taken. The progress lock guards it.
 */
static bool is_count_taken[WEIR_MOST_GPUS][WEIR_MOST_WINDOWS];

static uint64_t first_count(const weir_gpu_t *gpu)
{
    return gpu->dev_segment + offsetof(weir_dev_segment_t, cmds_pushed);
}

/* Allocating GPU memory in a call could wait for a stream, so the count is in the device segment.
 */
static uint64_t take_count(const weir_gpu_t *gpu)
{
    bool *taken = is_count_taken[gpu->index];
    weir_progress_lock();
    bool *vacant = memchr(taken, false, WEIR_MOST_WINDOWS);
    if (vacant)
        *vacant = true;
    weir_progress_unlock();
    return vacant ? first_count(gpu) + (uint64_t)(vacant - taken) * sizeof(uint64_t) : 0;
}

/* A count that cannot be reset stays taken. */
static void return_count(weir_window_t *window, const weir_gpu_t *gpu)
{
    static const uint64_t zero;
    if (weir_queue_is_lost(&window->queue)) /* the count has gone with the old device segment */
        return;
    if (window->has_used_fifo && gpu->device->ops->upload(&window->queue, window->cmds_pushed,
                                                          &zero, sizeof zero) != WEIR_OK)
        return;
    weir_progress_lock();
    is_count_taken[gpu->index][(window->cmds_pushed - first_count(gpu)) / sizeof zero] = false;
    weir_progress_unlock();
}

weir_status_t weir_window_adopt_gpu(weir_window_t *window, weir_gpu_t *gpu)
{
    if (window->gpu)
        return WEIR_OK;
    if (!window->queue.handle)
        WEIR_TRY(gpu->device->ops->create_queue(gpu->device, &window->queue));
    const size_t answers = (size_t)window->child.comm->size * sizeof(weir_window_answers_t);
    WEIR_TRY(
        weir_host_area_create(sizeof(weir_window_page_t) + answers, gpu->device, &window->page));
    weir_host_area_seal(&window->page);
    window->cmds_pushed = take_count(gpu);
    if (!window->cmds_pushed) {
        weir_host_area_close(&window->page);
        return weir_fail(WEIR_ERR_LIMIT, "a GPU can use at most %d windows at once",
                         WEIR_MOST_WINDOWS);
    }
    weir_window_page_t *page = (weir_window_page_t *)(void *)window->page.at;
    page->spin =
        weir_gpu_spin_words(gpu, window->child.comm->abort_word,
                            window->page.address + offsetof(weir_window_page_t, heartbeat));
    window->gpu = gpu;
    weir_progress_lock();
    window->polled_page = page;
    window->child.heartbeat = &page->heartbeat;
    weir_progress_unlock();
    return WEIR_OK;
}

void weir_window_leave_gpu(weir_window_t *window)
{
    if (window->gpu)
        return_count(window, window->gpu);
    weir_gpu_area_close(&window->table);
    weir_host_area_close(&window->page);
    if (window->queue.ops)
        window->queue.ops->destroy(&window->queue);
}

static weir_status_t map_for_gpu(weir_window_t *window, int rank, weir_target_t *target)
{
    const weir_window_rkey_t *rkey = &target->rkey;
    weir_process_t *process = weir_comm_peer(window->child.comm, rank)->process;
    const bool is_own = rank == window->child.comm->rank;
    if (!is_own && weir_window_rkey_is_mappable(rkey))
        WEIR_TRY(weir_exposure_begin_mapping(window->exposure, rank));
    if (is_own && weir_device_reaches(window->gpu->device, &window->memory)) {
        target->address = window->memory.address;
        target->same_gpu = window->memory.kind == WEIR_MEMORY_DEVICE;
        target->has_atomics = window->owner_gpu;
    } else if (rkey->has_host_key) {
        WEIR_TRY(weir_host_area_map(&rkey->host, window->gpu->device, &target->for_gpu));
        target->address = target->for_gpu.address + rkey->host_offset;
    } else if (!is_own && weir_gpu_import(window->gpu, process, &rkey->gpu, &target->device)) {
        target->address = target->device.base + rkey->gpu.offset;
        target->same_gpu = weir_rkey_is_on(&rkey->gpu, window->gpu->device);
        target->has_atomics =
            window->gpu->device->ops->has_atomics_to(window->gpu->device, rkey->gpu.uuid);
    }
    /* Either end may be a kernel of the program's. */
    target->same_gpu &= !window->gpu->device->has_own_sync_domain;
    target->has_tried_gpu = true;
    return WEIR_OK;
}

static weir_status_t attach(weir_window_t *window, int rank, weir_target_t *target)
{
    const weir_window_key_t *key = weir_window_key(window, rank);
    if (target->has_remote || !key->has_net_key)
        return WEIR_OK;
    target->remote = (weir_net_remote_t){.rank = weir_comm_peer(window->child.comm, rank)->rank,
                                         .key = key->net};
    WEIR_TRY(weir_net_attach(window->net, &target->remote));
    target->has_remote = true;
    return WEIR_OK;
}

weir_status_t weir_window_reach(weir_window_t *window, int rank, weir_target_t **reached)
{
    const weir_comm_t *comm = window->child.comm;
    weir_target_t *target = window->peers[rank].target;
    if (!target) {
        weir_progress_lock();
        const weir_status_t status = weir_window_target(window, rank, &target);
        weir_progress_unlock();
        WEIR_TRY(status);
    }
    const weir_window_rkey_t *rkey = &target->rkey;
    *reached = target;
    if (!weir_peer_is_local(weir_comm_peer(comm, rank)))
        return attach(window, rank, target);
    if (rank == comm->rank) {
        target->at = window->owner_gpu ? NULL : window->base;
    } else if (rkey->has_host_key && !target->at) {
        WEIR_TRY(weir_exposure_begin_mapping(window->exposure, rank));
        WEIR_TRY(weir_host_area_map(&rkey->host, NULL, &target->for_cpu));
        target->at = target->for_cpu.at + rkey->host_offset;
    }
    return window->gpu && !target->has_tried_gpu ? map_for_gpu(window, rank, target) : WEIR_OK;
}

void weir_window_unmap(weir_window_t *window)
{
    pthread_mutex_lock(&window->calls);
    for (int rank = 0; rank < window->child.comm->size; rank++) {
        weir_target_t *target = window->peers[rank].target;
        if (!target)
            continue;
        weir_host_area_close(&target->for_cpu);
        weir_host_area_close(&target->for_gpu);
        weir_mem_close(&target->device);
    }
    pthread_mutex_unlock(&window->calls);
}

/* For users' kernels --------------------------------------------------------------------------- */

static const char function[] = "weir_window_for_device";

static uint64_t timer_of_puts(weir_window_t *window, int rank)
{
    if (!weir_profile_clock())
        return 0;
    weir_timed_call_t call = weir_timed_kernel_call(&window->child, NULL, window->gpu);
    weir_timed_call_add_traffic(
        &call, (weir_traffic_t){1, 0, window->child.comm->members[rank].world_rank});
    return weir_timed_call_export(
        &call, (weir_sample_t){"weir_device_put", "Weir", WEIR_MEMORY_DEVICE, 0, 0});
}

static uint64_t timer_of_waits(weir_window_t *window)
{
    weir_timed_call_t call =
        weir_timed_kernel_call(&window->child, window->child.comm->name, window->gpu);
    return weir_profile_clock()
               ? weir_timed_call_export(&call, (weir_sample_t){.operation = "weir_device_wait"})
               : 0;
}

static weir_status_t describe_peers(weir_window_t *window, weir_device_peer_t *peers,
                                    bool *has_indirect)
{
    const uint64_t wait_timer = timer_of_waits(window);
    weir_store(&window->polled_page->wait_timer, wait_timer);
    weir_store(&window->polled_page->peers, window->table.address);
    for (int rank = 0; rank < window->child.comm->size; rank++) {
        weir_target_t *target = NULL;
        if (weir_peer_is_local(weir_comm_peer(window->child.comm, rank)))
            WEIR_TRY(weir_window_reach(window, rank, &target));
        WEIR_TRY(weir_window_flush_net(window, rank)); /* or kernels could overtake puts */
        const uint64_t timer = timer_of_puts(window, rank);
        peers[rank] = (weir_device_peer_t){target ? target->address : 0,
                                           weir_window_key(window, rank)->bytes,
                                           window->page.address,
                                           window->cmds_pushed,
                                           rank,
                                           target && target->same_gpu,
                                           timer && wait_timer,
                                           target && target->has_atomics,
                                           timer};
        *has_indirect |= !peers[rank].address && peers[rank].bytes;
    }
    return WEIR_OK;
}

/* The proxy's puts and those that kernels post would overtake each other. */
static weir_status_t choose_handles(weir_window_t *window, bool rings)
{
    if (window->doorbells.connected && window->table.address &&
        rings != (window->doorbell_table.address != 0))
        return weir_fail(WEIR_ERR_STATE,
                         "%s: the window has a %s, and cannot have handles of both kinds", function,
                         rings ? "weir_device_window_t" : "weir_doorbell_window_t");
    return rings ? weir_window_upload_doorbells(window) : WEIR_OK;
}

static weir_status_t publish(weir_window_t *window, weir_gpu_t *gpu, bool rings,
                             weir_device_peer_t *peers, weir_device_window_t *device)
{
    const weir_comm_t *comm = window->child.comm;
    const size_t bytes = (size_t)comm->size * sizeof *peers;
    WEIR_TRY(weir_exposure_give_addresses(window->exposure));
    WEIR_TRY(weir_window_adopt_gpu(window, gpu));
    if (window->gpu != gpu)
        return weir_fail(WEIR_ERR_ARGUMENT,
                         "weir_window_for_device: stream belongs to another CUDA "
                         "context than the one that uses the window");
    WEIR_TRY(choose_handles(window, rings));
    if (!window->table.address)
        WEIR_TRY(weir_gpu_area_create(bytes, &window->queue, &window->table));
    bool has_indirect = false;
    WEIR_TRY(describe_peers(window, peers, &has_indirect));
    WEIR_TRY(gpu->device->ops->upload(&window->queue, window->table.address, peers, bytes));
    *device = (weir_device_window_t){peers[comm->rank], window->table.address, comm->size};
    weir_progress_lock();
    weir_window_add_alert(window);
    window->has_used_fifo = true;
    window->expects_ams |= has_indirect;
    for (int rank = 0; rank < comm->size; rank++)
        window->may_push_adds |= peers[rank].bytes && !peers[rank].has_atomics;
    weir_window_update_polling(window);
    weir_progress_unlock();
    return WEIR_OK;
}

static weir_status_t export_window(weir_window_t *window, weir_stream_t *stream, bool rings,
                                   weir_device_window_t *device)
{
    WEIR_TRY(weir_check_not_finalized(function));
    WEIR_TRY(weir_stream_check_cuda(function, stream, &stream));
    weir_device_peer_t *peers = calloc((size_t)window->child.comm->size, sizeof *peers);
    if (!peers)
        return weir_fail_memory("a window");
    pthread_mutex_lock(&window->calls);
    weir_status_t status = publish(window, stream->gpu, rings, peers, device);
    pthread_mutex_unlock(&window->calls);
    free(peers);
    return status;
}

weir_status_t weir_window_export(weir_window_t *window, weir_stream_t *stream, int layout,
                                 weir_device_window_t *device)
{
    WEIR_TRY(weir_check_export(function, window, "window", layout, device));
    return export_window(window, stream, false, device);
}

weir_status_t weir_window_export_doorbell(weir_window_t *window, weir_stream_t *stream, int layout,
                                          int post_version, weir_doorbell_window_t *device)
{
    WEIR_TRY(weir_check_export(function, window, "window", layout, device));
    WEIR_TRY(weir_doorbells_check_kernels(function, &window->doorbells, post_version));
    WEIR_TRY(export_window(window, stream, true, &device->plain));
    device->doorbells = window->doorbell_table.address;
    return WEIR_OK;
}
