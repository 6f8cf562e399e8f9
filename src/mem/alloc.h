/*
 * Weir's own allocations. The functions call CUDA and may block, so do not hold the progress lock.
 * Closing may wait for the GPU, and is safe on a zeroed struct.
 */
#ifndef WEIR_MEM_ALLOC_H
#define WEIR_MEM_ALLOC_H

#include "base/list.h"
#include "mem/ipc.h"
#include "mem/region.h"

/* Pins host memory, and says where the device's kernels find it. May be repeated. */
weir_status_t weir_mem_pin(weir_device_t *device, void *host, size_t bytes, uint64_t *address);
void weir_mem_unpin(weir_device_t *device, void *host);

/* A pin serves all devices, but belongs to the context that has made it. */
typedef struct {
    weir_link_t link;
    void *host;
    size_t bytes;
    uint64_t address;
    weir_device_t *device;
    unsigned resets; /* the device's, at that time */
} weir_pin_t;

/* weir_mem_pin, for memory that lasts as long as the process. So does *pin, which starts zeroed. */
weir_status_t weir_pin_keep(weir_pin_t *pin, weir_device_t *device, void *host, size_t bytes,
                            uint64_t *address);

/* Has the device pin whatever of that memory, and of the areas below, has lost its pin in a reset.
 */
weir_status_t weir_mem_pin_again(weir_device_t *device);

/* Whether the GPU allocation with this id is gone, as it is after a reset. */
bool weir_mem_is_gone(const weir_device_t *device, uint64_t address, uint64_t id);

/* Host memory that the ranks of a node can share. With a device it is pinned. */
typedef struct {
    char *at;
    uint64_t address; /* as kernels see it; `at` if there is no device */
    weir_region_key_t key;
    weir_device_t *device;
    weir_pin_t *pin;
    bool has_descriptor;
} weir_host_area_t;

/* Zeroed. The device may be NULL. */
weir_status_t weir_host_area_create(size_t bytes, weir_device_t *device, weir_host_area_t *area);
weir_status_t weir_host_area_map(const weir_region_key_t *key, weir_device_t *device,
                                 weir_host_area_t *area);

/* Closes the area's file descriptor, after which no further peer can map it. */
void weir_host_area_seal(weir_host_area_t *area);
void weir_host_area_close(weir_host_area_t *area);

/* GPU memory, exported if that is possible. */
typedef struct {
    uint64_t address, id;
    weir_rkey_t rkey;
    weir_device_t *device;
} weir_gpu_area_t;

/* Zeroed through the queue, on its device. */
weir_status_t weir_gpu_area_create(size_t bytes, weir_queue_t *queue, weir_gpu_area_t *area);
void weir_gpu_area_close(weir_gpu_area_t *area);

#endif
