/*
 * Times a put of 8 bytes and its signal between two ranks' kernels, as half a round trip: with
 * UCX's own calls, and with Weir's on the same connection. It is a measurement, and no test runs
 * it.
 */
#include "kernels/launch.h"

#include <weir/doorbell.cuh>

enum { ROUNDS = 20000, REPEATS = 5, FLAG = 0, INBOX = 128, OUTBOX = 256, WINDOW_BYTES = 384 };

enum caller { UCX, WEIR_IN_PLACE, WEIR_STAGED };

template <caller who>
static __device__ void send(const weir_doorbell_peer_t &peer, const uint64_t *word, uint64_t round)
{
    const weir_doorbell_t &doorbell = peer.doorbell;
    if (who != UCX) {
        weir_device_put_signal(weir_thread(), word, sizeof *word, peer, INBOX, FLAG, round);
        return;
    }
    ucp_device_put((ucp_device_local_mem_list_h)doorbell.sources, WEIR_SOURCE_EXPOSED, OUTBOX,
                   weir_post_targets(&doorbell), doorbell.target, INBOX, sizeof *word, 0, 0,
                   nullptr);
    ucp_device_counter_inc(1, weir_post_targets(&doorbell), doorbell.target, FLAG, 0,
                           UCP_DEVICE_FLAG_NODELAY, nullptr);
}

template <caller who>
static __global__ void ping_pong(weir_doorbell_window_t window, bool shares_gpu, uint64_t first,
                                 double *microseconds)
{
    const int own = window.plain.own.rank;
    const char *base = (const char *)window.plain.own.address;
    weir_doorbell_peer_t peer = weir_device_peer(window, !own);
    peer.doorbell.same_gpu &= shares_gpu;
    uint64_t began = 0;
    for (uint64_t round = first; round < first + ROUNDS + 1; round++) {
        const uint64_t *word = who == WEIR_STAGED ? &round : (const uint64_t *)(base + OUTBOX);
        if (own == 0)
            send<who>(peer, word, round);
        if (who != UCX)
            weir_device_wait(weir_thread(), window, FLAG, WEIR_GEQ, round);
        while (who == UCX && ucp_device_counter_read(base + FLAG) < round)
            continue;
        if (own == 1)
            send<who>(peer, word, round);
        began = began ? began : weir_wall_clock();
    }
    *microseconds = (double)(weir_wall_clock() - began) / ROUNDS / 2000;
}

TEST(latency, of_a_put_and_its_signal, 2, NEEDS_CUDA)
{
    const struct {
        const char *name;
        decltype(&ping_pong<UCX>) kernel;
        bool shares_gpu;
    } rows[] = {{"UCX", ping_pong<UCX>, true},
                {"Weir, from the window", ping_pong<WEIR_IN_PLACE>, true},
                {"Weir, from the stack", ping_pong<WEIR_STAGED>, true},
                {"Weir, from the window, fenced for another GPU", ping_pong<WEIR_IN_PLACE>, false},
                {"Weir, from the stack, fenced for another GPU", ping_pong<WEIR_STAGED>, false}};
    const stream_t stream = stream_create(DEVICE_STREAM);
    double *microseconds = on_gpu(std::vector<double>(1));
    weir_window_t *window = nullptr;
    weir_doorbell_window_t device;
    CHECK_OK(
        weir_window_create(on_gpu(std::vector<char>(WINDOW_BYTES)), WINDOW_BYTES, world, &window));
    CHECK_OK(weir_window_for_device(window, stream.weir, &device));
    CHECK(ranks == 2 && device.doorbells);
    uint64_t first = 1;
    for (const auto &row : rows) {
        std::vector<double> times;
        for (; times.size() < REPEATS; first += ROUNDS + 1) {
            run_kernel(row.kernel, 1, BY_THREAD, stream, device, row.shares_gpu, first,
                       microseconds);
            times.push_back(from_gpu(microseconds));
        }
        std::sort(times.begin(), times.end());
        if (rank == 0)
            printf("%-48s %.2f us (%.2f to %.2f)\n", row.name, times[REPEATS / 2], times.front(),
                   times.back());
    }
    CHECK_OK(weir_window_destroy(window));
}
