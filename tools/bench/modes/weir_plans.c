#include "weir_methods.h"

#include "fatal.h"

weir_transfer_t transfer_of_slot(weir_direction_t direction, int peer, const buffer_t *buffer,
                                 int slot)
{
    weir_transfer_t transfer = {.size = sizeof transfer,
                                .direction = direction,
                                .peer = peer,
                                .tag = slot,
                                .buf = buffer_slot(buffer, slot),
                                .element_bytes = buffer->bytes};
    if (!buffer->pitch)
        return transfer;
    size_t side = buffer->pitch / sizeof(double);
    transfer.element_bytes = sizeof(double);
    transfer.dimensions = 2;
    transfer.counts[0] = transfer.counts[1] = side;
    transfer.strides[0] = (ptrdiff_t)(side * buffer->pitch);
    transfer.strides[1] = (ptrdiff_t)buffer->pitch;
    return transfer;
}

/* With WEIR_RECV for `of_out`, the messages go the other way. */
static void create_plan(trial_t *trial, const buffer_t *out, const buffer_t *in,
                        weir_direction_t of_out)
{
    const benchmark_t *benchmark = trial->payload->benchmark;
    const group_t *group = trial->link->group;
    weir_direction_t of_in = of_out == WEIR_SEND ? WEIR_RECV : WEIR_SEND;
    weir_transfer_t transfers[2 * STEP_MESSAGES];
    size_t count = 0;
    for (int slot = 0; slot < out->slots; slot++) {
        transfers[count++] =
            transfer_of_slot(of_out, exchange_target(benchmark, group, slot), out, slot);
        transfers[count++] =
            transfer_of_slot(of_in, exchange_source(benchmark, group, slot), in, slot);
    }
    must_weir(weir_plan_create(count, transfers, trial->link->weir, &trial->plan));
}

static void prepare_plan(trial_t *trial)
{
    create_plan(trial, &trial->payload->out, &trial->payload->in, WEIR_SEND);
}

static void run_plan(trial_t *trial)
{
    trial_compute(trial);
    must_weir(weir_plan_run(trial->plan, trial->link->stream));
}

static void prepare_packed_plan(trial_t *trial)
{
    trial_allocate_packed(trial, trial->payload->out.heap);
    create_plan(trial, &trial->packed_out, &trial->packed_in, WEIR_SEND);
}

static void run_packed_plan(trial_t *trial)
{
    gpu_stream_t *gpu = trial->link->group->gpu;
    buffer_copy(&trial->packed_out, &trial->payload->out, gpu);
    run_plan(trial);
    buffer_copy(&trial->payload->in, &trial->packed_in, gpu);
}

static void prepare_plan_elsewhere(trial_t *trial)
{
    trial->packed_out = trial->payload->out;
    trial->packed_in = trial->payload->in;
    buffer_allocate(&trial->packed_out);
    buffer_allocate(&trial->packed_in);
    create_plan(trial, &trial->packed_out, &trial->packed_in, WEIR_SEND);
}

static void bind_and_run_plan(trial_t *trial)
{
    const payload_t *payload = trial->payload;
    void *buffers[2 * STEP_MESSAGES];
    size_t count = 0;
    for (int slot = 0; slot < payload->out.slots; slot++) {
        buffers[count++] = buffer_slot(&payload->out, slot);
        buffers[count++] = buffer_slot(&payload->in, slot);
    }
    must_weir(weir_plan_bind(trial->plan, count, buffers));
    run_plan(trial);
}

/* The maximum with the poison is the payload, however many rounds there are. */
static void prepare_reverse_plan(trial_t *trial)
{
    const payload_t *payload = trial->payload;
    uintptr_t alignment = (uintptr_t)payload->in.start | payload->in.bytes;
    weir_type_t type = alignment % sizeof(uint32_t) ? WEIR_U8 : WEIR_U32;
    create_plan(trial, &payload->out, &payload->in, WEIR_RECV);
    weir_plan_t *forward = trial->plan;
    must_weir(weir_plan_reverse(forward, alignment % sizeof(uint64_t) ? type : WEIR_U64, WEIR_MAX,
                                &trial->plan));
    must_weir(weir_plan_destroy(forward));
}

static void run_steps(trial_t *trial, long steps)
{
    launch_steps(trial->plan, buffer_content_bytes(&trial->payload->out), steps,
                 trial->link->group->gpu);
}

const method_t exchange_by_plan = {.prepare = prepare_plan, .run_round = run_plan};
const method_t exchange_by_packed_plan = {.prepare = prepare_packed_plan,
                                          .run_round = run_packed_plan};
const method_t exchange_by_rebound_plan = {.prepare = prepare_plan_elsewhere,
                                           .run_round = bind_and_run_plan};
const method_t exchange_by_reverse_plan = {.prepare = prepare_reverse_plan, .run_round = run_plan};
const method_t steps_in_kernel = {.prepare = prepare_plan, .run_in_kernel = run_steps};
