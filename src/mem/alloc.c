#include "mem/alloc.h"

#include "base/log.h"
#include "base/settings.h"
#include "base/sizes.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

weir_status_t weir_host_area_map(const weir_region_key_t *key, weir_gpu_t *gpu,
                                 weir_host_area_t *area)
{
    void *at = NULL;
    WEIR_TRY(weir_region_map(key, NULL, &at));
    uint64_t address = (uintptr_t)at;
    weir_status_t status =
        gpu ? gpu->device->ops->pin(gpu->device, at, key->bytes, &address) : WEIR_OK;
    if (status == WEIR_OK)
        *area = (weir_host_area_t){at, address, *key, gpu, false};
    else
        munmap(at, key->bytes);
    return status;
}

weir_status_t weir_host_area_create(size_t bytes, weir_gpu_t *gpu, weir_host_area_t *area)
{
    weir_region_key_t key;
    WEIR_TRY(weir_region_create(weir_round_up(bytes, (uint64_t)getpagesize()), &key));
    weir_status_t status = weir_host_area_map(&key, gpu, area);
    if (status == WEIR_OK)
        area->has_descriptor = true;
    else
        weir_region_close(&key);
    return status;
}

void weir_host_area_seal(weir_host_area_t *area)
{
    if (area->has_descriptor)
        weir_region_close(&area->key);
    area->has_descriptor = false;
}

void weir_host_area_close(weir_host_area_t *area)
{
    if (!area->at)
        return;
    if (area->gpu)
        area->gpu->device->ops->unpin(area->gpu->device, area->at);
    munmap(area->at, area->key.bytes);
    weir_host_area_seal(area);
    *area = (weir_host_area_t){0};
}

weir_status_t weir_gpu_area_create(size_t bytes, weir_gpu_t *gpu, weir_queue_t *queue,
                                   weir_gpu_area_t *area)
{
    const weir_device_ops_t *ops = gpu->device->ops;
    *area = (weir_gpu_area_t){.gpu = gpu, .is_own = true};
    /* The driver packs smaller allocations together, and a handle would cover the others too. */
    WEIR_TRY(ops->allocate(queue, weir_round_up(bytes, 2 * WEIR_MIB), &area->address));
    memcpy(area->key.uuid, gpu->device->uuid, WEIR_UUID_BYTES);
    area->key.is_shared = weir_settings.ipc &&
                          ops->ipc_export(gpu->device, area->address, &area->key.handle) == WEIR_OK;
    return WEIR_OK;
}

bool weir_gpu_area_map(const weir_gpu_key_t *key, weir_gpu_t *gpu, weir_gpu_area_t *area)
{
    uint64_t address = 0;
    if (!key->is_shared || !weir_settings.ipc)
        return false;
    if (gpu->device->ops->ipc_open(gpu->device, &key->handle, &address) != WEIR_OK) {
        weir_log(WEIR_LOG_INFO, "staging through the host, as a peer's GPU cannot be mapped: %s",
                 weir_last_error());
        return false;
    }
    *area = (weir_gpu_area_t){address, *key, gpu, false};
    return true;
}

void weir_gpu_area_close(weir_gpu_area_t *area)
{
    if (!area->address)
        return;
    weir_device_t *device = area->gpu->device;
    (area->is_own ? device->ops->release : device->ops->ipc_close)(device, area->address);
    *area = (weir_gpu_area_t){0};
}

bool weir_gpu_has_uuid(const weir_gpu_t *gpu, const unsigned char *uuid)
{
    return memcmp(gpu->device->uuid, uuid, WEIR_UUID_BYTES) == 0;
}
