/* What the files of the MPI transport share. */
#ifndef WEIR_NET_MPI_NET_H
#define WEIR_NET_MPI_NET_H

#include "base/list.h"
#include "net/mpi_control.h"
#include "net/transport.h"

/* Tags of the `data` communicator are a serial number and one of these. */
enum { TAG_EXPECTED, TAG_PUT, TAG_GET, TAG_KINDS };

/* Up to INLINE_BYTES, two copies cost less than a second message, or than the MPI's round trip. */
enum { INLINE_BYTES = 64 << 10, MOST_ACCESSES_AT_ONCE = 16, REGION_BUCKETS = 1024 };

typedef struct {
    weir_link_t link;
    uint64_t id;
    char *base;
    size_t bytes;
    weir_device_t *device;
    bool is_revoked;
    weir_link_t transfers; /* that the target has under way on it, oldest first */
} region_t;

typedef struct {
    uint64_t region, offset, bytes;
    uint64_t signal_region, signal_offset, signal_value;
    int32_t tag; /* of the data, unless they follow the header */
    uint8_t signal_bytes;
    bool is_get, may_overtake;
    uint8_t unused; /* so that no byte that travels is undefined */
} header_t;

_Static_assert(sizeof(header_t) + INLINE_BYTES <= WEIR_NET_AM_MAX_BYTES,
               "a small put is one message");

typedef struct mpi_net mpi_net_t;

/* One message on `data`, at either end. */
typedef struct transfer {
    void (*finish)(mpi_net_t *self, struct transfer *transfer);
    struct transfer *next; /* among those that one poll has found finished */
    weir_status_t status;
    size_t index; /* among the active ones */
    bool is_active, has_begun, receives, is_on_gpu;
    size_t bytes;
    weir_net_op_t *op;     /* at the origin */
    weir_link_t link;      /* at the target: in its region */
    weir_link_t peer_link; /* and behind the origin's earlier headers */
    region_t *region;
    int rank;
    uint64_t *signal; /* of an expected put */
    header_t header;
    char *sink; /* for a put to a region that is gone */
    char data[];
} transfer_t;

typedef struct {
    weir_link_t headers; /* they end in order */
} endpoint_t;

struct mpi_net {
    weir_net_t net;
    MPI_Comm control_comm, data;
    weir_mpi_control_t *control;
    int size;
    uint64_t tags, last_serial; /* `tags` is how many there are of each kind */
    endpoint_t *endpoints;
    bool is_draining;
    weir_error_t failure;

    /* The active transfers, in the form that MPI_Testsome wants. */
    size_t count, capacity, expected_count, gpu_count;
    transfer_t **transfers;
    MPI_Request *requests;
    MPI_Status *statuses;
    int *finished;
    weir_device_t *device; /* that a CUDA-aware MPI needs to be current */

    weir_link_t regions[REGION_BUCKETS];
};

static inline mpi_net_t *as_mpi(weir_net_t *net)
{
    return weir_container_of(net, mpi_net_t, net);
}

static inline int tag_of(const mpi_net_t *self, uint64_t serial, int kind)
{
    return (int)(serial % self->tags) * TAG_KINDS + kind;
}

/* mpi_transfer.c ------------------------------------------------------------------------------- */

weir_status_t weir_mpi_transfer_reserve(mpi_net_t *self);
weir_status_t weir_mpi_transfer_start(mpi_net_t *self, transfer_t *transfer, void *data, int tag,
                                      weir_device_t *device);

/* Returns whether the MPI has let go of the memory. With `gives_up`, it is deactivated anyway. */
bool weir_mpi_transfer_cancel(mpi_net_t *self, transfer_t *transfer, bool gives_up);

void weir_mpi_transfer_finish_op(mpi_net_t *self, transfer_t *transfer);

/* Returns whether the MPI has let go of the memory. */
bool weir_mpi_transfer_drop(mpi_net_t *self, transfer_t *transfer);

bool weir_mpi_transfer_abandon(mpi_net_t *self, transfer_t *transfer);
weir_status_t weir_mpi_transfer_test_all(mpi_net_t *self, bool *moved);

/* mpi_target.c --------------------------------------------------------------------------------- */

weir_status_t weir_mpi_target_register(weir_net_t *net, weir_net_region_t *given);
bool weir_mpi_target_deregister(weir_net_t *net, weir_net_region_t *given, bool gives_up);
weir_status_t weir_mpi_target_expect(weir_net_t *net, const weir_net_expected_t *put);
weir_status_t weir_mpi_target_receive(mpi_net_t *self, int rank, const header_t *header);
void weir_mpi_target_close(mpi_net_t *self);

#endif
