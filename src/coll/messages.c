/*
 * A schedule's sends and receives, as internal messages on host memory.
 *
 * A large block for a local rank need not leave the GPUs. Its receiver first sends a clear to send,
 * which may offer a slot in its stages. If the sender's kernel can write there, it does, and the
 * message that follows is empty. So no two ranks need to know each other's memory or links.
 *
 * With GPUDirect RDMA, each end of a large message between nodes may be the stages instead.
 */
#include "coll/team.h"

#include <inttypes.h>

/* A send passes through these in order, but skips those that it has no need of. A receive begins
 * with AWAITS_END, and after an abort every message goes there. */
enum { AWAITS_CTS, AWAITS_DATA, AWAITS_PUSH, AWAITS_END, HAS_ENDED };

typedef struct {
    weir_coll_msg_t *msg;
    weir_coll_block_t block; /* the first */
} context_t;

static bool sends(const weir_schedule_step_t *step)
{
    return step->kind == WEIR_DO_SEND;
}

static context_t context_of(const weir_executor_t *executor, weir_slice_t *slice,
                            weir_coll_msg_t *msg)
{
    return (context_t){msg, {executor, slice, sends(msg->step) ? msg->step->from : msg->step->to}};
}

static weir_coll_block_t block_at(const context_t *context, int i)
{
    weir_coll_block_t block = context->block;
    block.place.index += i;
    block.place.slot += i;
    return block;
}

static size_t bytes_of(const context_t *context)
{
    const int count = context->msg->step->count;
    return count ? weir_coll_block_bytes(context->block) * (size_t)count : 0;
}

/* The tag hashes the serial and the signature, so that different calls do not match. Each message
 * that may be under way between two ranks has its own, so they can be posted in any order. */
static void post(const context_t *context, bool is_cts, void *buffer, size_t bytes,
                 bool uses_stages)
{
    const weir_executor_t *executor = context->block.executor;
    weir_coll_msg_t *msg = context->msg;
    const uint64_t hash = executor->call->signature.digest + executor->serial * 0x9e3779b9;
    const uint64_t number = (2 * (uint64_t)msg->step->number + is_cts) * WEIR_SLICES_AT_ONCE +
                            context->block.slice->number % WEIR_SLICES_AT_ONCE;
    weir_internal_msg_t posted = {.sends = sends(msg->step) != is_cts,
                                  .buffer = bytes ? buffer : NULL,
                                  .bytes = bytes,
                                  .peer = msg->step->peer,
                                  .tag = WEIR_FIRST_COLLECTIVE_TAG +
                                         (int)((hash + number) % WEIR_FIRST_COLLECTIVE_TAG)};
    if (uses_stages) {
        posted.gpu_region = executor->stages_region;
        posted.in_gpu_region =
            executor->stages_region->net.base + weir_coll_block_in_stages(context->block);
    }
    weir_comm_check(executor->comm,
                    weir_internal_msg_post(executor->comm, &posted,
                                           is_cts ? &msg->cts_request : &msg->request));
}

static bool suits_adapter(const context_t *context)
{
    const weir_executor_t *executor = context->block.executor;
    return weir_executor_suits_adapter(executor, bytes_of(context)) &&
           (weir_comm_peer(executor->comm, context->msg->step->peer)->caps & WEIR_CAP_GPU_DIRECT);
}

static int post_data(const context_t *context, bool uses_stages)
{
    const size_t bytes = bytes_of(context);
    post(context, false, bytes ? weir_coll_block_on_host(context->block) : NULL, bytes,
         uses_stages);
    return AWAITS_END;
}

static int report_sizes(const context_t *context, const char *bound, uint64_t peers_bytes)
{
    weir_comm_t *comm = context->block.executor->comm;
    const weir_schedule_step_t *step = context->msg->step;
    const uint64_t own = weir_coll_block_whole_bytes(context->block);
    weir_comm_check(comm, weir_fail(WEIR_ERR_ARGUMENT,
                                    "the ranks disagree on %s: rank %d sends %s%" PRIu64
                                    " bytes, but rank %d receives %" PRIu64,
                                    weir_collective_names[context->block.executor->schedule->call],
                                    sends(step) ? comm->rank : step->peer, bound,
                                    sends(step) ? own : peers_bytes,
                                    sends(step) ? step->peer : comm->rank,
                                    sends(step) ? peers_bytes : own));
    return AWAITS_END;
}

/* Sending -------------------------------------------------------------------------------------- */

/* 0 unless the block can go there. */
static uint64_t offered_address(const context_t *context)
{
    const weir_executor_t *executor = context->block.executor;
    const weir_topo_t *topo = executor->schedule->topo;
    const weir_coll_msg_t *msg = context->msg;
    if (msg->cts.offset == WEIR_ABSENT || !executor->peer_sync ||
        !weir_coll_kernel_reaches(context->block))
        return 0;
    const uint64_t sync = executor->peer_sync[weir_index_in_node(topo, msg->step->peer)];
    return sync ? sync + offsetof(weir_coll_sync_t, stages) + msg->cts.offset : 0;
}

static bool are_all_in(const context_t *context, weir_where_t where)
{
    bool are_in = true;
    for (int i = 0; i < context->msg->step->count; i++)
        are_in &= weir_coll_block_is_in(block_at(context, i), where);
    return are_in;
}

static int await_data(const context_t *context)
{
    const uint64_t offered = offered_address(context);
    if (offered)
        return weir_coll_block_push(context->block, offered, &context->msg->pushed) ? AWAITS_PUSH
                                                                                    : AWAITS_DATA;
    const bool uses_stages = suits_adapter(context) && are_all_in(context, WEIR_ON_GPU) &&
                             !are_all_in(context, WEIR_ON_HOST);
    bool has_all = true;
    for (int i = 0; i < context->msg->step->count; i++)
        has_all &=
            (uses_stages ? weir_coll_block_stage : weir_coll_block_fetch)(block_at(context, i));
    return has_all ? post_data(context, uses_stages) : AWAITS_DATA;
}

static int await_cts(const context_t *context)
{
    weir_coll_msg_t *msg = context->msg;
    if (!weir_internal_msg_finish(&msg->cts_request))
        return AWAITS_CTS;
    return msg->cts.block_bytes == weir_coll_block_whole_bytes(context->block)
               ? AWAITS_DATA
               : report_sizes(context, "", msg->cts.block_bytes);
}

static int await_push(const context_t *context)
{
    if (!weir_executor_has_passed(context->block.executor, context->msg->pushed))
        return AWAITS_PUSH;
    post(context, false, NULL, 0, false);
    return AWAITS_END;
}

/* Receiving ------------------------------------------------------------------------------------ */

static bool is_wanted_on_gpu(weir_coll_block_t block)
{
    return block.place.space == WEIR_TMP || block.executor->call->is_on_gpu[WEIR_OUT];
}

static void send_cts(const context_t *context)
{
    const weir_coll_block_t block = context->block;
    const weir_executor_t *executor = block.executor;
    const bool offers = executor->stages && is_wanted_on_gpu(block) && bytes_of(context) &&
                        weir_coll_block_whole_bytes(block) * (uint64_t)executor->schedule->parts >=
                            WEIR_COLL_EARLY_BYTES;
    weir_coll_cts_t *cts = &context->msg->cts;
    *cts = (weir_coll_cts_t){offers ? weir_coll_block_in_stages(block) : WEIR_ABSENT,
                             weir_coll_block_whole_bytes(block)};
    post(context, true, cts, sizeof *cts, false);
}

static void check_arrival(const context_t *context)
{
    const weir_executor_t *executor = context->block.executor;
    weir_coll_msg_t *msg = context->msg;
    const size_t sent = msg->request->sent_bytes;
    const bool was_pushed = msg->cts.offset != WEIR_ABSENT && !sent;
    msg->is_on_gpu = was_pushed || msg->request->path == WEIR_PATH_GPUDIRECT;
    if (!was_pushed && sent != msg->request->bytes && weir_comm_is_open(executor->comm))
        report_sizes(context, sent == executor->slice_bytes ? "at least " : "",
                     context->block.slice->number * executor->slice_bytes + sent);
}

/* Both ----------------------------------------------------------------------------------------- */

static int await_end(const context_t *context)
{
    weir_coll_msg_t *msg = context->msg;
    if (!weir_internal_msg_finish(&msg->cts_request) ||
        (msg->request && !msg->request->is_complete))
        return AWAITS_END;
    if (msg->request && !sends(msg->step))
        check_arrival(context);
    weir_internal_msg_finish(&msg->request);
    return HAS_ENDED;
}

static bool advance(const context_t *context)
{
    static int (*const phases[])(const context_t *) = {[AWAITS_CTS] = await_cts,
                                                       [AWAITS_DATA] = await_data,
                                                       [AWAITS_PUSH] = await_push,
                                                       [AWAITS_END] = await_end};
    weir_coll_msg_t *msg = context->msg;
    const int first = msg->phase;
    for (int before = -1; msg->phase != before && msg->phase != HAS_ENDED;) {
        before = weir_comm_is_open(context->block.executor->comm) ? msg->phase : AWAITS_END;
        msg->phase = phases[before](context);
    }
    return msg->phase != first;
}

/* Only sender and receiver know an alltoallv block's size. The last slice is always short, even
 * empty, so a mismatch always shows in the length of some slice. */
static bool is_past_end(weir_coll_block_t block)
{
    return block.executor->call->signature.kind == WEIR_ALLTOALLV &&
           block.slice->number * block.executor->slice_bytes > weir_coll_block_whole_bytes(block);
}

/* Both ends must decide alike. */
static bool has_cts(const weir_executor_t *executor, const weir_schedule_step_t *step)
{
    return step->count == 1 && weir_is_worth_keeping_on_gpu(&executor->call->signature) &&
           weir_share_node(executor->schedule->topo, executor->comm->rank, step->peer);
}

bool weir_coll_msg_begin(const weir_executor_t *executor, weir_slice_t *slice,
                         const weir_schedule_step_t *step)
{
    weir_coll_msg_t *msg = &slice->msgs[slice->posted];
    *msg = (weir_coll_msg_t){step, AWAITS_DATA, .cts.offset = WEIR_ABSENT};
    const context_t context = context_of(executor, slice, msg);
    for (int i = 0; i < step->count; i++)
        if (!weir_coll_block_claim(block_at(&context, i), !sends(step)))
            return false;
    if (is_past_end(context.block))
        return true;
    slice->posted++;
    if (!sends(step))
        msg->phase =
            post_data(&context, suits_adapter(&context) && is_wanted_on_gpu(context.block));
    if (has_cts(executor, step) && sends(step)) {
        post(&context, true, &msg->cts, sizeof msg->cts, false);
        msg->phase = AWAITS_CTS;
    } else if (has_cts(executor, step)) {
        send_cts(&context);
    }
    advance(&context);
    return true;
}

bool weir_coll_msgs_advance(const weir_executor_t *executor, weir_slice_t *slice)
{
    bool moved = false;
    for (int i = slice->finished; i < slice->posted; i++) {
        const context_t context = context_of(executor, slice, &slice->msgs[i]);
        moved |= advance(&context);
        slice->finished += i == slice->finished && context.msg->phase == HAS_ENDED;
    }
    return moved;
}

void weir_coll_msgs_end_round(const weir_executor_t *executor, weir_slice_t *slice)
{
    for (weir_coll_msg_t *msg = slice->msgs; msg < slice->msgs + slice->posted; msg++) {
        const context_t context = context_of(executor, slice, msg);
        for (int i = 0; !sends(msg->step) && i < msg->step->count; i++)
            weir_coll_block_written(block_at(&context, i),
                                    msg->is_on_gpu ? WEIR_ON_GPU : WEIR_ON_HOST);
    }
    slice->posted = slice->finished = 0;
}
