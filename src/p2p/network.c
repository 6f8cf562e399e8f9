/* A message's data between nodes: the chunks of a pinned ring, or of the user's own buffer, pass
 * through a slot channel. */
#include "base/sizes.h"
#include "gpu/kernel/protocol.h"
#include "p2p/match.h"
#include "p2p/request.h"

bool weir_request_is_gpu_direct(const weir_request_t *request)
{
    if (request->starts_later || request->must_be_staged ||
        request->memory_kind != WEIR_MEMORY_DEVICE)
        return false;
    if (request->sends)
        return weir_comm_peer(request->comm, request->peer)->caps & WEIR_CAP_GPU_DIRECT;
    return (request->incoming->peer->caps & WEIR_CAP_GPU_DIRECT) &&
           !request->incoming->sender.is_eager;
}

/* The slot channel's view of a request --------------------------------------------------------- */

static weir_chan_chunk_t locate_in_buffer(const void *owner, uint64_t chunk)
{
    const weir_request_t *request = owner;
    const weir_xfer_desc_t *desc = &request->desc;
    const uint64_t offset = chunk * weir_chunk_size(desc);
    return (weir_chan_chunk_t){offset, offset % request->target.span,
                               weir_min(desc->bytes - offset, weir_chunk_size(desc))};
}

static bool is_buffer_ready(const void *owner, uint64_t chunk)
{
    (void)owner;
    (void)chunk;
    return true;
}

static void pass_in_buffer(void *owner, uint64_t chunk)
{
    (void)owner;
    (void)chunk;
}

static weir_chan_chunk_t locate_in_ring(const void *owner, uint64_t chunk)
{
    const weir_xfer_desc_t *desc = &((const weir_request_t *)owner)->desc;
    weir_chan_chunk_t place = locate_in_buffer(owner, chunk);
    place.offset = chunk % desc->slots * weir_chunk_size(desc);
    return place;
}

/* The slot channel drains the ring to send, and fills it to receive. */
static weir_side_t ring_side(const weir_request_t *request)
{
    return (weir_side_t){.owner_segment = (uintptr_t)weir_own_process()->segment,
                         .sends = !request->sends};
}

static bool is_ring_ready(const void *owner, uint64_t chunk)
{
    const weir_xfer_desc_t *desc = &((const weir_request_t *)owner)->desc;
    const weir_side_t side = ring_side(owner);
    return weir_ring_allows(&side, desc, chunk / desc->slots,
                            weir_ring_poll(&side, desc, (unsigned)(chunk % desc->slots)));
}

static void pass_in_ring(void *owner, uint64_t chunk)
{
    const weir_xfer_desc_t *desc = &((const weir_request_t *)owner)->desc;
    const weir_side_t side = ring_side(owner);
    weir_ring_pass(&side, desc, (unsigned)(chunk % desc->slots), chunk / desc->slots);
}

static bool uses_ring(const weir_request_t *request)
{
    return request->op.gpu && !weir_request_is_gpu_direct(request);
}

static weir_chan_config_t configure(weir_request_t *request, weir_peer_t *peer)
{
    static const weir_chan_ops_t buffer_ops = {locate_in_buffer, is_buffer_ready, pass_in_buffer};
    static const weir_chan_ops_t ring_ops = {locate_in_ring, is_ring_ready, pass_in_ring};
    const weir_xfer_desc_t *desc = &request->desc;
    weir_chan_config_t config = {.peer = peer,
                                 .ops = &buffer_ops,
                                 .owner = request,
                                 .base = request->buffer,
                                 .bytes = desc->bytes,
                                 .chunks = weir_desc_count_chunks(desc),
                                 .slots = desc->slots};
    if (uses_ring(request)) {
        const weir_side_t side = ring_side(request);
        config.ops = &ring_ops;
        config.base = weir_ring_slot(&side, desc, 0);
        config.bytes = weir_min(desc->bytes, desc->slots * weir_chunk_size(desc));
    } else if (request->op.gpu) {
        config.device = request->op.gpu->device;
    }
    return config;
}

/* Phases --------------------------------------------------------------------------------------- */

static weir_phase_result_t await_abort(weir_request_t *request)
{
    (void)request;
    return WEIR_PHASE_PARKED;
}

static weir_phase_result_t run_channel(weir_request_t *request)
{
    const bool moved = weir_chan_progress(request->chan);
    if (weir_chan_passed(request->chan) < weir_desc_count_chunks(&request->desc))
        return moved ? WEIR_PHASE_MOVED : WEIR_PHASE_POLL;
    weir_chan_close(request->chan);
    request->chan = NULL;
    return weir_request_enter(request, uses_ring(request) ? weir_request_await_kernel
                                                          : weir_request_complete);
}

weir_phase_result_t weir_request_open_channel(weir_request_t *request, weir_peer_t *peer)
{
    const weir_chan_config_t config = configure(request, peer);
    weir_net_target_t *target = &request->target;
    if (!request->sends)
        target->span = weir_max(config.bytes, 1);
    const weir_status_t status =
        request->sends ? weir_chan_open_sender(&config, &target->address, &request->chan)
                       : weir_chan_open_receiver(&config, true, &target->address, &request->chan);
    weir_progress_check(status);
    if (status != WEIR_OK)
        return weir_request_enter(request, await_abort);
    request->has_target = false;
    if (uses_ring(request))
        weir_op_slot_write_desc(weir_own_process(), request->op.handle, &request->desc);
    return weir_request_enter(request, run_channel);
}

/* Aborting ------------------------------------------------------------------------------------- */

static weir_phase_result_t wind_down_channel(weir_request_t *request)
{
    const bool moved = weir_chan_progress(request->chan);
    if (!weir_chan_is_idle(request->chan) && weir_now() < request->deadline)
        return moved ? WEIR_PHASE_MOVED : WEIR_PHASE_POLL;
    const bool has_let_go = weir_chan_abandon(request->chan);
    if (!has_let_go && uses_ring(request))
        request->staging = (weir_staging_buf_t){0}; /* never to be used again */
    else if (!has_let_go)
        weir_comm_note_held_buffer(request->comm, request->buffer, request->desc.bytes);
    request->chan = NULL;
    return weir_request_enter(request, weir_request_drain);
}

weir_phase_t weir_request_stop_channel(weir_request_t *request)
{
    if (request->has_target)
        weir_chan_refuse(weir_comm_peer(request->comm, request->peer), &request->target.address);
    if (!request->chan)
        return weir_request_drain;
    weir_chan_stop(request->chan);
    request->deadline = weir_now() + weir_abort_grace(request->desc.bytes);
    return wind_down_channel;
}
