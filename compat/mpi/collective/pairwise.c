/*
 * Gathers, scatters, all-to-alls and neighbour collectives as one Weir message for each block.
 * Sender and receiver both know a block's size, and each may have any memory and any datatype.
 */
#include "collective/collective.h"
#include "collective/neighbours.h"

#include <string.h>

/* Only an allgather's varying sizes are known to all ranks. MPIs too send the other calls with
 * varying sizes block by block. A broadcast is taken if Weir's own, which blocks, cannot be. */
static bool suits(const collective_t *collective)
{
    const collective_kind_t kind = collective->kind;
    const comm_t *comm = collective->comm;
    if (is_among_neighbours(kind))
        return true;
    if (kind == BCAST
            ? collective->form == FORM_BLOCKING || !is_small_and_local(comm)
            : (kind != GATHER && kind != SCATTER && kind != ALLGATHER && kind != ALLTOALL) ||
                  comm->size > MOST_PAIRWISE_RANKS)
        return false;
    if (layer.takes_host_collectives || (collective->varies && kind != ALLGATHER))
        return true;
    const side_t *in = &collective->sides[IN];
    return side_mean_bytes(in->use ? in : &collective->sides[OUT]) >= least_pairwise_bytes(comm);
}

static bool is_plain(const message_t *message)
{
    return message && view_is_run(&message->view) && !view_is_on_gpu(&message->view);
}

/* A neighbour may get several blocks, of which none must overtake one that the request holds. */
static bool goes_at_once(const collective_t *collective, const request_t *request,
                         const message_t *message)
{
    const comm_t *comm = message->comm;
    if (request->is_persistent || (is_among_neighbours(collective->kind) && request->message_count))
        return false;
    return message->mode != MODE_RECEIVE && message->peer != comm->rank && is_plain(message) &&
           weir_ext_try_to_send_block(comm->weir, view_lowest_byte(&message->view),
                                      message->view.bytes, message->peer);
}

/* A neighbour's block travels even if it is empty, since the MPIs let its receive be longer. */
static int add_message(const collective_t *collective, request_t *request, const side_t *side,
                       int block, int peer, message_mode_t mode)
{
    message_t *message = &request->messages[request->message_count];
    if (peer == MPI_PROC_NULL)
        return MPI_SUCCESS;
    message_address(request->call, request->comm, mode, peer, message);
    message->is_internal = true;
    int error = side_view_block(request->call, side, block, &message->view);
    if (error == MPI_SUCCESS && (message->view.bytes || is_among_neighbours(collective->kind)) &&
        !goes_at_once(collective, request, message))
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
    return add_message(collective, request, in, collective->kind == SCATTER ? 0 : peer, peer,
                       MODE_RECEIVE);
}

static int add_send(const collective_t *collective, request_t *request, int peer)
{
    const collective_kind_t kind = collective->kind;
    const side_t *out = &collective->sides[OUT];
    const side_t *in = &collective->sides[IN];
    if (collective->is_in_place && kind == ALLTOALL)
        return add_message(collective, request, in, peer, peer, MODE_COPIED);
    if (collective->is_in_place && kind == ALLGATHER)
        return add_message(collective, request, in, collective->comm->rank, peer, MODE_STANDARD);
    if (!out->use || (kind == GATHER && peer != collective->root))
        return MPI_SUCCESS;
    return add_message(collective, request, out, kind == ALLTOALL || kind == SCATTER ? peer : 0,
                       peer, MODE_STANDARD);
}

/* On a periodic axis of one or two ranks, both neighbours are the same rank. What it sends to the
 * left is for the block on the right, so those two receives change places. */
static int add_neighbours(const collective_t *collective, request_t *request)
{
    const neighbours_t *all = neighbours_of(collective->comm);
    TRY(request_reserve(request, (size_t)all->sources + all->targets + 1));
    for (int i = 0; i < all->targets; i++)
        TRY(add_message(collective, request, &collective->sides[OUT],
                        collective->kind == NEIGHBOR_ALLTOALL ? i : 0, all->ranks[all->sources + i],
                        MODE_STANDARD));
    for (int i = 0; i < all->sources; i++) {
        const int block = i ^ all->is_cartesian;
        TRY(add_message(collective, request, &collective->sides[IN], block, all->ranks[block],
                        MODE_RECEIVE));
    }
    return MPI_SUCCESS;
}

static int add_broadcast(const collective_t *collective, request_t *request)
{
    const comm_t *comm = collective->comm;
    const side_t *data = &collective->sides[OUT];
    TRY(request_reserve(request, (size_t)comm->size));
    if (comm->rank != collective->root)
        return add_message(collective, request, data, 0, collective->root, MODE_RECEIVE);
    for (int peer = 0; peer < comm->size; peer++)
        if (peer != comm->rank)
            TRY(add_message(collective, request, data, 0, peer, MODE_STANDARD));
    return MPI_SUCCESS;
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

/* Ranks may start persistent collectives in different orders, so each has a tag. */
static void give_tag(request_t *request, int tag)
{
    for (int i = 0; i < request->message_count; i++)
        request->messages[i].tag = tag;
}

static int start(const collective_t *collective, request_t *request)
{
    const bool has_neighbours = is_among_neighbours(collective->kind);
    request->is_collective = true;
    request->is_persistent = collective->form == FORM_PERSISTENT;
    if (layer.is_profiled)
        request->sample = collective_describe(collective);
    TRY((has_neighbours              ? add_neighbours
         : collective->kind == BCAST ? add_broadcast
                                     : add_messages)(collective, request));
    if (request->is_persistent) {
        give_tag(request, collective_take_tag(collective));
        return MPI_SUCCESS;
    }
    if (!has_neighbours) /* which may have several blocks from this rank */
        copy_own_block(request);
    return request_start(request);
}

int collective_try_pairwise(collective_t *collective)
{
    collective->is_done = suits(collective);
    if (!collective->is_done)
        return MPI_SUCCESS;
    side_locate_blocks(&collective->sides[OUT]);
    side_locate_blocks(&collective->sides[IN]);
    request_t *request = NULL;
    TRY(request_create(collective->call, collective->comm, &request));
    int error = start(collective, request);
    if (error == MPI_SUCCESS && collective->form != FORM_BLOCKING) {
        *collective->request = request->handle;
        return MPI_SUCCESS;
    }
    if (error == MPI_SUCCESS)
        error = request_await_in_call(request);
    request_destroy(request);
    return error;
}
