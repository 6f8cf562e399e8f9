/* Every collective, against results worked out from what each rank contributes. */
#include "gpu/kernel/protocol.h"
#include "harness/gauges.h"
#include "harness/pattern.h"
#include "harness/rig.h"
#include "library/collective_case.h"

#include <unistd.h>
#include <weir/detail/combine.h>

static const size_t sizes[] = {0, 8, 520, 6 * KIB + 24, 70 * KIB + 8, 600 * KIB + 40};

TEST(collectives, each_gives_the_right_blocks_at_each_size, 1, 0)
{
    workshop_t shop = workshop_create(DEVICE, DEVICE, sizes[COUNT_OF(sizes) - 1]);
    stream_t stream = stream_create(DEVICE_STREAM);
    uint64_t seed = 0;
    for (int kind = 0; kind < CASE_KINDS; kind++)
        for (size_t i = 0; i < COUNT_OF(sizes); i++, seed++)
            run_case(&shop,
                     (case_t){kind, sizes[i], (int)seed % ranks, WEIR_F32, WEIR_SUM, seed % 3 == 0,
                              seed},
                     stream);
    workshop_destroy(&shop);
}

TEST(collectives, every_type_and_operation_is_reduced, 1, 0)
{
    workshop_t shop = workshop_create(DEVICE, DEVICE, 3000);
    stream_t stream = stream_create(DEVICE_STREAM);
    for (int type = WEIR_I8; type <= WEIR_F64; type++)
        for (int op = WEIR_SUM; op <= (type < WEIR_F16 ? WEIR_BXOR : WEIR_MAX); op++)
            run_case(&shop,
                     (case_t){WEIR_ALLREDUCE, (type + op) % 2 ? 40 : 3000, 0, type, op, false, op},
                     stream);
    workshop_destroy(&shop);
}

/* Each rank draws its own memory and mode, so kernels and CPUs meet in one collective. */
TEST(collectives, ranks_may_differ_in_memory_and_mode, 1, 0)
{
    enum { SHOPS = 5, LARGEST = 300 * KIB };
    workshop_t shops[SHOPS] = {
        workshop_create(DEVICE, DEVICE, LARGEST), workshop_create(PAGEABLE, PAGEABLE, LARGEST),
        workshop_create(POOL, PINNED, LARGEST), workshop_create(PAGEABLE, MANAGED, LARGEST),
        workshop_create(VMM, PAGEABLE, LARGEST)};
    stream_t streams[MODES] = {0};
    FOR_EACH_MODE (mode)
        streams[mode] = stream_create(mode);
    uint64_t random = (uint64_t)test_setting("TEST_SEED", ranks) << 32;
    uint64_t own = random + ((uint64_t)(rank + 1) << 24);
    for (long round = 0; round < test_setting("TEST_ROUNDS", 80); round++) {
        case_t drawn = {.kind = (int)random_below(&random, CASE_KINDS), .seed = round};
        drawn.bytes = random_below(&random, LARGEST >> random_below(&random, 16));
        drawn.root = (int)random_below(&random, ranks);
        drawn.type = (weir_type_t)random_below(&random, WEIR_F64 + 1);
        drawn.op = (weir_op_t)random_below(&random, WEIR_MAX + 1);
        drawn.is_in_place = random_below(&random, 2);
        bool is_mixed = random_below(&random, 2);
        run_case(&shops[is_mixed ? random_below(&own, SHOPS) : 0], drawn,
                 streams[random_below(&own, rig->modes)]);
    }
    for (int i = 0; i < SHOPS; i++)
        workshop_destroy(&shops[i]);
}

/* The settings choose the algorithm. The larger size has more slices than run at once. */
TEST(algorithms, the_chosen_algorithms_give_the_right_blocks, 1, 0)
{
    const int kinds[] = {WEIR_ALLGATHER, WEIR_ALLREDUCE, WEIR_BROADCAST};
    const size_t lengths[] = {0, 24, 40 * KIB + 8, 1300 * KIB + 8};
    workshop_t shop = workshop_create(DEVICE, DEVICE, lengths[COUNT_OF(lengths) - 1]);
    stream_t stream = stream_create(DEVICE_STREAM);
    for (size_t i = 0; i < COUNT_OF(kinds) * COUNT_OF(lengths); i++)
        run_case(
            &shop,
            (case_t){kinds[i % 3], lengths[i / 3], (int)i % ranks, WEIR_F64, WEIR_SUM, i % 2, i},
            stream);
    workshop_destroy(&shop);
}

/* The first n ranks stand in for the whole job, for each n. */
TEST(counts, every_number_of_ranks_gets_the_right_blocks, 1, 0)
{
    enum { LARGEST = 140 * KIB + 8 };
    const int all = ranks;
    weir_comm_t *const whole = world;
    workshop_t shop = workshop_create(DEVICE, DEVICE, LARGEST);
    stream_t stream = stream_create(DEVICE_STREAM);
    for (int size = 1; size <= all; size++) {
        MPI_Comm some = MPI_COMM_NULL;
        barrier();
        MPI_Comm_split(MPI_COMM_WORLD, rank < size ? 0 : MPI_UNDEFINED, rank, &some);
        if (rank >= size)
            continue;
        ranks = size;
        CHECK_OK(weir_comm_create(some, NULL, &world));
        for (int i = 0; i < 2 * CASE_KINDS; i++)
            run_case(
                &shop,
                (case_t){i / 2, i % 2 ? LARGEST : 24, i % size, WEIR_I64, WEIR_SUM, i % 3 == 0, i},
                stream);
        CHECK_OK(weir_comm_destroy(world));
        MPI_Comm_free(&some);
    }
    ranks = all;
    world = whole;
    workshop_destroy(&shop);
}

/* Run with a node for each rank, or with an algorithm forced. */
TEST(staged, an_allgather_takes_each_block_down_once_and_up_once, 2, NEEDS_GPU)
{
    const size_t bytes = 700 * KIB + 1;
    workshop_t shop = workshop_create(DEVICE, DEVICE, bytes);
    const weir_counters_t before = read_counters();
    run_case(&shop, (case_t){.kind = WEIR_ALLGATHER, .bytes = bytes}, stream_create(DEVICE_STREAM));
    const weir_counters_t after = read_counters();
    CHECK_EQUAL(after.collective_bytes_down - before.collective_bytes_down, bytes);
    CHECK(after.collective_bytes_up - before.collective_bytes_up <= ranks * bytes);
    workshop_destroy(&shop);
}

/* Run split into two nodes, where kernels may spin. Only what crosses leaves the GPUs. */
TEST(node_reduce, a_node_reduces_on_the_gpu_before_the_network, 3, NEEDS_GPU)
{
    const int kinds[] = {WEIR_REDUCE, WEIR_ALLREDUCE, WEIR_REDUCE_SCATTER};
    const size_t lengths[] = {70 * KIB + 8, 1300 * KIB + 4};
    const int crossing[] = {1, 2, ranks};
    workshop_t shop = workshop_create(POOL, DEVICE, lengths[1]);
    stream_t stream = stream_create(DEVICE_STREAM);
    run_case(&shop, (case_t){.kind = WEIR_BARRIER}, stream);
    for (int i = 0; i < 6; i++) {
        const case_t test = {kinds[i % 3], lengths[i / 3], 1, WEIR_F32, WEIR_SUM, i % 2, i};
        const uint64_t before = read_counters().collective_bytes_down;
        run_case(&shop, test, stream);
        uint64_t down = read_counters().collective_bytes_down - before;
        CHECK_OK(weir_allreduce(&down, &down, 1, WEIR_U64, WEIR_SUM, world, WEIR_NOW));
        CHECK_EQUAL(down, crossing[i % 3] * test.bytes);
    }
    workshop_destroy(&shop);
}

/* The first call only makes the host's sync area known. */
TEST(collectives, host_data_in_a_node_needs_no_message, 2, NEEDS_ONE_NODE)
{
    workshop_t shop = workshop_create(PAGEABLE, PAGEABLE, 600 * KIB);
    stream_t stream = stream_create(NOW);
    run_case(&shop, (case_t){.kind = WEIR_BARRIER}, stream);
    const weir_counters_t before = read_counters();
    for (int i = 0; i < 2 * FUSED_CASE_KINDS; i++)
        run_case(&shop, (case_t){i / 2, i % 2 ? 600 * KIB : 12, 0, WEIR_F32, WEIR_SUM, i % 3, i},
                 stream);
    const weir_counters_t after = read_counters();
    for (int path = 0; path < WEIR_PATH_COUNT; path++)
        CHECK_EQUAL(after.received[path], before.received[path]);
    workshop_destroy(&shop);
}

/* Run where kernels may spin. The first calls only make the ranks' sync areas known. */
TEST(fused, gpu_data_in_a_node_stays_on_the_gpu, 2, NEEDS_GPU | NEEDS_ONE_NODE)
{
    workshop_t shop = workshop_create(DEVICE, POOL, MIB);
    stream_t stream = stream_create(DEVICE_STREAM);
    run_case(&shop, (case_t){.kind = WEIR_BARRIER}, stream);
    const weir_counters_t before = read_counters();
    for (int kind = 0; kind < FUSED_CASE_KINDS; kind++)
        run_case(&shop, (case_t){kind, MIB, 0, WEIR_F32, WEIR_SUM, false, 1}, stream);
    CHECK_EQUAL(read_counters().collective_bytes_down, before.collective_bytes_down);
    workshop_destroy(&shop);
}

/* The sums round, so they depend on their order. */
TEST(collectives, all_ranks_and_memories_get_the_same_bits, 2, 0)
{
    enum { MOST = 100000 };
    static float input[MOST];
    static float results[MOST];
    static float first[MOST];
    for (size_t i = 0; i < MOST; i++)
        input[i] = (float)(int32_t)pattern_word(rank, i) / 7;
    for (size_t count = 10; count <= MOST; count *= 100) {
        buffer_t on_device = buffer_create(DEVICE, count * sizeof(float));
        buffer_write(on_device, input);
        CHECK_OK(
            weir_allreduce(on_device.at, on_device.at, count, WEIR_F32, WEIR_SUM, world, WEIR_NOW));
        CHECK_OK(weir_allreduce(input, results, count, WEIR_F32, WEIR_SUM, world, WEIR_NOW));
        CHECK_BYTES(on_device, results);
        memcpy(first, results, sizeof first);
        CHECK_OK(weir_broadcast(first, on_device.bytes, 0, world, WEIR_NOW));
        CHECK_BYTES(on_device, first);
    }
}

/* All ranks are on one machine, and so share a clock. */
TEST(collectives, a_barrier_waits_for_the_last_rank, 2, 0)
{
    for (int round = 0; round < 2 * rig->modes; round++) {
        stream_t stream = stream_create(round % rig->modes);
        if (rank == round % ranks)
            usleep(3000);
        uint64_t entered = weir_now();
        CHECK_OK(weir_barrier(world, stream.weir));
        CHECK_OK(weir_stream_sync(stream.weir));
        const uint64_t left = weir_now();
        CHECK_OK(weir_allreduce(&entered, &entered, 1, WEIR_U64, WEIR_MAX, world, WEIR_NOW));
        CHECK(left > entered);
    }
}

/* Each round adds one on every rank and takes the smallest, so a stale round loses an increment. */
static void enqueue_round(buffer_t small, buffer_t large, stream_t stream)
{
    rig->increment(stream, slice(large, rank * small.bytes, small.bytes));
    CHECK_OK(
        weir_allgather(large.at + rank * small.bytes, large.at, small.bytes, world, stream.weir));
    rig->increment(stream, small);
    CHECK_OK(
        weir_allreduce(small.at, small.at, small.bytes, WEIR_U8, WEIR_MIN, world, stream.weir));
    CHECK_OK(weir_barrier(world, stream.weir));
}

static void run_rounds(size_t bytes, int rounds, bool is_graph)
{
    stream_t stream = stream_create(DEVICE_STREAM);
    buffer_t small = buffer_filled(DEVICE, bytes, 1);
    buffer_t large = buffer_filled(DEVICE, bytes * ranks, 2);
    hold_t *hold = is_graph ? NULL : stream_hold(stream);
    if (is_graph)
        rig->begin_capture(stream);
    enqueue_round(small, large, stream);
    void *graph = is_graph ? rig->end_capture(stream) : NULL;
    for (int round = !is_graph; round < rounds; round++) {
        if (is_graph && rank == 0 && round % 16 == 0) {
            rig->drain(stream);
            usleep(500);
        }
        if (is_graph)
            rig->replay(graph, stream);
        else
            enqueue_round(small, large, stream);
    }
    if (hold) {
        barrier();
        hold_release(hold);
    }
    rig->drain(stream);
    CHECK_INCREMENTED(small, 1, rounds);
    CHECK_INCREMENTED(large, 2, rounds);
    if (graph)
        rig->destroy_graph(graph);
}

TEST(collectives, calls_enqueue_behind_a_held_stream, 1, 0)
{
    run_rounds(16, 30, false);
    run_rounds(16, 30, false); /* now the ranks know each other's sync areas */
}

TEST(collectives, a_graph_of_them_is_replayed, 1, NEEDS_GPU)
{
    run_rounds(16, (int)test_setting("TEST_REPLAYS", 200), true);
    run_rounds(300 * KIB, 10, true);
}

/* The counts of a gatherv are copied into the graph. */
TEST(collectives, a_graph_of_derived_calls_is_replayed, 1, NEEDS_GPU)
{
    workshop_t shop = workshop_create(DEVICE, DEVICE, 40 * KIB);
    stream_t stream = stream_create(DEVICE_STREAM);
    for (int kind = WEIR_COLLECTIVES; kind < CASE_KINDS; kind++) {
        const case_t test = {kind, 40 * KIB >> kind % 2 * 8, ranks / 2, WEIR_I32, WEIR_SUM, false,
                             kind};
        const prepared_case_t prepared = prepare_case(&shop, test);
        rig->begin_capture(stream);
        CHECK_OK(call_case(&prepared, stream));
        void *graph = rig->end_capture(stream);
        for (int replay = 0; replay < 3; replay++) {
            prepare_case(&shop, test);
            rig->replay(graph, stream);
            rig->drain(stream);
            check_case(&prepared);
        }
        rig->destroy_graph(graph);
    }
    workshop_destroy(&shop);
}

TEST(collectives, a_new_communicator_takes_over_an_old_ones_memory, 1, 0)
{
    workshop_t shop = workshop_create(DEVICE, DEVICE, 50 * KIB);
    stream_t stream = stream_create(DEVICE_STREAM);
    for (int i = 0; i < 4; i++) {
        for (int round = 0; round <= i; round++)
            run_case(&shop,
                     (case_t){.kind = WEIR_ALLTOALL,
                              .bytes = round % 2 ? 50 * KIB : 12,
                              .seed = i + round},
                     stream);
        renew_world();
    }
    workshop_destroy(&shop);
}

/* Each rank's block has 2^31 + 8 bytes. */
TEST(huge, collectives_reach_the_last_byte, 2, 0)
{
    const size_t bytes = 2 * GIB + 8;
    buffer_t buffer = buffer_create(DEVICE, bytes);
    for (uint64_t round = 0; round < 2; round++) {
        buffer_fill(buffer, rank + round);
        CHECK_OK(weir_broadcast(buffer.at, bytes, ranks - 1, world, WEIR_NOW));
        CHECK_OK(weir_allreduce(buffer.at, buffer.at, bytes, WEIR_U8, WEIR_MAX, world, WEIR_NOW));
        CHECK_PATTERN(buffer, ranks - 1 + round);
    }
}

/* Block k of rank r's input has the pattern 2 r + k. */
static void expect_huge_blocks(buffer_t out, size_t bytes, int blocks, int k)
{
    for (int from = 0; from < blocks; from++)
        CHECK_PATTERN(slice(out, from * bytes, bytes), 2 * from + k);
    buffer_fill(out, 9);
}

TEST(huge, collectives_reach_a_block_past_2_gib, 2, NEEDS_CUDA | NEEDS_LARGE_MACHINE)
{
    const size_t bytes = 2 * GIB + 8;
    const size_t lengths[] = {bytes, bytes};
    const size_t offsets[] = {0, bytes};
    buffer_t in = buffer_create(DEVICE, 2 * bytes);
    buffer_t out = buffer_create(DEVICE, 2 * bytes);
    CHECK_EQUAL(ranks, 2);
    for (int k = 0; k < 2; k++)
        buffer_fill(slice(in, k * bytes, bytes), 2 * rank + k);
    CHECK_OK(weir_barrier(world, WEIR_NOW));
    CHECK_OK(weir_allgather(in.at, out.at, bytes, world, WEIR_NOW));
    expect_huge_blocks(out, bytes, 2, 0);
    CHECK_OK(weir_allgatherv(in.at, out.at, lengths, offsets, world, WEIR_NOW));
    expect_huge_blocks(out, bytes, 2, 0);
    CHECK_OK(weir_alltoall(in.at, out.at, bytes, world, WEIR_NOW));
    expect_huge_blocks(out, bytes, 2, rank);
    CHECK_OK(weir_alltoallv(in.at, lengths, offsets, out.at, lengths, offsets, world, WEIR_NOW));
    expect_huge_blocks(out, bytes, 2, rank);
    CHECK_OK(weir_gather(in.at, out.at, bytes, 0, world, WEIR_NOW));
    expect_huge_blocks(out, bytes, rank == 0 ? 2 : 0, 0);
    CHECK_OK(weir_scatter(in.at, out.at, bytes, 0, world, WEIR_NOW));
    expect_huge_blocks(out, bytes, 1, rank);
    for (int k = 0; k < 2; k++)
        buffer_fill(slice(in, k * bytes, bytes), k);
    CHECK_OK(weir_reduce(in.at, out.at, bytes, WEIR_U8, WEIR_MAX, 0, world, WEIR_NOW));
    expect_huge_blocks(out, bytes, rank == 0, 0);
    CHECK_OK(weir_reduce_scatter(in.at, out.at, bytes, WEIR_U8, WEIR_MAX, world, WEIR_NOW));
    expect_huge_blocks(out, bytes, 1, rank);
}

/* Half way between two neighbours goes to the even one, and anything nearer to the near one. */
static void check_rounding(float (*widen)(uint16_t), uint16_t (*narrow)(float), uint16_t infinity)
{
    for (uint16_t half = 0; half < infinity; half++) {
        const float low = widen(half);
        const float gap = half + 1 < infinity ? widen(half + 1) - low : low - widen(half - 1);
        CHECK(gap > 0 && widen(half | 0x8000) == -low);
        CHECK_EQUAL(narrow(-low), half | 0x8000);
        CHECK_EQUAL(narrow(low + gap * 0.4375F), half);
        CHECK_EQUAL(narrow(low + gap * 0.5F), half + half % 2);
        CHECK_EQUAL(narrow(low + gap * 0.5625F), half + 1);
    }
    CHECK(widen(infinity) == __builtin_inff() &&
          __builtin_isnan(widen(narrow(__builtin_nanf("")))));
}

TEST(collectives, sixteen_bit_floats_round_to_nearest_even, 1, 0)
{
    CHECK(weir_from_f16(1) == 0x1p-24F && weir_from_f16(0x7bff) == 65504);
    check_rounding(weir_from_f16, weir_to_f16, 0x7c00);
    check_rounding(weir_from_bf16, weir_to_bf16, 0x7f80);
}
