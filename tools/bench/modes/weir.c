/* Weir's modes. */
#include "weir_methods.h"

#include "dot_methods.h"
#include "fatal.h"
#include "gpu/blas.h"
#include "particles/steps.h"

static const char *open_now(link_t *link)
{
    weir_options_t options = {.size = sizeof options, .name = link->name};
    must_weir(weir_comm_create(link->group->mpi, &options, &link->weir));
    link->stream = WEIR_NOW;
    return NULL;
}

static const char *open_stream(link_t *link)
{
    open_now(link);
    link_create_stream(link);
    return NULL;
}

/* With host memory, the calling thread does the work. */
static const char *open_where_memory_is(link_t *link)
{
    return link->group->gpu ? open_stream(link) : open_now(link);
}

static void close_weir(link_t *link)
{
    if (link->stream != WEIR_NOW)
        must_weir(weir_stream_destroy(link->stream));
    must_weir(weir_comm_destroy(link->weir));
}

static const char *open_cublas(link_t *link)
{
    const char *absence = blas_absence();
    if (!all_agree(link->group->mpi, !absence))
        return absence ?: "another rank cannot load cuBLAS";
    link->state = blas_create_for_dot(link->group->gpu);
    return open_stream(link);
}

static void close_cublas(link_t *link)
{
    close_weir(link);
    blas_destroy(link->state);
}

static void drain(const link_t *link)
{
    if (link->stream != WEIR_NOW)
        must_weir(weir_stream_sync(link->stream));
}

/* Weir's stream does not see a replay, or the user's own kernel. */
static void drain_through_cuda(const link_t *link)
{
    gpu_stream_sync(link->group->gpu);
    must_weir(weir_comm_error(link->weir));
}

static const char *lacks_stream(const benchmark_t *benchmark, const group_t *group)
{
    (void)benchmark;
    return group->memory == HOST_HOST ? NULL : "on a GPU, overlap needs a stream";
}

/* These benchmarks make their own calls, on the link's communicator and stream. */
static const method_t overlap_now = {.obstacle = lacks_stream};
static const method_t own_calls = {0};

#define METHODS_OF_THE_CPU(overlap)                                                                \
    {                                                                                              \
        [WORK_PINGPONG] = &pingpong_by_messages, [WORK_WINDOW] = &window_by_messages,              \
        [WORK_PUT] = &pingpong_by_puts, [WORK_GET] = &get_by_weir,                                 \
        [WORK_PLAN] = &exchange_by_plan, [WORK_STEP] = &exchange_by_plan,                          \
        [WORK_FACE] = &exchange_by_plan, [WORK_COLLECTIVE] = &collective_by_weir,                  \
        [WORK_COPY] = &copy_by_message, [WORK_PARTICLES] = &particles_by_plans,                    \
        [WORK_DOT] = &dot_by_weir, [WORK_GROWTH] = &own_calls, [WORK_THREADS] = &own_calls,        \
        [WORK_OVERLAP] = (overlap), [WORK_IDLE] = &pingpong_by_messages, [WORK_CG] = &cg_by_weir   \
    }

const bench_mode_t mode_weir_now = {
    .name = "weir-now",
    .side = SIDE_WEIR,
    .takes_any_gpu_memory = true,
    .open = open_now,
    .close = close_weir,
    .messenger = &messenger_of_weir,
    .methods = METHODS_OF_THE_CPU(&overlap_now),
};

const bench_mode_t mode_weir_stream = {
    .name = "weir-stream",
    .side = SIDE_WEIR,
    .only_enqueues = true,
    .follows_gpu_stream = true,
    .takes_any_gpu_memory = true,
    .open = open_stream,
    .close = close_weir,
    .finish = drain,
    .messenger = &messenger_of_weir,
    .methods = METHODS_OF_THE_CPU(&own_calls),
};

const bench_mode_t mode_weir_graph = {
    .name = "weir-graph",
    .side = SIDE_WEIR,
    .needs = NEEDS_ONLY_GPUS,
    .only_enqueues = true,
    .follows_gpu_stream = true,
    .replays_graph = true,
    .takes_any_gpu_memory = true,
    .open = open_stream,
    .close = close_weir,
    .finish = drain_through_cuda,
    .methods = {[WORK_PLAN] = &exchange_by_plan,
                [WORK_STEP] = &exchange_by_plan,
                [WORK_CG] = &cg_by_weir,
                [WORK_PARTICLES] = &particles_by_plans,
                [WORK_DOT] = &dot_by_weir,
                [WORK_FACE] = &exchange_by_plan,
                [WORK_COLLECTIVE] = &collective_by_weir,
                [WORK_IDLE] = &exchange_by_plan},
};

const bench_mode_t mode_weir_kernel = {
    .name = "weir-kernel",
    .side = SIDE_WEIR,
    .needs = NEEDS_A_GPU,
    .takes_any_gpu_memory = true,
    .open = open_stream,
    .close = close_weir,
    .finish = drain_through_cuda,
    .methods = {[WORK_PINGPONG] = &pingpong_in_kernel,
                [WORK_PLAN] = &steps_in_kernel,
                [WORK_STEP] = &steps_in_kernel,
                [WORK_HANDOVER] = &handover_in_kernel},
};

const bench_mode_t mode_weir_packed = {
    .name = "weir-packed",
    .side = SIDE_OTHER,
    .takes_any_gpu_memory = true,
    .open = open_where_memory_is,
    .close = close_weir,
    .finish = drain,
    .methods = {[WORK_FACE] = &exchange_by_packed_plan},
};

#define OF_A_PLAN(text, method)                                                                    \
    .name = (text), .side = SIDE_OTHER, .follows_gpu_stream = true, .varies_plan = true,           \
    .close = close_weir,                                                                           \
    .methods = {[WORK_PLAN] = (method), [WORK_STEP] = (method), [WORK_FACE] = (method)}
#define ON_THE_STREAM .open = open_where_memory_is, .finish = drain
#define IN_A_GRAPH                                                                                 \
    .needs = NEEDS_ONLY_GPUS, .only_enqueues = true, .replays_graph = true, .open = open_stream,   \
    .finish = drain_through_cuda

const bench_mode_t mode_weir_rebound = {OF_A_PLAN("weir-rebound", &exchange_by_rebound_plan),
                                        ON_THE_STREAM};
const bench_mode_t mode_weir_rebound_graph = {
    OF_A_PLAN("weir-rebound-graph", &exchange_by_rebound_plan), IN_A_GRAPH};
const bench_mode_t mode_weir_reverse = {OF_A_PLAN("weir-reverse", &exchange_by_reverse_plan),
                                        ON_THE_STREAM};
const bench_mode_t mode_weir_reverse_graph = {
    OF_A_PLAN("weir-reverse-graph", &exchange_by_reverse_plan), IN_A_GRAPH};

#define OF_CUBLAS(text)                                                                            \
    .name = (text), .side = SIDE_OTHER, .needs = NEEDS_ONLY_GPUS, .only_enqueues = true,           \
    .follows_gpu_stream = true, .open = open_cublas, .close = close_cublas,                        \
    .finish = drain_through_cuda, .methods = {[WORK_DOT] = &dot_by_cublas}

const bench_mode_t mode_cublas = {OF_CUBLAS("cublas")};
const bench_mode_t mode_cublas_graph = {OF_CUBLAS("cublas-graph"), .replays_graph = true};
