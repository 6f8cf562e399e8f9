/* A layout is a typemap in the form that Weir's pack kernel takes. A run is contiguous bytes. */
#ifndef WEIR_MPI_DATA_LAYOUT_H
#define WEIR_MPI_DATA_LAYOUT_H

#include "layer.h"

/* A node, with the offsets of its lowest byte and past its highest. */
typedef struct {
    weir_type_node_t node;
    int64_t low, high;
} part_t;

typedef struct {
    part_t whole;
    int64_t extent;
    weir_type_node_t *nodes; /* the children of all its parts */
    size_t node_count, capacity;
    uint64_t alignment;
    MPI_Datatype element; /* the predefined type of all its data, or else MPI_DATATYPE_NULL */
    bool lacks_memory;
    bool is_permanent; /* holders are not counted */
    atomic_int holders;
    _Atomic(weir_scratch_t *) table;
} layout_t;

static inline uint64_t part_bytes(const part_t *part)
{
    return part->node.count * part->node.size;
}

static inline bool part_is_run(const part_t *part)
{
    return part->node.count == 1 && !part->node.children;
}

static inline part_t part_run(uint64_t bytes)
{
    return (part_t){{.count = 1, .size = bytes}, 0, (int64_t)bytes};
}

part_t part_shift(part_t part, int64_t offset);

/* Does not change a finished layout, if `part` is that layout's `whole`. */
part_t part_repeat(layout_t *layout, part_t part, int64_t count, int64_t stride);

/* Copies the whole of another layout. */
part_t part_import(layout_t *layout, const layout_t *other);

/* Consecutive parts. Zero it at first. */
typedef struct {
    weir_type_node_t *nodes;
    size_t count, capacity;
    int64_t low, high;
} sequence_t;

void sequence_add(layout_t *layout, sequence_t *sequence, part_t part);
part_t sequence_close(layout_t *layout, sequence_t *sequence);

/* NULL if there is no memory. */
layout_t *layout_create(void);

/* On failure it releases the layout. */
int layout_finish(layout_t *layout, part_t whole, int64_t extent);

/* The data of `count` elements of a finished layout. */
int layout_repeat(layout_t *layout, MPI_Count count, part_t *part);

void layout_hold(layout_t *layout);
void layout_release(layout_t *layout);

uint64_t node_alignment(const weir_type_node_t *node);

/* Gets `count` runs of `size` bytes, in the order of packing. Returns an error class. */
typedef int (*visitor_t)(void *arg, uintptr_t first, uint64_t size, uint64_t count, int64_t stride);

/* Visits the first `bytes` of the root's data. */
int layout_walk(const layout_t *layout, const weir_type_node_t *root, uintptr_t base,
                uint64_t bytes, visitor_t visit, void *arg);

/* Copies the same bytes to `packed`, or from it. */
void layout_copy(const layout_t *layout, const weir_type_node_t *root, uintptr_t base,
                 uint64_t bytes, char *packed, bool unpacks);

#endif
