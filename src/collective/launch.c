/* Gets a checked collective under way, for each kind of memory and stream. */
#include "base/settings.h"
#include "base/sizes.h"
#include "base/thread.h"
#include "collective/team.h"
#include "engine/program.h"
#include "engine/room.h"

#include <stdlib.h>

/* A graph keeps the way that it was captured with, so the first capture waits for the peers. */
#define CAPTURE_PATIENCE (2 * WEIR_SECOND)

static size_t span_bytes(const weir_slip_t *slip)
{
    return slip->spans ? 2 * (size_t)slip->team->layout.size * sizeof(weir_span_t) : 0;
}

/* Meeting the peers' boards ------------------------------------------------------------------ */

static bool has_all_cards(const weir_team_t *team)
{
    for (int seat = 0; seat < team->seats; seat++)
        if (!team->cards[seat].id)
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
    return has_all_cards(patience->team) || weir_now() > patience->deadline;
}

static weir_status_t equip(weir_team_t *team, weir_gpu_t *gpu)
{
    weir_kit_t *kit = team->kit;
    if (kit && kit->gpu != gpu)
        return weir_fail(WEIR_ERR_UNSUPPORTED,
                         "the collectives of communicator %s already use another CUDA context",
                         team->attachment.comm->name);
    if (kit)
        return WEIR_OK;
    WEIR_TRY(weir_kit_take(gpu, &kit));
    weir_engine_lock();
    weir_team_equip(team, kit);
    weir_engine_unlock();
    return WEIR_OK;
}

static bool has_boards(weir_team_t *team, bool is_capturing)
{
    if (team->has_tried_boards)
        return team->has_boards;
    weir_engine_lock();
    weir_engine_poll();
    if (is_capturing && !team->has_waited_for_cards)
        weir_engine_wait(is_patience_over, &(patience_t){team, weir_now() + CAPTURE_PATIENCE});
    team->has_waited_for_cards |= is_capturing;
    bool has_cards = has_all_cards(team);
    weir_engine_unlock();
    if (has_cards)
        weir_kit_map_boards(team);
    return team->has_boards;
}

/* Kernels ------------------------------------------------------------------------------------ */

static bool is_worth_taking_turns(const weir_slip_t *slip)
{
    weir_ipc_buffer_t buffer;
    return weir_settings.gpu_wait == WEIR_GPU_WAIT_AUTO && slip->number &&
           weir_is_worth_fusing_in_turns(&slip->call.signature) &&
           weir_ipc_export(slip->gpu->device,
                           &slip->memories[slip->call.buffers[WEIR_OUT] ? WEIR_OUT : WEIR_IN],
                           &buffer);
}

static weir_manner_t choose_manner(const weir_slip_t *slip, bool is_capturing)
{
    weir_team_t *team = slip->team;
    const weir_signature_t *signature = &slip->call.signature;
    weir_engine_lock();
    const bool spins = weir_gpu_spins(slip->gpu);
    weir_engine_unlock();
    const bool may_fuse = team->can_fuse && slip->kernels_reach && signature->forced == WEIR_AUTO &&
                          (spins || is_worth_taking_turns(slip));
    if (!may_fuse || !has_boards(team, is_capturing))
        return spins ? WEIR_SERVE : WEIR_SERVE_GATED;
    static const char *const names[] = {"as packets", "in one shot", "in two phases"};
    const weir_manner_t manner = weir_manner_select(signature, team->layout.size);
    weir_engine_lock();
    weir_team_log_way(team, signature->kind, names[manner], "fused kernels");
    weir_engine_unlock();
    return manner;
}

/* Lanes pair up across ranks, so their number depends only on what the ranks agree on. */
static unsigned count_blocks(const weir_slip_t *slip, weir_manner_t manner, unsigned *servants)
{
    enum { BYTES_A_BLOCK = 16 << 10, ALLTOALLV_LANES = 16, PROCESSORS_A_SERVANT = 4 };
    const weir_team_t *team = slip->team;
    const weir_signature_t *signature = &slip->call.signature;
    const bool is_one_block = signature->kind == WEIR_BROADCAST || manner == WEIR_FUSE_TWO_PHASE;
    const uint64_t bytes = signature->bytes * (is_one_block ? 2 : (uint64_t)team->layout.size);
    uint64_t wanted = weir_max(weir_divide_up(bytes, BYTES_A_BLOCK), 1);
    if (bytes <= 2 * WEIR_MIB) /* then starting early gains more than further blocks would */
        wanted = weir_min(wanted, WEIR_MOST_BLOCKS_STARTED_EARLY);
    uint64_t blocks = WEIR_MOST_SERVANTS;
    if (manner == WEIR_FUSE_LETTERS)
        blocks = 1;
    else if (manner < WEIR_SERVE)
        blocks =
            weir_min(signature->kind == WEIR_ALLTOALLV ? ALLTOALLV_LANES : wanted,
                     weir_may_copy_once(signature) ? team->most_copying_lanes : team->most_lanes);
    *servants = (unsigned)weir_clamp(weir_min(weir_min(wanted + 1, blocks),
                                              slip->gpu->device->processors / PROCESSORS_A_SERVANT),
                                     1, WEIR_MOST_SERVANTS);
    return manner < WEIR_SERVE ? (unsigned)blocks : *servants;
}

static unsigned count_threads(const weir_slip_t *slip, weir_manner_t manner)
{
    enum { FEW_THREADS = 64, BYTES_A_PACKET = 4 };
    const uint64_t bytes = slip->call.signature.bytes * (uint64_t)slip->team->layout.size;
    if (manner >= WEIR_SERVE)
        return WEIR_BLOCK_THREADS;
    return manner == WEIR_FUSE_LETTERS && bytes / BYTES_A_PACKET <= FEW_THREADS
               ? FEW_THREADS
               : WEIR_LONE_BLOCK_THREADS;
}

static weir_status_t pack_spans(const weir_slip_t *slip, bool is_capturing,
                                weir_wide_launch_t *wide)
{
    const int size = slip->team->layout.size;
    const int rank = slip->team->attachment.comm->rank;
    if (size > WEIR_MOST_FUSED_RANKS) {
        weir_kept_spans_t *kept = malloc(sizeof *kept + span_bytes(slip));
        if (!kept)
            return weir_fail_memory("a collective");
        kept->is_captured = is_capturing;
        memcpy(kept->spans, slip->spans, span_bytes(slip));
        wide->launch.call.spans = (uintptr_t)kept;
        weir_engine_lock();
        weir_list_append(&slip->team->kept_spans, &kept->link);
        weir_engine_unlock();
        return WEIR_OK;
    }
    memcpy(wide->spans, slip->spans, span_bytes(slip));
    memset(wide->census, 0, sizeof wide->census);
    wide->census[0] = slip->call.signature.bytes;
    wide->census[1] = weir_balance_of(slip->spans, rank, size);
    return WEIR_OK;
}

/* The progress thread must be up when the kernel hands its call over. */
static weir_status_t expect_hand_over(weir_team_t *team, weir_queue_t *queue, bool is_capturing)
{
    if (is_capturing)
        return weir_engine_stay_up_for_capture(queue);
    weir_engine_lock();
    team->expected++;
    weir_team_update_urgency(team);
    weir_engine_unlock();
    return WEIR_OK;
}

static weir_status_t launch(const weir_slip_t *slip, weir_queue_t *queue, bool is_awaited)
{
    weir_team_t *team = slip->team;
    const weir_kit_t *kit = team->kit;
    bool is_capturing = false;
    if (!is_awaited)
        WEIR_TRY(queue->ops->is_capturing(queue, &is_capturing));
    const weir_manner_t manner = choose_manner(slip, is_capturing);
    unsigned servants = 0;
    const unsigned blocks = count_blocks(slip, manner, &servants);
    const bool can_fold = manner == WEIR_SERVE && slip->call.is_on_gpu[WEIR_IN] &&
                          weir_team_may_fold(team, &slip->call.signature) &&
                          has_boards(team, is_capturing);
    weir_wide_launch_t wide;
    wide.launch = (weir_collective_launch_t){
        .lookout = weir_gpu_lookout(kit->gpu, kit->pinned.address + offsetof(weir_desk_t, aborted)),
        .call = slip->call,
        .board = kit->board.address,
        .desk = kit->pinned.address,
        .rank = (uint32_t)team->seat,
        .size = (uint32_t)team->seats,
        .manner = (uint8_t)manner,
        .servants = (uint8_t)servants,
        .same_gpu = team->same_gpu,
        .is_awaited = is_awaited,
        .gathers_first = blocks > WEIR_MOST_BLOCKS_STARTED_EARLY};
    wide.mapping_count = 0;
    wide.launch.call.can_fold = can_fold;
    wide.launch.call.is_expected = manner >= WEIR_SERVE && !is_capturing;
    memcpy(wide.launch.boards, team->boards, sizeof team->boards);
    if (slip->spans)
        WEIR_TRY(pack_spans(slip, is_capturing, &wide));
    if (manner >= WEIR_SERVE)
        WEIR_TRY(expect_hand_over(team, queue, is_capturing));
    const bool may_copy_once = slip->number && manner < WEIR_SERVE;
    if (may_copy_once)
        weir_directory_consult(slip, queue, is_capturing, &wide);
    const bool is_wide = slip->spans || may_copy_once;
    const weir_kernel_t kernel = {is_wide ? WEIR_KERNEL_WIDE_COLLECTIVE : WEIR_KERNEL_COLLECTIVE,
                                  blocks,
                                  count_threads(slip, manner),
                                  &wide,
                                  is_wide ? sizeof wide : sizeof wide.launch,
                                  wide.launch.gathers_first ? WEIR_GRID_GATHERS_FIRST
                                                            : WEIR_GRID_PLAIN};
    WEIR_TRY(weir_room_launch(kit->gpu, queue, &kernel, blocks));
    if (manner != WEIR_SERVE_GATED)
        return WEIR_OK;
    WEIR_TRY(queue->ops->wait_word(queue, kit->pinned.address + offsetof(weir_desk_t, gate), 1));
    wide.launch.manner = WEIR_SERVE_ON;
    return weir_room_launch(kit->gpu, queue, &kernel, blocks);
}

/* At once ------------------------------------------------------------------------------------ */

typedef struct {
    const weir_team_t *team;
    uint64_t fused, serial;
    uint64_t deadline; /* a kernel that has faulted says nothing, so then the queue is asked */
} before_t;

static bool has_fused(const before_t *before)
{
    return weir_load_acquire(&weir_kit_desk(before->team->kit)->fused) != before->fused;
}

static bool is_kernel_over(void *arg)
{
    const before_t *before = arg;
    return has_fused(before) || before->team->serial != before->serial ||
           (!before->team->is_running && weir_now() > before->deadline);
}

static weir_status_t perform(const weir_slip_t *slip)
{
    weir_team_t *team = slip->team;
    weir_engine_lock();
    if (!slip->gpu) {
        weir_team_run(team, &slip->call, slip->spans);
        weir_status_t status = weir_error_raise(&team->attachment.comm->failure);
        weir_engine_unlock();
        return status;
    }
    before_t before = {team, weir_load(&weir_kit_desk(team->kit)->fused), team->serial, 0};
    weir_engine_unlock();
    weir_queue_t *queue = &team->kit->queue;
    WEIR_TRY(launch(slip, queue, true));
    before.deadline = weir_now() + 10 * WEIR_MILLISECOND;
    weir_engine_lock();
    weir_engine_wait(is_kernel_over, &before);
    weir_engine_unlock();
    if (!has_fused(&before))
        WEIR_TRY(queue->ops->sync(queue));
    return weir_attachment_failure(&team->attachment);
}

/* On a host stream --------------------------------------------------------------------------- */

typedef struct {
    weir_slip_t slip;
    weir_span_t spans[];
} deferred_t;

static void call_back(void *arg)
{
    deferred_t *deferred = arg;
    weir_attachment_end_callback(&deferred->slip.team->attachment, perform(&deferred->slip));
    free(deferred);
}

static weir_status_t defer(const weir_slip_t *slip, weir_queue_t *queue)
{
    deferred_t *deferred = malloc(sizeof *deferred + span_bytes(slip));
    if (!deferred)
        return weir_fail_memory("a collective");
    deferred->slip = *slip;
    if (slip->spans)
        deferred->slip.spans = memcpy(deferred->spans, slip->spans, span_bytes(slip));
    weir_status_t status =
        weir_attachment_defer(&slip->team->attachment, queue, call_back, deferred);
    if (status != WEIR_OK)
        free(deferred);
    return status;
}

weir_status_t weir_collective_enqueue(const weir_slip_t *slip, weir_stream_t *stream)
{
    if (slip->gpu)
        WEIR_TRY(equip(slip->team, slip->gpu));
    if (!stream) {
        weir_engine_note_programs_thread();
        return perform(slip);
    }
    if (slip->gpu && stream->gpu)
        return launch(slip, &stream->queue, false);
    return defer(slip, &stream->queue);
}
