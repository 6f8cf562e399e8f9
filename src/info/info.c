#include <weir/info.h>

#include "base/counters.h"
#include "base/settings.h"
#include "comm/comm.h"
#include "comm/stream.h"
#include "gpu/registry.h"
#include "progress/progress.h"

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
