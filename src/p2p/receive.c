/* The receiving side, which chooses each message's protocol and owns its staging buffer. */
#include "base/sizes.h"
#include "base/thread.h"
#include "p2p/match.h"
#include "p2p/request.h"
#include "p2p/single_op.h"

#include <string.h>

#define SHORT_RING_BYTES (128 * WEIR_KIB)
#define MOST_READ_A_POLL WEIR_MIB /* the read holds the progress lock */

void weir_receive_set_envelope(weir_request_t *receive, int source, int tag, size_t sent_bytes)
{
    receive->sent_bytes = sent_bytes;
    receive->envelope.source = source;
    receive->envelope.tag = tag;
    receive->envelope.length = weir_min(sent_bytes, receive->bytes);
    if (sent_bytes <= receive->bytes)
        return;
    receive->envelope.status = WEIR_ERR_TRUNCATED;
    weir_request_report_late(receive);
}

static bool both_triggered(const weir_request_t *receive)
{
    return receive->op.is_started && weir_incoming_is_triggered(receive->incoming);
}

static void write_own_desc(weir_request_t *receive, const weir_xfer_desc_t *desc)
{
    weir_op_slot_write_desc(weir_own_process(), receive->op.handle, desc);
}

/* A triggered sender of this node is launching its kernel, so ours may start too. But not beside
 * other operations: it would hold up their kernels, for which that sender may be waiting. */
static void expect_data(weir_request_t *receive)
{
    const weir_incoming_t *incoming = receive->incoming;
    receive->op.is_expected = !receive->starts_later && weir_op_is_alone(&receive->op) &&
                              incoming->peer->link == WEIR_LINK_SHM &&
                              incoming->sender.is_triggered && weir_gpu_spins(receive->op.gpu);
}

static void send_cts(weir_request_t *receive, const weir_xfer_desc_t *desc)
{
    const weir_incoming_t *incoming = receive->incoming;
    const weir_wire_cts_t cts = {
        .head = weir_wire_head(receive->comm, incoming->source, WEIR_WIRE_CTS, 0),
        .id = incoming->sender.id,
        .desc = *desc};
    weir_comm_tell(receive->comm, incoming->source, &cts, offsetof(weir_wire_cts_t, target),
                   &receive->target, receive->chan ? sizeof receive->target : 0);
}

/* Eager ---------------------------------------------------------------------------------------- */

static void store_payload(weir_request_t *receive, const void *payload)
{
    if (receive->envelope.length)
        memcpy(receive->buffer, payload, receive->envelope.length);
    weir_request_take_path(receive, WEIR_PATH_EAGER);
}

void weir_receive_at_once(weir_request_t *receive, const weir_wire_t *head, const void *payload,
                          size_t bytes)
{
    weir_receive_set_envelope(receive, head->source, head->tag, bytes);
    store_payload(receive, payload);
    weir_request_complete(receive);
}

static weir_phase_result_t await_payload(weir_request_t *receive)
{
    if (!receive->incoming->has_payload) /* polling lets the internal stream launch early */
        return receive->op.is_expected ? WEIR_PHASE_POLL : WEIR_PHASE_PARKED;
    if (receive->op.gpu) {
        weir_request_take_path(receive, WEIR_PATH_EAGER);
        return weir_request_enter(receive, receive->proxy_op.is_finished
                                               ? weir_request_await_kernel
                                               : weir_request_run_proxy_op);
    }
    if (!receive->op.is_started)
        return WEIR_PHASE_PARKED;
    store_payload(receive, receive->incoming->payload);
    return weir_request_enter(receive, weir_request_complete);
}

static weir_phase_result_t pass_payload_to_kernel(weir_request_t *receive)
{
    size_t bytes = receive->envelope.length;
    weir_xfer_desc_t desc = weir_desc_ll(bytes, receive->op.handle, false);
    if (bytes > WEIR_LL_BYTES || weir_op_needs_ring(&receive->op)) {
        desc = weir_desc_ring(bytes, WEIR_AREA_INBOUND);
        bool is_ready = receive->op.is_started && receive->incoming->has_payload;
        if (!weir_staging_take(&receive->staging, WEIR_AREA_INBOUND, is_ready, &receive->cb, &desc))
            return WEIR_PHASE_PARKED;
    }
    expect_data(receive);
    receive->proxy_op = weir_proxy_op(receive->incoming->payload, true, weir_own_process(), &desc);
    /* A kernel that finds the descriptor then finds these words in the same read. */
    if (desc.proto == WEIR_PROTO_LL && receive->incoming->has_payload)
        weir_proxy_op_advance(&receive->proxy_op);
    write_own_desc(receive, &desc);
    return weir_request_enter(receive, await_payload);
}

/* Staged in a node ----------------------------------------------------------------------------- */

static bool has_two_kernels(const weir_request_t *receive)
{
    return receive->op.gpu && receive->incoming->sender.by_kernel;
}

/* For two kernels. */
static weir_pair_t pair_of(const weir_request_t *receive)
{
    const weir_incoming_t *incoming = receive->incoming;
    return weir_pair_of(weir_own_process(), weir_request_end(receive), incoming->peer->process,
                        incoming->sender.end);
}

static weir_phase_result_t write_descs(weir_request_t *receive, const weir_xfer_desc_t *desc)
{
    const weir_incoming_t *incoming = receive->incoming;
    weir_request_take_path(receive, weir_path_of_desc(desc));
    if (receive->op.gpu && (desc->slots == 1 || desc->data_on_device))
        expect_data(receive);
    if (has_two_kernels(receive)) {
        const weir_pair_t pair = pair_of(receive);
        weir_pair_write_descs(&pair, desc);
        return weir_request_enter(receive, weir_request_await_kernel);
    }
    if (incoming->sender.by_kernel)
        weir_op_slot_write_desc(incoming->peer->process, incoming->sender.end.handle, desc);
    else
        send_cts(receive, desc);
    if (receive->op.gpu) {
        write_own_desc(receive, desc);
        return weir_request_enter(receive, weir_request_await_kernel);
    }
    receive->proxy_op = weir_proxy_op(receive->buffer, false, weir_own_process(), desc);
    return weir_request_enter(receive, weir_request_run_proxy_op);
}

static weir_phase_result_t stage(weir_request_t *receive, weir_area_t area, weir_xfer_desc_t desc)
{
    const bool is_ready = both_triggered(receive);
    if (weir_staging_take(&receive->staging, area, is_ready, &receive->cb, &desc))
        return write_descs(receive, &desc);
    if (is_ready && has_two_kernels(receive)) {
        weir_op_slot_set_queued(weir_own_process(), receive->op.handle);
        weir_op_slot_set_queued(receive->incoming->peer->process,
                                receive->incoming->sender.end.handle);
    }
    return is_ready ? WEIR_PHASE_PARKED : WEIR_PHASE_POLL;
}

static weir_phase_result_t use_host_ring(weir_request_t *receive)
{
    const bool has_kernel = receive->op.gpu || receive->incoming->sender.by_kernel;
    const weir_area_t area = has_kernel ? WEIR_AREA_INBOUND : WEIR_AREA_CPU;
    return stage(receive, area, weir_desc_ring(receive->envelope.length, area));
}

static weir_phase_result_t use_device_ring(weir_request_t *receive)
{
    return stage(
        receive, WEIR_AREA_DEVICE,
        weir_desc_device_ring(receive->envelope.length, weir_gpu_most_blocks(receive->op.gpu)));
}

/* Zero-copy ------------------------------------------------------------------------------------ */

static weir_phase_result_t return_buffer(weir_request_t *receive)
{
    if (!weir_request_has_moved(receive))
        return WEIR_PHASE_POLL;
    weir_op_slot_set_done(receive->incoming->peer->process, receive->incoming->sender.end.handle);
    return weir_request_enter(receive, weir_request_complete);
}

static weir_phase_result_t copy_in_tiles(weir_request_t *receive)
{
    weir_tiles_progress_now(receive);
    return return_buffer(receive);
}

static weir_phase_result_t await_exposure(weir_request_t *receive)
{
    if (!weir_incoming_is_triggered(receive->incoming))
        return WEIR_PHASE_POLL;
    if (weir_tiles_suit_now(receive))
        return weir_request_enter(receive, copy_in_tiles);
    receive->desc.is_exposed = true;
    write_own_desc(receive, &receive->desc);
    return weir_request_enter(receive, return_buffer);
}

void weir_receive_take_zcopy(weir_request_t *receive, const weir_peer_t *peer,
                             weir_op_handle_t send)
{
    weir_request_take_path(receive, WEIR_PATH_ZCOPY);
    weir_p2p_peer(peer)->sends_registered = true;
    receive->source = weir_op_slot_of(peer->process, send);
    receive->source_generation = send.generation;
}

static weir_phase_result_t use_zcopy(weir_request_t *receive, const weir_pair_t *pair,
                                     uint64_t source)
{
    const weir_incoming_t *incoming = receive->incoming;
    receive->desc = weir_desc_copy(receive->envelope.length, source, receive->op.handle);
    weir_receive_take_zcopy(receive, incoming->peer, incoming->sender.end.handle);
    if (!weir_pair_hides_flags(pair, WEIR_PROTO_ZCOPY))
        return weir_request_enter(receive, await_exposure);
    weir_pair_write_descs(pair, &receive->desc);
    return weir_request_enter(receive, weir_request_await_kernel);
}

/* Where the receiving kernel can read the send's buffer, if that pays; or 0. */
static uint64_t find_source(const weir_request_t *receive, const weir_pair_t *pair)
{
    const weir_sender_t *sender = &receive->incoming->sender;
    if (receive->envelope.length <= WEIR_LL_BYTES ||
        receive->envelope.length < weir_zcopy_min(!receive->starts_later && sender->is_triggered))
        return 0;
    if (receive->incoming->peer->link == WEIR_LINK_SELF)
        return weir_pair_has_link(pair) ? sender->address : 0;
    return weir_pair_source(pair, sender->registration, sender->address);
}

/* Zero-copy between CPUs ----------------------------------------------------------------------- */

/* An abort may have returned the buffer to the sending program. So the receive completes only on
 * the next poll, after the mailbox has been checked. */
static weir_phase_result_t read_senders_buffer(weir_request_t *receive)
{
    const weir_incoming_t *incoming = receive->incoming;
    const size_t offset = receive->copied_bytes;
    const size_t bytes = weir_min(receive->envelope.length - offset, MOST_READ_A_POLL);
    if (!weir_peer_read(incoming->peer, receive->buffer + offset, incoming->sender.address + offset,
                        bytes))
        return weir_request_enter(receive, use_host_ring);
    receive->copied_bytes += bytes;
    if (receive->copied_bytes == receive->envelope.length) {
        weir_request_take_path(receive, WEIR_PATH_HOST_COPY);
        send_cts(receive, &(weir_xfer_desc_t){.proto = WEIR_PROTO_NONE});
        receive->phase = weir_request_complete;
    }
    return WEIR_PHASE_MOVED;
}

/* A ring wins while two CPUs overlap its two copies, as the system call is slow to pin pages. That
 * fails if this CPU has to send as well. And a short message should not wait for a sender that may
 * be computing. */
static bool suits_host_copy(const weir_request_t *receive)
{
    const weir_incoming_t *incoming = receive->incoming;
    const size_t bytes = receive->envelope.length;
    return !receive->op.gpu && receive->op.is_started && !incoming->sender.by_kernel &&
           incoming->sender.address && (incoming->peer->caps & WEIR_CAP_READ) &&
           bytes > WEIR_EAGER_BYTES &&
           ((bytes <= SHORT_RING_BYTES && !incoming->sender.is_blocking) || weir_sends_exposed);
}

static bool suits_short_ll(const weir_request_t *receive)
{
    return receive->op.gpu && receive->envelope.length <= WEIR_LL_BYTES &&
           !receive->op.uses_copy_engine && !receive->incoming->sender.end.uses_copy_engine;
}

static weir_phase_result_t choose_for_kernels(weir_request_t *receive)
{
    const size_t bytes = receive->envelope.length;
    const weir_pair_t pair = pair_of(receive);
    const bool is_hidden = weir_pair_hides_flags(&pair, WEIR_PROTO_LL);
    const uint64_t source = find_source(receive, &pair);
    if (source)
        return use_zcopy(receive, &pair, source);
    if (bytes >= weir_zcopy_min(false))
        weir_p2p_peer(receive->incoming->peer)->sends_registered = false;
    weir_xfer_desc_t desc = weir_desc_ll(bytes, receive->op.handle, is_hidden);
    if (suits_short_ll(receive) || (is_hidden && bytes <= WEIR_LONG_LL_BYTES &&
                                    weir_staging_take_ll(&receive->staging, bytes, &desc)))
        return write_descs(receive, &desc);
    return weir_request_enter(receive, weir_pair_has_link(&pair) ? use_device_ring : use_host_ring);
}

static weir_phase_result_t choose_local_proto(weir_request_t *receive)
{
    if (has_two_kernels(receive))
        return choose_for_kernels(receive);
    if (suits_host_copy(receive))
        return weir_request_enter(receive, read_senders_buffer);
    if (!suits_short_ll(receive))
        return weir_request_enter(receive, use_host_ring);
    const weir_xfer_desc_t desc = weir_desc_ll(receive->envelope.length, receive->op.handle, false);
    return write_descs(receive, &desc);
}

/* Between nodes -------------------------------------------------------------------------------- */

static weir_phase_result_t use_network(weir_request_t *receive)
{
    weir_incoming_t *incoming = receive->incoming;
    weir_p2p_peer_t *state = weir_p2p_peer(incoming->peer);
    bool is_staged = receive->op.gpu && !weir_request_is_gpu_direct(receive);
    receive->desc =
        weir_desc_network(receive->envelope.length, is_staged || incoming->sender.by_kernel);
    /* After the CTS no chunk may have to wait for a slot, or the sender's ring would be held up. */
    bool fits_in_ring = is_staged && weir_desc_has_one_round(&receive->desc);
    if ((!fits_in_ring && !receive->op.is_started) ||
        !weir_staging_take_for_peer(&receive->staging,
                                    is_staged ? &state->inbound : &state->in_place,
                                    is_staged ? WEIR_AREA_INBOUND : WEIR_AREA_IN_PLACE,
                                    both_triggered(receive), &receive->cb, &receive->desc))
        return WEIR_PHASE_PARKED;
    weir_list_remove(&incoming->expecting_link);
    const weir_phase_result_t result = weir_request_open_channel(receive, incoming->peer);
    if (receive->chan)
        send_cts(receive, &receive->desc);
    return result;
}

/* The adapter may write to the buffer only once the stream has come to the receive. Until then the
 * sender has time to attach the region, and the user may deregister it. But a sender that is ahead
 * need not wait for that, if a ring holds the whole message. */
static weir_phase_result_t choose_network_proto(weir_request_t *receive)
{
    weir_gpu_region_t *region = weir_gpu_region_of_id(receive->gpu_region_id);
    weir_peer_t *peer = receive->incoming->peer;
    if (!region || !(peer->caps & WEIR_CAP_GPU_DIRECT))
        return weir_request_enter(receive, use_network);
    const bool is_attached = weir_gpu_region_offer(region, peer);
    const weir_xfer_desc_t ring = weir_desc_network(receive->envelope.length, true);
    if (!receive->op.is_started &&
        !(weir_incoming_is_triggered(receive->incoming) && weir_desc_has_one_round(&ring)))
        return WEIR_PHASE_PARKED;
    if (is_attached && receive->op.is_started)
        weir_request_hold_gpu_region(receive);
    return weir_request_enter(receive, use_network);
}

/* Matching ------------------------------------------------------------------------------------- */

static weir_phase_result_t await_match(weir_request_t *receive)
{
    (void)receive;
    return WEIR_PHASE_PARKED;
}

void weir_receive_matched(weir_request_t *receive, weir_incoming_t *incoming)
{
    weir_recv_withdraw(receive);
    weir_staging_release(&receive->staging); /* taken for sender-side matching */
    receive->incoming = incoming;
    incoming->receive = receive;
    weir_receive_set_envelope(receive, incoming->source, incoming->tag, incoming->sender.bytes);
    if (incoming->sender.is_eager)
        receive->phase = receive->op.gpu ? pass_payload_to_kernel : await_payload;
    else
        receive->phase =
            weir_peer_is_local(incoming->peer) ? choose_local_proto : choose_network_proto;
    weir_request_advance(receive);
}

void weir_receive_begin(weir_request_t *receive)
{
    receive->envelope.source = receive->peer;
    receive->envelope.tag = receive->tag;
    receive->phase = await_match;
    if (receive->incoming)
        weir_receive_matched(receive, receive->incoming);
    else
        weir_match_post(receive);
    if (!receive->starts_later || receive->phase != await_match)
        return;
    if (receive->spins)
        weir_recv_publish(receive);
    weir_request_advance(receive);
}
