/* Part of <weir/device.cuh>, and not for direct use: how kernels order their accesses. */
#ifndef WEIR_DETAIL_PRIMITIVES_CUH
#define WEIR_DETAIL_PRIMITIVES_CUH

#include <stdint.h>

#define WEIR_SHARED_CODE static __device__ __forceinline__
#define WEIR_RARE_CODE static __device__ __noinline__
#define WEIR_UNROLL _Pragma("unroll")
#define WEIR_KEEP_ROLLED _Pragma("unroll 1")
#define WEIR_ASSUME_SHARED(pointer) __builtin_assume(__isShared(pointer))
#define WEIR_POINTER_AT(address) ((void *)(address))

WEIR_SHARED_CODE void weir_block_sync()
{
    __syncthreads();
}

WEIR_SHARED_CODE bool weir_block_any(bool vote)
{
    return __syncthreads_or(vote);
}

WEIR_SHARED_CODE void weir_block_lower(uint32_t *word, uint32_t value)
{
    atomicMin(word, value);
}

WEIR_SHARED_CODE uint32_t weir_block_count(uint32_t *word)
{
    return atomicAdd(word, 1);
}

/* Shared memory adds 32 bits in hardware, and 64 only in a loop. Each wrap of the low half is seen
 * by the one thread that causes it. */
WEIR_SHARED_CODE void weir_block_add(uint64_t *word, uint64_t amount)
{
    uint32_t *halves = (uint32_t *)word;
    const uint32_t before = atomicAdd(&halves[0], (uint32_t)amount);
    atomicAdd(&halves[1], (uint32_t)((before + amount) >> 32));
}

WEIR_SHARED_CODE unsigned weir_leading_zeros(uint32_t word)
{
    return __clz((int)word);
}

WEIR_SHARED_CODE double weir_multiply(double a, double b)
{
    return __dmul_rn(a, b);
}

WEIR_SHARED_CODE uint64_t weir_load_acquire(const uint64_t *word)
{
    uint64_t value;
    asm volatile("ld.acquire.sys.global.u64 %0, [%1];" : "=l"(value) : "l"(word) : "memory");
    return value;
}

WEIR_SHARED_CODE uint32_t weir_load_acquire_half(const uint32_t *word)
{
    uint32_t value;
    asm volatile("ld.acquire.sys.global.u32 %0, [%1];" : "=r"(value) : "l"(word) : "memory");
    return value;
}

WEIR_SHARED_CODE uint64_t weir_load(const uint64_t *word)
{
    uint64_t value;
    asm volatile("ld.relaxed.sys.global.u64 %0, [%1];" : "=l"(value) : "l"(word) : "memory");
    return value;
}

WEIR_SHARED_CODE void weir_store(uint64_t *word, uint64_t value)
{
    asm volatile("st.relaxed.sys.global.u64 [%0], %1;" ::"l"(word), "l"(value) : "memory");
}

/* Each of the two words is indivisible, but not both together. They are aligned to 16 bytes. */
WEIR_SHARED_CODE void weir_load_pair(const uint64_t *words, uint64_t *first, uint64_t *second)
{
    asm volatile("ld.relaxed.sys.global.v2.u64 {%0, %1}, [%2];"
                 : "=l"(*first), "=l"(*second)
                 : "l"(words)
                 : "memory");
}

WEIR_SHARED_CODE void weir_store_pair(uint64_t *words, uint64_t first, uint64_t second)
{
    asm volatile("st.relaxed.sys.global.v2.u64 [%0], {%1, %2};" ::"l"(words), "l"(first),
                 "l"(second)
                 : "memory");
}

/* Unlike a fence, a release store leaves the processor's cache as it is. */
WEIR_SHARED_CODE void weir_store_release(uint64_t *word, uint64_t value, bool same_gpu)
{
    if (same_gpu)
        asm volatile("st.release.gpu.global.u64 [%0], %1;" ::"l"(word), "l"(value) : "memory");
    else
        asm volatile("st.release.sys.global.u64 [%0], %1;" ::"l"(word), "l"(value) : "memory");
}

WEIR_SHARED_CODE void weir_store_half(uint32_t *word, uint32_t value)
{
    asm volatile("st.relaxed.sys.global.u32 [%0], %1;" ::"l"(word), "r"(value) : "memory");
}

WEIR_SHARED_CODE void weir_fence(bool same_gpu)
{
    if (same_gpu)
        asm volatile("fence.acq_rel.gpu;" ::: "memory");
    else
        asm volatile("fence.acq_rel.sys;" ::: "memory");
}

WEIR_SHARED_CODE uint64_t weir_fetch_add(uint64_t *word, uint64_t amount)
{
    return atomicAdd((unsigned long long *)word, amount);
}

/* Unlike that, this is atomic with other GPUs' adds too, if their links carry atomics. */
WEIR_SHARED_CODE void weir_add(uint64_t *word, uint64_t amount)
{
    asm volatile("red.relaxed.sys.global.add.u64 [%0], %1;" ::"l"(word), "l"(amount) : "memory");
}

/* For a word outside shared memory that only this GPU adds to. */
WEIR_SHARED_CODE void weir_count(uint64_t *word, uint64_t amount)
{
    asm volatile("red.relaxed.gpu.global.add.u64 [%0], %1;" ::"l"(word), "l"(amount));
}

WEIR_SHARED_CODE uint64_t weir_fetch_max(uint64_t *word, uint64_t value)
{
    return atomicMax((unsigned long long *)word, value);
}

/* Nanoseconds, in coarse steps. */
WEIR_SHARED_CODE uint64_t weir_wall_clock()
{
    uint64_t now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
}

#endif
