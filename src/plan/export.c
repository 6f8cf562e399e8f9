/* The handles through which users' kernels run a plan. */
#include "base/arguments.h"
#include "plan/plan.h"

#include <stdlib.h>

static const char function[] = "weir_plan_for_device";

weir_device_plan_t weir_plan_open_to_kernels(weir_plan_t *plan, bool may_fault)
{
    weir_progress_lock();
    if (plan->spans_nodes)
        weir_plan_add_alert(plan);
    if (may_fault && !plan->fault_alert.word)
        weir_plan_watch_for_faults(plan);
    const weir_device_plan_t device = {plan->device.address, weir_plan_alert(plan), plan->spin,
                                       plan->sends, .receives = plan->receives};
    plan->is_exported = true;
    plan->is_started = false;
    weir_plan_progress(&plan->cb);
    weir_progress_unlock();
    return device;
}

static weir_device_plan_t open_with_timers(weir_plan_t *plan, bool may_fault)
{
    static const char *const functions[] = {"weir_device_plan_start", "weir_device_plan_wait"};
    weir_device_plan_t device = weir_plan_open_to_kernels(plan, may_fault);
    for (int i = 0; i < 2 && plan->gpu && weir_profile_clock(); i++) {
        weir_timed_call_t call = weir_timed_kernel_call(&plan->child, plan->name, plan->gpu);
        device.timers[i] =
            weir_timed_call_export(&call, weir_plan_sample(functions[i], plan, i == 0, &call));
    }
    return device;
}

static weir_status_t check(const weir_plan_t *plan, int layout, const void *device)
{
    WEIR_TRY(weir_check_export(function, plan, "plan", layout, device));
    WEIR_TRY(weir_check_not_finalized(function));
    WEIR_TRY(weir_plan_check_ordinary(function, plan));
    if (!plan->gpu && plan->sends + plan->receives)
        return weir_fail(WEIR_ERR_UNSUPPORTED, "%s: the plan has no buffer in GPU memory",
                         function);
    if (plan->binding.count)
        return weir_fail(WEIR_ERR_UNSUPPORTED,
                         "%s: the plan is bound to other buffers; make the handle before that, and "
                         "bind it in the kernel",
                         function);
    return WEIR_OK;
}

static weir_status_t check_no_doorbell(const weir_plan_t *plan)
{
    if (!plan->has_doorbell)
        return WEIR_OK;
    return weir_fail(WEIR_ERR_UNSUPPORTED,
                     "%s: the plan's kernels post its puts, so it needs a weir_doorbell_plan_t of "
                     "<weir/doorbell.cuh>, or else WEIR_DOORBELL=0",
                     function);
}

weir_status_t weir_plan_export(weir_plan_t *plan, int layout, weir_device_plan_t *device)
{
    WEIR_TRY(check(plan, layout, device));
    WEIR_TRY(check_no_doorbell(plan));
    if (plan->is_reverse || plan->has_integers)
        return weir_fail(WEIR_ERR_UNSUPPORTED,
                         "%s: a plan that is reversed, or has a device_count or device_indices, "
                         "needs a weir_device_varying_plan_t",
                         function);
    *device = open_with_timers(plan, false);
    return WEIR_OK;
}

static weir_status_t upload_state(weir_plan_t *plan)
{
    const size_t bytes =
        sizeof(weir_varying_state_t) + plan->buffer_count * sizeof(weir_plan_origin_t);
    weir_varying_state_t *state = calloc(1, bytes);
    if (!state)
        return weir_fail_memory("a plan");
    state->combining = plan->combining.launch;
    weir_plan_origin_t *origin = (weir_plan_origin_t *)(state + 1);
    for (const weir_plan_buffer_t *buffer = plan->buffers;
         buffer < plan->buffers + plan->buffer_count; buffer++)
        *origin++ = (weir_plan_origin_t){
            buffer->low - (uint64_t)buffer->lead, (uint32_t)buffer->argument,
            plan->is_reverse && !buffer->sends ? state->combining.unit_bytes : 1};
    weir_status_t status = weir_gpu_area_create(bytes, &plan->queue, &plan->for_kernels);
    if (status == WEIR_OK)
        status =
            plan->gpu->device->ops->upload(&plan->queue, plan->for_kernels.address, state, bytes);
    if (status != WEIR_OK)
        weir_gpu_area_close(&plan->for_kernels);
    free(state);
    return status;
}

static weir_status_t open_varying(weir_plan_t *plan, weir_device_varying_plan_t *device)
{
    if (plan->gpu && !plan->for_kernels.address)
        WEIR_TRY(upload_state(plan));
    *device = (weir_device_varying_plan_t){
        .plan = open_with_timers(plan, plan->gpu),
        .notes = plan->gpu_notes,
        .state = plan->for_kernels.address,
        .fault = plan->gpu ? weir_plan_fault_address(plan) : 0,
        .argument_count = (uint32_t)plan->argument_count,
        .buffer_count = (uint32_t)plan->buffer_count,
        .combined_bytes = plan->combining.units ? plan->combining.launch.unit_bytes : 0};
    return WEIR_OK;
}

weir_status_t weir_plan_export_varying(weir_plan_t *plan, int layout,
                                       weir_device_varying_plan_t *device)
{
    WEIR_TRY(check(plan, layout, device));
    WEIR_TRY(check_no_doorbell(plan));
    return open_varying(plan, device);
}

weir_status_t weir_plan_export_doorbell(weir_plan_t *plan, int layout, int post_version,
                                        weir_doorbell_plan_t *device)
{
    WEIR_TRY(check(plan, layout, device));
    WEIR_TRY(weir_doorbells_check_kernels(function, &plan->doorbells, post_version));
    return open_varying(plan, &device->varying);
}
