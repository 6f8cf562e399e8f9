/*
 * The network between nodes, as the layers above see it. A transport implements it by filling the
 * table of net/transport.h.
 *
 * 1. Active messages to one peer arrive in order. They are not ordered with puts and gets.
 * 2. One rank's puts, gets and flushes on one remote region take effect in the order of their
 *    calls, but for `may_overtake`. Nothing is promised between regions.
 * 3. A put's signal becomes visible after its data, also to a kernel that is already running.
 * 4. An operation completes exactly once, also if it fails: in its call, or in weir_net_progress.
 *    A complete put has read its source, but may not have landed.
 * 5. A region's owner deregisters it only after its peers are done with it, or have failed.
 * 6. A peer that has stopped delays only what goes to it or comes from it.
 *
 * With GPUDirect RDMA (weir_net_check_gpudirect), either end of a put or a get may be GPU memory.
 *
 * 7. An access that has no true RDMA path fails. It is never emulated with CUDA copies.
 * 8. A rank may attach and access its own regions, and that goes through the adapter too.
 * 9. Signals lie in host memory. Where the GPU does not order an adapter's writes, rule 3 holds for
 *    its kernels only after the target has completed a get from that GPU's memory.
 *
 * Each network has a lock of its own, so any thread may call it, with or without the progress
 * lock. Only opening, closing, and registering, deregistering, attaching or detaching GPU memory
 * may block or call CUDA. There are two exceptions: `must_arrive` below, and regions in GPU memory
 * over a CUDA-aware MPI, which calls CUDA itself.
 */
#ifndef WEIR_NET_NET_H
#define WEIR_NET_NET_H

#include "base/list.h"
#include "device/device.h"

#include <string.h>

/* Of an active message: over any link, and over the network. */
enum { WEIR_AM_MAX_BYTES = 8192 + 256, WEIR_NET_AM_MAX_BYTES = 65536 + 256 };
#define WEIR_NET_MAX_BYTES ((size_t)1 << 30) /* of one put or get */

typedef struct weir_net weir_net_t;

/* Collective. Ranks are those of `mpi`. Peers are connected on first use. */
weir_status_t weir_net_open(MPI_Comm mpi, weir_net_t **net);

/* Set around weir_net_open if only the program's calls of the MPI will use that network. Then the
 * MPI transport needs no MPI_THREAD_MULTIPLE. */
extern bool weir_net_has_one_caller;

/* Set while Weir's threads must not have the MPI make progress. */
extern atomic_bool weir_net_has_ban;

/* Whether this thread is inside a function of some network, and so holds its lock. */
bool weir_net_is_in_call(void);

/* Call until true, with progress in between: then all that this rank has sent has arrived. Once
 * that holds on all ranks, they may close. */
bool weir_net_drain(weir_net_t *net);
void weir_net_close(weir_net_t *net);

/* Such as "MPI" or "UCX 1.22.0". */
const char *weir_net_name(const weir_net_t *net);

/* This rank's, such as "rc_mlx5/mlx5_0:1" or "tcp/eth0". NULL if the transport cannot tell. */
const char *weir_net_adapter(const weir_net_t *net);

/* Fails if the connection to a rank is known to have broken. Active messages to it are dropped. */
weir_status_t weir_net_check_peer(weir_net_t *net, int rank);

/* Whether a CUDA-aware MPI takes regions in GPU memory. */
bool weir_net_takes_gpu_memory(const weir_net_t *net);

/* Fails with the reason unless the transport offers GPUDirect RDMA. Only a trial shows whether that
 * works for a GPU. */
weir_status_t weir_net_check_gpudirect(const weir_net_t *net);

/* Active messages ------------------------------------------------------------------------------ */

/* Head and body travel as one message, of at most WEIR_NET_AM_MAX_BYTES. */
typedef struct {
    const void *head, *body;
    size_t head_bytes, body_bytes;
    bool must_arrive; /* if memory has run out, the send may wait for an earlier one's buffer */
} weir_am_t;

static inline void weir_am_copy(char *to, const weir_am_t *am)
{
    memcpy(to, am->head, am->head_bytes);
    if (am->body_bytes)
        memcpy(to + am->head_bytes, am->body, am->body_bytes);
}

/* Copies the message. */
weir_status_t weir_net_send(weir_net_t *net, int rank, const weir_am_t *am);

typedef struct {
    int rank;
    const void *data; /* aligned to 8 bytes; NULL if nothing has arrived */
    size_t bytes;
} weir_net_received_t;

/* Advances all operations, and sets *moved if anything happened. The active message that it gives
 * is valid until the next call, so only one thread may poll at a time. */
weir_status_t weir_net_progress(weir_net_t *net, weir_net_received_t *received, bool *moved);

/* Before a long sleep. Returns false if something that was sent still needs progress here. */
bool weir_net_arm(weir_net_t *net);

/* Memory --------------------------------------------------------------------------------------- */

/* A region's rkey: what a peer needs to access it. It may be copied and sent as it is. */
typedef struct {
    uint64_t words[8];
} weir_net_key_t;

typedef struct {
    char *base;
    size_t bytes;
    weir_device_t *device; /* NULL for host memory */
    /* Set by registering. */
    weir_net_key_t key;
    void *handle; /* NULL again after deregistering, or closing the network */
    bool is_held; /* set by giving up, if the transport may still touch the memory */
    weir_link_t link;
} weir_net_region_t;

weir_status_t weir_net_register(weir_net_t *net, weir_net_region_t *region);

/* Drops accesses that have not begun. Returns false while one is under way; then call again. With
 * `gives_up`, for a peer that does not answer, it always returns true, and may set `is_held`.
 * Does nothing to a region without a handle. */
bool weir_net_deregister(weir_net_t *net, weir_net_region_t *region, bool gives_up);

/* A peer's region. */
typedef struct {
    int rank;
    weir_net_key_t key;
    void *handle; /* set by attaching, if the transport needs one */
    weir_link_t link;
} weir_net_remote_t;

weir_status_t weir_net_attach(weir_net_t *net, weir_net_remote_t *remote);
void weir_net_detach(weir_net_t *net, weir_net_remote_t *remote);

/* Puts and gets -------------------------------------------------------------------------------- */

/* The caller keeps the struct, and what it points to, until it is complete or abandoned. */
typedef struct {
    char *local;
    const weir_net_region_t *region; /* around `local`; may be NULL for host memory */
    const weir_net_remote_t *remote;
    uint64_t offset; /* in `remote` */
    size_t bytes;
    struct {
        const weir_net_remote_t *remote; /* NULL for no signal */
        uint64_t offset, value;
        size_t bytes; /* 4 or 8 */
    } signal;
    bool is_expected;  /* the target has called weir_net_expect */
    bool may_overtake; /* a put whose data, but not its signal, may land before earlier ones' */

    atomic_bool is_complete;
    weir_status_t status;
    void *handle; /* the transport's */
} weir_net_op_t;

/* If a put, get or flush returns an error, it has not begun, and will not complete. */
weir_status_t weir_net_put(weir_net_t *net, weir_net_op_t *op);
weir_status_t weir_net_get(weir_net_t *net, weir_net_op_t *op);

/* Completes once the earlier puts to op->remote have landed. */
weir_status_t weir_net_flush(weir_net_t *net, weir_net_op_t *op);

/* For a peer that does not answer: forgets the operation. Returns false if the transport may still
 * touch its local memory. */
bool weir_net_abandon(weir_net_t *net, weir_net_op_t *op);

/* A put that its target knows in advance. */
typedef struct {
    int rank;
    const weir_net_region_t *region;
    uint64_t offset;
    size_t bytes;
    uint64_t *signal, value;
} weir_net_expected_t;

/* Describes the next put to a region, so that a two-sided transport can post a receive for it. Such
 * a region has one origin, and gets no other operations. Each costs every poll some time, so it is
 * only for a put that is due. */
weir_status_t weir_net_expect(weir_net_t *net, const weir_net_expected_t *put);

#endif
