/*
 * How a thread block, on a GPU or a CPU, reduces several sources, in their order, and writes the
 * result to several targets. A target may be one of the sources.
 */
#ifndef WEIR_COLL_KERNEL_REDUCE_H
#define WEIR_COLL_KERNEL_REDUCE_H

#include "coll/kernel/moves.h"
#include "gpu/kernel/protocol.h"

#include <weir/detail/combine.h>

#ifdef __CUDACC__
WEIR_RARE_CODE uint4 weir_combine_any_vectors(uint4 a, uint4 b, unsigned type, unsigned op)
{
    uint4 result;
    weir_combine(&result, &a, &b, sizeof result, type, op);
    return result;
}

WEIR_SHARED_CODE bool weir_is_float_sum(unsigned type, unsigned op)
{
    return op == WEIR_SUM && type >= WEIR_F32;
}

/* A sum of floats or doubles makes no call. */
template <bool IS_FLOAT_SUM>
WEIR_SHARED_CODE uint4 weir_combine_vectors(uint4 a, uint4 b, unsigned type, unsigned op)
{
    if (!IS_FLOAT_SUM && !weir_is_float_sum(type, op))
        return weir_combine_any_vectors(a, b, type, op);
    uint4 result;
    if (type == WEIR_F32)
        weir_combine_f32(&result, &a, &b, sizeof result, WEIR_SUM);
    else
        weir_combine_f64(&result, &a, &b, sizeof result, WEIR_SUM);
    return result;
}

WEIR_SHARED_CODE uint64_t weir_combine_pairs(uint64_t a, uint64_t b, unsigned type, unsigned op)
{
    const uint4 result = weir_combine_vectors<false>(make_uint4(a, a >> 32, 0, 0),
                                                     make_uint4(b, b >> 32, 0, 0), type, op);
    return (uint64_t)result.y << 32 | result.x;
}

template <bool IS_ALIGNED> WEIR_SHARED_CODE uint4 weir_load_words(const char *from)
{
    const weir_half_t *words = (const weir_half_t *)from;
    const uint2 *pairs = (const uint2 *)from;
    if (IS_ALIGNED || (uintptr_t)from % sizeof(uint4) == 0)
        return *(const uint4 *)from;
    if ((uintptr_t)from % sizeof(uint2))
        return make_uint4(words[0], words[1], words[2], words[3]);
    const uint2 low = __ldca(pairs);
    const uint2 high = __ldca(pairs + 1);
    return make_uint4(low.x, low.y, high.x, high.y);
}

template <bool IS_ALIGNED>
WEIR_SHARED_CODE void weir_store_words(char *to, uint4 vector, bool is_stage)
{
    weir_half_t *words = (weir_half_t *)to;
    if (IS_ALIGNED || (uintptr_t)to % sizeof vector == 0) {
        weir_store_vector((uint4 *)to, vector, is_stage);
    } else if ((uintptr_t)to % sizeof(uint2) == 0) {
        weir_store_vector((uint2 *)to, make_uint2(vector.x, vector.y), is_stage);
        weir_store_vector((uint2 *)to + 1, make_uint2(vector.z, vector.w), is_stage);
    } else {
        words[0] = vector.x, words[1] = vector.y, words[2] = vector.z, words[3] = vector.w;
    }
}

/* The chunk's whole vectors, which lie at multiples of four bytes. */
template <bool IS_ALIGNED, bool IS_FLOAT_SUM>
WEIR_SHARED_CODE void weir_reduce_vectors(const weir_moves_t *moves, weir_coll_chunk_t chunk,
                                          unsigned type, unsigned op)
{
    enum { DEPTH = 4 };
    const unsigned count = moves->source_count;
    WEIR_KEEP_ROLLED
    for (uint64_t at = 16ULL * (chunk.block * blockDim.x + threadIdx.x); at + 16 <= chunk.bytes;
         at += 16ULL * chunk.blocks * blockDim.x) {
        uint4 total = {};
        WEIR_KEEP_ROLLED
        for (unsigned first = 0; first < count; first += DEPTH) {
            uint4 held[DEPTH] = {};
#pragma unroll
            for (unsigned i = 0; i < DEPTH; i++)
                if (first + i < count)
                    held[i] =
                        weir_load_words<IS_ALIGNED>(weir_source_of(moves, chunk, first + i) + at);
#pragma unroll
            for (unsigned i = 0; i < DEPTH; i++)
                if (first + i < count)
                    total = first + i ? weir_combine_vectors<IS_FLOAT_SUM>(total, held[i], type, op)
                                      : held[i];
        }
        WEIR_KEEP_ROLLED
        for (unsigned i = 0; i < moves->target_count; i++)
            if (char *target = weir_target_of(moves, chunk, i))
                weir_store_words<IS_ALIGNED>(target + at, total, moves->staged_targets >> i & 1);
    }
}

/* From byte `first` of the chunk on, at any alignment. */
WEIR_SHARED_CODE void weir_reduce_words(const weir_moves_t *moves, weir_coll_chunk_t chunk,
                                        uint64_t first, unsigned type, unsigned op)
{
    WEIR_KEEP_ROLLED
    for (uint64_t at = first + 8ULL * (chunk.block * blockDim.x + threadIdx.x); at < chunk.bytes;
         at += 8ULL * chunk.blocks * blockDim.x) {
        const unsigned bytes = (unsigned)min(chunk.bytes - at, (uint64_t)8);
        uint64_t total = 0;
        WEIR_KEEP_ROLLED
        for (unsigned i = 0; i < moves->source_count; i++) {
            const uint64_t held = weir_pair_at(weir_source_of(moves, chunk, i) + at, bytes);
            total = i ? weir_combine_pairs(total, held, type, op) : held;
        }
        WEIR_KEEP_ROLLED
        for (unsigned i = 0; i < moves->target_count; i++)
            if (char *target = weir_target_of(moves, chunk, i))
                weir_put_pair(target + at, total, bytes);
    }
}

/* The OR of all addresses, of which each lane looks at one source and one target. */
WEIR_SHARED_CODE unsigned weir_address_bits(const weir_moves_t *moves, weir_coll_chunk_t chunk)
{
    const unsigned i = threadIdx.x % WEIR_MOST_FUSED_RANKS;
    return (i < moves->source_count ? (unsigned)(uintptr_t)weir_source_of(moves, chunk, i) : 0) |
           (i < moves->target_count ? (unsigned)(uintptr_t)weir_target_of(moves, chunk, i) : 0);
}

/* `first` is 0, or the end of the chunk's whole vectors. */
WEIR_RARE_CODE void weir_reduce_any(const weir_moves_t *moves, weir_coll_chunk_t chunk,
                                    uint64_t first, unsigned type, unsigned op)
{
    __builtin_assume(__isShared(moves));
    const unsigned bits = weir_address_bits(moves, chunk);
    if (!first && !__any_sync(~0U, bits % 4 != 0)) {
        if (weir_is_float_sum(type, op))
            weir_reduce_vectors<false, true>(moves, chunk, type, op);
        else if (__any_sync(~0U, bits % 16 != 0))
            weir_reduce_vectors<false, false>(moves, chunk, type, op);
        else
            weir_reduce_vectors<true, false>(moves, chunk, type, op);
        first = chunk.bytes & -16ULL;
    }
    weir_reduce_words(moves, chunk, first, type, op);
}

WEIR_SHARED_CODE void weir_block_reduce(const weir_moves_t *moves, weir_coll_chunk_t chunk,
                                        unsigned type, unsigned op)
{
    uint64_t done = 0;
    chunk.bytes = weir_move_bytes(moves, chunk, 0);
    if (weir_is_float_sum(type, op) &&
        !__any_sync(~0U, weir_address_bits(moves, chunk) % 16 != 0)) {
        weir_reduce_vectors<true, true>(moves, chunk, type, op);
        done = chunk.bytes & -16ULL;
    }
    if (done < chunk.bytes)
        weir_reduce_any(moves, chunk, done, type, op);
}

/* An operand in host memory is slow to come, so each thread keeps several loads in flight. Returns
 * the bytes that it has reduced: those of whole batches, in an aligned sum of floats or doubles. */
WEIR_SHARED_CODE uint64_t weir_block_reduce_two(char *to, const char *first, const char *second,
                                                uint64_t bytes, unsigned type, unsigned op)
{
    enum { DEPTH = 4 };
    const unsigned batch = DEPTH * blockDim.x;
    if (!weir_is_float_sum(type, op) ||
        ((uintptr_t)to | (uintptr_t)first | (uintptr_t)second) % sizeof(uint4))
        return 0;
    const unsigned vectors = (unsigned)(bytes / sizeof(uint4)) / batch * batch;
    WEIR_KEEP_ROLLED
    for (unsigned at = threadIdx.x; at < vectors; at += batch) {
        uint4 held[2][DEPTH];
#pragma unroll
        for (unsigned i = 0; i < DEPTH; i++) {
            held[0][i] = __ldcs(&((const uint4 *)first)[at + i * blockDim.x]);
            held[1][i] = __ldcs(&((const uint4 *)second)[at + i * blockDim.x]);
        }
#pragma unroll
        for (unsigned i = 0; i < DEPTH; i++)
            ((uint4 *)to)[at + i * blockDim.x] =
                weir_combine_vectors<true>(held[0][i], held[1][i], type, op);
    }
    return (uint64_t)vectors * sizeof(uint4);
}
#else
/* A CPU gains nothing from batches, but takes the same two paths. */
static inline uint64_t weir_block_reduce_two(char *to, const char *first, const char *second,
                                             uint64_t bytes, unsigned type, unsigned op)
{
    weir_combine(to, first, second, bytes - bytes % WEIR_TILE_BYTES, type, op);
    return bytes - bytes % WEIR_TILE_BYTES;
}
static inline uint64_t weir_combine_pairs(uint64_t a, uint64_t b, unsigned type, unsigned op)
{
    weir_combine(&a, &a, &b, sizeof a, type, op);
    return a;
}

/* Only the last step writes to a target, when all the sources but one have been read. */
static inline void weir_reduce_tile(const weir_moves_t *moves, weir_coll_chunk_t chunk, uint64_t at,
                                    unsigned bytes, unsigned type, unsigned op)
{
    uint64_t partial[WEIR_TILE_BYTES / sizeof(uint64_t)];
    char *first_target = weir_target_of(moves, chunk, 0);
    const char *total = weir_source_of(moves, chunk, 0) + at;
    for (unsigned i = 1; i < moves->source_count; i++) {
        char *to =
            i + 1 == moves->source_count && first_target ? first_target + at : (char *)partial;
        weir_combine(to, total, weir_source_of(moves, chunk, i) + at, bytes, type, op);
        total = to;
    }
    for (unsigned i = 0; i < moves->target_count; i++) {
        char *target = weir_target_of(moves, chunk, i);
        if (target && target + at != total)
            weir_block_copy(target + at, total, bytes);
    }
}

static inline void weir_block_reduce(const weir_moves_t *moves, weir_coll_chunk_t chunk,
                                     unsigned type, unsigned op)
{
    const weir_span_t whole = {0, weir_move_bytes(moves, chunk, 0)};
    for (uint64_t at = (uint64_t)chunk.block * WEIR_TILE_BYTES; at < whole.bytes;
         at += (uint64_t)chunk.blocks * WEIR_TILE_BYTES)
        weir_reduce_tile(moves, chunk, at,
                         (unsigned)weir_span_cut(whole, at, WEIR_TILE_BYTES).bytes, type, op);
}
#endif

#endif
