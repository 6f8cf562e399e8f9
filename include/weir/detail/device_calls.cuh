/* Part of <weir/device.cuh>, and not for direct use: what its calls share, and the slow paths of
 * windows. */
#ifndef WEIR_DETAIL_DEVICE_CALLS_CUH
#define WEIR_DETAIL_DEVICE_CALLS_CUH

#include <weir/detail/primitives.cuh>

#include <weir/detail/protocol.h>
#include <weir/detail/timer.h>

namespace weir_detail
{

WEIR_SHARED_CODE weir_spin_t begin_spin(const weir_spin_words_t *words, uint32_t detail)
{
    enum { POLLS_PER_CHECK = 4096 };
    return {words, POLLS_PER_CHECK, 0, detail, 0};
}

/* For text that is written for a block, as Weir's own kernels have these. */
WEIR_SHARED_CODE unsigned weir_thread_index()
{
    return weir_block().index;
}

WEIR_SHARED_CODE unsigned weir_thread_count()
{
    return weir_block().size;
}

WEIR_SHARED_CODE bool weir_is_leader()
{
    return weir_thread_index() == 0;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): it declares the index */
#define WEIR_FOR_THREADS(index, count)                                                             \
    for (unsigned index = weir_thread_index(); (index) < (count); (index) += weir_thread_count())
/* NOLINTEND(bugprone-macro-parentheses) */

/* Returns true for the last of the parts to call it, which then sees what all have written. */
WEIR_SHARED_CODE bool arrives_last(weir_crew_t crew, uint64_t *arrivals, unsigned parts)
{
    bool is_last = parts == 1;
    weir_crew_sync(crew);
    if (crew.index == 0 && !is_last) {
        weir_fence(true);
        is_last = weir_fetch_add(arrivals, 1) == parts - 1;
        if (is_last) {
            weir_store(arrivals, 0);
            weir_fence(true);
        }
    }
    return weir_crew_any(crew, is_last);
}

WEIR_SHARED_CODE void begin_timing(weir_timer_words_t *words, bool is_first_part, uint64_t bytes)
{
    const uint64_t now = weir_wall_clock();
    weir_store(&words->began, now);
    weir_count(&words->nanoseconds, -now);
    weir_count(&words->open_parts, 1);
    weir_count(&words->parts, 1);
    if (is_first_part) {
        weir_count(&words->runs, 1);
        weir_count(&words->bytes, bytes);
    }
}

WEIR_SHARED_CODE void end_timing(weir_timer_words_t *words)
{
    weir_count(&words->nanoseconds, weir_wall_clock());
    weir_count(&words->open_parts, UINT64_MAX);
}

/* Makes the call, which is one part of a run, and counts it if there is a timer. */
template <typename Call>
WEIR_SHARED_CODE bool timed(weir_crew_t crew, uint64_t timer, bool is_first_part, uint64_t bytes,
                            Call call)
{
    if (timer && crew.index == 0)
        begin_timing((weir_timer_words_t *)timer, is_first_part, bytes);
    const bool result = call();
    if (timer && crew.index == 0)
        end_timing((weir_timer_words_t *)timer);
    return result;
}

template <typename Unit>
WEIR_SHARED_CODE bool copy_as(weir_crew_t crew, char *to, const char *from, size_t bytes)
{
    if (((uintptr_t)to | (uintptr_t)from | bytes) % sizeof(Unit))
        return false;
#pragma unroll 4
    for (size_t i = crew.index; i < bytes / sizeof(Unit); i += crew.size)
        ((Unit *)to)[i] = ((const Unit *)from)[i];
    return true;
}

/* The barriers keep the compiler from moving accesses of the buffer's own type across the copy. */
WEIR_SHARED_CODE void copy(weir_crew_t crew, char *to, const char *from, size_t bytes)
{
    asm volatile("" ::: "memory");
    if (!copy_as<uint4>(crew, to, from, bytes) && !copy_as<uint64_t>(crew, to, from, bytes) &&
        !copy_as<uint32_t>(crew, to, from, bytes))
        copy_as<char>(crew, to, from, bytes);
    asm volatile("" ::: "memory");
}

WEIR_SHARED_CODE weir_window_page_t *page_of(const weir_device_peer_t &peer)
{
    return (weir_window_page_t *)peer.page;
}

WEIR_SHARED_CODE weir_timer_words_t *wait_timer_of(const weir_device_peer_t &own)
{
    return (weir_timer_words_t *)weir_load(&page_of(own)->wait_timer);
}

WEIR_SHARED_CODE void count_put(weir_crew_t crew, const weir_device_peer_t &peer, size_t bytes)
{
    if (!peer.is_profiled || crew.index != 0)
        return;
    const weir_device_peer_t *peers = (const weir_device_peer_t *)weir_load(&page_of(peer)->peers);
    weir_timer_words_t *words = (weir_timer_words_t *)peers[peer.rank].timer;
    weir_count(&words->runs, 1);
    weir_count(&words->bytes, bytes);
}

WEIR_SHARED_CODE bool has_word(const weir_device_peer_t &peer, size_t offset)
{
    return weir_span_fits(offset, sizeof(uint64_t), peer.bytes) && offset % sizeof(uint64_t) == 0;
}

/* Nothing fits in the window of WEIR_PROC_NULL, and yet nothing is refused. */
WEIR_SHARED_CODE bool refuse(weir_crew_t crew, const weir_device_peer_t &peer, size_t offset,
                             size_t bytes)
{
    weir_window_page_t *page = page_of(peer);
    if (peer.rank == WEIR_PROC_NULL)
        return true;
    if (crew.index == 0) {
        weir_store(&page->refused_peer, (uint64_t)peer.rank);
        weir_store(&page->refused_offset, offset);
        weir_store(&page->refused_bytes, bytes);
        weir_fence(false);
        weir_store(&page->refused, 1);
        weir_alert_raise(weir_load(&page->alert));
    }
    return false;
}

/* For one thread. Waits until the FIFO has room for the cells before `end`. */
WEIR_SHARED_CODE bool await_room(weir_window_page_t *page, uint64_t end)
{
    /* Each poll reads host memory anyway, and a flooding kernel may come here many times. */
    weir_spin_t spin = {&page->spin, 1, 0, WEIR_NO_DETAIL, 0};
    bool gave_up = false;
    while (!gave_up && !weir_fifo_has_room(weir_window_fifo(page), end - 1))
        gave_up = weir_spin_gives_up(&spin, weir_thread());
    return !gave_up;
}

/* Pushes one command to the FIFO, for the progress thread to forward. Its fields are written before
 * its data, which frees their registers for the copy. */
WEIR_RARE_CODE bool push_cmd(weir_crew_t crew, weir_window_page_t *page, uint64_t *cmds_pushed,
                             int32_t peer, const char *data, uint32_t bytes, size_t offset,
                             uint32_t signal_op, size_t signal_offset, uint64_t value)
{
    __shared__ uint64_t number_of_block;
    const weir_fifo_t fifo = weir_window_fifo(page);
    uint64_t number = 0;
    uint64_t alert = 0;
    bool gave_up = false;
    if (crew.index == 0) {
        const unsigned cells = weir_cmd_cells(bytes);
        number = weir_fetch_add(cmds_pushed, cells);
        alert = weir_load(&page->alert);
        gave_up = !await_room(page, number + cells);
        if (!gave_up)
            weir_fifo_write_put(fifo, number,
                                {offset, bytes, signal_offset, value, 0, signal_op, peer});
        if (crew.size > 1)
            number_of_block = number;
    }
    if (weir_crew_any(crew, gave_up))
        return false;
    if (crew.size > 1)
        number = number_of_block;
    copy(crew, weir_cmd_data(weir_fifo_at(fifo, number)), data, bytes);
    weir_crew_sync(crew);
    if (crew.index == 0) {
        weir_fifo_publish(fifo, number);
        weir_alert_raise(alert);
    }
    return true;
}

/* A put of any size, and then a signal if there is one. */
WEIR_SHARED_CODE bool push(weir_crew_t crew, const weir_device_peer_t &peer, const char *data,
                           size_t bytes, size_t offset, uint32_t signal_op = 0,
                           size_t signal_offset = 0, uint64_t value = 0)
{
    const size_t most = WEIR_EAGER_PUT_BYTES;
    WEIR_KEEP_ROLLED
    for (size_t done = 0; done < bytes || (!done && signal_op); done += most) {
        const bool is_last = bytes - done <= most;
        if (!push_cmd(crew, page_of(peer), (uint64_t *)peer.cmds_pushed, peer.rank, data + done,
                      (uint32_t)(is_last ? bytes - done : most), offset + done,
                      is_last ? signal_op : 0, signal_offset, value))
            return false;
    }
    return true;
}

/* For one thread. If the peer is mapped, a later store would overtake the add, so it is awaited. */
WEIR_RARE_CODE bool push_add(weir_window_page_t *page, uint64_t *cmds_pushed, int32_t peer,
                             size_t offset, uint64_t amount, bool is_mapped)
{
    const weir_fifo_t fifo = weir_window_fifo(page);
    const uint32_t signal_op = WEIR_SIGNAL_OP_ADD | (is_mapped ? WEIR_SIGNAL_OP_AWAITED : 0);
    const uint64_t number = weir_fetch_add(cmds_pushed, 1);
    const uint64_t alert = weir_load(&page->alert);
    if (!await_room(page, number + 1))
        return false;
    weir_fifo_write_put(fifo, number, {0, 0, offset, amount, 0, signal_op, peer});
    weir_fifo_publish(fifo, number);
    weir_alert_raise(alert);
    weir_spin_t spin = begin_spin(&page->spin, WEIR_PUSH_DETAIL(peer));
    while (is_mapped && weir_load_acquire(&weir_window_answers(page, peer)->cmds_landed) <= number)
        if (weir_spin_gives_up(&spin, weir_thread()))
            return false;
    return true;
}

} // namespace weir_detail

#endif
