/* Launches a test's kernel on the real GPU, or in a build by a C++ compiler on the simulated one.
 */
#ifndef TESTS_KERNELS_LAUNCH_H
#define TESTS_KERNELS_LAUNCH_H

#include "harness/pattern.h"
#include "harness/rig.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <unistd.h>
#include <vector>

#include <weir/device.cuh>

/* A kernel of one thread a block has that thread for its crew. */
enum crew_kind { BY_THREAD, BY_BLOCK };

#ifdef TEST_ON_SIM
template <typename... Parameters, typename... Arguments>
static void run_kernel(void (*kernel)(Parameters...), unsigned blocks, crew_kind kind,
                       stream_t stream, Arguments... arguments)
{
    auto body = [&] { kernel(arguments...); };
    rig->drain(stream);
    sim_run_grid(
        stream.weir, blocks, kind == BY_BLOCK ? sim_index_t{3, 2, 2} : sim_index_t{1, 1, 1},
        [](void *arg) { (*(decltype(body) *)arg)(); }, &body);
}
#else
#include "harness/check_cuda.h"

/* Returns once the kernel has ended. All its blocks run at once. */
template <typename... Parameters, typename... Arguments>
static void run_kernel(void (*kernel)(Parameters...), unsigned blocks, crew_kind kind,
                       stream_t stream, Arguments... arguments)
{
    cudaLaunchAttribute cooperative = {cudaLaunchAttributeCooperative};
    cooperative.val.cooperative = 1;
    const cudaLaunchConfig_t config = {
        blocks, kind == BY_BLOCK ? dim3(32, 2, 3) : dim3(1), 0, stream.cuda, &cooperative, 1};
    CHECK_CUDA(cudaLaunchKernelEx(&config, kernel, arguments...));
    CHECK_CUDA(cudaStreamSynchronize(stream.cuda));
}
#endif

template <typename Value> static Value *on_gpu(const std::vector<Value> &values)
{
    const buffer_t buffer = buffer_create(DEVICE, (values.size() + 1) * sizeof(Value));
    if (!values.empty())
        buffer_write(slice(buffer, 0, values.size() * sizeof(Value)), values.data());
    return (Value *)buffer.at;
}

template <typename Value> static Value from_gpu(const Value *at)
{
    Value value;
    rig->copy(&value, at, sizeof value, false);
    return value;
}

/* Waits until the communicator has failed, here or on another rank, with these words. */
static inline void await_failure(const char *words)
{
    while (weir_comm_error(world) == WEIR_OK)
        usleep(1000);
    test_context("%s", weir_last_error());
    CHECK(strstr(weir_last_error(), words));
}

/* Doubles of many magnitudes, whose sum depends on its order. */
static inline std::vector<double> ragged_values(uint64_t seed, size_t count)
{
    std::vector<double> values(count);
    for (size_t i = 0; i < count; i++)
        values[i] = std::ldexp((double)(int64_t)pattern_word(seed, i),
                               (int)(pattern_word(~seed, i) % 40) - 80);
    return values;
}

#define CHECK_VALUES(at, values)                                                                   \
    CHECK_BYTES((buffer_t{(char *)(at), (values).size() * sizeof *(at), DEVICE}), (values).data())

#endif
