/*
 * GPU memory of one process, mapped into another of its node. The owner exports an rkey, and the
 * peer imports that. These call CUDA and may block, so not under the progress lock.
 */
#ifndef WEIR_MEM_IPC_H
#define WEIR_MEM_IPC_H

#include "device/device.h"

/* A place in an allocation, as its owner describes it to a peer. The driver never uses an id
 * twice, so a new allocation at an old address is told from the old one. */
typedef struct {
    weir_ipc_handle_t handle;
    unsigned char uuid[WEIR_UUID_BYTES]; /* of its GPU */
    uint64_t owner, id;                  /* the id is 0 if it is not exported */
    uint64_t base, size, offset;
} weir_rkey_t;

/* Returns false if the memory cannot, or by WEIR_IPC may not, be mapped by others. */
bool weir_mem_export(weir_device_t *device, const weir_memory_t *memory, weir_rkey_t *rkey);

bool weir_rkey_is_on(const weir_rkey_t *rkey, const weir_device_t *device);

typedef struct {
    weir_device_t *device;
    uint64_t base; /* where its kernels find the allocation; 0 unless it is mapped */
} weir_import_t;

/* Returns false, and logs why, if it cannot be mapped. CUDA wants the import closed before the
 * owner frees the memory. Closing may wait for the GPU, and is safe on a zeroed struct. */
bool weir_mem_import(weir_device_t *device, const weir_rkey_t *rkey, weir_import_t *import);
void weir_mem_close(weir_import_t *import);

/* For memory that its owner never frees: maps it once, and returns its base, or 0. */
uint64_t weir_mem_import_for_good(weir_device_t *device, const weir_rkey_t *rkey);

#endif
