#include "net/gpudirect_fixture.h"

#include <stdlib.h>
#include <unistd.h>

uint64_t count_received(weir_path_t path)
{
    weir_progress_lock();
    const uint64_t count = weir_counters.received[path];
    weir_progress_unlock();
    return count;
}

weir_region_t *register_buffer(buffer_t buffer)
{
    weir_region_t *region = NULL;
    CHECK_OK(weir_register(buffer.at, buffer.bytes, world, &region));
    return region;
}

bool shift_takes(weir_path_t path, buffer_t out, buffer_t in, stream_t stream)
{
    static uint64_t seed;
    const uint64_t before = count_received(path);
    seed += (uint64_t)ranks;
    buffer_fill(out, seed + (uint64_t)rank);
    weir_request_t *requests[2];
    CHECK_OK(weir_irecv(in.at, in.bytes, LEFT, 0, world, stream.weir, &requests[0]));
    rig->drain(stream);
    CHECK_OK(weir_comm_error(world));
    barrier();
    CHECK_OK(weir_isend(out.at, out.bytes, RIGHT, 0, world, stream.weir, &requests[1]));
    CHECK_OK(weir_wait(2, requests, stream.weir, NULL));
    rig->drain(stream);
    CHECK_PATTERN(slice(in, 0, out.bytes), seed + (uint64_t)LEFT);
    return count_received(path) > before;
}

bool holds_on_all(bool holds)
{
    MPI_Allreduce(MPI_IN_PLACE, &holds, 1, MPI_C_BOOL, MPI_LAND, MPI_COMM_WORLD);
    return holds;
}

void settle_on(weir_path_t path, buffer_t out, buffer_t in, stream_t stream)
{
    for (int tries = 0; !holds_on_all(shift_takes(path, out, in, stream)); tries++)
        CHECK(tries < MOST_TRIES);
}

void settle_on_slots(weir_path_t path, stream_t stream)
{
    settle_on(path, buffer_create(DEVICE, BYTES), buffer_create(DEVICE, BYTES), stream);
}

weir_window_t *create_window(buffer_t *memory, weir_comm_t *comm)
{
    weir_window_t *window = NULL;
    *memory = buffer_filled(DEVICE, FLAG_AT + sizeof(uint64_t), BACKGROUND);
    buffer_write(slice(*memory, FLAG_AT, sizeof(uint64_t)), &(uint64_t){0});
    buffer_fill(slice(*memory, PUT_FROM, BYTES), SENT + (uint64_t)rank);
    CHECK_OK(weir_window_create(memory->at, memory->bytes, comm, &window));
    return window;
}

void put_right(buffer_t memory, weir_window_t *window, stream_t stream)
{
    CHECK_OK(weir_put_signal(memory.at + PUT_FROM, BYTES, RIGHT, PUT_AT, FLAG_AT, 1, window,
                             stream.weir));
    CHECK_OK(weir_wait_value(FLAG_AT, WEIR_GEQ, 1, window, stream.weir));
}

uint64_t count_bytes_through_host(void)
{
    weir_progress_lock();
    const uint64_t bytes = weir_counters.collective_bytes_down + weir_counters.collective_bytes_up;
    weir_progress_unlock();
    return bytes;
}

bool sum_is_direct(stream_t stream)
{
    const size_t count = (size_t)ranks * BYTES / sizeof(int32_t);
    const buffer_t sums = buffer_create(DEVICE, count * sizeof(int32_t));
    int32_t *values = malloc(sums.bytes);
    CHECK(values);
    for (size_t i = 0; i < count; i++)
        values[i] = (int32_t)i + rank;
    buffer_write(sums, values);
    const uint64_t before = count_bytes_through_host();
    CHECK_OK(weir_allreduce(sums.at, sums.at, count, WEIR_I32, WEIR_SUM, world, stream.weir));
    rig->drain(stream);
    for (size_t i = 0; i < count; i++)
        values[i] = ranks * (int32_t)i + ranks * (ranks - 1) / 2;
    CHECK_BYTES(sums, values);
    free(values);
    buffer_destroy(sums);
    return count_bytes_through_host() == before;
}

long settle_counts(stream_t stream)
{
    settle_on_slots(WEIR_PATH_GPUDIRECT_RING, stream);
    for (int tries = 0; adapter_counts.attached - adapter_counts.detached > 1; tries++) {
        CHECK(tries < MOST_TRIES);
        CHECK_OK(weir_comm_error(world));
        usleep(5000);
    }
    barrier();
    return adapter_counts.registered - adapter_counts.deregistered;
}

weir_plan_t *plan_one_way(buffer_t buffer)
{
    const weir_transfer_t transfer = rank == SENDER ? transfer_of(WEIR_SEND, buffer, RECEIVER, 0)
                                                    : transfer_of(WEIR_RECV, buffer, SENDER, 0);
    weir_region_t *region = register_buffer(buffer);
    weir_plan_t *plan = NULL;
    CHECK_OK(weir_plan_create(rank <= RECEIVER, &transfer, world, &plan));
    CHECK_OK(weir_deregister(region));
    barrier(); /* so that no abort finds a rank still making the plan */
    return plan;
}
