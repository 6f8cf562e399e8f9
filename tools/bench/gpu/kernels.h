/* The benchmarks' kernels. A launch only enqueues, and an error ends the job. */
#ifndef BENCH_KERNELS_H
#define BENCH_KERNELS_H

#include "cg/passes.h"
#include "gpu.h"
#include "particles/passes.h"
#include "pattern.h"

#include <stdbool.h>
#include <weir/weir.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Rounds that one kernel runs. Each side's signal counts the rounds that it has sent. */
typedef struct {
    const char *out;
    char *in;
    size_t bytes;
    size_t signal_offset; /* from `in` */
    size_t window_offset; /* of `in` */
    uint64_t rounds_done;
    long rounds;
    int peer;
    bool sends_first;
    bool computes;
} volley_t;

/* CUDA loads a kernel at its first launch, and would wait there for a blocked stream. */
void kernels_load(void);

void launch_tiny_kernel(gpu_stream_t *stream);

/* Fills the GPU with multiply-adds, for a time in proportion to `steps`, which is at least 1. */
void launch_fma(long steps, gpu_stream_t *stream);

/* Pitches are the bytes from one double to the next. */
void launch_pack(char *to, size_t to_pitch, const char *from, size_t from_pitch, size_t doubles,
                 gpu_stream_t *stream);

/* The check stores a wrong place in pinned memory, or nothing. The stretch is not empty. */
void launch_pattern_write(pattern_t pattern, gpu_stream_t *stream);
void launch_pattern_check(pattern_t pattern, size_t *wrong, gpu_stream_t *stream);

void launch_cg(const cg_task_t *task, gpu_stream_t *stream);
void launch_particles(const particle_task_t *task, gpu_stream_t *stream);

/* The window lies over `in`. */
void launch_pingpong(volley_t volley, weir_window_t *window, weir_stream_t *weir,
                     gpu_stream_t *stream);

/* `bytes` is what the plan sends. */
void launch_steps(weir_plan_t *plan, size_t bytes, long steps, gpu_stream_t *stream);

/* Each round: waits for the signal of `out`, copies it to `in`, and signals there. */
void launch_echo(volley_t volley, gpu_stream_t *stream);

#ifdef __cplusplus
}
#endif

#endif
