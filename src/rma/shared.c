/* Memory that the CPU and a GPU share. */
#include "rma/window.h"

#include <stdlib.h>

typedef struct {
    weir_link_t link;
    weir_host_area_t area;
} block_t;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static weir_link_t blocks;

static block_t *block_around(const void *memory)
{
    weir_list_for_each (link, &blocks) {
        block_t *block = weir_container_of(link, block_t, link);
        if ((uintptr_t)memory - (uintptr_t)block->area.at < block->area.key.bytes)
            return block;
    }
    return NULL;
}

static weir_status_t create_area(size_t bytes, weir_gpu_t *gpu, weir_host_area_t *area)
{
    WEIR_TRY(weir_host_area_create(bytes, weir_device_of(gpu), area));
    if (area->address == (uintptr_t)area->at)
        return WEIR_OK;
    weir_host_area_close(area);
    return weir_fail(WEIR_ERR_UNSUPPORTED,
                     "weir_shared_allocate: this GPU sees host memory at other addresses");
}

weir_status_t weir_shared_allocate(size_t bytes, weir_stream_t *stream, void **memory)
{
    WEIR_REQUIRE_POINTER(memory);
    *memory = NULL;
    WEIR_TRY(weir_check_not_finalized(__func__));
    WEIR_TRY(weir_stream_check_capturable(__func__, stream, &stream));
    if (bytes == 0 || bytes > PTRDIFF_MAX)
        return weir_fail(WEIR_ERR_ARGUMENT, "%s: bytes is %zu", __func__, bytes);
    block_t *block = calloc(1, sizeof *block);
    if (!block)
        return weir_fail_memory("shared memory");
    weir_status_t status = create_area(bytes, stream ? stream->gpu : NULL, &block->area);
    if (status != WEIR_OK) {
        free(block);
        return status;
    }
    *memory = block->area.at;
    pthread_mutex_lock(&mutex);
    weir_list_append(&blocks, &block->link);
    pthread_mutex_unlock(&mutex);
    return WEIR_OK;
}

weir_status_t weir_shared_free(void *memory)
{
    if (!memory)
        return WEIR_OK;
    pthread_mutex_lock(&mutex);
    block_t *block = block_around(memory);
    bool is_known = block && block->area.at == memory;
    if (is_known)
        weir_list_remove(&block->link);
    pthread_mutex_unlock(&mutex);
    if (!is_known)
        return weir_fail(WEIR_ERR_ARGUMENT, "%s: memory did not come from weir_shared_allocate",
                         __func__);
    weir_host_area_close(&block->area);
    free(block);
    return WEIR_OK;
}

void weir_shared_describe(const void *base, size_t bytes, weir_window_rkey_t *rkey)
{
    pthread_mutex_lock(&mutex);
    const block_t *block = block_around(base);
    uint64_t offset = block ? (uint64_t)((const char *)base - block->area.at) : 0;
    if (block && bytes <= block->area.key.bytes - offset) {
        rkey->has_host_key = true;
        rkey->host = block->area.key;
        rkey->host_offset = offset;
    }
    pthread_mutex_unlock(&mutex);
}
