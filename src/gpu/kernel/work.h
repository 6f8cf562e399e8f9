/*
 * How one block of a kernel advances one operation.
 *
 * A visit is one attempt at that. Blocks keep nothing between visits: they claim each chunk in the
 * device state before they move it. So any block of any kernel can advance any operation, and none
 * needs another to be resident. Unless marked for the leader (thread 0), each function is called by
 * the whole block and returns the same in all threads.
 */
#ifndef WEIR_GPU_KERNEL_WORK_H
#define WEIR_GPU_KERNEL_WORK_H

#include "gpu/kernel/landing.h"
#include "gpu/kernel/long_ll.h"
#include "gpu/kernel/rounds.h"

#define WEIR_NOBODY UINT32_MAX

typedef enum { WEIR_IDLE, WEIR_MOVED, WEIR_FINISHED } weir_outcome_t;

/* In the block's shared memory. */
typedef struct {
    weir_launch_header_t header;
    weir_work_t works[WEIR_MOST_WORKS];
    weir_work_t other;
    uint64_t scratch[WEIR_LL_BYTES / 8];
    uint64_t round;
    uint32_t slot, elected;
    bool took_over;            /* `slot` is another block's */
    uint32_t chunks_with_peer; /* that it has moved, and that needed the other side to be there */
    /* Work items as bits, for block 0 while it is alone in the first of two launches. */
    uint32_t can_finish, cannot_move;
    uint32_t idle, unfinished; /* work items as bits, from weir_scan_works */
    weir_rounds_t rounds;
    weir_landing_t landing;
    uint32_t open[WEIR_OPEN_WORDS];
} weir_block_t;

typedef struct {
    unsigned block, blocks;
    bool stalled;    /* block 0, idle for a while: take any slot, and check for an abort */
    bool stays;      /* until the operation finishes, not just until its own slots are claimed */
    bool is_alone;   /* block 0, once the others have run out of patience: take any slot */
    bool only_looks; /* claim nothing, but see whether the operation has finished */
} weir_visit_t;

WEIR_SHARED_CODE bool weir_takes_any_slot(weir_visit_t visit)
{
    return visit.stalled || visit.is_alone;
}

WEIR_SHARED_CODE weir_op_slot_t *weir_work_op_slot(const weir_block_t *self,
                                                   const weir_work_t *work)
{
    return &weir_segment_at(self->header.segment)->op_slots[work->op_slot];
}

WEIR_SHARED_CODE weir_op_dev_state_t *weir_work_dev_state(const weir_block_t *self,
                                                          const weir_work_t *work)
{
    return &weir_dev_segment_at(self->header.dev_segment)->dev_states[work->op_slot];
}

WEIR_SHARED_CODE bool weir_work_sees(const weir_work_t *work, const uint64_t *word)
{
    return weir_block_sees(word, work->generation);
}

/* Fetching the descriptor ---------------------------------------------------------------------- */

/* Reads of one line of host memory are serialised, at 2 us each. So one block reads the op slot,
 * and relays the descriptor to the others through the device state. */

WEIR_SHARED_CODE bool weir_work_fetch_desc(weir_block_t *self, weir_work_t *work)
{
    return work->desc.proto != WEIR_PROTO_NONE ||
           weir_fetch_descriptor(&work->desc, weir_work_op_slot(self, work)->desc, work->generation,
                                 self->scratch);
}

/* After an abort the buffer may be the user's again, though this kernel's stream has not drained.
 */
WEIR_SHARED_CODE bool weir_work_is_under_way(const weir_block_t *self, const weir_work_t *work)
{
    const weir_op_slot_t *op_slot = weir_work_op_slot(self, work);
    if (!weir_is_leader())
        return false;
    const bool is_done = weir_load(&op_slot->done) >= work->generation;
    return weir_load_acquire(&op_slot->triggered) >= work->generation && !is_done;
}

/* An earlier launch's check does not count, as an abort may have come since. */
WEIR_SHARED_CODE uint64_t weir_work_check_stamp(const weir_block_t *self, const weir_work_t *work)
{
    return work->generation << 32 | (self->header.serial + self->header.resumes);
}

WEIR_SHARED_CODE bool weir_work_read_op_slot(weir_block_t *self, weir_work_t *work, bool relays)
{
    weir_op_dev_state_t *dev_state = weir_work_dev_state(self, work);
    bool found =
        weir_work_fetch_desc(self, work) && (!(work->flags & WEIR_WORK_CHECK_TRIGGER) ||
                                             weir_block_any(weir_work_is_under_way(self, work)));
    if (relays && found) {
        if ((work->flags & WEIR_WORK_CHECK_TRIGGER) && weir_is_leader())
            weir_store_release(&dev_state->checked_by, weir_work_check_stamp(self, work), true);
        weir_ll_write(dev_state->desc, &work->desc, sizeof work->desc, work->generation);
    } else if (relays && weir_is_leader()) {
        weir_store(&dev_state->desc_is_missing, work->generation);
    }
    return found;
}

/* A kernel that starts an operation may not linger, so this awaits the result of the first read. */
WEIR_SHARED_CODE bool weir_work_read_relayed(weir_block_t *self, weir_work_t *work)
{
    const weir_op_dev_state_t *dev_state = weir_work_dev_state(self, work);
    const uint64_t start = weir_block_clock();
    while (!weir_fetch_descriptor(&work->desc, dev_state->desc, work->generation, self->scratch))
        if (!(work->flags & WEIR_WORK_START) || weir_work_sees(work, &dev_state->desc_is_missing) ||
            weir_block_any(weir_block_clock() - start > WEIR_STALL_NS))
            return false;
    return !(work->flags & WEIR_WORK_CHECK_TRIGGER) ||
           weir_block_any(weir_is_leader() && weir_load_acquire(&dev_state->checked_by) ==
                                                  weir_work_check_stamp(self, work));
}

/* Whether the operation is triggered and has its descriptor, which a CPU may write at any time. */
WEIR_SHARED_CODE bool weir_work_get_desc(weir_block_t *self, weir_work_t *work, weir_visit_t visit)
{
    if (work->flags & (WEIR_WORK_HAS_DESC | WEIR_WORK_POLL_ONLY))
        return work->flags & WEIR_WORK_HAS_DESC;
    bool reads_op_slot = weir_takes_any_slot(visit) || visit.block == work->first_block;
    if (reads_op_slot ? !weir_work_read_op_slot(self, work, visit.blocks > 1)
                      : !weir_work_read_relayed(self, work))
        return false;
    weir_block_sync();
    if (weir_is_leader())
        work->flags |= WEIR_WORK_HAS_DESC;
    weir_block_sync();
    return true;
}

/* Claims --------------------------------------------------------------------------------------- */

/* Returns a round past the last if a later operation has the op slot. */
WEIR_SHARED_CODE uint64_t weir_next_round(const weir_block_t *self, const weir_work_t *work,
                                          unsigned slot)
{
    uint64_t claim = weir_load(&weir_work_dev_state(self, work)->claims[slot]);
    uint64_t first = work->generation << WEIR_ROUND_BITS;
    return claim > first ? claim - first : 0;
}

WEIR_SHARED_CODE bool weir_round_exists(const weir_xfer_desc_t *desc, unsigned slot, uint64_t round)
{
    if (desc->proto == WEIR_PROTO_EXPOSE)
        return round < 2; /* expose the buffer, then take it back */
    return round >> WEIR_ROUND_BITS == 0 && weir_chunk_exists(desc, slot, round);
}

/* A sender fills a ring once, or exposes its buffer, whether or not the receiver has arrived. */
WEIR_SHARED_CODE bool weir_round_needs_peer(const weir_work_t *work, uint64_t round)
{
    return round > 0 || work->desc.proto == WEIR_PROTO_ZCOPY ||
           (work->desc.proto == WEIR_PROTO_RING && !work->side.sends);
}

WEIR_SHARED_CODE bool weir_is_taken_over(const weir_work_t *work,
                                         const weir_op_dev_state_t *dev_state)
{
    return work->side.may_be_taken_over && weir_load(&dev_state->taken_over) >= work->generation;
}

WEIR_SHARED_CODE bool weir_claim_round(weir_block_t *self, const weir_work_t *work, unsigned slot,
                                       uint64_t round)
{
    weir_op_dev_state_t *dev_state = weir_work_dev_state(self, work);
    const uint64_t claim = (work->generation << WEIR_ROUND_BITS) + round + 1;
    if (weir_is_taken_over(work, dev_state) ||
        weir_fetch_max(&dev_state->claims[slot], claim) >= claim)
        return false;
    if (!work->side.may_be_taken_over)
        return true;
    weir_full_fence(false); /* either the CPU sees the claim, or this block sees the takeover */
    if (!weir_is_taken_over(work, dev_state))
        return true;
    weir_store(&dev_state->claims[slot], claim - 1);
    return false;
}

/* Returns MOVED, with the slot and the round in `self`, if the block has won a chunk, and FINISHED
 * if the slots that it may take have none left. */
WEIR_SHARED_CODE weir_outcome_t weir_work_claim(weir_block_t *self, const weir_work_t *work,
                                                weir_visit_t visit)
{
    const unsigned slots = work->desc.slots;
    const unsigned own = (visit.block + visit.blocks - work->first_block) % visit.blocks;
    const unsigned stride = weir_takes_any_slot(visit) ? 1 : visit.blocks;
    const unsigned count = weir_takes_any_slot(visit) ? slots : (slots + stride - 1 - own) / stride;
    bool has_more = false;
    uint32_t choice = WEIR_NOBODY;
    unsigned slot = 0;
    uint64_t round = 0;
    WEIR_FOR_THREADS (i, count) {
        slot = (own + i * stride) % slots;
        round = weir_next_round(self, work, slot);
        uint64_t flag = weir_slot_poll(&work->side, &work->desc, slot);
        if (!weir_round_exists(&work->desc, slot, round))
            continue;
        has_more = true;
        if (weir_round_is_allowed(&work->side, &work->desc, round, flag)) {
            choice = i; /* the lowest wins, so the block's own slot comes first */
            weir_block_lower(&self->elected, choice);
            break;
        }
    }
    if (!weir_block_any(has_more))
        return WEIR_FINISHED;
    const uint32_t elected = self->elected;
    bool won = false;
    if (choice != WEIR_NOBODY && choice == elected) {
        won = weir_claim_round(self, work, slot, round);
        self->slot = slot;
        self->round = round;
        self->took_over = choice * stride % visit.blocks != 0;
        self->chunks_with_peer += weir_round_needs_peer(work, round);
    }
    won = weir_block_any(won);
    if (weir_is_leader())
        self->elected = WEIR_NOBODY;
    weir_block_sync();
    return won ? WEIR_MOVED : WEIR_IDLE;
}

typedef enum { WEIR_CANNOT_MOVE, WEIR_CAN_BEGIN, WEIR_CAN_FINISH } weir_prospect_t;

/* What a grid could do now. It can finish if the peer has arrived, or is not needed. */
WEIR_SHARED_CODE weir_prospect_t weir_work_prospect(const weir_block_t *self,
                                                    const weir_work_t *work)
{
    const weir_xfer_desc_t *desc = &work->desc;
    bool can_move = false;
    bool can_finish = false;
    WEIR_FOR_THREADS (slot, desc->slots) {
        const uint64_t round = weir_next_round(self, work, slot);
        const uint64_t flag = weir_slot_poll(&work->side, desc, slot);
        if (!weir_round_exists(desc, slot, round) ||
            !weir_round_is_allowed(&work->side, desc, round, flag))
            continue;
        can_move = true;
        can_finish |= weir_round_needs_peer(work, round) || !weir_round_exists(desc, 0, 1);
    }
    return weir_block_any(can_finish) ? WEIR_CAN_FINISH
           : weir_block_any(can_move) ? WEIR_CAN_BEGIN
                                      : WEIR_CANNOT_MOVE;
}

/* Moving --------------------------------------------------------------------------------------- */

/* Leader only. `done` lets the CPU reuse the op slot and the ring, and may hand it the data. */
WEIR_SHARED_CODE void weir_work_finish(weir_block_t *self, const weir_work_t *work)
{
    const uint16_t in_one_call = WEIR_WORK_START | WEIR_WORK_AWAIT;
    weir_store(&weir_work_dev_state(self, work)->finished, work->generation);
    weir_fence(work->desc.same_gpu && (work->flags & in_one_call) == in_one_call &&
               self->header.blocks_stream);
    weir_store(&weir_work_op_slot(self, work)->done, work->generation);
}

/* Leader only. Returns whether these chunks were the operation's last. */
WEIR_SHARED_CODE bool weir_work_account(weir_block_t *self, const weir_work_t *work,
                                        unsigned chunks)
{
    const uint64_t chunk_size = weir_chunk_size(&work->desc);
    if (work->desc.bytes <= chunk_size)
        return true;
    uint64_t *moved = &weir_work_dev_state(self, work)->chunks_moved;
    weir_fetch_max(moved, work->generation << 32);
    if (((uint32_t)weir_fetch_add(moved, chunks) + chunks) * chunk_size < work->desc.bytes)
        return false;
    /* Orders the other blocks' chunks before later stores. A CPU is told after a wider fence. */
    weir_fence(work->desc.same_gpu || !work->desc.flags_on_device);
    return true;
}

/* Slots whose block has left would lie idle until the first launch ends. So all leave together. */
WEIR_SHARED_CODE uint64_t *weir_shrunk_word(const weir_block_t *self)
{
    return &weir_work_dev_state(self, &self->works[0])->has_shrunk;
}

/* Returns the number of chunks moved. */
WEIR_SHARED_CODE unsigned weir_work_move_rounds(weir_block_t *self, const weir_work_t *work)
{
    if (weir_is_leader()) {
        weir_rounds_t *rounds = &self->rounds;
        rounds->claim = &weir_work_dev_state(self, work)->claims[self->slot];
        rounds->first_claim = work->generation << WEIR_ROUND_BITS;
        rounds->stop = weir_shrunk_word(self);
        rounds->stop_at = self->header.is_followed ? self->works[0].generation : UINT64_MAX;
        weir_rounds_prepare(rounds, &work->side, &work->desc, self->slot);
    }
    weir_block_sync();
    const unsigned chunks =
        weir_move_rounds(&self->rounds, (unsigned)self->round) - (unsigned)self->round;
    if (weir_is_leader())
        self->chunks_with_peer += chunks - 1;
    return chunks;
}

WEIR_SHARED_CODE bool weir_work_move(weir_block_t *self, const weir_work_t *work,
                                     weir_visit_t visit)
{
    const weir_xfer_desc_t *desc = &work->desc;
    const bool goes_on = self->header.has_block_for_each_slot && visit.blocks >= desc->slots &&
                         !weir_takes_any_slot(visit) && desc->flags_on_device &&
                         weir_chunk_exists(desc, self->slot, self->round + 1);
    unsigned chunks = 1;
    if (goes_on)
        chunks = weir_work_move_rounds(self, work);
    else
        weir_chunk_move(&work->side, desc, self->slot, self->round);
    weir_block_sync();
    if (!weir_is_leader())
        return false;
    if (desc->proto == WEIR_PROTO_RING && !goes_on)
        weir_ring_release(&work->side, desc, self->slot, self->round);
    else
        weir_fence(desc->same_gpu);
    if (!weir_work_account(self, work, chunks))
        return false;
    if (desc->proto == WEIR_PROTO_ZCOPY)
        weir_zcopy_finish(desc);
    weir_work_finish(self, work);
    return true;
}

WEIR_SHARED_CODE bool weir_work_expose(weir_block_t *self, const weir_work_t *work)
{
    if (!weir_is_leader())
        return false;
    if (self->round == 0)
        weir_zcopy_expose(&work->desc);
    else
        weir_work_finish(self, work);
    return self->round != 0;
}

/* The rest of the words follow the first at once, unless their sender has died. */
WEIR_SHARED_CODE bool weir_work_long_ll(weir_block_t *self, const weir_work_t *work)
{
    if ((!work->side.sends &&
         !weir_block_any(
             weir_is_leader() &&
             weir_ll_has_begun(weir_owner_ll_words(&work->side, &work->desc), work->desc.stamp))) ||
        !weir_block_any(weir_is_leader() && weir_claim_round(self, work, 0, 0)))
        return false;
    for (const uint64_t start = weir_block_clock(); !weir_long_ll_try(&work->side, &work->desc);)
        if (weir_block_any(weir_block_clock() - start > WEIR_LINGER_NS)) {
            if (weir_is_leader())
                weir_store_release(&weir_work_dev_state(self, work)->claims[0], 0, true);
            return false;
        }
    return true;
}

WEIR_SHARED_CODE bool weir_work_short_ll(weir_block_t *self, const weir_work_t *work)
{
    const weir_xfer_desc_t *desc = &work->desc;
    if (!work->side.sends && !weir_ll_read(self->scratch, weir_owner_ll_words(&work->side, desc),
                                           desc->bytes, desc->stamp))
        return false;
    if (!weir_block_any(weir_is_leader() && weir_claim_round(self, work, 0, 0)))
        return false;
    weir_ll_move(&work->side, desc, self->scratch);
    weir_block_sync();
    return true;
}

WEIR_SHARED_CODE weir_outcome_t weir_work_ll(weir_block_t *self, const weir_work_t *work,
                                             weir_visit_t visit)
{
    if (!weir_takes_any_slot(visit) && visit.block != work->first_block)
        return visit.stays ? WEIR_IDLE : WEIR_FINISHED;
    if (!(weir_ll_is_long(&work->desc) ? weir_work_long_ll(self, work)
                                       : weir_work_short_ll(self, work)))
        return WEIR_IDLE;
    if (weir_is_leader())
        weir_work_finish(self, work);
    return WEIR_FINISHED;
}

WEIR_SHARED_CODE weir_outcome_t weir_work_chunks(weir_block_t *self, const weir_work_t *work,
                                                 weir_visit_t visit)
{
    weir_outcome_t claimed = weir_work_claim(self, work, visit);
    if (claimed != WEIR_MOVED)
        return visit.stays ? WEIR_IDLE : claimed;
    if (weir_is_leader() && work->desc.slots > 1 && (self->took_over || visit.blocks == 1))
        weir_store(&weir_work_op_slot(self, work)->wants_help, work->generation);
    bool finished = work->desc.proto == WEIR_PROTO_EXPOSE ? weir_work_expose(self, work)
                                                          : weir_work_move(self, work, visit);
    return weir_block_any(finished) ? WEIR_FINISHED : WEIR_MOVED;
}

/* By one thread: false if a visit would find nothing to do. It reads what the visit would poll. */
WEIR_SHARED_CODE bool weir_work_is_worth_a_visit(const weir_block_t *self, const weir_work_t *work,
                                                 weir_visit_t visit)
{
    const weir_op_slot_t *op_slot = weir_work_op_slot(self, work);
    const weir_xfer_desc_t *desc = &work->desc;
    const unsigned own = (visit.block + visit.blocks - work->first_block) % visit.blocks;
    const bool is_polled = work->flags & WEIR_WORK_POLL_ONLY;
    if ((visit.stalled || (is_polled && visit.block == 0)) &&
        weir_load(&op_slot->done) >= work->generation)
        return true;
    if (is_polled)
        return false;
    if (!(work->flags & WEIR_WORK_HAS_DESC)) {
        const bool reads_op_slot = own == 0 || weir_takes_any_slot(visit);
        if (reads_op_slot && desc->proto != WEIR_PROTO_NONE)
            return weir_load(&op_slot->triggered) >= work->generation;
        return (work->flags & WEIR_WORK_START) ||
               weir_ll_has_begun(reads_op_slot ? op_slot->desc
                                               : weir_work_dev_state(self, work)->desc,
                                 work->generation);
    }
    if (weir_takes_any_slot(visit))
        return true;
    if (own >= desc->slots)
        return !visit.stays;
    if (desc->proto == WEIR_PROTO_LL)
        return work->side.sends ||
               weir_ll_has_begun(weir_owner_ll_words(&work->side, desc), desc->stamp);
    if (desc->slots > visit.blocks)
        return true;
    const uint64_t round = weir_next_round(self, work, own);
    const uint64_t flag = weir_slot_poll(&work->side, desc, own);
    return weir_round_exists(desc, own, round)
               ? weir_round_is_allowed(&work->side, desc, round, flag)
               : !visit.stays;
}

/* Only block 0 sees that a CPU has finished or aborted the operation. It tells the others. */
WEIR_SHARED_CODE bool weir_work_is_done(weir_block_t *self, const weir_work_t *work)
{
    if (!weir_work_sees(work, &weir_work_op_slot(self, work)->done))
        return false;
    if (weir_is_leader())
        weir_fetch_max(&weir_work_dev_state(self, work)->finished, work->generation);
    return true;
}

WEIR_SHARED_CODE weir_outcome_t weir_work_attend(weir_block_t *self, weir_work_t *work,
                                                 weir_visit_t visit)
{
    bool checks_done = visit.stalled || (visit.block == 0 && (work->flags & WEIR_WORK_POLL_ONLY));
    if (checks_done && weir_work_is_done(self, work))
        return WEIR_FINISHED;
    weir_outcome_t outcome = visit.only_looks || !weir_work_get_desc(self, work, visit) ? WEIR_IDLE
                             : work->desc.proto == WEIR_PROTO_LL
                                 ? weir_work_ll(self, work, visit)
                                 : weir_work_chunks(self, work, visit);
    if (outcome == WEIR_IDLE && weir_work_sees(work, &weir_work_dev_state(self, work)->finished))
        return WEIR_FINISHED;
    return outcome;
}

#endif
