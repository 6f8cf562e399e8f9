#include "benchmark.h"

#include "particles/passes.h"

#include <limits.h>
#include <math.h>
#include <string.h>
#include <sys/param.h>

/* Larger windows share slots, as in the OSU benchmarks, or they would measure the DRAM. */
enum { WINDOW_MOST_BYTES = 1 << 20 };
enum { LONGEST_SIDE = 512 };

#define COLLECTIVE(text, which)                                                                    \
    {                                                                                              \
        .name = (text), .figure = "microseconds a call", .work = WORK_COLLECTIVE,                  \
        .collective = (which)                                                                      \
    }

#define GROWTH(text)                                                                               \
    {                                                                                              \
        .name = (text), .figure = "microseconds an item", .work = WORK_GROWTH, .sizes = { 8 }      \
    }

const benchmark_t benchmarks[] = {
    {.name = "pingpong", .figure = "microseconds one way", .work = WORK_PINGPONG},
    {.name = "pingpong-kernel",
     .figure = "microseconds for a kernel and one way",
     .work = WORK_PINGPONG,
     .computes = true},
    {.name = "bandwidth", .figure = "GB/s", .unit = GB_PER_SECOND, .work = WORK_WINDOW},
    {.name = "bibandwidth",
     .figure = "GB/s of both ways together",
     .unit = GB_PER_SECOND,
     .work = WORK_WINDOW,
     .is_both_ways = true},
    {.name = "rate",
     .figure = "millions of messages a second",
     .unit = MILLIONS_PER_SECOND,
     .work = WORK_WINDOW,
     .sizes = {8, 64, 512}},
    {.name = "put", .figure = "microseconds one way", .work = WORK_PUT},
    {.name = "get", .figure = "microseconds a get", .work = WORK_GET},
    {.name = "face", .figure = "microseconds an exchange", .work = WORK_FACE, .sizes = {512 << 10}},
    {.name = "plan", .figure = "microseconds an exchange", .work = WORK_PLAN},
    {.name = "step",
     .figure = "microseconds a step",
     .work = WORK_STEP,
     .sizes = {8 << 10},
     .computes = true},
    {.name = "cg", .figure = "microseconds an iteration", .work = WORK_CG, .sizes = {27 << 10}},
    {.name = "particles",
     .figure = "microseconds a step",
     .work = WORK_PARTICLES,
     .sizes = {48 << 10, 1536 << 10}},
    {.name = "dot",
     .figure = "microseconds a dot product",
     .work = WORK_DOT,
     .sizes = {8000, 800000, 8000000}},
    {.name = "overlap",
     .figure = "a computation's time beside an operation over its time alone",
     .work = WORK_OVERLAP},
    {.name = "idle",
     .figure = "microseconds one way after a wait",
     .work = WORK_IDLE,
     .sizes = {8}},
    GROWTH("matching"),
    GROWTH("waiting"),
    GROWTH("setup"),
    {.name = "threads",
     .figure = "millions of messages a second",
     .unit = MILLIONS_PER_SECOND,
     .work = WORK_THREADS,
     .sizes = {8}},
    COLLECTIVE("barrier", CALL_BARRIER),
    COLLECTIVE("broadcast", CALL_BROADCAST),
    COLLECTIVE("allgather", CALL_ALLGATHER),
    COLLECTIVE("allgatherv", CALL_ALLGATHERV),
    COLLECTIVE("gather", CALL_GATHER),
    COLLECTIVE("gatherv", CALL_GATHERV),
    COLLECTIVE("scatter", CALL_SCATTER),
    COLLECTIVE("scatterv", CALL_SCATTERV),
    COLLECTIVE("alltoall", CALL_ALLTOALL),
    COLLECTIVE("alltoallv", CALL_ALLTOALLV),
    COLLECTIVE("reduce", CALL_REDUCE),
    COLLECTIVE("allreduce", CALL_ALLREDUCE),
    COLLECTIVE("reduce-scatter", CALL_REDUCE_SCATTER),
    COLLECTIVE("scan", CALL_SCAN),
    {.name = "copy", .figure = "microseconds a copy", .work = WORK_COPY},
    {.name = "handover",
     .figure = "microseconds to the GPU and back",
     .work = WORK_HANDOVER,
     .sizes = {8, 512, 4 << 10}},
};

const benchmark_t *benchmark_named(const char *name)
{
    for (int i = 0; i < BENCHMARK_COUNT; i++)
        if (strcmp(benchmarks[i].name, name) == 0)
            return &benchmarks[i];
    return NULL;
}

scope_t benchmark_scope(const benchmark_t *benchmark)
{
    work_t work = benchmark->work;
    if (work == WORK_PLAN || work == WORK_STEP || work == WORK_CG || work == WORK_PARTICLES ||
        work == WORK_DOT || work == WORK_COLLECTIVE)
        return SCOPE_JOB;
    return work == WORK_COPY || work == WORK_HANDOVER ? SCOPE_PROCESS : SCOPE_PAIR;
}

bool benchmark_takes_memory(const benchmark_t *benchmark, memory_t memory)
{
    work_t work = benchmark->work;
    if (work == WORK_HANDOVER)
        return memory == HOST_GPU;
    if (work == WORK_PINGPONG && benchmark->computes)
        return memory == GPU_GPU;
    if (work == WORK_OVERLAP)
        return memory != HOST_GPU;
    if (work == WORK_FACE || benchmark_is_in_growth(benchmark) ||
        benchmark_scope(benchmark) == SCOPE_JOB)
        return memory == HOST_HOST || memory == GPU_GPU;
    return true;
}

bool benchmark_is_barrier(const benchmark_t *benchmark)
{
    return benchmark->work == WORK_COLLECTIVE && benchmark->collective == CALL_BARRIER;
}

bool benchmark_is_in_all(const benchmark_t *benchmark)
{
    return benchmark->work != WORK_OVERLAP && benchmark->work != WORK_IDLE &&
           !benchmark_is_in_growth(benchmark);
}

bool benchmark_is_in_growth(const benchmark_t *benchmark)
{
    return benchmark->work == WORK_GROWTH || benchmark->work == WORK_THREADS;
}

bool benchmark_suits_sweep(const benchmark_t *benchmark)
{
    work_t work = benchmark->work;
    return work == WORK_PINGPONG || work == WORK_WINDOW || work == WORK_PUT || work == WORK_GET ||
           work == WORK_PLAN || work == WORK_STEP || work == WORK_DOT ||
           (work == WORK_COLLECTIVE && !benchmark_is_barrier(benchmark));
}

/* The others repeat an operation, with a kernel or in another unit. */
bool benchmark_is_in_sweep(const benchmark_t *benchmark)
{
    return benchmark_suits_sweep(benchmark) && !benchmark->computes &&
           benchmark->unit != MILLIONS_PER_SECOND;
}

size_t benchmark_element_bytes(const benchmark_t *benchmark)
{
    if (benchmark->work == WORK_DOT)
        return sizeof(double);
    return benchmark_sums(benchmark) ? sizeof(float) : 1;
}

bool benchmark_sums(const benchmark_t *benchmark)
{
    return collective_sums(benchmark->collective);
}

int benchmark_messages_in_round(const benchmark_t *benchmark)
{
    if (benchmark->work == WORK_WINDOW)
        return benchmark->is_both_ways ? 2 * WINDOW : WINDOW;
    return benchmark->work == WORK_PINGPONG || benchmark->work == WORK_PUT ? 2 : 1;
}

static size_t side_of_face(size_t bytes)
{
    return (size_t)lround(sqrt((double)bytes / sizeof(double)));
}

const char *benchmark_size_obstacle(const benchmark_t *benchmark, size_t bytes, int ranks, int rows)
{
    size_t side = side_of_face(bytes);
    if (benchmark->work == WORK_FACE &&
        (side == 0 || side > LONGEST_SIDE || side * side * sizeof(double) != bytes))
        return "a face is N x N doubles with N from 1 to 512, such as 512K for 256";
    if (benchmark->work == WORK_CG &&
        (bytes == 0 || bytes % (CG_MESSAGES * sizeof(double)) || bytes > rows * sizeof(double)))
        return "a halo is a multiple of 16 bytes, from 16 to 8 times --rows";
    if ((benchmark_sums(benchmark) || benchmark->work == WORK_OVERLAP) && bytes % sizeof(float))
        return "a sum of floats needs a multiple of 4 bytes";
    if (benchmark->work == WORK_PARTICLES &&
        (bytes % ATOM_BYTES || bytes / ATOM_BYTES < MOST_BORDER_ATOMS))
        return "a capacity is 24 bytes for each of 2000 atoms or more, such as 48K";
    if (benchmark->work == WORK_DOT && bytes % sizeof(double))
        return "a vector of doubles needs a multiple of 8 bytes";
    collective_t which = benchmark->collective;
    bool has_offsets = which == CALL_ALLGATHERV || which == CALL_GATHERV ||
                       which == CALL_SCATTERV || which == CALL_ALLTOALLV;
    if (has_offsets && bytes * (size_t)ranks > INT_MAX)
        return "the blocks of all ranks must stay below 2G, where MPI's offsets end";
    return NULL;
}

role_t benchmark_role(const benchmark_t *benchmark, const group_t *group)
{
    return (role_t){benchmark->collective, group->rank, group->size, ROOT};
}

static const heap_t *heap_of(const group_t *group, int side)
{
    return memory_is_gpu(group->memory, side) ? &heap_gpu : &heap_host;
}

void benchmark_shape(const benchmark_t *benchmark, const group_t *group, size_t bytes, int items,
                     buffer_t *out, buffer_t *in)
{
    *out = *in = (buffer_t){.heap = heap_of(group, group->rank != 0), .bytes = bytes, .slots = 1};
    switch (benchmark->work) {
    case WORK_WINDOW:
        out->slots = (int)MAX(1, MIN(WINDOW, WINDOW_MOST_BYTES / MAX(bytes, 1)));
        in->slots = benchmark->is_both_ways || group->rank != 0 ? out->slots : 0;
        break;
    case WORK_GROWTH:
    case WORK_THREADS:
        out->slots = group->rank == 0 ? items : 0;
        in->slots = group->rank == 0 ? 0 : items;
        break;
    case WORK_STEP:
        out->slots = in->slots = STEP_MESSAGES;
        break;
    case WORK_CG:
        out->slots = in->slots = CG_MESSAGES;
        out->bytes = in->bytes = bytes / CG_MESSAGES;
        break;
    case WORK_FACE:
        out->pitch = in->pitch = side_of_face(bytes) * sizeof(double);
        break;
    case WORK_COLLECTIVE:
        out->slots = collective_blocks_out(benchmark_role(benchmark, group));
        in->slots = collective_blocks_in(benchmark_role(benchmark, group));
        break;
    case WORK_COPY:
        in->heap = heap_of(group, 1);
        break;
    default:
        break;
    }
}

origin_t benchmark_origin(const benchmark_t *benchmark, const group_t *group, int slot)
{
    if (benchmark->work != WORK_COLLECTIVE)
        return (origin_t){exchange_source(benchmark, group, slot), slot};
    return collective_origin(benchmark_role(benchmark, group), slot);
}

static int exchange_distance(const benchmark_t *benchmark, const group_t *group, int message)
{
    if (benchmark->work == WORK_CG)
        return message == 0 ? 1 : group->size - 1;
    return 1 + message % MAX(group->size - 1, 1);
}

int exchange_target(const benchmark_t *benchmark, const group_t *group, int message)
{
    return (group->rank + exchange_distance(benchmark, group, message)) % group->size;
}

int exchange_source(const benchmark_t *benchmark, const group_t *group, int message)
{
    return (group->rank + group->size - exchange_distance(benchmark, group, message)) % group->size;
}
