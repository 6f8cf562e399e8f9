#include "net/net.h"

#include <stdlib.h>

enum { MESSAGE_TAG = 0, POSTED_RECEIVES = 8, MOST_DELIVERIES_A_POLL = 256 };

/* Shorter than any message of the layer above, they are told by their size. */
enum { FLUSH_BYTES = 0, LOSS_BYTES = 1 };

typedef struct {
    weir_link_t link;
    MPI_Request request;
    _Alignas(8) char data[WEIR_MESSAGE_MAX_BYTES];
} parcel_t;

/* A transfer that an abort has left with one end. MPI_Finalize wants it finished all the same. */
typedef struct {
    weir_link_t link;
    MPI_Request request;
    char sink[];
} orphan_t;

struct weir_network {
    weir_peer_group_t *group;
    parcel_t *spare; /* the one that reserve hands out */
    weir_link_t in_flight, orphans;
    bool flushing;
    bool is_streaming; /* the last poll found a message */
    unsigned oldest;   /* MPI fills receives in the order of posting */
    parcel_t receives[POSTED_RECEIVES];
};

static weir_status_t post_receive(weir_network_t *network, parcel_t *parcel)
{
    return weir_check_mpi("MPI_Irecv",
                          PMPI_Irecv(parcel->data, sizeof parcel->data, MPI_BYTE, MPI_ANY_SOURCE,
                                     MESSAGE_TAG, network->group->mpi, &parcel->request));
}

weir_status_t weir_network_create(weir_peer_group_t *group, weir_network_t **network)
{
    int level = MPI_THREAD_SINGLE;
    PMPI_Query_thread(&level);
    if (level != MPI_THREAD_MULTIPLE)
        return weir_fail(WEIR_ERR_UNSUPPORTED,
                         "ranks on several nodes need MPI_THREAD_MULTIPLE, because Weir's progress "
                         "thread calls MPI: ask for it with MPI_Init_thread");
    weir_network_t *made = calloc(1, sizeof *made);
    if (!made)
        return weir_fail_memory("the network's buffers");
    made->group = group;
    for (int i = 0; i < POSTED_RECEIVES; i++)
        made->receives[i].request = MPI_REQUEST_NULL;
    *network = made;
    if (!weir_network_reserve(made))
        return weir_fail_memory("the network's buffers");
    for (int i = 0; i < POSTED_RECEIVES; i++)
        WEIR_TRY(post_receive(made, &made->receives[i]));
    return WEIR_OK;
}

void weir_network_destroy(weir_network_t *network)
{
    for (int i = 0; i < POSTED_RECEIVES; i++) {
        if (network->receives[i].request == MPI_REQUEST_NULL)
            continue;
        PMPI_Cancel(&network->receives[i].request);
        PMPI_Wait(&network->receives[i].request, MPI_STATUS_IGNORE);
    }
    free(network->spare);
    free(network);
}

void *weir_network_reserve(weir_network_t *network)
{
    if (!network->spare)
        network->spare = malloc(sizeof *network->spare);
    return network->spare ? network->spare->data : NULL;
}

/* From its creation on, there is always a parcel that is spare or in flight. */
void weir_network_insist_on_room(weir_network_t *network)
{
    if (weir_network_reserve(network) || !weir_network_is_sending(network))
        return;
    network->spare = weir_container_of(weir_list_pop(&network->in_flight), parcel_t, link);
    PMPI_Wait(&network->spare->request, MPI_STATUS_IGNORE);
}

static weir_status_t test(MPI_Request *request, int *done, MPI_Status *status)
{
    return weir_check_mpi("MPI_Test", PMPI_Test(request, done, status));
}

static void keep_in_flight(weir_network_t *network)
{
    weir_list_append(&network->in_flight, &network->spare->link);
    network->spare = NULL;
}

weir_status_t weir_network_publish(weir_network_t *network, int rank, size_t bytes)
{
    if (network->flushing)
        return WEIR_OK;
    parcel_t *parcel = network->spare;
    int done = 0;
    WEIR_TRY(weir_check_mpi("MPI_Isend",
                            PMPI_Isend(parcel->data, (int)bytes, MPI_BYTE, rank, MESSAGE_TAG,
                                       network->group->mpi, &parcel->request)));
    WEIR_TRY(test(&parcel->request, &done, MPI_STATUS_IGNORE));
    if (!done)
        keep_in_flight(network);
    return WEIR_OK;
}

static weir_status_t retire_sends(weir_network_t *network, bool *moved)
{
    weir_list_for_each (link, &network->in_flight) {
        parcel_t *parcel = weir_container_of(link, parcel_t, link);
        int done = 0;
        WEIR_TRY(test(&parcel->request, &done, MPI_STATUS_IGNORE));
        if (!done)
            break;
        weir_list_remove(link);
        free(network->spare);
        network->spare = parcel;
        *moved = true;
    }
    return WEIR_OK;
}

static weir_status_t receive(weir_network_t *network, weir_handler_t handler, bool *has_arrived)
{
    parcel_t *parcel = &network->receives[network->oldest];
    MPI_Status status;
    int arrived = 0;
    int bytes = 0;
    WEIR_TRY(test(&parcel->request, &arrived, &status));
    *has_arrived = arrived;
    if (!arrived)
        return WEIR_OK;
    PMPI_Get_count(&status, MPI_BYTE, &bytes);
    network->group->has_lost_rank |= bytes == LOSS_BYTES;
    if (bytes > LOSS_BYTES)
        handler(&network->group->peers[status.MPI_SOURCE], parcel->data, (size_t)bytes);
    network->oldest = (network->oldest + 1) % POSTED_RECEIVES;
    return post_receive(network, parcel);
}

bool weir_network_abandon(weir_network_t *network, MPI_Request *request, bool sends)
{
    int done = 0;
    if (!sends && *request != MPI_REQUEST_NULL)
        PMPI_Cancel(request);
    PMPI_Test(request, &done, MPI_STATUS_IGNORE);
    if (done)
        return true;
    orphan_t *orphan = malloc(sizeof *orphan);
    if (orphan) {
        orphan->request = *request;
        weir_list_append(&network->orphans, &orphan->link);
    } else {
        PMPI_Request_free(request);
    }
    return false;
}

/* Once this rank flushes, all that comes on `parcels` has lost its receiver. */
static void tend_orphans(weir_network_t *network)
{
    MPI_Comm mpi = network->group->parcels;
    MPI_Status status;
    int has_come = 0;
    int bytes = 0;
    PMPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, mpi, &has_come, &status);
    if (has_come)
        PMPI_Get_count(&status, MPI_BYTE, &bytes);
    orphan_t *orphan = has_come ? malloc(sizeof *orphan + (size_t)bytes) : NULL;
    if (orphan && PMPI_Irecv(orphan->sink, bytes, MPI_BYTE, status.MPI_SOURCE, status.MPI_TAG, mpi,
                             &orphan->request) == MPI_SUCCESS)
        weir_list_append(&network->orphans, &orphan->link);
    else
        free(orphan);
    weir_list_for_each (link, &network->orphans) {
        int done = 0;
        orphan = weir_container_of(link, orphan_t, link);
        if (PMPI_Test(&orphan->request, &done, MPI_STATUS_IGNORE) != MPI_SUCCESS || done) {
            weir_list_remove(link);
            free(orphan);
        }
    }
}

/* Looking for a second message costs the first a round of the MPI's progress, so that is done only
 * when they come poll after poll. */
weir_status_t weir_network_poll(weir_network_t *network, weir_handler_t handler, bool *moved)
{
    WEIR_TRY(retire_sends(network, moved));
    int left = network->is_streaming ? MOST_DELIVERIES_A_POLL : 1;
    do {
        WEIR_TRY(receive(network, handler, &network->is_streaming));
        *moved |= network->is_streaming;
    } while (network->is_streaming && --left);
    return WEIR_OK;
}

bool weir_network_is_sending(const weir_network_t *network)
{
    return !weir_list_is_empty(&network->in_flight);
}

/* An empty synchronous send completes only after everything before it has been matched. */
bool weir_network_flush(weir_network_t *network)
{
    const weir_peer_group_t *group = network->group;
    for (int rank = 0; !network->flushing && rank < group->size; rank++) {
        const weir_peer_t *peer = &group->peers[rank];
        if (!peer->process && peer->messages_sent && weir_network_reserve(network) &&
            PMPI_Issend(NULL, FLUSH_BYTES, MPI_BYTE, rank, MESSAGE_TAG, group->mpi,
                        &network->spare->request) == MPI_SUCCESS)
            keep_in_flight(network);
    }
    network->flushing = true;
    tend_orphans(network);
    return !weir_network_is_sending(network) && weir_list_is_empty(&network->orphans);
}

void weir_network_tell_of_loss(weir_network_t *network)
{
    static const char news[LOSS_BYTES];
    const weir_peer_group_t *group = network->group;
    for (int rank = 0; rank < group->size; rank++) {
        MPI_Request request = MPI_REQUEST_NULL;
        if (!group->peers[rank].process && PMPI_Isend(news, LOSS_BYTES, MPI_BYTE, rank, MESSAGE_TAG,
                                                      group->mpi, &request) == MPI_SUCCESS)
            PMPI_Request_free(&request);
    }
}
