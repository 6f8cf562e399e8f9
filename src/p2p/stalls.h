/* What the watchdog learns of requests and probes that wait. Call with the progress lock. */
#ifndef WEIR_P2P_STALLS_H
#define WEIR_P2P_STALLS_H

#include "comm/watchdog.h"

/* Stands for a blocking probe, which has no request. The caller unlinks it afterwards. */
typedef struct {
    weir_link_t link;
    const weir_comm_t *comm;
    int peer, tag;
    uint64_t quiet_since;
} weir_blocked_probe_t;

void weir_p2p_watch_probe(weir_blocked_probe_t *probe);
void weir_p2p_find_stalls(weir_watchdog_pass_t *pass, weir_comm_t *comm);

#endif
