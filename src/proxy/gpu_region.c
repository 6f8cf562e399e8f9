#include "proxy/gpu_region.h"

#include "base/log.h"
#include "base/thread.h"

#include <stdlib.h>

enum { BUCKETS = 256 };

enum {
    AM_OFFER = WEIR_AM_GPU_REGION, /* to a peer; the key follows */
    AM_ATTACHED,                   /* to the owner */
    AM_GONE,                       /* to a peer that has attached it */
};

typedef struct {
    uint32_t kind, id;
} region_am_t;

enum { NOT_OFFERED, OFFERED, ATTACHED };

typedef struct {
    weir_link_t link;
    weir_peer_t *owner;
    weir_net_t *net;
    uint32_t id;
    weir_net_remote_t remote;
    unsigned holders; /* the owner is one, until the region is gone */
    weir_cuda_work_t work;
} attachment_t;

static weir_link_t regions[BUCKETS], attachments[BUCKETS];

static void tell(weir_peer_t *peer, uint32_t kind, uint32_t id, const weir_net_key_t *key)
{
    const region_am_t am = {kind, id};
    weir_progress_check(weir_peer_send(
        peer, &(weir_am_t){&am, key, sizeof am, key ? sizeof *key : 0, .must_arrive = true}));
}

/* The owner ------------------------------------------------------------------------------------ */

/* A wait of the progress layer would hold the lock. */
static void deregister(weir_gpu_region_t *region)
{
    weir_net_t *net = region->group->net;
    const uint64_t deadline = weir_now() + weir_abort_grace(0);
    weir_net_detach(net, &region->own);
    for (weir_backoff_t backoff = {0};
         !weir_net_deregister(net, &region->net, region->is_given_up || weir_now() > deadline);
         weir_backoff(&backoff)) {
        weir_progress_lock();
        weir_progress_poll();
        weir_progress_unlock();
    }
}

static weir_status_t register_and_attach(weir_gpu_region_t *region)
{
    const weir_peer_group_t *group = region->group;
    WEIR_TRY(weir_net_register(group->net, &region->net));
    region->own = (weir_net_remote_t){.rank = group->rank, .key = region->net.key};
    weir_error_t error = {0};
    weir_error_keep(&error, weir_net_attach(group->net, &region->own));
    if (error.status != WEIR_OK)
        deregister(region);
    return weir_error_raise(&error);
}

weir_status_t weir_gpu_region_create(weir_gpu_t *gpu, weir_peer_group_t *group, uint64_t address,
                                     size_t bytes, const weir_net_region_t *sink,
                                     weir_gpu_region_t **region)
{
    static uint32_t last_id;
    weir_gpu_region_t *made = calloc(1, sizeof *made + (size_t)group->size);
    if (!made)
        return weir_fail_memory("a region");
    made->group = group;
    made->net = (weir_net_region_t){
        .base = (char *)(uintptr_t)address, .bytes = bytes, .device = gpu->device};
    made->sink = sink;
    const weir_status_t status = register_and_attach(made);
    if (status != WEIR_OK) {
        free(made);
        return status;
    }
    /* A cudaMemcpy may return early, and the adapter would not wait for it as a kernel does. */
    weir_memory_t memory = {0};
    gpu->device->ops->classify(made->net.base, &memory);
    weir_mem_make_copies_wait(&memory);
    made->allocation = memory.id;
    weir_progress_lock();
    while (!++last_id || weir_gpu_region_of_id(last_id))
        continue;
    made->id = last_id;
    weir_list_append(&regions[made->id % BUCKETS], &made->link);
    weir_progress_unlock();
    *region = made;
    return WEIR_OK;
}

static bool is_unheld(void *region)
{
    return ((const weir_gpu_region_t *)region)->holders == 0;
}

bool weir_gpu_region_destroy(weir_gpu_region_t *region)
{
    if (!region)
        return true;
    weir_progress_lock();
    weir_list_remove(&region->link);
    weir_list_remove(&region->users_link);
    weir_progress_wait(is_unheld, region);
    const bool has_network = region->net.handle; /* MPI_Finalize ends it, and the group */
    for (int rank = 0; has_network && rank < region->group->size; rank++)
        if (region->peers[rank] == ATTACHED)
            tell(&region->group->peers[rank], AM_GONE, region->id, NULL);
    weir_progress_unlock();
    if (has_network)
        deregister(region);
    const bool has_let_go = !region->net.is_held;
    free(region);
    return has_let_go;
}

weir_gpu_region_t *weir_gpu_region_of_id(uint32_t id)
{
    weir_list_for_each (link, &regions[id % BUCKETS])
        if (weir_container_of(link, weir_gpu_region_t, link)->id == id)
            return weir_container_of(link, weir_gpu_region_t, link);
    return NULL;
}

/* The latest to be used comes last, and is tried first. */
weir_gpu_region_t *weir_gpu_region_around(weir_link_t *list, uint64_t allocation,
                                          const char *buffer, size_t bytes)
{
    for (weir_link_t *link = weir_list_last(list); link; link = weir_list_previous(list, link)) {
        weir_gpu_region_t *region = weir_container_of(link, weir_gpu_region_t, users_link);
        if (region->allocation != allocation || buffer < region->net.base ||
            buffer + bytes > region->net.base + region->net.bytes)
            continue;
        weir_list_remove(link);
        weir_list_append(list, link);
        return region;
    }
    return NULL;
}

bool weir_gpu_region_offer(weir_gpu_region_t *region, weir_peer_t *peer)
{
    uint8_t *state = &region->peers[peer->rank];
    if (*state == NOT_OFFERED && (peer->caps & WEIR_CAP_GPU_DIRECT)) {
        tell(peer, AM_OFFER, region->id, &region->net.key);
        *state = OFFERED;
    }
    return *state == ATTACHED;
}

static void note_attached(weir_peer_t *peer, uint32_t id)
{
    weir_gpu_region_t *region = weir_gpu_region_of_id(id);
    if (region)
        region->peers[peer->rank] = ATTACHED;
    else
        tell(peer, AM_GONE, id, NULL);
}

weir_status_t weir_gpu_region_flush(const weir_gpu_region_t *region, const char *written,
                                    weir_net_op_t *read)
{
    *read = (weir_net_op_t){.local = region->sink->base,
                            .region = region->sink,
                            .remote = &region->own,
                            .offset = (uint64_t)(written - region->net.base),
                            .bytes = 1};
    return weir_net_get(region->group->net, read);
}

/* Its peers ------------------------------------------------------------------------------------ */

static weir_link_t *bucket_of(const weir_peer_t *owner, uint32_t id)
{
    return &attachments[(id + (uint32_t)owner->rank) % BUCKETS];
}

static attachment_t *find_attachment(const weir_peer_t *owner, uint32_t id)
{
    weir_list_for_each (link, bucket_of(owner, id)) {
        attachment_t *attachment = weir_container_of(link, attachment_t, link);
        if (attachment->owner == owner && attachment->id == id)
            return attachment;
    }
    return NULL;
}

/* Sets *added to NULL if there is one already. */
static weir_status_t add_attachment(weir_peer_t *owner, uint32_t id, const weir_net_key_t *key,
                                    attachment_t **added)
{
    *added = NULL;
    if (find_attachment(owner, id))
        return WEIR_OK;
    *added = malloc(sizeof **added);
    if (!*added)
        return weir_fail_memory("a peer's region");
    **added = (attachment_t){.owner = owner,
                             .net = owner->group->net,
                             .id = id,
                             .remote = {.rank = owner->rank, .key = *key},
                             .holders = 1};
    weir_list_append(bucket_of(owner, id), &(*added)->link);
    return WEIR_OK;
}

static void forget(attachment_t *attachment)
{
    weir_list_remove(&attachment->link);
    weir_list_remove(&attachment->work.link);
    free(attachment);
}

/* Drops the lock. After a failure the owner hears nothing, and does not offer it again. */
static weir_status_t attach(attachment_t *attachment)
{
    weir_progress_unlock();
    const weir_status_t status = weir_net_attach(attachment->net, &attachment->remote);
    weir_progress_lock();
    if (status == WEIR_OK) {
        tell(attachment->owner, AM_ATTACHED, attachment->id, NULL);
        return WEIR_OK;
    }
    weir_log(WEIR_LOG_INFO, "cannot attach GPU memory of rank %d: %s",
             attachment->owner->world_rank, weir_last_error());
    forget(attachment);
    return status;
}

static void attach_offered(weir_cuda_work_t *work)
{
    attach(weir_container_of(work, attachment_t, work));
}

static void detach(weir_cuda_work_t *work)
{
    attachment_t *attachment = weir_container_of(work, attachment_t, work);
    weir_list_remove(&attachment->link);
    weir_progress_unlock();
    weir_net_detach(attachment->net, &attachment->remote);
    weir_progress_lock();
    forget(attachment);
}

weir_status_t weir_gpu_remote_attach(weir_peer_t *owner, uint32_t id, const weir_net_key_t *key)
{
    attachment_t *added = NULL;
    weir_progress_lock();
    weir_status_t status = add_attachment(owner, id, key, &added);
    if (added)
        status = attach(added);
    weir_progress_unlock();
    return status;
}

const weir_net_remote_t *weir_gpu_remote_hold(const weir_peer_t *owner, uint32_t id)
{
    attachment_t *attachment = find_attachment(owner, id);
    if (!attachment || !attachment->holders)
        return NULL;
    attachment->holders++;
    return &attachment->remote;
}

void weir_gpu_remote_release(const weir_net_remote_t *remote)
{
    attachment_t *attachment = weir_container_of(remote, attachment_t, remote);
    if (--attachment->holders)
        return;
    attachment->work.run = detach;
    weir_cuda_work_post(&attachment->work);
}

/* Both ----------------------------------------------------------------------------------------- */

/* An offer for which there is no memory is one that is not taken. */
static void receive_am(weir_peer_t *peer, const void *message, size_t bytes)
{
    const region_am_t *am = message;
    attachment_t *added = NULL;
    (void)bytes;
    if (am->kind == AM_ATTACHED) {
        note_attached(peer, am->id);
    } else if (am->kind == AM_GONE) {
        weir_gpu_remote_release(&find_attachment(peer, am->id)->remote);
    } else if (add_attachment(peer, am->id, (const void *)(am + 1), &added) == WEIR_OK && added) {
        added->work.run = attach_offered;
        weir_cuda_work_post(&added->work);
    }
}

void weir_gpu_regions_prepare(void)
{
    weir_am_set_handler(WEIR_AM_GPU_REGION, receive_am);
}

/* Closing has detached them all. They stay listed, as a plan may yet release its own. */
void weir_gpu_regions_finish(void)
{
    weir_progress_lock();
    for (int i = 0; i < BUCKETS; i++)
        weir_list_for_each (link, &attachments[i])
            weir_list_remove(&weir_container_of(link, attachment_t, link)->work.link);
    weir_progress_unlock();
}
