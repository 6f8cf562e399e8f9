/* Hangs end in an explanation. Run with WEIR_TIMEOUT=2; each case leaves rank 0 waiting. */
#include "harness/rig.h"

#include <string.h>
#include <unistd.h>

/* A CUDA stream is awaited through CUDA alone. */
static void drain_quietly(stream_t stream)
{
    if (stream.cuda)
        rig->drain(stream);
    else
        weir_stream_sync(stream.weir);
}

/* The others hear of the timeout too. */
static void expect_timeout(stream_t stream, const char *words)
{
    if (rank == 0) {
        drain_quietly(stream);
        CHECK_FAILS(weir_comm_error(world), WEIR_ERR_TIMEOUT, words);
    }
    while (rank != 0 && weir_comm_error(world) == WEIR_OK)
        usleep(1000);
    if (rank != 0)
        CHECK_FAILS(weir_comm_error(world), WEIR_ERR_ABORTED, words);
}

static void expect_near_miss(void)
{
    const char *log = overhear_end();
    CHECK(rank != 0 ||
          strstr(log, "unmatched: 24 bytes from rank 1 with tag 8 on communicator world"));
}

static void send_with_wrong_tag(void)
{
    overhear_begin();
    if (rank == 1)
        CHECK_OK(weir_send((char[24]){0}, 24, 0, 8, world, WEIR_NOW));
}

TEST(hangs, a_wrong_tag_is_explained, 2, 0)
{
    stream_t stream = stream_create(DEVICE_STREAM);
    buffer_t buffer = buffer_create(DEVICE, 100);
    send_with_wrong_tag();
    if (rank == 0)
        CHECK_OK(weir_recv(buffer.at, buffer.bytes, 1, 7, world, stream.weir, NULL));
    expect_timeout(stream, "for a receive of 100 bytes from rank 1 with tag 7");
    expect_near_miss();
}

TEST(probes, a_probe_for_a_wrong_tag_is_explained, 2, 0)
{
    const char *words = "for a message from any rank with tag 7 (a probe)";
    send_with_wrong_tag();
    if (rank == 0)
        CHECK_FAILS(weir_probe(WEIR_ANY_SOURCE, 7, world, NULL), WEIR_ERR_TIMEOUT, words);
    expect_timeout(stream_create(NOW), words);
    expect_near_miss();
}

static void stall_in_a_plan(const char *name, const char *words)
{
    stream_t stream = stream_create(DEVICE_STREAM);
    weir_transfer_t transfer = {sizeof transfer, rank ? WEIR_SEND : WEIR_RECV, !rank,
                                .buf = buffer_create(DEVICE, 64).at, .element_bytes = 64};
    weir_plan_t *plan = NULL;
    CHECK_OK(weir_plan_create(rank < 2, &transfer, world, &plan));
    CHECK_FAILS(weir_plan_set_name(plan, NULL), WEIR_ERR_ARGUMENT, "name");
    if (name)
        CHECK_OK(weir_plan_set_name(plan, name));
    if (rank == 0)
        CHECK_OK(weir_plan_run(plan, stream.weir));
    expect_timeout(stream, words);
    CHECK_OK(weir_plan_destroy(plan));
}

TEST(hangs, a_plan_names_its_peer, 2, 0)
{
    stall_in_a_plan(NULL, "rank 1 to start a plan (");
}

TEST(hangs, a_plan_goes_by_its_name, 2, 0)
{
    stall_in_a_plan("100%s pressure", "rank 1 to start the plan 100%s pressure (");
}

TEST(hangs, a_window_names_its_word, 2, 0)
{
    stream_t stream = stream_create(DEVICE_STREAM);
    buffer_t buffer = buffer_create(DEVICE, 64);
    weir_window_t *window = NULL;
    buffer_write(buffer, (char[64]){0});
    CHECK_OK(weir_window_create(buffer.at, buffer.bytes, world, &window));
    if (rank == 0)
        CHECK_OK(weir_wait_value(40, WEIR_EQ, 1, window, stream.weir));
    expect_timeout(stream, "the word at offset 40");
    CHECK_OK(weir_window_destroy(window));
}

TEST(hangs, a_collective_names_a_missing_rank, 2, 0)
{
    stream_t stream = stream_create(DEVICE_STREAM);
    buffer_t buffer = buffer_filled(DEVICE, 8, 0);
    for (int round = 0; round < 2 + (rank == 0); round++) {
        CHECK_OK(weir_allreduce(buffer.at, buffer.at, 8, WEIR_U8, WEIR_MAX, world, stream.weir));
        drain_quietly(stream);
    }
    expect_timeout(stream, "rank 1 in weir_allreduce");
}

/* Neither a receive that nobody awaits nor one behind other work is a wait. */
TEST(hangs, what_is_only_pending_does_not_time_out, 1, 0)
{
    stream_t stream = stream_create(DEVICE_STREAM);
    buffer_t out = buffer_filled(DEVICE, 8, rank);
    buffer_t in = buffer_create(DEVICE, 8);
    weir_request_t *request = NULL;
    CHECK_OK(weir_irecv(NULL, 0, rank, 5, world, WEIR_NOW, &request));
    hold_t *hold = stream_hold(stream);
    shift_right(out, in, 0, world, stream);
    usleep(2700 * 1000);
    barrier();
    hold_release(hold);
    CHECK_OK(weir_stream_sync(stream.weir));
    CHECK_OK(weir_send(NULL, 0, rank, 5, world, WEIR_NOW));
    CHECK_OK(weir_wait(1, &request, WEIR_NOW, NULL));
    CHECK_PATTERN(in, LEFT);
}

/* Each stream has a send behind its work, which is blocking on the host's. */
TEST(hangs, nor_does_a_receive_whose_wait_is_behind_other_work, 1, 0)
{
    const stream_t streams[] = {stream_create(DEVICE_STREAM), stream_create(HOST_STREAM)};
    const buffer_t out = buffer_filled(DEVICE, 8, rank);
    const buffer_t in = buffer_create(DEVICE, 8);
    weir_request_t *requests[2][2] = {{NULL}};
    int token = -1;
    CHECK_OK(weir_irecv(in.at, 8, LEFT, 0, world, streams[0].weir, &requests[0][0]));
    CHECK_OK(weir_irecv(&token, sizeof token, LEFT, 1, world, streams[1].weir, &requests[1][0]));
    hold_t *holds[] = {stream_hold(streams[0]), stream_hold(streams[1])};
    CHECK_OK(weir_isend(out.at, 8, RIGHT, 0, world, streams[0].weir, &requests[0][1]));
    CHECK_OK(weir_send(&rank, sizeof rank, RIGHT, 1, world, streams[1].weir));
    for (int i = 0; i < 2; i++)
        CHECK_OK(weir_wait(2, requests[i], streams[i].weir, NULL));
    usleep(2700 * 1000);
    hold_release(holds[0]);
    hold_release(holds[1]);
    for (int i = 0; i < 2; i++)
        CHECK_OK(weir_stream_sync(streams[i].weir));
    CHECK_PATTERN(in, LEFT);
    CHECK_EQUAL(token, LEFT);
}

/* Their waits are on one stream, and the second is a second younger. */
TEST(hangs, a_timeout_spares_the_other_communicators, 2, 0)
{
    stream_t stream = stream_create(HOST_STREAM);
    weir_comm_t *comms[] = {world, NULL};
    weir_request_t *request = NULL;
    CHECK_OK(weir_comm_create(MPI_COMM_WORLD, NULL, &comms[1]));
    for (int i = 0; rank == 0 && i < 2; i++) {
        usleep(i * 1000 * 1000);
        CHECK_OK(weir_irecv(NULL, 0, 1, 0, comms[i], WEIR_NOW, &request));
        CHECK_OK(weir_wait(1, &request, stream.weir, NULL));
    }
    while (rank != 0 && weir_comm_error(world) == WEIR_OK)
        usleep(1000);
    if (rank == 1)
        CHECK_OK(weir_send(NULL, 0, 0, 0, comms[1], WEIR_NOW));
    expect_timeout(stream, "on communicator world");
    CHECK_OK(weir_comm_error(comms[1]));
    CHECK_OK(weir_comm_destroy(comms[1]));
}

/* One wait of a thread, and a row of them on a stream. The last message comes after 2.8 s. */
TEST(hangs, nor_does_a_wait_whose_messages_trickle_in, 2, 0)
{
    enum { MESSAGES = 7 };
    stream_t stream = stream_create(DEVICE_STREAM);
    weir_request_t *at_once[MESSAGES] = {0};
    weir_request_t *in_stream[MESSAGES] = {0};
    for (int i = 0; rank == 0 && i < MESSAGES; i++) {
        CHECK_OK(weir_irecv(NULL, 0, 1, 0, world, WEIR_NOW, &at_once[i]));
        CHECK_OK(weir_irecv(NULL, 0, 1, 1, world, stream.weir, &in_stream[i]));
    }
    for (int i = 0; i < MESSAGES; i++)
        CHECK_OK(weir_wait(1, &in_stream[i], stream.weir, NULL));
    for (int i = 0; rank == 1 && i < MESSAGES; i++) {
        usleep(400 * 1000);
        CHECK_OK(weir_send(NULL, 0, 0, 0, world, WEIR_NOW));
        CHECK_OK(weir_send(NULL, 0, 0, 1, world, WEIR_NOW));
    }
    CHECK_OK(weir_wait(MESSAGES, at_once, WEIR_NOW, NULL));
    CHECK_OK(weir_stream_sync(stream.weir));
}

/* Run with WEIR_STALL_SECONDS=1 and no timeout. Nothing here fails. ---------------------------- */

static int occurrences(const char *text, const char *words)
{
    int count = 0;
    for (; (text = strstr(text, words)); text++)
        count++;
    return count;
}

/* Rank 0 has two waits, which begin apart and end only when they are well overdue. */
/* The job has one hardware queue. */
TEST(shared_queues, a_stall_report_names_the_hardware_queues, 2, NEEDS_GPU)
{
    const stream_t streams[] = {stream_create(DEVICE_STREAM), stream_create(DEVICE_STREAM)};
    const buffer_t buffer = buffer_filled(DEVICE, 16, rank);
    barrier();
    overhear_begin();
    if (rank == 1)
        usleep(1800 * 1000);
    for (int i = 0; i < 2 && rank < 2; i++)
        CHECK_OK(rank == 0 ? weir_recv(buffer.at + 8L * i, 8, 1, i, world, streams[i].weir, NULL)
                           : weir_send(buffer.at + 8L * i, 8, 0, i, world, WEIR_NOW));
    for (int i = 0; i < 2; i++)
        CHECK_OK(weir_stream_sync(streams[i].weir));
    const char *log = overhear_end();
    test_context("%s", log);
    CHECK_EQUAL(occurrences(log, "CUDA_DEVICE_MAX_CONNECTIONS=32") > 0, rank == 0);
}

TEST(stalls, each_stalled_wait_is_reported_once, 2, 0)
{
    stream_t stream = stream_create(DEVICE_STREAM);
    buffer_t buffer = buffer_filled(DEVICE, 100 * KIB, rank);
    weir_comm_t *late = NULL;
    overhear_begin();
    if (rank == 0)
        CHECK_OK(weir_recv(buffer.at, buffer.bytes, 1, 7, world, stream.weir, NULL));
    usleep(500 * 1000);
    barrier();
    if (rank != 0)
        usleep(2200 * 1000);
    CHECK_OK(weir_comm_create(MPI_COMM_WORLD, NULL, &late));
    if (rank == 1)
        CHECK_OK(weir_send(buffer.at, buffer.bytes, 0, 7, world, WEIR_NOW));
    CHECK_OK(weir_stream_sync(stream.weir));
    const char *log = overhear_end();
    CHECK_OK(weir_comm_destroy(late));
    if (rank != 0)
        return;
    test_context("%s", log);
    CHECK_EQUAL(occurrences(log, "for a receive of 102400 bytes from rank 1 with tag 7 ("), 1);
    CHECK_EQUAL(occurrences(log, " stream "), 1);
    CHECK_EQUAL(occurrences(log, "weir_comm_create has waited"), 1);
    CHECK_PATTERN(buffer, 1);
}
