/* Binding a plan to other buffers. Its chunks never change: each call carries the distances. */
#include "mem/classify.h"
#include "plan/plan.h"
#include "profile/nvtx.h"

#include <stdlib.h>

static const char function[] = "weir_plan_bind";

/* Overlaps ------------------------------------------------------------------------------------- */

static uint64_t start_of(const weir_plan_buffer_t *buffer)
{
    return buffer->low + buffer->distance;
}

static int compare_starts(const void *first, const void *second)
{
    const uint64_t a = start_of(*(const weir_plan_buffer_t *const *)first);
    const uint64_t b = start_of(*(const weir_plan_buffer_t *const *)second);
    return (a > b) - (a < b);
}

/* Sorts them, and returns whether a send and a receive lie in the same range of addresses. */
static bool sends_overlap_receives(weir_plan_buffer_t **buffers, size_t count)
{
    qsort(buffers, count, sizeof(weir_plan_buffer_t *), compare_starts);
    uint64_t reach[2] = {0, 0}; /* the highest address so far, of receives and of sends */
    bool overlaps = false;
    for (size_t i = 0; i < count; i++) {
        const weir_plan_buffer_t *buffer = buffers[i];
        overlaps |= start_of(buffer) < reach[!buffer->sends];
        reach[buffer->sends] = weir_max(reach[buffer->sends], start_of(buffer) + buffer->bytes);
    }
    return overlaps;
}

/* The cells of a reverse plan hold as long as just those targets overlap that did at first, and
 * move together. Call it with sorted buffers; `notes_overlaps` is for that first time. */
static bool keeps_cells(weir_plan_t *plan, bool notes_overlaps)
{
    const weir_plan_buffer_t *leader = NULL;
    uint64_t reach = 0;
    bool keeps = true;
    for (size_t i = 0; i < plan->buffer_count; i++) {
        weir_plan_buffer_t *target = plan->by_address[i];
        if (target->sends)
            continue;
        if (!leader || start_of(target) >= reach)
            leader = target;
        reach = weir_max(reach, start_of(target) + target->bytes);
        if (notes_overlaps)
            target->overlaps = (uint32_t)(leader - plan->buffers);
        keeps &= target->distance == leader->distance &&
                 target->distance == plan->buffers[target->overlaps].distance;
    }
    return keeps;
}

/* A reverse plan writes its targets only after it has sent all. */
static bool may_overlap(weir_plan_t *plan)
{
    return (sends_overlap_receives(plan->by_address, plan->buffer_count) && !plan->is_reverse) ||
           plan->integers_overlap;
}

static weir_status_t check_integers(weir_plan_t *plan)
{
    weir_plan_buffer_t *ranges = calloc(2 * plan->shape_count, sizeof *ranges);
    weir_plan_buffer_t **sorted = calloc(2 * plan->shape_count, sizeof(weir_plan_buffer_t *));
    size_t count = 0;
    for (size_t i = 0; ranges && sorted && i < 2 * plan->shape_count; i++) {
        const weir_shape_t *shape = &plan->shapes[i / 2];
        const weir_integers_t *integers = i % 2 ? &shape->device_list : &shape->device_count;
        ranges[count] = (weir_plan_buffer_t){.low = integers->at,
                                             .bytes = integers->count * integers->bytes,
                                             .sends = shape->sends || i % 2};
        sorted[count] = &ranges[count];
        count += integers->at != 0;
    }
    const bool has_memory = ranges && sorted;
    plan->integers_overlap = has_memory && sends_overlap_receives(sorted, count);
    free(ranges);
    free(sorted);
    return has_memory ? WEIR_OK : weir_fail_memory("a plan");
}

/* The buffers ---------------------------------------------------------------------------------- */

/* A field counts as received, since a reverse plan's cells depend on that. */
static void add_to_buffer(weir_plan_t *plan, weir_shape_t *shape, weir_plan_buffer_t *buffer)
{
    const uint64_t origin = weir_shape_address(shape, plan->gpu) + (shape->origin - shape->buffer);
    uint64_t low = origin + (shape->low - shape->origin);
    uint64_t high = low + (shape->high - shape->low);
    if (buffer->bytes) {
        high = weir_max(high, buffer->low + buffer->bytes);
        low = weir_min(low, buffer->low);
    }
    *buffer = (weir_plan_buffer_t){.argument = shape->argument,
                                   .low = low,
                                   .bytes = high - low,
                                   .lead = (int64_t)(low - origin),
                                   .sends = shape->sends && !plan->is_halo,
                                   .id = shape->memory.id};
    shape->binds = (uint32_t)(buffer - plan->buffers);
    plan->buffer_count = weir_max(plan->buffer_count, shape->binds + 1);
}

/* They are in the order of the shapes, in which those of one array tend to be neighbours. */
weir_status_t weir_plan_list_buffers(weir_plan_t *plan)
{
    const size_t most = plan->argument_count + 1;
    plan->buffers = calloc(most, sizeof *plan->buffers);
    plan->by_address = calloc(most, sizeof(weir_plan_buffer_t *));
    plan->arguments = calloc(most, sizeof *plan->arguments);
    plan->binding.shifts = calloc(weir_min(most, WEIR_MOST_SHIFTS), sizeof(weir_plan_shift_t));
    if (!plan->buffers || !plan->by_address || !plan->arguments || !plan->binding.shifts)
        return weir_fail_memory("a plan");
    for (weir_shape_t *shape = plan->shapes; shape < plan->shapes + plan->shape_count; shape++) {
        plan->arguments[shape->argument] = shape->origin;
        plan->has_integers |= shape->device_list.at || weir_shape_is_counted(shape);
        shape->binds = WEIR_NO_BUFFER;
        if (shape->bytes)
            add_to_buffer(plan, shape,
                          &plan->buffers[plan->is_halo ? shape->argument : plan->buffer_count]);
    }
    for (size_t i = 0; i < plan->buffer_count; i++)
        plan->by_address[i] = &plan->buffers[i];
    if (plan->has_integers)
        WEIR_TRY(check_integers(plan));
    plan->may_overlap = may_overlap(plan);
    keeps_cells(plan, true);
    return WEIR_OK;
}

/* Binding -------------------------------------------------------------------------------------- */

/* The driver is asked once for neighbours that lie in one allocation. Without a driver no graph can
 * own a buffer, which spares a system call. */
typedef struct {
    uint64_t at;
    weir_memory_t memory;
} located_t;

static weir_status_t locate(const weir_plan_t *plan, const weir_plan_buffer_t *buffer,
                            const char *pointer, located_t *last)
{
    const uint64_t at = (uintptr_t)pointer + (uint64_t)buffer->lead;
    weir_memory_t *memory = &last->memory;
    if (!pointer)
        return weir_fail(WEIR_ERR_ARGUMENT, "%s: buffers[%zu] is NULL", function, buffer->argument);
    if (memory->exportable && at >= memory->base &&
        at + buffer->bytes <= memory->base + memory->size)
        memory->address += at - last->at;
    else
        WEIR_TRY((weir_accelerator() ? weir_buffer_check_lasting : weir_buffer_check)(
            function, "a buffer", (const void *)(uintptr_t)at, buffer->bytes, memory));
    last->at = at;
    if (plan->gpu ? weir_device_reaches(plan->gpu->device, memory) : weir_cpu_reaches(memory))
        return WEIR_OK;
    return weir_fail(WEIR_ERR_UNSUPPORTED,
                     "%s: the plan was made to be run by %s, which cannot reach buffers[%zu]",
                     function, plan->gpu ? "a GPU" : "the CPU", buffer->argument);
}

/* Sets each buffer's distance, and counts the shifts that those take. */
static weir_status_t measure(weir_plan_t *plan, void *const *pointers, unsigned *shifts)
{
    const size_t unit = plan->is_reverse ? plan->combining.launch.unit_bytes : 1;
    located_t last = {0};
    for (size_t i = 0; i < plan->buffer_count; i++) {
        weir_plan_buffer_t *buffer = &plan->buffers[i];
        WEIR_TRY(locate(plan, buffer, pointers[buffer->argument], &last));
        buffer->distance = (plan->gpu ? last.memory.address : last.at) - buffer->low;
        buffer->is_elsewhere = last.memory.id != buffer->id;
        if (!buffer->sends && buffer->distance % unit)
            return weir_fail(WEIR_ERR_ARGUMENT,
                             "%s: buffers[%zu] is not aligned to the plan's type", function,
                             buffer->argument);
        *shifts += !i || buffer->distance != buffer[-1].distance;
    }
    if (*shifts > WEIR_MOST_SHIFTS)
        return weir_fail(WEIR_ERR_LIMIT, "%s: a plan can be bound to at most %d separate arrays",
                         function, WEIR_MOST_SHIFTS);
    return WEIR_OK;
}

/* New memory may have the first addresses, but the adapter would read the old. */
static void adopt_distances(weir_plan_t *plan, unsigned shifts)
{
    weir_plan_binding_t *binding = &plan->binding;
    bool has_stale_sources = false;
    binding->count = 0;
    for (size_t i = 0; i < plan->buffer_count; i++) {
        const weir_plan_buffer_t *buffer = &plan->buffers[i];
        binding->count += !i || buffer->distance != buffer[-1].distance;
        binding->shifts[binding->count - 1] = (weir_plan_shift_t){buffer->distance, i + 1};
        has_stale_sources |= plan->zcopy_conns && buffer->is_elsewhere;
    }
    binding->may_overlap = shifts > 1 ? may_overlap(plan) : plan->may_overlap;
    binding->has_other_cells = shifts > 1 && plan->is_reverse && !keeps_cells(plan, false);
    if (shifts == 1 && !binding->shifts[0].distance && !has_stale_sources)
        binding->count = 0;
}

weir_status_t weir_plan_bind(weir_plan_t *plan, size_t count, void *const *buffers)
{
    unsigned shifts = 0;
    WEIR_REQUIRE_POINTER(plan);
    WEIR_NVTX_RANGE("%s plan=%s", function, plan->name);
    WEIR_TRY(weir_check_not_finalized(function));
    WEIR_TRY(weir_plan_check_ordinary(function, plan));
    if (count != plan->argument_count)
        return weir_fail(WEIR_ERR_ARGUMENT, "%s: count is %zu, but the plan has %zu %s", function,
                         count, plan->argument_count, plan->is_halo ? "fields" : "transfers");
    if (count)
        WEIR_REQUIRE_POINTER(buffers);
    WEIR_TRY(measure(plan, buffers, &shifts));
    adopt_distances(plan, shifts);
    for (size_t i = 0; i < count; i++)
        plan->arguments[i] = (uintptr_t)buffers[i];
    return WEIR_OK;
}

weir_status_t weir_plan_keep_call(const weir_plan_call_t *call, weir_queue_t *queue,
                                  bool is_capturing, weir_plan_call_t **kept)
{
    const size_t bytes = call->binding.count * sizeof *call->binding.shifts;
    *kept = &call->plan->calls[call->phases];
    if (!bytes)
        return WEIR_OK;
    weir_plan_call_t *copy = malloc(sizeof *copy + bytes);
    if (!copy)
        return weir_fail_memory("a call of a plan");
    *copy = *call;
    copy->binding.shifts = memcpy(copy + 1, call->binding.shifts, bytes);
    copy->is_used_once = !is_capturing;
    *kept = copy;
    return is_capturing ? queue->ops->call_after_graph(queue, free, copy) : WEIR_OK;
}
