/* Part of <weir/device.cuh>, and not for direct use: fits a copy of a chunk to its binding and to
 * its round's count. */
#ifndef WEIR_DETAIL_VARY_H
#define WEIR_DETAIL_VARY_H

#include <weir/detail/chunks.h>

/* A slot's bytes do not depend on the unit, so the peer need not know that it has narrowed. */
WEIR_SHARED_CODE void weir_plan_chunk_shift(weir_plan_chunk_t *chunk, uint64_t distance)
{
    chunk->buffer += distance;
    if (!(distance & (chunk->unit_bytes - 1U)))
        return;
    const bool has_words = distance % sizeof(uint32_t) == 0;
    const unsigned unit = distance % sizeof(uint64_t) == 0 ? 8
                          : has_words || chunk->uses_ll    ? 4
                                                           : 1;
    const unsigned parts = chunk->unit_bytes / unit;
    chunk->is_unaligned = !has_words;
    chunk->unit_bytes = (uint8_t)unit;
    chunk->units *= parts;
    chunk->counts[0] *= parts;
    chunk->start[0] *= parts;
}

/* Call in one thread, once the round's slot is free or filled. The receiver sees a bad count too,
 * so that it does not take the round for an empty one. */
WEIR_SHARED_CODE void weir_plan_chunk_cut(weir_plan_chunk_t *chunk, const weir_plan_note_t *note,
                                          uint64_t round)
{
    uint64_t *header =
        (uint64_t *)WEIR_POINTER_AT(note->header + round % WEIR_PLAN_SLOTS * chunk->slot_stride);
    uint64_t count = chunk->sends ? weir_plan_read_integer(note->count_word, note->count_bytes)
                                  : weir_load(header);
    if (chunk->sends)
        weir_store(header, count);
    if (count > note->capacity) {
        weir_plan_report_fault(note->fault, note->position, WEIR_FAULT_COUNT, count);
        count = 0;
    }
    void *word = WEIR_POINTER_AT(note->count_word);
    if (!chunk->sends && !note->first_byte && note->count_bytes == sizeof(uint32_t))
        *(uint32_t *)word = (uint32_t)count;
    else if (!chunk->sends && !note->first_byte)
        *(uint64_t *)word = count;
    const uint64_t bytes = count * note->element_bytes;
    const uint64_t left = bytes > note->first_byte ? bytes - note->first_byte : 0;
    chunk->units =
        (uint32_t)(left < note->most_bytes ? left : note->most_bytes) / chunk->unit_bytes;
}

/* weir_plan_chunk_try, for a chunk that the crew may write to. */
WEIR_SHARED_CODE bool weir_plan_chunk_try_varying(weir_plan_chunk_t *chunk,
                                                  const weir_plan_note_t *note, weir_crew_t crew,
                                                  uint64_t round, unsigned tries)
{
    if (chunk->uses_ll)
        return weir_plan_chunk_try_ll(chunk, crew, round, tries);
    const bool may_move = weir_plan_chunk_poll(chunk, crew, round);
    if (may_move && note->header)
        weir_plan_chunk_cut(chunk, note, round);
    if (!weir_crew_any(crew, may_move))
        return false;
    weir_plan_chunk_move(chunk, crew, round);
    return true;
}

#endif
