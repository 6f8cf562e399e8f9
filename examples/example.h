/* What the examples share: a start, and an end to the job at the first error. */
#ifndef EXAMPLE_H
#define EXAMPLE_H

#include <cuda_runtime.h>
#include <stdio.h>
#include <stdlib.h>
#include <weir/weir.h>

static inline void stop(const char *why)
{
    fprintf(stderr, "%s\n", why);
    MPI_Abort(MPI_COMM_WORLD, 1);
}

static inline void check(weir_status_t status)
{
    if (status != WEIR_OK)
        stop(weir_last_error());
}

static inline void check(cudaError_t error)
{
    if (error != cudaSuccess)
        stop(cudaGetErrorString(error));
}

struct example {
    int rank, ranks;
    weir_comm_t *comm;
    cudaStream_t cuda;
    weir_stream_t *stream; /* the same stream, as Weir takes it; without a GPU, WEIR_NOW */
};

/* weir-run names each rank's GPU. Under another launcher, a node's ranks take its GPUs in turn. */
static inline int choose_gpu()
{
    MPI_Comm node;
    int local_rank = 0;
    int gpus = 0;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_rank(node, &local_rank);
    MPI_Comm_free(&node);
    if (cudaGetDeviceCount(&gpus) != cudaSuccess)
        stop("this example needs a GPU");
    const char *chosen = getenv("WEIR_GPU");
    return chosen ? (int)strtol(chosen, NULL, 10) : local_rank % gpus;
}

static inline example example_begin(bool needs_gpu = true)
{
    example self = {};
    int threads = 0;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &threads);
    MPI_Comm_rank(MPI_COMM_WORLD, &self.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &self.ranks);
    int gpus = 0;
    self.stream = WEIR_NOW;
    if (needs_gpu || cudaGetDeviceCount(&gpus) == cudaSuccess) {
        check(cudaSetDevice(choose_gpu()));
        check(cudaStreamCreateWithFlags(&self.cuda, cudaStreamNonBlocking));
    }
    check(weir_comm_create(MPI_COMM_WORLD, NULL, &self.comm));
    if (self.cuda)
        check(weir_stream_from_cuda(self.cuda, &self.stream));
    return self;
}

/* Waits for the stream, and returns a value from GPU memory. */
template <typename Value> static Value example_read(const example &self, const Value *on_gpu)
{
    Value value = 0;
    check(weir_stream_sync(self.stream));
    check(weir_comm_error(self.comm));
    if (!self.cuda)
        return *on_gpu;
    check(cudaMemcpy(&value, on_gpu, sizeof value, cudaMemcpyDeviceToHost));
    return value;
}

static inline int example_end(const example &self, int result, int expected)
{
    printf("rank %d has %d, and expected %d\n", self.rank, result, expected);
    check(weir_comm_destroy(self.comm));
    if (self.cuda) {
        check(weir_stream_destroy(self.stream));
        check(cudaStreamDestroy(self.cuda));
    }
    MPI_Finalize();
    return result != expected;
}

#endif
