/* Ranks are killed in mid-exchange. Run through death.sh, which hides that from mpiexec. */
#include "base/settings.h"
#include "base/thread.h"
#include "comm/comm.h"

/* After those, whose parameters would shadow `rank`. */
#include "faults/traffic.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { MOST_RANKS = 8 };

static atomic_uint_fast64_t killed_at;

static void *kill_soon(void *pid)
{
    usleep(50 * 1000);
    killed_at = weir_now();
    CHECK(kill(*(pid_t *)pid, SIGKILL) == 0);
    return NULL;
}

/* Keeps the stream full of work, so that the death finds kernels waiting. */
static weir_status_t exchange_until_failure(const traffic_t *traffic, int size, sort_t sort)
{
    weir_comm_t *comm = traffic->comm;
    weir_stream_t *stream = traffic->stream.weir;
    weir_plan_t *plan = NULL;
    weir_status_t status = sort == PLAN ? traffic_plan(traffic, &plan) : WEIR_OK;
    for (int i = 1; status == WEIR_OK; i++) {
        weir_request_t *request = NULL;
        if (sort == PLAN)
            status = weir_plan_run(plan, stream);
        else if (sort == COLLECTIVES)
            status = weir_allreduce(traffic->out.at, traffic->in.at, traffic->bytes, WEIR_U8,
                                    WEIR_MAX, comm, stream);
        else if (!(status = weir_isend(traffic->out.at, traffic->bytes, (rank + 1) % size, 0, comm,
                                       stream, &request)))
            status = weir_recv(traffic->in.at, traffic->bytes, (rank + size - 1) % size, 0, comm,
                               stream, NULL);
        weir_wait(1, &request, stream, NULL);
        if (status == WEIR_OK && i % 4 == 0)
            status = weir_stream_sync(stream);
    }
    weir_stream_sync(stream);
    if (plan)
        CHECK_OK(weir_plan_destroy(plan));
    return weir_comm_error(comm);
}

/* The last rank of `comms[size]` dies. The others go on in `comms[size - 1]`. */
static void lose_a_rank(traffic_t *traffic, weir_comm_t **comms, int size, pid_t pid)
{
    static const sort_t sorts[] = {MESSAGES, PLAN, COLLECTIVES};
    char words[80];
    pthread_t killer;
    const bool kills = rank == 0;
    snprintf(words, sizeof words, "rank %d of communicator of %d (process %d) has died", size - 1,
             size, pid);
    traffic->comm = comms[size];
    traffic_run_all(traffic);
    test_context("%s", words);
    /* When the killer leaves the second barrier, all have left the first, and made its connections.
     */
    CHECK_OK(weir_barrier(comms[size], WEIR_NOW));
    const weir_status_t met = weir_barrier(comms[size], WEIR_NOW);
    CHECK(met == WEIR_OK || (!kills && met == WEIR_ERR_ABORTED));
    CHECK(!kills || pthread_create(&killer, NULL, kill_soon, &pid) == 0);
    CHECK_FAILS(exchange_until_failure(traffic, size, sorts[size % COUNT_OF(sorts)]),
                WEIR_ERR_ABORTED, words);
    CHECK_OK(weir_comm_destroy(comms[size]));
    CHECK_OK(weir_barrier(comms[size - 1], WEIR_NOW));
    if (!kills)
        return;
    const double seconds = (double)(weir_now() - killed_at) / WEIR_SECOND;
    printf("%s: all were released after %.2f s\n", words, seconds);
    CHECK(seconds < 2);
    pthread_join(killer, NULL);
}

/* The dead rank will never destroy the communicator whose rings it was to fill, nor the window that
 * it has mapped. */
static void lose_a_rank_amid_messages(weir_comm_t **comms, int size, pid_t pid)
{
    buffer_t buffer = buffer_filled(PAGEABLE, 16 * MIB, rank);
    const buffer_t exposed = buffer_create(DEVICE, KIB);
    weir_window_t *window = NULL;
    CHECK_OK(weir_window_create(exposed.at, exposed.bytes, comms[size], &window));
    CHECK_OK(weir_put(exposed.at, 8, RIGHT, 8, window, WEIR_NOW));
    CHECK_OK(weir_barrier(comms[size], WEIR_NOW));
    strand_messages(buffer, size - 1, comms[size]);
    if (rank == size - 1)
        pause();
    CHECK(rank != 0 || kill(pid, SIGKILL) == 0);
    while (weir_comm_error(comms[size]) == WEIR_OK)
        usleep(1000);
    CHECK_OK(weir_window_destroy(window));
    CHECK_OK(weir_comm_destroy(comms[size]));
    if (rank == 1)
        CHECK_OK(weir_send(buffer.at, MIB, 0, 0, comms[size - 1], WEIR_NOW));
    if (rank != 0)
        return;
    CHECK_OK(weir_recv(buffer.at, MIB, 1, 0, comms[size - 1], WEIR_NOW, NULL));
    CHECK_PATTERN(slice(buffer, 0, MIB), 1);
}

/* MPI_Finalize calls this after it has ended Weir, and would itself wait for the dead. */
static int announce_survival(MPI_Comm self, int key, void *value, void *extra)
{
    (void)self, (void)key, (void)value, (void)extra;
    if (rank != 0)
        pause();
    puts("the first rank has survived");
    _exit(0);
}

static void gather_pids(int pids[MOST_RANKS])
{
    CHECK(ranks <= MOST_RANKS);
    MPI_Allgather(&(int){getpid()}, 1, MPI_INT, pids, 1, MPI_INT, MPI_COMM_WORLD);
}

TEST(death, dead_ranks_are_named_and_the_others_go_on, 3, NEEDS_NO_MPS | NEEDS_FIRST_USE)
{
    weir_comm_t *comms[MOST_RANKS + 1];
    int pids[MOST_RANKS];
    int key = MPI_KEYVAL_INVALID;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, announce_survival, &key, NULL);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
    gather_pids(pids);
    for (int size = ranks; size > 0; size--) {
        char name[16];
        MPI_Comm mpi = MPI_COMM_NULL;
        snprintf(name, sizeof name, "of %d", size);
        MPI_Comm_split(MPI_COMM_WORLD, rank < size ? 0 : MPI_UNDEFINED, rank, &mpi);
        if (rank < size)
            CHECK_OK(weir_comm_create(mpi, &(weir_options_t){sizeof(weir_options_t), name},
                                      &comms[size]));
    }
    /* Between nodes one dies, as the next may have no witness. An MPI may not survive the loss of a
     * peer in a long message. */
    const bool is_split = weir_settings.ranks_per_node;
    traffic_t traffic =
        traffic_create(DEVICE, is_split ? 100 : 4 * MIB, stream_create(DEVICE_STREAM));
    if (!is_split)
        lose_a_rank_amid_messages(comms, ranks, pids[ranks - 1]);
    for (int size = ranks - !is_split; size > (is_split ? ranks - 1 : 1); size--)
        lose_a_rank(&traffic, comms, size, pids[size - 1]);
    MPI_Finalize();
}

/* Rank 0 waits for all the others at once: for the last in a plan, and else in a receive. */
enum { DEAD = 1, STOPPED, COMPUTING, DEAD_IN_PLAN };

static bool is_named(int peer)
{
    weir_progress_lock();
    const bool named = weir_comm_peer(world, peer)->is_named_as_silent;
    weir_progress_unlock();
    return named;
}

static void await_the_warnings(weir_plan_t *plan)
{
    static char text[MOST_RANKS];
    for (int peer = DEAD; peer <= COMPUTING; peer++)
        CHECK_OK(weir_recv(&text[peer], 1, peer, 0, world, stream_create(HOST_STREAM).weir, NULL));
    CHECK_OK(weir_plan_run(plan, stream_create(HOST_STREAM).weir));
    while (!is_named(DEAD) || !is_named(STOPPED) || !is_named(DEAD_IN_PLAN))
        usleep(10 * 1000);
}

TEST(dead_node, a_silent_rank_is_named_and_nothing_is_aborted, 5, 0)
{
    int pids[MOST_RANKS];
    char text = 0;
    weir_plan_t *plan = NULL;
    const weir_transfer_t transfer = transfer_of(
        rank ? WEIR_SEND : WEIR_RECV, (buffer_t){&text, 1, PAGEABLE}, rank ? 0 : DEAD_IN_PLAN, 0);
    gather_pids(pids);
    CHECK_OK(weir_plan_create(rank == 0 || rank == DEAD_IN_PLAN, &transfer, world, &plan));
    barrier();
    if (rank != 0) {
        if (rank != COMPUTING)
            raise(rank == STOPPED ? SIGSTOP : SIGKILL);
        if (rank == STOPPED)
            CHECK_OK(weir_send(&text, 1, 0, 1, world, WEIR_NOW));
        pause();
    }
    overhear_begin();
    await_the_warnings(plan);
    const char *log = overhear_end();
    fputs(log, stdout);
    CHECK(kill(pids[STOPPED], SIGCONT) == 0);
    for (int peer = DEAD; peer <= DEAD_IN_PLAN; peer++) {
        char words[80];
        test_context("rank %d", peer);
        snprintf(words, sizeof words, "rank %d of communicator world, on another node, has not",
                 peer);
        CHECK_EQUAL(strstr(log, words) != NULL, peer != COMPUTING);
    }
    CHECK(strstr(log, "; rank 1 does not answer") && strstr(log, "; rank 4 does not answer"));
    CHECK_OK(weir_recv(&text, 1, STOPPED, 1, world, WEIR_NOW, NULL));
    announce_survival(MPI_COMM_SELF, 0, NULL, NULL);
}

/* On a transport that reports a broken connection. The rank dies amid a long message to it. */
TEST(lost_node, a_dead_rank_is_named_and_only_its_communicators_are_aborted, 3, 0)
{
    const buffer_t buffer = buffer_create(PAGEABLE, 64 * MIB);
    MPI_Comm mpi = MPI_COMM_NULL;
    weir_comm_t *others = NULL;
    weir_request_t *receive = NULL;
    MPI_Comm_split(MPI_COMM_WORLD, rank == DEAD ? MPI_UNDEFINED : 0, rank, &mpi);
    if (rank != DEAD)
        CHECK_OK(weir_comm_create(mpi, NULL, &others));
    buffer.at[0] = (char)(rank == 0);
    if (rank == DEAD) {
        CHECK_OK(weir_irecv(buffer.at, buffer.bytes, 0, 0, world, WEIR_NOW, &receive));
        for (weir_progress_lock(); !buffer.at[0];)
            weir_progress_poll();
        raise(SIGKILL);
    }
    if (rank == 0)
        CHECK_FAILS(weir_send(buffer.at, buffer.bytes, DEAD, 0, world, WEIR_NOW), WEIR_ERR_ABORTED,
                    "rank 1 of communicator world, on another node, has died or cannot be reached");
    CHECK_OK(weir_barrier(others, WEIR_NOW));
    announce_survival(MPI_COMM_SELF, 0, NULL, NULL);
}
