/* Which way GPU messages take, and registered memory. */
#include "base/settings.h"
#include "gpu/registry.h"
#include "harness/gauges.h"
#include "harness/rig.h"

#include <unistd.h>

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

static void expect_path_of(buffer_t buffer, stream_t stream, weir_path_t path)
{
    for (int first = 0; first < 2; first++) {
        test_context("%zu bytes of %s memory, rank %d first", buffer.bytes, kind_names[buffer.kind],
                     first);
        uint64_t before = read_counters().received[path];
        pass(buffer, stream, first, (uint64_t)first);
        CHECK_EQUAL(read_counters().received[path] - before, rank == 1);
    }
}

static void expect_path(kind_t kind, size_t bytes, stream_t stream, weir_path_t path)
{
    expect_path_of(buffer_create(kind, bytes), stream, path);
}

static weir_region_t *register_buffer(buffer_t buffer, weir_comm_t *comm)
{
    weir_region_t *region = NULL;
    CHECK_OK(weir_register(buffer.at, buffer.bytes, comm, &region));
    barrier();
    return region;
}

/* Where ranks take turns on a GPU, the stream itself waits. */
static bool kernels_spin(void)
{
    return !(rig->offers & NEEDS_CUDA) || !(rig->offers & NEEDS_NO_MPS);
}

TEST(paths, gpu_messages_stay_on_the_gpu, 2, NEEDS_GPU | NEEDS_ONE_NODE)
{
    stream_t stream = stream_create(DEVICE_STREAM);
    expect_path(DEVICE, 8, stream, WEIR_PATH_LL);
    expect_path(DEVICE, 16 * KIB, stream, kernels_spin() ? WEIR_PATH_LL : WEIR_PATH_DEVICE_RING);
    expect_path(DEVICE, 16 * KIB + 1, stream, WEIR_PATH_DEVICE_RING);
    expect_path(DEVICE, MIB, stream, WEIR_PATH_DEVICE_RING);
    expect_path(DEVICE, MIB, stream_create(NOW), WEIR_PATH_DEVICE_RING);
    expect_path(POOL, MIB, stream, WEIR_PATH_DEVICE_RING);
    expect_path(PAGEABLE, MIB, stream, WEIR_PATH_HOST_RING);
    CHECK_EQUAL(weir_registry_mapped_bytes(), 0);
}

TEST(paths, packets_keep_to_their_bytes_at_any_alignment, 2, NEEDS_GPU | NEEDS_ONE_NODE)
{
    static const size_t sizes[] = {129, 1001, 8 * KIB + 4, 16 * KIB - 1};
    stream_t stream = stream_create(DEVICE_STREAM);
    const buffer_t whole = buffer_create(DEVICE, 17 * KIB);
    for (size_t i = 0; i < 2 * COUNT_OF(sizes); i++) {
        const size_t offset = i % 2 * (rank ? 3 : 4);
        const buffer_t margin = slice(whole, offset + sizes[i / 2], 16);
        buffer_fill(margin, 50 + rank);
        pass(slice(whole, offset, sizes[i / 2]), stream, i % 3 == 0, i);
        CHECK_PATTERN(margin, 50 + rank);
    }
}

/* The sizes end in a whole round, a short one and a short chunk. */
TEST(paths, long_rings_survive_a_late_peer, 2, NEEDS_GPU | NEEDS_ONE_NODE)
{
    static const size_t sizes[] = {40 * MIB, 24 * MIB + 192 * KIB, 17 * MIB + 5};
    stream_t stream = stream_create(DEVICE_STREAM);
    const buffer_t whole = buffer_create(DEVICE, sizes[0]);
    for (size_t i = 0; i < 2 * COUNT_OF(sizes); i++) {
        const buffer_t buffer = slice(whole, 0, sizes[i / 2]);
        buffer_fill(buffer, 2 * i + rank);
        barrier();
        if (rank == (int)(i % 2))
            usleep(2000);
        if (rank == 0)
            CHECK_OK(weir_send(buffer.at, buffer.bytes, 1, 0, world, stream.weir));
        if (rank == 1)
            CHECK_OK(weir_recv(buffer.at, buffer.bytes, 0, 0, world, stream.weir, NULL));
        CHECK_OK(weir_stream_sync(stream.weir));
        CHECK_PATTERN(buffer, 2 * i + (rank == 1 ? 0 : rank));
    }
}

/* Blocking calls. The first caller's stream is held. */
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

static void expect_tiled(uint64_t before, bool copies)
{
    CHECK_EQUAL(read_counters().tiled - before, copies && kernels_spin());
}

TEST(paths, a_tiled_copy_waits_for_the_peers_buffer, 2, NEEDS_GPU | NEEDS_ONE_NODE)
{
    enum { BYTES = 16 * MIB + 5, MARGIN = 64 };
    stream_t stream = stream_create(DEVICE_STREAM);
    buffer_t whole = buffer_create(DEVICE, BYTES + 2 * MARGIN);
    buffer_t buffer = slice(whole, rank ? 3 : 0, BYTES);
    buffer_t margin = slice(whole, (rank ? 3 : 0) + BYTES, MARGIN);
    buffer_fill(margin, 99 + rank);
    weir_region_t *region = register_buffer(whole, world);
    for (int round = 0; round < 6; round++) {
        const bool aborts = round >= 4;
        const int first = round % 2;
        weir_comm_t *comm = NULL;
        test_context("round %d", round);
        CHECK_OK(weir_comm_create(MPI_COMM_WORLD, NULL, &comm));
        buffer_fill(buffer, 10 * round + rank);
        const uint64_t before = read_counters().tiled;
        hold_t *hold = pass_behind_a_hold(buffer, stream, first, comm);
        expect_tiled(before, rank == 1 && first == 0);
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
        if (!aborts || rank != 1 || first == 0) /* a late receive may fill its own buffer */
            CHECK_PATTERN(buffer, 10 * round + (aborts ? rank : 0));
        CHECK_PATTERN(margin, 99 + rank);
        CHECK_OK(weir_comm_destroy(comm));
    }
    CHECK_OK(weir_deregister(region));
}

/* Regions -------------------------------------------------------------------------------------- */

TEST(paths, registered_memory_takes_a_single_copy_until_it_is_deregistered, 2,
     NEEDS_GPU | NEEDS_ONE_NODE)
{
    stream_t stream = stream_create(DEVICE_STREAM);
    const buffer_t whole = buffer_create(DEVICE, 4 * MIB);
    const buffer_t buffer = slice(whole, MIB + 8, MIB);
    weir_region_t *outer = register_buffer(whole, world);
    weir_region_t *inner = register_buffer(buffer, world);
    expect_path_of(buffer, stream, WEIR_PATH_ZCOPY);
    expect_path_of(slice(buffer, 0, 32 * KIB), stream, WEIR_PATH_ZCOPY);
    CHECK_OK(weir_deregister(outer));
    expect_path_of(buffer, stream_create(NOW), WEIR_PATH_ZCOPY);
    CHECK(rank != 1 || weir_registry_mapped_bytes() == whole.bytes);
    barrier();
    CHECK_OK(weir_deregister(inner));
    barrier();
    CHECK_EQUAL(weir_registry_mapped_bytes(), 0);
    expect_path_of(buffer, stream, WEIR_PATH_DEVICE_RING);
}

TEST(paths, memory_that_cannot_be_shared_is_accepted, 2, NEEDS_GPU | NEEDS_ONE_NODE)
{
    const buffer_t buffers[] = {buffer_create(POOL, MIB), buffer_create(PAGEABLE, MIB)};
    for (int i = 0; i < 2; i++) {
        weir_region_t *region = register_buffer(buffers[i], world);
        expect_path_of(buffers[i], stream_create(DEVICE_STREAM),
                       i ? WEIR_PATH_HOST_RING : WEIR_PATH_DEVICE_RING);
        CHECK_OK(weir_deregister(region));
    }
}

TEST(paths, misuse_of_regions_is_refused, 1, NEEDS_GPU)
{
    const buffer_t buffer = buffer_create(DEVICE, 2 * MIB);
    weir_comm_t *comm = NULL;
    weir_region_t *region = NULL;
    CHECK_OK(weir_comm_create(MPI_COMM_WORLD, NULL, &comm));
    CHECK_FAILS(weir_register(NULL, 8, comm, &region), WEIR_ERR_ARGUMENT, "base is NULL");
    CHECK_FAILS(weir_register(buffer.at, 4 * MIB, comm, &region), WEIR_ERR_ARGUMENT,
                "end of its allocation");
    CHECK_FAILS(weir_register(buffer.at, 8, NULL, &region), WEIR_ERR_ARGUMENT, "comm is NULL");
    CHECK_FAILS(weir_deregister(NULL), WEIR_ERR_ARGUMENT, "region is NULL");
    region = register_buffer(buffer, comm);
    CHECK_FAILS(weir_comm_destroy(comm), WEIR_ERR_STATE, "regions");
    CHECK_OK(weir_deregister(region));
    CHECK_OK(weir_comm_destroy(comm));
}

/* The peer is in the MPI meanwhile. This needs the GPU to itself, as it reads the free memory. */
TEST(paths, freed_memory_comes_back, 2, NEEDS_GPU | NEEDS_ONE_NODE)
{
    enum { ALLOCATIONS = 24 };
    stream_t stream = stream_create(DEVICE_STREAM);
    pass(buffer_create(POOL, MIB), stream, 0, 0);
    barrier();
    const long free_before = gpu_free_bytes();
    barrier();
    for (int i = 0; i < ALLOCATIONS; i++) {
        const buffer_t buffer = buffer_create(DEVICE, (size_t)(4 + i % 3) * 2 * MIB);
        weir_region_t *region = i % 2 && rank == 0 ? register_buffer(buffer, world) : NULL;
        if (i % 2 && rank != 0)
            barrier();
        expect_path_of(slice(buffer, 0, 64 * KIB), stream,
                       i % 2 ? WEIR_PATH_ZCOPY : WEIR_PATH_DEVICE_RING);
        if (region)
            CHECK_OK(weir_deregister(region));
        buffer_destroy(buffer);
        barrier();
        CHECK_EQUAL(weir_registry_mapped_bytes(), 0);
        barrier();
    }
    CHECK(free_before - gpu_free_bytes() <= 4 * (long)MIB);
}

/* Rank 1's stream reaches its receive only after rank 0 has called weir_deregister. */
TEST(paths, deregistering_waits_for_a_send_in_flight, 2, NEEDS_GPU | NEEDS_ONE_NODE)
{
    stream_t stream = stream_create(DEVICE_STREAM);
    const buffer_t buffer = buffer_filled(DEVICE, 2 * MIB, rank);
    weir_region_t *region = register_buffer(buffer, world);
    hold_t *hold = pass_behind_a_hold(buffer, stream, 1, world);
    if (hold) {
        usleep(50 * 1000);
        hold_release(hold);
    }
    CHECK_OK(weir_deregister(region));
    if (rank == 0)
        buffer_fill(buffer, 7);
    CHECK_OK(weir_stream_sync(stream.weir));
    if (rank == 1)
        CHECK_PATTERN(buffer, 0);
}

TEST(paths, a_region_is_only_its_part_of_an_arena, 2, NEEDS_GPU | NEEDS_ONE_NODE)
{
    stream_t stream = stream_create(DEVICE_STREAM);
    const buffer_t arena = buffer_create(DEVICE, 4 * MIB);
    const buffer_t outside = slice(arena, 2 * MIB, MIB);
    weir_request_t *request = NULL;
    weir_region_t *region = register_buffer(slice(arena, 0, MIB), world);
    expect_path_of(slice(arena, 8, MIB), stream, WEIR_PATH_DEVICE_RING);
    buffer_fill(outside, rank);
    if (rank == 0)
        CHECK_OK(weir_isend(outside.at, outside.bytes, 1, 0, world, WEIR_NOW, &request));
    CHECK_OK(weir_deregister(region));
    barrier();
    if (rank == 1)
        CHECK_OK(weir_irecv(outside.at, outside.bytes, 0, 0, world, WEIR_NOW, &request));
    CHECK_OK(weir_wait(1, &request, WEIR_NOW, NULL));
    CHECK_PATTERN(outside, rank == 1 ? 0 : rank);
}

TEST(paths, a_receive_that_no_stream_awaits_does_not_keep_memory_mapped, 2,
     NEEDS_GPU | NEEDS_ONE_NODE)
{
    stream_t stream = stream_create(DEVICE_STREAM);
    const buffer_t buffer = buffer_create(DEVICE, 2 * MIB);
    weir_request_t *request = NULL;
    weir_region_t *region = register_buffer(buffer, world);
    expect_path_of(buffer, stream, WEIR_PATH_ZCOPY);
    if (rank == 1)
        CHECK_OK(weir_irecv(buffer.at, 8, 0, 0, world, stream.weir, &request));
    barrier();
    CHECK_OK(weir_deregister(region));
    barrier();
    CHECK_EQUAL(weir_registry_mapped_bytes(), 0);
    barrier();
    if (rank == 0)
        CHECK_OK(weir_isend(buffer.at, 8, 1, 0, world, stream.weir, &request));
    CHECK_OK(weir_wait(1, &request, WEIR_NOW, NULL));
}

/* A send that is launched before its match has more blocks than its ring has slots, at some sizes.
 * Those may be the only ones to give up. */
TEST(paths, blocks_without_a_slot_do_not_hold_up_a_message, 2, NEEDS_GPU | NEEDS_ONE_NODE)
{
    stream_t stream = stream_create(DEVICE_STREAM);
    const buffer_t whole = buffer_create(DEVICE, 3 * MIB);
    const bool is_real = rig->offers & NEEDS_CUDA;
    for (size_t i = 0; i < 24; i++) {
        const buffer_t buffer = slice(whole, 0, is_real ? 3 * MIB : (5 + i) * 16 * KIB);
        buffer_fill(buffer, 2 * i + rank);
        barrier();
        for (const double start = MPI_Wtime();
             rank == 1 && MPI_Wtime() - start < (is_real ? 4e-6 * (double)i : 2e-3);)
            continue;
        if (rank == 0)
            CHECK_OK(weir_send(buffer.at, buffer.bytes, 1, 0, world, stream.weir));
        if (rank == 1)
            CHECK_OK(weir_recv(buffer.at, buffer.bytes, 0, 0, world, stream.weir, NULL));
        CHECK_OK(weir_stream_sync(stream.weir));
        CHECK_PATTERN(buffer, 2 * i + (rank == 1 ? 0 : rank));
    }
}

/* Rank 1's other stream is held until its receive has been aborted. Behind the hold is a kernel of
 * the internal stream or, with `has_other_kernel`, also one that advances the open operations. */
static void abort_before_a_helper(bool has_other_kernel)
{
    const stream_t own = stream_create(DEVICE_STREAM);
    const stream_t other = stream_create(DEVICE_STREAM);
    const buffer_t buffer = buffer_filled(DEVICE, MIB, rank);
    const buffer_t word = buffer_create(DEVICE, 8);
    weir_comm_t *comm = NULL;
    weir_request_t *request = NULL;
    hold_t *hold = NULL;
    CHECK_OK(weir_comm_create(MPI_COMM_WORLD, NULL, &comm));
    if (rank == 1)
        CHECK_OK(weir_irecv(buffer.at, MIB, 0, 0, comm, own.weir, &request));
    CHECK_OK(weir_stream_sync(own.weir));
    barrier();
    if (rank == 0) {
        hold = stream_hold(own);
        CHECK_OK(weir_isend(buffer.at, MIB, 1, 0, comm, own.weir, &request));
    }
    barrier();
    for (int i = 0; rank == 1 && i < 2; i++) { /* the first kernel relays the descriptor */
        hold = i ? stream_hold(other) : NULL;
        if (has_other_kernel) {
            CHECK_OK(weir_send(&(uint64_t){0}, 8, 1, 1, world, WEIR_NOW));
            CHECK_OK(weir_recv(word.at, 8, 1, 1, world, other.weir, NULL));
        }
        if (!hold)
            CHECK_OK(weir_stream_sync(other.weir));
    }
    barrier();
    if (rank == 0) {
        hold_release(hold);
        CHECK_OK(weir_wait(1, &request, own.weir, NULL));
        CHECK_OK(weir_stream_sync(own.weir));
    }
    barrier();
    if (rank == 1) {
        usleep(50 * 1000);
        CHECK_OK(weir_comm_abort(comm));
        weir_wait(1, &request, WEIR_NOW, NULL); /* on a real GPU a helper may have finished it */
        buffer_fill(buffer, 55);
        hold_release(hold);
        CHECK_OK(weir_stream_sync(other.weir));
        CHECK_PATTERN(buffer, 55);
    }
    barrier();
    CHECK_OK(weir_comm_destroy(comm));
}

TEST(paths, no_helper_writes_to_an_aborted_receive, 2, NEEDS_GPU | NEEDS_ONE_NODE)
{
    abort_before_a_helper(false);
    abort_before_a_helper(true);
}

/* The receiver has taken its buffer back before the sender's stream reaches the send. */
TEST(paths, a_late_sender_leaves_an_aborted_receive_alone, 2, NEEDS_GPU | NEEDS_ONE_NODE)
{
    stream_t stream = stream_create(DEVICE_STREAM);
    const buffer_t buffer = buffer_create(DEVICE, 2 * MIB);
    for (int round = 0; round < 4; round++) {
        weir_comm_t *comm = NULL;
        CHECK_OK(weir_comm_create(MPI_COMM_WORLD, NULL, &comm));
        weir_region_t *region = round >= 2 ? register_buffer(buffer, world) : NULL;
        hold_t *hold = rank == 0 ? stream_hold(stream) : NULL;
        for (int turn = 0; turn < 2; turn++) {
            if (rank == 0 && turn == round % 2)
                CHECK_OK(weir_send(buffer.at, buffer.bytes, 1, 0, comm, stream.weir));
            if (rank == 1 && turn != round % 2)
                CHECK_OK(weir_recv(buffer.at, buffer.bytes, 0, 0, comm, stream.weir, NULL));
            barrier();
        }
        if (rank == 1) {
            CHECK_OK(weir_comm_abort(comm));
            CHECK_EQUAL(weir_stream_sync(stream.weir), WEIR_ERR_ABORTED);
            CHECK_OK(weir_comm_destroy(comm));
            buffer_fill(buffer, 40 + round);
        }
        barrier();
        if (hold)
            hold_release(hold);
        if (rank != 1) {
            weir_stream_sync(stream.weir);
            CHECK_OK(weir_comm_destroy(comm));
        }
        barrier();
        if (rank == 1)
            CHECK_PATTERN(buffer, 40 + round);
        if (region)
            CHECK_OK(weir_deregister(region));
    }
}

/* Rank 1 has gone on to a message, and then to a collective, that rank 0 has yet to call. */
TEST(paths, deregistering_returns_while_a_peers_stream_waits_for_this_rank, 2,
     NEEDS_GPU | NEEDS_ONE_NODE)
{
    stream_t stream = stream_create(DEVICE_STREAM);
    const buffer_t buffer = buffer_create(DEVICE, 2 * MIB);
    for (int is_collective = 0; is_collective < 2; is_collective++) {
        weir_region_t *region = register_buffer(buffer, world);
        expect_path_of(buffer, stream, WEIR_PATH_ZCOPY);
        if (rank == 0) {
            barrier();
            CHECK_OK(weir_deregister(region));
        }
        if (is_collective)
            CHECK_OK(weir_broadcast(buffer.at, 8, 0, world, stream.weir));
        else if (rank == 0)
            CHECK_OK(weir_send(buffer.at, 8, 1, 0, world, stream.weir));
        else if (rank == 1)
            CHECK_OK(weir_recv(buffer.at, 8, 0, 0, world, stream.weir, NULL));
        if (rank != 0)
            barrier();
        CHECK_OK(weir_stream_sync(stream.weir));
        if (rank != 0)
            CHECK_OK(weir_deregister(region));
        while (weir_registry_mapped_bytes())
            usleep(100);
        barrier();
    }
}

/* Run with WEIR_IPC_CACHE=16M ------------------------------------------------------------------ */

/* The receiver can map only what the sender has listed before. */
static void expect_path_once_sent(buffer_t buffer, stream_t stream, weir_path_t path)
{
    pass(buffer, stream, 0, 9);
    expect_path_of(buffer, stream, path);
}

TEST(cache, the_cache_keeps_what_came_first_and_any_arena, 2, NEEDS_GPU | NEEDS_ONE_NODE)
{
    enum { FITTING = 4, BUFFERS = 6 };
    stream_t stream = stream_create(DEVICE_STREAM);
    buffer_t buffers[BUFFERS];
    for (int i = 0; i < BUFFERS; i++)
        buffers[i] = buffer_create(DEVICE, 4 * MIB);
    const buffer_t arena = buffer_create(DEVICE, 20 * MIB);
    uint64_t moment = 0;
    for (int round = 0; round < 2; round++) {
        moment = weir_registry_moment();
        for (int i = 0; i < BUFFERS; i++)
            expect_path_once_sent(slice(buffers[i], 0, 64 * KIB), stream,
                                  i < FITTING ? WEIR_PATH_ZCOPY : WEIR_PATH_DEVICE_RING);
        expect_path_once_sent(slice(arena, MIB, MIB), stream, WEIR_PATH_ZCOPY);
    }
    CHECK_EQUAL(weir_registry_moment(), moment);
    /* A program may free cached memory only if no peer maps it, which this brings about. */
    for (int i = 0; i <= FITTING; i++)
        CHECK_OK(weir_deregister(register_buffer(i < FITTING ? buffers[i] : arena, world)));
    barrier();
    CHECK_EQUAL(weir_registry_mapped_bytes(), 0);
}

/* CUDA leaves such frees undefined, so the simulated GPU refuses them. */
TEST(cache, a_new_allocation_at_an_old_address_brings_new_bytes, 2, NEEDS_CUDA | NEEDS_ONE_NODE)
{
    stream_t stream = stream_create(DEVICE_STREAM);
    for (int i = 0; i < 12; i++) {
        const buffer_t buffer = buffer_create(DEVICE, 2 * MIB);
        pass(buffer, stream, 0, 20 + i);
        pass(buffer, stream, 1, 40 + i);
        buffer_destroy(buffer);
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

/* Past 2^31 and 2^32 bytes --------------------------------------------------------------------- */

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
        expect_tiled(before, rank == 1 && first == 0);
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
    weir_region_t *region = register_buffer(buffer, world);
    pass_huge(buffer, NOW, WEIR_PATH_ZCOPY); /* in tiles, while there is no stream */
    pass_huge(buffer, DEVICE_STREAM, WEIR_PATH_ZCOPY);
    pass_huge_tiles(buffer);
    CHECK_OK(weir_deregister(region));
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
