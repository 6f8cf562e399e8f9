/* Sends that return before their receives are posted, and requests that no program waits for. */
#include "values.h"

#include <stdatomic.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD

static void receive_numbered(int count, size_t bytes)
{
    uint64_t *in = (uint64_t *)(void *)buffer_create(PAGEABLE, bytes).at;
    for (int i = 0; i < count; i++) {
        MPI_Status status;
        CHECK_MPI(MPI_Recv(in, (int)bytes, MPI_BYTE, LEFT, MPI_ANY_TAG, WORLD, &status));
        CHECK_STATUS(status, LEFT, i % 100, bytes);
        CHECK_EQUAL(in[bytes / sizeof *in - 1], i);
    }
}

/* Blocking, nonblocking and persistent sends take turns. */
static void flood(kind_t kind, int count, size_t bytes)
{
    const buffer_t out = buffer_filled(kind, bytes, 0);
    test_context("%d messages of %zu bytes, %s memory", count, bytes, kind_names[kind]);
    for (uint64_t i = 0; i < (uint64_t)count; i++) {
        MPI_Request request = MPI_REQUEST_NULL;
        const int tag = (int)(i % 100);
        copy_in(slice(out, bytes - sizeof i, sizeof i), &i);
        if (i % 3 == 0)
            CHECK_MPI(MPI_Send(out.at, (int)bytes, MPI_BYTE, RIGHT, tag, WORLD));
        else
            CHECK_MPI((i % 3 == 1 ? MPI_Isend : MPI_Send_init)(out.at, (int)bytes, MPI_BYTE, RIGHT,
                                                               tag, WORLD, &request));
        if (i % 3 == 2)
            CHECK_MPI(MPI_Start(&request));
        CHECK_MPI(MPI_Wait(&request, MPI_STATUS_IGNORE));
        if (i % 3 == 2)
            CHECK_MPI(MPI_Request_free(&request));
    }
    barrier();
    receive_numbered(count, bytes);
}

TEST(buffering, small_sends_return_in_any_number, 1, 0)
{
    flood(PAGEABLE, 10000, 8);
    flood(DEVICE, 100, 8 * KIB);
}

TEST(far_buffering, between_nodes_those_of_64_kib_do, 2, 0)
{
    const buffer_t out = buffer_filled(DEVICE, 64 * KIB, rank);
    const buffer_t in = buffer_create(DEVICE, out.bytes);
    const int peer = ranks - 1 - rank;
    for (int i = 0; peer != rank && i < 20; i++)
        CHECK_MPI(MPI_Send(out.at, (int)out.bytes, MPI_BYTE, peer, 0, WORLD));
    barrier();
    for (int i = 0; peer != rank && i < 20; i++) {
        CHECK_MPI(MPI_Recv(in.at, (int)in.bytes, MPI_BYTE, peer, 0, WORLD, MPI_STATUS_IGNORE));
        CHECK_PATTERN(in, peer);
    }
}

TEST(buffering_limit, past_it_a_send_waits_for_its_receive_and_says_so, 2, 0)
{
    static char data[8 * KIB];
    MPI_Request request = MPI_REQUEST_NULL;
    int sent = 0;
    overhear_begin();
    for (int has_left = true; rank == 0 && has_left; sent++) {
        CHECK_MPI(MPI_Isend(data, sizeof data, MPI_BYTE, 1, 0, WORLD, &request));
        CHECK_MPI(MPI_Test(&request, &has_left, MPI_STATUS_IGNORE));
        CHECK(sent < 300000);
    }
    CHECK(strstr(overhear_end(), "take 2048 MiB") || rank != 0);
    CHECK_MPI(MPI_Bcast(&sent, 1, MPI_INT, 0, WORLD));
    CHECK(sent > 200000);
    for (int i = 0; rank == 1 && i < sent; i++)
        CHECK_MPI(MPI_Recv(data, sizeof data, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE));
    CHECK_MPI(MPI_Wait(&request, MPI_STATUS_IGNORE));
}

static int send_buffered(buffer_t out, MPI_Comm comm)
{
    return MPI_Bsend(out.at, (int)out.bytes, MPI_BYTE, RIGHT, 0, comm);
}

static void receive_pattern(size_t bytes, MPI_Comm comm)
{
    const buffer_t in = buffer_create(DEVICE, bytes);
    CHECK_MPI(MPI_Recv(in.at, (int)bytes, MPI_BYTE, LEFT, 0, comm, MPI_STATUS_IGNORE));
    CHECK_PATTERN(in, LEFT);
    buffer_destroy(in);
}

TEST(buffering, the_attached_buffer_limits_the_sum_of_its_messages, 2, 0)
{
    MPI_Comm comm = comm_create(MATCHED_BY_WEIR);
    const buffer_t out = buffer_filled(DEVICE, 100 * KIB, rank);
    const buffer_t room = buffer_create(PAGEABLE, 2 * (out.bytes + MPI_BSEND_OVERHEAD));
    char text[MPI_MAX_ERROR_STRING];
    CHECK_MPI(MPI_Buffer_attach(room.at, (int)room.bytes));
    CHECK_MPI(send_buffered(out, comm));
    CHECK_MPI(send_buffered(out, comm));
    const int error = send_buffered(out, comm);
    CHECK_CLASS(error, MPI_ERR_BUFFER);
    MPI_Error_string(error, text, &(int){0});
    CHECK(strstr(text, "earlier messages hold 204800"));
    barrier();
    receive_pattern(out.bytes, comm);
    barrier();
    CHECK_MPI(send_buffered(out, comm));
    receive_pattern(out.bytes, comm);
    receive_pattern(out.bytes, comm);
    CHECK_MPI(MPI_Buffer_detach(&(void *){0}, &(int){0}));
    MPI_Comm_free(&comm);
}

static atomic_long looks;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
bool __real_weir_ext_is_complete(const weir_request_t *request);
bool __wrap_weir_ext_is_complete(const weir_request_t *request);
bool __wrap_weir_ext_is_complete(const weir_request_t *request)
{
    looks++;
    return __real_weir_ext_is_complete(request);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

TEST(buffering, a_call_looks_at_few_of_the_freed_requests, 2, 0)
{
    enum { COUNT = 1000 };
    MPI_Request request = MPI_REQUEST_NULL;
    looks = 0;
    for (int i = 0; i < COUNT; i++) {
        CHECK_MPI(MPI_Issend(&rank, 1, MPI_INT, RIGHT, 0, WORLD, &request));
        CHECK_MPI(MPI_Request_free(&request));
        CHECK_MPI(MPI_Iprobe(LEFT, 1, WORLD, &(int){0}, MPI_STATUS_IGNORE));
    }
    CHECK(looks >= COUNT && looks < 10L * COUNT);
    barrier();
    for (int i = 0, got = -1; i < COUNT; i++, got = -1) {
        CHECK_MPI(MPI_Recv(&got, 1, MPI_INT, LEFT, 0, WORLD, MPI_STATUS_IGNORE));
        CHECK_EQUAL(got, LEFT);
    }
}

extern atomic_size_t requests_abandoned;

TEST(buffering, a_freed_request_that_lingers_keeps_few_large_copies_of_later_ones, 2, 0)
{
    const buffer_t out = buffer_filled(PAGEABLE, 8 * MIB, rank);
    const buffer_t in = buffer_create(PAGEABLE, out.bytes / 2);
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Datatype halves = MPI_DATATYPE_NULL;
    MPI_Type_vector(4, MIB, 2 * MIB, MPI_BYTE, &halves);
    MPI_Type_commit(&halves);
    CHECK_MPI(MPI_Issend(&rank, 1, MPI_INT, RIGHT, 1, WORLD, &request));
    CHECK_MPI(MPI_Request_free(&request));
    for (int i = 0; i < 8; i++) {
        CHECK_MPI(MPI_Isend(out.at, 1, halves, RIGHT, 0, WORLD, &request));
        CHECK_MPI(MPI_Request_free(&request));
        CHECK_MPI(MPI_Recv(in.at, (int)in.bytes, MPI_BYTE, LEFT, 0, WORLD, MPI_STATUS_IGNORE));
        barrier();
    }
    CHECK(requests_abandoned < 7);
    barrier();
    CHECK_MPI(MPI_Recv(&(int){0}, 1, MPI_INT, LEFT, 1, WORLD, MPI_STATUS_IGNORE));
    barrier();
    MPI_Type_free(&halves);
}

TEST(many_requests, those_on_gpu_memory_are_bounded_only_by_memory, 2, NEEDS_GPU)
{
    enum { COUNT = 8200, BYTES = 8 };
    static MPI_Request requests[COUNT + 1];
    static MPI_Status statuses[COUNT + 1];
    const buffer_t out = buffer_filled(PAGEABLE, (size_t)COUNT * BYTES, rank);
    const buffer_t in = buffer_create(DEVICE, out.bytes);
    const buffer_t large = buffer_filled(DEVICE, MIB, rank);
    for (size_t i = 0; i < COUNT; i++)
        CHECK_MPI(MPI_Recv_init(in.at + i * BYTES, BYTES, MPI_BYTE, LEFT, 1, WORLD, &requests[i]));
    CHECK_MPI(MPI_Startall(COUNT, requests));
    CHECK_MPI(MPI_Isend(large.at, MIB, MPI_BYTE, RIGHT, 0, WORLD, &requests[COUNT]));
    receive_pattern(MIB, WORLD);
    barrier();
    for (size_t i = 0; i < COUNT; i++)
        CHECK_MPI(MPI_Send(out.at + i * BYTES, BYTES, MPI_BYTE, RIGHT, 1, WORLD));
    CHECK_MPI(MPI_Waitall(COUNT + 1, requests, statuses));
    CHECK_PATTERN(in, LEFT);

    /* The last one went through the host. Now it is alone, and must not give its old data. */
    CHECK_MPI(MPI_Start(&requests[COUNT - 1]));
    CHECK_MPI(MPI_Send(out.at, BYTES, MPI_BYTE, RIGHT, 1, WORLD));
    CHECK_MPI(MPI_Wait(&requests[COUNT - 1], MPI_STATUS_IGNORE));
    CHECK_PATTERN(slice(in, in.bytes - BYTES, BYTES), LEFT);
    for (size_t i = 0; i < COUNT; i++)
        CHECK_MPI(MPI_Request_free(&requests[i]));
}

#if MPI_VERSION * 10 + MPI_SUBVERSION >= 41
/* No receive is posted before the barrier, so the flush cannot be complete. */
static void check_flush(MPI_Request *flush, size_t bytes, MPI_Comm comm)
{
    int is_done = 1;
    CHECK_MPI(MPI_Test(flush, &is_done, MPI_STATUS_IGNORE));
    CHECK(!is_done);
    barrier();
    receive_pattern(bytes, comm);
    CHECK_MPI(MPI_Wait(flush, MPI_STATUS_IGNORE));
}

TEST(buffering, automatic_and_communicators_buffers_serve_and_flush, 2, 0)
{
    MPI_Comm comm = comm_create(MATCHED_BY_WEIR);
    MPI_Request flush = MPI_REQUEST_NULL;
    const buffer_t out = buffer_filled(DEVICE, MIB, rank);
    const buffer_t room = buffer_create(PAGEABLE, MIB + MPI_BSEND_OVERHEAD);
    CHECK_MPI(MPI_Comm_attach_buffer(comm, room.at, (int)room.bytes));
    CHECK_MPI(send_buffered(out, comm));
    CHECK_MPI(MPI_Buffer_flush());
    CHECK_MPI(MPI_Comm_iflush_buffer(comm, &flush));
    check_flush(&flush, MIB, comm);
    CHECK_MPI(MPI_Comm_detach_buffer(comm, &(void *){0}, &(int){0}));
    CHECK_CLASS(send_buffered(out, comm), MPI_ERR_BUFFER);

    CHECK_MPI(MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0));
    CHECK_MPI(send_buffered(out, comm));
    CHECK_MPI(MPI_Buffer_iflush(&flush));
    check_flush(&flush, MIB, comm);
    CHECK_MPI(MPI_Buffer_detach(&(void *){0}, &(int){0}));
    CHECK_CLASS(send_buffered(out, comm), MPI_ERR_BUFFER);
    MPI_Comm_free(&comm);
}
#endif
