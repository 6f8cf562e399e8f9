/*
 * Takes the place of the header of this name, so that a C++ compiler builds <weir/device.cuh> and
 * the kernels that use it for sim/grid.h. Include the system's headers first.
 */
#ifndef WEIR_DETAIL_PRIMITIVES_CUH
#define WEIR_DETAIL_PRIMITIVES_CUH

#include "sim/callbacks.h"
#include "sim/grid.h"

#include <algorithm>
#include <time.h>

#define __CUDACC__ 1
#define __global__
#define __device__
#define __host__
#define __shared__ static thread_local
#define threadIdx (sim_position()->thread)
#define blockDim (sim_position()->threads)
#define blockIdx (sim_position()->block)
#define gridDim (sim_position()->blocks)

struct alignas(16) uint4 {
    unsigned x, y, z, w;
};

#define WEIR_SHARED_CODE static inline
#define WEIR_RARE_CODE static inline
#define WEIR_UNROLL
#define WEIR_KEEP_ROLLED
#define WEIR_ASSUME_SHARED(pointer)
#define WEIR_POINTER_AT(address) ((void *)(address))

#define weir_block_sync() (void)sim_barrier(false)
#define weir_block_any sim_barrier
#define weir_block_lower(word, value) (*(word) = std::min<uint32_t>(*(word), value))
#define weir_block_count(word) ((*(word))++)
#define weir_block_add(word, amount) (*(word) += (amount))
#define weir_leading_zeros __builtin_clz
#define weir_multiply(a, b) ((a) * (b))
#define weir_load(word) sim_poll(word, sizeof(uint64_t))
#define weir_load_acquire(word) sim_acquire(weir_load(word))
#define weir_load_acquire_half(word) (uint32_t) sim_acquire(sim_poll(word, sizeof(uint32_t)))
#define weir_load_pair(words, first, second)                                                       \
    (*(second) = weir_load((words) + 1), *(first) = weir_load(words))
#define weir_store(word, value) sim_store(word, sizeof(uint64_t), value)
#define weir_store_half(word, value) sim_store(word, sizeof(uint32_t), value)
#define weir_store_pair(words, first, second)                                                      \
    (weir_store(words, first), weir_store((words) + 1, second))
#define weir_store_release(word, value, same_gpu) (weir_fence(same_gpu), weir_store(word, value))
#define weir_fence sim_thread_fence
#define weir_count weir_fetch_add
#define weir_fetch_add(word, amount) __atomic_fetch_add(word, amount, __ATOMIC_ACQ_REL)
#define weir_add sim_add

WEIR_SHARED_CODE uint64_t weir_wall_clock()
{
    timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

#endif
