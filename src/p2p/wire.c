#include "p2p/wire.h"

#include "base/sizes.h"
#include "p2p/graph/graph.h"
#include "p2p/request.h"

#define MOST_CREDIT (512 * WEIR_KIB)
#define LEAST_CREDIT (128 * WEIR_KIB)
#define CREDIT_OF_ALL_PEERS (64 * WEIR_MIB)
#define COST_OF_A_MESSAGE 256

_Static_assert(sizeof(weir_wire_number_t) + WEIR_EAGER_BYTES <= WEIR_AM_MAX_BYTES &&
                   sizeof(weir_wire_number_t) + WEIR_NET_EAGER_BYTES <= WEIR_NET_AM_MAX_BYTES,
               "an eager payload is one message");
_Static_assert(WEIR_NET_EAGER_BYTES + COST_OF_A_MESSAGE <= LEAST_CREDIT - LEAST_CREDIT / 4,
               "the credit that a receiver keeps back leaves enough for any eager message");

/* In a large job, each peer on another node gets less. */
static uint64_t credit_of(const weir_peer_t *peer)
{
    return weir_peer_is_local(peer) ? MOST_CREDIT
                                    : weir_clamp(CREDIT_OF_ALL_PEERS / (uint64_t)peer->group->size,
                                                 LEAST_CREDIT, MOST_CREDIT);
}

static uint64_t all_overdrafts;

static uint64_t shortfall(weir_peer_t *peer, uint64_t bytes)
{
    const weir_p2p_peer_t *state = weir_p2p_peer(peer);
    const uint64_t needed = state->credit_used + bytes + COST_OF_A_MESSAGE;
    return needed - weir_min(needed, credit_of(peer) + state->overdraft);
}

bool weir_credit_take(weir_peer_t *peer, uint64_t bytes)
{
    if (bytes > weir_eager_limit(peer) || shortfall(peer, bytes))
        return false;
    weir_p2p_peer(peer)->credit_used += bytes + COST_OF_A_MESSAGE;
    return true;
}

bool weir_credit_overdraw(weir_peer_t *peer, uint64_t bytes)
{
    const uint64_t more = bytes > weir_eager_limit(peer) ? 0 : shortfall(peer, bytes);
    if (all_overdrafts + more > WEIR_MOST_OVERDRAFT_MIB * WEIR_MIB)
        return false;
    weir_p2p_peer(peer)->overdraft += more;
    all_overdrafts += more;
    return true;
}

static void regain(weir_peer_t *peer, uint64_t credit)
{
    weir_p2p_peer_t *state = weir_p2p_peer(peer);
    const uint64_t repaid = weir_min(credit, state->overdraft);
    state->credit_used -= credit;
    state->overdraft -= repaid;
    all_overdrafts -= repaid;
}

void weir_credit_put_back(weir_peer_t *peer, uint64_t bytes)
{
    regain(peer, bytes + COST_OF_A_MESSAGE);
}

void weir_credit_return(weir_peer_t *peer, uint64_t bytes)
{
    weir_p2p_peer_t *state = weir_p2p_peer(peer);
    state->credit_owed += bytes + COST_OF_A_MESSAGE;
    if (state->credit_owed < credit_of(peer) / 4)
        return;
    weir_wire_number_t credit = {{.kind = WEIR_WIRE_CREDIT}, state->credit_owed};
    state->credit_owed = 0;
    weir_progress_check(
        weir_peer_send(peer, &(weir_am_t){.head = &credit, .head_bytes = sizeof credit}));
}

/* For a communicator that has been aborted or destroyed. */
static void turn_away(weir_peer_t *peer, const weir_wire_t *head, size_t bytes)
{
    const weir_wire_rts_t *rts = (const void *)head;
    if (head->kind == WEIR_WIRE_EAGER)
        weir_credit_return(peer, bytes - sizeof *head);
    else if (head->kind == WEIR_WIRE_EAGER_AND_CREDIT)
        weir_credit_return(peer, bytes - sizeof(weir_wire_number_t));
    else if (head->kind == WEIR_WIRE_RTS && rts->sender.is_eager)
        weir_credit_return(peer, rts->sender.bytes);
    else if (head->kind == WEIR_WIRE_CTS && !weir_peer_is_local(peer))
        weir_chan_refuse(peer, &((const weir_wire_cts_t *)(const void *)head)->target.address);
}

static void deliver_to_comm(weir_comm_t *comm, weir_peer_t *peer, const weir_wire_t *head,
                            size_t bytes)
{
    const weir_wire_number_t *about = (const void *)head;
    switch (head->kind) {
    case WEIR_WIRE_EAGER:
        weir_incoming_eager(comm, head, head + 1, bytes - sizeof *head);
        break;
    case WEIR_WIRE_EAGER_AND_CREDIT:
        weir_incoming_eager(comm, head, about + 1, bytes - sizeof *about);
        break;
    case WEIR_WIRE_RTS:
        weir_incoming_rts(comm, (const void *)head);
        break;
    case WEIR_WIRE_MATCHED:
        weir_recv_matched_by_sender((const void *)head);
        break;
    case WEIR_WIRE_TRIGGERED:
        weir_incoming_triggered(peer, about->number, NULL);
        break;
    case WEIR_WIRE_PAYLOAD:
        weir_incoming_triggered(peer, about->number, about + 1);
        break;
    case WEIR_WIRE_CTS:
        weir_send_handle_cts((const void *)head);
        break;
    case WEIR_WIRE_CANCEL:
        weir_incoming_cancel(comm, about);
        break;
    case WEIR_WIRE_IS_CAPTURED:
        weir_graph_deliver(comm, about);
        break;
    default:
        weir_send_cancelled(about);
        break;
    }
}

void weir_wire_deliver(weir_peer_t *peer, const void *message, size_t bytes)
{
    const weir_wire_t *head = message;
    const bool has_credit =
        head->kind == WEIR_WIRE_CREDIT || head->kind == WEIR_WIRE_EAGER_AND_CREDIT;
    weir_comm_t *comm = head->kind == WEIR_WIRE_CREDIT ? NULL : weir_comm_of_context(head->context);
    if (comm && weir_comm_is_open(comm))
        deliver_to_comm(comm, peer, head, bytes);
    else
        turn_away(peer, head, bytes);
    if (!has_credit)
        return;
    regain(peer, ((const weir_wire_number_t *)message)->number);
    weir_send_share_credit(peer);
}
