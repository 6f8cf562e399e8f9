/*
 * The exec kernel passes its collective to the CPU, and then copies and reduces as the CPU
 * commands. So the CPU makes no CUDA call, and a graph can replay the collective.
 */
#ifndef WEIR_COLL_KERNEL_EXEC_H
#define WEIR_COLL_KERNEL_EXEC_H

#include "coll/kernel/fallback.h"
#include "coll/kernel/sync.h"

/* Returns false after an abort, or to leave. */
WEIR_SHARED_CODE bool weir_await_command(weir_coll_ctx_t *self, uint64_t number,
                                         weir_command_t *command)
{
    const weir_ll_word_t *words = self->page->queues[self->block].commands[number % WEIR_COMMANDS];
    uint32_t since = 0;
    for (unsigned polls = 1;
         !weir_ll_read((weir_half_t *)self->shared->ll, words, sizeof *command, number + 1);
         polls++)
        if (weir_coll_stops_waiting(self, polls, &since, weir_coll_patience(self)))
            return false;
    memcpy(command, self->shared->ll, sizeof *command);
    return !weir_coll_hands_over(self);
}

WEIR_RARE_CODE void weir_reduce_for_cpu(weir_moves_t *moves, weir_command_t command, unsigned type,
                                        unsigned op)
{
    const uint64_t done = weir_block_reduce_two(
        (char *)WEIR_POINTER_AT(command.to), (const char *)WEIR_POINTER_AT(command.from),
        (const char *)WEIR_POINTER_AT(command.other), command.bytes, type, op);
    if (done == command.bytes)
        return;
    if (weir_is_leader()) {
        moves->sources[0] = (const char *)WEIR_POINTER_AT(command.from);
        moves->sources[1] = (const char *)WEIR_POINTER_AT(command.other);
        moves->targets[0] = (char *)WEIR_POINTER_AT(command.to);
        moves->lengths[0] = command.bytes;
        weir_moves_count(moves, 2, 1, 0, 0);
    }
    weir_block_sync();
    const weir_coll_chunk_t rest = {done, command.bytes - done, 0, 0, 0, 1};
    weir_block_reduce(moves, rest, type, op);
}

/* The CPU, a peer or another block may have written the operands, and may read the result. */
WEIR_SHARED_CODE void weir_obey(const weir_coll_ctx_t *self, const weir_command_t *command)
{
    const weir_signature_t *signature = &self->launch->call.signature;
    if (weir_is_leader() && command->bytes)
        weir_fence(false);
    weir_block_sync();
    if (command->other)
        weir_reduce_for_cpu(self->shared->moves, *command, signature->type, signature->op);
    else if (command->bytes)
        weir_block_copy(WEIR_POINTER_AT(command->to), WEIR_POINTER_AT(command->from),
                        command->bytes);
    weir_block_sync();
    if (weir_is_leader() && command->bytes)
        weir_fence(false);
}

/* The CPU deals its commands to the blocks in turn. So a block that serves several queues takes one
 * command, and then looks whose turn is next. */
WEIR_RARE_CODE void weir_exec_kernel(weir_coll_ctx_t *self)
{
    const weir_collective_launch_t *launch = self->launch;
    const bool goes_on = launch->proto == WEIR_EXEC_AFTER_WAIT;
    uint64_t *last_turn = &self->sync->turns[self->block];
    uint64_t turn = self->resumes_at ? self->position
                    : goes_on        ? weir_load(last_turn)
                                     : self->block;
    uint64_t number = weir_load(&self->sync->cursors[self->block]);
    weir_waiter_begin(&self->waiter, WEIR_NO_DETAIL); /* the CPU knows what is awaited */
    if (self->block == 0 && !self->resumes_at && !goes_on)
        weir_fall_back(self->page, launch, self->wide);
    /* The block that stays has just fallen back, and an earlier turn than this may be marked. */
    self->is_leaving = self->stays && !self->resumes_at;
    for (weir_command_t command; !self->is_leaving && weir_await_command(self, number, &command);) {
        weir_obey(self, &command);
        number++;
        turn += launch->exec_blocks;
        if (weir_is_leader())
            weir_store(&self->page->queues[self->block].completed, number);
        self->is_leaving = command.bytes && self->stays && launch->exec_blocks > 1;
        if (!command.bytes)
            break;
    }
    if (weir_is_leader()) {
        weir_store(&self->sync->cursors[self->block], number);
        weir_store(last_turn, turn);
    }
    weir_coll_stop_at(self, WEIR_AT_COMMAND, turn);
}

#endif
