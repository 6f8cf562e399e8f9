/*
 * Addresses that are known to be host memory: the main thread's stack, the heap and the program's
 * static data. Asking the driver would add a tenth to a small message between CPUs. Its answers
 * cannot be cached, since it may later map GPU memory where host memory has been.
 */
#ifndef WEIR_MPI_DATA_HOST_H
#define WEIR_MPI_DATA_HOST_H

#include "data/datatype.h"

/* The end of the heap. UCX intercepts sbrk, and makes system calls even for a query. */
extern void *heap_end __asm__("__curbrk");

typedef struct {
    uintptr_t start, bytes;
} range_t;

typedef struct {
    range_t stack, statics;
    uintptr_t heap_start;
} host_map_t;

extern host_map_t host_map;

/* Until this is called, no address is known. */
void host_map_init(void);

static inline bool host_surely_has(uintptr_t address)
{
    return address - host_map.stack.start < host_map.stack.bytes ||
           address - host_map.statics.start < host_map.statics.bytes ||
           (host_map.heap_start && address >= host_map.heap_start &&
            address < (uintptr_t)__atomic_load_n(&heap_end, __ATOMIC_RELAXED));
}

bool host_has_by_driver(const void *buffer, size_t bytes);

/* Whether the data need no view: they are up to `limit` bytes of a common type, in host memory. */
static inline bool host_has_plainly(const void *buffer, MPI_Count count, MPI_Datatype type,
                                    size_t limit, size_t *bytes)
{
    const layout_t *layout = datatype_slot(type)->layout;
    if (!layout || (uint64_t)count > limit)
        return false;
    *bytes = count * layout->extent;
    return *bytes <= limit &&
           (host_surely_has((uintptr_t)buffer) || host_has_by_driver(buffer, *bytes));
}

#endif
