#include "p2p/pair.h"

#include "gpu/staging.h"

#include <string.h>

enum { RECEIVER, SENDER };

weir_pair_t weir_pair_of(const weir_process_t *receiver, weir_end_t receives,
                         const weir_process_t *sender, weir_end_t sends)
{
    weir_pair_t pair = {.processes = {receiver, sender}, .ends = {receives, sends}};
    const weir_gpu_page_t *pages[] = {&weir_header_of(receiver)->gpus[receives.gpu],
                                      &weir_header_of(sender)->gpus[sends.gpu]};
    for (int side = RECEIVER; side <= SENDER; side++) {
        const weir_process_t *other = pair.processes[!side];
        const weir_end_t *end = &pair.ends[side];
        pair.mappers[side] = weir_registry_mapper(other, pair.processes[side], end->gpu);
        pair.own[side] = pages[side]->dev_segment;
        pair.others[side] = pages[RECEIVER] == pages[SENDER]
                                ? pair.own[side]
                                : weir_registry_address(other, pages[!side]->dev_segment_id,
                                                        pair.mappers[side], end->moment);
    }
    pair.same_gpu = memcmp(pages[RECEIVER]->uuid, pages[SENDER]->uuid, WEIR_UUID_BYTES) == 0;
    return pair;
}

uint64_t weir_pair_source(const weir_pair_t *pair, uint64_t registration, uint64_t offset)
{
    const uint64_t base =
        weir_registry_address(pair->processes[SENDER], registration, pair->mappers[RECEIVER],
                              pair->ends[RECEIVER].moment);
    return base ? base + offset : 0;
}

bool weir_pair_hides_flags(const weir_pair_t *pair, weir_proto_t proto)
{
    return pair->ends[RECEIVER].spins && pair->ends[SENDER].spins && weir_pair_has_link(pair) &&
           (proto != WEIR_PROTO_ZCOPY || pair->others[RECEIVER]);
}

/* Puts a flag at `offset` in the device segment of the side that polls it. */
static void place_flags(const weir_pair_t *pair, int poller, uint64_t offset,
                        weir_xfer_desc_t *descs)
{
    descs[poller].polled = pair->own[poller] + offset;
    descs[!poller].raised = pair->others[!poller] + offset;
}

static void place_ring_flags(const weir_pair_t *pair, weir_xfer_desc_t *descs)
{
    const uint64_t slots = (descs->owner - WEIR_HOST_PAGES) * sizeof(uint64_t);
    const uint64_t drained = offsetof(weir_dev_segment_t, drained) + slots;
    place_flags(pair, RECEIVER, offsetof(weir_dev_segment_t, filled) + slots, descs);
    if (weir_desc_has_one_round(descs)) { /* the sender looks, but does not wait */
        place_flags(pair, SENDER, drained, descs);
    } else if (pair->others[RECEIVER] && pair->mappers[RECEIVER] >= 0) {
        place_flags(pair, SENDER,
                    offsetof(weir_dev_segment_t, drained_by) + slots +
                        (uint64_t)pair->mappers[RECEIVER] * WEIR_RING_PAGES * sizeof(uint64_t),
                    descs);
    } else {
        descs[SENDER].polled = pair->others[SENDER] + drained;
        descs[RECEIVER].raised = pair->own[RECEIVER] + drained;
    }
}

/* Any process may write a stamp to these words, so the stamps are unique in the node. */
static void place_handshake(const weir_pair_t *pair, weir_xfer_desc_t *descs)
{
    enum { COUNT_BITS = 42 };
    static uint64_t count;
    const uint64_t stamp =
        (uint64_t)weir_own_process()->key.pid << COUNT_BITS | ++count % ((uint64_t)1 << COUNT_BITS);
    const bool is_exposed =
        weir_op_slot_is_triggered(pair->processes[SENDER], pair->ends[SENDER].handle);
    for (int side = RECEIVER; side <= SENDER; side++) {
        place_flags(pair, side,
                    offsetof(weir_dev_segment_t, dev_states) +
                        pair->ends[side].handle.index * sizeof(weir_op_dev_state_t) +
                        offsetof(weir_op_dev_state_t, handshake),
                    descs);
        descs[side].stamp = stamp;
        descs[side].is_exposed = is_exposed;
    }
    descs[SENDER].proto = WEIR_PROTO_EXPOSE;
    descs[SENDER].slots = 1;
}

static void describe(const weir_pair_t *pair, const weir_xfer_desc_t *desc, weir_xfer_desc_t *descs)
{
    const bool is_hidden = (desc->data_on_device || desc->proto == WEIR_PROTO_ZCOPY) &&
                           weir_pair_hides_flags(pair, desc->proto);
    /* Kernels poll host memory slowly, so they use flags on the device even where CPUs look on. */
    const bool has_device_flags =
        is_hidden || (desc->data_on_device && !pair->ends[RECEIVER].uses_copy_engine &&
                      !pair->ends[SENDER].uses_copy_engine);
    for (int side = RECEIVER; side <= SENDER; side++) {
        descs[side] = *desc;
        descs[side].flags_on_device = has_device_flags;
        descs[side].is_hidden = is_hidden;
        descs[side].same_gpu = has_device_flags && pair->same_gpu;
        if (desc->data_on_device)
            descs[side].data += side == RECEIVER ? pair->own[side] : pair->others[side];
    }
    if (has_device_flags && desc->proto == WEIR_PROTO_RING)
        place_ring_flags(pair, descs);
    if (has_device_flags && desc->proto == WEIR_PROTO_ZCOPY)
        place_handshake(pair, descs);
}

void weir_pair_write_descs(const weir_pair_t *pair, const weir_xfer_desc_t *desc)
{
    weir_xfer_desc_t descs[2];
    describe(pair, desc, descs);
    for (int side = RECEIVER; side <= SENDER; side++)
        weir_op_slot_write_desc(pair->processes[side], pair->ends[side].handle, &descs[side]);
}
