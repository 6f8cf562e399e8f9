/* A pool of GPU and pinned memory: allocating takes milliseconds, and freeing waits for the GPU. */
#include "ext/ext.h"
#include "gpu/gpu.h"
#include "mem/alloc.h"

#include <stdlib.h>

#define SMALLEST (4 * WEIR_KIB)
#define SLAB_BYTES (2 * WEIR_MIB)
#define MOST_IDLE_BYTES (256 * WEIR_MIB) /* in a pool's blocks of a slab or more */

typedef struct pool pool_t;

typedef struct {
    weir_scratch_t scratch;
    weir_link_t link;
    const weir_gpu_t *gpu;
    pool_t *pool;
    size_t bytes;
    weir_host_area_t host; /* these two are empty in a part of a slab */
    weir_gpu_area_t device;
} block_t;

struct pool {
    weir_link_t idle[64]; /* by the logarithm of their size */
    size_t idle_bytes;
    weir_link_t slabs; /* never freed */
    size_t slab_left;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pool_t pools[WEIR_MOST_GPUS][2];

static int logarithm(size_t bytes)
{
    return 64 - __builtin_clzll(bytes - 1);
}

bool weir_ext_scratch_is_lost(const weir_scratch_t *scratch)
{
    const block_t *block = weir_container_of(scratch, block_t, scratch);
    return scratch->memory.kind == WEIR_MEMORY_DEVICE &&
           weir_mem_is_gone(block->gpu->device, scratch->memory.address, scratch->memory.id);
}

static void discard(block_t *block)
{
    weir_host_area_close(&block->host);
    weir_gpu_area_close(&block->device);
    free(block);
}

static weir_status_t allocate(weir_gpu_t *gpu, bool on_gpu, size_t bytes, block_t **made)
{
    block_t *block = calloc(1, sizeof *block);
    if (!block)
        return weir_fail_memory("scratch memory");
    weir_status_t status = on_gpu ? weir_gpu_area_create(bytes, &gpu->queue, &block->device)
                                  : weir_host_area_create(bytes, gpu->device, &block->host);
    if (status != WEIR_OK) {
        free(block);
        return status;
    }
    weir_host_area_seal(&block->host);
    block->pool = &pools[gpu->index][on_gpu];
    block->gpu = gpu;
    block->bytes = bytes;
    block->scratch.at = on_gpu ? (char *)(uintptr_t)block->device.address : block->host.at;
    block->scratch.memory =
        (weir_memory_t){.kind = WEIR_MEMORY_PINNED, .address = block->host.address};
    if (on_gpu)
        gpu->device->ops->classify(block->scratch.at, &block->scratch.memory);
    *made = block;
    return WEIR_OK;
}

static weir_status_t cut_from_slab(weir_gpu_t *gpu, bool on_gpu, size_t bytes, block_t **cut)
{
    pool_t *pool = &pools[gpu->index][on_gpu];
    if (pool->slab_left < bytes ||
        weir_ext_scratch_is_lost(&weir_container_of(pool->slabs.prev, block_t, link)->scratch)) {
        block_t *slab = NULL;
        WEIR_TRY(allocate(gpu, on_gpu, SLAB_BYTES, &slab));
        weir_list_append(&pool->slabs, &slab->link);
        pool->slab_left = SLAB_BYTES;
    }
    block_t *block = malloc(sizeof *block);
    if (!block)
        return weir_fail_memory("scratch memory");
    const block_t *slab = weir_container_of(pool->slabs.prev, block_t, link);
    *block = (block_t){.scratch = slab->scratch, .gpu = gpu, .pool = pool, .bytes = bytes};
    pool->slab_left -= bytes;
    block->scratch.at += pool->slab_left;
    block->scratch.memory.address += pool->slab_left;
    *cut = block;
    return WEIR_OK;
}

static weir_status_t take_locked(weir_gpu_t *gpu, bool on_gpu, size_t bytes, block_t **block)
{
    if (bytes > MOST_IDLE_BYTES)
        return allocate(gpu, on_gpu, bytes, block);
    pool_t *pool = &pools[gpu->index][on_gpu];
    int power = logarithm(weir_max(bytes, SMALLEST));
    bytes = (size_t)1 << power;
    for (weir_link_t *link; (link = weir_list_pop(&pool->idle[power]));) {
        *block = weir_container_of(link, block_t, link);
        pool->idle_bytes -= bytes < SLAB_BYTES ? 0 : bytes;
        if (!weir_ext_scratch_is_lost(&(*block)->scratch))
            return WEIR_OK;
        discard(*block);
    }
    return (bytes < SLAB_BYTES ? cut_from_slab : allocate)(gpu, on_gpu, bytes, block);
}

weir_status_t weir_ext_scratch_take(const weir_memory_t *near, bool on_gpu, size_t bytes,
                                    weir_scratch_t **scratch)
{
    weir_gpu_t *gpu = NULL;
    block_t *block = NULL;
    WEIR_TRY(weir_gpu_of_memory_at_once(near, &gpu));
    on_gpu &= gpu->has_kernels; /* a copy within the GPU may need a kernel */
    pthread_mutex_lock(&mutex);
    weir_status_t status = take_locked(gpu, on_gpu, bytes, &block);
    pthread_mutex_unlock(&mutex);
    *scratch = status == WEIR_OK ? &block->scratch : NULL;
    return status;
}

/* Frees the smallest idle blocks first: a program's sizes tend to grow, and these are the cheapest
 * to remake. */
static void make_room(pool_t *pool, size_t bytes)
{
    for (int power = logarithm(SLAB_BYTES); pool->idle_bytes + bytes > MOST_IDLE_BYTES;) {
        weir_link_t *link = weir_list_pop(&pool->idle[power]);
        if (!link) {
            power++;
            continue;
        }
        pool->idle_bytes -= (size_t)1 << power;
        discard(weir_container_of(link, block_t, link));
    }
}

void weir_ext_scratch_release(weir_scratch_t *scratch)
{
    if (!scratch)
        return;
    block_t *block = weir_container_of(scratch, block_t, scratch);
    pool_t *pool = block->pool;
    if (block->bytes > MOST_IDLE_BYTES) {
        discard(block);
        return;
    }
    pthread_mutex_lock(&mutex);
    if (block->bytes >= SLAB_BYTES) {
        make_room(pool, block->bytes);
        pool->idle_bytes += block->bytes;
    }
    weir_list_append(&pool->idle[logarithm(block->bytes)], &block->link);
    pthread_mutex_unlock(&mutex);
}
