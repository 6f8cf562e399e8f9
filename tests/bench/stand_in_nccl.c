/*
 * A libnccl.so.2 over MPI, for the stand-in GPU. Its communicators take in the whole job.
 *
 * As NCCL does, it matches messages by their order, and refuses two ranks of one NCCL_HOSTID on the
 * GPU that they share. TEST_NCCL_FAILS names a function that fails, on the last rank that calls it.
 */
#include "stand_in_stream.h"

#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>

enum { SUCCESS = 0, SYSTEM_ERROR = 2, INVALID_USAGE = 5 };
enum { MOST_RANKS = 8, MOST_IN_GROUP = 128 };

typedef struct {
    char internal[128];
} unique_id_t;

typedef struct CUstream_st stream_t;

typedef enum { SEND, RECV, WAIT, BROADCAST, ALLGATHER, REDUCE, ALLREDUCE, REDUCE_SCATTER } kind_t;

typedef struct {
    kind_t kind;
    const void *out;
    void *in;
    size_t count;
    int type;
    int op;
    int peer; /* or the root */
} call_t;

static MPI_Comm world;
static const char *last_error = "";
static bool is_in_group;
static stream_t *stream_of_group;

static bool fails(const char *function)
{
    bool is_named = strcmp(getenv("TEST_NCCL_FAILS") ?: "", function) == 0;
    last_error = is_named ? function : "";
    return is_named;
}

static bool fails_on_last_rank(const char *function)
{
    int rank = 0;
    int ranks = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    return rank == ranks - 1 && fails(function);
}

int ncclGetVersion(int *version)
{
    *version = 22809;
    return SUCCESS;
}

const char *ncclGetErrorString(int result)
{
    return result == SYSTEM_ERROR ? "unhandled system error" : "invalid usage";
}

const char *ncclGetLastError(void *comm)
{
    (void)comm;
    return last_error;
}

int ncclGetUniqueId(unique_id_t *id)
{
    memset(id, 'i', sizeof *id);
    return fails(__func__) ? SYSTEM_ERROR : SUCCESS;
}

static bool shares_host(int ranks)
{
    char hosts[MOST_RANKS][64];
    char own[sizeof *hosts] = "";
    snprintf(own, sizeof own, "%s", getenv("NCCL_HOSTID") ?: "");
    MPI_Allgather(own, sizeof own, MPI_CHAR, hosts, sizeof own, MPI_CHAR, MPI_COMM_WORLD);
    for (int one = 0; one < ranks; one++)
        for (int other = 0; other < one; other++)
            if (strcmp(hosts[one], hosts[other]) == 0)
                return true;
    return false;
}

static int free_world(MPI_Comm comm, int key, void *value, void *state)
{
    (void)comm, (void)key, (void)value, (void)state;
    return MPI_Comm_free(&world);
}

int ncclCommInitRank(void **comm, int ranks, unique_id_t id, int rank)
{
    static int key = MPI_KEYVAL_INVALID;
    (void)rank;
    if (ranks > MOST_RANKS || id.internal[sizeof id - 1] != 'i')
        return INVALID_USAGE;
    last_error = "Duplicate GPU detected";
    if (shares_host(ranks))
        return INVALID_USAGE;
    /* It lasts until MPI_Finalize, as ranks abort their communicators alone. */
    if (key == MPI_KEYVAL_INVALID) {
        MPI_Comm_dup(MPI_COMM_WORLD, &world);
        MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, free_world, &key, NULL);
        MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
    }
    *comm = &stream_of_group;
    return fails_on_last_rank(__func__) ? SYSTEM_ERROR : SUCCESS;
}

int ncclCommDestroy(void *comm)
{
    return comm ? SUCCESS : INVALID_USAGE;
}

int ncclCommAbort(void *comm)
{
    if (stream_of_group)
        stream_of_group->count = 0;
    return ncclCommDestroy(comm);
}

static void run(const void *arguments)
{
    static MPI_Request requests[MOST_IN_GROUP];
    static MPI_Status statuses[MOST_IN_GROUP];
    static int open;
    const call_t *call = arguments;
    MPI_Datatype types[] = {[0] = MPI_SIGNED_CHAR, [7] = MPI_FLOAT, [8] = MPI_DOUBLE};
    MPI_Datatype type = types[call->type];
    MPI_Op op = call->op == 0 ? MPI_SUM : MPI_OP_NULL;
    const void *out = call->out == call->in ? MPI_IN_PLACE : call->out;
    int count = (int)call->count;
    switch (call->kind) {
    case SEND:
        MPI_Isend(call->out, count, type, call->peer, 0, world, &requests[open++]);
        break;
    case RECV:
        MPI_Irecv(call->in, count, type, call->peer, 0, world, &requests[open++]);
        break;
    case WAIT:
        MPI_Waitall(open, requests, statuses);
        open = 0;
        break;
    case BROADCAST:
        MPI_Bcast(call->in, count, type, call->peer, world);
        break;
    case ALLGATHER:
        MPI_Allgather(out, count, type, call->in, count, type, world);
        break;
    case REDUCE:
        MPI_Reduce(out, call->in, count, type, op, call->peer, world);
        break;
    case ALLREDUCE:
        MPI_Allreduce(out, call->in, count, type, op, world);
        break;
    case REDUCE_SCATTER:
        MPI_Reduce_scatter_block(out, call->in, count, type, op, world);
        break;
    }
}

int ncclGroupStart(void)
{
    is_in_group = true;
    return SUCCESS;
}

int ncclGroupEnd(void)
{
    is_in_group = false;
    enqueue(stream_of_group, run, &(call_t){.kind = WAIT}, sizeof(call_t));
    return SUCCESS;
}

static int add(const void *comm, stream_t *stream, call_t call)
{
    if (!comm)
        return INVALID_USAGE;
    stream_of_group = stream;
    enqueue(stream, run, &call, sizeof call);
    return is_in_group ? SUCCESS : ncclGroupEnd();
}

int ncclSend(const void *out, size_t count, int type, int peer, void *comm, stream_t *stream)
{
    if (fails_on_last_rank(__func__))
        return SYSTEM_ERROR;
    return add(comm, stream, (call_t){SEND, out, NULL, count, type, 0, peer});
}

int ncclRecv(void *in, size_t count, int type, int peer, void *comm, stream_t *stream)
{
    return add(comm, stream, (call_t){RECV, NULL, in, count, type, 0, peer});
}

int ncclBroadcast(const void *out, void *in, size_t count, int type, int root, void *comm,
                  stream_t *stream)
{
    return add(comm, stream, (call_t){BROADCAST, out, in, count, type, 0, root});
}

int ncclAllGather(const void *out, void *in, size_t count, int type, void *comm, stream_t *stream)
{
    return add(comm, stream, (call_t){ALLGATHER, out, in, count, type, 0, 0});
}

int ncclReduce(const void *out, void *in, size_t count, int type, int op, int root, void *comm,
               stream_t *stream)
{
    return add(comm, stream, (call_t){REDUCE, out, in, count, type, op, root});
}

int ncclAllReduce(const void *out, void *in, size_t count, int type, int op, void *comm,
                  stream_t *stream)
{
    if (fails_on_last_rank(__func__))
        return SYSTEM_ERROR;
    return add(comm, stream, (call_t){ALLREDUCE, out, in, count, type, op, 0});
}

int ncclReduceScatter(const void *out, void *in, size_t count, int type, int op, void *comm,
                      stream_t *stream)
{
    return add(comm, stream, (call_t){REDUCE_SCATTER, out, in, count, type, op, 0});
}
