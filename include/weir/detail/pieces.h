/* Part of <weir/device.cuh>, and not for direct use: how a plan's pieces move. */
#ifndef WEIR_DETAIL_PIECES_H
#define WEIR_DETAIL_PIECES_H

#include <string.h>
#include <weir/detail/protocol.h>

/* The loads that a thread has in flight before its first store. */
enum { WEIR_PIECE_DEPTH = 4 };

/* Where a unit lies in the buffer of an array or a list. */
WEIR_RARE_CODE int64_t weir_piece_offset(const weir_plan_piece_t *piece, uint32_t unit)
{
    uint32_t position = piece->start[0] + unit;
    uint32_t carry = position / piece->counts[0];
    int64_t offset = (int64_t)(position - carry * piece->counts[0]) * piece->unit_bytes;
    if (piece->offsets)
        return offset + ((const int64_t *)WEIR_POINTER_AT(piece->offsets))[piece->start[1] + carry];
    WEIR_KEEP_ROLLED
    for (unsigned axis = 1; axis <= piece->dimensions; axis++) {
        position = piece->start[axis] + carry;
        carry = axis < piece->dimensions ? position / piece->counts[axis] : 0;
        offset += (position - carry * piece->counts[axis]) * piece->strides[axis - 1];
    }
    return offset;
}

/* Where a thread's units lie, from `first` on. Past the end of the piece, it repeats that one. The
 * code is kept short, as a kernel begins with none of it in the cache. */
WEIR_SHARED_CODE void weir_piece_locate(const weir_plan_piece_t *piece, uint32_t first,
                                        weir_crew_t crew, char **own)
{
    char *const buffer = (char *)WEIR_POINTER_AT(piece->buffer);
    uint32_t units[WEIR_PIECE_DEPTH];
    WEIR_UNROLL
    for (unsigned i = 0; i < WEIR_PIECE_DEPTH; i++) {
        units[i] = first + i * crew.size < piece->units ? first + i * crew.size : first;
        own[i] = buffer + (size_t)units[i] * piece->unit_bytes;
    }
    if (piece->dimensions == 0)
        return;
    WEIR_UNROLL
    for (unsigned i = 0; i < WEIR_PIECE_DEPTH; i++)
        own[i] = buffer + weir_piece_offset(piece, units[i]);
}

/* Copies ------------------------------------------------------------------------------------- */

#ifdef __CUDACC__
template <typename Unit>
WEIR_RARE_CODE void weir_piece_copy_units(const weir_plan_piece_t *piece, Unit *slot,
                                          weir_crew_t crew)
{
    const uint32_t units = piece->units;
    const bool sends = piece->sends;
    WEIR_KEEP_ROLLED
    for (uint32_t first = crew.index; first < units; first += WEIR_PIECE_DEPTH * crew.size) {
        char *own[WEIR_PIECE_DEPTH];
        Unit held[WEIR_PIECE_DEPTH];
        weir_piece_locate(piece, first, crew, own);
        WEIR_UNROLL
        for (unsigned i = 0; i < WEIR_PIECE_DEPTH; i++)
            if (first + i * crew.size < units)
                held[i] = *(sends ? (Unit *)own[i] : slot + first + i * crew.size);
        WEIR_UNROLL
        for (unsigned i = 0; i < WEIR_PIECE_DEPTH; i++)
            if (first + i * crew.size < units)
                *(sends ? slot + first + i * crew.size : (Unit *)own[i]) = held[i];
    }
}

WEIR_SHARED_CODE void weir_piece_copy(const weir_plan_piece_t *piece, char *slot, weir_crew_t crew)
{
    switch (piece->unit_bytes) {
    case 16:
        return weir_piece_copy_units(piece, (uint4 *)slot, crew);
    case 8:
        return weir_piece_copy_units(piece, (uint64_t *)slot, crew);
    case 4:
        return weir_piece_copy_units(piece, (uint32_t *)slot, crew);
    default:
        return weir_piece_copy_units(piece, slot, crew);
    }
}
#else
/* A CPU copies whole runs. */
WEIR_SHARED_CODE void weir_piece_copy(const weir_plan_piece_t *piece, char *slot, weir_crew_t crew)
{
    (void)crew;
    char *const buffer = WEIR_POINTER_AT(piece->buffer);
    for (uint32_t unit = 0, run = piece->counts[0] - piece->start[0]; unit < piece->units;
         unit += run, run = piece->counts[0]) {
        run = run < piece->units - unit ? run : piece->units - unit;
        char *own = buffer + weir_piece_offset(piece, unit);
        char *packed = slot + (size_t)unit * piece->unit_bytes;
        memcpy(piece->sends ? packed : own, piece->sends ? own : packed,
               (size_t)run * piece->unit_bytes);
    }
}
#endif

/* Packets ------------------------------------------------------------------------------------ */

/* Each word of the slot has four bytes of data below its round's stamp, so data and signal are one
 * indivisible store. Neither end needs a fence: each of its stores depends on what it has read. */

WEIR_SHARED_CODE uint64_t weir_piece_stamp(uint64_t round)
{
    return (round + 1) << 32;
}

/* It reads the buffer while `is_allowed` is still on its way. Returns whether it has stored. */
WEIR_SHARED_CODE bool weir_piece_write_packets(const weir_plan_piece_t *piece, uint64_t *slot,
                                               weir_crew_t crew, uint64_t round, bool is_allowed)
{
    const uint32_t units = piece->units;
    const bool has_pairs = piece->unit_bytes == sizeof(uint64_t);
    const uint64_t stamp = weir_piece_stamp(round);
    WEIR_KEEP_ROLLED
    for (uint32_t first = crew.index; first < units; first += WEIR_PIECE_DEPTH * crew.size) {
        char *own[WEIR_PIECE_DEPTH];
        uint64_t held[WEIR_PIECE_DEPTH];
        weir_piece_locate(piece, first, crew, own);
        WEIR_UNROLL
        for (unsigned i = 0; i < WEIR_PIECE_DEPTH; i++)
            held[i] = has_pairs ? *(const uint64_t *)own[i] : *(const uint32_t *)own[i];
        if (!is_allowed)
            break;
        WEIR_UNROLL
        for (unsigned i = 0; i < WEIR_PIECE_DEPTH; i++) {
            const size_t unit = first + i * crew.size;
            if (unit < units && has_pairs)
                weir_store_pair(slot + 2 * unit, stamp | (uint32_t)held[i], stamp | held[i] >> 32);
            else if (unit < units)
                weir_store(slot + unit, stamp | held[i]);
        }
    }
    return is_allowed;
}

/* Returns whether all of this thread's had come. */
WEIR_SHARED_CODE bool weir_piece_read_packets(const weir_plan_piece_t *piece, const uint64_t *slot,
                                              weir_crew_t crew, uint64_t round)
{
    const uint32_t units = piece->units;
    const bool has_pairs = piece->unit_bytes == sizeof(uint64_t);
    const uint64_t stamp = weir_piece_stamp(round);
    WEIR_KEEP_ROLLED
    for (uint32_t first = crew.index; first < units; first += WEIR_PIECE_DEPTH * crew.size) {
        char *own[WEIR_PIECE_DEPTH];
        uint64_t low[WEIR_PIECE_DEPTH];
        uint64_t high[WEIR_PIECE_DEPTH];
        weir_piece_locate(piece, first, crew, own);
        WEIR_UNROLL
        for (unsigned i = 0; i < WEIR_PIECE_DEPTH; i++) {
            const size_t unit = first + i * crew.size;
            low[i] = high[i] = stamp;
            if (unit < units && has_pairs)
                weir_load_pair(slot + 2 * unit, &low[i], &high[i]);
            else if (unit < units)
                low[i] = weir_load(slot + unit);
        }
        uint64_t mismatch = 0;
        WEIR_UNROLL
        for (unsigned i = 0; i < WEIR_PIECE_DEPTH; i++)
            mismatch |= (low[i] ^ stamp) | (high[i] ^ stamp);
        if (mismatch >> 32)
            return false;
        WEIR_UNROLL
        for (unsigned i = 0; i < WEIR_PIECE_DEPTH; i++) {
            const bool exists = first + i * crew.size < units;
            if (exists && has_pairs)
                *(uint64_t *)own[i] = high[i] << 32 | (uint32_t)low[i];
            else if (exists)
                *(uint32_t *)own[i] = (uint32_t)low[i];
        }
    }
    return true;
}

/* Rounds ------------------------------------------------------------------------------------- */

WEIR_SHARED_CODE weir_piece_flags_t *weir_piece_flags(const weir_plan_piece_t *piece)
{
    return (weir_piece_flags_t *)WEIR_POINTER_AT(piece->flags);
}

/* The rounds that this end has finished. */
WEIR_SHARED_CODE uint64_t *weir_piece_count(const weir_plan_piece_t *piece)
{
    return piece->sends ? &weir_piece_flags(piece)->filled : &weir_piece_flags(piece)->drained;
}

/* That count, in the threads that need it. Without packets it may lie in host memory, where the
 * reads of a block's warps would take turns. */
WEIR_SHARED_CODE uint64_t weir_piece_round(const weir_plan_piece_t *piece, weir_crew_t crew)
{
    return piece->has_packets || crew.index == 0 ? weir_load(weir_piece_count(piece)) : 0;
}

WEIR_SHARED_CODE char *weir_piece_slot(const weir_plan_piece_t *piece, bool is_second)
{
    return (char *)WEIR_POINTER_AT(piece->slot + (is_second ? piece->slot_stride : 0));
}

/* Whether the sender has a slot for its round, or the receiver has data in it. */
WEIR_SHARED_CODE bool weir_piece_allows(const weir_piece_flags_t *flags, bool sends, uint64_t round)
{
    return sends ? round < weir_load_acquire(&flags->drained) + WEIR_PLAN_SLOTS
                 : round < weir_load_acquire(&flags->filled);
}

WEIR_SHARED_CODE bool weir_piece_try_packets(const weir_plan_piece_t *piece, uint64_t *slot,
                                             weir_crew_t crew, uint64_t round)
{
    const bool has_moved =
        piece->sends ? weir_piece_write_packets(
                           piece, slot, crew, round,
                           round < weir_load(&weir_piece_flags(piece)->drained) + WEIR_PLAN_SLOTS)
                     : weir_piece_read_packets(piece, slot, crew, round);
    return !weir_crew_any(crew, !has_moved);
}

/* Moves the round that weir_piece_round gave, if the other end allows it. Returns whether it did.
 * `tries` have been in vain; after a few, one thread polls for all, and spares the GPU's cache. */
WEIR_SHARED_CODE bool weir_piece_try(const weir_plan_piece_t *piece, weir_crew_t crew,
                                     uint64_t round, unsigned tries)
{
    enum { EAGER_TRIES = 8 };
    const bool is_second = round % WEIR_PLAN_SLOTS != 0;
    if ((!piece->has_packets || tries >= EAGER_TRIES) &&
        !weir_crew_any(crew, crew.index == 0 &&
                                 weir_piece_allows(weir_piece_flags(piece), piece->sends, round)))
        return false;
    if (!piece->has_packets) {
        weir_piece_copy(piece, weir_piece_slot(piece, weir_crew_any(crew, is_second)), crew);
        weir_crew_sync(crew);
        if (crew.index == 0)
            weir_store_release(weir_piece_count(piece), round + 1, piece->same_gpu);
        return true;
    }
    if (!weir_piece_try_packets(piece, (uint64_t *)(void *)weir_piece_slot(piece, is_second), crew,
                                round))
        return false;
    if (crew.index == 0)
        weir_store(weir_piece_count(piece), round + 1);
    return true;
}

#endif
