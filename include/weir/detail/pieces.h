/* Part of <weir/device.cuh>, and not for direct use: how a plan's pieces move. */
#ifndef WEIR_DETAIL_PIECES_H
#define WEIR_DETAIL_PIECES_H

#include <string.h>
#include <weir/detail/protocol.h>

/* The loads that a thread has in flight before its first store. */
enum { WEIR_PIECE_DEPTH = 4 };

/* Where the piece's unit lies in its buffer. */
WEIR_SHARED_CODE int64_t weir_piece_offset(const weir_plan_piece_t *piece, uint32_t unit)
{
    uint32_t position = piece->start[0] + unit;
    if (piece->dimensions == 0)
        return (int64_t)position * piece->unit_bytes;
    uint32_t carry = position / piece->counts[0];
    int64_t offset = (int64_t)(position - carry * piece->counts[0]) * piece->unit_bytes;
    if (piece->offsets)
        return offset + ((const int64_t *)WEIR_POINTER_AT(piece->offsets))[piece->start[1] + carry];
    for (unsigned axis = 1; axis <= piece->dimensions; axis++) {
        position = piece->start[axis] + carry;
        carry = axis < piece->dimensions ? position / piece->counts[axis] : 0;
        offset += (position - carry * piece->counts[axis]) * piece->strides[axis - 1];
    }
    return offset;
}

#ifdef __CUDACC__
template <typename Unit>
WEIR_SHARED_CODE void weir_piece_copy_units(const weir_plan_piece_t *piece, Unit *slot,
                                            weir_crew_t crew)
{
    enum { DEPTH = WEIR_PIECE_DEPTH };
    char *const buffer = (char *)piece->buffer;
    const uint32_t units = piece->units;
    const bool sends = piece->sends;
    for (uint32_t first = crew.index; first < units; first += DEPTH * crew.size) {
        Unit *own[DEPTH];
        Unit held[DEPTH];
#pragma unroll
        for (unsigned i = 0; i < DEPTH; i++) {
            const uint32_t unit = first + i * crew.size;
            if (unit < units) {
                own[i] = (Unit *)(buffer + weir_piece_offset(piece, unit));
                held[i] = *(sends ? own[i] : slot + unit);
            }
        }
#pragma unroll
        for (unsigned i = 0; i < DEPTH; i++)
            if (first + i * crew.size < units)
                *(sends ? slot + first + i * crew.size : own[i]) = held[i];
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

WEIR_SHARED_CODE bool weir_packet_is_of(uint64_t packet, uint64_t round)
{
    return (packet ^ weir_piece_stamp(round)) >> 32 == 0;
}

/* It reads the buffer while `is_allowed` is still on its way. Returns whether it has stored. */
WEIR_SHARED_CODE bool weir_piece_write_packets(const weir_plan_piece_t *piece, uint64_t *slot,
                                               weir_crew_t crew, uint64_t round, bool is_allowed)
{
    const char *const buffer = (const char *)WEIR_POINTER_AT(piece->buffer);
    const uint32_t units = piece->units;
    const bool has_pairs = piece->unit_bytes == sizeof(uint64_t);
    const uint64_t stamp = weir_piece_stamp(round);
    for (uint32_t first = crew.index; first < units; first += WEIR_PIECE_DEPTH * crew.size) {
        uint64_t held[WEIR_PIECE_DEPTH] = {0};
        WEIR_UNROLL
        for (unsigned i = 0; i < WEIR_PIECE_DEPTH; i++) {
            const uint32_t unit = first + i * crew.size;
            if (unit >= units)
                break;
            const void *own = buffer + weir_piece_offset(piece, unit);
            held[i] = has_pairs ? *(const uint64_t *)own : *(const uint32_t *)own;
        }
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
    char *const buffer = (char *)WEIR_POINTER_AT(piece->buffer);
    const uint32_t units = piece->units;
    const bool has_pairs = piece->unit_bytes == sizeof(uint64_t);
    for (uint32_t first = crew.index; first < units; first += WEIR_PIECE_DEPTH * crew.size) {
        uint64_t held[WEIR_PIECE_DEPTH][2] = {{0}};
        WEIR_UNROLL
        for (unsigned i = 0; i < WEIR_PIECE_DEPTH; i++) {
            const size_t unit = first + i * crew.size;
            if (unit < units && has_pairs)
                weir_load_pair(slot + 2 * unit, &held[i][0], &held[i][1]);
            else if (unit < units)
                held[i][0] = weir_load(slot + unit);
        }
        WEIR_UNROLL
        for (unsigned i = 0; i < WEIR_PIECE_DEPTH; i++) {
            const uint32_t unit = first + i * crew.size;
            if (unit >= units)
                break;
            void *own = buffer + weir_piece_offset(piece, unit);
            if (!weir_packet_is_of(held[i][0], round) ||
                (has_pairs && !weir_packet_is_of(held[i][1], round)))
                return false;
            if (has_pairs)
                *(uint64_t *)own = held[i][1] << 32 | (uint32_t)held[i][0];
            else
                *(uint32_t *)own = (uint32_t)held[i][0];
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

/* Moves the round that weir_piece_count held, if the other end allows it. Returns whether it did.
 * `tries` have been in vain; after a few, one thread polls for all, and spares the GPU's cache. */
WEIR_SHARED_CODE bool weir_piece_try(const weir_plan_piece_t *piece, weir_crew_t crew,
                                     uint64_t round, uint64_t tries)
{
    enum { EAGER_TRIES = 8 };
    char *slot =
        (char *)WEIR_POINTER_AT(piece->slot + round % WEIR_PLAN_SLOTS * piece->slot_stride);
    if ((!piece->has_packets || tries >= EAGER_TRIES) &&
        !weir_crew_any(crew, crew.index == 0 &&
                                 weir_piece_allows(weir_piece_flags(piece), piece->sends, round)))
        return false;
    if (!piece->has_packets) {
        weir_piece_copy(piece, slot, crew);
        weir_crew_sync(crew);
        if (crew.index == 0)
            weir_store_release(weir_piece_count(piece), round + 1, piece->same_gpu);
        return true;
    }
    if (!weir_piece_try_packets(piece, (uint64_t *)(void *)slot, crew, round))
        return false;
    if (crew.index == 0)
        weir_store(weir_piece_count(piece), round + 1);
    return true;
}

#endif
