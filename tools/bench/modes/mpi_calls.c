#include "mpi_calls.h"

#include "cg/iteration.h"
#include "require_memory.h"

#include <stdlib.h>

void mpi_prepare_tables(trial_t *trial)
{
    int ranks = trial->link->group->size;
    size_t bytes = trial->payload->out.bytes;
    int *tables = trial->tables = require_memory(calloc(ranks, 2 * sizeof *tables));
    for (int rank = 0; rank < ranks; rank++) {
        tables[rank] = (int)bytes;
        tables[ranks + rank] = (int)(rank * bytes);
    }
}

static void exchange(const payload_t *payload, const buffer_t *out, const buffer_t *in)
{
    const benchmark_t *benchmark = payload->benchmark;
    const group_t *group = payload->group;
    MPI_Request requests[2 * STEP_MESSAGES];
    MPI_Status statuses[2 * STEP_MESSAGES];
    int count = 0;
    for (int i = 0; i < in->slots; i++)
        MPI_Irecv(buffer_slot(in, i), (int)in->bytes, MPI_BYTE,
                  exchange_source(benchmark, group, i), i, group->mpi, &requests[count++]);
    for (int i = 0; i < out->slots; i++)
        MPI_Isend(buffer_slot(out, i), (int)out->bytes, MPI_BYTE,
                  exchange_target(benchmark, group, i), i, group->mpi, &requests[count++]);
    MPI_Waitall(count, requests, statuses);
}

static int call_collective(const trial_t *trial, char *out, char *in)
{
    const group_t *group = trial->link->group;
    MPI_Comm mpi = group->mpi;
    int bytes = (int)trial->payload->out.bytes;
    int floats = bytes / (int)sizeof(float);
    const int *counts = trial->tables;
    const int *offsets = counts + group->size;
    switch (trial->payload->benchmark->collective) {
    case CALL_BROADCAST:
        return MPI_Bcast(group->rank == ROOT ? out : in, bytes, MPI_BYTE, ROOT, mpi);
    case CALL_ALLGATHER:
        return MPI_Allgather(out, bytes, MPI_BYTE, in, bytes, MPI_BYTE, mpi);
    case CALL_ALLGATHERV:
        return MPI_Allgatherv(out, bytes, MPI_BYTE, in, counts, offsets, MPI_BYTE, mpi);
    case CALL_GATHER:
        return MPI_Gather(out, bytes, MPI_BYTE, in, bytes, MPI_BYTE, ROOT, mpi);
    case CALL_GATHERV:
        return MPI_Gatherv(out, bytes, MPI_BYTE, in, counts, offsets, MPI_BYTE, ROOT, mpi);
    case CALL_SCATTER:
        return MPI_Scatter(out, bytes, MPI_BYTE, in, bytes, MPI_BYTE, ROOT, mpi);
    case CALL_SCATTERV:
        return MPI_Scatterv(out, counts, offsets, MPI_BYTE, in, bytes, MPI_BYTE, ROOT, mpi);
    case CALL_ALLTOALL:
        return MPI_Alltoall(out, bytes, MPI_BYTE, in, bytes, MPI_BYTE, mpi);
    case CALL_ALLTOALLV:
        return MPI_Alltoallv(out, counts, offsets, MPI_BYTE, in, counts, offsets, MPI_BYTE, mpi);
    case CALL_REDUCE:
        return MPI_Reduce(out, in, floats, MPI_FLOAT, MPI_SUM, ROOT, mpi);
    case CALL_ALLREDUCE:
        return MPI_Allreduce(out, in, floats, MPI_FLOAT, MPI_SUM, mpi);
    case CALL_REDUCE_SCATTER:
        return MPI_Reduce_scatter_block(out, in, floats, MPI_FLOAT, MPI_SUM, mpi);
    case CALL_SCAN:
        return MPI_Scan(out, in, floats, MPI_FLOAT, MPI_SUM, mpi);
    case CALL_BARRIER:
        break;
    }
    return MPI_Barrier(mpi);
}

void mpi_operate(const trial_t *trial, const buffer_t *out, const buffer_t *in)
{
    if (trial->payload->benchmark->work == WORK_COLLECTIVE)
        call_collective(trial, out->start, in->start);
    else
        exchange(trial->payload, out, in);
}

/* The wait also keeps MPI from overwriting what the last round is still copying. */
void mpi_operate_on_copies(trial_t *trial)
{
    gpu_stream_t *gpu = trial->link->group->gpu;
    trial_compute(trial);
    if (trial->payload->solver)
        cg_pack(trial, &trial->packed_out);
    else
        buffer_copy(&trial->packed_out, &trial->payload->out, gpu);
    if (gpu)
        gpu_stream_sync(gpu);
    mpi_operate(trial, &trial->packed_out, &trial->packed_in);
    buffer_copy(&trial->payload->in, &trial->packed_in, gpu);
}
