/* Gathers a vector's blocks in one buffer, or scatters them from it. */
#include "queue.h"

#include <stdlib.h>
#include <string.h>

enum { COPIES_AT_ONCE = 64 };

struct vector {
    char *buffer;
    weir_ext_gpu_t *gpu; /* NULL if the CPU reaches the blocks */
    size_t next_block, copied_bytes;
    size_t copy_count;
    weir_ext_copy_t *copies; /* in flight, for blocks in GPU memory */
    struct iovec blocks[];
};

static weir_status_t find_gpu(const struct iovec *block, weir_ext_gpu_t **gpu)
{
    weir_memory_t memory;
    WEIR_TRY(weir_ext_classify("a vector", "a block", block->iov_base, block->iov_len, &memory));
    return weir_cpu_reaches(&memory) ? WEIR_OK : weir_ext_copy_prepare(&memory, gpu);
}

weir_status_t vector_create(const struct iovec *blocks, size_t count, bool is_inline,
                            vector_t **vector)
{
    weir_ext_gpu_t *gpu = NULL;
    size_t bytes = 0;
    for (size_t i = 0; i < count; bytes += blocks[i++].iov_len)
        if (!bytes)
            WEIR_TRY(find_gpu(&blocks[i], &gpu));
    if (gpu && is_inline)
        return refuse("inline data must lie in host memory");
    const size_t copies = gpu ? COPIES_AT_ONCE : 0;
    vector_t *made =
        malloc(sizeof *made + count * sizeof *blocks + copies * sizeof *made->copies + bytes);
    if (!made)
        return weir_fail_memory("a vector");
    *made = (vector_t){.gpu = gpu, .copies = (weir_ext_copy_t *)(void *)(made->blocks + count)};
    made->buffer = (char *)(made->copies + copies);
    if (count)
        memcpy(made->blocks, blocks, count * sizeof *blocks);
    for (size_t i = 0; is_inline && made->copied_bytes < bytes;
         made->copied_bytes += blocks[i++].iov_len)
        memcpy(made->buffer + made->copied_bytes, blocks[i].iov_base, blocks[i].iov_len);
    *vector = made;
    return WEIR_OK;
}

char *vector_buffer(vector_t *vector)
{
    return vector->buffer;
}

/* Returns whether the copy has been made or started. */
static bool try_copy(vector_t *vector, const weir_ext_op_t *op, char *block, size_t bytes)
{
    const bool scatters = op->kind == WEIR_EXT_RECV;
    char *packed = vector->buffer + vector->copied_bytes;
    if (!vector->gpu) {
        memcpy(scatters ? block : packed, scatters ? packed : block, bytes);
        return true;
    }
    if (vector->copy_count == COPIES_AT_ONCE)
        return false;
    weir_ext_copy_t *copy = &vector->copies[vector->copy_count];
    *copy = (weir_ext_copy_t){vector->gpu, block, packed, bytes, .to_gpu = scatters};
    if (!weir_ext_copy_try_start(copy, op->comm))
        return false;
    vector->copy_count++;
    return true;
}

bool vector_pack(weir_ext_op_t *op, size_t bytes)
{
    vector_t *vector = weir_container_of(op, work_t, op)->vector;
    for (; vector->copy_count; vector->copy_count--)
        if (!weir_ext_copy_try_complete(&vector->copies[vector->copy_count - 1]))
            return false;
    for (; vector->copied_bytes < bytes; vector->next_block++) {
        const struct iovec *block = &vector->blocks[vector->next_block];
        const size_t length = weir_min(block->iov_len, bytes - vector->copied_bytes);
        if (length && !try_copy(vector, op, block->iov_base, length))
            return false;
        vector->copied_bytes += length;
    }
    return !vector->copy_count;
}
