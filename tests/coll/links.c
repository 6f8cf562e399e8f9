/* Collectives between virtual GPUs. */
#include "coll/inspect.h"
#include "harness/gauges.h"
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

/* Whether no lower rank of the node shares an island with this one. */
static bool is_first_of_island(void)
{
    const int node_size = (int)test_setting("WEIR_RANKS_PER_NODE", ranks);
    for (int other = rank - rank % node_size; other < rank; other++)
        if (virtual_link(rank, other) && virtual_link(other, rank))
            return false;
    return true;
}

/* Run where kernels may spin. */
TEST(islands, one_vector_leaves_each_islands_gpus, 3, NEEDS_GPU)
{
    const int kinds[] = {WEIR_REDUCE, WEIR_ALLREDUCE, WEIR_REDUCE_SCATTER};
    const size_t lengths[] = {40 * KIB + 8, 300 * KIB + 4};
    workshop_t shop = workshop_create(POOL, DEVICE, lengths[1]);
    stream_t stream = stream_create(DEVICE_STREAM);
    map_sync_areas(stream);
    for (int i = 0; i < 6; i++) {
        const case_t test = {kinds[i % 3], lengths[i / 3], i % ranks, WEIR_F32, WEIR_SUM, i % 2, i};
        const uint64_t before = read_counters().collective_bytes_down;
        run_case(&shop, test, stream);
        uint64_t sums[] = {read_counters().collective_bytes_down - before, is_first_of_island()};
        MPI_Allreduce(MPI_IN_PLACE, sums, 2, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
        CHECK_EQUAL(sums[0], sums[1] * test.bytes * (test.kind == WEIR_REDUCE_SCATTER ? ranks : 1));
    }
    workshop_destroy(&shop);
}

/* Run on enough ranks that the leader's stages hold fewer slices than run at once. */
TEST(wide_node, slices_take_turns_in_the_leaders_stages, 3, NEEDS_GPU)
{
    const size_t bytes = 3 * MIB + 8;
    workshop_t shop = workshop_create(DEVICE, DEVICE, bytes);
    stream_t stream = stream_create(DEVICE_STREAM);
    map_sync_areas(stream);
    run_case(&shop, (case_t){WEIR_ALLREDUCE, bytes, 0, WEIR_I64, WEIR_SUM, false, 0}, stream);
    const weir_executor_t *executor = &world_team()->executor;
    CHECK(rank > 0 || executor->schedule->islands);
    CHECK(executor->node_inputs.bytes <
          WEIR_SLICES_AT_ONCE * executor->slice_bytes * executor->schedule->blocks[WEIR_IN]);
    workshop_destroy(&shop);
}
