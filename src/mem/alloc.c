#include "mem/alloc.h"

#include "base/log.h"
#include "base/settings.h"
#include "base/sizes.h"

#include <sys/mman.h>
#include <unistd.h>

weir_status_t weir_mem_pin(weir_device_t *device, void *host, size_t bytes, uint64_t *address)
{
    return device->ops->pin(device, host, bytes, address);
}

void weir_mem_unpin(weir_device_t *device, void *host)
{
    device->ops->unpin(device, host);
}

weir_status_t weir_host_area_map(const weir_region_key_t *key, weir_device_t *device,
                                 weir_host_area_t *area)
{
    void *at = NULL;
    WEIR_TRY(weir_region_map(key, NULL, &at));
    uint64_t address = (uintptr_t)at;
    weir_status_t status = device ? weir_mem_pin(device, at, key->bytes, &address) : WEIR_OK;
    if (status == WEIR_OK)
        *area = (weir_host_area_t){at, address, *key, device, false};
    else
        munmap(at, key->bytes);
    return status;
}

weir_status_t weir_host_area_create(size_t bytes, weir_device_t *device, weir_host_area_t *area)
{
    weir_region_key_t key;
    WEIR_TRY(weir_region_create(weir_round_up(bytes, (uint64_t)getpagesize()), &key));
    weir_status_t status = weir_host_area_map(&key, device, area);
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
    if (area->device)
        weir_mem_unpin(area->device, area->at);
    munmap(area->at, area->key.bytes);
    weir_host_area_seal(area);
    *area = (weir_host_area_t){0};
}

weir_status_t weir_gpu_area_create(size_t bytes, weir_queue_t *queue, weir_gpu_area_t *area)
{
    weir_device_t *device = queue->device;
    weir_memory_t memory = {0};
    *area = (weir_gpu_area_t){.device = device};
    /* The driver packs smaller allocations together, and a handle would cover the others too. */
    WEIR_TRY(device->ops->allocate(queue, weir_round_up(bytes, 2 * WEIR_MIB), &area->address));
    device->ops->classify((const void *)(uintptr_t)area->address, &memory);
    if (!weir_mem_export(device, &memory, &area->rkey) && memory.exportable && weir_settings.ipc)
        weir_log(WEIR_LOG_INFO, "staging through the host, as GPU memory cannot be shared: %s",
                 weir_last_error());
    return WEIR_OK;
}

void weir_gpu_area_close(weir_gpu_area_t *area)
{
    if (area->address)
        area->device->ops->release(area->device, area->address);
    *area = (weir_gpu_area_t){0};
}
