/* What only the real CUDA does to a waiting stream. */
#include "harness/check_cuda.h"
#include "harness/rig.h"

#include <thread>
#include <unistd.h>

static void exchange_on(cudaStream_t cuda, uint64_t seed)
{
    stream_t stream = {NULL, cuda};
    buffer_t out = buffer_filled(DEVICE, 100 * KIB, seed + rank);
    buffer_t in = buffer_create(DEVICE, 100 * KIB);
    CHECK_OK(weir_stream_from_cuda(cuda, &stream.weir));
    rig->increment(stream, out);
    shift_right(out, in, 0, world, stream);
    CHECK_OK(weir_stream_destroy(stream.weir));
    CHECK_CUDA(cudaStreamSynchronize(cuda));
    CHECK_INCREMENTED(in, seed + LEFT, 1);
}

TEST(cuda, default_streams_work, 1, NEEDS_CUDA)
{
    exchange_on(NULL, 10);
    exchange_on(cudaStreamLegacy, 20);
    exchange_on(cudaStreamPerThread, 30);
}

TEST(cuda, a_thread_that_never_called_cuda_may_send, 1, NEEDS_CUDA)
{
    buffer_t out = buffer_filled(DEVICE, MIB, rank);
    buffer_t in = buffer_create(POOL, MIB);
    for (stream_mode_t mode : {NOW, DEVICE_STREAM}) {
        stream_t stream = stream_create(mode);
        buffer_fill(in, 999);
        std::thread([&] { shift_right(out, in, 0, world, stream); }).join();
        CHECK_OK(weir_stream_sync(stream.weir));
        CHECK_PATTERN(in, LEFT);
    }
}

static __global__ void never_used_before(char *byte)
{
    *byte = 0;
}

/* Both calls may wait for the whole GPU while they hold the driver's locks. */
static void receive_while_in_cuda(kind_t kind, size_t bytes, bool frees)
{
    test_context("%zu bytes of %s memory", bytes, kind_names[kind]);
    stream_t stream = stream_create(DEVICE_STREAM);
    buffer_t buffer = buffer_filled(kind, bytes, rank);
    buffer_t spare = buffer_create(DEVICE, 4 * MIB);
    if (rank == 0)
        CHECK_OK(weir_recv(buffer.at, bytes, ranks - 1, 0, world, stream.weir, NULL));
    barrier();
    if (rank == 0 && frees)
        buffer_destroy(spare);
    if (rank == 0 && !frees)
        never_used_before<<<1, 1>>>(spare.at);
    if (rank == ranks - 1) {
        usleep(30 * 1000);
        CHECK_OK(weir_send(buffer.at, bytes, 0, 0, world, WEIR_NOW));
    }
    CHECK_CUDA(cudaDeviceSynchronize());
    if (rank == 0)
        CHECK_PATTERN(buffer, ranks - 1);
}

TEST(cuda, a_receive_completes_behind_a_lazy_load_or_a_free, 2, NEEDS_CUDA)
{
    receive_while_in_cuda(DEVICE, 20 * MIB, false);
    receive_while_in_cuda(DEVICE, 8, true);
    receive_while_in_cuda(DEVICE, 20 * MIB, true);
    receive_while_in_cuda(PAGEABLE, 20 * MIB, true);
}

static buffer_t allocate_in_capture(stream_t stream, size_t bytes)
{
    buffer_t buffer = {NULL, bytes, POOL};
    CHECK_CUDA(cudaMallocAsync(&buffer.at, bytes, stream.cuda));
    return buffer;
}

static void copy_on(stream_t stream, buffer_t to, buffer_t from)
{
    CHECK_CUDA(cudaMemcpyAsync(to.at, from.at, to.bytes, cudaMemcpyDefault, stream.cuda));
}

static void run_and_destroy(void *graph, stream_t stream, int times)
{
    for (int i = 0; i < times; i++)
        rig->replay(graph, stream);
    CHECK_OK(weir_stream_sync(stream.weir));
    rig->destroy_graph(graph);
    barrier();
}

TEST(cuda, a_capture_may_allocate_its_buffers, 1, NEEDS_CUDA | NEEDS_ONE_NODE)
{
    stream_t stream = stream_create(DEVICE_STREAM);
    buffer_t own = buffer_filled(DEVICE, MIB, rank);
    buffer_t exposed = buffer_create(DEVICE, MIB);
    buffer_t result = buffer_create(DEVICE, MIB);
    weir_window_t *window = NULL;
    CHECK_OK(weir_window_create(exposed.at, MIB, world, &window));
    CHECK_OK(weir_broadcast(result.at, MIB, 0, world, stream.weir));

    rig->begin_capture(stream);
    buffer_t scratch = allocate_in_capture(stream, MIB);
    copy_on(stream, scratch, own);
    CHECK_OK(weir_put(scratch.at, MIB, RIGHT, 0, window, stream.weir));
    CHECK_OK(weir_broadcast(scratch.at, MIB, 0, world, stream.weir));
    copy_on(stream, result, scratch);
    CHECK_CUDA(cudaFreeAsync(scratch.at, stream.cuda));
    run_and_destroy(rig->end_capture(stream), stream, 2);
    CHECK_PATTERN(exposed, LEFT);
    CHECK_PATTERN(result, 0);
    CHECK_OK(weir_window_destroy(window));
}

TEST(cuda, a_graphs_allocation_serves_later_captures_and_calls, 1, NEEDS_CUDA)
{
    stream_t stream = stream_create(DEVICE_STREAM);
    buffer_t own = buffer_filled(DEVICE, KIB, rank);
    buffer_t first = buffer_create(DEVICE, KIB);
    buffer_t second = buffer_create(DEVICE, KIB);
    CHECK_OK(weir_broadcast(first.at, KIB, 0, world, stream.weir));

    rig->begin_capture(stream);
    buffer_t scratch = allocate_in_capture(stream, KIB);
    copy_on(stream, scratch, own);
    void *allocating = rig->end_capture(stream);
    rig->begin_capture(stream);
    CHECK_OK(weir_broadcast(scratch.at, KIB, ranks - 1, world, stream.weir));
    copy_on(stream, second, scratch);
    CHECK_CUDA(cudaFreeAsync(scratch.at, stream.cuda));
    void *freeing = rig->end_capture(stream);

    rig->replay(allocating, stream);
    shift_right(scratch, first, 0, world, stream);
    run_and_destroy(freeing, stream, 1);
    rig->destroy_graph(allocating);
    CHECK_PATTERN(first, LEFT);
    CHECK_PATTERN(second, ranks - 1);
}

TEST(cuda, captured_messages_may_use_a_captures_allocation, 1, NEEDS_CUDA)
{
    stream_t stream = stream_create(DEVICE_STREAM);
    buffer_t own = buffer_filled(DEVICE, MIB, rank);
    buffer_t result = buffer_create(DEVICE, MIB);
    rig->begin_capture(stream);
    buffer_t scratch = allocate_in_capture(stream, MIB);
    shift_right(own, scratch, 0, world, stream);
    shift_right(scratch, result, 0, world, stream);
    CHECK_CUDA(cudaFreeAsync(scratch.at, stream.cuda));
    run_and_destroy(rig->end_capture(stream), stream, 2);
    CHECK_PATTERN(result, (LEFT + ranks - 1) % ranks);
}

static void follow(stream_t later, stream_t earlier)
{
    cudaEvent_t event = NULL;
    CHECK_CUDA(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
    CHECK_CUDA(cudaEventRecord(event, earlier.cuda));
    CHECK_CUDA(cudaStreamWaitEvent(later.cuda, event));
    CHECK_CUDA(cudaEventDestroy(event));
}

/* The second copy is launched once the graph and its first copy are gone, and on another stream. */
TEST(cuda, messages_run_in_the_branches_and_copies_of_a_graph, 1, NEEDS_CUDA)
{
    const stream_t streams[] = {stream_create(DEVICE_STREAM), stream_create(DEVICE_STREAM)};
    const buffer_t out = buffer_filled(DEVICE, 100 * KIB, rank);
    const buffer_t in[] = {buffer_create(DEVICE, out.bytes), buffer_create(DEVICE, out.bytes)};
    cudaGraph_t graph = NULL;
    cudaGraphExec_t copies[2];
    rig->begin_capture(streams[0]);
    rig->increment(streams[0], out);
    follow(streams[1], streams[0]);
    weir_request_t *requests[2][2];
    for (int i = 0; i < 2; i++) {
        CHECK_OK(weir_irecv(in[i].at, out.bytes, LEFT, i, world, streams[i].weir, &requests[i][0]));
        CHECK_OK(weir_isend(out.at, out.bytes, RIGHT, i, world, streams[i].weir, &requests[i][1]));
    }
    for (int i = 0; i < 2; i++)
        CHECK_OK(weir_wait(2, requests[i], streams[i].weir, NULL));
    follow(streams[0], streams[1]);
    CHECK_CUDA(cudaStreamEndCapture(streams[0].cuda, &graph));
    for (cudaGraphExec_t &copy : copies)
        CHECK_CUDA(cudaGraphInstantiate(&copy, graph, 0));
    CHECK_CUDA(cudaGraphDestroy(graph));
    for (int i = 0; i < 2; i++)
        run_and_destroy(copies[i], streams[i], 2);
    for (const buffer_t &buffer : in)
        CHECK_INCREMENTED(buffer, LEFT, 4);
}
