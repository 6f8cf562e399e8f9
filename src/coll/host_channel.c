/*
 * A collective on host memory in one node. The CPUs run one channel (kernel/channel.h) over the
 * host sync area, each in place of a thread block.
 *
 * The first round carries the signature messages too. If one says that its rank cannot take part,
 * no rank has output but its own block yet, and all go on with a schedule.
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

static inline char *weir_stages_of(const weir_coll_ctx_t *self, unsigned rank)
{
    const weir_team_t *team = weir_container_of(self, member_t, ctx)->team;
    return weir_host_slot(&team->host_sync, (int)rank, 0)->stage;
}

static inline unsigned weir_stage_offset(const weir_coll_ctx_t *self, uint64_t round)
{
    (void)self;
    return (round + 1) % 2 * sizeof(weir_host_slot_t);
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
    self->round++;
    member->has_agreed = is_open && (member->has_agreed || can_all_take_part(member));
    return member->has_agreed;
}

/* An alltoallv's largest block is known only after the first round. */
static bool run(member_t *member)
{
    const weir_signature_t *signature = &member->team->call.signature;
    weir_list_moves(&member->ctx);
    if (signature->kind == WEIR_ALLTOALLV || !signature->bytes)
        return weir_meet(&member->ctx) && weir_run_channel(&member->ctx, member->largest, false);
    return weir_run_channel(&member->ctx, member->ctx.launch->part_bytes, false);
}

bool weir_host_channel_run(weir_team_t *team, const weir_span_t *spans)
{
    const weir_comm_t *comm = team->child.comm;
    const weir_signature_t *signature = &team->call.signature;
    if (!weir_uses_host_sync(team, team->serial) || weir_needs_schedule(signature) ||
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
    weir_lay_out_channels(&wide.launch, WEIR_HOST_STAGE_BYTES);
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
        weir_team_log_proto(team, signature, has_two_phases ? "in two phases" : "in one shot",
                            "the CPUs in shared memory");
    return has_run;
}
