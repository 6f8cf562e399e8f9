/* What Weir costs a rank: memory, and the progress thread's time. */
#include "faults/sabotage.h"
#include "faults/traffic.h"
#include "peer/peer.h"
#include "sim/memory.h"

#include <stdio.h>
#include <unistd.h>

#define BUDGET (64 * (long)MIB)

/* Every rank to every rank, so that whatever is made for a peer is made. */
static void send_to_all(const traffic_t *traffic, size_t bytes)
{
    for (int distance = 1; distance < ranks; distance++) {
        weir_stream_t *stream = traffic->stream.weir;
        weir_request_t *request = NULL;
        CHECK_OK(weir_isend(traffic->out.at, bytes, (rank + distance) % ranks, 0, world, stream,
                            &request));
        CHECK_OK(weir_recv(traffic->in.at, bytes, (rank + ranks - distance) % ranks, 0, world,
                           stream, NULL));
        CHECK_OK(weir_wait(1, &request, WEIR_NOW, NULL));
        CHECK_OK(weir_stream_sync(stream));
    }
}

/* Only differences mean anything. A real driver counts for all ranks together. */
static long taken_from_driver(void)
{
    return rig == &sim_rig ? (long)sim_allocated_bytes() : -gpu_free_bytes() / ranks;
}

/* The driver's own count is taken too. It has whole pages, and on a real GPU Weir's code. */
TEST(footprint, a_rank_takes_under_64_mib_of_gpu_and_of_pinned_memory, 8,
     NEEDS_GPU | NEEDS_FIRST_USE)
{
    const size_t bytes = rig->offers & NEEDS_CUDA ? 256 * MIB : 9 * MIB; /* more than any ring */
    traffic_t traffic[] = {traffic_create(DEVICE, bytes, stream_create(NOW)),
                           traffic_create(POOL, bytes, stream_create(NOW))};
    barrier();
    const long before = taken_from_driver();
    barrier();
    create_world();
    for (int i = 0; i < 2; i++) {
        traffic[i].comm = world;
        traffic[i].stream = stream_create(i ? DEVICE_STREAM : NOW);
        send_to_all(&traffic[i], 100 * KIB);
        CHECK_OK(traffic_run(&traffic[i], MESSAGES));
        traffic[i].bytes /= 4;
        CHECK_OK(traffic_run(&traffic[i], COLLECTIVES));
    }
    barrier();
    const long by_driver = taken_from_driver() - before;
    if (rank == 0)
        printf(
            "a rank holds %.1f MiB of pinned and %.1f MiB of GPU memory; the driver counts %.1f\n",
            (double)holdings.pinned_bytes / MIB, (double)holdings.gpu_bytes / MIB,
            (double)by_driver / MIB);
    CHECK(holdings.pinned_bytes > 0 && holdings.pinned_bytes < BUDGET);
    CHECK(holdings.gpu_bytes > 0 && holdings.gpu_bytes < BUDGET);
    CHECK(by_driver < BUDGET);
    if (rig == &sim_rig) /* on a real GPU, another program may free memory meanwhile */
        CHECK(by_driver >= holdings.gpu_bytes);
    barrier();
}

static atomic_long polls;

WRAP(bool, weir_peer_group_poll, weir_peer_group_t *group)
{
    polls++;
    return real_weir_peer_group_poll(group);
}

/* It naps 50 times for a millisecond, and then looks four times a second. */
TEST(sleep, the_progress_thread_sleeps_while_nothing_is_armed, 1, NEEDS_ONE_NODE)
{
    traffic_t traffic = traffic_create(DEVICE, 100 * KIB, stream_create(DEVICE_STREAM));
    weir_plan_t *plan = NULL;
    weir_window_t *window = NULL;
    traffic_run_all(&traffic);
    CHECK_OK(traffic_plan(&traffic, &plan));
    CHECK_OK(weir_plan_run(plan, traffic.stream.weir));
    CHECK_OK(weir_window_create(traffic.out.at, traffic.bytes, world, &window));
    CHECK_OK(weir_stream_sync(traffic.stream.weir));
    barrier();
    const double start = MPI_Wtime();
    CHECK(atomic_exchange(&polls, 0) > 0);
    usleep(500 * 1000);
    const long while_idle = polls;
    CHECK((double)while_idle < 64 + 4 * (MPI_Wtime() - start));
    barrier();
    CHECK_OK(weir_window_destroy(window));
    CHECK_OK(weir_plan_destroy(plan));
}
