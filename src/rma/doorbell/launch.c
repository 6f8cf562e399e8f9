/* A window's doorbells: connecting them, giving them to users' kernels, and a stream's puts. */
#include "base/arguments.h"
#include "base/log.h"
#include "gpu/module.h"
#include "rma/window.h"

#include <stdlib.h>

static weir_function_t functions[] = {{.name = "weir_run_doorbell_window"}};
WEIR_MODULE(functions)

#define STAGING_BYTES (WEIR_STAGING_SLOTS * sizeof(weir_staging_slot_t))

/* On the lane cuda_ipc, UCX cannot tell in time that a peer's memory has no IPC handle. */
bool weir_window_suits_doorbell(const weir_window_t *window)
{
    return weir_settings.doorbell && window->net && window->memory.exportable &&
           window->keys->bytes;
}

static weir_status_t list_pairs(weir_window_t *window)
{
    const weir_comm_t *comm = window->child.comm;
    weir_doorbells_t *doorbells = &window->doorbells;
    doorbells->pairs = calloc((size_t)comm->size, sizeof *doorbells->pairs);
    if (!doorbells->pairs)
        return weir_comm_give_up(window->child.comm, weir_fail_memory("a window"));
    for (int rank = 0; rank < comm->size; rank++)
        if (weir_window_key(window, rank)->suits_doorbell && weir_doorbell_may_reach(comm, rank))
            doorbells->pairs[doorbells->count++].rank = rank;
    return WEIR_OK;
}

weir_status_t weir_window_open_doorbells(weir_window_t *window)
{
    weir_doorbells_t *doorbells = &window->doorbells;
    if (!window->keys->suits_doorbell)
        return WEIR_OK;
    WEIR_TRY(list_pairs(window));
    if (!doorbells->count)
        return WEIR_OK;
    if (weir_gpu_area_create(STAGING_BYTES, &window->queue, &window->staging) == WEIR_OK)
        doorbells->net =
            (weir_net_doorbell_t){.device = window->gpu->device,
                                  .memory = {{window->memory.address, window->keys->bytes},
                                             {window->staging.address, STAGING_BYTES}}};
    else
        weir_log(WEIR_LOG_WARN, "the proxy posts the puts of a window: %s", weir_last_error());
    WEIR_TRY(weir_doorbells_open(doorbells, window->child.comm));
    if (!doorbells->connected) {
        weir_gpu_area_close(&window->staging);
        return WEIR_OK;
    }
    weir_progress_lock();
    weir_window_add_alert(window);
    weir_progress_unlock();
    return WEIR_OK;
}

weir_status_t weir_window_close_doorbells(weir_window_t *window)
{
    const bool is_revoked = weir_doorbells_close(&window->doorbells, window->child.comm);
    weir_gpu_area_close(&window->staging);
    weir_gpu_area_close(&window->doorbell_table);
    if (is_revoked)
        return WEIR_OK;
    return weir_fail(WEIR_ERR_TIMEOUT,
                     "communicator %s was aborted, and UCX's lane cuda_ipc cannot take the window "
                     "from other ranks' kernels, so they may still write to the memory at %p: "
                     "neither free nor reuse that",
                     window->child.comm->name, (void *)window->base);
}

weir_status_t weir_window_upload_doorbells(weir_window_t *window)
{
    const weir_doorbells_t *doorbells = &window->doorbells;
    const size_t ranks = (size_t)window->child.comm->size;
    if (!doorbells->connected || window->doorbell_table.address)
        return WEIR_OK;
    weir_doorbell_t *table = calloc(ranks, sizeof *table);
    if (!table)
        return weir_fail_memory("a window");
    for (size_t i = 0; i < doorbells->count; i++)
        table[doorbells->pairs[i].rank] = doorbells->pairs[i].doorbell;
    weir_gpu_area_t *area = &window->doorbell_table;
    weir_status_t status = weir_gpu_area_create(ranks * sizeof *table, &window->queue, area);
    if (status == WEIR_OK)
        status = window->gpu->device->ops->upload(&window->queue, area->address, table,
                                                  ranks * sizeof *table);
    if (status != WEIR_OK)
        weir_gpu_area_close(area);
    free(table);
    return status;
}

/* It waits only for the adapter, and for blocks that do. So it needs no limit on waiting kernels.
 */
weir_status_t weir_window_ring(const weir_window_t *window, weir_doorbell_launch_t *launch,
                               weir_stream_t *stream)
{
    const uint64_t bytes = launch->ops[0].bytes;
    const uint64_t blocks =
        bytes > WEIR_STAGED_BYTES
            ? weir_min(weir_divide_up(bytes, WEIR_STAGED_BYTES / 2), WEIR_STAGING_SLOTS)
            : 1;
    launch->page = window->page.address;
    return stream->queue.ops->launch(
        &stream->queue, &(weir_kernel_t){functions, (unsigned)blocks, WEIR_BLOCK_THREADS, launch,
                                         sizeof *launch, WEIR_NEXT_ONE_BLOCK});
}
