/*
 * The spin loop of Weir's own kernels. It also advances the GPU's open operations now and then,
 * since the awaited rank may be waiting for one of those.
 */
#ifndef WEIR_GPU_KERNEL_SPIN_H
#define WEIR_GPU_KERNEL_SPIN_H

#include "gpu/kernel/work_kernel.h"

#include <weir/detail/protocol.h>

/* One block's wait. */
typedef struct {
    weir_spin_t spin;
    const weir_wait_ctx_t *ctx;
    weir_block_t *others; /* shared memory to advance open operations in, or NULL */
    unsigned checks, checks_per_progress;
} weir_waiter_t;

WEIR_SHARED_CODE weir_crew_t weir_whole_block(void)
{
    weir_crew_t crew = {weir_thread_index(), weir_thread_count()};
    return crew;
}

WEIR_SHARED_CODE weir_waiter_t weir_waiter(const weir_wait_ctx_t *ctx, weir_block_t *others)
{
    weir_waiter_t waiter = {{&ctx->spin, WEIR_ABORT_POLLS, 0, 0, 0}, ctx, others, 0, 1};
    return waiter;
}

WEIR_RARE_CODE void weir_waiter_progress_others(uint64_t segment, uint64_t dev_segment,
                                                uint64_t open_ops, uint32_t side_stamp,
                                                weir_block_t *others)
{
    if (weir_is_leader()) {
        memset(&others->header, 0, sizeof others->header);
        others->header.segment = segment;
        others->header.dev_segment = dev_segment;
        others->header.open_ops = open_ops;
        others->header.side_stamp = side_stamp;
        others->elected = WEIR_NOBODY;
    }
    weir_block_sync();
    const weir_visit_t visit = {0, 1, true, false, false, false};
    weir_progress_others(others, visit);
}

WEIR_SHARED_CODE void weir_waiter_begin(weir_waiter_t *waiter, uint32_t detail)
{
    waiter->spin.detail = detail;
    waiter->spin.since = 0;
}

/* The whole block calls this after a period of failed polls. */
WEIR_SHARED_CODE bool weir_waiter_must_stop(weir_waiter_t *waiter)
{
    const weir_wait_ctx_t *ctx = waiter->ctx;
    weir_block_rest();
    if (weir_spin_must_stop(&waiter->spin, weir_whole_block()))
        return true;
    if (waiter->others && ++waiter->checks % waiter->checks_per_progress == 0)
        weir_waiter_progress_others(ctx->segment, ctx->dev_segment, ctx->open_ops, ctx->side_stamp,
                                    waiter->others);
    return false;
}

/* The whole block calls this after each failed poll. */
WEIR_SHARED_CODE bool weir_waiter_gives_up(weir_waiter_t *waiter)
{
    return weir_spin_is_due(&waiter->spin) && weir_waiter_must_stop(waiter);
}

#endif
