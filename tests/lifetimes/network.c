/* A rank on another node falls silent amid a transfer of host memory, and its peer aborts. */
#include "harness/rig.h"
#include "progress/progress.h"

#include <pthread.h>
#include <signal.h>
#include <unistd.h>

enum { SENDER, RECEIVER };
enum { SENT = 1, REUSED = 2, BYTES = 256 * KIB };

static const char held[] = "the network may still read or write the 262144 bytes at";

static volatile sig_atomic_t is_woken;
static int peers_pid;

static void note_waking(int signal_number)
{
    (void)signal_number;
    is_woken = true;
}

static weir_comm_t *create_comm(void)
{
    weir_comm_t *comm = NULL;
    is_woken = false;
    CHECK(ranks == 2 && signal(SIGUSR1, note_waking) != SIG_ERR);
    MPI_Sendrecv(&(int){getpid()}, 1, MPI_INT, !rank, 0, &peers_pid, 1, MPI_INT, !rank, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    CHECK_OK(weir_comm_create(MPI_COMM_WORLD, NULL, &comm));
    return comm;
}

/* The ranks take turns by signals, since any call of the MPI's would move the data. */
static void wake_peer(void)
{
    CHECK(kill(peers_pid, SIGUSR1) == 0);
}

static void await_peer(void)
{
    while (!is_woken)
        usleep(1000);
    is_woken = false;
}

static void hand_over(void)
{
    wake_peer();
    await_peer();
}

static void poll_a_while(weir_comm_t *comm)
{
    for (int i = 0; i < 100; i++, usleep(1000))
        weir_comm_error(comm);
}

static void fall_silent(void)
{
    weir_progress_lock();
    usleep(20 * 1000); /* for a poll of the network that has begun */
}

/* Leaves the sender silent, before it has seen the receiver's clear to send. */
static weir_request_t *match(buffer_t buffer, weir_comm_t *comm)
{
    weir_request_t *request = NULL;
    if (rank == SENDER) {
        CHECK_OK(weir_isend(buffer.at, BYTES, RECEIVER, 0, comm, WEIR_NOW, &request));
        await_peer();
        fall_silent();
        hand_over();
    } else {
        CHECK_OK(weir_probe(SENDER, 0, comm, NULL));
        hand_over();
        CHECK_OK(weir_irecv(buffer.at, BYTES, SENDER, 0, comm, WEIR_NOW, &request));
        poll_a_while(comm);
    }
    return request;
}

static void abort_request(weir_request_t *request, weir_comm_t *comm)
{
    CHECK_OK(weir_comm_abort(comm));
    CHECK_FAILS(weir_wait(1, &request, WEIR_NOW, NULL), WEIR_ERR_ABORTED, "aborted");
}

static void wake_up_and_leave(weir_comm_t *comm)
{
    weir_progress_unlock();
    poll_a_while(comm);
    CHECK_FAILS(weir_comm_error(comm), WEIR_ERR_ABORTED, "aborted");
}

TEST(silent_peers, a_destroy_says_that_the_mpi_holds_a_messages_buffer, 2, 0)
{
    weir_comm_t *comm = create_comm();
    weir_request_t *request = match(buffer_filled(PAGEABLE, BYTES, SENT), comm);
    if (rank == SENDER) {
        weir_progress_unlock();
        poll_a_while(comm);
        abort_request(request, comm);
        CHECK_FAILS(weir_comm_destroy(comm), WEIR_ERR_TIMEOUT, held);
        wake_peer();
    } else {
        fall_silent();
        hand_over();
        wake_up_and_leave(comm);
        CHECK_OK(weir_comm_destroy(comm));
    }
    poll_a_while(world);
}

static void *abort_soon(void *comm)
{
    usleep(100 * 1000);
    CHECK_OK(weir_comm_abort(comm));
    return NULL;
}

TEST(silent_peers, or_that_of_a_put, 2, 0)
{
    weir_comm_t *comm = create_comm();
    const buffer_t buffer = buffer_filled(PAGEABLE, BYTES, SENT);
    weir_window_t *window = NULL;
    CHECK_OK(weir_window_create(buffer.at, BYTES, comm, &window));
    barrier();
    if (rank == SENDER) {
        pthread_t thread;
        await_peer();
        CHECK_EQUAL(pthread_create(&thread, NULL, abort_soon, comm), 0);
        CHECK_FAILS(weir_put(buffer.at, BYTES, RECEIVER, 0, window, WEIR_NOW), WEIR_ERR_ABORTED,
                    "aborted");
        pthread_join(thread, NULL);
        CHECK_FAILS(weir_window_destroy(window), WEIR_ERR_TIMEOUT, held);
        CHECK_FAILS(weir_comm_destroy(comm), WEIR_ERR_TIMEOUT, held);
        wake_peer();
    } else {
        fall_silent();
        hand_over();
        wake_up_and_leave(comm);
        CHECK_OK(weir_window_destroy(window));
        CHECK_OK(weir_comm_destroy(comm));
    }
    poll_a_while(world);
}

/* The sender wakes up, and may use its credit before it learns of the abort. */
TEST(silent_peers, a_receive_that_has_not_begun_is_taken_back, 2, 0)
{
    weir_comm_t *comm = create_comm();
    const buffer_t buffer = buffer_filled(PAGEABLE, BYTES, SENT);
    weir_request_t *request = match(buffer, comm);
    if (rank == SENDER) {
        wake_up_and_leave(comm);
        CHECK_OK(weir_comm_destroy(comm));
    } else {
        abort_request(request, comm);
        CHECK_OK(weir_comm_destroy(comm));
        buffer_fill(buffer, REUSED);
        wake_peer();
    }
    barrier();
    if (rank == RECEIVER)
        CHECK_PATTERN(buffer, REUSED);
}
