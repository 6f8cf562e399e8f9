/* Which way GPU messages take, and the cache of mapped buffers. Run with WEIR_IPC_CACHE=64M. */
#include "base/settings.h"
#include "harness/gauges.h"
#include "harness/rig.h"
#include "mem/ipc_cache.h"

/* Rank 0 sends to rank 1, and rank `first` makes its call before the other does. */
static void pass(buffer_t buffer, stream_t stream, int first, uint64_t seed)
{
    weir_request_t *request = NULL;
    if (rank == 0)
        buffer_fill(buffer, seed);
    if (rank != first)
        barrier();
    if (rank == 0)
        CHECK_OK(weir_isend(buffer.at, buffer.bytes, 1, 0, world, stream.weir, &request));
    if (rank == 1)
        CHECK_OK(weir_irecv(buffer.at, buffer.bytes, 0, 0, world, stream.weir, &request));
    if (rank == first)
        barrier();
    CHECK_OK(weir_wait(1, &request, stream.weir, NULL));
    CHECK_OK(weir_stream_sync(stream.weir));
    if (rank == 1)
        CHECK_PATTERN(buffer, seed);
}

static void expect_path(kind_t kind, size_t bytes, stream_t stream, weir_path_t path)
{
    buffer_t buffer = buffer_create(kind, bytes);
    for (int first = 0; first < 2; first++) {
        test_context("%zu bytes of %s memory, rank %d first", bytes, kind_names[kind], first);
        uint64_t before = read_counters().received[path];
        pass(buffer, stream, first, (uint64_t)first);
        CHECK_EQUAL(read_counters().received[path] - before, rank == 1);
    }
}

static uint64_t zcopies(void)
{
    return read_counters().received[WEIR_PATH_ZCOPY];
}

TEST(paths, gpu_messages_stay_on_the_gpu, 2, NEEDS_GPU | NEEDS_ONE_NODE)
{
    stream_t stream = stream_create(DEVICE_STREAM);
    expect_path(DEVICE, 8, stream, WEIR_PATH_LL);
    expect_path(DEVICE, 4 * KIB, stream, WEIR_PATH_DEVICE_RING);
    expect_path(DEVICE, MIB, stream, WEIR_PATH_ZCOPY);
    expect_path(DEVICE, MIB, stream_create(NOW), WEIR_PATH_ZCOPY);
    expect_path(POOL, MIB, stream, WEIR_PATH_DEVICE_RING);
    expect_path(PAGEABLE, MIB, stream, WEIR_PATH_HOST_RING);
}

/* With blocking calls, the second caller copies. The first one's stream is held. */
static hold_t *pass_behind_a_hold(buffer_t buffer, stream_t stream, int first, weir_comm_t *comm)
{
    hold_t *hold = rank == first ? stream_hold(stream) : NULL;
    if (rank != first)
        barrier();
    if (rank == 0)
        CHECK_OK(weir_send(buffer.at, buffer.bytes, 1, 0, comm, stream.weir));
    if (rank == 1)
        CHECK_OK(weir_recv(buffer.at, buffer.bytes, 0, 0, comm, stream.weir, NULL));
    if (rank == first)
        barrier();
    barrier();
    return hold;
}

/* Where ranks take turns on a GPU, the stream itself waits, and nothing is tiled. */
static void expect_tiled(uint64_t before, bool copies)
{
    const bool takes_turns = (rig->offers & NEEDS_CUDA) && (rig->offers & NEEDS_NO_MPS);
    CHECK_EQUAL(read_counters().tiled - before, copies && !takes_turns);
}

TEST(paths, a_tiled_copy_waits_for_the_peers_buffer, 2, NEEDS_GPU | NEEDS_ONE_NODE)
{
    enum { BYTES = 16 * MIB + 5, MARGIN = 64 };
    stream_t stream = stream_create(DEVICE_STREAM);
    buffer_t whole = buffer_create(DEVICE, BYTES + 2 * MARGIN);
    buffer_t buffer = slice(whole, rank ? 3 : 0, BYTES);
    buffer_t margin = slice(whole, (rank ? 3 : 0) + BYTES, MARGIN);
    buffer_fill(margin, 99 + rank);
    for (int round = 0; round < 6; round++) {
        const bool aborts = round >= 4;
        const int first = round % 2;
        weir_comm_t *comm = NULL;
        test_context("round %d", round);
        CHECK_OK(weir_comm_create(MPI_COMM_WORLD, NULL, &comm));
        buffer_fill(buffer, 10 * round + rank);
        const uint64_t before = read_counters().tiled;
        hold_t *hold = pass_behind_a_hold(buffer, stream, first, comm);
        if (round >= 2) /* by then the buffers are mapped */
            expect_tiled(before, rank != first);
        if (aborts)
            CHECK_OK(weir_comm_abort(comm));
        if (aborts && rank != first)
            CHECK_EQUAL(weir_stream_sync(stream.weir), WEIR_ERR_ABORTED);
        barrier();
        if (hold)
            hold_release(hold);
        CHECK_EQUAL(weir_stream_sync(stream.weir),
                    aborts && rank == first ? WEIR_ERR_ABORTED : WEIR_OK);
        barrier();
        CHECK_PATTERN(buffer, 10 * round + (aborts ? rank : 0));
        CHECK_PATTERN(margin, 99 + rank);
        CHECK_OK(weir_comm_destroy(comm));
    }
}

/* Each buffer is passed until it is mapped, which its predecessor's stale mapping may put off. */
TEST(paths, a_new_allocation_at_an_old_address_brings_new_bytes, 2, NEEDS_GPU | NEEDS_ONE_NODE)
{
    enum { MOST_PASSES = 50 };
    stream_t stream = stream_create(DEVICE_STREAM);
    const char *last = NULL;
    uint64_t reuses = 0;
    uint64_t most = 0;
    /* A mapping of the peer's buffer may take the old address, so it can take more rounds. */
    for (uint64_t i = 0; i < 8 || (most < 4 && i < 64); i++) {
        buffer_t buffer = buffer_create(DEVICE, 2 * MIB);
        const uint64_t before = zcopies();
        int is_mapped = 0;
        for (uint64_t again = 0; again < MOST_PASSES && !is_mapped; again++) {
            pass(buffer, stream, i % 8 >= 4, MOST_PASSES * i + again);
            is_mapped = zcopies() > before;
            MPI_Bcast(&is_mapped, 1, MPI_INT, 1, MPI_COMM_WORLD);
        }
        CHECK(is_mapped);
        reuses += buffer.at == last;
        last = buffer.at;
        buffer_destroy(buffer);
        MPI_Allreduce(&reuses, &most, 1, MPI_UINT64_T, MPI_MAX, MPI_COMM_WORLD);
    }
    CHECK(most >= 4);
}

/* Their lives overlap and their sizes differ, so that many are never seen to be stale. It needs
 * the GPU to itself, as it reads the free memory. */
TEST(paths, freed_memory_is_held_within_the_caches_bound, 2, NEEDS_GPU | NEEDS_ONE_NODE)
{
    enum { ALLOCATIONS = 200, ALIVE = 8 };
    stream_t stream = stream_create(DEVICE_STREAM);
    buffer_t buffers[ALIVE];
    pass(buffer_create(POOL, MIB), stream, 0, 0);
    barrier();
    const long free_before = gpu_free_bytes();
    const uint64_t before = zcopies();
    barrier();
    for (int i = 0; i < ALLOCATIONS + ALIVE; i++) {
        if (i >= ALIVE)
            buffer_destroy(buffers[i % ALIVE]);
        if (i >= ALLOCATIONS)
            continue;
        buffers[i % ALIVE] = buffer_create(DEVICE, (size_t)(2 + i * 7 % 9) * 2 * MIB);
        for (int again = 0; again < 2; again++)
            pass(slice(buffers[i % ALIVE], 0, 64 * KIB), stream, i % 2, 2 * (uint64_t)i + again);
        CHECK(weir_ipc_mapped_bytes() <= weir_settings.ipc_cache);
    }
    barrier();
    if (rig->free_bytes)
        CHECK(free_before - gpu_free_bytes() <= 2 * (long)(weir_settings.ipc_cache + 2 * MIB));
    /* A buffer that finds the cache full is staged, and makes room for the next ones. */
    CHECK(rank != 1 || zcopies() - before >= ALLOCATIONS / 2);
}

/* Without a stream, each call tries to make room while the earlier messages hold their mappings. */
TEST(paths, more_buffers_in_flight_than_the_cache_holds, 2, NEEDS_GPU | NEEDS_ONE_NODE)
{
    enum { MESSAGES = 40 };
    buffer_t buffers[MESSAGES];
    weir_request_t *requests[MESSAGES] = {0};
    stream_t sending = stream_create(DEVICE_STREAM);
    CHECK((uint64_t)MESSAGES * 4 * MIB > 2 * weir_settings.ipc_cache);
    for (int i = 0; i < MESSAGES; i++)
        buffers[i] = slice(buffer_create(DEVICE, 4 * MIB), MIB, 300 * KIB);
    for (int round = 0; round < 2; round++) {
        stream_t stream = rank == 1 && round == 0 ? stream_create(NOW) : sending;
        const uint64_t before = zcopies();
        for (int i = 0; rank == 0 && i < MESSAGES; i++)
            buffer_fill(buffers[i], round * MESSAGES + i);
        hold_t *hold = rank == 0 ? stream_hold(stream) : NULL;
        for (int i = 0; rank == 0 && i < MESSAGES; i++)
            CHECK_OK(weir_isend(buffers[i].at, buffers[i].bytes, 1, i, world, stream.weir,
                                &requests[i]));
        barrier();
        CHECK_OK(weir_comm_error(world)); /* takes in the sends */
        for (int i = 0; rank == 1 && i < MESSAGES; i++)
            CHECK_OK(weir_irecv(buffers[i].at, buffers[i].bytes, 0, i, world, stream.weir,
                                &requests[i]));
        CHECK(weir_ipc_mapped_bytes() <= weir_settings.ipc_cache);
        barrier();
        if (hold)
            hold_release(hold);
        CHECK_OK(weir_wait(MESSAGES, requests, WEIR_NOW, NULL));
        for (int i = 0; rank == 1 && i < MESSAGES; i++)
            CHECK_PATTERN(buffers[i], round * MESSAGES + i);
        test_context("round %d, %d by zcopy", round, (int)(zcopies() - before));
        CHECK(rank != 1 || (zcopies() > before && zcopies() - before < MESSAGES));
    }
}

/* Run with WEIR_IPC=0. */
TEST(no_ipc, without_ipc_gpu_messages_pass_through_the_host, 2, NEEDS_GPU | NEEDS_ONE_NODE)
{
    expect_path(DEVICE, MIB, stream_create(DEVICE_STREAM), WEIR_PATH_HOST_RING);
}

/* Run with WEIR_RANKS_PER_NODE=1. */
TEST(nodes, between_nodes_gpu_messages_are_staged_for_the_mpi, 2, NEEDS_GPU)
{
    stream_t stream = stream_create(DEVICE_STREAM);
    expect_path(DEVICE, 8, stream, WEIR_PATH_EAGER);
    expect_path(DEVICE, MIB, stream, WEIR_PATH_NETWORK_RING);
    expect_path(PAGEABLE, MIB, stream, WEIR_PATH_NETWORK);
}

/* Run with WEIR_RANKS_PER_NODE=1 and WEIR_CUDA_AWARE_MPI=1. */
TEST(cuda_aware, a_cuda_aware_mpi_gets_gpu_pointers, 2, NEEDS_CUDA | NEEDS_CUDA_AWARE_MPI)
{
    expect_path(DEVICE, 8, stream_create(NOW), WEIR_PATH_NETWORK);
    expect_path(DEVICE, 20 * MIB, stream_create(NOW), WEIR_PATH_NETWORK);
    CHECK_FAILS(weir_send(NULL, 0, 0, 0, world, stream_create(DEVICE_STREAM).weir),
                WEIR_ERR_UNSUPPORTED, "WEIR_NOW alone");
}

/* Past 2^31 and 2^32 bytes. Run with WEIR_IPC_CACHE=8G. ---------------------------------------- */

static const size_t huge_sizes[] = {2 * GIB + 1, 4 * GIB + 1};

static void pass_huge(buffer_t buffer, stream_mode_t mode, weir_path_t path)
{
    stream_t stream = stream_create(mode);
    for (size_t i = 0; i < COUNT_OF(huge_sizes); i++) {
        test_context("%zu bytes, %s, %s", huge_sizes[i], kind_names[buffer.kind], mode_names[mode]);
        const uint64_t before = read_counters().received[path];
        pass(slice(buffer, 0, huge_sizes[i]), stream, (int)i, i);
        CHECK_EQUAL(read_counters().received[path] - before, rank == 1);
    }
    barrier();
}

static void expect_huge_path(kind_t kind, stream_mode_t mode, weir_path_t path)
{
    buffer_t buffer = buffer_create(kind, huge_sizes[1]);
    pass_huge(buffer, mode, path);
    buffer_destroy(buffer);
}

static void pass_huge_tiles(buffer_t whole)
{
    stream_t stream = stream_create(DEVICE_STREAM);
    for (int first = 0; first < 2; first++) {
        const buffer_t buffer = slice(whole, 0, huge_sizes[first]);
        const uint64_t before = read_counters().tiled;
        test_context("%zu bytes in tiles", buffer.bytes);
        buffer_fill(buffer, 10 * first + rank + 2);
        hold_t *hold = pass_behind_a_hold(buffer, stream, first, world);
        if (hold)
            hold_release(hold);
        expect_tiled(before, rank != first);
        CHECK_OK(weir_stream_sync(stream.weir));
        CHECK_PATTERN(buffer, 10 * first + 2);
    }
    barrier();
}

TEST(huge_host, host_messages_pass_four_gibibytes, 2, NEEDS_LARGE_MACHINE)
{
    expect_huge_path(PAGEABLE, NOW,
                     weir_settings.ranks_per_node ? WEIR_PATH_NETWORK : WEIR_PATH_HOST_RING);
}

TEST(huge, gpu_messages_pass_four_gibibytes, 2, NEEDS_GPU | NEEDS_LARGE_MACHINE)
{
    buffer_t buffer = buffer_create(DEVICE, huge_sizes[1]);
    pass_huge(buffer, NOW, WEIR_PATH_ZCOPY); /* the driver's, while there is no stream */
    pass_huge(buffer, DEVICE_STREAM, WEIR_PATH_ZCOPY);
    pass_huge_tiles(buffer);
    buffer_destroy(buffer);
    expect_huge_path(POOL, DEVICE_STREAM, WEIR_PATH_DEVICE_RING);
    expect_huge_path(POOL, NOW, WEIR_PATH_DEVICE_RING);
}

/* Run split into nodes, or with WEIR_IPC=0. */
TEST(huge_staged, staged_gpu_messages_pass_four_gibibytes, 2, NEEDS_GPU | NEEDS_LARGE_MACHINE)
{
    expect_huge_path(DEVICE, DEVICE_STREAM,
                     weir_settings.ranks_per_node ? WEIR_PATH_NETWORK_RING : WEIR_PATH_HOST_RING);
}

/* A plan's slots hold the message twice more, which is too much for the simulated GPU. */
TEST(huge, plans_windows_and_collectives_pass_four_gibibytes, 2, NEEDS_CUDA | NEEDS_LARGE_MACHINE)
{
    weir_stream_t *stream = stream_create(DEVICE_STREAM).weir;
    const buffer_t whole = buffer_create(DEVICE, huge_sizes[1]);
    for (size_t i = 0; i < COUNT_OF(huge_sizes); i++) {
        const buffer_t buffer = slice(whole, 0, huge_sizes[i]);
        const weir_transfer_t transfer = {sizeof transfer, rank ? WEIR_RECV : WEIR_SEND, !rank,
                                          .buf = buffer.at, .element_bytes = buffer.bytes};
        weir_plan_t *plan = NULL;
        weir_window_t *window = NULL;
        buffer_fill(buffer, rank);
        CHECK_OK(weir_plan_create(rank < 2, &transfer, world, &plan));
        CHECK_OK(weir_plan_run(plan, stream));
        CHECK_OK(weir_plan_destroy(plan));
        CHECK_PATTERN(buffer, rank == 1 ? 0 : rank);

        buffer_fill(buffer, rank);
        CHECK_OK(weir_window_create(buffer.at, buffer.bytes, world, &window));
        CHECK_OK(
            weir_put(buffer.at, buffer.bytes, rank == 1 ? 0 : WEIR_PROC_NULL, 0, window, stream));
        CHECK_OK(weir_window_destroy(window));
        CHECK_PATTERN(buffer, rank == 0 ? 1 : rank);

        buffer_fill(buffer, rank);
        CHECK_OK(weir_broadcast(buffer.at, buffer.bytes, 0, world, stream));
        CHECK_OK(weir_stream_sync(stream));
        CHECK_PATTERN(buffer, 0);
    }
}
