/* The kinds of GPU memory on which Weir's modes can run. */
#ifndef BENCH_GPU_MEMORY_H
#define BENCH_GPU_MEMORY_H

#include "buffer.h"

typedef enum { GPU_PLAIN, GPU_POOL, GPU_ARENA, GPU_REGISTERED, GPU_MEMORY_COUNT } gpu_memory_t;

/* As --gpu-memory spells it. */
const char *gpu_memory_name(gpu_memory_t memory);

/* Each kind has its own, so no two share a buffer. */
const heap_t *gpu_memory_heap(gpu_memory_t memory);

#endif
