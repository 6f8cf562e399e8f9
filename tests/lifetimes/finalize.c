/* Calls after MPI_Finalize, on handles from before it. */
#include "harness/rig.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <weir/detail/layout.h>

#define CHECK_LATE(call) CHECK_FAILS(call, WEIR_ERR_STATE, "MPI_Finalize")

enum { PUT = 1, REUSED = 2, BYTES = 100 * KIB };

static buffer_t out, in;

static void call_on_comm(weir_comm_t *comm)
{
    const weir_transfer_t transfer = transfer_of(WEIR_SEND, out, RIGHT, 0);
    const weir_halo_t halo = {.size = sizeof halo,
                              .dimensions = 1,
                              .ranks = {ranks},
                              .cells = {8},
                              .ghosts = {1},
                              .element_bytes = 8,
                              .field_count = 1,
                              .fields = (void *[]){in.at}};
    CHECK_LATE(weir_comm_abort(comm));
    CHECK_LATE(weir_comm_error(comm));
    CHECK_LATE(weir_comm_rank(comm, &(int){0}));
    CHECK_LATE(weir_comm_size(comm, &(int){0}));
    CHECK_LATE(weir_probe(LEFT, 0, comm, NULL));
    CHECK_LATE(weir_iprobe(LEFT, 0, comm, &(int){0}, NULL));
    CHECK_LATE(weir_plan_create(1, &transfer, comm, &(weir_plan_t *){NULL}));
    CHECK_LATE(weir_plan_create_halo(&halo, comm, &(weir_plan_t *){NULL}));
    CHECK_LATE(weir_register(in.at, BYTES, comm, &(weir_region_t *){NULL}));
    CHECK_LATE(weir_window_create(in.at, BYTES, comm, &(weir_window_t *){NULL}));
}

static void call_messages(weir_comm_t *comm, weir_stream_t *stream)
{
    CHECK_LATE(weir_send(NULL, 0, RIGHT, 0, comm, stream));
    CHECK_LATE(weir_send(out.at, BYTES, RIGHT, 0, comm, stream));
    CHECK_LATE(weir_recv(in.at, BYTES, LEFT, 0, comm, stream, NULL));
    CHECK_LATE(weir_isend(out.at, BYTES, RIGHT, 0, comm, stream, &(weir_request_t *){NULL}));
    CHECK_LATE(weir_irecv(in.at, BYTES, LEFT, 0, comm, stream, &(weir_request_t *){NULL}));
}

static void call_collectives(weir_comm_t *comm, weir_stream_t *stream)
{
    const size_t bytes[] = {8, 8};
    const size_t offsets[] = {0, 8};
    CHECK_LATE(weir_barrier(comm, stream));
    CHECK_LATE(weir_broadcast(in.at, 8, 0, comm, stream));
    CHECK_LATE(weir_allgather(out.at, in.at, 8, comm, stream));
    CHECK_LATE(weir_gather(out.at, in.at, 8, 0, comm, stream));
    CHECK_LATE(weir_scatter(out.at, in.at, 8, 0, comm, stream));
    CHECK_LATE(weir_alltoall(out.at, in.at, 8, comm, stream));
    CHECK_LATE(weir_allgatherv(out.at, in.at, bytes, offsets, comm, stream));
    CHECK_LATE(weir_alltoallv(out.at, bytes, offsets, in.at, bytes, offsets, comm, stream));
    CHECK_LATE(weir_reduce(out.at, in.at, 8, WEIR_U8, WEIR_SUM, 0, comm, stream));
    CHECK_LATE(weir_allreduce(out.at, in.at, 8, WEIR_U8, WEIR_SUM, comm, stream));
    CHECK_LATE(weir_reduce_scatter(out.at, in.at, 8, WEIR_U8, WEIR_SUM, comm, stream));
}

static void call_on_objects(weir_plan_t *plan, weir_window_t *window, weir_stream_t *stream)
{
    const weir_access_t access = {sizeof access, WEIR_SIGNAL, RIGHT, .bytes = 8};
    CHECK_LATE(weir_plan_start(plan, stream));
    CHECK_LATE(weir_plan_wait(plan, stream));
    CHECK_LATE(weir_plan_run(plan, stream));
    CHECK_LATE(weir_put(out.at, 8, RIGHT, 0, window, stream));
    CHECK_LATE(weir_get(out.at, 8, RIGHT, 0, window, stream));
    CHECK_LATE(weir_put_signal(out.at, 8, RIGHT, 0, 8, 1, window, stream));
    CHECK_LATE(weir_wait_value(0, WEIR_EQ, 1, window, stream));
    CHECK_LATE(weir_window_batch(1, &access, window, stream));
    CHECK_LATE(weir_shared_allocate(8, stream, &(void *){NULL}));
}

static void call_on_stream(weir_stream_t *stream)
{
    CHECK_LATE(weir_stream_call(stream, free, NULL));
    CHECK_LATE(weir_stream_sync(stream));
    CHECK_LATE(weir_wait(0, NULL, stream, NULL));
}

static void *release_soon(void *hold)
{
    usleep(200 * 1000);
    hold_release(hold);
    return NULL;
}

/* Rank 0's last put is still enqueued when the ranks call MPI_Finalize. */
static void finalize_with_a_late_put(weir_window_t *window, stream_t stream)
{
    pthread_t thread = {0};
    if (rank == 0) {
        hold_t *hold = stream_hold(stream);
        CHECK_OK(weir_put(out.at, BYTES, 1, 0, window, stream.weir));
        CHECK_EQUAL(pthread_create(&thread, NULL, release_soon, hold), 0);
    }
    barrier();
    MPI_Finalize();
    buffer_fill(in, REUSED);
    if (rank == 0)
        pthread_join(thread, NULL);
    else
        usleep(300 * 1000);
    CHECK_PATTERN(in, REUSED);
}

static void *capture_shift(stream_t stream)
{
    rig->begin_capture(stream);
    shift_right(out, in, 0, world, stream);
    return rig->end_capture(stream);
}

/* It ends the process, as the harness would go on to call the MPI. */
TEST(finalized, every_call_fails_and_destroys_still_work, 2, NEEDS_GPU)
{
    weir_comm_t *aborted = NULL;
    weir_window_t *window = NULL;
    weir_request_t *requests[2] = {NULL, NULL};
    weir_region_t *region = NULL;
    void *shared = NULL;
    const stream_t streams[] = {stream_create(DEVICE_STREAM), stream_create(HOST_STREAM),
                                stream_create(NOW)};
    weir_stream_t *on_gpu = streams[0].weir;
    CHECK_EQUAL(ranks, 2);
    out = buffer_filled(DEVICE, BYTES, PUT);
    in = buffer_create(DEVICE, BYTES);
    weir_plan_t *plan = plan_shift(out, in);
    CHECK_OK(weir_shared_allocate(8, on_gpu, &shared));
    CHECK_OK(weir_comm_create(MPI_COMM_WORLD, NULL, &aborted));
    CHECK_OK(weir_comm_abort(aborted));
    CHECK_OK(weir_window_create(in.at, BYTES, world, &window));
    CHECK_OK(weir_register(out.at, BYTES, world, &region));
    CHECK_OK(weir_plan_run(plan, on_gpu));
    CHECK_OK(weir_allreduce(out.at, in.at, 8, WEIR_U8, WEIR_SUM, world, on_gpu));
    CHECK_OK(weir_put(out.at, 8, RIGHT, 8, window, on_gpu));
    void *graph = capture_shift(streams[0]);
    CHECK_OK(weir_stream_sync(on_gpu));
    for (size_t i = 0; i < COUNT_OF(requests); i++)
        CHECK_OK(weir_irecv(shared, 8, LEFT, 0, world, WEIR_NOW, &requests[i]));
    finalize_with_a_late_put(window, streams[0]);
    rig->replay(graph, streams[0]); /* no thread answers it any more, so it must do nothing */
    rig->destroy_graph(graph);

    CHECK_LATE(weir_comm_create(MPI_COMM_WORLD, NULL, &(weir_comm_t *){NULL}));
    CHECK_LATE(weir_stream_create_host(&(weir_stream_t *){NULL}));
    CHECK_LATE(weir_stream_from_cuda(streams[0].cuda, &(weir_stream_t *){NULL}));
    CHECK_LATE(weir_test(0, NULL, &(int){0}, NULL));
    call_on_comm(world);
    call_on_comm(aborted);
    for (size_t i = 0; i < COUNT_OF(streams); i++) {
        call_on_stream(streams[i].weir);
        call_messages(world, streams[i].weir);
        call_collectives(world, streams[i].weir);
        call_collectives(aborted, streams[i].weir);
        call_on_objects(plan, window, streams[i].weir);
    }
    CHECK_LATE(weir_comm_export(world, on_gpu, WEIR_DEVICE_LAYOUT, &(weir_device_comm_t){0}));
    CHECK_LATE(weir_plan_export(plan, WEIR_DEVICE_LAYOUT, &(weir_device_plan_t){0}));
    CHECK_LATE(weir_window_export(window, on_gpu, WEIR_DEVICE_LAYOUT, &(weir_device_window_t){0}));
    CHECK_LATE(weir_wait(1, &requests[0], WEIR_NOW, NULL));
    CHECK_LATE(weir_test(1, &requests[1], &(int){0}, NULL));

    CHECK_OK(weir_window_destroy(window));
    CHECK_OK(weir_plan_destroy(plan)); /* that waits for the GPU, and so for the graph */
    CHECK_PATTERN(in, REUSED);
    CHECK_OK(weir_deregister(region));
    CHECK_OK(weir_comm_destroy(aborted));
    CHECK_OK(weir_comm_destroy(world));
    CHECK_OK(weir_shared_free(shared));
    rig_release_all();
    if (rank == 0)
        printf("passed  %s\n", __func__);
    _exit(0);
}
