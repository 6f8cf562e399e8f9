/*
 * How CPUs check that all ranks made the same call.
 *
 * Where kernels may fuse, no rank may finish before every kernel has retracted its signature word.
 * So all ranks hear from all: by active messages the first time, and then through the host sync
 * area. Elsewhere each rank sends its signature message to the next.
 *
 * The tags of a call's messages hash its signature. So a call in which each rank depends on all
 * cannot end unless they agree, and sends the signature message only if it is slow to end.
 */
#include "base/log.h"
#include "base/thread.h"
#include "coll/team.h"

#include <stdlib.h>

/* A peer that calls on its CPU is rarely later than this, and waking its thread would slow it. */
#define PATIENCE_WITH_CALLERS (20 * WEIR_MICROSECOND)
#define PATIENCE_WITH_SCHEDULE (20 * WEIR_MILLISECOND)

typedef struct {
    weir_link_t link;
    int source;
    weir_sig_am_t am;
} heard_t;

static heard_t *heard_at(weir_link_t *link)
{
    return weir_container_of(link, heard_t, link);
}

static void compare(weir_team_t *team, const weir_sig_msg_t *heard, int source)
{
    weir_comm_t *comm = team->child.comm;
    if (heard->signature.digest != team->call.signature.digest)
        weir_comm_fail(comm, weir_signatures_differ(&team->call.signature, comm->rank,
                                                    &heard->signature, source));
    if (heard->reaches == WEIR_REACHES_SOME)
        team->is_split = true;
}

static weir_sig_msg_t own_sig_msg(const weir_team_t *team, bool is_for_channel, uint64_t balance)
{
    return (weir_sig_msg_t){team->call.signature,
                            team->serial,
                            team->res ? weir_load(&weir_coll_res_page(team->res)->fused) : 0,
                            balance,
                            is_for_channel,
                            team->call.reaches};
}

static bool depends_on_all(const weir_team_t *team)
{
    const unsigned call = weir_call_of(&team->call.signature);
    return !weir_has_root(call) && !weir_is_scan(call);
}

/* By active messages --------------------------------------------------------------------------- */

/* A rank may have run out of descriptors, or lost the right to open its peers' files. */
static void check_host_sync(weir_team_t *team, weir_status_t status)
{
    const uint32_t refusal = WEIR_COLL_AM_NO_HOST_SYNC;
    if (status == WEIR_OK)
        return;
    weir_log(WEIR_LOG_INFO, "collectives on communicator %s use messages, not shared memory: %s",
             team->child.comm->name, weir_last_error());
    weir_host_sync_refuse(&team->host_sync);
    if (weir_comm_is_open(team->child.comm))
        weir_team_tell_local_ranks(team, &refusal, sizeof refusal);
}

static void tell_all(weir_team_t *team, const weir_sig_msg_t *sig_msg)
{
    weir_comm_t *comm = team->child.comm;
    if (comm->rank == 0 && comm->size > 1 && !team->host_sync.is_refused)
        check_host_sync(team, weir_host_sync_create(comm->size, &team->host_sync));
    const weir_sig_am_t am = {WEIR_COLL_AM_SIGNATURE, 0, *sig_msg, team->host_sync.key};
    team->sig_msgs_missing = comm->size - 1;
    team->unheard = (1U << comm->size) - 1 - (1U << comm->rank);
    if (weir_comm_is_open(comm))
        weir_team_tell_local_ranks(team, &am, sizeof am);
}

static void tell_next(const weir_team_t *team)
{
    const weir_comm_t *comm = team->child.comm;
    const weir_sig_am_t am = {WEIR_COLL_AM_SIGNATURE, .sig_msg = own_sig_msg(team, false, 0)};
    weir_child_send(&team->child, (comm->rank + 1) % comm->size, &am, sizeof am);
}

void weir_sig_check_hear(weir_team_t *team, int source, const weir_sig_am_t *am)
{
    if (am->sig_msg.serial < team->serial)
        return;
    heard_t *heard = malloc(sizeof *heard);
    if (!heard) {
        weir_progress_check(weir_fail_memory("a collective"));
        return;
    }
    heard->source = source;
    memcpy(&heard->am, am, sizeof heard->am);
    weir_list_append(&team->sig_msgs, &heard->link);
}

static void compare_am(weir_team_t *team, const heard_t *heard)
{
    weir_comm_t *comm = team->child.comm;
    compare(team, &heard->am.sig_msg, heard->source);
    if (team->can_fuse)
        team->unheard &= ~(1U << heard->source);
    if (heard->am.host_sync.bytes && weir_comm_is_open(comm) && !team->host_sync.is_refused)
        check_host_sync(team,
                        weir_host_sync_map(&heard->am.host_sync, comm->size, &team->host_sync));
    team->sig_msgs_missing -= team->sig_msgs_missing > 0;
}

static bool compare_ams(weir_team_t *team)
{
    weir_list_for_each (link, &team->sig_msgs) {
        heard_t *heard = heard_at(link);
        if (heard->am.sig_msg.serial > team->serial)
            continue;
        if (heard->am.sig_msg.serial == team->serial)
            compare_am(team, heard);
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
    for (int rank = 0; rank < sync->size; rank++)
        compare(team, &weir_host_slot(sync, rank, sync->round)->sig_msg, rank);
    team->sig_msgs_missing = 0;
    return true;
}

/* Common to both ------------------------------------------------------------------------------- */

void weir_sig_check_begin(weir_team_t *team, bool is_for_channel, uint64_t balance)
{
    const int rank = team->child.comm->rank;
    const weir_sig_msg_t sig_msg = own_sig_msg(team, is_for_channel, balance);
    compare(team, &sig_msg, rank);
    team->is_due_to_tell = team->can_fuse || depends_on_all(team);
    team->tell_at = 0;
    team->sig_msgs_missing = 0;
    /* An abort may have cut the last channel short, and a peer would mistake this round for the
     * next round of that channel. */
    if (!weir_comm_is_open(team->child.comm))
        return;
    if (weir_uses_host_sync(team, team->serial)) {
        weir_host_slot(&team->host_sync, rank, team->host_sync.round + 1)->sig_msg = sig_msg;
        weir_host_sync_tell(&team->host_sync, rank);
        team->sig_msgs_missing = team->host_sync.size - 1;
    } else if (team->can_fuse) {
        tell_all(team, &sig_msg);
    } else if (!depends_on_all(team)) {
        tell_next(team);
        team->sig_msgs_missing = 1;
    }
}

/* True once, when the patience that began with the first call has run out. */
static bool is_time_to_tell(weir_team_t *team, uint64_t patience)
{
    if (!team->is_due_to_tell)
        return false;
    const uint64_t now = weir_now();
    if (!team->tell_at)
        team->tell_at = now + patience;
    team->is_due_to_tell = now < team->tell_at;
    return !team->is_due_to_tell;
}

/* A peer with GPU resources may have a waiting kernel, which only that peer's progress thread can
 * make fall back. */
static void wake_peers(weir_team_t *team)
{
    const weir_comm_t *comm = team->child.comm;
    for (int rank = 0; rank < comm->size; rank++)
        if (rank != comm->rank && team->infos[rank].kind)
            weir_peer_wake(weir_comm_peer(comm, rank));
}

bool weir_sig_check_advance(weir_team_t *team)
{
    const bool is_over =
        weir_uses_host_sync(team, team->serial) ? compare_slots(team) : compare_ams(team);
    if (team->can_fuse && !is_over &&
        is_time_to_tell(team, team->has_exec_kernel ? 0 : PATIENCE_WITH_CALLERS))
        wake_peers(team);
    if (!team->can_fuse && is_time_to_tell(team, PATIENCE_WITH_SCHEDULE) &&
        weir_comm_is_open(team->child.comm))
        tell_next(team);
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
