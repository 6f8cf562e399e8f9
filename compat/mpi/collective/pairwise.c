/*
 * Gathers, scatters and all-to-alls as one Weir message for each block. Sender and receiver both
 * know a block's size, and each may have any memory and any datatype.
 */
#include "collective/collective.h"

#include <string.h>

enum { MOST_RANKS = 512 }; /* each takes two of Weir's open requests */

/* Only an allgather's varying sizes are known to all ranks. MPIs too send the other calls with
 * varying sizes block by block. */
static bool suits(const collective_t *collective)
{
    const collective_kind_t kind = collective->kind;
    if ((kind != GATHER && kind != SCATTER && kind != ALLGATHER && kind != ALLTOALL) ||
        collective->comm->size > MOST_RANKS)
        return false;
    if (layer.takes_host_collectives || (collective->varies && kind != ALLGATHER))
        return true;
    const side_t *in = &collective->sides[IN];
    return side_mean_bytes(in->use ? in : &collective->sides[OUT]) >=
           large_block_bytes(collective->comm);
}

static bool is_plain(const message_t *message)
{
    return message && view_is_run(&message->view) && !view_is_on_gpu(&message->view);
}

static bool goes_at_once(const message_t *message)
{
    const comm_t *comm = message->comm;
    return message->mode != MODE_RECEIVE && message->peer != comm->rank && is_plain(message) &&
           weir_ext_try_to_send_block(comm->weir, view_lowest_byte(&message->view),
                                      message->view.bytes, message->peer);
}

static int add_message(request_t *request, const side_t *side, int block, int peer,
                       message_mode_t mode)
{
    message_t *message = &request->messages[request->message_count];
    message_address(request->call, request->comm, mode, peer, message);
    message->is_internal = true;
    int error = side_view_block(request->call, side, block, &message->view);
    if (error == MPI_SUCCESS && message->view.bytes && !goes_at_once(message))
        request->message_count++;
    else
        message_close(message);
    return error;
}

static int add_receive(const collective_t *collective, request_t *request, int peer)
{
    const side_t *in = &collective->sides[IN];
    if (!in->use || (collective->kind == SCATTER && peer != collective->root))
        return MPI_SUCCESS;
    return add_message(request, in, collective->kind == SCATTER ? 0 : peer, peer, MODE_RECEIVE);
}

static int add_send(const collective_t *collective, request_t *request, int peer)
{
    const collective_kind_t kind = collective->kind;
    const side_t *out = &collective->sides[OUT];
    const side_t *in = &collective->sides[IN];
    if (collective->is_in_place && kind == ALLTOALL)
        return add_message(request, in, peer, peer, MODE_COPIED);
    if (collective->is_in_place && kind == ALLGATHER)
        return add_message(request, in, collective->comm->rank, peer, MODE_STANDARD);
    if (!out->use || (kind == GATHER && peer != collective->root))
        return MPI_SUCCESS;
    return add_message(request, out, kind == ALLTOALL || kind == SCATTER ? peer : 0, peer,
                       MODE_STANDARD);
}

/* Small sends leave at once, and each rank begins with a different peer. */
static int add_messages(const collective_t *collective, request_t *request)
{
    const comm_t *comm = collective->comm;
    TRY(request_reserve(request, 2 * (size_t)comm->size));
    for (int distance = comm->size - 1; distance >= collective->is_in_place; distance--)
        TRY(add_send(collective, request, (comm->rank + distance) % comm->size));
    for (int distance = collective->is_in_place; distance < comm->size; distance++)
        TRY(add_receive(collective, request, (comm->rank + distance) % comm->size));
    return MPI_SUCCESS;
}

/* A rank's message to itself would go through a ring. */
static void copy_own_block(request_t *request)
{
    message_t *own[SIDES] = {NULL};
    for (int i = 0; i < request->message_count; i++)
        if (request->messages[i].peer == request->comm->rank)
            own[request->messages[i].mode == MODE_RECEIVE ? IN : OUT] = &request->messages[i];
    if (!is_plain(own[IN]) || !is_plain(own[OUT]) || own[IN]->view.bytes != own[OUT]->view.bytes)
        return;
    memmove(view_lowest_byte(&own[IN]->view), view_lowest_byte(&own[OUT]->view),
            own[IN]->view.bytes);
    own[IN]->peer = own[OUT]->peer = MPI_PROC_NULL;
}

static weir_sample_t describe(const collective_t *collective)
{
    view_t view;
    side_view(collective->call, &collective->sides[collective->sides[OUT].use ? OUT : IN], &view);
    view_close(&view);
    return (weir_sample_t){collective->call, "Weir", view.memory.kind, view.bytes, 0};
}

static int start(const collective_t *collective, request_t *request)
{
    request->is_collective = true;
    if (layer.is_profiled)
        request->sample = describe(collective);
    TRY(add_messages(collective, request));
    copy_own_block(request);
    return request_start(request);
}

int collective_try_pairwise(collective_t *collective)
{
    collective->is_done = suits(collective);
    if (!collective->is_done)
        return MPI_SUCCESS;
    request_t *request = NULL;
    TRY(request_create(collective->call, collective->comm, &request));
    int error = start(collective, request);
    if (error == MPI_SUCCESS && collective->form == FORM_NONBLOCKING) {
        *collective->request = request->handle;
        return MPI_SUCCESS;
    }
    if (error == MPI_SUCCESS)
        error = request_await_in_call(request);
    request_destroy(request);
    return error;
}
