/* Creating and destroying a team, and running its collectives on the CPU. */
#include "coll/team.h"

#include "base/log.h"
#include "proxy/fifo.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static weir_team_t *team_at(weir_comm_child_t *child)
{
    return weir_container_of(child, weir_team_t, child);
}

static void receive_am(weir_comm_child_t *child, int source, const void *text, size_t bytes)
{
    weir_team_t *team = team_at(child);
    const uint32_t kind = *(const uint32_t *)text;
    if (kind == WEIR_COLL_AM_SIGNATURE)
        weir_sig_check_hear(team, source, text);
    else if (kind == WEIR_COLL_AM_NO_HOST_SYNC)
        weir_host_sync_refuse(&team->host_sync);
    else
        memcpy(&team->infos[weir_index_in_node(&team->topo, source)], text, bytes);
}

void weir_team_tell_local_ranks(const weir_team_t *team, const void *am, size_t bytes)
{
    for (int local_rank = 0; local_rank < team->local_size; local_rank++)
        if (local_rank != team->local_rank)
            weir_child_send(&team->child, team->local_ranks[local_rank], am, bytes);
}

/* Makes a current or future kernel fall back if a peer's CPU has begun the same collective. */
static void update_fallback(weir_team_t *team, uint64_t serial)
{
    const weir_sig_msg_t *sig_msg = weir_sig_check_peek(team, serial);
    const uint64_t fallback = sig_msg ? sig_msg->fused + 1 : 0;
    uint64_t *word = &weir_coll_res_page(team->res)->fallback;
    if (weir_load(word) != fallback)
        weir_store(word, fallback);
}

/* Running -------------------------------------------------------------------------------------- */

void weir_team_log_proto(weir_team_t *team, const weir_signature_t *signature, const char *proto,
                         const char *doer)
{
    const char **logged = team->logged_protos[weir_call_of(signature)];
    weir_log(logged[0] == proto && logged[1] == doer ? WEIR_LOG_DEBUG : WEIR_LOG_INFO,
             "%s on communicator %s: %s, by %s", weir_collective_names[weir_call_of(signature)],
             team->child.comm->name, proto, doer);
    logged[0] = proto;
    logged[1] = doer;
}

static const weir_schedule_t *schedule_for(weir_team_t *team)
{
    const weir_signature_t *signature = &team->call.signature;
    const weir_algorithm_t algorithm = weir_algorithm_select(signature, &team->topo);
    const int rails = weir_rails_select(signature, &team->topo);
    const unsigned call =
        weir_call_of(signature) == WEIR_DOT ? WEIR_ALLREDUCE : weir_call_of(signature);
    weir_schedule_t *schedule = &team->schedules[call];
    weir_team_log_proto(team, signature, weir_algorithm_names[algorithm],
                        team->call.keeps_on_gpu ? "the CPU and the GPU" : "the CPU");
    if (schedule->algorithm == algorithm && schedule->root == signature->root &&
        schedule->rails == rails)
        return schedule;
    schedule->topo = &team->topo;
    schedule->call = call;
    schedule->algorithm = algorithm;
    schedule->rank = team->child.comm->rank;
    schedule->root = signature->root;
    schedule->rails = rails;
    weir_comm_check(team->child.comm, weir_schedule_build(schedule));
    return schedule;
}

/* `exec_blocks` is 0 unless a kernel has fallen back. */
static void begin(weir_team_t *team, const weir_collective_t *call, const weir_span_t *spans,
                  unsigned exec_blocks)
{
    team->call = *call;
    team->executor.spans = spans;
    team->dot = NULL;
    team->is_running = true;
    team->has_exec_kernel = exec_blocks != 0;
    team->has_host_buffer = call->early_bytes != 0; /* which the next kernel would overwrite */
    for (int side = WEIR_IN; side <= WEIR_OUT; side++)
        team->has_host_buffer |= call->buffers[side] && !call->is_on_gpu[side];
    if (exec_blocks)
        weir_exec_queue_begin(&team->res->exec_queue, exec_blocks);
}

/* Where kernels can fuse, a peer's may be using the stages for an earlier or a later call. */
static void lend_gpu_memory(const weir_team_t *team, weir_executor_t *executor)
{
    const weir_collective_t *call = &team->call;
    const bool is_staged = call->is_on_gpu[WEIR_IN] || call->is_on_gpu[WEIR_OUT];
    weir_coll_res_t *res = team->res;
    executor->exec_queue = team->has_exec_kernel || is_staged ? &res->exec_queue : NULL;
    executor->pinned = is_staged ? res->pinned.at + WEIR_COLL_PAGE_BYTES : NULL;
    executor->pinned_address = is_staged ? res->pinned.address + WEIR_COLL_PAGE_BYTES : 0;
    const bool keeps_on_gpu = is_staged && call->keeps_on_gpu;
    executor->stages = keeps_on_gpu && (!team->can_fuse || team->is_split)
                           ? res->sync.address + offsetof(weir_coll_sync_t, stages)
                           : 0;
    executor->stages_region = executor->stages ? team->stages_region : NULL;
    executor->peer_sync = keeps_on_gpu && call->reaches ? team->peer_sync : NULL;
}

/* The kernel before a stream wait makes the copies of the first steps. */
static void start_schedule(weir_team_t *team)
{
    weir_executor_t *executor = &team->executor;
    team->waits_in_stream = team->has_exec_kernel && weir_stream_wait_holds(&team->stream_wait);
    team->has_told_end = false;
    executor->comm = team->child.comm;
    executor->call = &team->call;
    executor->schedule = schedule_for(team);
    executor->serial = team->serial;
    team->range = WEIR_NVTX_BEGIN("proxy %s bytes=%" PRIu64 " comm=%s",
                                  weir_collective_names[weir_call_of(&team->call.signature)],
                                  team->call.signature.bytes, team->child.comm->name);
    lend_gpu_memory(team, executor);
    weir_executor_begin(executor);
    if (!team->waits_in_stream || team->call.has_reply)
        return;
    weir_executor_advance(executor, &(bool){false});
    weir_comm_check(team->child.comm,
                    weir_exec_queue_add(executor->exec_queue, (weir_command_t){0}));
}

/* After an abort. The stream may go on only once no message uses the call's host buffers.
 * MPI_Finalize waits for those itself, and then ends all polling. */
static void stop_kernels(weir_team_t *team)
{
    if (!team->res || (team->is_running && team->has_host_buffer && !weir_comms_are_winding_up()))
        return;
    weir_store(&weir_coll_res_page(team->res)->stop, 1);
    weir_stream_wait_release(&team->stream_wait);
}

static void end(weir_team_t *team)
{
    weir_coll_kept_t *kept = (weir_coll_kept_t *)(uintptr_t)team->call.kept;
    if (kept && !kept->is_captured) {
        weir_list_remove(&kept->link);
        free(kept);
    }
    team->is_running = false;
    weir_nvtx_end(team->range);
    team->range = 0;
    team->serial++;
    weir_list_remove(&team->run_cb.link);
    if (team->res && !team->has_exec_kernel)
        update_fallback(team, team->serial);
    if (!weir_comm_is_open(team->child.comm))
        stop_kernels(team);
}

static bool has_more_copies(weir_stream_wait_t *stream_wait)
{
    return weir_container_of(stream_wait, weir_team_t, stream_wait)->has_more_copies;
}

/* The kernel before a stream wait makes the first copies. The wait is released when there are more
 * copies, or the collective is over. */
static bool advance_kernel(weir_team_t *team, bool is_over, uint64_t first_bytes)
{
    weir_exec_queue_t *exec_queue = &team->res->exec_queue;
    if (is_over && !team->has_told_end) {
        update_fallback(team, team->serial + 1);
        if (team->dot && !team->dot->results_address)
            weir_dot_round(team->dot, team->dot_area);
        if (team->call.has_reply)
            weir_reply_send(team);
        else
            weir_comm_check(team->child.comm, weir_exec_queue_add(exec_queue, (weir_command_t){0}));
        team->has_told_end = true;
    }
    team->has_more_copies = is_over || exec_queue->queued_bytes != first_bytes;
    if (team->waits_in_stream && weir_stream_wait_progress(&team->stream_wait))
        team->waits_in_stream = false;
    return weir_exec_queue_advance(exec_queue);
}

/* A piece at a time, so that other work gets the progress lock. */
static void advance_sum(weir_team_t *team)
{
    team->is_summing = weir_comm_is_open(team->child.comm) &&
                       !weir_dot_sum_piece(team->dot, team->dot_area, &team->dot_done);
    weir_child_set_waiting(&team->child, !team->is_summing, 0);
    if (!team->is_summing)
        start_schedule(team);
}

static bool poll_running(weir_progress_cb_t *cb)
{
    weir_team_t *team = weir_container_of(cb, weir_team_t, run_cb);
    if (team->is_summing) {
        advance_sum(team);
        return true;
    }
    const bool have_all_agreed = weir_sig_check_advance(team);
    const uint64_t queued = team->has_exec_kernel ? team->res->exec_queue.queued_bytes : 0;
    bool is_over = false;
    bool moved = weir_executor_advance(&team->executor, &is_over);
    if (weir_comm_is_open(team->child.comm)) {
        is_over &= have_all_agreed;
        if (team->has_exec_kernel) {
            moved |= advance_kernel(team, is_over, queued);
            is_over &= weir_exec_queue_has_issued_all(&team->res->exec_queue);
        }
    }
    if (moved || is_over)
        weir_child_set_waiting(&team->child, !is_over, 0);
    if (is_over)
        end(team);
    return moved || is_over;
}

static void start_running(weir_team_t *team)
{
    weir_child_set_waiting(&team->child, true, 0);
    weir_progress_cb_add(&team->run_cb);
    team->is_summing = team->dot && !team->dot->sums_on_gpu;
    team->dot_done = 0;
    if (!team->is_summing)
        start_schedule(team);
    poll_running(&team->run_cb);
}

static bool is_at_rest(void *team)
{
    return !((const weir_team_t *)team)->is_running;
}

void weir_team_run(weir_team_t *team, const weir_collective_t *call, const weir_span_t *spans)
{
    weir_progress_wait_without_cuda(is_at_rest, team);
    begin(team, call, spans, 0);
    if (weir_host_channel_run(team, spans)) {
        end(team);
    } else {
        start_running(team);
        weir_progress_wait_without_cuda(is_at_rest, team);
    }
}

void weir_team_start_without_kernel(weir_team_t *team, const weir_collective_t *call,
                                    const weir_span_t *spans)
{
    weir_progress_wait(is_at_rest, team);
    begin(team, call, spans, 0);
    weir_exec_queue_begin(&team->res->exec_queue, 0);
    weir_sig_check_begin(team, false, 0);
    start_running(team);
}

/* Polling the page ----------------------------------------------------------------------------- */

void weir_team_update_busy_poll(weir_team_t *team)
{
    const bool is_awaited =
        team->is_running ? team->has_exec_kernel
                         : team->can_fuse && weir_load(&weir_coll_res_page(team->res)->fallback);
    weir_progress_set_busy_poll(&team->wants_busy_poll, weir_comm_is_open(team->child.comm) &&
                                                            (team->expected || is_awaited));
}

static void begin_fallback(weir_team_t *team, weir_fifo_t fifo, const weir_proxy_cmd_t *cmd)
{
    const weir_fallback_t *fallback = (const void *)cmd->data;
    const weir_coll_kept_t *kept = (const weir_coll_kept_t *)(uintptr_t)fallback->call.kept;
    if (weir_is_uneven(fallback->call.signature.kind))
        memcpy(team->spans, fallback->spans, sizeof team->spans);
    team->expected -= fallback->call.is_expected;
    const void *data = kept ? kept->data : NULL;
    const bool is_dot = weir_call_of(&fallback->call.signature) == WEIR_DOT;
    begin(team, &fallback->call, data && !is_dot ? data : team->spans, (unsigned)cmd->value);
    team->dot = is_dot ? data : NULL;
    weir_fifo_pop(fifo);
    weir_reply_begin(team);
    weir_sig_check_begin(team, false, 0);
    start_running(team);
}

/* A kernel that has given up waits for its peers' copies, unless their kernels have ended. */
static void follow_up_abort(weir_team_t *team)
{
    uint64_t *ended = &weir_coll_res_page(team->res)->ended_ranks;
    stop_kernels(team);
    for (int local_rank = 0; team->can_fuse && local_rank < team->local_size; local_rank++)
        if (team->child.comm->members[team->local_ranks[local_rank]].has_closed)
            weir_store(ended, *ended | 1U << local_rank);
}

static bool poll_page(weir_progress_cb_t *cb)
{
    weir_team_t *team = weir_container_of(cb, weir_team_t, page_cb);
    const weir_fifo_t fifo = weir_coll_fifo(weir_coll_res_page(team->res));
    const weir_proxy_cmd_t *cmd = NULL;
    if (!weir_comm_is_open(team->child.comm))
        follow_up_abort(team);
    else if (!team->is_running && (cmd = weir_fifo_peek(fifo)))
        begin_fallback(team, fifo, cmd);
    else if (!team->is_running)
        update_fallback(team, team->serial);
    weir_team_update_busy_poll(team);
    return cmd != NULL;
}

/* The team as a child of its communicator ------------------------------------------------------ */

static int cpu_awaited_rank(const weir_team_t *team)
{
    const int rank = weir_sig_check_awaited_rank(team);
    return rank >= 0 ? rank : weir_executor_awaited_rank(&team->executor);
}

/* Kernels wait only for ranks of their own node. */
static int awaited_rank(weir_comm_child_t *child, uint32_t detail)
{
    (void)detail;
    const weir_team_t *team = team_at(child);
    const int rank = team->is_running && !team->can_fuse ? cpu_awaited_rank(team) : -1;
    return rank >= 0 ? rank : WEIR_ANY_SOURCE;
}

/* A kernel knows only its kind, so this lists the calls of that kind that it may be running. */
static void list_calls(const weir_team_t *team, unsigned kind, char *text, size_t capacity)
{
    for (unsigned call = 0; call < WEIR_CALLS; call++)
        if (team->calls_made >> call & 1 && weir_kind_of(call) == kind)
            snprintf(text + strlen(text), capacity - strlen(text), "%s%s", *text ? " or " : "",
                     weir_collective_names[call]);
}

static void describe(weir_comm_child_t *child, bool by_kernel, uint32_t detail, char *text,
                     size_t capacity)
{
    const weir_team_t *team = team_at(child);
    const int rank = by_kernel ? (int)(detail / WEIR_COLLECTIVES) - 1 : cpu_awaited_rank(team);
    char who[24] = "another rank";
    if (rank >= 0)
        snprintf(who, sizeof who, "rank %d", rank);
    char calls[80] = "";
    if (by_kernel)
        list_calls(team, detail % WEIR_COLLECTIVES, calls, sizeof calls);
    const char *call = child->comm->barrier_stands_for;
    if (!call)
        call = by_kernel ? calls : weir_collective_names[weir_call_of(&team->call.signature)];
    snprintf(text, capacity, "%s in %s (%s)", who, call, by_kernel ? "in a kernel" : "on the CPU");
}

static void abort_team(weir_comm_child_t *child)
{
    stop_kernels(team_at(child));
}

void weir_team_set_resources(weir_team_t *team, weir_coll_res_t *res)
{
    team->res = res;
    team->stream_wait = (weir_stream_wait_t){
        res->gpu, &weir_coll_res_page(res)->stream_wait,
        res->pinned.address + offsetof(weir_coll_page_t, stream_wait), 1, has_more_copies};
    weir_stream_wait_release(&team->stream_wait);
    team->child.heartbeat = &weir_coll_res_page(res)->heartbeat;
    weir_progress_cb_add_passive(&team->page_cb);

    weir_coll_res_info_t *info = &team->infos[team->local_rank];
    *info = (weir_coll_res_info_t){WEIR_COLL_AM_RESOURCES, (uint16_t)res->gpu->device->processors,
                                   (uint16_t)weir_gpu_count_sharers(res->gpu), res->gpu->index,
                                   res->sync.rkey};
    weir_team_tell_local_ranks(team, info, sizeof *info);
}

static bool is_drained(void *arg)
{
    const weir_team_t *team = arg;
    return !team->child.callbacks && !team->is_running;
}

static void drain_team(weir_comm_child_t *child)
{
    weir_team_t *team = team_at(child);
    weir_progress_wait(is_drained, team);
    if (team->res) {
        weir_progress_unlock();
        weir_gpus_sync(weir_gpu_set_of(team->res->gpu));
        weir_progress_lock();
    }
    weir_progress_wait(is_drained, team);
    weir_list_remove(&team->page_cb.link);
    weir_progress_set_busy_poll(&team->wants_busy_poll, false);
    if (team->res) {
        weir_progress_unlock();
        weir_coll_res_release(team);
        weir_progress_lock();
    }
}

static void free_team(weir_team_t *team)
{
    free(team->peer_sync);
    free(team->imports);
    free(team->infos);
    weir_topo_destroy(&team->topo);
    free(team);
}

static void retire_team(weir_comm_child_t *child)
{
    weir_team_t *team = team_at(child);
    if (team->res)
        weir_coll_res_retire(team);
    weir_sig_check_destroy(team);
    weir_list_for_each (link, &team->kept)
        free(weir_container_of(link, weir_coll_kept_t, link));
    for (int call = 0; call < WEIR_CALLS; call++)
        free(team->schedules[call].steps);
    if (!weir_team_is_held_by_network(team)) {
        free(team->executor.scratch);
        free(team->dot_area);
    }
    free_team(team);
}

static weir_status_t create_topo(const weir_comm_t *comm, weir_topo_t *topo)
{
    const size_t group_size = (size_t)comm->members[0].peer->group->size;
    int *nodes = calloc((size_t)comm->size + group_size, sizeof *nodes);
    if (!nodes)
        return weir_fail_memory("a collective");
    int *lowest = nodes + comm->size;
    for (int rank = comm->size; rank-- > 0;)
        lowest[comm->members[rank].peer->node] = rank;
    for (int rank = 0; rank < comm->size; rank++)
        nodes[rank] = lowest[comm->members[rank].peer->node];
    weir_status_t status = weir_topo_create(comm->size, nodes, topo);
    free(nodes);
    return status;
}

static weir_status_t find_local_ranks(weir_team_t *team, int rank)
{
    const weir_topo_t *topo = &team->topo;
    const int group = topo->group_of[rank];
    team->local_ranks = topo->order + (topo->is_one_node ? 0 : topo->starts[group]);
    team->local_size = topo->is_one_node ? topo->size : weir_group_size(topo, group);
    team->local_rank = weir_index_in_node(topo, rank);
    team->peer_sync = calloc((size_t)team->local_size, sizeof *team->peer_sync);
    team->imports = calloc((size_t)team->local_size, sizeof *team->imports);
    team->infos = calloc((size_t)team->local_size, sizeof *team->infos);
    return team->peer_sync && team->imports && team->infos ? WEIR_OK
                                                           : weir_fail_memory("a collective");
}

weir_status_t weir_team_of(weir_comm_t *comm, weir_team_t **found)
{
    static const weir_child_ops_t ops = {abort_team, receive_am, drain_team,  retire_team,
                                         NULL,       describe,   awaited_rank};
    weir_comm_child_t *child = weir_child_of(comm->paired, WEIR_AM_ID_COLLECTIVES);
    if (child) {
        *found = team_at(child);
        return WEIR_OK;
    }
    weir_team_t *team = calloc(1, sizeof *team);
    if (!team)
        return weir_fail_memory("a collective");
    weir_status_t status = create_topo(comm, &team->topo);
    if (status == WEIR_OK)
        status = find_local_ranks(team, comm->rank);
    if (status != WEIR_OK) {
        free_team(team);
        return status;
    }
    team->can_fuse = team->topo.is_one_node && comm->size <= WEIR_MOST_FUSED_RANKS;
    team->page_cb.poll = poll_page;
    team->run_cb.poll = poll_running;
    weir_child_attach(&team->child, comm->paired, WEIR_AM_ID_COLLECTIVES, &ops);
    *found = team;
    return WEIR_OK;
}
