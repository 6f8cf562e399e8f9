/*
 * Part of <weir/device.cuh>, and not for direct use: crews, and how a window's words are read. The
 * library's kernels and its CPU code use it too, each after its own primitives.
 */
#ifndef WEIR_DETAIL_PROTOCOL_H
#define WEIR_DETAIL_PROTOCOL_H

#include <weir/detail/layout.h>

/* The threads that make a call together: one, or a whole block. */
typedef struct {
    unsigned index, size;
} weir_crew_t;

WEIR_SHARED_CODE void weir_crew_sync(weir_crew_t crew)
{
    if (crew.size > 1)
        weir_block_sync();
}

WEIR_SHARED_CODE bool weir_crew_any(weir_crew_t crew, bool vote)
{
    return crew.size > 1 ? weir_block_any(vote) : vote;
}

/* One thread of a waiting crew calls this now and then, with *since at first 0. Once the wait is
 * long, it tells the watchdog in the word behind the abort word: the milliseconds, above a detail.
 */
WEIR_SHARED_CODE void weir_send_heartbeat(uint64_t *aborted, uint64_t *since, uint32_t detail)
{
    const uint64_t now = weir_wall_clock();
    *since = *since ? *since : now;
    const uint64_t milliseconds = (now - *since) / 1000000;
    if (milliseconds >= 500)
        weir_store(aborted + 1, milliseconds << 32 | detail);
}

/* Words -------------------------------------------------------------------------------------- */

WEIR_SHARED_CODE bool weir_word_is(const void *word, size_t bytes, weir_compare_t compare,
                                   uint64_t value)
{
    /* A short word is moved to the top, where its sign is. */
    const unsigned shift = bytes == sizeof(uint32_t) ? 32 : 0;
    const uint64_t seen = shift ? (uint64_t)weir_load_acquire_half((const uint32_t *)word) << shift
                                : weir_load_acquire((const uint64_t *)word);
    value <<= shift;
    return compare == WEIR_GEQ   ? (int64_t)(seen - value) >= 0
           : compare == WEIR_EQ  ? seen == value
           : compare == WEIR_AND ? (seen & value) != 0
                                 : ~(seen | value) >> shift != 0;
}

WEIR_SHARED_CODE void weir_word_set(void *word, size_t bytes, uint64_t value)
{
    if (bytes == sizeof(uint32_t))
        weir_store_half((uint32_t *)word, (uint32_t)value);
    else
        weir_store((uint64_t *)word, value);
}

WEIR_SHARED_CODE bool weir_span_fits(uint64_t offset, uint64_t bytes, uint64_t room)
{
    return offset <= room && bytes <= room - offset;
}

#endif
