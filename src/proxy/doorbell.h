/*
 * A doorbell spares the CPU polling an object that a kernel may use at any time, without a call.
 *
 * The kernel writes what it has to say, fences, and stores 1 to a 32-bit word in pinned memory. All
 * objects share the words of one cache line, so a poll costs the same for any number of them.
 *
 * Call with the progress lock.
 */
#ifndef WEIR_PROXY_DOORBELL_H
#define WEIR_PROXY_DOORBELL_H

#include "gpu/gpu.h"

typedef struct weir_doorbell {
    weir_link_t link;
    uint32_t *word; /* in the segment; set by adding */
    /* Called after each ring, and for other objects' rings too. It may remove no other doorbell. */
    void (*on_ring)(struct weir_doorbell *doorbell);
} weir_doorbell_t;

/* Each does nothing if it has been done. A doorbell does not keep the progress thread awake. */
void weir_doorbell_add(weir_doorbell_t *doorbell);
void weir_doorbell_remove(weir_doorbell_t *doorbell);

#endif
