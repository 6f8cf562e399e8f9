/*
 * A block that has a slot of a long ring to itself moves round after round, with no claim between.
 *
 * Its registers are a second slot: a sender loads its next chunk before it waits, and a receiver
 * passes the slot before it stores. Streaming accesses to the user's buffers leave the cache to the
 * ring.
 */
#ifndef WEIR_GPU_KERNEL_ROUNDS_H
#define WEIR_GPU_KERNEL_ROUNDS_H

#include "gpu/kernel/protocol.h"

#ifdef __CUDACC__
enum { WEIR_HELD_VECTORS = WEIR_DEVICE_CHUNK_BYTES / WEIR_LONE_BLOCK_THREADS / sizeof(uint4) };

typedef struct {
    uint4 vectors[WEIR_HELD_VECTORS];
} weir_held_t;

WEIR_SHARED_CODE bool weir_block_holds_a_chunk()
{
    return blockDim.x == WEIR_LONE_BLOCK_THREADS;
}

/* `Vector` is a uint4, or a uint2 where the user's buffer is aligned only to that. */
template <typename Vector>
WEIR_SHARED_CODE void weir_hold(weir_held_t *held, const void *from, bool streams)
{
    const Vector *first = (const Vector *)from + threadIdx.x;
#pragma unroll
    for (size_t i = 0; i < sizeof *held / sizeof(Vector); i++)
        ((Vector *)held)[i] = streams ? __ldcs(first + i * WEIR_LONE_BLOCK_THREADS)
                                      : __ldcg(first + i * WEIR_LONE_BLOCK_THREADS);
}

template <typename Vector>
WEIR_SHARED_CODE void weir_store_held(void *to, const weir_held_t *held, bool streams)
{
    Vector *first = (Vector *)to + threadIdx.x;
#pragma unroll
    for (size_t i = 0; i < sizeof *held / sizeof(Vector); i++)
        if (streams)
            __stcs(first + i * WEIR_LONE_BLOCK_THREADS, ((const Vector *)held)[i]);
        else
            __stcg(first + i * WEIR_LONE_BLOCK_THREADS, ((const Vector *)held)[i]);
}

WEIR_SHARED_CODE void weir_hold(weir_held_t *held, const void *from, bool streams, bool is_narrow)
{
    is_narrow ? weir_hold<uint2>(held, from, streams) : weir_hold<uint4>(held, from, streams);
}

WEIR_SHARED_CODE void weir_store_held(void *to, const weir_held_t *held, bool streams,
                                      bool is_narrow)
{
    is_narrow ? weir_store_held<uint2>(to, held, streams)
              : weir_store_held<uint4>(to, held, streams);
}
#else
typedef struct {
    char bytes[WEIR_DEVICE_CHUNK_BYTES];
} weir_held_t;

static inline bool weir_block_holds_a_chunk(void)
{
    return true;
}

static inline void weir_hold(weir_held_t *held, const void *from, bool streams, bool is_narrow)
{
    (void)streams;
    (void)is_narrow;
    weir_block_copy(held, from, sizeof *held);
}

static inline void weir_store_held(void *to, const weir_held_t *held, bool streams, bool is_narrow)
{
    (void)streams;
    (void)is_narrow;
    weir_block_copy(to, held, sizeof *held);
}
#endif

/* In the block's shared memory, which keeps the registers free for the chunk. */
typedef struct {
    const weir_side_t *side;
    const weir_xfer_desc_t *desc;
    uint64_t *claim;
    uint64_t first_claim; /* its value with no round claimed */
    const uint64_t *stop; /* the block stops at once if this word has `stop_at` */
    uint64_t stop_at;
    uint32_t slot;

    /* weir_rounds_prepare works these out, so that a round need not. */
    uint32_t end, held_end; /* the slot's rounds, and those that the block can hold */
    bool same_gpu;
    char *own, *staged;
    uint64_t stride, stamp, lag;
    const uint64_t *polled;
    uint64_t *raised; /* NULL for flags on the host */
} weir_rounds_t;

WEIR_SHARED_CODE unsigned weir_count_rounds(const weir_xfer_desc_t *desc, unsigned slot)
{
    const unsigned kibs = (unsigned)((desc->bytes + 1023) >> 10);
    const unsigned chunks = (kibs + desc->chunk_kib - 1) / desc->chunk_kib;
    return (chunks + desc->slots - 1 - slot) / desc->slots;
}

/* By one thread, before a barrier. It sets the other fields first. */
WEIR_SHARED_CODE void weir_rounds_prepare(weir_rounds_t *rounds, const weir_side_t *side,
                                          const weir_xfer_desc_t *desc, unsigned slot)
{
    const unsigned end = weir_count_rounds(desc, slot);
    const bool can_hold = weir_block_holds_a_chunk() && side->buffer % 8 == 0 &&
                          weir_chunk_size(desc) == WEIR_DEVICE_CHUNK_BYTES;
    rounds->side = side;
    rounds->desc = desc;
    rounds->slot = slot;
    rounds->end = end;
    rounds->held_end =
        can_hold ? end - (weir_chunk_bytes(desc, slot, end - 1) < WEIR_DEVICE_CHUNK_BYTES) : 0;
    rounds->same_gpu = desc->same_gpu;
    rounds->own = (char *)WEIR_POINTER_AT(side->buffer + weir_chunk_offset(desc, slot, 0));
    rounds->staged = (char *)weir_ring_slot(side, desc, slot);
    rounds->stride = weir_chunk_offset(desc, 0, 1);
    rounds->stamp = desc->stamp;
    rounds->lag = !side->sends;
    rounds->polled = weir_ring_polled(side, desc, slot);
    rounds->raised = desc->flags_on_device ? weir_device_flag(desc->raised, desc, slot) : NULL;
}

/* Leader only. A CPU may have to launch the peer's kernel, so it is told how far this one has come.
 */
WEIR_RARE_CODE void weir_give_rounds_back(const weir_rounds_t *rounds, unsigned round)
{
    if (round + 1 == rounds->end)
        return;
    if (rounds->raised && !rounds->desc->is_hidden)
        weir_ring_pass(rounds->side, rounds->desc, rounds->slot, round - 1);
    weir_store_release(rounds->claim, rounds->first_claim + round, true);
}

/* Leader only. Returns false if the other side is late, or another block has taken the round. */
WEIR_SHARED_CODE bool weir_await_round(const weir_rounds_t *rounds, unsigned round, bool may_stop)
{
    const uint64_t *polled = rounds->polled;
    const uint64_t awaited = rounds->stamp + round + rounds->lag;
    const uint32_t start = (uint32_t)weir_block_clock();
    bool is_late = may_stop && weir_load(rounds->stop) == rounds->stop_at;
    while (!is_late && weir_load_acquire(polled) < awaited)
        is_late = (uint32_t)weir_block_clock() - start > WEIR_STALL_NS;
    if (is_late) {
        weir_give_rounds_back(rounds, round);
        return false;
    }
    const uint64_t claim = rounds->first_claim + round + 1;
    return round + 1 < rounds->end || weir_fetch_max(rounds->claim, claim) < claim;
}

WEIR_SHARED_CODE bool weir_may_go_on(const weir_rounds_t *rounds, unsigned round, unsigned first)
{
    return round == first ||
           weir_block_any(weir_is_leader() && weir_await_round(rounds, round, round == first + 1));
}

/* The last thread's fence overlaps the leader's next wait. While the block holds the next round's
 * claim, no CPU need be told. */
WEIR_SHARED_CODE void weir_end_round(const weir_rounds_t *rounds, unsigned round)
{
    weir_block_sync();
    if (!weir_is_last_thread())
        return;
    uint64_t *raised = rounds->raised;
    const uint64_t flag = rounds->stamp + round + 1;
    if (raised && round > 0 && round + 2 < rounds->end) {
        weir_fence(rounds->same_gpu);
        weir_store(raised, flag);
    } else {
        weir_ring_release(rounds->side, rounds->desc, rounds->slot, round);
    }
}

WEIR_SHARED_CODE unsigned weir_move_held_rounds(const weir_rounds_t *rounds, unsigned first,
                                                bool is_narrow)
{
    const bool sends = rounds->side->sends;
    weir_held_t held;
    unsigned round = first;
    for (; sends && round < rounds->held_end; round++) {
        char *staged = rounds->staged;
        weir_hold(&held, rounds->own + round * rounds->stride, true, is_narrow);
        if (!weir_may_go_on(rounds, round, first))
            return round;
        weir_store_held(staged, &held, false, is_narrow);
        weir_end_round(rounds, round);
    }
    for (; !sends && round < rounds->held_end; round++) {
        const char *staged = rounds->staged;
        if (!weir_may_go_on(rounds, round, first))
            return round;
        weir_hold(&held, staged, false, is_narrow);
        weir_end_round(rounds, round);
        weir_store_held(rounds->own + round * rounds->stride, &held, true, is_narrow);
    }
    return round;
}

/*
 * The block has claimed `first`, and may move it. Returns the first round that it has not moved.
 *
 * No other block can take a later round until `first` is passed, so one store claims them all. A
 * late peer makes the block give the rest back. The last round is left out, so that other blocks
 * never take the slot for finished before it is.
 */
WEIR_RARE_CODE unsigned weir_move_rounds(const weir_rounds_t *rounds, unsigned first)
{
    if (weir_is_leader() && first + 2 < rounds->end)
        weir_store(rounds->claim, rounds->first_claim + rounds->end - 1);
    unsigned round = (uintptr_t)rounds->own % 16 ? weir_move_held_rounds(rounds, first, true)
                                                 : weir_move_held_rounds(rounds, first, false);
    if (round < rounds->held_end)
        return round;
    for (; round < rounds->end && weir_may_go_on(rounds, round, first); round++) {
        weir_chunk_move(rounds->side, rounds->desc, rounds->slot, round);
        weir_end_round(rounds, round);
    }
    return round;
}

#endif
