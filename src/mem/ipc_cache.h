/*
 * The cache of peers' user allocations that are mapped for zero-copy transfers. The key is the
 * driver's buffer id, which is never reused, so a new allocation at an old address is a new entry.
 * Thread-safe.
 */
#ifndef WEIR_MEM_IPC_CACHE_H
#define WEIR_MEM_IPC_CACHE_H

#include "mem/ipc.h"

typedef struct weir_mapping weir_mapping_t;

/* Like weir_mem_export, but also false for an allocation larger than the cache. */
bool weir_ipc_export(weir_device_t *device, const weir_memory_t *memory, weir_rkey_t *rkey);

typedef enum { WEIR_IPC_MAPPED, WEIR_IPC_UNKNOWN, WEIR_IPC_REFUSED } weir_ipc_state_t;

/* Makes no CUDA call. A mapping that it returns is held until it is released. */
weir_ipc_state_t weir_ipc_find(weir_device_t *device, const weir_rkey_t *rkey,
                               weir_mapping_t **mapping);

/* Maps the buffer, if it fits in the cache. */
void weir_ipc_map(weir_device_t *device, const weir_rkey_t *rkey);

/* Whether a buffer did not fit, or has shown an older mapping to be stale. */
bool weir_ipc_wants_trim(void);

/* Closes stale and old mappings. Like cudaFree, it may wait for all of the device's work. */
void weir_ipc_trim(weir_device_t *device);

uint64_t weir_ipc_address(const weir_mapping_t *mapping, const weir_rkey_t *rkey);
void weir_ipc_release(weir_mapping_t *mapping);

/* Turns a hold into a weak one, which lets the mapping be closed once it is stale. */
void weir_ipc_keep(weir_mapping_t *mapping);
void weir_ipc_stop_keeping(weir_mapping_t *mapping);

/* Whether the owner is known to have freed the allocation. */
bool weir_ipc_is_stale(const weir_mapping_t *mapping);

/* A kernel may use only what was mapped at its launch. A moment counts the mappings made. */
uint64_t weir_ipc_moment(void);
bool weir_ipc_was_mapped_at(const weir_mapping_t *mapping, uint64_t moment);

uint64_t weir_ipc_mapped_bytes(void);

#endif
