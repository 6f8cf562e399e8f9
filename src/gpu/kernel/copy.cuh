/* Threads copy bytes with wide accesses, however source and target are aligned. */
#ifndef WEIR_GPU_KERNEL_COPY_CUH
#define WEIR_GPU_KERNEL_COPY_CUH

#include <stdint.h>

/* A block may split into groups, to make several copies side by side. */
typedef struct {
    unsigned index, count; /* of groups */
    unsigned thread, threads;
} weir_group_t;

/* Groups are whole warps, and a block's threads are a power of two. */
static __device__ __forceinline__ weir_group_t weir_group_for(unsigned copies)
{
    const unsigned halvings = copies > 1 ? 32 - __clz((int)copies - 1) : 0;
    const unsigned threads = max(blockDim.x >> halvings, 32U);
    const unsigned shift = __ffs((int)threads) - 1;
    return {threadIdx.x >> shift, blockDim.x >> shift, threadIdx.x & (threads - 1), threads};
}

static __device__ __forceinline__ void weir_copy_bytes(char *to, const char *from, unsigned count,
                                                       unsigned thread, unsigned threads)
{
    for (unsigned i = thread; i < count; i += threads)
        to[i] = from[i];
}

/* A thread's place in a copy. It is small, as a batch needs half of the registers. */
template <typename Vector> struct weir_copy_cursor_t {
    Vector *to;
    const Vector *from;
    unsigned left; /* vectors of this thread */
};

/* Copies a batch of vectors, all loaded before the first is stored. */
template <unsigned DEPTH, typename Vector>
static __device__ __forceinline__ void weir_copy_batch(weir_copy_cursor_t<Vector> *cursor,
                                                       unsigned stride)
{
    Vector held[DEPTH];
#pragma unroll
    for (unsigned i = 0; i < DEPTH; i++, cursor->from += stride)
        held[i] = __ldcg(cursor->from);
#pragma unroll
    for (unsigned i = 0; i < DEPTH; i++, cursor->to += stride)
        __stcg(cursor->to, held[i]);
    cursor->left -= DEPTH;
}

template <typename Vector>
static __device__ __forceinline__ void
weir_copy_aligned(char *to, const char *from, unsigned vectors, unsigned thread, unsigned threads)
{
    constexpr unsigned DEPTH = 128 / sizeof(Vector);
    weir_copy_cursor_t<Vector> cursor = {(Vector *)to + thread, (const Vector *)from + thread,
                                         (vectors + threads - 1 - thread) / threads};
#pragma unroll 1
    while (cursor.left >= DEPTH)
        weir_copy_batch<DEPTH>(&cursor, threads);
    if (DEPTH > 8 && cursor.left >= 8)
        weir_copy_batch<8>(&cursor, threads);
    if (cursor.left >= 4)
        weir_copy_batch<4>(&cursor, threads);
    if (cursor.left >= 2)
        weir_copy_batch<2>(&cursor, threads);
    if (cursor.left)
        weir_copy_batch<1>(&cursor, threads);
}

/* The 16 bytes that start `skip` bytes into the pair. */
static __device__ __forceinline__ uint4 weir_shift_vectors(uint4 low, uint4 high, unsigned skip)
{
    if (skip & 8) {
        low = make_uint4(low.z, low.w, high.x, high.y);
        high = make_uint4(high.z, high.w, 0, 0);
    }
    if (skip & 4) {
        low = make_uint4(low.y, low.z, low.w, high.x);
        high.x = high.y;
    }
    const unsigned bits = skip % 4 * 8;
    return make_uint4(__funnelshift_r(low.x, low.y, bits), __funnelshift_r(low.y, low.z, bits),
                      __funnelshift_r(low.z, low.w, bits), __funnelshift_r(low.w, high.x, bits));
}

/* Each vector of the target is made from two of `pairs`. */
static __device__ __forceinline__ void weir_copy_shifting(uint4 *to, const uint4 *pairs,
                                                          unsigned vectors, unsigned skip,
                                                          unsigned thread, unsigned threads)
{
    enum { DEPTH = 2 };
#pragma unroll 1
    for (unsigned first = thread; first < vectors; first += DEPTH * threads) {
        uint4 held[DEPTH][2] = {};
#pragma unroll
        for (unsigned i = 0, at = first; i < DEPTH; i++, at += threads)
            if (at < vectors)
                held[i][0] = pairs[at], held[i][1] = pairs[at + 1];
#pragma unroll
        for (unsigned i = 0, at = first; i < DEPTH; i++, at += threads)
            if (at < vectors)
                __stcg(to + at, weir_shift_vectors(held[i][0], held[i][1], skip));
    }
}

static __device__ __noinline__ void weir_threads_copy(void *target, const void *source,
                                                      uint64_t bytes, unsigned thread,
                                                      unsigned threads)
{
    char *to = (char *)target;
    const char *from = (const char *)source;
    const unsigned skip = (unsigned)(from - to) % 16;
    /* Shifting reads the vectors on both sides, which a margin keeps inside the source. */
    const unsigned margin = skip % 8 ? 16 : 0;
    const unsigned head = (unsigned)(-(uintptr_t)to % 16) + margin;
    if (bytes < head + margin + 16) {
        weir_copy_bytes(to, from, (unsigned)bytes, thread, threads);
        return;
    }
    const unsigned vectors = (unsigned)((bytes - head - margin) / 16);
    const uint64_t tail = head + 16ULL * vectors;
    weir_copy_bytes(to, from, head, thread, threads);
    weir_copy_bytes(to + tail, from + tail, (unsigned)(bytes - tail), thread, threads);
    if (!skip)
        weir_copy_aligned<uint4>(to + head, from + head, vectors, thread, threads);
    else if (skip == 8)
        weir_copy_aligned<uint2>(to + head, from + head, 2 * vectors, thread, threads);
    else
        weir_copy_shifting((uint4 *)(to + head), (const uint4 *)(from + head - skip), vectors, skip,
                           thread, threads);
}

#define WEIR_COPY_ANY_ALIGNMENT weir_threads_copy /* for <weir/detail/chunks.h> */

static __device__ __forceinline__ void weir_block_copy(void *to, const void *from, uint64_t bytes)
{
    weir_threads_copy(to, from, bytes, threadIdx.x, blockDim.x);
}

static __device__ __forceinline__ void weir_group_copy(void *to, const void *from, uint64_t bytes,
                                                       weir_group_t group)
{
    weir_threads_copy(to, from, bytes, group.thread, group.threads);
}

#endif
