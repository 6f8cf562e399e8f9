/*
 * CUDA knows whether it allows peer access, but only between the GPUs that it shows. NVML knows
 * that of hidden GPUs too, and alone tells NVLink from PCIe.
 */
#include "device/cuda_link.h"

#include "device/cuda_driver.h"
#include "device/nvml.h"

#include <stdio.h>
#include <string.h>

enum { HIDDEN = -1 };

typedef struct {
    char uuid[sizeof "GPU-01234567-0123-0123-0123-0123456789ab"]; /* as nvidia-smi -L has it */
    weir_nvml_gpu_t *handle; /* NULL if NVML does not know the GPU */
    bool is_mig;
} gpu_t;

static void spell_uuid(const char *prefix, const unsigned char *uuid, gpu_t *gpu)
{
    char *at = stpcpy(gpu->uuid, prefix);
    for (int i = 0; i < WEIR_UUID_BYTES; i++) {
        const bool begins_group = i == 0 || i == 4 || i == 6 || i == 8 || i == 10;
        at += sprintf(at, begins_group ? "-%02x" : "%02x", uuid[i]);
    }
}

/* CUDA's UUID does not say whether it is a whole GPU's or a MIG instance's. */
static gpu_t look_up(const unsigned char *uuid)
{
    const weir_nvml_t *nvml = weir_nvml();
    gpu_t whole = {0};
    gpu_t instance = {.is_mig = true};
    spell_uuid("GPU", uuid, &whole);
    spell_uuid("MIG", uuid, &instance);
    if (!nvml || nvml->DeviceGetHandleByUUID(whole.uuid, &whole.handle) == 0)
        return whole;
    whole.handle = NULL;
    return nvml->DeviceGetHandleByUUID(instance.uuid, &instance.handle) == 0 ? instance : whole;
}

static CUdevice find_visible(const unsigned char *uuid)
{
    int count = 0;
    weir_cu.DeviceGetCount(&count);
    for (int ordinal = 0; ordinal < count; ordinal++) {
        CUdevice device = 0;
        CUuuid found;
        if (weir_cu.DeviceGet(&device, ordinal) == CUDA_SUCCESS &&
            weir_cu.DeviceGetUuid(&found, device) == CUDA_SUCCESS &&
            memcmp(found.bytes, uuid, WEIR_UUID_BYTES) == 0)
            return device;
    }
    return HIDDEN;
}

static bool find_gpu_instance(const gpu_t *gpu, weir_nvml_gpu_t **whole, unsigned *id)
{
    return gpu->is_mig &&
           weir_nvml()->DeviceGetDeviceHandleFromMigDeviceHandle(gpu->handle, whole) == 0 &&
           weir_nvml()->DeviceGetGpuInstanceId(gpu->handle, id) == 0;
}

/* The compute instances of one GPU instance share its memory. */
static bool share_gpu_instance(const gpu_t *own, const gpu_t *peer)
{
    weir_nvml_gpu_t *wholes[2];
    unsigned ids[2];
    return find_gpu_instance(own, &wholes[0], &ids[0]) &&
           find_gpu_instance(peer, &wholes[1], &ids[1]) && wholes[0] == wholes[1] &&
           ids[0] == ids[1];
}

static int p2p_status(const gpu_t *own, const gpu_t *peer, weir_nvml_capability_t capability)
{
    int status = WEIR_NVML_P2P_UNKNOWN;
    const bool is_known =
        own->handle && peer->handle &&
        weir_nvml()->DeviceGetP2PStatus(own->handle, peer->handle, capability, &status) == 0;
    return is_known ? status : WEIR_NVML_P2P_UNKNOWN;
}

static bool nvml_denies(const gpu_t *own, const gpu_t *peer, weir_nvml_capability_t capability)
{
    const int status = p2p_status(own, peer, capability);
    return status != WEIR_NVML_P2P_OK && status != WEIR_NVML_P2P_UNKNOWN;
}

static bool cuda_denies(CUdevice own, CUdevice peer)
{
    int can_access = 0;
    return weir_cu.DeviceCanAccessPeer(&can_access, own, peer) == CUDA_SUCCESS && !can_access;
}

/* Why the GPU cannot map the peer's memory, or NULL if it may. */
static const char *find_obstacle(const gpu_t *own, const gpu_t *peer, CUdevice own_device,
                                 CUdevice peer_device)
{
    static const char no_peer_access[] =
        "the driver allows no peer access between them (see nvidia-smi topo -p2p w)";
    if (own->is_mig || peer->is_mig)
        return share_gpu_instance(own, peer) ? NULL : "CUDA IPC does not cross MIG instances";
    if (peer_device != HIDDEN)
        return cuda_denies(own_device, peer_device) ? no_peer_access : NULL;
    if (own->handle && !peer->handle)
        return "a cgroup or a container hides it from this process; give each rank all of the "
               "job's GPUs, and choose among them with cudaSetDevice or CUDA_VISIBLE_DEVICES";
    return nvml_denies(own, peer, WEIR_NVML_READ) || nvml_denies(own, peer, WEIR_NVML_WRITE)
               ? no_peer_access
               : NULL;
}

weir_gpu_link_t weir_cuda_link_to(weir_device_t *device, const unsigned char *uuid)
{
    if (memcmp(device->uuid, uuid, WEIR_UUID_BYTES) == 0)
        return WEIR_GPU_LINK_SAME;
    const gpu_t own = look_up(device->uuid);
    const gpu_t peer = look_up(uuid);
    const char *obstacle = find_obstacle(&own, &peer, device->ordinal, find_visible(uuid));
    if (obstacle) {
        weir_describe_failure("%s cannot reach %s: %s", own.uuid, peer.uuid, obstacle);
        return WEIR_GPU_LINK_NONE;
    }
    return !own.is_mig && p2p_status(&own, &peer, WEIR_NVML_NVLINK) == WEIR_NVML_P2P_OK
               ? WEIR_GPU_LINK_NVLINK
               : WEIR_GPU_LINK_PCIE;
}

bool weir_cuda_has_atomics_to(weir_device_t *device, const unsigned char *uuid)
{
    if (memcmp(device->uuid, uuid, WEIR_UUID_BYTES) == 0)
        return true;
    const gpu_t own = look_up(device->uuid);
    const gpu_t peer = look_up(uuid);
    return p2p_status(&own, &peer, WEIR_NVML_ATOMICS) == WEIR_NVML_P2P_OK;
}
