/*
 * Puts that a kernel posts itself, by ringing the adapter's doorbell. A transport that offers them
 * fills the table here, which only sets them up. The kernels' side is <weir/detail/ucx_device.cuh>.
 *
 * 1. One GPU's posts to one peer's memory take effect in order, also for a kernel that is running.
 * 2. A post that is complete has landed, and so have those before it.
 * 3. A post to memory that has been closed may break its connection, and with that the later posts
 *    of the same owner to the same peer, but no others.
 *
 * All these functions may block and call CUDA. Call them without any lock.
 */
#ifndef WEIR_NET_DOORBELL_H
#define WEIR_NET_DOORBELL_H

#include "net/net.h"

#include <weir/detail/layout.h>

/* What a peer needs to reach this rank and its exposed memory. It may be sent as it is. */
typedef struct {
    uint64_t words[384];
} weir_net_doorbell_key_t;

typedef struct {
    int rank;
    const weir_net_doorbell_key_t *key;
} weir_net_doorbell_target_t;

/* Memory of one GPU that its kernels put from, and the peers' memory that they put to. */
typedef struct {
    weir_device_t *device;
    const void *owner;
    struct {
        uint64_t address, bytes;
    } memory[WEIR_SOURCES]; /* the staging memory may be empty */

    /* Set by the transport. */
    uint64_t sources, targets; /* as in weir_doorbell_t */
    const char *lane;          /* such as "rc_gda" */
    bool is_mapped;            /* by some peer, so that closing does not stop its puts */
    void *handle;
} weir_net_doorbell_t;

typedef struct weir_net_doorbell_ops {
    int version; /* kernels need this WEIR_POST_VERSION */
    /* Registers the memory. From then until `seal`, peers can connect to it. */
    weir_status_t (*open)(weir_net_t *net, weir_net_doorbell_t *doorbell,
                          weir_net_doorbell_key_t *key);
    /* To all the targets or to none. Kernels name a target by its index. */
    weir_status_t (*connect)(weir_net_doorbell_t *doorbell, size_t count,
                             const weir_net_doorbell_target_t *targets);
    /* These two are for any doorbell with a handle, which opening may leave if it fails. */
    void (*seal)(weir_net_doorbell_t *doorbell);
    void (*close)(weir_net_doorbell_t *doorbell, bool is_after_abort);
} weir_net_doorbell_ops_t;

/* Fails with the cause and the cure unless the transport offers it. */
weir_status_t weir_net_find_doorbell(const weir_net_t *net, const weir_net_doorbell_ops_t **ops);

#endif
