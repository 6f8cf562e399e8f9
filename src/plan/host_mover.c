/* A plan on host memory, whose chunks a CPU moves. */
#include "plan/combine_kernel.h"
#include "plan/plan.h"

static weir_plan_shifts_t shifts_of(const weir_plan_call_t *call)
{
    return (weir_plan_shifts_t){call->binding.shifts, call->binding.count};
}

bool weir_plan_try_on_cpu(const weir_plan_call_t *call, unsigned index)
{
    const weir_plan_note_t *note = &call->plan->notes[index];
    weir_plan_chunk_t chunk = call->plan->chunks[index];
    chunk.buffer += weir_plan_distance(shifts_of(call), note->buffer);
    return weir_plan_chunk_try_varying(&chunk, note, (weir_crew_t){0, 1},
                                       weir_load(weir_plan_chunk_count(&chunk)), 0);
}

void weir_plan_combine_on_cpu(const weir_plan_call_t *call)
{
    const weir_plan_combining_launch_t *combining = &call->plan->combining.launch;
    const weir_plan_target_t *targets = WEIR_POINTER_AT(combining->targets);
    for (unsigned i = 0; i < combining->target_count; i++) {
        const weir_plan_chunk_t *chunk = &targets[i].chunk;
        char *buffer =
            WEIR_POINTER_AT(chunk->buffer + weir_plan_distance(shifts_of(call), targets[i].buffer));
        const char *source = WEIR_POINTER_AT(targets[i].source);
        const uint32_t units = weir_target_units(&targets[i]);
        for (uint32_t unit = 0; unit < units; unit += chunk->counts[0]) {
            char *run = buffer + weir_plan_chunk_offset(chunk, unit);
            weir_combine(run, run, source + (size_t)unit * combining->unit_bytes,
                         weir_min(chunk->counts[0], units - unit) * combining->unit_bytes,
                         combining->type, combining->op);
        }
    }
}

typedef struct {
    const weir_plan_t *plan;
    const weir_plan_chunk_t *chunk;
} awaited_t;

static bool is_ready(void *arg)
{
    const awaited_t *awaited = arg;
    const weir_plan_chunk_t *chunk = awaited->chunk;
    return weir_plan_chunk_allows(weir_plan_chunk_flags(chunk), chunk->sends,
                                  weir_load(weir_plan_chunk_count(chunk))) ||
           weir_comm_is_aborted(awaited->plan->child.comm);
}

/* Returns false after an abort. */
static bool move(const weir_plan_call_t *call, unsigned first, unsigned count)
{
    weir_plan_t *plan = call->plan;
    if (!count)
        return true;
    const uint64_t round = weir_load(weir_plan_chunk_count(&plan->chunks[first]));
    for (unsigned index = first; index < first + count; index++) {
        while (!weir_plan_try_on_cpu(call, index)) {
            if (weir_comm_is_aborted(plan->child.comm))
                return false;
            weir_progress_lock();
            weir_plan_note_round(plan, round);
            weir_child_set_waiting(&plan->child, true, index);
            weir_progress_wait_without_cuda(is_ready, &(awaited_t){plan, &plan->chunks[index]});
            weir_child_set_waiting(&plan->child, false, 0);
            weir_progress_unlock();
        }
    }
    if (plan->spans_nodes) {
        weir_progress_lock();
        weir_plan_note_round(plan, round);
        weir_plan_progress(&plan->cb);
        weir_progress_unlock();
    }
    return true;
}

void weir_plan_perform_on_cpu(const weir_plan_call_t *call)
{
    const weir_plan_t *plan = call->plan;
    if (call->phases & WEIR_PLAN_START)
        move(call, 0, plan->sends);
    if ((call->phases & WEIR_PLAN_WAIT) && move(call, plan->sends, plan->receives))
        weir_plan_combine_on_cpu(call);
}
