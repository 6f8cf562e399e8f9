/* Memory for messages. */
#ifndef BENCH_BUFFER_H
#define BENCH_BUFFER_H

#include "gpu/gpu.h"
#include "pattern.h"

#include <stdbool.h>

typedef struct {
    bool is_gpu;
    void *(*allocate)(size_t bytes);
    void (*release)(void *memory);
    bool is_symmetric; /* all ranks must allocate alike */
} heap_t;

extern const heap_t heap_host, heap_pinned, heap_gpu;

/* A row of slots, each for one message or for one rank's block. */
typedef struct {
    const heap_t *heap;
    char *memory; /* what was allocated */
    char *start;
    char *signals; /* SIGNAL_ROOM bytes after the content */
    size_t bytes;  /* of one slot */
    int slots;
    size_t pitch; /* if not 0, the content is doubles that lie so many bytes apart */
} buffer_t;

enum { SIGNAL_ALIGNMENT = 128, SIGNAL_ROOM = 1024, MOST_VIEWS = 11 };

static inline size_t buffer_content_bytes(const buffer_t *buffer)
{
    return buffer->bytes * (size_t)buffer->slots;
}

/* Consecutive messages take the slots in turn. */
static inline char *buffer_slot(const buffer_t *buffer, int message)
{
    return buffer->start + (size_t)(message % buffer->slots) * buffer->bytes;
}

static inline size_t buffer_signal_offset(const buffer_t *buffer)
{
    return (size_t)(buffer->signals - buffer->start);
}

/* The bytes from `memory` to the end of the signals. */
static inline size_t buffer_extent(const buffer_t *buffer)
{
    return (size_t)(buffer->signals - buffer->memory) + SIGNAL_ROOM;
}

void buffer_allocate(buffer_t *buffer);
void buffer_release(buffer_t *buffer);

/* Shorter slots in the same memory, `offset` bytes on. Each index has its own signals. */
buffer_t buffer_view(const buffer_t *whole, size_t bytes, size_t offset, int index);

/* A new buffer for the same content, without gaps. */
buffer_t buffer_packed_like(const buffer_t *model, const heap_t *heap);

/* Packs and unpacks as the pitches say. If either is on the GPU, it only enqueues. */
void buffer_copy(const buffer_t *to, const buffer_t *from, gpu_stream_t *gpu);

/* Writes a stretch of a pattern in the buffer. On the GPU it only enqueues. */
void buffer_write(const buffer_t *buffer, gpu_stream_t *gpu, pattern_t pattern);

/* Between the CPU's memory and that of the heap, either way. Waits for the copy. */
void heap_copy(const heap_t *heap, void *to, const void *from, size_t bytes, gpu_stream_t *gpu);

#endif
