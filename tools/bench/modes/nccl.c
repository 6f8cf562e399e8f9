/* NCCL. What it has no call for is a group of sends and receives, as its manual advises. */
#include "cg/iteration.h"
#include "fatal.h"
#include "nccl_library.h"
#include "nccl_start.h"

static void require_nccl(int result)
{
    if (result != NCCL_SUCCESS)
        die("%s", nccl_failure(result));
}

static void close_nccl(link_t *link)
{
    require_nccl(nccl.destroy(link->state));
}

static void send_slot(const link_t *link, const buffer_t *buffer, int slot, int peer)
{
    require_nccl(nccl.send(buffer_slot(buffer, slot), buffer->bytes, NCCL_CHAR, peer, link->state,
                           link->group->gpu));
}

static void recv_slot(const link_t *link, const buffer_t *buffer, int slot, int peer)
{
    require_nccl(nccl.recv(buffer_slot(buffer, slot), buffer->bytes, NCCL_CHAR, peer, link->state,
                           link->group->gpu));
}

static void send_one(const link_t *link, const buffer_t *buffer)
{
    send_slot(link, buffer, 0, link->group->peer);
}

static void recv_one(const link_t *link, const buffer_t *buffer)
{
    recv_slot(link, buffer, 0, link->group->peer);
}

static void move_window(const link_t *link, const buffer_t *out, const buffer_t *in)
{
    require_nccl(nccl.group_start());
    for (int i = 0; in && i < WINDOW; i++)
        recv_slot(link, in, i, link->group->peer);
    for (int i = 0; out && i < WINDOW; i++)
        send_slot(link, out, i, link->group->peer);
    require_nccl(nccl.group_end());
}

static void exchange(const trial_t *trial)
{
    const link_t *link = trial->link;
    const payload_t *payload = trial->payload;
    require_nccl(nccl.group_start());
    for (int i = 0; i < payload->out.slots; i++) {
        recv_slot(link, &payload->in, i, exchange_source(payload->benchmark, link->group, i));
        send_slot(link, &payload->out, i, exchange_target(payload->benchmark, link->group, i));
    }
    require_nccl(nccl.group_end());
}

static void step(trial_t *trial)
{
    trial_compute(trial);
    exchange(trial);
}

static void exchange_halo(trial_t *trial)
{
    cg_pack(trial, &trial->payload->out);
    exchange(trial);
}

static void sum(trial_t *trial, const double *own, cg_task_t *next)
{
    const link_t *link = trial->link;
    require_nccl(nccl.allreduce(own, &next->scalars->sum, 1, NCCL_DOUBLE, NCCL_SUM, link->state,
                                link->group->gpu));
}

static void iterate(trial_t *trial)
{
    cg_iterate(trial, &(cg_calls_t){exchange_halo, sum});
}

/* Gather, scatter or alltoall: a slot for each rank, or else one for the root. */
static int move_blocks(const link_t *link, const buffer_t *out, const buffer_t *in)
{
    require_nccl(nccl.group_start());
    for (int i = 0; i < in->slots; i++)
        recv_slot(link, in, i, in->slots == 1 ? ROOT : i);
    for (int i = 0; i < out->slots; i++)
        send_slot(link, out, i, out->slots == 1 ? ROOT : i);
    return nccl.group_end();
}

static int call_collective(const link_t *link, const payload_t *payload)
{
    char *out = payload->out.start;
    char *in = payload->in.start;
    char *in_place = link->group->rank == ROOT ? out : in;
    size_t bytes = payload->out.bytes;
    size_t floats = bytes / sizeof(float);
    nccl_comm_t *comm = link->state;
    gpu_stream_t *gpu = link->group->gpu;
    switch (payload->benchmark->collective) {
    case CALL_BROADCAST:
        return nccl.broadcast(in_place, in_place, bytes, NCCL_CHAR, ROOT, comm, gpu);
    case CALL_ALLGATHER:
        return nccl.allgather(out, in, bytes, NCCL_CHAR, comm, gpu);
    case CALL_REDUCE:
        return nccl.reduce(out, in, floats, NCCL_FLOAT, NCCL_SUM, ROOT, comm, gpu);
    case CALL_ALLREDUCE:
        return nccl.allreduce(out, in, floats, NCCL_FLOAT, NCCL_SUM, comm, gpu);
    case CALL_REDUCE_SCATTER:
        return nccl.reduce_scatter(out, in, floats, NCCL_FLOAT, NCCL_SUM, comm, gpu);
    default:
        return move_blocks(link, &payload->out, &payload->in);
    }
}

static void collective(trial_t *trial)
{
    require_nccl(call_collective(trial->link, trial->payload));
}

static const char *lacks_collective(const benchmark_t *benchmark, const group_t *group)
{
    (void)group;
    collective_t which = benchmark->collective;
    bool has_it = which != CALL_BARRIER && which != CALL_ALLGATHERV && which != CALL_SCAN;
    return has_it ? NULL : "NCCL has no such collective";
}

static const messenger_t messenger = {send_one, recv_one, move_window};
static const method_t step_on_stream = {.run_round = step};
static const method_t cg_on_stream = {.run_round = iterate};
static const method_t collective_on_stream = {.obstacle = lacks_collective,
                                              .run_round = collective};

const bench_mode_t mode_nccl = {
    .name = "nccl",
    .side = SIDE_OTHER,
    .needs = NEEDS_ONLY_GPUS,
    .only_enqueues = true,
    .follows_gpu_stream = true,
    .open = nccl_start,
    .close = close_nccl,
    .messenger = &messenger,
    .methods = {[WORK_PINGPONG] = &pingpong_by_messages,
                [WORK_WINDOW] = &window_by_messages,
                [WORK_PLAN] = &step_on_stream,
                [WORK_STEP] = &step_on_stream,
                [WORK_CG] = &cg_on_stream,
                [WORK_COLLECTIVE] = &collective_on_stream},
};

const bench_mode_t mode_nccl_graph = {
    .name = "nccl-graph",
    .side = SIDE_OTHER,
    .needs = NEEDS_ONLY_GPUS,
    .only_enqueues = true,
    .follows_gpu_stream = true,
    .replays_graph = true,
    .open = nccl_start,
    .close = close_nccl,
    .methods = {[WORK_PLAN] = &step_on_stream,
                [WORK_STEP] = &step_on_stream,
                [WORK_CG] = &cg_on_stream,
                [WORK_COLLECTIVE] = &collective_on_stream},
};
