/* Part of <weir/device.cuh>, and not for direct use: the slow paths and loops of its calls. */
#ifndef WEIR_DETAIL_DEVICE_CALLS_CUH
#define WEIR_DETAIL_DEVICE_CALLS_CUH

#include <weir/detail/primitives.cuh>

#include <weir/detail/chunks.h>

namespace weir_detail
{

/* The abort word is in host memory, which is slow, so a wait seldom looks at it. */
struct spin {
    enum { POLLS_A_LOOK = 4096 };
    uint64_t *aborted;
    uint32_t detail;
    unsigned polls;
    uint64_t since;

    __device__ bool gives_up(weir_crew_t crew)
    {
        if (++polls % POLLS_A_LOOK)
            return false;
        if (crew.index == 0)
            weir_send_heartbeat(aborted, &since, detail);
        return weir_crew_any(crew, crew.index == 0 && weir_load(aborted) != 0);
    }
};

WEIR_SHARED_CODE bool move_chunks(weir_crew_t crew, const weir_device_plan_t &plan, unsigned first,
                                  unsigned end, unsigned stride)
{
    weir_crew_sync(crew);
    for (unsigned i = first; i < end; i += stride) {
        spin waiter = {(uint64_t *)plan.aborted, i, 0, 0};
        const weir_plan_chunk_t *chunk = (const weir_plan_chunk_t *)plan.chunks + i;
        const uint64_t round = weir_plan_chunk_round(chunk, crew);
        while (!weir_plan_chunk_try(chunk, crew, round, waiter.polls))
            if (waiter.gives_up(crew))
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

/* The barriers keep the compiler from moving accesses of the buffer's own type across it. */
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
    }
    return false;
}

/* Leaves an access for the progress thread. Posts are taken in the order of their numbers. */
WEIR_RARE_CODE bool post(weir_crew_t crew, weir_device_peer_t peer, weir_access_kind_t kind,
                         size_t offset, const char *data, size_t bytes, uint64_t value)
{
    __shared__ uint64_t number_of_block;
    weir_window_page_t *page = page_of(peer);
    uint64_t number = 0;
    bool gave_up = false;
    if (crew.index == 0) {
        number = weir_fetch_add((uint64_t *)peer.posts_made, 1);
        while (!gave_up && number >= weir_load_acquire(&page->posts_taken) + WEIR_POST_SLOTS)
            gave_up = weir_load(&page->aborted) != 0;
        if (crew.size > 1)
            number_of_block = number;
    }
    if (weir_crew_any(crew, gave_up))
        return false;
    weir_post_t *slot = &page->posts[(crew.size > 1 ? number_of_block : number) % WEIR_POST_SLOTS];
    if (data)
        copy(crew, slot->data, data, bytes);
    weir_crew_sync(crew);
    if (crew.index == 0) {
        slot->offset = offset;
        slot->bytes = bytes;
        slot->value = value;
        slot->peer = peer.rank;
        slot->kind = kind;
        weir_fence(false);
        weir_store(&slot->stamp, number + 1);
    }
    return true;
}

WEIR_SHARED_CODE bool post_put(weir_crew_t crew, const char *data, size_t bytes,
                               const weir_device_peer_t &peer, size_t offset)
{
    const size_t most = WEIR_POST_BYTES;
    for (size_t done = 0; done < bytes; done += most)
        if (!post(crew, peer, WEIR_PUT, offset + done, data + done,
                  bytes - done < most ? bytes - done : most, 0))
            return false;
    return true;
}

} // namespace weir_detail

#endif
