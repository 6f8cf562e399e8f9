/* Over PCIe a load waits for a round trip, so kernels only store to another GPU. For the simulator.
 */
#include "harness/virtual_gpus.h"
#include "links/workload.h"
#include "sim/access.h"

/* Of all ranks, while each is late once. */
static uint64_t count_remote_reads(workload_t workload)
{
    workload.even = workload.odd = DEVICE;
    traffic_t traffic = traffic_begin(workload);
    const uint64_t before = sim_count_remote_reads();
    for (int late = 0; late < ranks; late++)
        traffic_round(&traffic);
    uint64_t reads = sim_count_remote_reads() - before;
    MPI_Allreduce(MPI_IN_PLACE, &reads, 1, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
    traffic_end(&traffic);
    return reads;
}

/* A path through the host would read nothing remote either. */
static void expect_only_stores(workload_t workload)
{
    CHECK(links_are("pcie"));
    const uint64_t before = sim_count_remote_writes();
    CHECK_EQUAL(count_remote_reads(workload), 0);
    uint64_t writes = sim_count_remote_writes() - before;
    MPI_Allreduce(MPI_IN_PLACE, &writes, 1, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
    CHECK(writes > 0);
}

TEST(pushes, a_message_reads_nothing_remote, 2, NEEDS_GPU | NEEDS_ONE_NODE)
{
    const size_t sizes[] = {8, 8 * KIB, MIB};
    for (pattern_t pattern = RELAY; pattern <= EXCHANGE; pattern++)
        for (size_t i = 0; i < COUNT_OF(sizes); i++)
            expect_only_stores((workload_t){pattern, sizes[i], .mode = DEVICE_STREAM,
                                            .is_registered = sizes[i] == MIB});
    expect_only_stores((workload_t){EXCHANGE, MIB, .mode = NOW});
}

TEST(pushes, nor_does_one_of_several_rings, 2, NEEDS_GPU | NEEDS_ONE_NODE)
{
    expect_only_stores((workload_t){RELAY, 20 * MIB, .mode = DEVICE_STREAM});
}

TEST(pushes, a_plan_reads_nothing_remote, 2, NEEDS_GPU | NEEDS_ONE_NODE)
{
    expect_only_stores((workload_t){PLAN, 8 * KIB, .mode = DEVICE_STREAM});
    expect_only_stores((workload_t){PLAN, MIB, .mode = DEVICE_STREAM});
}

TEST(pushes, a_put_reads_nothing_remote, 2, NEEDS_GPU | NEEDS_ONE_NODE)
{
    expect_only_stores((workload_t){PUT, 8 * KIB, .mode = DEVICE_STREAM});
}

TEST(pushes, no_collective_reads_anything_remote, 2, NEEDS_GPU | NEEDS_ONE_NODE)
{
    const size_t sizes[] = {8, 24 * KIB, 600 * KIB};
    for (int kind = 0; kind < WEIR_COLLECTIVES; kind++)
        for (size_t i = 0; i < (kind == WEIR_BARRIER ? 1 : COUNT_OF(sizes)); i++)
            expect_only_stores((workload_t){COLLECTIVE, sizes[i], .mode = DEVICE_STREAM,
                                            .is_registered = sizes[i] > 100 * KIB,
                                            .collective = kind});
}

TEST(pulls, over_nvlink_a_single_copy_reads_remote_memory, 2, NEEDS_GPU | NEEDS_ONE_NODE)
{
    const workload_t registered = {RELAY, MIB, .mode = DEVICE_STREAM, .is_registered = true};
    CHECK(links_are("nvlink"));
    CHECK(count_remote_reads(registered) > 0);
}
