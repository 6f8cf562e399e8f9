/* Calls from several threads at once. */
#include "harness/rig.h"

#include <pthread.h>

enum { THREADS = 4, EXCHANGES = 60 };

typedef struct {
    int index;
    weir_comm_t *comm;
    stream_t stream;
    buffer_t out, in;
    weir_region_t *region;
} worker_t;

/* Threads post in no common order, so they wait with WEIR_NOW: CUDA may serialise their streams.
 * Each registers its buffer at a time of its own, amid the others' messages. */
static void *exchange(void *arg)
{
    static const size_t sizes[] = {4, 3000, 200 * KIB};
    worker_t *worker = arg;
    for (int i = 0; i < EXCHANGES; i++) {
        size_t bytes = sizes[i % COUNT_OF(sizes)];
        uint64_t seed = (uint64_t)(i * THREADS + worker->index) * ranks;
        int source = i % 2 ? WEIR_ANY_SOURCE : LEFT;
        weir_stream_t *stream = worker->stream.weir;
        weir_request_t *requests[2];
        if (i == (worker->index + 1) * EXCHANGES / (THREADS + 1))
            CHECK_OK(weir_register(worker->out.at, MIB, worker->comm, &worker->region));
        buffer_fill(slice(worker->out, 0, bytes), seed + rank);
        CHECK_OK(weir_irecv(worker->in.at, bytes, source, worker->index, worker->comm, stream,
                            &requests[0]));
        CHECK_OK(weir_isend(worker->out.at, bytes, RIGHT, worker->index, worker->comm, stream,
                            &requests[1]));
        CHECK_OK(weir_wait(2, requests, WEIR_NOW, NULL));
        CHECK_PATTERN(slice(worker->in, 0, bytes), seed + LEFT);
    }
    return NULL;
}

static void run_workers(weir_comm_t *const *comms, const stream_t *streams)
{
    worker_t workers[THREADS];
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        workers[i] = (worker_t){i,
                                comms[i],
                                streams[i],
                                buffer_create(DEVICE, MIB),
                                buffer_create(i % 2 ? DEVICE : PAGEABLE, MIB),
                                NULL};
    for (int i = 0; i < THREADS; i++)
        CHECK_EQUAL(pthread_create(&threads[i], NULL, exchange, &workers[i]), 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    barrier();
    for (int i = 0; i < THREADS; i++)
        CHECK_OK(weir_deregister(workers[i].region));
}

TEST(threads, threads_share_a_communicator_and_a_stream, 1, 0)
{
    stream_t shared = stream_create(DEVICE_STREAM);
    run_workers((weir_comm_t *[]){world, world, world, world},
                (stream_t[]){shared, shared, stream_create(NOW), stream_create(NOW)});
}

TEST(threads, threads_have_their_own, 1, 0)
{
    weir_comm_t *comms[THREADS];
    stream_t streams[THREADS];
    for (int i = 0; i < THREADS; i++) {
        CHECK_OK(weir_comm_create(MPI_COMM_WORLD, NULL, &comms[i]));
        streams[i] = stream_create((stream_mode_t)(i % MODES));
    }
    run_workers(comms, streams);
    for (int i = 0; i < THREADS; i++)
        CHECK_OK(weir_comm_destroy(comms[i]));
}

enum { TESTERS = 8, TRIPS = 50 };

static void *test_until_echoed(void *arg)
{
    const int tag = (int)(intptr_t)arg;
    for (int trip = 0; trip < TRIPS; trip++) {
        int echo = -1;
        weir_request_t *request = NULL;
        CHECK_OK(weir_send(&trip, sizeof trip, 1, tag, world, WEIR_NOW));
        CHECK_OK(weir_irecv(&echo, sizeof echo, 1, tag, world, WEIR_NOW, &request));
        for (int done = 0; !done;)
            CHECK_OK(weir_test(1, &request, &done, NULL));
        CHECK_EQUAL(echo, trip);
    }
    return NULL;
}

/* Such threads always want the progress lock, and must not starve the one that polls a network. */
TEST(threads, threads_that_loop_on_weir_test_get_their_messages, 2, 0)
{
    pthread_t threads[TESTERS];
    for (intptr_t i = 0; rank == 0 && i < TESTERS; i++)
        CHECK_EQUAL(pthread_create(&threads[i], NULL, test_until_echoed, (void *)i), 0);
    for (int i = 0; rank == 0 && i < TESTERS; i++)
        pthread_join(threads[i], NULL);
    for (int i = 0, trip = 0; rank == 1 && i < TESTERS * TRIPS; i++) {
        weir_envelope_t envelope;
        CHECK_OK(weir_recv(&trip, sizeof trip, 0, WEIR_ANY_TAG, world, WEIR_NOW, &envelope));
        CHECK_OK(weir_send(&trip, sizeof trip, 0, envelope.tag, world, WEIR_NOW));
    }
}

static void *fail_otherwise(void *unused)
{
    (void)unused;
    CHECK_FAILS(weir_comm_abort(NULL), WEIR_ERR_ARGUMENT, "weir_comm_abort");
    return NULL;
}

TEST(threads, each_thread_has_its_own_last_error, 1, 0)
{
    pthread_t thread;
    weir_status_t status = weir_stream_sync(NULL);
    CHECK_EQUAL(pthread_create(&thread, NULL, fail_otherwise, NULL), 0);
    pthread_join(thread, NULL);
    CHECK_FAILS(status, WEIR_ERR_ARGUMENT, "weir_stream_sync");
}
