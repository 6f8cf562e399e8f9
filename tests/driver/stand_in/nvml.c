/* The stand-in for NVML, with NVML's own numbers. It sees all GPUs but that of another cgroup. */
#include "stand_in.h"

#include <stdio.h>
#include <string.h>

enum { UNINITIALIZED = 1, INVALID_ARGUMENT = 2, NOT_FOUND = 6, DRIVER_NOT_LOADED = 9 };
enum {
    CAPS_INDEX_NVLINK = 2,
    CAPS_INDEX_ATOMICS = 3,
    P2P_STATUS_OK = 0,
    P2P_STATUS_NOT_SUPPORTED = 5
};

typedef const stand_in_gpu_t *handle_t;

static bool is_initialised;

int nvmlInit_v2(void)
{
    is_initialised = !stand_in.lacks_nvml;
    return is_initialised ? 0 : DRIVER_NOT_LOADED;
}

int nvmlDeviceGetHandleByUUID(const char *uuid, handle_t *handle)
{
    if (!is_initialised)
        return UNINITIALIZED;
    for (int gpu = 0; gpu < STAND_IN_GPUS; gpu++) {
        char own[64];
        snprintf(own, sizeof own, "%s-%02x112233-4455-6677-8899-aabbccddeeff",
                 stand_in_gpus[gpu].gpu_instance ? "MIG" : "GPU", gpu);
        if (gpu != IN_OTHER_CGROUP && strcmp(uuid, own) == 0) {
            *handle = &stand_in_gpus[gpu];
            return 0;
        }
    }
    return NOT_FOUND;
}

int nvmlDeviceGetP2PStatus(handle_t from, handle_t to, int capability, int *status)
{
    if (from->gpu_instance || to->gpu_instance)
        return INVALID_ARGUMENT;
    const bool is_able = capability == CAPS_INDEX_NVLINK || capability == CAPS_INDEX_ATOMICS
                             ? from->nvlink_island && from->nvlink_island == to->nvlink_island
                             : from->pcie_island && from->pcie_island == to->pcie_island;
    *status = is_able ? P2P_STATUS_OK : P2P_STATUS_NOT_SUPPORTED;
    return 0;
}

int nvmlDeviceGetDeviceHandleFromMigDeviceHandle(handle_t instance, handle_t *whole)
{
    static const stand_in_gpu_t divided;
    *whole = &divided;
    return instance->gpu_instance ? 0 : INVALID_ARGUMENT;
}

int nvmlDeviceGetGpuInstanceId(handle_t instance, unsigned *id)
{
    *id = instance->gpu_instance;
    return instance->gpu_instance ? 0 : INVALID_ARGUMENT;
}
