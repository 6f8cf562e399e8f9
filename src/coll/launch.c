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

enum { NARROW, WIDE };
static weir_function_t functions[] = {
    [NARROW] = {.name = "weir_run_collective"}, [WIDE] = {.name = "weir_run_wide_collective"}};
WEIR_MODULE(functions)

/* A graph keeps the protocol chosen at capture, so the first capture waits for the peers' rkeys. */
#define CAPTURE_PATIENCE (2 * WEIR_SECOND)

static size_t span_bytes(const weir_coll_args_t *args)
{
    return args->spans ? 2 * (size_t)args->team->topo.size * sizeof(weir_span_t) : 0;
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

static weir_status_t take_resources(weir_team_t *team, weir_gpu_t *gpu)
{
    weir_coll_res_t *res = team->res;
    if (res && res->gpu != gpu)
        return weir_fail(WEIR_ERR_UNSUPPORTED,
                         "the collectives of communicator %s already use another CUDA context",
                         team->child.comm->name);
    if (res)
        return WEIR_OK;
    WEIR_TRY(weir_coll_res_take(gpu, &res));
    weir_progress_lock();
    weir_team_set_resources(team, res);
    weir_progress_unlock();
    return WEIR_OK;
}

static bool has_peer_sync(weir_team_t *team, bool is_capturing)
{
    if (team->has_tried_peer_sync)
        return team->has_peer_sync;
    weir_progress_lock();
    weir_progress_poll();
    if (is_capturing && !team->has_waited_for_infos)
        weir_progress_wait(is_patience_over, &(patience_t){team, weir_now() + CAPTURE_PATIENCE});
    team->has_waited_for_infos |= is_capturing;
    bool has_infos = has_all_infos(team);
    weir_progress_unlock();
    if (has_infos)
        weir_coll_res_map_peers(team);
    return team->has_peer_sync;
}

/* Kernels -------------------------------------------------------------------------------------- */

static weir_coll_proto_t choose_proto(const weir_coll_args_t *args, weir_queue_t *queue,
                                      bool is_capturing)
{
    weir_team_t *team = args->team;
    const weir_signature_t *signature = &args->call.signature;
    weir_progress_lock();
    const bool spins = weir_gpu_spins(args->gpu);
    weir_progress_unlock();
    const bool may_fuse =
        team->can_fuse && args->kernels_reach && signature->forced == WEIR_AUTO && spins;
    if (!may_fuse || !has_peer_sync(team, is_capturing))
        return spins || (is_capturing && queue->ops->captures_body(queue)) ? WEIR_EXEC
                                                                           : WEIR_EXEC_BEFORE_WAIT;
    static const char *const names[] = {"as LL words", "in one shot", "in two phases"};
    const weir_coll_proto_t proto = weir_proto_select(signature, team->topo.size);
    weir_progress_lock();
    weir_team_log_proto(team, signature->kind, names[proto], "fused kernels");
    weir_progress_unlock();
    return proto;
}

/* Each thread block is a channel that spans all ranks, so their number depends only on what the
 * ranks agree on. */
static unsigned count_blocks(const weir_coll_args_t *args, weir_coll_proto_t proto,
                             unsigned *exec_blocks)
{
    enum { BYTES_A_BLOCK = 16 << 10, BYTES_AN_EXEC_BLOCK = 64 << 10, ALLTOALLV_CHANNELS = 16 };
    const weir_team_t *team = args->team;
    const weir_signature_t *signature = &args->call.signature;
    const bool is_one_block = signature->kind == WEIR_BROADCAST || proto == WEIR_FUSE_TWO_PHASE;
    const uint64_t bytes = signature->bytes * (is_one_block ? 2 : (uint64_t)team->topo.size);
    uint64_t wanted = weir_max(weir_divide_up(bytes, BYTES_A_BLOCK), 1);
    if (bytes <= 2 * WEIR_MIB) /* further blocks cost more than they gain */
        wanted = weir_min(wanted, WEIR_FEW_CHANNELS);
    uint64_t blocks = WEIR_MOST_EXEC_BLOCKS;
    if (proto == WEIR_FUSE_LL)
        blocks = 1;
    else if (proto < WEIR_EXEC)
        blocks =
            weir_min(signature->kind == WEIR_ALLTOALLV ? ALLTOALLV_CHANNELS : wanted,
                     weir_may_zcopy(signature) ? team->most_copying_channels : team->most_channels);
    const bool is_wide =
        weir_is_wide(signature->kind, WEIR_IN) || weir_is_wide(signature->kind, WEIR_OUT);
    *exec_blocks = (unsigned)weir_clamp(
        weir_min(weir_divide_up(is_wide ? bytes : signature->bytes, BYTES_AN_EXEC_BLOCK),
                 args->gpu->device->processors),
        1, weir_min(blocks, WEIR_MOST_EXEC_BLOCKS));
    return proto < WEIR_EXEC ? (unsigned)blocks : *exec_blocks;
}

static unsigned count_threads(const weir_coll_args_t *args, weir_coll_proto_t proto)
{
    enum { FEW_THREADS = 64, BYTES_AN_LL_WORD = 4 };
    const uint64_t bytes = args->call.signature.bytes * (uint64_t)args->team->topo.size;
    if (proto >= WEIR_EXEC)
        return WEIR_BLOCK_THREADS;
    return proto == WEIR_FUSE_LL && bytes / BYTES_AN_LL_WORD <= FEW_THREADS
               ? FEW_THREADS
               : WEIR_LONE_BLOCK_THREADS;
}

static weir_status_t pack_spans(const weir_coll_args_t *args, bool is_capturing,
                                weir_wide_launch_t *wide)
{
    const int size = args->team->topo.size;
    const int rank = args->team->child.comm->rank;
    if (size > WEIR_MOST_FUSED_RANKS) {
        weir_kept_spans_t *kept = malloc(sizeof *kept + span_bytes(args));
        if (!kept)
            return weir_fail_memory("a collective");
        kept->is_captured = is_capturing;
        memcpy(kept->spans, args->spans, span_bytes(args));
        wide->launch.call.spans = (uintptr_t)kept;
        weir_progress_lock();
        weir_list_append(&args->team->kept_spans, &kept->link);
        weir_progress_unlock();
        return WEIR_OK;
    }
    memcpy(wide->spans, args->spans, span_bytes(args));
    memset(wide->meta, 0, sizeof wide->meta);
    wide->meta[0] = args->call.signature.bytes;
    wide->meta[1] = weir_balance_of(args->spans, rank, size);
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
    return weir_occupancy_launch(team->res->gpu, queue, kernel);
}

static weir_status_t launch(const weir_coll_args_t *args, weir_queue_t *queue, bool is_awaited)
{
    weir_team_t *team = args->team;
    const weir_coll_res_t *res = team->res;
    const bool is_capturing = args->is_capturing;
    const weir_coll_proto_t proto = choose_proto(args, queue, is_capturing);
    unsigned exec_blocks = 0;
    const unsigned blocks = count_blocks(args, proto, &exec_blocks);
    const bool can_node_reduce = proto == WEIR_EXEC && args->call.is_on_gpu[WEIR_IN] &&
                                 weir_team_may_node_reduce(team, &args->call.signature) &&
                                 has_peer_sync(team, is_capturing);
    const weir_spin_words_t spin =
        weir_gpu_spin_words(res->gpu, team->child.comm->abort_word,
                            res->pinned.address + offsetof(weir_coll_page_t, heartbeat));
    weir_wide_launch_t wide;
    wide.launch = (weir_collective_launch_t){.wait_ctx = weir_gpu_wait_ctx(res->gpu, spin),
                                             .call = args->call,
                                             .sync = res->sync.address,
                                             .page = res->pinned.address,
                                             .rank = (uint32_t)team->local_rank,
                                             .size = (uint32_t)team->local_size,
                                             .proto = (uint8_t)proto,
                                             .exec_blocks = (uint8_t)exec_blocks,
                                             .same_gpu = team->same_gpu,
                                             .is_awaited = is_awaited,
                                             .patience = patience_for(args)};
    wide.mapping_count = 0;
    wide.launch.call.can_node_reduce = can_node_reduce;
    wide.launch.call.is_expected = proto >= WEIR_EXEC && !is_capturing;
    memcpy(wide.launch.peer_sync, team->peer_sync, sizeof team->peer_sync);
    if (args->spans)
        WEIR_TRY(pack_spans(args, is_capturing, &wide));
    if (proto >= WEIR_EXEC)
        WEIR_TRY(expect_fallback(team, queue, is_capturing));
    const bool is_wide = args->spans != NULL;
    const weir_kernel_t kernel = {&functions[is_wide ? WIDE : NARROW],
                                  blocks,
                                  count_threads(args, proto),
                                  &wide,
                                  is_wide ? sizeof wide : sizeof wide.launch,
                                  blocks == 1 ? WEIR_NEXT_ONE_BLOCK : WEIR_NEXT_ANY};
    return launch_kernels(team, queue, &kernel, &wide.launch);
}

/* Blocking calls ------------------------------------------------------------------------------- */

typedef struct {
    const weir_team_t *team;
    uint64_t fused, serial;
    uint64_t deadline; /* a faulted kernel never reports, so after this the queue is synced */
} before_t;

static bool has_fused(const before_t *before)
{
    return weir_load_acquire(&weir_coll_res_page(before->team->res)->fused) != before->fused;
}

static bool is_kernel_over(void *arg)
{
    const before_t *before = arg;
    return has_fused(before) || before->team->serial != before->serial ||
           (!before->team->is_running && weir_now() > before->deadline);
}

static weir_status_t perform(const weir_coll_args_t *args)
{
    weir_team_t *team = args->team;
    weir_progress_lock();
    if (!args->gpu) {
        weir_team_run(team, &args->call, args->spans);
        weir_status_t status = weir_error_raise(&team->child.comm->failure);
        weir_progress_unlock();
        return status;
    }
    before_t before = {team, weir_load(&weir_coll_res_page(team->res)->fused), team->serial, 0};
    weir_progress_unlock();
    weir_queue_t *queue = &team->res->queue;
    WEIR_TRY(launch(args, queue, true));
    before.deadline = weir_now() + 10 * WEIR_MILLISECOND;
    weir_progress_lock();
    weir_progress_wait(is_kernel_over, &before);
    weir_progress_unlock();
    if (!has_fused(&before))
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
    weir_child_end_callback(&deferred->args.team->child, perform(&deferred->args));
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
        WEIR_TRY(take_resources(args->team, args->gpu));
    if (!stream) {
        weir_progress_note_programs_thread();
        return perform(args);
    }
    if (args->gpu && stream->gpu)
        return launch(args, &stream->queue, false);
    return defer(args, &stream->queue);
}
