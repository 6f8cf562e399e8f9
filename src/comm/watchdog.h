/* The watchdog explains a hang: a rank has died, or a wait has stalled. All calls need the progress
 * lock. */
#ifndef WEIR_COMM_WATCHDOG_H
#define WEIR_COMM_WATCHDOG_H

#include "comm/comm.h"

/* One pass over all the waits of the process. */
typedef struct weir_watchdog_pass {
    uint64_t now, since_last;
    unsigned reported;
    bool has_long_wait;   /* one that may hold a CUDA stream has not moved since the last pass */
    bool pings_contacts;  /* the current communicator has a stalled wait that names no rank */
    int silent_rank;      /* awaited and with no answer, for the next report; or -1 */
    weir_error_t failure; /* the first reason to abort the current communicator */
} weir_watchdog_pass_t;

typedef struct {
    uint64_t quiet;
    bool is_new;    /* since the last pass */
    char text[280]; /* what is awaited */
} weir_stall_t;

/* Sets *quiet_since, which a wait clears on progress. Returns whether the wait has stalled. */
bool weir_watchdog_time(const weir_watchdog_pass_t *pass, uint64_t *quiet_since,
                        weir_stall_t *stall);

/* For a wait on `rank`, which may be WEIR_ANY_SOURCE, that has been quiet for that long. Finds out
 * whether a rank on another node still answers. Call it before reporting the stall. */
void weir_watchdog_ping(weir_watchdog_pass_t *pass, const weir_comm_t *comm, int rank,
                        uint64_t quiet);

/* Logs a stall, and keeps a timeout in pass->failure. Returns whether it has logged. */
bool weir_watchdog_report(weir_watchdog_pass_t *pass, const weir_comm_t *comm,
                          const weir_stall_t *stall);

/* A call of weir_comm_create, which no abort can release. The caller unlinks it. */
typedef struct {
    weir_link_t link;
    uint64_t quiet_since;
} weir_creation_t;

void weir_watchdog_add_creation(weir_creation_t *creation);

/* Runs one pass. The progress thread calls it a few times a second. */
void weir_watchdog_look(void);

#endif
