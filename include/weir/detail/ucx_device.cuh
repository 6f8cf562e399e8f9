/*
 * Part of <weir/doorbell.cuh>, and not for direct use: all that Weir asks of UCX's device API.
 *
 * On an adapter (UCX's lane rc_gda) one thread writes a work request and rings the doorbell. All of
 * a peer's requests take one queue pair, so they take effect in the order of their posts. On the
 * lane cuda_ipc, the threads that post a put copy its bytes themselves.
 */
#ifndef WEIR_DETAIL_UCX_DEVICE_CUH
#define WEIR_DETAIL_UCX_DEVICE_CUH

#include <weir/detail/primitives.cuh>

#include <weir/detail/protocol.h>

#include <assert.h>
#include <stdio.h>
#include <ucp/api/device/ucp_device_impl.h>
#include <ucp/api/ucp_version.h>

/* UCX leaves a lane out silently, and its puts would then fail. */
#if !UCT_RC_MLX5_GDA_SUPPORTED || !UCT_CUDA_IPC_SUPPORTED
#error "The doorbell needs a UCX that was built with rc_gda and CUDA, and rdma-core's headers"
#endif

/* Kernels read UCX's own structures, so they must be compiled for the release that runs. */
enum { WEIR_POST_VERSION = UCP_API_MINOR };

typedef ucp_device_request_t weir_post_t;

WEIR_SHARED_CODE ucp_device_remote_mem_list_h weir_post_targets(const weir_doorbell_t *doorbell)
{
    return (ucp_device_remote_mem_list_h)doorbell->targets;
}

/* The peer's memory if the lane copies, and NULL on an adapter. */
WEIR_SHARED_CODE char *weir_post_mapping(const weir_doorbell_t *doorbell)
{
    void *mapping = nullptr;
    ucp_device_get_ptr(weir_post_targets(doorbell), doorbell->target, &mapping);
    return (char *)mapping;
}

template <ucs_device_level_t level>
WEIR_SHARED_CODE void weir_post_part(const weir_doorbell_t *doorbell, weir_post_put_t put,
                                     unsigned part, unsigned parts, weir_post_t *post)
{
    const uint32_t share = (put.bytes / parts + sizeof(uint4)) & -(uint32_t)sizeof(uint4);
    const uint32_t first = part * share;
    if (part < parts && first < put.bytes)
        ucp_device_put<level>((ucp_device_local_mem_list_h)doorbell->sources, put.source,
                              put.from + first, weir_post_targets(doorbell), doorbell->target,
                              put.to + first, min(put.bytes - first, share), 0,
                              post ? UCP_DEVICE_FLAG_NODELAY : 0, post);
}

/* The whole crew calls this, between two barriers. Without a `post`, which only its first thread
 * may await, the put may not begin before that thread's next signal or add. */
WEIR_SHARED_CODE void weir_post_put(weir_crew_t crew, const weir_doorbell_t *doorbell,
                                    weir_post_put_t put, weir_post_t *post)
{
    enum { WARP = 32 };
    const bool copies = weir_post_mapping(doorbell);
    if (copies && crew.size > 1 && blockDim.x % WARP == 0)
        weir_post_part<UCS_DEVICE_LEVEL_WARP>(doorbell, put, crew.index / WARP, crew.size / WARP,
                                              post);
    else
        weir_post_part<UCS_DEVICE_LEVEL_THREAD>(doorbell, put, crew.index, copies ? crew.size : 1,
                                                post);
}

/* The rest are for one thread, and follow what its crew has put before its last barrier. */

/* Puts a word of 4 or 8 bytes, which has `value`. UCX would copy that byte by byte. */
WEIR_SHARED_CODE void weir_post_signal(const weir_doorbell_t *doorbell, weir_post_put_t put,
                                       uint64_t value, weir_post_t *post)
{
    char *mapping = weir_post_mapping(doorbell);
    if (!mapping)
        return weir_post_part<UCS_DEVICE_LEVEL_THREAD>(doorbell, put, 0, 1, post);
    weir_fence(doorbell->same_gpu);
    weir_word_update(mapping + put.to, put.bytes, value);
    post->status = UCS_OK;
}

/* An adapter's add is not atomic with a GPU's. On cuda_ipc, UCX fences only after the add. */
WEIR_SHARED_CODE void weir_post_add(const weir_doorbell_t *doorbell, uint64_t offset,
                                    uint64_t amount, weir_post_t *post)
{
    if (weir_post_mapping(doorbell))
        weir_fence(doorbell->same_gpu);
    ucp_device_counter_inc(amount, weir_post_targets(doorbell), doorbell->target, offset, 0,
                           UCP_DEVICE_FLAG_NODELAY, post);
}

WEIR_SHARED_CODE weir_post_state_t weir_post_test(weir_post_t *post)
{
    const ucs_status_t status = ucp_device_progress_req(post);
    return status == UCS_INPROGRESS ? WEIR_POST_PENDING
           : status == UCS_OK       ? WEIR_POST_LANDED
                                    : WEIR_POST_FAILED;
}

#endif
