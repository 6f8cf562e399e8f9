/* Turns a hang into an explanation: of a rank that has died, or of a wait that has stalled. */
#ifndef WEIR_COMM_WATCHDOG_H
#define WEIR_COMM_WATCHDOG_H

#include "comm/comm.h"

/* A call that blocks with no request or attachment to show for it. */
typedef struct {
    weir_link_t link;
    weir_comm_t *comm; /* of a probe; NULL in weir_comm_create, which nothing can release */
    int peer, tag;
    uint64_t quiet_since;
} weir_blocked_call_t;

/* All three want the engine's lock. */
void weir_watchdog_add(weir_blocked_call_t *call);
void weir_watchdog_remove(weir_blocked_call_t *call);

/* The engine's hook. */
void weir_watchdog_look(void);

#endif
