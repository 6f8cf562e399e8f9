/* NVSHMEM: puts into symmetric memory, with signals. */
#include "mode.h"

#ifdef BENCH_HAS_NVSHMEM
#include "gpu/nvshmem_calls.h"

#include <stdlib.h>
#include <string.h>

static const heap_t heap_symmetric = {.is_gpu = true,
                                      .allocate = symmetric_allocate,
                                      .release = symmetric_release,
                                      .is_symmetric = true};

/* Its waits hold the GPU, so ranks that share one must all fit on it at once. */
static bool has_share_of_gpu(const group_t *group)
{
    int sharers = group_gpu_sharers(group);
    const char *text = getenv("CUDA_MPS_ACTIVE_THREAD_PERCENTAGE");
    bool has_mps = strcmp(group_place(group, group->rank)->gpu.mps, "no") != 0;
    return sharers == 1 || (has_mps && text && strtod(text, NULL) * sharers <= 100);
}

static int stop_with_mpi(MPI_Comm comm, int key, void *value, void *state)
{
    (void)comm, (void)key, (void)value, (void)state;
    symmetric_stop();
    return MPI_SUCCESS;
}

static const char *start_once(link_t *link)
{
    static int key = MPI_KEYVAL_INVALID;
    const group_t *group = link->group;
    if (group->size != group->job->size)
        return "it takes in all ranks of a job, so a pair needs a job of two";
    if (!all_agree(group->mpi, has_share_of_gpu(group)))
        return "ranks that share a GPU need MPS, and CUDA_MPS_ACTIVE_THREAD_PERCENTAGE at no more "
               "than 100 / their number";
    if (key != MPI_KEYVAL_INVALID)
        return NULL;
    if (group_placement(group) != OTHER_NODE)
        setenv("NVSHMEM_REMOTE_TRANSPORT", "none", 0);
    symmetric_start(group->job->rank, group->job->size);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, stop_with_mpi, &key, NULL);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
    return NULL;
}

static void prepare_signals(trial_t *trial)
{
    clear_signals(trial->link->group, &trial->payload->in);
}

static volley_t next_volley(trial_t *trial, long rounds)
{
    volley_t volley = trial_next_volley(trial, rounds);
    volley.peer = trial->link->group->job_ranks[volley.peer];
    return volley;
}

static void pingpong(trial_t *trial)
{
    gpu_stream_t *gpu = trial->link->group->gpu;
    volley_t volley = next_volley(trial, 1);
    uint64_t *signal = (uint64_t *)(volley.in + volley.signal_offset);
    if (!volley.sends_first)
        symmetric_wait(signal, trial->payload->rounds_signalled, gpu);
    trial_compute(trial);
    symmetric_put_signal(volley, gpu);
    if (volley.sends_first)
        symmetric_wait(signal, trial->payload->rounds_signalled, gpu);
}

static void pingpongs(trial_t *trial, long rounds)
{
    launch_symmetric_pingpong(next_volley(trial, rounds), trial->link->group->gpu);
}

static void prepare_window(trial_t *trial)
{
    clear_signals(trial->link->group, &trial->payload->out);
}

static void window(trial_t *trial)
{
    const payload_t *payload = trial->payload;
    const group_t *group = payload->group;
    const buffer_t *out = &payload->out;
    uint64_t *signal = (uint64_t *)out->signals;
    int peer = group->job_ranks[group->peer];
    bool sends = group->rank == 0 || payload->benchmark->is_both_ways;
    trial->payload->rounds_signalled++;
    for (int i = 0; sends && i < WINDOW; i++) {
        char *from = buffer_slot(out, i);
        symmetric_put(payload->in.start + (from - out->start), from, out->bytes, peer, group->gpu);
    }
    if (!sends)
        symmetric_wait(signal, trial->payload->rounds_signalled, group->gpu);
    symmetric_signal_after_puts(signal, trial->payload->rounds_signalled, peer, group->gpu);
    if (sends)
        symmetric_wait(signal, trial->payload->rounds_signalled, group->gpu);
}

static symmetric_step_t describe_step(const payload_t *payload)
{
    symmetric_step_t step = {.out = payload->out.start,
                             .in = payload->in.start,
                             .bytes = payload->in.bytes,
                             .signal_offset = buffer_signal_offset(&payload->in)};
    for (int i = 0; i < STEP_MESSAGES; i++)
        step.targets[i] = exchange_target(payload->benchmark, payload->group, i);
    return step;
}

/* One kernel, where NVSHMEM's stream calls would launch twelve. */
static void step(trial_t *trial)
{
    trial_compute(trial);
    launch_symmetric_exchange(describe_step(trial->payload), trial->link->group->gpu);
}

static void steps(trial_t *trial, long count)
{
    launch_symmetric_steps(describe_step(trial->payload), count, trial->link->group->gpu);
}

static const char *lacks_collective(const benchmark_t *benchmark, const group_t *group)
{
    (void)group;
    collective_t which = benchmark->collective;
    bool has_it = which == CALL_BARRIER || which == CALL_BROADCAST || which == CALL_ALLGATHER ||
                  which == CALL_ALLTOALL || which == CALL_ALLREDUCE || which == CALL_REDUCE_SCATTER;
    return has_it ? NULL : "NVSHMEM has no such collective";
}

static void collective(trial_t *trial)
{
    const payload_t *payload = trial->payload;
    symmetric_collective(payload->benchmark->collective, payload->out.start, payload->in.start,
                         payload->out.bytes, payload->group->gpu);
}

static const method_t pingpong_on_stream = {
    .heap = &heap_symmetric, .prepare = prepare_signals, .run_round = pingpong};
static const method_t pingpong_in_kernel = {
    .heap = &heap_symmetric, .prepare = prepare_signals, .run_in_kernel = pingpongs};
static const method_t window_on_stream = {
    .heap = &heap_symmetric, .prepare = prepare_window, .run_round = window};
static const method_t step_on_stream = {
    .heap = &heap_symmetric, .prepare = prepare_signals, .run_round = step};
static const method_t steps_in_kernel = {
    .heap = &heap_symmetric, .prepare = prepare_signals, .run_in_kernel = steps};
static const method_t collective_on_stream = {
    .obstacle = lacks_collective, .heap = &heap_symmetric, .run_round = collective};

const bench_mode_t mode_nvshmem = {
    .name = "nvshmem",
    .side = SIDE_OTHER,
    .needs = NEEDS_ONLY_GPUS,
    .only_enqueues = true,
    .follows_gpu_stream = true,
    .open = start_once,
    .methods = {[WORK_PINGPONG] = &pingpong_on_stream,
                [WORK_WINDOW] = &window_on_stream,
                [WORK_PUT] = &pingpong_on_stream,
                [WORK_STEP] = &step_on_stream,
                [WORK_COLLECTIVE] = &collective_on_stream},
};

const bench_mode_t mode_nvshmem_graph = {
    .name = "nvshmem-graph",
    .side = SIDE_OTHER,
    .needs = NEEDS_ONLY_GPUS,
    .only_enqueues = true,
    .follows_gpu_stream = true,
    .replays_graph = true,
    .open = start_once,
    .methods = {[WORK_STEP] = &step_on_stream, [WORK_COLLECTIVE] = &collective_on_stream},
};

const bench_mode_t mode_nvshmem_kernel = {
    .name = "nvshmem-kernel",
    .side = SIDE_OTHER,
    .needs = NEEDS_ONLY_GPUS,
    .open = start_once,
    .methods = {[WORK_PINGPONG] = &pingpong_in_kernel, [WORK_STEP] = &steps_in_kernel},
};
#else
static const char absence[] = "this weir-bench was built without NVSHMEM";

const bench_mode_t mode_nvshmem = {.name = "nvshmem", .absence = absence};
const bench_mode_t mode_nvshmem_graph = {.name = "nvshmem-graph", .absence = absence};
const bench_mode_t mode_nvshmem_kernel = {.name = "nvshmem-kernel", .absence = absence};
#endif
