/*
 * Sender-side matching, so that two CUDA streams in a node need no third thread.
 *
 * A receive that is called first describes a ring or its buffer in its op slot. It publishes the op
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
    weir_op_handle_t handle;
    weir_xfer_desc_t desc; /* for a message that fills the buffer */
    weir_rkey_t buffer;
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

static bool choose_proto(weir_request_t *receive, posted_recv_t *posted_recv)
{
    if (receive->bytes <= WEIR_LL_BYTES) {
        posted_recv->desc = weir_desc_ll(receive->bytes, posted_recv->handle, true);
        return true;
    }
    if (receive->is_exported) {
        posted_recv->desc = weir_desc_copy(receive->bytes, 0, posted_recv->handle);
        posted_recv->buffer = receive->exported;
        return true;
    }
    posted_recv->desc = weir_desc_ring(receive->bytes, WEIR_AREA_DEVICE);
    return weir_staging_take(&receive->staging, WEIR_AREA_DEVICE, false, NULL, &posted_recv->desc);
}

void weir_recv_publish(weir_request_t *receive)
{
    if (!is_other_local_rank(receive) || receive->op.gpu->index != 0 ||
        !weir_header_of(weir_own_process())->dev_segment.id ||
        !weir_match_follows_only_published(receive))
        return;
    weir_peer_t *peer = peer_of(receive);
    uint64_t number = atomic_load_explicit(&peer->inbox->recvs_posted, memory_order_relaxed);
    atomic_uint_fast64_t *entry = &peer->inbox->recv_table[number % WEIR_RECV_TABLE_ENTRIES];
    posted_recv_t posted_recv = {
        .context = receive->comm->context, .tag = receive->tag, .handle = receive->op.handle};
    if (*entry || !choose_proto(receive, &posted_recv))
        return;
    memcpy(weir_own_op_slot(posted_recv.handle)->posted_recv, &posted_recv, sizeof posted_recv);
    published[posted_recv.handle.index] = receive;
    receive->op.is_likely_to_expose =
        receive->is_exported && !weir_p2p_peer(peer)->has_missed_posted_recv;
    receive->posted_recv = (number + 1) << OP_SLOT_BITS | posted_recv.handle.index;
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
    weir_request_take_path(receive, matched->proto == WEIR_PROTO_LL     ? WEIR_PATH_LL
                                    : matched->proto == WEIR_PROTO_RING ? WEIR_PATH_DEVICE_RING
                                                                        : WEIR_PATH_ZCOPY);
    weir_p2p_peer(peer_of(receive))->has_missed_posted_recv = false;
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
    if (!send->spins || !is_other_local_rank(send) || !send->op.side.owner_dev_segment)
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

void weir_sender_match_prepare(const weir_request_t *send)
{
    posted_recv_t posted_recv;
    if (send->bytes <= WEIR_LL_BYTES)
        return;
    uint64_t word = find_posted_recv(send, &posted_recv);
    const weir_peer_t *peer = peer_of(send);
    if (word && posted_recv.desc.proto == WEIR_PROTO_ZCOPY &&
        peer->outbox.mailbox->recv_table[((word >> OP_SLOT_BITS) - 1) % WEIR_RECV_TABLE_ENTRIES] ==
            word)
        weir_gpu_map_buffer(send->op.gpu, &posted_recv.buffer);
}

static bool adopt(weir_request_t *send, const posted_recv_t *posted_recv, weir_xfer_desc_t *desc)
{
    const weir_process_t *receiver = peer_of(send)->process;
    if (send->bytes <= WEIR_LL_BYTES) {
        *desc = weir_desc_ll(send->bytes, posted_recv->handle, true);
    } else if (posted_recv->desc.proto == WEIR_PROTO_RING) {
        *desc = posted_recv->desc;
        desc->bytes = send->bytes;
        desc->slots =
            weir_desc_chunks(send->bytes, (uint64_t)desc->chunk_kib << 10, desc->slots).slots;
    } else {
        if (weir_ipc_find(send->op.gpu->device, &posted_recv->buffer, &send->mapping) !=
            WEIR_IPC_MAPPED)
            return false;
        *desc = weir_desc_copy(send->bytes, weir_ipc_address(send->mapping, &posted_recv->buffer),
                               posted_recv->handle);
        desc->is_exposed = weir_op_slot_is_triggered(receiver, posted_recv->handle);
    }
    desc->flags_on_device = true;
    desc->same_gpu = weir_gpu_holds_dev_segment_of(send->op.gpu, receiver);
    return true;
}

bool weir_sender_match(weir_request_t *send)
{
    weir_peer_t *peer = peer_of(send);
    posted_recv_t posted_recv;
    weir_xfer_desc_t desc;
    uint64_t word = find_posted_recv(send, &posted_recv);
    if (!word || !adopt(send, &posted_recv, &desc) || !clear_entry(peer->outbox.mailbox, word))
        return false;
    weir_xfer_desc_t receivers = desc.proto == WEIR_PROTO_ZCOPY ? weir_desc_expose(&desc) : desc;
    weir_op_slot_write_desc(peer->process, posted_recv.handle, &receivers);
    weir_op_slot_write_desc(weir_own_process(), send->op.handle, &desc);
    weir_wire_matched_t matched = {
        weir_wire_head(send->comm, send->peer, WEIR_WIRE_MATCHED, send->tag), send->bytes,
        posted_recv.handle.index, desc.proto};
    weir_comm_tell(send->comm, send->peer, &matched, sizeof matched, NULL, 0);
    return true;
}
