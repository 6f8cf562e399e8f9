/*
 * Sender-side matching, so that two CUDA streams in a node need no third thread.
 *
 * A receive that is called first describes its staging buffer in its op slot. It publishes the op
 * slot in the receive table, which lies in the mailbox from the sender. The send takes the first
 * entry with its tag and writes both descriptors.
 *
 * The result agrees with the receiver's own matching, for two reasons. A receive is published only
 * if all that could match before it are. And a send takes an entry only once the receiver has
 * handled all earlier sends that took none. In any other case the receiver's CPU matches.
 */
#include "base/counters.h"
#include "p2p/match.h"
#include "p2p/request.h"

#include <string.h>

/* A word of the receive table is the posted receive's number plus one, above its op slot. */
enum { OP_SLOT_BITS = 16 };

typedef struct {
    uint32_t context;
    int32_t tag;
    weir_end_t end;
    /* For a message that fills the buffer. It has no protocol if there is no staging buffer. */
    weir_xfer_desc_t desc;
} posted_recv_t;

_Static_assert(sizeof(posted_recv_t) <= WEIR_POSTED_RECV_BYTES,
               "a posted receive fits in its op slot");

static weir_request_t *published[WEIR_GPU_OP_SLOTS];

static weir_peer_t *peer_of(const weir_request_t *request)
{
    return request->comm->members[request->peer].peer;
}

static bool is_other_local_rank(const weir_request_t *request)
{
    return request->peer != WEIR_ANY_SOURCE && peer_of(request)->link == WEIR_LINK_SHM;
}

static bool clear_entry(weir_mailbox_t *mailbox, uint64_t word)
{
    uint64_t number = (word >> OP_SLOT_BITS) - 1;
    return atomic_compare_exchange_strong(&mailbox->recv_table[number % WEIR_RECV_TABLE_ENTRIES],
                                          &word, 0);
}

/* The receiver --------------------------------------------------------------------------------- */

/* While a peer sends from registered memory, a ring would only lie idle. */
static bool choose_proto(weir_request_t *receive, weir_xfer_desc_t *desc)
{
    desc->bytes = receive->bytes;
    if (receive->bytes <= WEIR_LL_BYTES || (receive->bytes >= weir_zcopy_min(false) &&
                                            weir_p2p_peer(peer_of(receive))->sends_registered))
        return true;
    if (receive->bytes <= WEIR_LONG_LL_BYTES &&
        weir_staging_take_ll(&receive->staging, receive->bytes, desc))
        return true;
    *desc = weir_desc_device_ring(receive->bytes, weir_gpu_most_blocks(receive->op.gpu));
    return weir_staging_take(&receive->staging, WEIR_AREA_DEVICE, false, NULL, desc);
}

void weir_recv_publish(weir_request_t *receive)
{
    if (!is_other_local_rank(receive) || !weir_gpu_page(receive->op.gpu)->dev_segment_id ||
        !weir_match_follows_only_published(receive))
        return;
    weir_peer_t *peer = peer_of(receive);
    uint64_t number = atomic_load_explicit(&peer->inbox->recvs_posted, memory_order_relaxed);
    atomic_uint_fast64_t *entry = &peer->inbox->recv_table[number % WEIR_RECV_TABLE_ENTRIES];
    posted_recv_t posted_recv = {
        .context = receive->comm->context, .tag = receive->tag, .end = weir_request_end(receive)};
    if (*entry || !choose_proto(receive, &posted_recv.desc))
        return;
    memcpy(weir_own_op_slot(receive->op.handle)->posted_recv, &posted_recv, sizeof posted_recv);
    published[receive->op.handle.index] = receive;

    receive->posted_recv = (number + 1) << OP_SLOT_BITS | receive->op.handle.index;
    atomic_store_explicit(entry, receive->posted_recv, memory_order_release);
    atomic_store_explicit(&peer->inbox->recvs_posted, number + 1, memory_order_release);
    /* A send that has just missed the entry did not wake us either. */
    weir_process_wakeup(weir_own_process())->listening++;
    weir_peer_poll(peer);
}

void weir_recv_withdraw(weir_request_t *receive)
{
    if (!receive->posted_recv)
        return;
    clear_entry(peer_of(receive)->inbox, receive->posted_recv);
    receive->posted_recv = 0;
    weir_process_wakeup(weir_own_process())->listening--;
}

void weir_recv_matched_by_sender(const weir_wire_matched_t *matched)
{
    weir_request_t *receive = published[matched->op_slot];
    weir_recv_withdraw(receive);
    weir_match_unpost(receive);
    weir_receive_set_envelope(receive, matched->head.source, matched->head.tag, matched->bytes);
    if (matched->proto == WEIR_PROTO_ZCOPY)
        weir_receive_take_zcopy(receive, peer_of(receive), matched->send);
    else
        weir_request_take_path(receive, matched->proto == WEIR_PROTO_LL ? WEIR_PATH_LL
                                                                        : WEIR_PATH_DEVICE_RING);
    weir_counters.matched_by_sender++;
    receive->phase = weir_request_await_kernel;
    weir_request_advance(receive);
}

/* The sender ----------------------------------------------------------------------------------- */

/* Returns the table word of the posted receive that the send may match, or 0. *posted_recv is valid
 * if the word is still in the table afterwards. */
static uint64_t find_posted_recv(const weir_request_t *send, posted_recv_t *posted_recv)
{
    const weir_peer_t *peer = peer_of(send);
    if (!send->spins || !is_other_local_rank(send))
        return 0;
    weir_mailbox_t *mailbox = peer->outbox.mailbox;
    weir_p2p_peer_t *state = weir_p2p_peer(peer);
    uint64_t published_count = mailbox->recvs_posted;
    if (published_count == state->first_posted || mailbox->messages_handled < state->last_unmatched)
        return 0;
    for (uint64_t number = state->first_posted; number < published_count; number++) {
        uint64_t word = mailbox->recv_table[number % WEIR_RECV_TABLE_ENTRIES];
        if (word >> OP_SLOT_BITS != number + 1) {
            state->first_posted += number == state->first_posted;
            continue;
        }
        weir_op_handle_t handle = {.index = (uint16_t)word};
        memcpy(posted_recv, weir_op_slot_of(peer->process, handle)->posted_recv,
               sizeof *posted_recv);
        /* A send that is too long is left to the receiver, which reports the truncation. */
        if (posted_recv->context == send->comm->members[send->peer].context &&
            posted_recv->tag == send->tag)
            return send->bytes <= posted_recv->desc.bytes ? word : 0;
    }
    return 0;
}

static bool adopt(const weir_request_t *send, const weir_pair_t *pair,
                  const posted_recv_t *posted_recv, weir_xfer_desc_t *desc)
{
    const uint64_t source = weir_pair_source(pair, weir_request_registration(send), send->offset);
    if (send->bytes <= WEIR_LL_BYTES) {
        *desc = weir_desc_ll(send->bytes, posted_recv->end.handle, true);
    } else if (source) {
        *desc = weir_desc_copy(send->bytes, source, posted_recv->end.handle);
    } else {
        *desc = posted_recv->desc;
        desc->bytes = send->bytes;
        if (desc->proto == WEIR_PROTO_RING)
            desc->slots =
                weir_desc_chunks(send->bytes, (uint64_t)desc->chunk_kib << 10, desc->slots).slots;
    }
    return desc->proto != WEIR_PROTO_NONE && weir_pair_hides_flags(pair, desc->proto);
}

bool weir_sender_match(weir_request_t *send)
{
    weir_peer_t *peer = peer_of(send);
    posted_recv_t posted_recv;
    weir_xfer_desc_t desc;
    const uint64_t word = find_posted_recv(send, &posted_recv);
    if (!word)
        return false;
    const weir_pair_t pair =
        weir_pair_of(peer->process, posted_recv.end, weir_own_process(), weir_request_end(send));
    if (!adopt(send, &pair, &posted_recv, &desc) || !clear_entry(peer->outbox.mailbox, word))
        return false;
    weir_pair_write_descs(&pair, &desc);
    weir_wire_matched_t matched = {
        weir_wire_head(send->comm, send->peer, WEIR_WIRE_MATCHED, send->tag), send->bytes,
        send->op.handle, posted_recv.end.handle.index, desc.proto};
    weir_comm_tell(send->comm, send->peer, &matched, sizeof matched, NULL, 0);
    return true;
}
