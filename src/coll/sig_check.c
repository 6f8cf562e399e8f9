/*
 * How CPUs check that all ranks made the same call.
 *
 * Each rank sends its signature message to the next. Where kernels may fuse, no rank may finish
 * before every kernel has retracted its signature word, so all ranks must hear from all: by active
 * messages the first time, and then through the host sync area. The local ranks of a possible node
 * reduction also all hear from each other.
 */
#include "base/thread.h"
#include "coll/team.h"

#include <stdlib.h>

/* A peer that calls on its CPU is rarely later than this, and waking its thread would slow it. */
#define PATIENCE_WITH_CALLERS (20 * WEIR_MICROSECOND)

typedef struct {
    weir_link_t link;
    int source;
    weir_sig_am_t am;
} heard_t;

static heard_t *heard_at(weir_link_t *link)
{
    return weir_container_of(link, heard_t, link);
}

static void compare(const weir_team_t *team, const weir_sig_msg_t *heard, int source)
{
    weir_comm_t *comm = team->child.comm;
    if (heard->signature.digest != team->call.signature.digest)
        weir_comm_fail(comm, weir_signatures_differ(&team->call.signature, comm->rank,
                                                    &heard->signature, source));
}

/* By active messages --------------------------------------------------------------------------- */

static void send_ams(weir_team_t *team, const weir_sig_msg_t *sig_msg)
{
    weir_comm_t *comm = team->child.comm;
    if (team->can_fuse && comm->rank == 0 && comm->size > 1)
        weir_comm_check(comm, weir_host_sync_create(comm->size, &team->host_sync));
    const weir_sig_am_t am = {WEIR_COLL_AM_SIGNATURE, 0, *sig_msg, team->host_sync.key};
    const bool tells_node = team->can_fuse || weir_team_may_node_reduce(team, &sig_msg->signature);
    const int next = (comm->rank + 1) % comm->size;
    const int previous = (comm->rank + comm->size - 1) % comm->size;
    team->sig_msgs_missing =
        tells_node ? team->local_size - (weir_local_rank_of(team, previous) >= 0) : 1;
    team->unheard = tells_node ? weir_all_local_ranks(team) - (1u << team->local_rank) : 0;
    if (!weir_comm_is_open(comm))
        return;
    if (tells_node)
        weir_team_tell_local_ranks(team, &am, sizeof am);
    if (!tells_node || weir_local_rank_of(team, next) < 0)
        weir_child_send(&team->child, next, &am, sizeof am);
}

void weir_sig_check_hear(weir_team_t *team, int source, const weir_sig_am_t *am)
{
    heard_t *heard = malloc(sizeof *heard);
    if (!heard) {
        weir_progress_check(weir_fail_memory("a collective"));
        return;
    }
    heard->source = source;
    memcpy(&heard->am, am, sizeof heard->am);
    weir_list_append(&team->sig_msgs, &heard->link);
}

static bool compare_ams(weir_team_t *team)
{
    weir_comm_t *comm = team->child.comm;
    weir_list_for_each (link, &team->sig_msgs) {
        heard_t *heard = heard_at(link);
        if (heard->am.sig_msg.serial != team->serial)
            continue;
        compare(team, &heard->am.sig_msg, heard->source);
        const int local_rank = weir_local_rank_of(team, heard->source);
        if (local_rank >= 0) {
            weir_islands_hear(team, local_rank, &heard->am.sig_msg);
            team->unheard &= ~(1u << local_rank);
        }
        if (heard->am.host_sync.bytes && weir_comm_is_open(comm))
            weir_comm_check(comm,
                            weir_host_sync_map(&heard->am.host_sync, comm->size, &team->host_sync));
        team->sig_msgs_missing--;
        weir_list_remove(link);
        free(heard);
    }
    return team->sig_msgs_missing == 0 && weir_host_sync_seal(&team->host_sync);
}

/* Through the host sync area ------------------------------------------------------------------- */

static bool compare_slots(weir_team_t *team)
{
    const weir_host_sync_t *sync = &team->host_sync;
    if (!team->sig_msgs_missing)
        return true;
    if (weir_host_sync_missing_rank(sync) >= 0)
        return false;
    for (int rank = 0; rank < sync->size; rank++) {
        const weir_sig_msg_t *sig_msg = &weir_host_slot(sync, rank, sync->round)->sig_msg;
        compare(team, sig_msg, rank);
        weir_islands_hear(team, rank, sig_msg);
    }
    team->sig_msgs_missing = 0;
    return true;
}

/* Common to both ------------------------------------------------------------------------------- */

void weir_sig_check_begin(weir_team_t *team, bool is_for_channel, uint64_t balance)
{
    const int rank = team->child.comm->rank;
    const weir_sig_msg_t sig_msg = {team->call.signature,
                                    team->serial,
                                    team->res ? weir_load(&weir_coll_res_page(team->res)->fused)
                                              : 0,
                                    balance,
                                    is_for_channel,
                                    team->call.can_node_reduce,
                                    team->call.reaches};
    team->all_can_node_reduce = true;
    weir_islands_hear(team, team->local_rank, &sig_msg);
    team->may_wake = team->can_fuse;
    team->wake_at = 0;
    /* An abort may have cut the last channel short, and a peer would mistake this round for the
     * next round of that channel. */
    if (!weir_comm_is_open(team->child.comm)) {
        team->sig_msgs_missing = 0;
        return;
    }
    if (!weir_uses_host_sync(team, team->serial)) {
        send_ams(team, &sig_msg);
        return;
    }
    weir_host_slot(&team->host_sync, rank, team->host_sync.round + 1)->sig_msg = sig_msg;
    weir_host_sync_tell(&team->host_sync, rank);
    team->sig_msgs_missing = team->host_sync.size - 1;
}

/* A peer with GPU resources may have a waiting kernel, which only that peer's progress thread can
 * make fall back. */
static void wake_peers(weir_team_t *team)
{
    const weir_comm_t *comm = team->child.comm;
    const uint64_t now = weir_now();
    if (!team->wake_at)
        team->wake_at = now + (team->has_exec_kernel ? 0 : PATIENCE_WITH_CALLERS);
    if (now < team->wake_at)
        return;
    team->may_wake = false;
    for (int rank = 0; rank < comm->size; rank++)
        if (rank != comm->rank && team->infos[rank].kind)
            weir_peer_wake(weir_comm_peer(comm, rank));
}

bool weir_sig_check_advance(weir_team_t *team)
{
    const bool is_over =
        weir_uses_host_sync(team, team->serial) ? compare_slots(team) : compare_ams(team);
    if (!is_over && team->may_wake)
        wake_peers(team);
    return is_over;
}

int weir_sig_check_awaited_rank(const weir_team_t *team)
{
    const weir_comm_t *comm = team->child.comm;
    if (weir_uses_host_sync(team, team->serial))
        return weir_host_sync_missing_rank(&team->host_sync);
    if (team->unheard)
        return team->local_ranks[__builtin_ctz(team->unheard)];
    return team->sig_msgs_missing ? (comm->rank + comm->size - 1) % comm->size : -1;
}

const weir_sig_msg_t *weir_sig_check_peek(const weir_team_t *team, uint64_t serial)
{
    const weir_host_sync_t *sync = &team->host_sync;
    for (int rank = 0; weir_uses_host_sync(team, serial) && rank < sync->size; rank++)
        if (weir_host_sync_has(sync, rank, sync->round + 1))
            return &weir_host_slot(sync, rank, sync->round + 1)->sig_msg;
    weir_list_for_each (link, &team->sig_msgs)
        if (heard_at(link)->am.sig_msg.serial == serial)
            return &heard_at(link)->am.sig_msg;
    return NULL;
}

void weir_sig_check_destroy(weir_team_t *team)
{
    weir_list_for_each (link, &team->sig_msgs)
        free(heard_at(link));
    weir_host_sync_close(&team->host_sync);
}
