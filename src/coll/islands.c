/*
 * An island is a run of local ranks whose GPUs all reach each other. Kernels fuse only in a node
 * that is one island. But each island in turn can add its ranks' data to the total on a GPU, which
 * keeps the order of the ranks.
 *
 * Each signature message says which ranks its kernel reaches. So the local ranks all work out the
 * same islands while the collective runs, and no call waits for that.
 */
#include "coll/team.h"

#include <stdlib.h>

void weir_islands_hear(weir_team_t *team, int local_rank, const weir_sig_msg_t *sig_msg)
{
    team->all_can_node_reduce &= sig_msg->can_node_reduce;
    if (!sig_msg->reaches)
        return;
    team->islands.reaches[local_rank] = sig_msg->reaches;
    if (sig_msg->reaches != weir_all_local_ranks(team))
        team->islands.is_split = true;
}

static bool can_join(const weir_team_t *team, unsigned island, int local_rank)
{
    const uint16_t *reaches = team->islands.reaches;
    for (int member = 0; member < team->local_size; member++)
        if (island >> member & 1 &&
            !(reaches[member] >> local_rank & reaches[local_rank] >> member & 1))
            return false;
    return true;
}

/* Each rank joins the island of the one before it, if it can. */
static void partition(weir_team_t *team)
{
    weir_islands_t *islands = &team->islands;
    unsigned island = 0;
    for (int local_rank = 0; local_rank < team->local_size; local_rank++) {
        if (!can_join(team, island, local_rank))
            island = 0;
        islands->count += !island;
        island |= 1U << local_rank;
        islands->lowest[team->local_ranks[local_rank]] = team->local_ranks[__builtin_ctz(island)];
        if (island >> team->local_rank & 1)
            islands->own = (uint16_t)island;
    }
}

static weir_status_t create(weir_team_t *team)
{
    weir_islands_t *islands = &team->islands;
    islands->lowest = calloc((size_t)team->topo.size, sizeof *islands->lowest);
    if (!islands->lowest)
        return weir_fail_memory("a collective");
    partition(team);
    return team->topo.is_one_node ? weir_topo_create_one_group(team->topo.size, &islands->topo)
                                  : WEIR_OK;
}

/* What a rank reaches never changes once it is known, so neither do the islands. */
bool weir_islands_can_reduce(weir_team_t *team)
{
    weir_comm_t *comm = team->child.comm;
    const weir_islands_t *islands = &team->islands;
    if (team->all_can_node_reduce && weir_comm_is_open(comm) && !islands->lowest)
        weir_comm_check(comm, create(team));
    return team->all_can_node_reduce && weir_comm_is_open(comm) &&
           islands->count < team->local_size && (islands->count > 1 || !team->topo.is_one_node);
}

void weir_islands_destroy(weir_islands_t *islands)
{
    free(islands->lowest);
    weir_topo_destroy(&islands->topo);
}
