/* Making and unmaking channels. Each step ends in agreement, so that no rank is left waiting. */
#include "base/log.h"
#include "base/settings.h"
#include "base/thread.h"
#include "net/net.h"
#include "peer/peer.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* What each rank of a node tells the others. */
typedef struct {
    int rank;
    weir_region_key_t segment, inboxes;
} shm_keys_t;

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

static size_t inbox_bytes(const weir_peer_group_t *group)
{
    return (size_t)group->local_count * sizeof(weir_mailbox_t);
}

static void disconnect_node(weir_peer_group_t *group)
{
    int own_index = 0;
    while (own_index < group->local_count && group->locals[own_index] &&
           group->locals[own_index]->rank != group->rank)
        own_index++;
    for (int i = 0; i < group->local_count && group->locals[i]; i++) {
        weir_peer_t *peer = group->locals[i];
        if (peer->outbox.mailbox)
            munmap(peer->outbox.mailbox - own_index, inbox_bytes(group));
        weir_list_for_each (link, &peer->backlog)
            free(link);
        *peer = (weir_peer_t){.group = group, .rank = peer->rank, .state = peer->state};
        group->locals[i] = NULL;
    }
    group->local_count = 0;
}

static weir_status_t map_peers(weir_peer_group_t *group, const shm_keys_t *keys, int own_index)
{
    for (int i = 0; i < group->local_count; i++)
        group->locals[i] = &group->peers[keys[i].rank];
    for (int i = 0; i < group->local_count; i++) {
        void *inboxes = NULL;
        WEIR_TRY(weir_process_attach(&keys[i].segment, &group->locals[i]->process));
        WEIR_TRY(weir_region_map(&keys[i].inboxes, NULL, &inboxes));
        group->locals[i]->outbox.mailbox = (weir_mailbox_t *)inboxes + own_index;
    }
    weir_mailbox_t *own = group->locals[own_index]->outbox.mailbox - own_index;
    for (int i = 0; i < group->local_count; i++)
        group->locals[i]->inbox = own + i;
    return WEIR_OK;
}

static weir_status_t connect_node(weir_peer_group_t *group, MPI_Comm node,
                                  const weir_region_key_t *segment)
{
    int own_index = 0;
    PMPI_Comm_rank(node, &own_index);
    PMPI_Comm_size(node, &group->local_count);
    shm_keys_t own = {.rank = group->rank, .segment = *segment, .inboxes.descriptor = -1};
    shm_keys_t *keys = calloc((size_t)group->local_count, sizeof *keys);
    weir_status_t status =
        weir_agree(node, keys ? weir_region_create(inbox_bytes(group), &own.inboxes)
                              : weir_fail_memory("a channel"));
    if (status == WEIR_OK)
        status = weir_check_mpi("MPI_Allgather", PMPI_Allgather(&own, sizeof own, MPI_BYTE, keys,
                                                                sizeof own, MPI_BYTE, node));
    if (status == WEIR_OK && keys)
        status = weir_agree(node, map_peers(group, keys, own_index));
    if (own.inboxes.descriptor >= 0)
        weir_region_close(&own.inboxes);
    free(keys);
    if (status != WEIR_OK)
        disconnect_node(group);
    return status;
}

static weir_status_t learn_nodes(weir_peer_group_t *group)
{
    int *nodes = calloc((size_t)group->size, sizeof *nodes);
    weir_status_t status = weir_agree(group->mpi, nodes ? WEIR_OK : weir_fail_memory("a channel"));
    if (status == WEIR_OK)
        status = weir_check_mpi("MPI_Allgather", PMPI_Allgather(&group->locals[0]->rank, 1, MPI_INT,
                                                                nodes, 1, MPI_INT, group->mpi));
    for (int rank = 0; nodes && rank < group->size; rank++)
        group->peers[rank].node = nodes[rank];
    free(nodes);
    return status;
}

static weir_status_t connect_ranks(weir_peer_group_t *group, const weir_region_key_t *segment)
{
    MPI_Comm node = MPI_COMM_NULL;
    WEIR_TRY(split_into_nodes(group->mpi, &node));
    weir_status_t status = connect_node(group, node, segment);
    PMPI_Comm_free(&node);
    if (status != WEIR_OK) {
        weir_log(WEIR_LOG_WARN, "the ranks of this node cannot share memory, and will use MPI: %s",
                 weir_last_error());
        WEIR_TRY(connect_node(group, MPI_COMM_SELF, segment));
    }
    weir_log(WEIR_LOG_INFO, "%d of %d ranks are in this node", group->local_count, group->size);
    if (group->local_count == group->size)
        return WEIR_OK;
    return weir_network_create(group, &group->network);
}

static weir_status_t allocate_peers(weir_peer_group_t *group, size_t state_bytes)
{
    size_t count = (size_t)group->size;
    group->peers = calloc(count, sizeof *group->peers);
    group->locals = calloc(count, sizeof(weir_peer_t *));
    group->states = calloc(count, state_bytes);
    if (!group->peers || !group->locals || !group->states)
        return weir_fail_memory("a channel");
    for (size_t i = 0; i < count; i++)
        group->peers[i] =
            (weir_peer_t){.group = group, .rank = (int)i, .state = group->states + i * state_bytes};
    return WEIR_OK;
}

static weir_status_t set_up(weir_peer_group_t *group, MPI_Comm mpi,
                            const weir_region_key_t *segment, size_t state_bytes)
{
    static atomic_uint serial;
    int world_rank = 0;
    WEIR_TRY(weir_check_mpi("MPI_Comm_dup", PMPI_Comm_dup(mpi, &group->mpi)));
    PMPI_Comm_set_errhandler(group->mpi, MPI_ERRORS_RETURN);
    PMPI_Comm_rank(mpi, &group->rank);
    PMPI_Comm_size(mpi, &group->size);
    PMPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
    group->id = (uint64_t)world_rank << 32 | ++serial;
    WEIR_TRY(weir_check_mpi("MPI_Bcast", PMPI_Bcast(&group->id, 1, MPI_UINT64_T, 0, mpi)));
    WEIR_TRY(weir_agree(mpi, allocate_peers(group, state_bytes)));
    WEIR_TRY(weir_agree(mpi, connect_ranks(group, segment)));
    if (group->network) {
        WEIR_TRY(weir_check_mpi("MPI_Comm_dup", PMPI_Comm_dup(group->mpi, &group->bulk)));
        WEIR_TRY(weir_check_mpi("MPI_Comm_dup", PMPI_Comm_dup(group->mpi, &group->parcels)));
    }
    return learn_nodes(group);
}

weir_status_t weir_peer_group_create(MPI_Comm mpi, const weir_region_key_t *segment,
                                     size_t state_bytes, weir_peer_group_t **group)
{
    weir_peer_group_t *made = calloc(1, sizeof *made);
    weir_status_t status = weir_agree(mpi, made ? WEIR_OK : weir_fail_memory("a channel"));
    if (!made)
        return status;
    made->mpi = made->bulk = made->parcels = MPI_COMM_NULL;
    if (status == WEIR_OK)
        status = set_up(made, mpi, segment, state_bytes);
    if (status == WEIR_OK)
        *group = made;
    else
        weir_peer_group_destroy(made);
    return status;
}

bool weir_peer_group_drain(weir_peer_group_t *group)
{
    for (int i = 0; i < group->local_count && !group->has_lost_rank; i++) {
        group->has_lost_rank = weir_process_has_died(group->locals[i]->process);
        if (group->has_lost_rank && group->network)
            weir_network_tell_of_loss(group->network);
    }
    if (group->has_lost_rank)
        return true;
    if (group->backlog_count)
        return false;
    if (group->network && !weir_network_flush(group->network))
        return false;
    if (!group->draining) {
        group->draining = true;
        if (PMPI_Ibarrier(group->mpi, &group->barrier) != MPI_SUCCESS)
            group->barrier = MPI_REQUEST_NULL;
    }
    int passed = 0;
    return PMPI_Test(&group->barrier, &passed, MPI_STATUS_IGNORE) != MPI_SUCCESS || passed;
}

void weir_peer_group_destroy(weir_peer_group_t *group)
{
    if (group->network)
        weir_network_destroy(group->network);
    disconnect_node(group);
    if (group->mpi != MPI_COMM_NULL)
        PMPI_Comm_free(&group->mpi);
    if (group->bulk != MPI_COMM_NULL)
        PMPI_Comm_free(&group->bulk);
    if (group->parcels != MPI_COMM_NULL)
        PMPI_Comm_free(&group->parcels);
    free(group->states);
    free(group->locals);
    free(group->peers);
    free(group);
}
