/*
 * Reverse plans. A receive may read its slot more than once, and messages arrive in any order. So a
 * reverse plan first receives into memory of its own, and then combines that into its targets.
 */
#include "base/arithmetic.h"
#include "plan/plan.h"

#include <stdlib.h>

enum { ALIGNMENT = 128 };

static const char function[] = "weir_plan_reverse";

static weir_status_t check_target(const weir_shape_t *shape, unsigned unit)
{
    uint64_t bits = shape->buffer | shape->run_bytes;
    bits |= weir_shape_is_counted(shape) ? shape->element_bytes : 0;
    for (unsigned axis = 0; axis < shape->dimensions; axis++)
        bits |= (uint64_t)shape->strides[axis];
    if (bits % unit == 0)
        return WEIR_OK;
    return weir_fail(WEIR_ERR_ARGUMENT,
                     "%s: what transfers[%zu] sends is not aligned values of %u bytes", function,
                     shape->position, unit);
}

static size_t count_sends(const weir_plan_t *plan)
{
    size_t sends = 0;
    while (sends < plan->shape_count && plan->shapes[sends].sends)
        sends++;
    return sends;
}

/* The plan's sends are the forward plan's receives. */
static weir_status_t check_sends(const weir_plan_t *plan)
{
    uint64_t repeat = 0;
    WEIR_TRY(weir_plan_find_repeat(plan->shapes, count_sends(plan), &repeat));
    if (!repeat)
        return WEIR_OK;
    return weir_fail(WEIR_ERR_ARGUMENT,
                     "%s: the plan receives the element at %p twice, so that would go back twice",
                     function, (void *)(uintptr_t)repeat);
}

static weir_status_t mirror_shape(const weir_plan_t *forward, const weir_shape_t *given,
                                  weir_shape_t *shape)
{
    const uint64_t distance =
        given->bytes ? forward->arguments[given->argument] - given->origin : 0;
    *shape = *given;
    shape->sends = !given->sends;
    shape->origin += distance;
    shape->buffer += distance;
    shape->low += distance;
    shape->high += distance;
    return weir_shape_adopt(function, shape, given->indices);
}

weir_status_t weir_plan_mirror(const weir_plan_source_t *source, weir_plan_t *plan)
{
    const weir_plan_t *forward = source->forward;
    weir_plan_combining_launch_t *launch = &plan->combining.launch;
    WEIR_TRY(weir_plan_check_ordinary(function, forward));
    if (forward->is_reverse)
        return weir_fail(WEIR_ERR_ARGUMENT, "%s: plan is a reverse plan itself", function);
    WEIR_TRY(weir_check_arithmetic(function, source->type, source->op));
    if (source->op >= WEIR_MINLOC)
        return weir_fail(WEIR_ERR_UNSUPPORTED, "%s: a plan cannot combine with WEIR_%s", function,
                         weir_op_name(source->op));
    launch->type = (uint8_t)weir_type_part(source->type);
    launch->unit_bytes = (uint8_t)weir_type_bytes(launch->type);
    launch->op = (uint8_t)source->op;
    plan->is_reverse = true;
    plan->is_halo = forward->is_halo;
    plan->argument_count = forward->argument_count;
    plan->shapes = calloc(forward->shape_count + 1, sizeof *plan->shapes);
    if (!plan->shapes)
        return weir_fail_memory("a plan");
    uint64_t bytes = 0;
    for (size_t i = 0; i < forward->shape_count; i++) {
        weir_shape_t *shape = &plan->shapes[plan->shape_count++];
        WEIR_TRY(mirror_shape(forward, &forward->shapes[i], shape));
        if (!shape->sends)
            WEIR_TRY(check_target(shape, launch->unit_bytes));
        bytes += weir_shape_slot_bytes(shape);
    }
    if (bytes > (uint64_t)INT32_MAX * launch->unit_bytes)
        return weir_fail(WEIR_ERR_LIMIT, "%s: a rank can send and receive at most 2^31 values",
                         function);
    weir_shapes_sort(plan->shapes, plan->shape_count);
    return check_sends(plan);
}

/* Its own memory ------------------------------------------------------------------------------- */

/* The tables come first, and then what is received. */
static uint64_t reserve(uint64_t *used, uint64_t bytes)
{
    const uint64_t offset = *used;
    *used += weir_round_up(bytes, ALIGNMENT);
    return offset;
}

static uint64_t base_of(const weir_plan_t *plan)
{
    return plan->gpu ? plan->combining.on_gpu.address : (uintptr_t)plan->combining.on_host;
}

static weir_status_t allocate(weir_plan_t *plan, const weir_shape_t *targets,
                              const weir_plan_cells_t *found)
{
    weir_plan_combining_t *combining = &plan->combining;
    weir_plan_combining_launch_t *launch = &combining->launch;
    uint64_t tables = launch->target_count * sizeof(weir_plan_target_t);
    uint64_t received = 0;
    for (const weir_shape_t *shape = targets; shape < targets + launch->target_count; shape++) {
        tables += shape->indices ? shape->counts[0] * sizeof(int64_t) : 0;
        received += weir_shape_slot_bytes(shape);
        combining->units += shape->bytes / launch->unit_bytes;
    }
    const uint64_t cell_bytes = (found->count + 1) * sizeof *found->cells;
    const uint64_t source_bytes = found->source_count * sizeof *found->sources;
    uint64_t used = 0;
    reserve(&used, tables);
    const uint64_t cells_at = reserve(&used, cell_bytes);
    const uint64_t sources_at = reserve(&used, source_bytes);
    combining->on_host = calloc(1, used + (plan->gpu ? 0 : received));
    if (!combining->on_host)
        return weir_fail_memory("a plan");
    if (plan->gpu)
        WEIR_TRY(weir_gpu_area_create(used + received, &plan->queue, &combining->on_gpu));
    launch->targets = base_of(plan);
    launch->received = base_of(plan) + used;
    if (!found->count)
        return WEIR_OK;
    memcpy(combining->on_host + cells_at, found->cells, cell_bytes);
    memcpy(combining->on_host + sources_at, found->sources, source_bytes);
    launch->cells = base_of(plan) + cells_at;
    launch->sources = base_of(plan) + sources_at;
    launch->cell_count = found->count;
    launch->cell_units = (uint32_t)(found->cell_bytes / launch->unit_bytes);
    return WEIR_OK;
}

/* A CPU combines one message after the other, so it needs no cells. */
weir_status_t weir_plan_open_combining(weir_plan_t *plan, weir_shape_t *moved)
{
    weir_plan_combining_launch_t *launch = &plan->combining.launch;
    const size_t sends = count_sends(plan);
    weir_plan_cells_t found = {0};
    launch->target_count = (uint32_t)(plan->shape_count - sends);
    if (!launch->target_count)
        return WEIR_OK;
    weir_status_t status = plan->gpu && !plan->has_integers
                               ? weir_plan_find_cells(plan->shapes + sends, launch->target_count,
                                                      launch->unit_bytes, &found)
                               : WEIR_OK;
    if (status == WEIR_OK)
        status = allocate(plan, plan->shapes + sends, &found);
    free(found.cells);
    free(found.sources);
    uint64_t at = launch->received;
    for (weir_shape_t *shape = moved + sends; shape < moved + plan->shape_count;
         at += weir_shape_slot_bytes(shape++)) {
        shape->buffer = shape->memory.address = at;
        shape->run_bytes = shape->bytes;
        shape->dimensions = 0;
        shape->indices = NULL;
        shape->device_list = (weir_integers_t){0};
        shape->binds = WEIR_NO_BUFFER;
    }
    return status;
}

weir_status_t weir_plan_describe_combining(weir_plan_t *plan)
{
    weir_plan_combining_t *combining = &plan->combining;
    const weir_plan_combining_launch_t *launch = &combining->launch;
    const unsigned unit = launch->unit_bytes;
    weir_plan_target_t *target = (weir_plan_target_t *)(void *)combining->on_host;
    uint64_t listed = launch->target_count * sizeof *target;
    uint64_t source = launch->received;
    for (const weir_shape_t *shape = plan->shapes + count_sends(plan);
         shape < plan->shapes + plan->shape_count; source += weir_shape_slot_bytes(shape++)) {
        const weir_shape_view_t view = {plan->gpu, base_of(plan) + listed,
                                        weir_plan_fault_address(plan)};
        *target++ = (weir_plan_target_t){
            .chunk = weir_shape_chunk(shape, view, 0, shape->bytes, unit),
            .source = source,
            .count_word = weir_integers_address(&shape->device_count, plan->gpu),
            .count_bytes = shape->device_count.bytes,
            .element_units = (uint32_t)(shape->element_bytes / unit),
            .buffer = shape->binds};
        if (!shape->indices)
            continue;
        weir_shape_list_offsets(shape, (int64_t *)(void *)(combining->on_host + listed));
        listed += shape->counts[0] * sizeof(int64_t);
    }
    if (!combining->on_gpu.address)
        return WEIR_OK;
    WEIR_TRY(plan->gpu->device->ops->upload(&plan->queue, combining->on_gpu.address,
                                            combining->on_host,
                                            launch->received - combining->on_gpu.address));
    free(combining->on_host);
    combining->on_host = NULL;
    return WEIR_OK;
}

void weir_plan_close_combining(weir_plan_t *plan)
{
    weir_gpu_area_close(&plan->combining.on_gpu);
    free(plan->combining.on_host);
}

weir_status_t weir_plan_reverse(weir_plan_t *plan, weir_type_t type, weir_op_t op,
                                weir_plan_t **reverse)
{
    WEIR_REQUIRE_POINTER(plan);
    return weir_plan_make(
        &(weir_plan_source_t){.function = function, .forward = plan, .type = type, .op = op},
        reverse ? WEIR_OK : weir_fail(WEIR_ERR_ARGUMENT, "%s: reverse is NULL", function),
        plan->child.comm->paired, reverse);
}
