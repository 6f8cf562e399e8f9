/*
 * Gives each link its slots and flags, and then describes the pieces. A receiver offers its GPU
 * area, the sender says whether it could map that, and the receiver decides.
 */
#include "base/sizes.h"
#include "message/setup.h"
#include "plan/plan.h"

#include <stdlib.h>

enum { ALIGNMENT = 128, PACKET_GROWTH = 2 };

/* Packets save two fences and a read, and double the bytes. */
#define MOST_BYTES_AS_PACKETS (256 * WEIR_KIB)

typedef struct {
    weir_gpu_key_t offer;
    struct {
        bool has_mapped, spins, same_gpu, suits_packets;
    } answer;
    weir_placement_t placement;
} talk_t;

typedef struct {
    weir_plan_t *plan;
    talk_t *talks; /* one for each link */
    weir_errand_t *errands;
    uint64_t offsets_at, index_count;
} site_t;

static uint64_t reserve(uint64_t *used, uint64_t bytes)
{
    uint64_t offset = *used;
    *used += weir_round_up(bytes, ALIGNMENT);
    return offset;
}

static bool suits_packets(const weir_plan_link_t *link)
{
    bool suits = link->payload <= MOST_BYTES_AS_PACKETS;
    for (size_t i = 0; i < link->shape_count; i++)
        suits &= weir_shape_suits_packets(&link->shapes[i]);
    return suits;
}

static uint64_t reserve_slots(uint64_t *used, const weir_plan_link_t *link, bool for_packets)
{
    return reserve(used, WEIR_PLAN_SLOTS * link->bytes * (for_packets ? PACKET_GROWTH : 1));
}

static uint64_t reserve_flags(uint64_t *used, const weir_plan_link_t *link)
{
    return reserve(used, link->pieces * sizeof(weir_piece_flags_t));
}

/* Passes one field of each link's talk, from its sender or from its receiver. */
static weir_status_t pass(const site_t *site, weir_status_t status, bool from_sender, size_t field,
                          size_t bytes)
{
    const weir_plan_t *plan = site->plan;
    WEIR_TRY(weir_setup_agree(plan->attachment.comm, status));
    for (size_t i = 0; i < plan->link_count; i++)
        site->errands[i] = (weir_errand_t){plan->links[i].sends == from_sender,
                                           (char *)&site->talks[i] + field,
                                           bytes,
                                           plan->links[i].peer,
                                           0,
                                           NULL};
    return weir_setup_exchange(plan->attachment.comm, plan->link_count, site->errands);
}

#define PASS(site, status, from_sender, field)                                                     \
    pass(site, status, from_sender, offsetof(talk_t, field), sizeof((site)->talks->field))

/* The GPU area has the pieces, their lists, and room for every link from this node. */
static weir_status_t offer(site_t *site)
{
    weir_plan_t *plan = site->plan;
    if (!plan->gpu)
        return WEIR_OK;
    uint64_t used = 0;
    reserve(&used, (plan->sends + plan->receives + 1) * sizeof(weir_plan_piece_t));
    site->offsets_at = reserve(&used, site->index_count * sizeof(int64_t));
    for (size_t i = 0; i < plan->link_count; i++) {
        const weir_plan_link_t *link = &plan->links[i];
        if (link->sends || !weir_plan_peer(plan, link)->process)
            continue;
        site->talks[i].placement.flags = reserve_flags(&used, link);
        site->talks[i].placement.slots = reserve_slots(&used, link, suits_packets(link));
    }
    WEIR_TRY(plan->gpu->device->ops->create_queue(plan->gpu->device, &plan->queue));
    WEIR_TRY(weir_gpu_area_create(used, plan->gpu, &plan->queue, &plan->device));
    for (size_t i = 0; i < plan->link_count; i++)
        site->talks[i].offer = plan->device.key;
    return WEIR_OK;
}

static void answer(const site_t *site)
{
    weir_plan_t *plan = site->plan;
    for (size_t i = 0; plan->gpu && i < plan->link_count && plan->links[i].sends; i++) {
        weir_plan_link_t *link = &plan->links[i];
        talk_t *talk = &site->talks[i];
        talk->answer.has_mapped = weir_plan_link_is_loop(plan, link) ||
                                  (weir_plan_peer(plan, link)->process && link->pieces &&
                                   weir_gpu_area_map(&talk->offer, plan->gpu, &link->peers_gpu));
        talk->answer.spins = plan->spins;
        talk->answer.suits_packets = suits_packets(link);
        talk->answer.same_gpu = weir_gpu_has_uuid(plan->gpu, talk->offer.uuid);
    }
}

/* A gate needs flags that the CPU sees, but not for what the plan's own start has sent. */
static weir_status_t decide_link(weir_plan_t *plan, weir_plan_link_t *link, talk_t *talk,
                                 uint64_t *used)
{
    weir_placement_t *placement = &talk->placement;
    bool is_loop = weir_plan_link_is_loop(plan, link);
    placement->slots_on_gpu = talk->answer.has_mapped;
    placement->flags_on_gpu =
        placement->slots_on_gpu && (is_loop || (plan->spins && talk->answer.spins));
    placement->same_gpu = placement->flags_on_gpu && talk->answer.same_gpu;
    placement->has_packets =
        placement->flags_on_gpu && talk->answer.suits_packets && suits_packets(link);
    if (!placement->flags_on_gpu)
        placement->flags = reserve_flags(used, link);
    if (!placement->slots_on_gpu)
        placement->slots = reserve_slots(used, link, false);
    plan->is_gated |= plan->gpu && !plan->spins && !link->sends && !is_loop && link->pieces;
    weir_status_t status = WEIR_OK;
    if (!link->sends && !weir_plan_peer(plan, link)->process) {
        weir_engine_lock();
        status = weir_relay_take_tag(&placement->network_tag);
        weir_engine_unlock();
    }
    link->placement = *placement;
    return status;
}

static weir_status_t decide(const site_t *site)
{
    weir_plan_t *plan = site->plan;
    uint64_t used = weir_round_up(sizeof(weir_plan_page_t), ALIGNMENT);
    for (size_t i = 0; i < plan->link_count; i++) {
        weir_plan_link_t *link = &plan->links[i];
        if (!link->sends || !weir_plan_peer(plan, link)->process)
            WEIR_TRY(decide_link(plan, link, &site->talks[i], &used));
    }
    WEIR_TRY(weir_host_area_create(used, plan->gpu, &plan->host));
    weir_plan_page(plan)->gate = 1;
    for (size_t i = 0; i < plan->link_count; i++)
        site->talks[i].placement.host = plan->host.key;
    return WEIR_OK;
}

static weir_status_t adopt(weir_plan_t *plan, weir_plan_link_t *link, const talk_t *talk)
{
    if (!weir_plan_peer(plan, link)->process) {
        link->placement.network_tag = talk->placement.network_tag;
        return WEIR_OK;
    }
    link->placement = talk->placement;
    if (link->placement.flags_on_gpu || weir_plan_link_is_loop(plan, link))
        return WEIR_OK;
    return weir_host_area_map(&link->placement.host, plan->gpu, &link->peers_host);
}

/* Pieces ------------------------------------------------------------------------------------- */

static uint64_t area_address(const weir_plan_t *plan, const weir_plan_link_t *link, bool on_gpu)
{
    if (on_gpu)
        return link->peers_gpu.address ? link->peers_gpu.address : plan->device.address;
    return link->peers_host.at ? link->peers_host.address : plan->host.address;
}

/* Returns the list's address, as the plan's mover sees it. */
static uint64_t copy_list(const site_t *site, const weir_shape_t *shape, uint64_t *listed)
{
    weir_plan_t *plan = site->plan;
    uint64_t base = plan->gpu ? plan->device.address + site->offsets_at : (uintptr_t)plan->offsets;
    uint64_t address = base + *listed * sizeof(int64_t);
    for (uint64_t i = 0; i < shape->counts[0]; i++)
        plan->offsets[(*listed)++] = (int64_t)(shape->indices[i] * shape->run_bytes);
    return address;
}

static void describe_link(const site_t *site, const weir_plan_link_t *link, uint64_t *listed)
{
    const weir_plan_t *plan = site->plan;
    const weir_placement_t *placement = &link->placement;
    weir_plan_piece_t *piece = &plan->pieces[link->first_piece];
    uint64_t slot = area_address(plan, link, placement->slots_on_gpu) + placement->slots;
    uint64_t flags = area_address(plan, link, placement->flags_on_gpu) + placement->flags;
    const uint64_t growth = placement->has_packets ? PACKET_GROWTH : 1;
    for (size_t i = 0; i < link->shape_count; i++) {
        weir_shape_t shape = link->shapes[i];
        uint64_t offsets = shape.indices ? copy_list(site, &shape, listed) : 0;
        if (plan->gpu)
            shape.buffer = shape.memory.address;
        for (uint64_t first = 0; first < shape.bytes; first += weir_piece_bytes(shape.bytes)) {
            *piece = weir_shape_piece(&shape, first, placement->has_packets);
            piece->offsets = offsets;
            piece->slot = slot + growth * first;
            piece->slot_stride = growth * link->bytes;
            piece->flags = flags;
            piece->same_gpu = placement->same_gpu;
            piece++;
            flags += sizeof(weir_piece_flags_t);
        }
        slot += growth * weir_slot_bytes(shape.bytes);
    }
}

static weir_status_t describe(const site_t *site)
{
    weir_plan_t *plan = site->plan;
    const size_t pieces = plan->sends + plan->receives + 1;
    plan->pieces = calloc(pieces, sizeof *plan->pieces);
    plan->offsets = calloc(site->index_count + 1, sizeof *plan->offsets);
    if (!plan->pieces || !plan->offsets)
        return weir_fail_memory("a plan");
    uint64_t listed = 0;
    for (size_t i = 0; i < plan->link_count; i++) {
        if (plan->links[i].sends)
            WEIR_TRY(adopt(plan, &plan->links[i], &site->talks[i]));
        describe_link(site, &plan->links[i], &listed);
    }
    if (!plan->gpu)
        return WEIR_OK;
    const weir_device_ops_t *ops = plan->gpu->device->ops;
    if (listed)
        WEIR_TRY(ops->upload(&plan->queue, plan->device.address + site->offsets_at, plan->offsets,
                             listed * sizeof *plan->offsets));
    return ops->upload(&plan->queue, plan->device.address, plan->pieces,
                       pieces * sizeof *plan->pieces);
}

static weir_status_t negotiate(site_t *site)
{
    const weir_plan_t *plan = site->plan;
    if (!site->talks || !site->errands)
        return weir_setup_give_up(plan->attachment.comm, weir_fail_memory("a plan"));
    for (size_t i = 0; i < plan->link_count; i++)
        for (size_t j = 0; j < plan->links[i].shape_count; j++)
            if (plan->links[i].shapes[j].indices)
                site->index_count += plan->links[i].shapes[j].counts[0];
    WEIR_TRY(PASS(site, offer(site), false, offer));
    answer(site);
    WEIR_TRY(PASS(site, WEIR_OK, true, answer));
    WEIR_TRY(PASS(site, decide(site), false, placement));
    return weir_setup_agree(plan->attachment.comm, describe(site));
}

weir_status_t weir_plan_place(weir_plan_t *plan)
{
    site_t site = {.plan = plan,
                   .talks = calloc(plan->link_count + 1, sizeof(talk_t)),
                   .errands = calloc(plan->link_count + 1, sizeof(weir_errand_t))};
    weir_status_t status = negotiate(&site);
    free(site.talks);
    free(site.errands);
    return status;
}
