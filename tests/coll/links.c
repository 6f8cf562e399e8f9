/* Collectives between virtual GPUs. */
#include "coll/inspect.h"
#include "harness/gauges.h"
#include "harness/pattern.h"
#include "harness/virtual_gpus.h"
#include "sim/access.h"

/* Run on the simulated GPU, with PCIe, split into nodes. */
TEST(pushes, a_node_reduction_reads_nothing_remote, 3, NEEDS_GPU)
{
    const size_t bytes = 300 * KIB + 4;
    workshop_t shop = workshop_create(DEVICE, DEVICE, bytes);
    stream_t stream = stream_create(DEVICE_STREAM);
    CHECK(links_are("pcie"));
    map_sync_areas(stream);
    const uint64_t reads = sim_count_remote_reads();
    const uint64_t writes = sim_count_remote_writes();
    for (int kind = WEIR_REDUCE; kind < WEIR_COLLECTIVES; kind++)
        run_case(&shop, (case_t){kind, bytes, 0, WEIR_F32, WEIR_SUM, kind % 2, kind}, stream);
    CHECK_EQUAL(sim_count_remote_reads(), reads);
    CHECK(rank != 1 || sim_count_remote_writes() > writes);
    workshop_destroy(&shop);
}

/* Run in one node, where kernels may spin. Every rank sends every other a block. */
TEST(islands, only_blocks_without_a_link_leave_the_gpus, 3, NEEDS_GPU | NEEDS_ONE_NODE)
{
    const int kinds[] = {WEIR_ALLTOALL, WEIR_REDUCE_SCATTER};
    const size_t lengths[] = {40 * KIB + 8, 300 * KIB + 4};
    workshop_t shop = workshop_create(POOL, DEVICE, lengths[1]);
    stream_t stream = stream_create(DEVICE_STREAM);
    uint64_t unreached = 0;
    for (int other = 0; other < ranks; other++)
        unreached += other != rank && !virtual_link(rank, other);
    map_sync_areas(stream);
    run_case(&shop, (case_t){.kind = WEIR_BARRIER}, stream); /* all hear that they cannot fuse */
    for (int i = 0; i < 4; i++) {
        const case_t test = {kinds[i % 2], lengths[i / 2], 0, WEIR_F32, WEIR_SUM, i % 3 == 0, i};
        const uint64_t before = read_counters().collective_bytes_down;
        run_case(&shop, test, stream);
        CHECK_EQUAL(read_counters().collective_bytes_down - before, unreached * test.bytes);
    }
    workshop_destroy(&shop);
}

static void sum(int kind, const void *in, void *out, size_t count, int root, stream_t stream)
{
    CHECK_OK(
        kind == WEIR_REDUCE
            ? weir_reduce(in, out, count, WEIR_F32, WEIR_SUM, root, world, stream.weir)
        : kind == WEIR_ALLREDUCE
            ? weir_allreduce(in, out, count, WEIR_F32, WEIR_SUM, world, stream.weir)
            : weir_reduce_scatter(in, out, count / ranks, WEIR_F32, WEIR_SUM, world, stream.weir));
    CHECK_OK(weir_stream_sync(stream.weir));
}

/* The CPU alone sums host memory, and a communicator's first calls on the GPU. */
TEST(islands, sums_round_as_they_do_on_the_cpu, 3, NEEDS_GPU)
{
    enum { COUNT = 40001 };
    static float input[COUNT];
    static float expected[COUNT];
    const buffer_t in = buffer_create(DEVICE, sizeof input);
    const buffer_t out = buffer_create(DEVICE, sizeof input);
    stream_t stream = stream_create(DEVICE_STREAM);
    for (size_t i = 0; i < COUNT; i++)
        input[i] = (float)(int32_t)pattern_word(rank, i) / 7;
    buffer_write(in, input);
    map_sync_areas(stream);
    for (int i = 0; i < ranks + 2; i++) {
        const int kind = i < ranks ? WEIR_REDUCE : WEIR_ALLREDUCE + i - ranks;
        buffer_write(out, memset(expected, 0, sizeof expected));
        sum(kind, input, expected, COUNT, i, stream_create(NOW));
        sum(kind, in.at, out.at, COUNT, i, stream);
        CHECK_BYTES(out, expected);
    }
}

/* Run in one node, on more ranks than kernels can fuse. */
TEST(wide_node, its_data_stay_on_the_gpus, WEIR_MOST_FUSED_RANKS + 1, NEEDS_GPU | NEEDS_ONE_NODE)
{
    const int kinds[] = {WEIR_ALLREDUCE, WEIR_BROADCAST, WEIR_REDUCE, WEIR_GATHER};
    const size_t bytes = 40 * KIB + 8;
    workshop_t shop = workshop_create(DEVICE, DEVICE, bytes);
    stream_t stream = stream_create(DEVICE_STREAM);
    map_sync_areas(stream);
    const uint64_t before = read_counters().collective_bytes_down;
    for (int i = 0; i < (int)COUNT_OF(kinds); i++)
        run_case(&shop, (case_t){kinds[i], bytes, i, WEIR_I64, WEIR_SUM, false, i}, stream);
    CHECK_EQUAL(read_counters().collective_bytes_down, before);
    workshop_destroy(&shop);
}
