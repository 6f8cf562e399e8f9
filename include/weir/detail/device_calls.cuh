/* Part of <weir/device.cuh>, and not for direct use: the slow paths and loops of its calls. */
#ifndef WEIR_DETAIL_DEVICE_CALLS_CUH
#define WEIR_DETAIL_DEVICE_CALLS_CUH

#include <weir/detail/primitives.cuh>

#include <weir/detail/chunks.h>
#include <weir/detail/landing.h>

namespace weir_detail
{

WEIR_SHARED_CODE weir_spin_t begin_spin(const weir_spin_words_t *words, uint32_t detail)
{
    enum { POLLS_PER_CHECK = 4096 };
    return {words, POLLS_PER_CHECK, 0, detail, 0};
}

WEIR_SHARED_CODE bool move_chunks(weir_crew_t crew, const weir_device_plan_t &plan, unsigned first,
                                  unsigned end, unsigned stride)
{
    weir_crew_sync(crew);
    if (plan.doorbell.word && first < end && crew.index == crew.size - 1)
        weir_plan_ring(plan.doorbell, (const weir_plan_chunk_t *)plan.chunks + first);
    for (unsigned i = first; i < end; i += stride) {
        weir_spin_t spin = begin_spin(&plan.spin, i);
        const weir_plan_chunk_t *chunk = (const weir_plan_chunk_t *)plan.chunks + i;
        const uint64_t round = weir_plan_chunk_round(chunk, crew);
        while (!weir_plan_chunk_try(chunk, crew, round, spin.polls))
            if (weir_spin_gives_up(&spin, crew))
                return false;
    }
    return true;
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
        weir_doorbell_ring(page->doorbell);
    }
    return false;
}

/* Pushes one command to the FIFO, for the progress thread to forward. */
WEIR_SHARED_CODE bool push_cmd(weir_crew_t crew, const weir_device_peer_t &peer, const char *data,
                               const weir_put_cmd_t &put)
{
    __shared__ uint64_t number_of_block;
    const weir_fifo_t fifo = weir_window_fifo(page_of(peer));
    const unsigned cells = weir_cmd_cells(put.bytes);
    uint64_t number = 0;
    uint64_t doorbell = 0;
    bool gave_up = false;
    if (crew.index == 0) {
        /* Each poll reads host memory anyway, and a flooding kernel may come here many times. */
        weir_spin_t spin = {&page_of(peer)->spin, 1, 0, WEIR_NO_DETAIL, 0};
        doorbell = weir_load(&page_of(peer)->doorbell);
        number = weir_fetch_add((uint64_t *)peer.cmds_pushed, cells);
        while (!gave_up && !weir_fifo_has_room(fifo, number + cells - 1))
            gave_up = weir_spin_gives_up(&spin, weir_thread());
        if (crew.size > 1)
            number_of_block = number;
    }
    if (weir_crew_any(crew, gave_up))
        return false;
    weir_proxy_cmd_t *cmd = weir_fifo_at(fifo, crew.size > 1 ? number_of_block : number);
    copy(crew, weir_cmd_data(cmd), data, put.bytes);
    weir_crew_sync(crew);
    if (crew.index == 0) {
        weir_fifo_publish_put(fifo, number, put);
        weir_doorbell_ring(doorbell);
    }
    return true;
}

/* A put of any size, and then a signal if that has bytes. */
WEIR_RARE_CODE bool push(weir_crew_t crew, weir_device_peer_t peer, const char *data, size_t bytes,
                         size_t offset, uint32_t signal_bytes = 0, size_t signal_offset = 0,
                         uint64_t value = 0)
{
    for (bool is_last = !bytes && !signal_bytes; !is_last;) {
        is_last = bytes <= WEIR_EAGER_PUT_BYTES;
        const size_t part = is_last ? bytes : (size_t)WEIR_EAGER_PUT_BYTES;
        if (!push_cmd(
                crew, peer, data,
                {offset, part, signal_offset, value, 0, is_last ? signal_bytes : 0, peer.rank}))
            return false;
        data += part;
        offset += part;
        bytes -= part;
    }
    return true;
}

/* The CPU has aligned the data like their target. A thread loads two vectors before it stores
 * the first, so that those reads overlap. More of them would cost users' kernels registers. */
WEIR_SHARED_CODE void copy_landing(weir_crew_t crew, char *to, const char *from, uint32_t bytes)
{
    enum { DEPTH = 2, UNIT = WEIR_LANDING_ALIGNMENT };
    const uint32_t to_boundary = (uint32_t)(-(uintptr_t)to % UNIT);
    const uint32_t head = to_boundary < bytes ? to_boundary : bytes;
    const uint32_t body = (bytes - head) / UNIT * UNIT;
    WEIR_KEEP_ROLLED
    for (uint32_t i = crew.index; i < bytes - body; i += crew.size) {
        const uint32_t byte = i < head ? i : i + body;
        to[byte] = from[byte];
    }
    const int32_t stride = (int32_t)(crew.size * UNIT);
    to += head + crew.index * UNIT;
    from += head + crew.index * UNIT;
    WEIR_KEEP_ROLLED
    for (int32_t left = (int32_t)(body - crew.index * UNIT); left > 0; left -= DEPTH * stride) {
        uint4 held[DEPTH];
        WEIR_UNROLL
        for (int i = 0; i < DEPTH; i++, from += stride)
            if (i * stride < left)
                held[i] = *(const uint4 *)from;
        WEIR_UNROLL
        for (int i = 0; i < DEPTH; i++, to += stride)
            if (i * stride < left)
                *(uint4 *)to = held[i];
    }
}

/* Lands the oldest put, if there is one. A lone thread would be slow to copy much, so it leaves
 * larger puts to Weir's kernels. */
WEIR_RARE_CODE void land(weir_crew_t crew, weir_landing_ref_t landing)
{
    enum { MOST_BYTES_A_THREAD = 512 };
    __shared__ weir_landing_t put_of_block;
    weir_landing_t put_of_thread;
    weir_landing_t *put = crew.size > 1 ? &put_of_block : &put_of_thread;
    const uint32_t most = crew.size > 1 ? UINT32_MAX : (uint32_t)MOST_BYTES_A_THREAD;
    if (!weir_crew_any(crew, crew.index == 0 && weir_landing_claim(landing, most, put)))
        return;
    copy_landing(crew, (char *)put->to, (const char *)put->from, put->bytes);
    weir_crew_sync(crew);
    if (crew.index == 0)
        weir_landing_finish(landing, put);
}

} // namespace weir_detail

#endif
