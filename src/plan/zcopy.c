/*
 * Zero-copy sends between nodes: with GPUDirect RDMA, weir_plan_run has the adapter read registered
 * send buffers in place. The stream then waits for the network, which a start must not do, so a
 * start packs them as ever.
 *
 * The kernel is the same, but a run gets a second table of chunks. Those that are read in place are
 * empty, and only raise their flags. Behind all others, each such connection has one more empty
 * chunk to receive, which the CPU fills once the adapter has read the round.
 */
#include "plan/plan.h"
#include "proxy/gpudirect.h"

#include <stdlib.h>

/* Its registration is the user's consent. The plan makes its own, as a graph may outlast that. */
static weir_gpu_region_t *register_source(const weir_plan_t *plan, const weir_shape_t *shape)
{
    weir_comm_t *comm = plan->child.comm;
    if (shape->dimensions || shape->bytes < WEIR_PLAN_RANGE_BYTES)
        return NULL;
    weir_progress_lock();
    const bool is_registered =
        weir_gpu_region_around(&comm->paired->gpu_regions, shape->memory.id,
                               (const char *)(uintptr_t)shape->buffer, shape->bytes);
    weir_progress_unlock();
    return is_registered ? weir_gpudirect_register(plan->gpu, weir_comm_peer(comm, 0)->group,
                                                   shape->buffer, shape->bytes)
                         : NULL;
}

weir_status_t weir_plan_register_sources(weir_plan_t *plan)
{
    if (!plan->spins || plan->may_overlap || plan->has_integers || plan->has_doorbell)
        return WEIR_OK;
    for (weir_plan_conn_t *conn = plan->conns; conn < plan->conns + plan->conn_count; conn++) {
        if (!conn->sends || !weir_plan_conn_suits_adapter(plan, conn))
            continue;
        weir_gpu_region_t **sources = calloc(conn->shape_count, sizeof(weir_gpu_region_t *));
        if (!sources)
            return weir_fail_memory("a plan");
        bool has_any = false;
        for (size_t i = 0; i < conn->shape_count; i++) {
            sources[i] = register_source(plan, &conn->shapes[i]);
            has_any |= sources[i] != NULL;
        }
        plan->zcopy_conns += has_any;
        conn->is_read_in_place = has_any;
        if (has_any)
            conn->sources = sources;
        else
            free(sources);
    }
    return WEIR_OK;
}

weir_status_t weir_plan_deregister_sources(const weir_plan_t *plan)
{
    weir_error_t held = {0};
    for (weir_plan_conn_t *conn = plan->conns; conn < plan->conns + plan->conn_count; conn++) {
        for (size_t i = 0; conn->sources && i < conn->shape_count; i++)
            weir_error_keep(&held,
                            weir_comm_deregister_from_adapter(plan->child.comm, conn->sources[i]));
        free(conn->sources);
    }
    return weir_error_raise(&held);
}

static uint64_t address_of(const weir_plan_t *plan, const weir_plan_chunk_flags_t *flags)
{
    return plan->host.address + (uint64_t)((const char *)flags - plan->host.at);
}

/* The kernel stores each count twice, and the second copy tells the CPU which table it has. */
static void describe_conn(weir_plan_t *plan, const weir_plan_conn_t *conn, weir_plan_chunk_t *table,
                          weir_plan_chunk_t *end)
{
    for (const weir_chunk_range_t *range = conn->ranges; range < conn->ranges + conn->range_count;
         range++)
        for (unsigned i = range->first_chunk; i < range->first_chunk + range->chunks; i++) {
            weir_plan_chunk_t *chunk = &table[conn->first_chunk + i];
            plan->chunks[conn->first_chunk + i].peers_flags =
                address_of(plan, weir_plan_started_flags(conn) + i);
            chunk->peers_flags = address_of(plan, weir_plan_run_flags(conn) + i);
            chunk->units = range->source ? 0 : chunk->units;
        }
    *end = table[conn->first_chunk];
    end->sends = false;
    end->units = 0;
    end->flags = end->peers_flags = address_of(plan, weir_plan_read_flags(conn));
}

weir_status_t weir_plan_describe_zcopy(weir_plan_t *plan)
{
    if (!plan->zcopy_conns)
        return WEIR_OK;
    const size_t chunks = plan->sends + plan->receives;
    const size_t bytes = (chunks + plan->zcopy_conns) * sizeof *plan->chunks;
    weir_plan_chunk_t *table = malloc(bytes);
    if (!table)
        return weir_fail_memory("a plan");
    memcpy(table, plan->chunks, chunks * sizeof *table);
    weir_plan_chunk_t *end = table + chunks;
    for (const weir_plan_conn_t *conn = plan->conns; conn < plan->conns + plan->conn_count; conn++)
        if (conn->sources)
            describe_conn(plan, conn, table, end++);
    const weir_status_t status =
        plan->gpu->device->ops->upload(&plan->queue, plan->zcopy_chunks, table, bytes);
    free(table);
    return status;
}

const weir_plan_conn_t *weir_plan_zcopy_conn(const weir_plan_t *plan, unsigned index)
{
    const weir_plan_conn_t *conn = plan->conns;
    while (!conn->sources || index-- > 0)
        conn++;
    return conn;
}
