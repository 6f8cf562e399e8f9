/*
 * CUDA IPC: the owner of GPU memory exports an rkey, and a peer in the node imports it. The
 * functions call CUDA and may block, so do not hold the progress lock.
 */
#ifndef WEIR_MEM_IPC_H
#define WEIR_MEM_IPC_H

#include "device/device.h"

/* What a peer needs to map an address in an allocation. The driver never reuses an id, so the id
 * tells a new allocation at an old address from the old one. */
typedef struct {
    weir_ipc_handle_t handle;
    unsigned char uuid[WEIR_UUID_BYTES]; /* of its GPU */
    uint64_t owner, id;                  /* the id is 0 unless exported */
    uint64_t base, size, offset;
} weir_rkey_t;

/* Returns false if the memory cannot, or by WEIR_IPC may not, be mapped by others. */
bool weir_mem_export(weir_device_t *device, const weir_memory_t *memory, weir_rkey_t *rkey);

bool weir_rkey_is_on(const weir_rkey_t *rkey, const weir_device_t *device);

typedef struct {
    weir_device_t *device;
    uint64_t base;   /* the allocation's address for kernels; 0 unless mapped */
    unsigned resets; /* the device's, at that time */
} weir_import_t;

/* Returns false, and logs why, if the memory cannot be mapped. CUDA wants the import closed before
 * the owner frees the memory. Closing may wait for the GPU, and is safe on a zeroed struct. */
bool weir_mem_import(weir_device_t *device, const weir_rkey_t *rkey, weir_import_t *import);
void weir_mem_close(weir_import_t *import);

#endif
