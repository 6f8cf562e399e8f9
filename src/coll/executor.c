#include "coll/executor.h"

#include "base/sizes.h"

#include <stdlib.h>

/* Returns false if the step has to wait. */
static bool take_step(const weir_executor_t *executor, weir_slice_t *slice)
{
    const weir_schedule_step_t *step = &executor->schedule->steps[slice->next_step];
    if (step->kind == WEIR_DO_SEND || step->kind == WEIR_DO_RECV)
        return weir_coll_msg_begin(executor, slice, step);
    if (step->kind == WEIR_DO_WAIT)
        weir_coll_msgs_advance(executor, slice);
    if (!weir_comm_is_open(executor->comm))
        return false;
    /* In place, the kernel may have yet to read input that the schedule is done with. */
    const bool may_write_output = step->kind == WEIR_DO_WAIT || step->to.space == WEIR_OUT;
    if (may_write_output && executor->call->overlaps &&
        !weir_executor_has_passed(executor, slice->input_read))
        return false;
    if (step->kind != WEIR_DO_WAIT)
        return weir_coll_block_compute(executor, slice, step);
    if (slice->finished < slice->posted)
        return false;
    weir_coll_msgs_end_round(executor, slice);
    return true;
}

/* Input that is bound for the host anyway goes there in one copy. */
static void prefetch_input(const weir_executor_t *executor, weir_slice_t *slice)
{
    const weir_collective_t *call = executor->call;
    if (!call->is_on_gpu[WEIR_IN] || call->keeps_on_gpu || executor->schedule->reuses_slots)
        return;
    for (int index = 0; index < executor->schedule->blocks[WEIR_IN]; index++) {
        const weir_coll_block_t block = {executor, slice, {WEIR_IN, index, index, index}};
        weir_coll_block_claim(block, false);
        weir_coll_block_fetch(block);
    }
}

static void begin_slice(weir_executor_t *executor, weir_slice_t *slice)
{
    slice->is_active = true;
    slice->number = executor->begun++;
    slice->next_step = 0;
    slice->stride = weir_span_cut((weir_span_t){0, executor->largest},
                                  slice->number * executor->slice_bytes, executor->slice_bytes)
                        .bytes;
    /* Kernels are quickest with whole vectors, but blocks that have a slot each must be adjacent:
     * one message may carry several. */
    if (executor->schedule->reuses_slots)
        slice->stride = weir_round_up(slice->stride, 16);
    for (int slot = 0; slot < executor->schedule->slots; slot++)
        slice->slots[slot] = (weir_slot_state_t){.space = WEIR_SPACES};
    prefetch_input(executor, slice);
}

static bool advance_slice(weir_executor_t *executor, weir_slice_t *slice)
{
    const weir_schedule_t *schedule = executor->schedule;
    bool moved = weir_coll_msgs_advance(executor, slice);
    if (!weir_comm_is_open(executor->comm)) {
        slice->is_active = slice->finished < slice->posted;
        return false;
    }
    if (!slice->is_active) {
        if (executor->begun == executor->slices ||
            slice != &executor->window[executor->begun % WEIR_SLICES_AT_ONCE] ||
            !weir_executor_has_passed(executor, slice->idle))
            return false;
        begin_slice(executor, slice);
        moved = true;
    }
    for (; slice->next_step < schedule->count && take_step(executor, slice); slice->next_step++)
        moved = true;
    slice->is_active = slice->next_step < schedule->count;
    return moved;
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
        if (slice->is_active && slice->finished < slice->posted)
            return slice->msgs[slice->finished].step->peer;
    return -1;
}

static weir_status_t cut_into_slices(weir_executor_t *executor)
{
    const weir_signature_t *signature = &executor->call->signature;
    executor->slice_bytes = weir_slice_bytes(executor->schedule, signature);
    if (!executor->slice_bytes)
        return weir_fail(WEIR_ERR_LIMIT, "%d ranks are too many for this collective",
                         executor->comm->size);
    executor->largest = weir_part_bytes(signature->bytes, executor->schedule->parts);
    executor->slices = signature->kind == WEIR_ALLTOALLV
                           ? executor->largest / executor->slice_bytes + 1
                           : weir_max(weir_divide_up(executor->largest, executor->slice_bytes), 1);
    return WEIR_OK;
}

/* The scratch memory holds each active slice's records, and its blocks unless they are pinned. */
static weir_status_t lay_out(weir_executor_t *executor)
{
    const size_t slots = (size_t)executor->schedule->slots;
    WEIR_TRY(cut_into_slices(executor));
    const size_t staging = weir_round_up(
        slots * weir_min(weir_round_up(executor->largest, 16), executor->slice_bytes), 64);
    const size_t msgs = (size_t)executor->schedule->most_in_flight * sizeof(weir_coll_msg_t);
    const size_t records = weir_round_up(msgs + slots * sizeof(weir_slot_state_t), 64);
    const size_t each = records + (executor->pinned ? 0 : staging);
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
            .msgs = (weir_coll_msg_t *)(void *)own,
            .slots = (weir_slot_state_t *)(void *)(own + msgs),
            .stages = i * staging,
            .staging = executor->pinned ? executor->pinned + i * staging : own + records};
    }
    return WEIR_OK;
}

void weir_executor_begin(weir_executor_t *executor)
{
    executor->begun = 0;
    weir_status_t status = weir_comm_is_open(executor->comm) ? lay_out(executor) : WEIR_ERR_ABORTED;
    weir_comm_check(executor->comm, status);
    if (status != WEIR_OK)
        executor->slices = 0;
}
