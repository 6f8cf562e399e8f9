/* Atomic adds from kernels. */
#include "kernels/launch.h"

struct counters {
    uint64_t sum, arrivals, overwritten;
    uint64_t gifts[16];
};

enum { ADDS = 3, ADDING_BLOCKS = 2 };
constexpr uint64_t AMOUNT = -((uint64_t)3 << 31);

static weir_window_t *open_counters(counters *own, kind_t kind, stream_t stream,
                                    weir_device_window_t *device)
{
    const counters zeros = {};
    weir_window_t *window = nullptr;
    CHECK(ranks <= (int)COUNT_OF(zeros.gifts));
    buffer_write({(char *)own, sizeof *own, kind}, &zeros);
    CHECK_OK(weir_window_create(own, sizeof *own, world, &window));
    CHECK_OK(weir_window_for_device(window, stream.weir, device));
    return window;
}

/* Four threads of each block add by themselves, and then the block does. */
static __global__ void add_to_all(weir_device_window_t window)
{
    for (int i = 0; i < ADDS * window.size; i++) {
        const weir_device_peer_t peer = weir_device_peer(window, i % window.size);
        if (weir_block().index < 4)
            weir_device_atomic_add(weir_thread(), peer, offsetof(counters, sum), AMOUNT);
        weir_device_atomic_add(weir_block(), peer, offsetof(counters, sum), AMOUNT);
    }
    weir_device_atomic_add(weir_block(), weir_device_peer(window, WEIR_PROC_NULL), 0, 1);
}

/* The signal must follow the add before it, and the last add must follow the put. */
static __global__ void arrive_at_all(weir_device_window_t window, const counters *own,
                                     uint64_t *seen)
{
    const weir_crew_t crew = weir_block();
    const int own_rank = window.own.rank;
    const uint64_t gift = own_rank + 1;
    const weir_device_peer_t next = weir_device_peer(window, (own_rank + 1) % window.size);
    weir_device_atomic_add(crew, next, offsetof(counters, overwritten), 100);
    weir_device_signal(crew, next, offsetof(counters, overwritten), 7);
    for (int i = 0; i < window.size; i++) {
        const weir_device_peer_t peer = weir_device_peer(window, i);
        weir_device_put(crew, &gift, sizeof gift, peer,
                        offsetof(counters, gifts) + own_rank * sizeof gift);
        weir_device_atomic_add(crew, peer, offsetof(counters, arrivals), 1);
    }
    if (!weir_device_wait(crew, window, offsetof(counters, arrivals), WEIR_EQ, window.size) ||
        crew.index != crew.size - 1)
        return;
    seen[0] = own->sum;
    for (int i = 0; i < window.size; i++)
        seen[1] += own->gifts[i];
}

static void add_and_arrive(counters *own, kind_t kind, stream_t stream)
{
    weir_device_window_t device;
    weir_window_t *window = open_counters(own, kind, stream, &device);
    uint64_t *seen = on_gpu(std::vector<uint64_t>(2));
    for (int peer = 0; peer < ranks; peer++)
        CHECK_OK(weir_atomic_add(AMOUNT, peer, offsetof(counters, sum), window, stream.weir));
    run_kernel(add_to_all, ADDING_BLOCKS, BY_BLOCK, stream, device);
    run_kernel(arrive_at_all, 1, rank % 2 ? BY_THREAD : BY_BLOCK, stream, device, own, seen);
    CHECK_EQUAL(from_gpu(&seen[0]), AMOUNT * ranks * (1 + ADDS * ADDING_BLOCKS * 5));
    CHECK_EQUAL(from_gpu(&seen[1]), ranks * (ranks + 1) / 2);
    CHECK_OK(weir_window_destroy(window));
    const uint64_t signalled = 7;
    CHECK_BYTES((buffer_t{(char *)&own->overwritten, sizeof signalled, kind}), &signalled);
}

TEST(adds, those_of_kernels_and_streams_lose_nothing_and_keep_their_order, 1, NEEDS_GPU)
{
    const stream_t stream = stream_create(DEVICE_STREAM);
    for (const kind_t kind : {DEVICE, POOL, PINNED, MANAGED}) {
        test_context("%s memory", kind_names[kind]);
        add_and_arrive((counters *)buffer_create(kind, sizeof(counters)).at, kind, stream);
    }
    void *shared = nullptr;
    test_context("shared memory");
    CHECK_OK(weir_shared_allocate(sizeof(counters), stream.weir, &shared));
    add_and_arrive((counters *)shared, PAGEABLE, stream);
    CHECK_OK(weir_shared_free(shared));
}

static __global__ void add_askew(weir_device_window_t window, bool *has_added)
{
    *has_added = weir_device_atomic_add(weir_thread(), weir_device_peer(window, 0), 4, 1);
}

TEST(adds, one_to_no_word_is_refused, 1, NEEDS_GPU)
{
    const stream_t stream = stream_create(DEVICE_STREAM);
    weir_device_window_t device;
    weir_window_t *window =
        open_counters(on_gpu(std::vector<counters>(1)), DEVICE, stream, &device);
    bool *has_added = (bool *)on_gpu(std::vector<char>{1});
    run_kernel(add_askew, 1, BY_THREAD, stream, device, has_added);
    CHECK(!from_gpu(has_added));
    CHECK_FAILS(weir_comm_error(world), WEIR_ERR_ARGUMENT, "8 bytes at offset 4 of rank 0");
    CHECK_OK(weir_window_destroy(window));
}
