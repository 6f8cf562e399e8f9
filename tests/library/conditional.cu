/* Messages, plans and collectives in the body of a graph's WHILE or IF node. */
#include "harness/check_cuda.h"
#include "harness/rig.h"

#include <functional>
#include <weir/device.cuh>

enum { ROUNDS = 3 };

static __global__ void count_down(int *left, cudaGraphConditionalHandle condition,
                                  weir_device_comm_t comm)
{
    cudaGraphSetConditional(condition, --*left > 0 && !weir_device_is_aborted(weir_thread(), comm));
}

/* Runs the body once under IF, or up to `rounds` times under WHILE. */
static void run_in_body(stream_t stream, cudaGraphConditionalNodeType type, int rounds,
                        const std::function<void()> &enqueue)
{
    const buffer_t left = buffer_create(DEVICE, sizeof rounds);
    buffer_write(left, &rounds);
    weir_device_comm_t comm;
    CHECK_OK(weir_comm_for_device(world, stream.weir, &comm));
    cudaGraph_t graph = NULL;
    cudaGraphNode_t node = NULL;
    cudaGraphNodeParams parameters = {cudaGraphNodeTypeConditional};
    cudaConditionalNodeParams &conditional = parameters.conditional;
    CHECK_CUDA(cudaGraphCreate(&graph, 0));
    CHECK_CUDA(cudaGraphConditionalHandleCreate(&conditional.handle, graph, 1,
                                                cudaGraphCondAssignDefault));
    conditional.type = type;
    conditional.size = 1;
#if CUDART_VERSION >= 13000
    CHECK_CUDA(cudaGraphAddNode(&node, graph, NULL, NULL, 0, &parameters));
#else
    CHECK_CUDA(cudaGraphAddNode(&node, graph, NULL, 0, &parameters));
#endif
    CHECK_CUDA(cudaStreamBeginCaptureToGraph(stream.cuda, conditional.phGraph_out[0], NULL, NULL, 0,
                                             cudaStreamCaptureModeGlobal));
    enqueue();
    count_down<<<1, 1, 0, stream.cuda>>>((int *)left.at, conditional.handle, comm);
    CHECK_CUDA(cudaStreamEndCapture(stream.cuda, NULL));
    cudaGraphExec_t runnable = NULL;
    CHECK_CUDA(cudaGraphInstantiate(&runnable, graph, 0));
    CHECK_CUDA(cudaGraphDestroy(graph));
    rig->replay(runnable, stream);
    rig->drain(stream);
    rig->destroy_graph(runnable);
}

static void shift_in_body(stream_t stream, cudaGraphConditionalNodeType type, kind_t kind,
                          size_t bytes)
{
    test_context("node type %d, %zu bytes of %s memory", type, bytes, kind_names[kind]);
    const int rounds = type == cudaGraphCondTypeWhile ? ROUNDS : 1;
    const buffer_t buffer = buffer_filled(kind, bytes, rank);
    weir_plan_t *plan = plan_shift(buffer, buffer);
    weir_plan_t *empty = NULL;
    CHECK_OK(weir_plan_create(0, NULL, world, &empty));
    run_in_body(stream, type, rounds, [&] {
        rig->increment(stream, buffer);
        CHECK_OK(weir_plan_run(plan, stream.weir));
        CHECK_OK(weir_plan_run(empty, stream.weir));
    });
    CHECK_INCREMENTED(buffer, (rank + rounds * (ranks - 1)) % ranks, rounds);
    CHECK_OK(weir_plan_destroy(plan));
    CHECK_OK(weir_plan_destroy(empty));
}

TEST(conditional, plans_run_in_a_body, 1, NEEDS_CUDA)
{
    const stream_t stream = stream_create(DEVICE_STREAM);
    for (kind_t kind : {DEVICE, PINNED}) {
        shift_in_body(stream, cudaGraphCondTypeIf, kind, 8);
        shift_in_body(stream, cudaGraphCondTypeWhile, kind, 8);
        shift_in_body(stream, cudaGraphCondTypeWhile, kind, MIB);
    }
}

TEST(conditional, messages_run_in_a_body, 1, NEEDS_CUDA)
{
    const stream_t stream = stream_create(DEVICE_STREAM);
    for (size_t bytes : {(size_t)8, 2 * MIB}) {
        const buffer_t first = buffer_filled(DEVICE, bytes, rank);
        const buffer_t second = buffer_create(DEVICE, bytes);
        run_in_body(stream, cudaGraphCondTypeWhile, ROUNDS, [&] {
            shift_right(first, second, 0, world, stream);
            rig->increment(stream, second);
            shift_right(second, first, 0, world, stream);
        });
        CHECK_INCREMENTED(first, (rank + 2 * ROUNDS * (ranks - 1)) % ranks, ROUNDS);
    }
}

TEST(conditional, collectives_run_in_a_body, 1, NEEDS_CUDA)
{
    const stream_t stream = stream_create(DEVICE_STREAM);
    for (size_t bytes : {(size_t)8, 2 * MIB}) {
        const buffer_t buffer = buffer_filled(DEVICE, bytes, 7);
        run_in_body(stream, cudaGraphCondTypeWhile, ROUNDS, [&] {
            if (rank == ranks - 1)
                rig->increment(stream, buffer);
            CHECK_OK(weir_broadcast(buffer.at, bytes, ranks - 1, world, stream.weir));
            CHECK_OK(
                weir_allreduce(buffer.at, buffer.at, bytes, WEIR_U8, WEIR_MAX, world, stream.weir));
        });
        CHECK_INCREMENTED(buffer, 7, ROUNDS);
    }
}

/* Each round sums the last one's result over the ranks. */
TEST(conditional, dot_products_run_in_a_body, 1, NEEDS_CUDA)
{
    const stream_t stream = stream_create(DEVICE_STREAM);
    for (kind_t kind : {DEVICE, PINNED, PAGEABLE}) {
        double value = 3;
        const buffer_t buffer = buffer_create(kind, sizeof value);
        buffer_write(buffer, &value);
        run_in_body(stream, cudaGraphCondTypeWhile, ROUNDS, [&] {
            CHECK_OK(
                weir_dot(buffer.at, NULL, 1, WEIR_F64, (double *)buffer.at, world, stream.weir));
        });
        for (int round = 0; round < ROUNDS; round++)
            value *= ranks;
        CHECK_BYTES(buffer, &value);
    }
}

TEST(conditional, an_abort_ends_an_endless_loop, 2, NEEDS_CUDA)
{
    const stream_t stream = stream_create(DEVICE_STREAM);
    const buffer_t buffer = buffer_filled(DEVICE, MIB, rank);
    weir_plan_t *plan = plan_shift(buffer, buffer);
    if (rank == 0) {
        barrier();
        CHECK_OK(weir_comm_abort(world));
    } else {
        run_in_body(stream, cudaGraphCondTypeWhile, INT32_MAX, [&] {
            CHECK_OK(weir_plan_run(plan, stream.weir));
            barrier();
        });
    }
    CHECK_EQUAL(weir_comm_error(world), WEIR_ERR_ABORTED);
    CHECK_OK(weir_plan_destroy(plan));
}
