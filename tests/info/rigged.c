/*
 * Linked into weir-info, this gives it the faults that TEST_DAMAGE lists.
 *
 * On rank 1:
 *   short    Blocking sends of 512 KiB or more lose their last 16 bytes
 *   adapter  They do so while GPUDirect RDMA is on
 *   lost     Such a send is not made, nor any send after it
 *   late     A put's data come only when the peer has read their place
 *   swap     Of two nonblocking sends, the second goes first
 *   set-up   Making a communicator hangs
 *   cuda     A copy on the GPU hangs
 * On all ranks:
 *   skip     Plans' runs, large alltoalls, small allreduces and rank 0's gets do nothing
 *   clock    Time passes a thousand times as fast
 */
#include "clock.h"
#include "driver.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <weir/info.h>

enum { SMALL = 256, LARGE = 512 << 10, LOST_BYTES = 16 };

static struct {
    const void *buf;
    size_t bytes, offset;
    int peer, waits;
    weir_request_t **request;
} held;

static bool is_mute;

static bool is_asked(const char *damage)
{
    return strstr(getenv("TEST_DAMAGE") ?: "", damage);
}

static bool is_damaged(const char *damage)
{
    int rank = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    return rank == 1 && is_asked(damage);
}

double MPI_Wtime(void)
{
    return clock_seconds() * (is_asked("clock") ? 1000 : 1);
}

static int hang(uint64_t to, uint64_t from, size_t bytes, struct CUstream_st *stream)
{
    (void)to, (void)from, (void)bytes, (void)stream;
    for (;;)
        pause();
    return 0;
}

/* The linker's --wrap chooses these names. */
/* NOLINTBEGIN(bugprone-reserved-identifier) */
__typeof__(weir_comm_create) __real_weir_comm_create;
__typeof__(weir_send) __real_weir_send;
__typeof__(weir_isend) __real_weir_isend;
__typeof__(weir_put_signal) __real_weir_put_signal;
__typeof__(weir_wait_value) __real_weir_wait_value;
__typeof__(weir_allreduce) __real_weir_allreduce;
__typeof__(weir_alltoall) __real_weir_alltoall;
__typeof__(weir_plan_run) __real_weir_plan_run;
__typeof__(weir_get) __real_weir_get;

weir_status_t __wrap_weir_comm_create(MPI_Comm mpi, const weir_options_t *options,
                                      weir_comm_t **comm)
{
    while (is_damaged("set-up"))
        pause();
    if (is_damaged("cuda"))
        driver.copy_async = hang;
    return __real_weir_comm_create(mpi, options, comm);
}

weir_status_t __wrap_weir_send(const void *buf, size_t bytes, int peer, int tag, weir_comm_t *comm,
                               weir_stream_t *stream)
{
    is_mute |= bytes >= LARGE && is_damaged("lost");
    if (is_mute)
        return WEIR_OK;
    const char *gpudirect = "";
    if (is_damaged("adapter"))
        weir_info_network(comm, stream, WEIR_NETWORK_GPUDIRECT, &gpudirect);
    if (bytes >= LARGE && (is_damaged("short") || strstr(gpudirect, "on")))
        bytes -= LOST_BYTES;
    return __real_weir_send(buf, bytes, peer, tag, comm, stream);
}

weir_status_t __wrap_weir_isend(const void *buf, size_t bytes, int peer, int tag, weir_comm_t *comm,
                                weir_stream_t *stream, weir_request_t **request)
{
    *request = NULL;
    if (is_mute)
        return WEIR_OK;
    if (is_damaged("swap") && !held.request) {
        held = (__typeof__(held)){.buf = buf, .bytes = bytes, .request = request};
        return WEIR_OK;
    }
    weir_status_t status = __real_weir_isend(buf, bytes, peer, tag, comm, stream, request);
    if (status == WEIR_OK && held.request)
        status = __real_weir_isend(held.buf, held.bytes, peer, tag, comm, stream, held.request);
    held.request = NULL;
    return status;
}

weir_status_t __wrap_weir_put_signal(const void *buf, size_t bytes, int peer, size_t offset,
                                     size_t signal_offset, uint64_t value, weir_window_t *window,
                                     weir_stream_t *stream)
{
    if (bytes && is_damaged("late")) {
        held = (__typeof__(held)){buf, bytes, offset, peer, .waits = 2};
        bytes = 0;
    }
    return __real_weir_put_signal(buf, bytes, peer, offset, signal_offset, value, window, stream);
}

weir_status_t __wrap_weir_wait_value(size_t offset, weir_compare_t compare, uint64_t value,
                                     weir_window_t *window, weir_stream_t *stream)
{
    weir_status_t status = __real_weir_wait_value(offset, compare, value, window, stream);
    if (status == WEIR_OK && held.waits && --held.waits == 0)
        status = weir_put(held.buf, held.bytes, held.peer, held.offset, window, stream);
    return status;
}

weir_status_t __wrap_weir_allreduce(const void *send, void *recv, size_t count, weir_type_t type,
                                    weir_op_t op, weir_comm_t *comm, weir_stream_t *stream)
{
    if (count * sizeof(uint32_t) <= SMALL && is_asked("skip"))
        return WEIR_OK;
    return __real_weir_allreduce(send, recv, count, type, op, comm, stream);
}

weir_status_t __wrap_weir_alltoall(const void *send, void *recv, size_t bytes, weir_comm_t *comm,
                                   weir_stream_t *stream)
{
    return bytes >= LARGE && is_asked("skip")
               ? WEIR_OK
               : __real_weir_alltoall(send, recv, bytes, comm, stream);
}

weir_status_t __wrap_weir_plan_run(weir_plan_t *plan, weir_stream_t *stream)
{
    return is_asked("skip") ? WEIR_OK : __real_weir_plan_run(plan, stream);
}

weir_status_t __wrap_weir_get(void *buf, size_t bytes, int peer, size_t offset,
                              weir_window_t *window, weir_stream_t *stream)
{
    return peer == 1 && is_asked("skip")
               ? WEIR_OK
               : __real_weir_get(buf, bytes, peer, offset, window, stream);
}
/* NOLINTEND(bugprone-reserved-identifier) */
