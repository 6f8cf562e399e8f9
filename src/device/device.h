/*
 * What Weir needs from a device: in-order queues, and for a GPU also memory and kernels.
 *
 * host.c has queues alone, and cuda.c is the real GPU. The tests have a simulated one.
 */
#ifndef WEIR_DEVICE_DEVICE_H
#define WEIR_DEVICE_DEVICE_H

#include "base/status.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

enum { WEIR_UUID_BYTES = 16, WEIR_IPC_HANDLE_BYTES = 64 };

typedef struct weir_device weir_device_t;
typedef struct weir_queue weir_queue_t;

typedef enum {
    WEIR_MEMORY_PAGEABLE, /* only the CPU can access it */
    WEIR_MEMORY_PINNED,   /* the CPU and GPUs can */
    WEIR_MEMORY_DEVICE,   /* only its own GPU can */
    WEIR_MEMORY_MANAGED,  /* left to GPUs, so that it does not migrate */
} weir_memory_kind_t;

typedef struct {
    weir_memory_kind_t kind;
    uint64_t address; /* as kernels see it */
    void *context;    /* NULL for memory that belongs to a GPU but to none of its contexts */
    int ordinal;
    bool is_unknown; /* the driver would not say, as in a host function */
    bool exportable; /* has an IPC handle */
    bool is_pooled;
    uint64_t id, base, size; /* of its allocation, or in VMM memory of one range */
} weir_memory_t;

typedef struct {
    unsigned char bytes[WEIR_IPC_HANDLE_BYTES];
} weir_ipc_handle_t;

/* How one GPU's kernels reach another's memory, from the worst to the best. */
typedef enum {
    WEIR_GPU_LINK_NONE,
    WEIR_GPU_LINK_PCIE, /* stores are fast, but each load waits for a round trip */
    WEIR_GPU_LINK_NVLINK,
    WEIR_GPU_LINK_SAME,
} weir_gpu_link_t;

enum { WEIR_MOST_KERNELS = 40 };

/* A kernel's entry point. */
typedef struct {
    const char *name;
    unsigned index; /* among those of all modules */
} weir_function_t;

/* The kernels of one .cu file. */
typedef struct weir_module {
    const void *fatbin;
    weir_function_t *functions;
    unsigned count;
    const struct weir_module *next;
} weir_module_t;

/* A kernel may start before the previous one has ended, by programmatic dependent launch. Its
 * blocks then hold their places idle. So each kernel says which may do that behind it. */
typedef enum {
    WEIR_NEXT_ANY,       /* it lets the next start only when no long wait lies ahead */
    WEIR_NEXT_ONE_BLOCK, /* it does so before its wait */
    WEIR_NEXT_NONE,
} weir_next_t;

enum { WEIR_MOST_CHAINS = 8 }; /* see gpu/occupancy.h */

typedef struct {
    const weir_function_t *function;
    unsigned blocks, threads;
    const void *parameters;
    size_t parameter_bytes;
    weir_next_t next;
} weir_kernel_t;

typedef struct {
    weir_status_t (*call)(weir_queue_t *queue, void (*fn)(void *), void *arg);
    weir_status_t (*sync)(weir_queue_t *queue);
    void (*destroy)(weir_queue_t *queue);

    /* The rest is for GPUs. */
    weir_status_t (*launch)(weir_queue_t *queue, const weir_kernel_t *kernel);
    /* The kernel starts once the chain's previous kernel has ended, on whichever queue. */
    weir_status_t (*launch_serialized)(weir_queue_t *queue, const weir_kernel_t *kernel,
                                       unsigned chain);
    /* Between GPU memory and pinned memory, this uses a copy engine and no SM. */
    weir_status_t (*copy)(weir_queue_t *queue, uint64_t to, uint64_t from, size_t bytes);
    /* Blocks the queue, using no SM, until the pinned word at `address` reaches `value`. */
    weir_status_t (*wait_word)(weir_queue_t *queue, uint64_t address, uint64_t value);
    /* Stores to a pinned word, after a fence for all the queue's earlier work. */
    weir_status_t (*write_word)(weir_queue_t *queue, uint64_t address, uint64_t value);

    /* Fails if earlier work has faulted. */
    weir_status_t (*query)(weir_queue_t *queue, bool *is_idle);
    /* For a default queue: whether the calling thread has chosen its device, or none at all. */
    bool (*is_current)(const weir_queue_t *queue);
    /* Sets *capture to the id of the capture that the queue is in, or to 0. */
    weir_status_t (*get_capture)(weir_queue_t *queue, uint64_t *capture);
    /* Whether the capture's graph may be the body of a conditional node, which can hold no stream
     * wait and no host function. */
    bool (*captures_body)(weir_queue_t *queue);
    /* Calls fn, on failure too, once the graph being captured and all its copies are gone. */
    weir_status_t (*call_after_graph)(weir_queue_t *queue, void (*fn)(void *), void *arg);
} weir_queue_ops_t;

struct weir_queue {
    const weir_queue_ops_t *ops;
    weir_device_t *device; /* NULL on the host */
    void *handle;
    bool is_default;    /* the handle stands for another queue on each device */
    bool is_per_thread; /* stands for another queue in each thread */
    atomic_uint next;   /* the latest kernel's weir_next_t */
    bool is_own;        /* made by create_queue */
    unsigned resets;    /* its device's, at that time */
    /* For gpu/occupancy.h. */
    bool is_programs;   /* the program's queue, not Weir's */
    atomic_uint permit; /* from 1 */
    atomic_bool may_start_early;
    atomic_bool has_unseen_waits;
    uint64_t counted_capture;
    _Atomic uint64_t body_verdict; /* the id of a capture, above what captures_body found */
};

typedef struct {
    /* Sets only `is_unknown` for memory that it does not find on the device. */
    void (*classify)(const void *pointer, weir_memory_t *memory);
    /* Has cudaMemcpy and cudaMemset on the allocation finish before they return. May be NULL. */
    void (*make_copies_wait)(const weir_memory_t *memory);
    /* Devices live as long as the process. */
    weir_status_t (*find)(const weir_memory_t *memory, weir_device_t **device);
    weir_status_t (*wrap_queue)(void *handle, weir_queue_t *queue);

    /* What the driver says of the link to a GPU of this node, or PCIe where it cannot tell. Only a
     * trial shows whether the link works. With no link, this thread's error text has the cause. */
    weir_gpu_link_t (*link_to)(weir_device_t *device, const unsigned char *uuid);
    /* Whether its kernels' atomics on that GPU's memory are known to be atomic with that GPU's. */
    bool (*has_atomics_to)(weir_device_t *device, const unsigned char *uuid);

    /* Returns true only if no kernel is running. It neither waits for one nor spoils a capture. */
    bool (*is_idle)(weir_device_t *device);
    /* Loads a list of modules, which waits for running kernels. May be repeated after a failure. */
    weir_status_t (*load)(weir_device_t *device, const weir_module_t *modules);
    /* After a reset: drops what loading has made, with no call to the driver. */
    void (*forget_kernels)(weir_device_t *device);
    weir_status_t (*create_queue)(weir_device_t *device, weir_queue_t *queue);
    weir_status_t (*sync)(weir_device_t *device);
    /* For a CUDA-aware MPI: the first makes the device the calling thread's. The other two save
     * and restore the thread's own context, which may be none. */
    weir_status_t (*bind_thread)(weir_device_t *device);
    void *(*save_context)(void);
    void (*restore_context)(void *context);

    /* Zeroed through `queue`, without a kernel, and exportable. */
    weir_status_t (*allocate)(weir_queue_t *queue, size_t bytes, uint64_t *address);
    weir_status_t (*upload)(weir_queue_t *queue, uint64_t address, const void *data, size_t bytes);
    /* May be repeated, also for another device. */
    weir_status_t (*pin)(weir_device_t *device, void *host, size_t bytes, uint64_t *address);
    weir_status_t (*ipc_export)(weir_device_t *device, uint64_t base, weir_ipc_handle_t *handle);
    weir_status_t (*ipc_open)(weir_device_t *device, const weir_ipc_handle_t *handle,
                              uint64_t *address);
    /* The rest may wait for all of the device's work. */
    void (*release)(weir_device_t *device, uint64_t address);
    void (*unpin)(weir_device_t *device, void *host);
    void (*ipc_close)(weir_device_t *device, uint64_t address);
} weir_device_ops_t;

/* One context of one GPU. */
struct weir_device {
    const weir_device_ops_t *ops;
    int ordinal;
    unsigned char uuid[WEIR_UUID_BYTES];
    unsigned processors;
    unsigned hardware_queues;     /* that all the streams of this process share */
    bool runs_processes_together; /* MPS; without it, processes that share the GPU take turns */
    /* All of Weir's kernels run in the remote memory sync domain, so that their fences do not wait
     * for the program's stores. Between the two domains only a fence of system scope orders. Under
     * MPS, where ranks may share the GPU, the narrow fence is worth more. */
    bool has_own_sync_domain;
    bool orders_rdma_writes; /* its kernels see an adapter's writes before any later signal */
    unsigned least_sharers;  /* 0, unless tests pass one GPU off as several */
    /* Those that Weir has noticed. Each takes the context's queues, kernels, memory, pins and
     * imports, and the driver may crash on their handles. */
    atomic_uint resets;
};

static inline bool weir_queue_is_lost(const weir_queue_t *queue)
{
    return queue->is_own && queue->resets != queue->device->resets;
}

/* The CUDA driver's table, or NULL with the reason as this thread's error text. */
const weir_device_ops_t *weir_cuda_ops(void);

/* Puts another table in the CUDA driver's place, before Weir's first call. */
void weir_device_install(const weir_device_ops_t *ops);

/* Looks for the driver, once. */
void weir_device_prepare(void);

/* The table that weir_device_prepare has found, or NULL. */
const weir_device_ops_t *weir_accelerator(void);

/* Whether this build can use GPUs, and whether this host has one. Neither initialises CUDA. */
bool weir_device_is_supported(void);
bool weir_device_is_present(void);

weir_status_t weir_host_queue_create(weir_queue_t *queue);

#endif
