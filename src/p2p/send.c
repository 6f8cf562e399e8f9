/*
 * The sending side. Small messages that pass through a CPU are eager. For all others the receiver
 * chooses the protocol. It writes the descriptor to a kernel's op slot, or sends a CPU a CTS.
 */
#include "p2p/request.h"

#include <string.h>

size_t weir_sends_exposed;

static weir_peer_t *peer_of(const weir_request_t *send)
{
    return send->comm->members[send->peer].peer;
}

/* The receiver's CPU has to match this send, but may sleep while it has published receives. */
static void note_unmatched(weir_peer_t *peer)
{
    weir_p2p_peer(peer)->last_unmatched = peer->messages_sent;
    if (weir_peer_is_local(peer) &&
        atomic_load_explicit(&weir_process_wakeup(peer->process)->listening, memory_order_relaxed))
        weir_process_wake(peer->process);
}

static void send_rts(weir_request_t *send, bool is_eager);

/* An eager send by the copy engine puts off its RTS, since its data follow so soon that one active
 * message can carry both. A later message must not overtake it, so that sends the RTS after all. */
static void tell_of_earlier_sends(weir_peer_t *peer, const weir_request_t *later)
{
    weir_link_t *untold = &weir_p2p_peer(peer)->untold;
    for (weir_link_t *link; (link = weir_list_first(untold));) {
        weir_request_t *send = weir_container_of(link, weir_request_t, untold_link);
        weir_list_remove(link);
        if (send == later)
            return;
        send_rts(send, true);
    }
}

static void send_eager(weir_comm_t *comm, const void *buffer, size_t bytes, int peer, int tag)
{
    weir_wire_t head = weir_wire_head(comm, peer, WEIR_WIRE_EAGER, tag);
    weir_comm_tell(comm, peer, &head, sizeof head, buffer, bytes);
    note_unmatched(comm->members[peer].peer);
}

bool weir_send_at_once(weir_comm_t *comm, const void *buffer, size_t bytes, int peer, int tag)
{
    if (!weir_credit_take(comm->members[peer].peer, bytes))
        return false;
    tell_of_earlier_sends(comm->members[peer].peer, NULL);
    send_eager(comm, buffer, bytes, peer, tag);
    return true;
}

static void tell_about(weir_request_t *send, weir_wire_kind_t kind, const void *body, size_t bytes)
{
    weir_wire_number_t about = {weir_wire_head(send->comm, send->peer, kind, 0), (uintptr_t)send};
    weir_comm_tell(send->comm, send->peer, &about, sizeof about, body, bytes);
}

/* Eager ---------------------------------------------------------------------------------------- */

static weir_phase_result_t send_payload(weir_request_t *send)
{
    if (!send->op.is_started)
        return WEIR_PHASE_PARKED;
    tell_about(send, WEIR_WIRE_PAYLOAD, send->buffer, send->bytes);
    return weir_request_enter(send, weir_request_complete);
}

_Static_assert((int)WEIR_EAGER_BYTES <= (int)WEIR_PAGE_BYTES, "an eager message is one chunk");

static weir_phase_result_t send_kernel_payload(weir_request_t *send)
{
    char payload[WEIR_EAGER_BYTES];
    weir_proxy_op_t proxy_op = weir_proxy_op(payload, false, weir_own_process(), &send->desc);
    if (!weir_proxy_op_advance(&proxy_op))
        return WEIR_PHASE_POLL;
    if (weir_link_is_listed(&send->untold_link)) {
        tell_of_earlier_sends(peer_of(send), send);
        send_eager(send->comm, payload, send->bytes, send->peer, send->tag);
    } else {
        tell_about(send, WEIR_WIRE_PAYLOAD, payload, send->bytes);
    }
    return weir_request_enter(send, weir_request_await_kernel);
}

static weir_phase_result_t stage_kernel_payload(weir_request_t *send)
{
    if (send->bytes <= WEIR_LL_BYTES && !weir_op_needs_ring(&send->op)) {
        send->desc = weir_desc_ll(send->bytes, send->op.handle, false);
    } else {
        send->desc = weir_desc_ring(send->bytes, WEIR_AREA_OUTBOUND);
        if (!weir_staging_take(&send->staging, WEIR_AREA_OUTBOUND, send->op.is_started, &send->cb,
                               &send->desc))
            return WEIR_PHASE_PARKED;
    }
    weir_op_slot_write_desc(weir_own_process(), send->op.handle, &send->desc);
    return weir_request_enter(send, send_kernel_payload);
}

/* Rendezvous ----------------------------------------------------------------------------------- */

static weir_phase_result_t await_cts(weir_request_t *send)
{
    if (send->op.is_started && !send->has_told_triggered && !weir_peer_is_local(peer_of(send))) {
        send->has_told_triggered = true;
        tell_about(send, WEIR_WIRE_TRIGGERED, NULL, 0);
    }
    return WEIR_PHASE_PARKED;
}

static weir_phase_result_t enter_network(weir_request_t *send)
{
    bool is_staged = send->op.gpu && !weir_request_is_gpu_direct(send);
    if (is_staged ? !weir_staging_take(&send->staging, WEIR_AREA_OUTBOUND, send->op.is_started,
                                       &send->cb, &send->desc)
                  : !send->op.is_started)
        return WEIR_PHASE_PARKED;
    weir_request_take_path(send, is_staged ? WEIR_PATH_NETWORK_RING : WEIR_PATH_NETWORK);
    return weir_request_open_channel(send, peer_of(send));
}

void weir_send_handle_cts(const weir_wire_cts_t *cts)
{
    weir_request_t *send = (weir_request_t *)(uintptr_t)cts->id;
    const weir_peer_t *receiver = peer_of(send);
    if (cts->desc.proto == WEIR_PROTO_NONE) { /* the receiver has read the buffer */
        send->phase = weir_request_complete;
        weir_request_take_path(send, WEIR_PATH_HOST_COPY);
    } else if (weir_peer_is_local(receiver)) {
        send->proxy_op = weir_proxy_op(send->buffer, true, receiver->process, &cts->desc);
        send->phase = weir_request_run_proxy_op;
        weir_request_take_path(send, weir_path_of_desc(&cts->desc));
    } else {
        send->desc = weir_desc_chunks(cts->desc.bytes, (uint64_t)cts->desc.chunk_kib << 10,
                                      WEIR_MOST_NETWORK_SLOTS);
        send->target = cts->target;
        send->has_target = true;
        send->phase = enter_network;
    }
    weir_request_advance(send);
}

/* Beginning ------------------------------------------------------------------------------------ */

static void send_rts(weir_request_t *send, bool is_eager)
{
    const weir_gpu_op_t *op = &send->op;
    weir_peer_t *peer = peer_of(send);
    weir_wire_rts_t message;
    memset(&message, 0, sizeof message); /* its padding travels too */
    message.head = weir_wire_head(send->comm, send->peer, WEIR_WIRE_RTS, send->tag);
    weir_sender_t *sender = &message.sender;
    sender->bytes = send->bytes;
    sender->id = (uintptr_t)send;
    sender->end = weir_request_end(send);
    sender->stream = send->stream ? send->stream->id : 0;
    sender->is_triggered = send->has_told_triggered = !send->starts_later;
    sender->is_eager = is_eager;
    sender->by_kernel = op->gpu && !weir_request_is_gpu_direct(send);

    if (!op->gpu && !send->starts_later && weir_peer_is_local(peer) && !is_eager) {
        sender->address = (uintptr_t)send->buffer;
        send->is_exposed = true;
        weir_sends_exposed++;
    }
    if (sender->by_kernel && weir_peer_is_local(peer) && !is_eager) {
        sender->registration = weir_request_registration(send);
        sender->address = send->range ? send->offset : op->side.buffer;
    }
    weir_comm_tell(send->comm, send->peer, &message, sizeof message, NULL, 0);
    /* A full fence: either we see that a receive is being published, or its rank sees the RTS. */
    if (weir_peer_is_local(peer))
        atomic_fetch_add(&weir_process_wakeup(weir_own_process())->listening, 0);
    note_unmatched(peer);
}

static weir_phase_t first_phase(weir_request_t *send)
{
    weir_gpu_op_t *op = &send->op;
    weir_peer_t *peer = peer_of(send);
    bool stays_on_gpu = op->queue && weir_peer_is_local(peer);
    if (stays_on_gpu && weir_sender_match(send))
        return weir_request_await_kernel;

    bool is_eager = !stays_on_gpu && !send->is_synchronous && !send->range &&
                    !weir_request_is_gpu_direct(send) && weir_credit_take(peer, send->bytes);
    if (is_eager && op->uses_copy_engine && !weir_peer_is_local(peer)) {
        weir_list_append(&weir_p2p_peer(peer)->untold, &send->untold_link);
    } else {
        tell_of_earlier_sends(peer, NULL);
        send_rts(send, is_eager);
    }
    if (op->gpu && (is_eager || !weir_peer_is_local(peer))) {
        /* The kernel hands the bytes to our own CPU. */
        op->owner = weir_own_process();
        op->side.owner_segment = op->gpu->segment;
    }
    if (!is_eager)
        return op->gpu && weir_peer_is_local(peer) ? weir_request_await_kernel : await_cts;
    weir_request_take_path(send, WEIR_PATH_EAGER);
    return op->gpu ? stage_kernel_payload : send_payload;
}

void weir_send_begin(weir_request_t *send)
{
    send->envelope.source = send->comm->rank;
    send->envelope.tag = send->tag;
    send->envelope.length = send->bytes;
    bool went_at_once =
        !send->starts_later && !send->op.gpu && !send->is_synchronous &&
        weir_send_at_once(send->comm, send->buffer, send->bytes, send->peer, send->tag);
    if (went_at_once)
        weir_request_take_path(send, WEIR_PATH_EAGER);
    send->phase = went_at_once ? weir_request_complete : first_phase(send);
    weir_request_advance(send);
    if (send->peer == send->comm->rank)
        weir_peer_poll(peer_of(send));
}
