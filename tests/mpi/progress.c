#include "base/thread.h"
#include "values.h"

#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

enum { LARGE = 1 << 20 };

static _Thread_local bool is_programs_thread;
static atomic_int runs_elsewhere;

/* NOLINTNEXTLINE(readability-non-const-parameter): the MPI's type */
static void add(void *in, void *inout, int *count, MPI_Datatype *type)
{
    (void)type;
    runs_elsewhere += !is_programs_thread;
    for (int i = 0; i < *count; i++)
        ((int *)inout)[i] += ((const int *)in)[i];
}

static MPI_Op own_sum(void)
{
    MPI_Op op = MPI_OP_NULL;
    is_programs_thread = true;
    CHECK_MPI(MPI_Op_create(add, true, &op));
    return op;
}

/* An open receive keeps Weir's thread polling, and the last rank's operand arrives meanwhile. */
static void compute_beside(MPI_Request *reduction, const int *sum)
{
    MPI_Request receive = MPI_REQUEST_NULL;
    CHECK_MPI(MPI_Irecv(NULL, 0, MPI_BYTE, LEFT, 0, MPI_COMM_WORLD, &receive));
    weir_sleep(150 * WEIR_MILLISECOND);
    CHECK_MPI(MPI_Wait(reduction, MPI_STATUS_IGNORE));
    CHECK_MPI(MPI_Send(NULL, 0, MPI_BYTE, RIGHT, 0, MPI_COMM_WORLD));
    CHECK_MPI(MPI_Wait(&receive, MPI_STATUS_IGNORE));
    CHECK_EQUAL(*sum, ranks);
    CHECK_EQUAL(runs_elsewhere, 0);
}

static void let_last_rank_lag(void)
{
    CHECK_MPI(MPI_Barrier(MPI_COMM_WORLD));
    if (rank == ranks - 1)
        weir_sleep(30 * WEIR_MILLISECOND);
}

TEST(progress, the_programs_operation_runs_on_its_thread, 2, 0)
{
    static const int one = 1;
    static int sum;
    MPI_Op op = own_sum();
    MPI_Request request = MPI_REQUEST_NULL;
    let_last_rank_lag();
    CHECK_MPI(MPI_Iallreduce(&one, &sum, 1, MPI_INT, op, MPI_COMM_WORLD, &request));
    compute_beside(&request, &sum);
#if HAS_MPI_4_CALLS
    CHECK_MPI(
        MPI_Allreduce_init(&one, &sum, 1, MPI_INT, op, MPI_COMM_WORLD, MPI_INFO_NULL, &request));
    for (int round = 0; round < 2; round++) {
        sum = 0;
        let_last_rank_lag();
        CHECK_MPI(MPI_Start(&request));
        compute_beside(&request, &sum);
    }
    CHECK_MPI(MPI_Request_free(&request));
#endif
    MPI_Op_free(&op);
}

static void in_barrier(void)
{
    CHECK_MPI(MPI_Barrier(MPI_COMM_WORLD));
}

static void in_tests(void)
{
    MPI_Request request = MPI_REQUEST_NULL;
    CHECK_MPI(MPI_Ibarrier(MPI_COMM_WORLD, &request));
    for (int is_done = 0; !is_done;)
        CHECK_MPI(MPI_Test(&request, &is_done, MPI_STATUS_IGNORE));
}

static void in_a_call_without_wrapper(void)
{
    MPI_Comm inter = MPI_COMM_NULL;
    if (rank != 0 && rank != ranks - 1)
        return;
    CHECK_MPI(MPI_Intercomm_create(MPI_COMM_SELF, 0, MPI_COMM_WORLD, ranks - 1 - rank, 9, &inter));
    MPI_Comm_free(&inter);
}

/* The last rank reaches `meet` only once the first, which sits in it, has received. */
static void receive_while(void (*meet)(void), kind_t kind)
{
    buffer_t data = buffer_create(kind, LARGE);
    MPI_Request request = MPI_REQUEST_NULL;
    buffer_fill(data, rank);
    if (rank == 0)
        CHECK_MPI(MPI_Irecv(data.at, LARGE, MPI_BYTE, ranks - 1, 0, MPI_COMM_WORLD, &request));
    if (rank == ranks - 1) {
        weir_sleep(5 * WEIR_MILLISECOND);
        CHECK_MPI(MPI_Ssend(data.at, LARGE, MPI_BYTE, 0, 0, MPI_COMM_WORLD));
    }
    meet();
    CHECK_MPI(MPI_Wait(&request, MPI_STATUS_IGNORE));
    CHECK_PATTERN(data, rank == 0 ? ranks - 1 : rank);
}

static void receive_in_each_kind_of_call(void)
{
    void (*const meetings[])(void) = {in_barrier, in_tests, in_a_call_without_wrapper};
    for (size_t i = 0; i < sizeof meetings / sizeof *meetings; i++) {
        test_context("meeting %zu", i);
        receive_while(meetings[i], PAGEABLE);
        receive_while(meetings[i], DEVICE);
    }
}

TEST(progress, a_rank_that_sits_in_the_mpi_receives, 2, 0)
{
    receive_in_each_kind_of_call();
}

TEST(progress, it_receives_with_a_reduction_of_its_own_open, 2, 0)
{
    static const int one = 1;
    static int sum;
    MPI_Op op = own_sum();
    MPI_Request request = MPI_REQUEST_NULL;
    CHECK_MPI(MPI_Iallreduce(&one, &sum, 1, MPI_INT, op, MPI_COMM_WORLD, &request));
    receive_in_each_kind_of_call();
    CHECK_MPI(MPI_Wait(&request, MPI_STATUS_IGNORE));
    CHECK_EQUAL(sum, ranks);
    MPI_Op_free(&op);
}

/* One rank in turn is late, and awaits its result while all others sit in the barrier. The program
 * frees the operation and the type at once. */
TEST(progress, the_operation_stays_on_its_thread_while_that_sits_in_the_mpi, 2, 0)
{
    for (int late = 0; late < ranks; late++) {
        int sums[] = {rank, 1};
        MPI_Op op = own_sum();
        MPI_Datatype type = MPI_DATATYPE_NULL;
        MPI_Request requests[2];
        CHECK_MPI(MPI_Type_dup(MPI_INT, &type));
        if (rank == late)
            weir_sleep(30 * WEIR_MILLISECOND);
        CHECK_MPI(MPI_Iallreduce(MPI_IN_PLACE, sums, 1, type, op, MPI_COMM_WORLD, &requests[0]));
        CHECK_MPI(MPI_Iscan(MPI_IN_PLACE, sums + 1, 1, type, op, MPI_COMM_WORLD, &requests[1]));
        CHECK_MPI(MPI_Op_free(&op));
        CHECK_MPI(MPI_Type_free(&type));
        if (rank == late)
            CHECK_MPI(MPI_Waitall(2, requests, (MPI_Status[2]){0}));
        CHECK_MPI(MPI_Barrier(MPI_COMM_WORLD));
        CHECK_MPI(MPI_Waitall(2, requests, (MPI_Status[2]){0}));
        CHECK_EQUAL(sums[0], ranks * (ranks - 1) / 2);
        CHECK_EQUAL(sums[1], rank + 1);
    }
    CHECK_EQUAL(runs_elsewhere, 0);
}

/* The last rank, and all others. It is a copy, which the layer does not see being made. */
static MPI_Comm make_intercommunicator(void)
{
    const bool is_last = rank == ranks - 1;
    MPI_Comm group = MPI_COMM_NULL;
    MPI_Comm inter = MPI_COMM_NULL;
    MPI_Comm copy = MPI_COMM_NULL;
    MPI_Request request = MPI_REQUEST_NULL;
    CHECK_MPI(MPI_Comm_split(MPI_COMM_WORLD, is_last, 0, &group));
    CHECK_MPI(MPI_Intercomm_create(group, 0, MPI_COMM_WORLD, is_last ? 0 : ranks - 1, 9, &inter));
    CHECK_MPI(MPI_Comm_idup(inter, &copy, &request));
    CHECK_MPI(MPI_Wait(&request, MPI_STATUS_IGNORE));
    MPI_Comm_free(&inter);
    MPI_Comm_free(&group);
    return copy;
}

/* Weir's thread polls for an open receive while the late rank's operands arrive. The others first
 * compute, and then sit in a barrier. */
static void reduce_on_staged_communicators(int late)
{
    static const int ones[] = {1, 1, 1, 1, 1, 1, 1, 1};
    const bool is_last = rank == ranks - 1;
    const int others = is_last ? ranks - 1 : 1;
    int sums[3] = {0};
    int shares[COUNT_OF(ones)] = {0};
    MPI_Op op = own_sum();
    MPI_Comm whole = comm_create(MATCHED_BY_MPI);
    MPI_Comm inter = make_intercommunicator();
    MPI_Request requests[5];
    CHECK_MPI(MPI_Irecv(NULL, 0, MPI_BYTE, LEFT, 0, MPI_COMM_WORLD, &requests[0]));
    if (rank == late)
        weir_sleep(30 * WEIR_MILLISECOND);
    CHECK_MPI(MPI_Iallreduce(ones, &sums[0], 1, MPI_INT, op, whole, &requests[1]));
    CHECK_MPI(MPI_Iallreduce(ones, &sums[1], 1, MPI_INT, op, inter, &requests[2]));
    CHECK_MPI(MPI_Ireduce(ones, is_last ? &sums[2] : NULL, 1, MPI_INT, op, is_last ? MPI_ROOT : 0,
                          inter, &requests[3]));
    CHECK_MPI(MPI_Ireduce_scatter_block(ones, shares, others, MPI_INT, op, inter, &requests[4]));
    CHECK_MPI(MPI_Op_free(&op));
    weir_sleep(50 * WEIR_MILLISECOND);
    CHECK_MPI(MPI_Barrier(MPI_COMM_WORLD));
    CHECK_MPI(MPI_Send(NULL, 0, MPI_BYTE, RIGHT, 0, MPI_COMM_WORLD));
    CHECK_MPI(MPI_Waitall(5, requests, (MPI_Status[5]){0}));
    CHECK_EQUAL(sums[0], ranks);
    CHECK_EQUAL(sums[1], others);
    CHECK_EQUAL(sums[2], is_last ? others : 0);
    CHECK_EQUAL(shares[others - 1], others);
    CHECK_EQUAL(runs_elsewhere, 0);
    MPI_Comm_free(&inter);
    MPI_Comm_free(&whole);
}

TEST(progress, the_operation_stays_on_its_thread_on_staged_communicators, 2, 0)
{
    reduce_on_staged_communicators(0);
    reduce_on_staged_communicators(ranks - 1);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the MPI's type */
static void take_long(void *in, void *inout, int *count, MPI_Datatype *type)
{
    (void)in;
    (void)inout;
    (void)count;
    (void)type;
    weir_sleep(100 * WEIR_MILLISECOND);
}

/* The layer does not see this communicator being made, so it leaves the reduction to the MPI, as
 * with another job. The late operand arrives during a call in which the MPI makes no progress. */
TEST(progress, the_operation_stays_on_its_thread_in_a_reduction_that_the_mpi_keeps, 2, 0)
{
    static const int one = 1;
    int sum = 0;
    MPI_Op op = own_sum();
    MPI_Op slow = MPI_OP_NULL;
    MPI_Comm unknown = MPI_COMM_NULL;
    MPI_Request requests[2];
    CHECK_MPI(MPI_Op_create(take_long, true, &slow));
    CHECK_MPI(PMPI_Comm_split(MPI_COMM_WORLD, 0, 0, &unknown));
    CHECK_MPI(MPI_Irecv(NULL, 0, MPI_BYTE, LEFT, 1, MPI_COMM_WORLD, &requests[0]));
    let_last_rank_lag();
    CHECK_MPI(MPI_Iallreduce(&one, &sum, 1, MPI_INT, op, unknown, &requests[1]));
    CHECK_MPI(MPI_Reduce_local(&one, &(int){0}, 1, MPI_INT, slow));
    receive_while(in_barrier, PAGEABLE);
    receive_while(in_barrier, DEVICE);
    CHECK_MPI(MPI_Send(NULL, 0, MPI_BYTE, RIGHT, 1, MPI_COMM_WORLD));
    CHECK_MPI(MPI_Waitall(2, requests, (MPI_Status[2]){0}));
    CHECK_EQUAL(sum, ranks);
    CHECK_EQUAL(runs_elsewhere, 0);
    MPI_Comm_free(&unknown);
    MPI_Op_free(&slow);
    MPI_Op_free(&op);
}

/* Weir's thread may never keep out of the MPI then. */
TEST(own_comm, the_operation_stays_on_its_thread_beside_a_weir_communicator, 2, 0)
{
    weir_comm_t *comm = NULL;
    CHECK_OK(weir_comm_create(MPI_COMM_WORLD, NULL, &comm));
    reduce_on_staged_communicators(ranks - 1);
    CHECK_OK(weir_comm_destroy(comm));
}

/* Ranks 0 and 1 share a node. The first sends more than a mailbox holds, and then makes no call of
 * the MPI's until the second, which has received all, removes a file. */
TEST(computing, small_sends_reach_the_same_node_meanwhile, 2, 0)
{
    enum { MESSAGES = 2000 };
    static char data[4000];
    char path[] = "/tmp/weir-test-XXXXXX";
    if (rank == 0)
        CHECK_EQUAL(close(mkstemp(path)), 0);
    CHECK_MPI(MPI_Bcast(path, sizeof path, MPI_CHAR, 0, MPI_COMM_WORLD));
    if (rank == 1) {
        weir_sleep(100 * WEIR_MILLISECOND);
        for (int i = 0; i < MESSAGES; i++)
            CHECK_MPI(
                MPI_Recv(data, sizeof data, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
        CHECK_EQUAL(unlink(path), 0);
    } else if (rank == 0) {
        for (int i = 0; i < MESSAGES; i++)
            CHECK_MPI(MPI_Send(data, sizeof data, MPI_BYTE, 1, 0, MPI_COMM_WORLD));
        const uint64_t deadline = weir_now() + 30 * WEIR_SECOND;
        while (access(path, F_OK) == 0 && weir_now() < deadline)
            weir_sleep(WEIR_MILLISECOND);
        CHECK(unlink(path) != 0);
    }
}

/* This program does not import weir_comm_create, just as one that loads libweir after MPI_Init.
 * The operands arrive while its stream waits. */
TEST(own_stream, a_host_stream_that_waits_keeps_out_of_the_mpi, 2, 0)
{
    static const int one = 1;
    static int sum;
    weir_comm_t *comm = NULL;
    weir_request_t *receive = NULL;
    MPI_Request reduction = MPI_REQUEST_NULL;
    MPI_Op op = own_sum();
    const stream_t stream = stream_create(HOST_STREAM);
    CHECK_OK(weir_comm_create(MPI_COMM_WORLD, NULL, &comm));
    let_last_rank_lag();
    CHECK_MPI(MPI_Iallreduce(&one, &sum, 1, MPI_INT, op, MPI_COMM_WORLD, &reduction));
    CHECK_OK(weir_irecv(NULL, 0, LEFT, 0, comm, stream.weir, &receive));
    CHECK_OK(weir_wait(1, &receive, stream.weir, NULL));
    weir_sleep(150 * WEIR_MILLISECOND);
    CHECK_OK(weir_send(NULL, 0, RIGHT, 0, comm, WEIR_NOW));
    CHECK_OK(weir_stream_sync(stream.weir));
    CHECK_MPI(MPI_Wait(&reduction, MPI_STATUS_IGNORE));
    CHECK_EQUAL(runs_elsewhere, 0);
    CHECK_OK(weir_comm_destroy(comm));
    MPI_Op_free(&op);
}

/* With TEST_SERIALIZED_MPI, this thread makes all the MPI's calls. The last rank sends once its
 * reduction is complete, which takes the first rank's MPI while that waits in Weir. */
static void *reduce_and_send(void *comm)
{
    enum { COUNT = LARGE / sizeof(int) };
    static int sums[COUNT];
    MPI_Request reduction = MPI_REQUEST_NULL;
    MPI_Op op = own_sum();
    let_last_rank_lag();
    CHECK_MPI(MPI_Iallreduce(MPI_IN_PLACE, sums, COUNT, MPI_INT, op, MPI_COMM_WORLD, &reduction));
    weir_sleep(60 * WEIR_MILLISECOND);
    if (rank == 0)
        CHECK_MPI(MPI_Recv(NULL, 0, MPI_BYTE, ranks - 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
    CHECK_MPI(MPI_Wait(&reduction, MPI_STATUS_IGNORE));
    if (rank == ranks - 1)
        CHECK_MPI(MPI_Send(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD));
    MPI_Op_free(&op);
    CHECK_OK(weir_send(NULL, 0, rank, 0, comm, WEIR_NOW));
    return NULL;
}

TEST(serialized, only_the_thread_that_is_in_the_mpi_advances_it, 2, 0)
{
    weir_comm_t *comm = NULL;
    pthread_t thread;
    int level = -1;
    MPI_Query_thread(&level);
    CHECK_EQUAL(level, MPI_THREAD_SERIALIZED);
    CHECK_OK(weir_comm_create(MPI_COMM_WORLD, NULL, &comm));
    is_programs_thread = false;
    CHECK_EQUAL(pthread_create(&thread, NULL, reduce_and_send, comm), 0);
    CHECK_OK(weir_recv(NULL, 0, rank, 0, comm, WEIR_NOW, NULL));
    CHECK_EQUAL(pthread_join(thread, NULL), 0);
    CHECK_EQUAL(runs_elsewhere, 0);
    CHECK_OK(weir_comm_destroy(comm));
}

/* For a job that is split, with TEST_ONE_MPI_THREAD. */
TEST(one_thread, the_mpis_windows_work, 2, 0)
{
    _Alignas(64) int word = -1; /* MPICH 4.0 misplaces a put otherwise */
    MPI_Win window = MPI_WIN_NULL;
    CHECK_MPI(MPI_Win_create(&word, sizeof word, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window));
    CHECK_MPI(MPI_Win_fence(0, window));
    CHECK_MPI(MPI_Put(&rank, 1, MPI_INT, RIGHT, 0, 1, MPI_INT, window));
    CHECK_MPI(MPI_Win_fence(0, window));
    CHECK_EQUAL(word, LEFT);
    CHECK_MPI(MPI_Win_free(&window));
}

static void keep_gpu_busy(void *unused)
{
    (void)unused;
    weir_sleep(50 * WEIR_MILLISECOND);
}

/* Only the caller may poll then, so it must not block in CUDA. The simulated GPU has one queue. */
TEST(one_thread, a_collectives_kernel_may_start_late, 2, NEEDS_GPU)
{
    const stream_t stream = stream_create(DEVICE_STREAM);
    for (int round = 0; round < 2; round++) {
        const buffer_t data = buffer_filled(DEVICE, LARGE, rank + round);
        CHECK_OK(weir_stream_call(stream.weir, keep_gpu_busy, NULL));
        CHECK_MPI(MPI_Bcast(data.at, LARGE, MPI_BYTE, 0, MPI_COMM_WORLD));
        CHECK_PATTERN(data, round);
    }
}

#ifdef OPEN_MPI
TEST(one_thread, the_level_stays_and_so_streams_are_refused, 2, 0)
{
    int level = -1;
    weir_comm_t *comm = NULL;
    MPI_Query_thread(&level);
    CHECK_EQUAL(level, MPI_THREAD_FUNNELED);
    CHECK_FAILS(weir_comm_create(MPI_COMM_SELF, NULL, &comm), WEIR_ERR_UNSUPPORTED,
                "MPI_THREAD_MULTIPLE");
}
#endif

/* An open receive keeps Weir's thread polling. Open MPI crashes if that runs its progress while
 * another thread starts or ends a file's request. With a Weir communicator it cannot just rest. */
TEST(files, nonblocking_file_calls_work_beside_an_open_message, 2, 0)
{
    enum { ROUNDS = 400, AT_ONCE = 8 };
    const buffer_t in = buffer_create(DEVICE, LARGE);
    const buffer_t out = buffer_filled(DEVICE, LARGE, rank);
    weir_comm_t *comm = NULL;
    char path[] = "/tmp/weir-test-XXXXXX";
    MPI_File file = MPI_FILE_NULL;
    MPI_Request messages[2];
    CHECK_OK(weir_comm_create(MPI_COMM_WORLD, NULL, &comm));
    CHECK_EQUAL(close(mkstemp(path)), 0);
    CHECK_MPI(MPI_File_open(MPI_COMM_SELF, path, MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE,
                            MPI_INFO_NULL, &file));
    CHECK_MPI(MPI_Irecv(in.at, LARGE, MPI_BYTE, LEFT, 0, MPI_COMM_WORLD, &messages[0]));
    for (int round = 0; round < ROUNDS; round++) {
        int values[2][AT_ONCE] = {{0}};
        MPI_Request requests[AT_ONCE];
        for (int reads = 0; reads < 2; reads++) {
            for (int i = 0; i < AT_ONCE; i++) {
                const MPI_Offset at = i * (MPI_Offset)sizeof(int);
                values[0][i] = round + i;
                CHECK_MPI(
                    reads ? MPI_File_iread_at(file, at, &values[1][i], 1, MPI_INT, &requests[i])
                          : MPI_File_iwrite_at(file, at, &values[0][i], 1, MPI_INT, &requests[i]));
            }
            for (int i = 0; i < AT_ONCE; i++)
                CHECK_MPI(MPI_Wait(&requests[i], MPI_STATUS_IGNORE));
        }
        for (int i = 0; i < AT_ONCE; i++)
            CHECK_EQUAL(values[1][i], round + i);
    }
    CHECK_MPI(MPI_File_close(&file));
    CHECK_MPI(MPI_Isend(out.at, LARGE, MPI_BYTE, RIGHT, 0, MPI_COMM_WORLD, &messages[1]));
    CHECK_MPI(MPI_Waitall(2, messages, (MPI_Status[2]){0}));
    CHECK_PATTERN(in, LEFT);
    CHECK_OK(weir_comm_destroy(comm));
}
