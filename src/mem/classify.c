#include "mem/classify.h"

#include "base/sizes.h"

weir_status_t weir_buffer_check(const char *function, const char *name, const void *buffer,
                                size_t bytes, weir_memory_t *memory)
{
    *memory = (weir_memory_t){.kind = WEIR_MEMORY_PAGEABLE};
    if (bytes == 0)
        return WEIR_OK;
    if (!buffer)
        return weir_fail(WEIR_ERR_ARGUMENT, "%s: %s is NULL, but bytes is %zu", function, name,
                         bytes);
    if (bytes > PTRDIFF_MAX)
        return weir_fail(WEIR_ERR_ARGUMENT,
                         "%s: bytes is %zu, which was negative before it became a size_t", function,
                         bytes);
    if (weir_accelerator())
        weir_accelerator()->classify(buffer, memory);
    if (memory->kind == WEIR_MEMORY_PAGEABLE)
        return WEIR_OK;
    uint64_t capacity = memory->base + memory->size - (uintptr_t)buffer;
    if (memory->exportable && bytes > capacity)
        return weir_fail(WEIR_ERR_ARGUMENT,
                         "%s: bytes is %zu, but %s lies %zu bytes before the end of its allocation",
                         function, bytes, name, (size_t)capacity);
    /* A kernel cannot use a buffer that is registered only in part. */
    if (memory->kind == WEIR_MEMORY_PINNED && (bytes > capacity || !memory->address))
        memory->kind = WEIR_MEMORY_PAGEABLE;
    return WEIR_OK;
}

void weir_mem_make_copies_wait(const weir_memory_t *memory)
{
    static atomic_uint_fast64_t treated[256];
    atomic_uint_fast64_t *slot = &treated[memory->id % WEIR_COUNT_OF(treated)];
    if (*slot == memory->id || !weir_accelerator()->make_copies_wait)
        return;
    weir_accelerator()->make_copies_wait(memory);
    *slot = memory->id;
}
