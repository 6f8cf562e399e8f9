/* What kind of memory a caller's buffer is. These call CUDA, so not under the progress lock. */
#ifndef WEIR_MEM_CLASSIFY_H
#define WEIR_MEM_CLASSIFY_H

#include "device/device.h"

/* Checks the argument `name` of `function`, and says what memory it is. No bytes are pageable. */
weir_status_t weir_buffer_check(const char *function, const char *name, const void *buffer,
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
