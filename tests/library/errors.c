/* Misuse, truncation and abort. */
#include "harness/rig.h"
#include "progress/progress.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { BACKGROUND = 999 };

TEST(errors, a_bad_argument_is_named, 1, 0)
{
    const weir_status_t bad = WEIR_ERR_ARGUMENT;
    char byte = 0;
    int number = 0;
    weir_comm_t *comm = NULL;
    CHECK_FAILS(weir_send(NULL, 1, 0, 0, world, WEIR_NOW), bad, "weir_send: buf is NULL");
    CHECK_FAILS(weir_send(&byte, (size_t)-4, 0, 0, world, WEIR_NOW), bad, "bytes is");
    CHECK_FAILS(weir_send(&byte, 1, ranks, 0, world, WEIR_NOW), bad, "peer is");
    CHECK_FAILS(weir_send(&byte, 1, WEIR_ANY_SOURCE, 0, world, WEIR_NOW), bad, "peer is");
    CHECK_FAILS(weir_send(&byte, 1, 0, WEIR_ANY_TAG, world, WEIR_NOW), bad, "tag is");
    CHECK_FAILS(weir_send(&byte, 1, 0, 0, NULL, WEIR_NOW), bad, "comm is NULL");
    CHECK_FAILS(weir_send(&byte, 1, 0, 0, world, NULL), bad, "stream is NULL");
    CHECK_FAILS(weir_recv(&byte, 1, -77, 0, world, WEIR_NOW, NULL), bad, "peer is -77");
    CHECK_FAILS(weir_recv(&byte, 1, 0, -77, world, WEIR_NOW, NULL), bad, "tag is -77");
    CHECK_FAILS(weir_isend(&byte, 1, 0, 0, world, WEIR_NOW, NULL), bad, "request is NULL");
    CHECK_FAILS(weir_irecv(&byte, 1, 0, 0, world, WEIR_NOW, NULL), bad, "request is NULL");
    CHECK_FAILS(weir_wait(1, NULL, WEIR_NOW, NULL), bad, "requests is NULL");
    CHECK_FAILS(weir_wait(0, NULL, NULL, NULL), bad, "stream is NULL");
    CHECK_FAILS(weir_test(0, NULL, NULL, NULL), bad, "done is NULL");
    CHECK_FAILS(weir_probe(ranks, 0, world, NULL), bad, "weir_probe: peer is");
    CHECK_FAILS(weir_iprobe(0, 0, world, NULL, NULL), bad, "found is NULL");
    CHECK_FAILS(weir_comm_create(MPI_COMM_NULL, NULL, &comm), bad, "MPI_COMM_NULL");
    CHECK_FAILS(weir_comm_create(MPI_COMM_SELF, NULL, NULL), bad, "comm is NULL");
    CHECK_FAILS(weir_comm_create(MPI_COMM_SELF, &(weir_options_t){0}, &comm), bad, "options->size");
    CHECK_FAILS(weir_comm_destroy(NULL), bad, "comm is NULL");
    CHECK_FAILS(weir_comm_abort(NULL), bad, "comm is NULL");
    CHECK_FAILS(weir_comm_error(NULL), bad, "comm is NULL");
    CHECK_FAILS(weir_comm_rank(NULL, &number), bad, "comm is NULL");
    CHECK_FAILS(weir_comm_size(world, NULL), bad, "size is NULL");
    CHECK_FAILS(weir_stream_create_host(NULL), bad, "stream is NULL");
    CHECK_FAILS(weir_stream_from_cuda(NULL, NULL), bad, "stream is NULL");
    CHECK_FAILS(weir_stream_call(WEIR_NOW, NULL, NULL), bad, "fn is NULL");
    CHECK_FAILS(weir_stream_sync(NULL), bad, "stream is NULL");
    CHECK_FAILS(weir_stream_destroy(NULL), bad, "stream is NULL");
    CHECK_OK(weir_comm_error(world));
}

TEST(errors, one_bad_rank_fails_creation_on_all, 2, 0)
{
    weir_options_t options = {.size = rank == 1 ? 0 : sizeof options};
    weir_comm_t *comm = world;
    CHECK_FAILS(weir_comm_create(MPI_COMM_WORLD, &options, &comm), WEIR_ERR_ARGUMENT,
                "options->size");
    CHECK(!comm);
}

TEST(errors, a_message_may_not_overrun_its_allocation, 1, NEEDS_GPU)
{
    static const kind_t kinds[] = {DEVICE, MANAGED, POOL, VMM};
    for (size_t i = 0; i < COUNT_OF(kinds) && (int)kinds[i] < rig->kinds; i++) {
        const buffer_t buffer = buffer_create(kinds[i], 4 * MIB);
        /* Another range of VMM memory may lie just behind, and would hide the end. */
        const size_t bytes = kinds[i] == VMM ? 16 * GIB : 3 * MIB + 1;
        buffer_create(kinds[i], 4 * MIB);
        CHECK_FAILS(weir_send(buffer.at + MIB, bytes, RIGHT, 0, world, WEIR_NOW), WEIR_ERR_ARGUMENT,
                    "end of its allocation");
    }
}

TEST(errors, nor_may_it_overrun_the_hosts_mapping, 1, 0)
{
    char *pages = mmap(NULL, 8 * MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    weir_request_t *request = NULL;
    CHECK(pages != MAP_FAILED);
    /* New mappings take the top of a gap, so its bottom stays free. */
    CHECK_EQUAL(munmap(pages + MIB, 7 * MIB), 0);
    CHECK_FAILS(weir_irecv(pages, MIB + 1, rank, 0, world, WEIR_NOW, &request), WEIR_ERR_ARGUMENT,
                "takes buf past the end of its allocation");
    CHECK_OK(weir_irecv(pages, MIB, rank, 0, world, WEIR_NOW, &request));
    CHECK_OK(weir_send("x", 1, rank, 0, world, WEIR_NOW));
    CHECK_OK(weir_wait(1, &request, WEIR_NOW, NULL));
    CHECK_EQUAL(pages[0], 'x');
    CHECK_EQUAL(munmap(pages, MIB), 0);
}

TEST(errors, a_refused_wait_keeps_its_requests, 1, 0)
{
    stream_t own = stream_create(DEVICE_STREAM);
    stream_t other = stream_create(DEVICE_STREAM);
    int in = -1;
    weir_request_t *requests[2];
    CHECK_OK(weir_irecv(&in, sizeof in, LEFT, 0, world, own.weir, &requests[0]));
    requests[1] = requests[0];
    CHECK_FAILS(weir_wait(2, requests, own.weir, NULL), WEIR_ERR_ARGUMENT, "requests[1]");
    CHECK_FAILS(weir_wait(1, requests, other.weir, NULL), WEIR_ERR_ARGUMENT, "another stream");
    CHECK_FAILS(weir_comm_destroy(world), WEIR_ERR_STATE, "not been awaited");
    CHECK_OK(weir_send(&rank, sizeof rank, RIGHT, 0, world, WEIR_NOW));
    CHECK_OK(weir_wait(1, requests, WEIR_NOW, NULL));
    CHECK_EQUAL(in, LEFT);
}

static void truncate_and_go_on(stream_t stream, buffer_t out, buffer_t in, size_t room)
{
    char words[64];
    weir_request_t *request = NULL;
    weir_envelope_t envelope;
    buffer_t beyond = slice(in, room, in.bytes - room);
    buffer_fill(beyond, BACKGROUND);
    CHECK_OK(weir_isend(out.at, out.bytes, RIGHT, 0, world, stream.weir, &request));
    weir_status_t status = weir_recv(in.at, room, LEFT, 0, world, stream.weir, &envelope);
    if (stream.weir != WEIR_NOW) {
        CHECK_OK(status);
        status = weir_stream_sync(stream.weir);
        CHECK_FAILS(weir_comm_error(world), WEIR_ERR_TRUNCATED, "has room for");
    }
    snprintf(words, sizeof words, "rank %d sent %zu bytes", LEFT, out.bytes);
    CHECK_FAILS(status, WEIR_ERR_TRUNCATED, words);
    snprintf(words, sizeof words, "has room for %zu", room);
    CHECK_FAILS(envelope.status, WEIR_ERR_TRUNCATED, words);
    CHECK_EQUAL(envelope.length, room);
    CHECK_OK(weir_wait(1, &request, WEIR_NOW, NULL));
    CHECK_PATTERN(slice(in, 0, room), LEFT);
    CHECK_PATTERN(beyond, BACKGROUND);

    shift_right(out, in, 0, world, stream);
    CHECK_OK(weir_stream_sync(stream.weir));
    CHECK_OK(weir_comm_error(world));
    CHECK_PATTERN(slice(in, 0, out.bytes), LEFT);
}

TEST(errors, truncation_writes_nothing_past_the_buffer, 1, 0)
{
    static const size_t cases[][2] = {{MIB, 16}, {MIB, 0}, {MIB, 100 * KIB}, {4000, 200}, {9, 8}};
    buffer_t out = buffer_filled(DEVICE, MIB, rank);
    buffer_t in = buffer_create(DEVICE, MIB);
    FOR_EACH_MODE (mode) {
        stream_t stream = stream_create(mode);
        for (size_t i = 0; i < COUNT_OF(cases); i++) {
            test_context("%s, %zu bytes into %zu", mode_names[mode], cases[i][0], cases[i][1]);
            truncate_and_go_on(stream, slice(out, 0, cases[i][0]), in, cases[i][1]);
        }
    }
}

static void *abort_later(void *comm)
{
    usleep(20 * 1000);
    CHECK_OK(weir_comm_abort(comm));
    return NULL;
}

typedef enum { RECEIVE, ANY_RECEIVE, LARGE_SEND, WAIT, HOST_RECEIVE, PROBE, STALLS } stall_t;

static weir_status_t stall(stall_t how, buffer_t buffer, weir_comm_t *comm, weir_stream_t *stream)
{
    static char on_host[8];
    weir_request_t *request = NULL;
    weir_status_t status = WEIR_OK;
    switch (how) {
    case RECEIVE:
        return weir_recv(buffer.at, buffer.bytes, LEFT, 0, comm, stream, NULL);
    case ANY_RECEIVE:
        return weir_recv(buffer.at, 8, WEIR_ANY_SOURCE, 0, comm, stream, NULL);
    case LARGE_SEND:
        return weir_send(buffer.at, buffer.bytes, RIGHT, 0, comm, stream);
    case WAIT:
        status = weir_irecv(buffer.at, KIB, LEFT, 0, comm, stream, &request);
        return status == WEIR_OK ? weir_wait(1, &request, stream, NULL) : status;
    case HOST_RECEIVE:
        return weir_recv(on_host, sizeof on_host, LEFT, 0, comm, stream, NULL);
    default:
        return weir_probe(LEFT, 0, comm, NULL);
    }
}

static void stall_until_aborted(stall_t how, buffer_t buffer, stream_t stream)
{
    weir_comm_t *comm = NULL;
    pthread_t aborter;
    const bool aborts = rank == 0;
    CHECK_OK(weir_comm_create(MPI_COMM_WORLD, NULL, &comm));
    if (aborts)
        CHECK_EQUAL(pthread_create(&aborter, NULL, abort_later, comm), 0);
    weir_status_t status = stall(how, buffer, comm, stream.weir);
    if (status == WEIR_OK)
        status = weir_stream_sync(stream.weir);
    CHECK_FAILS(status, WEIR_ERR_ABORTED, "rank 0 aborted");
    CHECK_FAILS(weir_comm_error(comm), WEIR_ERR_ABORTED, "rank 0 aborted");
    CHECK_FAILS(weir_send(NULL, 0, 0, 0, comm, WEIR_NOW), WEIR_ERR_ABORTED, "rank 0 aborted");
    if (aborts)
        pthread_join(aborter, NULL);
    CHECK_OK(weir_comm_destroy(comm));
}

TEST(errors, abort_releases_every_wait_on_every_rank, 1, 0)
{
    buffer_t buffer = buffer_filled(DEVICE, 4 * MIB, rank);
    buffer_t in = buffer_create(DEVICE, 4 * MIB);
    FOR_EACH_MODE (mode) {
        stream_t stream = stream_create(mode);
        for (stall_t how = RECEIVE; how < STALLS; how++) {
            test_context("%s, stall %d", mode_names[mode], how);
            stall_until_aborted(how, buffer, stream);
        }
        test_context("%s, another communicator", mode_names[mode]);
        shift_right(buffer, in, 0, world, stream);
        CHECK_OK(weir_stream_sync(stream.weir));
        CHECK_PATTERN(in, LEFT);
    }
}

/* Later messages must not meet what the aborted ones left in staging memory. */
TEST(errors, abort_in_mid_transfer_spoils_nothing_else, 1, 0)
{
    stream_t stream = stream_create(DEVICE_STREAM);
    buffer_t out = buffer_create(POOL, 10 * MIB);
    buffer_t in = buffer_create(POOL, 10 * MIB);
    const int rounds = (int)test_setting("TEST_ABORTS", 8);
    for (int round = 0; round < rounds; round++) {
        test_context("round %d", round);
        weir_comm_t *comm = NULL;
        weir_request_t *never_awaited = NULL;
        CHECK_OK(weir_comm_create(MPI_COMM_WORLD, NULL, &comm));
        CHECK_OK(weir_irecv(NULL, 0, LEFT, 1, comm, stream.weir, &never_awaited));
        for (int i = 0; i < 4; i++)
            shift_right(out, in, 0, comm, stream);
        barrier();
        usleep(100U << round * 8 / rounds);
        if (rank == round % ranks)
            CHECK_OK(weir_comm_abort(comm));
        while (weir_comm_error(comm) == WEIR_OK)
            usleep(100);
        weir_status_t status = weir_stream_sync(stream.weir);
        CHECK(status == WEIR_OK || status == WEIR_ERR_ABORTED);
        CHECK_OK(weir_comm_destroy(comm));
        barrier();
        buffer_fill(out, rank + round);
        shift_right(out, in, 0, world, stream);
        CHECK_OK(weir_stream_sync(stream.weir));
        CHECK_PATTERN(in, LEFT + round);
    }
}

/* Their rings are all that two CPUs have, and the aborted communicator is still there. */
TEST(errors, aborted_host_messages_give_their_staging_back, 2, NEEDS_ONE_NODE)
{
    buffer_t buffer = buffer_filled(PAGEABLE, 16 * MIB, rank);
    weir_comm_t *comm = NULL;
    CHECK_OK(weir_comm_create(MPI_COMM_WORLD, NULL, &comm));
    strand_messages(buffer, 1, comm);
    if (rank == 0)
        CHECK_OK(weir_comm_abort(comm));
    barrier();
    if (rank == 1) {
        weir_progress_unlock();
        CHECK_OK(weir_send(buffer.at, MIB, 0, 0, world, WEIR_NOW));
    } else if (rank == 0) {
        CHECK_OK(weir_recv(buffer.at, MIB, 1, 0, world, WEIR_NOW, NULL));
        CHECK_PATTERN(slice(buffer, 0, MIB), 1);
    }
    while (weir_comm_error(comm) == WEIR_OK)
        usleep(100);
    barrier();
    CHECK_OK(weir_comm_destroy(comm));
}

TEST(errors, default_names_are_the_same_on_all_ranks, 2, 0)
{
    char names[2][32] = {""};
    weir_comm_t *own = NULL;
    weir_comm_t *comm = NULL;
    if (rank == 1) {
        CHECK_OK(weir_comm_create(MPI_COMM_SELF, NULL, &own));
        CHECK_OK(weir_comm_destroy(own));
    }
    CHECK_OK(weir_comm_create(MPI_COMM_WORLD, NULL, &comm));
    CHECK_FAILS(weir_send(NULL, 0, ranks, 0, comm, WEIR_NOW), WEIR_ERR_ARGUMENT, "communicator #");
    CHECK_EQUAL(sscanf(strchr(weir_last_error(), '#'), "%31s", names[rank != 0]), 1);
    MPI_Bcast(names[0], sizeof names[0], MPI_CHAR, 0, MPI_COMM_WORLD);
    CHECK(rank == 0 || strcmp(names[0], names[1]) == 0);
    CHECK_OK(weir_comm_destroy(comm));
}

TEST(errors, too_many_open_requests_fail_at_once, 1, NEEDS_GPU)
{
    enum { LIMIT = 8000 };
    buffer_t buffer = buffer_create(DEVICE, KIB);
    weir_request_t *request = NULL;
    for (int i = 0; i < LIMIT; i++)
        CHECK_OK(weir_irecv(buffer.at, 8, LEFT, i, world, WEIR_NOW, &request));
    CHECK_FAILS(weir_irecv(buffer.at, 8, LEFT, 0, world, WEIR_NOW, &request), WEIR_ERR_LIMIT,
                "at most 8000 open requests");
    barrier();
    CHECK_OK(weir_comm_abort(world));
}
