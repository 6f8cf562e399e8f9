/*
 * Places each connection's slots and flags, and then describes the chunks. The receiver sends the
 * rkey of its GPU area. The sender answers whether it could map the area, and with its own rkey.
 * The receiver then decides. Between nodes only that decision travels, unless both have GPUDirect
 * RDMA. Then the offer is a GPU region, and the answer says whether the sender has attached it.
 */
#include "base/sizes.h"
#include "gpu/registry.h"
#include "p2p/exchange.h"
#include "plan/plan.h"

#include <stdlib.h>

enum { ALIGNMENT = 128, LL_GROWTH = 2 };

/* Each step begins with a flag that its sender knows of no error. Otherwise the rest is void. */
typedef struct {
    struct {
        bool is_valid;
        uint32_t gpu_region; /* or 0 */
        union {
            weir_rkey_t rkey;
            weir_net_key_t net_key;
        };
    } offer;
    struct {
        bool is_valid, has_mapped, spins, same_gpu, suits_ll, is_read_in_place;
        weir_rkey_t rkey;
        uint64_t flags; /* the offset of the sender's copy */
    } answer;
    struct {
        bool is_valid;
        weir_placement_t placement;
    } decision;
} handshake_t;

typedef struct {
    weir_plan_t *plan;
    weir_error_t *error;
    handshake_t *handshakes; /* one for each connection */
    weir_internal_msg_t *msgs;
    uint64_t offsets_at, index_count;
} setup_t;

static uint64_t reserve(uint64_t *used, uint64_t bytes)
{
    uint64_t offset = *used;
    *used += weir_round_up(bytes, ALIGNMENT);
    return offset;
}

static bool suits_ll(const weir_plan_conn_t *conn)
{
    bool suits = conn->payload <= WEIR_PLAN_MOST_BYTES_AS_LL && !conn->has_counts;
    for (size_t i = 0; i < conn->shape_count; i++)
        suits &= weir_shape_unit(&conn->shapes[i]) >= sizeof(uint32_t);
    return suits;
}

static uint64_t reserve_slots(uint64_t *used, const weir_plan_conn_t *conn, bool for_ll)
{
    return reserve(used, WEIR_PLAN_SLOTS * conn->bytes * (for_ll ? LL_GROWTH : 1));
}

static uint64_t reserve_flags(uint64_t *used, const weir_plan_conn_t *conn)
{
    return reserve(used, weir_plan_count_flags(conn) * sizeof(weir_plan_chunk_flags_t));
}

static void prepare(setup_t *setup, weir_status_t (*step)(setup_t *setup))
{
    if (weir_plan_may_succeed(setup->plan, setup->error))
        weir_error_keep(setup->error, step(setup));
}

/* Passes one step of each connection's handshake, from the sender or from the receiver. */
static weir_status_t pass(const setup_t *setup, bool from_sender, size_t step, size_t bytes)
{
    weir_plan_t *plan = setup->plan;
    size_t count = 0;
    for (size_t i = 0; i < plan->conn_count; i++) {
        const weir_plan_conn_t *conn = &plan->conns[i];
        bool *is_valid = (bool *)((char *)&setup->handshakes[i] + step);
        *is_valid = weir_plan_may_succeed(plan, setup->error);
        const weir_peer_t *peer = weir_plan_peer(plan, conn);
        if (conn->peers_shape_count &&
            (step == offsetof(handshake_t, decision) || weir_peer_is_local(peer) ||
             (peer->caps & WEIR_CAP_GPU_DIRECT)))
            setup->msgs[count++] = (weir_internal_msg_t){.sends = conn->sends == from_sender,
                                                         .buffer = is_valid,
                                                         .bytes = bytes,
                                                         .peer = conn->peer};
    }
    WEIR_TRY(weir_comm_exchange(plan->child.comm, count, setup->msgs));
    for (size_t i = 0; i < count; i++)
        plan->meeting.has_peer_failed |= !*(const bool *)setup->msgs[i].buffer;
    return WEIR_OK;
}

#define PASS(setup, from_sender, step)                                                             \
    pass(setup, from_sender, offsetof(handshake_t, step), sizeof((setup)->handshakes->step))

/* The slots for GPUDirect RDMA have an area of their own, which no local peer maps. */
static weir_status_t create_net_slots(const setup_t *setup)
{
    weir_plan_t *plan = setup->plan;
    uint64_t used = 0;
    for (size_t i = 0; i < plan->conn_count; i++)
        if (weir_plan_conn_suits_adapter(plan, &plan->conns[i]))
            setup->handshakes[i].decision.placement.slots =
                reserve_slots(&used, &plan->conns[i], false);
    WEIR_TRY(weir_plan_open_net_slots(plan, used));
    for (size_t i = 0; plan->net_slots_region && i < plan->conn_count; i++) {
        if (!weir_plan_conn_suits_adapter(plan, &plan->conns[i]))
            continue;
        setup->handshakes[i].offer.gpu_region = plan->net_slots_region->id;
        setup->handshakes[i].offer.net_key = plan->net_slots_region->net.key;
    }
    return WEIR_OK;
}

/* The GPU area holds the chunks, their notes, marks and offset lists, the flags of every connection
 * within the node, and the slots of the incoming ones. */
static weir_status_t create_gpu_area(setup_t *setup)
{
    weir_plan_t *plan = setup->plan;
    if (!plan->gpu)
        return WEIR_OK;
    WEIR_TRY(weir_plan_register_sources(plan));
    const uint64_t most_chunks = plan->sends + plan->receives + plan->zcopy_conns;
    uint64_t used = 0;
    reserve(&used, (plan->sends + plan->receives + 1) * sizeof(weir_plan_chunk_t));
    const uint64_t notes_at =
        reserve(&used, (plan->sends + plan->receives + 1) * sizeof *plan->notes);
    const uint64_t zcopy_at =
        reserve(&used, plan->zcopy_conns ? most_chunks * sizeof(weir_plan_chunk_t) : 0);
    const uint64_t handoffs_at =
        reserve(&used, sizeof(weir_plan_handoffs_t) + most_chunks * sizeof(uint32_t));
    setup->offsets_at = reserve(&used, setup->index_count * sizeof(int64_t));
    for (size_t i = 0; i < plan->conn_count; i++) {
        weir_plan_conn_t *conn = &plan->conns[i];
        if (!weir_peer_is_local(weir_plan_peer(plan, conn)))
            continue;
        if (conn->sends) {
            conn->senders_flags = reserve_flags(&used, conn);
            continue;
        }
        setup->handshakes[i].decision.placement.flags = reserve_flags(&used, conn);
        setup->handshakes[i].decision.placement.slots = reserve_slots(&used, conn, suits_ll(conn));
    }
    WEIR_TRY(weir_gpu_area_create(used, &plan->queue, &plan->device));
    plan->handoffs = plan->device.address + handoffs_at;
    plan->gpu_notes = plan->device.address + notes_at;
    plan->zcopy_chunks = plan->device.address + zcopy_at;
    for (size_t i = 0; i < plan->conn_count; i++)
        setup->handshakes[i].offer.rkey = plan->device.rkey;
    return create_net_slots(setup);
}

static bool map_peers_gpu(const weir_plan_t *plan, weir_plan_conn_t *conn, const weir_rkey_t *rkey)
{
    return weir_peer_is_local(weir_plan_peer(plan, conn)) && conn->chunks &&
           weir_exposure_begin_mapping(plan->exposure, conn->peer) == WEIR_OK &&
           weir_gpu_import(plan->gpu, weir_plan_peer(plan, conn)->process, rkey, &conn->peers_gpu);
}

static weir_status_t answer(setup_t *setup)
{
    weir_plan_t *plan = setup->plan;
    for (size_t i = 0; i < plan->conn_count && plan->conns[i].sends; i++) {
        weir_plan_conn_t *conn = &plan->conns[i];
        handshake_t *handshake = &setup->handshakes[i];
        handshake->answer.is_read_in_place = conn->is_read_in_place;
        if (handshake->offer.gpu_region)
            handshake->answer.has_mapped =
                weir_gpu_remote_attach(weir_plan_peer(plan, conn), handshake->offer.gpu_region,
                                       &handshake->offer.net_key) == WEIR_OK;
        if (!plan->gpu || !weir_peer_is_local(weir_plan_peer(plan, conn)))
            continue;
        handshake->answer.has_mapped =
            weir_plan_conn_is_loop(plan, conn) || map_peers_gpu(plan, conn, &handshake->offer.rkey);
        handshake->answer.rkey = plan->device.rkey;
        handshake->answer.flags = conn->senders_flags;
        handshake->answer.spins = plan->spins;
        handshake->answer.suits_ll = suits_ll(conn);
        handshake->answer.same_gpu = weir_rkey_is_on(&handshake->offer.rkey, plan->gpu->device);
    }
    return WEIR_OK;
}

/* A stream wait needs flags that the CPU can read, except for a rank's messages to itself, which
 * the start kernel has already sent. */
static void decide_conn(weir_plan_t *plan, weir_plan_conn_t *conn, handshake_t *handshake,
                        uint64_t *used)
{
    weir_placement_t *placement = &handshake->decision.placement;
    bool is_loop = weir_plan_conn_is_loop(plan, conn);
    const bool is_local = weir_peer_is_local(weir_plan_peer(plan, conn));
    placement->slots_on_gpu =
        conn->sends ? plan->net_slots_region && weir_plan_conn_suits_adapter(plan, conn)
                    : handshake->answer.has_mapped;
    const bool polls_gpu = is_local && placement->slots_on_gpu &&
                           (is_loop || (plan->spins && handshake->answer.spins));
    placement->same_gpu = polls_gpu && (is_loop || handshake->answer.same_gpu);
    placement->sender_has_flags =
        polls_gpu && !placement->same_gpu && map_peers_gpu(plan, conn, &handshake->answer.rkey);
    placement->flags_on_gpu = placement->same_gpu || placement->sender_has_flags;
    if (placement->sender_has_flags)
        conn->senders_flags = handshake->answer.flags;
    placement->uses_ll = placement->flags_on_gpu && handshake->answer.suits_ll && suits_ll(conn);
    if (!placement->flags_on_gpu)
        placement->flags = reserve_flags(used, conn);
    if (!placement->slots_on_gpu)
        placement->slots = reserve_slots(used, conn, false);
    plan->waits_in_stream |= plan->gpu && !plan->spins && !conn->sends && !is_loop && conn->chunks;
    conn->is_read_in_place = handshake->answer.is_read_in_place;
    conn->placement = *placement;
}

static weir_status_t decide(setup_t *setup)
{
    weir_plan_t *plan = setup->plan;
    uint64_t used = weir_round_up(sizeof(weir_plan_page_t), ALIGNMENT);
    for (size_t i = 0; i < plan->conn_count; i++) {
        weir_plan_conn_t *conn = &plan->conns[i];
        if (!conn->has_doorbell &&
            (!conn->sends || !weir_peer_is_local(weir_plan_peer(plan, conn))))
            decide_conn(plan, conn, &setup->handshakes[i], &used);
    }
    WEIR_TRY(weir_host_area_create(used, weir_device_of(plan->gpu), &plan->host));
    for (size_t i = 0; i < plan->conn_count; i++) {
        weir_plan_conn_t *conn = &plan->conns[i];
        if (!conn->sends && !weir_peer_is_local(weir_plan_peer(plan, conn)))
            WEIR_TRY(weir_plan_open_channel(plan, conn));
        setup->handshakes[i].decision.placement.host = plan->host.key;
        setup->handshakes[i].decision.placement.address = conn->placement.address;
    }
    return WEIR_OK;
}

static weir_status_t adopt(weir_plan_t *plan, weir_plan_conn_t *conn, const handshake_t *handshake)
{
    if (!weir_peer_is_local(weir_plan_peer(plan, conn))) {
        conn->placement.address = handshake->decision.placement.address;
        return weir_plan_open_channel(plan, conn);
    }
    conn->placement = handshake->decision.placement;
    if (conn->placement.flags_on_gpu || weir_plan_conn_is_loop(plan, conn))
        return WEIR_OK;
    return weir_host_area_map(&conn->placement.host, weir_device_of(plan->gpu), &conn->peers_host);
}

/* Chunks --------------------------------------------------------------------------------------- */

/* The GPU area of the connection's sender or receiver, as the plan's mover sees it. */
static uint64_t gpu_area_of(const weir_plan_t *plan, const weir_plan_conn_t *conn, bool of_sender)
{
    const bool is_own = conn->sends == of_sender || weir_plan_conn_is_loop(plan, conn);
    return is_own ? plan->device.address : conn->peers_gpu.base;
}

/* The area that a placement's offset refers to. */
static uint64_t area_address(const weir_plan_t *plan, const weir_plan_conn_t *conn, bool on_gpu)
{
    if (conn->has_doorbell)
        return plan->doorbell_area.address;
    if (on_gpu)
        return weir_peer_is_local(weir_plan_peer(plan, conn)) ? gpu_area_of(plan, conn, false)
                                                              : plan->net_slots.address;
    return conn->peers_host.at ? conn->peers_host.address : plan->host.address;
}

/* The flags that the connection's sender or receiver reads. */
static uint64_t flags_of(const weir_plan_t *plan, const weir_plan_conn_t *conn, bool of_sender)
{
    const weir_placement_t *placement = &conn->placement;
    if (of_sender && placement->sender_has_flags)
        return gpu_area_of(plan, conn, true) + conn->senders_flags;
    return area_address(plan, conn, placement->flags_on_gpu) + placement->flags;
}

/* Copies the shape's list, if it has one. */
static weir_shape_view_t view_of(const setup_t *setup, const weir_shape_t *shape, uint64_t *listed)
{
    weir_plan_t *plan = setup->plan;
    uint64_t base = plan->gpu ? plan->device.address + setup->offsets_at : (uintptr_t)plan->offsets;
    const weir_shape_view_t view = {plan->gpu, base + *listed * sizeof(int64_t),
                                    weir_plan_fault_address(plan)};
    if (shape->indices) {
        weir_shape_list_offsets(shape, plan->offsets + *listed);
        *listed += shape->counts[0];
    }
    return view;
}

static weir_plan_note_t note_of(const weir_shape_t *shape, weir_shape_view_t view, uint64_t first,
                                uint64_t header)
{
    if (!weir_shape_is_counted(shape))
        return (weir_plan_note_t){.buffer = shape->binds};
    return (weir_plan_note_t){.header = header,
                              .count_word =
                                  weir_integers_address(&shape->device_count, view.by_gpu),
                              .fault = view.fault,
                              .first_byte = first,
                              .capacity = (uint32_t)(shape->bytes / shape->element_bytes),
                              .element_bytes = (uint32_t)shape->element_bytes,
                              .most_bytes = (uint32_t)weir_shape_chunk_bytes(shape, first),
                              .buffer = shape->binds,
                              .position = (uint32_t)shape->position,
                              .count_bytes = shape->device_count.bytes};
}

static void describe_conn(const setup_t *setup, const weir_plan_conn_t *conn, uint64_t *listed)
{
    const weir_plan_t *plan = setup->plan;
    const weir_placement_t *placement = &conn->placement;
    weir_plan_chunk_t *chunk = &plan->chunks[conn->first_chunk];
    weir_plan_note_t *note = &plan->notes[conn->first_chunk];
    uint64_t slot = area_address(plan, conn, placement->slots_on_gpu) + placement->slots;
    uint64_t flags_at = 0;
    const uint64_t growth = placement->uses_ll ? LL_GROWTH : 1;
    for (const weir_shape_t *shape = conn->shapes; shape < conn->shapes + conn->shape_count;
         slot += growth * weir_shape_slot_bytes(shape++)) {
        const weir_shape_view_t view = view_of(setup, shape, listed);
        const unsigned unit = (unsigned)weir_min(weir_shape_unit(shape),
                                                 placement->uses_ll ? sizeof(uint64_t) : UINT8_MAX);
        const uint64_t data = slot + weir_shape_header_bytes(shape);
        const unsigned chunks = weir_shape_count_chunks(shape);
        for (uint64_t i = 0, first = 0, bytes = 0; i < chunks; i++, first += bytes) {
            bytes = weir_shape_chunk_bytes(shape, first);
            *note++ = note_of(shape, view, first, slot + i * sizeof(uint64_t));
            *chunk = weir_shape_chunk(shape, view, first, bytes, unit);
            chunk->uses_ll = placement->uses_ll;
            chunk->slot = data + growth * first;
            chunk->slot_stride = growth * conn->bytes;
            chunk->flags = flags_of(plan, conn, conn->sends) + flags_at;
            chunk->peers_flags = flags_of(plan, conn, !conn->sends) + flags_at;
            /* Either end may be a kernel of the program's. */
            chunk->same_gpu =
                plan->gpu && placement->same_gpu && !plan->gpu->device->has_own_sync_domain;
            chunk++;
            flags_at += sizeof(weir_plan_chunk_flags_t);
        }
    }
}

static weir_status_t describe(setup_t *setup)
{
    weir_plan_t *plan = setup->plan;
    const size_t chunks = plan->sends + plan->receives + 1;
    plan->chunks = calloc(chunks, sizeof *plan->chunks);
    plan->notes = calloc(chunks, sizeof *plan->notes);
    plan->offsets = calloc(setup->index_count + 1, sizeof *plan->offsets);
    if (!plan->chunks || !plan->notes || !plan->offsets)
        return weir_fail_memory("a plan");
    uint64_t listed = 0;
    for (size_t i = 0; i < plan->conn_count; i++) {
        if (plan->conns[i].sends)
            WEIR_TRY(adopt(plan, &plan->conns[i], &setup->handshakes[i]));
        describe_conn(setup, &plan->conns[i], &listed);
    }
    if (plan->is_reverse)
        WEIR_TRY(weir_plan_describe_combining(plan));
    if (!plan->gpu)
        return WEIR_OK;
    WEIR_TRY(weir_plan_describe_doorbells(plan));
    WEIR_TRY(weir_plan_describe_zcopy(plan));
    const weir_device_ops_t *ops = plan->gpu->device->ops;
    if (listed)
        WEIR_TRY(ops->upload(&plan->queue, plan->device.address + setup->offsets_at, plan->offsets,
                             listed * sizeof *plan->offsets));
    WEIR_TRY(ops->upload(&plan->queue, plan->gpu_notes, plan->notes, chunks * sizeof *plan->notes));
    return ops->upload(&plan->queue, plan->device.address, plan->chunks,
                       chunks * sizeof *plan->chunks);
}

static weir_status_t negotiate(setup_t *setup)
{
    const weir_plan_t *plan = setup->plan;
    if (!setup->handshakes || !setup->msgs)
        return weir_comm_give_up(plan->child.comm, weir_fail_memory("a plan"));
    for (size_t i = 0; i < plan->conn_count; i++)
        for (size_t j = 0; j < plan->conns[i].shape_count; j++)
            if (plan->conns[i].shapes[j].indices)
                setup->index_count += plan->conns[i].shapes[j].counts[0];
    prepare(setup, create_gpu_area);
    WEIR_TRY(PASS(setup, false, offer));
    prepare(setup, answer);
    WEIR_TRY(PASS(setup, true, answer));
    prepare(setup, decide);
    WEIR_TRY(PASS(setup, false, decision));
    prepare(setup, describe);
    return WEIR_OK;
}

weir_status_t weir_plan_place(weir_plan_t *plan, weir_error_t *error)
{
    setup_t setup = {.plan = plan,
                     .error = error,
                     .handshakes = calloc(plan->conn_count + 1, sizeof(handshake_t)),
                     .msgs = calloc(plan->conn_count + 1, sizeof(weir_internal_msg_t))};
    weir_status_t status = negotiate(&setup);
    free(setup.handshakes);
    free(setup.msgs);
    return status;
}
