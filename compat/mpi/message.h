/* A send or a receive that Weir matches. */
#ifndef WEIR_MPI_MESSAGE_H
#define WEIR_MPI_MESSAGE_H

#include "comm.h"
#include "data/view.h"

#define EAGER_BYTES (8 * WEIR_KIB) /* in a node, a longer send waits for its receive */

typedef enum {
    MODE_RECEIVE,
    MODE_STANDARD,
    MODE_SYNCHRONOUS,
    MODE_BUFFERED,
    MODE_COPIED, /* standard, but its buffer is about to be overwritten */
} message_mode_t;

/* What the program passed. */
typedef struct {
    message_mode_t mode;
    const void *buffer;
    MPI_Count count;
    MPI_Datatype type;
    int peer, tag;
    weir_incoming_t *incoming; /* from a matched probe */
} transfer_t;

typedef struct {
    const char *call;
    comm_t *comm;
    message_mode_t mode;
    int peer, tag;
    bool is_internal; /* a part of a collective */
    weir_incoming_t *incoming;
    view_t view;
    pack_buf_t pack_buf;
    weir_request_t *pending;
    weir_receipt_t receipt;
    int error;
} message_t;

int message_check_address(const comm_t *comm, int peer, int tag, bool allows_wildcards);

/* Sets all fields but the view. */
static inline void message_address(const char *call, comm_t *comm, message_mode_t mode, int peer,
                                   message_t *message)
{
    message->call = call;
    message->comm = comm;
    message->mode = mode;
    message->peer = peer;
    message->tag = 0;
    message->is_internal = false;
    message->incoming = NULL;
    message->pack_buf = (pack_buf_t){0};
    message->pending = NULL;
}

/* Closing is safe after a failure. */
int message_open(const char *call, comm_t *comm, const transfer_t *transfer, message_t *message);

static inline void message_close(message_t *message)
{
    if (message->pack_buf.at)
        pack_buf_release(&message->pack_buf);
    view_close(&message->view);
}

/* Each start that succeeds is followed by a finish, which waits. */
int message_start(message_t *message, bool blocks);
int message_finish(message_t *message);

static inline bool message_is_complete(const message_t *message)
{
    return !message->pending || weir_ext_is_complete(message->pending);
}

void message_count(const message_t *message, uint64_t nanoseconds);

extern const weir_receipt_t empty_receipt;

/* Leaves MPI_ERROR as it is. */
static inline void status_set(MPI_Status *status, const weir_receipt_t *receipt)
{
    if (status == MPI_STATUS_IGNORE)
        return;
    status->MPI_SOURCE = receipt->source;
    status->MPI_TAG = receipt->tag;
    /* These fields are part of each MPI's ABI, and its calls to set them are slow. */
#ifdef OPEN_MPI
    status->_ucount = receipt->length;
    status->_cancelled = receipt->is_cancelled;
#elif defined(MPICH_VERSION)
    status->count_lo = (int)receipt->length;
    status->count_hi_and_cancelled = (int)(receipt->length >> 32 << 1) | receipt->is_cancelled;
#else
    PMPI_Status_set_elements_x(status, MPI_BYTE, (MPI_Count)receipt->length);
    PMPI_Status_set_cancelled(status, receipt->is_cancelled);
#endif
}

#endif
