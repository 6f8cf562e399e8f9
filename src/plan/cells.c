/* Finds out which parts of some shapes are named more than once, by sorting their addresses. */
#include "plan/plan.h"

#include <stdlib.h>

typedef struct {
    uint64_t address;
    uint32_t source, buffer;
} mention_t;

typedef struct {
    bool by_gpu;
    unsigned unit;
    uint64_t anchor, cell_bytes;
    mention_t *mentions;
    size_t count;
} walk_t;

/* `source` is where the run lies in a slot. */
typedef void visit_t(walk_t *walk, const weir_shape_t *shape, uint64_t address, uint64_t source);

static uint64_t greatest_divisor(uint64_t a, uint64_t b)
{
    while (b) {
        const uint64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

static uint64_t offset_of_run(const weir_shape_t *shape, uint64_t run)
{
    if (shape->indices)
        return shape->indices[run] * shape->run_bytes;
    uint64_t offset = 0;
    for (unsigned axis = 0; axis < shape->dimensions; run /= shape->counts[axis++])
        offset += run % shape->counts[axis] * (uint64_t)shape->strides[axis];
    return offset;
}

static void visit_runs(walk_t *walk, const weir_shape_t *shapes, size_t count, visit_t *visit)
{
    uint64_t source = 0;
    for (const weir_shape_t *shape = shapes; shape < shapes + count;
         source += weir_shape_slot_bytes(shape++)) {
        const uint64_t buffer = weir_shape_address(shape, walk->by_gpu);
        for (uint64_t run = 0; !shape->device_list.at && run * shape->run_bytes < shape->bytes;
             run++)
            visit(walk, shape, buffer + offset_of_run(shape, run), source + run * shape->run_bytes);
    }
}

static int compare_mentions(const void *first, const void *second)
{
    const mention_t *a = first;
    const mention_t *b = second;
    if (a->address != b->address)
        return a->address < b->address ? -1 : 1;
    return (a->source > b->source) - (a->source < b->source);
}

/* Makes so many mentions, and sorts them. */
static weir_status_t list_mentions(walk_t *walk, const weir_shape_t *shapes, size_t count,
                                   size_t mentions, visit_t *visit)
{
    walk->count = 0;
    walk->mentions = calloc(mentions + 1, sizeof *walk->mentions);
    if (!walk->mentions)
        return weir_fail_memory("a plan");
    visit_runs(walk, shapes, count, visit);
    qsort(walk->mentions, walk->count, sizeof *walk->mentions, compare_mentions);
    return WEIR_OK;
}

static void measure_run(walk_t *walk, const weir_shape_t *shape, uint64_t address, uint64_t source)
{
    (void)source;
    walk->anchor = walk->anchor ?: address;
    const uint64_t apart = weir_max(address, walk->anchor) - weir_min(address, walk->anchor);
    walk->cell_bytes =
        greatest_divisor(apart, greatest_divisor(shape->run_bytes, walk->cell_bytes));
    walk->count++;
}

static void mention_cells(walk_t *walk, const weir_shape_t *shape, uint64_t address,
                          uint64_t source)
{
    for (uint64_t at = 0; at < shape->run_bytes; at += walk->cell_bytes)
        walk->mentions[walk->count++] =
            (mention_t){address + at, (uint32_t)((source + at) / walk->unit), shape->binds};
}

/* A run's end sorts ahead of a start at the same address. */
static void mention_ends(walk_t *walk, const weir_shape_t *shape, uint64_t address, uint64_t source)
{
    (void)source;
    walk->mentions[walk->count++] = (mention_t){.address = address, .source = true};
    walk->mentions[walk->count++] = (mention_t){.address = address + shape->run_bytes};
}

weir_status_t weir_plan_find_repeat(const weir_shape_t *shapes, size_t count, uint64_t *address)
{
    walk_t walk = {0};
    visit_runs(&walk, shapes, count, measure_run);
    WEIR_TRY(list_mentions(&walk, shapes, count, 2 * walk.count, mention_ends));
    *address = 0;
    for (size_t i = 1; i < walk.count && !*address; i += 2)
        *address = walk.mentions[i].source ? walk.mentions[i].address : 0;
    free(walk.mentions);
    return WEIR_OK;
}

weir_status_t weir_plan_find_cells(const weir_shape_t *shapes, size_t count, unsigned unit,
                                   weir_plan_cells_t *found)
{
    walk_t walk = {.by_gpu = true, .unit = unit};
    visit_runs(&walk, shapes, count, measure_run);
    size_t mentions = 0;
    for (size_t i = 0; walk.cell_bytes && i < count; i++)
        mentions += shapes[i].bytes / walk.cell_bytes;
    *found = (weir_plan_cells_t){.cells = calloc(mentions + 1, sizeof *found->cells),
                                 .sources = calloc(mentions + 1, sizeof *found->sources),
                                 .cell_bytes = walk.cell_bytes};
    if (!found->cells || !found->sources)
        return weir_fail_memory("a plan");
    WEIR_TRY(list_mentions(&walk, shapes, count, mentions, mention_cells));
    for (const mention_t *mention = walk.mentions; mention < walk.mentions + walk.count;
         mention++) {
        if (mention == walk.mentions || mention->address != mention[-1].address)
            found->cells[found->count++] =
                (weir_plan_cell_t){mention->address, mention->buffer, found->source_count};
        found->sources[found->source_count++] = mention->source;
    }
    found->cells[found->count].first_source = found->source_count;
    free(walk.mentions);
    return WEIR_OK;
}
