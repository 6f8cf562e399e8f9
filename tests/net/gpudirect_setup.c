/* Trying GPUDirect RDMA, registering and attaching, and what happens if those fail or block. */
#include "base/settings.h"
#include "comm/stream.h"
#include "net/gpudirect_fixture.h"
#include "proxy/gpudirect.h"
#include "sim/sim.h"

#include <unistd.h>

TEST(adapter, memory_is_registered_and_attached_once, 2, NEEDS_GPU)
{
    enum { ROUNDS = 10 };
    const stream_t stream = stream_create(DEVICE_STREAM);
    CHECK_EQUAL(settle_counts(stream), 1);
    const long registered = adapter_counts.registered;
    const long attached = adapter_counts.attached;
    const long flushes = adapter_counts.flushes;
    const buffer_t out = buffer_create(DEVICE, BYTES);
    const buffer_t in = buffer_create(DEVICE, BYTES);
    buffer_t memory;
    barrier();
    weir_region_t *region = register_buffer(in);
    weir_plan_t *plan = plan_shift(out, in);
    weir_window_t *window = create_window(&memory, world);
    settle_on(WEIR_PATH_GPUDIRECT, out, in, stream);
    for (int round = 0; round < ROUNDS; round++) {
        CHECK(shift_takes(WEIR_PATH_GPUDIRECT, out, in, stream));
        CHECK(shift_takes(WEIR_PATH_GPUDIRECT_RING, in, out, stream));
        CHECK_OK(weir_plan_run(plan, stream.weir));
        put_right(memory, window, stream);
        rig->drain(stream);
    }
    CHECK_EQUAL(adapter_counts.registered - registered, 3);
    CHECK_EQUAL(adapter_counts.attached - attached, 3);
    CHECK(adapter_is_ordered() ? adapter_counts.flushes == flushes
                               : adapter_counts.flushes >= flushes + 3L * ROUNDS);
    CHECK_OK(weir_window_destroy(window));
    CHECK_OK(weir_plan_destroy(plan));
    CHECK_OK(weir_deregister(region));
    CHECK_EQUAL(settle_counts(stream), 1);
}

/* The second buffer has no room, and the third is an arena, which is not counted. */
TEST(cached, the_cache_registers_allocations_with_the_adapter, 2, NEEDS_GPU)
{
    const stream_t now = stream_create(NOW);
    const buffer_t out = buffer_create(PAGEABLE, BYTES);
    const buffer_t first = buffer_create(DEVICE, 3 * MIB);
    const buffer_t second = buffer_create(DEVICE, MIB);
    const long regions = settle_counts(stream_create(DEVICE_STREAM));
    weir_settings.ipc_cache = 4 * MIB;
    settle_on(WEIR_PATH_GPUDIRECT, out, slice(first, 0, BYTES), now);
    CHECK(shift_takes(WEIR_PATH_GPUDIRECT, out, slice(first, 2 * MIB, BYTES), now));
    for (int round = 0; round < 5; round++)
        CHECK(shift_takes(WEIR_PATH_NETWORK_RING, out, second, now));
    settle_on(WEIR_PATH_GPUDIRECT, out, buffer_create(DEVICE, 5 * MIB), now);
    weir_settings.ipc_cache = 0;
    CHECK_EQUAL(adapter_counts.registered - adapter_counts.deregistered, regions + 2);
}

static void run_plan_once(buffer_t out, buffer_t in, stream_t stream)
{
    weir_plan_t *plan = plan_shift(out, in);
    buffer_fill(out, SENT + (uint64_t)rank);
    CHECK_OK(weir_plan_run(plan, stream.weir));
    rig->drain(stream);
    CHECK_PATTERN(in, SENT + (uint64_t)LEFT);
    CHECK_OK(weir_plan_destroy(plan));
}

/* A plan, a window and a collective, on whichever paths. */
static void use_all_objects(stream_t stream)
{
    buffer_t memory;
    run_plan_once(buffer_create(DEVICE, BYTES), buffer_create(DEVICE, BYTES), stream);
    weir_window_t *window = create_window(&memory, world);
    put_right(memory, window, stream);
    rig->drain(stream);
    CHECK_PATTERN(slice(memory, PUT_AT, BYTES), SENT + (uint64_t)LEFT);
    CHECK_OK(weir_window_destroy(window));
    for (int round = 0; round < 3; round++)
        sum_is_direct(stream);
}

TEST(adapter, memory_that_cannot_be_registered_takes_slots, 2, NEEDS_GPU)
{
    const stream_t stream = stream_create(DEVICE_STREAM);
    const buffer_t in = buffer_create(DEVICE, BYTES);
    settle_on_slots(WEIR_PATH_GPUDIRECT_RING, stream);
    adapter_faults.refuses_registering = rank == SENDER;
    overhear_begin();
    weir_region_t *region = register_buffer(in);
    CHECK_EQUAL(strstr(overhear_end(), "so their data are staged: the adapter refuses") != NULL,
                rank == SENDER);
    settle_on(rank == SENDER ? WEIR_PATH_GPUDIRECT_RING : WEIR_PATH_GPUDIRECT,
              buffer_create(DEVICE, BYTES), in, stream);
    use_all_objects(stream);
    CHECK_OK(weir_deregister(region));
    adapter_faults.refuses_registering = false;
}

TEST(adapter, so_does_memory_that_a_peer_cannot_attach, 2, NEEDS_GPU)
{
    const stream_t stream = stream_create(DEVICE_STREAM);
    const buffer_t out = buffer_create(DEVICE, BYTES);
    const buffer_t in = buffer_create(DEVICE, BYTES);
    settle_on_slots(WEIR_PATH_GPUDIRECT_RING, stream);
    adapter_faults.refuses_attaching = true;
    barrier();
    weir_region_t *region = register_buffer(in);
    for (int round = 0; round < 5; round++)
        CHECK(shift_takes(WEIR_PATH_GPUDIRECT_RING, out, in, stream));
    CHECK_OK(weir_deregister(region));
    use_all_objects(stream);
    barrier();
    adapter_faults.refuses_attaching = false;
}

static void *block_as_free(void *unused)
{
    sim_block_as_free();
    return unused;
}

/* A receive whose stream is behind its sender's takes slots, even for a registered buffer. */
static uint64_t count_received_by_adapter(void)
{
    return count_received(WEIR_PATH_GPUDIRECT) + count_received(WEIR_PATH_GPUDIRECT_RING);
}

/* Most of the memory is new, so offers come to the sender while it cannot attach them. */
TEST(blocked_free, data_move_while_every_cuda_call_is_blocked, 2, NEEDS_GPU)
{
    const stream_t stream = stream_create(DEVICE_STREAM);
    const buffer_t out = buffer_create(DEVICE, BYTES);
    const buffer_t ins[] = {buffer_create(DEVICE, BYTES), buffer_create(DEVICE, BYTES),
                            buffer_create(DEVICE, BYTES), buffer_create(DEVICE, BYTES)};
    const buffer_t all = buffer_create(DEVICE, (size_t)ranks * BYTES);
    buffer_t memory;
    pthread_t thread = {0};
    CHECK(rig == &sim_rig);
    weir_region_t *regions[] = {register_buffer(out), register_buffer(ins[0]),
                                register_buffer(ins[1])};
    weir_plan_t *plan = plan_shift(out, ins[3]);
    weir_window_t *window = create_window(&memory, world);
    settle_on(WEIR_PATH_GPUDIRECT, out, ins[0], stream);
    settle_on_slots(WEIR_PATH_GPUDIRECT_RING, stream);
    buffer_fill(out, SENT + (uint64_t)rank);
    const uint64_t before = count_received_by_adapter();
    if (rank != SENDER)
        barrier();
    for (int i = 0; i < 3; i++)
        shift_right(out, ins[i], 0, world, stream);
    CHECK_OK(weir_plan_run(plan, stream.weir));
    put_right(memory, window, stream);
    CHECK_OK(weir_allgather(out.at, all.at, BYTES, world, stream.weir));
    if (rank == SENDER) {
        CHECK_EQUAL(pthread_create(&thread, NULL, block_as_free, NULL), 0);
        while (!sim_is_freeing())
            usleep(1000);
        barrier();
        pthread_join(thread, NULL);
    }
    rig->drain(stream);
    for (size_t i = 0; i < COUNT_OF(ins); i++)
        CHECK_PATTERN(ins[i], SENT + (uint64_t)LEFT);
    CHECK_PATTERN(slice(memory, PUT_AT, BYTES), SENT + (uint64_t)LEFT);
    CHECK_PATTERN(slice(all, (size_t)LEFT * BYTES, BYTES), SENT + (uint64_t)LEFT);
    CHECK(count_received_by_adapter() > before);
    CHECK_OK(weir_window_destroy(window));
    CHECK_OK(weir_plan_destroy(plan));
    for (size_t i = 0; i < COUNT_OF(regions); i++)
        CHECK_OK(weir_deregister(regions[i]));
}

/* `words` are in the reason, or NULL if the trial passes. */
static void check_trial(stream_t stream, const char *words)
{
    const char *reason = NULL;
    const weir_gpudirect_state_t state =
        weir_gpudirect_state(stream.weir->gpu, weir_comm_peer(world, rank)->group, &reason);
    test_context("%s", reason);
    CHECK(words
              ? state < WEIR_GPUDIRECT_FLUSHED && strstr(reason, words)
              : state == (adapter_is_ordered() ? WEIR_GPUDIRECT_ORDERED : WEIR_GPUDIRECT_FLUSHED));
}

static void use_everything(weir_path_t slots, stream_t stream)
{
    const buffer_t in = buffer_create(DEVICE, BYTES);
    weir_region_t *region = register_buffer(in);
    settle_on(slots, in, buffer_create(DEVICE, BYTES), stream);
    settle_on(slots == WEIR_PATH_GPUDIRECT_RING ? WEIR_PATH_GPUDIRECT : slots,
              buffer_create(DEVICE, BYTES), in, stream);
    CHECK_OK(weir_deregister(region));
    use_all_objects(stream);
}

/* Only the first GPU of rank 1 has the path, and the last rank does not even ask for it. */
TEST(trials, ranks_and_gpus_that_decide_differently_work_together, 3, NEEDS_GPU | NEEDS_FIRST_USE)
{
    const char *const reasons[][SIM_GPUS] = {{"was lost", "the adapter refuses"},
                                             {NULL, "did not end in 5 s"},
                                             {"WEIR_GPUDIRECT is 0", "WEIR_GPUDIRECT is 0"}};
    CHECK(rig == &sim_rig && ranks == COUNT_OF(reasons));
    if (rank == 2)
        weir_settings.gpudirect = 0;
    for (int gpu = 0; gpu < SIM_GPUS; gpu++) {
        if (world) /* whose collectives use the first GPU */
            CHECK_OK(weir_comm_destroy(world));
        create_world();
        rig->use_gpu(gpu);
        const stream_t stream = stream_create(DEVICE_STREAM);
        adapter_faults.never_answers = rank == 1 && gpu == 1;
        adapter_faults.loses_writes = rank == 0 && gpu == 0;
        adapter_faults.refuses_registering = rank == 0 && gpu == 1;
        check_trial(stream, reasons[rank][gpu]);
        CHECK_EQUAL(adapter_counts.registered - adapter_counts.deregistered > 0, rank == 1);
        use_everything(reasons[rank][gpu] ? WEIR_PATH_NETWORK_RING : WEIR_PATH_GPUDIRECT_RING,
                       stream);
    }
}

TEST(no_gpudirect, a_transport_without_it_says_so_once, 2, NEEDS_GPU)
{
    static const char warning[] = "has no GPUDirect RDMA, so its data cross the network through";
    const stream_t stream = stream_create(DEVICE_STREAM);
    overhear_begin();
    use_everything(WEIR_PATH_NETWORK_RING, stream);
    const char *first = strstr(overhear_end(), warning);
    CHECK(first && strstr(first, "the MPI transport cannot") && !strstr(first + 1, warning));
    check_trial(stream, "the MPI transport cannot");
}
