/* Pointers of several GPUs and of each kind. */
#include "driver/fixture.h"
#include "ext/ext.h"

#include <pthread.h>

TEST(memory, a_pointer_names_its_gpu_whichever_is_current, 1, 0)
{
    static const weir_memory_kind_t kinds[] = {[BY_MALLOC] = WEIR_MEMORY_DEVICE,
                                               [BY_POOL] = WEIR_MEMORY_DEVICE,
                                               [BY_MANAGED] = WEIR_MEMORY_MANAGED,
                                               [BY_MAP] = WEIR_MEMORY_DEVICE,
                                               [BY_MALLOC_HOST] = WEIR_MEMORY_PINNED};
    for (origin_t origin = BY_MALLOC; origin < COUNT_OF(kinds); origin++) {
        test_context("origin %d", origin);
        const char *pointer = (char *)allocate_on(AMPERE, origin, KIB) + 8;
        weir_memory_t memory;
        weir_device_t *device = NULL;
        stand_in_set_device(HOPPER_B);
        CHECK_OK(weir_buffer_check("f", "buf", pointer, 8, &memory));
        CHECK_EQUAL(memory.kind, kinds[origin]);
        CHECK_EQUAL(memory.address, (uintptr_t)pointer);
        CHECK_EQUAL(memory.exportable, origin == BY_MALLOC);
        CHECK_OK(weir_accelerator()->find(&memory, &device));
        CHECK(device == device_at(AMPERE));
    }
}

TEST(memory, a_second_context_is_another_device_of_the_same_gpu, 1, 0)
{
    weir_device_t *primary = device_at(HOPPER_B);
    weir_device_t *device = NULL;
    weir_memory_t memory;
    stand_in_push_new_context(HOPPER_B);
    CHECK_OK(weir_buffer_check("f", "buf", stand_in_allocate(BY_MALLOC, KIB), KIB, &memory));
    CHECK_OK(weir_accelerator()->find(&memory, &device));
    CHECK(device != primary);
    CHECK_EQUAL(device->ops->link_to(device, primary->uuid), WEIR_GPU_LINK_SAME);
}

TEST(memory, copies_to_an_mpi_calls_buffer_finish_at_once, 1, 0)
{
    for (origin_t origin = BY_MALLOC; origin <= BY_MAP; origin++) {
        test_context("origin %d", origin);
        const void *pointer = allocate_on(TURING, origin, KIB);
        weir_memory_t memory;
        CUcontext other = stand_in_set_device(HOPPER_A);
        CHECK(!stand_in_copies_wait(pointer));
        CHECK_OK(weir_ext_locate("f", pointer, KIB, &memory));
        CHECK(stand_in_copies_wait(pointer));
        CHECK(stand_in_current_context() == other);
    }
}

TEST(memory, a_capture_may_allocate_its_buffers, 1, 0)
{
    static char pageable[KIB];
    char *exposed = allocate_on(HOPPER_B, BY_MALLOC, KIB);
    char *scratch = stand_in_allocate(BY_GRAPH, KIB);
    CUstream cuda = stand_in_create_stream();
    weir_stream_t *stream = wrap(cuda);
    weir_window_t *window = NULL;
    CHECK_OK(weir_window_create(exposed, KIB, world, &window));
    stand_in_capture(cuda, true);
    CHECK_OK(weir_put(scratch + 1, 8, rank, 0, window, stream));
    CHECK_FAILS(weir_put(pageable, 8, rank, 0, window, stream), WEIR_ERR_UNSUPPORTED, "a CPU");
    CHECK_FAILS(weir_put((void *)KIB, 8, rank, 0, window, stream), WEIR_ERR_ARGUMENT,
                "neither host nor GPU memory");
    stand_in_capture(cuda, false);
    CHECK_OK(weir_window_destroy(window));
    CHECK_OK(weir_stream_destroy(stream));
}

TEST(memory, a_plan_or_window_needs_memory_that_exists, 1, 0)
{
    const buffer_t scratch = {allocate_on(HOPPER_B, BY_GRAPH, KIB), KIB, DEVICE};
    const weir_transfer_t transfer = transfer_of(WEIR_SEND, scratch, rank, 0);
    weir_window_t *window = NULL;
    weir_plan_t *plan = NULL;
    CHECK_FAILS(weir_window_create(scratch.at, KIB, world, &window), WEIR_ERR_ARGUMENT, "a graph");
    CHECK_FAILS(weir_plan_create(1, &transfer, world, &plan), WEIR_ERR_ARGUMENT, "a graph");
}

static void count_resets(void *resets)
{
    *(unsigned *)resets = weir_ext_count_resets();
}

/* libweir-mpi asks in any collective, also on host memory. */
TEST(memory, a_host_function_does_not_take_the_drivers_refusal_for_a_reset, 1, 0)
{
    stand_in_set_device(HOPPER_B);
    weir_stream_t *stream = wrap(stand_in_create_stream());
    const unsigned before = weir_ext_count_resets();
    unsigned seen = before + 1;
    CHECK_OK(weir_stream_call(stream, count_resets, &seen));
    CHECK_EQUAL(seen, before);
    CHECK_OK(weir_stream_destroy(stream));
}

/* Each rank sends from one of its GPUs, and receives on another. */
static void *shift_between_gpus(void *buffers)
{
    char *const *at = buffers;
    CUcontext before = stand_in_current_context();
    cpu_fill(contents_of(at[0], 5 * MIB), rank);
    shift_right((buffer_t){at[0], 5 * MIB, DEVICE}, (buffer_t){at[1], 5 * MIB, DEVICE}, 0, world,
                (stream_t){WEIR_NOW, NULL});
    CHECK_PATTERN(contents_of(at[1], 5 * MIB), LEFT);
    CHECK(stand_in_current_context() == before);
    CHECK_EQUAL(stand_in_capture_mode(), CU_STREAM_CAPTURE_MODE_GLOBAL);
    return NULL;
}

TEST(messages, a_message_leaves_its_threads_context_as_it_was, 2, 0)
{
    for (origin_t origin = BY_MALLOC; origin <= BY_MAP; origin++) {
        test_context("origin %d", origin);
        void *buffers[] = {allocate_on(rank % 2, origin, 5 * MIB),
                           allocate_on(AMPERE, origin, 5 * MIB)};
        stand_in_set_device(TURING);
        shift_between_gpus(buffers);
        pthread_t without_context;
        memset(stand_in_contents(buffers[1]), 0, 5 * MIB);
        CHECK_EQUAL(pthread_create(&without_context, NULL, shift_between_gpus, buffers), 0);
        CHECK_EQUAL(pthread_join(without_context, NULL), 0);
    }
}

TEST(messages, a_gpus_first_message_spoils_no_capture, 2, 0)
{
    void *buffers[] = {allocate_on(TURING, BY_MALLOC, 5 * MIB),
                       allocate_on(TURING, BY_POOL, 5 * MIB)};
    CUstream cuda = stand_in_create_stream();
    stand_in_capture(cuda, true);
    shift_between_gpus(buffers);
    stand_in_capture(cuda, false);
}

/* They pin memory, map the peer's GPU, and open another GPU of the process. */
TEST(captures, first_messages_may_be_captured, 2, 0)
{
    const buffer_t far = {allocate_on(AMPERE, BY_MALLOC, MIB), MIB, DEVICE};
    const buffer_t scratch = {allocate_on(rank, BY_GRAPH, MIB), MIB, DEVICE};
    CUstream cuda = stand_in_create_stream();
    const stream_t stream = {wrap(cuda), cuda};
    barrier();
    stand_in_capture(cuda, true);
    shift_right(scratch, far, 0, world, stream);
    CHECK(stand_in.enqueued.stream == cuda);
    CHECK_EQUAL(stand_in_capture_mode(), CU_STREAM_CAPTURE_MODE_GLOBAL);
    stand_in_capture(cuda, false);
    CHECK_OK(weir_stream_destroy(stream.weir));
}

/* The first GPU has pinned Weir's shared memory for both, and its pool memory outlives it. */
TEST(reset, messages_go_on_after_a_reset_of_either_gpu, 2, 0)
{
    void *pooled[] = {allocate_on(HOPPER_A, BY_POOL, 5 * MIB),
                      allocate_on(HOPPER_A, BY_POOL, 5 * MIB)};
    void *others[] = {allocate_on(HOPPER_B, BY_MALLOC, 5 * MIB),
                      allocate_on(HOPPER_B, BY_MALLOC, 5 * MIB)};
    for (int round = 0; round < 2; round++) {
        shift_between_gpus(pooled);
        shift_between_gpus(others);
        memset(stand_in_contents(others[1]), 0, 5 * MIB);
        memset(stand_in_contents(pooled[1]), 0, 5 * MIB);
        barrier();
        stand_in_set_device(round ? HOPPER_B : HOPPER_A);
        stand_in_reset_device();
        shift_between_gpus(round ? pooled : others);
    }
}

TEST(reset, kernels_are_loaded_again, 1, 0)
{
    for (int round = 0; round < 2; round++) {
        stand_in_set_device(AMPERE);
        weir_stream_t *stream = wrap(stand_in_create_stream());
        weir_device_t *device = device_at(AMPERE);
        weir_queue_t queue;
        CHECK_OK(device->ops->create_queue(device, &queue));
        CHECK_OK(queue.ops->launch_serialized(
            &queue, &(weir_kernel_t){&(weir_function_t){0}, 1, 1, &round, sizeof round, 0}, 0));
        CHECK_OK(weir_stream_destroy(stream));
        stand_in_reset_device();
    }
}
