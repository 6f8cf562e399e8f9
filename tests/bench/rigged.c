/*
 * Linked into weir-bench, this gives it a clock that counts messages, and faults to find.
 *
 * TEST_DAMAGE, after DAMAGE_AFTER good batches: with mpi or weir, rank 0 sends its messages one
 * byte short; with sum, MPI_Reduce takes the maximum; with plan, plans do not run.
 * With odd, those of its weir_send that lie at an odd address are short.
 * With dot, an MPI_Allreduce that adds doubles takes their maximum.
 * With wait, rank 0's weir_recv does not return before its message has come. With deadlock, the
 * first weir_send of a rank 1 that has probed for rank 0's word is lost.
 * TEST_SPIKE_PERIOD=N: a send takes 1 us, and every Nth takes 51.
 * On rank 0, the first send of each batch prints "turn: mpi" or "turn: weir".
 */
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <weir/weir.h>

/* A send takes 2 ms on rank 0 and 6 ms on rank 1, and twice that in every fifth batch. */
static const double SEND_SECONDS[] = {0.002, 0.006};
enum { SLOW_PERIOD = 5, DAMAGE_AFTER = 3 };

static double now;
static int batch;
static bool has_sent_in_batch;
static bool has_probed_in_batch;
static int rank;

double MPI_Wtime(void)
{
    return now;
}

int MPI_Barrier(MPI_Comm comm)
{
    batch++;
    has_sent_in_batch = has_probed_in_batch = false;
    MPI_Comm_rank(comm, &rank);
    return PMPI_Barrier(comm);
}

int MPI_Iprobe(int source, int tag, MPI_Comm comm, int *flag, MPI_Status *status)
{
    has_probed_in_batch = true;
    return PMPI_Iprobe(source, tag, comm, flag, status);
}

static bool is_damaged(const char *part)
{
    const char *damage = getenv("TEST_DAMAGE");
    return damage && strcmp(damage, part) == 0 && batch > DAMAGE_AFTER;
}

static double send_seconds(void)
{
    static long sends;
    const char *period = getenv("TEST_SPIKE_PERIOD");
    if (period)
        return ++sends % strtol(period, NULL, 10) == 0 ? 51e-6 : 1e-6;
    return SEND_SECONDS[rank] * (batch % SLOW_PERIOD == 0 ? 2 : 1);
}

/* Returns the number of bytes to send. */
static size_t account_send(const char *library, size_t bytes)
{
    now += send_seconds();
    if (rank == 0 && !has_sent_in_batch)
        fprintf(stderr, "turn: %s\n", library);
    has_sent_in_batch = true;
    return rank == 0 && is_damaged(library) ? bytes - 1 : bytes;
}

int MPI_Send(const void *buf, int count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm)
{
    return PMPI_Send(buf, (int)account_send("mpi", (size_t)count), datatype, dest, tag, comm);
}

int MPI_Isend(const void *buf, int count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm,
              MPI_Request *request)
{
    int sent = (int)account_send("mpi", (size_t)count);
    return PMPI_Isend(buf, sent, datatype, dest, tag, comm, request);
}

int MPI_Reduce(const void *sendbuf, void *recvbuf, int count, MPI_Datatype datatype, MPI_Op op,
               int root, MPI_Comm comm)
{
    now += send_seconds();
    return PMPI_Reduce(sendbuf, recvbuf, count, datatype, is_damaged("sum") ? MPI_MAX : op, root,
                       comm);
}

int MPI_Allreduce(const void *sendbuf, void *recvbuf, int count, MPI_Datatype datatype, MPI_Op op,
                  MPI_Comm comm)
{
    bool is_wrong = is_damaged("dot") && datatype == MPI_DOUBLE;
    return PMPI_Allreduce(sendbuf, recvbuf, count, datatype, is_wrong ? MPI_MAX : op, comm);
}

/* The linker's --wrap chooses these names. */
/* NOLINTBEGIN(bugprone-reserved-identifier) */
__typeof__(weir_send) __real_weir_send;
__typeof__(weir_isend) __real_weir_isend;
__typeof__(weir_recv) __real_weir_recv;
__typeof__(weir_plan_run) __real_weir_plan_run;

weir_status_t __wrap_weir_plan_run(weir_plan_t *plan, weir_stream_t *stream)
{
    now += send_seconds();
    return is_damaged("plan") ? WEIR_OK : __real_weir_plan_run(plan, stream);
}

weir_status_t __wrap_weir_send(const void *buf, size_t bytes, int peer, int tag, weir_comm_t *comm,
                               weir_stream_t *stream)
{
    static bool has_lost_one;
    if (is_damaged("deadlock") && has_probed_in_batch && !has_lost_one) {
        has_lost_one = true;
        return WEIR_OK;
    }
    bytes -= rank == 0 && is_damaged("odd") && (uintptr_t)buf % 2;
    return __real_weir_send(buf, account_send("weir", bytes), peer, tag, comm, stream);
}

weir_status_t __wrap_weir_recv(void *buf, size_t bytes, int peer, int tag, weir_comm_t *comm,
                               weir_stream_t *stream, weir_envelope_t *envelope)
{
    weir_status_t status = __real_weir_recv(buf, bytes, peer, tag, comm, stream, envelope);
    return status == WEIR_OK && rank == 0 && is_damaged("wait") ? weir_stream_sync(stream) : status;
}

weir_status_t __wrap_weir_isend(const void *buf, size_t bytes, int peer, int tag, weir_comm_t *comm,
                                weir_stream_t *stream, weir_request_t **request)
{
    return __real_weir_isend(buf, account_send("weir", bytes), peer, tag, comm, stream, request);
}
/* NOLINTEND(bugprone-reserved-identifier) */
