#include "proxy/op.h"

#include "gpu/kernel/protocol.h"

weir_proxy_op_t weir_proxy_op(const void *buffer, bool sends, const weir_process_t *owner,
                              const weir_xfer_desc_t *desc)
{
    weir_side_t side = {
        .buffer = (uintptr_t)buffer, .owner_segment = (uintptr_t)owner->segment, .sends = sends};
    return (weir_proxy_op_t){.side = side, .desc = *desc};
}

static bool move_ll(weir_proxy_op_t *op)
{
    const weir_xfer_desc_t *desc = &op->desc;
    uint64_t scratch[WEIR_LL_BYTES / 8];
    if (!op->side.sends &&
        !weir_ll_read(scratch, weir_owner_ll_words(&op->side, desc), desc->bytes, desc->stamp))
        return false;
    weir_ll_move(&op->side, desc, scratch);
    return true;
}

bool weir_proxy_op_advance(weir_proxy_op_t *op)
{
    if (op->desc.proto == WEIR_PROTO_LL)
        return op->is_finished = move_ll(op);

    /* At most one round, since the progress lock is held. */
    const weir_side_t *side = &op->side;
    const weir_xfer_desc_t *desc = &op->desc;
    unsigned chunks = 0;
    for (; chunks < desc->slots && !op->is_finished; chunks++) {
        if (!weir_ring_allows(side, desc, op->round, weir_ring_poll(side, desc, op->slot)))
            break;
        weir_chunk_move(side, desc, op->slot, op->round);
        weir_ring_pass(side, desc, op->slot, op->round);
        op->slot = (op->slot + 1) % desc->slots;
        op->round += op->slot == 0;
        op->is_finished = !weir_chunk_exists(desc, op->slot, op->round);
    }
    return chunks > 0;
}
