/* On which GPU a stream's work is enqueued. */
#include "driver/fixture.h"

#include <gdsync.h>
#include <pthread.h>
#include <weir/detail/layout.h>

static const CUstream defaults[] = {NULL, CU_STREAM_LEGACY, CU_STREAM_PER_THREAD};

#define CHECK_ENQUEUED(on, cuda)                                                                   \
    CHECK(stand_in.enqueued.ordinal == (on) && stand_in.enqueued.stream == (cuda))

static void do_nothing(void *unused)
{
    (void)unused;
}

static void *call_on(void *stream)
{
    stand_in.enqueued.ordinal = -1;
    CHECK_OK(weir_stream_call(stream, do_nothing, NULL));
    return NULL;
}

TEST(streams, a_default_stream_follows_the_current_device, 1, 0)
{
    for (size_t i = 0; i < COUNT_OF(defaults); i++) {
        stand_in_set_device(HOPPER_B);
        weir_stream_t *stream = wrap(defaults[i]);
        for (int turn = 0; turn < 6; turn++) {
            CUcontext context = stand_in_set_device(turn % 3);
            call_on(stream);
            CHECK_ENQUEUED(turn % 3, defaults[i]);
            CHECK(stand_in_current_context() == context);
        }
        CHECK_OK(weir_stream_destroy(stream));
    }
}

TEST(streams, a_thread_without_a_device_uses_that_of_the_wrapping, 1, 0)
{
    pthread_t thread;
    stand_in_set_device(HOPPER_B);
    weir_stream_t *stream = wrap(NULL);
    stand_in_set_device(AMPERE);
    call_on(stream);
    CHECK_EQUAL(pthread_create(&thread, NULL, call_on, stream), 0);
    CHECK_EQUAL(pthread_join(thread, NULL), 0);
    CHECK_ENQUEUED(HOPPER_B, NULL);
    CHECK_OK(weir_stream_destroy(stream));
}

TEST(streams, a_created_stream_stays_on_its_device, 1, 0)
{
    stand_in_set_device(HOPPER_B);
    CUstream cuda = stand_in_create_stream();
    CUcontext context = stand_in_set_device(AMPERE);
    weir_stream_t *stream = wrap(cuda);
    call_on(stream);
    CHECK_ENQUEUED(HOPPER_B, cuda);
    CHECK_OK(weir_stream_destroy(stream));
    CHECK(stand_in_current_context() == context);
}

TEST(streams, a_sync_awaits_each_device_that_the_handle_has_used, 1, 0)
{
    device_at(TURING);
    CHECK_OK(weir_stream_destroy(wrap(NULL))); /* a GPU's first use awaits Weir's own stream */
    stand_in_set_device(HOPPER_B);
    weir_stream_t *stream = wrap(NULL);
    stand_in_set_device(AMPERE);
    call_on(stream);
    stand_in_set_device(TURING);
    stand_in.synchronized = 0;
    CHECK_OK(weir_stream_sync(stream));
    CHECK_EQUAL(stand_in.synchronized, 1 << HOPPER_B | 1 << AMPERE | 1 << TURING);
    CHECK_OK(weir_stream_destroy(stream));
}

typedef enum { SEND, RECEIVE, PLAN, PUT, WAIT_VALUE, ALLREDUCE, CALLS } call_t;

/* Makes a call that launches a kernel on the stream. As that would never run, the launch fails. */
static void try_launch(call_t call, char *memory, weir_stream_t *stream)
{
    const buffer_t out = {memory, KIB, DEVICE};
    const buffer_t in = {memory + KIB, KIB, DEVICE};
    weir_plan_t *plan = call == PLAN ? plan_shift(out, in) : NULL;
    weir_window_t *window = NULL;
    if (call == PUT || call == WAIT_VALUE)
        CHECK_OK(weir_window_create(in.at, KIB, world, &window));
    stand_in.launch_result = CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES;
    CHECK_FAILS(call == SEND      ? weir_send(out.at, KIB, 0, 0, world, stream)
                : call == RECEIVE ? weir_recv(in.at, KIB, 0, 0, world, stream, NULL)
                : call == PLAN    ? weir_plan_run(plan, stream)
                : call == PUT     ? weir_put(out.at, KIB, 0, 0, window, stream)
                : call == WAIT_VALUE
                    ? weir_wait_value(0, WEIR_GEQ, 1, window, stream)
                    : weir_allreduce(out.at, in.at, 8, WEIR_F64, WEIR_SUM, world, stream),
                WEIR_ERR_CUDA, "cuLaunchKernelEx");
    stand_in.launch_result = CUDA_SUCCESS;
    CHECK_ENQUEUED(HOPPER_B, NULL);
    if (plan)
        weir_plan_destroy(plan);
    if (window)
        weir_window_destroy(window);
}

TEST(streams, each_kind_of_call_follows_the_current_device, 1, 0)
{
    for (call_t call = SEND; call < CALLS; call++) {
        test_context("call %d", call);
        stand_in_set_device(HOPPER_A);
        weir_stream_t *stream = wrap(NULL);
        try_launch(call, allocate_on(HOPPER_B, BY_MALLOC, 2 * KIB), stream);
        weir_comm_destroy(world);
        create_world();
        CHECK_OK(weir_stream_destroy(stream));
    }
}

TEST(streams, memory_of_the_wrapping_gpu_is_refused_on_another, 1, 0)
{
    char *memory = allocate_on(HOPPER_A, BY_MALLOC, KIB);
    weir_stream_t *stream = wrap(NULL);
    weir_window_t *window = NULL;
    CHECK_OK(weir_window_create(allocate_on(HOPPER_B, BY_MALLOC, KIB), KIB, world, &window));
    CHECK_FAILS(weir_send(memory, 8, 0, 0, world, stream), WEIR_ERR_ARGUMENT, "cudaSetDevice(0)");
    CHECK_FAILS(weir_put(memory, 8, 0, 0, window, stream), WEIR_ERR_ARGUMENT, "cudaSetDevice(0)");
    CHECK_OK(weir_window_destroy(window));
    CHECK_OK(weir_stream_destroy(stream));
}

TEST(streams, a_window_for_kernels_is_made_for_the_current_device, 1, 0)
{
    weir_device_window_t handle;
    weir_window_t *window = NULL;
    stand_in_set_device(HOPPER_A);
    weir_stream_t *stream = wrap(NULL);
    CHECK_OK(weir_window_create(allocate_on(HOPPER_B, BY_MALLOC, KIB), KIB, world, &window));
    CHECK_OK(weir_window_export(window, stream, WEIR_DEVICE_LAYOUT, &handle));
    CHECK_OK(weir_window_destroy(window));
    CHECK_OK(weir_stream_destroy(stream));
}

TEST(streams, libgdsync_follows_the_current_device, 1, 0)
{
    gds_descriptor_t write = {.tag = GDS_TAG_WRITE_VALUE32};
    uint32_t *word = allocate_on(HOPPER_A, BY_MALLOC_HOST, KIB);
    CHECK_EQUAL(gds_prepare_write_value32(&write.write32, word, 1, GDS_MEMORY_HOST), 0);
    for (int ordinal = HOPPER_A; ordinal <= HOPPER_B; ordinal++) {
        stand_in_set_device(ordinal);
        CHECK_EQUAL(gds_stream_post_descriptors(NULL, 1, &write, 0), 0);
        CHECK_ENQUEUED(ordinal, NULL);
    }
}
