/*
 * Plans and windows from inside a kernel, which posts their puts to other nodes itself. The calls
 * are those of <weir/device.cuh>, on other handles. It needs UCX's headers. docs/kernels.md and
 * docs/doorbell.md have the rules.
 */
#ifndef WEIR_DOORBELL_CUH
#define WEIR_DOORBELL_CUH

#include <weir/device.cuh>

#include <weir/detail/ucx_device.cuh>

namespace weir_detail
{

#define WEIR_CREW_COPY copy
#include <weir/detail/doorbell_chunks.h>
#include <weir/detail/doorbell_puts.h>

/* The next chunk may take this one's place in shared memory. */
struct post_chunk {
    __device__ void operator()(const weir_plan_chunk_t *chunk, weir_crew_t crew,
                               uint64_t round) const
    {
        weir_plan_chunk_post(chunk, crew, round);
        weir_crew_sync(crew);
    }
};

/* For an access that fits. */
WEIR_SHARED_CODE bool ring(weir_crew_t crew, const weir_doorbell_peer_t &peer, const void *buf,
                           weir_put_cmd_t cmd)
{
    const unsigned block = blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z);
    const unsigned thread = weir_block().index - crew.index;
    return weir_doorbell_put(crew, block + thread + thread / 32, &peer.doorbell,
                             page_of(peer.plain), (const char *)buf, cmd);
}

} // namespace weir_detail

/* On the host. Both work without the doorbell too. */

static inline weir_status_t weir_plan_for_device(weir_plan_t *plan, weir_doorbell_plan_t *device)
{
    return weir_plan_export_doorbell(plan, WEIR_DEVICE_LAYOUT, WEIR_POST_VERSION, device);
}

static inline weir_status_t weir_window_for_device(weir_window_t *window, weir_stream_t *stream,
                                                   weir_doorbell_window_t *device)
{
    return weir_window_export_doorbell(window, stream, WEIR_DEVICE_LAYOUT, WEIR_POST_VERSION,
                                       device);
}

/* Plans, which may vary. */

WEIR_SHARED_CODE bool weir_device_plan_start(weir_crew_t crew, const weir_doorbell_plan_t &plan,
                                             unsigned part = 0, unsigned parts = 1)
{
    return weir_detail::varying::start(crew, plan.varying, part, parts, weir_detail::post_chunk());
}

WEIR_SHARED_CODE bool weir_device_plan_wait(weir_crew_t crew, const weir_doorbell_plan_t &plan,
                                            unsigned part = 0, unsigned parts = 1)
{
    return weir_detail::varying::wait(crew, plan.varying, part, parts, weir_detail::post_chunk());
}

WEIR_SHARED_CODE bool weir_device_plan_bind(weir_crew_t crew, weir_doorbell_plan_t &plan,
                                            size_t count, void *const *buffers)
{
    return weir_device_plan_bind(crew, plan.varying, count, buffers);
}

WEIR_SHARED_CODE bool weir_device_plan_rebase(weir_doorbell_plan_t &plan, const void *from,
                                              const void *to)
{
    return weir_device_plan_rebase(plan.varying, from, to);
}

/* Windows. The plain calls serve the peers without a doorbell, and refuse what does not fit. */

WEIR_SHARED_CODE weir_doorbell_peer_t weir_device_peer(const weir_doorbell_window_t &window,
                                                       int rank)
{
    weir_doorbell_peer_t peer = {weir_device_peer(window.plain, rank), {}};
    if (window.doorbells && rank >= 0 && rank < window.plain.size)
        peer.doorbell = ((const weir_doorbell_t *)window.doorbells)[rank];
    return peer;
}

WEIR_SHARED_CODE bool weir_device_put(weir_crew_t crew, const void *buf, size_t bytes,
                                      const weir_doorbell_peer_t &peer, size_t offset)
{
    if (!peer.doorbell.targets || !weir_span_fits(offset, bytes, peer.plain.bytes))
        return weir_device_put(crew, buf, bytes, peer.plain, offset);
    weir_detail::count_put(crew, peer.plain, bytes);
    return weir_detail::ring(crew, peer, buf, {offset, bytes, 0, 0, 0, 0, peer.plain.rank});
}

WEIR_SHARED_CODE bool weir_device_signal(weir_crew_t crew, const weir_doorbell_peer_t &peer,
                                         size_t offset, uint64_t value)
{
    if (!peer.doorbell.targets || !weir_detail::has_word(peer.plain, offset))
        return weir_device_signal(crew, peer.plain, offset, value);
    return weir_detail::ring(crew, peer, nullptr,
                             {0, 0, offset, value, 0, sizeof value, peer.plain.rank});
}

WEIR_SHARED_CODE bool weir_device_put_signal(weir_crew_t crew, const void *buf, size_t bytes,
                                             const weir_doorbell_peer_t &peer, size_t offset,
                                             size_t signal_offset, uint64_t value)
{
    if (!peer.doorbell.targets || !weir_span_fits(offset, bytes, peer.plain.bytes) ||
        !weir_detail::has_word(peer.plain, signal_offset))
        return weir_device_put_signal(crew, buf, bytes, peer.plain, offset, signal_offset, value);
    weir_detail::count_put(crew, peer.plain, bytes);
    return weir_detail::ring(
        crew, peer, buf, {offset, bytes, signal_offset, value, 0, sizeof value, peer.plain.rank});
}

/* An adapter's adds are not atomic with a GPU's, so the proxy takes this. It is awaited, or a later
 * put would overtake it. */
WEIR_SHARED_CODE bool weir_device_atomic_add(weir_crew_t crew, const weir_doorbell_peer_t &peer,
                                             size_t offset, uint64_t amount)
{
    const weir_device_peer_t &plain = peer.plain;
    if (!peer.doorbell.targets || !weir_detail::has_word(plain, offset))
        return weir_device_atomic_add(crew, plain, offset, amount);
    weir_crew_sync(crew);
    return !weir_crew_any(crew, crew.index == 0 &&
                                    !weir_detail::push_add(weir_detail::page_of(plain),
                                                           (uint64_t *)plain.cmds_pushed,
                                                           plain.rank, offset, amount, true));
}

WEIR_SHARED_CODE bool weir_device_wait(weir_crew_t crew, const weir_doorbell_window_t &window,
                                       size_t offset, weir_compare_t compare, uint64_t value)
{
    return weir_device_wait(crew, window.plain, offset, compare, value);
}

#endif
