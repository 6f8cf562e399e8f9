/* A GPU as a device: passes are kernels on one CUDA stream. */
#include "gpu.h"

#include "device.h"
#include "fail.h"
#include "gpu_choice.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct {
    struct cudaDeviceProp properties;
    int sharers;
    cudaStream_t stream;
    weir_stream_t *shared;
    double *reading; /* pinned */
} gpu;

void must_cuda(cudaError_t error)
{
    if (error != cudaSuccess)
        die("CUDA: %s", cudaGetErrorString(error));
}

cudaStream_t gpu_stream(void)
{
    return gpu.stream;
}

int gpu_share_of_multiprocessors(void)
{
    const int share = gpu.properties.multiProcessorCount / gpu.sharers;
    return share ? share : 1;
}

static int count_sharers(MPI_Comm node)
{
    int ranks = 0;
    int sharers = 0;
    const cudaUUID_t *own = &gpu.properties.uuid;
    MPI_Comm_size(node, &ranks);
    cudaUUID_t *all = must_allocate(ranks * sizeof *all);
    MPI_Allgather(own, sizeof *own, MPI_BYTE, all, sizeof *own, MPI_BYTE, node);
    for (int i = 0; i < ranks; i++)
        sharers += memcmp(all[i].bytes, own->bytes, sizeof own->bytes) == 0;
    free(all);
    return sharers;
}

static const char *gpu_open(void)
{
    MPI_Comm node;
    int node_rank = 0;
    int count = 0;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_rank(node, &node_rank);
    must_cuda(cudaGetDeviceCount(&count));
    const int device = gpu_choose(node_rank, count);
    must_cuda(cudaSetDevice(device));
    must_cuda(cudaGetDeviceProperties(&gpu.properties, device));
    must_cuda(cudaStreamCreateWithFlags(&gpu.stream, cudaStreamNonBlocking));
    must_cuda(cudaMallocHost((void **)&gpu.reading, sizeof *gpu.reading));
    gpu_load_passes();
    gpu.sharers = count_sharers(node);
    MPI_Comm_free(&node);
    return gpu.properties.name;
}

static void gpu_close(void)
{
    if (gpu.shared)
        must_weir(weir_stream_destroy(gpu.shared));
    must_cuda(cudaStreamDestroy(gpu.stream));
    must_cuda(cudaFreeHost(gpu.reading));
}

static weir_stream_t *gpu_share_stream(void)
{
    must_weir(weir_stream_from_cuda(gpu.stream, &gpu.shared));
    return gpu.shared;
}

static void gpu_finish(void)
{
    must_cuda(cudaStreamSynchronize(gpu.stream));
}

static double *gpu_allocate(size_t count, bool on_host)
{
    const size_t bytes = count * sizeof(double);
    void *memory = NULL;
    const cudaError_t error = on_host ? cudaMallocHost(&memory, bytes) : cudaMalloc(&memory, bytes);
    char complaint[256];
    snprintf(complaint, sizeof complaint, "--size: CUDA refused %.1f GiB for a rank: %s",
             (double)bytes / (1 << 30), cudaGetErrorString(error));
    stop_on_complaint(error == cudaSuccess ? NULL : complaint);
    must_cuda(cudaMemsetAsync(memory, 0, bytes, gpu.stream));
    gpu_finish();
    return memory;
}

static void gpu_release(double *memory, bool on_host)
{
    must_cuda(on_host ? cudaFreeHost(memory) : cudaFree(memory));
}

static double gpu_read(const double *value)
{
    must_cuda(
        cudaMemcpyAsync(gpu.reading, value, sizeof *value, cudaMemcpyDeviceToHost, gpu.stream));
    gpu_finish();
    return *gpu.reading;
}

const device_t *gpu_find(const char **why_not)
{
    static const device_t device = {gpu_open,    gpu_close,       gpu_share_stream, gpu_allocate,
                                    gpu_release, gpu_launch_pass, gpu_finish,       gpu_read};
    int count = 0;
    const cudaError_t error = cudaGetDeviceCount(&count);
    *why_not = cudaGetErrorString(error);
    return error == cudaSuccess ? &device : NULL;
}
