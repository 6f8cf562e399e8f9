#include "weir_methods.h"

#include "fatal.h"
#include "require_memory.h"

#include <stdlib.h>

static void prepare_tables(trial_t *trial)
{
    int ranks = trial->link->group->size;
    size_t *tables = trial->tables = require_memory(calloc(ranks, 2 * sizeof *tables));
    for (int rank = 0; rank < ranks; rank++) {
        tables[rank] = trial->payload->out.bytes;
        tables[ranks + rank] = rank * trial->payload->out.bytes;
    }
}

static weir_status_t call_collective(const trial_t *trial, weir_comm_t *comm, weir_stream_t *stream)
{
    const payload_t *payload = trial->payload;
    char *out = payload->out.start;
    char *in = payload->in.start;
    size_t bytes = payload->out.bytes;
    size_t floats = bytes / sizeof(float);
    const size_t *counts = trial->tables;
    const size_t *offsets = counts + payload->group->size;
    switch (payload->benchmark->collective) {
    case CALL_BROADCAST:
        return weir_broadcast(payload->group->rank == ROOT ? out : in, bytes, ROOT, comm, stream);
    case CALL_ALLGATHER:
        return weir_allgather(out, in, bytes, comm, stream);
    case CALL_ALLGATHERV:
        return weir_allgatherv(out, in, counts, offsets, comm, stream);
    case CALL_GATHER:
        return weir_gather(out, in, bytes, ROOT, comm, stream);
    case CALL_SCATTER:
        return weir_scatter(out, in, bytes, ROOT, comm, stream);
    case CALL_ALLTOALL:
        return weir_alltoall(out, in, bytes, comm, stream);
    case CALL_ALLTOALLV:
        return weir_alltoallv(out, counts, offsets, in, counts, offsets, comm, stream);
    case CALL_REDUCE:
        return weir_reduce(out, in, floats, WEIR_F32, WEIR_SUM, ROOT, comm, stream);
    case CALL_ALLREDUCE:
        return weir_allreduce(out, in, floats, WEIR_F32, WEIR_SUM, comm, stream);
    case CALL_REDUCE_SCATTER:
        return weir_reduce_scatter(out, in, floats, WEIR_F32, WEIR_SUM, comm, stream);
    case CALL_BARRIER:
        break;
    }
    return weir_barrier(comm, stream);
}

static void run_collective(trial_t *trial)
{
    must_weir(call_collective(trial, trial->link->weir, trial->link->stream));
}

const method_t collective_by_weir = {.prepare = prepare_tables, .run_round = run_collective};
