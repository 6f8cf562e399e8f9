/*
 * A plan's connections whose kernels post the puts: see <weir/detail/doorbell_chunks.h>. Their area
 * has a word for flushes, each pair's doorbell, and then the flags and the slots.
 */
#include "gpu/kernel/protocol.h"
#include "gpu/module.h"
#include "plan/plan.h"

#include <stdlib.h>

enum { MOVER = 0, FLUSH = 2 };
static weir_function_t functions[] = {{.name = "weir_run_doorbell_plan"},
                                      {.name = "weir_run_doorbell_plan_many"},
                                      {.name = "weir_run_doorbell_flush"}};
WEIR_MODULE(functions)

const weir_function_t *const weir_plan_doorbell_mover = &functions[MOVER];

enum { ALIGNMENT = 128, DOORBELLS_AT = ALIGNMENT };

/* A note's offsets, which are 0 for a connection that keeps the proxy. */
enum { SENDERS_FLAGS, RECEIVERS_FLAGS, RECEIVERS_SLOTS };

static int compare_pairs(const void *left, const void *right)
{
    return ((const weir_doorbell_pair_t *)left)->rank - ((const weir_doorbell_pair_t *)right)->rank;
}

static bool is_paired(const weir_plan_t *plan, const weir_plan_conn_t *conn)
{
    return conn->peers_shape_count && weir_doorbell_may_reach(plan->child.comm, conn->peer);
}

static weir_status_t list_pairs(weir_plan_t *plan)
{
    weir_doorbell_pair_t *pairs = plan->doorbells.pairs =
        calloc(plan->conn_count + 1, sizeof *pairs);
    if (!pairs)
        return weir_comm_give_up(plan->child.comm, weir_fail_memory("a plan"));
    size_t count = 0;
    for (const weir_plan_conn_t *conn = plan->conns; conn < plan->conns + plan->conn_count; conn++)
        if (is_paired(plan, conn))
            pairs[count++].rank = conn->peer;
    qsort(pairs, count, sizeof *pairs, compare_pairs);
    for (size_t i = 0; i < count; i++)
        if (i + 1 == count || pairs[i].rank != pairs[i + 1].rank)
            pairs[plan->doorbells.count++] = pairs[i];
    return WEIR_OK;
}

/* A count lies apart from its chunks, and would need a put of its own. */
static bool suits_doorbell(const weir_plan_t *plan, const weir_plan_conn_t *conn)
{
    return is_paired(plan, conn) && conn->chunks && !conn->has_counts;
}

static weir_status_t create_area(weir_plan_t *plan)
{
    const uint64_t start =
        DOORBELLS_AT + weir_round_up(plan->doorbells.count * sizeof(weir_doorbell_t), ALIGNMENT);
    uint64_t used = start;
    for (weir_plan_conn_t *conn = plan->conns; conn < plan->conns + plan->conn_count; conn++) {
        if (!suits_doorbell(plan, conn))
            continue;
        uint64_t *offsets = weir_doorbells_pair(&plan->doorbells, conn->peer)->note.offsets;
        offsets[conn->sends ? SENDERS_FLAGS : RECEIVERS_FLAGS] = conn->placement.flags = used;
        used += weir_round_up(conn->chunks * sizeof(weir_plan_chunk_flags_t), ALIGNMENT);
        conn->placement.slots = used;
        if (!conn->sends)
            offsets[RECEIVERS_SLOTS] = used;
        used += weir_round_up(WEIR_PLAN_SLOTS * conn->bytes, ALIGNMENT);
    }
    if (used == start)
        return WEIR_OK;
    WEIR_TRY(weir_gpu_area_create(used, &plan->queue, &plan->doorbell_area));
    plan->doorbells.net = (weir_net_doorbell_t){.device = plan->gpu->device,
                                                .memory = {{plan->doorbell_area.address, used}}};
    return WEIR_OK;
}

static uint64_t peers_flags_of(const weir_doorbell_pair_t *pair, const weir_plan_conn_t *conn)
{
    return pair->peers_note.offsets[conn->sends ? RECEIVERS_FLAGS : SENDERS_FLAGS];
}

/* A stream wait needs flags that the CPU can read. */
weir_status_t weir_plan_open_doorbells(weir_plan_t *plan, weir_error_t *error)
{
    if (!weir_settings.doorbell || plan->keeps_proxy)
        return WEIR_OK;
    WEIR_TRY(list_pairs(plan));
    if (weir_plan_may_succeed(plan, error) && plan->spins)
        weir_error_keep(error, create_area(plan));
    WEIR_TRY(weir_doorbells_open(&plan->doorbells, plan->child.comm));
    for (weir_plan_conn_t *conn = plan->conns; conn < plan->conns + plan->conn_count; conn++) {
        conn->has_doorbell =
            suits_doorbell(plan, conn) &&
            peers_flags_of(weir_doorbells_pair(&plan->doorbells, conn->peer), conn);
        conn->placement.slots_on_gpu = conn->placement.flags_on_gpu = conn->has_doorbell;
        plan->has_doorbell |= conn->has_doorbell;
    }
    if (!plan->doorbells.connected)
        weir_gpu_area_close(&plan->doorbell_area);
    return WEIR_OK;
}

static weir_status_t describe_conn(weir_plan_t *plan, const weir_plan_conn_t *conn)
{
    const weir_doorbell_pair_t *pair = weir_doorbells_pair(&plan->doorbells, conn->peer);
    const uint64_t area = plan->doorbell_area.address;
    const uint64_t doorbell =
        area + DOORBELLS_AT + (uint64_t)(pair - plan->doorbells.pairs) * sizeof pair->doorbell;
    const size_t bytes = conn->chunks * sizeof(weir_plan_chunk_flags_t);
    weir_plan_chunk_flags_t *flags = aligned_alloc(sizeof *flags, bytes);
    if (!flags)
        return weir_fail_memory("a plan");
    memset(flags, 0, bytes);
    for (unsigned i = 0; i < conn->chunks; i++) {
        weir_plan_chunk_t *chunk = &plan->chunks[conn->first_chunk + i];
        chunk->has_doorbell = true;
        chunk->same_gpu = pair->doorbell.has_one_domain; /* only this GPU reads what it stores */
        flags[i].doorbell = doorbell;
        flags[i].peers_slot =
            pair->peers_note.offsets[RECEIVERS_SLOTS] + chunk->slot - area - conn->placement.slots;
        flags[i].peers_count = peers_flags_of(pair, conn) + i * sizeof *flags +
                               (conn->sends ? offsetof(weir_plan_chunk_flags_t, filled)
                                            : offsetof(weir_plan_chunk_flags_t, drained));
    }
    const weir_device_ops_t *ops = plan->gpu->device->ops;
    const weir_status_t status =
        ops->upload(&plan->queue, area + conn->placement.flags, flags, bytes);
    free(flags);
    WEIR_TRY(status);
    return ops->upload(&plan->queue, doorbell, &pair->doorbell, sizeof pair->doorbell);
}

weir_status_t weir_plan_describe_doorbells(weir_plan_t *plan)
{
    for (const weir_plan_conn_t *conn = plan->conns; conn < plan->conns + plan->conn_count; conn++)
        if (conn->has_doorbell)
            WEIR_TRY(describe_conn(plan, conn));
    return WEIR_OK;
}

weir_status_t weir_plan_flush_doorbells(weir_plan_t *plan)
{
    if (!plan->has_doorbell || !weir_comm_is_open(plan->child.comm) ||
        weir_queue_is_lost(&plan->queue))
        return WEIR_OK;
    const weir_plan_flush_launch_t launch = {plan->spin, plan->doorbell_area.address + DOORBELLS_AT,
                                             plan->host.address +
                                                 offsetof(weir_plan_page_t, lost_pair),
                                             (uint32_t)plan->doorbells.count};
    WEIR_TRY(plan->queue.ops->launch(&plan->queue,
                                     &(weir_kernel_t){&functions[FLUSH], 1, WEIR_WARP_THREADS,
                                                      &launch, sizeof launch, WEIR_NEXT_NONE}));
    WEIR_TRY(plan->queue.ops->sync(&plan->queue));
    const uint64_t lost = weir_plan_page(plan)->lost_pair;
    return lost ? weir_doorbell_fail(plan->doorbells.pairs[lost - 1].rank) : WEIR_OK;
}

/* Memory that a peer may yet write to is never used again. */
void weir_plan_close_doorbells(weir_plan_t *plan)
{
    if (weir_doorbells_close(&plan->doorbells, plan->child.comm))
        weir_gpu_area_close(&plan->doorbell_area);
}
