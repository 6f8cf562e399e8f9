/* The process's collective resources, and its mappings of peers' sync areas. Both only grow. */
#include "base/sizes.h"
#include "coll/team.h"

#include <stdlib.h>

_Static_assert(sizeof(weir_coll_page_t) <= WEIR_COLL_PAGE_BYTES, "the page fits");

static weir_link_t spare_resources; /* guarded by the progress lock */

static weir_status_t build(weir_gpu_t *gpu, weir_coll_res_t *res)
{
    res->gpu = gpu;
    WEIR_TRY(gpu->device->ops->create_queue(gpu->device, &res->queue));
    WEIR_TRY(weir_gpu_area_create(sizeof(weir_coll_sync_t), &res->queue, &res->sync));
    return weir_host_area_create(WEIR_COLL_PAGE_BYTES + WEIR_COLLECTIVE_STAGING_BYTES, gpu->device,
                                 &res->pinned);
}

/* The staging memory is large enough to serve as the zeros. */
static weir_status_t wipe(weir_coll_res_t *res)
{
    const size_t bytes = offsetof(weir_coll_sync_t, stages);
    memset(res->pinned.at, 0, weir_max(bytes, WEIR_COLL_PAGE_BYTES));
    memset(res->exec_queue.written, 0, sizeof res->exec_queue.written);
    return res->gpu->device->ops->upload(&res->queue, res->sync.address, res->pinned.at, bytes);
}

static weir_coll_res_t *take_spare(const weir_gpu_t *gpu)
{
    weir_coll_res_t *found = NULL;
    weir_progress_lock();
    weir_list_for_each (link, &spare_resources)
        if (weir_container_of(link, weir_coll_res_t, link)->gpu == gpu)
            found = weir_container_of(link, weir_coll_res_t, link);
    if (found)
        weir_list_remove(&found->link);
    weir_progress_unlock();
    return found;
}

weir_status_t weir_coll_res_take(weir_gpu_t *gpu, weir_coll_res_t **taken)
{
    weir_coll_res_t *spare = take_spare(gpu);
    weir_coll_res_t *res = spare ? spare : calloc(1, sizeof *res);
    if (!res)
        return weir_fail_memory("a collective");
    weir_status_t status = spare ? wipe(res) : build(gpu, res);
    if (status != WEIR_OK && spare) { /* peers still map it */
        weir_progress_lock();
        weir_coll_res_put_back(spare);
        weir_progress_unlock();
        return status;
    }
    if (status != WEIR_OK) {
        weir_host_area_close(&res->pinned);
        weir_gpu_area_close(&res->sync);
        if (res->queue.ops)
            res->queue.ops->destroy(&res->queue);
        free(res);
        return status;
    }
    weir_host_area_seal(&res->pinned);
    res->exec_queue.page = weir_coll_res_page(res);
    *taken = res;
    return WEIR_OK;
}

void weir_coll_res_put_back(weir_coll_res_t *res)
{
    weir_list_append(&spare_resources, &res->link);
}

/* Mapping -------------------------------------------------------------------------------------- */

/* Zero-copy is fastest if few multiprocessors run two thread blocks. */
static void fit_channels(weir_team_t *team, int local_rank)
{
    unsigned sharers = 1;
    for (int other = 0; other < team->local_size; other++)
        sharers +=
            other != local_rank && memcmp(team->infos[local_rank].rkey.uuid,
                                          team->infos[other].rkey.uuid, WEIR_UUID_BYTES) == 0;
    sharers = (unsigned)weir_max(sharers, team->infos[local_rank].sharers);
    const unsigned processors = team->infos[local_rank].processors;
    team->most_channels =
        (unsigned)weir_min(team->most_channels, weir_blocks_side_by_side(processors, sharers));
    team->most_copying_channels =
        (unsigned)weir_min(weir_min(team->most_copying_channels, team->most_channels),
                           weir_max(processors * 3 / 4 / sharers, WEIR_FEW_CHANNELS));
}

void weir_coll_res_map_peers(weir_team_t *team)
{
    weir_gpu_t *gpu = team->res->gpu;
    team->has_tried_peer_sync = team->has_peer_sync = team->same_gpu = true;
    team->most_channels = team->most_copying_channels = WEIR_MOST_CHANNELS;
    for (int local_rank = 0; local_rank < team->local_size; local_rank++) {
        const weir_coll_res_info_t *info = &team->infos[local_rank];
        team->peer_sync[local_rank] = local_rank == team->local_rank
                                          ? team->res->sync.address
                                          : weir_mem_import_for_good(gpu->device, &info->rkey);
        team->has_peer_sync &= team->peer_sync[local_rank] != 0;
        team->same_gpu &= weir_rkey_is_on(&info->rkey, gpu->device);
        fit_channels(team, local_rank);
    }
}
