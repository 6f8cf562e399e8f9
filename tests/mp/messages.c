/* Sends and receives, by the CPU and on streams. */
#include "mp/fixture.h"

#include <mp/descriptors.h>
#include <unistd.h>

static const kind_t kinds[] = {PAGEABLE, PINNED, DEVICE};
static const size_t sizes[] = {8, 4 * KIB, 300 * KIB};

TEST(messages, the_kth_send_meets_the_kth_receive, 1, 0)
{
    int version = 0;
    CHECK_MP(mp_query_param(MP_PARAM_VERSION, &version));
    CHECK(MP_API_VERSION_COMPATIBLE(version) && !MP_API_VERSION_COMPATIBLE(version + 0x10000));
    start_mp();
    enum { COUNT = COUNT_OF(kinds) * COUNT_OF(sizes) };
    region_t in[COUNT];
    mp_request_t sends[COUNT];
    mp_request_t receives[COUNT];
    for (int i = 0; i < COUNT; i++) {
        in[i] = region_filled(kinds[i % 3], sizes[i / 3], 99);
        CHECK_MP(mp_irecv(WHOLE(in[i], LEFT), &receives[i]));
    }
    CHECK_EQUAL(mp_progress_all(COUNT, receives), 0);
    barrier();
    for (int i = 0; i < COUNT; i++) {
        region_t out = region_filled(kinds[(i + i / 3) % 3], sizes[i / 3], rank + i);
        CHECK_MP(mp_isend(WHOLE(out, RIGHT), &sends[i]));
    }
    while (mp_progress_all(COUNT, receives) < COUNT)
        usleep(20);
    for (int i = 0; i < COUNT; i++) {
        CHECK_PATTERN(in[i].buffer, LEFT + i);
        CHECK_MP(mp_wait(&receives[i]));
        CHECK_MP(mp_deregister(&in[i].reg));
    }
    CHECK_MP(mp_wait_all(COUNT, sends));
    mp_finalize();
}

/* Each way to put a send on a stream. Returns whether it awaits the send too. */
enum { WAYS = 8 };
static bool send_by(int way, region_t *out, mp_request_t *send, cudaStream_t stream)
{
    if (way < 2) {
        CHECK_MP((way ? mp_send_on_stream : mp_isend_on_stream)(WHOLE(*out, RIGHT), send, stream));
        return way;
    }
    CHECK_MP(mp_send_prepare(WHOLE(*out, RIGHT), send));
    if (way < 4) {
        CHECK_MP((way % 2 ? mp_send_post_on_stream : mp_isend_post_on_stream)(send, stream));
    } else if (way < 6) {
        CHECK_MP(
            (way % 2 ? mp_send_post_all_on_stream : mp_isend_post_all_on_stream)(1, send, stream));
    } else {
        mp_desc_queue_t queue = NULL;
        CHECK_MP(mp_desc_queue_alloc(&queue));
        CHECK_MP(mp_desc_queue_add_send(&queue, send));
        if (way % 2)
            CHECK_MP(mp_desc_queue_add_wait_send(&queue, send));
        CHECK_MP(mp_desc_queue_post_on_stream(stream, &queue, 0));
        CHECK_MP(mp_desc_queue_free(&queue));
    }
    return way % 2;
}

/* The CPU posts all receives at once, so each has a buffer of its own. The kernel that changes a
 * buffer after its send shows whether the stream has waited for that. */
static void run_held_exchanges(kind_t kind, size_t bytes)
{
    enum { EXCHANGES = 3 * WAYS };
    test_context("%zu bytes of %s memory", bytes, kind_names[kind]);
    stream_t stream = stream_create(DEVICE_STREAM);
    region_t chain[EXCHANGES + 1];
    mp_request_t requests[EXCHANGES][2];
    for (int i = 0; i <= EXCHANGES; i++)
        chain[i] = region_filled(kind, bytes, i ? 99 : rank);
    hold_t *hold = stream_hold(stream);
    for (int i = 0; i < EXCHANGES; i++) {
        rig->increment(stream, chain[i].buffer);
        CHECK_MP(mp_irecv(WHOLE(chain[i + 1], LEFT), &requests[i][0]));
        if (send_by(i % WAYS, &chain[i], &requests[i][1], stream.cuda))
            CHECK_MP(mp_wait_on_stream(&requests[i][0], stream.cuda));
        else
            CHECK_MP(mp_wait_all_on_stream(2, requests[i], stream.cuda));
        rig->increment(stream, chain[i].buffer);
    }
    barrier();
    CHECK_PATTERN(chain[0].buffer, rank);
    CHECK_EQUAL(mp_progress_all(2, requests[0]), 0);
    barrier();
    hold_release(hold);
    rig->drain(stream);
    CHECK_INCREMENTED(chain[EXCHANGES].buffer, (rank + EXCHANGES * (ranks - 1)) % ranks, EXCHANGES);
    for (int i = 0; i < EXCHANGES; i++)
        CHECK_MP(mp_wait_all(2, requests[i]));
}

TEST(messages, exchanges_enqueue_behind_a_held_stream, 1, NEEDS_GPU)
{
    start_mp();
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        run_held_exchanges(PINNED, sizes[i]);
        run_held_exchanges(DEVICE, sizes[i]);
    }
    mp_finalize();
}

TEST(messages, one_wait_takes_more_requests_than_a_kernel, 1, NEEDS_GPU)
{
    enum { COUNT = 40, BYTES = 200 };
    start_mp();
    stream_t stream = stream_create(DEVICE_STREAM);
    region_t out[COUNT];
    region_t in[COUNT];
    mp_request_t requests[2 * COUNT];
    for (int i = 0; i < COUNT; i++) {
        out[i] = region_filled(i % 7 ? DEVICE : PINNED, BYTES, rank + i);
        in[i] = region_filled(i % 5 ? DEVICE : PINNED, BYTES, 99);
        CHECK_MP(mp_send_prepare(WHOLE(out[i], RIGHT), &requests[i]));
        CHECK_MP(mp_irecv(WHOLE(in[i], LEFT), &requests[COUNT + i]));
    }
    CHECK_MP(mp_isend_post_all_on_stream(COUNT, requests, stream.cuda));
    CHECK_MP(mp_wait_on_stream(&requests[2 * COUNT - 1], stream.cuda));
    for (int i = 0; i < COUNT; i++)
        rig->increment(stream, in[i].buffer);
    rig->drain(stream);
    for (int i = 0; i < COUNT; i++)
        CHECK_INCREMENTED(in[i].buffer, LEFT + i, 1);
    CHECK_MP(mp_wait_all(2 * COUNT, requests));
    mp_finalize();
}

/* Vectors -------------------------------------------------------------------------------------- */

enum { BLOCKS = 70, BLOCK_BYTES = 12, VECTOR_BYTES = BLOCKS * BLOCK_BYTES };

static void list_backwards(buffer_t buffer, struct iovec *blocks)
{
    for (size_t i = 0; i < BLOCKS; i++)
        blocks[i] = (struct iovec){buffer.at + (BLOCKS - 1 - i) * BLOCK_BYTES, BLOCK_BYTES};
}

/* Way 0 is the CPU's. Both ends reverse the blocks, which leaves the pattern whole. */
static void exchange_vectors(kind_t kind, int way)
{
    test_context("%s memory, way %d", kind_names[kind], way);
    stream_t stream = stream_create(way ? DEVICE_STREAM : NOW);
    region_t out = region_filled(kind, VECTOR_BYTES, rank);
    region_t in = region_filled(kind, VECTOR_BYTES, 99);
    struct iovec blocks[BLOCKS];
    mp_request_t requests[2];
    list_backwards(in.buffer, blocks);
    CHECK_MP(mp_irecvv(blocks, BLOCKS, LEFT, &in.reg, &requests[0]));
    list_backwards(out.buffer, blocks);
    if (way == 2)
        CHECK_MP(mp_sendv_prepare(blocks, BLOCKS, RIGHT, &out.reg, &requests[1]));
    if (way)
        rig->increment(stream, out.buffer);
    CHECK_MP(way == 0 ? mp_isendv(blocks, BLOCKS, RIGHT, &out.reg, &requests[1])
             : way == 1
                 ? mp_isendv_on_stream(blocks, BLOCKS, RIGHT, &out.reg, &requests[1], stream.cuda)
                 : mp_isend_post_on_stream(&requests[1], stream.cuda));
    if (way) {
        CHECK_MP(mp_wait_all_on_stream(2, requests, stream.cuda));
        rig->increment(stream, in.buffer);
        rig->drain(stream);
    }
    CHECK_MP(mp_wait_all(2, requests));
    CHECK_INCREMENTED(in.buffer, LEFT, way ? 2 : 0);
}

TEST(messages, vectors_are_gathered_and_scattered, 1, 0)
{
    start_mp();
    for (int way = 0; way < (rig->offers & NEEDS_GPU ? 3 : 1); way++) {
        exchange_vectors(PINNED, way);
        exchange_vectors(DEVICE, way);
    }
    mp_finalize();
}

TEST(messages, a_short_message_fills_a_vector_from_its_first_block, 1, 0)
{
    start_mp();
    region_t out = region_filled(PAGEABLE, BLOCK_BYTES, rank);
    region_t in = region_filled(DEVICE, VECTOR_BYTES, 99);
    struct iovec blocks[BLOCKS];
    mp_request_t requests[2];
    list_backwards(in.buffer, blocks);
    CHECK_MP(mp_irecvv(blocks, BLOCKS, LEFT, &in.reg, &requests[0]));
    CHECK_MP(mp_isend(WHOLE(out, RIGHT), &requests[1]));
    CHECK_MP(mp_wait_all(2, requests));
    CHECK_PATTERN(slice(in.buffer, VECTOR_BYTES - BLOCK_BYTES, BLOCK_BYTES), LEFT);
    CHECK_PATTERN(slice(in.buffer, 0, VECTOR_BYTES - BLOCK_BYTES), 99);
    mp_finalize();
}

/* Descriptors ---------------------------------------------------------------------------------- */

/* This thread stores and polls as a kernel would, so that machines without a GPU test it too. */
TEST(messages, a_store_triggers_a_described_send, 1, 0)
{
    start_mp();
    for (size_t i = 0; i < COUNT_OF(kinds) * COUNT_OF(sizes); i++) {
        region_t out = region_filled(kinds[i % 3], sizes[i / 3], 98);
        region_t in = region_filled(kinds[i % 3], sizes[i / 3], 99);
        mp_request_t requests[2];
        mp_send_desc_t send;
        mp_wait_desc_t wait;
        CHECK_MP(mp_irecv(WHOLE(in, LEFT), &requests[0]));
        CHECK_MP(mp_describe_wait(&wait, &requests[0]));
        CHECK_MP(mp_send_prepare(WHOLE(out, RIGHT), &requests[1]));
        CHECK_MP(mp_describe_send(&send, &requests[1]));
        CHECK_EQUAL(mp_progress_all(2, requests), 0);
        barrier();
        buffer_fill(out.buffer, rank);
        __atomic_store_n(send.go.ptr, send.go.value, __ATOMIC_RELEASE);
        while (__atomic_load_n(wait.done.ptr, __ATOMIC_ACQUIRE) < wait.done.value)
            usleep(20);
        CHECK_PATTERN(in.buffer, LEFT);
        __atomic_store_n(wait.seen.ptr, wait.seen.value, __ATOMIC_RELEASE);
        CHECK_MP(mp_wait_all(2, requests));
    }
    mp_finalize();
}

TEST(messages, finalize_sees_sends_off_and_drops_idle_receives, 1, 0)
{
    start_mp();
    region_t out = region_filled(PAGEABLE, MIB, rank);
    region_t in = region_filled(PAGEABLE, MIB, 99);
    region_t idle = region_filled(DEVICE, KIB, 98);
    mp_request_t request;
    CHECK_MP(mp_irecv(WHOLE(in, LEFT), &request));
    CHECK_MP(mp_irecv(WHOLE(idle, LEFT), &request));
    CHECK_MP(mp_isend(WHOLE(out, RIGHT), &request));
    CHECK_MP(mp_sendv_prepare((struct iovec[]){{out.buffer.at, 1}, {out.buffer.at, 1}}, 2, RIGHT,
                              &out.reg, &request));
    mp_finalize();
    CHECK_PATTERN(in.buffer, LEFT);
    CHECK_PATTERN(idle.buffer, 98);
}
