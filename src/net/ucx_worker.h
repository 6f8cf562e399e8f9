/* A UCP context with its worker: their settings, the ranks' addresses, and endpoints. */
#ifndef WEIR_NET_UCX_WORKER_H
#define WEIR_NET_UCX_WORKER_H

#include "base/polling.h"
#include "net/ucx_library.h"

#define WEIR_UCX_CONNECTING_PERIOD (30 * WEIR_SECOND)

/* Over TCP, long data go as messages of this size. UCX would assemble a longer one on the heap. */
enum { WEIR_UCX_TCP_FRAGMENT_BYTES = 256 << 10 };

typedef enum {
    WEIR_UCX_FOR_HOST,     /* has none of UCX's CUDA transports, so it never calls CUDA */
    WEIR_UCX_FOR_TCP,      /* the same, tuned for TCP */
    WEIR_UCX_FOR_GPU,      /* only RDMA, and no cache of registrations */
    WEIR_UCX_FOR_DOORBELL, /* has the lanes that kernels drive */
} weir_ucx_purpose_t;

typedef struct {
    ucp_context_h context;
    ucp_worker_h handle;
    /* Endpoints start here. For GPU memory it is a second worker: UCX would share one connection
     * between two workers' endpoints to each other, and a refused access would break both. */
    ucp_worker_h origin;
    ucp_address_t *own_address;
    size_t own_address_bytes;
    int gpu_ordinal;   /* for the doorbell; set it before opening */
    char adapter[128]; /* UCX's transport and device, such as rc_mlx5/mlx5_0:1 */

    /* Of all ranks, each behind a word that says whether it has one. */
    char *addresses;
    size_t stride;
} weir_ucx_worker_t;

/* Leaves the caller's CUDA context alone. After a failure the worker is closed. */
weir_status_t weir_ucx_worker_open(weir_ucx_worker_t *worker, weir_ucx_purpose_t purpose);

/* Does nothing to a worker that is zeroed, and leaves it so. */
void weir_ucx_worker_close(weir_ucx_worker_t *worker);

/* Returns whether anything happened. Does nothing to a worker that is zeroed. */
bool weir_ucx_worker_progress(const weir_ucx_worker_t *worker);

/* Collective, also on ranks whose worker is not open. */
weir_status_t weir_ucx_worker_swap_addresses(weir_ucx_worker_t *worker, MPI_Comm mpi);

/* An endpoint to the counterpart of `to` on a rank. Never waits for that rank. */
weir_status_t weir_ucx_connect(const weir_ucx_worker_t *from, const weir_ucx_worker_t *to, int rank,
                               ucp_err_handler_t on_error, ucp_ep_h *ep);

weir_status_t weir_ucx_connect_to(const weir_ucx_worker_t *from, const void *address, int rank,
                                  ucp_err_handler_t on_error, ucp_ep_h *ep);

/* Whether one of the endpoint's lanes is of that transport. */
bool weir_ucx_has_lane(ucp_ep_h ep, const char *transport);

/* Cancels what is under way on *ep, if there is one, and clears it. Never waits for the peer. */
void weir_ucx_disconnect(ucp_ep_h *ep);

/* Closes the worker unless it knows GPU memory. */
weir_status_t weir_ucx_worker_check_cuda(weir_ucx_worker_t *worker);

/* These two register GPU memory, and may block in CUDA. */
weir_status_t weir_ucx_worker_map(const weir_ucx_worker_t *worker, void *base, size_t bytes,
                                  ucp_mem_h *memh);
weir_status_t weir_ucx_worker_pack_key(const weir_ucx_worker_t *worker, ucp_mem_h memh, void *key,
                                       size_t capacity);

#endif
