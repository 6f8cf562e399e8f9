/* A GPU as a device: its work runs on a CUDA stream, which Weir's messages share. */
#include "device.h"
#include "gpu_choice.h"
#include "gpu_kernels.h"
#include "host_memory.h"

#include <stdio.h>
#include <stdlib.h>

typedef struct {
    cudaStream_t stream;
    int multiprocessors;
    unsigned long long *population;
} gpu_t;

static bool check(cudaError_t error)
{
    return error == cudaSuccess || FAIL("CUDA: %s", cudaGetErrorString(error));
}

static void must(cudaError_t error)
{
    if (!check(error))
        die("%s", error_text());
}

static cudaStream_t stream_of(const device_t *device)
{
    return ((const gpu_t *)device->state)->stream;
}

static bool gpu_open(device_t *device, const team_t *team)
{
    int count = 0;
    struct cudaDeviceProp properties;
    gpu_t gpu = {0};
    if (!check(cudaGetDeviceCount(&count)))
        return false;
    int chosen = gpu_choose(team->node_rank, count);
    if (!check(cudaSetDevice(chosen)) || !check(cudaGetDeviceProperties(&properties, chosen)) ||
        !check(gpu_advance_load(&device->layout)) || !check(gpu_rows_load()) ||
        !check(cudaMalloc((void **)&gpu.population, sizeof *gpu.population)) ||
        !check(cudaStreamCreateWithFlags(&gpu.stream, cudaStreamNonBlocking)))
        return false;
    gpu.multiprocessors = properties.multiProcessorCount;
    snprintf(device->name, sizeof device->name, "gpu (%.200s)", properties.name);
    must_weir(weir_stream_from_cuda(gpu.stream, &device->stream));
    device->state = must_allocate(sizeof gpu);
    *(gpu_t *)device->state = gpu;
    return true;
}

static void gpu_close(device_t *device)
{
    gpu_t *gpu = device->state;
    must_weir(weir_stream_destroy(device->stream));
    must(cudaStreamDestroy(gpu->stream));
    must(cudaFree(gpu->population));
    free(gpu);
}

static char *gpu_allocate(device_t *device, const team_t *team, size_t bytes)
{
    (void)team;
    void *memory = NULL;
    if (cudaMalloc(&memory, bytes) == cudaSuccess) {
        must(cudaMemsetAsync(memory, 0, bytes, stream_of(device)));
        return memory;
    }
    size_t available = 0;
    size_t total = 0;
    cudaGetLastError();
    must(cudaMemGetInfo(&available, &total));
    error_set("it needs %.1f GiB a rank, and the GPU has %.1f GiB free",
              (double)bytes / BYTES_PER_GIB, (double)available / BYTES_PER_GIB);
    return NULL;
}

static void gpu_release(char *memory)
{
    must(cudaFree(memory));
}

static char *gpu_allocate_host(size_t bytes)
{
    void *memory = NULL;
    must(cudaMallocHost(&memory, bytes));
    return memory;
}

static void gpu_release_host(char *memory)
{
    must(cudaFreeHost(memory));
}

static int gpu_fusable(const device_t *device, int generations)
{
    return gpu_advance_fusable(&device->layout, generations);
}

static void gpu_pass(device_t *device, const pass_t *pass)
{
    const gpu_t *gpu = device->state;
    gpu_advance(&device->layout, pass, gpu->multiprocessors, gpu->stream);
    must(cudaGetLastError());
}

static void gpu_wrap(device_t *device, char *rows)
{
    gpu_wrap_columns(&device->layout, rows, stream_of(device));
    must(cudaGetLastError());
}

static void gpu_copy(device_t *device, char *to, const char *from, size_t bytes)
{
    must(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream_of(device)));
}

static void finish(const device_t *device)
{
    must(cudaGetLastError());
    must(cudaStreamSynchronize(stream_of(device)));
}

static void gpu_upload(device_t *device, char *to, const char *host, char *scratch, size_t bytes)
{
    gpu_copy(device, scratch, host, bytes);
    gpu_interleave(to, scratch, bytes, stream_of(device));
    finish(device);
}

static void gpu_download(device_t *device, char *host, const char *from, char *scratch,
                         size_t bytes)
{
    gpu_deinterleave(scratch, from, bytes, stream_of(device));
    gpu_copy(device, host, scratch, bytes);
    finish(device);
}

static int64_t gpu_population(device_t *device, const char *rows)
{
    const gpu_t *gpu = device->state;
    int64_t live = 0;
    must(cudaMemsetAsync(gpu->population, 0, sizeof live, gpu->stream));
    gpu_add_population(&device->layout, rows, gpu->population, gpu->stream);
    gpu_copy(device, (char *)&live, (const char *)gpu->population, sizeof live);
    finish(device);
    return live;
}

static const device_ops_t gpu_ops = {
    .open = gpu_open,
    .close = gpu_close,
    .allocate = gpu_allocate,
    .release = gpu_release,
    .allocate_host = gpu_allocate_host,
    .release_host = gpu_release_host,
    .fusable = gpu_fusable,
    .advance = gpu_pass,
    .wrap_columns = gpu_wrap,
    .copy = gpu_copy,
    .upload = gpu_upload,
    .download = gpu_download,
    .population = gpu_population,
};

const device_ops_t *gpu_find(void)
{
    int count = 0;
    cudaError_t error = cudaGetDeviceCount(&count);
    if (error == cudaSuccess && count > 0)
        return &gpu_ops;
    error_set("no usable GPU (%s)", cudaGetErrorString(error));
    return NULL;
}
