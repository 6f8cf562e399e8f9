/* NCCL. What it has no call for is a group of sends and receives, as its manual advises. */
#include "mode.h"

#ifdef BENCH_HAS_NCCL
#include "fatal.h"

#include <nccl.h>
#include <stdlib.h>

static void require_nccl(ncclResult_t result)
{
    if (result != ncclSuccess)
        die("%s: %s", ncclGetErrorString(result), ncclGetLastError(NULL));
}

static const char *open_nccl(link_t *link)
{
    const group_t *group = link->group;
    /* With NCCL_HOSTID the user tells it which ranks share a host. */
    if (!all_agree(group->mpi, group_gpu_sharers(group) == 1 || getenv("NCCL_HOSTID")))
        return "NCCL needs a GPU for each rank";
    ncclUniqueId id;
    ncclComm_t comm = NULL;
    if (group->rank == 0)
        require_nccl(ncclGetUniqueId(&id));
    MPI_Bcast(&id, sizeof id, MPI_BYTE, 0, group->mpi);
    ncclResult_t result = ncclCommInitRank(&comm, group->size, id, group->rank);
    link->state = comm;
    if (all_agree(group->mpi, result == ncclSuccess))
        return NULL;
    if (result == ncclSuccess)
        ncclCommAbort(comm);
    return "NCCL did not start; NCCL_DEBUG=WARN says why";
}

static void close_nccl(link_t *link)
{
    require_nccl(ncclCommDestroy(link->state));
}

static void send_slot(const link_t *link, const buffer_t *buffer, int slot, int peer)
{
    require_nccl(ncclSend(buffer_slot(buffer, slot), buffer->bytes, ncclChar, peer, link->state,
                          link->group->gpu));
}

static void recv_slot(const link_t *link, const buffer_t *buffer, int slot, int peer)
{
    require_nccl(ncclRecv(buffer_slot(buffer, slot), buffer->bytes, ncclChar, peer, link->state,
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
    require_nccl(ncclGroupStart());
    for (int i = 0; in && i < WINDOW; i++)
        recv_slot(link, in, i, link->group->peer);
    for (int i = 0; out && i < WINDOW; i++)
        send_slot(link, out, i, link->group->peer);
    require_nccl(ncclGroupEnd());
}

static void step(trial_t *trial)
{
    const link_t *link = trial->link;
    trial_compute(trial);
    require_nccl(ncclGroupStart());
    for (int i = 0; i < STEP_MESSAGES; i++) {
        recv_slot(link, &trial->payload->in, i, exchange_source(link->group, i));
        send_slot(link, &trial->payload->out, i, exchange_target(link->group, i));
    }
    require_nccl(ncclGroupEnd());
}

/* Gather, scatter or alltoall: a slot for each rank, or else one for the root. */
static ncclResult_t move_blocks(const link_t *link, const buffer_t *out, const buffer_t *in)
{
    require_nccl(ncclGroupStart());
    for (int i = 0; i < in->slots; i++)
        recv_slot(link, in, i, in->slots == 1 ? ROOT : i);
    for (int i = 0; i < out->slots; i++)
        send_slot(link, out, i, out->slots == 1 ? ROOT : i);
    return ncclGroupEnd();
}

static ncclResult_t call_collective(const link_t *link, const payload_t *payload)
{
    char *out = payload->out.start;
    char *in = payload->in.start;
    size_t bytes = payload->out.bytes;
    size_t floats = bytes / sizeof(float);
    ncclComm_t comm = link->state;
    gpu_stream_t *gpu = link->group->gpu;
    switch (payload->benchmark->collective) {
    case CALL_BROADCAST:
        return ncclBcast(link->group->rank == ROOT ? out : in, bytes, ncclChar, ROOT, comm, gpu);
    case CALL_ALLGATHER:
        return ncclAllGather(out, in, bytes, ncclChar, comm, gpu);
    case CALL_REDUCE:
        return ncclReduce(out, in, floats, ncclFloat, ncclSum, ROOT, comm, gpu);
    case CALL_ALLREDUCE:
        return ncclAllReduce(out, in, floats, ncclFloat, ncclSum, comm, gpu);
    case CALL_REDUCE_SCATTER:
        return ncclReduceScatter(out, in, floats, ncclFloat, ncclSum, comm, gpu);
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
    bool has_it = benchmark->collective != CALL_BARRIER && benchmark->collective != CALL_ALLGATHERV;
    return has_it ? NULL : "NCCL has no such collective";
}

static const messenger_t messenger = {send_one, recv_one, move_window};
static const method_t step_on_stream = {.run_round = step};
static const method_t collective_on_stream = {.obstacle = lacks_collective,
                                              .run_round = collective};

const bench_mode_t mode_nccl = {
    .name = "nccl",
    .side = SIDE_OTHER,
    .needs = NEEDS_ONLY_GPUS,
    .only_enqueues = true,
    .follows_gpu_stream = true,
    .open = open_nccl,
    .close = close_nccl,
    .messenger = &messenger,
    .methods = {[WORK_PINGPONG] = &pingpong_by_messages,
                [WORK_WINDOW] = &window_by_messages,
                [WORK_STEP] = &step_on_stream,
                [WORK_COLLECTIVE] = &collective_on_stream},
};

const bench_mode_t mode_nccl_graph = {
    .name = "nccl-graph",
    .side = SIDE_OTHER,
    .needs = NEEDS_ONLY_GPUS,
    .only_enqueues = true,
    .follows_gpu_stream = true,
    .replays_graph = true,
    .open = open_nccl,
    .close = close_nccl,
    .methods = {[WORK_STEP] = &step_on_stream, [WORK_COLLECTIVE] = &collective_on_stream},
};
#else
static const char absence[] = "this weir-bench was built without NCCL";

const bench_mode_t mode_nccl = {.name = "nccl", .absence = absence};
const bench_mode_t mode_nccl_graph = {.name = "nccl-graph", .absence = absence};
#endif
