/* Weir's modes. */
#include "weir_methods.h"

#include "fatal.h"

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

/* The CPU that packs host memory also runs the plan. */
static const char *open_where_packed(link_t *link)
{
    return link->group->gpu ? open_stream(link) : open_now(link);
}

static void close_weir(link_t *link)
{
    if (link->stream != WEIR_NOW)
        must_weir(weir_stream_destroy(link->stream));
    must_weir(weir_comm_destroy(link->weir));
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
        [WORK_COPY] = &copy_by_message, [WORK_GROWTH] = &own_calls, [WORK_THREADS] = &own_calls,   \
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
    .open = open_where_packed,
    .close = close_weir,
    .finish = drain,
    .methods = {[WORK_FACE] = &exchange_by_packed_plan},
};
