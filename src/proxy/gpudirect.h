/* GPUDirect RDMA: whether a network's adapter reads and writes a GPU's memory. */
#ifndef WEIR_PROXY_GPUDIRECT_H
#define WEIR_PROXY_GPUDIRECT_H

#include "gpu/gpu.h"

typedef enum {
    WEIR_GPUDIRECT_OFF,     /* WEIR_GPUDIRECT=0, or all ranks are in one node */
    WEIR_GPUDIRECT_FAILED,  /* the path does not exist, so data take pinned slots */
    WEIR_GPUDIRECT_FLUSHED, /* it works, and each arrival is read back through the adapter */
    WEIR_GPUDIRECT_ORDERED, /* it works, and the GPU orders the adapter's writes */
} weir_gpudirect_state_t;

/* Without the progress lock. The first call for a GPU and a group makes the trial, and may block.
 * *reason says why the state is OFF or FAILED, and is "" otherwise. It lives as long as the group.
 */
weir_gpudirect_state_t weir_gpudirect_state(weir_gpu_t *gpu, weir_peer_group_t *group,
                                            const char **reason);

#endif
