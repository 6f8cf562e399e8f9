/*
 * A message that only one end has captured never matches. Its receiver can tell: a receive waits, a
 * send of the other kind lies unmatched, and the rank whose call is outside a graph has captured
 * none like it. If that rank is the sender, the receiver asks it.
 */
#include "p2p/graph/branch.h"
#include "p2p/internal.h"
#include "p2p/match.h"

enum { QUESTION, ANSWER_NO };

/* The communicators below are internal ones, and the tags are those of the wire. */
static weir_status_t fail_mismatch(const weir_comm_t *comm, int source, int tag,
                                   bool is_send_captured)
{
    return weir_fail(WEIR_ERR_STATE,
                     "on communicator %s, rank %d sends with tag %d %s a graph, but rank %d "
                     "receives %s: capture both ends of a message, or neither",
                     comm->name, source, weir_tag_from_graph(tag),
                     is_send_captured ? "in" : "outside", comm->rank,
                     is_send_captured ? "outside one" : "in one");
}

static void tell(const weir_comm_t *comm, int rank, int tag, uint64_t what)
{
    const weir_wire_number_t message = {weir_wire_head(comm, rank, WEIR_WIRE_IS_CAPTURED, tag),
                                        what};
    weir_comm_tell(comm, rank, &message, sizeof message, NULL, 0);
}

/* Any send that the sender's graphs have made comes before its answer. */
void weir_graph_deliver(weir_comm_t *comm, const weir_wire_number_t *message)
{
    const int rank = message->head.source;
    const int tag = message->head.tag;
    if (message->number == QUESTION && !weir_graphs_have_call(comm, true, rank, tag))
        tell(comm, rank, tag, ANSWER_NO);
    if (message->number == ANSWER_NO && weir_match_peek(comm, rank, tag))
        weir_match_peek(comm, rank, tag)->has_no_captured_send = true;
}

typedef struct {
    weir_watchdog_pass_t *pass;
    const weir_request_t *receive;
} search_t;

static void check_send(const weir_incoming_t *send, void *arg)
{
    const search_t *search = arg;
    const weir_request_t *receive = search->receive;
    if (weir_tag_is_in_graph(send->tag) && send->source == receive->peer &&
        (receive->tag == WEIR_ANY_TAG || receive->tag == weir_tag_from_graph(send->tag)) &&
        !weir_graphs_have_call(send->comm, false, send->source, send->tag))
        weir_error_keep(&search->pass->failure,
                        fail_mismatch(send->comm, send->source, send->tag, true));
}

void weir_graph_look_for_mismatch(weir_watchdog_pass_t *pass, const weir_request_t *receive)
{
    weir_comm_t *comm = receive->comm;
    if (!weir_link_is_listed(&receive->match_link) || !comm->paired || !comm->paired->unexpected)
        return;
    if (!comm->is_internal)
        weir_match_visit_unexpected(comm->paired, check_send, &(search_t){pass, receive});
    if (!receive->is_captured ||
        !weir_match_probe(comm->paired, receive->peer, weir_tag_from_graph(receive->tag)))
        return;
    if (receive->has_no_captured_send)
        weir_error_keep(&pass->failure, fail_mismatch(comm, receive->peer, receive->tag, false));
    else
        tell(comm, receive->peer, receive->tag, QUESTION);
}
