/*
 * The sending side. Small messages that pass through a CPU are eager. For all others the receiver
 * chooses the protocol. It writes the descriptor to a kernel's op slot, or sends a CPU a CTS.
 *
 * Between nodes each active message is costly. So a small send stays untold until its bytes are at
 * hand, and is then one message. If a later send must go first, it sends an RTS after all.
 */
#include "gpu/kernel/protocol.h"
#include "p2p/request.h"

#include <string.h>

size_t weir_sends_exposed;

static weir_peer_t *peer_of(const weir_request_t *send)
{
    return send->comm->members[send->peer].peer;
}

/* The receiver's CPU has to match this send, but may sleep while it has published receives. */
static void note_unmatched(weir_peer_t *peer, bool is_eager)
{
    weir_p2p_peer(peer)->last_unmatched = peer->messages_sent;
    if (!weir_peer_is_local(peer))
        return;
    const weir_wakeup_t *wakeup = weir_process_wakeup(peer->process);
    if (atomic_load_explicit(&wakeup->listening, memory_order_relaxed) ||
        (!is_eager && atomic_load_explicit(&wakeup->in_mpi, memory_order_relaxed)))
        weir_process_wake(peer->process);
}

static void send_rts(weir_request_t *send, bool is_eager);
static weir_phase_result_t await_cts(weir_request_t *send);

static weir_request_t *untold_at(weir_link_t *link)
{
    return link ? weir_container_of(link, weir_request_t, untold_link) : NULL;
}

/* Sends the RTS of each untold send before `later`, which then leaves its list. */
static void tell_of_earlier_sends(weir_peer_t *peer, weir_request_t *later)
{
    weir_p2p_peer_t *state = weir_p2p_peer(peer);
    for (weir_request_t *send; (send = untold_at(weir_list_pop(&state->untold)));) {
        send->is_untold = false;
        if (send == later)
            return;
        weir_list_append(&state->told, &send->untold_link);
        send_rts(send, true);
    }
    for (weir_request_t *send;
         (send = untold_at(weir_list_pop(&state->uncredited))) && send != later;) {
        send->phase = await_cts; /* it is not triggered, so it stays parked */
        send_rts(send, false);
    }
}

/* Between nodes it takes the credit that is owed along, which saves a message. */
static void send_eager(weir_comm_t *comm, const void *buffer, size_t bytes, int rank, int tag)
{
    weir_peer_t *peer = weir_comm_peer(comm, rank);
    weir_wire_number_t eager = {weir_wire_head(comm, rank, WEIR_WIRE_EAGER, tag), 0};
    if (!weir_peer_is_local(peer)) {
        eager.head.kind = WEIR_WIRE_EAGER_AND_CREDIT;
        eager.number = weir_p2p_peer(peer)->credit_owed;
        weir_p2p_peer(peer)->credit_owed = 0;
    }
    weir_comm_tell(comm, rank, &eager, weir_peer_is_local(peer) ? sizeof eager.head : sizeof eager,
                   buffer, bytes);
    note_unmatched(peer, true);
}

bool weir_send_at_once(weir_comm_t *comm, const void *buffer, size_t bytes, int peer, int tag)
{
    if (!weir_credit_take(comm->members[peer].peer, bytes))
        return false;
    if (!weir_peer_is_local(comm->members[peer].peer))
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

/* A wildcard must not match this send before an earlier one of its stream. Only after an RTS does
 * the receiver know the stream, and so that the earlier is triggered too. */
static void send_bytes(weir_request_t *send, const void *payload)
{
    weir_peer_t *peer = peer_of(send);
    if (send->is_untold) {
        tell_of_earlier_sends(peer, send);
        if (!send->starts_later || weir_list_is_empty(&weir_p2p_peer(peer)->told)) {
            send_eager(send->comm, payload, send->bytes, send->peer, send->tag);
            return;
        }
        send_rts(send, true);
    }
    weir_list_remove(&send->untold_link);
    tell_about(send, WEIR_WIRE_PAYLOAD, payload, send->bytes);
}

static weir_phase_result_t send_payload(weir_request_t *send)
{
    if (!send->op.is_started)
        return WEIR_PHASE_PARKED;
    send_bytes(send, send->buffer);
    return weir_request_enter(send, weir_request_complete);
}

/* Polls come in any order. An earlier send whose bytes are at hand too then needs no RTS. */
static void advance_earlier_sends(const weir_request_t *send)
{
    const weir_link_t *untold = &weir_p2p_peer(peer_of(send))->untold;
    for (weir_request_t *first, *tried = NULL;
         send->is_untold && (first = untold_at(weir_list_first(untold))) != send && first != tried;
         tried = first)
        weir_request_advance(first);
}

_Static_assert((int)WEIR_NET_EAGER_BYTES <= (int)WEIR_LONE_BLOCK_BYTES,
               "an eager message is one chunk");

static weir_phase_result_t send_kernel_payload(weir_request_t *send)
{
    char words[WEIR_LL_BYTES];
    const weir_xfer_desc_t *desc = &send->desc;
    weir_proxy_op_t proxy_op = weir_proxy_op(words, false, weir_own_process(), desc);
    const weir_side_t *side = &proxy_op.side;
    const bool is_ll = desc->proto == WEIR_PROTO_LL;
    /* A stream's triggers are seen in order, so by then its earlier sends have told of theirs. */
    if (!send->op.is_started ||
        !(is_ll ? weir_proxy_op_advance(&proxy_op)
                : weir_ring_allows(side, desc, 0, weir_ring_poll(side, desc, 0))))
        return WEIR_PHASE_POLL;
    advance_earlier_sends(send);
    send_bytes(send, is_ll ? words : weir_ring_slot(side, desc, 0));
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

static weir_phase_t first_eager_phase(weir_request_t *send)
{
    weir_request_take_path(send, WEIR_PATH_EAGER);
    return send->op.gpu ? stage_kernel_payload : send_payload;
}

static weir_phase_t keep_untold(weir_request_t *send)
{
    send->is_untold = true;
    weir_list_append(&weir_p2p_peer(peer_of(send))->untold, &send->untold_link);
    return first_eager_phase(send);
}

/* A program may enqueue far more than the credit covers. So a send has until it is triggered. */
static weir_phase_result_t await_credit(weir_request_t *send)
{
    if (!send->op.is_started)
        return WEIR_PHASE_PARKED;
    tell_of_earlier_sends(peer_of(send), send);
    send_rts(send, false);
    return weir_request_enter(send, await_cts);
}

void weir_send_share_credit(weir_peer_t *peer)
{
    weir_link_t *uncredited = &weir_p2p_peer(peer)->uncredited;
    for (weir_request_t *send;
         (send = untold_at(weir_list_first(uncredited))) && weir_credit_take(peer, send->bytes);) {
        weir_list_remove(&send->untold_link);
        send->phase = keep_untold(send);
        weir_request_advance(send);
    }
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
    if (is_staged ? !weir_staging_take_for_peer(
                        &send->staging, &weir_p2p_peer(peer_of(send))->outbound, WEIR_AREA_OUTBOUND,
                        send->op.is_started, &send->cb, &send->desc)
                  : !send->op.is_started)
        return WEIR_PHASE_PARKED;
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
    sender->is_triggered = send->has_told_triggered = !send->starts_later || send->is_captured;
    sender->is_eager = is_eager;
    sender->is_blocking = send->is_blocking;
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
    note_unmatched(peer, is_eager);
}

static void hand_to_own_cpu(weir_gpu_op_t *op)
{
    op->owner = weir_own_process();
    op->side.owner_segment = op->gpu->segment;
}

static weir_phase_t first_phase_between_nodes(weir_request_t *send)
{
    weir_gpu_op_t *op = &send->op;
    weir_peer_t *peer = peer_of(send);
    weir_link_t *uncredited = &weir_p2p_peer(peer)->uncredited;
    if (op->gpu)
        hand_to_own_cpu(op);
    const bool may_be_eager = send->bytes <= WEIR_NET_EAGER_BYTES && !send->is_synchronous &&
                              !weir_request_is_gpu_direct(send);
    if (may_be_eager && weir_list_is_empty(uncredited) && weir_credit_take(peer, send->bytes))
        return keep_untold(send);
    if (may_be_eager && send->starts_later) {
        weir_list_append(uncredited, &send->untold_link);
        return await_credit;
    }
    tell_of_earlier_sends(peer, NULL);
    send_rts(send, false);
    return await_cts;
}

static weir_phase_t first_phase(weir_request_t *send)
{
    weir_gpu_op_t *op = &send->op;
    weir_peer_t *peer = peer_of(send);
    if (!weir_peer_is_local(peer))
        return first_phase_between_nodes(send);
    if (op->queue && weir_sender_match(send))
        return weir_request_await_kernel;

    const bool is_eager =
        !op->queue && !send->is_synchronous && !send->range && weir_credit_take(peer, send->bytes);
    send_rts(send, is_eager);
    if (!is_eager)
        return op->gpu ? weir_request_await_kernel : await_cts;
    if (op->gpu)
        hand_to_own_cpu(op);
    return first_eager_phase(send);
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
