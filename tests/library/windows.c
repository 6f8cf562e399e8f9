/* Windows, over every kind of memory. A window's first 64 bytes are words, and data follows. */
#include "harness/rig.h"

#include <string.h>

enum { WORDS_BYTES = 64 };

typedef struct {
    weir_window_t *weir;
    buffer_t memory, data;
} window_t;

static window_t window_over(buffer_t memory)
{
    window_t window = {NULL, memory, slice(memory, WORDS_BYTES, memory.bytes - WORDS_BYTES)};
    buffer_write(slice(memory, 0, WORDS_BYTES), (char[WORDS_BYTES]){0});
    CHECK_OK(weir_window_create(memory.at, memory.bytes, world, &window.weir));
    return window;
}

/* Puts to the right and gets it back. The signal is the only thing that orders the ranks. */
static void put_and_get(const window_t *window, buffer_t local, stream_t stream, uint64_t round)
{
    buffer_fill(local, 100 * round + rank);
    CHECK_OK(weir_put_signal(local.at, local.bytes, RIGHT, WORDS_BYTES + 1, 8, round, window->weir,
                             stream.weir));
    CHECK_OK(weir_wait_value(8, WEIR_EQ, round, window->weir, stream.weir));
    CHECK_OK(weir_stream_sync(stream.weir));
    CHECK_PATTERN(slice(window->data, 1, local.bytes), 100 * round + LEFT);
    buffer_fill(local, 0);
    CHECK_OK(weir_get(local.at, local.bytes, RIGHT, WORDS_BYTES + 1, window->weir, stream.weir));
    CHECK_OK(weir_stream_sync(stream.weir));
    CHECK_PATTERN(local, 100 * round + rank);
    barrier();
}

static void try_every_origin(buffer_t memory, const char *name)
{
    const kind_t kinds[] = {PAGEABLE, PINNED, DEVICE};
    window_t window = window_over(memory);
    uint64_t round = 0;
    FOR_EACH_MODE (mode) {
        stream_t stream = stream_create(mode);
        for (size_t i = 0; i < COUNT_OF(kinds) && (int)kinds[i] < rig->kinds; i++) {
            test_context("%s to %s, %s", kind_names[kinds[i]], name, mode_names[mode]);
            buffer_t local = buffer_create(kinds[i], window.data.bytes - 1);
            put_and_get(&window, slice(local, 0, 13), stream, ++round);
            put_and_get(&window, local, stream, ++round);
        }
    }
    CHECK_OK(weir_window_destroy(window.weir));
}

TEST(windows, a_window_lies_over_any_memory, 1, 0)
{
    for (kind_t kind = PAGEABLE; (int)kind < rig->kinds; kind++)
        try_every_origin(slice(buffer_create(kind, 301 * KIB), KIB, 300 * KIB), kind_names[kind]);
}

TEST(windows, shared_memory_serves_cpu_and_gpu, 1, 0)
{
    void *memory = NULL;
    CHECK_OK(weir_shared_allocate(100 * KIB, stream_create(DEVICE_STREAM).weir, &memory));
    try_every_origin((buffer_t){memory, 100 * KIB, PAGEABLE}, "shared");
    CHECK_FAILS(weir_shared_free((char *)memory + 8), WEIR_ERR_ARGUMENT, "did not come from");
    CHECK_OK(weir_shared_free(memory));
}

/* The put needs its target's GPU, where the receive's kernel already waits. The get ends only after
 * the put has landed, and holds the send back until then. */
TEST(windows, a_put_lands_while_its_target_waits_for_a_message, 2, NEEDS_GPU)
{
    stream_t stream = stream_create(DEVICE_STREAM);
    window_t window = window_over(buffer_create(POOL, 300 * KIB));
    buffer_t local = buffer_filled(DEVICE, window.data.bytes, 1);
    buffer_t message = buffer_filled(DEVICE, 8, 2 + rank);
    if (rank == 1)
        CHECK_OK(weir_recv(message.at, message.bytes, 0, 0, world, stream.weir, NULL));
    barrier();
    if (rank == 0) {
        CHECK_OK(weir_put(local.at, local.bytes, 1, WORDS_BYTES, window.weir, stream.weir));
        CHECK_OK(weir_get(local.at, local.bytes, 1, WORDS_BYTES, window.weir, stream.weir));
        CHECK_OK(weir_send(message.at, message.bytes, 1, 0, world, stream.weir));
    }
    CHECK_OK(weir_stream_sync(stream.weir));
    if (rank == 1) {
        CHECK_PATTERN(message, 2);
        CHECK_PATTERN(window.data, 1);
    }
    CHECK_OK(weir_window_destroy(window.weir));
}

static weir_access_t word(weir_access_kind_t kind, int peer, size_t offset, size_t bytes,
                          weir_compare_t compare, uint64_t value)
{
    return (weir_access_t){
        sizeof(weir_access_t), kind, peer, offset, bytes, NULL, value, compare, 0};
}

/* The word first has a value that must not satisfy the wait, and the data comes with the second. */
static void await_comparison(size_t bytes, weir_compare_t compare, uint64_t value, uint64_t before,
                             uint64_t after)
{
    test_context("%zu bytes, comparison %d", bytes, compare);
    stream_t stream = stream_create(DEVICE_STREAM);
    window_t window = window_over(buffer_create(DEVICE, KIB));
    buffer_t local = buffer_filled(DEVICE, 100, rank);
    weir_access_t accesses[] = {
        word(WEIR_SIGNAL, rank, 8, bytes, 0, before),
        word(WEIR_WAIT, 0, 8, bytes, compare, value),
        {sizeof(weir_access_t), WEIR_GET, rank, WORDS_BYTES, local.bytes, local.at, 0, 0, 0},
        {sizeof(weir_access_t), WEIR_PUT, ranks - 1, WORDS_BYTES, local.bytes, local.at, 0, 0, 0},
        word(WEIR_SIGNAL, ranks - 1, 8, bytes, 0, after)};
    CHECK_OK(weir_window_batch(1, accesses, window.weir, WEIR_NOW));
    if (rank == ranks - 1)
        CHECK_OK(weir_window_batch(2, accesses + 1, window.weir, stream.weir));
    barrier();
    if (rank == 0)
        CHECK_OK(weir_window_batch(2, accesses + 3, window.weir, stream.weir));
    rig->drain(stream);
    CHECK_PATTERN(local, rank == ranks - 1 ? 0 : rank);
    CHECK_OK(weir_window_destroy(window.weir));
}

TEST(windows, each_comparison_does_what_its_name_says, 2, 0)
{
    for (size_t bytes = 4; bytes <= 8; bytes += 4) {
        await_comparison(bytes, WEIR_GEQ, 2, UINT64_MAX - 3, 5);
        await_comparison(bytes, WEIR_EQ, 7, 8, 7);
        await_comparison(bytes, WEIR_AND, 4, 11, 6);
        await_comparison(bytes, WEIR_NOR, UINT64_MAX - 2, 2, 1);
    }
}

/* Each round waits for the left rank's data, and for the right rank to have room. */
TEST(windows, a_batch_keeps_its_order, 1, 0)
{
    enum { ROUNDS = 30 };
    stream_t stream = stream_create(DEVICE_STREAM);
    window_t window = window_over(buffer_create(DEVICE, 100 * KIB + WORDS_BYTES));
    buffer_t local = buffer_filled(DEVICE, 100 * KIB, rank);
    for (uint64_t round = 1; round <= ROUNDS; round++) {
        const weir_access_t accesses[] = {
            word(WEIR_WAIT, 0, 0, 8, WEIR_GEQ, round - 1),
            {sizeof(weir_access_t), WEIR_PUT, RIGHT, WORDS_BYTES, local.bytes, local.at, 0, 0, 0},
            word(WEIR_SIGNAL, RIGHT, 8, 8, 0, round),
            word(WEIR_WAIT, 0, 8, 8, WEIR_GEQ, round),
            {sizeof(weir_access_t), WEIR_GET, rank, WORDS_BYTES, local.bytes, local.at, 0, 0, 0},
            word(WEIR_SIGNAL, LEFT, 0, 8, 0, round)};
        rig->increment(stream, local);
        CHECK_OK(weir_window_batch(COUNT_OF(accesses), accesses, window.weir, stream.weir));
    }
    rig->drain(stream);
    CHECK_INCREMENTED(local, (rank + ROUNDS * (ranks - 1)) % ranks, ROUNDS);
    CHECK_OK(weir_window_destroy(window.weir));
}

/* All ranks add to each rank's second word, and then count themselves in its first. The signal
 * after that may take another way than the adds. */
static void add_from_all(buffer_t memory, stream_t stream)
{
    enum { ADDS = 6, COUNT = 0, SUM = 8, FLAG = 16 };
    const uint64_t amount = -((uint64_t)3 << 31);
    const window_t window = window_over(memory);
    const buffer_t local = buffer_filled(stream.weir == WEIR_NOW ? PAGEABLE : DEVICE, 8, 1);
    for (int i = 0; i < ADDS * ranks; i++)
        CHECK_OK(weir_atomic_add(amount, i % ranks, SUM, window.weir, stream.weir));
    for (int peer = 0; peer < ranks; peer++) {
        const weir_access_t accesses[] = {{sizeof *accesses, WEIR_PUT, peer,
                                           WORDS_BYTES + 8 * (size_t)rank, 8, local.at, 0, 0, 0},
                                          word(WEIR_ADD, peer, COUNT, 8, 0, 1)};
        CHECK_OK(weir_window_batch(COUNT_OF(accesses), accesses, window.weir, stream.weir));
    }
    const weir_access_t last[] = {word(WEIR_ADD, RIGHT, FLAG, 8, 0, 100),
                                  word(WEIR_SIGNAL, RIGHT, FLAG, 8, 0, 7),
                                  word(WEIR_WAIT, 0, COUNT, 8, WEIR_EQ, (uint64_t)ranks)};
    CHECK_OK(weir_window_batch(COUNT_OF(last), last, window.weir, stream.weir));
    CHECK_OK(weir_stream_sync(stream.weir));
    CHECK_BYTES(slice(memory, SUM, 8), &(uint64_t){amount * ADDS * (uint64_t)ranks});
    for (int peer = 0; peer < ranks; peer++)
        CHECK_PATTERN(slice(window.data, 8 * (size_t)peer, 8), 1);
    CHECK_OK(weir_window_destroy(window.weir));
    CHECK_BYTES(slice(memory, FLAG, 8), &(uint64_t){7});
}

/* Neighbours use different kinds of stream. */
TEST(windows, adds_lose_nothing_and_keep_their_order, 1, 0)
{
    void *shared = NULL;
    CHECK_OK(weir_shared_allocate(KIB, stream_create(DEVICE_STREAM).weir, &shared));
    FOR_EACH_MODE (mode) {
        const stream_t stream = stream_create((mode + rank) % rig->modes);
        for (kind_t kind = PAGEABLE; (int)kind <= rig->kinds; kind++) {
            const bool is_shared = (int)kind == rig->kinds;
            test_context("%s memory, %s", is_shared ? "shared" : kind_names[kind],
                         mode_names[mode]);
            add_from_all(is_shared ? (buffer_t){shared, KIB, PAGEABLE} : buffer_create(kind, KIB),
                         stream);
        }
    }
    CHECK_OK(weir_shared_free(shared));
}

TEST(windows, destroying_completes_every_put, 1, 0)
{
    window_t window = window_over(buffer_create(POOL, KIB + WORDS_BYTES));
    buffer_t local = buffer_filled(PAGEABLE, KIB, rank);
    for (size_t i = 0; i < KIB; i += 16)
        CHECK_OK(weir_put(local.at + i, 16, RIGHT, WORDS_BYTES + i, window.weir, WEIR_NOW));
    CHECK_OK(weir_window_destroy(window.weir));
    CHECK_PATTERN(window.data, LEFT);
}

TEST(windows, an_access_outside_the_window_is_refused, 1, 0)
{
    window_t window = window_over(buffer_filled(DEVICE, KIB, 1));
    buffer_t local = buffer_filled(DEVICE, 2 * KIB, 2);
    buffer_fill(window.data, 3);
    barrier();
    CHECK_FAILS(weir_put(local.at, KIB, RIGHT, 1, window.weir, WEIR_NOW), WEIR_ERR_ARGUMENT,
                "1024 bytes at offset 1 lie outside");
    CHECK_FAILS(weir_get(local.at, 2, RIGHT, SIZE_MAX, window.weir, WEIR_NOW), WEIR_ERR_ARGUMENT,
                "outside");
    CHECK_FAILS(weir_put_signal(local.at, 8, RIGHT, WORDS_BYTES, KIB, 1, window.weir, WEIR_NOW),
                WEIR_ERR_ARGUMENT, "offset 1024");
    CHECK_FAILS(weir_wait_value(4, WEIR_EQ, 0, window.weir, WEIR_NOW), WEIR_ERR_ARGUMENT,
                "multiple of 8");
    CHECK_FAILS(weir_atomic_add(1, RIGHT, KIB, window.weir, WEIR_NOW), WEIR_ERR_ARGUMENT,
                "outside");
    const weir_access_t short_add = word(WEIR_ADD, RIGHT, WORDS_BYTES, 4, 0, 1);
    CHECK_FAILS(weir_window_batch(1, &short_add, window.weir, WEIR_NOW), WEIR_ERR_ARGUMENT,
                "an add has 8");
    CHECK_FAILS(weir_put(local.at, 1, ranks, 0, window.weir, WEIR_NOW), WEIR_ERR_ARGUMENT, "peer");
    CHECK_OK(weir_put(local.at, 2 * KIB, WEIR_PROC_NULL, 0, window.weir, WEIR_NOW));
    CHECK_OK(weir_window_destroy(window.weir));
    CHECK_PATTERN(window.data, 3);
    CHECK_FAILS(weir_window_create(rank ? local.at : NULL, 8, world, &window.weir),
                WEIR_ERR_ARGUMENT, "base is NULL");
}

TEST(windows, only_accesses_that_need_no_cpu_are_captured, 1, NEEDS_GPU)
{
    stream_t stream = stream_create(DEVICE_STREAM);
    window_t window = window_over(buffer_create(DEVICE, KIB + WORDS_BYTES));
    buffer_t local = buffer_filled(DEVICE, KIB, rank);
    char pageable[8] = {0};
    rig->begin_capture(stream);
    rig->increment(stream, local);
    CHECK_OK(weir_put(local.at, KIB, rank, WORDS_BYTES, window.weir, stream.weir));
    CHECK_OK(weir_atomic_add(5, rank, 8, window.weir, stream.weir));
    CHECK_FAILS(weir_put(pageable, 8, RIGHT, 0, window.weir, stream.weir), WEIR_ERR_UNSUPPORTED,
                "use a plan");
    void *graph = rig->end_capture(stream);
    for (int replay = 0; replay < 3; replay++)
        rig->replay(graph, stream);
    rig->drain(stream);
    CHECK_INCREMENTED(window.data, rank, 3);
    CHECK_BYTES(slice(window.memory, 8, 8), &(uint64_t){15});
    rig->destroy_graph(graph);
    CHECK_OK(weir_window_destroy(window.weir));
}

TEST(windows, an_abort_releases_a_wait_on_a_value, 1, 0)
{
    stream_t stream = stream_create(DEVICE_STREAM);
    window_t window = window_over(buffer_create(rank % 2 ? PAGEABLE : DEVICE, KIB));
    CHECK_OK(weir_wait_value(0, WEIR_EQ, 1, window.weir, stream.weir));
    CHECK_OK(weir_put(NULL, 0, rank, 0, window.weir, stream_create(DEVICE_STREAM).weir));
    barrier();
    if (rank == 0)
        CHECK_OK(weir_comm_abort(world));
    CHECK_FAILS(weir_stream_sync(stream.weir), WEIR_ERR_ABORTED, "rank 0 aborted");
    CHECK_OK(weir_window_destroy(window.weir));
}
