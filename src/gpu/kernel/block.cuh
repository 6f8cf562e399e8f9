/* The primitives of block.h, for a block of GPU threads. */
#ifndef WEIR_GPU_KERNEL_BLOCK_CUH
#define WEIR_GPU_KERNEL_BLOCK_CUH

#include "gpu/kernel/copy.cuh"

#include <stdint.h>
#include <weir/detail/primitives.cuh>

/* NOLINTBEGIN(bugprone-macro-parentheses): it declares the index */
#define WEIR_FOR_THREADS(index, count)                                                             \
    for (unsigned index = threadIdx.x; (index) < (count); (index) += blockDim.x)
/* NOLINTEND(bugprone-macro-parentheses) */

WEIR_SHARED_CODE unsigned weir_thread_index()
{
    return threadIdx.x;
}

WEIR_SHARED_CODE unsigned weir_thread_count()
{
    return blockDim.x;
}

WEIR_SHARED_CODE bool weir_is_leader()
{
    return threadIdx.x == 0;
}

/* For side work that should not hold up the leader's warp. */
WEIR_SHARED_CODE bool weir_is_last_thread()
{
    return threadIdx.x == blockDim.x - 1;
}

WEIR_SHARED_CODE bool weir_block_all(bool vote)
{
    return __syncthreads_and(vote);
}

WEIR_SHARED_CODE void weir_block_clear_bits(uint32_t *word, uint32_t bits)
{
    atomicAnd(word, ~bits);
}

WEIR_SHARED_CODE uint32_t weir_load_bits(const uint32_t *word)
{
    return *(const volatile uint32_t *)word;
}

/* In WEIR_FOR_THREADS over bits: the index from which to go on after a clear one. */
WEIR_SHARED_CODE unsigned weir_skip_clear_bits(const uint32_t * /* words */, unsigned index)
{
    return index;
}

/* Nanoseconds at 2 GHz, and longer at a slower clock. Used only for timeouts. */
WEIR_SHARED_CODE uint64_t weir_block_clock()
{
    return (uint64_t)clock64() / 2;
}

WEIR_SHARED_CODE void weir_block_rest()
{
    __nanosleep(100);
}

/* From sm_90 a kernel may start while the previous one runs, which hides its launch. It awaits that
 * one before it touches data, and only then lets the next start, so at most one is early. */
WEIR_SHARED_CODE void weir_await_previous_grid()
{
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

WEIR_SHARED_CODE void weir_let_next_kernel_start()
{
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;");
#endif
}

WEIR_SHARED_CODE void weir_await_earlier_kernels()
{
    weir_await_previous_grid();
    weir_let_next_kernel_start();
}

#endif
