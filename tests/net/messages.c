/* What messages between nodes cost in MPI messages, and what follows if one fails. The linker
 * wraps the transport's calls. */
#include "mem/classify.h"
#include "p2p/internal.h"

/* After those, whose parameters would shadow `rank`. */
#include "harness/rig.h"

enum { LARGEST = 64 * KIB };

static atomic_long sends;
static atomic_int most_tested;
static atomic_bool has_lost_peers;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl*): the linker's names */
typeof(PMPI_Isend) __real_PMPI_Isend, __wrap_PMPI_Isend;

int __wrap_PMPI_Isend(const void *buf, int count, MPI_Datatype type, int to, int tag, MPI_Comm comm,
                      MPI_Request *request)
{
    if (has_lost_peers)
        return MPI_ERR_OTHER;
    sends++;
    return __real_PMPI_Isend(buf, count, type, to, tag, comm, request);
}

typeof(PMPI_Testsome) __real_PMPI_Testsome, __wrap_PMPI_Testsome;

int __wrap_PMPI_Testsome(int count, MPI_Request *requests, int *finished, int *indices,
                         MPI_Status *statuses)
{
    if (count > most_tested)
        most_tested = count;
    return __real_PMPI_Testsome(count, requests, finished, indices, statuses);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl*) */

static const size_t sizes[] = {0, 8, 8 * KIB + 1, 63 * KIB, LARGEST};

/* The largest has a second fragment, which follows the first at once. */
static long fragments_of(size_t bytes)
{
    return bytes == LARGEST ? 2 : 1;
}

/* All is enqueued ahead, which is several times what the credit covers. */
static void play_ping_pong(buffer_t buffer, stream_t stream)
{
    enum { ROUNDS = 24 };
    hold_t *hold = stream.weir == WEIR_NOW ? NULL : stream_hold(stream);
    barrier();
    const long before = sends;
    for (int i = 0; i < 2 * ROUNDS; i++)
        CHECK_OK(i % 2 == rank
                     ? weir_send(buffer.at, buffer.bytes, !rank, 0, world, stream.weir)
                     : weir_recv(buffer.at, buffer.bytes, !rank, 0, world, stream.weir, NULL));
    if (hold) {
        hold_release(hold);
        CHECK_OK(weir_stream_sync(stream.weir));
    }
    barrier();
    /* Credit may go alone, once for each 128 KiB. Nothing waits for it. */
    const long credits = 2 + (long)(ROUNDS * buffer.bytes / (128 * KIB));
    CHECK(sends - before <= ROUNDS * fragments_of(buffer.bytes) + credits);
}

TEST(trips, a_message_of_up_to_64_kib_needs_no_other, 2, 0)
{
    FOR_EACH_MODE (mode) {
        const stream_t stream = stream_create(mode);
        for (size_t i = 0; i < 2 * COUNT_OF(sizes); i++) {
            const kind_t kind = i % 2 ? DEVICE : PAGEABLE;
            test_context("%s, %s, %zu bytes", mode_names[mode], kind_names[kind], sizes[i / 2]);
            const buffer_t buffer = slice(buffer_filled(kind, LARGEST, rank), 0, sizes[i / 2]);
            play_ping_pong(buffer, stream);
            CHECK_PATTERN(buffer, 0);
        }
    }
}

TEST(trips, nor_does_an_internal_one, 2, 0)
{
    const buffer_t buffer = buffer_filled(PAGEABLE, LARGEST, rank);
    const weir_internal_msg_t msg = {!rank, buffer.at,          buffer.bytes,
                                     !rank, WEIR_TAG_MPI_BLOCK, NULL};
    weir_request_t *request = NULL;
    barrier();
    const long before = sends;
    weir_progress_lock();
    CHECK_OK(weir_internal_msg_post(world->paired, &msg, &request));
    CHECK(rank || !request);
    weir_progress_wait(weir_internal_msg_finish, &request);
    weir_progress_unlock();
    CHECK(sends - before <= (rank ? 1 : fragments_of(LARGEST)));
    CHECK_PATTERN(buffer, 0);
}

/* The first has an RTS, because a send with WEIR_NOW passes it. Its stream's next has had none. */
TEST(trips, a_wildcard_takes_a_streams_sends_in_order, 2, NEEDS_GPU)
{
    enum { COUNT = 12 };
    const stream_t stream = stream_create(DEVICE_STREAM);
    const buffer_t buffer = buffer_filled(DEVICE, LARGEST, rank);
    weir_request_t *requests[COUNT];
    hold_t *hold = stream_hold(stream);
    for (int i = 0; rank == 0 && i < COUNT; i++) {
        CHECK_OK(
            weir_isend(buffer.at, i % 3 ? 8 : LARGEST, 1, i, world, stream.weir, &requests[i]));
        if (i == 0 || i == COUNT / 2)
            CHECK_OK(weir_send(NULL, 0, 1, COUNT, world, WEIR_NOW));
    }
    for (int i = 0; rank == 1 && i < 2; i++)
        CHECK_OK(weir_recv(NULL, 0, 0, COUNT, world, WEIR_NOW, NULL));
    barrier();
    hold_release(hold);
    if (rank == 0)
        CHECK_OK(weir_wait(COUNT, requests, stream.weir, NULL));
    for (int i = 0; rank == 1 && i < COUNT; i++) {
        weir_envelope_t envelope = {0};
        CHECK_OK(weir_recv(buffer.at, LARGEST, WEIR_ANY_SOURCE, WEIR_ANY_TAG, world, WEIR_NOW,
                           &envelope));
        CHECK_ENVELOPE(envelope, 0, i, i % 3 ? 8 : LARGEST);
    }
    CHECK_OK(weir_stream_sync(stream.weir));
    CHECK_PATTERN(buffer, 0);
}

TEST(trips, a_poll_tests_nothing_for_idle_plans, 2, 0)
{
    enum { PLANS = 30 };
    const stream_t now = stream_create(NOW);
    const buffer_t out = buffer_filled(PAGEABLE, 300 * KIB, rank);
    const buffer_t in = buffer_create(PAGEABLE, out.bytes);
    weir_plan_t *plans[PLANS];
    for (int i = 0; i < PLANS; i++) {
        plans[i] = plan_shift(out, in);
        CHECK_OK(weir_plan_run(plans[i], WEIR_NOW));
    }
    CHECK_PATTERN(in, LEFT);
    CHECK_OK(weir_barrier(world, WEIR_NOW));
    most_tested = 0;
    shift_right(out, in, 0, world, now);
    CHECK(most_tested > 0 && most_tested < PLANS);
    for (int i = 0; i < PLANS; i++)
        CHECK_OK(weir_plan_destroy(plans[i]));
}

static const weir_queue_ops_t *true_ops;
static atomic_int words_written;

static weir_status_t count_word(weir_queue_t *queue, uint64_t address, uint64_t value)
{
    words_written++;
    return true_ops->write_word(queue, address, value);
}

/* As libweir-mpi sends a halo. A poll of the progress thread may come between, and cost a word. */
TEST(trips, a_burst_of_sends_by_the_copy_engine_shares_its_words, 2, NEEDS_GPU)
{
    enum { COUNT = 16, ATTEMPTS = 10 };
    static weir_queue_ops_t counting;
    const buffer_t buffer = buffer_create(DEVICE, COUNT * KIB);
    weir_request_t *requests[COUNT];
    weir_memory_t memory;
    weir_gpu_t *gpu = NULL;
    int fewest = COUNT;
    CHECK_OK(weir_buffer_check(__func__, "buffer", buffer.at, buffer.bytes, &memory));
    CHECK_OK(weir_gpu_of_memory(&memory, &gpu));
    weir_gpus_sync(weir_gpu_set_of(gpu)); /* beside a kernel that may wait, kernels would copy */
    true_ops = gpu->copy_queues[true].ops;
    counting = *true_ops;
    counting.write_word = count_word;
    gpu->copy_queues[true].ops = &counting;
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        buffer_fill(buffer, attempt + rank);
        words_written = 0;
        for (int i = 0; i < COUNT; i++) {
            char *at = buffer.at + i * KIB;
            CHECK_OK(rank ? weir_irecv(at, KIB, 0, 0, world, WEIR_NOW, &requests[i])
                          : weir_isend(at, KIB, 1, 0, world, WEIR_NOW, &requests[i]));
        }
        CHECK_OK(weir_wait(COUNT, requests, WEIR_NOW, NULL));
        CHECK_PATTERN(buffer, attempt);
        fewest = words_written < fewest ? words_written : fewest;
        barrier();
    }
    gpu->copy_queues[true].ops = true_ops;
    test_context("%d words", fewest);
    CHECK(rank || (fewest > 0 && fewest <= COUNT / 4));
}

/* Rank 0 sends nothing but the watchdog's ping. It cannot tell rank 1 of the abort either. */
TEST(trips, an_error_of_the_mpi_ends_a_wait_and_names_the_rank, 2, 0)
{
    barrier();
    has_lost_peers = rank == 0;
    if (rank == 0) {
        CHECK_FAILS(weir_recv(NULL, 0, 1, 0, world, WEIR_NOW, NULL), WEIR_ERR_MPI,
                    "cannot send to rank 1 of MPI_COMM_WORLD");
        weir_comm_error(world);
    }
    has_lost_peers = false;
    barrier();
    CHECK_OK(weir_comm_abort(world));
}
