/*
 * A rank touches a peer's part of a window directly where it can map it: cudaMalloc memory and
 * Weir's shared memory, in a node. Otherwise it sends a note, and the peer's progress thread posts
 * the matching message on the window's memory.
 */
#ifndef WEIR_RMA_WINDOW_H
#define WEIR_RMA_WINDOW_H

#include "mem/alloc.h"
#include "p2p/internal.h"
#include "rma/launch.h"

#include <weir/detail/layout.h>

/* What each rank tells the others. */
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
    bool uses_ams; /* from its first access by an active message on, all go that way, in order */
    weir_net_remote_t remote;
    uint64_t issued, flushed; /* bytes of puts; guarded by the progress lock */
} weir_target_t;

/* An access that the target is to make. */
typedef struct {
    uint64_t offset, bytes, value;
    uint8_t kind;
    bool from_kernel;
    bool has_trigger;  /* an empty message, which says that the origin's stream has come to it */
    uint8_t unused[5]; /* so that no byte that travels is undefined */
} weir_window_am_t;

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
    weir_gpu_t *owner_gpu; /* whose memory it is, if the CPU cannot reach it */
    weir_window_rkey_t *rkeys;
    weir_net_t *net;          /* if it has ranks on other nodes, */
    weir_net_region_t region; /* and lies in host memory */

    /* Held over a call, so that notes and their messages keep one order. It guards the next few. */
    pthread_mutex_t calls;
    weir_target_t *targets;
    weir_gpu_t *gpu; /* whose kernels make direct accesses: the first that wanted to */
    weir_queue_t queue;
    weir_host_area_t page;
    weir_gpu_area_t table; /* once users' kernels may use the window */

    /* Guarded by the engine's lock. */
    weir_progress_cb_t cb;
    weir_window_page_t *polled_page;
    weir_window_queue_t *queues;
    weir_link_t busy_queues;
    weir_request_t *cmd_request;
    const weir_target_t *awaited_target; /* for the watchdog */
    bool is_cmd_sent, expects_ams, wants_busy_poll, has_used_cuda_stream;
};

static inline int weir_window_tag(const weir_window_t *window, int use)
{
    return weir_am_id_tag(window->child.am_id, use);
}

/* shared.c: fills in the card's host key, if the memory is Weir's shared memory. */
void weir_shared_describe(const void *base, weir_window_rkey_t *rkey);

/* reach.c: these want the `calls` mutex ------------------------------------------------------ */

/* Makes `gpu` the window's, unless it has one. */
weir_status_t weir_window_adopt_gpu(weir_window_t *window, weir_gpu_t *gpu);

/* Maps what it can of the rank's memory, for the CPU and for the window's GPU. */
weir_status_t weir_window_reach(weir_window_t *window, int rank, weir_target_t **reached);

void weir_window_unmap(weir_window_t *window);

/* direct.c: without the engine's lock. `stream` is NULL for WEIR_NOW ------------------------- */

weir_status_t weir_rma_launch(const weir_gpu_t *gpu, weir_queue_t *queue,
                              const weir_window_launch_t *launch, unsigned blocks);

/* An access by the CPU, to the memory at `target`. */
weir_status_t weir_window_by_cpu(weir_window_t *window, const weir_access_t *access, char *target,
                                 weir_stream_t *stream);
weir_status_t weir_window_by_kernel(weir_window_t *window, weir_window_launch_t *launch,
                                    weir_stream_t *stream);

/* Waits until the rank has made all that this one's kernels have posted for it. */
weir_status_t weir_window_settle_cmds(weir_window_t *window, int rank, weir_stream_t *stream);

/* network.c: without the progress lock ------------------------------------------------------- */

/* Opens a window in host memory to the ranks of other nodes. Puts its key in `rkey`. */
weir_status_t weir_window_register(weir_window_t *window, weir_window_rkey_t *rkey);
void weir_window_deregister(weir_window_t *window);

/* Makes an access at once. Its buffer is host memory, and its peer has a network key. */
weir_status_t weir_window_by_net(weir_window_t *window, const weir_access_t *access);

/* Waits until those to the rank have landed. */
weir_status_t weir_window_flush_net(weir_window_t *window, int rank);

/* server.c: these want the engine's lock ----------------------------------------------------- */

weir_status_t weir_window_serve(weir_window_t *window, weir_comm_t *internal, uint32_t am_id);
void weir_window_tell(weir_window_t *window, int rank, weir_window_am_t am);
void weir_window_update_busy_poll(weir_window_t *window);
/* Asks the rank for an empty reply, which follows all that has been passed on to it. */
void weir_window_ask_for_echo(weir_window_t *window, int rank, weir_request_t **request);
bool weir_window_has_passed_cmds(void *window);
bool weir_window_has_served_all(void *window);
void weir_window_stop_serving(weir_window_t *window);

#endif
