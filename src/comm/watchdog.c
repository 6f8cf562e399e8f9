/*
 * Nothing on a fast path reads a clock for this. A wait clears its `quiet_since` when it moves, and
 * the watchdog sets that when it finds it clear. A waiting kernel times itself, and leaves a pulse
 * in pinned memory.
 */
#include "comm/watchdog.h"

#include "base/log.h"
#include "base/settings.h"
#include "base/sizes.h"
#include "base/thread.h"
#include "comm/child.h"
#include "p2p/match.h"

#include <inttypes.h>
#include <stdio.h>

enum { MOST_WAITS_LISTED = 8, MOST_NEAR_MISSES = 4, TEXT_BYTES = 280 };

typedef struct {
    uint64_t now, since_last;
    unsigned reported;
} look_t;

typedef struct {
    uint64_t quiet;
    bool is_new; /* since the last look */
    char text[TEXT_BYTES];
} stall_t;

static weir_link_t blocked_calls;

static bool has_passed(uint64_t quiet, uint64_t seconds)
{
    return seconds && quiet / WEIR_SECOND >= seconds;
}

static bool is_stalled(uint64_t quiet)
{
    return has_passed(quiet, weir_settings.stall_seconds) ||
           has_passed(quiet, weir_settings.timeout);
}

/* Returns whether the wait has stalled. */
static bool time_wait(const look_t *look, uint64_t *since, stall_t *stall)
{
    if (!*since)
        *since = look->now;
    stall->quiet = look->now - *since;
    stall->is_new = !is_stalled(stall->quiet - weir_min(stall->quiet, look->since_last));
    return is_stalled(stall->quiet);
}

/* Returns whether it was listed. Keeps the first wait that has timed out in `verdict`. */
static bool note_stall(look_t *look, const weir_comm_t *comm, const stall_t *stall,
                       weir_error_t *verdict)
{
    const uint64_t seconds = stall->quiet / WEIR_SECOND;
    if (has_passed(stall->quiet, weir_settings.timeout))
        weir_error_keep(verdict,
                        weir_fail(WEIR_ERR_TIMEOUT,
                                  "WEIR_TIMEOUT: on communicator %s, rank %d waited %" PRIu64
                                  " s for %s",
                                  comm->name, comm->rank, seconds, stall->text));
    if (!stall->is_new || ++look->reported > MOST_WAITS_LISTED)
        return false;
    weir_log(WEIR_LOG_WARN, "on communicator %s, rank %d has waited %" PRIu64 " s for %s",
             comm->name, comm->rank, seconds, stall->text);
    return true;
}

/* Messages ----------------------------------------------------------------------------------- */

typedef struct {
    char peer[24], tag[24];
} address_t;

static address_t describe_address(int peer, int tag)
{
    address_t address = {"any rank", "any tag"};
    if (peer != WEIR_ANY_SOURCE)
        snprintf(address.peer, sizeof address.peer, "rank %d", peer);
    if (tag != WEIR_ANY_TAG)
        snprintf(address.tag, sizeof address.tag, "tag %d", tag);
    return address;
}

static void describe_request(const weir_request_t *request, char *text)
{
    const weir_stream_t *stream = request->awaited_on ? request->awaited_on : request->stream;
    const address_t address = describe_address(request->peer, request->tag);
    char where[40] = "WEIR_NOW";
    if (stream)
        snprintf(where, sizeof where, "%s stream %u", stream->gpu ? "CUDA" : "host", stream->id);
    if (request->comm->is_internal && request->tag == WEIR_TAG_SETUP)
        snprintf(text, TEXT_BYTES, "%s to create or destroy a plan or a window", address.peer);
    else if (request->comm->is_internal && request->tag == WEIR_TAG_MPI_BLOCK)
        snprintf(text, TEXT_BYTES, "%s to %s a block of %zu bytes in an MPI collective",
                 address.peer, request->sends ? "receive" : "send", request->bytes);
    else if (request->comm->is_internal)
        snprintf(text, TEXT_BYTES, "an access to the window of %s (%s)", address.peer, where);
    else
        snprintf(text, TEXT_BYTES, "a %s of %zu bytes %s %s with %s (%s)",
                 request->sends ? "send" : "receive", request->bytes,
                 request->sends ? "to" : "from", address.peer, address.tag, where);
}

typedef struct {
    const weir_comm_t *comm;
    int peer, tag;
    unsigned listed;
} search_t;

/* A send comes close if it differs from the receive in just one of communicator, source and tag. */
static void list_if_close(const weir_incoming_t *incoming, void *arg)
{
    search_t *search = arg;
    const bool same_source = search->peer == WEIR_ANY_SOURCE ||
                             search->comm->members[search->peer].peer == incoming->peer;
    const bool same_tag = search->tag == WEIR_ANY_TAG || search->tag == incoming->tag;
    if (same_source + same_tag + (incoming->comm == search->comm) < 2 ||
        ++search->listed > MOST_NEAR_MISSES)
        return;
    weir_log(WEIR_LOG_WARN,
             "  unmatched: %" PRIu64 " bytes from rank %d with tag %d on communicator %s",
             incoming->sender.bytes, incoming->source, incoming->tag, incoming->comm->name);
}

static void list_near_misses(const weir_comm_t *comm, int peer, int tag)
{
    search_t search = {comm, peer, tag, 0};
    weir_list_for_each (link, weir_comms())
        if (!weir_container_of(link, weir_comm_t, link)->is_internal)
            weir_match_visit_unexpected(weir_container_of(link, weir_comm_t, link), list_if_close,
                                        &search);
}

/* A stream comes to a wait only after all the calls that were enqueued before it. */
static bool is_waited_for(const weir_request_t *request)
{
    const weir_stream_t *stream = request->awaited_on;
    return !request->is_complete && (!request->is_unawaited || request->is_watched) &&
           request->op.is_started && !request->is_internal &&
           (!stream || stream->starts_triggered >= request->starts_before_wait);
}

static void look_at_requests(look_t *look, const weir_comm_t *comm, weir_error_t *verdict)
{
    weir_list_for_each (link, &comm->requests) {
        weir_request_t *request = weir_container_of(link, weir_request_t, comm_link);
        if (!is_waited_for(request))
            continue;
        /* The waiter may have moved during this look, by another communicator's abort. */
        if (request->quiet_since && request->waiter_moved_at)
            request->quiet_since =
                weir_clamp(*request->waiter_moved_at, request->quiet_since, look->now);
        stall_t stall;
        if (!time_wait(look, &request->quiet_since, &stall))
            continue;
        describe_request(request, stall.text);
        if (note_stall(look, comm, &stall, verdict) && !request->sends && !comm->is_internal)
            list_near_misses(comm, request->peer, request->tag);
    }
}

/* Calls without a request -------------------------------------------------------------------- */

void weir_watchdog_add(weir_blocked_call_t *call)
{
    weir_list_append(&blocked_calls, &call->link);
}

void weir_watchdog_remove(weir_blocked_call_t *call)
{
    weir_list_remove(&call->link);
}

static void look_at_blocked_calls(look_t *look, const weir_comm_t *comm, weir_error_t *verdict)
{
    weir_list_for_each (link, &blocked_calls) {
        weir_blocked_call_t *call = weir_container_of(link, weir_blocked_call_t, link);
        stall_t stall;
        if (call->comm != comm || !time_wait(look, &call->quiet_since, &stall))
            continue;
        const address_t address = describe_address(call->peer, call->tag);
        snprintf(stall.text, sizeof stall.text, "a message from %s with %s (a probe)", address.peer,
                 address.tag);
        if (comm && note_stall(look, comm, &stall, verdict))
            list_near_misses(comm, call->peer, call->tag);
        if (!comm && stall.is_new)
            weir_log(WEIR_LOG_WARN, "weir_comm_create has waited %" PRIu64 " s for its other ranks",
                     stall.quiet / WEIR_SECOND);
    }
}

/* The MPI cannot be made to return, so this is only reported. */
static void look_at_mpi_call(const look_t *look, weir_comm_t *comm)
{
    const char *call = comm->mpi_call;
    uint64_t since = 0;
    stall_t stall;
    if (!call || atomic_compare_exchange_strong(&comm->mpi_call_since, &since, look->now))
        return;
    if (time_wait(look, &since, &stall) && stall.is_new)
        weir_log(WEIR_LOG_WARN,
                 "on communicator %s, rank %d has waited %" PRIu64 " s for the other ranks in %s",
                 comm->name, comm->rank, stall.quiet / WEIR_SECOND, call);
}

/* Plans, windows and collectives ------------------------------------------------------------- */

static void look_at_child(look_t *look, weir_comm_child_t *child, weir_error_t *verdict)
{
    const uint64_t heartbeat =
        child->heartbeat ? __atomic_exchange_n(child->heartbeat, 0, __ATOMIC_RELAXED) : 0;
    stall_t stall = {.quiet = (heartbeat >> 32) * WEIR_MILLISECOND};
    if (heartbeat ? !is_stalled(stall.quiet)
                  : !child->is_waiting || !time_wait(look, &child->quiet_since, &stall))
        return;
    /* Blocks overwrite each other's pulses, and a look may find none. */
    stall.is_new = child->stalled_at + stall.quiet < look->now;
    child->stalled_at = look->now;
    child->ops->describe(child, heartbeat != 0, heartbeat ? (uint32_t)heartbeat : child->detail,
                         stall.text, sizeof stall.text);
    note_stall(look, child->comm, &stall, verdict);
}

/* Looking ------------------------------------------------------------------------------------ */

static void look_at_ranks(const weir_comm_t *comm, weir_error_t *verdict)
{
    for (int rank = 0; rank < comm->size; rank++) {
        const weir_process_t *process = comm->members[rank].peer->process;
        if (weir_process_has_died(process))
            weir_error_keep(verdict, weir_fail(WEIR_ERR_ABORTED,
                                               "rank %d of communicator %s (process %d) has died",
                                               rank, comm->name, process->key.pid));
    }
}

static void look_at(look_t *look, weir_comm_t *comm, bool has_deaths)
{
    weir_error_t verdict = {0};
    if (has_deaths)
        look_at_ranks(comm, &verdict);
    look_at_requests(look, comm, &verdict);
    look_at_blocked_calls(look, comm, &verdict);
    look_at_mpi_call(look, comm);
    weir_list_for_each (link, &comm->children)
        look_at_child(look, weir_container_of(link, weir_comm_child_t, link), &verdict);
    if (verdict.status == WEIR_OK)
        return;
    weir_log(WEIR_LOG_WARN, "%s", verdict.text);
    weir_comm_fail(comm, weir_error_raise(&verdict));
}

/* One at a time, as the last frees the communicator. */
static void close_for_the_dead(weir_comm_t *comm)
{
    for (int rank = 0; rank < comm->size; rank++) {
        if (comm->members[rank].has_closed ||
            !weir_process_is_gone(comm->members[rank].peer->process))
            continue;
        weir_comm_closed_by(comm, rank);
        return;
    }
}

void weir_watchdog_look(void)
{
    static uint64_t last_look;
    const uint64_t now = weir_now();
    look_t look = {.now = now, .since_last = now - last_look};
    last_look = now;
    const bool has_deaths = weir_process_find_dead();
    weir_list_for_each (link, weir_comms()) {
        weir_comm_t *comm = weir_container_of(link, weir_comm_t, link);
        if (weir_comm_is_open(comm))
            look_at(&look, comm, has_deaths);
        else if (comm->failure.status != WEIR_OK && !weir_comms_are_winding_up())
            weir_comm_follow_up_abort(comm);
        if (has_deaths && !weir_comm_is_open(comm))
            close_for_the_dead(comm);
    }
    look_at_blocked_calls(&look, NULL, NULL);
    if (look.reported > MOST_WAITS_LISTED)
        weir_log(WEIR_LOG_WARN, "and for %u more", look.reported - MOST_WAITS_LISTED);
}
