/* How long and how often Weir polls, on CPUs and in kernels. Times are nanoseconds. */
#ifndef WEIR_BASE_POLLING_H
#define WEIR_BASE_POLLING_H

#include <stdint.h>

#define WEIR_MICROSECOND ((uint64_t)1000)
#define WEIR_MILLISECOND (1000 * WEIR_MICROSECOND)
#define WEIR_SECOND (1000 * WEIR_MILLISECOND)

/* An idle thread spins, and then yields. Only where ranks outnumber cores does it go on to sleep,
 * for a fraction of the time that it has waited. */
enum { WEIR_SPINS_BEFORE_YIELDING = 256, WEIR_SLEEP_FRACTION = 64 };
#define WEIR_YIELD_PERIOD (4 * WEIR_MILLISECOND)
#define WEIR_LONGEST_SLEEP (500 * WEIR_MICROSECOND)

/* Waking a host stream's worker is costly, so it polls this long for its next call. */
#define WEIR_WORKER_POLL_PERIOD (100 * WEIR_MICROSECOND)

/* A waiting caller drops the lock every few polls, and runs the idle hook every few unlocks. */
enum { WEIR_POLLS_PER_UNLOCK = 4, WEIR_SPINS_PER_IDLE_HOOK = 32, WEIR_YIELDS_PER_IDLE_HOOK = 4 };

/* A call that enqueues, or a waiter that is making headway, polls only this many callbacks at a
 * time, in turn. Otherwise each of many open operations would pay for all the others. */
enum { WEIR_CALLBACKS_PER_BRIEF_POLL = 64 };

/* So that one busy peer does not starve the rest. */
enum { WEIR_MOST_AMS_PER_POLL = 256 };

/* The progress thread polls for a moment after data has moved, and then once a tick. After some
 * ticks with nothing pending it sleeps, but not for good: other nodes cannot wake it. */
#define WEIR_POLL_AFTER_MOVING (100 * WEIR_MICROSECOND)
#define WEIR_TICK WEIR_MILLISECOND
enum { WEIR_QUIET_TICKS = 50 };
#define WEIR_DORMANT_TICK (250 * WEIR_MILLISECOND)

/* The watchdog looks at each pending operation, so with very many it runs less often. */
#define WEIR_WATCHDOG_PERIOD (200 * WEIR_MILLISECOND)
#define WEIR_WATCHDOG_PER_OPERATION (2 * WEIR_MICROSECOND)

/* While the program sits in the MPI, its thread spins, so the progress thread takes short naps. */
#define WEIR_POLL_BESIDE_MPI (10 * WEIR_MICROSECOND)
#define WEIR_TICK_BESIDE_MPI (30 * WEIR_MICROSECOND)

/* How long a ban holds in such a call, with and without anything pending: see progress.h. */
#define WEIR_BAN_IN_BUSY_CALL (10 * WEIR_MILLISECOND)
#define WEIR_BAN_IN_IDLE_CALL WEIR_SECOND

/* A rank on another node is pinged once a wait for it has been quiet for a while, and again and
 * again. Without an answer, a stall report calls it silent, and later the watchdog does. */
#define WEIR_PING_AFTER WEIR_SECOND
#define WEIR_PING_PERIOD (2 * WEIR_SECOND)
#define WEIR_CONTACT_PING_PERIOD (60 * WEIR_SECOND)
#define WEIR_SILENT_AFTER (2 * WEIR_SECOND)
#define WEIR_SILENCE_WARNING_AFTER (5 * WEIR_SECOND)

/* How often an idle MPI transport checks that slow peers do not hold its oldest receive, and that
 * they do not hold all. It waits only so long for a receive to be cancelled. */
#define WEIR_HELD_TEST_PERIOD (50 * WEIR_MICROSECOND)
#define WEIR_HELD_PROBE_PERIOD WEIR_MILLISECOND
#define WEIR_CANCEL_PERIOD (10 * WEIR_MILLISECOND)

/* A kernel that faults sets no flag, so a wait on the internal stream also asks the driver. */
#define WEIR_FAULT_CHECK_PERIOD (100 * WEIR_MILLISECOND)

/* An idle GPU reports an event within this time. A busy one is asked again after a delay. */
#define WEIR_IDLE_EVENT_PERIOD (300 * WEIR_MICROSECOND)
#define WEIR_IDLE_CHECK_DELAY (20 * WEIR_MILLISECOND)

/* If a stream's own kernels do not advance an operation, the internal stream does, after a delay
 * that doubles from the first to the last. It is stuck if its kernel has not run in time. */
#define WEIR_FIRST_HELP_DELAY (500 * WEIR_MICROSECOND)
#define WEIR_LAST_HELP_DELAY (32 * WEIR_MILLISECOND)
#define WEIR_STUCK_AFTER (2 * WEIR_MILLISECOND)

/* A graph's kernel that starts a message moves nothing, so there the first help comes sooner. */
#define WEIR_GRAPH_HELP_DELAY (30 * WEIR_MICROSECOND)

/* A put waits this long for a waiting kernel to land it, before a kernel is launched for that. */
#define WEIR_LANDING_DELAY (30 * WEIR_MICROSECOND)

#define WEIR_UNMAP_POLL_PERIOD (100 * WEIR_MICROSECOND) /* see gpu/mapper.c */

/* A message between nodes waits this long for a kernel before the copy engine takes it over. */
#define WEIR_TAKEOVER_DELAY (5 * WEIR_MILLISECOND)
#define WEIR_LONGEST_TAKEOVER (250 * WEIR_MILLISECOND)

/* The trial of a link has this long to begin, or it is left for a later call. Then it must end. */
#define WEIR_TRIAL_START_PERIOD (250 * WEIR_MILLISECOND)
#define WEIR_TRIAL_PERIOD (5 * WEIR_SECOND)

/* After an abort, the time that a peer on another node gets to stop a transfer: a second, and one
 * more for each megabyte. Only a peer that does not answer should use it up, since the MPI may go
 * on writing to a buffer that is given up, and UCX aborts in MPI_Finalize. */
static inline uint64_t weir_abort_grace(uint64_t bytes)
{
    const uint64_t grace = WEIR_SECOND + bytes * WEIR_MICROSECOND;
    return grace < 30 * WEIR_SECOND ? grace : 30 * WEIR_SECOND;
}

/* Kernels -------------------------------------------------------------------------------------- */

/* Polls between two checks for an abort, which read host memory. */
enum {
    WEIR_ABORT_POLLS = 256,
    WEIR_SINGLE_OP_POLLS = 64,
    WEIR_SINGLE_OP_DESC_POLLS = 4,  /* these polls read host memory themselves */
    WEIR_SCANS_PER_ABORT_CHECK = 8, /* these read the flags of a whole plan */
};

/* Polls between two rounds of a wait's other duties. */
enum {
    WEIR_POLLS_PER_CLOCK_CHECK = 4,
    WEIR_POLLS_PER_SCAN = 32,
    WEIR_POLLS_PER_FALLBACK_CHECK = 64,
    WEIR_POLLS_PER_RARE_CHECK = 4096,
};

enum {
    /* Idle for this long, a kernel's first block also advances work other than its own. */
    WEIR_STALL_NS = 10 * 1000,
    /* The same beside wide work, whose rings take turns. */
    WEIR_WIDE_STALL_NS = 60 * 1000,
    /* And for operations that peers may have opened on a window. */
    WEIR_LATE_OTHERS_NS = 1000 * 1000,
    /* A grid shrinks to one block after waiting this long: see gpu/kernel/handoff.h. The short
     * time is for a grid that has seen no sign of its peer, and that another launch follows. */
    WEIR_PATIENCE_NS = 150 * 1000,
    WEIR_SHORT_PATIENCE_NS = 32 * 1000,
    /* The longest wait of a kernel that does not block its stream. */
    WEIR_LINGER_NS = 30 * 1000,
    /* A copy kernel polls its work slots for about as long as a launch takes, so the program's next
     * kernel would not have ended any sooner. */
    WEIR_STANDBY_NS = 10 * 1000,
};

#endif
