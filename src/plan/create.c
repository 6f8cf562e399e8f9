/* Creating and destroying plans. */
#include "base/sizes.h"
#include "mem/classify.h"
#include "p2p/exchange.h"
#include "plan/plan.h"
#include "profile/nvtx.h"

#include <stdio.h>
#include <stdlib.h>

enum { PARTS = 3 };

/* Of a shape's data, list or count. NULL if it has none. */
static const weir_memory_t *memory_of_part(const weir_plan_t *plan, size_t part)
{
    const weir_shape_t *shape = &plan->shapes[part / PARTS];
    const weir_integers_t *integers =
        part % PARTS == 1 ? &shape->device_list : &shape->device_count;
    if (part % PARTS == 0)
        return shape->bytes ? &shape->memory : NULL;
    return integers->at ? &integers->memory : NULL;
}

static weir_status_t choose_mover(const char *function, weir_plan_t *plan)
{
    const size_t parts = PARTS * plan->shape_count;
    size_t first = 0;
    while (first < parts &&
           (!memory_of_part(plan, first) || weir_cpu_reaches(memory_of_part(plan, first))))
        first++;
    if (first == parts)
        return WEIR_OK;
    WEIR_TRY(weir_gpu_of_memory(memory_of_part(plan, first), &plan->gpu));
    weir_device_t *device = plan->gpu->device;
    for (size_t i = 0; i < parts; i++)
        if (memory_of_part(plan, i) && !weir_device_reaches(device, memory_of_part(plan, i)))
            return weir_fail(
                WEIR_ERR_UNSUPPORTED,
                "%s: transfers[%zu] is on GPU %d, which cannot reach %stransfers[%zu]%s", function,
                plan->shapes[first / PARTS].position, device->ordinal,
                i % PARTS ? "the list or the count of " : "", plan->shapes[i / PARTS].position,
                i % PARTS ? "" : "; make a plan for each");
    return device->ops->create_queue(device, &plan->queue);
}

static weir_status_t form_conns(weir_plan_t *plan, weir_shape_t *shapes, size_t count)
{
    plan->conns = calloc(count + 1, sizeof *plan->conns);
    if (!plan->conns)
        return weir_fail_memory("a plan");
    weir_plan_conn_t *conn = NULL;
    for (weir_shape_t *shape = shapes; shape < shapes + count; shape++) {
        if (!conn || conn->sends != shape->sends || conn->peer != shape->peer) {
            conn = &plan->conns[plan->conn_count++];
            *conn = (weir_plan_conn_t){.sends = shape->sends,
                                       .peer = shape->peer,
                                       .shapes = shape,
                                       .memory_kind = shape->memory.kind};
        }
        conn->has_counts |= weir_shape_is_counted(shape);
        conn->shape_count++;
        conn->payload += shape->bytes;
        conn->bytes += weir_shape_slot_bytes(shape);
        plan->payloads[!shape->sends] += shape->bytes;
    }
    return WEIR_OK;
}

/* The connections of each direction are sorted by peer. */
static void find_opposites(weir_plan_t *plan)
{
    weir_plan_conn_t *end = plan->conns + plan->conn_count;
    weir_plan_conn_t *from = plan->conns;
    plan->is_symmetric = true;
    for (weir_plan_conn_t *to = plan->conns; to < end && to->sends; to++) {
        while (from < end && (from->sends || from->peer < to->peer))
            from++;
        to->opposite = from < end && from->peer == to->peer && from->chunks ? from : NULL;
        plan->is_symmetric &= to->opposite || !to->chunks;
    }
}

/* After the meeting every local rank has opened its GPU, so the processes that share one are known.
 */
static void choose_wait(weir_plan_t *plan)
{
    if (!plan->gpu)
        return;
    weir_progress_lock();
    plan->spins = weir_gpu_spins(plan->gpu);
    plan->most_blocks = weir_blocks_side_by_side(plan->gpu->device->processors, plan->gpu->rivals);
    weir_progress_unlock();
}

static void attach(weir_plan_t *plan)
{
    weir_comm_t *internal = plan->child.comm;
    weir_progress_lock();
    weir_child_attach(&plan->child, internal, ++internal->last_am_id, &weir_plan_ops);
    internal->objects++;
    weir_progress_unlock();
}

/* After the agreement: every sender has opened its slot channel, so the receivers may give credit.
 */
static void activate(weir_plan_t *plan)
{
    weir_comm_t *internal = plan->child.comm;
    for (unsigned phases = 0; phases <= WEIR_PLAN_RUN; phases++)
        plan->calls[phases] = (weir_plan_call_t){.plan = plan, .phases = phases};
    uint64_t *word = &weir_plan_page(plan)->stream_wait;
    plan->stream_wait = (weir_stream_wait_t){
        plan->gpu, word, plan->host.address + offsetof(weir_plan_page_t, stream_wait), 1,
        weir_plan_can_finish};
    weir_stream_wait_release(&plan->stream_wait);
    if (plan->gpu)
        plan->spin =
            weir_gpu_spin_words(plan->gpu, internal->abort_word,
                                plan->host.address + offsetof(weir_plan_page_t, heartbeat));
    weir_progress_lock();
    plan->child.heartbeat = &weir_plan_page(plan)->heartbeat;
    if (plan->has_integers)
        weir_plan_watch_for_faults(plan);
    weir_plan_begin_progress(plan);
    weir_progress_unlock();
}

static void stop(weir_plan_t *plan)
{
    weir_comm_t *internal = plan->child.comm;
    weir_progress_lock();
    weir_list_remove(&plan->cb.link);
    weir_alert_remove(&plan->alert);
    weir_alert_remove(&plan->fault_alert);
    weir_progress_set_busy_poll(&plan->wants_busy_poll, false);
    internal->objects--;
    weir_child_detach(&plan->child);
    weir_progress_unlock();
}

static void close_gpu_mappings(weir_plan_t *plan)
{
    for (size_t i = 0; i < plan->conn_count; i++)
        weir_mem_close(&plan->conns[i].peers_gpu);
}

/* Weir sees the end of a host function, but neither a kernel's nor a graph's launch. A host
 * function is not simply awaited, as CUDA never calls it after a fault. */
static void await_enqueued_work(weir_plan_t *plan)
{
    weir_progress_lock();
    const bool may_be_on_streams = plan->host_functions || plan->child.captured.count;
    const weir_gpu_set_t gpus =
        weir_gpu_set_of(plan->gpu) | (may_be_on_streams ? plan->stream_gpus : 0);
    weir_child_await_callbacks(&plan->child);
    weir_progress_unlock();
    weir_gpus_sync(gpus);
}

static void unmap_at_finalize(void *plan)
{
    await_enqueued_work(plan);
    close_gpu_mappings(plan);
}

static const weir_exposure_ops_t exposure_ops = {.unmap_at_finalize = unmap_at_finalize};

/* CUDA wants a mapping closed before its owner frees the memory, hence the agreement. Peers map
 * only Weir's own memory, which can go into quarantine, so after an abort a short wait is enough.
 */
static void end_exposure(weir_plan_t *plan)
{
    close_gpu_mappings(plan);
    if (plan->exposure)
        weir_exposure_end_mappings(plan->exposure);
    if (weir_comm_agree(plan->child.comm, WEIR_OK) != WEIR_OK && plan->device.rkey.id)
        weir_exposure_revoke(plan->exposure, weir_abort_grace(0));
}

/* Fails if the network may still read the program's memory, but frees all the same. */
static weir_status_t dismantle(weir_plan_t *plan)
{
    weir_error_t earlier = {0};
    weir_error_t held = {0};
    weir_error_keep(&earlier, WEIR_ERR_STATE);
    for (size_t i = 0; i < plan->conn_count; i++)
        weir_host_area_close(&plan->conns[i].peers_host);
    end_exposure(plan);
    weir_plan_close_doorbells(plan);
    const bool is_host_free = weir_plan_close_channels(plan);
    stop(plan);
    weir_error_keep(&held, weir_plan_deregister_sources(plan));
    if (is_host_free)
        weir_host_area_close(&plan->host);
    weir_host_area_close(&plan->request);
    weir_exposure_destroy(plan->exposure, &plan->device);
    weir_plan_close_combining(plan);
    weir_gpu_area_close(&plan->for_kernels);
    if (plan->queue.ops)
        plan->queue.ops->destroy(&plan->queue);
    free(plan->conns);
    free(plan->chunks);
    free(plan->notes);
    free(plan->offsets);
    weir_shapes_free(plan->shapes, plan->shape_count);
    free(plan->buffers);
    free(plan->by_address);
    free(plan->arguments);
    free(plan->binding.shifts);
    free(plan);
    weir_error_raise(&earlier);
    return weir_error_raise(&held);
}

/* In a halo, each field has a receive and a send for each direction. */
static weir_status_t read_transfers(const weir_plan_source_t *source, weir_plan_t *plan)
{
    const weir_halo_t *halo = source->halo;
    plan->is_halo = halo;
    plan->argument_count = halo ? halo->field_count : source->count;
    WEIR_TRY(weir_shapes_read(source->function, source->count, source->transfers, plan->child.comm,
                              &plan->shapes, &plan->shape_count));
    for (weir_shape_t *shape = plan->shapes; halo && shape < plan->shapes + plan->shape_count;
         shape++) {
        shape->argument = shape->position / 2 % halo->field_count;
        shape->origin = (uintptr_t)halo->fields[shape->argument];
    }
    return WEIR_OK;
}

/* *moved are the shapes that chunks move, for the caller to free once the plan is made. */
static weir_status_t prepare(const weir_plan_source_t *source, weir_plan_t *plan,
                             weir_shape_t **moved)
{
    WEIR_TRY((source->forward ? weir_plan_mirror : read_transfers)(source, plan));
    WEIR_TRY(choose_mover(source->function, plan));
    WEIR_TRY(weir_plan_list_buffers(plan));
    *moved = calloc(plan->shape_count + 1, sizeof **moved);
    if (!*moved)
        return weir_fail_memory("a plan");
    memcpy(*moved, plan->shapes, plan->shape_count * sizeof **moved);
    if (plan->is_reverse)
        WEIR_TRY(weir_plan_open_combining(plan, *moved));
    WEIR_TRY(form_conns(plan, *moved, plan->shape_count));
    return weir_plan_list_neighbours(plan);
}

/* `error` has this rank's own, if any. */
static weir_status_t connect_all(const char *function, weir_plan_t *plan, weir_error_t *error)
{
    attach(plan);
    WEIR_TRY(weir_plan_meet(plan));
    choose_wait(plan);
    weir_plan_choose_chunks(plan);
    WEIR_TRY(weir_plan_match(function, plan, error));
    weir_plan_count_chunks(plan);
    find_opposites(plan);
    WEIR_TRY(weir_plan_open_doorbells(plan, error));
    WEIR_TRY(weir_plan_place(plan, error));
    WEIR_TRY(weir_comm_agree(plan->child.comm, weir_error_raise(error)));
    weir_host_area_seal(&plan->host);
    activate(plan);
    return WEIR_OK;
}

weir_status_t weir_plan_make(const weir_plan_source_t *source, weir_status_t status,
                             weir_comm_t *comm, weir_plan_t **plan)
{
    const char *function = source->function;
    if (plan)
        *plan = NULL;
    else if (status == WEIR_OK)
        status = weir_fail(WEIR_ERR_ARGUMENT, "%s: plan is NULL", function);
    WEIR_TRY(weir_check_not_finalized(function));
    WEIR_NVTX_RANGE("%s", function);
    weir_plan_t *made = calloc(1, sizeof *made);
    if (!made)
        return weir_comm_give_up(comm->paired, weir_fail_memory("a plan"));
    made->child.comm = comm->paired;
    made->keeps_proxy = source->keeps_proxy;
    weir_error_t error = {0};
    weir_error_keep(&error, status);
    weir_error_keep(&error,
                    weir_exposure_create(comm->paired, &exposure_ops, made, &made->exposure));
    weir_shape_t *shapes = NULL;
    if (error.status == WEIR_OK)
        weir_error_keep(&error, prepare(source, made, &shapes));
    status = connect_all(function, made, &error);
    weir_plan_end_meeting(made);
    free(shapes);
    if (status == WEIR_OK && plan)
        *plan = made;
    else
        dismantle(made);
    return status;
}

weir_status_t weir_plan_create(size_t count, const weir_transfer_t *transfers, weir_comm_t *comm,
                               weir_plan_t **plan)
{
    WEIR_REQUIRE_POINTER(comm);
    return weir_plan_make(
        &(weir_plan_source_t){.function = __func__, .count = count, .transfers = transfers},
        WEIR_OK, comm, plan);
}

weir_status_t weir_plan_set_name(weir_plan_t *plan, const char *name)
{
    WEIR_REQUIRE_POINTER(plan);
    WEIR_REQUIRE_POINTER(name);
    weir_progress_lock();
    weir_copy_name(plan->name, name);
    weir_progress_unlock();
    return WEIR_OK;
}

static bool has_sent_all(void *plan)
{
    return !weir_plan_ops.is_sending(&((weir_plan_t *)plan)->child);
}

weir_status_t weir_plan_destroy(weir_plan_t *plan)
{
    WEIR_REQUIRE_POINTER(plan);
    WEIR_NVTX_RANGE("%s plan=%s", __func__, plan->name);
    weir_progress_lock();
    const bool is_started = plan->is_started && weir_comm_is_open(plan->child.comm);
    weir_progress_unlock();
    if (is_started)
        return weir_fail(WEIR_ERR_STATE, "%s: the plan has been started, and not awaited",
                         __func__);
    await_enqueued_work(plan);
    weir_child_check(&plan->child, weir_plan_flush_doorbells(plan));
    weir_progress_lock();
    weir_plan_check_for_fault(plan);
    weir_progress_wait(has_sent_all, plan);
    weir_progress_unlock();
    return dismantle(plan);
}
