/*
 * The kernel of a collective. It tries to fuse, and otherwise copies for its CPU.
 *
 * Its grid shrinks and resumes as gpu/kernel/handoff.h says. A block that leaves records its pause,
 * and marks it with a priority. The block that stays always serves the first mark: the lowest
 * channel, or the queue whose turn it is. All ranks choose alike, so none waits for work that a
 * peer has put off.
 */
#ifndef WEIR_COLL_KERNEL_MAIN_H
#define WEIR_COLL_KERNEL_MAIN_H

#include "coll/kernel/exec.h"
#include "coll/kernel/fused.h"

/* A mark is 0, or the priority plus one above two bits for the launch that has set it. Those of a
 * first launch belong to the blocks of its own second. That of WEIR_NOW may outlast its call, and
 * so must ignore the marks of a later call on a stream. */
enum { WEIR_MARK_RESUMES = 1, WEIR_MARK_AWAITED = 2, WEIR_MARK_BITS = 2 };

WEIR_SHARED_CODE uint32_t weir_coll_mark_bits(const weir_collective_launch_t *launch, bool resumes)
{
    return (resumes ? WEIR_MARK_RESUMES : 0) | (launch->is_awaited ? WEIR_MARK_AWAITED : 0);
}

WEIR_SHARED_CODE bool weir_coll_is_mark_of(uint32_t mark, const weir_collective_launch_t *launch,
                                           bool resumes)
{
    return mark && mark % (1U << WEIR_MARK_BITS) == weir_coll_mark_bits(launch, resumes);
}

WEIR_SHARED_CODE void weir_coll_record(const weir_coll_ctx_t *self)
{
    const uint32_t priority = self->left_at == WEIR_AT_COMMAND
                                  ? WEIR_MOST_CHANNELS + (uint32_t)self->position
                                  : self->block;
    const weir_coll_pause_t pause = {self->stamp, self->position, self->left_at};
    weir_block_sync();
    if (!weir_is_leader())
        return;
    if (self->is_leaving) {
        self->sync->pauses[self->block] = pause;
        weir_fence(true);
    }
    weir_store_half(&self->sync->marks[self->block],
                    self->is_leaving ? (priority + 1) << WEIR_MARK_BITS |
                                           weir_coll_mark_bits(self->launch, self->launch->resumes)
                                     : 0);
}

/* The block whose work comes first, or WEIR_NOBODY. */
WEIR_SHARED_CODE unsigned weir_coll_first_marked(const weir_coll_ctx_t *self)
{
    uint32_t *first = &self->shared->first_mark;
    if (weir_is_leader())
        *first = WEIR_NOBODY;
    weir_block_sync();
    WEIR_FOR_THREADS (block, self->blocks) {
        const uint32_t mark = weir_load_acquire_half(&self->sync->marks[block]);
        if (weir_coll_is_mark_of(mark, self->launch, self->launch->resumes))
            weir_block_lower(first, (mark >> WEIR_MARK_BITS) - 1);
    }
    weir_block_sync();
    const uint32_t priority = *first;
    weir_block_sync();
    return priority == WEIR_NOBODY || priority < WEIR_MOST_CHANNELS
               ? priority
               : (priority - WEIR_MOST_CHANNELS) % self->launch->exec_blocks;
}

WEIR_SHARED_CODE void weir_coll_take_over(weir_coll_ctx_t *self, unsigned block)
{
    const volatile weir_coll_pause_t *pause = &self->sync->pauses[block];
    self->block = block;
    self->stamp = pause->stamp;
    self->position = pause->position;
    self->resumes_at = pause->place;
    self->is_leaving = self->has_arrived = false;
}

/* Returns false if the block may exit. */
WEIR_SHARED_CODE bool weir_coll_adopt_next(weir_coll_ctx_t *self)
{
    uint64_t *handoffs = &self->sync->handoffs;
    if (!self->stays && (!self->is_leaving || !weir_hand_off(handoffs)))
        return false;
    if (self->has_arrived && weir_end_stay(handoffs, self->handoffs))
        return false;
    self->stays = true;
    self->only_waits = self->only_waits || weir_coll_has_second_launch(self);

    for (;;) {
        weir_block_sync();
        self->handoffs = weir_count_handoffs(handoffs);
        const unsigned block = weir_coll_first_marked(self);
        if (block != WEIR_NOBODY) {
            weir_coll_take_over(self, block);
            return true;
        }
        if (weir_end_stay(handoffs, self->handoffs))
            return false;
    }
}

typedef enum { WEIR_THEN_LEAVE, WEIR_THEN_EXEC, WEIR_THEN_RESUME } weir_then_t;

WEIR_SHARED_CODE bool weir_uses_channels(const weir_collective_launch_t *launch)
{
    return launch->proto == WEIR_FUSE_ONE_SHOT || launch->proto == WEIR_FUSE_TWO_PHASE;
}

/* For the second launch. Returns whether the first has left this block's work, and takes it over.
 */
WEIR_SHARED_CODE bool weir_coll_resumes(weir_coll_ctx_t *self)
{
    /* The first launch has ended, so the ranks of a fused collective have arrived. */
    if (self->launch->proto < WEIR_EXEC)
        weir_let_next_kernel_start();
    weir_await_previous_grid();
    const uint32_t mark = weir_is_leader() ? weir_load_bits(&self->sync->marks[self->block]) : 0;
    if (!weir_block_any(weir_coll_is_mark_of(mark, self->launch, false)))
        return false;
    weir_coll_take_over(self, self->block);
    return true;
}

/* Returns whether the block has fallen back. */
WEIR_RARE_CODE bool weir_fuse_again(weir_coll_ctx_t *self)
{
    if (weir_uses_channels(self->launch))
        weir_list_moves(self);
    const weir_verdict_t verdict = weir_fuse(self);
    if (verdict == WEIR_GAVE_UP && !self->is_leaving)
        weir_close_buffers(self);
    return verdict == WEIR_FELL_BACK;
}

/* All but a fused collective whose ranks are in step. Apart, it costs that one no registers. */
WEIR_RARE_CODE void weir_coll_go_on(weir_collective_block_t *shared,
                                    const weir_collective_launch_t *launch,
                                    const weir_wide_launch_t *wide, unsigned block, unsigned blocks,
                                    weir_then_t then, weir_coll_pause_t pause)
{
    weir_coll_ctx_t self = weir_coll_ctx(shared, launch, wide, block, blocks);
    self.stamp = pause.stamp;
    self.position = pause.position;
    self.left_at = pause.place;
    self.is_leaving = then == WEIR_THEN_LEAVE;
    if (then == WEIR_THEN_RESUME)
        weir_coll_take_over(&self, block);
    do {
        const bool execs = then == WEIR_THEN_EXEC ||
                           (then == WEIR_THEN_RESUME &&
                            (self.resumes_at == WEIR_AT_COMMAND || weir_fuse_again(&self)));
        if (execs && self.block < launch->exec_blocks)
            weir_exec_kernel(&self);
        if (self.is_leaving || then == WEIR_THEN_RESUME || launch->resumes)
            weir_coll_record(&self);
        then = WEIR_THEN_RESUME;
    } while (weir_coll_adopt_next(&self));
}

/* `wide` is NULL unless the parameters are a weir_wide_launch_t. */
WEIR_SHARED_CODE void weir_execute_collective(weir_collective_block_t *shared,
                                              const weir_collective_launch_t *launch,
                                              const weir_wide_launch_t *wide, unsigned block,
                                              unsigned blocks)
{
    weir_coll_ctx_t self = weir_coll_ctx(shared, launch, wide, block, blocks);
    if (launch->resumes && !weir_coll_resumes(&self))
        return;
    if (weir_uses_channels(launch))
        weir_list_moves(&self);
    if (weir_has_meta(&self) && block == 0 && !launch->resumes && launch->proto < WEIR_EXEC)
        weir_prepare_meta(&self);
    weir_await_previous_grid();
    if (blocks == 1)
        weir_let_next_kernel_start();
    weir_then_t then = self.resumes_at == WEIR_AT_COMMAND ? WEIR_THEN_RESUME : WEIR_THEN_EXEC;
    if (launch->proto < WEIR_EXEC && then == WEIR_THEN_EXEC && weir_fuse(&self) != WEIR_FELL_BACK) {
        if (!self.is_leaving && launch->resumes)
            weir_coll_record(&self);
        if (!self.is_leaving)
            return;
        then = WEIR_THEN_LEAVE;
    }
    const weir_coll_pause_t pause = {self.stamp, self.position, self.left_at};
    weir_coll_go_on(shared, launch, wide, block, blocks, then, pause);
}

#endif
