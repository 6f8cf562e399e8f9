/* Arrays and loops on the GPU, or without one on the CPU. Compile with --extended-lambda. */
#ifndef EXAMPLE_LOOPS_H
#define EXAMPLE_LOOPS_H

#include "example.h"

#include <list>
#include <vector>

/* It lasts until the program ends. */
template <typename Value>
static Value *make_array(const example &self, const std::vector<Value> &values)
{
    static std::list<std::vector<Value>> on_host;
    if (!self.cuda)
        return on_host.emplace_back(values).data();
    const size_t bytes = values.size() * sizeof(Value);
    Value *array = NULL;
    check(cudaMalloc(&array, bytes));
    check(cudaMemcpyAsync(array, values.data(), bytes, cudaMemcpyHostToDevice, self.cuda));
    check(cudaStreamSynchronize(self.cuda));
    return array;
}

template <typename Body> static __global__ void run_loop(int count, Body body)
{
    const int i = (int)(blockIdx.x * blockDim.x + threadIdx.x);
    if (i < count)
        body(i);
}

template <typename Body> static void for_each(const example &self, int count, Body body)
{
    if (self.cuda)
        run_loop<<<count / 256 + 1, 256, 0, self.cuda>>>(count, body);
    for (int i = 0; !self.cuda && i < count; i++)
        body(i);
}

/* Returns the count before. */
static inline __host__ __device__ int count_up(int *count)
{
#ifdef __CUDA_ARCH__
    return atomicAdd(count, 1);
#else
    return (*count)++;
#endif
}

#endif
