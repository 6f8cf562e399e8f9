/* The CPU's part in a replay. Whichever thread polls does it, so it makes no CUDA call. */
#include "base/sizes.h"
#include "gpu/registry.h"
#include "p2p/graph/branch.h"
#include "p2p/graph/kernel.h"
#include "p2p/internal.h"
#include "proxy/fifo.h"

_Static_assert(sizeof(weir_launch_t) <= sizeof((weir_dev_segment_t *)0)->relayed_launches[0],
               "a launch can be relayed");

/* Starting ------------------------------------------------------------------------------------- */

static void map_peer(weir_cuda_work_t *work)
{
    const weir_graphs_t *graphs = weir_container_of(work, weir_graphs_t, mapping);
    weir_process_t *process = graphs->unmapped;
    weir_gpu_t *gpu = graphs->gpu;
    weir_progress_unlock();
    weir_registry_map(gpu, process);
    weir_progress_lock();
}

/* A peer may have opened its GPU, or registered a buffer, since the capture. */
static void keep_mappings_current(weir_graphs_t *graphs, const weir_request_t *model)
{
    const weir_peer_t *peer = weir_comm_peer(model->comm, model->peer);
    if (model->op.gpu != graphs->gpu || peer->link != WEIR_LINK_SHM ||
        weir_registry_is_current(graphs->gpu, peer->process))
        return;
    graphs->unmapped = peer->process;
    graphs->mapping.run = map_peer;
    weir_cuda_work_post(&graphs->mapping);
}

static weir_status_t fail_for_two_copies(void)
{
    return weir_fail(WEIR_ERR_STATE, "two copies of a graph that has messages ran at once");
}

static weir_status_t post(weir_captured_call_t *call)
{
    const weir_request_t *model = &call->model;
    WEIR_TRY(weir_error_raise(&model->comm->failure));
    if (!call->has_wait)
        return weir_fail(WEIR_ERR_STATE,
                         "a graph was launched whose %s, with peer %d and tag %d, was not awaited "
                         "in its capture",
                         call->function, model->peer, weir_tag_from_graph(model->tag));
    if (call->request)
        return fail_for_two_copies();
    keep_mappings_current(call->branch->graphs, model);
    return weir_request_repeat(model, &call->memory, &call->request);
}

/* The peer counts on the message, so a failure aborts. */
static void start(weir_captured_call_t *call)
{
    weir_comm_t *comm = call->model.comm;
    weir_comm_check(comm, post(call));
    weir_error_keep(&call->branch->stream->late_error, weir_error_raise(&comm->failure));
}

/* Waiting -------------------------------------------------------------------------------------- */

static void add_awaited(weir_batch_t *batch, const weir_graph_cmd_t *cmd, weir_request_t *request)
{
    if (!request || !request->is_unawaited)
        return;
    weir_request_mark_awaited(request, cmd->branch->stream);
    request->starts_before_wait = 0; /* the stream's other calls may lie behind the graph */
    if (request->is_complete)
        return;
    request->op.is_attended = !cmd->waits_in_stream && request->op.gpu == batch->gpu;
    weir_batch_add(batch, &request->op, &cmd->branch->queue, WEIR_WORK_AWAIT);
}

/* Returns the count of work items. */
static unsigned write_launch(const weir_graph_cmd_t *cmd)
{
    weir_branch_t *branch = cmd->branch;
    weir_batch_t batch;
    weir_launch_header_t *header = &batch.launch.header;
    weir_batch_init(&batch, branch->graphs->gpu, true);
    for (size_t i = 0; i < cmd->count; i++)
        add_awaited(&batch, cmd, cmd->calls[i]->request);
    if (header->count == 0)
        return 0;
    weir_batch_add_others(&batch, &branch->queue);
    /* That leaves out the open operations whose waits are enqueued behind the graph. */
    header->others_come_late |= !header->open_ops;
    header->open_ops = weir_gpu_open_ops(batch.gpu);
    /* The capture has fixed the grid. */
    header->has_block_for_each_slot &= batch.slots <= cmd->blocks;
    for (unsigned i = 0; i < header->count; i++)
        batch.launch.works[i].first_block %= cmd->blocks;
    memcpy(&weir_branch_page(branch)->launch, &batch.launch,
           offsetof(weir_launch_t, works) + header->count * sizeof(weir_work_t));
    return header->count;
}

static bool is_ready(const weir_graph_cmd_t *cmd, const weir_captured_call_t *call)
{
    if (!call || !call->request)
        return true;
    return cmd->kind == WEIR_CMD_ENVELOPES
               ? weir_request_is_settled(call->request)
               : weir_request_can_finish(call->request, cmd->branch->graphs->gpu);
}

static bool are_all_ready(weir_stream_wait_t *answer)
{
    weir_branch_t *branch = weir_container_of(answer, weir_branch_t, answer);
    const weir_graph_cmd_t *cmd = branch->unanswered;
    while (branch->settled < cmd->count && is_ready(cmd, cmd->calls[branch->settled]))
        branch->settled++;
    return branch->settled == cmd->count;
}

static weir_envelope_t envelope_of(const weir_captured_call_t *call)
{
    if (!call || call->model.peer == WEIR_PROC_NULL)
        return (weir_envelope_t){.source = call ? WEIR_PROC_NULL : WEIR_ANY_SOURCE,
                                 .tag = WEIR_ANY_TAG};
    weir_envelope_t envelope = call->request
                                   ? call->request->envelope
                                   : (weir_envelope_t){.source = call->model.peer,
                                                       .status = call->model.comm->failure.status};
    envelope.tag = weir_tag_from_graph(call->model.tag);
    return envelope;
}

static void end_cmd(weir_branch_t *branch)
{
    const weir_graph_cmd_t *cmd = branch->unanswered;
    branch->unanswered = NULL;
    weir_list_remove(&branch->cb.link);
    for (size_t i = 0; i < cmd->count && (cmd->kind == WEIR_CMD_ENVELOPES || !cmd->envelopes);
         i++) {
        weir_captured_call_t *call = cmd->calls[i];
        if (!call || !call->request || call->request->is_unawaited)
            continue;
        weir_request_release(call->request);
        call->request = NULL;
    }
}

static bool try_to_answer(weir_progress_cb_t *cb)
{
    weir_branch_t *branch = weir_container_of(cb, weir_branch_t, cb);
    const weir_graph_cmd_t *cmd = branch->unanswered;
    if (cmd->kind == WEIR_CMD_ENVELOPES) {
        if (!are_all_ready(&branch->answer))
            return false;
        for (size_t i = 0; i < cmd->count; i++)
            cmd->envelopes[i] = envelope_of(cmd->calls[i]);
    }
    if (!cmd->waits_in_stream)
        weir_stream_wait_release(&branch->answer);
    else if (!weir_stream_wait_progress(&branch->answer))
        return false;
    end_cmd(branch);
    return true;
}

static void abort_calls(const weir_graph_cmd_t *cmd)
{
    for (size_t i = 0; i < cmd->count; i++)
        if (cmd->calls[i])
            weir_comm_fail(cmd->calls[i]->model.comm, fail_for_two_copies());
}

static void begin_answer(const weir_graph_cmd_t *cmd)
{
    weir_branch_t *branch = cmd->branch;
    if (branch->unanswered) {
        abort_calls(branch->unanswered);
        end_cmd(branch);
    }
    branch->unanswered = cmd;
    branch->settled = 0;
    branch->answer.value = WEIR_NO_WORKS + (cmd->kind == WEIR_CMD_WAIT ? write_launch(cmd) : 0);
    branch->answer.can_finish = are_all_ready;
    branch->cb.poll = try_to_answer;
    if (!try_to_answer(&branch->cb))
        weir_progress_cb_add(&branch->cb);
}

/* Commands ------------------------------------------------------------------------------------- */

/* A start may have to wait for an op slot, which an earlier request is about to give back. */
static bool is_held_up(const weir_graph_cmd_t *cmd)
{
    return cmd->starts && !weir_op_slots_free(true) && weir_comm_is_open(cmd->calls[0]->model.comm);
}

static const weir_graph_cmd_t *cmd_in(const weir_proxy_cmd_t *cell)
{
    return (const weir_graph_cmd_t *)(uintptr_t)cell->value;
}

bool weir_graphs_serve(weir_graphs_t *graphs)
{
    const weir_fifo_t fifo = weir_graph_fifo(weir_graphs_page(graphs));
    unsigned served = 0;
    for (const weir_proxy_cmd_t *cell; served < fifo.depth && (cell = weir_fifo_peek(fifo));
         served++) {
        const weir_graph_cmd_t *cmd = cmd_in(cell);
        if (cmd && is_held_up(cmd))
            break;
        weir_fifo_pop(fifo);
        if (cmd && cmd->starts)
            start(cmd->calls[0]);
        if (cmd && cmd->kind != WEIR_CMD_START)
            begin_answer(cmd);
    }
    return served > 0;
}

void weir_branch_drop_cmds(const weir_branch_t *branch)
{
    const weir_fifo_t fifo = weir_graph_fifo(weir_graphs_page(branch->graphs));
    for (weir_proxy_cmd_t *cell = fifo.cmds; cell < fifo.cmds + fifo.depth; cell++)
        if (weir_load_acquire(&cell->stamp) > *fifo.taken && cmd_in(cell) &&
            cmd_in(cell)->branch == branch)
            cell->value = 0;
}
