#include "data/layout.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static int64_t lesser(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static int64_t greater(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static bool reserve(weir_type_node_t **nodes, size_t *capacity, size_t count)
{
    if (*nodes && count <= *capacity)
        return true;
    size_t wanted = weir_max(count, 2 * *capacity);
    weir_type_node_t *grown = count < UINT32_MAX ? realloc(*nodes, wanted * sizeof *grown) : NULL;
    if (!grown)
        return false;
    *nodes = grown;
    *capacity = wanted;
    return true;
}

/* Returns the first node's index. Consecutive blocks of one type share their child. */
static uint32_t store(layout_t *layout, const weir_type_node_t *nodes, size_t count)
{
    size_t first = layout->node_count;
    if (count == 1 && first && memcmp(&layout->nodes[first - 1], nodes, sizeof *nodes) == 0)
        return (uint32_t)first - 1;
    if (!reserve(&layout->nodes, &layout->capacity, first + count)) {
        layout->lacks_memory = true;
        return 0;
    }
    memcpy(layout->nodes + first, nodes, count * sizeof *nodes);
    layout->node_count += count;
    return (uint32_t)first;
}

/* Parts ---------------------------------------------------------------------------------------- */

part_t part_shift(part_t part, int64_t offset)
{
    part.node.offset += offset;
    part.low += offset;
    part.high += offset;
    return part;
}

part_t part_repeat(layout_t *layout, part_t part, int64_t count, int64_t stride)
{
    weir_type_node_t *node = &part.node;
    if (count == 0 || !part_bytes(&part))
        return part_run(0);
    if (count == 1)
        return part;
    part.low += lesser((count - 1) * stride, 0);
    part.high += greater((count - 1) * stride, 0);
    if (part_is_run(&part) && stride == (int64_t)node->size) {
        node->size *= count;
    } else if (node->count == 1) {
        node->count = count;
        node->stride = stride;
    } else if ((int64_t)node->count * node->stride == stride) {
        node->count *= count;
    } else {
        *node = (weir_type_node_t){.stride = stride,
                                   .count = count,
                                   .size = part_bytes(&part),
                                   .first_child = store(layout, node, 1),
                                   .children = 1};
    }
    return part;
}

part_t part_import(layout_t *layout, const layout_t *other)
{
    part_t part = other->whole;
    if (!part.node.children)
        return part;
    const uint32_t first = store(layout, other->nodes, other->node_count);
    for (size_t i = first; !layout->lacks_memory && i < layout->node_count; i++)
        layout->nodes[i].first_child += layout->nodes[i].children ? first : 0;
    part.node.first_child += first;
    return part;
}

/* Runs that touch become one, and equal runs at equal distances a vector. */
static bool absorb(weir_type_node_t *last, const weir_type_node_t *next)
{
    if (last->children || next->children || next->count != 1)
        return false;
    const int64_t distance = next->offset - last->offset;
    if (last->count == 1 && distance == (int64_t)last->size) {
        last->size += next->size;
        return true;
    }
    if (last->size != next->size ||
        (last->count > 1 && distance != (int64_t)last->count * last->stride))
        return false;
    if (last->count++ == 1)
        last->stride = distance;
    return true;
}

void sequence_add(layout_t *layout, sequence_t *sequence, part_t part)
{
    if (!part_bytes(&part))
        return;
    weir_type_node_t *last = sequence->count ? &sequence->nodes[sequence->count - 1] : NULL;
    sequence->low = last ? lesser(sequence->low, part.low) : part.low;
    sequence->high = last ? greater(sequence->high, part.high) : part.high;
    if (last && absorb(last, &part.node))
        return;
    part.node.start = last ? last->start + last->count * last->size : 0;
    if (reserve(&sequence->nodes, &sequence->capacity, sequence->count + 1))
        sequence->nodes[sequence->count++] = part.node;
    else
        layout->lacks_memory = true;
}

part_t sequence_close(layout_t *layout, sequence_t *sequence)
{
    part_t part = part_run(0);
    if (sequence->count) {
        const weir_type_node_t *last = &sequence->nodes[sequence->count - 1];
        part = (part_t){*last, sequence->low, sequence->high};
        if (sequence->count > 1)
            part.node =
                (weir_type_node_t){.count = 1,
                                   .size = last->start + last->count * last->size,
                                   .first_child = store(layout, sequence->nodes, sequence->count),
                                   .children = (uint32_t)sequence->count};
    }
    free(sequence->nodes);
    return part;
}

/* Layouts -------------------------------------------------------------------------------------- */

layout_t *layout_create(void)
{
    layout_t *layout = calloc(1, sizeof *layout);
    if (layout)
        layout->holders = 1;
    return layout;
}

uint64_t node_alignment(const weir_type_node_t *node)
{
    return node->offset | node->stride | node->size;
}

int layout_finish(layout_t *layout, part_t whole, int64_t extent)
{
    layout->whole = whole;
    layout->extent = extent;
    store(layout, &whole.node, 1);
    if (layout->lacks_memory) {
        layout_release(layout);
        return fail_memory("a datatype");
    }
    for (size_t i = 0; i < layout->node_count; i++)
        layout->alignment |= node_alignment(&layout->nodes[i]);
    return MPI_SUCCESS;
}

int layout_repeat(layout_t *layout, MPI_Count count, part_t *part)
{
    int64_t total = 0;
    if (count < 0 || __builtin_mul_overflow(count, part_bytes(&layout->whole), &total) ||
        __builtin_mul_overflow(count, layout->extent, &total))
        return fail(MPI_ERR_COUNT, "the count is %" PRId64, (int64_t)count);
    *part = part_repeat(layout, layout->whole, count, layout->extent);
    return MPI_SUCCESS;
}

void layout_hold(layout_t *layout)
{
    if (layout && !layout->is_permanent)
        layout->holders++;
}

void layout_release(layout_t *layout)
{
    if (!layout || layout->is_permanent || --layout->holders)
        return;
    weir_ext_scratch_release(layout->table);
    free(layout->nodes);
    free(layout);
}

/* Walking -------------------------------------------------------------------------------------- */

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the datatype's nesting */
int layout_walk(const layout_t *layout, const weir_type_node_t *root, uintptr_t base,
                uint64_t bytes, visitor_t visit, void *arg)
{
    uintptr_t at = base + root->offset;
    if (!root->children && bytes) {
        uint64_t whole = bytes / root->size;
        uint64_t rest = bytes % root->size;
        if (whole)
            TRY(visit(arg, at, root->size, whole, root->stride));
        return rest ? visit(arg, at + whole * root->stride, rest, 1, 0) : MPI_SUCCESS;
    }
    for (; bytes; at += root->stride)
        for (uint32_t i = 0; i < root->children && bytes; i++) {
            const weir_type_node_t *child = &layout->nodes[root->first_child + i];
            uint64_t share = weir_min(child->count * child->size, bytes);
            TRY(layout_walk(layout, child, at, share, visit, arg));
            bytes -= share;
        }
    return MPI_SUCCESS;
}

typedef struct {
    char *packed;
    bool unpacks;
} cursor_t;

static inline void copy_sized(char *to, int64_t to_stride, const char *from, int64_t from_stride,
                              uint64_t size, uint64_t count)
{
    for (int64_t i = 0; i < (int64_t)count; i++)
        memcpy(to + i * to_stride, from + i * from_stride, size);
}

static int copy_runs(void *arg, uintptr_t first, uint64_t size, uint64_t count, int64_t stride)
{
    cursor_t *cursor = arg;
    char *to = cursor->unpacks ? (char *)first : cursor->packed;
    const char *from = cursor->unpacks ? cursor->packed : (char *)first;
    int64_t to_stride = cursor->unpacks ? stride : (int64_t)size;
    int64_t from_stride = cursor->unpacks ? (int64_t)size : stride;
    /* With a constant size, each copy is one instruction. */
    if (size == 4)
        copy_sized(to, to_stride, from, from_stride, 4, count);
    else if (size == 8)
        copy_sized(to, to_stride, from, from_stride, 8, count);
    else
        copy_sized(to, to_stride, from, from_stride, size, count);
    cursor->packed += size * count;
    return MPI_SUCCESS;
}

void layout_copy(const layout_t *layout, const weir_type_node_t *root, uintptr_t base,
                 uint64_t bytes, char *packed, bool unpacks)
{
    layout_walk(layout, root, base, bytes, copy_runs, &(cursor_t){packed, unpacks});
}
