/* Puts that the GPU posts itself, with each rank in a node of its own. */
#include "kernels/launch.h"
#include "kernels/proxy_calls.h"

#ifdef TEST_ON_SIM
#include "net/doorbell_adapter.h"
#endif
#include <weir/doorbell.cuh>
#include <weir/info.h>

/* The proxy of no rank may give the network anything while `work` runs. */
template <typename Work> static void without_proxy(stream_t stream, Work work)
{
    barrier();
    const long before = count_proxy_calls();
    work();
    rig->drain(stream);
    CHECK_EQUAL(count_proxy_calls() - before, 0);
    barrier();
}

/* Windows -------------------------------------------------------------------------------------- */

/* A window has words, and then two halves: one that the left puts to, and one to put from. */
enum { WORD_BYTES = 4096, HALF_BYTES = (1 << 18) + 64, FLAG = 0, SHORT_FLAG = 8, COUNT = 16 };
enum { INBOX = WORD_BYTES, OUTBOX = INBOX + HALF_BYTES };

struct halves {
    buffer_t memory;
    weir_window_t *window;
};

static halves open_halves()
{
    halves made = {buffer_create(DEVICE, OUTBOX + HALF_BYTES), nullptr};
    buffer_write(slice(made.memory, 0, WORD_BYTES), std::vector<char>(WORD_BYTES).data());
    CHECK_OK(weir_window_create(made.memory.at, made.memory.bytes, world, &made.window));
    return made;
}

static const size_t put_sizes[] = {1, 8, 4099, WEIR_STAGED_BYTES, WEIR_STAGED_BYTES + 1, 1 << 18};

/* Has `shift` put each size from each kind of source, and wait for the left's signal. */
template <typename Shift> static void shift_all(halves own, stream_t stream, Shift shift)
{
    const buffer_t sources[] = {buffer_create(DEVICE, HALF_BYTES),
                                buffer_create(PINNED, HALF_BYTES),
                                slice(own.memory, OUTBOX, HALF_BYTES)};
    uint64_t round = 0;
    for (const buffer_t source : sources)
        for (const size_t bytes : put_sizes) {
            const size_t offset = INBOX + ++round % 2 * 3;
            const buffer_t behind = slice(own.memory, offset + bytes, 16);
            test_context("%zu bytes in round %d", bytes, (int)round);
            buffer_fill(slice(source, 0, bytes), round + rank);
            buffer_fill(behind, 0);
            without_proxy(stream, [&] { shift(slice(source, 0, bytes), offset, round); });
            CHECK_PATTERN(slice(own.memory, offset, bytes), round + LEFT);
            CHECK_PATTERN(behind, 0);
        }
}

TEST(doorbell, a_stream_puts_and_signals_without_the_proxy, 2, NEEDS_GPU)
{
    const stream_t stream = stream_create(DEVICE_STREAM);
    const halves own = open_halves();
    shift_all(own, stream, [&](buffer_t out, size_t offset, uint64_t round) {
        CHECK_OK(weir_put_signal(out.at, out.bytes, RIGHT, offset, FLAG, round, own.window,
                                 stream.weir));
        CHECK_OK(weir_wait_value(FLAG, WEIR_EQ, round, own.window, stream.weir));
    });
    CHECK_OK(weir_window_destroy(own.window));
}

static weir_access_t access_of(weir_access_kind_t kind, size_t offset, size_t bytes, void *buf,
                               uint64_t value)
{
    return {sizeof(weir_access_t), kind, RIGHT, offset, bytes, buf, value, WEIR_EQ, 0};
}

/* More puts than one launch takes, and a signal of 32 bits beside a word that must stay. */
TEST(doorbell, a_graph_replays_a_batch_without_the_proxy, 2, NEEDS_GPU)
{
    enum { PUTS = 9, PUT_BYTES = 1000 };
    const stream_t stream = stream_create(DEVICE_STREAM);
    const halves own = open_halves();
    const buffer_t out = buffer_create(DEVICE, (size_t)PUTS * PUT_BYTES);
    std::vector<weir_access_t> batch;
    for (size_t at = 0; at < out.bytes; at += PUT_BYTES)
        batch.push_back(access_of(WEIR_PUT, INBOX + at, PUT_BYTES, out.at + at, 0));
    batch.push_back(access_of(WEIR_GET, 0, 0, nullptr, 0));
    batch.push_back(access_of(WEIR_SIGNAL, SHORT_FLAG, sizeof(uint32_t), nullptr, UINT64_MAX));
    batch.push_back(access_of(WEIR_WAIT, SHORT_FLAG, sizeof(uint32_t), nullptr, UINT32_MAX));
    rig->begin_capture(stream);
    CHECK_OK(weir_window_batch(batch.size(), batch.data(), own.window, stream.weir));
    void *graph = rig->end_capture(stream);
    for (uint64_t round = 0, zero = 0; round < 3; round++) {
        buffer_fill(out, round + rank);
        buffer_write(slice(own.memory, SHORT_FLAG, sizeof zero), &zero);
        without_proxy(stream, [&] { rig->replay(graph, stream); });
        CHECK_PATTERN(slice(own.memory, INBOX, out.bytes), round + LEFT);
        CHECK_EQUAL(from_gpu((uint64_t *)(own.memory.at + SHORT_FLAG)), UINT32_MAX);
    }
    rig->destroy_graph(graph);
    CHECK_OK(weir_window_destroy(own.window));
}

static __device__ weir_doorbell_peer_t right_of(const weir_doorbell_window_t &window)
{
    return weir_device_peer(window, (window.plain.own.rank + 1) % window.plain.size);
}

static __global__ void put_and_wait(weir_doorbell_window_t window, buffer_t out, size_t offset,
                                    uint64_t round)
{
    const weir_crew_t crew = weir_block();
    const weir_doorbell_peer_t right = right_of(window);
    if (round % 2)
        weir_device_put_signal(crew, out.at, out.bytes, right, offset, FLAG, round);
    else if (weir_device_put(crew, out.at, out.bytes, right, offset))
        weir_device_signal(crew, right, FLAG, round);
    weir_device_wait(crew, window, FLAG, WEIR_EQ, round);
}

TEST(doorbell, a_kernel_puts_and_signals_without_the_proxy, 2, NEEDS_GPU)
{
    const stream_t stream = stream_create(DEVICE_STREAM);
    const halves own = open_halves();
    weir_doorbell_window_t device;
    CHECK_OK(weir_window_for_device(own.window, stream.weir, &device));
    shift_all(own, stream, [&](buffer_t out, size_t offset, uint64_t round) {
        run_kernel(put_and_wait, 1, out.bytes < 5000 && rank % 2 ? BY_THREAD : BY_BLOCK, stream,
                   device, out, offset, round);
    });
    CHECK_OK(weir_window_destroy(own.window));
}

/* Each thread puts from its own stack, and reads the left's word as soon as that is signalled. */
static __global__ void trade_words(weir_doorbell_window_t window, uint64_t rounds, uint64_t *wrong)
{
    const size_t thread = blockIdx.x * weir_block().size + weir_block().index;
    const weir_doorbell_peer_t right = right_of(window);
    for (uint64_t round = 1; round <= rounds; round++) {
        const uint64_t word = pattern_word(round, thread);
        const size_t offset = INBOX + (thread * rounds + round) * sizeof word;
        const size_t flag = thread * sizeof word;
        if (!weir_device_put_signal(weir_thread(), &word, sizeof word, right, offset, flag,
                                    round) ||
            !weir_device_wait(weir_thread(), window, flag, WEIR_GEQ, round) ||
            *(const uint64_t *)(window.plain.own.address + offset) != word)
            weir_count(wrong, 1);
    }
}

TEST(doorbell, threads_share_the_staging_slots, 2, NEEDS_GPU)
{
    const stream_t stream = stream_create(DEVICE_STREAM);
    const halves own = open_halves();
    const uint64_t rounds = rig->offers & NEEDS_CUDA ? 100 : 3;
    uint64_t *wrong = on_gpu(std::vector<uint64_t>(1));
    weir_doorbell_window_t device;
    CHECK_OK(weir_window_for_device(own.window, stream.weir, &device));
    without_proxy(stream,
                  [&] { run_kernel(trade_words, 2, BY_BLOCK, stream, device, rounds, wrong); });
    CHECK_EQUAL(from_gpu(wrong), 0);
    CHECK_OK(weir_window_destroy(own.window));
}

static __global__ void add_between_signals(weir_doorbell_window_t window)
{
    const weir_doorbell_peer_t right = right_of(window);
    weir_device_atomic_add(weir_block(), right, COUNT, 1000);
    weir_device_signal(weir_block(), right, COUNT, 30);
    weir_device_atomic_add(weir_block(), right, COUNT, 4);
}

static uint64_t get_count(halves own, stream_t stream)
{
    uint64_t *got = on_gpu(std::vector<uint64_t>(1));
    CHECK_OK(weir_get(got, sizeof *got, RIGHT, COUNT, own.window, stream.weir));
    rig->drain(stream);
    return from_gpu(got);
}

TEST(doorbell, the_proxys_accesses_keep_their_place_among_posts, 2, NEEDS_GPU)
{
    const stream_t stream = stream_create(DEVICE_STREAM);
    const halves own = open_halves();
    uint64_t pageable = 500;
    const weir_access_t batch[] = {
        access_of(WEIR_ADD, COUNT, 8, nullptr, 100), access_of(WEIR_PUT, COUNT, 8, &pageable, 0),
        access_of(WEIR_SIGNAL, COUNT, 8, nullptr, 10), access_of(WEIR_ADD, COUNT, 8, nullptr, 2)};
    const long before = count_proxy_calls();
    CHECK_OK(weir_window_batch(COUNT_OF(batch), batch, own.window, stream.weir));
    CHECK_EQUAL(get_count(own, stream), 12);
    CHECK(count_proxy_calls() > before);
    weir_doorbell_window_t device;
    CHECK_OK(weir_window_for_device(own.window, stream.weir, &device));
    run_kernel(add_between_signals, 1, BY_BLOCK, stream, device);
    CHECK_EQUAL(get_count(own, stream), 34);
    CHECK_OK(weir_window_destroy(own.window));
}

/* Plans ---------------------------------------------------------------------------------------- */

static const size_t plan_sizes[] = {3, 8, 9001, 160000};

/* Has `run` make each round of a shift to the right. */
template <typename Run> static void run_shifts(stream_t stream, Run run)
{
    for (const size_t bytes : plan_sizes) {
        const buffer_t out = buffer_create(DEVICE, bytes);
        const buffer_t in = buffer_create(DEVICE, bytes);
        weir_plan_t *plan = plan_shift(out, in);
        for (unsigned round = 0; round < 2 * WEIR_PLAN_SLOTS + 1; round++) {
            test_context("%zu bytes, round %u", bytes, round);
            buffer_fill(out, round + rank);
            without_proxy(stream, [&] { run(plan, round); });
            CHECK_PATTERN(in, round + LEFT);
        }
        CHECK_OK(weir_plan_destroy(plan));
    }
}

TEST(doorbell, a_plan_runs_on_a_stream_and_in_a_graph_without_the_proxy, 2, NEEDS_GPU)
{
    const stream_t stream = stream_create(DEVICE_STREAM);
    run_shifts(stream, [&](weir_plan_t *plan, unsigned round) {
        if (round % 2 == 0) {
            usleep((unsigned)rank == round / 2 ? 2000 : 0); /* so that blocks leave their chunks */
            CHECK_OK(weir_plan_run(plan, stream.weir));
            return;
        }
        rig->begin_capture(stream);
        CHECK_OK(weir_plan_start(plan, stream.weir));
        CHECK_OK(weir_plan_wait(plan, stream.weir));
        void *graph = rig->end_capture(stream);
        rig->replay(graph, stream);
        rig->drain(stream);
        rig->destroy_graph(graph);
    });
}

static __global__ void run_doorbell_plan(weir_doorbell_plan_t plan)
{
    if (weir_device_plan_start(weir_block(), plan, blockIdx.x, gridDim.x))
        weir_device_plan_wait(weir_block(), plan, blockIdx.x, gridDim.x);
}

TEST(doorbell, a_plan_runs_in_a_kernel_without_the_proxy, 2, NEEDS_GPU)
{
    const stream_t stream = stream_create(DEVICE_STREAM);
    run_shifts(stream, [&](weir_plan_t *plan, unsigned round) {
        weir_doorbell_plan_t device;
        CHECK_OK(weir_plan_for_device(plan, &device));
        run_kernel(run_doorbell_plan, 2, round == 1 ? BY_THREAD : BY_BLOCK, stream, device);
    });
}

/* Only credit holds the sender back, and each round has other data. */
TEST(doorbell, a_sender_never_overruns_a_late_receiver, 2, NEEDS_GPU)
{
    enum { ROUNDS = 4 * WEIR_PLAN_SLOTS };
    const stream_t stream = stream_create(DEVICE_STREAM);
    const buffer_t data = buffer_filled(DEVICE, 40000, rank);
    const weir_transfer_t transfer = transfer_of(rank ? WEIR_RECV : WEIR_SEND, data, !rank, 0);
    weir_plan_t *plan = nullptr;
    CHECK_OK(weir_plan_create(rank < 2, &transfer, world, &plan));
    without_proxy(stream, [&] {
        for (unsigned round = 0; round < ROUNDS && rank < 2; round++) {
            usleep(rank * 1000);
            CHECK_OK(weir_plan_run(plan, stream.weir));
            if (rank == 0) {
                rig->increment(stream, data);
                continue;
            }
            rig->drain(stream);
            CHECK_INCREMENTED(data, 0, round);
        }
    });
    CHECK_OK(weir_plan_destroy(plan));
}

/* What goes wrong ------------------------------------------------------------------------------ */

static __global__ void put_outside(weir_doorbell_window_t window, uint64_t *has_put)
{
    const weir_doorbell_peer_t right = right_of(window);
    *has_put = weir_device_put(weir_thread(), has_put, 8, right, right.plain.bytes - 7) +
               weir_device_signal(weir_thread(), right, 4, 1) +
               !weir_device_signal(weir_thread(), weir_device_peer(window, WEIR_PROC_NULL), 0, 1);
}

TEST(doorbell, bad_handles_and_accesses_are_refused, 2, NEEDS_GPU)
{
    const stream_t stream = stream_create(DEVICE_STREAM);
    const halves own = open_halves();
    weir_plan_t *plan = plan_shift(buffer_create(DEVICE, 8), buffer_create(DEVICE, 8));
    weir_device_plan_t plain_plan;
    weir_device_window_t plain;
    weir_doorbell_window_t device;
    CHECK_FAILS(weir_plan_for_device(plan, &plain_plan), WEIR_ERR_UNSUPPORTED, "doorbell.cuh");
    CHECK_FAILS(weir_window_export_doorbell(own.window, stream.weir, WEIR_DEVICE_LAYOUT,
                                            WEIR_POST_VERSION + 1, &device),
                WEIR_ERR_UNSUPPORTED, "compiled with the headers of UCX");
    CHECK_OK(weir_window_for_device(own.window, stream.weir, &device));
    CHECK_FAILS(weir_window_for_device(own.window, stream.weir, &plain), WEIR_ERR_STATE,
                "both kinds");
    uint64_t *has_put = on_gpu(std::vector<uint64_t>{1});
    run_kernel(put_outside, 1, BY_THREAD, stream, device, has_put);
    CHECK_EQUAL(from_gpu(has_put), 0);
    CHECK_OK(weir_plan_destroy(plan));
    CHECK_OK(weir_window_destroy(own.window));
    CHECK_FAILS(weir_comm_error(world), WEIR_ERR_ARGUMENT, "was refused");
}

static const char *doorbell_part(stream_t stream, weir_network_part_t part)
{
    const char *text = nullptr;
    CHECK_OK(weir_info_network(world, stream.weir, part, &text));
    return text;
}

static void replace_aborted_world()
{
    weir_comm_destroy(world);
    barrier();
    create_world();
}

/* Rank 0 never runs the plan. An adapter gives the window back, but cuda_ipc cannot. */
TEST(doorbell, an_abort_ends_the_waits_and_spoils_no_later_communicator, 2, NEEDS_GPU)
{
    const stream_t stream = stream_create(DEVICE_STREAM);
    const buffer_t out = buffer_filled(DEVICE, 50000, rank);
    const buffer_t in = buffer_create(DEVICE, out.bytes);
    const halves own = open_halves();
    weir_plan_t *plan = plan_shift(out, in);
    const bool is_mapped = strstr(doorbell_part(stream, WEIR_NETWORK_DOORBELL), "cuda_ipc");
    for (int round = 0; round < 2 * WEIR_PLAN_SLOTS && rank; round++)
        CHECK_OK(weir_plan_run(plan, stream.weir));
    barrier();
    if (rank == 0)
        CHECK_OK(weir_comm_abort(world));
    await_failure("abort");
    weir_stream_sync(stream.weir); /* takes the error */
    CHECK_OK(weir_plan_destroy(plan));
    CHECK_EQUAL(weir_window_destroy(own.window), is_mapped ? WEIR_ERR_TIMEOUT : WEIR_OK);
    replace_aborted_world();
    plan = plan_shift(out, in);
    without_proxy(stream, [&] { CHECK_OK(weir_plan_run(plan, stream.weir)); });
    CHECK_PATTERN(in, LEFT);
    CHECK_OK(weir_plan_destroy(plan));
}

/* The doorbell's handles then serve through the proxy. */
static void shift_by_proxy(stream_t stream, const char *reason)
{
    const buffer_t out = buffer_filled(DEVICE, 5000, rank);
    const buffer_t in = buffer_create(DEVICE, out.bytes);
    const halves own = open_halves();
    weir_plan_t *plan = plan_shift(out, in);
    weir_doorbell_window_t window;
    weir_doorbell_plan_t device;
    CHECK(strstr(doorbell_part(stream, WEIR_NETWORK_DOORBELL_REASON), reason));
    CHECK_OK(weir_window_for_device(own.window, stream.weir, &window));
    CHECK_OK(weir_plan_for_device(plan, &device));
    run_kernel(run_doorbell_plan, 1, BY_BLOCK, stream, device);
    run_kernel(put_and_wait, 1, BY_BLOCK, stream, window, out, (size_t)INBOX, (uint64_t)1);
    CHECK_PATTERN(in, LEFT);
    CHECK_PATTERN(slice(own.memory, INBOX, out.bytes), LEFT);
    CHECK_OK(weir_plan_destroy(plan));
    CHECK_OK(weir_window_destroy(own.window));
}

TEST(no_doorbell, the_proxy_posts_and_weir_says_why, 2, NEEDS_GPU)
{
    const stream_t stream = stream_create(DEVICE_STREAM);
    shift_by_proxy(stream, getenv("TEST_REASON"));
    CHECK(strcmp(doorbell_part(stream, WEIR_NETWORK_DOORBELL), "failed") == 0);
}

#ifdef TEST_ON_SIM
TEST(doorbell_faults, one_end_that_fails_leaves_its_pairs_to_the_proxy, 2, NEEDS_GPU)
{
    const stream_t stream = stream_create(DEVICE_STREAM);
    for (const doorbell_fault_t fault : {DOORBELL_CANNOT_OPEN, DOORBELL_CANNOT_CONNECT}) {
        doorbell_set_fault(rank == 1 ? fault : DOORBELL_WORKS);
        shift_by_proxy(stream, rank == 1 ? "the test's doorbell cannot" : "");
    }
    doorbell_set_fault(DOORBELL_WORKS);
}

TEST(doorbell_faults, a_post_that_fails_aborts, 2, NEEDS_GPU)
{
    const stream_t stream = stream_create(DEVICE_STREAM);
    const halves own = open_halves();
    barrier();
    doorbell_set_fault(DOORBELL_FAILS_POSTS);
    if (rank == 0)
        weir_put(own.memory.at, 8, 1, INBOX, own.window, stream.weir);
    await_failure("has failed a put that a kernel posted to rank 1");
    CHECK_OK(weir_window_destroy(own.window));
    doorbell_set_fault(DOORBELL_WORKS);
    replace_aborted_world();
}
#endif
