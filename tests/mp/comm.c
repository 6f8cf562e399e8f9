/* libmpcomm, with one buffer for all receives: only the notices keep senders off it. */
#include "mp/fixture.h"

#include <comm.h>
#include <unistd.h>

enum { ROUNDS = 12, DOUBLES = 2000 };

TEST(comm, the_cpu_exchanges_after_a_notice, 1, 0)
{
    buffer_t out = buffer_create(PINNED, DOUBLES * sizeof(double));
    buffer_t in = buffer_create(DEVICE, out.bytes);
    comm_reg_t regs[2] = {NULL, NULL};
    comm_request_t requests[3];
    int is_ready = 1;
    CHECK_MP(comm_flush());
    CHECK_REFUSED(comm_wait_ready(0), "comm_init has not been called");
    CHECK_MP(comm_init(MPI_COMM_WORLD, 0));
    CHECK_MP(comm_register(in.at, in.bytes, &regs[1]));
    CHECK_MP(comm_test_ready(RIGHT, &is_ready));
    CHECK(!is_ready);
    barrier();
    for (int round = 0; round < ROUNDS; round++) {
        buffer_fill(out, rank + round);
        CHECK_MP(comm_irecv(in.at, DOUBLES, MPI_DOUBLE, &regs[1], LEFT, &requests[0]));
        CHECK_MP(comm_send_ready(LEFT, &requests[2]));
        if (round % 2)
            CHECK_MP(comm_wait_ready(RIGHT));
        for (is_ready = round % 2; !is_ready; usleep(20))
            CHECK_MP(comm_test_ready(RIGHT, &is_ready));
        CHECK_MP(comm_isend(out.at, out.bytes, MPI_CHAR, &regs[0], RIGHT, &requests[1]));
        if (round % 3 == 1)
            CHECK_MP(comm_wait(&requests[1]));
        if (round % 3 == 2)
            CHECK_MP(comm_wait_all(2, requests));
        CHECK((requests[1] == NULL) == (round % 3 != 0));
        while (comm_progress() < 2 - round % 3)
            usleep(20);
        CHECK_MP(comm_flush());
        CHECK_EQUAL(comm_progress(), 0);
        CHECK_PATTERN(in, LEFT + round);
    }
    CHECK_REFUSED(comm_send_ready(ranks, requests), "but the communicator has");
    CHECK_REFUSED(comm_isend(out.at, INT32_MAX, MPI_INT, regs, RIGHT, requests), "are more than");
    CHECK_MP(comm_deregister(&regs[0]));
    CHECK(regs[0] == NULL);
    comm_finalize();
}

static void exchange_on_held_stream(kind_t kind)
{
    stream_t stream = stream_create(DEVICE_STREAM);
    buffer_t buffers[2] = {buffer_filled(kind, 12 * KIB, rank), buffer_create(kind, 12 * KIB)};
    comm_reg_t regs[2] = {NULL, NULL};
    hold_t *hold = stream_hold(stream);
    for (int round = 0; round < ROUNDS; round++) {
        const int out = round % 2;
        const int in = 1 - out;
        comm_request_t requests[3];
        CHECK_MP(comm_irecv(buffers[in].at, 12 * KIB, MPI_BYTE, &regs[in], LEFT, &requests[0]));
        CHECK_MP(comm_send_ready_on_stream(LEFT, &requests[1], stream.cuda));
        rig->increment(stream, buffers[out]);
        CHECK_MP(comm_wait_ready_on_stream(RIGHT, stream.cuda));
        CHECK_MP(comm_isend_on_stream(buffers[out].at, 12 * KIB, MPI_BYTE, &regs[out], RIGHT,
                                      &requests[2], stream.cuda));
        CHECK_MP(comm_wait_all_on_stream(3, requests, stream.cuda));
    }
    barrier();
    CHECK_PATTERN(buffers[0], rank);
    CHECK_EQUAL(comm_progress(), 0);
    barrier();
    hold_release(hold);
    rig->drain(stream);
    CHECK_INCREMENTED(buffers[ROUNDS % 2], (rank + ROUNDS * (ranks - 1)) % ranks, ROUNDS);
    CHECK_MP(comm_flush());
}

TEST(comm, a_held_stream_exchanges_after_a_notice, 1, NEEDS_GPU)
{
    CHECK_MP(comm_init(MPI_COMM_WORLD, 0));
    exchange_on_held_stream(PINNED);
    exchange_on_held_stream(DEVICE);
    comm_finalize();
}

TEST(comm, a_flush_goes_on_after_a_request_that_failed, 1, 0)
{
    buffer_t out = buffer_filled(PAGEABLE, 64 * KIB, rank);
    buffer_t in = buffer_create(PAGEABLE, out.bytes);
    comm_reg_t regs[2] = {NULL, NULL};
    comm_request_t requests[3];
    CHECK_MP(comm_init(MPI_COMM_WORLD, 0));
    CHECK_MP(comm_register(in.at, in.bytes, &regs[0]));
    for (int i = 0; i < 3; i++)
        CHECK_MP(comm_irecv(in.at, i < 2 ? 8 : in.bytes, MPI_BYTE, regs, LEFT, &requests[i]));
    for (int i = 0; i < 3; i++)
        CHECK_MP(comm_isend(out.at, out.bytes, MPI_BYTE, &regs[1], RIGHT, &(comm_request_t){0}));
    CHECK_REFUSED(comm_wait(&requests[0]), "has room for 8");
    CHECK_REFUSED(comm_flush(), "has room for 8");
    CHECK_PATTERN(in, LEFT);
    CHECK_EQUAL(comm_progress(), 0);
    CHECK_MP(comm_flush());
    comm_finalize();
}

/* This thread stands in for the kernel. */
TEST(comm, a_set_has_what_was_prepared_since_the_last, 1, 0)
{
    buffer_t out = buffer_filled(PAGEABLE, KIB, rank);
    buffer_t in = buffer_create(PAGEABLE, KIB);
    comm_reg_t regs[2] = {NULL, NULL};
    comm_request_t requests[3];
    CHECK_MP(comm_init(MPI_COMM_WORLD, 0));
    CHECK_MP(comm_irecv(in.at, KIB, MPI_BYTE, &regs[0], LEFT, &requests[0]));
    CHECK_MP(comm_send_ready(LEFT, &requests[1]));
    CHECK_MP(comm_prepare_wait_ready(RIGHT));
    CHECK_MP(comm_prepare_isend(out.at, KIB, MPI_BYTE, &regs[1], RIGHT, &requests[2]));
    CHECK_MP(comm_prepare_wait_all(1, requests));
    CHECK_REFUSED(comm_prepare_wait_all(COMM_MOST_DESCS, requests), "at most 32 descriptors");
    comm_dev_descs_t set = comm_prepared_requests();
    CHECK(set->n_ready == 1 && set->n_tx == 1 && set->n_wait == 1);
    CHECK_EQUAL(comm_prepared_requests()->n_tx, 0);
    CHECK_MP(mp_wait32(set->ready[0].ptr, set->ready[0].value, MP_WAIT_EQ));
    __atomic_store_n(set->tx[0].go.ptr, set->tx[0].go.value, __ATOMIC_RELEASE);
    __atomic_store_n(set->wait[0].seen.ptr, set->wait[0].seen.value, __ATOMIC_RELEASE);
    CHECK_MP(comm_flush());
    CHECK_PATTERN(in, LEFT);
    comm_finalize();
}
