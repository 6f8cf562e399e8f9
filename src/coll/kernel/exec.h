/*
 * The exec kernel passes its collective to the CPU, and then copies between GPU and pinned memory
 * as the CPU commands. So the CPU makes no CUDA call, and a graph can replay the collective.
 */
#ifndef WEIR_COLL_KERNEL_EXEC_H
#define WEIR_COLL_KERNEL_EXEC_H

#include "coll/kernel/sync.h"

#include <stddef.h>

WEIR_SHARED_CODE void weir_copy_words(void *to, const void *from, unsigned bytes)
{
    WEIR_FOR_THREADS (i, bytes / 4)
        /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): uneven calls have wide launches */
        ((weir_half_t *)to)[i] = ((const weir_half_t *)from)[i];
}

WEIR_SHARED_CODE void weir_fall_back(weir_coll_page_t *page, const weir_collective_launch_t *launch,
                                     const weir_wide_launch_t *wide)
{
    uint64_t *pushed = &((weir_coll_sync_t *)WEIR_POINTER_AT(launch->sync))->cmds_pushed;
    const uint64_t number = weir_is_leader() ? weir_load(pushed) : 0;
    weir_fallback_t *fallback = (weir_fallback_t *)(void *)page->cmd.data;
    weir_copy_words(&fallback->call, &launch->call, sizeof fallback->call);
    if (weir_is_uneven(launch->call.signature.kind))
        weir_copy_words(fallback->spans, wide->spans, sizeof fallback->spans);
    weir_block_sync();
    if (!weir_is_leader())
        return;
    if (launch->proto == WEIR_EXEC_BEFORE_WAIT)
        weir_store(&page->stream_wait, 0);
    page->cmd.value = launch->exec_blocks;
    weir_fifo_publish(weir_coll_fifo(page), number);
    weir_store(pushed, number + 1);
}

/* In the order of the ranks, as on the CPU. */
WEIR_SHARED_CODE void weir_node_reduce(const weir_coll_ctx_t *self, const weir_command_t *command)
{
    const weir_collective_launch_t *launch = self->launch;
    const char *inputs = self->sync->stages + command->from;
    const uint64_t stride = weir_node_input_bytes(launch->size);
    weir_moves_t *moves = self->shared->moves;
    if (weir_is_leader()) {
        char *total = (char *)WEIR_POINTER_AT(command->to);
        unsigned count = 0;
        if (command->origin == WEIR_FROM_TOTAL_AND_PEERS)
            moves->sources[count++] = total;
        WEIR_KEEP_ROLLED
        for (unsigned rank = 0; rank < launch->size; rank++)
            if (command->ranks >> rank & 1)
                moves->sources[count++] = inputs + rank * stride;
        moves->targets[0] = total;
        moves->lengths[0] = command->bytes;
        weir_moves_count(moves, count, 1, 0, 0);
    }
    weir_block_sync();
    const weir_coll_chunk_t whole = {0, command->bytes, 0, 0, 0, 1};
    weir_block_reduce(moves, whole, launch->call.signature.type, launch->call.signature.op);
}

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

WEIR_SHARED_CODE void weir_obey(const weir_coll_ctx_t *self, const weir_command_t *command)
{
    if (command->origin != WEIR_FROM_GPU && weir_is_leader())
        weir_fence(false);
    weir_block_sync();
    if (command->origin >= WEIR_FROM_PEERS)
        weir_node_reduce(self, command);
    else if (command->bytes)
        weir_block_copy(WEIR_POINTER_AT(command->to), WEIR_POINTER_AT(command->from),
                        command->bytes);
    weir_block_sync();
    if (weir_is_leader() && command->bytes)
        weir_fence(command->origin == WEIR_FROM_HOST);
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
