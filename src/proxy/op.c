#include "proxy/op.h"

#include "gpu/kernel/protocol.h"

weir_proxy_op_t weir_proxy_op(const void *buffer, bool sends, const weir_process_t *owner,
                              const weir_xfer_desc_t *desc)
{
    weir_side_t side = {
        .buffer = (uintptr_t)buffer, .owner_segment = (uintptr_t)owner->segment, .sends = sends};
    return (weir_proxy_op_t){.side = side, .desc = *desc};
}

static bool move_ll(weir_proxy_op_t *leg)
{
    const weir_xfer_desc_t *desc = &leg->desc;
    uint64_t scratch[WEIR_LL_BYTES / 8];
    if (!leg->side.sends &&
        !weir_ll_read(scratch, weir_owner_ll_words(&leg->side, desc), desc->bytes, desc->stamp))
        return false;
    weir_ll_move(&leg->side, desc, scratch);
    return true;
}

bool weir_proxy_op_advance(weir_proxy_op_t *leg)
{
    if (leg->desc.proto == WEIR_PROTO_LL)
        return leg->is_finished = move_ll(leg);

    /* At most one round, since the engine's lock is held. */
    const weir_side_t *side = &leg->side;
    const weir_xfer_desc_t *desc = &leg->desc;
    unsigned chunks = 0;
    for (; chunks < desc->slots && !leg->is_finished; chunks++) {
        if (!weir_ring_allows(side, desc, leg->round, weir_ring_poll(side, desc, leg->slot)))
            break;
        weir_chunk_move(side, desc, leg->slot, leg->round);
        weir_ring_pass(side, desc, leg->slot, leg->round);
        leg->slot = (leg->slot + 1) % desc->slots;
        leg->round += leg->slot == 0;
        leg->is_finished = !weir_chunk_exists(desc, leg->slot, leg->round);
    }
    return chunks > 0;
}
