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

/* This rank's input is the first operand, as it would be on the CPU. */
WEIR_SHARED_CODE void weir_node_reduce(weir_collective_block_t *shared,
                                       const weir_collective_launch_t *launch,
                                       const weir_command_t *command)
{
    WEIR_FOR_THREADS (rank, launch->size)
        shared->sources[rank == launch->rank ? 0 : rank + (rank < launch->rank)] =
            (const char *)WEIR_POINTER_AT(launch->peer_sync[rank] +
                                          offsetof(weir_coll_sync_t, stages));
    weir_block_sync();
    weir_block_reduce((char *)WEIR_POINTER_AT(command->to), shared->sources, launch->size,
                      (unsigned)command->from, command->bytes, launch->call.signature.type,
                      launch->call.signature.op);
}

WEIR_RARE_CODE void weir_exec_kernel(weir_collective_block_t *shared,
                                     const weir_collective_launch_t *launch,
                                     const weir_wide_launch_t *wide, unsigned block)
{
    weir_coll_page_t *page = (weir_coll_page_t *)WEIR_POINTER_AT(launch->page);
    uint64_t *cursor = &((weir_coll_sync_t *)WEIR_POINTER_AT(launch->sync))->cursors[block];
    weir_waiter_t waiter = weir_waiter(&launch->wait_ctx, &shared->helper, 0);
    weir_waiter_begin(&waiter, WEIR_NO_DETAIL); /* the CPU knows what is awaited */
    if (block == 0 && launch->proto != WEIR_EXEC_AFTER_WAIT)
        weir_fall_back(page, launch, wide);
    weir_command_t command;
    uint64_t number = weir_load(cursor);
    do {
        while (!weir_ll_read(shared->ll, page->queues[block].commands[number % WEIR_COMMANDS],
                             sizeof command, number + 1))
            if (weir_waiter_gives_up(&waiter))
                return;
        memcpy(&command, shared->ll, sizeof command);
        if (command.origin != WEIR_FROM_GPU && weir_is_leader())
            weir_fence(false);
        weir_block_sync();
        if (command.origin == WEIR_FROM_PEERS)
            weir_node_reduce(shared, launch, &command);
        else if (command.bytes)
            weir_block_copy(WEIR_POINTER_AT(command.to), WEIR_POINTER_AT(command.from),
                            command.bytes);
        weir_block_sync();
        number++;
        if (weir_is_leader() && command.bytes)
            weir_fence(command.origin == WEIR_FROM_HOST);
        if (weir_is_leader())
            weir_store(&page->queues[block].completed, number);
    } while (command.bytes);
    if (weir_is_leader())
        weir_store(cursor, number);
}

#endif
