/* Many communicators, requests and ranks, and a sender far ahead. */
#include "faults/level.h"
#include "faults/traffic.h"
#include "harness/gauges.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

enum { COMMUNICATORS = 1000, PENDING = 100000 };

static void check_level(const level_t *before)
{
    const level_t after = read_level();
    const gauge_t risen = first_above(&after, before);
    if (risen < GAUGES)
        test_fail(__FILE__, __LINE__, "%ld %s, not %ld", after.of[risen], gauge_names[risen],
                  before->of[risen]);
}

TEST(scale, a_thousand_communicators_live_at_once, 1, 0)
{
    static weir_comm_t *comms[COMMUNICATORS];
    static weir_request_t *requests[2 * COMMUNICATORS];
    static int numbers[2][COMMUNICATORS];
    const level_t before = read_level();
    for (int i = 0; i < COMMUNICATORS; i++) {
        CHECK_OK(weir_comm_create(MPI_COMM_WORLD, NULL, &comms[i]));
        CHECK_OK(
            weir_irecv(&numbers[0][i], sizeof(int), LEFT, 0, comms[i], WEIR_NOW, &requests[i]));
    }
    for (int i = COMMUNICATORS; i-- > 0;) {
        numbers[1][i] = i;
        CHECK_OK(weir_isend(&numbers[1][i], sizeof(int), RIGHT, 0, comms[i], WEIR_NOW,
                            &requests[COMMUNICATORS + i]));
    }
    CHECK_OK(weir_wait(COUNT_OF(requests), requests, WEIR_NOW, NULL));
    for (int i = 0; i < COMMUNICATORS; i++) {
        CHECK_EQUAL(numbers[0][i], i);
        CHECK_OK(weir_comm_destroy(comms[i]));
    }
    check_level(&before);
}

TEST(scale, a_thousand_communicators_run_collectives_in_turn, 1, 0)
{
    weir_stream_t *stream = stream_create(DEVICE_STREAM).weir;
    buffer_t buffer = buffer_create(DEVICE, 8);
    level_t before;
    for (int i = -1; i < COMMUNICATORS; i++) {
        weir_comm_t *comm = NULL;
        CHECK_OK(weir_comm_create(MPI_COMM_WORLD, NULL, &comm));
        buffer_fill(buffer, (uint64_t)(i + 1) * ranks + rank);
        CHECK_OK(weir_broadcast(buffer.at, buffer.bytes, 0, comm, stream));
        CHECK_OK(weir_comm_destroy(comm));
        CHECK_PATTERN(buffer, (uint64_t)(i + 1) * ranks);
        on_any_rank(false);
        if (i < 0) /* the first fills the pools */
            before = read_level();
    }
    before.of[THREADS]++;
    before.of[BLOCKS] += ranks; /* the peers' sync areas may be mapped later */
    before.of[IPC_MAPPINGS] += ranks;
    before.of[SHARED_MAPPINGS] += ranks;
    check_level(&before);
}

/* Rank `first` posts all of its requests before the other begins. */
static void pass_pending(int first, int *numbers, weir_request_t **requests)
{
    test_context("rank %d first", first);
    if (rank != first)
        barrier();
    for (int i = 0; i < PENDING; i++) {
        const int tag = rank == 0 ? i : PENDING - 1 - i;
        numbers[tag] = rank == 0 ? tag + first : -1;
        requests[i] = NULL;
        if (rank == 0)
            CHECK_OK(weir_isend(&numbers[tag], sizeof(int), 1, tag, world, WEIR_NOW, &requests[i]));
        if (rank == 1)
            CHECK_OK(weir_irecv(&numbers[tag], sizeof(int), 0, tag, world, WEIR_NOW, &requests[i]));
    }
    if (rank == first)
        barrier();
    CHECK_OK(weir_wait(PENDING, requests, WEIR_NOW, NULL));
    for (int tag = 0; rank == 1 && tag < PENDING; tag++)
        CHECK_EQUAL(numbers[tag], tag + first);
}

/* work.c shows that their cost is linear. */
TEST(pending, a_hundred_thousand_requests_are_pending, 2, 0)
{
    static int numbers[PENDING];
    static weir_request_t *requests[PENDING];
    for (int first = 0; first < 2; first++)
        pass_pending(first, numbers, requests);
}

enum { SENDS = 400, SEND_BYTES = 8000, CREDIT = 512 << 10 };

typedef struct {
    stream_t stream;
    buffer_t buffer;
    atomic_long passed; /* sends that their stream has left behind */
} sender_t;

static void count_send(void *sender)
{
    ((sender_t *)sender)->passed++;
}

/* In a thread, since the calls block once the stream's queue is full. */
static void *send_all(void *arg)
{
    sender_t *sender = arg;
    for (size_t i = 0; rank == 0 && i < SENDS; i++) {
        CHECK_OK(weir_send(sender->buffer.at + i * SEND_BYTES, SEND_BYTES, 1, 0, world,
                           sender->stream.weir));
        CHECK_OK(weir_stream_call(sender->stream.weir, count_send, sender));
    }
    CHECK_OK(weir_stream_sync(sender->stream.weir));
    return NULL;
}

/* The receiver keeps taking in what comes, but posts no receive until the sender stands still. */
TEST(scale, a_sender_far_ahead_is_slowed, 2, 0)
{
    FOR_EACH_MODE (mode) {
        test_context("%s", mode_names[mode]);
        sender_t sender = {stream_create(mode),
                           .buffer = buffer_filled(PAGEABLE, (size_t)SENDS * SEND_BYTES, rank)};
        pthread_t thread;
        const long before = heap_bytes();
        barrier();
        CHECK_EQUAL(pthread_create(&thread, NULL, send_all, &sender), 0);
        for (long seen = 0; on_any_rank(rank == 0 && (!seen || seen != sender.passed));) {
            seen = sender.passed;
            usleep(50 * 1000);
        }
        CHECK(sender.passed <= CREDIT / SEND_BYTES);
        CHECK(rank != 1 || heap_bytes() - before < 3L * CREDIT);
        barrier();
        for (size_t i = 0; rank == 1 && i < SENDS; i++)
            CHECK_OK(weir_recv(sender.buffer.at + i * SEND_BYTES, SEND_BYTES, 0, 0, world, WEIR_NOW,
                               NULL));
        pthread_join(thread, NULL);
        CHECK_PATTERN(sender.buffer, rank == 1 ? 0 : rank);
    }
}

TEST(crowd, sixty_four_ranks_start_and_exchange, 64, NEEDS_LARGE_MACHINE)
{
    traffic_t traffic = traffic_create(DEVICE, 20 * KIB, stream_create(DEVICE_STREAM));
    traffic_run_all(&traffic);

    test_context("each rank to each");
    weir_request_t **requests = calloc(2 * (size_t)ranks, sizeof(weir_request_t *));
    CHECK(requests);
    const size_t bytes = traffic.bytes / (size_t)ranks;
    buffer_fill(traffic.out, rank);
    for (int peer = 0; peer < ranks; peer++) {
        weir_stream_t *stream = traffic.stream.weir;
        CHECK_OK(weir_irecv(traffic.in.at + peer * bytes, bytes, peer, 0, world, stream,
                            &requests[peer]));
        CHECK_OK(
            weir_isend(traffic.out.at, bytes, peer, 0, world, stream, &requests[ranks + peer]));
    }
    CHECK_OK(weir_wait(2 * (size_t)ranks, requests, WEIR_NOW, NULL));
    for (int peer = 0; peer < ranks; peer++)
        CHECK_PATTERN(slice(traffic.in, peer * bytes, bytes), peer);
    free(requests);
}
