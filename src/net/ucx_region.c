/* Regions. One in host memory is only an entry in a table. One in GPU memory has a remote key. */
#include "net/ucx.h"

#include <stdlib.h>

_Static_assert(sizeof(weir_ucx_key_t) == sizeof(weir_net_key_t), "a key is copied as it is");

static weir_ucx_region_t *region_at(weir_link_t *link)
{
    return weir_container_of(link, weir_ucx_region_t, link);
}

weir_ucx_region_t *weir_ucx_find_region(weir_ucx_t *ucx, uint64_t id, uint64_t offset,
                                        uint64_t bytes)
{
    weir_list_for_each (link, &ucx->regions[id % WEIR_UCX_REGION_BUCKETS]) {
        weir_ucx_region_t *region = region_at(link);
        if (region->key.region == id && !region->is_revoked && offset <= region->bytes &&
            bytes <= region->bytes - offset)
            return region;
    }
    return NULL;
}

/* GPU memory: these may block in CUDA, so they run without the lock ---------------------------- */

static weir_status_t map(const weir_ucx_t *ucx, weir_ucx_region_t *region)
{
    WEIR_TRY(weir_ucx_worker_map(&ucx->gpu, region->base, region->bytes, &region->memh));
    const weir_status_t status = weir_ucx_worker_pack_key(&ucx->gpu, region->memh, region->key.rkey,
                                                          sizeof region->key.rkey);
    if (status != WEIR_OK)
        weir_ucp.mem_unmap(ucx->gpu.context, region->memh);
    return status;
}

static void free_region(const weir_ucx_t *ucx, weir_ucx_region_t *region)
{
    if (region->memh)
        weir_ucp.mem_unmap(ucx->gpu.context, region->memh);
    free(region);
}

/* Registering ---------------------------------------------------------------------------------- */

weir_status_t weir_ucx_register(weir_net_t *net, weir_net_region_t *given)
{
    weir_ucx_t *ucx = weir_as_ucx(net);
    if (given->device)
        WEIR_TRY(weir_net_check_gpudirect(net));
    weir_ucx_region_t *region = malloc(sizeof *region);
    if (!region)
        return weir_fail_memory("a transfer");
    *region = (weir_ucx_region_t){
        .base = given->base, .bytes = given->bytes, .key = {.region = ++ucx->last_region}};
    if (given->device && given->bytes) {
        region->key.is_on_gpu = true;
        region->key.address = (uintptr_t)given->base;
        weir_unlock(&net->lock);
        const weir_status_t status = map(ucx, region);
        weir_lock(&net->lock);
        if (status != WEIR_OK) {
            free(region);
            return status;
        }
    }
    weir_list_append(&ucx->regions[region->key.region % WEIR_UCX_REGION_BUCKETS], &region->link);
    memcpy(&given->key, &region->key, sizeof given->key);
    given->handle = region;
    return WEIR_OK;
}

bool weir_ucx_deregister(weir_net_t *net, weir_net_region_t *given, bool gives_up)
{
    weir_ucx_region_t *region = given->handle;
    region->is_revoked = true;
    if (region->users) {
        region->is_given_up = gives_up;
        given->is_held |= gives_up;
        return gives_up;
    }
    weir_list_remove(&region->link);
    const bool may_block = region->memh;
    if (may_block)
        weir_unlock(&net->lock);
    free_region(weir_as_ucx(net), region);
    if (may_block)
        weir_lock(&net->lock);
    return true;
}

void weir_ucx_use_region(weir_ucx_transfer_t *transfer, weir_ucx_region_t *region)
{
    transfer->region = region;
    region->users++;
}

/* This runs in progress, so GPU memory that was given up stays registered until closing. */
void weir_ucx_leave_region(weir_ucx_transfer_t *transfer)
{
    weir_ucx_region_t *region = transfer->region;
    transfer->region = NULL;
    if (region && !--region->users && region->is_given_up && !region->memh) {
        weir_list_remove(&region->link);
        free(region);
    }
}

void weir_ucx_free_regions(weir_ucx_t *ucx)
{
    for (int i = 0; i < WEIR_UCX_REGION_BUCKETS; i++)
        for (weir_link_t *link; (link = weir_list_pop(&ucx->regions[i]));)
            free_region(ucx, region_at(link));
}
