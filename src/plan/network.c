/* A plan's connections between nodes. Each is an endless slot channel over the plan's own slots. */
#include "base/sizes.h"
#include "gpu/kernel/block.h"
#include "plan/plan.h"
#include "proxy/gpudirect.h"

#include <stdlib.h>
#include <weir/detail/chunks.h>

/* Both sides cut their messages alike, so they get the same ranges. */
static void merge_chunks(weir_plan_conn_t *conn)
{
    weir_chunk_range_t *range = NULL;
    unsigned chunk = 0;
    uint64_t start = 0;
    for (size_t i = 0; i < conn->shape_count; start += weir_shape_slot_bytes(&conn->shapes[i++])) {
        const weir_shape_t *shape = &conn->shapes[i];
        if (weir_shape_is_counted(shape)) {
            const uint64_t header_bytes = weir_shape_header_bytes(shape);
            conn->ranges[conn->range_count++] =
                (weir_chunk_range_t){.first_chunk = chunk,
                                     .chunks = weir_shape_count_chunks(shape),
                                     .offset = start,
                                     .bytes = header_bytes + shape->bytes,
                                     .header_bytes = header_bytes,
                                     .element_bytes = shape->element_bytes};
            chunk += weir_shape_count_chunks(shape);
            range = NULL;
            continue;
        }
        for (uint64_t at = 0; at < shape->bytes; chunk++) {
            if (!range || range->bytes >= WEIR_PLAN_RANGE_BYTES) {
                range = &conn->ranges[conn->range_count++];
                *range = (weir_chunk_range_t){.first_chunk = chunk,
                                              .offset = start + at,
                                              .source = conn->sources ? conn->sources[i] : NULL,
                                              .source_offset = at};
            }
            if (range->offset < start) /* it spans two buffers */
                range->source = NULL;
            at += weir_shape_chunk_bytes(shape, at);
            range->chunks++;
            range->bytes = start + at - range->offset;
        }
    }
}

/* Of a range whose slot is filled. With a bad count, only the header travels. */
static uint64_t bytes_to_put(const weir_chunk_range_t *range, const char *slot)
{
    const uint64_t count = weir_load((const uint64_t *)(const void *)slot);
    const uint64_t capacity = (range->bytes - range->header_bytes) / range->element_bytes;
    return range->header_bytes + (count <= capacity ? count * range->element_bytes : 0);
}

/* No later round begins until a run's has been read, so its count cannot have moved on. */
static bool is_of_run(const weir_plan_conn_t *conn, unsigned chunk, uint64_t round)
{
    return conn->sources &&
           weir_load_acquire(&weir_plan_run_flags(conn)[chunk].filled) == round + 1;
}

/* Each of the slot channel's chunks is a range. Their numbers run on across rounds. */
static weir_chan_chunk_t locate(const void *owner, uint64_t number)
{
    const weir_plan_conn_t *conn = owner;
    const weir_chunk_range_t *range = &conn->ranges[number % conn->range_count];
    const uint64_t slot = number / conn->range_count % WEIR_PLAN_SLOTS;
    const uint64_t offset = slot * conn->bytes + range->offset;
    if (range->source && is_of_run(conn, range->first_chunk, number / conn->range_count))
        return (weir_chan_chunk_t){range->source_offset, offset, range->bytes, range->source};
    const bool is_counted = conn->sends && range->header_bytes;
    return (weir_chan_chunk_t){
        offset, offset, is_counted ? bytes_to_put(range, conn->slots + offset) : range->bytes,
        NULL};
}

/* The slot channel drains the slots to send, and fills them to receive. */
static bool is_ready(const void *owner, uint64_t number)
{
    const weir_plan_conn_t *conn = owner;
    const weir_chunk_range_t *range = &conn->ranges[number % conn->range_count];
    const weir_plan_chunk_flags_t *flags =
        conn->sources ? weir_plan_started_flags(conn) : conn->flags;
    const uint64_t round = number / conn->range_count;
    for (unsigned i = range->first_chunk + range->chunks; i-- > range->first_chunk;)
        if (!weir_plan_chunk_allows(&flags[i], !conn->sends, round) && !is_of_run(conn, i, round))
            return false;
    return true;
}

static void pass(void *owner, uint64_t number)
{
    const weir_plan_conn_t *conn = owner;
    const weir_chunk_range_t *range = &conn->ranges[number % conn->range_count];
    for (unsigned i = 0; i < range->chunks; i++) {
        weir_plan_chunk_flags_t *flags = &conn->flags[range->first_chunk + i];
        weir_store(conn->sends ? &flags->drained : &flags->filled, number / conn->range_count + 1);
    }
    if (range == &conn->ranges[conn->range_count - 1] &&
        is_of_run(conn, range->first_chunk, number / conn->range_count)) {
        uint64_t *runs_read = &weir_plan_read_flags(conn)->filled;
        weir_store(runs_read, weir_load(runs_read) + 1);
    }
}

weir_status_t weir_plan_open_net_slots(weir_plan_t *plan, uint64_t bytes)
{
    weir_peer_group_t *group = weir_comm_peer(plan->child.comm, 0)->group;
    if (!weir_gpudirect_works(plan->gpu, group) || !bytes)
        return WEIR_OK;
    WEIR_TRY(weir_gpu_area_create(bytes, &plan->queue, &plan->net_slots));
    plan->net_slots_region =
        weir_gpudirect_register(plan->gpu, group, plan->net_slots.address, bytes);
    return WEIR_OK;
}

weir_status_t weir_plan_open_channel(weir_plan_t *plan, weir_plan_conn_t *conn)
{
    static const weir_chan_ops_t ops = {locate, is_ready, pass};
    weir_placement_t *placement = &conn->placement;
    if (!conn->chunks || conn->has_doorbell)
        return WEIR_OK;
    conn->ranges = calloc(conn->chunks, sizeof *conn->ranges);
    if (!conn->ranges)
        return weir_fail_memory("a plan");
    merge_chunks(conn);
    conn->flags = (weir_plan_chunk_flags_t *)(void *)(plan->host.at + placement->flags);
    conn->slots = placement->slots_on_gpu ? NULL : plan->host.at + placement->slots;
    weir_gpu_region_t *gpu_region = placement->slots_on_gpu ? plan->net_slots_region : NULL;
    const weir_chan_config_t config = {
        .peer = weir_plan_peer(plan, conn),
        .ops = &ops,
        .owner = conn,
        .plan_name = plan->name,
        .base = (gpu_region ? gpu_region->net.base : plan->host.at) + placement->slots,
        .bytes = WEIR_PLAN_SLOTS * conn->bytes,
        .gpu_region = gpu_region,
        .chunks = WEIR_CHAN_ENDLESS,
        .slots = WEIR_PLAN_SLOTS * conn->range_count,
        .confirmed_round = conn->is_read_in_place ? conn->range_count : 0};
    plan->spans_nodes = true;
    weir_progress_lock();
    const weir_status_t status =
        conn->sends ? weir_chan_open_sender(&config, &placement->address, &conn->chan)
                    : weir_chan_open_receiver(&config, false, &placement->address, &conn->chan);
    weir_progress_unlock();
    return status;
}

typedef struct {
    const weir_plan_t *plan;
    uint64_t deadline; /* 0 until an abort */
} closing_t;

/* Without an abort every peer is closing its slot channels too. */
static bool are_channels_idle(void *arg)
{
    closing_t *closing = arg;
    const weir_plan_t *plan = closing->plan;
    bool are_idle = true;
    for (const weir_plan_conn_t *conn = plan->conns; conn < plan->conns + plan->conn_count;
         conn++) {
        if (!conn->chan)
            continue;
        weir_chan_stop(conn->chan);
        weir_chan_progress(conn->chan);
        are_idle &= weir_chan_is_idle(conn->chan);
    }
    if (!closing->deadline && !weir_comm_is_open(plan->child.comm))
        closing->deadline = weir_now() + weir_abort_grace(0);
    return are_idle || (closing->deadline && weir_now() > closing->deadline);
}

/* No channel may wind down in the background on the user's memory. */
static bool close_channel(const weir_plan_conn_t *conn)
{
    if (!conn->sources)
        return weir_chan_close(conn->chan);
    const bool has_let_go = weir_chan_abandon(conn->chan);
    for (size_t i = 0; i < conn->shape_count; i++)
        if (conn->sources[i])
            conn->sources[i]->is_given_up = !has_let_go;
    return has_let_go;
}

bool weir_plan_close_channels(weir_plan_t *plan)
{
    bool is_free = true;
    weir_progress_lock();
    weir_progress_wait(are_channels_idle, &(closing_t){plan, 0});
    for (weir_plan_conn_t *conn = plan->conns; conn < plan->conns + plan->conn_count; conn++) {
        if (conn->chan)
            is_free &= close_channel(conn);
        conn->chan = NULL;
        free(conn->ranges);
    }
    weir_progress_unlock();
    if (is_free && weir_gpu_region_destroy(plan->net_slots_region))
        weir_gpu_area_close(&plan->net_slots);
    return is_free;
}
