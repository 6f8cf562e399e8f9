/* What kind of memory a caller's buffer is. This calls CUDA, so do not hold the progress lock. */
#ifndef WEIR_MEM_CLASSIFY_H
#define WEIR_MEM_CLASSIFY_H

#include "device/device.h"

/* Checks and classifies the argument `name` of `function`. An empty buffer counts as pageable. */
weir_status_t weir_buffer_check(const char *function, const char *name, const void *buffer,
                                size_t bytes, weir_memory_t *memory);

/* The same, but it sees only the end of a cudaMalloc block. MPIs take a receive whose count is
 * beyond its buffer, as long as the message is not. */
weir_status_t weir_buffer_classify(const char *function, const char *name, const void *buffer,
                                   size_t bytes, weir_memory_t *memory);

/* Corrects weir_buffer_check's answer for a buffer in a call that `device` is capturing. */
weir_status_t weir_buffer_check_captured(const char *function, const char *name, const void *buffer,
                                         const weir_device_t *device, weir_memory_t *memory);

/* weir_buffer_check for a plan or a window. These have no stream that would name the GPU of a
 * graph's allocation, so it refuses one that does not exist yet. */
weir_status_t weir_buffer_check_lasting(const char *function, const char *name, const void *buffer,
                                        size_t bytes, weir_memory_t *memory);

/* Has cudaMemcpy and cudaMemset on the allocation finish before they return. */
void weir_mem_make_copies_wait(const weir_memory_t *memory);

static inline bool weir_cpu_reaches(const weir_memory_t *memory)
{
    return memory->kind == WEIR_MEMORY_PAGEABLE || memory->kind == WEIR_MEMORY_PINNED;
}

static inline bool weir_device_reaches(const weir_device_t *device, const weir_memory_t *memory)
{
    return memory->kind == WEIR_MEMORY_DEVICE ? memory->ordinal == device->ordinal
                                              : memory->kind != WEIR_MEMORY_PAGEABLE;
}

#endif
