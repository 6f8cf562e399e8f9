/* WEIR_NOW beside the program's kernels. */
#include "base/counters.h"
#include "ext/ext.h"
#include "gpu/gpu.h"
#include "p2p/request.h"

#include "harness/rig.h"

#include <semaphore.h>
#include <unistd.h>

static const size_t sizes[] = {0, 8, 5000, 100 * KIB + 1, 5 * MIB + 3};
static buffer_t outs[COUNT_OF(sizes)], ins[COUNT_OF(sizes)];

static void create_buffers(kind_t kind)
{
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        outs[i] = buffer_filled(kind, sizes[i] + 1, i * ranks + rank);
        outs[i].bytes = sizes[i];
        ins[i] = slice(buffer_create(kind, sizes[i] + 1), 1, sizes[i]);
    }
}

static void check_buffers(void)
{
    for (size_t i = 1; i < COUNT_OF(sizes); i++)
        CHECK_PATTERN(ins[i], i * ranks + LEFT);
}

static void exchange_all(void)
{
    barrier();
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        weir_request_t *request = NULL;
        CHECK_OK(weir_irecv(ins[i].at, sizes[i], i % 2 ? LEFT : WEIR_ANY_SOURCE, (int)i, world,
                            WEIR_NOW, &request));
        CHECK_OK(weir_send(outs[i].at, sizes[i], RIGHT, (int)i, world, WEIR_NOW));
        CHECK_OK(weir_wait(1, &request, WEIR_NOW, NULL));
    }
}

static weir_gpu_t *gpu_of(buffer_t buffer)
{
    weir_memory_t memory;
    weir_gpu_t *gpu = NULL;
    CHECK_OK(weir_buffer_check(__func__, "buffer", buffer.at, 1, &memory));
    CHECK_OK(weir_gpu_of_memory_at_once(&memory, &gpu));
    return gpu;
}

/* Each of the next two needs a job of its own. */
TEST(first_message, the_first_does_not_wait_for_a_running_kernel, 2, NEEDS_GPU)
{
    create_buffers(DEVICE);
    if (rank != 1)
        CHECK(rig->while_busy(false, exchange_all));
    else
        exchange_all();
    check_buffers();
    for (int tries = 0; tries < 500 && !gpu_of(outs[1])->has_kernels; tries++)
        usleep(10 * 1000);
    CHECK(gpu_of(outs[1])->has_kernels);
}

TEST(first_on_full_gpu, nor_for_one_that_fills_the_gpu, 2, NEEDS_CUDA)
{
    create_buffers(DEVICE);
    barrier(); /* a kernel fills the buffers, and the ranks may share the GPU */
    if (rank == 0)
        CHECK(rig->while_busy(true, exchange_all));
    else
        exchange_all();
    check_buffers();
}

TEST(copy_engine, messages_between_nodes_need_no_kernel, 2, NEEDS_GPU)
{
    stream_create(DEVICE_STREAM); /* an idle one is no obstacle */
    for (kind_t kind = DEVICE; kind < (kind_t)rig->kinds; kind++) {
        const uint64_t before = weir_counters.by_copy_engine;
        test_context("%s memory", kind_names[kind]);
        create_buffers(kind);
        exchange_all();
        check_buffers();
        CHECK(weir_counters.by_copy_engine >= before + 2);
    }
}

TEST(copy_engine, no_message_overtakes_a_small_one, 2, NEEDS_GPU)
{
    static const struct {
        kind_t kind;
        size_t bytes;
    } messages[] = {{DEVICE, 8},   {DEVICE, 8 * KIB}, {PAGEABLE, 16},
                    {DEVICE, 100}, {DEVICE, MIB},     {DEVICE, 24}};
    weir_request_t *requests[COUNT_OF(messages)];
    buffer_t sent[COUNT_OF(messages)];
    const buffer_t in = buffer_create(PAGEABLE, MIB);
    for (size_t i = 0; i < COUNT_OF(messages); i++)
        sent[i] = buffer_filled(messages[i].kind, messages[i].bytes, i);
    for (size_t i = 0; i < COUNT_OF(messages); i++)
        CHECK_OK(weir_isend(sent[i].at, sent[i].bytes, RIGHT, 0, world, WEIR_NOW, &requests[i]));
    for (size_t i = 0; i < COUNT_OF(messages); i++) {
        weir_envelope_t envelope;
        CHECK_OK(weir_recv(in.at, in.bytes, LEFT, 0, world, WEIR_NOW, &envelope));
        CHECK_ENVELOPE(envelope, LEFT, 0, messages[i].bytes);
        CHECK_PATTERN(slice(in, 0, messages[i].bytes), i);
    }
    CHECK_OK(weir_wait(COUNT_OF(messages), requests, WEIR_NOW, NULL));
}

TEST(copy_engine, a_wait_on_a_stream_takes_over_the_open_receives, 2, NEEDS_GPU)
{
    const size_t large = COUNT_OF(sizes) - 1;
    weir_request_t *request = NULL;
    create_buffers(DEVICE);
    const stream_t stream = stream_create(DEVICE_STREAM);
    const uint64_t before = weir_counters.by_copy_engine;
    CHECK_OK(weir_irecv(ins[large].at, sizes[large], LEFT, 0, world, WEIR_NOW, &request));
    if (rank == 0)
        CHECK_OK(weir_wait(1, &request, stream.weir, NULL));
    barrier();
    if (rank == ranks - 1)
        CHECK_OK(weir_send(outs[large].at, sizes[large], 0, 0, world, stream.weir));
    rig->drain(stream);
    CHECK_EQUAL(weir_counters.by_copy_engine, before);
    barrier();
    if (rank != ranks - 1)
        CHECK_OK(weir_send(outs[large].at, sizes[large], RIGHT, 0, world, WEIR_NOW));
    CHECK_OK(weir_wait(1, &request, stream.weir, NULL));
    rig->drain(stream);
    CHECK_PATTERN(ins[large], large * ranks + LEFT);
}

/* As libweir-mpi does, it first has CUDA's copies of the buffer wait. It needs a job of its own. */
TEST(first_in_capture, the_first_message_spoils_no_capture, 2, NEEDS_CUDA)
{
    const stream_t other = rig->create_bare_stream();
    weir_memory_t memory;
    create_buffers(DEVICE);
    rig->begin_capture(other);
    rig->increment(other, outs[1]);
    CHECK_OK(weir_ext_locate(__func__, outs[1].at, outs[1].bytes, &memory));
    exchange_all();
    rig->destroy_graph(rig->end_capture(other));
    rig->destroy_stream(other);
    check_buffers();
}

/* cudaFree waits for the stream, and meanwhile blocks the CUDA calls of Weir's threads. */
TEST(copy_engine, a_receive_that_has_begun_completes_behind_a_free, 2, NEEDS_GPU)
{
    const stream_t stream = stream_create(DEVICE_STREAM);
    const buffer_t buffer = buffer_filled(rank == 0 ? DEVICE : PAGEABLE, 24 * MIB, rank);
    const buffer_t spare = buffer_create(DEVICE, 4 * MIB);
    const uint64_t before = weir_counters.by_copy_engine;
    weir_request_t *request = NULL;
    weir_gpus_sync(WEIR_ALL_GPUS); /* so that no earlier wait rules the copy engine out */
    if (rank == ranks - 1)
        CHECK_OK(weir_send(buffer.at, buffer.bytes, 0, 0, world, WEIR_NOW));
    if (rank != 0)
        return;
    CHECK_OK(weir_irecv(buffer.at, buffer.bytes, ranks - 1, 0, world, WEIR_NOW, &request));
    for (int done = 0; !done && weir_counters.by_copy_engine == before;)
        CHECK_OK(weir_test(1, &request, &done, NULL));
    CHECK(weir_counters.by_copy_engine > before);
    CHECK_OK(weir_wait(1, &request, stream.weir, NULL));
    buffer_destroy(spare);
    rig->drain(stream);
    CHECK_PATTERN(buffer, ranks - 1);
}

static bool has_crossed_in_part(void *arg)
{
    const weir_request_t *request = arg;
    return request->chan && weir_chan_passed(request->chan) > 2;
}

static bool has_copied_a_chunk(void *request)
{
    return ((const weir_request_t *)request)->op.chunks_issued > 0;
}

/* The last rank keeps the progress lock, and so moves no more, until rank 0's call has returned. */
static void wait_beside_stuck_peer(buffer_t buffer, int sender, stream_t stream)
{
    const int stuck = ranks - 1;
    const bool takes_part = rank == 0 || rank == stuck;
    weir_request_t *request = NULL;
    if (rank != stuck)
        barrier();
    if (takes_part)
        CHECK_OK(
            rank == sender
                ? weir_isend(buffer.at, buffer.bytes, stuck - rank, 0, world, WEIR_NOW, &request)
                : weir_irecv(buffer.at, buffer.bytes, stuck - rank, 0, world, WEIR_NOW, &request));
    weir_progress_lock();
    if (rank == stuck)
        barrier();
    if (takes_part)
        weir_progress_wait(rank ? has_crossed_in_part : has_copied_a_chunk, request);
    if (rank != stuck)
        weir_progress_unlock();
    barrier();
    if (rank == 0)
        CHECK_OK(weir_wait(1, &request, stream.weir, NULL));
    barrier();
    if (rank == stuck) {
        weir_progress_unlock();
        CHECK_OK(weir_wait(1, &request, WEIR_NOW, NULL));
    }
    rig->drain(stream);
    CHECK_PATTERN(buffer, takes_part ? sender : rank);
}

TEST(copy_engine, a_wait_on_a_stream_returns_while_a_peer_is_stuck_amid_a_message, 2, NEEDS_GPU)
{
    const stream_t stream = stream_create(DEVICE_STREAM);
    for (int sender = 0; sender < ranks; sender += ranks - 1) {
        const buffer_t buffer = buffer_filled(rank == 0 ? DEVICE : PAGEABLE, 20 * MIB + 3, rank);
        test_context("rank %d sends", sender);
        weir_gpus_sync(WEIR_ALL_GPUS);
        wait_beside_stuck_peer(buffer, sender, stream);
    }
}

/* A copy could be stuck behind the plan in a shared hardware queue, but its kernel helps. */
TEST(copy_engine, it_is_not_used_while_a_plan_may_wait, 2, NEEDS_GPU)
{
    const stream_t stream = stream_create(DEVICE_STREAM);
    const buffer_t message = buffer_filled(DEVICE, KIB, rank);
    create_buffers(DEVICE);
    weir_plan_t *plan = plan_shift(outs[2], ins[2]);
    if (rank == ranks - 1) {
        CHECK_OK(weir_recv(message.at, message.bytes, 0, 0, world, WEIR_NOW, NULL));
        CHECK_PATTERN(message, 0);
    }
    CHECK_OK(weir_plan_run(plan, stream.weir));
    if (rank == 0)
        CHECK_OK(weir_send(message.at, message.bytes, ranks - 1, 0, world, WEIR_NOW));
    CHECK_OK(weir_plan_destroy(plan));
    CHECK_PATTERN(ins[2], 2 * ranks + LEFT);
}

/* Only a sync of the whole GPU would show Weir that the plan's wait is over. */
static weir_plan_t *run_a_plan(void)
{
    const stream_t stream = stream_create(DEVICE_STREAM);
    weir_plan_t *plan = plan_shift(buffer_create(DEVICE, 8), buffer_create(DEVICE, 8));
    CHECK_OK(weir_plan_run(plan, stream.weir));
    rig->drain(stream);
    barrier();
    return plan;
}

/* Only rank 0's GPU is to be full, but the ranks may share it. */
static kind_t kind_for_takeover(void)
{
    return rank == 0 ? DEVICE : PAGEABLE;
}

TEST(takeover, the_copy_engine_takes_over_from_kernels_that_cannot_start, 2, NEEDS_GPU)
{
    create_buffers(kind_for_takeover());
    weir_plan_t *plan = run_a_plan();
    const uint64_t before = weir_counters.by_copy_engine;
    if (rank == 0)
        CHECK(rig->while_busy(true, exchange_all));
    else
        exchange_all();
    CHECK(rank != 0 || weir_counters.by_copy_engine >= before + 2);
    check_buffers();
    CHECK_OK(weir_plan_destroy(plan));
}

static const weir_queue_ops_t *prompt_ops;

static void dawdle(void *unused)
{
    (void)unused;
    usleep(2 * WEIR_TAKEOVER_DELAY / WEIR_MICROSECOND);
}

static weir_status_t write_word_late(weir_queue_t *queue, uint64_t address, uint64_t value)
{
    WEIR_TRY(prompt_ops->call(queue, dawdle, NULL));
    return prompt_ops->write_word(queue, address, value);
}

static void exchange_one(void)
{
    barrier();
    weir_request_t *request = NULL;
    CHECK_OK(weir_irecv(ins[2].at, sizes[2], LEFT, 0, world, WEIR_NOW, &request));
    CHECK_OK(weir_send(outs[2].at, sizes[2], RIGHT, 0, world, WEIR_NOW));
    CHECK_OK(weir_wait(1, &request, WEIR_NOW, NULL));
}

/* As it is beside many blocks that poll host memory. */
TEST(takeover, it_does_so_even_if_it_is_slow, 2, NEEDS_GPU)
{
    static weir_queue_ops_t slow_ops;
    create_buffers(kind_for_takeover());
    weir_plan_t *plan = run_a_plan();
    if (rank == 0) {
        weir_gpu_t *gpu = gpu_of(outs[2]);
        prompt_ops = gpu->queue.ops;
        slow_ops = *prompt_ops;
        slow_ops.write_word = write_word_late;
        gpu->copy_queues[0].ops = gpu->copy_queues[1].ops = &slow_ops;
        CHECK(rig->while_busy(true, exchange_one));
        gpu->copy_queues[0].ops = gpu->copy_queues[1].ops = prompt_ops;
    } else {
        exchange_one();
    }
    CHECK_PATTERN(ins[2], 2 * ranks + LEFT);
    CHECK_OK(weir_plan_destroy(plan));
}

static weir_request_t *under_way[2];

static void test_until_done(void)
{
    for (int done = 0; !done;)
        CHECK_OK(weir_test(COUNT_OF(under_way), under_way, &done, NULL));
}

static bool has_passed_a_chunk(weir_request_t *request)
{
    weir_progress_lock();
    weir_progress_poll();
    weir_progress_do_cuda_work();
    const bool has_passed = request->is_complete || (weir_op_has_desc(&request->op) &&
                                                     weir_op_rounds_passed(&request->op, 0));
    weir_progress_unlock();
    return has_passed;
}

TEST(takeover, it_goes_on_where_kernels_have_stopped, 2, NEEDS_GPU)
{
    const buffer_t out = buffer_filled(kind_for_takeover(), 24 * MIB + 3, rank);
    const buffer_t in = buffer_create(kind_for_takeover(), out.bytes);
    weir_plan_t *plan = run_a_plan();
    CHECK_OK(weir_irecv(in.at, in.bytes, LEFT, 0, world, WEIR_NOW, &under_way[0]));
    CHECK_OK(weir_isend(out.at, out.bytes, RIGHT, 0, world, WEIR_NOW, &under_way[1]));
    while (rank == 0 && !has_passed_a_chunk(under_way[1]))
        continue;
    if (rank == 0)
        CHECK(rig->while_busy(true, test_until_done));
    else
        test_until_done();
    CHECK_PATTERN(in, LEFT);
    CHECK_OK(weir_plan_destroy(plan));
}

static void await_semaphore(void *semaphore)
{
    sem_wait(semaphore);
}

TEST(copy_engine, an_abort_gives_back_the_credit_of_unsent_messages, 2, NEEDS_GPU)
{
    enum { SENDS = 10 };
    const buffer_t buffer = buffer_filled(DEVICE, 8 * KIB, rank);
    const weir_p2p_peer_t *peer = weir_p2p_peer(weir_comm_peer(world, ranks - 1));
    weir_request_t *requests[SENDS];
    weir_memory_t memory;
    weir_gpu_t *gpu = NULL;
    static sem_t may_copy;
    CHECK_OK(weir_buffer_check(__func__, "buffer", buffer.at, 1, &memory));
    CHECK_OK(weir_gpu_of_memory(&memory, &gpu));
    weir_gpus_sync(WEIR_ALL_GPUS);
    barrier();
    if (rank == 0) {
        weir_progress_lock();
        const uint64_t used = peer->credit_used;
        weir_progress_unlock();
        sem_init(&may_copy, 0, 0);
        CHECK_OK(gpu->queue.ops->call(&gpu->copy_queues[1], await_semaphore, &may_copy));
        for (int i = 0; i < SENDS; i++)
            CHECK_OK(
                weir_isend(buffer.at, buffer.bytes, ranks - 1, 0, world, WEIR_NOW, &requests[i]));
        CHECK_OK(weir_comm_abort(world));
        weir_progress_lock();
        CHECK(peer->credit_used <= used);
        weir_progress_unlock();
        sem_post(&may_copy);
    }
    while (weir_comm_error(world) == WEIR_OK)
        usleep(100);
}
