#include "values.h"

#include <stdlib.h>
#include <unistd.h>

static const size_t sizes[] = {0, 1, 128, 3000, 8 * KIB, 100 * KIB + 3, 3 * MIB};

static void on_each_matcher(void (*test)(MPI_Comm comm))
{
    for (matcher_t matcher = 0; matcher < MATCHERS; matcher++) {
        MPI_Comm comm = comm_create(matcher);
        test_context("matcher %d", matcher);
        test(comm);
        CHECK_MPI(MPI_Comm_free(&comm));
    }
}

#define TEST_ON_EACH_MATCHER(name, least_ranks)                                                    \
    static void name##_on(MPI_Comm comm);                                                          \
    TEST(point_to_point, name, least_ranks, 0)                                                     \
    {                                                                                              \
        on_each_matcher(name##_on);                                                                \
    }                                                                                              \
    static void name##_on(MPI_Comm comm)

static int is_cancelled(const MPI_Status *status)
{
    int flag = -1;
    MPI_Test_cancelled(status, &flag);
    return flag;
}

TEST(point_to_point, messages_go_through_weir, 1, 0)
{
    buffer_t data = buffer_filled(DEVICE, 8, rank);
    uint64_t before = delivered_by_weir();
    CHECK_MPI(MPI_Sendrecv_replace(data.at, 8, MPI_BYTE, RIGHT, 0, LEFT, 0, MPI_COMM_WORLD,
                                   MPI_STATUS_IGNORE));
    CHECK_PATTERN(data, LEFT);
    CHECK_EQUAL(delivered_by_weir() - before, 1);
}

static void shift_short_message(MPI_Comm comm, buffer_t out, buffer_t in, size_t bytes)
{
    MPI_Status status;
    buffer_fill(slice(out, 1, bytes), bytes + rank);
    buffer_fill(slice(in, bytes + 3, 5), 99);
    CHECK_MPI(MPI_Sendrecv(out.at + 1, (int)bytes, MPI_BYTE, RIGHT, 7, in.at + 3, (int)bytes + 5,
                           MPI_BYTE, LEFT, MPI_ANY_TAG, comm, &status));
    CHECK_STATUS(status, LEFT, 7, bytes);
    CHECK_PATTERN(slice(in, 3, bytes), bytes + LEFT);
    CHECK_PATTERN(slice(in, bytes + 3, 5), 99);
}

TEST_ON_EACH_MATCHER(every_pair_of_memory_kinds, 1)
{
    buffer_t outs[KINDS];
    buffer_t ins[KINDS];
    for (int kind = 0; kind < rig->kinds; kind++) {
        outs[kind] = buffer_create(kind, 4 * MIB);
        ins[kind] = buffer_create(kind, 4 * MIB);
    }
    for (int from = 0; from < rig->kinds; from++)
        for (int to = 0; to < rig->kinds; to++)
            for (size_t i = 0; i < COUNT_OF(sizes) - (from != DEVICE && to != from); i++) {
                test_context("%s to %s, %zu bytes", kind_names[from], kind_names[to], sizes[i]);
                shift_short_message(comm, outs[from], ins[to], sizes[i]);
            }
}

typedef int (*send_t)(const void *, int, MPI_Datatype, int, int, MPI_Comm);
typedef int (*start_t)(const void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *);

/* `form` is 0 for blocking, 1 for nonblocking and 2 for persistent. */
static void send_in_mode(int mode, int form, buffer_t out, MPI_Comm comm)
{
    static const send_t sends[] = {MPI_Send, MPI_Ssend, MPI_Bsend, MPI_Rsend};
    static const start_t starts[][4] = {
        {MPI_Isend, MPI_Issend, MPI_Ibsend, MPI_Irsend},
        {MPI_Send_init, MPI_Ssend_init, MPI_Bsend_init, MPI_Rsend_init}};
    MPI_Request request = MPI_REQUEST_NULL;
    if (form == 0)
        CHECK_MPI(sends[mode](out.at, (int)out.bytes, MPI_BYTE, RIGHT, mode, comm));
    else
        CHECK_MPI(
            starts[form - 1][mode](out.at, (int)out.bytes, MPI_BYTE, RIGHT, mode, comm, &request));
    if (form == 2)
        CHECK_MPI(MPI_Start(&request));
    CHECK_MPI(MPI_Wait(&request, MPI_STATUS_IGNORE));
    CHECK_EQUAL(request != MPI_REQUEST_NULL, form == 2);
    if (form == 2)
        CHECK_MPI(MPI_Request_free(&request));
}

TEST_ON_EACH_MATCHER(every_mode_of_sending, 1)
{
    buffer_t attached = buffer_create(PAGEABLE, MIB);
    CHECK_MPI(MPI_Buffer_attach(attached.at, (int)attached.bytes));
    for (size_t bytes = 16; bytes < MIB; bytes *= 4096) {
        buffer_t out = buffer_create(DEVICE, bytes);
        buffer_t in = buffer_create(DEVICE, bytes);
        for (int way = 0; way < 12; way++) {
            MPI_Request receive = MPI_REQUEST_NULL;
            MPI_Status status;
            buffer_fill(out, way + rank);
            CHECK_MPI(
                MPI_Irecv(in.at, (int)bytes, MPI_BYTE, MPI_ANY_SOURCE, way % 4, comm, &receive));
            barrier();
            send_in_mode(way % 4, way / 4, out, comm);
            buffer_fill(out, 99);
            CHECK_MPI(MPI_Wait(&receive, &status));
            CHECK_STATUS(status, LEFT, way % 4, bytes);
            CHECK_PATTERN(in, way + LEFT);
        }
    }
    void *detached = NULL;
    int bytes = 0;
    CHECK_MPI(MPI_Buffer_detach(&detached, &bytes));
    CHECK(detached == attached.at && bytes == MIB);
}

TEST(point_to_point, only_a_synchronous_send_waits_for_its_receive, 1, 0)
{
    buffer_t attached = buffer_create(PAGEABLE, 2 * MIB);
    buffer_t data = buffer_filled(DEVICE, MIB, rank);
    buffer_t in = buffer_create(DEVICE, MIB);
    MPI_Request request = MPI_REQUEST_NULL;
    int is_done = 1;
    CHECK_MPI(MPI_Buffer_attach(attached.at, (int)attached.bytes));
    CHECK_MPI(MPI_Issend(data.at, 4, MPI_BYTE, RIGHT, 0, MPI_COMM_WORLD, &request));
    CHECK_MPI(MPI_Send(data.at, 4 * KIB, MPI_BYTE, RIGHT, 1, MPI_COMM_WORLD));
    CHECK_MPI(MPI_Bsend(data.at, MIB, MPI_BYTE, RIGHT, 2, MPI_COMM_WORLD));
    for (int tag = 2; tag >= 0; tag--) {
        MPI_Status status;
        if (tag == 0) {
            CHECK_MPI(MPI_Test(&request, &is_done, MPI_STATUS_IGNORE));
            CHECK(!is_done);
            barrier();
        }
        CHECK_MPI(MPI_Recv(in.at, MIB, MPI_BYTE, LEFT, tag, MPI_COMM_WORLD, &status));
        CHECK_PATTERN(slice(in, 0, bytes_of(&status)), LEFT);
    }
    CHECK_MPI(MPI_Wait(&request, MPI_STATUS_IGNORE));
    CHECK_MPI(MPI_Buffer_detach(&(void *){0}, &is_done));
}

TEST_ON_EACH_MATCHER(persistent_requests_see_new_data, 1)
{
    buffer_t out = buffer_create(DEVICE, 20 * KIB);
    buffer_t in = buffer_create(DEVICE, 20 * KIB);
    MPI_Request requests[2];
    MPI_Status statuses[2];
    CHECK_MPI(MPI_Recv_init(in.at, (int)in.bytes, MPI_BYTE, LEFT, 0, comm, &requests[0]));
    CHECK_MPI(MPI_Send_init(out.at, (int)out.bytes, MPI_BYTE, RIGHT, 0, comm, &requests[1]));
    for (int round = 0; round < 3; round++) {
        buffer_fill(out, round + rank);
        CHECK_MPI(MPI_Startall(2, requests));
        CHECK_MPI(MPI_Waitall(2, requests, statuses));
        CHECK_STATUS(statuses[0], LEFT, 0, in.bytes);
        CHECK_PATTERN(in, round + LEFT);
    }
    CHECK_MPI(MPI_Wait(&requests[0], &statuses[0]));
    CHECK_STATUS(statuses[0], MPI_ANY_SOURCE, MPI_ANY_TAG, 0);
    CHECK_MPI(MPI_Request_free(&requests[0]));
    CHECK_MPI(MPI_Request_free(&requests[1]));
}

TEST_ON_EACH_MATCHER(a_matched_probe_takes_its_message, 1)
{
    buffer_t out = buffer_filled(DEVICE, 50 * KIB, rank);
    buffer_t ins[] = {buffer_create(DEVICE, 50 * KIB), buffer_create(DEVICE, 10)};
    MPI_Request requests[3];
    MPI_Message messages[2];
    MPI_Status statuses[3];
    int found = 0;
    for (int i = 0; i < 2; i++)
        CHECK_MPI(MPI_Isend(out.at, (int)ins[i].bytes, MPI_BYTE, RIGHT, 3, comm, &requests[i]));
    CHECK_MPI(MPI_Probe(MPI_ANY_SOURCE, 3, comm, statuses));
    CHECK_STATUS(statuses[0], LEFT, 3, ins[0].bytes);
    CHECK_MPI(MPI_Mprobe(LEFT, MPI_ANY_TAG, comm, &messages[0], statuses));
    CHECK_STATUS(statuses[0], LEFT, 3, ins[0].bytes);
    while (!found)
        CHECK_MPI(MPI_Improbe(LEFT, 3, comm, &found, &messages[1], statuses));
    CHECK_STATUS(statuses[0], LEFT, 3, ins[1].bytes);
    CHECK_MPI(MPI_Iprobe(LEFT, 3, comm, &found, statuses));
    CHECK(!found);
    CHECK_MPI(MPI_Mrecv(ins[1].at, 10, MPI_BYTE, &messages[1], statuses));
    CHECK_MPI(MPI_Imrecv(ins[0].at, 50 * KIB, MPI_BYTE, &messages[0], &requests[2]));
    CHECK_MPI(MPI_Waitall(3, requests, statuses));
    CHECK(messages[0] == MPI_MESSAGE_NULL && messages[1] == MPI_MESSAGE_NULL);
    CHECK_STATUS(statuses[2], LEFT, 3, ins[0].bytes);
    CHECK_PATTERN(ins[0], LEFT);
    CHECK_PATTERN(ins[1], LEFT);
}

TEST_ON_EACH_MATCHER(a_cancelled_receive_takes_nothing, 1)
{
    buffer_t in = buffer_filled(DEVICE, 64, 99);
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Status status;
    CHECK_MPI(MPI_Irecv(in.at, 64, MPI_BYTE, LEFT, 0, comm, &request));
    CHECK_MPI(MPI_Cancel(&request));
    CHECK_MPI(MPI_Wait(&request, &status));
    CHECK(is_cancelled(&status));
    CHECK_PATTERN(in, 99);
    barrier();
    buffer_fill(in, rank);
    CHECK_MPI(MPI_Sendrecv_replace(in.at, 64, MPI_BYTE, RIGHT, 0, LEFT, 0, comm, &status));
    CHECK(!is_cancelled(&status));
    CHECK_PATTERN(in, LEFT);
}

TEST(point_to_point, an_unmatched_send_can_be_cancelled, 1, 0)
{
    buffer_t out = buffer_create(DEVICE, MIB);
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Status status;
    int found = 1;
    CHECK_MPI(MPI_Isend(out.at, MIB, MPI_BYTE, RIGHT, 0, MPI_COMM_WORLD, &request));
    CHECK_MPI(MPI_Cancel(&request));
    CHECK_MPI(MPI_Wait(&request, &status));
    CHECK(is_cancelled(&status));
    barrier();
    CHECK_MPI(MPI_Iprobe(LEFT, 0, MPI_COMM_WORLD, &found, &status));
    CHECK(!found);
}

TEST(point_to_point, windows_of_messages_arrive_in_order, 1, 0)
{
    enum { WINDOW = 140, SLOT = 70 * KIB };
    buffer_t outs[] = {buffer_create(DEVICE, (size_t)WINDOW * SLOT),
                       buffer_create(PAGEABLE, (size_t)WINDOW * SLOT)};
    buffer_t in = buffer_create(DEVICE, (size_t)WINDOW * SLOT);
    MPI_Request requests[2 * WINDOW];
    MPI_Status statuses[2 * WINDOW];
    for (int round = 0; round < 6; round++) {
        const int bytes = (const int[]){16, 4 * KIB, SLOT}[round / 2];
        buffer_t out = slice(outs[round % 2], 0, (size_t)WINDOW * bytes);
        buffer_fill(out, round + rank);
        for (size_t i = 0; i < WINDOW; i++)
            CHECK_MPI(MPI_Isend(out.at + i * bytes, bytes, MPI_BYTE, RIGHT, 0, MPI_COMM_WORLD,
                                &requests[i]));
        for (size_t i = 0; i < WINDOW; i++)
            CHECK_MPI(MPI_Irecv(in.at + i * bytes, bytes, MPI_BYTE, LEFT, 0, MPI_COMM_WORLD,
                                &requests[WINDOW + i]));
        CHECK_MPI(MPI_Waitall(2 * WINDOW, requests, statuses));
        CHECK_PATTERN(slice(in, 0, out.bytes), round + LEFT);
    }
}

enum { MIXED = 6 };

/* Returns how many it has completed, and puts each status at its request's index. */
static int complete_some(int way, MPI_Request *requests, MPI_Status *statuses)
{
    MPI_Status got[MIXED];
    int indices[MIXED];
    int count = 1;
    if (way < 2) {
        CHECK_MPI(way ? MPI_Testall(MIXED, requests, &count, statuses)
                      : MPI_Waitall(MIXED, requests, statuses));
        return count * (MIXED - 1);
    }
    CHECK_MPI(way == 2   ? MPI_Waitany(MIXED, requests, indices, got)
              : way == 3 ? MPI_Testany(MIXED, requests, indices, &count, got)
              : way == 4 ? MPI_Waitsome(MIXED, requests, &count, indices, got)
                         : MPI_Testsome(MIXED, requests, &count, indices, got));
    for (int i = 0; i < count; i++)
        statuses[indices[i]] = got[i];
    if (!count)
        usleep(10);
    return count;
}

TEST(point_to_point, arrays_may_mix_in_requests_of_the_mpi, 1, 0)
{
    MPI_Comm comms[] = {comm_create(MATCHED_BY_WEIR), comm_create(MATCHED_BY_MPI)};
    buffer_t out = buffer_create(DEVICE, 40 * KIB);
    buffer_t ins[] = {buffer_create(DEVICE, 40 * KIB), buffer_create(DEVICE, 40 * KIB)};
    for (int way = 0; way < 6; way++) {
        MPI_Request requests[MIXED] = {[5] = MPI_REQUEST_NULL};
        MPI_Status statuses[MIXED];
        test_context("way %d", way);
        buffer_fill(out, way + rank);
        for (int i = 0; i < 2; i++) {
            CHECK_MPI(MPI_Irecv(ins[i].at, 40 * KIB, MPI_BYTE, LEFT, i, comms[i], &requests[i]));
            CHECK_MPI(MPI_Isend(out.at, 40 * KIB, MPI_BYTE, RIGHT, i, comms[i], &requests[2 + i]));
        }
        CHECK_MPI(PMPI_Ibarrier(MPI_COMM_WORLD, &requests[4]));
        for (int done = 0; done < MIXED - 1;)
            done += complete_some(way, requests, statuses);
        for (int i = 0; i < MIXED; i++)
            CHECK(requests[i] == MPI_REQUEST_NULL);
        for (int i = 0; i < 2; i++) {
            CHECK_STATUS(statuses[i], LEFT, i, 40 * KIB);
            CHECK_PATTERN(ins[i], way + LEFT);
        }
    }
    MPI_Comm_free(&comms[0]);
    MPI_Comm_free(&comms[1]);
}

TEST(point_to_point, requests_outlive_their_communicator_type_and_handle, 1, 0)
{
    MPI_Comm comm = comm_create(MATCHED_BY_WEIR);
    MPI_Datatype type = MPI_DATATYPE_NULL;
    buffer_t out = buffer_filled(DEVICE, 64 * KIB, rank);
    buffer_t in = buffer_create(DEVICE, 128 * KIB);
    MPI_Request requests[2];
    MPI_Type_vector(2, 32 * KIB, 64 * KIB, MPI_BYTE, &type);
    MPI_Type_commit(&type);
    CHECK_MPI(MPI_Irecv(in.at, 1, type, LEFT, 0, comm, &requests[0]));
    CHECK_MPI(MPI_Isend(out.at, 64 * KIB, MPI_BYTE, RIGHT, 0, comm, &requests[1]));
    CHECK_MPI(MPI_Request_free(&requests[1]));
    MPI_Type_free(&type);
    MPI_Comm_free(&comm);
    for (int is_done = 0; !is_done; usleep(10))
        CHECK_MPI(MPI_Request_get_status(requests[0], &is_done, MPI_STATUS_IGNORE));
    CHECK_PATTERN(slice(in, 0, 32 * KIB), LEFT);
    CHECK_MPI(MPI_Wait(&requests[0], MPI_STATUS_IGNORE));
    barrier();
}

TEST(point_to_point, each_library_advances_while_the_other_waits, 2, 0)
{
    MPI_Comm comms[] = {comm_create(MATCHED_BY_WEIR), comm_create(MATCHED_BY_MPI)};
    buffer_t data = buffer_create(DEVICE, 2 * MIB);
    for (int first = 0; first < 2 && rank < 2; first++) {
        MPI_Request request = MPI_REQUEST_NULL;
        buffer_fill(data, first + rank);
        if (rank == 0) {
            CHECK_MPI(MPI_Irecv(data.at, 2 * MIB, MPI_BYTE, 1, 0, comms[first], &request));
            CHECK_MPI(MPI_Recv(NULL, 0, MPI_BYTE, 1, 0, comms[!first], MPI_STATUS_IGNORE));
            CHECK_MPI(MPI_Wait(&request, MPI_STATUS_IGNORE));
        } else {
            CHECK_MPI(MPI_Ssend(data.at, 2 * MIB, MPI_BYTE, 0, 0, comms[first]));
            CHECK_MPI(MPI_Send(NULL, 0, MPI_BYTE, 0, 0, comms[!first]));
        }
        CHECK_PATTERN(data, first + 1);
    }
    MPI_Comm_free(&comms[0]);
    MPI_Comm_free(&comms[1]);
}

TEST(point_to_point, an_intercommunicator_is_staged, 2, 0)
{
    MPI_Comm half = MPI_COMM_NULL;
    MPI_Comm inter = MPI_COMM_NULL;
    buffer_t data = buffer_filled(DEVICE, 64 * KIB, rank);
    MPI_Comm_split(MPI_COMM_WORLD, rank == 0, 0, &half);
    MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, rank == 0, 5, &inter);
    if (rank < 2)
        CHECK_MPI(MPI_Sendrecv_replace(data.at, 64 * KIB, MPI_BYTE, 0, 0, 0, 0, inter,
                                       MPI_STATUS_IGNORE));
    CHECK_PATTERN(data, rank < 2 ? 1 - rank : rank);
    CHECK_MPI(MPI_Bcast(data.at, 64 * KIB, MPI_BYTE, rank == 0 ? MPI_ROOT : 0, inter));
    CHECK_PATTERN(data, 1);
    MPI_Comm_free(&inter);
    MPI_Comm_free(&half);
}

#if HAS_MPI_4_CALLS
#if MPI_VERSION < 4
#define MPI_Send_c MPI_Send
#define MPI_Recv_c MPI_Recv
#endif
TEST(point_to_point, calls_of_mpi_4_match_the_others, 1, 0)
{
    buffer_t out = buffer_filled(DEVICE, 64, rank);
    buffer_t in = buffer_create(DEVICE, 64);
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Status status;
    CHECK_MPI(MPI_Send_c(out.at, 64, MPI_BYTE, RIGHT, 0, MPI_COMM_WORLD));
    CHECK_MPI(MPI_Isendrecv(out.at, 8, MPI_BYTE, RIGHT, 1, in.at, 64, MPI_BYTE, LEFT, 0,
                            MPI_COMM_WORLD, &request));
    CHECK_MPI(MPI_Wait(&request, &status));
    CHECK_STATUS(status, LEFT, 0, 64);
    CHECK_PATTERN(in, LEFT);
    CHECK_MPI(MPI_Recv_c(in.at, 64, MPI_BYTE, LEFT, 1, MPI_COMM_WORLD, &status));
    CHECK_STATUS(status, LEFT, 1, 8);
}
#endif

#if MPI_VERSION * 10 + MPI_SUBVERSION >= 41
/* Returns how many of the requests are complete, if the three calls agree on that. */
static int count_complete(const MPI_Request requests[4], MPI_Status statuses[4])
{
    int indices[4];
    int are_all = 0;
    int is_any = 0;
    int some = 0;
    CHECK_MPI(MPI_Request_get_status_all(4, requests, &are_all, MPI_STATUSES_IGNORE));
    CHECK_MPI(MPI_Request_get_status_any(4, requests, indices, &is_any, MPI_STATUS_IGNORE));
    CHECK_MPI(MPI_Request_get_status_some(4, requests, &some, indices, statuses));
    CHECK((!are_all || some == 2) && (!is_any || some));
    return some;
}

TEST(point_to_point, the_status_of_several_requests_leaves_them_active, 1, 0)
{
    MPI_Comm comms[] = {comm_create(MATCHED_BY_WEIR), comm_create(MATCHED_BY_MPI)};
    MPI_Request requests[4] = {[2] = MPI_REQUEST_NULL};
    MPI_Status statuses[4];
    const buffer_t out = buffer_filled(PAGEABLE, 8, rank);
    const buffer_t ins[] = {buffer_create(DEVICE, 8), buffer_create(PAGEABLE, 8)};
    for (int i = 0; i < 2; i++)
        CHECK_MPI(MPI_Irecv(ins[i].at, 8, MPI_BYTE, LEFT, i, comms[i], &requests[i]));
    CHECK_MPI(MPI_Recv_init(NULL, 0, MPI_BYTE, LEFT, 9, comms[0], &requests[3]));
    for (int i = 0; i < 2; i++) {
        CHECK_EQUAL(count_complete(requests, statuses), i);
        barrier();
        CHECK_MPI(MPI_Send(out.at, 8, MPI_BYTE, RIGHT, i, comms[i]));
        while (count_complete(requests, statuses) == i)
            continue;
        CHECK_STATUS(statuses[i], LEFT, i, 8);
        CHECK_PATTERN(ins[i], LEFT);
    }
    CHECK(requests[0] != MPI_REQUEST_NULL && requests[1] != MPI_REQUEST_NULL);
    CHECK_MPI(MPI_Waitall(4, requests, statuses));
    CHECK_MPI(MPI_Request_free(&requests[3]));
    for (int i = 0; i < 2; i++)
        MPI_Comm_free(&comms[i]);
}
#endif

static int receive_last(MPI_Comm comm, int key, void *got, void *extra)
{
    (void)key;
    (void)extra;
    return MPI_Recv(got, 1, MPI_INT, LEFT, 0, comm, MPI_STATUS_IGNORE);
}

TEST(point_to_point, an_attributes_callback_may_receive_on_the_communicator_being_freed, 1, 0)
{
    MPI_Comm comm = comm_create(MATCHED_BY_WEIR);
    int keys[2];
    int got[2] = {-1, -1};
    for (int i = 0; i < 2; i++) {
        MPI_Comm_create_keyval(MPI_COMM_DUP_FN, receive_last, &keys[i], NULL);
        MPI_Comm_set_attr(comm, keys[i], &got[i]);
    }
    MPI_Comm copy = MPI_COMM_NULL; /* its attributes are older than the layer's */
    CHECK_MPI(MPI_Comm_dup(comm, &copy));
    for (MPI_Comm *freed = &copy; freed; freed = freed == &copy ? &comm : NULL) {
        for (int i = 0; i < 2; i++)
            CHECK_MPI(MPI_Send(&rank, 1, MPI_INT, RIGHT, 0, *freed));
        CHECK_MPI(MPI_Comm_free(freed));
        CHECK(got[0] == LEFT && got[1] == LEFT);
        got[0] = got[1] = -1;
    }
    for (int i = 0; i < 2; i++)
        MPI_Comm_free_keyval(&keys[i]);
}
