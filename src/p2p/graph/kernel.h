/* The kernel that stands for a captured call. It tells the CPU of the call, and to wait it becomes
 * the work kernel, with the parameters that the CPU gives it for this replay. */
#ifndef WEIR_P2P_GRAPH_KERNEL_H
#define WEIR_P2P_GRAPH_KERNEL_H

#include "gpu/kernel/spin.h"
#include "p2p/graph/launch.h"

typedef uint64_t __attribute__((may_alias)) weir_launch_word_t;

WEIR_SHARED_CODE weir_graph_page_t *weir_graph_page_at(const weir_graph_launch_t *launch)
{
    return (weir_graph_page_t *)WEIR_POINTER_AT(launch->page);
}

WEIR_SHARED_CODE weir_fifo_t weir_graph_fifo(weir_graph_page_t *page)
{
    const weir_fifo_t fifo = {page->cmds, WEIR_GRAPH_FIFO_DEPTH, &page->cmds_taken};
    return fifo;
}

/* The fence of publishing also releases the buffer, which earlier kernels have used. */
WEIR_RARE_CODE void weir_graph_push(weir_block_t *self, const weir_graph_launch_t *launch)
{
    const weir_fifo_t fifo = weir_graph_fifo(weir_graph_page_at(launch));
    weir_branch_page_t *branch = &weir_graph_page_at(launch)->branches[launch->branch];
    weir_waiter_t waiter = weir_waiter(&launch->wait_ctx, self);
    /* If the kernel started early, these reads of host memory cost nothing. */
    const bool is_closed = weir_is_leader() && weir_load(&branch->is_closed);
    uint64_t taken = weir_is_leader() ? weir_load_acquire(fifo.taken) : 0;
    weir_await_previous_grid();
    if (!(launch->steps & WEIR_GRAPH_CLEAR))
        weir_let_next_kernel_start();
    if (weir_block_any(is_closed)) {
        if (weir_is_leader())
            weir_store(&branch->was_launched_closed, 1);
        return;
    }
    uint64_t *pushed = &weir_dev_segment_at(launch->wait_ctx.dev_segment)->graph_cmds_pushed;
    const uint64_t number = weir_is_leader() ? weir_fetch_add(pushed, 1) : 0;
    weir_waiter_begin(&waiter, WEIR_NO_DETAIL);
    while (weir_block_any(number >= taken + fifo.depth)) {
        taken = weir_is_leader() ? weir_load_acquire(fifo.taken) : 0;
        if (weir_waiter_gives_up(&waiter))
            return;
    }
    if (!weir_is_leader())
        return;
    if (launch->steps & WEIR_GRAPH_CLEAR)
        weir_store(&branch->answer, 0);
    weir_fifo_at(fifo, number)->value = launch->cmd;
    weir_fifo_publish(fifo, number);
}

WEIR_SHARED_CODE void weir_graph_load(weir_block_t *self, const void *from, uint64_t works)
{
    const uint64_t bytes = offsetof(weir_launch_t, works) + works * sizeof(weir_work_t);
    WEIR_FOR_THREADS (i, bytes / sizeof(uint64_t))
        ((weir_launch_word_t *)self)[i] = weir_load((const uint64_t *)from + i);
    weir_block_sync();
}

/* Afterwards `self` begins with the launch. */
WEIR_RARE_CODE void weir_graph_fetch(weir_block_t *self, const weir_graph_launch_t *launch)
{
    const weir_branch_page_t *branch = &weir_graph_page_at(launch)->branches[launch->branch];
    weir_waiter_t waiter = weir_waiter(&launch->wait_ctx, self);
    uint64_t answer = 0;
    weir_waiter_begin(&waiter, WEIR_NO_DETAIL); /* the CPU knows what is awaited */
    do
        answer = weir_is_leader() ? weir_load_acquire(&branch->answer) : 0;
    while (!weir_block_any(answer != 0) && !weir_waiter_gives_up(&waiter));
    if (weir_is_leader()) {
        self->round = answer ? answer - WEIR_NO_WORKS : 0;
        self->header.count = 0;
    }
    weir_block_sync();
    if (self->round)
        weir_graph_load(self, &branch->launch, self->round);
}

/* Reads of one line of host memory are serialised, so a grid gets the launch from GPU memory. */
WEIR_SHARED_CODE uint64_t *weir_graph_relayed(const weir_graph_launch_t *launch)
{
    return weir_dev_segment_at(launch->wait_ctx.dev_segment)->relayed_launches[launch->branch];
}

WEIR_SHARED_CODE void weir_execute_graph_cmd(weir_block_t *self, const weir_graph_launch_t *launch,
                                             unsigned block, unsigned blocks)
{
    const unsigned steps = launch->steps;
    if (steps & WEIR_GRAPH_PUSH)
        weir_graph_push(self, launch);
    else
        weir_await_previous_grid();
    if (steps & WEIR_GRAPH_FETCH)
        weir_graph_fetch(self, launch);
    else if (steps & WEIR_GRAPH_RUN)
        weir_graph_load(self, weir_graph_relayed(launch), WEIR_MOST_WORKS);
    if (steps & WEIR_GRAPH_RELAY) {
        weir_let_next_kernel_start();
        WEIR_FOR_THREADS (i, sizeof(weir_launch_t) / sizeof(uint64_t))
            weir_store(&weir_graph_relayed(launch)[i], ((const weir_launch_word_t *)self)[i]);
    }
    if (!(steps & WEIR_GRAPH_RUN) || self->header.count == 0)
        return;
    if (weir_is_leader()) {
        self->header.is_followed = (steps & WEIR_GRAPH_FIRST) != 0;
        self->header.resumes = (steps & WEIR_GRAPH_SECOND) != 0;
    }
    weir_execute(self, block, blocks);
}

#endif
