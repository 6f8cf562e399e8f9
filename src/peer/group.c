/* Making and destroying peer groups. Each step ends in agreement, so no rank is left waiting. */
#include "base/log.h"
#include "base/settings.h"
#include "base/thread.h"
#include "net/doorbell.h"
#include "peer/peer.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* What each rank of a node tells the others. */
typedef struct {
    int rank;
    weir_region_key_t segment, inboxes;
} shm_keys_t;

/* What each rank of the group tells the others. */
typedef struct {
    int node, world_rank;
    unsigned job : 30, has_gpudirect : 1, has_doorbell : 1;
} location_t;

static size_t inbox_bytes(const weir_peer_group_t *group)
{
    return (size_t)group->local_count * sizeof(weir_mailbox_t);
}

static void disconnect_node(weir_peer_group_t *group)
{
    const int own_index = group->peers ? group->peers[group->rank].local_index : 0;
    for (int i = 0; group->locals && i < group->local_count && group->locals[i]; i++) {
        weir_peer_t *peer = group->locals[i];
        if (peer->outbox.mailbox)
            munmap(peer->outbox.mailbox - own_index, inbox_bytes(group));
        weir_list_for_each (link, &peer->backlog)
            free(link);
        *peer = (weir_peer_t){
            .group = group, .rank = peer->rank, .link = WEIR_LINK_NET, .state = peer->state};
    }
    free(group->locals);
    group->locals = NULL;
    group->local_count = 0;
}

static weir_status_t map_peers(weir_peer_group_t *group, const shm_keys_t *keys, int own_index)
{
    for (int i = 0; i < group->local_count; i++) {
        group->locals[i] = &group->peers[keys[i].rank];
        group->locals[i]->local_index = i;
        group->locals[i]->node = keys[0].rank;
    }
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

static weir_status_t connect_node(weir_peer_group_t *group, MPI_Comm node)
{
    group->local_count = weir_bootstrap_size(node);
    shm_keys_t own = {
        .rank = group->rank, .segment = weir_own_process()->key, .inboxes.descriptor = -1};
    shm_keys_t *keys = calloc((size_t)group->local_count, sizeof *keys);
    group->locals = calloc((size_t)group->local_count, sizeof(weir_peer_t *));
    const bool has_memory = keys && group->locals;
    weir_status_t status =
        weir_bootstrap_agree(node, has_memory ? weir_region_create(inbox_bytes(group), &own.inboxes)
                                              : weir_fail_memory("a group of peers"));
    if (status == WEIR_OK)
        status = weir_bootstrap_allgather(node, &own, keys, sizeof own);
    if (status == WEIR_OK && has_memory)
        status = weir_bootstrap_agree(node, map_peers(group, keys, weir_bootstrap_rank(node)));
    if (own.inboxes.descriptor >= 0)
        weir_region_close(&own.inboxes);
    free(keys);
    if (status != WEIR_OK)
        disconnect_node(group);
    return status;
}

static weir_status_t connect_local_ranks(weir_peer_group_t *group)
{
    MPI_Comm node = MPI_COMM_NULL;
    WEIR_TRY(weir_bootstrap_split_node(group->mpi, &node));
    weir_status_t status = connect_node(group, node);
    weir_bootstrap_free(&node);
    if (status != WEIR_OK) {
        weir_log(WEIR_LOG_WARN, "the ranks of this node cannot share memory, and will use MPI: %s",
                 weir_last_error());
        WEIR_TRY(connect_node(group, MPI_COMM_SELF));
    }
    weir_log(WEIR_LOG_INFO, "%d of %d ranks are in this node", group->local_count, group->size);
    return WEIR_OK;
}

static void describe_link(weir_peer_t *peer, location_t own, location_t peers)
{
    const weir_peer_group_t *group = peer->group;
    if (!peer->process) {
        peer->caps = (own.has_gpudirect && peers.has_gpudirect ? WEIR_CAP_GPU_DIRECT : 0) |
                     (own.has_doorbell && peers.has_doorbell ? WEIR_CAP_DOORBELL : 0) |
                     (weir_net_takes_gpu_memory(group->net) ? WEIR_CAP_CUDA_AWARE : 0);
    } else if (peer->rank == group->rank) {
        peer->link = WEIR_LINK_SELF;
        peer->caps = WEIR_CAP_READ;
    } else {
        peer->link = WEIR_LINK_SHM;
        peer->caps = WEIR_CAP_READ | (weir_settings.ipc ? WEIR_CAP_GPU_IPC : 0);
    }
}

static bool offers_doorbell(weir_peer_group_t *group)
{
    const weir_net_doorbell_ops_t *ops = NULL;
    if (!weir_settings.doorbell || !group->net)
        return false;
    weir_error_keep(&group->doorbell_failure, weir_net_find_doorbell(group->net, &ops));
    if (!ops)
        weir_log(WEIR_LOG_WARN, "no GPU can ring the doorbell, so the proxy posts all puts: %s",
                 group->doorbell_failure.text);
    return ops;
}

static weir_status_t describe_peers(weir_peer_group_t *group)
{
    int job = 0;
    WEIR_TRY(weir_bootstrap_number_jobs(group->mpi, &job));
    const location_t own = {group->peers[group->rank].node, weir_bootstrap_rank(MPI_COMM_WORLD),
                            (unsigned)job & INT32_MAX >> 1,
                            weir_settings.gpudirect && group->net &&
                                weir_net_check_gpudirect(group->net) == WEIR_OK,
                            offers_doorbell(group)};
    location_t *all = calloc((size_t)group->size, sizeof *all);
    weir_status_t status =
        weir_bootstrap_agree(group->mpi, all ? WEIR_OK : weir_fail_memory("a group of peers"));
    if (status == WEIR_OK)
        status = weir_bootstrap_allgather(group->mpi, &own, all, sizeof own);
    for (int rank = 0; all && rank < group->size; rank++) {
        weir_peer_t *peer = &group->peers[rank];
        peer->node = all[rank].node;
        peer->world_rank = all[rank].job == own.job ? all[rank].world_rank : MPI_UNDEFINED;
        describe_link(peer, own, all[rank]);
    }
    free(all);
    return status;
}

static weir_status_t allocate_peers(weir_peer_group_t *group, size_t state_bytes)
{
    size_t count = (size_t)group->size;
    group->peers = calloc(count, sizeof *group->peers);
    group->states = calloc(count, state_bytes);
    if (!group->peers || !group->states)
        return weir_fail_memory("a group of peers");
    for (size_t i = 0; i < count; i++)
        group->peers[i] = (weir_peer_t){.group = group,
                                        .rank = (int)i,
                                        .link = WEIR_LINK_NET,
                                        .state = group->states + i * state_bytes};
    return WEIR_OK;
}

/* Jobs may meet after each has made groups, so no rank or count would tell those apart. */
static int64_t make_id(void)
{
    enum { UNIQUE_BITS = 48, SERIALS = 1 << 14 };
    static atomic_uint serial;
    const uint64_t unique = weir_now() ^ (uint64_t)getpid() << UNIQUE_BITS / 2;
    return (int64_t)(serial++ % SERIALS + 1) << UNIQUE_BITS |
           (int64_t)(unique % ((uint64_t)1 << UNIQUE_BITS));
}

static weir_status_t set_up(weir_peer_group_t *group, MPI_Comm mpi, size_t state_bytes)
{
    WEIR_TRY(weir_bootstrap_dup(mpi, &group->mpi));
    group->rank = weir_bootstrap_rank(mpi);
    group->size = weir_bootstrap_size(mpi);
    group->id = make_id();
    WEIR_TRY(weir_bootstrap_broadcast(mpi, &group->id, sizeof group->id, 0));
    WEIR_TRY(weir_bootstrap_agree(mpi, allocate_peers(group, state_bytes)));
    WEIR_TRY(weir_bootstrap_agree(mpi, connect_local_ranks(group)));
    if (group->local_count < group->size)
        WEIR_TRY(weir_net_open(group->mpi, &group->net));
    return describe_peers(group);
}

weir_status_t weir_peer_group_create(MPI_Comm mpi, size_t state_bytes, weir_peer_group_t **group)
{
    weir_peer_group_t *made = calloc(1, sizeof *made);
    weir_status_t status =
        weir_bootstrap_agree(mpi, made ? WEIR_OK : weir_fail_memory("a group of peers"));
    if (!made)
        return status;
    made->mpi = MPI_COMM_NULL;
    if (status == WEIR_OK)
        status = set_up(made, mpi, state_bytes);
    if (status == WEIR_OK)
        *group = made;
    else
        weir_peer_group_destroy(made);
    return status;
}

void weir_peer_group_destroy(weir_peer_group_t *group)
{
    if (group->net)
        weir_net_close(group->net);
    disconnect_node(group);
    weir_bootstrap_free(&group->mpi);
    free(group->states);
    free(group->peers);
    free(group);
}
