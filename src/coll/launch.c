/* Launches a checked collective, for each kind of memory and stream. */
#include "base/settings.h"
#include "base/sizes.h"
#include "base/thread.h"
#include "coll/team.h"
#include "gpu/module.h"
#include "gpu/occupancy.h"

#include <stdlib.h>

/* Up to here, one block finishes a late, fused collective in less time than that has already
 * waited. */
enum { MOST_BLOCKS_FOR_ONE = 4 };

enum { NARROW, WIDE, REPLIED };
static weir_function_t functions[] = {[NARROW] = {.name = "weir_run_collective"},
                                      [WIDE] = {.name = "weir_run_wide_collective"},
                                      [REPLIED] = {.name = "weir_run_replied_collective"}};
WEIR_MODULE(functions)

/* A graph keeps the protocol chosen at capture, so the first capture waits for the peers' rkeys. */
#define CAPTURE_PATIENCE (2 * WEIR_SECOND)

static size_t span_bytes(const weir_coll_args_t *args)
{
    return args->spans ? 2 * (size_t)args->team->topo.size * sizeof(weir_span_t) : 0;
}

static weir_status_t join_team(weir_comm_t *comm, weir_stream_t *stream, weir_coll_args_t *args)
{
    WEIR_TRY(weir_error_raise(&comm->failure));
    WEIR_TRY(weir_team_of(comm, &args->team));
    args->team->calls_made |= 1U << weir_call_of(&args->call.signature);
    return weir_child_use_stream(&args->team->child, stream);
}

weir_status_t weir_collective_join(const char *function, weir_comm_t *comm, weir_stream_t *stream,
                                   weir_coll_args_t *args)
{
    uint64_t capture = 0;
    WEIR_TRY(weir_stream_get_capture(stream, &capture));
    args->is_capturing = capture;
    weir_progress_lock();
    const weir_status_t status = join_team(comm, stream, args);
    weir_progress_unlock();
    if (status != WEIR_OK || !stream || !capture)
        return status;
    return weir_occupancy_capture(function, stream->gpu, &stream->queue, capture, true,
                                  &args->team->child.captured);
}

/* Mapping the peers' sync areas ---------------------------------------------------------------- */

static bool has_all_infos(const weir_team_t *team)
{
    for (int local_rank = 0; local_rank < team->local_size; local_rank++)
        if (!team->infos[local_rank].kind)
            return false;
    return true;
}

typedef struct {
    const weir_team_t *team;
    uint64_t deadline;
} patience_t;

static bool is_patience_over(void *arg)
{
    const patience_t *patience = arg;
    return has_all_infos(patience->team) || weir_now() > patience->deadline;
}

weir_status_t weir_collective_take_resources(weir_team_t *team, weir_gpu_t *gpu)
{
    weir_coll_res_t *res = team->res;
    if (res && res->gpu != gpu)
        return weir_fail(WEIR_ERR_UNSUPPORTED,
                         "the collectives of communicator %s already use another CUDA context",
                         team->child.comm->name);
    if (res && weir_queue_is_lost(&res->queue))
        return weir_fail(WEIR_ERR_STATE,
                         "GPU %d has been reset (cudaDeviceReset) since the collectives of "
                         "communicator %s began to use it: make a new communicator",
                         gpu->device->ordinal, team->child.comm->name);
    if (res)
        return WEIR_OK;
    WEIR_TRY(weir_coll_res_take(gpu, &res));
    weir_gpu_region_t *stages_region = weir_comm_register_with_adapter(
        team->child.comm, gpu, res->sync.address + offsetof(weir_coll_sync_t, stages),
        WEIR_STAGES_BYTES);
    weir_progress_lock();
    team->stages_region = stages_region;
    weir_team_set_resources(team, res);
    weir_progress_unlock();
    return WEIR_OK;
}

/* Nothing is tried while a local rank has yet to send its rkey. */
static weir_reaches_t map_peers(weir_team_t *team, bool is_capturing)
{
    if (team->reaches)
        return team->reaches;
    weir_progress_lock();
    weir_progress_poll();
    if (is_capturing && !team->has_waited_for_infos)
        weir_progress_wait(is_patience_over, &(patience_t){team, weir_now() + CAPTURE_PATIENCE});
    team->has_waited_for_infos |= is_capturing;
    bool has_infos = has_all_infos(team);
    weir_progress_unlock();
    if (has_infos)
        weir_coll_res_map_peers(team);
    return team->reaches;
}

/* Kernels -------------------------------------------------------------------------------------- */

static bool can_fuse(const weir_coll_args_t *args)
{
    return args->team->can_fuse && args->kernels_reach &&
           !weir_needs_schedule(&args->call.signature);
}

static weir_coll_proto_t choose_proto(const weir_coll_args_t *args, weir_queue_t *queue,
                                      bool is_registered)
{
    weir_team_t *team = args->team;
    const weir_signature_t *signature = &args->call.signature;
    weir_progress_lock();
    const bool spins = weir_gpu_spins(args->gpu);
    weir_progress_unlock();
    const bool is_worth_time_slicing = is_registered &&
                                       weir_settings.gpu_wait == WEIR_GPU_WAIT_AUTO &&
                                       weir_is_worth_fusing_time_sliced(signature);
    if (!can_fuse(args) || !(spins || is_worth_time_slicing) ||
        map_peers(team, args->is_capturing) != WEIR_REACHES_ALL || team->is_split)
        return spins || (args->is_capturing && queue->ops->captures_body(queue))
                   ? WEIR_EXEC
                   : WEIR_EXEC_BEFORE_WAIT;
    static const char *const names[] = {"as LL words", "in one shot", "in two phases"};
    const weir_coll_proto_t proto = weir_proto_select(signature, team->topo.size, !team->same_gpu);
    weir_progress_lock();
    weir_team_log_proto(team, signature,
                        is_registered ? "as a single copy, if all ranks' buffers are mapped"
                                      : names[proto],
                        "fused kernels");
    weir_progress_unlock();
    return proto;
}

/* The bytes that a rank writes or reads, roughly. */
static uint64_t work_of(const weir_coll_args_t *args, weir_coll_proto_t proto)
{
    const weir_signature_t *signature = &args->call.signature;
    const bool is_one_block = signature->kind == WEIR_BROADCAST || proto == WEIR_FUSE_TWO_PHASE;
    return signature->bytes * (is_one_block ? 2 : (uint64_t)args->team->topo.size);
}

/* Each thread block is a channel that spans all ranks, so their number depends only on what the
 * ranks agree on. In an alltoallv they use as many as the rank with the fewest has. */
static unsigned count_channels(const weir_coll_args_t *args, weir_coll_proto_t proto)
{
    enum { BYTES_A_CHANNEL = 16 << 10 };
    const uint64_t work = work_of(args, proto);
    const unsigned most = weir_most_channels_for(work);
    const uint64_t wanted = args->call.signature.kind == WEIR_ALLTOALLV
                                ? most
                                : weir_clamp(weir_divide_up(work, BYTES_A_CHANNEL), 1, most);
    return proto == WEIR_FUSE_LL ? 1 : (unsigned)weir_min(wanted, args->team->most_channels);
}

static unsigned count_exec_blocks(const weir_coll_args_t *args, weir_coll_proto_t proto)
{
    enum { BYTES_A_BLOCK = 64 << 10 };
    const weir_signature_t *signature = &args->call.signature;
    const bool is_wide =
        weir_is_wide(signature->kind, WEIR_IN) || weir_is_wide(signature->kind, WEIR_OUT);
    const uint64_t wanted =
        weir_divide_up(is_wide ? work_of(args, proto) : signature->bytes, BYTES_A_BLOCK);
    const uint64_t most = proto < WEIR_EXEC ? count_channels(args, proto) : WEIR_MOST_EXEC_BLOCKS;
    return (unsigned)weir_clamp(weir_min(wanted, args->gpu->device->processors), 1,
                                weir_min(most, WEIR_MOST_EXEC_BLOCKS));
}

/* The widest grids are faster with smaller blocks if they only copy through the stages. */
static unsigned count_threads(const weir_coll_args_t *args, weir_coll_proto_t proto,
                              unsigned blocks, bool is_registered)
{
    enum { FEW_THREADS = 64, BYTES_AN_LL_PAIR = 8 };
    const weir_signature_t *signature = &args->call.signature;
    const uint64_t bytes = signature->bytes * (uint64_t)args->team->topo.size;
    if (proto >= WEIR_EXEC ||
        (blocks == WEIR_MOST_CHANNELS && !is_registered && !weir_is_reduction(signature->kind)))
        return WEIR_BLOCK_THREADS;
    return proto == WEIR_FUSE_LL && bytes / BYTES_AN_LL_PAIR <= FEW_THREADS
               ? FEW_THREADS
               : WEIR_LONE_BLOCK_THREADS;
}

weir_status_t weir_collective_keep(const weir_coll_args_t *args, const void *data, size_t bytes,
                                   weir_collective_t *call)
{
    weir_coll_kept_t *kept = malloc(sizeof *kept + bytes);
    if (!kept)
        return weir_fail_memory("a collective");
    kept->is_captured = args->is_capturing;
    memcpy(kept->data, data, bytes);
    call->kept = (uintptr_t)kept;
    weir_progress_lock();
    weir_list_append(&args->team->kept, &kept->link);
    weir_progress_unlock();
    return WEIR_OK;
}

static weir_status_t pack_spans(const weir_coll_args_t *args, weir_wide_launch_t *wide)
{
    const int size = args->team->topo.size;
    const int rank = args->team->child.comm->rank;
    if (size > WEIR_MOST_FUSED_RANKS)
        return weir_collective_keep(args, args->spans, span_bytes(args), &wide->launch.call);
    memcpy(wide->spans, args->spans, span_bytes(args));
    wide->sizes =
        (weir_sizes_t){args->call.signature.bytes, weir_balance_of(args->spans, rank, size)};
    return WEIR_OK;
}

/* The progress thread must be awake when the kernel falls back. */
static weir_status_t expect_fallback(weir_team_t *team, weir_queue_t *queue, bool is_capturing)
{
    if (is_capturing)
        return weir_progress_stay_up_for_capture(queue);
    weir_progress_lock();
    team->expected++;
    weir_team_update_busy_poll(team);
    weir_progress_unlock();
    return WEIR_OK;
}

/* Nothing can help the block that stays. So once all ranks have arrived, the others wait for as
 * long as that one would need for the whole collective. */
static uint32_t patience_for(const weir_coll_args_t *args)
{
    enum { BYTES_A_NANOSECOND = 64 };
    return (uint32_t)weir_clamp(args->call.signature.bytes / BYTES_A_NANOSECOND, WEIR_PATIENCE_NS,
                                100 * WEIR_MILLISECOND);
}

/* `parameters` are the kernel's. */
static weir_status_t launch_kernels(const weir_team_t *team, weir_queue_t *queue,
                                    const weir_kernel_t *kernel,
                                    weir_collective_launch_t *parameters)
{
    const bool waits_in_stream = parameters->proto == WEIR_EXEC_BEFORE_WAIT;
    parameters->is_followed =
        !waits_in_stream &&
        kernel->blocks > (parameters->proto < WEIR_EXEC ? MOST_BLOCKS_FOR_ONE : 1);
    WEIR_TRY(weir_occupancy_launch(team->res->gpu, queue, kernel));
    if (waits_in_stream) {
        WEIR_TRY(weir_stream_wait_enqueue(&team->stream_wait, queue));
        parameters->proto = WEIR_EXEC_AFTER_WAIT;
    } else if (parameters->is_followed) {
        parameters->is_followed = false;
        parameters->resumes = true;
    } else {
        return WEIR_OK;
    }
    WEIR_TRY(weir_occupancy_launch(team->res->gpu, queue, kernel));
    if (parameters->second_launch)
        weir_store(&weir_coll_res_page(team->res)->second_launches, parameters->second_launch);
    return WEIR_OK;
}

static weir_collective_launch_t parameters_for(const weir_coll_args_t *args,
                                               weir_coll_proto_t proto)
{
    weir_team_t *team = args->team;
    const weir_coll_res_t *res = team->res;
    const bool keeps_on_gpu =
        proto <= WEIR_EXEC && weir_is_worth_keeping_on_gpu(&args->call.signature);
    if (keeps_on_gpu && team->local_size > 1)
        map_peers(team, args->is_capturing);
    const weir_spin_words_t spin = {res->pinned.address + offsetof(weir_coll_page_t, stop), 1,
                                    res->pinned.address + offsetof(weir_coll_page_t, heartbeat)};
    weir_collective_launch_t launch = {.wait_ctx = weir_gpu_wait_ctx(res->gpu, spin),
                                       .call = args->call,
                                       .sync = res->sync.address,
                                       .page = res->pinned.address,
                                       .rank = (uint32_t)team->local_rank,
                                       .size = (uint32_t)team->local_size,
                                       .proto = (uint8_t)proto,
                                       .same_gpu = team->same_gpu,
                                       .pushes = !team->same_gpu,
                                       .patience = patience_for(args)};
    launch.call.keeps_on_gpu = keeps_on_gpu;
    launch.call.reaches = (uint8_t)team->reaches;
    launch.call.is_expected = proto >= WEIR_EXEC && !args->is_capturing;
    if (proto >= WEIR_EXEC) {
        weir_reply_choose(args, &launch.call);
        return launch;
    }
    weir_lay_out_channels(&launch, WEIR_STAGE_BYTES);
    memcpy(launch.peer_sync, team->peer_sync, (size_t)team->local_size * sizeof *team->peer_sync);
    return launch;
}

static weir_status_t launch(const weir_coll_args_t *args, weir_queue_t *queue, bool is_awaited)
{
    weir_team_t *team = args->team;
    if (args->before)
        WEIR_TRY(queue->ops->launch(queue, args->before));
    weir_registered_t registered;
    const bool is_registered = can_fuse(args) && weir_offer_find_buffers(args, &registered);
    const weir_coll_proto_t proto = choose_proto(args, queue, is_registered);
    weir_wide_launch_t wide;
    wide.launch = parameters_for(args, proto);
    const unsigned exec_blocks = wide.launch.call.has_reply ? 1 : count_exec_blocks(args, proto);
    const unsigned blocks = proto < WEIR_EXEC ? count_channels(args, proto) : exec_blocks;
    wide.launch.exec_blocks = (uint8_t)exec_blocks;
    wide.launch.is_awaited = is_awaited;
    if (args->spans)
        WEIR_TRY(pack_spans(args, &wide));
    if (proto >= WEIR_EXEC)
        WEIR_TRY(expect_fallback(team, queue, args->is_capturing));
    const bool may_zcopy = proto < WEIR_EXEC && weir_may_zcopy(&args->call.signature);
    if (may_zcopy)
        weir_offer_prepare(args, is_registered ? &registered : NULL, &wide.zcopy);
    if (may_zcopy && is_registered)
        wide.launch.second_launch = weir_coll_res_page(team->res)->second_launches + 1;
    const bool is_wide = args->spans || may_zcopy;
    const weir_kernel_t kernel = {&functions[is_wide                      ? WIDE
                                             : wide.launch.call.has_reply ? REPLIED
                                                                          : NARROW],
                                  blocks,
                                  count_threads(args, proto, blocks, is_registered),
                                  &wide,
                                  is_wide ? sizeof wide : sizeof wide.launch,
                                  blocks == 1 ? WEIR_NEXT_ONE_BLOCK : WEIR_NEXT_ANY};
    WEIR_TRY(launch_kernels(team, queue, &kernel, &wide.launch));
    return args->after ? queue->ops->launch(queue, args->after) : WEIR_OK;
}

/* Blocking calls ------------------------------------------------------------------------------- */

typedef struct {
    const weir_team_t *team;
    uint64_t fused, serial;
    uint64_t deadline; /* a faulted kernel never reports, so after this the queue is asked */
    bool is_over;
} before_t;

static bool has_fused(const before_t *before)
{
    return weir_load_acquire(&weir_coll_res_page(before->team->res)->fused) != before->fused;
}

static bool is_kernel_over_or_late(void *arg)
{
    before_t *before = arg;
    before->is_over = has_fused(before) || before->team->serial != before->serial;
    return before->is_over || (!before->team->is_running && weir_now() > before->deadline);
}

/* The kernel may yet fall back, and with Weir's threads banned only this one would answer. So it
 * must not block in CUDA. */
static weir_status_t await_kernel(before_t *before, weir_queue_t *queue)
{
    for (bool is_idle = false; !is_idle;) {
        before->deadline = weir_now() + 10 * WEIR_MILLISECOND;
        weir_progress_lock();
        weir_progress_wait(is_kernel_over_or_late, before);
        weir_progress_unlock();
        if (before->is_over)
            break;
        WEIR_TRY(queue->ops->query(queue, &is_idle));
    }
    return WEIR_OK;
}

weir_status_t weir_collective_perform(const weir_coll_args_t *args)
{
    weir_team_t *team = args->team;
    weir_progress_lock();
    if (!args->gpu || !args->gpu->has_kernels) {
        (args->gpu ? weir_coll_run_by_copy_engine : weir_team_run)(team, &args->call, args->spans);
        weir_status_t status = weir_error_raise(&team->child.comm->failure);
        weir_progress_unlock();
        return status;
    }
    before_t before = {.team = team,
                       .fused = weir_load(&weir_coll_res_page(team->res)->fused),
                       .serial = team->serial};
    weir_progress_unlock();
    weir_queue_t *queue = &team->res->queue;
    if (weir_child_check(&team->child, launch(args, queue, true)) != WEIR_OK ||
        weir_child_check(&team->child, await_kernel(&before, queue)) != WEIR_OK) {
        queue->ops->sync(queue); /* a kernel may still have the buffers */
        return weir_child_failure(&team->child);
    }
    if (!has_fused(&before) || args->after)
        WEIR_TRY(queue->ops->sync(queue));
    return weir_child_failure(&team->child);
}

/* On a host stream ----------------------------------------------------------------------------- */

typedef struct {
    weir_coll_args_t args;
    weir_span_t spans[];
} deferred_t;

static void call_back(void *arg)
{
    deferred_t *deferred = arg;
    weir_child_end_callback(&deferred->args.team->child, weir_collective_perform(&deferred->args));
    free(deferred);
}

static weir_status_t defer(const weir_coll_args_t *args, weir_queue_t *queue)
{
    deferred_t *deferred = malloc(sizeof *deferred + span_bytes(args));
    if (!deferred)
        return weir_fail_memory("a collective");
    deferred->args = *args;
    if (args->spans)
        deferred->args.spans = memcpy(deferred->spans, args->spans, span_bytes(args));
    weir_status_t status = weir_child_defer(&args->team->child, queue, call_back, deferred);
    if (status != WEIR_OK)
        free(deferred);
    return status;
}

weir_status_t weir_collective_enqueue(const weir_coll_args_t *args, weir_stream_t *stream)
{
    if (args->gpu)
        WEIR_TRY(weir_collective_take_resources(args->team, args->gpu));
    if (!stream) {
        weir_progress_note_programs_thread();
        return weir_collective_perform(args);
    }
    if (args->gpu && stream->gpu)
        return launch(args, &stream->queue, false);
    return defer(args, &stream->queue);
}
