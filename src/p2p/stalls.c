#include "p2p/stalls.h"

#include "base/log.h"
#include "base/sizes.h"
#include "p2p/graph/graph.h"
#include "p2p/internal.h"
#include "p2p/match.h"

#include <inttypes.h>
#include <stdio.h>

enum { MOST_NEAR_MISSES = 4, TEXT_BYTES = sizeof((weir_stall_t *)0)->text };

static weir_link_t probes;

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
    const address_t address =
        describe_address(request->peer, weir_request_programs_tag(request, request->tag));
    const bool is_internal = request->comm->is_internal && !request->is_captured;
    char where[48] = "WEIR_NOW";
    if (stream)
        snprintf(where, sizeof where, "%s%s stream %u", request->is_captured ? "a graph from " : "",
                 stream->gpu ? "CUDA" : "host", stream->id);
    if (is_internal && request->tag == WEIR_TAG_SETUP)
        snprintf(text, TEXT_BYTES, "%s to create or destroy a plan or a window", address.peer);
    else if (is_internal && request->tag >= WEIR_FIRST_MPI_TAG &&
             request->tag < WEIR_FIRST_COLLECTIVE_TAG)
        snprintf(text, TEXT_BYTES, "%s to %s a block of %zu bytes in an MPI collective",
                 address.peer, request->sends ? "receive" : "send", request->bytes);
    else if (is_internal)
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

/* A send comes close if it differs from the receive in just one of communicator, source, tag, and
 * being captured. */
static void list_if_close(const weir_incoming_t *incoming, void *arg)
{
    search_t *search = arg;
    const bool same_source = search->peer == WEIR_ANY_SOURCE ||
                             search->comm->members[search->peer].peer == incoming->peer;
    const bool is_captured = incoming->comm->is_internal;
    if (is_captured && !weir_tag_is_in_graph(incoming->tag))
        return;
    const int tag = is_captured ? weir_tag_from_graph(incoming->tag) : incoming->tag;
    const bool same_tag = search->tag == WEIR_ANY_TAG || search->tag == tag;
    const bool same_comm = incoming->comm == search->comm || incoming->comm == search->comm->paired;
    if (same_source + same_tag + same_comm + (is_captured == search->comm->is_internal) < 3 ||
        ++search->listed > MOST_NEAR_MISSES)
        return;
    weir_log(WEIR_LOG_WARN,
             "  unmatched: %" PRIu64 " bytes from rank %d with tag %d on communicator %s%s",
             incoming->sender.bytes, incoming->source, tag, incoming->comm->name,
             is_captured ? ", sent by a graph" : "");
}

static void list_near_misses(const weir_comm_t *comm, int peer, int tag)
{
    search_t search = {comm, peer, tag, 0};
    weir_list_for_each (link, weir_comms())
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

static void look_at_requests(weir_watchdog_pass_t *pass, const weir_comm_t *comm)
{
    weir_list_for_each (link, &comm->requests) {
        weir_request_t *request = weir_container_of(link, weir_request_t, comm_link);
        weir_stall_t stall;
        /* Its child reports the stall, but does not know the rank. */
        if (request->is_internal && !request->is_complete) {
            weir_watchdog_time(pass, &request->quiet_since, &stall);
            weir_watchdog_ping(pass, comm, request->peer, stall.quiet);
        }
        if (!is_waited_for(request))
            continue;
        /* The waiter may have moved during this pass, by another communicator's abort. */
        if (request->quiet_since && request->waiter_moved_at)
            request->quiet_since =
                weir_clamp(*request->waiter_moved_at, request->quiet_since, pass->now);
        pass->has_long_wait |=
            request->quiet_since && request->awaited_on && request->awaited_on->gpu;
        const bool is_stalled = weir_watchdog_time(pass, &request->quiet_since, &stall);
        weir_watchdog_ping(pass, comm, request->sends ? request->peer : request->envelope.source,
                           stall.quiet);
        if (stall.quiet && !request->sends)
            weir_graph_look_for_mismatch(pass, request);
        if (!is_stalled)
            continue;

        describe_request(request, stall.text);
        if (weir_watchdog_report(pass, comm, &stall) && !request->sends &&
            (!comm->is_internal || request->is_captured))
            list_near_misses(comm, request->peer, weir_request_programs_tag(request, request->tag));
    }
}

void weir_p2p_watch_probe(weir_blocked_probe_t *probe)
{
    weir_list_append(&probes, &probe->link);
}

static void look_at_probes(weir_watchdog_pass_t *pass, const weir_comm_t *comm)
{
    weir_list_for_each (link, &probes) {
        weir_blocked_probe_t *probe = weir_container_of(link, weir_blocked_probe_t, link);
        weir_stall_t stall;
        if (probe->comm != comm)
            continue;
        const bool is_stalled = weir_watchdog_time(pass, &probe->quiet_since, &stall);
        weir_watchdog_ping(pass, comm, probe->peer, stall.quiet);
        if (!is_stalled)
            continue;
        const address_t address = describe_address(probe->peer, probe->tag);
        snprintf(stall.text, sizeof stall.text, "a message from %s with %s (a probe)", address.peer,
                 address.tag);
        if (weir_watchdog_report(pass, comm, &stall))
            list_near_misses(comm, probe->peer, probe->tag);
    }
}

void weir_p2p_find_stalls(weir_watchdog_pass_t *pass, weir_comm_t *comm)
{
    look_at_requests(pass, comm);
    look_at_probes(pass, comm);
}
