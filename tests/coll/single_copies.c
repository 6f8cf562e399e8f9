/* Collectives on registered memory. Run where kernels may spin. */
#include "base/settings.h"
#include "coll/inspect.h"

enum { BYTES = WEIR_COLL_ZCOPY_BYTES + 40 };

/* The round of this rank's latest single copy. */
static uint64_t latest_copy(void)
{
    uint64_t round = 0;
    rig->copy(&round, &world_sync()->channels[0].copies[rank], sizeof round, false);
    return round;
}

static bool takes_single_copy(const workshop_t *shop, case_t test, stream_t stream)
{
    const uint64_t before = latest_copy();
    run_case(shop, test, stream);
    return latest_copy() != before;
}

/* In place, a peer would read blocks of an alltoall or a reduce-scatter too late. */
TEST(single_copies, each_even_collective_takes_one, 2, NEEDS_GPU | NEEDS_ONE_NODE)
{
    workshop_t shop = workshop_create(DEVICE, DEVICE, BYTES);
    const stream_t streams[] = {stream_create(DEVICE_STREAM), stream_create(NOW)};
    map_sync_areas(streams[0]);
    weir_region_t *regions[] = {register_buffer(shop.buffers[0]), register_buffer(shop.buffers[1])};
    map_registered();
    for (int i = 2 * WEIR_BROADCAST; i < 2 * WEIR_COLLECTIVES; i++) {
        const case_t test = {i / 2,    BYTES, i % ranks, i % 3 ? WEIR_F32 : WEIR_I16,
                             WEIR_SUM, i % 2, i / 3};
        const bool overwrites =
            test.is_in_place && (test.kind == WEIR_ALLTOALL || test.kind == WEIR_REDUCE_SCATTER);
        CHECK_EQUAL(takes_single_copy(&shop, test, streams[i % 5 == 0]),
                    !weir_is_uneven(test.kind) && !overwrites);
    }
    for (int i = 0; i < 2; i++)
        deregister(regions[i]);
    workshop_destroy(&shop);
}

TEST(single_copies, all_stage_unless_all_have_registered, 2, NEEDS_GPU | NEEDS_ONE_NODE)
{
    workshop_t shop = workshop_create(DEVICE, DEVICE, BYTES);
    stream_t stream = stream_create(DEVICE_STREAM);
    map_sync_areas(stream);
    const case_t test = {WEIR_ALLREDUCE, BYTES, 0, WEIR_F64, WEIR_SUM, true, 0};
    CHECK(!takes_single_copy(&shop, test, stream));
    weir_region_t *region = rank > 0 ? register_buffer(shop.buffers[0]) : NULL;
    map_registered();
    CHECK(!takes_single_copy(&shop, test, stream));
    region = region ? region : register_buffer(shop.buffers[0]);
    barrier();
    run_case(&shop, test, stream); /* maps it */
    CHECK(takes_single_copy(&shop, test, stream));
    deregister(region);
    CHECK(!takes_single_copy(&shop, test, stream));
    workshop_destroy(&shop);
}

TEST(single_copies, all_stage_blocks_below_one_ranks_setting, 2, NEEDS_GPU | NEEDS_ONE_NODE)
{
    const uint64_t setting = weir_settings.single_copy_min;
    workshop_t shop = workshop_create(DEVICE, DEVICE, BYTES);
    stream_t stream = stream_create(DEVICE_STREAM);
    map_sync_areas(stream);
    weir_region_t *region = register_buffer(shop.buffers[0]);
    map_registered();
    const case_t test = {WEIR_ALLREDUCE, BYTES, 0, WEIR_I32, WEIR_SUM, true, 0};
    for (int excess = 0; excess <= 1; excess++) {
        weir_settings.single_copy_min = BYTES + (rank == 1 ? excess : 0);
        CHECK_EQUAL(takes_single_copy(&shop, test, stream), !excess);
    }
    weir_settings.single_copy_min = setting;
    deregister(region);
    workshop_destroy(&shop);
}

static bool replays_single_copy(void *graph, buffer_t buffer, stream_t stream)
{
    const uint64_t before = latest_copy();
    buffer_fill(buffer, rank + before);
    rig->replay(graph, stream);
    rig->drain(stream);
    CHECK_PATTERN(buffer, before);
    return latest_copy() != before;
}

static void *capture_broadcast(buffer_t buffer, stream_t stream)
{
    rig->begin_capture(stream);
    CHECK_OK(weir_broadcast(buffer.at, buffer.bytes, 0, world, stream.weir));
    return rig->end_capture(stream);
}

/* Another buffer then takes the registry's entry, and the peers map that. */
TEST(single_copies, a_graph_stages_once_its_buffer_is_deregistered, 2, NEEDS_GPU | NEEDS_ONE_NODE)
{
    stream_t stream = stream_create(DEVICE_STREAM);
    const buffer_t buffers[] = {buffer_create(DEVICE, 2 * MIB), buffer_create(DEVICE, 2 * MIB)};
    map_sync_areas(stream);
    weir_region_t *region = register_buffer(buffers[0]);
    barrier();
    void *graph = capture_broadcast(buffers[0], stream);
    barrier();
    CHECK(replays_single_copy(graph, buffers[0], stream));
    deregister(region);
    CHECK(!replays_single_copy(graph, buffers[0], stream));
    region = register_buffer(buffers[1]);
    barrier();
    CHECK_OK(weir_broadcast(buffers[1].at, buffers[1].bytes, 0, world, WEIR_NOW));
    CHECK(!replays_single_copy(graph, buffers[0], stream));
    rig->destroy_graph(graph);
    deregister(region);
}

/* Rank 0 captures before its peers have registered, and maps their buffers only afterwards. */
TEST(single_copies, a_kernel_uses_no_later_mapping, 2, NEEDS_GPU | NEEDS_ONE_NODE)
{
    stream_t stream = stream_create(DEVICE_STREAM);
    const buffer_t buffer = buffer_create(DEVICE, 2 * MIB);
    map_sync_areas(stream);
    if (rank > 0)
        barrier();
    weir_region_t *region = register_buffer(buffer);
    void *graph = rank == 0 ? capture_broadcast(buffer, stream) : NULL;
    if (rank == 0)
        barrier();
    barrier();
    graph = graph ? graph : capture_broadcast(buffer, stream);
    CHECK_OK(weir_broadcast(buffer.at, buffer.bytes, 0, world, WEIR_NOW));
    CHECK(!replays_single_copy(graph, buffer, stream));
    rig->destroy_graph(graph);
    deregister(region);
}
