/*
 * The copy kernel runs operations of one round on the internal stream, one chunk a block.
 *
 * It is short, so it starts fast. So that a receiver's kernel can start while the sender's does, a
 * block claims its chunk and then waits briefly for the data. If none come, it gives the claim back
 * and leaves the operation to the work kernel.
 *
 * Small messages come in bursts, and a launch costs more than any of them. So if each operation is
 * one chunk, the blocks linger and poll their work slots for more.
 */
#ifndef WEIR_GPU_KERNEL_COPY_KERNEL_H
#define WEIR_GPU_KERNEL_COPY_KERNEL_H

#include "gpu/kernel/work.h"

WEIR_SHARED_CODE bool weir_copy_kernel_has_data(weir_block_t *self, const weir_work_t *work,
                                                unsigned slot)
{
    const weir_side_t *side = &work->side;
    const weir_xfer_desc_t *desc = &work->desc;
    if (side->sends || desc->proto == WEIR_PROTO_ZCOPY)
        return true;
    if (desc->proto == WEIR_PROTO_LL)
        return weir_ll_read(self->scratch, weir_owner_ll_words(side, desc), desc->bytes,
                            desc->stamp);
    return weir_block_any(weir_is_leader() &&
                          weir_ring_allows(side, desc, 0, weir_ring_poll(side, desc, slot)));
}

WEIR_SHARED_CODE void weir_copy_kernel_move(weir_block_t *self, const weir_work_t *work,
                                            unsigned slot)
{
    const weir_xfer_desc_t *desc = &work->desc;
    if (!weir_block_any(weir_is_leader() && weir_claim_round(self, work, slot, 0)))
        return;
    for (const uint64_t start = weir_block_clock(); !weir_copy_kernel_has_data(self, work, slot);)
        if (weir_block_any(weir_block_clock() - start > WEIR_LINGER_NS)) {
            if (weir_is_leader())
                weir_store(&weir_work_dev_state(self, work)->claims[slot], 0);
            return;
        }
    if (desc->proto == WEIR_PROTO_LL)
        weir_ll_move(&work->side, desc, self->scratch);
    else
        weir_chunk_move(&work->side, desc, slot, 0);
    weir_block_sync();
    if (!weir_is_leader())
        return;
    /* Nobody waits for a slot that is drained for the last time. */
    if (desc->proto == WEIR_PROTO_RING && work->side.sends) {
        weir_ring_release(&work->side, desc, slot, 0);
    } else if (desc->slots > 1) {
        weir_fence(true); /* the finishing block orders this chunk for all observers */
    }
    if (weir_work_account(self, work, 1))
        weir_work_finish(self, work);
}

/* Returns whether the work item with `stamp` has come, in self->other. Its data may have been
 * written after this kernel began, hence the acquiring loads. */
WEIR_SHARED_CODE bool weir_copy_kernel_linger(weir_block_t *self, const weir_work_slot_t *work_slot,
                                              uint64_t stamp, uint64_t patience)
{
    for (const uint64_t start = weir_block_clock();;) {
        bool whole = true;
        bool leaves = weir_block_clock() - start > patience;
        WEIR_FOR_THREADS (i, WEIR_WORK_LL_WORDS + 1) {
            const uint64_t word = weir_load_acquire(&work_slot->words[i]);
            if (i == WEIR_WORK_LL_WORDS) {
                leaves |= word >= self->header.signal;
            } else {
                whole &= (uint32_t)(word >> 32) == (uint32_t)stamp;
                ((weir_half_t *)&self->other)[i] = (uint32_t)word;
            }
        }
        if (weir_block_all(whole))
            return true;
        if (weir_block_any(leaves))
            return false;
    }
}

WEIR_SHARED_CODE void weir_execute_copy_kernel(weir_block_t *self, const weir_copy_launch_t *launch,
                                               unsigned block)
{
    const weir_work_t *work = &launch->works[launch->header.count - 1];
    while (work->first_block > block)
        work--;
    WEIR_FOR_THREADS (i, WEIR_WORK_LL_WORDS)
        ((weir_half_t *)&self->other)[i] = ((const weir_half_t *)work)[i];
    if (weir_is_leader())
        self->header = launch->header;
    weir_block_sync();
    weir_await_earlier_kernels();

    weir_work_slot_t *work_slot =
        launch->work_slots ? (weir_work_slot_t *)WEIR_POINTER_AT(launch->work_slots) + block : NULL;
    bool has_op = !work_slot || block < launch->header.count;
    for (uint64_t stamp = launch->stamps[block % WEIR_WORK_SLOTS];; has_op = true) {
        const bool is_followed = has_op && (self->other.flags & WEIR_WORK_FOLLOWED);
        if (has_op)
            weir_copy_kernel_move(self, &self->other, work_slot ? 0 : block - work->first_block);
        if (has_op && work_slot && weir_is_leader())
            weir_store(&work_slot->visited, stamp);
        if (block == 0 && stamp == launch->stamps[0] && weir_is_leader())
            weir_store((uint64_t *)WEIR_POINTER_AT(launch->header.leaving_word),
                       launch->header.signal);
        if (!work_slot)
            return;
        weir_block_sync(); /* the leader is done with the work item */
        if (!weir_copy_kernel_linger(self, work_slot, ++stamp,
                                     is_followed ? (uint64_t)WEIR_LINGER_NS
                                                 : (uint64_t)WEIR_STANDBY_NS))
            break;
    }
    if (weir_is_leader())
        weir_store(&work_slot->left, launch->header.signal);
}

#endif
