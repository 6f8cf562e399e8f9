/* What messages between nodes cost in MPI messages, and what follows if one fails. The linker
 * wraps the transport's calls. */
#include "mem/classify.h"
#include "p2p/internal.h"
#include "p2p/wire.h"

/* After those, whose parameters would shadow `rank`. */
#include "harness/rig.h"

enum { LARGEST = 64 * KIB };

static atomic_long sends, credits, bytes_sent, channel_ams;
static _Thread_local bool is_counted;
static atomic_int most_tested;
static atomic_bool has_lost_peers;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl*): the linker's names */
typeof(PMPI_Isend) __real_PMPI_Isend, __wrap_PMPI_Isend;

int __wrap_PMPI_Isend(const void *buf, int count, MPI_Datatype type, int to, int tag, MPI_Comm comm,
                      MPI_Request *request)
{
    if (has_lost_peers)
        return MPI_ERR_OTHER;
    sends += is_counted;
    bytes_sent += count;
    return __real_PMPI_Isend(buf, count, type, to, tag, comm, request);
}

typeof(weir_net_send) __real_weir_net_send, __wrap_weir_net_send;

/* Only point-to-point counts, as the watchdog sends by the clock. Credit that goes alone is counted
 * apart, since nothing waits for it. */
weir_status_t __wrap_weir_net_send(weir_net_t *net, int to, const weir_am_t *am)
{
    uint32_t kind = WEIR_AM_KINDS;
    if (am->head_bytes >= sizeof kind)
        memcpy(&kind, am->head, sizeof kind);
    credits += kind == WEIR_WIRE_CREDIT;
    channel_ams += kind - WEIR_AM_CHAN < WEIR_AM_LAYER_KINDS;
    is_counted = kind - WEIR_AM_P2P < WEIR_AM_LAYER_KINDS && kind != WEIR_WIRE_CREDIT;
    const weir_status_t status = __real_weir_net_send(net, to, am);
    is_counted = false;
    return status;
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
    sends = credits = 0;
    for (int i = 0; i < 2 * ROUNDS; i++)
        CHECK_OK(i % 2 == rank
                     ? weir_send(buffer.at, buffer.bytes, !rank, 0, world, stream.weir)
                     : weir_recv(buffer.at, buffer.bytes, !rank, 0, world, stream.weir, NULL));
    if (hold) {
        hold_release(hold);
        CHECK_OK(weir_stream_sync(stream.weir));
    }
    barrier();
    CHECK_EQUAL(sends, ROUNDS * fragments_of(buffer.bytes));
    CHECK(credits <= 2 + (long)(ROUNDS * buffer.bytes / (128 * KIB)));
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
    const weir_internal_msg_t msg = {!rank, buffer.at, buffer.bytes, !rank,
                                     .tag = WEIR_FIRST_MPI_TAG};
    weir_request_t *request = NULL;
    barrier();
    sends = 0;
    weir_progress_lock();
    CHECK_OK(weir_internal_msg_post(world->paired, &msg, &request));
    CHECK(rank || !request);
    weir_progress_wait(weir_internal_msg_finish, &request);
    weir_progress_unlock();
    CHECK_EQUAL(sends, rank ? 0 : fragments_of(LARGEST));
    CHECK_PATTERN(buffer, 0);
}

TEST(trips, a_plan_that_goes_both_ways_sends_no_credit_alone, 2, 0)
{
    const buffer_t out = buffer_create(DEVICE, 20 * KIB);
    const buffer_t in = buffer_create(DEVICE, out.bytes);
    const weir_transfer_t transfers[] = {transfer_of(WEIR_SEND, out, !rank, 0),
                                         transfer_of(WEIR_RECV, in, !rank, 0)};
    weir_plan_t *plan = NULL;
    CHECK_OK(weir_plan_create(COUNT_OF(transfers), transfers, world, &plan));
    channel_ams = 0;
    for (int round = 0; round < 20; round++) {
        buffer_fill(out, 2 * round + rank);
        CHECK_OK(weir_plan_run(plan, WEIR_NOW));
        CHECK_PATTERN(in, 2 * round + !rank);
    }
    barrier();
    /* A first put that its credit has yet to reach asks for more. */
    CHECK(channel_ams <= 1);
    barrier();
    CHECK_OK(weir_plan_destroy(plan));
}

TEST(trips, a_plan_sends_its_count_of_elements_and_not_its_capacity, 2, 0)
{
    const buffer_t data = buffer_filled(DEVICE, 8 * MIB, rank);
    const buffer_t count = buffer_create(DEVICE, sizeof(size_t));
    weir_transfer_t transfer =
        transfer_of(rank ? WEIR_RECV : WEIR_SEND, slice(data, 0, 1), !rank, 0);
    transfer.strides[0] = transfer.dimensions = 1;
    transfer.counts[0] = data.bytes;
    transfer.device_count = count.at;
    transfer.count_bytes = sizeof(size_t);
    weir_plan_t *plan = NULL;
    buffer_write(count, &(size_t){rank ? 0 : 100 * KIB});
    CHECK_OK(weir_plan_create(1, &transfer, world, &plan));
    bytes_sent = 0;
    CHECK_OK(weir_plan_run(plan, WEIR_NOW));
    CHECK_OK(weir_plan_destroy(plan));
    CHECK_PATTERN(slice(data, 0, 100 * KIB), 0);
    CHECK(rank || ((size_t)bytes_sent > 100 * KIB && (size_t)bytes_sent < 110 * KIB));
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

/* Takes all that is left of one pool for outgoing messages. Returns how many buffers that makes. */
static size_t take_staging(weir_staging_buf_t *taken, size_t most, bool for_triggered)
{
    size_t count = 0;
    weir_xfer_desc_t desc = weir_desc_ring(LARGEST, WEIR_AREA_OUTBOUND);
    while (count < most &&
           weir_staging_take(&taken[count], WEIR_AREA_OUTBOUND, for_triggered, NULL, &desc))
        count++;
    return count;
}

/* The first could as well be waiting for room on the GPU. */
TEST(trips, a_send_whose_bytes_are_at_hand_waits_for_no_earlier_one, 2, NEEDS_GPU)
{
    static weir_staging_buf_t taken[512];
    const stream_t stream = stream_create(DEVICE_STREAM);
    const buffer_t first = buffer_filled(DEVICE, LARGEST, rank);
    const buffer_t second = buffer_filled(DEVICE, 8, rank);
    if (rank == 0) {
        weir_request_t *request = NULL;
        weir_progress_lock();
        size_t count = take_staging(taken, COUNT_OF(taken), false);
        count += take_staging(taken + count, COUNT_OF(taken) - count, true);
        weir_progress_unlock();
        CHECK(count < COUNT_OF(taken));
        CHECK_OK(weir_isend(first.at, first.bytes, 1, 0, world, stream.weir, &request));
        CHECK_OK(weir_send(second.at, second.bytes, 1, 1, world, stream.weir));
        barrier();
        weir_progress_lock();
        while (count)
            weir_staging_release(&taken[--count]);
        weir_progress_unlock();
        CHECK_OK(weir_wait(1, &request, WEIR_NOW, NULL));
    } else {
        CHECK_OK(weir_recv(second.at, second.bytes, 0, 1, world, WEIR_NOW, NULL));
        barrier();
        CHECK_OK(weir_recv(first.at, first.bytes, 0, 0, world, WEIR_NOW, NULL));
    }
    CHECK_PATTERN(first, 0);
    CHECK_PATTERN(second, 0);
}

static const weir_queue_ops_t *true_ops;
static atomic_int words_written;

static weir_status_t count_word(weir_queue_t *queue, uint64_t address, uint64_t value)
{
    words_written++;
    return true_ops->write_word(queue, address, value);
}

/* As libweir-mpi sends a halo. A poll between the calls would cost a word, so the progress thread
 * rests from here on. */
TEST(trips, a_burst_of_sends_by_the_copy_engine_shares_its_words, 2, NEEDS_GPU)
{
    enum { COUNT = 16 };
    static weir_queue_ops_t counting;
    const buffer_t buffer = buffer_filled(DEVICE, COUNT * KIB, rank);
    weir_request_t *requests[COUNT];
    weir_memory_t memory;
    weir_gpu_t *gpu = NULL;
    CHECK_OK(weir_buffer_check(__func__, "buffer", buffer.at, buffer.bytes, &memory));
    CHECK_OK(weir_gpu_of_memory(&memory, &gpu));
    weir_gpus_sync(weir_gpu_set_of(gpu)); /* beside a kernel that may wait, kernels would copy */
    weir_progress_lock();
    weir_progress_rest_thread();
    weir_progress_unlock();
    true_ops = gpu->copy_queues[true].ops;
    counting = *true_ops;
    counting.write_word = count_word;
    gpu->copy_queues[true].ops = &counting;
    sends = 0;
    for (int i = 0; i < COUNT; i++) {
        char *at = buffer.at + i * KIB;
        CHECK_OK(rank ? weir_irecv(at, KIB, 0, 0, world, WEIR_NOW, &requests[i])
                      : weir_isend(at, KIB, 1, 0, world, WEIR_NOW, &requests[i]));
    }
    CHECK_OK(weir_wait(COUNT, requests, WEIR_NOW, NULL));
    CHECK_PATTERN(buffer, 0);
    gpu->copy_queues[true].ops = true_ops;
    CHECK_EQUAL(words_written, rank ? 0 : 2);
    CHECK_EQUAL(sends, rank ? 0 : COUNT);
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
