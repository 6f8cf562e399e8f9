/* Puts, gets, and waits on words. */
#include "mp/fixture.h"
#include "progress/progress.h"

#include <mp/descriptors.h>
#include <pthread.h>
#include <unistd.h>

static const kind_t kinds[] = {PAGEABLE, PINNED, DEVICE};

#define PUT(region, displ, window)                                                                 \
    (region).buffer.at, (int)(region).buffer.bytes, &(region).reg, RIGHT, displ, &(window)

static mp_window_t window_over(buffer_t buffer)
{
    mp_window_t window = NULL;
    CHECK_MP(mp_window_create(buffer.at, buffer.bytes, &window));
    return window;
}

/* A sanitizer cannot see an order that passes through a peer. */
static void order_with_progress_thread(void)
{
    mp_progress_all(0, NULL);
}

TEST(windows, a_put_has_landed_when_it_is_complete, 1, 0)
{
    start_mp();
    for (size_t i = 0; i < 2 * COUNT_OF(kinds); i++) {
        const size_t bytes = i % 2 ? 200 * KIB : 5;
        buffer_t memory = buffer_filled(kinds[i / 2], 3 + bytes, 99);
        region_t out = region_filled(kinds[i % 3], bytes, rank);
        region_t back = region_filled(kinds[i % 3], bytes, 98);
        mp_window_t window = window_over(memory);
        mp_request_t request;
        CHECK_MP(mp_iput(PUT(out, 3, window), &request, 0));
        CHECK_MP(mp_wait(&request));
        barrier();
        order_with_progress_thread();
        CHECK_PATTERN(slice(memory, 0, 3), 99);
        CHECK_PATTERN(slice(memory, 3, bytes), LEFT);
        CHECK_MP(mp_iget(PUT(back, 3, window), &request));
        CHECK_MP(mp_wait(&request));
        CHECK_PATTERN(back.buffer, rank);
        CHECK_MP(mp_window_destroy(&window));
    }
    mp_finalize();
}

static void follow_puts_with_flag_and_send(uint32_t *flag)
{
    start_mp();
    buffer_t memory = buffer_filled(DEVICE, 2 * MIB, 99);
    region_t out = region_filled(DEVICE, MIB, rank);
    region_t message = region_filled(PAGEABLE, 8, 0);
    mp_window_t data = window_over(memory);
    mp_window_t flags = window_over((buffer_t){(char *)flag, sizeof *flag, PAGEABLE});
    mp_request_t requests[2];
    uint32_t one = 1;
    CHECK_MP(mp_iput(PUT(out, 0, data), requests, MP_PUT_NOWAIT));
    CHECK_MP(mp_iput(&one, 4, NULL, RIGHT, 0, &flags, requests, MP_PUT_INLINE | MP_PUT_NOWAIT));
    one = 0;
    CHECK_MP(mp_wait32(flag, 1, MP_WAIT_EQ));
    CHECK_PATTERN(slice(memory, 0, MIB), LEFT);

    CHECK_MP(mp_iput(PUT(out, MIB, data), requests, MP_PUT_NOWAIT));
    CHECK_MP(mp_isend(message.buffer.at, 0, RIGHT, &message.reg, &requests[0]));
    CHECK_MP(mp_irecv(WHOLE(message, LEFT), &requests[1]));
    CHECK_MP(mp_wait(&requests[1]));
    CHECK_PATTERN(slice(memory, MIB, MIB), LEFT);
    mp_finalize();
}

/* In a node, a flag in shared memory takes a shorter way than the put before it. */
TEST(windows, neither_a_send_nor_a_flag_overtakes_a_put, 1, 0)
{
    void *shared = NULL;
    _Alignas(uint64_t) uint32_t on_stack = 0;
    follow_puts_with_flag_and_send(&on_stack);
    CHECK_OK(weir_shared_allocate(sizeof on_stack, WEIR_NOW, &shared));
    follow_puts_with_flag_and_send(shared);
    CHECK_OK(weir_shared_free(shared));
}

static void *set_off_late(void *put)
{
    const mp_word64_t go = ((mp_send_desc_t *)put)->go;
    usleep(50 * 1000);
    __atomic_store_n(go.ptr, go.value, __ATOMIC_RELEASE);
    return NULL;
}

/* A thread stands in for a kernel. */
TEST(windows, a_window_outlasts_the_puts_that_were_posted, 1, 0)
{
    void *shared = NULL;
    uint32_t value = 7;
    mp_request_t request = NULL;
    mp_send_desc_t put;
    pthread_t kernel;
    start_mp();
    CHECK_OK(weir_shared_allocate(sizeof value, WEIR_NOW, &shared));
    mp_window_t window = window_over((buffer_t){shared, sizeof value, PAGEABLE});
    CHECK_MP(mp_put_prepare(&value, sizeof value, NULL, RIGHT, 0, &window, &request,
                            MP_PUT_INLINE | MP_PUT_NOWAIT));
    CHECK_MP(mp_describe_send(&put, &request));
    CHECK_EQUAL(pthread_create(&kernel, NULL, set_off_late, &put), 0);
    CHECK_MP(mp_window_destroy(&window));
    CHECK_EQUAL(__atomic_load_n((uint32_t *)shared, __ATOMIC_ACQUIRE), value);
    CHECK_EQUAL(pthread_join(kernel, NULL), 0);
    mp_finalize();
    CHECK_OK(weir_shared_free(shared));
}

static void put_on_held_stream(kind_t kind, kind_t window_kind)
{
    enum { PUTS = 4, BYTES = 10 * KIB };
    test_context("%s memory into %s", kind_names[kind], kind_names[window_kind]);
    stream_t stream = stream_create(DEVICE_STREAM);
    buffer_t memory = buffer_filled(window_kind, (size_t)PUTS * BYTES, 99);
    region_t out = region_filled(kind, BYTES, rank);
    region_t message = region_filled(kind, 8, 0);
    mp_window_t window = window_over(memory);
    mp_request_t requests[PUTS + 2];
    hold_t *hold = stream_hold(stream);
    for (size_t i = 1; i < PUTS; i++)
        CHECK_MP(mp_put_prepare(PUT(out, i * BYTES, window), &requests[i], 0));
    rig->increment(stream, out.buffer);
    CHECK_MP(mp_iput_on_stream(PUT(out, 0, window), &requests[0], 0, stream.cuda));
    CHECK_MP(mp_iput_post_on_stream(&requests[1], stream.cuda));
    CHECK_MP(mp_iput_post_all_on_stream(PUTS - 2, &requests[2], stream.cuda));
    CHECK_MP(mp_isend_on_stream(out.buffer.at, 8, RIGHT, &out.reg, &requests[PUTS], stream.cuda));
    CHECK_MP(mp_irecv(WHOLE(message, LEFT), &requests[PUTS + 1]));
    CHECK_MP(mp_wait_on_stream(&requests[PUTS + 1], stream.cuda));
    barrier();
    CHECK_PATTERN(memory, 99);
    order_with_progress_thread();
    barrier();
    hold_release(hold);
    rig->drain(stream);
    for (size_t i = 0; i < PUTS; i++)
        CHECK_INCREMENTED(slice(memory, i * BYTES, BYTES), LEFT, 1);
    CHECK_MP(mp_wait_all(PUTS + 2, requests));
    CHECK_MP(mp_window_destroy(&window));
}

TEST(windows, puts_enqueue_behind_a_held_stream, 1, NEEDS_GPU)
{
    start_mp();
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        put_on_held_stream(PINNED, kinds[i]);
        put_on_held_stream(DEVICE, kinds[i]);
    }
    mp_finalize();
}

/* The target's proxy is stopped, so only the origin's GPU can have brought the data and the flag.
 */
TEST(doorbell, a_streams_puts_land_without_the_proxy, 2, NEEDS_GPU)
{
    enum { BYTES = 100 * KIB };
    start_mp();
    stream_t stream = stream_create(DEVICE_STREAM);
    buffer_t memory = buffer_filled(DEVICE, BYTES + sizeof(uint32_t), 99);
    region_t out = region_filled(DEVICE, BYTES, rank);
    region_t back = region_filled(PAGEABLE, BYTES, 98);
    mp_window_t window = window_over(memory);
    mp_request_t requests[3];
    const uint32_t flag = 7;
    hold_t *hold = stream_hold(stream);
    CHECK_MP(mp_iput_on_stream(PUT(out, 0, window), &requests[0], 0, stream.cuda));
    CHECK_MP(mp_iput_on_stream((void *)&flag, sizeof flag, NULL, RIGHT, BYTES, &window,
                               &requests[1], MP_PUT_INLINE, stream.cuda));
    CHECK_MP(mp_iget(PUT(back, 0, window), &requests[2]));
    weir_progress_lock();
    barrier();
    hold_release(hold);
    for (uint32_t seen = 0; seen != flag; usleep(100))
        rig->copy(&seen, memory.at + BYTES, sizeof seen, false);
    barrier();
    weir_progress_unlock();
    CHECK_PATTERN(slice(memory, 0, BYTES), LEFT);
    CHECK_MP(mp_wait_all(COUNT_OF(requests), requests));
    CHECK_PATTERN(back.buffer, rank);
    CHECK_MP(mp_window_destroy(&window));
    mp_finalize();
}

/* Words ---------------------------------------------------------------------------------------- */

static void store(uint32_t *word, uint32_t value)
{
    __atomic_store_n(word, value, __ATOMIC_RELEASE);
}

/* The stream sets one flag before the wait and one after it. */
static void check_condition(kind_t kind, int condition, uint32_t value, uint32_t fails,
                            uint32_t passes)
{
    test_context("condition %d on %s memory", condition, kind_names[kind]);
    stream_t stream = stream_create(DEVICE_STREAM);
    uint32_t *word = word_create(kind);
    uint32_t *progress = word_create(PINNED);
    mp_desc_queue_t queue = NULL;
    store(word, fails);
    CHECK_MP(mp_desc_queue_alloc(&queue));
    CHECK_MP(mp_desc_queue_add_write_value32(&queue, progress, 1));
    CHECK_MP(mp_desc_queue_post_on_stream(stream.cuda, &queue, 0));
    if (kind == PINNED)
        CHECK_MP(mp_desc_queue_add_wait_value32(&queue, word, value, condition));
    else
        CHECK_MP(condition == MP_WAIT_GEQ ? mp_wait_dword_geq_on_stream(word, value, stream.cuda)
                 : condition == MP_WAIT_EQ
                     ? mp_wait_dword_eq_on_stream(word, value, stream.cuda)
                     : mp_wait32_on_stream(word, value, condition, stream.cuda));
    CHECK_MP(mp_desc_queue_add_write_value32(&queue, progress, 2));
    CHECK_MP(mp_desc_queue_post_on_stream(stream.cuda, &queue, 0));
    CHECK_MP(mp_wait32(progress, 1, MP_WAIT_GEQ));
    usleep(5000);
    CHECK_EQUAL(__atomic_load_n(progress, __ATOMIC_ACQUIRE), 1);
    store(word, passes);
    CHECK_MP(mp_wait32(progress, 2, MP_WAIT_AND));
    rig->drain(stream);
    CHECK_MP(mp_desc_queue_free(&queue));
}

TEST(windows, each_condition_does_what_its_name_says, 1, NEEDS_GPU)
{
    start_mp();
    for (kind_t kind = PAGEABLE; kind <= PINNED; kind++) {
        check_condition(kind, MP_WAIT_GEQ, 2, UINT32_MAX, 3);
        check_condition(kind, MP_WAIT_EQ, 5, 6, 5);
        check_condition(kind, MP_WAIT_AND, 3, 12, 2);
    }
    mp_finalize();
}

TEST(windows, a_queue_awaits_a_receive_and_a_word_that_a_peer_puts, 1, NEEDS_GPU)
{
    start_mp();
    stream_t stream = stream_create(DEVICE_STREAM);
    uint32_t *word = word_create(DEVICE);
    uint32_t value = 7;
    mp_window_t window = window_over((buffer_t){(char *)word, sizeof *word, DEVICE});
    region_t out = region_filled(DEVICE, KIB, rank);
    region_t in = region_filled(DEVICE, KIB, 99);
    mp_request_t requests[3];
    mp_desc_queue_t queue = NULL;
    CHECK_MP(mp_desc_queue_alloc(&queue));
    CHECK_MP(mp_irecv(WHOLE(in, LEFT), &requests[0]));
    CHECK_MP(mp_put_prepare(&value, 4, NULL, RIGHT, 0, &window, &requests[1], MP_PUT_INLINE));
    CHECK_MP(mp_send_prepare(WHOLE(out, RIGHT), &requests[2]));
    CHECK_MP(mp_desc_queue_add_send(&queue, &requests[1]));
    CHECK_MP(mp_desc_queue_add_wait_value32(&queue, word, 7, MP_WAIT_EQ));
    CHECK_MP(mp_desc_queue_add_send(&queue, &requests[2]));
    CHECK_MP(mp_desc_queue_add_wait_recv(&queue, &requests[0]));
    CHECK_MP(mp_desc_queue_post_on_stream(stream.cuda, &queue, 0));
    rig->increment(stream, in.buffer);
    rig->drain(stream);
    CHECK_INCREMENTED(in.buffer, LEFT, 1);
    CHECK_MP(mp_wait_all(3, requests));
    CHECK_MP(mp_desc_queue_free(&queue));
    mp_finalize();
}
