/*
 * The work kernel: it advances its work items, and while they stall, every open operation.
 *
 * It shrinks and resumes as gpu/kernel/handoff.h says. But any block can claim any chunk, so idle
 * blocks exit with nothing to record, and the one that stays is always block 0.
 */
#ifndef WEIR_GPU_KERNEL_WORK_KERNEL_H
#define WEIR_GPU_KERNEL_WORK_KERNEL_H

#include "gpu/kernel/work.h"

WEIR_SHARED_CODE bool weir_progress_other(weir_block_t *self, unsigned index, weir_visit_t visit)
{
    const weir_op_slot_t *op_slot = &weir_segment_at(self->header.segment)->op_slots[index];
    weir_work_t *work = &self->other;
    weir_block_sync();
    if (weir_is_leader()) {
        work->desc.proto = WEIR_PROTO_NONE;
        work->generation = weir_load_acquire(&op_slot->triggered);
        work->op_slot = (uint16_t)index;
        work->flags = 0;
        work->first_block = 0;
    }
    weir_block_sync();
    /* Only this GPU's open operations have a side with its stamp. */
    if (!weir_fetch_record(&work->side, sizeof work->side, op_slot->side,
                           work->generation ^ self->header.side_stamp, self->scratch))
        return false;
    bool moved = false;
    while (weir_work_attend(self, work, visit) == WEIR_MOVED)
        moved = true;
    return moved;
}

WEIR_SHARED_CODE bool weir_is_own_work(const weir_block_t *self, unsigned op_slot,
                                       uint64_t generation)
{
    bool is_own = false;
    WEIR_KEEP_ROLLED
    for (unsigned i = 0; i < self->header.count; i++)
        is_own |= self->works[i].op_slot == op_slot && self->works[i].generation == generation;
    return is_own;
}

/* Lands the oldest put, if there is one that no other block has. Only the leader needs `ref`. */
WEIR_SHARED_CODE bool weir_land_one(weir_landing_ref_t ref, weir_landing_t *put)
{
    if (!weir_block_any(weir_is_leader() && weir_landing_claim(ref, put)))
        return false;
    if (put->bytes)
        weir_block_copy(WEIR_POINTER_AT(put->to), WEIR_POINTER_AT(put->from), put->bytes);
    weir_block_sync();
    if (weir_is_leader())
        weir_landing_finish(ref, put);
    return true;
}

/* Only the leader needs `queue`. The count is bounded, as a peer may go on putting. */
WEIR_SHARED_CODE bool weir_land_puts(weir_block_t *self, uint64_t queue)
{
    const weir_landing_ref_t ref = {queue, self->header.dev_segment +
                                               offsetof(weir_dev_segment_t, landing_state)};
    unsigned count = 0;
    while (count < WEIR_LANDING_DEPTH && weir_land_one(ref, &self->landing))
        count++;
    return count > 0;
}

WEIR_SHARED_CODE bool weir_progress_others(weir_block_t *self, weir_visit_t visit)
{
    const weir_open_ops_t *open = (const weir_open_ops_t *)WEIR_POINTER_AT(self->header.open_ops);
    const weir_op_slot_t *op_slots = weir_segment_at(self->header.segment)->op_slots;
    const uint64_t landing_queue = weir_is_leader() ? weir_load(&open->landing_queue) : 0;
    WEIR_FOR_THREADS (word, WEIR_OPEN_WORDS)
        self->open[word] = weir_load_bits(&open->ops[word]);
    bool moved = weir_block_any(landing_queue != 0) && weir_land_puts(self, landing_queue);
    WEIR_FOR_THREADS (i, WEIR_GPU_OP_SLOTS) {
        uint32_t bit = 1U << i % 32;
        if (!(weir_load_bits(&self->open[i / 32]) & bit)) {
            i = weir_skip_clear_bits(self->open, i);
            continue;
        }
        const uint64_t triggered = weir_load(&op_slots[i].triggered);
        const uint64_t done = weir_load(&op_slots[i].done);
        if (!weir_ll_has_begun(op_slots[i].desc, triggered) || triggered <= done ||
            weir_is_own_work(self, i, triggered))
            weir_block_clear_bits(&self->open[i / 32], bit);
    }

    weir_block_sync();
    for (unsigned word = 0; word < WEIR_OPEN_WORDS; word++)
        for (unsigned bit = 0; bit < 32 && self->open[word] >> bit; bit++)
            if (self->open[word] >> bit & 1)
                moved |= weir_progress_other(self, 32 * word + bit, visit);
    return moved;
}

/* Apart, this costs the work kernel's loop no registers. */
WEIR_RARE_CODE bool weir_progress_others_apart(weir_block_t *self, weir_visit_t visit)
{
    return weir_progress_others(self, visit);
}

/* The work items that have the flag, as bits. */
WEIR_SHARED_CODE uint32_t weir_works_with(const weir_block_t *self, unsigned flag)
{
    uint32_t works = 0;
    for (unsigned i = 0; i < self->header.count; i++)
        works |= (self->works[i].flags & flag ? 1U : 0U) << i;
    return works;
}

WEIR_SHARED_CODE void weir_begin(weir_block_t *self, unsigned block, unsigned blocks)
{
    /* If the kernel started early, this read of host memory costs nothing. */
    if (block == 0 && self->header.blocks_stream && !(self->works[0].flags & WEIR_WORK_POLL_ONLY))
        weir_work_fetch_desc(self, &self->works[0]);
    weir_await_previous_grid();
    if (!self->header.blocks_stream || blocks == 1)
        weir_let_next_kernel_start();
    /* No other block can know of the operation yet, so exposing need not wait for the claim. */
    const weir_work_t *first = &self->works[0];
    if (block == 0 && weir_is_leader() && self->header.count && (first->flags & WEIR_WORK_START) &&
        first->desc.proto == WEIR_PROTO_EXPOSE) {
        weir_zcopy_expose(&first->desc);
        weir_claim_round(self, first, 0, 0);
    }
    /* Whoever sees the trigger may use the buffer. The release would hold up the leader's warp. */
    if (block == 0 && weir_is_last_thread() && self->header.count &&
        (first->flags & WEIR_WORK_START))
        weir_store_release(&weir_work_op_slot(self, first)->triggered, first->generation,
                           !(first->flags & WEIR_WORK_SHARES_BUFFER));
}

/* Whether the first of two launches has left nothing for the second. */
WEIR_SHARED_CODE bool weir_awaited_have_finished(const weir_block_t *self)
{
    bool have_finished = true;
    weir_await_previous_grid();
    WEIR_FOR_THREADS (i, self->header.count) {
        const weir_work_t *work = &self->works[i];
        have_finished &= !(work->flags & WEIR_WORK_AWAIT) ||
                         weir_load(&weir_work_dev_state(self, work)->finished) >= work->generation;
    }
    return weir_block_all(have_finished);
}

/* The second launch behind p2p/wide_op_kernel.h. Unless a block of that has given up, all have
 * their data or are done, so the next kernel may start. Returns whether that is so. */
WEIR_SHARED_CODE bool weir_ends_wide_op(weir_block_t *self, unsigned block)
{
    weir_work_t *work = &self->works[0];
    weir_op_dev_state_t *dev_state = weir_work_dev_state(self, work);
    if (weir_block_any(weir_is_leader() &&
                       weir_load_acquire(&dev_state->has_shrunk) == work->generation)) {
        /* A block that gave up before the descriptor came may have had no slot. */
        weir_await_previous_grid();
        if (!weir_work_sees(work, &dev_state->has_no_rest))
            return false;
    }
    weir_let_next_kernel_start();
    if (block != 0)
        return true;
    const bool came_early =
        weir_fetch_descriptor(&work->desc, dev_state->desc, work->generation, self->scratch);
    weir_await_previous_grid();
    const bool has_desc = came_early || weir_fetch_descriptor(&work->desc, dev_state->desc,
                                                              work->generation, self->scratch);
    if (!has_desc || weir_is_for_one_block(&work->desc) || !weir_is_leader())
        return true;
    if (work->desc.proto == WEIR_PROTO_ZCOPY || !work->desc.is_hidden)
        weir_fence(work->desc.same_gpu && work->desc.is_hidden);
    if (work->desc.proto == WEIR_PROTO_ZCOPY)
        weir_zcopy_finish(&work->desc);
    weir_store(&weir_work_op_slot(self, work)->done, work->generation);
    return true;
}

/* Whether the second launch should take over: it has something to move, and need not wait. If
 * inlined, this would push the copy loop's state out of the registers. */
WEIR_RARE_CODE bool weir_may_hand_over(weir_block_t *self, unsigned blocks, uint32_t pending)
{
    const weir_visit_t visit = {0, blocks, false, false, true, false};
    uint32_t wide = pending & weir_works_with(self, WEIR_WORK_WIDE);
    uint32_t can_finish = self->can_finish;
    uint32_t cannot_move = 0;
    for (unsigned i = 0; i < self->header.count; i++) {
        weir_work_t *work = &self->works[i];
        const uint32_t bit = 1U << i;
        if (!(wide & ~can_finish & bit))
            continue;
        if (!weir_work_get_desc(self, work, visit)) {
            const bool is_queued = weir_work_sees(work, &weir_work_op_slot(self, work)->is_queued);
            cannot_move |= is_queued ? 0 : bit;
            can_finish |= is_queued ? bit : 0;
        } else if (work->desc.slots == 1) {
            wide &= ~bit;
        } else {
            const weir_prospect_t prospect = weir_work_prospect(self, work);
            cannot_move |= prospect == WEIR_CANNOT_MOVE ? bit : 0;
            can_finish |= prospect == WEIR_CAN_FINISH ? bit : 0;
        }
    }
    weir_block_sync();
    if (weir_is_leader()) {
        self->can_finish = can_finish;
        self->cannot_move = cannot_move;
    }
    weir_block_sync();
    return (wide & can_finish) && !(wide & weir_works_with(self, WEIR_WORK_AWAIT) & ~can_finish);
}

WEIR_SHARED_CODE bool weir_stays_for(const weir_block_t *self, unsigned block, uint32_t awaited,
                                     unsigned index)
{
    return (block == 0 || self->header.has_others) && (awaited >> index & 1);
}

/* A visit waits for memory several times. So threads first look at all work items side by side. */
WEIR_RARE_CODE void weir_scan_works(weir_block_t *self, weir_visit_t visit, uint32_t awaited,
                                    uint32_t pending)
{
    const unsigned spacing = (weir_thread_count() + WEIR_MOST_WORKS - 1) / WEIR_MOST_WORKS;
    weir_block_sync();
    if (weir_is_leader())
        self->idle = self->unfinished = pending;
    weir_block_sync();
    WEIR_FOR_THREADS (thread, self->header.count * spacing) {
        const unsigned i = thread / spacing;
        const weir_work_t *work = &self->works[i];
        visit.stays = weir_stays_for(self, visit.block, awaited, i);
        if (thread % spacing || !(pending >> i & 1))
            continue;
        const uint64_t *finished = &weir_work_dev_state(self, work)->finished;
        const bool is_finished = weir_load(finished) >= work->generation;
        if (weir_work_is_worth_a_visit(self, work, visit))
            weir_block_clear_bits(&self->idle, 1U << i);
        if (is_finished && weir_load_acquire(finished))
            weir_block_clear_bits(&self->unfinished, 1U << i);
    }
    weir_block_sync();
}

/* Clears the finished work items from the pending ones. Returns whether anything moved. */
WEIR_SHARED_CODE bool weir_visit_works(weir_block_t *self, weir_visit_t visit, uint32_t awaited,
                                       uint32_t *pending)
{
    uint32_t due = *pending;
    if (due & (due - 1)) {
        weir_scan_works(self, visit, awaited, due);
        *pending = self->unfinished;
        due = *pending & ~self->idle;
    }
    bool moved = false;
    for (unsigned i = 0; due >> i; i++) {
        if (!(due >> i & 1))
            continue;
        visit.stays = weir_stays_for(self, visit.block, awaited, i);
        visit.only_looks = self->cannot_move >> i & 1;
        weir_outcome_t outcome = weir_work_attend(self, &self->works[i], visit);
        moved |= outcome == WEIR_MOVED;
        /* Block 0 keeps an unawaited item until it has tried the other blocks' slots. */
        if (outcome == WEIR_FINISHED &&
            (visit.stays || weir_takes_any_slot(visit) || visit.block != 0))
            *pending &= ~(1U << i);
    }
    return moved;
}

WEIR_SHARED_CODE void weir_signal(const weir_launch_header_t *header, bool finished)
{
    if (finished && header->finished_word) {
        weir_store((uint64_t *)WEIR_POINTER_AT(header->finished_word), header->signal);
        weir_fence(false);
    }
    weir_store((uint64_t *)WEIR_POINTER_AT(header->leaving_word), header->signal);
}

/* A sweep holds up the block's own slots, and so the peer's kernel, which would then sweep too. */
WEIR_SHARED_CODE bool weir_others_are_due(const weir_block_t *self, uint64_t moved_at)
{
    const uint64_t delay = self->header.others_come_late           ? (uint64_t)WEIR_LATE_OTHERS_NS
                           : weir_works_with(self, WEIR_WORK_WIDE) ? (uint64_t)WEIR_WIDE_STALL_NS
                                                                   : 0;
    return self->header.open_ops && weir_block_any(weir_block_clock() - moved_at >= delay);
}

WEIR_SHARED_CODE uint64_t weir_patience(const weir_block_t *self)
{
    return self->header.is_followed && !self->chunks_with_peer ? (uint32_t)WEIR_SHORT_PATIENCE_NS
                                                               : self->header.linger_ns;
}

WEIR_SHARED_CODE bool weir_must_shrink(const weir_block_t *self, uint64_t idle)
{
    const uint64_t generation = self->works[0].generation;
    const bool is_followed = self->header.is_followed;
    const bool must_shrink = weir_block_any(
        weir_is_leader() && (idle >= weir_patience(self) ||
                             (is_followed && weir_load(weir_shrunk_word(self)) == generation)));
    if (must_shrink && is_followed && weir_is_leader())
        weir_fetch_max(weir_shrunk_word(self), generation);
    return must_shrink;
}

typedef struct {
    uint64_t moved_at, stalls_after;
} weir_pace_t;

/* Prepares the next visit. Returns false if the block is to exit. */
WEIR_SHARED_CODE bool weir_goes_on(weir_block_t *self, weir_visit_t *visit, weir_pace_t *pace,
                                   bool moved)
{
    const weir_launch_header_t *header = &self->header;
    if (moved) {
        pace->moved_at = weir_block_clock();
        pace->stalls_after = WEIR_STALL_NS;
        visit->stalled = weir_block_any(visit->stalled && self->took_over);
    }
    const uint64_t idle = moved ? 0 : weir_block_clock() - pace->moved_at;
    /* A block that saw no sign of the peer has left by the time that others are under way. */
    const bool may_shrink =
        !visit->is_alone && (!moved || (header->is_followed && self->chunks_with_peer <= 1));
    if (may_shrink && weir_must_shrink(self, idle)) {
        if (visit->block != 0 || !header->blocks_stream)
            return false;
        visit->is_alone = true;
    }
    if (moved)
        return true;
    /* A stalled visit is slow to notice the data, so it is made only now and then. */
    visit->stalled =
        weir_block_any(visit->block == 0 && !visit->stalled && idle > pace->stalls_after);
    if (visit->stalled)
        pace->stalls_after = idle + WEIR_STALL_NS;
    if (idle > WEIR_STALL_NS)
        weir_block_rest();
    return true;
}

/* `self` holds the launch. */
WEIR_SHARED_CODE void weir_execute(weir_block_t *self, unsigned block, unsigned blocks)
{
    const weir_launch_header_t *header = &self->header;
    if (weir_is_leader()) {
        self->elected = WEIR_NOBODY;
        self->took_over = false;
        self->chunks_with_peer = self->can_finish = self->cannot_move = 0;
    }
    weir_block_sync();
    if ((header->follows_wide_op && weir_ends_wide_op(self, block)) ||
        (header->resumes && weir_awaited_have_finished(self)))
        return;
    const uint32_t awaited = weir_works_with(self, WEIR_WORK_AWAIT);
    uint32_t pending = (1U << header->count) - 1;
    weir_begin(self, block, blocks);
    weir_visit_t visit = {block, blocks, false, false, false, false};
    weir_pace_t pace = {weir_block_clock(), WEIR_STALL_NS};
    for (;;) {
        if (visit.is_alone && header->is_followed && weir_may_hand_over(self, blocks, pending))
            break;
        bool moved = weir_visit_works(self, visit, awaited, &pending);
        if (!(pending & awaited))
            break;
        if (!moved && visit.stalled && weir_others_are_due(self, pace.moved_at))
            moved = weir_progress_others_apart(self, visit);
        if (!weir_goes_on(self, &visit, &pace, moved))
            break;
    }
    if (header->leaving_word && block == 0 && weir_is_leader())
        weir_signal(header, !(pending & awaited));
}

#endif
