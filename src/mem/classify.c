#include "mem/classify.h"

#include "base/sizes.h"

#include <errno.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

static uint64_t bytes_to_end(const weir_memory_t *memory, const void *buffer)
{
    return memory->base + memory->size - (uintptr_t)buffer;
}

static weir_status_t refuse_overrun(const char *function, const char *name, size_t bytes,
                                    uint64_t capacity)
{
    return weir_fail(WEIR_ERR_ARGUMENT,
                     "%s: bytes is %zu, but %s lies %zu bytes before the end of its allocation",
                     function, bytes, name, (size_t)capacity);
}

weir_status_t weir_buffer_classify(const char *function, const char *name, const void *buffer,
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
    const uint64_t capacity = bytes_to_end(memory, buffer);
    if ((memory->exportable || memory->is_pooled) && bytes > capacity)
        return refuse_overrun(function, name, bytes, capacity);
    /* A kernel cannot use a buffer that is registered only in part. */
    if (memory->kind == WEIR_MEMORY_PINNED && (bytes > capacity || !memory->address))
        memory->kind = WEIR_MEMORY_PAGEABLE;
    return WEIR_OK;
}

/* A futex call that is to wake nobody only reads its word, and no sandbox forbids it. */
static bool is_readable(const void *pointer)
{
    const uintptr_t word = (uintptr_t)pointer & ~(sizeof(uint32_t) - 1);
    return syscall(SYS_futex, word, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0UL, word, 0) >= 0 ||
           errno != EFAULT;
}

static bool is_reserved(const void *pointer)
{
    const uintptr_t page = (uintptr_t)pointer & ~((uintptr_t)getpagesize() - 1);
    return msync((void *)page, 1, MS_ASYNC) == 0 || errno != ENOMEM;
}

/* A buffer may span several of VMM's ranges, or of the host's mappings. So only the kind of memory
 * at its end can show that it is too long. That takes a call, which short buffers are spared. */
static bool ends_in_like_memory(const weir_memory_t *memory, const char *buffer, size_t bytes)
{
    const bool is_long = bytes >= WEIR_MIB;
    if (memory->kind == WEIR_MEMORY_PAGEABLE)
        return !is_long || is_reserved(buffer + bytes - 1);
    if (memory->kind != WEIR_MEMORY_DEVICE || memory->exportable || memory->is_pooled ||
        (!is_long && bytes <= bytes_to_end(memory, buffer)))
        return true;
    weir_memory_t last = {.kind = WEIR_MEMORY_PAGEABLE};
    weir_accelerator()->classify(buffer + bytes - 1, &last);
    return last.kind != WEIR_MEMORY_PAGEABLE && last.kind != WEIR_MEMORY_MANAGED &&
           !last.exportable && !last.is_pooled;
}

weir_status_t weir_buffer_check(const char *function, const char *name, const void *buffer,
                                size_t bytes, weir_memory_t *memory)
{
    WEIR_TRY(weir_buffer_classify(function, name, buffer, bytes, memory));
    if (memory->kind == WEIR_MEMORY_MANAGED && bytes > bytes_to_end(memory, buffer))
        return refuse_overrun(function, name, bytes, bytes_to_end(memory, buffer));
    if (ends_in_like_memory(memory, buffer, bytes))
        return WEIR_OK;
    return weir_fail(WEIR_ERR_ARGUMENT,
                     "%s: bytes is %zu, which takes %s past the end of its allocation", function,
                     bytes, name);
}

/* The driver does not know a graph's allocation until the graph runs, and it may be an earlier
 * capture's graph. But its addresses are reserved, and closed to the CPU. */
weir_status_t weir_buffer_check_captured(const char *function, const char *name, const void *buffer,
                                         const weir_device_t *device, weir_memory_t *memory)
{
    if (memory->kind != WEIR_MEMORY_PAGEABLE || is_readable(buffer))
        return WEIR_OK;
    if (!is_reserved(buffer))
        return weir_fail(WEIR_ERR_ARGUMENT, "%s: %s is %p, which is neither host nor GPU memory",
                         function, name, buffer);
    *memory = (weir_memory_t){
        .kind = WEIR_MEMORY_DEVICE, .address = (uintptr_t)buffer, .ordinal = device->ordinal};
    return WEIR_OK;
}

weir_status_t weir_buffer_check_lasting(const char *function, const char *name, const void *buffer,
                                        size_t bytes, weir_memory_t *memory)
{
    WEIR_TRY(weir_buffer_check(function, name, buffer, bytes, memory));
    if (!bytes || memory->kind != WEIR_MEMORY_PAGEABLE || is_readable(buffer))
        return WEIR_OK;
    return weir_fail(
        WEIR_ERR_ARGUMENT,
        "%s: %s is neither host nor GPU memory; if a graph allocates it, launch that first",
        function, name);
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
