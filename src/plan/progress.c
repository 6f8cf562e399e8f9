/*
 * A plan's progress callback, which advances its slot channels and its stream wait. Where kernels
 * must not spin, the start kernel clears the stream wait's word, and the CPU sets the word once the
 * wait kernel can finish at once.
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

bool weir_plan_progress(weir_progress_cb_t *cb)
{
    weir_plan_t *plan = weir_container_of(cb, weir_plan_t, cb);
    bool moved = plan->serves_requests && weir_plan_serve_request(plan);
    for (size_t i = 0; i < plan->conn_count; i++)
        if (plan->conns[i].chan)
            moved |= weir_chan_progress(plan->conns[i].chan);
    if (plan->waits_in_stream && weir_stream_wait_progress(&plan->stream_wait)) {
        weir_child_set_waiting(&plan->child, false, 0);
        plan->waits_released++;
        moved = true;
    }
    update_busy_poll(plan);
    return moved;
}

/* Graph replays may have run rounds that were never counted. */
void weir_plan_expect_round(weir_plan_t *plan)
{
    if (plan->spans_nodes)
        plan->rounds_wanted = weir_max(plan->rounds_wanted, count_rounds(plan).moved) + 1;
    if (plan->waits_in_stream)
        plan->waits_enqueued = weir_max(plan->waits_enqueued, plan->waits_released) + 1;
    update_busy_poll(plan);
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
    (void)bytes;
    weir_plan_receive_greeting(weir_container_of(child, weir_plan_t, child), source, text);
}

/* `detail` is the index of the awaited chunk, or in the meeting a rank. Then this gives NULL. */
static const weir_plan_conn_t *awaited_conn(weir_comm_child_t *child, uint32_t detail)
{
    const weir_plan_t *plan = weir_container_of(child, weir_plan_t, child);
    if (plan->meeting.neighbours)
        return NULL;
    const weir_plan_conn_t *conn = plan->conns;
    while (detail >= conn->first_chunk + conn->chunks)
        conn++;
    return conn;
}

static int awaited_rank(weir_comm_child_t *child, uint32_t detail)
{
    const weir_plan_conn_t *conn = awaited_conn(child, detail);
    return conn ? conn->peer : (int)detail;
}

static void describe(weir_comm_child_t *child, bool by_kernel, uint32_t detail, char *text,
                     size_t capacity)
{
    const weir_plan_conn_t *conn = awaited_conn(child, detail);
    if (conn)
        snprintf(text, capacity, "rank %d to %s a plan (%s)", conn->peer,
                 conn->sends ? "await" : "start", by_kernel ? "in a kernel" : "on the CPU");
    else
        snprintf(text, capacity, "rank %u to create or destroy a plan or a window", detail);
}

const weir_child_ops_t weir_plan_ops = {.abort = abort_plan,
                                        .receive_am = receive_am,
                                        .is_sending = is_sending,
                                        .describe = describe,
                                        .awaited_rank = awaited_rank};
