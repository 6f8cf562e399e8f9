/*
 * How the kernels of plans, windows and collectives wait. Now and then they look for an abort, and
 * advance the GPU's open messages, which the awaited rank may be waiting for in turn.
 */
#ifndef WEIR_ENGINE_VIGIL_H
#define WEIR_ENGINE_VIGIL_H

#include "engine/executor.h"

#include <weir/detail/protocol.h>

/* Reads of host memory take turns, so most blocks look rarely. */
enum { WEIR_FIRST_BLOCKS_POLLS = 256, WEIR_OTHER_BLOCKS_POLLS = 4096 };

/* One block's wait. `helper` lies in its shared memory. */
typedef struct {
    const weir_lookout_t *lookout;
    weir_block_t *helper;
    unsigned period, polls;
    uint32_t detail; /* for the watchdog */
    uint64_t since;
} weir_watch_t;

WEIR_SHARED_CODE weir_watch_t weir_watch(const weir_lookout_t *lookout, weir_block_t *helper,
                                         unsigned block)
{
    weir_watch_t watch = {
        lookout, helper, block ? WEIR_OTHER_BLOCKS_POLLS + 16 * block : WEIR_FIRST_BLOCKS_POLLS,
        0,       0,      0};
    return watch;
}

WEIR_RARE_CODE void weir_advance_open_jobs(weir_lookout_t lookout, weir_block_t *helper)
{
    if (weir_is_leader()) {
        memset(&helper->header, 0, sizeof helper->header);
        helper->header.segment = lookout.segment;
        helper->header.arena = lookout.arena;
        helper->header.open_jobs = lookout.open_jobs;
        helper->header.end_stamp = lookout.end_stamp;
        helper->elected = WEIR_NOBODY;
    }
    weir_block_sync();
    const weir_visit_t visit = {0, 1, true, false};
    weir_sweep(helper, visit);
}

WEIR_SHARED_CODE void weir_watch_begin(weir_watch_t *watch, uint32_t detail)
{
    watch->detail = detail;
    watch->since = 0;
}

/* The whole block calls it after a period of vain polls. */
WEIR_SHARED_CODE bool weir_watch_sees_abort(weir_watch_t *watch)
{
    weir_block_rest();
    uint64_t *aborted = (uint64_t *)WEIR_POINTER_AT(watch->lookout->aborted);
    if (weir_is_leader() && watch->detail != WEIR_NOBODY)
        weir_leave_pulse(aborted, &watch->since, watch->detail);
    if (weir_block_sees(aborted, 1))
        return true;
    weir_advance_open_jobs(*watch->lookout, watch->helper);
    return false;
}

/* Or this after each. */
WEIR_SHARED_CODE bool weir_watch_gives_up(weir_watch_t *watch)
{
    if (++watch->polls < watch->period)
        return false;
    watch->polls = 0;
    return weir_watch_sees_abort(watch);
}

WEIR_SHARED_CODE weir_crew_t weir_whole_block(void)
{
    weir_crew_t crew = {weir_thread_index(), weir_thread_count()};
    return crew;
}

#endif
