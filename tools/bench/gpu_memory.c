#include "gpu_memory.h"

#include "fatal.h"

#include <sys/param.h>

enum { ARENA_GIB = 3, SLICE_ALIGNMENT = 512 };

/* It lasts for as long as it has slices. */
static struct {
    char *start;
    size_t used;
    int slices;
} arena;

static void *take_slice(size_t bytes)
{
    const size_t capacity = (size_t)ARENA_GIB << 30;
    if (bytes > capacity - arena.used)
        die("the buffers do not fit in the arena of %d GiB: try smaller --sizes", ARENA_GIB);
    if (arena.slices++ == 0)
        arena.start = gpu_alloc(capacity);
    arena.used += roundup(bytes, SLICE_ALIGNMENT);
    return arena.start + (capacity - arena.used);
}

static void release_slice(void *slice)
{
    (void)slice;
    if (--arena.slices > 0)
        return;
    gpu_free(arena.start);
    arena.used = 0;
}

const char *gpu_memory_name(gpu_memory_t memory)
{
    static const char *const names[GPU_MEMORY_COUNT] = {"plain", "pool", "arena", "registered"};
    return names[memory];
}

const heap_t *gpu_memory_heap(gpu_memory_t memory)
{
    static const heap_t pool = {.is_gpu = true, .allocate = gpu_alloc_pool, .release = gpu_free};
    static const heap_t slices = {.is_gpu = true, .allocate = take_slice, .release = release_slice};
    static const heap_t to_register = {.is_gpu = true, .allocate = gpu_alloc, .release = gpu_free};
    static const heap_t *const heaps[GPU_MEMORY_COUNT] = {&heap_gpu, &pool, &slices, &to_register};
    return heaps[memory];
}
