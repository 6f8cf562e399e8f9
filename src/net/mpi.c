/*
 * The transport on the MPI's two-sided calls.
 *
 * Active messages are control messages (net/mpi_control.h). An expected put is one MPI message,
 * which its target has posted a receive for. For any other access the origin sends a header, and
 * the target's progress makes the matching call. A small put travels with its header.
 */
#include "base/settings.h"
#include "bootstrap/bootstrap.h"
#include "bootstrap/thread_level.h"
#include "net/mpi_net.h"

#include <stdlib.h>

/* The origin ----------------------------------------------------------------------------------- */

static weir_status_t start_op(mpi_net_t *self, weir_net_op_t *op, bool receives, int tag)
{
    transfer_t *transfer = malloc(sizeof *transfer);
    if (!transfer)
        return weir_fail_memory("a transfer");
    *transfer = (transfer_t){.finish = weir_mpi_transfer_finish_op,
                             .receives = receives,
                             .bytes = op->bytes,
                             .op = op,
                             .rank = op->remote->rank,
                             .header.tag = tag};
    const weir_status_t status = weir_mpi_transfer_start(self, transfer, op->local, tag,
                                                         op->region ? op->region->device : NULL);
    if (status == WEIR_OK)
        op->handle = transfer;
    else
        free(transfer);
    return status;
}

static bool mpi_abandon(weir_net_t *net, weir_net_op_t *op)
{
    return weir_mpi_transfer_abandon(as_mpi(net), op->handle);
}

static header_t header_of(const weir_net_op_t *op)
{
    return (header_t){.region = op->remote->key.words[0],
                      .offset = op->offset,
                      .bytes = op->bytes,
                      .signal_region = op->signal.remote ? op->signal.remote->key.words[0] : 0,
                      .signal_offset = op->signal.offset,
                      .signal_value = op->signal.value,
                      .signal_bytes = (uint8_t)(op->signal.remote ? op->signal.bytes : 0),
                      .may_overtake = op->may_overtake};
}

/* The data's message cannot be taken back, so the header's buffer is made sure of first. */
static weir_status_t start_with_header(mpi_net_t *self, weir_net_op_t *op, bool is_get)
{
    header_t header = header_of(op);
    header.is_get = is_get;
    header.tag = tag_of(self, ++self->last_serial, is_get ? TAG_GET : TAG_PUT);
    WEIR_TRY(weir_mpi_control_reserve(self->control, sizeof header));
    WEIR_TRY(start_op(self, op, is_get, header.tag));
    const weir_status_t status =
        weir_mpi_control_send(self->control, op->remote->rank, WEIR_CONTROL_HEADER,
                              &(weir_am_t){.head = &header, .head_bytes = sizeof header});
    if (status != WEIR_OK)
        weir_mpi_transfer_drop(self, op->handle);
    return status;
}

static weir_status_t mpi_put(weir_net_t *net, weir_net_op_t *op)
{
    mpi_net_t *self = as_mpi(net);
    if (op->is_expected)
        return start_op(self, op, false, tag_of(self, op->remote->key.words[0], TAG_EXPECTED));
    const bool touches_gpu = (op->region && op->region->device) || op->remote->key.words[1];
    if (op->bytes > INLINE_BYTES || touches_gpu)
        return start_with_header(self, op, false);
    const header_t header = header_of(op);
    WEIR_TRY(
        weir_mpi_control_send(self->control, op->remote->rank, WEIR_CONTROL_HEADER,
                              &(weir_am_t){&header, op->local, sizeof header, op->bytes, false}));
    weir_net_complete(op, WEIR_OK);
    return WEIR_OK;
}

static weir_status_t mpi_get(weir_net_t *net, weir_net_op_t *op)
{
    return start_with_header(as_mpi(net), op, true);
}

/* The target serves headers in order, so an empty get is a flush. */
static weir_status_t mpi_flush(weir_net_t *net, weir_net_op_t *op)
{
    op->offset = op->bytes = 0;
    return mpi_get(net, op);
}

/* Active messages and progress ----------------------------------------------------------------- */

static weir_status_t mpi_send(weir_net_t *net, int rank, const weir_am_t *am)
{
    return weir_mpi_control_send(as_mpi(net)->control, rank, WEIR_CONTROL_AM, am);
}

/* MPI_Testsome may not look again after its round of the MPI's progress, so it comes second. */
static weir_status_t mpi_progress(weir_net_t *net, weir_net_received_t *received, bool *moved)
{
    mpi_net_t *self = as_mpi(net);
    weir_control_kind_t kind = WEIR_CONTROL_AM;
    if (self->gpu_count)
        WEIR_TRY(self->device->ops->bind_thread(self->device));
    weir_error_keep(&self->failure,
                    weir_mpi_control_progress(self->control, received, &kind, moved));
    if (kind == WEIR_CONTROL_HEADER) {
        weir_error_keep(&self->failure,
                        weir_mpi_target_receive(self, received->rank, received->data));
        received->data = NULL;
    }
    if (self->count)
        weir_error_keep(&self->failure, weir_mpi_transfer_test_all(self, moved));
    return weir_error_take(&self->failure);
}

static bool mpi_arm(weir_net_t *net)
{
    const mpi_net_t *self = as_mpi(net);
    return !weir_mpi_control_is_sending(self->control) && self->count == self->expected_count;
}

/* Opening and closing -------------------------------------------------------------------------- */

static bool mpi_drain(weir_net_t *net)
{
    mpi_net_t *self = as_mpi(net);
    if (!self->is_draining)
        weir_mpi_control_drain(self->control);
    self->is_draining = true;
    return mpi_arm(net);
}

static void mpi_close(weir_net_t *net)
{
    mpi_net_t *self = as_mpi(net);
    if (self->control)
        weir_mpi_control_close(self->control);
    while (self->count) {
        transfer_t *transfer = self->transfers[0];
        weir_mpi_transfer_cancel(self, transfer, true);
        transfer->status = WEIR_ERR_STATE;
        if (transfer->finish == weir_mpi_transfer_finish_op)
            weir_mpi_transfer_finish_op(self, transfer);
    }
    weir_mpi_target_close(self);
    weir_bootstrap_free(&self->control_comm);
    weir_bootstrap_free(&self->data);
    free(self->transfers);
    free(self->requests);
    free(self->statuses);
    free(self->finished);
    free(self->endpoints);
    free(self);
}

static weir_status_t set_up(mpi_net_t *self)
{
    const int *highest_tag = NULL;
    if (!weir_net_has_one_caller)
        WEIR_TRY(weir_thread_level_check());
    PMPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, &highest_tag, &(int){0});
    self->tags = (uint64_t)*highest_tag / TAG_KINDS;
    self->endpoints = calloc((size_t)self->size, sizeof *self->endpoints);
    if (!self->endpoints)
        return weir_fail_memory("the network");
    WEIR_TRY(weir_mpi_transfer_reserve(self));
    return weir_mpi_control_open(self->control_comm, &self->control);
}

/* On one communicator, each receive of data would search the active messages that wait. */
static weir_status_t mpi_open(MPI_Comm mpi, weir_net_t **net)
{
    mpi_net_t *self = calloc(1, sizeof *self);
    if (self) {
        self->net = (weir_net_t){.transport = &weir_transport_mpi,
                                 .takes_gpu_memory = weir_settings.cuda_aware_mpi};
        self->control_comm = self->data = MPI_COMM_NULL;
        self->size = weir_bootstrap_size(mpi);
        *net = &self->net;
    }
    const weir_status_t status =
        weir_bootstrap_agree(mpi, self ? WEIR_OK : weir_fail_memory("the network"));
    if (!self || status != WEIR_OK)
        return status;
    WEIR_TRY(weir_bootstrap_dup(mpi, &self->control_comm));
    WEIR_TRY(weir_bootstrap_dup(mpi, &self->data));
    return set_up(self);
}

const weir_transport_t weir_transport_mpi = {
    .name = "MPI",
    .open = mpi_open,
    .drain = mpi_drain,
    .close = mpi_close,
    .send = mpi_send,
    .progress = mpi_progress,
    .arm = mpi_arm,
    .register_region = weir_mpi_target_register,
    .deregister_region = weir_mpi_target_deregister,
    .put = mpi_put,
    .get = mpi_get,
    .flush = mpi_flush,
    .abandon = mpi_abandon,
    .expect = weir_mpi_target_expect,
};
