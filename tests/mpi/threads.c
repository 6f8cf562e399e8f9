#include "values.h"

#include <pthread.h>

enum { THREADS = 3, ROUNDS = 40, BYTES = 12000 };

static MPI_Datatype halves;
static MPI_Comm shared;

/* Each gets its own tag. */
static void run_threads(void *(*run)(void *tag))
{
    pthread_t threads[THREADS];
    int tags[THREADS];
    for (int i = 0; i < THREADS; i++) {
        tags[i] = i;
        CHECK_EQUAL(pthread_create(&threads[i], NULL, run, &tags[i]), 0);
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

static void *shift_by_probing(void *arg)
{
    const int tag = *(int *)arg;
    buffer_t out = buffer_create(tag ? DEVICE : PAGEABLE, BYTES);
    buffer_t in = buffer_create(DEVICE, 2UL * BYTES);
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Request request = MPI_REQUEST_NULL;
        MPI_Message message = MPI_MESSAGE_NULL;
        buffer_fill(out, tag + round + rank);
        CHECK_MPI(MPI_Isend(out.at, BYTES, MPI_BYTE, RIGHT, tag, MPI_COMM_WORLD, &request));
        CHECK_MPI(MPI_Mprobe(MPI_ANY_SOURCE, tag, MPI_COMM_WORLD, &message, MPI_STATUS_IGNORE));
        CHECK_MPI(MPI_Mrecv(in.at, 1, halves, &message, MPI_STATUS_IGNORE));
        CHECK_MPI(MPI_Waitany(1, &request, &(int){0}, MPI_STATUS_IGNORE));
        CHECK_PATTERN(slice(in, 0, BYTES / 2), tag + round + LEFT);
    }
    return NULL;
}

TEST(threads, threads_share_a_communicator_and_a_type, 1, 0)
{
    MPI_Type_vector(2, BYTES / 2, BYTES, MPI_BYTE, &halves);
    MPI_Type_commit(&halves);
    run_threads(shift_by_probing);
    MPI_Type_free(&halves);
}

static void *shift_without_waiting(void *arg)
{
    const int tag = *(int *)arg;
    static const char unchanging[BYTES];
    char data[BYTES] = {0};
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Request request = MPI_REQUEST_NULL;
        data[BYTES - 1] = (char)(tag + round + rank);
        CHECK_MPI(MPI_Bsend(data, BYTES, MPI_BYTE, RIGHT, tag, shared));
        CHECK_MPI(MPI_Isend(unchanging, BYTES, MPI_BYTE, RIGHT, tag, shared, &request));
        CHECK_MPI(MPI_Request_free(&request));
        CHECK_MPI(MPI_Recv(data, BYTES, MPI_BYTE, LEFT, tag, shared, MPI_STATUS_IGNORE));
        CHECK_EQUAL(data[BYTES - 1], tag + round + LEFT);
        CHECK_MPI(MPI_Recv(data, BYTES, MPI_BYTE, LEFT, tag, shared, MPI_STATUS_IGNORE));
    }
    return NULL;
}

TEST(threads, threads_buffer_sends_and_free_requests, 1, 0)
{
    static char room[THREADS * ROUNDS * (BYTES + MPI_BSEND_OVERHEAD)];
    shared = comm_create(MATCHED_BY_WEIR);
    CHECK_MPI(MPI_Buffer_attach(room, sizeof room));
    run_threads(shift_without_waiting);
    MPI_Comm_free(&shared);
    CHECK_MPI(MPI_Buffer_detach(&(void *){0}, &(int){0}));
}
