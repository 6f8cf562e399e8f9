/* Messages between every kind of memory, at any place in it and of any size. */
#include "harness/gauges.h"
#include "harness/rig.h"

enum { BACKGROUND = 999, GUARD = 32 };

/* From rank 0 to the last rank, which may be in another node. `in` has guards on both sides. */
static void pass_and_check(buffer_t out, buffer_t in, stream_t stream, uint64_t seed)
{
    buffer_t before = slice(in, 0, GUARD);
    buffer_t inside = slice(in, GUARD, out.bytes);
    buffer_t after = slice(in, GUARD + out.bytes, GUARD);
    if (rank == 0) {
        buffer_fill(out, seed);
        CHECK_OK(weir_send(out.at, out.bytes, ranks - 1, 0, world, stream.weir));
        CHECK_OK(weir_stream_sync(stream.weir));
    } else if (rank == ranks - 1) {
        buffer_fill(before, BACKGROUND);
        buffer_fill(after, BACKGROUND);
        CHECK_OK(weir_recv(inside.at, inside.bytes, 0, 0, world, stream.weir, NULL));
        CHECK_OK(weir_stream_sync(stream.weir));
        CHECK_PATTERN(inside, seed);
        CHECK_PATTERN(before, BACKGROUND);
        CHECK_PATTERN(after, BACKGROUND);
    }
}

static void pass_in_every_pair_of_modes(buffer_t out, buffer_t in, const stream_t *streams)
{
    static const size_t sizes[] = {7, 5000, 300 * KIB + 3};
    static uint64_t seed;
    FOR_EACH_MODE (sending) {
        FOR_EACH_MODE (receiving) {
            for (size_t i = 0; i < COUNT_OF(sizes); i++) {
                test_context("%zu bytes from %s, %s, to %s, %s", sizes[i], kind_names[out.kind],
                             mode_names[sending], kind_names[in.kind], mode_names[receiving]);
                pass_and_check(slice(out, 0, sizes[i]), in,
                               streams[rank == 0 ? sending : receiving], ++seed);
            }
        }
    }
}

TEST(memory, every_kind_reaches_every_kind, 2, 0)
{
    buffer_t buffers[KINDS];
    stream_t streams[MODES] = {0};
    FOR_EACH_MODE (mode)
        streams[mode] = stream_create(mode);
    for (int kind = 0; kind < rig->kinds; kind++)
        buffers[kind] = buffer_create((kind_t)kind, MIB);
    for (int from = 0; from < rig->kinds; from++)
        for (int to = 0; to < rig->kinds; to++)
            pass_in_every_pair_of_modes(buffers[from], buffers[to], streams);
}

TEST(memory, slices_may_lie_at_any_offset, 2, 0)
{
    static const size_t sizes[] = {3, 127, 4099, 40 * KIB + 7};
    stream_t stream = stream_create(DEVICE_STREAM);
    buffer_t whole = buffer_create(DEVICE, MIB);
    for (size_t offset = 0; offset < 17; offset++) {
        for (size_t i = 0; i < COUNT_OF(sizes); i++) {
            test_context("%zu bytes at offset %zu", sizes[i], offset);
            pass_and_check(slice(whole, 1000 + offset, sizes[i]), slice(whole, 6 * offset, MIB / 2),
                           stream, offset * COUNT_OF(sizes) + i);
        }
    }
}

TEST(memory, a_message_may_be_many_rings_long, 2, 0)
{
    static const kind_t kinds[] = {PAGEABLE, DEVICE, POOL};
    const size_t bytes = 20 * MIB + 5;
    for (size_t i = 0; i < COUNT_OF(kinds) && (int)kinds[i] < rig->kinds; i++) {
        buffer_t buffer = buffer_create(kinds[i], bytes + 2 * (size_t)GUARD);
        FOR_EACH_MODE (mode) {
            test_context("%s, %s", kind_names[buffer.kind], mode_names[mode]);
            pass_and_check(slice(buffer, 0, bytes), buffer, stream_create(mode), i * MODES + mode);
        }
    }
}

TEST(memory, a_blocking_send_of_host_memory_takes_the_ring, 2, NEEDS_ONE_NODE)
{
    const buffer_t data = buffer_filled(PAGEABLE, 9 * KIB, rank);
    const uint64_t before = read_counters().received[WEIR_PATH_HOST_RING];
    if (rank == 0)
        CHECK_OK(weir_send(data.at, data.bytes, 1, 0, world, WEIR_NOW));
    if (rank != 1)
        return;
    CHECK_OK(weir_recv(data.at, data.bytes, 0, 0, world, WEIR_NOW, NULL));
    CHECK_EQUAL(read_counters().received[WEIR_PATH_HOST_RING], before + 1);
    CHECK_PATTERN(data, 0);
}
