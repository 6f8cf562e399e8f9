/* Turns a hang into an explanation: of a rank that has died, or of a wait that has stalled. All
 * these want the progress lock. */
#ifndef WEIR_COMM_WATCHDOG_H
#define WEIR_COMM_WATCHDOG_H

#include "comm/comm.h"

/* One look at all the waits of the process. */
typedef struct weir_watchdog_pass {
    uint64_t now, since_last;
    unsigned reported;
    weir_error_t failure; /* the first reason to abort the communicator in hand */
} weir_watchdog_pass_t;

typedef struct {
    uint64_t quiet;
    bool is_new;    /* since the last pass */
    char text[280]; /* what is awaited */
} weir_stall_t;

/* A wait clears *quiet_since when it moves, and this sets it. Returns whether it has stalled. */
bool weir_watchdog_time(const weir_watchdog_pass_t *pass, uint64_t *quiet_since,
                        weir_stall_t *stall);

/* Reports a stall, and keeps it if it has timed out. Returns whether it was written to the log. */
bool weir_watchdog_report(weir_watchdog_pass_t *pass, const weir_comm_t *comm,
                          const weir_stall_t *stall);

/* A call of weir_comm_create, which nothing can release. The caller takes it off its list. */
typedef struct {
    weir_link_t link;
    uint64_t quiet_since;
} weir_creation_t;

void weir_watchdog_add_creation(weir_creation_t *creation);

/* The progress thread calls it a few times a second. */
void weir_watchdog_look(void);

#endif
