#include <weir/info.h>

#include "base/counters.h"
#include "base/settings.h"
#include "comm/comm.h"
#include "comm/stream.h"
#include "gpu/registry.h"
#include "progress/progress.h"
#include "proxy/gpudirect.h"

const char *weir_info_setting(size_t index, weir_setting_part_t part)
{
    weir_setting_text_t text;
    if (!weir_setting_describe(index, &text))
        return NULL;
    switch (part) {
    case WEIR_SETTING_NAME:
        return text.name;
    case WEIR_SETTING_DEFAULT:
        return text.fallback;
    case WEIR_SETTING_VALUES:
        return text.values;
    case WEIR_SETTING_HELP:
        return text.help;
    }
    return NULL;
}

weir_status_t weir_info_check_settings(void)
{
    return weir_settings_load();
}

const char *weir_info_path(size_t index, uint64_t *messages)
{
    if (index >= WEIR_PATH_COUNT)
        return NULL;
    if (messages) {
        weir_progress_lock();
        *messages = weir_counters.received[index];
        weir_progress_unlock();
    }
    return weir_path_name((weir_path_t)index);
}

static weir_info_link_t link_to(weir_gpu_t *gpu, const weir_peer_t *peer)
{
    static const weir_info_link_t links[] = {[WEIR_GPU_LINK_NONE] = WEIR_INFO_NO_LINK,
                                             [WEIR_GPU_LINK_PCIE] = WEIR_INFO_PCIE,
                                             [WEIR_GPU_LINK_NVLINK] = WEIR_INFO_NVLINK,
                                             [WEIR_GPU_LINK_SAME] = WEIR_INFO_SAME_GPU};
    if (!weir_peer_is_local(peer))
        return WEIR_INFO_OTHER_NODE;
    const weir_segment_header_t *header = weir_header_of(peer->process);
    if (!gpu || atomic_load_explicit(&header->gpu_count, memory_order_acquire) == 0)
        return WEIR_INFO_NO_LINK;
    return links[weir_gpu_link(gpu, peer->process, header->gpus[0].uuid)];
}

weir_status_t weir_info_link(int peer, weir_comm_t *comm, weir_stream_t *stream,
                             weir_info_link_t *link)
{
    WEIR_TRY(weir_check_address(__func__, comm, peer, 0, false));
    if (peer == WEIR_PROC_NULL)
        return weir_fail(WEIR_ERR_ARGUMENT, "%s: peer is WEIR_PROC_NULL", __func__);
    if (!stream || !link)
        return weir_fail(WEIR_ERR_ARGUMENT, "%s: %s is NULL", __func__, link ? "stream" : "link");
    *link = link_to(stream == WEIR_NOW ? NULL : stream->gpu, weir_comm_peer(comm, peer));
    return WEIR_OK;
}

static const char *describe_gpudirect(weir_gpu_t *gpu, weir_peer_group_t *group, bool gives_reason)
{
    static const char *const names[] = {[WEIR_GPUDIRECT_OFF] = "off",
                                        [WEIR_GPUDIRECT_FAILED] = "failed",
                                        [WEIR_GPUDIRECT_FLUSHED] = "on, flushed",
                                        [WEIR_GPUDIRECT_ORDERED] = "on"};
    const char *reason = "there is no GPU";
    const weir_gpudirect_state_t state =
        gpu ? weir_gpudirect_state(gpu, group, &reason) : WEIR_GPUDIRECT_OFF;
    return gives_reason ? reason : names[state];
}

static const char *describe_doorbell(const weir_peer_group_t *group, bool gives_reason)
{
    if (!weir_settings.doorbell || !group->net)
        return !gives_reason            ? "off"
               : weir_settings.doorbell ? "all ranks are in one node"
                                        : "WEIR_DOORBELL is 0";
    weir_progress_lock();
    const bool has_failed = group->doorbell_failure.status != WEIR_OK;
    const char *state = *group->doorbell_state ? group->doorbell_state
                        : has_failed           ? "failed"
                                               : "untried";
    weir_progress_unlock();
    return !gives_reason ? state : has_failed ? group->doorbell_failure.text : "";
}

weir_status_t weir_info_network(weir_comm_t *comm, weir_stream_t *stream, weir_network_part_t part,
                                const char **text)
{
    WEIR_TRY(weir_check_address(__func__, comm, 0, 0, false));
    if (!stream || !text)
        return weir_fail(WEIR_ERR_ARGUMENT, "%s: %s is NULL", __func__, text ? "stream" : "text");
    weir_peer_group_t *group = weir_comm_peer(comm, 0)->group;
    switch (part) {
    case WEIR_NETWORK_TRANSPORT:
        *text = group->net ? weir_net_name(group->net) : "";
        return WEIR_OK;
    case WEIR_NETWORK_ADAPTER:
        *text = (group->net ? weir_net_adapter(group->net) : NULL) ?: "";
        return WEIR_OK;
    case WEIR_NETWORK_GPUDIRECT:
    case WEIR_NETWORK_REASON:
        *text = describe_gpudirect(stream == WEIR_NOW ? NULL : stream->gpu, group,
                                   part == WEIR_NETWORK_REASON);
        return WEIR_OK;
    case WEIR_NETWORK_DOORBELL:
    case WEIR_NETWORK_DOORBELL_REASON:
        *text = describe_doorbell(group, part == WEIR_NETWORK_DOORBELL_REASON);
        return WEIR_OK;
    }
    return weir_fail(WEIR_ERR_ARGUMENT, "%s: part is %d, which is none", __func__, (int)part);
}

/* Within one node the slots would only take GPU memory. */
static weir_status_t keep_slots_if_of_use(void)
{
    MPI_Comm node = MPI_COMM_NULL;
    WEIR_TRY(weir_bootstrap_split_node(MPI_COMM_WORLD, &node));
    weir_settings.keeps_net_slots |=
        weir_bootstrap_size(node) < weir_bootstrap_size(MPI_COMM_WORLD);
    weir_bootstrap_free(&node);
    return WEIR_OK;
}

static weir_status_t prepare_switch(const char *function)
{
    WEIR_TRY(weir_bootstrap_check(function, MPI_COMM_WORLD));
    WEIR_TRY(weir_settings_load()); /* a later load would undo the switch */
    if (!weir_progress_retire_groups())
        return weir_fail(WEIR_ERR_STATE, "%s: destroy all communicators first", function);
    return keep_slots_if_of_use();
}

weir_status_t weir_info_switch_doorbell(const char *doorbell)
{
    WEIR_REQUIRE_POINTER(doorbell);
    WEIR_TRY(prepare_switch(__func__));
    return weir_setting_change("WEIR_DOORBELL", doorbell);
}

weir_status_t weir_info_switch_network(const char *net, const char *gpudirect)
{
    WEIR_TRY(prepare_switch(__func__));
    WEIR_TRY(net ? weir_setting_change("WEIR_NET", net) : WEIR_OK);
    return gpudirect ? weir_setting_change("WEIR_GPUDIRECT", gpudirect) : WEIR_OK;
}
