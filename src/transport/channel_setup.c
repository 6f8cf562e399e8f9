/* Making and unmaking channels. Each step ends in agreement, so that no rank is left waiting. */
#include "base/log.h"
#include "base/settings.h"
#include "base/thread.h"
#include "transport/channel.h"
#include "transport/network.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* What each rank of a node tells the others. */
typedef struct {
    int rank;
    weir_region_key_t segment, inboxes;
} card_t;

weir_status_t weir_agree(MPI_Comm mpi, weir_status_t status)
{
    weir_error_t error = {0};
    weir_error_keep(&error, status);
    int rank = 0;
    int size = 0;
    PMPI_Comm_rank(mpi, &rank);
    PMPI_Comm_size(mpi, &size);
    int first = status == WEIR_OK ? size : rank;
    WEIR_TRY(weir_check_mpi("MPI_Allreduce",
                            PMPI_Allreduce(MPI_IN_PLACE, &first, 1, MPI_INT, MPI_MIN, mpi)));
    if (first == size)
        return status;
    weir_error_t shared = error;
    WEIR_TRY(weir_check_mpi("MPI_Bcast", PMPI_Bcast(&shared, sizeof shared, MPI_BYTE, first, mpi)));
    if (status != WEIR_OK)
        return weir_error_raise(&error);
    return weir_fail(shared.status, "on rank %d: %s", first, shared.text);
}

/* Of the cores that its ranks may use: a job is often given only some of a machine's. */
static bool has_fewer_cores_than_ranks(MPI_Comm host)
{
    cpu_set_t cores;
    int ranks = 0;
    if (sched_getaffinity(0, sizeof cores, &cores) != 0) /* more than the set holds */
        memset(&cores, 0xff, sizeof cores);
    PMPI_Comm_size(host, &ranks);
    PMPI_Allreduce(MPI_IN_PLACE, &cores, sizeof cores, MPI_BYTE, MPI_BOR, host);
    return CPU_COUNT(&cores) < ranks;
}

static weir_status_t split_into_nodes(MPI_Comm mpi, MPI_Comm *node)
{
    MPI_Comm host = MPI_COMM_NULL;
    WEIR_TRY(weir_check_mpi("MPI_Comm_split_type", PMPI_Comm_split_type(mpi, MPI_COMM_TYPE_SHARED,
                                                                        0, MPI_INFO_NULL, &host)));
    int world_rank = 0;
    PMPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
    if (has_fewer_cores_than_ranks(host))
        weir_backoff_stop_spinning();

    uint64_t per_node = weir_settings.ranks_per_node;
    int colour = per_node ? (int)((uint64_t)world_rank / per_node) : 0;
    weir_status_t status = weir_check_mpi("MPI_Comm_split", PMPI_Comm_split(host, colour, 0, node));
    PMPI_Comm_free(&host);
    return status;
}

static size_t inbox_bytes(const weir_channel_t *channel)
{
    return (size_t)channel->local_count * sizeof(weir_mailbox_t);
}

static void disconnect_node(weir_channel_t *channel)
{
    int own_index = 0;
    while (own_index < channel->local_count && channel->locals[own_index] &&
           channel->locals[own_index]->rank != channel->rank)
        own_index++;
    for (int i = 0; i < channel->local_count && channel->locals[i]; i++) {
        weir_peer_t *peer = channel->locals[i];
        if (peer->outbox.mailbox)
            munmap(peer->outbox.mailbox - own_index, inbox_bytes(channel));
        weir_list_for_each (link, &peer->backlog)
            free(link);
        *peer = (weir_peer_t){.channel = channel, .rank = peer->rank, .state = peer->state};
        channel->locals[i] = NULL;
    }
    channel->local_count = 0;
}

static weir_status_t map_peers(weir_channel_t *channel, const card_t *cards, int own_index)
{
    for (int i = 0; i < channel->local_count; i++)
        channel->locals[i] = &channel->peers[cards[i].rank];
    for (int i = 0; i < channel->local_count; i++) {
        void *inboxes = NULL;
        WEIR_TRY(weir_process_attach(&cards[i].segment, &channel->locals[i]->process));
        WEIR_TRY(weir_region_map(&cards[i].inboxes, NULL, &inboxes));
        channel->locals[i]->outbox.mailbox = (weir_mailbox_t *)inboxes + own_index;
    }
    weir_mailbox_t *own = channel->locals[own_index]->outbox.mailbox - own_index;
    for (int i = 0; i < channel->local_count; i++)
        channel->locals[i]->inbox = own + i;
    return WEIR_OK;
}

static weir_status_t connect_node(weir_channel_t *channel, MPI_Comm node,
                                  const weir_region_key_t *segment)
{
    int own_index = 0;
    PMPI_Comm_rank(node, &own_index);
    PMPI_Comm_size(node, &channel->local_count);
    card_t own = {.rank = channel->rank, .segment = *segment, .inboxes.descriptor = -1};
    card_t *cards = calloc((size_t)channel->local_count, sizeof *cards);
    weir_status_t status =
        weir_agree(node, cards ? weir_region_create(inbox_bytes(channel), &own.inboxes)
                               : weir_fail_memory("a channel"));
    if (status == WEIR_OK)
        status = weir_check_mpi("MPI_Allgather", PMPI_Allgather(&own, sizeof own, MPI_BYTE, cards,
                                                                sizeof own, MPI_BYTE, node));
    if (status == WEIR_OK && cards)
        status = weir_agree(node, map_peers(channel, cards, own_index));
    if (own.inboxes.descriptor >= 0)
        weir_region_close(&own.inboxes);
    free(cards);
    if (status != WEIR_OK)
        disconnect_node(channel);
    return status;
}

static weir_status_t learn_nodes(weir_channel_t *channel)
{
    int *nodes = calloc((size_t)channel->size, sizeof *nodes);
    weir_status_t status =
        weir_agree(channel->mpi, nodes ? WEIR_OK : weir_fail_memory("a channel"));
    if (status == WEIR_OK)
        status =
            weir_check_mpi("MPI_Allgather", PMPI_Allgather(&channel->locals[0]->rank, 1, MPI_INT,
                                                           nodes, 1, MPI_INT, channel->mpi));
    for (int rank = 0; nodes && rank < channel->size; rank++)
        channel->peers[rank].node = nodes[rank];
    free(nodes);
    return status;
}

static weir_status_t connect_ranks(weir_channel_t *channel, const weir_region_key_t *segment)
{
    MPI_Comm node = MPI_COMM_NULL;
    WEIR_TRY(split_into_nodes(channel->mpi, &node));
    weir_status_t status = connect_node(channel, node, segment);
    PMPI_Comm_free(&node);
    if (status != WEIR_OK) {
        weir_log(WEIR_LOG_WARN, "the ranks of this node cannot share memory, and will use MPI: %s",
                 weir_last_error());
        WEIR_TRY(connect_node(channel, MPI_COMM_SELF, segment));
    }
    weir_log(WEIR_LOG_INFO, "%d of %d ranks are in this node", channel->local_count, channel->size);
    if (channel->local_count == channel->size)
        return WEIR_OK;
    return weir_network_create(channel, &channel->network);
}

static weir_status_t allocate_peers(weir_channel_t *channel, size_t state_bytes)
{
    size_t count = (size_t)channel->size;
    channel->peers = calloc(count, sizeof *channel->peers);
    channel->locals = calloc(count, sizeof(weir_peer_t *));
    channel->states = calloc(count, state_bytes);
    if (!channel->peers || !channel->locals || !channel->states)
        return weir_fail_memory("a channel");
    for (size_t i = 0; i < count; i++)
        channel->peers[i] = (weir_peer_t){
            .channel = channel, .rank = (int)i, .state = channel->states + i * state_bytes};
    return WEIR_OK;
}

static weir_status_t set_up(weir_channel_t *channel, MPI_Comm mpi, const weir_region_key_t *segment,
                            size_t state_bytes)
{
    static atomic_uint serial;
    int world_rank = 0;
    WEIR_TRY(weir_check_mpi("MPI_Comm_dup", PMPI_Comm_dup(mpi, &channel->mpi)));
    PMPI_Comm_set_errhandler(channel->mpi, MPI_ERRORS_RETURN);
    PMPI_Comm_rank(mpi, &channel->rank);
    PMPI_Comm_size(mpi, &channel->size);
    PMPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
    channel->id = (uint64_t)world_rank << 32 | ++serial;
    WEIR_TRY(weir_check_mpi("MPI_Bcast", PMPI_Bcast(&channel->id, 1, MPI_UINT64_T, 0, mpi)));
    WEIR_TRY(weir_agree(mpi, allocate_peers(channel, state_bytes)));
    WEIR_TRY(weir_agree(mpi, connect_ranks(channel, segment)));
    if (channel->network) {
        WEIR_TRY(weir_check_mpi("MPI_Comm_dup", PMPI_Comm_dup(channel->mpi, &channel->bulk)));
        WEIR_TRY(weir_check_mpi("MPI_Comm_dup", PMPI_Comm_dup(channel->mpi, &channel->parcels)));
    }
    return learn_nodes(channel);
}

weir_status_t weir_channel_create(MPI_Comm mpi, const weir_region_key_t *segment,
                                  size_t state_bytes, weir_channel_t **channel)
{
    weir_channel_t *made = calloc(1, sizeof *made);
    weir_status_t status = weir_agree(mpi, made ? WEIR_OK : weir_fail_memory("a channel"));
    if (!made)
        return status;
    made->mpi = made->bulk = made->parcels = MPI_COMM_NULL;
    if (status == WEIR_OK)
        status = set_up(made, mpi, segment, state_bytes);
    if (status == WEIR_OK)
        *channel = made;
    else
        weir_channel_destroy(made);
    return status;
}

bool weir_channel_drain(weir_channel_t *channel)
{
    for (int i = 0; i < channel->local_count && !channel->has_lost_rank; i++) {
        channel->has_lost_rank = weir_process_has_died(channel->locals[i]->process);
        if (channel->has_lost_rank && channel->network)
            weir_network_tell_of_loss(channel->network);
    }
    if (channel->has_lost_rank)
        return true;
    if (channel->backlog_count)
        return false;
    if (channel->network && !weir_network_flush(channel->network))
        return false;
    if (!channel->draining) {
        channel->draining = true;
        if (PMPI_Ibarrier(channel->mpi, &channel->barrier) != MPI_SUCCESS)
            channel->barrier = MPI_REQUEST_NULL;
    }
    int passed = 0;
    return PMPI_Test(&channel->barrier, &passed, MPI_STATUS_IGNORE) != MPI_SUCCESS || passed;
}

void weir_channel_destroy(weir_channel_t *channel)
{
    if (channel->network)
        weir_network_destroy(channel->network);
    disconnect_node(channel);
    if (channel->mpi != MPI_COMM_NULL)
        PMPI_Comm_free(&channel->mpi);
    if (channel->bulk != MPI_COMM_NULL)
        PMPI_Comm_free(&channel->bulk);
    if (channel->parcels != MPI_COMM_NULL)
        PMPI_Comm_free(&channel->parcels);
    free(channel->states);
    free(channel->locals);
    free(channel->peers);
    free(channel);
}
