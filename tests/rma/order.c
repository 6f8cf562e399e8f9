/* Between nodes, accesses to a peer take effect in the order of their calls, on any streams. */
#include "harness/rig.h"

#include <stdlib.h>
#include <string.h>

enum { BYTES = 80 << 10, ACCESSES = 200, MOST_GETS = 8, MOST_RANKS = 4 };
enum { CUDA_STREAMS = 2, STREAMS = 4 };

/* Each origin has a part of each window. */
typedef struct {
    uint64_t word;
    char data[BYTES];
} part_t;

static part_t models[MOST_RANKS];
static part_t expected[MOST_GETS];
static char source[BYTES];
static unsigned seed;

static size_t below(size_t bound)
{
    return (size_t)rand_r(&seed) % bound;
}

static void put_at_random(weir_window_t *window, buffer_t local, int peer, stream_t stream)
{
    static const size_t sizes[] = {0, 1, 33, 4033, 8 << 10, 64 << 10, 64 << 10, (64 << 10) + 1};
    const size_t part = (size_t)rank * sizeof(part_t);
    const size_t bytes = sizes[below(COUNT_OF(sizes))];
    const size_t from = below(BYTES - bytes);
    const size_t to = below(BYTES - bytes);
    const size_t offset = part + offsetof(part_t, data) + to;
    memcpy(models[peer].data + to, source + from, bytes);
    if (below(2))
        CHECK_OK(weir_put(local.at + from, bytes, peer, offset, window, stream.weir));
    else
        CHECK_OK(weir_put_signal(local.at + from, bytes, peer, offset, part, ++models[peer].word,
                                 window, stream.weir));
}

static void access_at_random(kind_t kind, const stream_t *streams, const buffer_t *locals)
{
    const buffer_t memory = buffer_create(kind, (size_t)ranks * sizeof(part_t));
    const buffer_t fetched = buffer_create(DEVICE, sizeof expected);
    const size_t part = (size_t)rank * sizeof(part_t);
    weir_window_t *window = NULL;
    memset(models, 0, sizeof models);
    buffer_write(memory, models);
    CHECK_OK(weir_window_create(memory.at, memory.bytes, world, &window));
    for (size_t i = 1, gets = 0, stream = 0; i <= ACCESSES; i++) {
        const int peer = (rank + 1 + (int)below((size_t)ranks - 1)) % ranks;
        if (!below(12))
            stream = below(STREAMS);
        const bool is_on_host = below(8) ? stream >= CUDA_STREAMS : below(2);
        put_at_random(window, locals[is_on_host], peer, streams[stream]);
        if (i % (ACCESSES / MOST_GETS))
            continue;
        CHECK_OK(weir_get(fetched.at + gets * sizeof(part_t), sizeof(part_t), peer, part, window,
                          streams[below(CUDA_STREAMS)].weir));
        expected[gets++] = models[peer];
    }
    CHECK_OK(weir_window_destroy(window));
    CHECK_BYTES(fetched, expected);
    static part_t others[MOST_RANKS];
    MPI_Alltoall(models, sizeof *models, MPI_BYTE, others, sizeof *models, MPI_BYTE,
                 MPI_COMM_WORLD);
    CHECK_BYTES(memory, others);
}

TEST(window_order, random_puts_signals_and_gets_match_a_model, 2, NEEDS_GPU)
{
    const stream_t streams[STREAMS] = {stream_create(DEVICE_STREAM), stream_create(DEVICE_STREAM),
                                       stream_create(HOST_STREAM), stream_create(NOW)};
    const buffer_t locals[] = {buffer_filled(DEVICE, BYTES, rank),
                               buffer_filled(PINNED, BYTES, rank)};
    CHECK(ranks <= MOST_RANKS);
    cpu_fill((buffer_t){source, BYTES, PAGEABLE}, rank);
    const char *net_seed = getenv("TEST_NET");
    seed = (unsigned)rank + (net_seed ? MOST_RANKS * (unsigned)strtoul(net_seed, NULL, 10) : 0);
    access_at_random(DEVICE, streams, locals);
    access_at_random(PINNED, streams, locals);
}
