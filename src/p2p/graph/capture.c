/* Records sends, receives and waits as commands, and captures the kernels that will push those. */
#include "base/sizes.h"
#include "comm/timer.h"
#include "gpu/module.h"
#include "p2p/graph/branch.h"
#include "p2p/internal.h"
#include "profile/profile.h"

#include <stdlib.h>

static weir_function_t functions[] = {{.name = "weir_run_graph_cmd"}};
WEIR_MODULE(functions)

/* Kernels: without the progress lock ----------------------------------------------------------- */

static weir_status_t launch(const weir_graph_cmd_t *cmd, unsigned steps, unsigned threads)
{
    const weir_branch_t *branch = cmd->branch;
    weir_stream_t *stream = branch->stream;
    const weir_spin_words_t words = {
        weir_graphs_address(branch->graphs, &weir_branch_page(branch)->is_closed), 1, 0};
    const weir_graph_launch_t parameters = {weir_gpu_wait_ctx(stream->gpu, words),
                                            branch->graphs->page.address, (uintptr_t)cmd,
                                            branch->index, steps};
    const bool runs = steps & WEIR_GRAPH_RUN;
    const weir_kernel_t kernel = {
        functions,         runs ? cmd->blocks : 1,
        threads,           &parameters,
        sizeof parameters, runs && cmd->blocks == 1 ? WEIR_NEXT_ONE_BLOCK : WEIR_NEXT_ANY};
    return weir_occupancy_launch(stream->gpu, &stream->queue, &kernel);
}

/* The grid is the one that a stream has for operations whose protocols are not known yet. */
static weir_status_t launch_wait(const weir_graph_cmd_t *cmd, const weir_batch_t *grid)
{
    const unsigned threads = (unsigned)weir_max(weir_batch_threads(grid), WEIR_BLOCK_THREADS);
    unsigned asks = WEIR_GRAPH_CLEAR | WEIR_GRAPH_PUSH;
    if (cmd->waits_in_stream) {
        const weir_stream_wait_t wait = {.address = cmd->branch->answer.address,
                                         .value = WEIR_NO_WORKS};
        WEIR_TRY(launch(cmd, asks, WEIR_WARP_THREADS));
        WEIR_TRY(weir_stream_wait_enqueue(&wait, &cmd->branch->stream->queue));
        asks = 0;
    }
    if (cmd->blocks == 1)
        return launch(cmd, asks | WEIR_GRAPH_FETCH | WEIR_GRAPH_RUN, threads);
    WEIR_TRY(launch(cmd, asks | WEIR_GRAPH_FETCH | WEIR_GRAPH_RELAY, WEIR_BLOCK_THREADS));
    if (!grid->may_wait_wide)
        return launch(cmd, WEIR_GRAPH_RUN, threads);
    WEIR_TRY(launch(cmd, WEIR_GRAPH_RUN | WEIR_GRAPH_FIRST, threads));
    return launch(cmd, WEIR_GRAPH_RUN | WEIR_GRAPH_SECOND, threads);
}

/* Commands: with the lock, which they drop ----------------------------------------------------- */

static weir_graph_cmd_t *add_cmd(weir_branch_t *branch, weir_graph_cmd_kind_t kind, size_t room)
{
    weir_graph_cmd_t *cmd = calloc(1, sizeof *cmd + room * sizeof(weir_captured_call_t *));
    if (!cmd)
        return NULL;
    cmd->branch = branch;
    cmd->kind = kind;
    weir_list_append(&branch->cmds, &cmd->link);
    return cmd;
}

static weir_status_t launch_small(const weir_graph_cmd_t *cmd, unsigned steps)
{
    weir_progress_unlock();
    const weir_status_t status = launch(cmd, steps, WEIR_WARP_THREADS);
    weir_progress_lock();
    return status;
}

static weir_status_t capture_start(weir_captured_call_t *call)
{
    weir_graph_cmd_t *cmd = add_cmd(call->branch, WEIR_CMD_START, 1);
    if (!cmd)
        return weir_fail_memory("a request");
    cmd->starts = true;
    cmd->calls[cmd->count++] = call;
    return launch_small(cmd, WEIR_GRAPH_PUSH);
}

static weir_status_t capture_wait_cmd(weir_graph_cmd_t *cmd)
{
    weir_stream_t *stream = cmd->branch->stream;
    const bool spins = weir_gpu_spins(stream->gpu);
    weir_batch_t grid = {0};
    for (size_t i = 0; i < cmd->count; i++) {
        const weir_gpu_op_t *op = &cmd->calls[i]->model.op;
        if (op->gpu != stream->gpu)
            continue;
        grid.slots += weir_slots_for(op->bytes);
        grid.may_wait_wide |= weir_slots_for(op->bytes) > 1;
        grid.largest = weir_max(grid.largest, op->bytes);
    }
    cmd->blocks = (unsigned)weir_clamp(grid.slots, 1, weir_gpu_most_blocks(stream->gpu));
    grid.blocks = cmd->blocks;
    weir_progress_unlock();
    cmd->waits_in_stream = !spins && !stream->queue.ops->captures_body(&stream->queue);
    const weir_status_t status = launch_wait(cmd, &grid);
    weir_progress_lock();
    return status;
}

static weir_captured_call_t *call_of(weir_request_t *handle)
{
    return handle ? weir_container_of(handle, weir_captured_call_t, model) : NULL;
}

static bool has_peer(const weir_request_t *handle)
{
    return handle && handle->peer != WEIR_PROC_NULL;
}

/* One kernel awaits only so many requests, and the others are open meanwhile. */
static weir_status_t capture_wait_cmds(weir_branch_t *branch, const weir_wait_t *wait)
{
    weir_wait_cursor_t cursor = {0};
    while (weir_wait_peek(wait, &cursor, has_peer)) {
        weir_graph_cmd_t *cmd =
            add_cmd(branch, WEIR_CMD_WAIT, weir_min(wait->count, WEIR_MOST_WORKS));
        if (!cmd)
            return weir_fail_memory("a wait");
        cmd->starts = wait->starts;
        cmd->envelopes = wait->envelopes;
        while (cmd->count < WEIR_MOST_WORKS && weir_wait_peek(wait, &cursor, has_peer))
            cmd->calls[cmd->count++] = call_of(weir_wait_take(wait, &cursor));
        WEIR_TRY(capture_wait_cmd(cmd));
    }
    return WEIR_OK;
}

static weir_status_t capture_envelopes(weir_branch_t *branch, const weir_wait_t *wait)
{
    weir_graph_cmd_t *cmd = add_cmd(branch, WEIR_CMD_ENVELOPES, wait->count);
    if (!cmd)
        return weir_fail_memory("a wait");
    cmd->envelopes = wait->envelopes;
    for (; cmd->count < wait->count; cmd->count++)
        cmd->calls[cmd->count] = call_of(wait->requests[cmd->count]);
    return launch_small(cmd, WEIR_GRAPH_CLEAR | WEIR_GRAPH_PUSH | WEIR_GRAPH_FETCH);
}

static weir_status_t capture_wait(weir_branch_t *branch, const weir_wait_t *wait)
{
    WEIR_TRY(capture_wait_cmds(branch, wait));
    if (wait->envelopes && wait->count)
        WEIR_TRY(capture_envelopes(branch, wait));
    for (size_t i = 0; i < wait->count; i++) {
        weir_captured_call_t *call = call_of(wait->requests[i]);
        if (!call)
            continue;
        branch->unawaited--;
        call->has_wait = true;
        call->model.is_unawaited = false;
        wait->requests[i] = NULL;
    }
    return WEIR_OK;
}

/* The calls ------------------------------------------------------------------------------------ */

static weir_status_t check_branches(const weir_branch_t *branch, const weir_wait_t *wait)
{
    for (size_t i = 0; i < wait->count; i++)
        if (wait->requests[i] && call_of(wait->requests[i])->branch != branch)
            return weir_fail(WEIR_ERR_ARGUMENT,
                             "weir_wait: requests[%zu] belongs to another capture, and can be "
                             "awaited only in that",
                             i);
    return WEIR_OK;
}

weir_status_t weir_graph_capture_wait(weir_stream_t *stream, uint64_t capture,
                                      const weir_wait_t *wait)
{
    weir_branch_t *branch = NULL;
    WEIR_TRY(weir_branch_enter("weir_wait", stream, capture, &branch));
    weir_status_t status = check_branches(branch, wait);
    if (status == WEIR_OK)
        status = capture_wait(branch, wait);
    weir_branch_leave(branch);
    return status;
}

/* Calls that are enqueued behind a launch must not take the op slots that it needs. */
static weir_status_t reserve_op_slot(weir_branch_t *branch)
{
    if (branch->unawaited == branch->op_slots) {
        WEIR_TRY(weir_op_slots_reserve());
        branch->op_slots++;
    }
    branch->unawaited++;
    return WEIR_OK;
}

static weir_captured_call_t *add_call(weir_branch_t *branch, const weir_call_t *call,
                                      const weir_request_t *prepared, const weir_memory_t *memory)
{
    weir_captured_call_t *added = calloc(1, sizeof *added);
    if (!added)
        return NULL;
    weir_request_t *model = &added->model;
    memcpy(model, prepared, offsetof(weir_request_t, desc));
    model->is_captured = true;
    model->range = NULL; /* the graph may outlast a registration */
    model->op.is_registered = false;
    model->op.queue = model->op.queue ? &branch->queue : NULL;
    model->profiled_call = weir_profile_clock() ? call->function : NULL;
    added->branch = branch;
    added->memory = *memory;
    added->function = call->function;
    weir_list_append(&branch->calls, &added->link);
    return added;
}

static weir_status_t capture_call(weir_branch_t *branch, const weir_call_t *call,
                                  const weir_request_t *prepared, const weir_memory_t *memory)
{
    WEIR_TRY(weir_error_raise(&call->comm->failure));
    WEIR_TRY(reserve_op_slot(branch));
    weir_captured_call_t *added = add_call(branch, call, prepared, memory);
    if (!added)
        return weir_fail_memory("a request");
    weir_request_t *handle = &added->model;
    if (!call->request)
        return capture_wait(branch, &(weir_wait_t){.count = 1,
                                                   .requests = &handle,
                                                   .envelopes = call->envelope,
                                                   .starts = true});
    if (has_peer(handle))
        WEIR_TRY(capture_start(added));
    handle->is_unawaited = true;
    *call->request = handle;
    return WEIR_OK;
}

weir_status_t weir_graph_capture_call(const weir_call_t *call, const weir_memory_t *memory,
                                      uint64_t capture)
{
    if (call->peer == WEIR_ANY_SOURCE ||
        (call->tag == WEIR_ANY_TAG && call->peer != WEIR_PROC_NULL))
        return weir_fail(WEIR_ERR_UNSUPPORTED,
                         "%s: stream is being captured, and a receive in a graph takes no "
                         "wildcard; name its %s",
                         call->function, call->peer == WEIR_ANY_SOURCE ? "source" : "tag");
    weir_call_t internal = *call;
    weir_request_t *prepared = NULL;
    weir_branch_t *branch = NULL;
    internal.comm = call->comm->paired;
    internal.tag = call->peer == WEIR_PROC_NULL ? 0 : weir_tag_in_graph(call->tag);
    WEIR_TRY(weir_call_prepare(&internal, memory, &prepared));
    weir_stream_begin_call(call->stream);
    weir_status_t status = weir_branch_enter(call->function, call->stream, capture, &branch);
    if (status == WEIR_OK) {
        status = capture_call(branch, &internal, prepared, memory);
        weir_branch_leave(branch);
    }
    weir_request_discard(prepared);
    weir_stream_end_call(call->stream);
    /* Any other call is counted by its replay's request. */
    if (status == WEIR_OK && call->peer == WEIR_PROC_NULL && weir_profile_clock())
        weir_timer_count_replays(call->stream, call->function);
    return status;
}
