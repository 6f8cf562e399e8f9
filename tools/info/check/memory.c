#include "memory.h"

#include "deadline.h"
#include "driver.h"
#include "fatal.h"
#include "gpu.h"

#include <stdlib.h>
#include <string.h>

enum { OFFSETS = 1 << 16, TRANSFER_STRIDE = 40503, SENDER_STRIDE = 9973 };

typedef struct {
    char *to;
    const char *from;
    size_t bytes;
} copy_t;

static char *allocate(bool is_gpu, size_t bytes)
{
    return is_gpu ? gpu_allocate(bytes) : must_allocate(bytes);
}

static space_t make_space(bool is_gpu, size_t buffer_bytes, size_t pattern_bytes, size_t log_bytes)
{
    space_t space = {.is_gpu = is_gpu, .bytes = FLAG_BYTES + 2 * buffer_bytes};
    space.flags = allocate(is_gpu, space.bytes);
    space.out = space.flags + FLAG_BYTES;
    space.in = space.out + buffer_bytes;
    space.pattern = allocate(is_gpu, pattern_bytes);
    space.log = allocate(is_gpu, log_bytes);
    return space;
}

memory_t memory_open(size_t largest, struct CUstream_st *cuda)
{
    size_t buffer_bytes = largest + SPARE_BYTES;
    size_t pattern_bytes = buffer_bytes + (size_t)OFFSETS * ALIGNMENT;
    memory_t memory = {.log_bytes = 2 * buffer_bytes, .cuda = cuda};
    memory.host = make_space(false, buffer_bytes, pattern_bytes, memory.log_bytes);
    for (size_t at = 0; at < pattern_bytes; at += sizeof(uint64_t))
        memcpy(memory.host.pattern + at, &(uint64_t){scramble(at)}, sizeof(uint64_t));
    step_require(weir_stream_create_host(&memory.host_stream));
    if (cuda) {
        memory.gpu = make_space(true, buffer_bytes, pattern_bytes, memory.log_bytes);
        gpu_write(memory.gpu.pattern, memory.host.pattern, pattern_bytes);
    }
    return memory;
}

void memory_close(memory_t *memory)
{
    step_require(weir_stream_destroy(memory->host_stream));
    free(memory->host.flags);
    free(memory->host.pattern);
    free(memory->host.log);
}

size_t memory_payload_offset(uint64_t transfer, int sender)
{
    return (transfer * TRANSFER_STRIDE + (uint64_t)sender * SENDER_STRIDE) % OFFSETS * ALIGNMENT;
}

static void run_copy(void *argument)
{
    const copy_t *copy = argument;
    memcpy(copy->to, copy->from, copy->bytes);
}

void memory_copy(const memory_t *memory, const space_t *space, char *to, const char *from,
                 size_t bytes, weir_stream_t *stream)
{
    /* A batch makes two copies for each transfer, and has ended before the next begins. */
    static copy_t copies[2 * MOST_IN_BATCH];
    static size_t count;
    if (bytes == 0)
        return;
    if (space->is_gpu) {
        step_require_cuda(driver.copy_async((uintptr_t)to, (uintptr_t)from, bytes, memory->cuda));
    } else if (stream == WEIR_NOW) {
        memcpy(to, from, bytes);
    } else {
        copy_t *copy = &copies[count++ % (sizeof copies / sizeof *copies)];
        *copy = (copy_t){to, from, bytes};
        step_require(weir_stream_call(stream, run_copy, copy));
    }
}

const char *memory_read_log(const memory_t *memory, const space_t *space, size_t bytes)
{
    if (space->is_gpu && bytes)
        gpu_read(memory->host.log, space->log, bytes);
    return memory->host.log;
}

void memory_clear_flags(const space_t *space)
{
    if (space->is_gpu)
        gpu_write(space->flags, (char[FLAG_BYTES]){0}, FLAG_BYTES);
    else
        memset(space->flags, 0, FLAG_BYTES);
}
