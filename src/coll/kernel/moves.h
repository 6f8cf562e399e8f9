/* How a thread block, on a GPU or a CPU, makes several copies at once. */
#ifndef WEIR_COLL_KERNEL_MOVES_H
#define WEIR_COLL_KERNEL_MOVES_H

#include "coll/layout.h"

#include <string.h>

/* The addresses of one step of a collective, in the block's shared memory. They serve all its
 * chunks, so the loops over those need few registers. */
typedef struct {
    const char *sources[WEIR_MOST_FUSED_RANKS];
    char *targets[WEIR_MOST_FUSED_RANKS]; /* one that is NULL is skipped */
    uint64_t lengths[WEIR_MOST_FUSED_RANKS];
    uint8_t source_count, target_count;
    uint16_t staged_sources, staged_targets; /* a bit for each that is no user's buffer */
} weir_moves_t;

/* A chunk of each move, of which `blocks` thread blocks take tiles in turns, so that all work in
 * the same few memory pages. It lies at `first` in a user's buffer, and at an offset in a stage. */
typedef struct {
    uint64_t first, bytes;
    uint32_t source_offset, target_offset;
    uint16_t block, blocks;
} weir_coll_chunk_t;

WEIR_SHARED_CODE void weir_moves_count(weir_moves_t *moves, unsigned sources, unsigned targets,
                                       unsigned staged_sources, unsigned staged_targets)
{
    moves->source_count = (uint8_t)sources;
    moves->target_count = (uint8_t)targets;
    moves->staged_sources = (uint16_t)staged_sources;
    moves->staged_targets = (uint16_t)staged_targets;
}

WEIR_SHARED_CODE uint64_t weir_move_bytes(const weir_moves_t *moves, weir_coll_chunk_t chunk,
                                          unsigned i)
{
    const weir_span_t whole = {0, moves->lengths[i]};
    return weir_span_cut(whole, chunk.first, chunk.bytes).bytes;
}

WEIR_SHARED_CODE const char *weir_source_of(const weir_moves_t *moves, weir_coll_chunk_t chunk,
                                            unsigned i)
{
    return moves->sources[i] + (moves->staged_sources >> i & 1 ? chunk.source_offset : chunk.first);
}

WEIR_SHARED_CODE char *weir_target_of(const weir_moves_t *moves, weir_coll_chunk_t chunk,
                                      unsigned i)
{
    if (!moves->targets[i])
        return NULL;
    return moves->targets[i] + (moves->staged_targets >> i & 1 ? chunk.target_offset : chunk.first);
}

/* Up to four bytes, at any alignment. */
WEIR_SHARED_CODE uint32_t weir_word_at(const char *data, uint64_t bytes)
{
    if (bytes >= 4 && (uintptr_t)data % 4 == 0)
        return *(const weir_half_t *)(const void *)data;
    uint32_t word = 0;
    WEIR_KEEP_ROLLED
    for (unsigned i = 0; i < bytes && i < 4; i++)
        word |= (uint32_t)(uint8_t)data[i] << 8 * i;
    return word;
}

WEIR_SHARED_CODE void weir_put_word(char *data, uint32_t word, uint64_t bytes)
{
    if (bytes >= 4 && (uintptr_t)data % 4 == 0) {
        *(weir_half_t *)(void *)data = word;
        return;
    }
    WEIR_KEEP_ROLLED
    for (unsigned i = 0; i < bytes && i < 4; i++)
        data[i] = (char)(word >> 8 * i);
}

/* Up to eight bytes, as a pair of such words. */
WEIR_SHARED_CODE uint64_t weir_pair_at(const char *data, uint64_t bytes)
{
    return weir_word_at(data, bytes) |
           (bytes > 4 ? (uint64_t)weir_word_at(data + 4, bytes - 4) << 32 : 0);
}

WEIR_SHARED_CODE void weir_put_pair(char *data, uint64_t pair, uint64_t bytes)
{
    weir_put_word(data, (uint32_t)pair, bytes);
    if (bytes > 4)
        weir_put_word(data + 4, (uint32_t)(pair >> 32), bytes - 4);
}

#ifdef __CUDACC__
/* A warp copies a tile, with all its loads in flight before the first store. */
enum { WEIR_TILE_DEPTH = 8 };

/* Streaming stores to users' buffers leave the cache to the stages. */
template <typename Vector>
WEIR_SHARED_CODE void weir_store_vector(Vector *to, Vector vector, bool is_stage)
{
    if (is_stage)
        __stcg(to, vector);
    else
        __stcs(to, vector);
}

/* To the `target` of each lane in `lanes`. */
template <typename Vector, int DEPTH>
WEIR_SHARED_CODE void weir_copy_vectors(char *target, unsigned lanes, unsigned stages,
                                        const char *source, int bytes)
{
    constexpr int STRIDE = WEIR_WARP_THREADS * sizeof(Vector);
    WEIR_KEEP_ROLLED
    for (int start = 0; lanes && start < bytes; start += DEPTH * STRIDE) {
        const int first = start + (int)(threadIdx.x % WEIR_WARP_THREADS * sizeof(Vector));
        const Vector *from = (const Vector *)(source + first);
        Vector held[DEPTH] = {}; /* if not set, they stay live in the whole kernel, and spill */
#pragma unroll
        for (int i = 0; i < DEPTH; i++, from += WEIR_WARP_THREADS)
            if (i * STRIDE < bytes - first)
                held[i] = __ldcs(from);
        WEIR_KEEP_ROLLED
        for (unsigned rest = lanes; rest; rest &= rest - 1) {
            const int lane = __ffs((int)rest) - 1;
            Vector *to = (Vector *)(__shfl_sync(~0U, (uintptr_t)target, lane) + first);
#pragma unroll
            for (int i = 0; i < DEPTH; i++, to += WEIR_WARP_THREADS)
                if (i * STRIDE < bytes - first)
                    weir_store_vector(to, held[i], stages >> lane & 1);
        }
    }
}

/* Each thread shifts the bytes of two vectors into one. The margins keep it inside the source. */
WEIR_SHARED_CODE void weir_copy_shifted(char *to, const char *from, unsigned bytes)
{
    const unsigned lane = threadIdx.x % WEIR_WARP_THREADS;
    const unsigned head = min((unsigned)(-(uintptr_t)to % 16) + 16, bytes);
    const unsigned vectors = max((bytes - head) / 16, 1U) - 1;
    const unsigned skip = (unsigned)((uintptr_t)(from + head) % 16);
    const unsigned tail = head + 16 * vectors + lane;
    const char first = lane < head ? from[lane] : '\0';
    const char last = tail < bytes ? from[tail] : '\0';
    weir_copy_shifting((uint4 *)(to + head), (const uint4 *)(from + head - skip), vectors, skip,
                       lane, WEIR_WARP_THREADS);
    if (lane < head)
        to[lane] = first;
    if (tail < bytes)
        to[tail] = last;
}

/* Each lane works out one target, and the widest vector that it allows. */
WEIR_SHARED_CODE void weir_copy_tile(const weir_moves_t *moves, weir_coll_chunk_t chunk,
                                     unsigned copy, unsigned targets, uint64_t at, unsigned bytes)
{
    const unsigned lane = threadIdx.x % WEIR_WARP_THREADS;
    const unsigned stages = moves->staged_targets;
    const char *source = weir_source_of(moves, chunk, copy) + at;
    char *base = targets >> lane & 1 ? weir_target_of(moves, chunk, lane) : NULL;
    char *target = base ? base + at : (char *)source;
    const unsigned bits = (unsigned)((uintptr_t)source | (uintptr_t)target) | bytes | 16;
    const unsigned width = target != source ? bits & -bits : 0;
    weir_copy_vectors<uint4, WEIR_TILE_DEPTH>(target, __ballot_sync(~0U, width == 16), stages,
                                              source, (int)bytes);
    weir_copy_vectors<uint2, 2 * WEIR_TILE_DEPTH>(target, __ballot_sync(~0U, width == 8), stages,
                                                  source, (int)bytes);
    for (unsigned rest = __ballot_sync(~0U, width % 8 != 0); rest; rest &= rest - 1)
        weir_copy_shifted((char *)__shfl_sync(~0U, (uintptr_t)target, __ffs((int)rest) - 1), source,
                          bytes);
}

/* Tiles are 4 KiB, or half of that where warps would be idle. */
WEIR_SHARED_CODE unsigned weir_tile_shift(uint64_t bytes, unsigned warps)
{
    return bytes <= (uint64_t)warps << 11 ? 11 : 12;
}
#else
enum { WEIR_TILE_SHIFT = 14, WEIR_TILE_BYTES = 1 << WEIR_TILE_SHIFT };

static inline unsigned weir_tile_shift(uint64_t bytes, unsigned warps)
{
    (void)bytes;
    (void)warps;
    return WEIR_TILE_SHIFT;
}

static inline void weir_copy_tile(const weir_moves_t *moves, weir_coll_chunk_t chunk, unsigned copy,
                                  unsigned targets, uint64_t at, unsigned bytes)
{
    const char *source = weir_source_of(moves, chunk, copy);
    for (; targets; targets &= targets - 1) {
        char *target = weir_target_of(moves, chunk, (unsigned)__builtin_ctz(targets));
        if (target && target != source)
            weir_block_copy(target + at, source + at, bytes);
    }
}
#endif

/* Copies each source to the target of the same index, or a lone source to all targets. */
WEIR_SHARED_CODE void weir_block_copy_all(const weir_moves_t *moves, weir_coll_chunk_t chunk)
{
    const unsigned warps = (weir_thread_count() + WEIR_WARP_THREADS - 1) / WEIR_WARP_THREADS;
    /* NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): a node has a rank */
    const unsigned shift = weir_tile_shift(chunk.bytes * moves->source_count, chunk.blocks * warps);
    const unsigned tiles = (unsigned)((chunk.bytes + (1U << shift) - 1) >> shift);
    for (unsigned tile = chunk.block * warps + weir_thread_index() / WEIR_WARP_THREADS;
         tile < moves->source_count * tiles; tile += chunk.blocks * warps) {
        const unsigned copy = tile / tiles;
        const uint64_t at = (uint64_t)(tile - copy * tiles) << shift;
        const weir_span_t whole = {0, weir_move_bytes(moves, chunk, copy)};
        const unsigned bytes = (unsigned)weir_span_cut(whole, at, 1U << shift).bytes;
        const unsigned targets =
            moves->source_count == 1 ? (1U << moves->target_count) - 1 : 1U << copy;
        if (bytes)
            weir_copy_tile(moves, chunk, copy, targets, at, bytes);
    }
}

#endif
