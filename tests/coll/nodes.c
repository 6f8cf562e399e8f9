/* What collectives between nodes cost. Run split into nodes of equal size, where kernels may spin.
 */
#include "coll/inspect.h"
#include "harness/gauges.h"

#include <sched.h>

static uint64_t count_commands(void)
{
    uint64_t count = 0;
    weir_team_t *team = world_team();
    weir_progress_lock();
    for (int block = 0; block < WEIR_MOST_EXEC_BLOCKS; block++)
        count += team->res->exec_queue.written[block];
    weir_progress_unlock();
    return count;
}

TEST(nodes, a_small_collective_takes_no_command, 2, NEEDS_GPU)
{
    workshop_t shop = workshop_create(DEVICE, POOL, 100);
    stream_t stream = stream_create(DEVICE_STREAM);
    run_case(&shop, (case_t){.kind = WEIR_BARRIER}, stream);
    for (int i = 0; i < 2 * CASE_KINDS; i++)
        if (!weir_is_uneven(weir_kind_of(i / 2)))
            run_case(&shop, (case_t){i / 2, i % 2 ? 100 : 4, 1, WEIR_F32, WEIR_SUM, i % 3, i},
                     stream);
    CHECK_EQUAL(count_commands(), 0);
    workshop_destroy(&shop);
}

/* Each rank reduces its share of every other's vector, and takes to the host only what it sends. */
TEST(nodes, a_large_allreduce_is_reduced_by_gpus_and_sent_by_all, 2, NEEDS_GPU)
{
    const int node_size = (int)test_setting("WEIR_RANKS_PER_NODE", ranks);
    const uint64_t share = 600 * KIB;
    const size_t bytes = share * ranks;
    workshop_t shop = workshop_create(POOL, DEVICE, bytes);
    stream_t stream = stream_create(DEVICE_STREAM);
    map_sync_areas(stream);
    for (int in_place = 0; in_place < 2; in_place++) {
        const weir_counters_t before = read_counters();
        run_case(&shop, (case_t){WEIR_ALLREDUCE, bytes, 0, WEIR_F32, WEIR_SUM, in_place, 1},
                 stream);
        const weir_counters_t after = read_counters();
        CHECK_EQUAL(after.collective_bytes_reduced - before.collective_bytes_reduced,
                    share * (ranks - 1));
        CHECK_EQUAL(after.collective_bytes_down - before.collective_bytes_down,
                    share * (ranks / node_size));
    }
    workshop_destroy(&shop);
}

TEST(nodes, a_small_alltoall_is_one_message_from_each_node, 2, 0)
{
    const int node_size = (int)test_setting("WEIR_RANKS_PER_NODE", ranks);
    workshop_t shop = workshop_create(DEVICE, DEVICE, 24);
    const weir_counters_t before = read_counters();
    barrier();
    run_case(&shop, (case_t){.kind = WEIR_ALLTOALL, .bytes = 24}, stream_create(NOW));
    CHECK_EQUAL(read_counters().received[WEIR_PATH_EAGER] - before.received[WEIR_PATH_EAGER],
                node_size - 1 + ranks / node_size - 1);
    workshop_destroy(&shop);
}

/* The simulator warns of each pageable address that a kernel takes up. */
TEST(nodes, a_kernel_leaves_pageable_output_to_the_cpu, 2, NEEDS_GPU)
{
    workshop_t shop = workshop_create(DEVICE, PAGEABLE, 100);
    stream_t stream = stream_create(DEVICE_STREAM);
    overhear_begin();
    run_case(&shop, (case_t){.kind = WEIR_ALLGATHER, .bytes = 100}, stream);
    CHECK(!strstr(overhear_end(), "pageable"));
    workshop_destroy(&shop);
}

/* So that the watchdog pings it long before the wait counts as a stall. */
TEST(nodes, a_collective_knows_the_rank_that_it_awaits, 2, 0)
{
    const int node_size = (int)test_setting("WEIR_RANKS_PER_NODE", ranks);
    const stream_t stream = stream_create(HOST_STREAM);
    weir_comm_child_t *child = &world_team()->child;
    if (rank < node_size)
        CHECK_OK(weir_barrier(world, stream.weir));
    for (int awaited = -1; rank == 0 && awaited != ranks - node_size; sched_yield()) {
        weir_progress_lock();
        awaited = child->ops->awaited_rank(child, 0);
        weir_progress_unlock();
    }
    barrier();
    if (rank >= node_size)
        CHECK_OK(weir_barrier(world, stream.weir));
    CHECK_OK(weir_stream_sync(stream.weir));
}
