/* The little that the benchmarks need of CUDA. An error ends the job. */
#ifndef BENCH_GPU_H
#define BENCH_GPU_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct CUstream_st gpu_stream_t;
typedef struct CUevent_st gpu_event_t;
typedef struct CUgraphExec_st gpu_graph_t;

typedef struct {
    char name[256];
    char bus[32];
    char driver[16];
    char mps[4]; /* yes, no, or empty if CUDA cannot tell */
} gpu_info_t;

/* NULL if there is a GPU, or else the reason. */
const char *gpu_absence(void);

void gpu_open(int local_rank, gpu_info_t *info);

/* Gives the calling thread that GPU. */
void gpu_enter_thread(void);

void *gpu_alloc(size_t bytes);
void *gpu_alloc_pool(size_t bytes);
void gpu_free(void *memory);
void *gpu_alloc_pinned(size_t bytes);
void gpu_free_pinned(void *memory);

gpu_stream_t *gpu_stream_create(void);
void gpu_stream_destroy(gpu_stream_t *stream);
void gpu_stream_sync(gpu_stream_t *stream);

gpu_event_t *gpu_event_create(void);
void gpu_event_destroy(gpu_event_t *event);
void gpu_event_record(gpu_event_t *event, gpu_stream_t *stream);
void gpu_event_sync(gpu_event_t *event);

/* A thread that waits for such an event sleeps. */
gpu_event_t *gpu_timing_event_create(void);

/* Waits for `end`. */
double gpu_seconds_between(gpu_event_t *start, gpu_event_t *end);

void gpu_capture_begin(gpu_stream_t *stream);
gpu_graph_t *gpu_capture_end(gpu_stream_t *stream);
void gpu_graph_destroy(gpu_graph_t *graph);

/* The rest only enqueue. */
void gpu_graph_launch(gpu_graph_t *graph, gpu_stream_t *stream);
void gpu_copy(void *to, const void *from, size_t bytes, gpu_stream_t *stream);
void gpu_zero(void *memory, size_t bytes, gpu_stream_t *stream);

#ifdef __cplusplus
}
#endif

#endif
