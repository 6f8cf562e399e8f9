/* Messages with GPUDirect RDMA. */
#include "net/gpudirect_fixture.h"
#include "p2p/request.h"

#include <unistd.h>

TEST(gpudirect, a_streams_messages_take_slots_in_gpu_memory, 2, NEEDS_GPU)
{
    const stream_t stream = stream_create(DEVICE_STREAM);
    const buffer_t out = buffer_create(DEVICE, 5 * MIB + 1);
    const buffer_t in = buffer_create(MANAGED, out.bytes);
    settle_on_slots(WEIR_PATH_GPUDIRECT_RING, stream);
    CHECK(shift_takes(WEIR_PATH_GPUDIRECT_RING, out, in, stream));
    CHECK(shift_takes(WEIR_PATH_EAGER, slice(out, 0, 100), in, stream));
    CHECK(shift_takes(WEIR_PATH_NETWORK, slice(out, 0, BYTES), buffer_create(PAGEABLE, BYTES),
                      stream));
    CHECK(shift_takes(WEIR_PATH_NETWORK_RING, slice(out, 0, BYTES), in, stream_create(NOW)));
}

TEST(gpudirect, registered_buffers_need_no_slots, 2, NEEDS_GPU)
{
    const buffer_t both = buffer_create(DEVICE, 4 * MIB);
    const buffer_t out = slice(both, 3, MIB + 1);
    const buffer_t in = slice(both, 2 * MIB + 5, MIB + 1);
    weir_region_t *region = register_buffer(both);
    FOR_EACH_MODE (mode) {
        const stream_t stream = stream_create(mode);
        test_context("%s", mode_names[mode]);
        settle_on(WEIR_PATH_GPUDIRECT, slice(out, 0, BYTES), in, stream);
        CHECK(shift_takes(WEIR_PATH_GPUDIRECT, out, in, stream));
        CHECK(shift_takes(WEIR_PATH_GPUDIRECT, buffer_create(DEVICE, MIB), in, stream));
        CHECK(shift_takes(WEIR_PATH_GPUDIRECT, buffer_create(PAGEABLE, BYTES), in, stream));
        CHECK(shift_takes(WEIR_PATH_NETWORK, out, buffer_create(PAGEABLE, out.bytes), stream));
        CHECK(!shift_takes(WEIR_PATH_GPUDIRECT, out, buffer_create(DEVICE, out.bytes), stream));
        CHECK(shift_takes(WEIR_PATH_EAGER, slice(out, 0, KIB), in, stream));
    }
    CHECK_OK(weir_deregister(region));
}

static weir_path_t path_of_send(buffer_t out, stream_t stream)
{
    weir_request_t *send = NULL;
    CHECK_OK(weir_isend(out.at, out.bytes, RIGHT, 0, world, stream.weir, &send));
    CHECK_OK(weir_recv(buffer_create(PAGEABLE, out.bytes).at, out.bytes, LEFT, 0, world, WEIR_NOW,
                       NULL));
    barrier();
    weir_progress_lock();
    const weir_path_t path = send->path;
    weir_progress_unlock();
    CHECK_OK(weir_wait(1, &send, WEIR_NOW, NULL));
    return path;
}

TEST(gpudirect, a_send_needs_no_offer, 2, NEEDS_GPU)
{
    const stream_t stream = stream_create(DEVICE_STREAM);
    const buffer_t out = buffer_filled(DEVICE, BYTES, SENT);
    weir_region_t *region = register_buffer(out);
    CHECK_EQUAL(path_of_send(out, stream), WEIR_PATH_GPUDIRECT);
    CHECK_EQUAL(path_of_send(out, stream_create(NOW)), WEIR_PATH_GPUDIRECT);
    CHECK_OK(weir_deregister(region));
    CHECK_EQUAL(path_of_send(out, stream), WEIR_PATH_GPUDIRECT_RING);
}

/* No ring holds the message, so the sender has to wait for a late receiver. */
TEST(gpudirect, the_adapter_keeps_the_order_of_both_streams, 2, NEEDS_GPU)
{
    const stream_t stream = stream_create(DEVICE_STREAM);
    const buffer_t buffer = buffer_create(DEVICE, 4 * MIB + 1);
    weir_region_t *region = register_buffer(buffer);
    settle_on(WEIR_PATH_GPUDIRECT, buffer_create(DEVICE, BYTES), buffer, stream);
    for (int late = SENDER; late <= RECEIVER; late++) {
        const uint64_t before = count_received(WEIR_PATH_GPUDIRECT);
        buffer_fill(buffer, rank == SENDER ? SENT : BACKGROUND);
        hold_t *hold = rank == late ? stream_hold(stream) : NULL;
        rig->increment(stream, buffer);
        if (rank == SENDER)
            CHECK_OK(weir_send(buffer.at, buffer.bytes, RECEIVER, 0, world, stream.weir));
        if (rank == RECEIVER) /* a wildcard would itself wait for a late sender */
            CHECK_OK(weir_recv(buffer.at, buffer.bytes, late == SENDER ? SENDER : WEIR_ANY_SOURCE,
                               0, world, stream.weir, NULL));
        rig->increment(stream, buffer);
        barrier();
        usleep(50 * 1000); /* time for what should not happen */
        if (hold)
            hold_release(hold);
        rig->drain(stream);
        CHECK_INCREMENTED(buffer, rank <= RECEIVER ? SENT : BACKGROUND, 2);
        CHECK_EQUAL(count_received(WEIR_PATH_GPUDIRECT) - before, rank == RECEIVER);
    }
    CHECK_OK(weir_deregister(region));
}

TEST(gpudirect, a_sender_that_is_ahead_fills_slots_and_goes_on, 2, NEEDS_GPU)
{
    const stream_t stream = stream_create(DEVICE_STREAM);
    const buffer_t out = buffer_create(DEVICE, BYTES);
    const buffer_t in = buffer_create(DEVICE, BYTES);
    weir_region_t *regions[] = {register_buffer(out), register_buffer(in)};
    settle_on(WEIR_PATH_GPUDIRECT, out, in, stream);
    buffer_fill(out, SENT + (uint64_t)rank);
    CHECK_OK(weir_send(out.at, BYTES, RIGHT, 0, world, stream.weir));
    CHECK_OK(weir_recv(in.at, BYTES, LEFT, 0, world, stream.weir, NULL));
    rig->drain(stream);
    CHECK_PATTERN(in, SENT + (uint64_t)LEFT);
    for (size_t i = 0; i < COUNT_OF(regions); i++)
        CHECK_OK(weir_deregister(regions[i]));
}

TEST(gpudirect, a_long_message_stops_at_the_end_of_a_registered_receive, 2, NEEDS_GPU)
{
    const buffer_t buffer = buffer_create(DEVICE, BYTES + KIB);
    const buffer_t behind = slice(buffer, BYTES, KIB);
    weir_region_t *region = register_buffer(buffer);
    settle_on(WEIR_PATH_GPUDIRECT, buffer_create(DEVICE, BYTES), buffer, stream_create(NOW));
    buffer_fill(slice(buffer, 0, BYTES), SENT + (uint64_t)rank);
    buffer_fill(behind, BACKGROUND + (uint64_t)rank);
    if (rank == SENDER)
        CHECK_OK(weir_send(buffer.at, buffer.bytes, RECEIVER, 0, world, WEIR_NOW));
    if (rank == RECEIVER) {
        CHECK_FAILS(weir_recv(buffer.at, BYTES, SENDER, 0, world, WEIR_NOW, NULL),
                    WEIR_ERR_TRUNCATED, "has room for");
        CHECK_PATTERN(slice(buffer, 0, BYTES), SENT);
    }
    CHECK_PATTERN(behind, BACKGROUND + (uint64_t)rank);
    CHECK_OK(weir_deregister(region));
}

TEST(gpudirect, a_receive_outlasts_its_registration, 2, NEEDS_GPU)
{
    const buffer_t out = buffer_create(DEVICE, BYTES);
    const buffer_t in = buffer_create(DEVICE, BYTES);
    weir_region_t *region = register_buffer(in);
    weir_request_t *request = NULL;
    settle_on(WEIR_PATH_GPUDIRECT, out, in, stream_create(NOW));
    buffer_fill(out, SENT);
    CHECK_OK(weir_irecv(in.at, BYTES, LEFT, 0, world, WEIR_NOW, &request));
    CHECK_OK(weir_deregister(region));
    barrier();
    CHECK_OK(weir_send(out.at, BYTES, RIGHT, 0, world, WEIR_NOW));
    CHECK_OK(weir_wait(1, &request, WEIR_NOW, NULL));
    CHECK_PATTERN(in, SENT);
}
