/*
 * Matching by the sender, so that two CUDA streams in a node need no third thread.
 *
 * A receive that is called first names a ring or its buffer in its ticket, and posts the ticket on
 * the sender's board. The send, called second, takes the first offer with its tag and writes both
 * orders. This agrees with the receiver's own matching because a receive is offered only if all
 * that could come before it are, and a send claims only when the receiver has dealt with all of the
 * sender's earlier, unclaimed sends. In any other case the receiver's CPU matches.
 */
#include "base/counters.h"
#include "base/settings.h"
#include "message/match.h"
#include "message/request.h"

#include <string.h>

enum { TICKET_BITS = 16 }; /* a board word is the offer's number plus one, above its ticket */

typedef struct {
    uint32_t context;
    int32_t tag;
    weir_stub_t stub;
    weir_order_t order; /* for a message that fills the buffer */
    weir_ipc_buffer_t buffer;
} offer_t;

_Static_assert(sizeof(offer_t) <= WEIR_OFFER_BYTES, "an offer fits in its ticket");

static weir_request_t *offered[WEIR_GPU_TICKETS];

static weir_peer_t *peer_of(const weir_request_t *request)
{
    return request->comm->members[request->peer].peer;
}

static bool is_other_local_rank(const weir_request_t *request)
{
    return request->peer != WEIR_ANY_SOURCE && peer_of(request)->process &&
           peer_of(request)->process != weir_own_process();
}

static bool take_down(weir_mailbox_t *mailbox, uint64_t word)
{
    uint64_t number = (word >> TICKET_BITS) - 1;
    return atomic_compare_exchange_strong(&mailbox->board[number % WEIR_BOARD_ENTRIES], &word, 0);
}

/* The receiver ------------------------------------------------------------------------------- */

static bool choose_way(weir_request_t *receive, offer_t *offer)
{
    if (receive->bytes <= WEIR_PACKET_BYTES) {
        offer->order = weir_order_packets(receive->bytes, offer->stub, true);
        return true;
    }
    if (receive->is_exported) {
        offer->order = weir_order_copy(receive->bytes, 0, offer->stub);
        offer->buffer = receive->exported;
        return true;
    }
    offer->order = weir_order_ring(receive->bytes, WEIR_AREA_DEVICE);
    return weir_grant_take(&receive->grant, WEIR_AREA_DEVICE, false, NULL, &offer->order);
}

void weir_offer_post(weir_request_t *receive)
{
    if (!is_other_local_rank(receive) || receive->job.gpu->index != 0 ||
        !weir_header_of(weir_own_process())->shares_arena ||
        !weir_match_follows_only_offers(receive))
        return;
    weir_peer_t *peer = peer_of(receive);
    uint64_t number = atomic_load_explicit(&peer->inbox->board_posted, memory_order_relaxed);
    atomic_uint_fast64_t *entry = &peer->inbox->board[number % WEIR_BOARD_ENTRIES];
    offer_t offer = {
        receive->comm->context, receive->tag, receive->job.stub, {0}, {{{0}}, 0, 0, 0, 0}};
    if (*entry || !choose_way(receive, &offer))
        return;
    memcpy(weir_own_ticket(offer.stub)->offer, &offer, sizeof offer);
    offered[offer.stub.index] = receive;
    receive->job.is_likely_to_lend =
        receive->is_exported && !weir_partner(peer)->has_passed_over_offer;
    receive->offer = (number + 1) << TICKET_BITS | offer.stub.index;
    atomic_store_explicit(entry, receive->offer, memory_order_release);
    atomic_store_explicit(&peer->inbox->board_posted, number + 1, memory_order_release);
    /* A send that has just missed the offer did not wake us either. */
    weir_process_doorbell(weir_own_process())->listening++;
    weir_peer_poll(peer, weir_wire_deliver);
}

void weir_offer_withdraw(weir_request_t *receive)
{
    if (!receive->offer)
        return;
    take_down(peer_of(receive)->inbox, receive->offer);
    receive->offer = 0;
    weir_process_doorbell(weir_own_process())->listening--;
}

void weir_offer_claimed(const weir_wire_claim_t *claim)
{
    weir_request_t *receive = offered[claim->ticket];
    weir_offer_withdraw(receive);
    weir_match_unpost(receive);
    weir_receive_set_envelope(receive, claim->head.source, claim->head.tag, claim->bytes);
    weir_request_take_path(receive, claim->route == WEIR_ROUTE_PACKETS ? WEIR_PATH_PACKETS
                                    : claim->route == WEIR_ROUTE_RING  ? WEIR_PATH_DEVICE_RING
                                                                       : WEIR_PATH_SINGLE_COPY);
    weir_partner(peer_of(receive))->has_passed_over_offer = false;
    weir_counters.matched_by_sender++;
    receive->phase = weir_request_await_kernel;
    weir_request_advance(receive);
}

/* The sender --------------------------------------------------------------------------------- */

/* Returns the board word of the offer that the send may claim, or 0. The copy of the offer is good
 * if the word is still there afterwards. */
static uint64_t find_offer(const weir_request_t *send, offer_t *offer)
{
    const weir_peer_t *peer = peer_of(send);
    if (!send->spins || !is_other_local_rank(send) || !send->job.end.home_arena)
        return 0;
    weir_mailbox_t *mailbox = peer->outbox.mailbox;
    weir_partner_t *partner = weir_partner(peer);
    uint64_t posted = mailbox->board_posted;
    if (posted == partner->first_offer || mailbox->messages_handled < partner->last_unclaimed)
        return 0;
    for (uint64_t number = partner->first_offer; number < posted; number++) {
        uint64_t word = mailbox->board[number % WEIR_BOARD_ENTRIES];
        if (word >> TICKET_BITS != number + 1) {
            partner->first_offer += number == partner->first_offer;
            continue;
        }
        weir_stub_t stub = {.index = (uint16_t)word};
        memcpy(offer, weir_ticket_of(peer->process, stub)->offer, sizeof *offer);
        if (offer->context == send->comm->members[send->peer].context && offer->tag == send->tag)
            return send->bytes <= offer->order.bytes ? word
                                                     : 0; /* the receiver reports truncation */
    }
    return 0;
}

void weir_offer_prepare(const weir_request_t *send)
{
    offer_t offer;
    if (send->bytes <= WEIR_PACKET_BYTES)
        return;
    uint64_t word = find_offer(send, &offer);
    const weir_peer_t *peer = peer_of(send);
    if (word && offer.order.route == WEIR_ROUTE_COPY &&
        peer->outbox.mailbox->board[((word >> TICKET_BITS) - 1) % WEIR_BOARD_ENTRIES] == word)
        weir_gpu_map_buffer(send->job.gpu, peer->process, &offer.buffer);
}

static bool adopt(weir_request_t *send, const offer_t *offer, weir_order_t *order)
{
    const weir_process_t *receiver = peer_of(send)->process;
    if (send->bytes <= WEIR_PACKET_BYTES) {
        *order = weir_order_packets(send->bytes, offer->stub, true);
    } else if (offer->order.route == WEIR_ROUTE_RING) {
        *order = offer->order;
        order->bytes = send->bytes;
        order->lanes =
            weir_order_chunks(send->bytes, (uint64_t)order->chunk_kib << 10, order->lanes).lanes;
    } else {
        if (weir_ipc_find(send->job.gpu->device, receiver, &offer->buffer, &send->mapping) !=
            WEIR_IPC_MAPPED)
            return false;
        *order = weir_order_copy(send->bytes, weir_ipc_address(send->mapping, &offer->buffer),
                                 offer->stub);
        order->lender_is_ready = weir_ticket_is_reached(receiver, offer->stub);
    }
    order->flags_on_device = true;
    order->same_gpu = weir_gpu_holds_arena_of(send->job.gpu, receiver);
    return true;
}

bool weir_offer_claim(weir_request_t *send)
{
    weir_peer_t *peer = peer_of(send);
    offer_t offer;
    weir_order_t order;
    uint64_t word = find_offer(send, &offer);
    if (!word || !adopt(send, &offer, &order) || !take_down(peer->outbox.mailbox, word))
        return false;
    weir_order_t receivers = order.route == WEIR_ROUTE_COPY ? weir_order_lend(&order) : order;
    weir_ticket_write_order(peer->process, offer.stub, &receivers);
    weir_ticket_write_order(weir_own_process(), send->job.stub, &order);
    weir_wire_claim_t claim = {weir_wire_head(send->comm, send->peer, WEIR_WIRE_CLAIM, send->tag),
                               send->bytes, offer.stub.index, order.route};
    weir_comm_tell(send->comm, send->peer, &claim, sizeof claim, NULL, 0);
    return true;
}
