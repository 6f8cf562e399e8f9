#include "buffer.h"

#include "gpu/kernels.h"
#include "require_memory.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

static void *allocate_pages(size_t bytes)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    return require_memory(aligned_alloc(page, roundup(bytes, page)));
}

const heap_t heap_host = {.allocate = allocate_pages, .release = free};
const heap_t heap_pinned = {.allocate = gpu_alloc_pinned, .release = gpu_free_pinned};
const heap_t heap_gpu = {.is_gpu = true, .allocate = gpu_alloc, .release = gpu_free};

void heap_copy(const heap_t *heap, void *to, const void *from, size_t bytes, gpu_stream_t *gpu)
{
    if (!heap->is_gpu) {
        memcpy(to, from, bytes);
        return;
    }
    gpu_copy(to, from, bytes, gpu);
    gpu_stream_sync(gpu);
}

static size_t pitch_of(const buffer_t *buffer)
{
    return buffer->pitch ? buffer->pitch : sizeof(double);
}

void buffer_allocate(buffer_t *buffer)
{
    size_t span = howmany(buffer_content_bytes(buffer), sizeof(double)) * pitch_of(buffer);
    span = roundup(span, SIGNAL_ALIGNMENT);
    buffer->memory = buffer->heap->allocate(span + (size_t)MOST_VIEWS * SIGNAL_ROOM);
    buffer->start = buffer->memory;
    buffer->signals = buffer->memory + span;
}

void buffer_release(buffer_t *buffer)
{
    if (buffer->memory)
        buffer->heap->release(buffer->memory);
    buffer->memory = NULL;
}

buffer_t buffer_view(const buffer_t *whole, size_t bytes, size_t offset, int index)
{
    buffer_t view = *whole;
    view.bytes = bytes;
    view.start += offset;
    view.signals += (size_t)index * SIGNAL_ROOM;
    return view;
}

buffer_t buffer_packed_like(const buffer_t *model, const heap_t *heap)
{
    buffer_t buffer = {.heap = heap, .bytes = model->bytes, .slots = model->slots};
    buffer_allocate(&buffer);
    return buffer;
}

void buffer_write(const buffer_t *buffer, gpu_stream_t *gpu, pattern_t pattern)
{
    if (!buffer->heap->is_gpu)
        pattern_write_on_cpu(pattern);
    else if (pattern.bytes)
        launch_pattern_write(pattern, gpu);
}

static void pack_on_host(char *to, size_t to_pitch, const char *from, size_t from_pitch,
                         size_t doubles)
{
    for (size_t i = 0; i < doubles; i++)
        memcpy(to + i * to_pitch, from + i * from_pitch, sizeof(double));
}

void buffer_copy(const buffer_t *to, const buffer_t *from, gpu_stream_t *gpu)
{
    size_t bytes = buffer_content_bytes(from);
    size_t doubles = bytes / sizeof(double);
    bool has_gaps = to->pitch || from->pitch;
    bool is_on_gpu = to->heap->is_gpu || from->heap->is_gpu;
    if (bytes == 0)
        return;
    if (has_gaps && is_on_gpu)
        launch_pack(to->start, pitch_of(to), from->start, pitch_of(from), doubles, gpu);
    else if (has_gaps)
        pack_on_host(to->start, pitch_of(to), from->start, pitch_of(from), doubles);
    else if (is_on_gpu)
        gpu_copy(to->start, from->start, bytes, gpu);
    else
        memcpy(to->start, from->start, bytes);
}
