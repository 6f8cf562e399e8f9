/* A plan's mover has met a count or an index that its transfer has no room for. */
#include "gpu/kernel/block.h"
#include "plan/plan.h"

#include <inttypes.h>

void weir_plan_check_for_fault(weir_plan_t *plan)
{
    const weir_plan_fault_t *fault = &weir_plan_page(plan)->fault;
    weir_comm_t *comm = plan->child.comm;
    if (!weir_load_acquire(&fault->is_written) || !weir_comm_is_open(comm))
        return;
    const weir_shape_t *shape = plan->shapes;
    while (shape->position != fault->position)
        shape++;
    const uint64_t room = fault->is_index ? shape->high - shape->low : shape->bytes;
    weir_comm_fail(
        comm, weir_fail(WEIR_ERR_ARGUMENT,
                        "transfers[%zu] of %s%s on rank %d has %s of %" PRId64 ", but %s %" PRIu64,
                        shape->position, *plan->name ? "the plan " : "a plan", plan->name,
                        comm->rank, fault->is_index ? "an index" : "a count", (int64_t)fault->value,
                        fault->is_index ? "its buffer has a length of" : "a capacity of",
                        room / shape->element_bytes));
}

static void on_ring(weir_doorbell_t *doorbell)
{
    weir_plan_check_for_fault(weir_container_of(doorbell, weir_plan_t, fault_doorbell));
}

void weir_plan_watch_for_faults(weir_plan_t *plan)
{
    weir_doorbell_t *doorbell = &plan->fault_doorbell;
    doorbell->on_ring = on_ring;
    weir_doorbell_add(doorbell);
    weir_plan_page(plan)->fault.doorbell =
        plan->gpu ? weir_gpu_address(plan->gpu, doorbell->word) : (uintptr_t)doorbell->word;
}
