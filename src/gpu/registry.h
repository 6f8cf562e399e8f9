/*
 * The registry: the GPU allocations that a process lets its local peers map. They are its device
 * segments, and the user's registered memory.
 *
 * The owner lists them in its segment. A mapper is one GPU of one process. Before it launches a
 * kernel for a peer, it maps all that the peer has listed, and notes each address in the owner's
 * entry. So either side, and the owner's kernels, can tell where the other sees a buffer.
 *
 * A kernel may use only what was mapped at its launch. A moment counts the mappings that a process
 * has made, and each address is noted with one.
 */
#ifndef WEIR_GPU_REGISTRY_H
#define WEIR_GPU_REGISTRY_H

#include "gpu/gpu.h"

/* A mapper sets a moment to this while it maps, so that the owner waits for it. */
#define WEIR_MOMENT_LATER UINT64_MAX

static inline weir_registration_t *weir_registration_of(const weir_process_t *owner, uint64_t id)
{
    return &((weir_segment_t *)owner->segment)->registrations[id % WEIR_MOST_REGISTRATIONS];
}

/* registry.c: the owner's side. No function needs the progress lock ---------------------------- */

/* Lists a device segment for good. Returns its id, or 0 if it cannot be shared. */
uint64_t weir_registry_add_dev_segment(const weir_rkey_t *rkey);

/* A part of a listed allocation, in which buffers count as registered. */
typedef struct {
    weir_link_t link;
    uint64_t id; /* of the allocation's entry */
    uint64_t start, end;
    atomic_uint holders;
    bool has_unseen_use;
} weir_range_t;

/* Adds a zeroed range, and lists its allocation if that is new. Returns false if the memory cannot
 * be shared. Calls CUDA. */
bool weir_registry_add(weir_gpu_t *gpu, const weir_memory_t *memory, size_t bytes,
                       weir_range_t *range);

/* Both look for a range that has the whole buffer. With WEIR_IPC_CACHE they may make one, which
 * calls CUDA. The first returns it with one more holder, or NULL. The second is for a use whose end
 * the CPU will not see, so that deregistering has to wait for the whole GPU. It returns the id, or
 * 0. */
weir_range_t *weir_registry_hold(weir_gpu_t *gpu, const weir_memory_t *memory, size_t bytes);
uint64_t weir_registry_find(weir_gpu_t *gpu, const weir_memory_t *memory, size_t bytes);

/* weir_registry_hold for a thread that has the progress lock. It makes no range, and finds none
 * while another thread is in the registry. */
weir_range_t *weir_registry_try_to_hold(const weir_memory_t *memory, size_t bytes);

/* What an allocation counts against WEIR_IPC_CACHE. */
uint64_t weir_registry_cost_in_cache(uint64_t size);

/* Removes the range, and waits until its uses are over. If it was the last of its allocation, has
 * the peers unmap that, and returns true. The caller then waits for them, and calls
 * weir_registry_forget.
 */
bool weir_registry_remove(weir_range_t *range);
void weir_registry_forget(uint64_t id);

/* A living process that maps the registration, or NULL. */
const weir_process_t *weir_registry_is_mapped_by(uint64_t id);

/* The index in the owner's entries of the mapper's GPU number `gpu`, or -1 if it has none yet. */
int weir_registry_mapper(const weir_process_t *owner, const weir_process_t *mapper, unsigned gpu);

/* Where a kernel that was launched at `moment` sees the allocation's base, or 0. */
uint64_t weir_registry_address(const weir_process_t *owner, uint64_t id, int mapper,
                               uint64_t moment);

/* mapper.c: the mapper's side, without the progress lock --------------------------------------- */

/* Maps what the process has listed since the last call, which costs nothing if that is nothing.
 * Users' memory is mapped only over NVLink or on the same GPU, as single copies read it. */
void weir_registry_map(weir_gpu_t *gpu, weir_process_t *process);

/* Whether that has nothing to do. The progress lock may be held. */
bool weir_registry_is_current(const weir_gpu_t *gpu, const weir_process_t *process);

/* The link to one of the process's GPUs, after a trial. The first call may block. */
weir_gpu_link_t weir_gpu_link(weir_gpu_t *gpu, weir_process_t *process, const unsigned char *uuid);

/* weir_mem_import of the process's memory, unless there is no link to its GPU. */
bool weir_gpu_import(weir_gpu_t *gpu, weir_process_t *process, const weir_rkey_t *rkey,
                     weir_import_t *import);

/* This process's moment. Read it after weir_registry_map, and before the launch. */
uint64_t weir_registry_moment(void);

/* The bytes of peers' registered memory that this process maps. */
uint64_t weir_registry_mapped_bytes(void);

/* The GPU has been reset, which has closed its mappings. It maps nothing more of those peers. */
void weir_registry_forget_mappings(const weir_gpu_t *gpu);

/* At MPI_Finalize. Waits for the GPU if there is anything to unmap. */
void weir_registry_unmap_all(void);

/* The handler of an owner's request to unmap what it has retired. */
void weir_registry_deliver(weir_peer_t *peer, const void *message, size_t bytes);

#endif
