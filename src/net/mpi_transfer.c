/* The MPI transport's messages on `data`, at either end. */
#include "base/grow.h"
#include "base/sizes.h"
#include "bootstrap/bootstrap.h"
#include "net/mpi_net.h"
#include "net/mpi_requests.h"

#include <stdlib.h>

weir_status_t weir_mpi_transfer_reserve(mpi_net_t *self)
{
    const size_t capacity = weir_max(2 * self->capacity, 64);
    if (self->count < self->capacity)
        return WEIR_OK;
    if (!weir_grow(&self->transfers, capacity, sizeof(transfer_t *)) ||
        !weir_grow(&self->requests, capacity, sizeof(MPI_Request)) ||
        !weir_grow(&self->statuses, capacity, sizeof *self->statuses) ||
        !weir_grow(&self->finished, capacity, sizeof *self->finished))
        return weir_fail_memory("a transfer");
    self->capacity = capacity;
    return WEIR_OK;
}

weir_status_t weir_mpi_transfer_start(mpi_net_t *self, transfer_t *transfer, void *data, int tag,
                                      weir_device_t *device)
{
    WEIR_TRY(weir_mpi_transfer_reserve(self));
    if (device)
        WEIR_TRY(device->ops->bind_thread(device));
    MPI_Request *request = &self->requests[self->count];
    const int bytes = (int)transfer->bytes;
    const int rank = transfer->rank;
    WEIR_TRY(transfer->receives
                 ? weir_check_mpi("MPI_Irecv",
                                  PMPI_Irecv(data, bytes, MPI_BYTE, rank, tag, self->data, request))
                 : weir_check_mpi("MPI_Isend", PMPI_Isend(data, bytes, MPI_BYTE, rank, tag,
                                                          self->data, request)));
    transfer->is_active = transfer->has_begun = true;
    transfer->is_on_gpu = device;
    transfer->index = self->count++;
    self->transfers[transfer->index] = transfer;
    self->expected_count += transfer->signal != NULL;
    self->gpu_count += transfer->is_on_gpu;
    self->device = device ? device : self->device;
    return WEIR_OK;
}

static void deactivate(mpi_net_t *self, transfer_t *transfer)
{
    const size_t index = transfer->index;
    self->count--;
    self->requests[index] = self->requests[self->count];
    self->transfers[index] = self->transfers[self->count];
    self->transfers[index]->index = index;
    self->expected_count -= transfer->signal != NULL;
    self->gpu_count -= transfer->is_on_gpu;
    transfer->is_active = false;
}

bool weir_mpi_transfer_cancel(mpi_net_t *self, transfer_t *transfer, bool gives_up)
{
    MPI_Request *request = &self->requests[transfer->index];
    int done = 0;
    if (transfer->receives && (gives_up || transfer->signal))
        PMPI_Cancel(request);
    weir_mpi_test(request, &done, MPI_STATUS_IGNORE);
    if (!done && gives_up)
        PMPI_Request_free(request);
    if (done || gives_up)
        deactivate(self, transfer);
    return done;
}

static weir_status_t outcome_of(const transfer_t *transfer, MPI_Status *status)
{
    int bytes = 0;
    WEIR_TRY(weir_check_mpi("a transfer between nodes", status->MPI_ERROR));
    if (transfer->receives && PMPI_Get_count(status, MPI_BYTE, &bytes) == MPI_SUCCESS &&
        (size_t)bytes != transfer->bytes)
        return weir_fail(WEIR_ERR_STATE, "the memory of a peer is no longer registered");
    return WEIR_OK;
}

void weir_mpi_transfer_finish_op(mpi_net_t *self, transfer_t *transfer)
{
    (void)self;
    if (transfer->op)
        weir_net_complete(transfer->op, transfer->status);
    free(transfer->sink);
    free(transfer);
}

bool weir_mpi_transfer_drop(mpi_net_t *self, transfer_t *transfer)
{
    const bool has_let_go = !transfer->is_active || weir_mpi_transfer_cancel(self, transfer, true);
    free(transfer->sink);
    free(transfer);
    return has_let_go;
}

/* A peer that was only slow will yet answer a get, or make an expected put. Its MPI holds the
 * buffer until a receive has taken that message. */
static bool divert_to_sink(mpi_net_t *self, transfer_t *receive)
{
    MPI_Status status;
    int done = 0;
    int is_cancelled = 0;
    PMPI_Cancel(&self->requests[receive->index]);
    weir_mpi_test(&self->requests[receive->index], &done, &status);
    if (!done)
        return false;
    PMPI_Test_cancelled(&status, &is_cancelled);
    deactivate(self, receive);
    receive->op = NULL;
    return is_cancelled && (receive->sink = malloc(weir_max(receive->bytes, 1))) &&
           weir_mpi_transfer_start(self, receive, receive->sink, receive->header.tag, NULL) ==
               WEIR_OK;
}

bool weir_mpi_transfer_abandon(mpi_net_t *self, transfer_t *transfer)
{
    return (transfer->is_active && transfer->receives && divert_to_sink(self, transfer)) ||
           weir_mpi_transfer_drop(self, transfer);
}

/* Finishing one moves others in the arrays, so they are listed first. */
static void finish_transfers(mpi_net_t *self, int count)
{
    transfer_t *first = NULL;
    for (int i = count; i-- > 0;) {
        transfer_t *transfer = self->transfers[self->finished[i]];
        transfer->status = outcome_of(transfer, &self->statuses[i]);
        transfer->next = first;
        first = transfer;
    }
    for (transfer_t *transfer = first, *next; transfer; transfer = next) {
        next = transfer->next;
        deactivate(self, transfer);
        transfer->finish(self, transfer);
    }
}

weir_status_t weir_mpi_transfer_test_all(mpi_net_t *self, bool *moved)
{
    int count = 0;
    const int result = weir_mpi_test_some((int)self->count, self->requests, &count, self->finished,
                                          self->statuses);
    if (count <= 0)
        return weir_check_mpi("MPI_Testsome", result);
    for (int i = 0; result != MPI_ERR_IN_STATUS && i < count; i++)
        self->statuses[i].MPI_ERROR = result;
    finish_transfers(self, count);
    *moved = true;
    return WEIR_OK;
}
