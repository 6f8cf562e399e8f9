#include "mem/alloc.h"

#include "base/log.h"
#include "base/settings.h"
#include "base/sizes.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static pthread_mutex_t pins_mutex = PTHREAD_MUTEX_INITIALIZER;
static weir_link_t pins;

weir_status_t weir_mem_pin(weir_device_t *device, void *host, size_t bytes, uint64_t *address)
{
    return device->ops->pin(device, host, bytes, address);
}

void weir_mem_unpin(weir_device_t *device, void *host)
{
    device->ops->unpin(device, host);
}

weir_status_t weir_pin_keep(weir_pin_t *pin, weir_device_t *device, void *host, size_t bytes,
                            uint64_t *address)
{
    WEIR_TRY(weir_mem_pin(device, host, bytes, address));
    pthread_mutex_lock(&pins_mutex);
    weir_list_remove(&pin->link);
    *pin = (weir_pin_t){.host = host,
                        .bytes = bytes,
                        .address = *address,
                        .device = device,
                        .resets = device->resets};
    weir_list_append(&pins, &pin->link);
    pthread_mutex_unlock(&pins_mutex);
    return WEIR_OK;
}

/* An area may be copied, so its pin lies apart. */
static weir_status_t pin_area(weir_host_area_t *area)
{
    area->pin = calloc(1, sizeof *area->pin);
    const weir_status_t status = area->pin ? weir_pin_keep(area->pin, area->device, area->at,
                                                           area->key.bytes, &area->address)
                                           : weir_fail_memory("pinned memory");
    if (status != WEIR_OK)
        free(area->pin);
    return status;
}

static void unpin_area(weir_host_area_t *area)
{
    weir_pin_t *pin = area->pin;
    pthread_mutex_lock(&pins_mutex);
    weir_list_remove(&pin->link);
    pthread_mutex_unlock(&pins_mutex);
    if (pin->resets == pin->device->resets)
        weir_mem_unpin(pin->device, pin->host);
    free(pin);
}

static weir_status_t renew(weir_pin_t *pin, weir_device_t *device)
{
    uint64_t address = 0;
    WEIR_TRY(weir_mem_pin(device, pin->host, pin->bytes, &address));
    if (address != pin->address)
        return weir_fail(WEIR_ERR_CUDA, "after cudaDeviceReset, pinned memory has a new address");
    pin->device = device;
    pin->resets = device->resets;
    return WEIR_OK;
}

weir_status_t weir_mem_pin_again(weir_device_t *device)
{
    weir_status_t status = WEIR_OK;
    pthread_mutex_lock(&pins_mutex);
    weir_list_for_each (link, &pins) {
        weir_pin_t *pin = weir_container_of(link, weir_pin_t, link);
        if (status == WEIR_OK && pin->resets != pin->device->resets)
            status = renew(pin, device);
    }
    pthread_mutex_unlock(&pins_mutex);
    return status;
}

bool weir_mem_is_gone(const weir_device_t *device, uint64_t address, uint64_t id)
{
    weir_memory_t memory = {0};
    device->ops->classify((const void *)(uintptr_t)address, &memory);
    return !memory.is_unknown && memory.id != id;
}

weir_status_t weir_host_area_map(const weir_region_key_t *key, weir_device_t *device,
                                 weir_host_area_t *area)
{
    void *at = NULL;
    WEIR_TRY(weir_region_map(key, NULL, &at));
    weir_host_area_t mapped = {.at = at, .address = (uintptr_t)at, .key = *key, .device = device};
    const weir_status_t status = device ? pin_area(&mapped) : WEIR_OK;
    if (status == WEIR_OK)
        *area = mapped;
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
    if (area->pin)
        unpin_area(area);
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
    area->id = memory.id;
    if (!weir_mem_export(device, &memory, &area->rkey) && memory.exportable && weir_settings.ipc)
        weir_log(WEIR_LOG_INFO, "staging through the host, as GPU memory cannot be shared: %s",
                 weir_last_error());
    return WEIR_OK;
}

/* After a reset, the address may be that of the program's own memory. */
void weir_gpu_area_close(weir_gpu_area_t *area)
{
    if (area->address && !weir_mem_is_gone(area->device, area->address, area->id))
        area->device->ops->release(area->device, area->address);
    *area = (weir_gpu_area_t){0};
}
