/* Checks on the memory and the structs that callers pass. They call CUDA, so not under the lock. */
#ifndef WEIR_MEM_CLASSIFY_H
#define WEIR_MEM_CLASSIFY_H

#include "gpu/gpu.h"

/* Checks the argument `name` of `function`, and says what memory it is. No bytes are pageable. */
weir_status_t weir_buffer_check(const char *function, const char *name, const void *buffer,
                                size_t bytes, weir_memory_t *memory);

static inline bool weir_cpu_reaches(const weir_memory_t *memory)
{
    return memory->kind == WEIR_MEMORY_PAGEABLE || memory->kind == WEIR_MEMORY_PINNED;
}

static inline bool weir_gpu_reaches(const weir_gpu_t *gpu, const weir_memory_t *memory)
{
    return memory->kind == WEIR_MEMORY_DEVICE ? memory->ordinal == gpu->device->ordinal
                                              : memory->kind != WEIR_MEMORY_PAGEABLE;
}

/* Checks a struct that begins with its size. One from a later header may be longer than `known`, if
 * the rest is zero. */
weir_status_t weir_struct_check(const char *function, const char *name, const void *given,
                                size_t known);

/* The same for entry `index` of an array of them, which it finds. */
weir_status_t weir_struct_at(const char *function, const char *name, const void *array,
                             size_t index, size_t known, const void **entry);

/* Checks the arguments with which <weir/device.cuh> asks for the handle of an object. */
weir_status_t weir_check_export(const char *function, const void *object, const char *name,
                                int layout, const void *device);

#endif
