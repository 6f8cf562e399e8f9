/* Loading the driver and the kernels, and launching those. */
#include "driver/fixture.h"
#include "ext/ext.h"
#include "gpu/module.h"
#include "gpu/op.h"

#include <stdio.h>
#include <weir/detail/layout.h>

static void launch_on(weir_device_t *device, bool may_start_early)
{
    const int parameter = 0;
    const weir_kernel_t kernel = {weir_copy_kernel, 1, 32, &parameter, sizeof parameter,
                                  WEIR_NEXT_ANY};
    weir_queue_t queue;
    CUcontext other = stand_in_set_device(PASCAL);
    CHECK_OK(device->ops->load(device, weir_modules));
    CHECK_OK(device->ops->create_queue(device, &queue));
    CHECK(queue.may_start_early);
    queue.may_start_early = may_start_early;
    CHECK_OK(queue.ops->launch_serialized(&queue, &kernel, 0));
    CHECK(!stand_in.launched.may_start_early);
    CHECK_OK(queue.ops->launch(&queue, &kernel));
    queue.ops->destroy(&queue);
    CHECK(stand_in_current_context() == other);
}

TEST(kernels, kernels_start_early_from_hopper_on, 1, 0)
{
    launch_on(device_at(HOPPER_A), true);
    CHECK(stand_in.launched.may_start_early);
    launch_on(device_at(HOPPER_A), false);
    CHECK(!stand_in.launched.may_start_early);
    launch_on(device_at(AMPERE), true);
    CHECK(!stand_in.launched.may_start_early);
}

/* Plans and windows have device scope exactly where Weir's kernels are in the program's domain. */
static void check_domain(int ordinal, CUlaunchMemSyncDomain domain)
{
    const bool is_shared = domain == CU_LAUNCH_MEM_SYNC_DOMAIN_DEFAULT;
    char *memory = allocate_on(ordinal, BY_MALLOC, 2 * MIB);
    weir_stream_t *stream = wrap(NULL);
    weir_window_t *window = NULL;
    weir_device_window_t for_window;
    weir_device_plan_t for_plan;
    weir_plan_t *plan =
        plan_shift((buffer_t){memory, MIB, DEVICE}, (buffer_t){memory + MIB, MIB, DEVICE});
    CHECK_OK(weir_plan_export(plan, WEIR_DEVICE_LAYOUT, &for_plan));
    CHECK_OK(weir_window_create(memory, KIB, world, &window));
    CHECK_OK(weir_window_export(window, stream, WEIR_DEVICE_LAYOUT, &for_window));
    const weir_plan_chunk_t *chunk = stand_in_contents((void *)for_plan.chunks);
    const weir_device_peer_t *peer = stand_in_contents((void *)for_window.peers);
    CHECK_EQUAL(chunk->same_gpu, is_shared);
    CHECK_EQUAL(peer->same_gpu, is_shared);
    CHECK_OK(weir_window_destroy(window));
    CHECK_OK(weir_plan_destroy(plan));
    CHECK_OK(weir_stream_destroy(stream));
    launch_on(device_at(ordinal), true);
    CHECK_EQUAL(stand_in.launched.domain, domain);
}

TEST(kernels, kernels_have_their_own_sync_domain_from_hopper_on, 1, 0)
{
    check_domain(HOPPER_A, CU_LAUNCH_MEM_SYNC_DOMAIN_REMOTE);
    check_domain(AMPERE, CU_LAUNCH_MEM_SYNC_DOMAIN_DEFAULT);
}

TEST(mps, under_mps_kernels_keep_the_default_domain, 1, NEEDS_FIRST_USE)
{
    stand_in.has_mps = true;
    create_world();
    check_domain(HOPPER_A, CU_LAUNCH_MEM_SYNC_DOMAIN_DEFAULT);
}

TEST(kernels, a_failed_load_names_the_gpu_the_images_and_the_versions, 1, 0)
{
    char build[64];
    weir_stream_t *stream = NULL;
    stand_in_set_device(PASCAL);
    CHECK_FAILS(weir_stream_from_cuda(NULL, &stream), WEIR_ERR_CUDA,
                "GPU 4 (Pascal, compute capability 6.1)");
    snprintf(build, sizeof build, "built with CUDA %s for sm_", TEST_TOOLKIT);
    CHECK_ERROR_HAS(build);
    CHECK_ERROR_HAS(" compute_");
    CHECK_ERROR_HAS("the driver supports CUDA 13.0: cuModuleLoadData: no kernel image");
}

/* Without a usable driver, a CUDA stream is refused with the cause, and the host still works. */
static void check_refusal(const char *cause)
{
    weir_stream_t *stream = NULL;
    CHECK_FAILS(weir_stream_from_cuda(NULL, &stream), WEIR_ERR_UNSUPPORTED, cause);
    create_world();
    buffer_t in = buffer_create(PAGEABLE, KIB);
    shift_right(buffer_filled(PAGEABLE, KIB, rank), in, 0, world, stream_create(NOW));
    CHECK_PATTERN(in, LEFT);
}

TEST(missing_function, a_missing_function_is_named, 1, NEEDS_FIRST_USE)
{
    stand_in.missing_function = "cuStreamWaitValue64";
    check_refusal("the CUDA driver lacks cuStreamWaitValue64");
}

TEST(cuda_11, a_driver_before_cuda_12_is_refused, 1, NEEDS_FIRST_USE)
{
    check_refusal("older than CUDA 12");
}

TEST(cuda_12, the_first_driver_of_cuda_12_serves, 1, NEEDS_FIRST_USE)
{
    weir_memory_t memory;
    stand_in.version = 12000;
    create_world();
    launch_on(device_at(HOPPER_A), true);
    CHECK_OK(weir_ext_locate("f", allocate_on(HOPPER_A, BY_MAP, KIB), KIB, &memory));
    CHECK_EQUAL(memory.kind, WEIR_MEMORY_DEVICE);
}
