#ifndef BENCH_REQUIRE_CUDA_H
#define BENCH_REQUIRE_CUDA_H

#include "fatal.h"

#include <cuda_runtime_api.h>

#define REQUIRE_CUDA(call) require_cuda(#call, call)

static inline void require_cuda(const char *call, cudaError_t error)
{
    if (error != cudaSuccess)
        die("%s: %s", call, cudaGetErrorString(error));
}

#endif
