/* A mode is one way to do the benchmarks' work. */
#ifndef BENCH_MODE_H
#define BENCH_MODE_H

#include "gpu/kernels.h"
#include "gpu_memory.h"
#include "payload.h"

#include <weir/weir.h>

enum { MODE_COUNT = 20, MOST_LINKS = MODE_COUNT * GPU_MEMORY_COUNT };

typedef struct bench_mode bench_mode_t;

/* A mode that is open on a group, for one kind of GPU memory: a column of the table. */
typedef struct {
    const bench_mode_t *mode;
    const group_t *group;
    gpu_memory_t gpu_memory;
    char name[32];
    weir_comm_t *weir;
    weir_stream_t *stream;
    int tag; /* of Weir's messages */
    void *state;
    const char *nccl_version; /* NULL in the other modes */
} link_t;

/* A link at work on one size of one benchmark. The members after `regions` are the method's,
 * and are released with the trial. */
typedef struct {
    const link_t *link;
    payload_t *payload;
    weir_region_t *regions[2];
    buffer_t packed_out;
    buffer_t packed_in;
    weir_plan_t *plan;
    weir_plan_t *reverse_plan;
    weir_window_t *window;
    void *shared; /* from weir_shared_allocate */
    void *tables;
} trial_t;

typedef struct {
    /* Optional: NULL if it suits this benchmark and memory, or else the reason. */
    const char *(*obstacle)(const benchmark_t *benchmark, const group_t *group);
    const heap_t *heap; /* if it needs buffers of its own */
    /* Optional and collective. */
    void (*prepare)(trial_t *trial);
    /* One of these three. The last has one kernel run all the rounds. */
    void (*run_round)(trial_t *trial);
    void (*run_rounds)(trial_t *trial, long rounds);
    void (*run_in_kernel)(trial_t *trial, long rounds);
} method_t;

/* Between the ranks of a pair. */
typedef struct {
    void (*send)(const link_t *link, const buffer_t *buffer);
    void (*recv)(const link_t *link, const buffer_t *buffer);
    /* Starts WINDOW messages for each buffer that is not NULL, then awaits them all. */
    void (*window)(const link_t *link, const buffer_t *out, const buffer_t *in);
} messenger_t;

/* The speed-up is the best baseline's time over Weir's best. */
typedef enum { SIDE_BASELINE, SIDE_WEIR, SIDE_OTHER, SIDE_COUNT } side_t;

typedef enum { NEEDS_NOTHING, NEEDS_A_GPU, NEEDS_ONLY_GPUS } needs_t;

struct bench_mode {
    const char *name;
    const char *absence; /* why this build lacks it, or NULL */
    side_t side;
    needs_t needs;
    bool only_enqueues;      /* its calls return before the messages have moved */
    bool follows_gpu_stream; /* a send comes after the stream's kernels by itself */
    bool replays_graph;
    bool takes_any_gpu_memory; /* or else only plain */
    bool varies_plan;          /* a sweep takes it only if asked */

    /* Optional and collective. Gives NULL if the mode can run, or else the reason. */
    const char *(*open)(link_t *link);
    void (*close)(link_t *link);
    /* Optional: waits for work that is not on the group's GPU stream, and for its errors. */
    void (*finish)(const link_t *link);

    const messenger_t *messenger;
    const method_t *methods[WORK_COUNT];
};

extern const bench_mode_t mode_mpi, mode_mpi_staged, mode_memcpy, mode_memcpy_pinned, mode_weir_now,
    mode_weir_stream, mode_weir_graph, mode_weir_kernel, mode_weir_packed, mode_nvshmem,
    mode_nvshmem_graph, mode_nvshmem_kernel, mode_nccl, mode_nccl_graph, mode_weir_rebound,
    mode_weir_rebound_graph, mode_weir_reverse, mode_weir_reverse_graph, mode_cublas,
    mode_cublas_graph;

/* These work through the mode's messenger. */
extern const method_t pingpong_by_messages, window_by_messages;

/* Weir's stream: the group's GPU stream, or else a host stream. */
void link_create_stream(link_t *link);

/* Makes the mode's next call follow what is on the GPU's stream. */
void link_follow_gpu(const link_t *link);

/* Waits for what the mode has enqueued. */
void link_finish(const link_t *link);

/* Registers the payload, if the link is for such memory and it is no view. Deregister once all
 * ranks have drained. */
void trial_register(trial_t *trial);
void trial_deregister(trial_t *trial);

/* The tiny kernel, where the benchmark has one. */
void trial_compute(const trial_t *trial);

void trial_allocate_packed(trial_t *trial, const heap_t *heap);

/* Collective. Zeroes the signals after the content of a buffer. */
void clear_signals(const group_t *group, const buffer_t *buffer);

/* The next rounds of a ping-pong or a hand-over. */
volley_t trial_next_volley(trial_t *trial, long rounds);

#endif
