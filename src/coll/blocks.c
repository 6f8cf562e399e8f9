/*
 * Where a slice's blocks are, and the copies and reductions on them.
 *
 * On the host, a block of the input or output is in the caller's buffer if that is host memory.
 * On the GPU likewise. Otherwise it is in its slot. Output that overwrites input is in its slot
 * too, until its step or round is over.
 */
#include "base/counters.h"
#include "coll/executor.h"
#include "gpu/kernel/protocol.h"

#include <string.h>
#include <weir/detail/combine.h>

static weir_span_t whole_span(weir_coll_block_t block)
{
    const weir_executor_t *executor = block.executor;
    const weir_signature_t *signature = &executor->call->signature;
    if (executor->schedule->parts > 1)
        return weir_part_span(signature->bytes, executor->largest, block.place.part);
    return block.place.space == WEIR_TMP
               ? (weir_span_t){0, signature->bytes}
               : weir_block_span(signature, executor->spans, executor->comm->size,
                                 block.place.space, block.place.index);
}

static weir_span_t span_of(weir_coll_block_t block)
{
    const uint64_t slice_bytes = block.executor->slice_bytes;
    return weir_span_cut(whole_span(block), block.slice->number * slice_bytes, slice_bytes);
}

uint64_t weir_coll_block_whole_bytes(weir_coll_block_t block)
{
    return whole_span(block).bytes;
}

uint64_t weir_coll_block_bytes(weir_coll_block_t block)
{
    return span_of(block).bytes;
}

/* Addresses ------------------------------------------------------------------------------------ */

static uint64_t in_callers_buffer(weir_coll_block_t block)
{
    return block.executor->call->buffers[block.place.space] + span_of(block).offset;
}

static bool is_callers_on_gpu(weir_coll_block_t block)
{
    return block.place.space != WEIR_TMP && block.executor->call->is_on_gpu[block.place.space];
}

static bool is_staged_on_host(weir_coll_block_t block)
{
    return block.place.space == WEIR_TMP || is_callers_on_gpu(block) ||
           (block.place.space == WEIR_OUT && block.executor->call->overlaps);
}

char *weir_coll_block_on_host(weir_coll_block_t block)
{
    return is_staged_on_host(block) ? block.slice->staging + block.place.slot * block.slice->stride
                                    : (char *)(uintptr_t)in_callers_buffer(block);
}

uint64_t weir_coll_block_in_stages(weir_coll_block_t block)
{
    return block.slice->stages + block.place.slot * block.slice->stride;
}

/* As the kernel sees it. */
static uint64_t address_of(weir_coll_block_t block, weir_where_t where)
{
    const weir_executor_t *executor = block.executor;
    if (where == WEIR_ON_HOST)
        return executor->pinned_address +
               (uint64_t)(weir_coll_block_on_host(block) - executor->pinned);
    return where == WEIR_ON_GPU && is_callers_on_gpu(block)
               ? in_callers_buffer(block)
               : executor->stages + weir_coll_block_in_stages(block);
}

/* Slots ---------------------------------------------------------------------------------------- */

static weir_slot_state_t *state_of(weir_coll_block_t block)
{
    return &block.slice->slots[block.place.slot];
}

bool weir_coll_block_is_in(weir_coll_block_t block, weir_where_t where)
{
    return state_of(block)->ready[where] != WEIR_ABSENT;
}

static bool is_ready(weir_coll_block_t block, weir_where_t where)
{
    return weir_executor_has_passed(block.executor, state_of(block)->ready[where]);
}

static void put_only_in(weir_coll_block_t block, weir_where_t where, uint64_t mark)
{
    uint64_t *ready = state_of(block)->ready;
    ready[WEIR_ON_HOST] = ready[WEIR_ON_GPU] = ready[WEIR_IN_STAGES] = WEIR_ABSENT;
    ready[where] = mark;
}

bool weir_coll_block_claim(weir_coll_block_t block, bool writes)
{
    weir_slot_state_t *state = state_of(block);
    const bool has_slot = state->space == block.place.space && state->index == block.place.index;
    if ((writes || !has_slot) && !weir_executor_has_passed(block.executor, state->idle))
        return false;
    if (has_slot)
        return true;
    *state = (weir_slot_state_t){
        block.place.space, block.place.index, {WEIR_ABSENT, WEIR_ABSENT, WEIR_ABSENT}, 0};
    if (block.place.space == WEIR_IN)
        state->ready[is_callers_on_gpu(block) ? WEIR_ON_GPU : WEIR_ON_HOST] = 0;
    return true;
}

/* Commands ------------------------------------------------------------------------------------- */

static uint64_t bytes_if_pinned(const weir_executor_t *executor, uint64_t address, uint64_t bytes)
{
    return address - executor->pinned_address < WEIR_STAGES_BYTES ? bytes : 0;
}

/* Returns the command's mark, or 0 if there is nothing to do. */
static uint64_t command(weir_coll_block_t block, uint64_t to, uint64_t from, uint64_t other)
{
    const weir_executor_t *executor = block.executor;
    const weir_command_t made = {to, from, other, span_of(block).bytes};
    if (!made.bytes || (to == from && !other))
        return 0;
    weir_counters.collective_bytes_down += bytes_if_pinned(executor, to, made.bytes);
    weir_counters.collective_bytes_up +=
        bytes_if_pinned(executor, from, made.bytes) + bytes_if_pinned(executor, other, made.bytes);
    weir_counters.collective_bytes_reduced += other ? made.bytes : 0;
    weir_comm_check(executor->comm, weir_exec_queue_add(executor->exec_queue, made));
    return block.slice->idle = executor->exec_queue->queued_bytes;
}

static void note_use(weir_coll_block_t block, uint64_t mark)
{
    if (!mark)
        return;
    state_of(block)->idle = mark;
    if (block.place.space == WEIR_IN)
        block.slice->input_read = mark;
}

/* A copy onto itself is no command. */
static bool bring(weir_coll_block_t block, weir_where_t where)
{
    if (!weir_coll_block_is_in(block, where) && is_ready(block, WEIR_ON_GPU)) {
        const uint64_t mark =
            command(block, address_of(block, where), address_of(block, WEIR_ON_GPU), 0);
        state_of(block)->ready[where] = mark;
        note_use(block, mark);
    }
    return is_ready(block, where);
}

bool weir_coll_block_fetch(weir_coll_block_t block)
{
    return bring(block, WEIR_ON_HOST);
}

bool weir_coll_block_stage(weir_coll_block_t block)
{
    return bring(block, WEIR_IN_STAGES);
}

/* Where the kernel reads the block best. */
static weir_where_t nearest(weir_coll_block_t block)
{
    return weir_coll_block_is_in(block, WEIR_ON_GPU) ? WEIR_ON_GPU : WEIR_ON_HOST;
}

bool weir_coll_kernel_reaches(weir_coll_block_t block)
{
    return weir_coll_block_is_in(block, WEIR_ON_GPU) ||
           (block.executor->pinned && is_staged_on_host(block));
}

bool weir_coll_block_push(weir_coll_block_t block, uint64_t to, uint64_t *mark)
{
    if (!is_ready(block, nearest(block)))
        return false;
    *mark = command(block, to, address_of(block, nearest(block)), 0);
    note_use(block, *mark);
    return true;
}

void weir_coll_block_written(weir_coll_block_t block, weir_where_t where)
{
    put_only_in(block, where, 0);
    if (block.place.space != WEIR_OUT || !is_staged_on_host(block))
        return;
    if (!is_callers_on_gpu(block)) {
        if (span_of(block).bytes)
            memcpy((void *)(uintptr_t)in_callers_buffer(block), weir_coll_block_on_host(block),
                   span_of(block).bytes);
        return;
    }
    const weir_where_t slot = where == WEIR_ON_GPU ? WEIR_IN_STAGES : WEIR_ON_HOST;
    const uint64_t from = address_of(block, slot);
    state_of(block)->ready[slot] = 0;
    state_of(block)->ready[WEIR_ON_GPU] = command(block, in_callers_buffer(block), from, 0);
    note_use(block, state_of(block)->ready[WEIR_ON_GPU]);
}

/* Copies and reductions ------------------------------------------------------------------------ */

typedef struct {
    const weir_schedule_step_t *step;
    weir_coll_block_t to, from, other; /* in a copy, `other` is `from` again */
} operation_t;

/* An allgatherv's block may be shorter than its copy in WEIR_TMP. */
static weir_coll_block_t shorter_of(const operation_t *operation)
{
    return operation->to.place.space == WEIR_TMP ? operation->from : operation->to;
}

/* The CPU is quicker with operands that it has, or that are too small to be worth a command. */
static bool suits_kernel(const operation_t *operation)
{
    const weir_coll_block_t to = operation->to;
    if (!weir_coll_kernel_reaches(operation->from) || !weir_coll_kernel_reaches(operation->other) ||
        (to.place.space == WEIR_OUT && !is_callers_on_gpu(to)))
        return false;
    const bool has_both = weir_coll_block_is_in(operation->from, WEIR_ON_HOST) &&
                          weir_coll_block_is_in(operation->other, WEIR_ON_HOST);
    return operation->step->kind == WEIR_DO_COPY ? !has_both || to.place.space == WEIR_OUT
                                                 : !has_both && to.executor->call->keeps_on_gpu;
}

static bool compute_in_kernel(const operation_t *operation)
{
    const weir_coll_block_t to = operation->to;
    const weir_where_t from = nearest(operation->from);
    const weir_where_t other = nearest(operation->other);
    if (!is_ready(operation->from, from) || !is_ready(operation->other, other))
        return false;
    const bool reduces = operation->step->kind == WEIR_DO_REDUCE;
    const bool is_for_host = operation->step->is_for_network &&
                             !weir_executor_suits_adapter(to.executor, span_of(to).bytes);
    const weir_where_t where =
        to.place.space == WEIR_OUT || (reduces && to.executor->stages && !is_for_host)
            ? WEIR_ON_GPU
            : WEIR_ON_HOST;
    const uint64_t mark =
        command(shorter_of(operation), address_of(to, where), address_of(operation->from, from),
                reduces ? address_of(operation->other, other) : 0);
    put_only_in(to, where, mark);
    note_use(to, mark);
    note_use(operation->from, mark);
    note_use(operation->other, mark);
    return true;
}

static bool compute_on_cpu(const operation_t *operation)
{
    const bool has_first = weir_coll_block_fetch(operation->from);
    if (!weir_coll_block_fetch(operation->other) || !has_first)
        return false;
    const weir_signature_t *signature = &operation->to.executor->call->signature;
    const uint64_t bytes = span_of(shorter_of(operation)).bytes;
    char *to = weir_coll_block_on_host(operation->to);
    const char *from = weir_coll_block_on_host(operation->from);
    const char *other = weir_coll_block_on_host(operation->other);
    const bool reduces = bytes && operation->step->kind == WEIR_DO_REDUCE;
    if (reduces && weir_has_locations(signature))
        weir_combine_locations(to, from, other, bytes, signature->type, signature->op);
    else if (reduces)
        weir_combine(to, from, other, bytes, signature->type, signature->op);
    else if (bytes && to != from)
        memcpy(to, from, bytes);
    weir_coll_block_written(operation->to, WEIR_ON_HOST);
    return true;
}

bool weir_coll_block_compute(const weir_executor_t *executor, weir_slice_t *slice,
                             const weir_schedule_step_t *step)
{
    const operation_t operation = {
        step,
        {executor, slice, step->to},
        {executor, slice, step->from},
        {executor, slice, step->kind == WEIR_DO_REDUCE ? step->other : step->from}};
    if (!weir_coll_block_claim(operation.to, true) ||
        !weir_coll_block_claim(operation.from, false) ||
        !weir_coll_block_claim(operation.other, false))
        return false;
    return suits_kernel(&operation) ? compute_in_kernel(&operation) : compute_on_cpu(&operation);
}
