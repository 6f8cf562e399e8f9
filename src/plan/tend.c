/*
 * What the CPU does for a plan in the background. Besides the relays there is the gate: where
 * kernels must not spin, the start closes it, the stream waits at it, and the CPU opens it once the
 * wait's kernel can finish at once.
 */
#include "base/sizes.h"
#include "engine/block.h"
#include "plan/plan.h"

#include <stdio.h>
#include <weir/detail/pieces.h>

static bool has_arrived(const weir_plan_t *plan, const weir_plan_link_t *link)
{
    if (link->sends || link->placement.flags_on_gpu)
        return true;
    const weir_piece_flags_t *flags = (const void *)(plan->host.at + link->placement.flags);
    for (unsigned i = link->pieces; i-- > 0;)
        if (!weir_piece_allows(&flags[i], false, weir_load(&flags[i].drained)))
            return false;
    return true;
}

static bool tend_gate(weir_plan_t *plan)
{
    uint64_t *gate = &weir_plan_page(plan)->gate;
    if (weir_load(gate))
        return false;
    const weir_plan_link_t *late = plan->links;
    while (late < plan->links + plan->link_count && has_arrived(plan, late))
        late++;
    const bool waits = late < plan->links + plan->link_count &&
                       weir_comm_is_open(plan->attachment.comm) && !weir_pump_is_stuck(plan->gpu);
    if (waits != plan->attachment.is_waiting ||
        (waits && late->first_piece != plan->attachment.detail))
        weir_attachment_set_waiting(&plan->attachment, waits, waits ? late->first_piece : 0);
    if (waits)
        return false;
    weir_store(gate, 1);
    plan->gates_opened++;
    return true;
}

static uint64_t rounds_relayed(const weir_plan_t *plan)
{
    uint64_t rounds = UINT64_MAX;
    for (size_t i = 0; plan->has_relays && i < plan->link_count; i++)
        if (plan->links[i].relay)
            rounds = weir_min(rounds, weir_relay_rounds(plan->links[i].relay));
    return rounds;
}

static void update_urgency(weir_plan_t *plan)
{
    bool relays = plan->has_relays && weir_comm_is_open(plan->attachment.comm) &&
                  (plan->is_exported || rounds_relayed(plan) < plan->rounds_wanted);
    weir_engine_set_urgent(&plan->is_urgent, relays || plan->gates_opened < plan->gates_wanted);
}

bool weir_plan_tend(weir_task_t *task)
{
    weir_plan_t *plan = weir_container_of(task, weir_plan_t, task);
    bool moved = false;
    for (size_t i = 0; i < plan->link_count; i++)
        if (plan->links[i].relay)
            moved |= weir_relay_advance(plan->links[i].relay);
    if (plan->is_gated)
        moved |= tend_gate(plan);
    update_urgency(plan);
    return moved;
}

/* Graphs may have made rounds that were never counted. */
void weir_plan_expect_round(weir_plan_t *plan, bool uses_gate)
{
    if (plan->has_relays)
        plan->rounds_wanted = weir_max(plan->rounds_wanted, rounds_relayed(plan)) + 1;
    if (uses_gate)
        plan->gates_wanted = weir_max(plan->gates_wanted, plan->gates_opened) + 1;
    update_urgency(plan);
}

static void abort_plan(weir_attachment_t *attachment)
{
    weir_plan_t *plan = weir_container_of(attachment, weir_plan_t, attachment);
    weir_store(&weir_plan_page(plan)->aborted, 1);
    for (size_t i = 0; i < plan->link_count; i++)
        if (plan->links[i].relay)
            weir_relay_stop(plan->links[i].relay);
}

static bool is_sending(weir_attachment_t *attachment)
{
    const weir_plan_t *plan = weir_container_of(attachment, weir_plan_t, attachment);
    for (size_t i = 0; i < plan->link_count; i++)
        if (plan->links[i].relay && weir_relay_is_sending(plan->links[i].relay))
            return true;
    return false;
}

/* The detail is a piece. */
static void describe(weir_attachment_t *attachment, bool by_kernel, uint32_t detail, char *text,
                     size_t room)
{
    const weir_plan_link_t *link = weir_container_of(attachment, weir_plan_t, attachment)->links;
    while (detail >= link->first_piece + link->pieces)
        link++;
    snprintf(text, room, "rank %d to %s a plan (%s)", link->peer, link->sends ? "await" : "start",
             by_kernel ? "in a kernel" : "on the CPU");
}

const weir_attachment_ops_t weir_plan_ops = {
    .abort = abort_plan, .is_sending = is_sending, .describe = describe};
