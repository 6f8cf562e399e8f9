/*
 * A GPU region is GPU memory that is registered with the adapter for long: Weir's slots, or what
 * the user has in a window or a registration.
 *
 * Registering and attaching may block in CUDA, so the proxy does neither, and no transfer waits for
 * them. The owner offers a region to a peer once, and the peer attaches it as CUDA work. Until the
 * peer has said so, its data go to other memory.
 *
 * Calls need the progress lock, unless they say otherwise.
 */
#ifndef WEIR_PROXY_GPU_REGION_H
#define WEIR_PROXY_GPU_REGION_H

#include "gpu/gpu.h"

typedef struct {
    uint32_t id; /* not 0 */
    weir_peer_group_t *group;
    uint64_t allocation; /* the driver's id */
    weir_net_region_t net;
    weir_net_remote_t own;         /* the same, as this rank reaches it through the adapter */
    const weir_net_region_t *sink; /* host memory, for the byte that a flush reads */
    unsigned holders;
    bool is_given_up;       /* a transfer was, as its peer did not answer */
    bool is_cached;         /* by WEIR_IPC_CACHE, and so never destroyed */
    weir_link_t link;       /* among those of its id's bucket */
    weir_link_t users_link; /* in any list of its creator's */
    uint8_t peers[];        /* how far each has come with attaching it */
} weir_gpu_region_t;

/* Once, before any peer can send. */
void weir_gpu_regions_prepare(void);

/* At MPI_Finalize, without the lock, once the networks are closed. */
void weir_gpu_regions_finish(void);

/* The owner ------------------------------------------------------------------------------------ */

/* Both call CUDA, so do not hold the lock. Destroying waits for the holders, and takes NULL. It
 * returns false if the network may still touch the memory. */
weir_status_t weir_gpu_region_create(weir_gpu_t *gpu, weir_peer_group_t *group, uint64_t address,
                                     size_t bytes, const weir_net_region_t *sink,
                                     weir_gpu_region_t **region);
bool weir_gpu_region_destroy(weir_gpu_region_t *region);

/* NULL once it is being destroyed, and for id 0. */
weir_gpu_region_t *weir_gpu_region_of_id(uint32_t id);

/* The region of the list that has the whole buffer, or NULL. */
weir_gpu_region_t *weir_gpu_region_around(weir_link_t *list, uint64_t allocation,
                                          const char *buffer, size_t bytes);

/* Whether the peer has attached the region, and so can put to it. If not, this offers it. */
bool weir_gpu_region_offer(weir_gpu_region_t *region, weir_peer_t *peer);

static inline bool weir_gpu_region_needs_flush(const weir_gpu_region_t *region)
{
    return !region->net.device->orders_rdma_writes;
}

/* Reads the byte at `written` back. Once `read` is complete, kernels see all that the adapter had
 * written before. */
weir_status_t weir_gpu_region_flush(const weir_gpu_region_t *region, const char *written,
                                    weir_net_op_t *read);

/* Its peers ------------------------------------------------------------------------------------ */

/* Attaches at once, without an offer and without the lock. It lasts as long as the region. */
weir_status_t weir_gpu_remote_attach(weir_peer_t *owner, uint32_t id, const weir_net_key_t *key);

/* Keeps an attached region from being detached. Returns NULL if its owner has destroyed it. */
const weir_net_remote_t *weir_gpu_remote_hold(const weir_peer_t *owner, uint32_t id);
void weir_gpu_remote_release(const weir_net_remote_t *remote);

#endif
