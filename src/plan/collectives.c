/* The plan on which users' kernels run collectives: see <weir/detail/device_collectives.cuh>. */
#include "base/arguments.h"
#include "plan/plan.h"
#include "plan/tree.h"

#include <stdlib.h>

static const char function[] = "weir_collectives_for_device";

typedef struct {
    weir_tree_step_t steps[WEIR_MOST_STEPS];
    unsigned step_count;
    weir_transfer_t transfers[WEIR_MOST_STEPS * 2 * WEIR_STEP_PEERS];
    size_t transfer_count;
    weir_gpu_area_t area;
    weir_collectives_state_t state;
} draft_t;

static weir_status_t find_steps(const weir_comm_t *comm, draft_t *draft)
{
    weir_tree_rank_t *ranks = calloc((size_t)comm->size, sizeof *ranks);
    if (!ranks)
        return weir_fail_memory("a plan");
    for (int rank = 0; rank < comm->size; rank++)
        ranks[rank] = (weir_tree_rank_t){weir_comm_peer(comm, rank)->node, rank};
    draft->step_count = weir_tree_steps(ranks, (size_t)comm->size, comm->rank, draft->steps);
    free(ranks);
    return WEIR_OK;
}

/* The program's stream may be busy, so this takes a queue of its own. */
static weir_status_t allocate_state(weir_device_t *device, weir_gpu_area_t *area)
{
    weir_queue_t queue;
    WEIR_TRY(device->ops->create_queue(device, &queue));
    const weir_status_t status =
        weir_gpu_area_create(sizeof(weir_collectives_state_t), &queue, area);
    queue.ops->destroy(&queue);
    return status;
}

/* All sends are of the total, and each receive has a buffer of its own. */
static void add_transfers(draft_t *draft, const weir_tree_step_t *step, weir_direction_t direction)
{
    weir_collectives_state_t *state = (void *)(uintptr_t)draft->area.address;
    for (unsigned i = 0; i < step->count; i++) {
        weir_transfer_t *transfer = &draft->transfers[draft->transfer_count++];
        transfer->size = sizeof *transfer;
        transfer->direction = direction;
        transfer->peer = step->peers[i];
        transfer->buf = direction == WEIR_SEND ? state->total : state->received[i];
        transfer->element_bytes = sizeof state->total;
    }
}

static weir_status_t prepare(const weir_comm_t *comm, weir_stream_t *stream, draft_t *draft)
{
    WEIR_TRY(weir_stream_check_cuda(function, stream, &stream));
    WEIR_TRY(find_steps(comm, draft));
    WEIR_TRY(allocate_state(stream->gpu->device, &draft->area));
    for (unsigned i = 0; i < draft->step_count; i++) {
        if (draft->steps[i].sends)
            add_transfers(draft, &draft->steps[i], WEIR_SEND);
        if (draft->steps[i].receives)
            add_transfers(draft, &draft->steps[i], WEIR_RECV);
    }
    return WEIR_OK;
}

/* Each connection has one chunk. */
static weir_step_chunk_t chunk_of(const weir_plan_t *plan, bool sends, int peer)
{
    uint32_t index = 0;
    while (plan->conns[index].sends != sends || plan->conns[index].peer != peer)
        index++;
    return (weir_step_chunk_t){plan->chunks[index], index};
}

static void describe_step(const weir_plan_t *plan, const weir_tree_step_t *given,
                          weir_collective_step_t *step)
{
    step->sends = given->sends ? given->count : 0;
    step->receives = given->receives ? given->count : 0;
    step->inputs = step->receives + (given->own_place != UINT32_MAX);
    step->own_place = given->own_place;
    for (unsigned i = 0; i < step->sends + step->receives; i++)
        step->chunks[i] = chunk_of(plan, i < step->sends, given->peers[i % given->count]);
}

static uint64_t timer_for(weir_plan_t *plan, const char *operation, bool has_data)
{
    if (!weir_profile_clock())
        return 0;
    weir_timed_call_t call =
        weir_timed_kernel_call(&plan->child, plan->child.comm->name, plan->gpu);
    return weir_timed_call_export(
        &call, (weir_sample_t){operation, has_data ? "Weir" : NULL, WEIR_MEMORY_DEVICE, 0, 0});
}

static weir_status_t publish(weir_plan_t *plan, draft_t *draft, weir_device_collectives_t *device)
{
    weir_collectives_state_t *state = &draft->state;
    plan->for_kernels = draft->area;
    weir_progress_lock();
    plan->is_for_collectives = true;
    weir_progress_unlock();
    state->alert = weir_plan_open_to_kernels(plan, true).alert;
    state->spin = plan->spin;
    state->fault = weir_plan_fault_address(plan);
    for (unsigned i = 0; i < draft->step_count; i++)
        describe_step(plan, &draft->steps[i], &state->steps[i]);
    *device = (weir_device_collectives_t){(void *)(uintptr_t)draft->area.address, draft->step_count,
                                          timer_for(plan, "weir_device_barrier", false),
                                          timer_for(plan, "weir_device_allreduce", true),
                                          timer_for(plan, "weir_device_dot", true)};
    return plan->gpu->device->ops->upload(&plan->queue, draft->area.address, state, sizeof *state);
}

/* A rank that fails after the agreement aborts, as the others would wait for its kernels. */
static weir_status_t give_up(weir_plan_t **plan, weir_status_t status)
{
    weir_error_t error = {0};
    weir_error_keep(&error, weir_child_check(&(*plan)->child, status));
    weir_plan_destroy(*plan);
    *plan = NULL;
    return weir_error_raise(&error);
}

weir_status_t weir_collectives_export(weir_comm_t *comm, weir_stream_t *stream, int layout,
                                      weir_plan_t **plan, weir_device_collectives_t *device)
{
    WEIR_TRY(weir_check_comm(function, comm));
    draft_t *draft = calloc(1, sizeof *draft);
    if (!draft)
        return weir_comm_give_up(comm->paired, weir_fail_memory("a plan"));
    weir_status_t status = weir_check_export(function, comm, "comm", layout, device);
    if (status == WEIR_OK)
        status = prepare(comm, stream, draft);
    status = weir_plan_make(&(weir_plan_source_t){.function = function,
                                                  .count = draft->transfer_count,
                                                  .transfers = draft->transfers,
                                                  .keeps_proxy = true},
                            status, comm, plan);
    if (status != WEIR_OK)
        weir_gpu_area_close(&draft->area);
    else if ((status = publish(*plan, draft, device)) != WEIR_OK)
        status = give_up(plan, status);
    free(draft);
    return status;
}
