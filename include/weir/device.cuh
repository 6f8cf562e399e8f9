/*
 * Plans, windows and collectives from inside a kernel. Header-only; docs/kernels.md has the rules.
 *
 * A call's first argument is its crew, the threads that make it: weir_thread(), or weir_block() in
 * all threads of a block, which synchronises them. A call returns false if it was refused or the
 * communicator was aborted.
 */
#ifndef WEIR_DEVICE_CUH
#define WEIR_DEVICE_CUH

#include <weir/detail/primitives.cuh>
#include <weir/detail/protocol.h>

/* On the host: handles to pass to kernels by value. Each lasts as long as what it stands for. */

static inline weir_status_t weir_plan_for_device(weir_plan_t *plan, weir_device_plan_t *device)
{
    return weir_plan_export(plan, WEIR_DEVICE_LAYOUT, device);
}

/* For a plan that is reversed, has counts or lists on the GPU, or that kernels bind. */
static inline weir_status_t weir_plan_for_device(weir_plan_t *plan,
                                                 weir_device_varying_plan_t *device)
{
    return weir_plan_export_varying(plan, WEIR_DEVICE_LAYOUT, device);
}

/* The rest are for kernels on the GPU of `stream`. */
static inline weir_status_t weir_comm_for_device(weir_comm_t *comm, weir_stream_t *stream,
                                                 weir_device_comm_t *device)
{
    return weir_comm_export(comm, stream, WEIR_DEVICE_LAYOUT, device);
}
static inline weir_status_t weir_window_for_device(weir_window_t *window, weir_stream_t *stream,
                                                   weir_device_window_t *device)
{
    return weir_window_export(window, stream, WEIR_DEVICE_LAYOUT, device);
}

/* Collective. Makes the plan on which kernels run collectives. End it with weir_plan_destroy. */
static inline weir_status_t weir_collectives_for_device(weir_comm_t *comm, weir_stream_t *stream,
                                                        weir_plan_t **plan,
                                                        weir_device_collectives_t *device)
{
    return weir_collectives_export(comm, stream, WEIR_DEVICE_LAYOUT, plan, device);
}

WEIR_SHARED_CODE weir_crew_t weir_thread()
{
    return {0, 1};
}

WEIR_SHARED_CODE weir_crew_t weir_block()
{
    return {threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z),
            blockDim.x * blockDim.y * blockDim.z};
}

#include <weir/detail/device_collectives.cuh>

/* After an abort, Weir's kernels end without results, so a loop on the GPU must ask this. It reads
 * host memory, which takes a few microseconds. */
WEIR_SHARED_CODE bool weir_device_is_aborted(weir_crew_t crew, const weir_device_comm_t &comm)
{
    return weir_crew_any(crew, crew.index == 0 && weir_load((const uint64_t *)comm.abort_word));
}

/* Plans. The work is cut in `parts`, and each round every part is done once, by any crew. */

WEIR_SHARED_CODE bool weir_device_plan_start(weir_crew_t crew, const weir_device_plan_t &plan,
                                             unsigned part = 0, unsigned parts = 1)
{
    return weir_detail::timed(crew, plan.timers[0], part == 0, 0, [&] {
        return weir_detail::plain::move_chunks(crew, plan, part, plan.sends, parts);
    });
}

WEIR_SHARED_CODE bool weir_device_plan_wait(weir_crew_t crew, const weir_device_plan_t &plan,
                                            unsigned part = 0, unsigned parts = 1)
{
    return weir_detail::timed(crew, plan.timers[1], part == 0, 0, [&] {
        return weir_detail::plain::move_chunks(crew, plan, plan.sends + part,
                                               plan.sends + plan.receives, parts);
    });
}

WEIR_SHARED_CODE bool weir_device_plan_start(weir_crew_t crew,
                                             const weir_device_varying_plan_t &plan,
                                             unsigned part = 0, unsigned parts = 1)
{
    namespace varying = weir_detail::varying;
    return varying::start(crew, plan, part, parts, varying::post_nothing());
}

/* Of a reverse plan, the last part to finish combines what all have received. */
WEIR_SHARED_CODE bool weir_device_plan_wait(weir_crew_t crew,
                                            const weir_device_varying_plan_t &plan,
                                            unsigned part = 0, unsigned parts = 1)
{
    namespace varying = weir_detail::varying;
    return varying::wait(crew, plan, part, parts, varying::post_nothing());
}

/* As weir_plan_bind, for each thread's own copy of the handle. The array is not copied. */
WEIR_SHARED_CODE bool weir_device_plan_bind(weir_crew_t crew, weir_device_varying_plan_t &plan,
                                            size_t count, void *const *buffers)
{
    weir_crew_sync(crew);
    if (count != plan.argument_count || (count && !buffers))
        return weir_detail::varying::refuse(plan, WEIR_FAULT_BUFFER_COUNT, 0, buffers ? count : 0);
    return weir_detail::varying::bind(crew, plan, buffers);
}

/* Binds a plan whose buffers lie in the array `from` to the same places in the array `to`. */
WEIR_SHARED_CODE bool weir_device_plan_rebase(weir_device_varying_plan_t &plan, const void *from,
                                              const void *to)
{
    const uint64_t distance = (uint64_t)to - (uint64_t)from;
    if ((from && !to) || (plan.combined_bytes && distance & (plan.combined_bytes - 1)))
        return weir_detail::varying::refuse(plan, WEIR_FAULT_BUFFER, 0, (uint64_t)to);
    plan.distance += distance;
    return true;
}

/* Collectives. All ranks make the same calls on a handle in one order, and those do not overlap. */

/* Waits for `parts` crews of this rank, which then see each other's stores. Unlike CUDA's barrier
 * of a grid, it ends at an abort. */
WEIR_SHARED_CODE bool weir_device_grid_barrier(weir_crew_t crew,
                                               const weir_device_collectives_t &collectives,
                                               unsigned parts)
{
    return weir_detail::meet(crew, collectives.state, parts, [] { return true; });
}

/* The same for the crews of all ranks. It does not complete indirect accesses to a window. */
WEIR_SHARED_CODE bool weir_device_barrier(weir_crew_t crew,
                                          const weir_device_collectives_t &collectives,
                                          unsigned parts = 1)
{
    const uint64_t signature = weir_detail::signature_of(0, 0, WEIR_SIGNATURE_BARRIER);
    return weir_detail::meet(crew, collectives.state, parts, [&] {
        return weir_detail::timed(crew, collectives.barrier_timer, true, 0, [&] {
            return weir_detail::run_round(crew, collectives, signature, 0, WEIR_U64, WEIR_SUM);
        });
    });
}

/* By one crew of each rank. All its threads pass the same buffers, which may be one buffer. */
WEIR_SHARED_CODE bool weir_device_allreduce(weir_crew_t crew,
                                            const weir_device_collectives_t &collectives,
                                            const void *send, void *recv, size_t count,
                                            weir_type_t type, weir_op_t op)
{
    const uint64_t signature = weir_detail::signature_of(count, type, op);
    if (!weir_detail::weir_type_combines_by(type, op))
        return weir_detail::refuse(crew, collectives.state, signature);
    const size_t bytes = weir_detail::weir_type_bytes(type);
    const weir_type_t part = weir_detail::weir_type_part(type);
    return weir_detail::timed(crew, collectives.allreduce_timer, true, count * bytes, [&] {
        return weir_detail::allreduce(crew, collectives, signature, (const char *)send,
                                      (char *)recv, count * bytes, part, op);
    });
}

/* As weir_dot, with its bits. All threads of `parts` blocks call it, and each gets the result. They
 * read the elements as a grid-stride loop does, and meet as in weir_device_grid_barrier. */
WEIR_SHARED_CODE bool weir_device_dot(const weir_device_collectives_t &collectives, const void *x,
                                      const void *y, size_t count, weir_type_t type, double *result,
                                      unsigned part = 0, unsigned parts = 1)
{
    if ((type != WEIR_F32 && type != WEIR_F64) || (count && !x) ||
        count > (uint64_t)parts * weir_detail::WEIR_MOST_TERMS_A_CARRY)
        return weir_detail::refuse(weir_block(), collectives.state,
                                   weir_detail::signature_of(count, type, WEIR_SIGNATURE_DOT));
    const size_t bytes = count * (type == WEIR_F64 ? sizeof(double) : sizeof(float));
    return weir_detail::timed(weir_block(), collectives.dot_timer, part == 0, bytes, [&] {
        return weir_detail::dot(collectives, x, y, count, type == WEIR_F64, result, part, parts);
    });
}

/* Windows. Look a peer up once, outside any loop. Any access to WEIR_PROC_NULL succeeds. */

WEIR_SHARED_CODE weir_device_peer_t weir_device_peer(const weir_device_window_t &window, int rank)
{
    if (rank >= 0 && rank < window.size)
        return ((const weir_device_peer_t *)window.peers)[rank];
    return {0, 0, window.own.page, 0, rank, 0, 0, 0, 0};
}

/* `buf` may be in any memory that the crew reads, shared and local included. */
WEIR_SHARED_CODE bool weir_device_put(weir_crew_t crew, const void *buf, size_t bytes,
                                      const weir_device_peer_t &peer, size_t offset)
{
    weir_crew_sync(crew);
    if (!weir_span_fits(offset, bytes, peer.bytes))
        return weir_detail::refuse(crew, peer, offset, bytes);
    weir_detail::count_put(crew, peer, bytes);
    if (!peer.address)
        return weir_detail::push(crew, peer, (const char *)buf, bytes, offset);
    weir_detail::copy(crew, (char *)peer.address + offset, (const char *)buf, bytes);
    weir_crew_sync(crew);
    return true;
}

/* Stores a word, after all that the crew has put to this peer. */
WEIR_SHARED_CODE bool weir_device_signal(weir_crew_t crew, const weir_device_peer_t &peer,
                                         size_t offset, uint64_t value)
{
    weir_crew_sync(crew);
    if (!weir_detail::has_word(peer, offset))
        return weir_detail::refuse(crew, peer, offset, sizeof value);
    if (!peer.address)
        return weir_detail::push(crew, peer, nullptr, 0, 0, sizeof value, offset, value);
    if (crew.index == 0)
        weir_store_release((uint64_t *)(peer.address + offset), value, peer.same_gpu);
    return true;
}

WEIR_SHARED_CODE bool weir_device_put_signal(weir_crew_t crew, const void *buf, size_t bytes,
                                             const weir_device_peer_t &peer, size_t offset,
                                             size_t signal_offset, uint64_t value)
{
    if (!weir_detail::has_word(peer, signal_offset))
        return weir_detail::refuse(crew, peer, signal_offset, sizeof value);
    if (!peer.address && weir_span_fits(offset, bytes, peer.bytes)) {
        weir_crew_sync(crew);
        weir_detail::count_put(crew, peer, bytes);
        return weir_detail::push(crew, peer, (const char *)buf, bytes, offset, sizeof value,
                                 signal_offset, value);
    }
    return weir_device_put(crew, buf, bytes, peer, offset) &&
           weir_device_signal(crew, peer, signal_offset, value);
}

/* Adds to a word, once for the crew, and in the order of a signal. */
WEIR_SHARED_CODE bool weir_device_atomic_add(weir_crew_t crew, const weir_device_peer_t &peer,
                                             size_t offset, uint64_t amount)
{
    weir_crew_sync(crew);
    if (!weir_detail::has_word(peer, offset))
        return weir_detail::refuse(crew, peer, offset, sizeof amount);
    if (!peer.has_atomics)
        return !weir_crew_any(
            crew, crew.index == 0 && !weir_detail::push_add(weir_detail::page_of(peer),
                                                            (uint64_t *)peer.cmds_pushed, peer.rank,
                                                            offset, amount, peer.address));
    if (crew.index == 0) {
        weir_fence(peer.same_gpu);
        weir_add((uint64_t *)(peer.address + offset), amount);
    }
    return true;
}

/* Waits on a word of this rank's window. Then the crew sees what was put before that signal. */
WEIR_SHARED_CODE bool weir_device_wait(weir_crew_t crew, const weir_device_window_t &window,
                                       size_t offset, weir_compare_t compare, uint64_t value)
{
    const weir_device_peer_t &own = window.own;
    if (!own.address || !weir_detail::has_word(own, offset))
        return weir_detail::refuse(crew, own, offset, sizeof value);
    if (own.is_profiled && crew.index == 0)
        weir_detail::begin_timing(weir_detail::wait_timer_of(own), true, 0);
    weir_spin_t spin =
        weir_detail::begin_spin(&weir_detail::page_of(own)->spin, (uint32_t)(offset / 4));
    bool gave_up = false;
    while (crew.index == 0 && !gave_up &&
           !weir_word_is((const char *)own.address + offset, sizeof value, compare, value))
        gave_up = weir_spin_gives_up(&spin, weir_thread());
    if (own.is_profiled && crew.index == 0)
        weir_detail::end_timing(weir_detail::wait_timer_of(own));
    return !weir_crew_any(crew, gave_up);
}

#endif
