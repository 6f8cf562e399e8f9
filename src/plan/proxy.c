/*
 * A plan on host memory in the body of a conditional graph node, which can hold no host function. A
 * kernel names the call in a pinned word, raises the alert, and waits. Whichever
 * thread polls moves the chunks, and clears the word.
 */
#include "base/sizes.h"
#include "gpu/kernel/block.h"
#include "plan/plan.h"

#include <weir/detail/chunks.h>

#define MOST_BYTES_A_POLL WEIR_MIB /* the copies hold the progress lock */

weir_status_t weir_plan_open_requests(weir_plan_t *plan, const weir_gpu_t *gpu, uint64_t *address)
{
    if (!plan->request.at) {
        WEIR_TRY(weir_host_area_create(sizeof(uint64_t), gpu->device, &plan->request));
        weir_host_area_seal(&plan->request);
    }
    weir_progress_lock();
    plan->serves_requests = true;
    weir_plan_add_alert(plan);
    weir_progress_unlock();
    return weir_mem_pin(gpu->device, plan->request.at, plan->request.key.bytes, address);
}

bool weir_plan_has_request(const weir_plan_t *plan)
{
    return plan->serves_requests && weir_load((const uint64_t *)(const void *)plan->request.at);
}

bool weir_plan_serve_request(weir_plan_t *plan)
{
    uint64_t *request = (uint64_t *)(void *)plan->request.at;
    const weir_plan_call_t *call = WEIR_POINTER_AT(weir_load_acquire(request));
    if (!call || !weir_comm_is_open(plan->child.comm))
        return false;
    const unsigned phases = call->phases;
    const unsigned first = phases & WEIR_PLAN_START ? 0 : plan->sends;
    const unsigned end = plan->sends + (phases & WEIR_PLAN_WAIT ? plan->receives : 0);
    uint64_t bytes = 0;
    for (; first + plan->chunks_served < end && bytes < MOST_BYTES_A_POLL; plan->chunks_served++) {
        const weir_plan_chunk_t *chunk = &plan->chunks[first + plan->chunks_served];
        const uint64_t round = weir_load(weir_plan_chunk_count(chunk));
        weir_plan_note_round(plan, round);
        if (!weir_plan_try_on_cpu(call, first + plan->chunks_served))
            break;
        bytes += (uint64_t)chunk->units * chunk->unit_bytes;
    }
    const bool is_over = first + plan->chunks_served == end;
    if (bytes || is_over || !plan->child.is_waiting)
        weir_child_set_waiting(&plan->child, !is_over, first + plan->chunks_served);
    if (is_over) {
        if (phases & WEIR_PLAN_WAIT)
            weir_plan_combine_on_cpu(call);
        plan->chunks_served = 0;
        weir_store(request, 0);
    }
    return bytes || is_over;
}
