/*
 * The process's collective resources, and its mappings of peers' sync areas.
 *
 * Unmapping and freeing wait for the whole GPU, so they happen only in weir_comm_destroy, which
 * does that anyway. But a sync area may be freed only once every local rank has destroyed its
 * communicator. So a destroy keeps its own resources, for the next communicator to take over, and
 * frees those of earlier ones.
 */
#include "base/settings.h"
#include "base/sizes.h"
#include "base/thread.h"
#include "coll/team.h"
#include "gpu/registry.h"

#include <stdlib.h>

_Static_assert(sizeof(weir_coll_page_t) <= WEIR_COLL_PAGE_BYTES, "the page fits");
_Static_assert(sizeof(weir_dot_area_t) <= WEIR_COLL_PAGE_BYTES, "the page has the zeros for it");

/* For peers that have yet to destroy an earlier communicator. Without it, a rank that destroys many
 * ahead of its peers would keep the memory of all. */
#define PATIENCE WEIR_SECOND

static weir_link_t released; /* guarded by the progress lock */

static weir_coll_res_t *res_at(weir_link_t *link)
{
    return weir_container_of(link, weir_coll_res_t, link);
}

static void destroy(weir_coll_res_t *res)
{
    weir_host_area_close(&res->pinned);
    weir_gpu_area_close(&res->sync);
    if (res->queue.ops)
        res->queue.ops->destroy(&res->queue);
    free(res->exec_queue.queue);
    free(res);
}

/* Taking --------------------------------------------------------------------------------------- */

static weir_status_t create_pinned(weir_coll_res_t *res)
{
    WEIR_TRY(weir_host_area_create(WEIR_COLL_PAGE_BYTES + WEIR_STAGES_BYTES, res->gpu->device,
                                   &res->pinned));
    weir_host_area_seal(&res->pinned);
    res->exec_queue.page = weir_coll_res_page(res);
    return WEIR_OK;
}

static weir_status_t build(weir_gpu_t *gpu, weir_coll_res_t *res)
{
    res->gpu = gpu;
    WEIR_TRY(gpu->device->ops->create_queue(gpu->device, &res->queue));
    WEIR_TRY(weir_gpu_area_create(sizeof(weir_coll_sync_t), &res->queue, &res->sync));
    return create_pinned(res);
}

/* The staging memory is large enough to serve as the zeros. */
static weir_status_t wipe(weir_coll_res_t *res)
{
    const size_t bytes = offsetof(weir_coll_sync_t, stages);
    if (!res->pinned.at)
        WEIR_TRY(create_pinned(res));
    memset(res->pinned.at, 0, weir_max(bytes, WEIR_COLL_PAGE_BYTES));
    memset(res->exec_queue.written, 0, sizeof res->exec_queue.written);
    WEIR_TRY(res->gpu->device->ops->upload(&res->queue, weir_coll_res_dot_area(res), res->pinned.at,
                                           sizeof(weir_dot_area_t)));
    return res->gpu->device->ops->upload(&res->queue, res->sync.address, res->pinned.at, bytes);
}

/* Of any GPU if `gpu` is NULL. */
static weir_coll_res_t *take_spare(const weir_gpu_t *gpu)
{
    weir_coll_res_t *found = NULL;
    weir_progress_lock();
    weir_list_for_each (link, &released)
        if (res_at(link)->is_spare &&
            (!gpu || (res_at(link)->gpu == gpu && !weir_queue_is_lost(&res_at(link)->queue))))
            found = res_at(link);
    if (found)
        weir_list_remove(&found->link);
    weir_progress_unlock();
    return found;
}

static void add_released(weir_coll_res_t *res)
{
    weir_progress_lock();
    weir_list_append(&released, &res->link);
    weir_progress_unlock();
}

weir_status_t weir_coll_res_take(weir_gpu_t *gpu, weir_coll_res_t **taken)
{
    weir_coll_res_t *spare = take_spare(gpu);
    weir_coll_res_t *res = spare ? spare : calloc(1, sizeof *res);
    if (!res)
        return weir_fail_memory("a collective");
    const weir_status_t status = spare ? wipe(res) : build(gpu, res);
    if (status == WEIR_OK) {
        res->is_spare = res->is_overdue = false;
        *taken = res;
    } else if (spare) {
        add_released(spare);
    } else {
        destroy(res);
    }
    return status;
}

/* Giving back ---------------------------------------------------------------------------------- */

/* Peers that have once been too late are not awaited again. */
static bool is_patience_over(void *deadline)
{
    const bool is_late = weir_now() > *(const uint64_t *)deadline;
    bool are_all_spare = true;
    bool is_any_overdue = false;
    weir_list_for_each (link, &released) {
        weir_coll_res_t *res = res_at(link);
        res->is_overdue |= is_late;
        are_all_spare &= res->is_spare;
        is_any_overdue |= res->is_overdue && !res->is_spare;
    }
    return are_all_spare || is_any_overdue;
}

void weir_coll_res_release(weir_team_t *team)
{
    for (int local_rank = 0; local_rank < team->local_size; local_rank++)
        weir_mem_close(&team->imports[local_rank]);
    weir_progress_lock();
    weir_progress_wait(is_patience_over, &(uint64_t){weir_now() + PATIENCE});
    weir_progress_unlock();
    for (weir_coll_res_t *spare; (spare = take_spare(NULL));)
        destroy(spare);
    if (weir_comm_deregister_from_adapter(team->child.comm, team->stages_region) == WEIR_OK)
        add_released(team->res);
}

/* After MPI_Finalize nothing tells whether a peer still maps the sync area. */
void weir_coll_res_retire(weir_team_t *team)
{
    team->res->is_spare = team->child.comm->open_local_ranks == 0;
    team->res->is_overdue = true;
    if (weir_team_is_held_by_network(team))
        team->res->pinned = (weir_host_area_t){0};
}

/* Mapping -------------------------------------------------------------------------------------- */

/* The grids of all that share the rank's GPU run side by side, two thread blocks to a processor. */
static void fit_channels(weir_team_t *team, int local_rank)
{
    unsigned sharers = 1;
    for (int other = 0; other < team->local_size; other++)
        sharers +=
            other != local_rank && memcmp(team->infos[local_rank].rkey.uuid,
                                          team->infos[other].rkey.uuid, WEIR_UUID_BYTES) == 0;
    sharers = (unsigned)weir_max(sharers, team->infos[local_rank].sharers);
    const uint64_t processors = team->infos[local_rank].processors;
    team->most_channels =
        (unsigned)weir_clamp(2 * processors / weir_max(sharers, 2), 1, team->most_channels);
}

static uint64_t map_sync(weir_team_t *team, int local_rank)
{
    if (local_rank == team->local_rank)
        return team->res->sync.address;
    weir_gpu_import(team->res->gpu, weir_local_process(team, local_rank),
                    &team->infos[local_rank].rkey, &team->imports[local_rank]);
    return team->imports[local_rank].base;
}

/* The trial of a link may be held up on a busy GPU. */
static bool are_links_known(const weir_team_t *team)
{
    for (int local_rank = 0; local_rank < team->local_size; local_rank++) {
        const weir_coll_res_info_t *info = &team->infos[local_rank];
        weir_process_t *process = weir_local_process(team, local_rank);
        if (local_rank == team->local_rank || !info->rkey.id || !weir_settings.ipc)
            continue;
        weir_registry_map(team->res->gpu, process);
        if (process->reach[team->res->gpu->index].links_tried <= info->gpu)
            return false;
    }
    return true;
}

void weir_coll_res_map_peers(weir_team_t *team)
{
    if (!are_links_known(team))
        return;
    team->same_gpu = true;
    team->reaches = WEIR_REACHES_ALL;
    team->most_channels = WEIR_MOST_CHANNELS;
    for (int local_rank = 0; local_rank < team->local_size; local_rank++) {
        team->peer_sync[local_rank] = map_sync(team, local_rank);
        if (!team->peer_sync[local_rank])
            team->reaches = WEIR_REACHES_SOME;
        team->same_gpu &= weir_rkey_is_on(&team->infos[local_rank].rkey, team->res->gpu->device);
        fit_channels(team, local_rank);
    }
}
