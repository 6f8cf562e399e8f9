/* The stream of the stand-in GPU, on which the stand-in NCCL enqueues too. */
#ifndef TEST_STAND_IN_STREAM_H
#define TEST_STAND_IN_STREAM_H

#include <stddef.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    void (*run)(const void *arguments);
    _Alignas(max_align_t) char arguments[192];
} task_t;

/* Work that has not run. A graph is such a queue too. */
struct CUstream_st {
    task_t *tasks;
    size_t count;
    size_t capacity;
};

static inline void enqueue(struct CUstream_st *stream, void (*run)(const void *),
                           const void *arguments, size_t bytes)
{
    if (stream->count == stream->capacity) {
        stream->capacity = 2 * stream->capacity + 1;
        stream->tasks = reallocarray(stream->tasks, stream->capacity, sizeof(task_t));
    }
    if (!stream->tasks || bytes > sizeof stream->tasks->arguments)
        abort();
    task_t *task = &stream->tasks[stream->count++];
    task->run = run;
    memcpy(task->arguments, arguments, bytes);
}

#endif
