/*
 * So that no fast path reads a clock, a wait only clears its `quiet_since` on progress, and the
 * watchdog sets it. A waiting kernel times itself, and writes a heartbeat to pinned memory.
 */
#include "comm/watchdog.h"

#include "base/log.h"
#include "base/settings.h"
#include "base/sizes.h"
#include "base/thread.h"
#include "comm/child.h"

#include <inttypes.h>
#include <stdio.h>

enum { MOST_WAITS_LISTED = 8 };

static weir_link_t creations;

/* It leaves out the time for which this process was stopped, and could not hear an answer. */
static uint64_t time_awake;

static bool has_passed(uint64_t quiet, uint64_t seconds)
{
    return seconds && quiet / WEIR_SECOND >= seconds;
}

static bool is_stalled(uint64_t quiet)
{
    return has_passed(quiet, weir_settings.stall_seconds) ||
           has_passed(quiet, weir_settings.timeout);
}

bool weir_watchdog_time(const weir_watchdog_pass_t *pass, uint64_t *since, weir_stall_t *stall)
{
    if (!*since)
        *since = pass->now;
    stall->quiet = pass->now - *since;
    stall->is_new = !is_stalled(stall->quiet - weir_min(stall->quiet, pass->since_last));
    return is_stalled(stall->quiet);
}

bool weir_watchdog_report(weir_watchdog_pass_t *pass, const weir_comm_t *comm,
                          const weir_stall_t *stall)
{
    const uint64_t seconds = stall->quiet / WEIR_SECOND;
    char silent[48] = "";
    if (pass->silent_rank >= 0)
        snprintf(silent, sizeof silent, "; rank %d does not answer", pass->silent_rank);
    pass->silent_rank = -1;
    if (has_passed(stall->quiet, weir_settings.timeout))
        weir_error_keep(&pass->failure,
                        weir_fail(WEIR_ERR_TIMEOUT,
                                  "WEIR_TIMEOUT: on communicator %s, rank %d waited %" PRIu64
                                  " s for %s%s",
                                  comm->name, comm->rank, seconds, stall->text, silent));
    if (!stall->is_new || ++pass->reported > MOST_WAITS_LISTED)
        return false;
    weir_log(WEIR_LOG_WARN, "on communicator %s, rank %d has waited %" PRIu64 " s for %s%s",
             comm->name, comm->rank, seconds, stall->text, silent);
    return true;
}

/* Ranks on other nodes ------------------------------------------------------------------------- */

/* Silence is no proof of death, as the rank may be stopped in a debugger. So it aborts nothing. */
static void ping(weir_watchdog_pass_t *pass, const weir_comm_t *comm, int rank, uint64_t period)
{
    weir_peer_t *peer = weir_comm_peer(comm, rank);
    const uint64_t silence = time_awake - peer->pinged_at;
    if (weir_peer_is_local(peer) || (!peer->owes_pong && peer->pinged_at && silence < period))
        return;
    if (weir_net_check_peer(peer->group->net, peer->rank) != WEIR_OK) {
        char cause[WEIR_ERROR_TEXT_BYTES];
        snprintf(cause, sizeof cause, "%s", weir_last_error());
        weir_error_keep(&pass->failure,
                        weir_fail(WEIR_ERR_ABORTED,
                                  "rank %d of communicator %s, on another node, has died or cannot "
                                  "be reached (%s)",
                                  rank, comm->name, cause));
        return;
    }
    if (!peer->owes_pong) {
        peer->pinged_at = time_awake;
        peer->is_named_as_silent = false;
        if (weir_peer_ping(peer) == WEIR_ERR_MPI)
            weir_error_keep(&pass->failure, WEIR_ERR_MPI);
        return;
    }
    if (silence >= WEIR_SILENT_AFTER)
        pass->silent_rank = rank;
    if (silence < WEIR_SILENCE_WARNING_AFTER || peer->is_named_as_silent ||
        !weir_settings.stall_seconds)
        return;
    if (weir_progress_is_left_to_callers()) /* so it may be there too, and only be computing */
        return;
    peer->is_named_as_silent = true;
    weir_log(WEIR_LOG_WARN,
             "rank %d of communicator %s, on another node, has not answered for %" PRIu64
             " s: it has died, is stopped or cut off, or no longer uses Weir",
             rank, comm->name, silence / WEIR_SECOND);
}

/* A wait that names no rank pings only those to which this one has a connection, and only once it
 * has stalled. Some of them may have finished their work. */
void weir_watchdog_ping(weir_watchdog_pass_t *pass, const weir_comm_t *comm, int rank,
                        uint64_t quiet)
{
    if (rank != WEIR_ANY_SOURCE && quiet >= WEIR_PING_AFTER)
        ping(pass, comm, rank, WEIR_PING_PERIOD);
    pass->pings_contacts |= rank == WEIR_ANY_SOURCE && is_stalled(quiet);
}

static void ping_contacts(weir_watchdog_pass_t *pass, const weir_comm_t *comm)
{
    for (int rank = 0; rank < comm->size; rank++)
        if (weir_comm_peer(comm, rank)->messages_sent)
            ping(pass, comm, rank, WEIR_CONTACT_PING_PERIOD);
}

/* Calls without a request ---------------------------------------------------------------------- */

void weir_watchdog_add_creation(weir_creation_t *creation)
{
    weir_list_append(&creations, &creation->link);
}

static void look_at_creations(const weir_watchdog_pass_t *pass)
{
    weir_list_for_each (link, &creations) {
        weir_stall_t stall;
        if (weir_watchdog_time(pass, &weir_container_of(link, weir_creation_t, link)->quiet_since,
                               &stall) &&
            stall.is_new)
            weir_log(WEIR_LOG_WARN, "weir_comm_create has waited %" PRIu64 " s for its other ranks",
                     stall.quiet / WEIR_SECOND);
    }
}

/* The MPI cannot be made to return, so its stall is only reported. */
static void look_at_mpi_call(const weir_watchdog_pass_t *pass, weir_comm_t *comm)
{
    const char *call = comm->mpi_call;
    uint64_t since = 0;
    weir_stall_t stall;
    if (!call || atomic_compare_exchange_strong(&comm->mpi_call_since, &since, pass->now))
        return;
    if (weir_watchdog_time(pass, &since, &stall) && stall.is_new)
        weir_log(WEIR_LOG_WARN,
                 "on communicator %s, rank %d has waited %" PRIu64 " s for the other ranks in %s",
                 comm->name, comm->rank, stall.quiet / WEIR_SECOND, call);
}

/* Plans, windows and collectives --------------------------------------------------------------- */

static void look_at_child(weir_watchdog_pass_t *pass, weir_comm_child_t *child)
{
    const uint64_t heartbeat =
        child->heartbeat ? __atomic_exchange_n(child->heartbeat, 0, __ATOMIC_RELAXED) : 0;
    pass->has_long_wait |= heartbeat || (child->is_waiting && child->quiet_since);
    weir_stall_t stall = {.quiet = (heartbeat >> 32) * WEIR_MILLISECOND};
    const uint32_t detail = heartbeat ? (uint32_t)heartbeat : child->detail;
    if (!heartbeat && !child->is_waiting)
        return;
    if (!heartbeat)
        weir_watchdog_time(pass, &child->quiet_since, &stall);
    weir_watchdog_ping(pass, child->comm,
                       child->ops->awaited_rank ? child->ops->awaited_rank(child, detail)
                                                : WEIR_ANY_SOURCE,
                       stall.quiet);
    if (!is_stalled(stall.quiet))
        return;
    /* Blocks overwrite each other's heartbeats, and a pass may find none. */
    stall.is_new = child->stalled_at + stall.quiet < pass->now;
    child->stalled_at = pass->now;

    child->ops->describe(child, heartbeat != 0, detail, stall.text, sizeof stall.text);
    weir_watchdog_report(pass, child->comm, &stall);
}

/* One pass ------------------------------------------------------------------------------------- */

static void look_at_ranks(weir_watchdog_pass_t *pass, const weir_comm_t *comm)
{
    for (int rank = 0; rank < comm->size; rank++) {
        const weir_peer_t *peer = weir_comm_peer(comm, rank);
        if (weir_peer_has_died(peer))
            weir_error_keep(&pass->failure,
                            weir_fail(WEIR_ERR_ABORTED,
                                      "rank %d of communicator %s (process %d) has died", rank,
                                      comm->name, peer->process->key.pid));
    }
}

static void look_at(weir_watchdog_pass_t *pass, weir_comm_t *comm, bool has_deaths)
{
    pass->failure.status = WEIR_OK;
    pass->silent_rank = -1;
    pass->pings_contacts = false;
    if (has_deaths)
        look_at_ranks(pass, comm);
    weir_p2p_hooks.find_stalls(pass, comm);
    look_at_mpi_call(pass, comm);
    weir_list_for_each (link, &comm->children)
        look_at_child(pass, weir_container_of(link, weir_comm_child_t, link));
    if (pass->pings_contacts)
        ping_contacts(pass, comm);
    if (pass->failure.status == WEIR_OK)
        return;
    weir_log(WEIR_LOG_WARN, "%s", pass->failure.text);
    weir_comm_fail(comm, weir_error_raise(&pass->failure));
}

/* One rank a pass, as the last to close frees the communicator. */
static void close_for_the_dead(weir_comm_t *comm)
{
    for (int rank = 0; rank < comm->size; rank++) {
        const weir_member_t *member = &comm->members[rank];
        if (member->has_closed || !weir_peer_has_died(member->peer) ||
            !weir_process_is_gone(member->peer->process))
            continue;
        weir_comm_closed_by(comm, rank);
        return;
    }
}

void weir_watchdog_look(void)
{
    static uint64_t last_look;
    const uint64_t now = weir_now();
    weir_watchdog_pass_t pass = {.now = now, .since_last = now - last_look};
    last_look = now;
    time_awake += weir_min(pass.since_last, 2 * WEIR_DORMANT_TICK);
    const bool has_deaths = weir_process_find_dead();
    weir_list_for_each (link, weir_comms()) {
        weir_comm_t *comm = weir_container_of(link, weir_comm_t, link);
        if (weir_comm_is_open(comm))
            look_at(&pass, comm, has_deaths);
        else if (comm->failure.status != WEIR_OK && !weir_comms_are_winding_up())
            weir_comm_follow_up_abort(comm);
        if (has_deaths && !weir_comm_is_open(comm))
            close_for_the_dead(comm);
    }
    look_at_creations(&pass);
    weir_header_of(weir_own_process())->long_waits += pass.has_long_wait;
    if (pass.reported > MOST_WAITS_LISTED)
        weir_log(WEIR_LOG_WARN, "and for %u more", pass.reported - MOST_WAITS_LISTED);
    if (pass.reported)
        weir_gpu_explain_stall();
}
