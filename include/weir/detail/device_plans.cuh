/*
 * Part of <weir/device.cuh>, and not for direct use: how a crew runs a plan. The text of chunks
 * is compiled twice, so that a plain plan pays nothing for those that vary.
 */
#ifndef WEIR_DETAIL_DEVICE_PLANS_CUH
#define WEIR_DETAIL_DEVICE_PLANS_CUH

#include <string.h>
#include <weir/detail/device_calls.cuh>

namespace weir_detail
{

#include <weir/detail/combine.h>

namespace plain
{

#include <weir/detail/chunks.h>

WEIR_SHARED_CODE void begin_part(weir_crew_t crew, const weir_device_plan_t &plan, unsigned first,
                                 unsigned end)
{
    weir_crew_sync(crew);
    if (crew.index == 0 && plan.alert.word && first < end)
        weir_plan_raise_alert(plan.alert, (const weir_plan_chunk_t *)plan.chunks + first);
}

WEIR_SHARED_CODE bool move_chunks(weir_crew_t crew, const weir_device_plan_t &plan, unsigned first,
                                  unsigned end, unsigned stride)
{
    begin_part(crew, plan, first, end);
    for (unsigned i = first; i < end; i += stride) {
        weir_spin_t spin = begin_spin(&plan.spin, i);
        const weir_plan_chunk_t *chunk = (const weir_plan_chunk_t *)plan.chunks + i;
        const uint64_t round = weir_plan_chunk_round(chunk, crew);
        while (!weir_plan_chunk_try(chunk, crew, round, spin.polls))
            if (weir_spin_gives_up(&spin, crew))
                return false;
    }
    return true;
}

} // namespace plain

namespace varying
{

#undef WEIR_DETAIL_CHUNKS_H
#undef WEIR_CHUNKS_VARY
#define WEIR_CHUNKS_VARY 1

struct weir_plan_shifts_t {
    const weir_plan_origin_t *origins;
    void *const *buffers;
    uint64_t distance;
};

WEIR_SHARED_CODE weir_varying_state_t *state_of(const weir_device_varying_plan_t &plan)
{
    return (weir_varying_state_t *)plan.state;
}

WEIR_SHARED_CODE weir_plan_shifts_t shifts_of(const weir_device_varying_plan_t &plan)
{
    return {(const weir_plan_origin_t *)(plan.state + sizeof(weir_varying_state_t)), plan.buffers,
            plan.distance};
}

WEIR_SHARED_CODE uint64_t weir_plan_distance(weir_plan_shifts_t shifts, uint32_t buffer)
{
    if (buffer == WEIR_NO_BUFFER)
        return 0;
    if (!shifts.buffers)
        return shifts.distance;
    const weir_plan_origin_t &origin = shifts.origins[buffer];
    return (uint64_t)shifts.buffers[origin.argument] - origin.address + shifts.distance;
}

enum {
    WEIR_TARGETS_AT_HAND = 4,
    WEIR_COMBINING_TILE = 384,
    WEIR_MOST_PENDING_UNITS = WEIR_COMBINING_TILE,
    WEIR_COMBINING_BUCKETS = 384
};

#include <weir/detail/combining.h>

/* Binding -------------------------------------------------------------------------------------- */

/* A rank with nothing to exchange has nowhere to report. */
WEIR_SHARED_CODE bool refuse(const weir_device_varying_plan_t &plan, weir_fault_kind_t kind,
                             uint32_t position, uint64_t value)
{
    if (plan.fault)
        weir_plan_report_fault(plan.fault, position, kind, value);
    return false;
}

WEIR_SHARED_CODE bool bind(weir_crew_t crew, weir_device_varying_plan_t &plan, void *const *buffers)
{
    const weir_plan_shifts_t shifts = {shifts_of(plan).origins, buffers, 0};
    const uint64_t first = plan.buffer_count ? weir_plan_distance(shifts, 0) : 0;
    bool is_refused = false;
    bool differ = false;
    for (unsigned i = crew.index; i < plan.buffer_count; i += crew.size) {
        const weir_plan_origin_t &origin = shifts.origins[i];
        const uint64_t pointer = (uint64_t)buffers[origin.argument];
        if (!pointer || (pointer - origin.address) & (origin.alignment - 1))
            is_refused = !refuse(plan, WEIR_FAULT_BUFFER, origin.argument, pointer);
        differ |= pointer - origin.address != first;
    }
    if (weir_crew_any(crew, is_refused))
        return false;
    differ = weir_crew_any(crew, differ);
    plan.buffers = differ ? buffers : nullptr;
    plan.distance = differ ? 0 : first;
    return true;
}

/* Rounds --------------------------------------------------------------------------------------- */

/* What a crew does once it has moved a chunk, unless it has a doorbell to ring. */
struct post_nothing {
    __device__ void operator()(const weir_plan_chunk_t * /* chunk */, weir_crew_t /* crew */,
                               uint64_t /* round */) const
    {
    }
};

template <typename Post>
WEIR_SHARED_CODE bool move_chunks(weir_crew_t crew, const weir_device_varying_plan_t &plan,
                                  unsigned first, unsigned end, unsigned stride, Post post)
{
    __shared__ weir_plan_chunk_t of_block;
    weir_plan_chunk_t of_thread;
    weir_plan_chunk_t *chunk = crew.size > 1 ? &of_block : &of_thread;
    plain::begin_part(crew, plan.plan, first, end);
    for (unsigned i = first; i < end; i += stride) {
        const weir_plan_note_t *note = (const weir_plan_note_t *)plan.notes + i;
        if (crew.index == 0 || chunk == &of_thread) {
            *chunk = ((const weir_plan_chunk_t *)plan.plan.chunks)[i];
            weir_plan_chunk_shift(chunk, weir_plan_distance(shifts_of(plan), note->buffer));
        }
        weir_crew_sync(crew);
        weir_spin_t spin = begin_spin(&plan.plan.spin, i);
        const uint64_t round = weir_plan_chunk_round(chunk, crew);
        while (!weir_plan_chunk_try_varying(chunk, note, crew, round, spin.polls))
            if (weir_spin_gives_up(&spin, crew))
                return false;
        post(chunk, crew, round);
    }
    return true;
}

WEIR_SHARED_CODE void combine_by_thread(const weir_plan_combining_launch_t *combining,
                                        weir_plan_shifts_t shifts)
{
    for (unsigned i = 0; i < combining->target_count; i++) {
        const weir_plan_target_t *target = (const weir_plan_target_t *)combining->targets + i;
        const uint64_t buffer = target->chunk.buffer + weir_plan_distance(shifts, target->buffer);
        const uint32_t units = weir_target_units(target);
        for (uint32_t unit = 0; unit < units; unit++)
            weir_combining_place_unit(combining, target, buffer, unit);
    }
}

/* The cells hold only while all buffers have moved alike. */
WEIR_RARE_CODE void combine(weir_crew_t crew, const weir_plan_combining_launch_t *combining,
                            weir_plan_shifts_t shifts)
{
    __shared__ weir_combining_block_t shared;
    if (crew.size == 1)
        combine_by_thread(combining, shifts);
    else if (combining->cells && !shifts.buffers)
        weir_combining_cells(combining, shifts, 0, 1);
    else
        weir_combining_addresses(&shared, combining, shifts, 0, 1);
    weir_crew_sync(crew);
}

template <typename Post>
WEIR_SHARED_CODE bool start(weir_crew_t crew, const weir_device_varying_plan_t &plan, unsigned part,
                            unsigned parts, Post post)
{
    return timed(crew, plan.plan.timers[0], part == 0, 0,
                 [&] { return move_chunks(crew, plan, part, plan.plan.sends, parts, post); });
}

template <typename Post>
WEIR_SHARED_CODE bool wait(weir_crew_t crew, const weir_device_varying_plan_t &plan, unsigned part,
                           unsigned parts, Post post)
{
    const unsigned sends = plan.plan.sends;
    if (!timed(crew, plan.plan.timers[1], part == 0, 0, [&] {
            return move_chunks(crew, plan, sends + part, sends + plan.plan.receives, parts, post);
        }))
        return false;
    weir_varying_state_t *state = state_of(plan);
    if (plan.combined_bytes && arrives_last(crew, &state->arrivals, parts))
        combine(crew, &state->combining, shifts_of(plan));
    return true;
}

} // namespace varying
} // namespace weir_detail

#endif
