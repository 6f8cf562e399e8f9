/*
 * What the CPU does for a plan in the background. Besides the relays there is the gate: where
 * kernels must not spin, the start closes it, the stream waits at it, and the CPU opens it once the
 * wait's kernel can finish at once.
 */
#include "base/sizes.h"
#include "gpu/kernel/block.h"
#include "plan/plan.h"

#include <stdio.h>
#include <weir/detail/chunks.h>

static bool has_arrived(const weir_plan_t *plan, const weir_plan_conn_t *conn)
{
    if (conn->sends || conn->placement.flags_on_gpu)
        return true;
    const weir_plan_chunk_flags_t *flags = (const void *)(plan->host.at + conn->placement.flags);
    for (unsigned i = conn->chunks; i-- > 0;)
        if (!weir_plan_chunk_allows(&flags[i], false, weir_load(&flags[i].drained)))
            return false;
    return true;
}

static bool tend_gate(weir_plan_t *plan)
{
    uint64_t *gate = &weir_plan_page(plan)->gate;
    if (weir_load(gate))
        return false;
    const weir_plan_conn_t *late = plan->conns;
    while (late < plan->conns + plan->conn_count && has_arrived(plan, late))
        late++;
    const bool waits = late < plan->conns + plan->conn_count &&
                       weir_comm_is_open(plan->child.comm) &&
                       !weir_internal_stream_is_stuck(plan->gpu);
    if (waits != plan->child.is_waiting || (waits && late->first_chunk != plan->child.detail))
        weir_child_set_waiting(&plan->child, waits, waits ? late->first_chunk : 0);
    if (waits)
        return false;
    weir_store(gate, 1);
    plan->gates_opened++;
    return true;
}

static uint64_t rounds_relayed(const weir_plan_t *plan)
{
    uint64_t rounds = UINT64_MAX;
    for (size_t i = 0; plan->has_relays && i < plan->conn_count; i++)
        if (plan->conns[i].relay)
            rounds = weir_min(rounds, weir_relay_rounds(plan->conns[i].relay));
    return rounds;
}

static void update_busy_poll(weir_plan_t *plan)
{
    bool relays = plan->has_relays && weir_comm_is_open(plan->child.comm) &&
                  (plan->is_exported || rounds_relayed(plan) < plan->rounds_wanted);
    weir_progress_set_busy_poll(&plan->wants_busy_poll,
                                relays || plan->gates_opened < plan->gates_wanted);
}

bool weir_plan_progress(weir_progress_cb_t *cb)
{
    weir_plan_t *plan = weir_container_of(cb, weir_plan_t, cb);
    bool moved = false;
    for (size_t i = 0; i < plan->conn_count; i++)
        if (plan->conns[i].relay)
            moved |= weir_relay_advance(plan->conns[i].relay);
    if (plan->is_gated)
        moved |= tend_gate(plan);
    update_busy_poll(plan);
    return moved;
}

/* Graphs may have made rounds that were never counted. */
void weir_plan_expect_round(weir_plan_t *plan, bool uses_gate)
{
    if (plan->has_relays)
        plan->rounds_wanted = weir_max(plan->rounds_wanted, rounds_relayed(plan)) + 1;
    if (uses_gate)
        plan->gates_wanted = weir_max(plan->gates_wanted, plan->gates_opened) + 1;
    update_busy_poll(plan);
}

static void abort_plan(weir_comm_child_t *child)
{
    weir_plan_t *plan = weir_container_of(child, weir_plan_t, child);
    weir_store(&weir_plan_page(plan)->aborted, 1);
    for (size_t i = 0; i < plan->conn_count; i++)
        if (plan->conns[i].relay)
            weir_relay_stop(plan->conns[i].relay);
}

static bool is_sending(weir_comm_child_t *child)
{
    const weir_plan_t *plan = weir_container_of(child, weir_plan_t, child);
    for (size_t i = 0; i < plan->conn_count; i++)
        if (plan->conns[i].relay && weir_relay_is_sending(plan->conns[i].relay))
            return true;
    return false;
}

/* The detail is a piece. */
static void describe(weir_comm_child_t *child, bool by_kernel, uint32_t detail, char *text,
                     size_t room)
{
    const weir_plan_conn_t *conn = weir_container_of(child, weir_plan_t, child)->conns;
    while (detail >= conn->first_chunk + conn->chunks)
        conn++;
    snprintf(text, room, "rank %d to %s a plan (%s)", conn->peer, conn->sends ? "await" : "start",
             by_kernel ? "in a kernel" : "on the CPU");
}

const weir_child_ops_t weir_plan_ops = {
    .abort = abort_plan, .is_sending = is_sending, .describe = describe};
