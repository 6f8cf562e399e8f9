/*
 * Linked ahead of weir-bench's own CUDA code, this runs its GPU modes on the CPU.
 *
 * Work runs only when its stream is awaited, so a missing wait gives wrong data. At other times GPU
 * memory faults. All ranks share one GPU, and TEST_MPS says whether that has MPS. Weir's plans,
 * dot products and allreduces run with WEIR_NOW when their turn comes; its other calls have no
 * stand-in.
 */
#include "stand_in_stream.h"

#include "cg/solver.h"
#include "dot.h"
#include "fatal.h"
#include "gpu/blas.h"
#include "gpu/kernels.h"
#include "particles/atoms.h"

#include <stdio.h>
#include <sys/mman.h>
#include <sys/param.h>

enum { MEMORY_BYTES = 64 << 20, ALIGNMENT = 256 };

static char *arena;
static size_t used;
static gpu_stream_t *weirs_stream;
static gpu_stream_t before_capture;
static bool has_graph;

static void allow_access(bool is_allowed)
{
    if (mprotect(arena, MEMORY_BYTES, is_allowed ? PROT_READ | PROT_WRITE : PROT_NONE) != 0)
        die("cannot protect the stand-in's GPU memory");
}

/* No MPI can read this memory. */
int MPIX_Query_cuda_support(void)
{
    return 0;
}

const char *gpu_absence(void)
{
    return NULL;
}

void gpu_open(int local_rank, gpu_info_t *info)
{
    (void)local_rank;
    *info = (gpu_info_t){.name = "stand-in", .bus = "0000:00:00.0"};
    snprintf(info->mps, sizeof info->mps, "%s", getenv("TEST_MPS") ?: "yes");
    arena = mmap(NULL, MEMORY_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    allow_access(false);
}

void *gpu_alloc(size_t bytes)
{
    char *start = arena + used;
    used += roundup(bytes, ALIGNMENT);
    if (used > MEMORY_BYTES)
        die("the stand-in's GPU memory is used up");
    return start;
}

void *gpu_alloc_pool(size_t bytes)
{
    return gpu_alloc(bytes);
}

void gpu_free(void *memory)
{
    (void)memory;
}

void *gpu_alloc_pinned(size_t bytes)
{
    return must_allocate(bytes);
}

void gpu_free_pinned(void *memory)
{
    free(memory);
}

gpu_stream_t *gpu_stream_create(void)
{
    return must_allocate(sizeof(gpu_stream_t));
}

void gpu_stream_destroy(gpu_stream_t *stream)
{
    free(stream->tasks);
    free(stream);
}

static void run_queue(const void *arguments)
{
    const gpu_stream_t *queue = arguments;
    for (size_t i = 0; i < queue->count; i++)
        queue->tasks[i].run(queue->tasks[i].arguments);
}

void gpu_stream_sync(gpu_stream_t *stream)
{
    allow_access(true);
    run_queue(stream);
    stream->count = 0;
    allow_access(false);
}

void gpu_capture_begin(gpu_stream_t *stream)
{
    if (has_graph)
        die("a graph has outlasted its mode's turn");
    has_graph = true;
    before_capture = *stream;
    *stream = (gpu_stream_t){0};
}

gpu_graph_t *gpu_capture_end(gpu_stream_t *stream)
{
    gpu_stream_t *graph = gpu_stream_create();
    *graph = *stream;
    *stream = before_capture;
    return (gpu_graph_t *)graph;
}

void gpu_graph_destroy(gpu_graph_t *graph)
{
    has_graph = false;
    gpu_stream_destroy((gpu_stream_t *)graph);
}

void gpu_graph_launch(gpu_graph_t *graph, gpu_stream_t *stream)
{
    enqueue(stream, run_queue, graph, sizeof(gpu_stream_t));
}

typedef struct {
    void *to;
    const void *from; /* NULL for zeros */
    size_t bytes;
} copy_t;

static void run_copy(const void *arguments)
{
    const copy_t *copy = arguments;
    if (copy->from)
        memcpy(copy->to, copy->from, copy->bytes);
    else
        memset(copy->to, 0, copy->bytes);
}

void gpu_copy(void *to, const void *from, size_t bytes, gpu_stream_t *stream)
{
    enqueue(stream, run_copy, &(copy_t){to, from, bytes}, sizeof(copy_t));
}

void gpu_zero(void *memory, size_t bytes, gpu_stream_t *stream)
{
    gpu_copy(memory, NULL, bytes, stream);
}

void launch_tiny_kernel(gpu_stream_t *stream)
{
    (void)stream;
}

typedef struct {
    pattern_t pattern;
    size_t *wrong; /* NULL to write it */
} pattern_task_t;

static void run_pattern(const void *arguments)
{
    const pattern_task_t *task = arguments;
    if (task->wrong)
        pattern_check_on_cpu(task->pattern, task->wrong);
    else
        pattern_write_on_cpu(task->pattern);
}

void launch_pattern_check(pattern_t pattern, size_t *wrong, gpu_stream_t *stream)
{
    enqueue(stream, run_pattern, &(pattern_task_t){pattern, wrong}, sizeof(pattern_task_t));
}

void launch_pattern_write(pattern_t pattern, gpu_stream_t *stream)
{
    launch_pattern_check(pattern, NULL, stream);
}

static void run_pass(const void *task)
{
    solver_run_on_cpu((void *)task);
}

void launch_cg(const cg_task_t *task, gpu_stream_t *stream)
{
    enqueue(stream, run_pass, task, sizeof *task);
}

static void run_particles(const void *task)
{
    atoms_run_on_cpu((void *)task);
}

void launch_particles(const particle_task_t *task, gpu_stream_t *stream)
{
    enqueue(stream, run_particles, task, sizeof *task);
}

const char *blas_absence(void)
{
    return NULL;
}

blas_t *blas_create_for_dot(gpu_stream_t *stream)
{
    return (blas_t *)stream;
}

void blas_destroy(blas_t *blas)
{
    (void)blas;
}

static void run_dot(const void *arguments)
{
    const dot_t *dot = arguments;
    *dot->result = 0;
    for (int i = 0; i < dot->count; i++)
        *dot->result += dot->x[i] * dot->y[i];
}

void launch_dot(const blas_t *blas, const double *x, const double *y, int count, double *result)
{
    enqueue((gpu_stream_t *)blas, run_dot, &(dot_t){x, y, count, result}, sizeof(dot_t));
}

/* The linker's --wrap chooses these names. */
/* NOLINTBEGIN(bugprone-reserved-identifier) */
__typeof__(weir_plan_create) __real_weir_plan_create;
__typeof__(weir_plan_reverse) __real_weir_plan_reverse;
__typeof__(weir_plan_bind) __real_weir_plan_bind;
__typeof__(weir_plan_run) __real_weir_plan_run;
__typeof__(weir_allreduce) __real_weir_allreduce;
__typeof__(weir_dot) __real_weir_dot;

weir_status_t __wrap_weir_stream_from_cuda(gpu_stream_t *cuda, weir_stream_t **stream)
{
    weirs_stream = cuda;
    return weir_stream_create_host(stream);
}

weir_status_t __wrap_weir_stream_sync(weir_stream_t *stream)
{
    (void)stream;
    gpu_stream_sync(weirs_stream);
    return WEIR_OK;
}

weir_status_t __wrap_weir_plan_create(size_t count, const weir_transfer_t *transfers,
                                      weir_comm_t *comm, weir_plan_t **plan)
{
    allow_access(true);
    weir_status_t status = __real_weir_plan_create(count, transfers, comm, plan);
    allow_access(false);
    return status;
}

weir_status_t __wrap_weir_plan_reverse(weir_plan_t *plan, weir_type_t type, weir_op_t op,
                                       weir_plan_t **reverse)
{
    allow_access(true);
    weir_status_t status = __real_weir_plan_reverse(plan, type, op, reverse);
    allow_access(false);
    return status;
}

weir_status_t __wrap_weir_plan_bind(weir_plan_t *plan, size_t count, void *const *buffers)
{
    allow_access(true);
    weir_status_t status = __real_weir_plan_bind(plan, count, buffers);
    allow_access(false);
    return status;
}

/* A plan, a dot product, or else an allreduce. */
typedef struct {
    weir_plan_t *plan;
    const void *out;
    void *in;
    size_t count;
    weir_type_t type;
    weir_op_t op;
    weir_comm_t *comm;
    const void *y;
} call_t;

static void run_call(const void *arguments)
{
    const call_t *call = arguments;
    if (call->plan)
        must_weir(__real_weir_plan_run(call->plan, WEIR_NOW));
    else if (call->y)
        must_weir(__real_weir_dot(call->out, call->y, call->count, call->type, call->in, call->comm,
                                  WEIR_NOW));
    else
        must_weir(__real_weir_allreduce(call->out, call->in, call->count, call->type, call->op,
                                        call->comm, WEIR_NOW));
}

static weir_status_t call_on(weir_stream_t *stream, call_t call)
{
    if (stream != WEIR_NOW) {
        enqueue(weirs_stream, run_call, &call, sizeof call);
        return WEIR_OK;
    }
    allow_access(true);
    run_call(&call);
    allow_access(false);
    return WEIR_OK;
}

weir_status_t __wrap_weir_plan_run(weir_plan_t *plan, weir_stream_t *stream)
{
    return call_on(stream, (call_t){.plan = plan});
}

weir_status_t __wrap_weir_allreduce(const void *out, void *in, size_t count, weir_type_t type,
                                    weir_op_t op, weir_comm_t *comm, weir_stream_t *stream)
{
    return call_on(stream, (call_t){NULL, out, in, count, type, op, comm, NULL});
}

weir_status_t __wrap_weir_dot(const void *x, const void *y, size_t count, weir_type_t type,
                              double *result, weir_comm_t *comm, weir_stream_t *stream)
{
    return call_on(stream, (call_t){NULL, x, result, count, type, WEIR_SUM, comm, y});
}
/* NOLINTEND(bugprone-reserved-identifier) */
