/*
 * Staging memory, and the orders that say how a message moves.
 *
 * Each area has two pools. A ring from the first is granted ahead, before the streams have reached
 * the message, which keeps the CPU out of their way. Such a ring may sit idle for any time, so the
 * second pool is only for messages that both ends have reached: those always finish and give it
 * back, and nothing can starve.
 */
#ifndef WEIR_GPU_STAGING_H
#define WEIR_GPU_STAGING_H

#include "gpu/op_slot.h"
#include "progress/progress.h"

typedef enum {
    WEIR_AREA_CPU,      /* between two CPUs: small enough to stay in their caches */
    WEIR_AREA_INBOUND,  /* pinned, for messages to this process */
    WEIR_AREA_OUTBOUND, /* pinned, from its kernels to its CPU; apart, so that nodes cannot lock */
    WEIR_AREA_DEVICE,   /* in the arena */
    WEIR_AREA_IN_PLACE, /* no memory: it bounds the transfers from other nodes into user buffers */
    WEIR_AREAS
} weir_area_t;

enum { WEIR_MOST_NETWORK_SLOTS = 16 };

typedef struct weir_pool weir_pool_t;

typedef struct {
    weir_link_t link; /* while it waits */
    weir_progress_cb_t *cb;
    weir_pool_t *pool;
    unsigned first, pages; /* no pages while it waits */
    bool is_abandoned;
} weir_staging_buf_t;

weir_xfer_desc_t weir_desc_ll(uint64_t bytes, weir_op_handle_t owner, bool on_device);
weir_xfer_desc_t weir_desc_copy(uint64_t bytes, uint64_t other_buffer, weir_op_handle_t owner);
weir_xfer_desc_t weir_desc_expose(const weir_xfer_desc_t *copy);

/* The ring that suits the area, which a grant then places. */
weir_xfer_desc_t weir_desc_ring(uint64_t bytes, weir_area_t area);

/* The same between nodes, where each chunk is an MPI message. */
weir_xfer_desc_t weir_desc_network(uint64_t bytes, bool is_staged);

weir_xfer_desc_t weir_desc_chunks(uint64_t bytes, uint64_t chunk_bytes, unsigned most_slots);

/* The chunks in which the order's lanes could each move a page or more, side by side. */
unsigned weir_slots_for(uint64_t bytes);
bool weir_desc_has_one_round(const weir_xfer_desc_t *desc);

/* Places the ring, perhaps with fewer lanes. If there is no room, and `cb` is not NULL, the grant
 * waits in line and the task is activated when it should ask again. */
bool weir_staging_take(weir_staging_buf_t *staging, weir_area_t area, bool both_triggered,
                       weir_progress_cb_t *cb, weir_xfer_desc_t *desc);

/* Also takes it out of line. */
void weir_staging_release(weir_staging_buf_t *staging);

/* After an abort: the ring may still be written, and will not come back soon. */
void weir_staging_abandon(weir_staging_buf_t *staging);

#endif
