/*
 * The rank that makes an access is its origin, and the rank whose memory it touches is its target.
 *
 * In a node, the origin maps cudaMalloc memory and Weir's shared memory, and accesses them
 * directly. Between nodes, WEIR_NOW accesses from host to host are the network's puts and gets.
 * Otherwise the origin sends an active message, and the target's progress thread posts the matching
 * send or receive on the window's memory.
 */
#ifndef WEIR_RMA_WINDOW_H
#define WEIR_RMA_WINDOW_H

#include "comm/exposure.h"
#include "mem/alloc.h"
#include "p2p/internal.h"
#include "rma/launch.h"

#include <weir/detail/layout.h>

/* What peers need to reach a rank's memory. */
typedef struct {
    uint64_t bytes;
    bool has_host_key, has_net_key;
    weir_region_key_t host;
    uint64_t host_offset;
    weir_rkey_t gpu;
    weir_net_key_t net;
} weir_window_rkey_t;

typedef struct {
    char *at;         /* for the CPU, or NULL */
    uint64_t address; /* for the window's GPU, or 0 */
    bool same_gpu, has_tried_gpu;
    weir_host_area_t for_cpu, for_gpu;
    weir_import_t device;
    /* On another node. */
    bool has_remote;
    bool uses_ams; /* set by the first active message; to keep order, later accesses follow */
    weir_net_remote_t remote;
    uint64_t issued, flushed; /* the cost of puts, in bytes; guarded by the progress lock */
} weir_target_t;

/* The active message that asks the target for an access. */
typedef struct {
    uint64_t offset, bytes, value;
    uint8_t kind;
    bool from_kernel;
    bool has_trigger;  /* an empty message follows when the origin's stream triggers the access */
    uint8_t unused[5]; /* so that no byte that travels is undefined */
} weir_window_am_t;

/* The uses of a window's message tags. */
enum {
    WEIR_WINDOW_DATA,
    WEIR_WINDOW_KERNEL_DATA,
    WEIR_WINDOW_REPLY,
    WEIR_WINDOW_KERNEL_REPLY,
    WEIR_WINDOW_OWN_WORD
};

typedef struct weir_window_queue weir_window_queue_t;

struct weir_window {
    weir_comm_child_t child;
    char *base;
    weir_memory_t memory;
    weir_gpu_t *owner_gpu; /* the memory's GPU, if the CPU cannot reach the memory */
    weir_window_rkey_t *rkeys;
    weir_exposure_t *exposure;
    bool is_mappable;            /* peers have been sent a key with which they can map the memory */
    weir_net_t *net;             /* if some ranks are on other nodes */
    weir_net_region_t region;    /* registered if, in addition, `base` is host memory */
    atomic_uint calls_under_way; /* that may use the mappings */

    /* Held over a call, so that active messages and their data keep one order. Guards the fields
     * down to `table`. */
    pthread_mutex_t calls;
    weir_target_t *targets;
    weir_gpu_t *gpu; /* makes the direct accesses; the first GPU to use the window */
    weir_queue_t queue;
    weir_host_area_t page;
    weir_gpu_area_t table; /* for users' kernels, once the window is exported */

    /* Guarded by the progress lock. */
    weir_progress_cb_t cb;
    weir_window_page_t *polled_page;
    weir_window_queue_t *queues;
    weir_link_t busy_queues;
    weir_request_t *cmd_request;
    const weir_target_t *awaited_target; /* for the watchdog */
    bool is_cmd_sent, expects_ams, wants_busy_poll;
};

static inline bool weir_window_rkey_is_mappable(const weir_window_rkey_t *rkey)
{
    return rkey->has_host_key || rkey->gpu.id;
}

static inline int weir_window_tag(const weir_window_t *window, int use)
{
    return weir_am_id_tag(window->child.am_id, use);
}

/* shared.c: fills in the rkey's host key, if the memory is Weir's shared memory. */
void weir_shared_describe(const void *base, weir_window_rkey_t *rkey);

/* map.c: with the `calls` mutex ---------------------------------------------------------------- */

/* Makes `gpu` the window's GPU, unless the window has one. */
weir_status_t weir_window_adopt_gpu(weir_window_t *window, weir_gpu_t *gpu);

/* Maps the rank's memory where possible, for the CPU and for the window's GPU. */
weir_status_t weir_window_reach(weir_window_t *window, int rank, weir_target_t **reached);

/* Takes the mutex itself. */
void weir_window_unmap(weir_window_t *window);

/* direct.c: without the progress lock. `stream` is NULL for WEIR_NOW --------------------------- */

weir_status_t weir_rma_launch(weir_gpu_t *gpu, weir_queue_t *queue,
                              const weir_window_launch_t *launch, unsigned blocks);

/* An access by the CPU, to the memory at `target`. */
weir_status_t weir_window_by_cpu(weir_window_t *window, const weir_access_t *access, char *target,
                                 weir_stream_t *stream);
weir_status_t weir_window_by_kernel(weir_window_t *window, weir_window_launch_t *launch,
                                    weir_stream_t *stream);

/* Waits until `rank` has made every access that this rank's kernels have pushed for it. */
weir_status_t weir_window_settle_cmds(weir_window_t *window, int rank, weir_stream_t *stream);

/* network.c: without the progress lock --------------------------------------------------------- */

/* Registers a window in host memory with the network, and puts the key in `rkey`. */
weir_status_t weir_window_register(weir_window_t *window, weir_window_rkey_t *rkey);
void weir_window_deregister(weir_window_t *window);

/* Makes a blocking access. The buffer must be host memory, and the peer must have a network key. */
weir_status_t weir_window_by_net(weir_window_t *window, const weir_access_t *access);

/* Waits until the network's puts to `rank` have landed. */
weir_status_t weir_window_flush_net(weir_window_t *window, int rank);

/* progress.c: with the progress lock ----------------------------------------------------------- */

weir_status_t weir_window_serve(weir_window_t *window, weir_comm_t *internal, uint32_t am_id);
void weir_window_tell(weir_window_t *window, int rank, weir_window_am_t am);
void weir_window_update_busy_poll(weir_window_t *window);

/* Asks `rank` for an empty reply, which follows every kernel's command sent to it so far. */
void weir_window_ask_for_echo(weir_window_t *window, int rank, weir_request_t **request);

bool weir_window_has_passed_cmds(void *window);

/* Whether the peers' accesses have been made, and no message of the window's is under way. */
bool weir_window_is_idle(void *window);

void weir_window_stop_serving(weir_window_t *window);

#endif
