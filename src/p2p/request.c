#include "p2p/request.h"

#include "base/thread.h"
#include "p2p/internal.h"
#include "p2p/match.h"

#include <stdlib.h>

enum { OP_SLOTS_FOR_WAITS = 192 };

/* Op slots, unpinned and pinned, that only a further call of the program's can free. */
static size_t kept_op_slots[2];

/* The pinned ones that graphs have reserved, which count as kept, less those that they hold. */
static long idle_reserved_op_slots;

/* malloc and free would be a tenth of the work for a small message. */
enum { MOST_SPARES = 64 };
static weir_request_t *spares[MOST_SPARES];
static size_t spare_count;

static bool has_pinned_op_slot(const weir_request_t *request)
{
    return request->op.gpu || (request->stream && request->stream->gpu);
}

static void count_kept_op_slot(const weir_request_t *request, int change)
{
    if (request->op.handle.generation)
        kept_op_slots[has_pinned_op_slot(request)] += (size_t)change;
}

/* Until its wait. A replay's op slot is one that its graph has reserved, and so is counted. */
static void count_unawaited(const weir_request_t *request, int change)
{
    request->comm->unawaited += (size_t)change;
    if (!request->is_captured)
        count_kept_op_slot(request, change);
}

static weir_status_t check_op_slot_limit(bool pinned)
{
    size_t limit =
        (pinned ? WEIR_GPU_OP_SLOTS : WEIR_OP_SLOTS - WEIR_GPU_OP_SLOTS) - OP_SLOTS_FOR_WAITS;
    if (kept_op_slots[pinned] < limit)
        return WEIR_OK;
    return weir_fail(WEIR_ERR_LIMIT,
                     "a process can have at most %zu open requests %s; wait for some of them",
                     limit, pinned ? "on CUDA streams or GPU memory" : "on host streams");
}

weir_status_t weir_op_slots_reserve(void)
{
    WEIR_TRY(check_op_slot_limit(true));
    kept_op_slots[true]++;
    idle_reserved_op_slots++;
    return WEIR_OK;
}

void weir_op_slots_unreserve(long count)
{
    kept_op_slots[true] -= (size_t)count;
    idle_reserved_op_slots -= count;
}

typedef struct {
    bool pinned;
    size_t count;
} demand_t;

static bool has_op_slots(void *arg)
{
    const demand_t *demand = arg;
    const long reserved = demand->pinned && idle_reserved_op_slots > 0 ? idle_reserved_op_slots : 0;
    return weir_op_slots_free(demand->pinned) >= demand->count + (size_t)reserved;
}

void weir_await_op_slots(bool pinned, size_t count)
{
    weir_progress_wait(has_op_slots, &(demand_t){pinned, count});
}

static bool poll_request(weir_progress_cb_t *cb)
{
    return weir_request_advance(weir_container_of(cb, weir_request_t, cb));
}

weir_status_t weir_request_admit(weir_request_t *request)
{
    weir_comm_t *comm = request->comm;
    bool pinned = has_pinned_op_slot(request);
    bool needs_op_slot = (pinned || request->starts_later) && request->peer != WEIR_PROC_NULL;
    if (needs_op_slot && weir_comm_is_open(comm) && !request->is_captured) {
        WEIR_TRY(check_op_slot_limit(pinned));
        weir_await_op_slots(pinned, 1);
    }
    if (!weir_comm_is_open(comm))
        return weir_error_raise(&comm->failure);
    if (needs_op_slot)
        request->op.handle = weir_op_slot_take(pinned);
    count_unawaited(request, 1);
    idle_reserved_op_slots -= request->is_captured;
    request->cb.poll = poll_request;
    request->holders = 2;
    request->is_unawaited = true;
    weir_list_append(&comm->requests, &request->comm_link);
    comm->incomplete++;
    weir_progress_count_pending(1);
    if (request->stream)
        request->stream->holders++;
    return WEIR_OK;
}

/* Progress ------------------------------------------------------------------------------------- */

static bool keeps_gpu_waiting_for_cpu(const weir_request_t *request)
{
    bool gpu_waits = (request->stream && request->stream->gpu) ||
                     (request->awaited_on && request->awaited_on->gpu);
    bool is_left_to_kernels =
        request->posted_recv || (request->op.queue && request->phase == weir_request_await_kernel);
    return gpu_waits && !request->is_complete && !is_left_to_kernels;
}

static void update_busy_poll(weir_request_t *request)
{
    weir_progress_set_busy_poll(&request->wants_busy_poll, keeps_gpu_waiting_for_cpu(request));
}

/* Only a request that the watchdog has begun to time reads the clock. */
static void note_movement(weir_request_t *request)
{
    if (request->quiet_since && request->waiter_moved_at)
        *request->waiter_moved_at = weir_now();
    request->quiet_since = 0;
}

bool weir_request_advance(weir_request_t *request)
{
    if (request->is_complete)
        return false;
    request->holders++;
    weir_phase_result_t result = WEIR_PHASE_NEXT;
    bool moved = false;
    for (; result == WEIR_PHASE_NEXT; moved |= result == WEIR_PHASE_NEXT)
        result = request->phase(request);
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): the hold above outlasts any phase's release */
    const bool may_run = request->op.is_started || request->is_quarantined;
    if (result != WEIR_PHASE_PARKED && may_run) {
        weir_progress_cb_add(&request->cb);
        if (request->op.gpu && !request->is_quarantined &&
            !weir_op_slot_is_done(request->op.handle))
            weir_op_progress(&request->op);
    } else {
        weir_list_remove(&request->cb.link);
    }
    if (moved || result == WEIR_PHASE_MOVED)
        note_movement(request);
    update_busy_poll(request);
    weir_request_release(request);
    return moved || result == WEIR_PHASE_MOVED;
}

void weir_request_start(weir_request_t *request)
{
    request->op.is_started = true;
    weir_request_advance(request);
}

static void release_registration(weir_request_t *request)
{
    if (request->range)
        request->range->holders--;
    if (request->gpu_region)
        request->gpu_region->holders--;
    request->range = NULL;
    request->gpu_region = NULL;
}

void weir_request_discard(weir_request_t *request)
{
    release_registration(request);
    free(request);
}

weir_phase_result_t weir_request_complete(weir_request_t *request)
{
    /* libweir-mpi reads this flag without the lock. */
    __atomic_store_n(&request->is_complete, true, __ATOMIC_RELAXED);
    weir_list_remove(&request->cb.link);
    note_movement(request);
    if (request->op.gpu)
        weir_op_close(&request->op);
    if (request->op.handle.generation && !weir_op_slot_is_done(request->op.handle))
        weir_op_slot_set_done(weir_own_process(), request->op.handle);
    if (request->incoming)
        weir_incoming_free(request->incoming);
    request->incoming = NULL;
    if (!request->is_quarantined)
        weir_staging_release(&request->staging);
    release_registration(request);
    weir_sends_exposed -= request->is_exposed;
    request->comm->incomplete--;
    weir_progress_count_pending(-1);
    update_busy_poll(request);
    weir_request_release(request);
    return WEIR_PHASE_PARKED;
}

bool weir_request_has_moved(const weir_request_t *request)
{
    return weir_op_slot_is_done(request->op.handle) &&
           (!request->source || __atomic_load_n(&request->source->withdrawn, __ATOMIC_ACQUIRE) !=
                                    request->source_generation);
}

weir_phase_result_t weir_request_await_kernel(weir_request_t *request)
{
    return weir_request_has_moved(request) ? weir_request_complete(request) : WEIR_PHASE_POLL;
}

weir_phase_result_t weir_request_run_proxy_op(weir_request_t *request)
{
    if (!request->op.gpu && !request->op.is_started)
        return WEIR_PHASE_PARKED;
    bool moved = weir_proxy_op_advance(&request->proxy_op);
    if (request->proxy_op.is_finished)
        return weir_request_enter(request, request->op.gpu ? weir_request_await_kernel
                                                           : weir_request_complete);
    return moved ? WEIR_PHASE_MOVED : WEIR_PHASE_POLL;
}

/* Results -------------------------------------------------------------------------------------- */

bool weir_request_is_settled(const weir_request_t *request)
{
    return request->is_complete || (request->sends && request->op.handle.generation &&
                                    weir_op_slot_is_done(request->op.handle));
}

bool weir_request_can_finish(weir_request_t *request, const weir_gpu_t *gpu)
{
    return weir_request_is_settled(request) ||
           (request->op.gpu == gpu &&
            (weir_op_slot_is_done(request->op.handle) || weir_op_can_finish(&request->op)));
}

weir_status_t weir_request_raise(const weir_request_t *request)
{
    const weir_envelope_t *envelope = &request->envelope;
    if (envelope->status == WEIR_ERR_TRUNCATED)
        return weir_fail(
            WEIR_ERR_TRUNCATED,
            "rank %d sent %zu bytes with tag %d on communicator %s, but the receive on "
            "rank %d has room for %zu",
            envelope->source, request->sent_bytes,
            weir_request_programs_tag(request, envelope->tag), request->comm->name,
            request->comm->rank, request->bytes);
    return envelope->status == WEIR_OK ? WEIR_OK : weir_error_raise(&request->comm->failure);
}

void weir_request_report_late(weir_request_t *request)
{
    if (!request->awaited_on || request->envelope.status == WEIR_OK || request->has_reported)
        return;
    request->has_reported = true;
    weir_status_t status = weir_request_raise(request);
    weir_error_keep(&request->awaited_on->late_error, status);
    weir_error_keep(&weir_request_programs_comm(request)->late_error, status);
}

void weir_request_mark_awaited(weir_request_t *request, weir_stream_t *stream)
{
    request->is_unawaited = false;
    count_unawaited(request, -1);
    request->op.is_awaited_by_host = !stream;
    if (!stream)
        return;
    request->awaited_on = stream;
    request->waiter_moved_at = &stream->moved_at;
    request->starts_before_wait = stream->starts_enqueued;
    stream->holders++;
    weir_request_report_late(request);
    update_busy_poll(request);
}

/* Aborting ------------------------------------------------------------------------------------- */

void weir_request_abort(weir_request_t *request)
{
    if (request->is_complete)
        return;
    if (request->phase == weir_request_await_kernel && weir_request_has_moved(request)) {
        weir_request_complete(request);
        return;
    }
    if (request->op.is_registered)
        __atomic_store_n(&weir_own_op_slot(request->op.handle)->withdrawn,
                         request->op.handle.generation, __ATOMIC_SEQ_CST);
    request->is_quarantined = true;
    request->holders++;
    count_kept_op_slot(request, 1);
    request->envelope.status = request->comm->failure.status;
    request->envelope.length = 0;
    weir_request_report_late(request);
    if (request->is_untold)
        weir_credit_put_back(weir_comm_peer(request->comm, request->peer), request->bytes);
    request->is_untold = false;
    weir_list_remove(&request->untold_link);
    weir_match_unpost(request);
    weir_recv_withdraw(request);
    weir_staging_abandon(&request->staging);
    request->phase = weir_request_stop_channel(request);
    weir_request_advance(request);
}

void weir_request_end_quarantine(weir_request_t *request)
{
    if (!request->is_quarantined)
        return;
    request->is_quarantined = false;
    count_kept_op_slot(request, -1);
    weir_staging_release(&request->staging);
    weir_request_release(request);
}

weir_request_t *weir_request_reuse(void)
{
    return spare_count ? spares[--spare_count] : malloc(sizeof(weir_request_t));
}

void weir_request_release(weir_request_t *request)
{
    if (--request->holders)
        return;
    if (request->profiled_call)
        weir_request_count_in_profile(request);
    if (request->op.handle.generation)
        weir_op_slot_release(request->op.handle);
    idle_reserved_op_slots += request->is_captured;
    if (request->stream)
        weir_stream_release(request->stream);
    if (request->awaited_on)
        weir_stream_release(request->awaited_on);
    weir_comm_t *comm = request->comm;
    weir_list_remove(&request->comm_link);
    if (request->is_reusable && spare_count < MOST_SPARES)
        spares[spare_count++] = request;
    else
        free(request);
    weir_comm_collect(comm);
}
