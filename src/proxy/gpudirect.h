/*
 * GPUDirect RDMA: whether a network's adapter reads and writes a GPU's memory. Each rank decides
 * alone, for each of its GPUs, by a trial.
 */
#ifndef WEIR_PROXY_GPUDIRECT_H
#define WEIR_PROXY_GPUDIRECT_H

#include "proxy/gpu_region.h"

typedef enum {
    WEIR_GPUDIRECT_OFF,     /* WEIR_GPUDIRECT=0, or all ranks are in one node */
    WEIR_GPUDIRECT_FAILED,  /* the path does not exist, so data take pinned slots */
    WEIR_GPUDIRECT_FLUSHED, /* it works, and each arrival is read back through the adapter */
    WEIR_GPUDIRECT_ORDERED, /* it works, and the GPU orders the adapter's writes */
} weir_gpudirect_state_t;

/* Without the progress lock. The first call for a GPU and a group makes the trial, and may block.
 * *reason says why the state is OFF or FAILED, and is "" otherwise. It lives as long as the group.
 */
weir_gpudirect_state_t weir_gpudirect_state(weir_gpu_t *gpu, weir_peer_group_t *group,
                                            const char **reason);

/* The same, for whether the path exists. `gpu` may be NULL. */
bool weir_gpudirect_works(weir_gpu_t *gpu, weir_peer_group_t *group);

/* The region of the GPU's slots for messages, or NULL unless a trial has passed. Never blocks. */
weir_gpu_region_t *weir_gpudirect_slots(const weir_gpu_t *gpu, const weir_peer_group_t *group);

/* Registers GPU memory, without the progress lock. Returns NULL if the path does not exist or the
 * adapter refuses the memory, which then takes slots. */
weir_gpu_region_t *weir_gpudirect_register(weir_gpu_t *gpu, weir_peer_group_t *group,
                                           uint64_t address, size_t bytes);

/* For WEIR_IPC_CACHE, without the lock, after a trial has passed. Returns the id of a region that
 * has the memory's whole allocation, which it registers if there is room; or 0. */
uint32_t weir_gpudirect_cache(weir_gpu_t *gpu, weir_peer_group_t *group,
                              const weir_memory_t *memory);

#endif
