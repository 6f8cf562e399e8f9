/* Stands in for this folder in a build without CUDA, where only gpu_absence is called. */
#include "blas.h"
#include "fatal.h"
#include "kernels.h"

const char *gpu_absence(void)
{
    return "this weir-bench was built without CUDA";
}

#define ABSENT(signature)                                                                          \
    signature                                                                                      \
    {                                                                                              \
        die("%s: %s", __func__, gpu_absence());                                                    \
    }

#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters) */
ABSENT(void gpu_open(int local_rank, gpu_info_t *info))
ABSENT(void gpu_enter_thread(void))
ABSENT(void *gpu_alloc(size_t bytes))
ABSENT(void *gpu_alloc_pool(size_t bytes))
ABSENT(void gpu_free(void *memory))
ABSENT(void *gpu_alloc_pinned(size_t bytes))
ABSENT(void gpu_free_pinned(void *memory))
ABSENT(gpu_stream_t *gpu_stream_create(void))
ABSENT(void gpu_stream_destroy(gpu_stream_t *stream))
ABSENT(void gpu_stream_sync(gpu_stream_t *stream))
ABSENT(gpu_event_t *gpu_event_create(void))
ABSENT(void gpu_event_destroy(gpu_event_t *event))
ABSENT(void gpu_event_record(gpu_event_t *event, gpu_stream_t *stream))
ABSENT(void gpu_event_sync(gpu_event_t *event))
ABSENT(gpu_event_t *gpu_timing_event_create(void))
ABSENT(double gpu_seconds_between(gpu_event_t *start, gpu_event_t *end))
ABSENT(void gpu_capture_begin(gpu_stream_t *stream))
ABSENT(gpu_graph_t *gpu_capture_end(gpu_stream_t *stream))
ABSENT(void gpu_graph_destroy(gpu_graph_t *graph))
ABSENT(void gpu_graph_launch(gpu_graph_t *graph, gpu_stream_t *stream))
ABSENT(void gpu_copy(void *to, const void *from, size_t bytes, gpu_stream_t *stream))
ABSENT(void gpu_zero(void *memory, size_t bytes, gpu_stream_t *stream))
ABSENT(void kernels_load(void))
ABSENT(void launch_tiny_kernel(gpu_stream_t *stream))
ABSENT(void launch_fma(long steps, gpu_stream_t *stream))
ABSENT(void launch_pack(char *to, size_t to_pitch, const char *from, size_t from_pitch,
                        size_t doubles, gpu_stream_t *stream))
ABSENT(void launch_pattern_write(pattern_t pattern, gpu_stream_t *stream))
ABSENT(void launch_pattern_check(pattern_t pattern, size_t *wrong, gpu_stream_t *stream))
ABSENT(void launch_particles(const particle_task_t *task, gpu_stream_t *stream))
ABSENT(void launch_cg(const cg_task_t *task, gpu_stream_t *stream))
ABSENT(void launch_pingpong(volley_t volley, weir_window_t *window, weir_stream_t *weir,
                            gpu_stream_t *stream))
ABSENT(void launch_steps(weir_plan_t *plan, size_t bytes, long steps, gpu_stream_t *stream))
ABSENT(void launch_echo(volley_t volley, gpu_stream_t *stream))
ABSENT(const char *blas_absence(void))
ABSENT(blas_t *blas_create_for_gemm(gpu_stream_t *stream))
ABSENT(blas_t *blas_create_for_dot(gpu_stream_t *stream))
ABSENT(void blas_destroy(blas_t *blas))
ABSENT(void launch_dot(const blas_t *blas, const double *x, const double *y, int count,
                       double *result))
ABSENT(void launch_gemm(const blas_t *blas, gemm_type_t type))
/* NOLINTEND(misc-unused-parameters) */
