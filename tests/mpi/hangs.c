/* Run with WEIR_TIMEOUT=1. Each thread of rank 0 hangs in another call, on its own communicator. */
#include "values.h"

#include <pthread.h>
#include <string.h>
#include <unistd.h>

enum { TAG = 7 };

static int wait_for_any(MPI_Comm comm)
{
    int data[2];
    int index = 0;
    MPI_Request requests[2];
    MPI_Irecv(&data[0], 1, MPI_INT, 1, TAG, comm, &requests[0]);
    MPI_Irecv(&data[1], 1, MPI_INT, 1, TAG, comm, &requests[1]);
    int error = MPI_Waitany(2, requests, &index, MPI_STATUS_IGNORE);
    MPI_Wait(&requests[!index], MPI_STATUS_IGNORE);
    return error;
}

/* Beside a request of the MPI's own. */
static int wait_for_some(MPI_Comm comm)
{
    int data = 0;
    int done = 0;
    int indices[2];
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Irecv(&data, 1, MPI_INT, 1, TAG, comm, &requests[0]);
    PMPI_Irecv(NULL, 0, MPI_INT, 1, TAG, comm, &requests[1]);
    int error = MPI_Waitsome(2, requests, &done, indices, statuses);
    MPI_Cancel(&requests[1]);
    MPI_Wait(&requests[1], MPI_STATUS_IGNORE);
    return error;
}

static int probe(MPI_Comm comm)
{
    return MPI_Probe(1, TAG, comm, MPI_STATUS_IGNORE);
}

static int take(MPI_Comm comm)
{
    MPI_Message message = MPI_MESSAGE_NULL;
    return MPI_Mprobe(MPI_ANY_SOURCE, TAG, comm, &message, MPI_STATUS_IGNORE);
}

static int gather(MPI_Comm comm)
{
    char data[12];
    return MPI_Gatherv(MPI_IN_PLACE, 0, MPI_BYTE, data, (int[]){0, 12}, (int[]){0, 0}, MPI_BYTE, 0,
                       comm);
}

static int receive(MPI_Comm comm)
{
    return MPI_Recv((int[1]){0}, 1, MPI_INT, 1, TAG, comm, MPI_STATUS_IGNORE);
}

static int wait_for_all(MPI_Comm comm)
{
    int data = 0;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Status status;
    MPI_Irecv(&data, 1, MPI_INT, 1, TAG, comm, &request);
    return MPI_Waitall(1, &request, &status);
}

/* The first is the MPI's own. For the second, the ranks would vote in the MPI. */
static int meet(MPI_Comm comm)
{
    return MPI_Barrier(comm);
}

static int reduce(MPI_Comm comm)
{
    static int data[100000];
    return MPI_Allreduce(MPI_IN_PLACE, data, COUNT_OF(data), MPI_INT, MPI_SUM, comm);
}

typedef struct {
    int (*call)(MPI_Comm comm);
    const char *name, *words;
    MPI_Comm comm;
    pthread_t thread;
} hang_t;

static void *hang(void *arg)
{
    const hang_t *own = arg;
    test_context("%s", own->name);
    CHECK(own->call(own->comm) != MPI_SUCCESS);
    CHECK(strstr(weir_last_error(), own->name) && strstr(weir_last_error(), own->words));
    return NULL;
}

TEST(hangs, each_kind_of_wait_is_explained, 2, 0)
{
    hang_t hangs[] = {
        {.call = wait_for_any, "first", "a receive of 4 bytes from rank 1 with tag 7"},
        {.call = wait_for_some, "second", "a receive of 4 bytes from rank 1 with tag 7"},
        {.call = probe, "third", "a message from rank 1 with tag 7 (a probe)"},
        {.call = take, "fourth", "a message from any rank with tag 7 (a probe)"},
        {.call = gather, "fifth", "rank 1 to send a block of 12 bytes in an MPI collective"},
        {.call = receive, "sixth", "a receive of 4 bytes from rank 1 with tag 7"},
        {.call = wait_for_all, "seventh", "a receive of 4 bytes from rank 1 with tag 7"},
        {.call = meet, "eighth", "rank 1 in MPI_Barrier"},
        {.call = reduce, "ninth", "rank 1 in MPI_Allreduce"}};
    CHECK_EQUAL(ranks, 2);
    /* Nobody waits for this one, so it may stay quiet for ever. */
    MPI_Request idle = MPI_REQUEST_NULL;
    CHECK_MPI(MPI_Irecv(NULL, 0, MPI_BYTE, LEFT, 0, MPI_COMM_WORLD, &idle));
    for (size_t i = 0; i < COUNT_OF(hangs); i++) {
        hangs[i].comm = comm_create(MATCHED_BY_WEIR);
        MPI_Comm_set_name(hangs[i].comm, hangs[i].name);
    }
    for (size_t i = 0; rank == 0 && i < COUNT_OF(hangs); i++)
        CHECK(pthread_create(&hangs[i].thread, NULL, hang, &hangs[i]) == 0);
    for (size_t i = 0; rank == 0 && i < COUNT_OF(hangs); i++)
        pthread_join(hangs[i].thread, NULL);
    barrier();
    CHECK_MPI(MPI_Send(NULL, 0, MPI_BYTE, RIGHT, 0, MPI_COMM_WORLD));
    CHECK_MPI(MPI_Wait(&idle, MPI_STATUS_IGNORE));
    for (size_t i = 0; i < COUNT_OF(hangs); i++)
        MPI_Comm_free(&hangs[i].comm);
}

/* Run with WEIR_STALL_SECONDS=1 and no timeout. */
TEST(stalls, a_collective_that_waits_in_the_mpi_is_reported, 2, 0)
{
    int sum = 1;
    CHECK_MPI(MPI_Barrier(MPI_COMM_WORLD));
    overhear_begin();
    if (rank == 1)
        usleep(2200 * 1000);
    CHECK_MPI(MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD));
    const char *log = overhear_end();
    test_context("%s", log);
    CHECK_EQUAL(sum, ranks);
    CHECK_EQUAL(strstr(log, "s for the other ranks in MPI_Allreduce") != NULL, rank != 1);
}
