/*
 * Part of <weir/device.cuh>, and not for direct use: crews, spin loops, the FIFO, and a window's
 * words. The library's kernels and its CPU code include this file too, each after its own
 * primitives.
 */
#ifndef WEIR_DETAIL_PROTOCOL_H
#define WEIR_DETAIL_PROTOCOL_H

#include <stddef.h>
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

/* Spinning ------------------------------------------------------------------------------------- */

#define WEIR_NO_DETAIL UINT32_MAX

/* The state of a crew's spin loop. */
typedef struct {
    const weir_spin_words_t *words;
    unsigned period, polls;
    uint32_t detail; /* tells the watchdog what is awaited; with none there is no heartbeat */
    uint64_t since;
} weir_spin_t;

/* Call after each failed poll. The spin words lie in host memory, which is slow to read, so they
 * are checked only once in a period. */
WEIR_SHARED_CODE bool weir_spin_is_due(weir_spin_t *spin)
{
    if (++spin->polls < spin->period)
        return false;
    spin->polls = 0;
    return true;
}

/* A heartbeat has the milliseconds waited in its high half, and the detail in its low half. Short
 * waits send none. */
WEIR_SHARED_CODE void weir_spin_send_heartbeat(weir_spin_t *spin)
{
    const uint64_t now = weir_wall_clock();
    spin->since = spin->since ? spin->since : now;
    const uint64_t milliseconds = (now - spin->since) / 1000000;
    if (milliseconds >= 100)
        weir_store((uint64_t *)WEIR_POINTER_AT(spin->words->heartbeat),
                   milliseconds << 32 | spin->detail);
}

WEIR_SHARED_CODE bool weir_spin_must_stop(weir_spin_t *spin, weir_crew_t crew)
{
    if (crew.index == 0 && spin->detail != WEIR_NO_DETAIL)
        weir_spin_send_heartbeat(spin);
    return weir_crew_any(crew,
                         crew.index == 0 && weir_load_acquire((const uint64_t *)WEIR_POINTER_AT(
                                                spin->words->stop)) >= spin->words->stop_at);
}

WEIR_SHARED_CODE bool weir_spin_gives_up(weir_spin_t *spin, weir_crew_t crew)
{
    return weir_spin_is_due(spin) && weir_spin_must_stop(spin, crew);
}

/* The FIFO from kernels to the CPU ------------------------------------------------------------- */

/* A ring of cells in pinned memory. Kernels number them, and the CPU takes them in order. A command
 * has the number of its first cell. */
typedef struct {
    weir_proxy_cmd_t *cmds;
    unsigned depth;
    uint64_t *taken;
} weir_fifo_t;

WEIR_SHARED_CODE bool weir_fifo_has_room(weir_fifo_t fifo, uint64_t number)
{
    return number < weir_load_acquire(fifo.taken) + fifo.depth;
}

WEIR_SHARED_CODE weir_proxy_cmd_t *weir_fifo_at(weir_fifo_t fifo, uint64_t number)
{
    return &fifo.cmds[number % fifo.depth];
}

WEIR_SHARED_CODE unsigned weir_cmd_cells(uint64_t bytes)
{
    return (unsigned)((offsetof(weir_proxy_cmd_t, data) + bytes - 1) / sizeof(weir_proxy_cmd_t)) +
           1;
}

WEIR_SHARED_CODE char *weir_cmd_data(weir_proxy_cmd_t *cmd)
{
    return (char *)cmd + offsetof(weir_proxy_cmd_t, data);
}

/* Call in one thread, after a barrier if others have written to the command. */
WEIR_SHARED_CODE void weir_fifo_publish(weir_fifo_t fifo, uint64_t number)
{
    weir_fence(false);
    weir_store(&weir_fifo_at(fifo, number)->stamp, number + 1);
}

WEIR_SHARED_CODE weir_fifo_t weir_window_fifo(weir_window_page_t *page)
{
    const weir_fifo_t fifo = {page->cmds, WEIR_WINDOW_FIFO_DEPTH, &page->cmds_taken};
    return fifo;
}

WEIR_SHARED_CODE weir_window_answers_t *weir_window_answers(weir_window_page_t *page, int32_t peer)
{
    return (weir_window_answers_t *)(void *)(page + 1) + peer;
}

/* A put, and then a signal. Either may be missing. A stream's puts have a turn, which is their
 * place among the host's calls for that peer. Those of users' kernels have 0. */
typedef struct {
    uint64_t offset, bytes, signal_offset, value, turn;
    uint32_t signal_op;
    int32_t peer;
} weir_put_cmd_t;

/* Call in one thread, once the FIFO has room. */
WEIR_SHARED_CODE void weir_fifo_write_put(weir_fifo_t fifo, uint64_t number, weir_put_cmd_t put)
{
    weir_proxy_cmd_t *cmd = weir_fifo_at(fifo, number);
    cmd->offset = put.offset;
    cmd->bytes = put.bytes;
    cmd->value = put.value;
    cmd->peer = put.peer;
    cmd->signal_offset = put.signal_offset;
    cmd->turn = put.turn;
    cmd->signal_op = put.signal_op;
}

/* Has the CPU look at what this thread has stored. `alert` is the address of a pinned word. */
WEIR_SHARED_CODE void weir_alert_raise(uint64_t alert)
{
    weir_fence(false);
    weir_store_half((uint32_t *)WEIR_POINTER_AT(alert), 1);
}

/* Words ---------------------------------------------------------------------------------------- */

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

WEIR_SHARED_CODE void weir_word_update(void *word, size_t signal_op, uint64_t value)
{
    if (signal_op & WEIR_SIGNAL_OP_ADD)
        weir_add((uint64_t *)word, value);
    else if (signal_op == sizeof(uint32_t))
        weir_store_half((uint32_t *)word, (uint32_t)value);
    else
        weir_store((uint64_t *)word, value);
}

WEIR_SHARED_CODE bool weir_span_fits(uint64_t offset, uint64_t bytes, uint64_t room)
{
    return offset <= room && bytes <= room - offset;
}

#endif
