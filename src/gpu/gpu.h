/* The state of each GPU that the process uses. It lives as long as the process. */
#ifndef WEIR_GPU_GPU_H
#define WEIR_GPU_GPU_H

#include "gpu/op_slot.h"
#include "gpu/wait_ctx.h"
#include "mem/alloc.h"
#include "mem/classify.h"

#include "progress/progress.h"

/* With GPUDirect RDMA, each page of the segment's staging memory has a mirror in GPU memory. Rings
 * between nodes never take the first page, which begins with its own address, for the trial. */
#define WEIR_NET_SLOT_BYTES ((size_t)WEIR_HOST_PAGES * WEIR_PAGE_BYTES)

/* Identifies a work item in a work slot. */
typedef struct {
    uint64_t launch, stamp;
} weir_work_ref_t;

typedef struct {
    uint64_t launch; /* the copy kernel that takes further work, or 0 */
    uint64_t opened_at;
    uint64_t stamps[WEIR_WORK_SLOTS];
    weir_work_ref_t latest[WEIR_WORK_SLOTS];
} weir_work_slots_t;

typedef struct {
    weir_device_t *device;
    unsigned index;
    uint64_t segment, dev_segment; /* this process's, as the GPU's kernels see them */
    uint64_t net_slots;            /* with WEIR_GPUDIRECT, else 0 */
    weir_queue_t queue;            /* the internal stream */
    weir_queue_t copy_queues[2];   /* for the copy engine: to receive, and to send */
    atomic_bool is_lost;           /* it has been reset, and not been used since */
    atomic_bool has_kernels;       /* they are loaded */
    atomic_uint_fast64_t found_busy_at;
    atomic_bool has_copy_ops; /* since they were last withdrawn from the copy engine */
    atomic_bool has_streams;  /* of the program's, on which Weir may have left a wait */
    atomic_uint rivals;       /* processes whose kernels may come to run side by side on it */
    uint64_t dev_segment_allocation;        /* the driver's id */
    atomic_uint_fast64_t newest_allocation; /* the highest id checked for a device reset */

    /* The progress lock guards the rest. */
    weir_link_t open_ops;              /* those that no blocking kernel awaits so far */
    unsigned enqueued_ops;             /* on the program's streams, and not complete */
    uint64_t waits_begun, waits_ended; /* of streams, for its operations */
    uint32_t batches;
    unsigned launching; /* threads that have dropped the lock to enqueue a message's work */
    unsigned windows;   /* over its memory: peers may open operations on them at any time */
    unsigned sharers;   /* processes of this node that use the GPU, this one included */
    weir_cuda_work_t launcher;
    weir_link_t due_ops;
    uint64_t internal_launches, launch_wanted_at, fault_checked_at;
    uint64_t landing_since; /* when the landing queue last moved, or 0 if it is empty */
    weir_work_slots_t work_slots;
    weir_link_t copy_ops, due_copy_ops; /* see gpu/copy_engine.h */
    struct {
        uint64_t issued, counted, passed;
    } short_copies[2]; /* for each copy queue: see gpu/copy_engine.c */
    weir_cuda_work_t copy_work;
    weir_cuda_work_t takeover;
    uint64_t next_takeover_at, last_takeover_ns;
    bool is_copying, is_taking_over;
} weir_gpu_t;

/* Without the progress lock. These may block on first use -------------------------------------- */

/* Reads the settings, makes the segment and looks for a GPU driver, unless that has been done. */
weir_status_t weir_gpu_prepare(void);

/* These two load the kernels, which waits for those that the program is running. */
weir_status_t weir_gpu_open(weir_device_t *device, weir_gpu_t **gpu);
weir_status_t weir_gpu_of_memory(const weir_memory_t *memory, weir_gpu_t **gpu);

/* This one loads them only if the GPU is idle. */
weir_status_t weir_gpu_of_memory_at_once(const weir_memory_t *memory, weir_gpu_t **gpu);

/* Looks whether any of the process's GPUs has been reset, and returns how often that has happened.
 * The next use of such a GPU sets it up again. Its kernels and the peers' then no longer share
 * device segments. */
unsigned weir_gpus_count_resets(void);

/* Maps a process's segment and its registry's entries for the GPU's kernels. Sets the side's owner
 * address. */
weir_status_t weir_gpu_reach(weir_gpu_t *gpu, weir_process_t *process, weir_side_t *side);

/* Sets the address with no CUDA call, after an earlier weir_gpu_reach. */
static inline void weir_gpu_reach_as_mapped(const weir_gpu_t *gpu, const weir_process_t *process,
                                            weir_side_t *side)
{
    side->owner_segment = process->reach[gpu->index].segment;
}

/* A set of this process's GPUs, with a bit for each index. */
typedef uint32_t weir_gpu_set_t;
#define WEIR_ALL_GPUS UINT32_MAX

/* The set of one GPU, or for NULL the empty set. */
static inline weir_gpu_set_t weir_gpu_set_of(const weir_gpu_t *gpu)
{
    return gpu ? (weir_gpu_set_t)1 << gpu->index : 0;
}

/* Waits for all the work of these GPUs, the program's own too. */
void weir_gpus_sync(weir_gpu_set_t set);

/* With the progress lock ----------------------------------------------------------------------- */

/* Updates `sharers` and `rivals`, and returns `sharers`. */
unsigned weir_gpu_count_sharers(weir_gpu_t *gpu);

/* Whether kernels may wait by spinning. While processes take turns on a GPU, a kernel that spins
 * keeps the one that it waits for out for a whole time slice. */
bool weir_gpu_spins(weir_gpu_t *gpu);

/* These drop and retake the lock, around the CUDA calls that enqueue a message's work. */
static inline void weir_gpu_begin_launch(weir_gpu_t *gpu)
{
    gpu->launching++;
    weir_progress_unlock();
}

static inline void weir_gpu_end_launch(weir_gpu_t *gpu)
{
    weir_progress_lock();
    gpu->launching--;
}

/* Logs a warning for each GPU on which a stall may be due to CUDA's shared hardware queues. */
void weir_gpu_explain_stall(void);

/* The widest grid for messages. */
unsigned weir_gpu_most_blocks(const weir_gpu_t *gpu);

/* The widest grid for plans and collectives, such that those of all sharers run side by side. */
unsigned weir_blocks_side_by_side(unsigned processors, unsigned sharers);

static inline weir_device_t *weir_device_of(const weir_gpu_t *gpu)
{
    return gpu ? gpu->device : NULL;
}

static inline weir_gpu_page_t *weir_gpu_page(const weir_gpu_t *gpu)
{
    return &weir_header_of(weir_own_process())->gpus[gpu->index];
}

/* Where the GPU's kernels find a place in this process's segment. */
static inline uint64_t weir_gpu_address(const weir_gpu_t *gpu, const void *in_segment)
{
    return gpu->segment + ((uintptr_t)in_segment - (uintptr_t)weir_own_process()->segment);
}

/* Tells this GPU's operations from those of the process's other GPUs. */
static inline uint32_t weir_gpu_side_stamp(const weir_gpu_t *gpu)
{
    return gpu->index << 28;
}

/* For a spin loop that an abort stops. `abort_word` lies in the segment, and `heartbeat` is an
 * address for the GPU. */
static inline weir_spin_words_t weir_gpu_spin_words(const weir_gpu_t *gpu,
                                                    const uint64_t *abort_word, uint64_t heartbeat)
{
    return (weir_spin_words_t){weir_gpu_address(gpu, abort_word), 1, heartbeat};
}

static inline uint64_t weir_gpu_open_ops(const weir_gpu_t *gpu)
{
    return weir_gpu_address(gpu, &weir_gpu_page(gpu)->open_ops);
}

static inline weir_wait_ctx_t weir_gpu_wait_ctx(const weir_gpu_t *gpu, weir_spin_words_t spin)
{
    return (weir_wait_ctx_t){spin, gpu->segment, gpu->dev_segment, weir_gpu_open_ops(gpu),
                             weir_gpu_side_stamp(gpu)};
}

#endif
