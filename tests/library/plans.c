/* Plans: shapes, flow control, graphs and errors. */
#include "plan/plan.h"

#include "harness/pattern.h"
#include "harness/rig.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

TEST(plans, any_size_moves_in_any_mode, 1, 0)
{
    const size_t sizes[] = {0, 1, 8 * KIB + 1, 3 * MIB + 5};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        buffer_t out = slice(buffer_create(DEVICE, sizes[i] + 3), 3, sizes[i]);
        buffer_t in = slice(buffer_create(DEVICE, sizes[i] + 1), 0, sizes[i]);
        weir_plan_t *plan = plan_shift(out, in);
        FOR_EACH_MODE (mode) {
            test_context("%zu bytes, %s", sizes[i], mode_names[mode]);
            stream_t stream = stream_create(mode);
            buffer_fill(out, rank + 10 * mode);
            CHECK_OK(weir_plan_run(plan, stream.weir));
            CHECK_OK(weir_stream_sync(stream.weir));
            CHECK_PATTERN(in, LEFT + 10 * mode);
        }
        CHECK_OK(weir_plan_destroy(plan));
    }
}

/* Only rank 0 sends so much that it chooses larger chunks. */
TEST(plans, a_receiver_takes_its_senders_size_of_chunk, 2, NEEDS_GPU)
{
    enum { FACES = 6, FACE_BYTES = 512 * KIB + 8 };
    const size_t sends = rank == 0 ? FACES : 1;
    const size_t receives = LEFT == 0 ? FACES : 1;
    buffer_t in[FACES];
    weir_transfer_t transfers[2 * FACES];
    for (size_t i = 0; i < sends; i++)
        transfers[i] = transfer_of(WEIR_SEND, buffer_filled(DEVICE, FACE_BYTES, 10 * rank + (int)i),
                                   RIGHT, (int)i);
    for (size_t i = 0; i < receives; i++) {
        in[i] = buffer_create(DEVICE, FACE_BYTES);
        transfers[sends + i] = transfer_of(WEIR_RECV, in[i], LEFT, (int)i);
    }
    weir_plan_t *plan = NULL;
    CHECK_OK(weir_plan_create(sends + receives, transfers, world, &plan));
    if (rank == 0 && weir_peer_is_local(weir_comm_peer(world, RIGHT)))
        CHECK(plan->sends < FACES * (FACE_BYTES / (16 * KIB)));
    CHECK_OK(weir_plan_run(plan, WEIR_NOW));
    for (size_t i = 0; i < receives; i++)
        CHECK_PATTERN(in[i], 10 * LEFT + (int)i);
    CHECK_OK(weir_plan_destroy(plan));
}

/* Words of 4 and of 8 bytes travel as LL words up to 256 KiB, and each end cuts its own. */
TEST(plans, the_two_ends_may_be_aligned_differently, 1, 0)
{
    enum { MARGIN = 16, ROUNDS = 3 };
    const size_t sizes[] = {4, 8, 8 * KIB + 4, 40 * KIB + 8, 256 * KIB, 256 * KIB + 8};
    const size_t offsets[][2] = {{0, 0}, {4, 8}, {8, 4}, {2, 0}, {0, 2}};
    stream_t stream = stream_create(DEVICE_STREAM);
    buffer_t source = buffer_create(DEVICE, MIB);
    buffer_t target = buffer_create(DEVICE, MIB);
    for (size_t i = 0; i < COUNT_OF(sizes) * COUNT_OF(offsets); i++) {
        const size_t bytes = sizes[i / COUNT_OF(offsets)];
        const size_t *at = offsets[i % COUNT_OF(offsets)];
        test_context("%zu bytes from offset %zu to offset %zu", bytes, at[0], at[1]);
        buffer_t out = slice(source, at[0], bytes);
        buffer_t in = slice(target, at[1], bytes);
        buffer_t margin = slice(target, at[1] + bytes, MARGIN);
        weir_plan_t *plan = plan_shift(out, in);
        buffer_fill(margin, 99);
        for (int round = 0; round < ROUNDS; round++) {
            buffer_fill(out, rank + 10 * round);
            CHECK_OK(weir_plan_run(plan, stream.weir));
            CHECK_OK(weir_stream_sync(stream.weir));
            CHECK_PATTERN(in, LEFT + 10 * round);
        }
        CHECK_PATTERN(margin, 99);
        CHECK_OK(weir_plan_destroy(plan));
    }
}

/* A matrix is sent transposed and backwards, and received through a list. */
TEST(plans, the_two_ends_may_have_different_shapes, 1, 0)
{
    enum { ROWS = 70, COLUMNS = 90, ELEMENTS = ROWS * COLUMNS, BYTES = 12 };
    static size_t indices[ELEMENTS];
    static char expected[2 * ELEMENTS * BYTES];
    buffer_t out = buffer_filled(DEVICE, (size_t)ELEMENTS * BYTES, rank);
    buffer_t in = buffer_filled(DEVICE, sizeof expected, 99);
    cpu_fill((buffer_t){expected, sizeof expected, PAGEABLE}, 99);
    for (size_t i = 0; i < ELEMENTS; i++) {
        indices[i] = i * 11 % ELEMENTS * 2;
        size_t source = (ROWS - 1 - i % ROWS) * COLUMNS + i / ROWS;
        for (size_t byte = 0; byte < BYTES; byte++)
            expected[indices[i] * BYTES + byte] = (char)pattern_byte(LEFT, source * BYTES + byte);
    }
    weir_transfer_t transfers[] = {
        transfer_of(WEIR_SEND, slice(out, (size_t)(ROWS - 1) * COLUMNS * BYTES, BYTES), RIGHT, 7),
        transfer_of(WEIR_RECV, slice(in, 0, BYTES), LEFT, 7),
        transfer_of(WEIR_RECV, in, WEIR_PROC_NULL, 7)};
    transfers[0].dimensions = 2;
    memcpy(transfers[0].counts, (size_t[]){COLUMNS, ROWS}, 2 * sizeof(size_t));
    memcpy(transfers[0].strides, (ptrdiff_t[]){BYTES, -(ptrdiff_t)COLUMNS * BYTES},
           2 * sizeof(ptrdiff_t));
    transfers[1].dimensions = WEIR_LIST;
    transfers[1].indices = indices;
    transfers[1].index_count = ELEMENTS;
    weir_plan_t *plan = NULL;
    CHECK_OK(weir_plan_create(COUNT_OF(transfers), transfers, world, &plan));
    memset(indices, 0, sizeof indices);
    CHECK_OK(weir_plan_run(plan, WEIR_NOW));
    CHECK_BYTES(in, expected);
    CHECK_OK(weir_plan_destroy(plan));
}

TEST(plans, an_empty_list_moves_nothing, 1, 0)
{
    buffer_t in = buffer_filled(DEVICE, 8, 1);
    weir_transfer_t transfers[] = {transfer_of(WEIR_SEND, buffer_filled(DEVICE, 8, 2), RIGHT, 0),
                                   transfer_of(WEIR_RECV, in, LEFT, 0)};
    transfers[0].dimensions = transfers[1].dimensions = WEIR_LIST;
    weir_plan_t *plan = NULL;
    CHECK_OK(weir_plan_create(2, transfers, world, &plan));
    CHECK_OK(weir_plan_run(plan, WEIR_NOW));
    CHECK_PATTERN(in, 1);
    CHECK_OK(weir_plan_destroy(plan));
}

/* The halves change places, so each chunk is written where another block reads. */
TEST(plans, a_buffer_may_be_both_sent_and_received, 1, 0)
{
    buffer_t halves[] = {buffer_filled(DEVICE, 3 * MIB, rank),
                         buffer_filled(DEVICE, 3 * MIB, 100 + rank)};
    const weir_transfer_t transfers[] = {
        transfer_of(WEIR_SEND, halves[0], RIGHT, 0), transfer_of(WEIR_SEND, halves[1], RIGHT, 1),
        transfer_of(WEIR_RECV, halves[1], LEFT, 0), transfer_of(WEIR_RECV, halves[0], LEFT, 1)};
    weir_plan_t *plan = NULL;
    CHECK_OK(weir_plan_create(COUNT_OF(transfers), transfers, world, &plan));
    CHECK_OK(weir_plan_run(plan, WEIR_NOW));
    CHECK_PATTERN(halves[1], LEFT);
    CHECK_PATTERN(halves[0], 100 + LEFT);
    CHECK_OK(weir_plan_destroy(plan));
}

/* Run alone, split into nodes. The sender goes on to MPI_Finalize while its slot channel still
 * works. */
TEST(unfinished, finalising_passes_on_what_a_plan_has_sent, 2, 0)
{
    static char data[16 << 20];
    buffer_t buffer = {data, sizeof data, PAGEABLE};
    static weir_comm_t *comm;
    static weir_plan_t *plan;
    cpu_fill(buffer, rank);
    weir_transfer_t transfer = transfer_of(rank ? WEIR_RECV : WEIR_SEND, buffer, !rank, 0);
    CHECK_OK(weir_comm_create(MPI_COMM_WORLD, NULL, &comm));
    CHECK_OK(weir_plan_create(1, &transfer, comm, &plan));
    CHECK_OK(weir_comm_destroy(world));
    CHECK_OK(weir_plan_run(plan, WEIR_NOW));
    CHECK_PATTERN(buffer, 0);
    MPI_Finalize();
    _exit(EXIT_SUCCESS);
}

TEST(plans, messages_match_by_tag_and_then_in_order, 1, 0)
{
    buffer_t out[3];
    buffer_t in[3];
    for (int i = 0; i < 3; i++) {
        out[i] = buffer_filled(DEVICE, 100, 10 * rank + i);
        in[i] = buffer_create(DEVICE, 100);
    }
    const weir_transfer_t transfers[] = {
        transfer_of(WEIR_SEND, out[0], RIGHT, 5), transfer_of(WEIR_SEND, out[1], RIGHT, 2),
        transfer_of(WEIR_SEND, out[2], RIGHT, 5), transfer_of(WEIR_RECV, in[1], LEFT, 2),
        transfer_of(WEIR_RECV, in[0], LEFT, 5),   transfer_of(WEIR_RECV, in[2], LEFT, 5)};
    weir_plan_t *plan = NULL;
    CHECK_OK(weir_plan_create(COUNT_OF(transfers), transfers, world, &plan));
    CHECK_OK(weir_plan_run(plan, WEIR_NOW));
    for (int i = 0; i < 3; i++)
        CHECK_PATTERN(in[i], 10 * LEFT + i);
    CHECK_OK(weir_plan_destroy(plan));
}

/* Nothing comes back to rank 0, so only flow control keeps it from overwriting unread rounds. */
TEST(plans, a_sender_that_runs_ahead_is_held_back, 2, 0)
{
    enum { ROUNDS = 20 };
    stream_t stream = stream_create(DEVICE_STREAM);
    buffer_t buffer = buffer_filled(DEVICE, 20 * KIB, 0);
    weir_transfer_t transfer = rank == 0 ? transfer_of(WEIR_SEND, buffer, ranks - 1, 0)
                                         : transfer_of(WEIR_RECV, buffer, 0, 0);
    weir_plan_t *plan = NULL;
    CHECK_OK(weir_plan_create(rank == 0 || rank == ranks - 1, &transfer, world, &plan));
    for (int round = 1; round <= ROUNDS; round++) {
        if (rank == 0)
            rig->increment(stream, buffer);
        CHECK_OK(weir_plan_run(plan, stream.weir));
        if (rank != ranks - 1)
            continue;
        rig->drain(stream);
        CHECK_INCREMENTED(buffer, 0, round);
        usleep(round == 1 ? 30 * 1000 : 500); /* once for so long that an early put would land */
    }
    CHECK_OK(weir_plan_destroy(plan));
}

/* Two shifts in a row. A stale or early message anywhere loses an increment for good. */
typedef struct {
    buffer_t buffers[2];
    weir_plan_t *plans[2];
} chain_t;

static chain_t chain_create(kind_t kind)
{
    chain_t chain = {
        .buffers = {buffer_filled(kind, 20 * KIB, rank), buffer_create(kind, 20 * KIB)}};
    for (int i = 0; i < 2; i++)
        chain.plans[i] = plan_shift(chain.buffers[i], chain.buffers[1 - i]);
    return chain;
}

static void chain_enqueue(const chain_t *chain, stream_t stream)
{
    rig->increment(stream, chain->buffers[0]);
    CHECK_OK(weir_plan_start(chain->plans[0], stream.weir));
    CHECK_OK(weir_plan_wait(chain->plans[0], stream.weir));
    rig->increment(stream, chain->buffers[1]);
    CHECK_OK(weir_plan_run(chain->plans[1], stream.weir));
}

static void chain_finish(const chain_t *chain, stream_t stream, int rounds)
{
    rig->drain(stream);
    CHECK_INCREMENTED(chain->buffers[0], (rank + 2 * rounds * (ranks - 1)) % ranks, 2 * rounds);
    for (int i = 0; i < 2; i++)
        CHECK_OK(weir_plan_destroy(chain->plans[i]));
}

TEST(plans, rounds_enqueue_behind_a_held_stream, 1, 0)
{
    stream_t stream = stream_create(DEVICE_STREAM);
    chain_t chain = chain_create(DEVICE);
    hold_t *hold = stream_hold(stream);
    for (int round = 0; round < 50; round++)
        chain_enqueue(&chain, stream);
    barrier();
    hold_release(hold);
    chain_finish(&chain, stream, 50);
}

static void replay_chain(kind_t kind, int replays)
{
    stream_t stream = stream_create(DEVICE_STREAM);
    chain_t chain = chain_create(kind);
    rig->begin_capture(stream);
    chain_enqueue(&chain, stream);
    void *graph = rig->end_capture(stream);
    for (int replay = 0; replay < replays; replay++) {
        if (rank == 0 && replay % 8 == 0) {
            rig->drain(stream);
            usleep(500);
        }
        rig->replay(graph, stream);
    }
    chain_enqueue(&chain, stream);
    chain_finish(&chain, stream, replays + 1);
    rig->destroy_graph(graph);
}

TEST(plans, a_graph_is_replayed_with_one_slow_rank, 1, NEEDS_GPU)
{
    replay_chain(DEVICE, (int)test_setting("TEST_REPLAYS", 1000));
    replay_chain(PINNED, 20);
}

/* The peer's receive needs rank 0's send to advance while rank 0 waits in the plan. */
TEST(plans, a_waiting_plan_advances_open_messages, 2, 0)
{
    stream_t stream = stream_create(DEVICE_STREAM);
    buffer_t large = buffer_filled(POOL, 24 * MIB, rank);
    weir_plan_t *plan = plan_shift(buffer_create(DEVICE, 8), buffer_create(DEVICE, 8));
    weir_request_t *request = NULL;
    if (rank == 0)
        CHECK_OK(weir_isend(large.at, large.bytes, LEFT, 0, world, stream.weir, &request));
    if (rank == ranks - 1)
        CHECK_OK(weir_recv(large.at, large.bytes, 0, 0, world, stream.weir, NULL));
    CHECK_OK(weir_plan_run(plan, stream.weir));
    CHECK_OK(weir_wait(1, &request, stream.weir, NULL));
    rig->drain(stream);
    CHECK_PATTERN(large, rank == ranks - 1 ? 0 : rank);
    CHECK_OK(weir_plan_destroy(plan));
}

TEST(plans, plans_that_disagree_fail_on_every_rank, 2, 0)
{
    buffer_t buffer = buffer_create(DEVICE, 100);
    weir_plan_t *plan = NULL;
    weir_transfer_t transfer = rank == 0 ? transfer_of(WEIR_SEND, buffer, 1, 3)
                                         : transfer_of(WEIR_RECV, slice(buffer, 0, 60), 0, 3);
    CHECK_FAILS(weir_plan_create(rank < 2, &transfer, world, &plan), WEIR_ERR_ARGUMENT,
                "rank 0 sends 100 bytes with tag 3, but rank 1 receives 60");
    CHECK_FAILS(weir_plan_create(rank == 0, &transfer, world, &plan), WEIR_ERR_ARGUMENT,
                "rank 0 sends 100 bytes with tag 3 to rank 1, which has no receive");
    CHECK_FAILS(weir_plan_create(rank == 1, &transfer, world, &plan), WEIR_ERR_ARGUMENT,
                "rank 1 receives 60 bytes with tag 3 from rank 0, which has no send");
    CHECK(plan == NULL);
    CHECK_OK(weir_plan_destroy(plan_shift(buffer, buffer)));
}

TEST(plans, misuse_is_named, 1, 0)
{
    buffer_t buffer = buffer_create(DEVICE, 64);
    weir_plan_t *plan = NULL;
    weir_transfer_t transfer = transfer_of(WEIR_SEND, buffer, ranks, 0);
    CHECK_FAILS(weir_plan_create(1, &transfer, world, &plan), WEIR_ERR_ARGUMENT,
                "transfers[0]: peer is");
    transfer = transfer_of(WEIR_SEND, buffer, rank, 0);
    transfer.dimensions = 1;
    transfer.counts[0] = SIZE_MAX;
    CHECK_FAILS(weir_plan_create(1, &transfer, world, &plan), WEIR_ERR_LIMIT, "too large");
    transfer.size = 0;
    CHECK_FAILS(weir_plan_create(1, &transfer, world, &plan), WEIR_ERR_ARGUMENT, "size is 0");
    CHECK_FAILS(weir_plan_create(1, NULL, world, &plan), WEIR_ERR_ARGUMENT, "transfers is NULL");

    plan = plan_shift(buffer, buffer);
    CHECK_FAILS(weir_plan_wait(plan, WEIR_NOW), WEIR_ERR_STATE, "not been started");
    CHECK_OK(weir_plan_start(plan, WEIR_NOW));
    CHECK_FAILS(weir_plan_run(plan, WEIR_NOW), WEIR_ERR_STATE, "not awaited");
    CHECK_FAILS(weir_plan_destroy(plan), WEIR_ERR_STATE, "not awaited");
    CHECK_FAILS(weir_comm_destroy(world), WEIR_ERR_STATE, "1 plans or windows");
    CHECK_OK(weir_plan_wait(plan, WEIR_NOW));
    CHECK_OK(weir_plan_destroy(plan));
}

TEST(plans, an_abort_releases_a_waiting_plan, 2, 0)
{
    stream_t stream = stream_create(DEVICE_STREAM);
    weir_plan_t *plan = plan_shift(buffer_create(DEVICE, MIB), buffer_create(DEVICE, MIB));
    for (int round = 0; rank != 0 && round < 4; round++)
        CHECK_OK(weir_plan_run(plan, stream.weir));
    barrier();
    if (rank == 0)
        CHECK_OK(weir_comm_abort(world));
    else
        CHECK_FAILS(weir_stream_sync(stream.weir), WEIR_ERR_ABORTED, "rank 0 aborted");
    CHECK_FAILS(weir_plan_run(plan, WEIR_NOW), WEIR_ERR_ABORTED, "rank 0 aborted");
    barrier();
    CHECK_OK(weir_plan_destroy(plan));
}
