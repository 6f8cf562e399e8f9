/*
 * The rank that makes an access is its origin, and the rank whose memory it touches is its target.
 *
 * In a node, the origin maps cudaMalloc memory and Weir's shared memory, and accesses them
 * directly. Between nodes, WEIR_NOW accesses from host to host are the network's puts and gets.
 *
 * A GPU's atomics are not atomic with a CPU's, nor across most PCIe links. So CPUs alone add to
 * host memory, and a kernel adds directly only to its own GPU's memory or over a link with atomics.
 *
 * Otherwise the origin sends an active message. An eager put carries its data and its signal. A
 * rendezvous has the target post the matching send or receive on the window's memory. With
 * GPUDirect RDMA the adapter moves that message straight from or into the window.
 *
 * With the doorbell, kernels post puts and signals to other nodes themselves. Like direct accesses,
 * those have landed when they end.
 */
#ifndef WEIR_RMA_WINDOW_H
#define WEIR_RMA_WINDOW_H

#include "comm/exposure.h"
#include "doorbell/doorbell.h"
#include "gpu/kernel/block.h"
#include "mem/alloc.h"
#include "p2p/internal.h"
#include "proxy/alert.h"
#include "rma/launch.h"

#include <weir/detail/protocol.h>

/* What every rank knows of each rank's memory. */
typedef struct {
    uint64_t bytes;
    weir_net_key_t net;
    bool has_net_key;
    bool has_failed; /* to make its part of the window */
    bool suits_doorbell;
    uint8_t unused;
    uint32_t gpu_region; /* if not 0, the id of the GPU region whose key `net` is */
} weir_window_key_t;

/* What the ranks of its node need to map it. */
typedef struct {
    bool has_host_key;
    weir_region_key_t host;
    uint64_t host_offset;
    weir_rkey_t gpu;
} weir_window_rkey_t;

/* A rank that this one accesses. Those of other nodes get one at the first access. */
typedef struct {
    weir_window_rkey_t rkey;
    char *at;         /* for the CPU, or NULL */
    uint64_t address; /* for the window's GPU, or 0 */
    bool same_gpu, has_atomics, has_tried_gpu;
    weir_host_area_t for_cpu, for_gpu;
    weir_import_t device;
    /* On another node. */
    bool has_remote, has_tried_gpu_region;
    bool uses_ams; /* set by the first active message; to keep order, later accesses follow */
    weir_net_remote_t remote;

    /* The progress lock guards the rest. */
    uint64_t issued, flushed;          /* the cost of the network's puts, in bytes */
    uint64_t turns;                    /* that the host's calls have taken */
    uint64_t credit_used, credit_back; /* so far */
    uint64_t credit_deferred;          /* what `credit_used` will be after the unsent puts */
    uint64_t flushes, flushes_done;
    uint64_t unsent;        /* eager puts that wait for a stream */
    uint32_t unsent_on;     /* that stream's id */
    uint32_t rendezvous_on; /* the id of the stream that may have yet to trigger one, or 0 */
    bool needs_flush;
} weir_target_t;

#define WEIR_SEVERAL_STREAMS UINT32_MAX

typedef struct weir_origin weir_origin_t;

typedef struct {
    _Atomic(weir_target_t *) target;
    weir_origin_t *origin; /* once it has accessed this rank by an active message */
} weir_window_peer_t;

typedef enum {
    WEIR_WINDOW_RENDEZVOUS,
    WEIR_WINDOW_EAGER_PUT,   /* the data follow */
    WEIR_WINDOW_FLUSH,       /* is answered once the eager puts before it have landed */
    WEIR_WINDOW_FLUSHED,     /* with the flush's `value`: 0, or the stamp of an awaited command */
    WEIR_WINDOW_CREDIT_BACK, /* in `value` */
} weir_window_am_type_t;

typedef struct {
    uint64_t offset, bytes, value;
    uint8_t kind;     /* of a rendezvous */
    bool has_trigger; /* an empty message follows when the origin's stream triggers the access */
    uint8_t type;
    uint8_t signal_op; /* of an eager put */
    bool is_continued; /* by the next message, in the same turn */
    uint8_t unused[3]; /* so that no byte that travels is undefined */
    uint64_t signal_offset;
    uint64_t turn; /* as in weir_put_cmd_t */
} weir_window_am_t;

/* The bytes of eager puts that a target may have to hold for one origin. */
enum { WEIR_WINDOW_CREDIT = 512 << 10, WEIR_WINDOW_COST_OF_A_PUT = 256 };

/* The uses of a window's message tags. */
enum { WEIR_WINDOW_DATA, WEIR_WINDOW_REPLY };

struct weir_window {
    weir_comm_child_t child;
    char *base;
    weir_memory_t memory;
    weir_gpu_t *owner_gpu;      /* the memory's GPU, if the CPU cannot reach the memory */
    weir_landing_ref_t landing; /* that GPU's, if Weir's waits on the window are to land puts */
    weir_window_key_t *keys;    /* from this rank's on */
    weir_window_peer_t *peers;
    weir_exposure_t *exposure;
    bool is_mappable;         /* peers have been sent a key with which they can map the memory */
    weir_net_t *net;          /* if some ranks are on other nodes */
    weir_net_region_t region; /* registered if, in addition, `base` is host memory */
    weir_gpu_region_t *gpu_region; /* or if it is GPU memory that the adapter takes */
    weir_doorbells_t doorbells;
    weir_gpu_area_t staging;     /* for those */
    atomic_uint calls_under_way; /* that may use the mappings */

    /* Held over a call, so that active messages and their data keep one order. Guards the fields
     * down to `table`. */
    pthread_mutex_t calls;
    weir_gpu_t *gpu; /* makes the direct accesses; the first GPU to use the window */
    weir_queue_t queue;
    weir_host_area_t page;          /* a weir_window_page_t, and the ranks' answers */
    uint64_t cmds_pushed;           /* the address of the FIFO's count, in the device segment */
    weir_gpu_area_t doorbell_table; /* if users' kernels ring them */
    weir_gpu_area_t table;          /* for users' kernels, once the window is exported */

    /* Guarded by the progress lock. */
    weir_progress_cb_t cb;
    weir_window_page_t *polled_page;
    weir_alert_t alert;
    weir_link_t busy_origins;
    uint64_t serial;                        /* of the latest put to land in its memory */
    uint64_t cmds_due;                      /* that streams will push, without an alert */
    const weir_window_peer_t *awaited_peer; /* for the watchdog */
    bool has_used_fifo, is_fifo_stuck, expects_ams, wants_busy_poll;
    bool may_push_adds, is_pending; /* of users' kernels, to a peer that they map */
};

static inline const weir_window_key_t *weir_window_key(const weir_window_t *window, int rank)
{
    const weir_comm_t *comm = window->child.comm;
    return &window->keys[rank - comm->rank + (rank < comm->rank ? comm->size : 0)];
}

static inline bool weir_window_rkey_is_mappable(const weir_window_rkey_t *rkey)
{
    return rkey->has_host_key || rkey->gpu.id;
}

static inline bool weir_window_has_host_key(const weir_window_t *window, int rank)
{
    const weir_target_t *target = window->peers[rank].target;
    return target && target->rkey.has_host_key;
}

/* Of a signal or an add. */
static inline uint32_t weir_signal_op(unsigned kind, size_t bytes)
{
    return kind == WEIR_ADD ? WEIR_SIGNAL_OP_ADD : (uint32_t)bytes;
}

static inline int weir_window_tag(const weir_window_t *window, int use)
{
    return weir_am_id_tag(window->child.am_id, use);
}

/* Whether the request is one of the window's, and incomplete. */
static inline bool weir_window_has_request(const weir_window_t *window,
                                           const weir_request_t *request)
{
    return !request->is_complete && (request->tag == weir_window_tag(window, WEIR_WINDOW_DATA) ||
                                     request->tag == weir_window_tag(window, WEIR_WINDOW_REPLY));
}

/* create.c: before peers access memory of `gpu`. Without the progress lock. */
weir_status_t weir_window_prepare_to_serve(weir_window_t *window, weir_gpu_t *gpu);

/* keys.c --------------------------------------------------------------------------------------- */

/* Collective, and without the progress lock. It is the agreement on `status` too. */
weir_status_t weir_window_share_keys(weir_window_t *window, weir_status_t status,
                                     const weir_window_rkey_t *rkey);

/* With the progress lock. Makes the rank's target, unless it has one. */
weir_status_t weir_window_target(weir_window_t *window, int rank, weir_target_t **target);

/* shared.c: fills in the rkey's host key, if the memory is Weir's shared memory. */
void weir_shared_describe(const void *base, size_t bytes, weir_window_rkey_t *rkey);

/* map.c: with the `calls` mutex ---------------------------------------------------------------- */

/* Makes `gpu` the window's GPU, unless the window has one. */
weir_status_t weir_window_adopt_gpu(weir_window_t *window, weir_gpu_t *gpu);

/* Maps the rank's memory where possible, for the CPU and for the window's GPU. */
weir_status_t weir_window_reach(weir_window_t *window, int rank, weir_target_t **reached);

/* Takes the mutex itself. */
void weir_window_unmap(weir_window_t *window);

/* Gives back what adopting a GPU took. */
void weir_window_leave_gpu(weir_window_t *window);

/* direct.c: without the progress lock. `stream` is NULL for WEIR_NOW --------------------------- */

extern const weir_function_t *const weir_landing_kernel;

weir_status_t weir_rma_launch(weir_gpu_t *gpu, weir_queue_t *queue,
                              const weir_window_launch_t *launch, unsigned blocks);

/* An access by the CPU, to the memory at `target`. */
weir_status_t weir_window_by_cpu(weir_window_t *window, const weir_access_t *access, char *target,
                                 weir_stream_t *stream);

/* With `is_followed`, this launch and the next only copy, so WEIR_NOW awaits just that one. */
weir_status_t weir_window_by_kernel(weir_window_t *window, weir_indirect_launch_t *indirect,
                                    weir_stream_t *stream, bool is_followed);

/* Has a host stream send an eager put, once that has credit. */
weir_status_t weir_window_send_on_stream(weir_window_t *window, const weir_put_cmd_t *put,
                                         void *data, weir_stream_t *stream);

/* Waits until `rank` has made every access that this rank's kernels have pushed for it. */
weir_status_t weir_window_settle_cmds(weir_window_t *window, int rank, weir_stream_t *stream);

/* doorbell/launch.c: without the progress lock ------------------------------------------------- */

bool weir_window_suits_doorbell(const weir_window_t *window);

/* After the keys are shared. It fails only by an abort. */
weir_status_t weir_window_open_doorbells(weir_window_t *window);

/* Fails if a peer may still write to the window. */
weir_status_t weir_window_close_doorbells(weir_window_t *window);

/* With the `calls` mutex. Makes `doorbell_table`, if there are any. */
weir_status_t weir_window_upload_doorbells(weir_window_t *window);

/* On a CUDA stream. */
weir_status_t weir_window_ring(const weir_window_t *window, weir_doorbell_launch_t *launch,
                               weir_stream_t *stream);

/* network.c: without the progress lock --------------------------------------------------------- */

/* Registers a window in host memory with the network, and puts the key in `key`. */
weir_status_t weir_window_register(weir_window_t *window, weir_window_key_t *key);
void weir_window_deregister(weir_window_t *window);

/* The same for a window in GPU memory, if the adapter takes that. */
void weir_window_register_gpu(weir_window_t *window, weir_window_key_t *key);

/* With the `calls` mutex, before a rendezvous. Attaches the rank's GPU region at the first put that
 * can use it, so that this one need not wait for an offer. */
void weir_window_attach_gpu(weir_window_t *window, const weir_access_t *access);

/* Makes a blocking access. The buffer must be host memory, and the peer must have a network key.
 * `signal` follows a put, or is NULL. */
weir_status_t weir_window_by_net(weir_window_t *window, const weir_access_t *access,
                                 const weir_access_t *signal);

/* Waits until the network's puts to `rank` have landed. */
weir_status_t weir_window_flush_net(weir_window_t *window, int rank);

/* eager.c: with the progress lock, for a rank that has a target -------------------------------- */

/* Returns false if there is no credit. */
bool weir_window_send_put(weir_window_t *window, const weir_put_cmd_t *put, const char *data);

void weir_window_take_credit(weir_window_t *window, int rank, uint64_t credit);

/* The next three need the `calls` mutex too, until the access is enqueued. The first says whether
 * no earlier access to the rank waits for a stream other than `stream`, which may be NULL. */
bool weir_window_may_be_eager(weir_window_t *window, int rank, const weir_stream_t *stream);
void weir_window_note_rendezvous(weir_window_t *window, int rank, const weir_stream_t *stream);

/* For an eager put that the stream will push or send. */
weir_push_t weir_window_defer_put(weir_window_t *window, int rank, uint64_t bytes,
                                  const weir_stream_t *stream);

/* Sends the FIFO's commands, as far as there is credit. Returns whether it sent any. */
bool weir_window_pass_cmds(weir_window_t *window);
bool weir_window_has_passed_cmds(void *window);

/* A flush ends once the eager puts that have been sent to the rank have landed. With a turn it
 * awaits the rendezvous too, and no put may be unsent. */
uint64_t weir_window_begin_flush(weir_window_t *window, int rank, bool takes_turn);
void weir_window_await_flush(weir_window_t *window, int rank, uint64_t flush);

/* serve.c: with the progress lock -------------------------------------------------------------- */

weir_status_t weir_window_take_access(weir_window_t *window, int source,
                                      const weir_window_am_t *am);

/* Returns whether an access has ended. */
bool weir_window_serve(weir_window_t *window);

/* progress.c: with the progress lock ----------------------------------------------------------- */

void weir_window_begin_serving(weir_window_t *window, weir_comm_t *internal, uint32_t am_id);
void weir_window_update_polling(weir_window_t *window);

/* Before a kernel may raise it. */
void weir_window_add_alert(weir_window_t *window);

/* `data` has the message's bytes, or is NULL. */
void weir_window_send(weir_window_t *window, int rank, const weir_window_am_t *am,
                      const void *data);

/* Asks for a rendezvous, in the next turn. */
void weir_window_tell(weir_window_t *window, int rank, weir_window_am_t am);

/* For the watchdog: call the first on each poll of a wait for the rank. */
void weir_window_note_wait(weir_window_t *window, int rank);
void weir_window_end_wait(weir_window_t *window);

/* Whether the peers' accesses have been made, and no message of the window's is under way. */
bool weir_window_is_idle(void *window);

void weir_window_stop_serving(weir_window_t *window);

#endif
