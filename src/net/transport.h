/*
 * The table that a transport fills. Each entry is the function of that name in net/net.h. All but
 * `open` and `close` are called with the network's lock held. The proxy needs that lock, so an
 * entry drops it around any call that may block in CUDA, as registering GPU memory may.
 */
#ifndef WEIR_NET_TRANSPORT_H
#define WEIR_NET_TRANSPORT_H

#include "base/lock.h"
#include "net/doorbell.h"
#include "net/net.h"

typedef struct {
    const char *name;
    weir_status_t (*open)(MPI_Comm mpi, weir_net_t **net); /* on failure, *net is closed if set */
    bool (*drain)(weir_net_t *net);
    void (*close)(weir_net_t *net);

    weir_status_t (*send)(weir_net_t *net, int rank, const weir_am_t *am);
    weir_status_t (*progress)(weir_net_t *net, weir_net_received_t *received, bool *moved);
    bool (*arm)(weir_net_t *net);

    weir_status_t (*register_region)(weir_net_t *net, weir_net_region_t *region);
    bool (*deregister_region)(weir_net_t *net, weir_net_region_t *region, bool gives_up);

    weir_status_t (*put)(weir_net_t *net, weir_net_op_t *op);
    weir_status_t (*get)(weir_net_t *net, weir_net_op_t *op);
    weir_status_t (*flush)(weir_net_t *net, weir_net_op_t *op);
    bool (*abandon)(weir_net_t *net, weir_net_op_t *op);

    /* These may be NULL. */
    weir_status_t (*attach)(weir_net_t *net, weir_net_remote_t *remote);
    void (*detach)(weir_net_t *net, weir_net_remote_t *remote);
    weir_status_t (*expect)(weir_net_t *net, const weir_net_expected_t *put);
    weir_status_t (*check_peer)(weir_net_t *net, int rank);
    weir_status_t (*find_doorbell)(const weir_net_doorbell_ops_t **ops); /* without the lock */
} weir_transport_t;

/* The start of each transport's own state, which it zeroes. */
struct weir_net {
    weir_lock_t lock;
    const weir_transport_t *transport;
    const char *name, *adapter;   /* either may be NULL */
    bool takes_gpu_memory;        /* as a CUDA-aware MPI does, with CUDA calls of its own */
    bool has_gpudirect;           /* WEIR_GPUDIRECT=1, and it keeps rules 7 to 9 of net/net.h */
    const char *lacks_gpudirect;  /* if not, it may give the cause and the cure here */
    weir_device_t *mpis_device;   /* of the latest GPU region of such an MPI */
    weir_link_t regions, remotes; /* so that closing can end them */
};

extern const weir_transport_t weir_transport_mpi, weir_transport_ucx;

/* NULL, unless tests put a transport here in place of WEIR_NET's. */
extern const weir_transport_t *weir_transport;

static inline void weir_net_complete(weir_net_op_t *op, weir_status_t status)
{
    op->handle = NULL;
    op->status = status;
    atomic_store_explicit(&op->is_complete, true, memory_order_release);
}

#endif
