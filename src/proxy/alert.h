/*
 * An alert spares the CPU polling an object that a kernel may use at any time, without a call.
 *
 * The kernel writes what it has to say, fences, and stores 1 to a 32-bit word in pinned memory. All
 * objects share the words of one cache line, so a poll costs the same for any number of them.
 *
 * Call with the progress lock.
 */
#ifndef WEIR_PROXY_ALERT_H
#define WEIR_PROXY_ALERT_H

#include "gpu/gpu.h"

typedef struct weir_alert {
    weir_link_t link;
    uint32_t *word; /* in the segment; set by adding */
    /* Called each time it is raised, and for other objects' too. It may remove no other alert. */
    void (*on_raise)(struct weir_alert *alert);
} weir_alert_t;

/* Each does nothing if it has been done. An alert does not keep the progress thread awake. */
void weir_alert_add(weir_alert_t *alert);
void weir_alert_remove(weir_alert_t *alert);

#endif
