/* An MPI_Message must convert to Fortran. So the handle for a message that a probe has taken from
 * Weir is an empty message of the MPI's, from this rank to itself. */
#include "exchange.h"

#include <stdlib.h>

enum { STAND_IN_TAG = 1 };

typedef struct {
    weir_link_t link;
    MPI_Message handle;
    MPI_Request send;
    comm_t *comm;
    int source, tag;
    weir_incoming_t *incoming;
} matched_t;

static weir_link_t all;

int matched_create(comm_t *comm, const weir_receipt_t *receipt, weir_incoming_t *incoming,
                   MPI_Message *handle)
{
    matched_t *matched = malloc(sizeof *matched);
    if (!matched)
        return fail_memory("a message");
    *matched = (matched_t){
        .comm = comm, .source = receipt->source, .tag = receipt->tag, .incoming = incoming};
    layer_lock();
    bool is_made = !PMPI_Isend(NULL, 0, MPI_BYTE, 0, STAND_IN_TAG, layer.self, &matched->send) &&
                   !PMPI_Mprobe(0, STAND_IN_TAG, layer.self, &matched->handle, MPI_STATUS_IGNORE);
    if (is_made)
        weir_list_append(&all, &matched->link);
    layer_unlock();
    if (!is_made) {
        free(matched);
        return fail(MPI_ERR_INTERN, "the MPI gave no handle for the message");
    }
    comm_hold(comm);
    *handle = matched->handle;
    return MPI_SUCCESS;
}

static matched_t *take_listed(MPI_Message handle)
{
    weir_list_for_each (link, &all) {
        matched_t *matched = weir_container_of(link, matched_t, link);
        if (matched->handle == handle) {
            weir_list_remove(link);
            return matched;
        }
    }
    return NULL;
}

comm_t *matched_take(MPI_Message *handle, transfer_t *receive)
{
    layer_lock();
    matched_t *matched = handle ? take_listed(*handle) : NULL;
    layer_unlock();
    if (!matched)
        return NULL;
    PMPI_Mrecv(NULL, 0, MPI_BYTE, handle, MPI_STATUS_IGNORE);
    PMPI_Wait(&matched->send, MPI_STATUS_IGNORE);
    receive->peer = matched->source;
    receive->tag = matched->tag;
    receive->incoming = matched->incoming;
    comm_t *comm = matched->comm;
    free(matched);
    return comm;
}
