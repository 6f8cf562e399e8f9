/*
 * Gathers a vector's blocks in one buffer, or scatters them from it. A block of GPU memory moves as
 * a message from this rank to itself, which any of Weir's kernels advances.
 */
#include "ext/dispatcher.h"
#include "mem/classify.h"

#include <stdlib.h>
#include <string.h>

enum { BLOCKS_AT_ONCE = 64 };

struct weir_vector {
    char *buffer;
    weir_gpu_t *gpu; /* NULL if the CPU reaches the blocks */
    size_t count, next, copied;
    size_t in_flight;
    weir_request_t *requests[2 * BLOCKS_AT_ONCE];
    struct iovec blocks[];
};

static weir_status_t find_gpu(const struct iovec *block, weir_gpu_t **gpu)
{
    weir_memory_t memory;
    WEIR_TRY(weir_buffer_check("a vector", "a block", block->iov_base, block->iov_len, &memory));
    if (weir_cpu_reaches(&memory))
        return WEIR_OK;
    WEIR_TRY(weir_gpu_of_memory(&memory, gpu));
    return weir_gpu_reach(*gpu, weir_own_process(), &(weir_side_t){0});
}

weir_status_t weir_ext_vector_create(const struct iovec *blocks, size_t count, bool reads_now,
                                     weir_vector_t **vector)
{
    weir_gpu_t *gpu = NULL;
    size_t bytes = 0;
    for (size_t i = 0; i < count; bytes += blocks[i++].iov_len)
        if (!bytes)
            WEIR_TRY(find_gpu(&blocks[i], &gpu));
    if (gpu && reads_now)
        return weir_fail(WEIR_ERR_ARGUMENT, "inline data must lie in host memory");
    weir_vector_t *made = malloc(sizeof *made + count * sizeof *blocks + bytes);
    if (!made)
        return weir_fail_memory("a vector");
    memset(made, 0, offsetof(weir_vector_t, requests));
    made->buffer = (char *)(made->blocks + count);
    made->gpu = gpu;
    made->count = count;
    if (count)
        memcpy(made->blocks, blocks, count * sizeof *blocks);
    for (size_t i = 0; reads_now && made->copied < bytes; made->copied += blocks[i++].iov_len)
        memcpy(made->buffer + made->copied, blocks[i].iov_base, blocks[i].iov_len);
    *vector = made;
    return WEIR_OK;
}

void weir_ext_vector_destroy(weir_vector_t *vector)
{
    free(vector);
}

char *weir_vector_buffer(weir_vector_t *vector)
{
    return vector->buffer;
}

static void post(weir_vector_t *vector, weir_comm_t *comm, weir_internal_msg_t msg)
{
    msg.peer = comm->rank;
    msg.tag = WEIR_VECTOR_TAG;
    weir_comm_check(comm,
                    weir_internal_msg_post(comm, &msg, &vector->requests[vector->in_flight++]));
}

static void copy_block(weir_vector_t *vector, weir_comm_t *comm, char *block, size_t bytes,
                       bool scatters)
{
    char *packed = vector->buffer + vector->copied;
    vector->copied += bytes;
    if (!vector->gpu) {
        memcpy(scatters ? block : packed, scatters ? packed : block, bytes);
        return;
    }
    post(vector, comm,
         (weir_internal_msg_t){
             .sends = !scatters, .buffer = block, .bytes = bytes, .gpu = vector->gpu});
    post(vector, comm, (weir_internal_msg_t){.sends = scatters, .buffer = packed, .bytes = bytes});
}

bool weir_vector_advance(weir_vector_t *vector, weir_comm_t *comm, size_t bytes, bool scatters)
{
    while (vector->in_flight && weir_internal_msg_finish(&vector->requests[vector->in_flight - 1]))
        vector->in_flight--;
    if (vector->in_flight)
        return false;
    while (vector->copied < bytes) {
        if (vector->gpu &&
            (vector->in_flight == WEIR_COUNT_OF(vector->requests) || !weir_op_slots_free(true)))
            return false;
        const struct iovec *block = &vector->blocks[vector->next++];
        if (block->iov_len)
            copy_block(vector, comm, block->iov_base,
                       weir_min(block->iov_len, bytes - vector->copied), scatters);
    }
    return !vector->in_flight;
}
