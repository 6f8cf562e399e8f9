/*
 * How the kernels of plans, windows and collectives wait. Now and then they look for an abort, and
 * advance the GPU's open messages, which the awaited rank may be waiting for in turn.
 */
#ifndef WEIR_GPU_KERNEL_SPIN_H
#define WEIR_GPU_KERNEL_SPIN_H

#include "gpu/kernel/work_kernel.h"

#include <weir/detail/protocol.h>

/* Reads of host memory take turns, so most blocks look rarely. */
enum { WEIR_FIRST_BLOCKS_POLLS = 256, WEIR_OTHER_BLOCKS_POLLS = 4096 };

/* One block's wait. `helper` lies in its shared memory. */
typedef struct {
    const weir_wait_ctx_t *wait_ctx;
    weir_block_t *helper;
    unsigned period, polls;
    uint32_t detail; /* for the watchdog */
    uint64_t since;
} weir_waiter_t;

WEIR_SHARED_CODE weir_waiter_t weir_waiter(const weir_wait_ctx_t *wait_ctx, weir_block_t *helper,
                                           unsigned block)
{
    weir_waiter_t waiter = {
        wait_ctx, helper, block ? WEIR_OTHER_BLOCKS_POLLS + 16 * block : WEIR_FIRST_BLOCKS_POLLS,
        0,        0,      0};
    return waiter;
}

WEIR_RARE_CODE void weir_wait_progress_others(weir_wait_ctx_t wait_ctx, weir_block_t *helper)
{
    if (weir_is_leader()) {
        memset(&helper->header, 0, sizeof helper->header);
        helper->header.segment = wait_ctx.segment;
        helper->header.dev_segment = wait_ctx.dev_segment;
        helper->header.open_ops = wait_ctx.open_ops;
        helper->header.side_stamp = wait_ctx.side_stamp;
        helper->elected = WEIR_NOBODY;
    }
    weir_block_sync();
    const weir_visit_t visit = {0, 1, true, false};
    weir_progress_others(helper, visit);
}

WEIR_SHARED_CODE void weir_waiter_begin(weir_waiter_t *waiter, uint32_t detail)
{
    waiter->detail = detail;
    waiter->since = 0;
}

/* The whole block calls it after a period of vain polls. */
WEIR_SHARED_CODE bool weir_waiter_sees_abort(weir_waiter_t *waiter)
{
    weir_block_rest();
    uint64_t *aborted = (uint64_t *)WEIR_POINTER_AT(waiter->wait_ctx->aborted);
    if (weir_is_leader() && waiter->detail != WEIR_NOBODY)
        weir_send_heartbeat(aborted, &waiter->since, waiter->detail);
    if (weir_block_sees(aborted, 1))
        return true;
    weir_wait_progress_others(*waiter->wait_ctx, waiter->helper);
    return false;
}

/* Or this after each. */
WEIR_SHARED_CODE bool weir_waiter_gives_up(weir_waiter_t *waiter)
{
    if (++waiter->polls < waiter->period)
        return false;
    waiter->polls = 0;
    return weir_waiter_sees_abort(waiter);
}

WEIR_SHARED_CODE weir_crew_t weir_whole_block(void)
{
    weir_crew_t crew = {weir_thread_index(), weir_thread_count()};
    return crew;
}

#endif
