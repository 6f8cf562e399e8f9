/* Sends as they become known to their receiver. */
#include "p2p/match.h"
#include "p2p/request.h"

#include <stdlib.h>
#include <string.h>

static weir_incoming_t *new_incoming(weir_comm_t *comm, const weir_wire_t *head,
                                     const weir_sender_t *sender)
{
    weir_incoming_t *incoming = malloc(sizeof *incoming + (sender->is_eager ? sender->bytes : 0));
    if (!incoming) { /* fail at once, or the next message would take this one's receive */
        weir_comm_fail(comm, weir_fail_memory("an incoming message"));
        if (sender->is_eager)
            weir_credit_return(comm->members[head->source].peer, sender->bytes);
        return NULL;
    }
    *incoming = (weir_incoming_t){.comm = comm,
                                  .peer = comm->members[head->source].peer,
                                  .source = head->source,
                                  .tag = head->tag,
                                  .sender = *sender,
                                  .payload = incoming->copy};
    return incoming;
}

void weir_incoming_free(weir_incoming_t *incoming)
{
    if (incoming->sender.is_eager)
        weir_credit_return(incoming->peer, incoming->sender.bytes);
    weir_list_remove(&incoming->expecting_link);
    free(incoming);
}

/* The bytes are kept only if the receive has to wait for staging memory. */
static void pass_to_gpu(weir_request_t *receive, weir_incoming_t *incoming, const void *payload)
{
    receive->holders++;
    incoming->payload = payload;
    weir_match_unpost(receive);
    weir_receive_matched(receive, incoming);
    if (receive->incoming && receive->phase != weir_request_await_kernel)
        incoming->payload = memcpy(incoming->copy, payload, incoming->sender.bytes);
    weir_request_release(receive);
}

void weir_incoming_eager(weir_comm_t *comm, const weir_wire_t *head, const void *payload,
                         size_t bytes)
{
    weir_request_t *receive = weir_match_peek(comm, head->source, head->tag);
    if (receive && receive->op.is_started && !receive->op.gpu) {
        weir_match_unpost(receive);
        weir_receive_at_once(receive, head, payload, bytes);
        weir_credit_return(comm->members[head->source].peer, bytes);
        return;
    }
    weir_sender_t sender = {.bytes = bytes, .is_eager = true, .is_triggered = true};
    weir_incoming_t *incoming = new_incoming(comm, head, &sender);
    if (!incoming)
        return;
    incoming->has_payload = true;
    if (receive && receive->op.gpu) {
        pass_to_gpu(receive, incoming, payload);
        return;
    }
    memcpy(incoming->copy, payload, bytes);
    weir_match_arrive(incoming);
}

void weir_incoming_rts(weir_comm_t *comm, const weir_wire_rts_t *rts)
{
    const weir_sender_t *sender = &rts->sender;
    weir_incoming_t *incoming = new_incoming(comm, &rts->head, sender);
    if (!incoming)
        return;

    if (sender->is_eager || (!sender->is_triggered && !weir_peer_is_local(incoming->peer)))
        weir_list_append(&weir_p2p_peer(incoming->peer)->expecting, &incoming->expecting_link);
    weir_match_arrive(incoming);
}

static weir_incoming_t *expected_at(weir_link_t *link)
{
    return weir_container_of(link, weir_incoming_t, expecting_link);
}

static weir_incoming_t *find_expected(const weir_link_t *expecting, uint64_t id)
{
    weir_list_for_each (link, expecting)
        if (expected_at(link)->sender.id == id)
            return expected_at(link);
    return NULL;
}

/* A kernel's payload can be slower than the news of a later send, which must not overtake it. */
static void mark_triggered_up_to(const weir_link_t *expecting, weir_incoming_t *last)
{
    weir_list_for_each (link, expecting) {
        weir_incoming_t *incoming = expected_at(link);
        if (incoming == last)
            break;
        if (last->sender.stream && incoming->sender.stream == last->sender.stream &&
            incoming->comm == last->comm)
            weir_match_note_triggered(incoming);
    }
    weir_match_note_triggered(last);
}

void weir_incoming_triggered(weir_peer_t *peer, uint64_t id, const void *payload)
{
    const weir_link_t *expecting = &weir_p2p_peer(peer)->expecting;
    weir_incoming_t *incoming = find_expected(expecting, id);
    if (!incoming)
        return; /* a CTS has been sent meanwhile */
    if (!weir_peer_is_local(peer))
        mark_triggered_up_to(expecting, incoming);
    weir_list_remove(&incoming->expecting_link);
    if (payload) {
        memcpy(incoming->copy, payload, incoming->sender.bytes);
        incoming->has_payload = true;
    }
    weir_comm_t *comm = incoming->comm;
    if (incoming->receive)
        weir_request_advance(incoming->receive);
    weir_match_retry(comm);
}

bool weir_incoming_is_triggered(const weir_incoming_t *incoming)
{
    return incoming->sender.is_triggered ||
           (weir_peer_is_local(incoming->peer) &&
            weir_op_slot_is_triggered(incoming->peer->process, incoming->sender.end.handle));
}
