/* A shape is a transfer whose contiguous axes are merged. It is cut into chunks. */
#ifndef WEIR_PLAN_SHAPE_H
#define WEIR_PLAN_SHAPE_H

#include "base/sizes.h"
#include "comm/comm.h"

#include <weir/detail/layout.h>

/* Integers of the program's that are read or written in each round. */
typedef struct {
    uint64_t at; /* 0 if there are none */
    unsigned bytes;
    size_t count;
    weir_memory_t memory;
} weir_integers_t;

typedef struct {
    bool sends;
    int peer, tag;
    size_t position; /* among the caller's transfers */
    uint64_t bytes, element_bytes;
    uint64_t buffer, run_bytes;
    uint64_t low, high;  /* the range of addresses that it touches */
    unsigned dimensions; /* the fastest first; a list has one */
    uint64_t counts[WEIR_MOST_DIMENSIONS];
    int64_t strides[WEIR_MOST_DIMENSIONS];
    size_t *indices; /* its own copy */
    weir_integers_t device_list, device_count;
    weir_memory_t memory; /* with the address of `buffer` */
    uint32_t least_chunk; /* see plan/chunking.c */

    size_t argument; /* of weir_plan_bind that moves it, */
    uint64_t origin; /* and the pointer that this stands for */
    uint32_t binds;  /* its index among the plan's buffers, or WEIR_NO_BUFFER */
} weir_shape_t;

/* Checks the transfers. Returns those with a peer, sorted. Free the shapes also after a failure. */
weir_status_t weir_shapes_read(const char *function, size_t count, const weir_transfer_t *transfers,
                               const weir_comm_t *comm, weir_shape_t **shapes, size_t *shape_count);
void weir_shapes_free(weir_shape_t *shapes, size_t count);

/* By direction, peer, tag and position. */
void weir_shapes_sort(weir_shape_t *shapes, size_t count);

/* Finds the shape's memory, and replaces its indices with a copy. */
weir_status_t weir_shape_adopt(const char *function, weir_shape_t *shape, const size_t *indices);

/* As a GPU sees the buffer, or the CPU. */
static inline uint64_t weir_shape_address(const weir_shape_t *shape, bool by_gpu)
{
    return by_gpu ? shape->memory.address : shape->buffer;
}

static inline uint64_t weir_integers_address(const weir_integers_t *integers, bool by_gpu)
{
    return by_gpu ? integers->memory.address : integers->at;
}

static inline bool weir_shape_is_counted(const weir_shape_t *shape)
{
    return shape->device_count.at;
}

/* Both sides of a message compute the same for these four. A counted message begins with a header,
 * in which each chunk has a word for the count. */
unsigned weir_shape_count_chunks(const weir_shape_t *shape);
uint64_t weir_shape_chunk_bytes(const weir_shape_t *shape, uint64_t first);
uint64_t weir_shape_header_bytes(const weir_shape_t *shape);
uint64_t weir_shape_slot_bytes(const weir_shape_t *shape);

/* 16, 8, 4 or 1: the widest unit that every run and element is aligned to. */
unsigned weir_shape_unit(const weir_shape_t *shape);

/* How the plan's mover finds a shape's memory. */
typedef struct {
    bool by_gpu;
    uint64_t offsets; /* of a list that weir_shape_list_offsets has written */
    uint64_t fault;
} weir_shape_view_t;

void weir_shape_list_offsets(const weir_shape_t *shape, int64_t *offsets);

/* Fills in the buffer's fields of the chunk that has the message's bytes from `first` on. */
weir_plan_chunk_t weir_shape_chunk(const weir_shape_t *shape, weir_shape_view_t view,
                                   uint64_t first, uint64_t bytes, unsigned unit);

#endif
