/*
 * A collective on host memory in one node. The CPUs run one channel (kernel/channel.h) over the
 * host sync area, each in place of a thread block.
 *
 * The first round carries the signature messages too. If one says that its rank cannot take part,
 * no output has been written yet, and all ranks go on with a schedule.
 */
#include "base/sizes.h"
#include "coll/kernel/channel.h"
#include "coll/team.h"

typedef struct {
    weir_coll_ctx_t ctx;
    weir_team_t *team;
    bool has_agreed;
    uint64_t balance, largest;
} member_t;

static inline unsigned weir_stage_bytes(void)
{
    return WEIR_HOST_STAGE_BYTES;
}

static inline bool weir_reduces_own_part_unstaged(void)
{
    return true;
}

static inline char *weir_stage_of(const weir_coll_ctx_t *self, unsigned rank, uint64_t round)
{
    const weir_team_t *team = weir_container_of(self, member_t, ctx)->team;
    return weir_host_slot(&team->host_sync, (int)rank, round + 1)->stage;
}

static bool is_round_over(void *arg)
{
    weir_team_t *team = arg;
    return !weir_comm_is_open(team->child.comm) ||
           (team->sig_msgs_missing ? weir_sig_check_advance(team)
                                   : weir_host_sync_missing_rank(&team->host_sync) < 0);
}

/* Mismatched sizes are left to the schedule, which reports them. */
static bool can_all_take_part(member_t *member)
{
    const weir_host_sync_t *sync = &member->team->host_sync;
    uint64_t balance = 0;
    for (int rank = 0; rank < sync->size; rank++) {
        const weir_sig_msg_t *sig_msg = &weir_host_slot(sync, rank, sync->round)->sig_msg;
        if (!sig_msg->is_for_channel)
            return false;
        balance += sig_msg->balance;
        member->largest = weir_max(member->largest, sig_msg->signature.bytes);
    }
    return balance == 0;
}

static inline bool weir_meet(weir_coll_ctx_t *self)
{
    member_t *member = weir_container_of(self, member_t, ctx);
    weir_team_t *team = member->team;
    weir_progress_lock();
    if (member->has_agreed)
        weir_host_sync_tell(&team->host_sync, team->child.comm->rank);
    else
        weir_sig_check_begin(team, true, member->balance);
    weir_child_set_waiting(&team->child, true, 0);
    weir_progress_wait_without_cuda(is_round_over, team);
    weir_child_set_waiting(&team->child, false, 0);
    const bool is_open = weir_comm_is_open(team->child.comm);
    weir_progress_unlock();
    for (unsigned rank = 0; rank < self->launch->size; rank++)
        self->shared->sources[rank] = weir_stage_of(self, rank, self->round);
    self->round++;
    member->has_agreed = is_open && (member->has_agreed || can_all_take_part(member));
    return member->has_agreed;
}

/* An alltoallv's largest block is known only after the first round. */
static bool run(member_t *member)
{
    const weir_signature_t *signature = &member->team->call.signature;
    if (signature->kind == WEIR_ALLTOALLV || !signature->bytes)
        return weir_meet(&member->ctx) && weir_run_channel(&member->ctx, member->largest, false);
    return weir_run_channel(&member->ctx, signature->bytes, false);
}

bool weir_host_channel_run(weir_team_t *team, const weir_span_t *spans)
{
    const weir_comm_t *comm = team->child.comm;
    const weir_signature_t *signature = &team->call.signature;
    if (!weir_uses_host_sync(team, team->serial) || signature->forced != WEIR_AUTO ||
        !weir_comm_is_open(comm)) {
        weir_sig_check_begin(team, false, 0);
        return false;
    }
    const bool has_two_phases = weir_algorithm_select(signature, &team->topo) == WEIR_TWO_PHASE;
    weir_collective_block_t shared;
    weir_wide_launch_t wide;
    wide.launch = (weir_collective_launch_t){.call = team->call,
                                             .rank = (uint32_t)comm->rank,
                                             .size = (uint32_t)comm->size,
                                             .proto = has_two_phases ? WEIR_FUSE_TWO_PHASE
                                                                     : WEIR_FUSE_ONE_SHOT};
    member_t member = {weir_coll_ctx(&shared, &wide.launch, &wide, 0, 1), team, false, 0, 0};
    member.ctx.round = team->host_sync.round;
    if (spans)
        memcpy(wide.spans, spans, 2 * (size_t)comm->size * sizeof *spans);
    if (signature->kind == WEIR_ALLTOALLV)
        member.balance = weir_balance_of(spans, comm->rank, comm->size);
    weir_progress_unlock();
    const bool has_run = run(&member);
    weir_progress_lock();
    if (has_run)
        weir_team_log_proto(team, signature->kind, has_two_phases ? "in two phases" : "in one shot",
                            "the CPUs in shared memory");
    return has_run;
}
