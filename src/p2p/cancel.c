/* Cancelling requests of WEIR_NOW. Only its receiver knows whether a send is still unmatched. */
#include "p2p/match.h"
#include "p2p/request.h"

static void complete_as_cancelled(weir_request_t *request)
{
    request->is_cancelled = true;
    request->envelope.length = 0;
    request->phase = weir_request_complete;
    weir_request_advance(request);
}

static void tell(weir_comm_t *comm, int to, weir_wire_kind_t kind, int tag, uint64_t send)
{
    weir_wire_number_t about = {weir_wire_head(comm, to, kind, tag), send};
    weir_comm_tell(comm, to, &about, sizeof about, NULL, 0);
    weir_peer_wake(weir_comm_peer(comm, to));
}

void weir_request_cancel(weir_request_t *request)
{
    if (request->is_complete)
        return;
    if (request->sends) {
        tell(request->comm, request->peer, WEIR_WIRE_CANCEL, request->tag, (uintptr_t)request);
    } else if (weir_link_is_listed(&request->match_link)) {
        weir_match_unpost(request);
        weir_match_retry(request->comm);
        complete_as_cancelled(request);
    }
}

/* An eager send does not wait for an answer, so it may be gone. */
void weir_incoming_cancel(weir_comm_t *comm, const weir_wire_number_t *about)
{
    const weir_wire_t *head = &about->head;
    weir_incoming_t *incoming = weir_match_find_send(comm, head->source, head->tag, about->number);
    if (!incoming || incoming->sender.is_eager)
        return;
    weir_match_take(incoming);
    weir_incoming_free(incoming);
    tell(comm, head->source, WEIR_WIRE_CANCELLED, head->tag, about->number);
}

void weir_send_cancelled(const weir_wire_number_t *about)
{
    complete_as_cancelled((weir_request_t *)(uintptr_t)about->number);
}
