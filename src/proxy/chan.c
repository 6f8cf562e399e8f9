/* Each chunk is one MPI message, and as many are in flight as the order has lanes. */
#include "proxy/op.h"

#include "base/sizes.h"
#include "gpu/kernel/protocol.h"

#include <stdlib.h>

struct weir_network_leg {
    weir_progress_cb_t cb; /* only for a refusal, which no request drives */
    weir_network_plan_t plan;
    weir_side_t ring_end; /* it drains the ring to send, and fills it to receive */
    uint64_t chunks, issued, retired;
    bool is_abandoned, was_cut_short;
    MPI_Request requests[WEIR_MOST_NETWORK_SLOTS];
};

weir_status_t weir_network_leg_create(const weir_network_plan_t *plan, weir_network_leg_t **leg)
{
    *leg = calloc(1, sizeof **leg);
    if (!*leg)
        return weir_fail_memory("a transfer");
    (*leg)->plan = *plan;
    (*leg)->ring_end = (weir_side_t){.owner_segment = (uintptr_t)weir_own_process()->segment,
                                     .sends = !plan->sends};
    (*leg)->chunks = weir_max(weir_divide_up(plan->desc.bytes, weir_chunk_size(&plan->desc)), 1);
    return WEIR_OK;
}

static bool issue_chunk(weir_network_leg_t *leg)
{
    const weir_network_plan_t *plan = &leg->plan;
    const weir_xfer_desc_t *desc = &plan->desc;
    unsigned slot = (unsigned)(leg->issued % desc->slots);
    uint64_t round = leg->issued / desc->slots;
    if (leg->issued == leg->chunks || leg->issued - leg->retired == desc->slots)
        return false;
    if (plan->uses_ring && !leg->is_abandoned &&
        !weir_ring_allows(&leg->ring_end, desc, round, weir_ring_poll(&leg->ring_end, desc, slot)))
        return false;

    int bytes = plan->sends && leg->is_abandoned ? 0 : (int)weir_chunk_bytes(desc, slot, round);
    void *data = !bytes            ? NULL
                 : plan->uses_ring ? weir_ring_slot(&leg->ring_end, desc, slot)
                                   : (char *)plan->buffer + weir_chunk_offset(desc, slot, round);
    MPI_Comm mpi = plan->peer->group->bulk;
    MPI_Request *request = &leg->requests[slot];
    int result = plan->sends
                     ? PMPI_Isend(data, bytes, MPI_BYTE, plan->peer->rank, plan->tag, mpi, request)
                     : PMPI_Irecv(data, bytes, MPI_BYTE, plan->peer->rank, plan->tag, mpi, request);
    weir_progress_check(weir_check_mpi(plan->sends ? "MPI_Isend" : "MPI_Irecv", result));
    leg->issued += result == MPI_SUCCESS;
    return result == MPI_SUCCESS;
}

static bool retire_chunk(weir_network_leg_t *leg)
{
    const weir_xfer_desc_t *desc = &leg->plan.desc;
    unsigned slot = (unsigned)(leg->retired % desc->slots);
    uint64_t round = leg->retired / desc->slots;
    if (leg->retired == leg->issued)
        return false;
    MPI_Status status;
    int done = 0;
    int result = PMPI_Test(&leg->requests[slot], &done, &status);
    weir_progress_check(weir_check_mpi("MPI_Test", result));
    leg->was_cut_short |= result != MPI_SUCCESS;
    if (!done)
        return false;
    if (!leg->plan.sends) {
        int bytes = 0;
        PMPI_Get_count(&status, MPI_BYTE, &bytes);
        leg->was_cut_short |= (uint64_t)bytes != weir_chunk_bytes(desc, slot, round);
    }
    if (leg->plan.uses_ring && !leg->is_abandoned && !leg->was_cut_short)
        weir_ring_pass(&leg->ring_end, desc, slot, round);
    leg->retired++;
    return true;
}

bool weir_network_leg_advance(weir_network_leg_t *leg)
{
    if (leg->plan.device)
        weir_progress_check(leg->plan.device->ops->bind_thread(leg->plan.device));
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
        MPI_Request *request = &leg->requests[chunk % leg->plan.desc.slots];
        if (!leg->plan.sends)
            PMPI_Cancel(request);
        PMPI_Request_free(request);
    }
    weir_list_remove(&leg->cb.link);
    free(leg);
}

static bool poll_refusal(weir_progress_cb_t *cb)
{
    weir_network_leg_t *leg = weir_container_of(cb, weir_network_leg_t, cb);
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
    leg->cb.poll = poll_refusal;
    weir_progress_cb_add(&leg->cb);
}
