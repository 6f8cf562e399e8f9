/*
 * Transfer descriptors, and the staging buffers that hold their rings.
 *
 * Each area of staging memory has two pools. The first serves messages that are not yet triggered,
 * so that their streams need not wait for a CPU. Such a buffer may sit idle for any time, so the
 * second pool is only for messages with both sides triggered. Those always finish and return their
 * buffers, so nothing starves. A peer on another node may stop, though, so each gets only half of
 * it.
 */
#ifndef WEIR_GPU_STAGING_H
#define WEIR_GPU_STAGING_H

#include "gpu/op_slot.h"
#include "progress/progress.h"

typedef enum {
    WEIR_AREA_CPU,      /* between two CPUs: small enough to stay in their caches */
    WEIR_AREA_INBOUND,  /* pinned, for messages to this process */
    WEIR_AREA_OUTBOUND, /* pinned, from its kernels to its CPU; apart, lest nodes deadlock */
    WEIR_AREA_DEVICE,   /* in the device segment */
    WEIR_AREA_LL,       /* there too, and never holding anything but LL words */
    WEIR_AREA_IN_PLACE, /* no memory: it bounds the transfers from other nodes into user buffers */
    WEIR_AREAS
} weir_area_t;

typedef struct weir_pool weir_pool_t;

/* What one peer on another node holds of an area's second pool. */
typedef struct {
    unsigned pages;
    weir_link_t waiting;
} weir_staging_share_t;

typedef struct {
    weir_link_t link, *queue; /* where it waits: at its pool, or at its share */
    weir_staging_share_t *share;
    weir_progress_cb_t *cb;
    weir_pool_t *pool;
    unsigned first, pages; /* no pages while it waits */
    bool is_abandoned;
} weir_staging_buf_t;

/* In the device segment, `data` is an offset at first: see p2p/pair.h. */
weir_xfer_desc_t weir_desc_ll(uint64_t bytes, weir_op_handle_t owner, bool on_device);
weir_xfer_desc_t weir_desc_copy(uint64_t bytes, uint64_t other_buffer, weir_op_handle_t owner);

/* The ring that suits the area. weir_staging_take then places it. */
weir_xfer_desc_t weir_desc_ring(uint64_t bytes, weir_area_t area);

/* The same in the device segment, with at most a slot for each block that the GPU runs. */
weir_xfer_desc_t weir_desc_device_ring(uint64_t bytes, unsigned blocks);

/* Takes room for a message of up to WEIR_LONG_LL_BYTES, and describes it. Does not wait. */
bool weir_staging_take_ll(weir_staging_buf_t *staging, uint64_t bytes, weir_xfer_desc_t *desc);

/* The ring for a message between nodes, where a slot channel carries the chunks. */
weir_xfer_desc_t weir_desc_network(uint64_t bytes, bool is_staged);

weir_xfer_desc_t weir_desc_chunks(uint64_t bytes, uint64_t chunk_bytes, unsigned most_slots);

/* How many slots can move the message side by side, each a page or more. */
unsigned weir_slots_for(uint64_t bytes);
bool weir_desc_has_one_round(const weir_xfer_desc_t *desc);

/* An empty message has one. */
uint64_t weir_desc_count_chunks(const weir_xfer_desc_t *desc);

/* Allocates the ring, perhaps with fewer slots. If the pool is full and `cb` is not NULL, `staging`
 * joins a wait queue, and `cb` is activated when the caller should try again. */
bool weir_staging_take(weir_staging_buf_t *staging, weir_area_t area, bool both_triggered,
                       weir_progress_cb_t *cb, weir_xfer_desc_t *desc);

/* The same for a ring that a peer on another node must fill or drain. */
bool weir_staging_take_for_peer(weir_staging_buf_t *staging, weir_staging_share_t *share,
                                weir_area_t area, bool both_triggered, weir_progress_cb_t *cb,
                                weir_xfer_desc_t *desc);

/* Also leaves the wait queue. */
void weir_staging_release(weir_staging_buf_t *staging);

/* After an abort: the ring may still be written, and will not come back soon. */
void weir_staging_abandon(weir_staging_buf_t *staging);

#endif
