/* The receiving end, which chooses the way of each message and owns its staging memory. */
#include "base/settings.h"
#include "base/sizes.h"
#include "base/thread.h"
#include "message/match.h"
#include "message/request.h"
#include "transport/network.h"

#include <string.h>

/* Mapping is a CUDA call, which a thread that sits in cudaFree can hold up for good. */
#define MAPPING_PATIENCE (200 * WEIR_MILLISECOND)
#define SHORT_RING_BYTES (128 * WEIR_KIB)
#define MOST_READ_A_POLL WEIR_MIB /* it holds the lock meanwhile */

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

static bool both_reached(const weir_request_t *receive)
{
    return receive->job.is_started && weir_arrival_is_reached(receive->arrival);
}

static void order_own_kernel(weir_request_t *receive, const weir_order_t *order)
{
    weir_ticket_write_order(weir_own_process(), receive->job.stub, order);
}

/* A sender of this node that has been reached is launching its kernel, so ours may start too.
 * Not beside other jobs: it would hold up their kernels, for which that sender may be waiting. */
static void expect_data(weir_request_t *receive)
{
    const weir_arrival_t *arrival = receive->arrival;
    receive->job.is_expected = !receive->stream && weir_job_is_alone(&receive->job) &&
                               arrival->peer->process &&
                               arrival->peer->process != weir_own_process() &&
                               arrival->sender.is_reached && weir_gpu_spins(receive->job.gpu);
}

static void send_grant(weir_request_t *receive, const weir_order_t *order)
{
    const weir_arrival_t *arrival = receive->arrival;
    weir_wire_grant_t grant = {
        weir_wire_head(receive->comm, arrival->source, WEIR_WIRE_GRANT, receive->network_tag),
        arrival->sender.id, *order};
    weir_comm_tell(receive->comm, arrival->source, &grant, sizeof grant, NULL, 0);
}

/* Eager -------------------------------------------------------------------------------------- */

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

static weir_turn_t await_payload(weir_request_t *receive)
{
    if (!receive->arrival->has_payload) /* polling lets the pump start its kernel */
        return receive->job.is_expected ? WEIR_TURN_POLL : WEIR_TURN_PARKED;
    if (receive->job.gpu) {
        weir_request_take_path(receive, WEIR_PATH_EAGER);
        return weir_request_enter(receive, weir_request_run_cpu_leg);
    }
    if (!receive->job.is_started)
        return WEIR_TURN_PARKED;
    store_payload(receive, receive->arrival->payload);
    return weir_request_enter(receive, weir_request_complete);
}

static weir_turn_t route_payload_to_kernel(weir_request_t *receive)
{
    size_t bytes = receive->envelope.length;
    weir_order_t order = weir_order_packets(bytes, receive->job.stub, false);
    if (bytes > WEIR_PACKET_BYTES) {
        order = weir_order_ring(bytes, WEIR_AREA_INBOUND);
        bool is_ready = receive->job.is_started && receive->arrival->has_payload;
        if (!weir_grant_take(&receive->grant, WEIR_AREA_INBOUND, is_ready, &receive->task, &order))
            return WEIR_TURN_PARKED;
    }
    expect_data(receive);
    order_own_kernel(receive, &order);
    receive->cpu_leg = weir_cpu_leg(receive->arrival->payload, true, weir_own_process(), &order);
    return weir_request_enter(receive, await_payload);
}

/* Staged in a node --------------------------------------------------------------------------- */

static bool shares_arena(const weir_request_t *receive)
{
    return receive->arrival->sender.reaches_arena && receive->job.gpu &&
           receive->job.gpu->index == 0;
}

/* Only kernels can see flags in the arena, so both ends must be free to wait in one. */
static void place_flags(const weir_request_t *receive, weir_order_t *order)
{
    const weir_sender_t *sender = &receive->arrival->sender;
    order->flags_on_device = shares_arena(receive) && sender->spins && receive->spins;
    order->same_gpu = order->flags_on_device && sender->same_gpu;
}

static weir_turn_t hand_out_order(weir_request_t *receive, const weir_order_t *order)
{
    const weir_arrival_t *arrival = receive->arrival;
    if (arrival->sender.by_kernel)
        weir_ticket_write_order(arrival->peer->process, arrival->sender.stub, order);
    else
        send_grant(receive, order);
    if (receive->job.gpu) {
        if (order->lanes == 1)
            expect_data(receive);
        order_own_kernel(receive, order);
        return weir_request_enter(receive, weir_request_await_kernel);
    }
    receive->cpu_leg = weir_cpu_leg(receive->buffer, false, weir_own_process(), order);
    return weir_request_enter(receive, weir_request_run_cpu_leg);
}

static weir_turn_t route_as_packets(weir_request_t *receive)
{
    weir_order_t order = weir_order_packets(receive->envelope.length, receive->job.stub, false);
    place_flags(receive, &order);
    order.data_on_device = order.flags_on_device;
    weir_request_take_path(receive, WEIR_PATH_PACKETS);
    return hand_out_order(receive, &order);
}

static weir_turn_t route_through_ring(weir_request_t *receive)
{
    bool has_kernel = receive->job.gpu || receive->arrival->sender.by_kernel;
    weir_area_t area = shares_arena(receive) ? WEIR_AREA_DEVICE
                       : has_kernel          ? WEIR_AREA_INBOUND
                                             : WEIR_AREA_CPU;
    weir_order_t order = weir_order_ring(receive->envelope.length, area);
    bool is_ready = both_reached(receive);
    if (!weir_grant_take(&receive->grant, area, is_ready, &receive->task, &order))
        return is_ready ? WEIR_TURN_PARKED : WEIR_TURN_POLL;
    place_flags(receive, &order);
    weir_request_take_path(receive,
                           area == WEIR_AREA_DEVICE ? WEIR_PATH_DEVICE_RING : WEIR_PATH_HOST_RING);
    return hand_out_order(receive, &order);
}

/* A single copy ------------------------------------------------------------------------------ */

static weir_turn_t return_buffer(weir_request_t *receive)
{
    if (!weir_ticket_is_done(receive->job.stub))
        return WEIR_TURN_POLL;
    weir_ticket_set_done(receive->arrival->peer->process, receive->arrival->sender.stub);
    return weir_request_enter(receive, weir_request_complete);
}

static weir_turn_t copy_in_bulk(weir_request_t *receive)
{
    weir_bulk_tend(receive);
    return return_buffer(receive);
}

static weir_turn_t await_lender(weir_request_t *receive)
{
    if (!weir_arrival_is_reached(receive->arrival))
        return WEIR_TURN_POLL;
    if (weir_bulk_suits(receive))
        return weir_request_enter(receive, copy_in_bulk);
    receive->order.lender_is_ready = true;
    order_own_kernel(receive, &receive->order);
    return weir_request_enter(receive, return_buffer);
}

static weir_turn_t pull_from(weir_request_t *receive, uint64_t address)
{
    const weir_arrival_t *arrival = receive->arrival;
    weir_order_t *order = &receive->order;
    *order = weir_order_copy(receive->envelope.length, address, receive->job.stub);
    place_flags(receive, order);
    weir_request_take_path(receive, WEIR_PATH_SINGLE_COPY);
    if (!order->flags_on_device)
        return weir_request_enter(receive, await_lender);
    order->lender_is_ready = weir_arrival_is_reached(arrival);
    weir_order_t lend = weir_order_lend(order);
    weir_ticket_write_order(arrival->peer->process, arrival->sender.stub, &lend);
    order_own_kernel(receive, order);
    return weir_request_enter(receive, weir_request_await_kernel);
}

static void map_senders_buffer(weir_chore_t *chore)
{
    weir_request_t *receive = weir_container_of(chore, weir_request_t, map_chore);
    if (receive->arrival) {
        const weir_process_t *owner = receive->arrival->peer->process;
        weir_ipc_buffer_t buffer = receive->arrival->buffer;
        weir_gpu_map_buffer(receive->job.gpu, owner, &buffer);
    }
    receive->has_tried_mapping = true;
    weir_request_advance(receive);
    weir_request_release(receive);
}

static weir_turn_t route_as_single_copy(weir_request_t *receive)
{
    const weir_arrival_t *arrival = receive->arrival;
    weir_ipc_state_t state = weir_ipc_find(receive->job.gpu->device, arrival->peer->process,
                                           &arrival->buffer, &receive->mapping);
    const weir_job_t *job = &receive->job;
    if (state == WEIR_IPC_MAPPED &&
        (!job->is_enqueued || weir_ipc_was_mapped_at(receive->mapping, job->enqueued_at)))
        return pull_from(receive, weir_ipc_address(receive->mapping, &arrival->buffer));
    if (state != WEIR_IPC_UNKNOWN || receive->has_tried_mapping ||
        (receive->deadline && weir_now() > receive->deadline))
        return weir_request_enter(receive, route_through_ring);
    if (!receive->deadline) {
        receive->deadline = weir_now() + MAPPING_PATIENCE;
        receive->holders++;
        receive->map_chore.run = map_senders_buffer;
        weir_chore_post(&receive->map_chore);
    }
    return WEIR_TURN_POLL;
}

/* A single copy between CPUs ----------------------------------------------------------------- */

/* An abort may have handed the buffer back to its owner, so it ends after a look at the mail. */
static weir_turn_t read_senders_buffer(weir_request_t *receive)
{
    const weir_arrival_t *arrival = receive->arrival;
    const size_t offset = receive->copied_bytes;
    const size_t bytes = weir_min(receive->envelope.length - offset, MOST_READ_A_POLL);
    if (!weir_process_read(arrival->peer->process, receive->buffer + offset,
                           arrival->sender.address + offset, bytes))
        return weir_request_enter(receive, route_through_ring);
    receive->copied_bytes += bytes;
    if (receive->copied_bytes == receive->envelope.length) {
        weir_request_take_path(receive, WEIR_PATH_HOST_COPY);
        send_grant(receive, &(weir_order_t){.route = WEIR_ROUTE_NONE});
        receive->phase = weir_request_complete;
    }
    return WEIR_TURN_MOVED;
}

/* A ring wins while two CPUs overlap its two copies: not for a few chunks, nor if this CPU has to
 * send as well. */
static bool suits_host_copy(const weir_request_t *receive)
{
    const weir_arrival_t *arrival = receive->arrival;
    const size_t bytes = receive->envelope.length;
    return !receive->job.gpu && receive->job.is_started && !arrival->sender.by_kernel &&
           arrival->sender.address && !arrival->peer->process->is_unreadable &&
           bytes > WEIR_EAGER_BYTES && (bytes <= SHORT_RING_BYTES || weir_sends_lent);
}

static weir_turn_t route_in_node(weir_request_t *receive)
{
    const weir_sender_t *sender = &receive->arrival->sender;
    const weir_gpu_t *gpu = receive->job.gpu;
    if (suits_host_copy(receive))
        return weir_request_enter(receive, read_senders_buffer);
    if (gpu && receive->envelope.length <= WEIR_PACKET_BYTES)
        return route_as_packets(receive);
    if (gpu && sender->by_kernel &&
        receive->envelope.length >= weir_single_copy_min(!receive->stream && sender->is_reached)) {
        bool is_own = receive->arrival->peer->process == weir_own_process();
        if (is_own && sender->gpu == gpu->index)
            return pull_from(receive, sender->address);
        if (!is_own && sender->is_exported)
            return weir_request_enter(receive, route_as_single_copy);
    }
    return weir_request_enter(receive, route_through_ring);
}

/* Between nodes ------------------------------------------------------------------------------ */

static weir_turn_t route_between_nodes(weir_request_t *receive)
{
    weir_arrival_t *arrival = receive->arrival;
    bool is_staged = receive->job.gpu && !weir_request_is_gpu_direct(receive);
    receive->order =
        weir_order_network(receive->envelope.length, is_staged || arrival->sender.by_kernel);
    /* Once granted, every chunk must find room, or the sender's ring would be held up. */
    bool has_room = is_staged && weir_order_has_one_round(&receive->order);
    if ((!has_room && !receive->job.is_started) ||
        !weir_grant_take(&receive->grant, is_staged ? WEIR_AREA_INBOUND : WEIR_AREA_TAGS,
                         both_reached(receive), &receive->task, &receive->order))
        return WEIR_TURN_PARKED;
    receive->network_tag = WEIR_NETWORK_FIRST_DATA_TAG + receive->order.home;
    weir_list_remove(&arrival->expecting_link);
    weir_request_take_path(receive, is_staged ? WEIR_PATH_NETWORK_RING : WEIR_PATH_NETWORK);
    /* Chunks that nothing receives would be taken for the next transfer with their tag. */
    const weir_turn_t turn = weir_request_open_network(receive, arrival->peer);
    if (receive->network_leg)
        send_grant(receive, &receive->order);
    return turn;
}

/* Matching ----------------------------------------------------------------------------------- */

static weir_turn_t await_match(weir_request_t *receive)
{
    (void)receive;
    return WEIR_TURN_PARKED;
}

void weir_receive_matched(weir_request_t *receive, weir_arrival_t *arrival)
{
    if (receive->offer)
        weir_partner(arrival->peer)->has_passed_over_offer = true;
    weir_offer_withdraw(receive);
    weir_grant_release(&receive->grant); /* the offer's */
    receive->arrival = arrival;
    arrival->receive = receive;
    weir_receive_set_envelope(receive, arrival->source, arrival->tag, arrival->sender.bytes);
    if (arrival->sender.is_eager)
        receive->phase = receive->job.gpu ? route_payload_to_kernel : await_payload;
    else
        receive->phase = arrival->peer->process ? route_in_node : route_between_nodes;
    weir_request_advance(receive);
}

void weir_receive_begin(weir_request_t *receive)
{
    receive->envelope.source = receive->peer;
    receive->envelope.tag = receive->tag;
    receive->phase = await_match;
    if (receive->arrival)
        weir_receive_matched(receive, receive->arrival);
    else
        weir_match_post(receive);
    if (!receive->stream || receive->phase != await_match)
        return;
    if (receive->spins)
        weir_offer_post(receive);
    weir_request_advance(receive);
}
