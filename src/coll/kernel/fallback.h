/* How a kernel passes its collective to the CPU, and the whole kernel of a call that has a reply:
 * see coll/reply.c. The latter is short, so that it starts fast. */
#ifndef WEIR_COLL_KERNEL_FALLBACK_H
#define WEIR_COLL_KERNEL_FALLBACK_H

#include "coll/layout.h"
#include "gpu/kernel/spin.h"

WEIR_SHARED_CODE void weir_copy_words(void *to, const void *from, unsigned bytes)
{
    WEIR_FOR_THREADS (i, bytes / 4)
        ((weir_half_t *)to)[i] = ((const weir_half_t *)from)[i];
}

WEIR_SHARED_CODE void weir_fall_back(weir_coll_page_t *page, const weir_collective_launch_t *launch,
                                     const weir_wide_launch_t *wide)
{
    uint64_t *pushed = &((weir_coll_sync_t *)WEIR_POINTER_AT(launch->sync))->cmds_pushed;
    const uint64_t number = weir_is_leader() ? weir_load(pushed) : 0;
    weir_fallback_t *fallback = (weir_fallback_t *)(void *)page->cmd.data;
    weir_copy_words(&fallback->call, &launch->call, sizeof fallback->call);
    if (wide && weir_is_uneven(launch->call.signature.kind))
        weir_copy_words(fallback->spans, wide->spans, sizeof fallback->spans);
    if (launch->call.early_bytes)
        weir_block_copy(page->input, WEIR_POINTER_AT(launch->call.buffers[WEIR_IN]),
                        launch->call.early_bytes);
    weir_block_sync();
    if (!weir_is_leader())
        return;
    if (launch->proto == WEIR_EXEC_BEFORE_WAIT)
        weir_store(&page->stream_wait, 0);
    page->cmd.value = launch->exec_blocks;
    weir_fifo_publish(weir_coll_fifo(page), number);
    weir_store(pushed, number + 1);
}

/* In the block's shared memory. */
typedef struct {
    weir_half_t output[WEIR_COLL_REPLY_BYTES / sizeof(weir_half_t)];
    weir_block_t helper;
} weir_reply_block_t;

WEIR_SHARED_CODE void weir_execute_replied_collective(weir_reply_block_t *shared,
                                                      const weir_collective_launch_t *launch)
{
    weir_coll_page_t *page = (weir_coll_page_t *)WEIR_POINTER_AT(launch->page);
    const weir_coll_sync_t *sync = (const weir_coll_sync_t *)WEIR_POINTER_AT(launch->sync);
    const unsigned bytes = launch->call.reply_bytes;
    weir_waiter_t waiter = weir_waiter(&launch->wait_ctx, &shared->helper);
    weir_waiter_begin(&waiter, WEIR_NO_DETAIL); /* the CPU knows what is awaited */
    weir_await_earlier_kernels();
    if (launch->proto != WEIR_EXEC_AFTER_WAIT)
        weir_fall_back(page, launch, NULL);
    if (launch->proto == WEIR_EXEC_BEFORE_WAIT)
        return;
    weir_block_sync(); /* for the leader's count */
    const uint32_t stamp = weir_reply_stamp(weir_load(&sync->cmds_pushed));
    while (!weir_ll_read(shared->output, page->reply, bytes, stamp))
        if (weir_waiter_gives_up(&waiter))
            return;
    /* Without a reply the output may be pageable. */
    char *output = bytes ? (char *)WEIR_POINTER_AT(launch->call.buffers[WEIR_OUT]) : NULL;
    WEIR_FOR_THREADS (i, bytes)
        output[i] = ((const char *)shared->output)[i];
}

#endif
