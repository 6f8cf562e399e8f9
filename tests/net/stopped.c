/* Rank 1 stops amid its messages with rank 0, which must still reach rank 2. Each rank is a node,
 * but all are on one host. */
#include "progress/progress.h"

/* After that, whose parameters would shadow `rank`. */
#include "harness/rig.h"

#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

enum { HUB = 0, STOPPED = 1, OTHER = 2, MARK_TAG = 1000 };

static int stopped_pid;

static void connect_ranks(void)
{
    stopped_pid = getpid();
    MPI_Bcast(&stopped_pid, 1, MPI_INT, STOPPED, MPI_COMM_WORLD);
    shift_right((buffer_t){0}, (buffer_t){0}, MARK_TAG, world, stream_create(NOW));
    barrier();
}

static bool has_stopped(void)
{
    char text[512];
    snprintf(text, sizeof text, "/proc/%d/stat", stopped_pid);
    FILE *file = fopen(text, "r");
    CHECK(file && fgets(text, sizeof text, file));
    CHECK(fclose(file) == 0);
    return strrchr(text, ')')[2] == 'T';
}

/* The hub takes in nothing meanwhile, so all that rank 1 has begun is left unfinished. */
static void stop_after(void (*begin)(void))
{
    if (rank == HUB) {
        weir_progress_lock();
        MPI_Send(NULL, 0, MPI_BYTE, STOPPED, 0, MPI_COMM_WORLD);
        while (!has_stopped())
            usleep(1000);
        weir_progress_unlock();
    } else if (rank == STOPPED) {
        MPI_Recv(NULL, 0, MPI_BYTE, HUB, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        begin();
        raise(SIGSTOP);
    }
}

static void resume(void)
{
    if (rank == HUB)
        CHECK(has_stopped() && kill(stopped_pid, SIGCONT) == 0);
}

static void bounce_off_the_other(buffer_t buffer, uint64_t seed)
{
    if (rank == HUB) {
        buffer_fill(buffer, seed);
        CHECK_OK(weir_send(buffer.at, buffer.bytes, OTHER, 0, world, WEIR_NOW));
        buffer_fill(buffer, seed + 1);
        CHECK_OK(weir_recv(buffer.at, buffer.bytes, OTHER, 0, world, WEIR_NOW, NULL));
        CHECK_PATTERN(buffer, seed);
    } else if (rank == OTHER) {
        CHECK_OK(weir_recv(buffer.at, buffer.bytes, HUB, 0, world, WEIR_NOW, NULL));
        CHECK_OK(weir_send(buffer.at, buffer.bytes, HUB, 0, world, WEIR_NOW));
    }
}

enum { EAGER_COUNT = 40 }; /* several times the receives that a transport would post */

static size_t eager_bytes(int index)
{
    return index % 4 == 3 ? 8 : index == 20 ? 64 * KIB : 8 * KIB;
}

static void send_eagerly(void)
{
    for (int i = 0; i < EAGER_COUNT; i++)
        CHECK_OK(weir_send(buffer_filled(PAGEABLE, 64 * KIB, i).at, eager_bytes(i), HUB, i, world,
                           WEIR_NOW));
}

TEST(stopped_peer, its_eager_messages_hold_up_no_others_and_keep_their_order, 3, 0)
{
    const buffer_t buffer = buffer_create(PAGEABLE, 64 * KIB);
    connect_ranks();
    stop_after(send_eagerly);
    bounce_off_the_other(slice(buffer, 0, 8), 1);
    bounce_off_the_other(buffer, 2);
    resume();
    for (int i = 0; rank == HUB && i < EAGER_COUNT; i++) {
        weir_envelope_t envelope;
        CHECK_OK(
            weir_recv(buffer.at, buffer.bytes, STOPPED, WEIR_ANY_TAG, world, WEIR_NOW, &envelope));
        CHECK_ENVELOPE(envelope, STOPPED, i, eager_bytes(i));
        CHECK_PATTERN(slice(buffer, 0, envelope.length), i);
    }
}

static void begin_nothing(void)
{
}

TEST(stopped_peer, a_send_to_it_keeps_no_other_sends_buffer, 3, 0)
{
    enum { ROUNDS = 200 };
    const buffer_t buffer = buffer_filled(PAGEABLE, 8 * KIB, rank);
    connect_ranks();
    stop_after(begin_nothing);
    if (rank == HUB)
        CHECK_OK(weir_send(buffer.at, buffer.bytes, STOPPED, 0, world, WEIR_NOW));
    bounce_off_the_other(buffer, 0);
    const size_t before = mallinfo2().uordblks;
    for (int i = 0; i < ROUNDS; i++)
        bounce_off_the_other(buffer, i);
    CHECK(rank != HUB || mallinfo2().uordblks < before + ROUNDS * buffer.bytes / 4);
    resume();
    if (rank != STOPPED)
        return;
    CHECK_OK(weir_recv(buffer.at, buffer.bytes, HUB, 0, world, WEIR_NOW, NULL));
    CHECK_PATTERN(buffer, HUB);
}

/* Each way, their rings would fill the hub's staging memory. */
enum { LARGE_COUNT = 3, LARGE_BYTES = 5 << 20 };
static buffer_t outs[LARGE_COUNT], ins[LARGE_COUNT];
static weir_request_t *sends[LARGE_COUNT], *receives[LARGE_COUNT];

static void post_large(bool posts_sends)
{
    for (int i = 0; i < LARGE_COUNT; i++)
        CHECK_OK(posts_sends
                     ? weir_isend(outs[i].at, LARGE_BYTES, !rank, i, world, WEIR_NOW, &sends[i])
                     : weir_irecv(ins[i].at, LARGE_BYTES, !rank, i, world, WEIR_NOW, &receives[i]));
}

static void answer_and_send(void)
{
    CHECK_OK(weir_recv(NULL, 0, HUB, MARK_TAG, world, WEIR_NOW, NULL));
    post_large(false);
    post_large(true);
    CHECK_OK(weir_send(NULL, 0, HUB, MARK_TAG, world, WEIR_NOW));
}

TEST(stopped_peer, its_large_messages_leave_staging_memory_for_others, 3, NEEDS_GPU)
{
    for (int i = 0; rank != OTHER && i < LARGE_COUNT; i++) {
        outs[i] = buffer_filled(rank == HUB ? DEVICE : PAGEABLE, LARGE_BYTES, i);
        ins[i] = buffer_create(outs[i].kind, LARGE_BYTES);
    }
    const buffer_t buffer = buffer_create(DEVICE, LARGE_BYTES);
    connect_ranks();
    if (rank == HUB) {
        post_large(false);
        post_large(true);
        CHECK_OK(weir_send(NULL, 0, STOPPED, MARK_TAG, world, WEIR_NOW));
    }
    stop_after(answer_and_send);
    if (rank == HUB)
        CHECK_OK(weir_recv(NULL, 0, STOPPED, MARK_TAG, world, WEIR_NOW, NULL));
    bounce_off_the_other(slice(buffer, 0, KIB), 1);
    bounce_off_the_other(buffer, 2);
    resume();
    if (rank == OTHER)
        return;
    CHECK_OK(weir_wait(LARGE_COUNT, sends, WEIR_NOW, NULL));
    CHECK_OK(weir_wait(LARGE_COUNT, receives, WEIR_NOW, NULL));
    for (int i = 0; i < LARGE_COUNT; i++)
        CHECK_PATTERN(ins[i], i);
}
