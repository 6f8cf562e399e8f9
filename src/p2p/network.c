/* A message's data between nodes: the chunks of a ring, or of the user's own buffer, pass through a
 * slot channel. With GPUDirect RDMA either may lie in GPU memory. */
#include "base/sizes.h"
#include "gpu/kernel/protocol.h"
#include "p2p/match.h"
#include "p2p/request.h"
#include "proxy/gpudirect.h"

/* GPU memory ----------------------------------------------------------------------------------- */

bool weir_request_suits_adapter(const weir_request_t *request)
{
    return request->bytes > WEIR_NET_EAGER_BYTES &&
           (request->peer == WEIR_ANY_SOURCE ||
            (weir_comm_peer(request->comm, request->peer)->caps & WEIR_CAP_GPU_DIRECT));
}

void weir_request_prepare_gpudirect(weir_request_t *request, const weir_memory_t *memory)
{
    weir_peer_group_t *group = weir_comm_peer(request->comm, 0)->group;
    if (!weir_gpudirect_works(request->op.gpu, group) || memory->kind != WEIR_MEMORY_DEVICE ||
        !weir_request_suits_adapter(request))
        return;
    request->allocation = memory->id;
    request->in_gpu_region = request->buffer;
    request->gpu_region_id = weir_gpudirect_cache(request->op.gpu, group, memory);
}

/* Only the regions of its own communicator count, as that cannot be destroyed before them. A
 * window's accesses, on the internal one, may lie in a window too. */
static void find_users_region(weir_request_t *request)
{
    const weir_gpu_region_t *region = NULL;
    for (weir_comm_t *comm = request->comm; comm && !region;
         comm = comm->is_internal ? comm->paired : NULL)
        region = weir_gpu_region_around(&comm->gpu_regions, request->allocation, request->buffer,
                                        request->bytes);
    request->gpu_region_id = region ? region->id : 0;
}

void weir_request_hold_gpu_region(weir_request_t *request)
{
    request->gpu_region = weir_gpu_region_of_id(request->gpu_region_id);
    if (request->gpu_region)
        request->gpu_region->holders++;
}

void weir_request_find_gpu_region(weir_request_t *request)
{
    if (!request->gpu_region_id)
        find_users_region(request);
    if (!request->gpu_region_id)
        return;
    request->op.is_registered = request->op.gpu != NULL;
    if (!request->sends)
        return;
    weir_request_hold_gpu_region(request);
    request->op.bytes = 0; /* its kernel only waits, for which one block is enough */
}

bool weir_request_is_gpu_direct(const weir_request_t *request)
{
    if (request->gpu_region)
        return true;
    if (request->starts_later || request->must_be_staged ||
        request->memory_kind != WEIR_MEMORY_DEVICE)
        return false;
    if (request->sends)
        return weir_comm_peer(request->comm, request->peer)->caps & WEIR_CAP_CUDA_AWARE;
    return (request->incoming->peer->caps & WEIR_CAP_CUDA_AWARE) &&
           !request->incoming->sender.is_eager;
}

/* Moves the ring to its mirror in GPU memory, if the adapter can take it there. Its flags stay. An
 * operation of the copy engine's stays too: a copy within a GPU may need a free processor. */
static weir_gpu_region_t *move_ring_to_gpu(weir_request_t *request, weir_peer_t *peer)
{
    if (!(peer->caps & WEIR_CAP_GPU_DIRECT) || weir_op_needs_ring(&request->op))
        return NULL;
    weir_gpu_region_t *slots = weir_gpudirect_slots(request->op.gpu, peer->group);
    if (!slots || (!request->sends && !weir_gpu_region_offer(slots, peer)))
        return NULL;
    request->desc.data_on_device = true;
    request->desc.data =
        request->op.gpu->net_slots + (uint64_t)request->desc.owner * WEIR_PAGE_BYTES;
    return slots;
}

/* The slot channel's view of a request --------------------------------------------------------- */

static weir_chan_chunk_t locate_in_buffer(const void *owner, uint64_t chunk)
{
    const weir_request_t *request = owner;
    const weir_xfer_desc_t *desc = &request->desc;
    const uint64_t offset = chunk * weir_chunk_size(desc);
    return (weir_chan_chunk_t){offset, offset % request->target.span,
                               weir_min(desc->bytes - offset, weir_chunk_size(desc)), NULL};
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
        config.gpu_region = move_ring_to_gpu(request, peer);
        config.base = weir_ring_slot(&side, desc, 0);
        config.bytes = weir_min(desc->bytes, desc->slots * weir_chunk_size(desc));
    } else if (request->gpu_region) {
        config.gpu_region = request->gpu_region;
        config.base = request->in_gpu_region;
    } else if (request->op.gpu) {
        config.device = request->op.gpu->device;
    }
    return config;
}

static weir_path_t path_of(const weir_request_t *request, const weir_chan_config_t *config)
{
    if (config->gpu_region)
        return uses_ring(request) ? WEIR_PATH_GPUDIRECT_RING : WEIR_PATH_GPUDIRECT;
    return uses_ring(request) ? WEIR_PATH_NETWORK_RING : WEIR_PATH_NETWORK;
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
    weir_request_take_path(request, path_of(request, &config));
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
    const bool is_deregistered_later = request->gpu_region && !request->gpu_region->is_cached;
    if (!has_let_go && uses_ring(request))
        request->staging = (weir_staging_buf_t){0}; /* never to be used again */
    else if (!has_let_go && !is_deregistered_later)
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
