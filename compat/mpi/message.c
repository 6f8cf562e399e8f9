#include "message.h"

#include "buffered.h"

/* Packing straight to the host saves each rank a second kernel, and costs a copy by the CPU. */
#define MOST_PACKED_TO_HOST (32 * WEIR_KIB)

const weir_receipt_t empty_receipt = {.source = MPI_ANY_SOURCE, .tag = MPI_ANY_TAG};

int message_check_address(const comm_t *comm, int peer, int tag, bool allows_wildcards)
{
    if ((peer < 0 || peer >= comm->peers) && peer != MPI_PROC_NULL &&
        !(allows_wildcards && peer == MPI_ANY_SOURCE))
        return fail(MPI_ERR_RANK, "the rank is %d, but the communicator has ranks 0 to %d", peer,
                    comm->peers - 1);
    if ((tag < 0 || tag > layer.tag_limit) && !(allows_wildcards && tag == MPI_ANY_TAG))
        return fail(MPI_ERR_TAG, "the tag is %d, but tags are 0 to %d", tag, layer.tag_limit);
    return MPI_SUCCESS;
}

int message_open(const char *call, comm_t *comm, const transfer_t *transfer, message_t *message)
{
    message_address(call, comm, transfer->mode, transfer->peer, message);
    message->tag = transfer->tag;
    message->incoming = transfer->incoming;
    bool is_void = transfer->peer == MPI_PROC_NULL && transfer->count > 0;
    TRY(view_open(call, transfer->buffer, is_void ? 0 : transfer->count, transfer->type,
                  &message->view));
    return message_check_address(comm, transfer->peer, transfer->tag,
                                 transfer->mode == MODE_RECEIVE);
}

static int use_pack_buf(message_t *message, bool stays_on_gpu, weir_message_t *post)
{
    const view_t *view = &message->view;
    if (message->pack_buf.scratch && weir_ext_scratch_is_lost(message->pack_buf.scratch))
        pack_buf_release(&message->pack_buf);
    if (!message->pack_buf.at)
        TRY(pack_buf_take(view, stays_on_gpu, &message->pack_buf));
    post->buffer = message->pack_buf.at;
    post->memory = message->pack_buf.scratch ? message->pack_buf.scratch->memory
                                             : (weir_memory_t){.kind = WEIR_MEMORY_PAGEABLE};
    return post->sends ? view_pack(view, &message->pack_buf) : MPI_SUCCESS;
}

int message_start(message_t *message, bool blocks)
{
    const view_t *view = &message->view;
    message->error = MPI_SUCCESS;
    message->receipt = (weir_receipt_t){.source = MPI_PROC_NULL, .tag = MPI_ANY_TAG};
    if (message->peer == MPI_PROC_NULL)
        return MPI_SUCCESS;
    if (message->mode == MODE_BUFFERED)
        return buffered_send(message);
    weir_message_t post = {.comm = message->comm->weir,
                           .buffer = view_lowest_byte(view),
                           .bytes = view->bytes,
                           .memory = view->memory,
                           .peer = message->peer,
                           .tag = message->tag,
                           .sends = message->mode != MODE_RECEIVE,
                           .is_synchronous = message->mode == MODE_SYNCHRONOUS,
                           .is_internal = message->is_internal,
                           .incoming = message->incoming};
    if (!view_is_run(view) || message->mode == MODE_COPIED || message->pack_buf.at)
        TRY(use_pack_buf(message, view->bytes > MOST_PACKED_TO_HOST, &post));
    weir_request_t **pending = blocks ? NULL : &message->pending;
    weir_status_t status = weir_ext_post(&post, pending, &message->receipt);
    if (status == WEIR_ERR_LIMIT && view_is_on_gpu(view)) { /* host memory has no such limit */
        pack_buf_release(&message->pack_buf);
        TRY(use_pack_buf(message, false, &post));
        status = weir_ext_post(&post, pending, &message->receipt);
    }
    message->error = error_class_of(status);
    return status == WEIR_ERR_TRUNCATED ? MPI_SUCCESS : message->error;
}

int message_finish(message_t *message)
{
    if (message->pending)
        message->error = error_class_of(weir_ext_finish(message->pending, &message->receipt));
    message->pending = NULL;
    if (message->mode == MODE_RECEIVE && message->pack_buf.at)
        TRY(view_unpack(&message->view, &message->pack_buf, message->receipt.length));
    return message->error;
}

void message_count(const message_t *message, uint64_t nanoseconds)
{
    const weir_receipt_t *receipt = &message->receipt;
    if (message->mode == MODE_BUFFERED && message->peer != MPI_PROC_NULL)
        return; /* its copy counts */
    weir_profile_count(&(weir_sample_t){message->call, receipt->path, message->view.memory.kind,
                                        receipt->length, nanoseconds});
    if (message->mode != MODE_RECEIVE && receipt->path)
        comm_count_traffic(message->comm, message->peer, receipt->length);
}
