#include "coll/executor.h"

#include "base/counters.h"
#include "base/sizes.h"
#include "coll/combine.h"

#include <inttypes.h>
#include <stdlib.h>

#define SMALLEST_SLICE (64 * WEIR_KIB)
#define LARGEST_SLICE (256 * WEIR_KIB)

/* Places --------------------------------------------------------------------------------------- */

static weir_span_t whole_span(const weir_executor_t *executor, weir_place_t place)
{
    const weir_signature_t *signature = &executor->call->signature;
    const weir_schedule_t *schedule = executor->schedule;
    const bool is_tmp = place.space == WEIR_TMP;
    if (schedule->parts > 1)
        return weir_part_span(signature->bytes, executor->largest,
                              is_tmp && schedule->tmp_part >= 0 ? schedule->tmp_part
                                                                : place.index % schedule->parts);
    return is_tmp ? (weir_span_t){0, signature->bytes}
                  : weir_block_span(signature, executor->spans, executor->comm->size, place.space,
                                    place.index);
}

static weir_span_t span_of(const weir_executor_t *executor, const weir_slice_t *slice,
                           weir_place_t place)
{
    return weir_span_cut(whole_span(executor, place), slice->number * executor->slice_bytes,
                         executor->slice_bytes);
}

static char *memory_of(const weir_executor_t *executor, const weir_slice_t *slice,
                       weir_place_t place)
{
    if (place.space != WEIR_TMP && !executor->is_shadowed[place.space])
        return (char *)(uintptr_t)(executor->call->buffers[place.space] +
                                   span_of(executor, slice, place).offset);
    size_t block = (size_t)place.index;
    for (int space = 0; space < place.space; space++)
        block += (size_t)executor->schedule->blocks[space];
    return slice->staging + block * slice->stride;
}

static uint64_t pinned_address_of(const weir_executor_t *executor, const char *memory)
{
    return executor->pinned_address + (uint64_t)(memory - executor->pinned);
}

static uint64_t slice_input_bytes(const weir_executor_t *executor)
{
    return (uint64_t)executor->schedule->blocks[WEIR_IN] * executor->slice_bytes;
}

/* The slices whose input the leader's stages hold at once. */
static uint64_t slices_in_stages(const weir_executor_t *executor)
{
    return weir_min(executor->node_inputs.bytes / slice_input_bytes(executor), WEIR_SLICES_AT_ONCE);
}

static uint64_t offset_in_stages(const weir_executor_t *executor, const weir_slice_t *slice,
                                 weir_place_t place)
{
    return slice->number % slices_in_stages(executor) * slice_input_bytes(executor) +
           (uint64_t)place.index * slice->stride;
}

static void command(const weir_executor_t *executor, weir_copy_t copy)
{
    weir_comm_check(executor->comm, weir_exec_queue_add(executor->exec_queue, copy));
}

/* Copies a block between the caller's buffer and its shadow, if any. */
static void mirror(const weir_executor_t *executor, const weir_slice_t *slice, weir_place_t place)
{
    if (place.space == WEIR_TMP || !executor->is_shadowed[place.space])
        return;
    const weir_span_t span = span_of(executor, slice, place);
    if (!span.bytes)
        return;
    char *shadow = memory_of(executor, slice, place);
    const uint64_t own = executor->call->buffers[place.space] + span.offset;
    if (!executor->call->is_on_gpu[place.space]) {
        memcpy(shadow, (const void *)(uintptr_t)own, span.bytes);
    } else if (place.space == WEIR_OUT) {
        weir_counters.collective_bytes_up += span.bytes;
        command(executor, (weir_copy_t){own, pinned_address_of(executor, shadow), span.bytes,
                                        WEIR_FROM_HOST, 0});
    } else if (executor->schedule->islands) {
        command(executor, (weir_copy_t){executor->node_inputs.address +
                                            offset_in_stages(executor, slice, place),
                                        own, span.bytes, WEIR_FROM_GPU, 0});
    } else {
        weir_counters.collective_bytes_down += span.bytes;
        command(executor, (weir_copy_t){pinned_address_of(executor, shadow), own, span.bytes,
                                        WEIR_FROM_GPU, 0});
    }
}

static bool has_copied(const weir_executor_t *executor, const weir_slice_t *slice)
{
    return !slice->copy_mark || executor->exec_queue->copied_bytes >= slice->copy_mark;
}

/* Steps ---------------------------------------------------------------------------------------- */

/* Only sender and receiver know an alltoallv block's size. The last slice is always short, even
 * empty, so a mismatch always shows in the length of some slice. */
static bool is_past_end(const weir_executor_t *executor, const weir_slice_t *slice,
                        weir_place_t place)
{
    return executor->call->signature.kind == WEIR_ALLTOALLV &&
           slice->number * executor->slice_bytes > whole_span(executor, place).bytes;
}

/* The tag hashes the serial and the signature, so that different calls do not match. */
static void post(const weir_executor_t *executor, weir_slice_t *slice,
                 const weir_schedule_step_t *step)
{
    const bool sends = step->kind == WEIR_DO_SEND;
    const weir_place_t place = sends ? step->from : step->to;
    weir_request_t **request = &slice->requests[slice->posted++];
    *request = NULL;
    if (is_past_end(executor, slice, place))
        return;
    const uint64_t hash = executor->call->signature.digest + executor->serial * 0x9e3779b9;
    const size_t bytes = span_of(executor, slice, place).bytes * (size_t)step->count;
    const weir_internal_msg_t msg = {sends,
                                     bytes ? memory_of(executor, slice, place) : NULL,
                                     bytes,
                                     step->peer,
                                     WEIR_FIRST_COLLECTIVE_TAG +
                                         (int)((hash + slice->number) % WEIR_FIRST_COLLECTIVE_TAG),
                                     NULL};
    weir_comm_check(executor->comm, weir_internal_msg_post(executor->comm, &msg, request));
}

static void check_length(const weir_executor_t *executor, const weir_slice_t *slice,
                         const weir_request_t *request)
{
    if (!request || request->sends || request->sent_bytes == request->bytes ||
        !weir_comm_is_open(executor->comm))
        return;
    weir_comm_check(
        executor->comm,
        weir_fail(WEIR_ERR_ARGUMENT,
                  "the ranks disagree on weir_alltoallv: rank %d sends %s%" PRIu64
                  " bytes, but rank %d receives %" PRIu64,
                  request->peer, request->sent_bytes == executor->slice_bytes ? "at least " : "",
                  slice->number * executor->slice_bytes + request->sent_bytes, executor->comm->rank,
                  whole_span(executor, weir_at(WEIR_OUT, request->peer)).bytes));
}

static bool have_messages_ended(const weir_executor_t *executor, weir_slice_t *slice)
{
    for (; slice->finished < slice->posted; slice->finished++) {
        weir_request_t **request = &slice->requests[slice->finished];
        if (*request && !(*request)->is_complete)
            return false;
        check_length(executor, slice, *request);
        weir_internal_msg_finish(request);
    }
    slice->posted = slice->finished = 0;
    return true;
}

static void end_round(const weir_executor_t *executor, weir_slice_t *slice)
{
    for (; slice->round_start < slice->next_step; slice->round_start++)
        if (executor->schedule->steps[slice->round_start].kind == WEIR_DO_RECV)
            mirror(executor, slice, executor->schedule->steps[slice->round_start].to);
}

static void compute(const weir_executor_t *executor, const weir_slice_t *slice,
                    const weir_schedule_step_t *step)
{
    const weir_signature_t *signature = &executor->call->signature;
    const uint64_t bytes = span_of(executor, slice, step->to).bytes;
    if (!bytes)
        return;
    char *to = memory_of(executor, slice, step->to);
    const char *from = memory_of(executor, slice, step->from);
    if (step->kind == WEIR_DO_REDUCE)
        weir_combine(to, from, memory_of(executor, slice, step->other), bytes, signature->type,
                     signature->op);
    else if (to != from)
        memcpy(to, from, bytes);
    mirror(executor, slice, step->to);
}

static void node_reduce(const weir_executor_t *executor, weir_slice_t *slice,
                        const weir_schedule_step_t *step)
{
    const uint64_t bytes = span_of(executor, slice, step->to).bytes;
    if (!bytes)
        return;
    weir_counters.collective_bytes_down += bytes;
    command(executor,
            (weir_copy_t){pinned_address_of(executor, memory_of(executor, slice, step->to)),
                          offset_in_stages(executor, slice, step->from), bytes,
                          step->continues ? WEIR_FROM_TOTAL_AND_PEERS : WEIR_FROM_PEERS,
                          executor->node_inputs.ranks});
    slice->copy_mark = executor->exec_queue->queued_bytes;
}

/* Returns false if the step has to wait. */
static bool take_step(const weir_executor_t *executor, weir_slice_t *slice)
{
    const weir_schedule_step_t *step = &executor->schedule->steps[slice->next_step];
    if (step->kind != WEIR_DO_NODE_REDUCE && !has_copied(executor, slice))
        return false;
    if (step->kind == WEIR_DO_NODE_REDUCE)
        node_reduce(executor, slice, step);
    else if (step->kind < WEIR_DO_WAIT)
        post(executor, slice, step);
    else if (step->kind > WEIR_DO_WAIT)
        compute(executor, slice, step);
    else if (have_messages_ended(executor, slice) && weir_comm_is_open(executor->comm))
        end_round(executor, slice);
    else
        return false;
    slice->next_step++;
    return true;
}

/* Slices --------------------------------------------------------------------------------------- */

/* A slice's room in the leader's stages is free once that has reduced the slice before it. */
static bool can_begin(const weir_executor_t *executor, const weir_slice_t *slice)
{
    const uint64_t next = executor->begun;
    if (next == executor->slices || slice != &executor->window[next % WEIR_SLICES_AT_ONCE])
        return false;
    if (!executor->schedule->islands || next < slices_in_stages(executor))
        return true;
    const weir_slice_t *earlier =
        &executor->window[(next - slices_in_stages(executor)) % WEIR_SLICES_AT_ONCE];
    return earlier->next_step >= executor->schedule->node_steps && has_copied(executor, earlier);
}

static void begin_slice(weir_executor_t *executor, weir_slice_t *slice)
{
    const weir_signature_t *signature = &executor->call->signature;
    slice->is_active = true;
    slice->number = executor->begun++;
    slice->next_step = slice->round_start = 0;
    slice->stride = weir_span_cut((weir_span_t){0, executor->largest},
                                  slice->number * executor->slice_bytes, executor->slice_bytes)
                        .bytes;
    if (executor->schedule->islands) /* a kernel reduces whole vectors */
        slice->stride = weir_round_up(slice->stride, 16);
    if (weir_has_side(signature->kind, WEIR_IN, executor->comm->rank == signature->root))
        for (int block = 0; block < executor->schedule->blocks[WEIR_IN]; block++)
            mirror(executor, slice, weir_at(WEIR_IN, block));
    slice->copy_mark = executor->call->is_on_gpu[WEIR_IN] ? executor->exec_queue->queued_bytes : 0;
}

static bool advance_slice(weir_executor_t *executor, weir_slice_t *slice)
{
    if (!weir_comm_is_open(executor->comm)) {
        slice->is_active = !have_messages_ended(executor, slice);
        return false;
    }
    if (!has_copied(executor, slice))
        return false;
    if (!slice->is_active) {
        const bool is_next = can_begin(executor, slice);
        if (is_next)
            begin_slice(executor, slice);
        return is_next;
    }
    const size_t before = slice->next_step;
    while (slice->next_step < executor->schedule->count && take_step(executor, slice))
        continue;
    slice->is_active = slice->next_step < executor->schedule->count;
    if (!slice->is_active && executor->call->is_on_gpu[WEIR_OUT])
        slice->copy_mark = executor->exec_queue->queued_bytes;
    return slice->next_step != before || !slice->is_active;
}

bool weir_executor_advance(weir_executor_t *executor, bool *is_over)
{
    const uint64_t oldest = executor->begun;
    bool moved = false;
    bool is_any_active = false;
    for (uint64_t i = 0; i < WEIR_SLICES_AT_ONCE; i++) {
        const uint64_t index = (oldest + i) % WEIR_SLICES_AT_ONCE;
        if (index >= executor->slices)
            continue;
        moved |= advance_slice(executor, &executor->window[index]);
        is_any_active |= executor->window[index].is_active;
    }
    *is_over = !is_any_active &&
               (executor->begun == executor->slices || !weir_comm_is_open(executor->comm));
    return moved;
}

int weir_executor_awaited_rank(const weir_executor_t *executor)
{
    for (const weir_slice_t *slice = executor->window;
         slice < executor->window + WEIR_SLICES_AT_ONCE; slice++)
        if (slice->is_active && slice->finished < slice->posted && slice->requests[slice->finished])
            return slice->requests[slice->finished]->peer;
    return -1;
}

/* All ranks must cut the same slices, whatever their kind of memory. */
static weir_status_t cut_into_slices(weir_executor_t *executor, uint64_t blocks)
{
    const weir_signature_t *signature = &executor->call->signature;
    uint64_t most = weir_min(WEIR_SLICE_STAGING_BYTES / blocks, LARGEST_SLICE);
    if (executor->node_inputs.bytes)
        most = weir_min(most, executor->node_inputs.bytes / executor->schedule->blocks[WEIR_IN]);
    most -= most % 16;
    if (!most)
        return weir_fail(WEIR_ERR_LIMIT, "%d ranks are too many for this collective",
                         executor->comm->size);
    executor->largest = weir_part_bytes(signature->bytes, executor->schedule->parts);
    if (signature->kind == WEIR_ALLTOALLV) {
        executor->slice_bytes = most;
        executor->slices = executor->largest / most + 1;
        return WEIR_OK;
    }
    const uint64_t share =
        weir_round_up(executor->largest / WEIR_SLICES_AT_ONCE + 1, SMALLEST_SLICE);
    executor->slice_bytes = weir_min(share, most);
    executor->slices = weir_max(weir_divide_up(executor->largest, executor->slice_bytes), 1);
    return WEIR_OK;
}

/* The scratch memory holds each active slice's requests, and its blocks unless they are pinned. */
static weir_status_t lay_out(weir_executor_t *executor)
{
    const weir_schedule_t *schedule = executor->schedule;
    const uint64_t blocks = (uint64_t)schedule->blocks[WEIR_IN] + schedule->blocks[WEIR_OUT] +
                            schedule->blocks[WEIR_TMP];
    WEIR_TRY(cut_into_slices(executor, blocks));
    const size_t staging = weir_round_up(
        blocks * weir_min(weir_round_up(executor->largest, 16), executor->slice_bytes), 64);
    const size_t requests =
        weir_round_up((size_t)schedule->most_in_flight * sizeof(void *) + 1, 64);
    const size_t each = requests + (executor->pinned ? 0 : staging);
    const size_t at_once = weir_min(executor->slices, WEIR_SLICES_AT_ONCE);
    if (each * at_once > executor->scratch_bytes) {
        free(executor->scratch);
        executor->scratch = aligned_alloc(64, each * at_once);
        executor->scratch_bytes = executor->scratch ? each * at_once : 0;
        if (!executor->scratch)
            return weir_fail_memory("a collective");
    }
    for (size_t i = 0; i < at_once; i++) {
        char *own = executor->scratch + i * each;
        executor->window[i] = (weir_slice_t){
            .requests = (weir_request_t **)(void *)own,
            .staging = executor->pinned ? executor->pinned + i * staging : own + requests};
        if (can_begin(executor, &executor->window[i]))
            begin_slice(executor, &executor->window[i]);
    }
    return WEIR_OK;
}

void weir_executor_begin(weir_executor_t *executor)
{
    const weir_collective_t *call = executor->call;
    executor->is_shadowed[WEIR_IN] = call->is_on_gpu[WEIR_IN] || call->overlaps;
    executor->is_shadowed[WEIR_OUT] = call->is_on_gpu[WEIR_OUT];
    executor->begun = 0;
    weir_status_t status = weir_comm_is_open(executor->comm) ? lay_out(executor) : WEIR_ERR_ABORTED;
    weir_comm_check(executor->comm, status);
    if (status != WEIR_OK)
        executor->slices = 0;
}
