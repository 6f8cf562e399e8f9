#include "base/counters.h"

#include "base/log.h"

#include <inttypes.h>

weir_counters_t weir_counters;

const char *weir_path_name(weir_path_t path)
{
    static const char *const names[WEIR_PATH_COUNT] = {
        [WEIR_PATH_EAGER] = "eager",
        [WEIR_PATH_LL] = "packets",
        [WEIR_PATH_HOST_RING] = "shared memory",
        [WEIR_PATH_DEVICE_RING] = "CUDA IPC ring",
        [WEIR_PATH_ZCOPY] = "CUDA IPC single copy",
        [WEIR_PATH_NETWORK] = "MPI",
        [WEIR_PATH_NETWORK_RING] = "MPI through pinned memory",
        [WEIR_PATH_HOST_COPY] = "single copy between CPUs",
        [WEIR_PATH_GPUDIRECT] = "GPUDirect RDMA",
        [WEIR_PATH_GPUDIRECT_RING] = "GPUDirect RDMA through slots",
    };
    return names[path] ? names[path] : "other";
}

void weir_counters_log(void)
{
    static const char *const names[WEIR_PATH_COUNT] = {
        [WEIR_PATH_EAGER] = "eagerly",
        [WEIR_PATH_LL] = "as LL words",
        [WEIR_PATH_HOST_RING] = "through a host ring",
        [WEIR_PATH_DEVICE_RING] = "through a device ring",
        [WEIR_PATH_ZCOPY] = "by a single copy",
        [WEIR_PATH_NETWORK] = "straight from the network",
        [WEIR_PATH_NETWORK_RING] = "from the network through a pinned ring",
        [WEIR_PATH_HOST_COPY] = "by a single copy between CPUs",
        [WEIR_PATH_GPUDIRECT] = "straight into GPU memory, by GPUDirect RDMA",
        [WEIR_PATH_GPUDIRECT_RING] = "through a ring in GPU memory, by GPUDirect RDMA",
    };
    for (int path = 0; path < WEIR_PATH_COUNT; path++)
        if (weir_counters.received[path])
            weir_log(WEIR_LOG_INFO, "received %" PRIu64 " messages %s",
                     weir_counters.received[path], names[path]);
    if (weir_counters.posted_to_work_slot)
        weir_log(WEIR_LOG_INFO, "posted %" PRIu64 " copies to a running kernel's work slots",
                 weir_counters.posted_to_work_slot);
}
