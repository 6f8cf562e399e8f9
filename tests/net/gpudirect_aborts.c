/* GPUDirect RDMA gives memory back after an abort, even if a peer does not answer. */
#include "net/gpudirect_fixture.h"

#include <unistd.h>

/* The sender falls silent with a put that its adapter has yet to make. The receiver's wait for the
 * data aborts, and `take_back` ends the registration. Only then does the put come. */
static void take_back_amid_put(buffer_t target, weir_comm_t *comm, void (*take_back)(void *),
                               void *object)
{
    CHECK(adapter_is_ordered()); /* or a late write would be held back unseen */
    if (rank == SENDER) {
        while (!adapter_faults.is_holding_a_job)
            CHECK_OK(weir_comm_error(comm));
        weir_progress_lock();
    }
    barrier();
    if (rank == RECEIVER) {
        CHECK_OK(weir_comm_abort(comm));
        take_back(object);
        buffer_fill(target, BACKGROUND);
    }
    barrier();
    if (rank == SENDER) {
        adapter_faults.is_paused = false;
        weir_progress_unlock();
    }
    if (rank != RECEIVER)
        take_back(object);
    barrier();
    CHECK_OK(weir_comm_destroy(comm));
    if (rank == RECEIVER)
        CHECK_PATTERN(target, BACKGROUND);
}

static void deregister(void *region)
{
    CHECK_OK(weir_deregister(region));
}

TEST(silent_adapter, nothing_lands_after_a_deregistration, 2, NEEDS_GPU)
{
    const buffer_t buffer = buffer_filled(DEVICE, BYTES, SENT);
    weir_region_t *region = register_buffer(buffer);
    weir_request_t *request = NULL;
    settle_on(WEIR_PATH_GPUDIRECT, buffer_create(DEVICE, BYTES), buffer, stream_create(NOW));
    adapter_faults.is_paused = rank == SENDER;
    if (rank == SENDER)
        CHECK_OK(weir_isend(buffer.at, BYTES, RECEIVER, 0, world, WEIR_NOW, &request));
    if (rank == RECEIVER)
        CHECK_OK(weir_irecv(buffer.at, BYTES, SENDER, 0, world, WEIR_NOW, &request));
    take_back_amid_put(buffer, world, deregister, region);
    world = NULL;
}

static void destroy_window(void *window)
{
    CHECK_OK(weir_window_destroy(window));
}

TEST(silent_adapter, or_after_a_window_is_destroyed, 2, NEEDS_GPU)
{
    const stream_t stream = stream_create(DEVICE_STREAM);
    buffer_t memory;
    weir_window_t *window = create_window(&memory, world);
    adapter_faults.is_paused = rank == SENDER;
    if (rank == SENDER)
        CHECK_OK(weir_put(memory.at + PUT_FROM, BYTES, RECEIVER, PUT_AT, window, stream.weir));
    take_back_amid_put(slice(memory, PUT_AT, BYTES), world, destroy_window, window);
    world = NULL;
}

TEST(silent_adapter, nothing_is_read_after_a_plan_is_destroyed, 2, NEEDS_GPU)
{
    const stream_t stream = stream_create(DEVICE_STREAM);
    const buffer_t buffer = buffer_filled(DEVICE, BYTES, SENT);
    weir_plan_t *plan = plan_one_way(buffer);
    adapter_counts.watched = (uintptr_t)buffer.at;
    const long read = adapter_counts.watched_bytes_read;
    adapter_faults.is_paused = rank == SENDER;
    if (rank == SENDER) {
        CHECK_OK(weir_plan_run(plan, stream.weir));
        while (!adapter_faults.is_holding_a_job)
            CHECK_OK(weir_comm_error(world));
        CHECK_OK(weir_comm_abort(world));
    }
    CHECK_OK(weir_plan_destroy(plan));
    adapter_faults.is_paused = false;
    usleep(50 * 1000); /* time for what should not happen */
    CHECK_EQUAL(adapter_counts.watched_bytes_read, read);
}

/* The sender hears of an abort, as from a third rank, before its adapter has read the buffer. Its
 * stream goes on and changes that. The receiver's must stay where it is until it hears too. */
TEST(late_abort, no_round_ends_well_with_a_send_buffer_that_was_given_back, 2, NEEDS_GPU)
{
    const stream_t stream = stream_create(DEVICE_STREAM);
    const buffer_t buffer = buffer_filled(DEVICE, BYTES / 2, SENT); /* one put */
    const buffer_t marker = buffer_filled(DEVICE, KIB, BACKGROUND);
    CHECK(ranks == 2);
    weir_plan_t *plan = plan_one_way(buffer);
    adapter_faults.is_paused = rank == SENDER;
    CHECK_OK(weir_plan_run(plan, stream.weir));
    rig->increment(stream, rank == SENDER ? buffer : marker);
    if (rank == SENDER) {
        while (!adapter_faults.is_holding_a_job)
            CHECK_OK(weir_comm_error(world));
        weir_progress_lock();
        weir_comm_fail_locally(world, weir_fail(WEIR_ERR_ABORTED, "a third rank has aborted"));
        weir_progress_unlock();
        CHECK_FAILS(weir_stream_sync(stream.weir), WEIR_ERR_ABORTED, "a third rank");
        adapter_faults.is_paused = false;
    }
    barrier();
    if (rank == RECEIVER) {
        usleep(200 * 1000); /* time for what should not happen */
        CHECK_PATTERN(marker, BACKGROUND);
        CHECK_OK(weir_comm_abort(world));
        CHECK_FAILS(weir_stream_sync(stream.weir), WEIR_ERR_ABORTED, "rank 1 aborted");
    }
    CHECK_OK(weir_plan_destroy(plan));
}
