/* A plan's mover has met a bad count or index, or a user's kernel has made a bad call. */
#include "base/arithmetic.h"
#include "gpu/kernel/block.h"
#include "plan/plan.h"

#include <inttypes.h>
#include <stdio.h>

typedef struct {
    char at[160];
} text_t;

static text_t describe_call(uint64_t signature)
{
    const weir_op_t op = (uint8_t)signature;
    const weir_type_t type = (uint8_t)(signature >> 8);
    const char *type_name = weir_type_bytes(type) ? weir_type_name(type) : "?";
    text_t text = {"weir_device_barrier"};
    if (signature == WEIR_SIGNATURE_DOT)
        text = (text_t){"weir_device_dot"};
    else if ((int)op == WEIR_SIGNATURE_DOT)
        snprintf(text.at, sizeof text.at, "weir_device_dot of %" PRIu64 " WEIR_%s", signature >> 16,
                 type_name);
    else if (signature != WEIR_SIGNATURE_BARRIER)
        snprintf(text.at, sizeof text.at,
                 "weir_device_allreduce of %" PRIu64 " WEIR_%s with WEIR_%s", signature >> 16,
                 type_name, op <= WEIR_MAXLOC ? weir_op_name(op) : "?");
    return text;
}

static weir_status_t fail_collective(const weir_plan_t *plan, const weir_plan_fault_t *fault)
{
    const int rank = plan->child.comm->rank;
    if (fault->kind == WEIR_FAULT_ARGUMENTS)
        return weir_fail(WEIR_ERR_ARGUMENT, "a kernel on rank %d calls %s, but kernels %s", rank,
                         describe_call(fault->value).at,
                         (uint8_t)fault->value == WEIR_SIGNATURE_DOT
                             ? "take at most 2^28 WEIR_F32 or WEIR_F64 for each part, and no NULL x"
                             : "cannot reduce that type with that op");
    return weir_fail(WEIR_ERR_ARGUMENT,
                     "rank %d has called %s, but the kernel on rank %d makes another call",
                     plan->conns[fault->position].peer, describe_call(fault->value).at, rank);
}

static weir_status_t fail_binding(const weir_plan_t *plan, const weir_plan_fault_t *fault,
                                  const char *name)
{
    if (fault->kind == WEIR_FAULT_BUFFER_COUNT)
        return weir_fail(
            WEIR_ERR_ARGUMENT, "a kernel binds %s to %" PRIu64 " buffers, but it has %zu %s", name,
            fault->value, plan->argument_count, plan->is_halo ? "fields" : "transfers");
    return weir_fail(WEIR_ERR_ARGUMENT, "a kernel binds %s, but buffers[%" PRIu64 "] is %s", name,
                     fault->position, fault->value ? "not aligned to the plan's type" : "NULL");
}

static weir_status_t fail_transfer(const weir_plan_t *plan, const weir_plan_fault_t *fault,
                                   const char *name)
{
    const bool is_index = fault->kind == WEIR_FAULT_INDEX;
    const weir_shape_t *shape = plan->shapes;
    while (shape->position != fault->position)
        shape++;
    const uint64_t room = is_index ? shape->high - shape->low : shape->bytes;
    return weir_fail(
        WEIR_ERR_ARGUMENT, "transfers[%zu] of %s has %s of %" PRId64 ", but %s %" PRIu64,
        shape->position, name, is_index ? "an index" : "a count", (int64_t)fault->value,
        is_index ? "its buffer has a length of" : "a capacity of", room / shape->element_bytes);
}

void weir_plan_check_for_fault(weir_plan_t *plan)
{
    const weir_plan_fault_t *fault = &weir_plan_page(plan)->fault;
    weir_comm_t *comm = plan->child.comm;
    if (!weir_load_acquire(&fault->is_written) || !weir_comm_is_open(comm))
        return;
    text_t name;
    snprintf(name.at, sizeof name.at, "%s%s on rank %d", *plan->name ? "the plan " : "a plan",
             plan->name, comm->rank);
    if (fault->kind >= WEIR_FAULT_ARGUMENTS)
        weir_comm_fail(comm, fail_collective(plan, fault));
    else
        weir_comm_fail(comm, (fault->kind >= WEIR_FAULT_BUFFER_COUNT
                                  ? fail_binding
                                  : fail_transfer)(plan, fault, name.at));
}

static void on_raise(weir_alert_t *alert)
{
    weir_plan_check_for_fault(weir_container_of(alert, weir_plan_t, fault_alert));
}

void weir_plan_watch_for_faults(weir_plan_t *plan)
{
    weir_alert_t *alert = &plan->fault_alert;
    alert->on_raise = on_raise;
    weir_alert_add(alert);
    weir_plan_page(plan)->fault.alert =
        plan->gpu ? weir_gpu_address(plan->gpu, alert->word) : (uintptr_t)alert->word;
}
