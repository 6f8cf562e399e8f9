/*
 * A plan's progress callback, which advances its slot channels and its stream wait. Where kernels
 * must not spin, the start kernel clears the stream wait's word, and the CPU sets the word once the
 * wait kernel can finish at once.
 *
 * An idle plan is not polled. Its callback is listed by a call that begins a round, by a kernel's
 * alert, or by a sender on another node that has run out of credit.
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

bool weir_plan_can_finish(weir_stream_wait_t *stream_wait)
{
    weir_plan_t *plan = weir_container_of(stream_wait, weir_plan_t, stream_wait);
    const weir_plan_conn_t *late = plan->conns;
    while (late < plan->conns + plan->conn_count && has_arrived(plan, late))
        late++;
    if (late == plan->conns + plan->conn_count || !weir_comm_is_open(plan->child.comm))
        return true;
    if (!plan->child.is_waiting || late->first_chunk != plan->child.detail)
        weir_child_set_waiting(&plan->child, true, late->first_chunk);
    return false;
}

typedef struct {
    uint64_t moved;  /* by this rank's mover */
    uint64_t passed; /* on by the slot channels */
} rounds_t;

/* The rounds that all connections between nodes have finished. */
static rounds_t count_rounds(const weir_plan_t *plan)
{
    rounds_t rounds = {UINT64_MAX, UINT64_MAX};
    for (const weir_plan_conn_t *conn = plan->conns; conn < plan->conns + plan->conn_count;
         conn++) {
        if (!conn->chan)
            continue;
        const weir_plan_chunk_flags_t *last = &conn->flags[conn->chunks - 1];
        rounds.moved =
            weir_min(rounds.moved, weir_load(conn->sends ? &last->filled : &last->drained));
        rounds.passed = weir_min(rounds.passed, weir_chan_passed(conn->chan) / conn->range_count);
    }
    return rounds;
}

/* A receiver's data may come before its round, and its credit goes back only after it. */
static bool has_round_open(const weir_plan_t *plan)
{
    const rounds_t rounds = count_rounds(plan);
    return weir_min(rounds.moved, rounds.passed) < plan->rounds_wanted;
}

static void update_busy_poll(weir_plan_t *plan)
{
    bool has_data = plan->spans_nodes && weir_comm_is_open(plan->child.comm) &&
                    (plan->is_exported || has_round_open(plan));
    weir_progress_set_busy_poll(&plan->wants_busy_poll,
                                has_data || plan->waits_released < plan->waits_enqueued);
}

/* Blocks drain the chunks in any order, and the credit for each must go back. And a large message
 * is not held up until its receiver begins the round, if a slot is free for it. */
static bool has_credit_to_give(const weir_plan_t *plan, const weir_plan_conn_t *conn)
{
    if (conn->sends || !conn->chan)
        return false;
    uint64_t drained = UINT64_MAX;
    for (unsigned i = 0; i < conn->chunks; i++)
        drained = weir_min(drained, weir_load(&conn->flags[i].drained));
    return drained < plan->rounds_wanted ||
           weir_chan_passed(conn->chan) / conn->range_count <
               weir_min(conn->rounds_asked, drained + WEIR_PLAN_SLOTS);
}

static bool is_kernel_waiting(const weir_plan_t *plan)
{
    return weir_plan_has_request(plan) ||
           (plan->waits_in_stream && weir_stream_wait_holds(&plan->stream_wait));
}

static bool has_work(const weir_plan_t *plan)
{
    if ((plan->spans_nodes && has_round_open(plan)) || is_kernel_waiting(plan) ||
        plan->waits_released < plan->waits_enqueued)
        return true;
    for (size_t i = 0; i < plan->conn_count; i++)
        if (has_credit_to_give(plan, &plan->conns[i]))
            return true;
    return false;
}

/* See proxy/chan.h. A round of many puts needs credit while it runs. */
static bool is_paired(const weir_plan_conn_t *sender)
{
    enum { MOST_RANGES = 4 };
    return sender->chan && sender->opposite && sender->opposite->chan &&
           sender->range_count <= MOST_RANGES && sender->opposite->range_count <= MOST_RANGES;
}

/* A receiver goes idle with credit given for its free slots, unless those take many puts, or it
 * keeps the credit for its next put. */
static void ask_for_credit(const weir_plan_t *plan, weir_plan_conn_t *conn)
{
    if (!conn->sends || (conn->range_count == 1 && !is_paired(conn)) ||
        !weir_chan_lacks_credit(conn->chan))
        return;
    const weir_plan_am_t am = {WEIR_PLAN_AM_NEEDS_CREDIT,
                               .rounds = weir_load(&conn->flags->filled)};
    if (am.rounds > conn->rounds_asked)
        weir_child_send(&plan->child, conn->peer, &am, sizeof am);
    conn->rounds_asked = am.rounds;
}

static bool progress_channels(const weir_plan_t *plan)
{
    bool moved = false;
    for (weir_plan_conn_t *conn = plan->conns; conn < plan->conns + plan->conn_count; conn++) {
        if (!conn->chan)
            continue;
        moved |= weir_chan_progress(conn->chan);
        ask_for_credit(plan, conn);
    }
    return moved;
}

static void start_polling(weir_plan_t *plan)
{
    if (!weir_link_is_listed(&plan->cb.link))
        weir_progress_cb_add_passive(&plan->cb);
}

bool weir_plan_progress(weir_progress_cb_t *cb)
{
    weir_plan_t *plan = weir_container_of(cb, weir_plan_t, cb);
    bool moved = plan->serves_requests && weir_plan_serve_request(plan);
    moved |= progress_channels(plan);
    if (plan->waits_in_stream && weir_stream_wait_progress(&plan->stream_wait)) {
        weir_child_set_waiting(&plan->child, false, 0);
        plan->waits_released++;
        moved = true;
    }
    update_busy_poll(plan);
    if (has_work(plan)) {
        start_polling(plan);
        return moved;
    }
    weir_list_remove(&cb->link);
    /* The mover may have drained its last slot only just now. */
    return progress_channels(plan) || moved;
}

void weir_plan_begin_progress(weir_plan_t *plan)
{
    for (const weir_plan_conn_t *conn = plan->conns; conn < plan->conns + plan->conn_count; conn++)
        if (is_paired(conn))
            weir_chan_pair(conn->chan, conn->opposite->chan);
    plan->cb.poll = weir_plan_progress;
    weir_plan_progress(&plan->cb);
}

/* A graph's launch may be ahead of this round, and not counted yet. Then the alert tells. */
void weir_plan_expect_round(weir_plan_t *plan)
{
    if (plan->spans_nodes)
        plan->rounds_wanted = weir_max(plan->rounds_wanted, count_rounds(plan).moved) + 1;
    if (plan->waits_in_stream)
        plan->waits_enqueued = weir_max(plan->waits_enqueued, plan->waits_released) + 1;
    if (plan->spans_nodes || plan->waits_in_stream)
        start_polling(plan);
    update_busy_poll(plan);
}

void weir_plan_note_round(weir_plan_t *plan, uint64_t round)
{
    if (!plan->spans_nodes)
        return;
    plan->rounds_wanted = weir_max(plan->rounds_wanted, round + 1);
    start_polling(plan);
}

/* Other objects share the alert's word, so most alerts are not for this plan. */
static void answer_alert(weir_alert_t *alert)
{
    weir_plan_t *plan = weir_container_of(alert, weir_plan_t, alert);
    const uint64_t *begun = weir_plan_page(plan)->rounds_begun;
    const uint64_t rounds = weir_max(weir_load(&begun[0]), weir_load(&begun[1]));
    const bool is_new = rounds > plan->rounds_wanted;
    plan->rounds_wanted = weir_max(plan->rounds_wanted, rounds);
    if (is_new || is_kernel_waiting(plan))
        weir_plan_progress(&plan->cb);
}

void weir_plan_add_alert(weir_plan_t *plan)
{
    plan->alert.on_raise = answer_alert;
    weir_alert_add(&plan->alert);
}

static void abort_plan(weir_comm_child_t *child)
{
    weir_plan_t *plan = weir_container_of(child, weir_plan_t, child);
    for (size_t i = 0; i < plan->conn_count; i++)
        if (plan->conns[i].chan)
            weir_chan_stop(plan->conns[i].chan);
}

static bool is_sending(weir_comm_child_t *child)
{
    const weir_plan_t *plan = weir_container_of(child, weir_plan_t, child);
    for (size_t i = 0; i < plan->conn_count; i++)
        if (plan->conns[i].chan && weir_chan_is_sending(plan->conns[i].chan))
            return true;
    return false;
}

static void receive_am(weir_comm_child_t *child, int source, const void *text, size_t bytes)
{
    weir_plan_t *plan = weir_container_of(child, weir_plan_t, child);
    const weir_plan_am_t *am = text;
    (void)bytes;
    if (am->kind == WEIR_PLAN_AM_HELLO) {
        weir_plan_receive_hello(plan, source, am);
        return;
    }
    for (weir_plan_conn_t *conn = plan->conns; conn < plan->conns + plan->conn_count; conn++) {
        if (conn->sends || conn->peer != source || !conn->chan)
            continue;
        conn->rounds_asked = am->rounds;
        weir_chan_ask_for_credit(conn->chan, am->rounds * conn->range_count);
    }
    if (plan->cb.poll) /* or else this rank has yet to leave the agreement, and will look then */
        start_polling(plan);
}

/* `detail` is the index of the awaited chunk, or in the meeting a rank. Then this gives NULL. */
static const weir_plan_conn_t *awaited_conn(weir_comm_child_t *child, uint32_t detail)
{
    const weir_plan_t *plan = weir_container_of(child, weir_plan_t, child);
    if (plan->meeting.neighbours)
        return NULL;
    if (detail >= plan->sends + plan->receives)
        return weir_plan_zcopy_conn(plan, detail - plan->sends - plan->receives);
    const weir_plan_conn_t *conn = plan->conns;
    while (detail >= conn->first_chunk + conn->chunks)
        conn++;
    return conn;
}

static int awaited_rank(weir_comm_child_t *child, uint32_t detail)
{
    if (detail == WEIR_PARTS_DETAIL)
        return child->comm->rank;
    const weir_plan_conn_t *conn = awaited_conn(child, detail);
    return conn ? conn->peer : (int)detail;
}

static void describe(weir_comm_child_t *child, bool by_kernel, uint32_t detail, char *text,
                     size_t capacity)
{
    const weir_plan_t *plan = weir_container_of(child, weir_plan_t, child);
    const weir_plan_conn_t *conn = detail == WEIR_PARTS_DETAIL ? NULL : awaited_conn(child, detail);
    const char *name = plan->name;
    if (plan->is_for_collectives && by_kernel && !conn)
        snprintf(text, capacity, "its other parts to join a collective%s%s (in a kernel)",
                 *name ? " of " : "", name);
    else if (plan->is_for_collectives && by_kernel)
        snprintf(text, capacity, "rank %d to join a collective%s%s (in a kernel)", conn->peer,
                 *name ? " of " : "", name);
    else if (conn)
        snprintf(text, capacity, "rank %d to %s %s%s (%s)", conn->peer,
                 conn->sends ? "await" : "start", *name ? "the plan " : "a plan", name,
                 by_kernel ? "in a kernel" : "on the CPU");
    else
        snprintf(text, capacity, "rank %u to create or destroy a plan or a window", detail);
}

const weir_child_ops_t weir_plan_ops = {.abort = abort_plan,
                                        .receive_am = receive_am,
                                        .is_sending = is_sending,
                                        .describe = describe,
                                        .awaited_rank = awaited_rank};
