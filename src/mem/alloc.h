/*
 * Memory that a plan, a window or a team makes for itself, or maps from a peer of its node. These
 * call CUDA and may block, so not under the lock. Closing is safe on a zeroed struct.
 */
#ifndef WEIR_MEM_ALLOC_H
#define WEIR_MEM_ALLOC_H

#include "gpu/gpu.h"

/* Shared memory. With a GPU it is pinned. */
typedef struct {
    char *at;
    uint64_t address; /* as the GPU's kernels see it; without one, `at` */
    weir_region_key_t key;
    weir_gpu_t *gpu;
    bool has_descriptor;
} weir_host_area_t;

weir_status_t weir_host_area_create(size_t bytes, weir_gpu_t *gpu, weir_host_area_t *area);
weir_status_t weir_host_area_map(const weir_region_key_t *key, weir_gpu_t *gpu,
                                 weir_host_area_t *area);

/* Gives back its file descriptor, once no further peer is to map it. */
void weir_host_area_seal(weir_host_area_t *area);
void weir_host_area_close(weir_host_area_t *area);

/* What a peer needs to map GPU memory. */
typedef struct {
    bool is_shared;
    weir_ipc_handle_t handle;
    unsigned char uuid[WEIR_UUID_BYTES];
} weir_gpu_key_t;

typedef struct {
    uint64_t address;
    weir_gpu_key_t key;
    weir_gpu_t *gpu;
    bool is_own;
} weir_gpu_area_t;

/* Zeroed. */
weir_status_t weir_gpu_area_create(size_t bytes, weir_gpu_t *gpu, weir_queue_t *queue,
                                   weir_gpu_area_t *area);

/* Returns false, and logs why, if IPC cannot be used. */
bool weir_gpu_area_map(const weir_gpu_key_t *key, weir_gpu_t *gpu, weir_gpu_area_t *area);
void weir_gpu_area_close(weir_gpu_area_t *area);

bool weir_gpu_has_uuid(const weir_gpu_t *gpu, const unsigned char *uuid);

#endif
