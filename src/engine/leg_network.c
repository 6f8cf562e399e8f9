/* Each chunk is one MPI message, and as many are in flight as the order has lanes. */
#include "engine/leg.h"

#include "base/sizes.h"
#include "engine/protocol.h"

#include <stdlib.h>

struct weir_network_leg {
    weir_task_t task; /* only for a refusal, which no request drives */
    weir_network_plan_t plan;
    weir_end_t ring_end; /* it drains the ring to send, and fills it to receive */
    uint64_t chunks, issued, retired;
    bool is_abandoned, was_cut_short;
    MPI_Request requests[WEIR_MOST_NETWORK_LANES];
};

weir_status_t weir_network_leg_create(const weir_network_plan_t *plan, weir_network_leg_t **leg)
{
    *leg = calloc(1, sizeof **leg);
    if (!*leg)
        return weir_fail_memory("a transfer");
    (*leg)->plan = *plan;
    (*leg)->ring_end =
        (weir_end_t){.home_segment = (uintptr_t)weir_own_process()->segment, .sends = !plan->sends};
    (*leg)->chunks = weir_max(weir_divide_up(plan->order.bytes, weir_chunk_size(&plan->order)), 1);
    return WEIR_OK;
}

static bool issue_chunk(weir_network_leg_t *leg)
{
    const weir_network_plan_t *plan = &leg->plan;
    const weir_order_t *order = &plan->order;
    unsigned lane = (unsigned)(leg->issued % order->lanes);
    uint64_t round = leg->issued / order->lanes;
    if (leg->issued == leg->chunks || leg->issued - leg->retired == order->lanes)
        return false;
    if (plan->uses_ring && !leg->is_abandoned &&
        !weir_ring_allows(&leg->ring_end, order, round,
                          weir_ring_poll(&leg->ring_end, order, lane)))
        return false;

    int bytes = plan->sends && leg->is_abandoned ? 0 : (int)weir_chunk_bytes(order, lane, round);
    void *data = !bytes            ? NULL
                 : plan->uses_ring ? weir_ring_slot(&leg->ring_end, order, lane)
                                   : (char *)plan->buffer + weir_chunk_offset(order, lane, round);
    MPI_Comm mpi = plan->peer->channel->bulk;
    MPI_Request *request = &leg->requests[lane];
    int result = plan->sends
                     ? PMPI_Isend(data, bytes, MPI_BYTE, plan->peer->rank, plan->tag, mpi, request)
                     : PMPI_Irecv(data, bytes, MPI_BYTE, plan->peer->rank, plan->tag, mpi, request);
    weir_engine_check(weir_check_mpi(plan->sends ? "MPI_Isend" : "MPI_Irecv", result));
    leg->issued += result == MPI_SUCCESS;
    return result == MPI_SUCCESS;
}

static bool retire_chunk(weir_network_leg_t *leg)
{
    const weir_order_t *order = &leg->plan.order;
    unsigned lane = (unsigned)(leg->retired % order->lanes);
    uint64_t round = leg->retired / order->lanes;
    if (leg->retired == leg->issued)
        return false;
    MPI_Status status;
    int done = 0;
    int result = PMPI_Test(&leg->requests[lane], &done, &status);
    weir_engine_check(weir_check_mpi("MPI_Test", result));
    leg->was_cut_short |= result != MPI_SUCCESS;
    if (!done)
        return false;
    if (!leg->plan.sends) {
        int bytes = 0;
        PMPI_Get_count(&status, MPI_BYTE, &bytes);
        leg->was_cut_short |= (uint64_t)bytes != weir_chunk_bytes(order, lane, round);
    }
    if (leg->plan.uses_ring && !leg->is_abandoned && !leg->was_cut_short)
        weir_ring_pass(&leg->ring_end, order, lane, round);
    leg->retired++;
    return true;
}

bool weir_network_leg_advance(weir_network_leg_t *leg)
{
    if (leg->plan.device)
        weir_engine_check(leg->plan.device->ops->bind_thread(leg->plan.device));
    bool moved = false;
    while (issue_chunk(leg))
        moved = true;
    while (retire_chunk(leg))
        moved = true;
    return moved;
}

/* A leg that was cut short waits for word of the sender's abort. */
bool weir_network_leg_is_finished(const weir_network_leg_t *leg)
{
    return leg->retired == leg->chunks && (leg->is_abandoned || !leg->was_cut_short);
}

void weir_network_leg_abandon(weir_network_leg_t *leg)
{
    leg->is_abandoned = true;
}

void weir_network_leg_destroy(weir_network_leg_t *leg)
{
    for (uint64_t chunk = leg->retired; chunk < leg->issued; chunk++) {
        MPI_Request *request = &leg->requests[chunk % leg->plan.order.lanes];
        if (!leg->plan.sends)
            PMPI_Cancel(request);
        PMPI_Request_free(request);
    }
    weir_list_remove(&leg->task.link);
    free(leg);
}

static bool poll_refusal(weir_task_t *task)
{
    weir_network_leg_t *leg = weir_container_of(task, weir_network_leg_t, task);
    bool moved = weir_network_leg_advance(leg);
    if (weir_network_leg_is_finished(leg))
        weir_network_leg_destroy(leg);
    return moved;
}

void weir_network_leg_refuse(const weir_network_plan_t *plan)
{
    weir_network_leg_t *leg = NULL;
    if (weir_network_leg_create(plan, &leg) != WEIR_OK)
        return; /* the receiver gives up by itself, a little later */
    leg->is_abandoned = true;
    leg->task.poll = poll_refusal;
    weir_task_activate(&leg->task);
}
