/* A message is aborted while the GPU has yet to move its data. */
#include "harness/rig.h"

#include <pthread.h>
#include <unistd.h>

enum { SENDER, RECEIVER };
enum { SENT = 1, REUSED = 2 };

static void *release_soon(void *hold)
{
    usleep(50 * 1000);
    hold_release(hold);
    return NULL;
}

/* The simulated GPU has one queue, so a held stream holds Weir's own streams too. */
static void receive_and_abort(buffer_t buffer, weir_comm_t *comm, stream_t stream)
{
    weir_request_t *request = NULL;
    pthread_t thread;
    int is_done = 0;
    hold_t *hold = stream_hold(stream);
    CHECK_OK(weir_probe(SENDER, 0, comm, NULL));
    CHECK_OK(weir_irecv(buffer.at, buffer.bytes, SENDER, 0, comm, WEIR_NOW, &request));
    for (int i = 0; i < 30; i++, usleep(1000))
        CHECK_OK(weir_test(1, &request, &is_done, NULL));
    CHECK(!is_done);
    CHECK_OK(weir_comm_abort(comm));
    CHECK_EQUAL(pthread_create(&thread, NULL, release_soon, hold), 0);
    CHECK_FAILS(weir_wait(1, &request, WEIR_NOW, NULL), WEIR_ERR_ABORTED, "rank 1 aborted");
    buffer_fill(buffer, REUSED);
    pthread_join(thread, NULL);
    CHECK_OK(weir_stream_sync(stream.weir));
    CHECK_PATTERN(buffer, REUSED);
}

TEST(late_gpu, a_failed_receive_returns_only_once_its_copies_have_ended, 2, NEEDS_GPU)
{
    const stream_t stream = stream_create(DEVICE_STREAM);
    for (size_t bytes = KIB; bytes < MIB; bytes *= 200) {
        const buffer_t buffer = buffer_filled(rank == SENDER ? PAGEABLE : DEVICE, bytes, SENT);
        weir_comm_t *comm = NULL;
        test_context("%zu bytes", bytes);
        CHECK_OK(weir_comm_create(MPI_COMM_WORLD, NULL, &comm));
        if (rank == SENDER)
            weir_send(buffer.at, bytes, RECEIVER, 0, comm, WEIR_NOW); /* the abort may come first */
        else if (rank == RECEIVER)
            receive_and_abort(buffer, comm, stream);
        barrier();
        CHECK_OK(weir_comm_destroy(comm));
    }
}
