#include "gpu.h"

#include "fatal.h"
#include "gpu_choice.h"
#include "kernels.h"
#include "require_cuda.h"

#include <stdio.h>

static int own_device;

const char *gpu_absence(void)
{
    int count = 0;
    cudaError_t error = cudaGetDeviceCount(&count);
    if (error == cudaErrorInsufficientDriver)
        return "the CUDA driver is missing or too old";
    return error == cudaSuccess ? NULL : cudaGetErrorString(error);
}

static void describe(int device, gpu_info_t *info)
{
    struct cudaDeviceProp properties;
    int driver = 0;
    REQUIRE_CUDA(cudaGetDeviceProperties(&properties, device));
    REQUIRE_CUDA(cudaDeviceGetPCIBusId(info->bus, sizeof info->bus, device));
    REQUIRE_CUDA(cudaDriverGetVersion(&driver));
    snprintf(info->name, sizeof info->name, "%s", properties.name);
    snprintf(info->driver, sizeof info->driver, "%d.%d", driver / 1000, driver % 1000 / 10);
#if CUDART_VERSION >= 12030
    int has_mps = 0;
    if (driver >= 12030) {
        REQUIRE_CUDA(cudaDeviceGetAttribute(&has_mps, cudaDevAttrMpsEnabled, device));
        snprintf(info->mps, sizeof info->mps, "%s", has_mps ? "yes" : "no");
    }
#endif
}

void gpu_open(int local_rank, gpu_info_t *info)
{
    int count = 0;
    REQUIRE_CUDA(cudaGetDeviceCount(&count));
    own_device = gpu_choose(local_rank, count);
    gpu_enter_thread();
    describe(own_device, info);
    kernels_load();
}

void gpu_enter_thread(void)
{
    REQUIRE_CUDA(cudaSetDevice(own_device));
}

void *gpu_alloc(size_t bytes)
{
    void *memory = NULL;
    REQUIRE_CUDA(cudaMalloc(&memory, bytes));
    return memory;
}

void *gpu_alloc_pool(size_t bytes)
{
    void *memory = NULL;
    REQUIRE_CUDA(cudaMallocAsync(&memory, bytes, cudaStreamPerThread));
    gpu_stream_sync(cudaStreamPerThread);
    return memory;
}

void gpu_free(void *memory)
{
    REQUIRE_CUDA(cudaFree(memory));
}

void *gpu_alloc_pinned(size_t bytes)
{
    void *memory = NULL;
    REQUIRE_CUDA(cudaMallocHost(&memory, bytes));
    return memory;
}

void gpu_free_pinned(void *memory)
{
    REQUIRE_CUDA(cudaFreeHost(memory));
}

gpu_stream_t *gpu_stream_create(void)
{
    gpu_stream_t *stream = NULL;
    REQUIRE_CUDA(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    return stream;
}

void gpu_stream_destroy(gpu_stream_t *stream)
{
    REQUIRE_CUDA(cudaStreamDestroy(stream));
}

void gpu_stream_sync(gpu_stream_t *stream)
{
    REQUIRE_CUDA(cudaStreamSynchronize(stream));
}

gpu_event_t *gpu_event_create(void)
{
    gpu_event_t *event = NULL;
    REQUIRE_CUDA(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
    return event;
}

void gpu_event_destroy(gpu_event_t *event)
{
    REQUIRE_CUDA(cudaEventDestroy(event));
}

void gpu_event_record(gpu_event_t *event, gpu_stream_t *stream)
{
    REQUIRE_CUDA(cudaEventRecord(event, stream));
}

void gpu_event_sync(gpu_event_t *event)
{
    REQUIRE_CUDA(cudaEventSynchronize(event));
}

gpu_event_t *gpu_timing_event_create(void)
{
    gpu_event_t *event = NULL;
    REQUIRE_CUDA(cudaEventCreateWithFlags(&event, cudaEventBlockingSync));
    return event;
}

double gpu_seconds_between(gpu_event_t *start, gpu_event_t *end)
{
    float milliseconds = 0;
    gpu_event_sync(end);
    REQUIRE_CUDA(cudaEventElapsedTime(&milliseconds, start, end));
    return milliseconds / 1e3;
}

void gpu_capture_begin(gpu_stream_t *stream)
{
    REQUIRE_CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
}

gpu_graph_t *gpu_capture_end(gpu_stream_t *stream)
{
    cudaGraph_t captured = NULL;
    gpu_graph_t *graph = NULL;
    REQUIRE_CUDA(cudaStreamEndCapture(stream, &captured));
    REQUIRE_CUDA(cudaGraphInstantiate(&graph, captured, 0));
    REQUIRE_CUDA(cudaGraphDestroy(captured));
    REQUIRE_CUDA(cudaGraphUpload(graph, stream));
    return graph;
}

void gpu_graph_destroy(gpu_graph_t *graph)
{
    REQUIRE_CUDA(cudaGraphExecDestroy(graph));
}

void gpu_graph_launch(gpu_graph_t *graph, gpu_stream_t *stream)
{
    REQUIRE_CUDA(cudaGraphLaunch(graph, stream));
}

void gpu_copy(void *to, const void *from, size_t bytes, gpu_stream_t *stream)
{
    REQUIRE_CUDA(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream));
}

void gpu_zero(void *memory, size_t bytes, gpu_stream_t *stream)
{
    REQUIRE_CUDA(cudaMemsetAsync(memory, 0, bytes, stream));
}
