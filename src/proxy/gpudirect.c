#include "proxy/gpudirect.h"

#include "base/settings.h"

weir_gpudirect_state_t weir_gpudirect_state(weir_gpu_t *gpu, weir_peer_group_t *group,
                                            const char **reason)
{
    (void)gpu;
    *reason = !weir_settings.gpudirect ? "WEIR_GPUDIRECT is 0"
              : !group->net            ? "all ranks are in one node"
                                       : "no trial has been made";
    return weir_settings.gpudirect && group->net ? WEIR_GPUDIRECT_FAILED : WEIR_GPUDIRECT_OFF;
}
