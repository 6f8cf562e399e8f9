/*
 * How large a plan's chunks are. A block moves its chunks one after another, and each costs it a
 * fence and a round trip to memory. So where a rank sends more chunks than it has blocks, larger
 * ones are faster. The sender chooses, and tells the receiver in its labels.
 */
#include "plan/plan.h"

enum {
    STEP_BYTES = 8 << 10,
    MOST_LEAST_CHUNK = 128 << 10,
    CHUNK_COST_BYTES = 16 << 10, /* what a block could copy in that time */
};

/* LL words need no fence. Between nodes, small chunks let the network start early. */
static void set_least_chunk(const weir_plan_t *plan, uint32_t bytes)
{
    for (const weir_plan_conn_t *conn = plan->conns; conn < plan->conns + plan->conn_count; conn++)
        if (conn->sends && conn->payload > WEIR_PLAN_MOST_BYTES_AS_LL &&
            weir_peer_is_local(weir_plan_peer(plan, conn)))
            for (size_t i = 0; i < conn->shape_count; i++)
                conn->shapes[i].least_chunk = weir_shape_is_counted(&conn->shapes[i]) ? 0 : bytes;
}

/* The time of the busiest block, in bytes. */
static uint64_t estimate_sending(const weir_plan_t *plan)
{
    uint64_t chunks = 0;
    uint64_t largest = 0;
    for (const weir_plan_conn_t *conn = plan->conns; conn < plan->conns + plan->conn_count; conn++)
        for (size_t i = 0; conn->sends && i < conn->shape_count; i++) {
            chunks += weir_shape_count_chunks(&conn->shapes[i]);
            largest = weir_max(largest, weir_shape_chunk_bytes(&conn->shapes[i], 0));
        }
    return weir_divide_up(chunks, plan->most_blocks) * (CHUNK_COST_BYTES + largest);
}

void weir_plan_choose_chunks(const weir_plan_t *plan)
{
    uint32_t best = 0;
    uint64_t shortest = UINT64_MAX;
    for (uint32_t bytes = STEP_BYTES; plan->gpu && bytes <= MOST_LEAST_CHUNK; bytes += STEP_BYTES) {
        set_least_chunk(plan, bytes);
        const uint64_t time = estimate_sending(plan);
        best = time < shortest ? bytes : best;
        shortest = weir_min(time, shortest);
    }
    set_least_chunk(plan, best);
}

void weir_plan_count_chunks(weir_plan_t *plan)
{
    for (weir_plan_conn_t *conn = plan->conns; conn < plan->conns + plan->conn_count; conn++) {
        conn->first_chunk = plan->sends + plan->receives;
        for (size_t i = 0; i < conn->shape_count; i++)
            conn->chunks += weir_shape_count_chunks(&conn->shapes[i]);
        *(conn->sends ? &plan->sends : &plan->receives) += conn->chunks;
    }
}
