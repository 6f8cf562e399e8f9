/* How a block, on a GPU or a CPU, reduces several sources and writes several targets. */
#ifndef WEIR_COLL_KERNEL_REDUCE_H
#define WEIR_COLL_KERNEL_REDUCE_H

#include "coll/combine.h"

/* One thread block's share of a byte range. So that all blocks work in the same few memory pages,
 * they take tiles in turn. */
typedef struct {
    uint64_t first, end;
    unsigned blocks;
} weir_tiles_t;

enum { WEIR_TILE_BYTES = 16 << 10 };

#define WEIR_FOR_TILES(at, tiles)                                                                  \
    for (uint64_t at = (tiles).first; (at) < (tiles).end;                                          \
         (at) += (uint64_t)(tiles).blocks * WEIR_TILE_BYTES)

WEIR_SHARED_CODE unsigned weir_tile_bytes(weir_tiles_t tiles, uint64_t at)
{
    return tiles.end - at < WEIR_TILE_BYTES ? (unsigned)(tiles.end - at) : WEIR_TILE_BYTES;
}

/* Sources are reduced in their order. They are aligned to 16 bytes, and padded to that. */
#ifdef __CUDACC__
WEIR_RARE_CODE uint4 weir_combine_any_vectors(uint4 a, uint4 b, unsigned type, unsigned op)
{
    uint4 result;
    weir_combine(&result, &a, &b, sizeof result, type, op);
    return result;
}

WEIR_SHARED_CODE uint4 weir_combine_vectors(uint4 a, uint4 b, unsigned type, unsigned op)
{
    if (op != WEIR_SUM || type < WEIR_F32)
        return weir_combine_any_vectors(a, b, type, op);
    uint4 result;
    if (type == WEIR_F32)
        weir_combine_f32(&result, &a, &b, sizeof result, WEIR_SUM);
    else
        weir_combine_f64(&result, &a, &b, sizeof result, WEIR_SUM);
    return result;
}

WEIR_SHARED_CODE void weir_store_vector(char *to, uint4 vector, unsigned bytes)
{
    if (bytes >= sizeof vector && (uintptr_t)to % sizeof vector == 0) {
        *(uint4 *)to = vector;
        return;
    }
    for (unsigned i = 0; i < bytes && i < sizeof vector; i++)
        to[i] = (char)weir_shift_vectors(vector, vector, i).x;
}

WEIR_SHARED_CODE uint4 weir_reduce_vector(const char *const *sources, unsigned count, uint64_t at,
                                          unsigned type, unsigned op)
{
    enum { DEPTH = 4 };
    uint4 total = {};
    for (unsigned first = 0; first < count; first += DEPTH) {
        uint4 held[DEPTH];
#pragma unroll
        for (unsigned i = 0; i < DEPTH; i++)
            if (first + i < count)
                held[i] = *(const uint4 *)(sources[first + i] + at);
#pragma unroll
        for (unsigned i = 0; i < DEPTH; i++)
            if (first + i < count)
                total = first + i ? weir_combine_vectors(total, held[i], type, op) : held[i];
    }
    return total;
}

WEIR_RARE_CODE void weir_block_reduce(char *to, const char *const *sources, unsigned count,
                                      unsigned offset, unsigned bytes, unsigned type, unsigned op)
{
    for (unsigned at = threadIdx.x * sizeof(uint4); at < bytes; at += blockDim.x * sizeof(uint4))
        weir_store_vector(to + at, weir_reduce_vector(sources, count, offset + at, type, op),
                          bytes - at);
}

/* The two _to_all functions write whole vectors to every target, which may be a source too.
 * Streaming stores leave the cache to the sources. */
WEIR_RARE_CODE void weir_block_reduce_to_all(char *const *targets, const char *const *sources,
                                             unsigned count, weir_tiles_t tiles, unsigned type,
                                             unsigned op)
{
    WEIR_FOR_TILES (tile, tiles)
        WEIR_FOR_THREADS (vector, weir_tile_bytes(tiles, tile) / sizeof(uint4)) {
            const uint64_t at = tile + vector * sizeof(uint4);
            const uint4 total = weir_reduce_vector(sources, count, at, type, op);
            for (unsigned i = 0; i < count; i++)
                __stcs((uint4 *)(targets[i] + at), total);
        }
}

WEIR_RARE_CODE void weir_block_copy_to_all(char *const *targets, unsigned count, const char *source,
                                           weir_tiles_t tiles)
{
    constexpr uint64_t STRIDE = WEIR_LONE_BLOCK_THREADS * sizeof(uint4);
    constexpr unsigned DEPTH = WEIR_TILE_BYTES / STRIDE;
    WEIR_FOR_TILES (tile, tiles) {
        const uint64_t at = tile + threadIdx.x * sizeof(uint4);
        uint4 held[DEPTH];
#pragma unroll
        for (unsigned i = 0; i < DEPTH; i++)
            if (at + i * STRIDE < tiles.end)
                held[i] = __ldcg((const uint4 *)(source + at + i * STRIDE));
        for (unsigned target = 0; target < count; target++)
#pragma unroll
            for (unsigned i = 0; i < DEPTH; i++)
                if (at + i * STRIDE < tiles.end && targets[target] != source)
                    __stcs((uint4 *)(targets[target] + at + i * STRIDE), held[i]);
    }
}
#else
static inline void weir_block_reduce(char *to, const char *const *sources, unsigned count,
                                     uint64_t offset, unsigned bytes, unsigned type, unsigned op)
{
    if (count == 1)
        memcpy(to, sources[0] + offset, bytes);
    for (unsigned i = 1; i < count; i++)
        weir_combine(to, i == 1 ? sources[0] + offset : to, sources[i] + offset, bytes, type, op);
}

static inline void weir_block_reduce_to_all(char *const *targets, const char *const *sources,
                                            unsigned count, weir_tiles_t tiles, unsigned type,
                                            unsigned op)
{
    uint64_t total[WEIR_TILE_BYTES / sizeof(uint64_t)];
    WEIR_FOR_TILES (at, tiles) {
        weir_block_reduce((char *)total, sources, count, at, weir_tile_bytes(tiles, at), type, op);
        for (unsigned i = 0; i < count; i++)
            memcpy(targets[i] + at, total, weir_tile_bytes(tiles, at));
    }
}

static inline void weir_block_copy_to_all(char *const *targets, unsigned count, const char *source,
                                          weir_tiles_t tiles)
{
    WEIR_FOR_TILES (at, tiles)
        for (unsigned i = 0; i < count; i++)
            memmove(targets[i] + at, source + at, weir_tile_bytes(tiles, at));
}
#endif

#endif
