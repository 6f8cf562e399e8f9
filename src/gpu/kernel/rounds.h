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

WEIR_SHARED_CODE void weir_hold(weir_held_t *held, const void *from, bool streams)
{
    const uint4 *first = (const uint4 *)from + threadIdx.x;
#pragma unroll
    for (size_t i = 0; i < WEIR_HELD_VECTORS; i++)
        held->vectors[i] = streams ? __ldcs(first + i * WEIR_LONE_BLOCK_THREADS)
                                   : __ldcg(first + i * WEIR_LONE_BLOCK_THREADS);
}

WEIR_SHARED_CODE void weir_store_held(void *to, const weir_held_t *held, bool streams)
{
    uint4 *first = (uint4 *)to + threadIdx.x;
#pragma unroll
    for (size_t i = 0; i < WEIR_HELD_VECTORS; i++)
        if (streams)
            __stcs(first + i * WEIR_LONE_BLOCK_THREADS, held->vectors[i]);
        else
            __stcg(first + i * WEIR_LONE_BLOCK_THREADS, held->vectors[i]);
}
#else
typedef struct {
    char bytes[WEIR_DEVICE_CHUNK_BYTES];
} weir_held_t;

static inline bool weir_block_holds_a_chunk(void)
{
    return true;
}

static inline void weir_hold(weir_held_t *held, const void *from, bool streams)
{
    (void)streams;
    weir_block_copy(held, from, sizeof *held);
}

static inline void weir_store_held(void *to, const weir_held_t *held, bool streams)
{
    (void)streams;
    weir_block_copy(to, held, sizeof *held);
}
#endif

/* In the block's shared memory, which keeps the registers free for the chunk. */
typedef struct {
    const weir_side_t *side;
    const weir_xfer_desc_t *desc;
    uint64_t *claim;
    uint64_t first_claim; /* its value with no round claimed */
    const uint64_t *stop; /* the block stops once this word has `stop_at` */
    uint64_t stop_at;
    uint32_t slot, end; /* the slot has `end` rounds */
} weir_rounds_t;

WEIR_SHARED_CODE unsigned weir_count_rounds(const weir_xfer_desc_t *desc, unsigned slot)
{
    const unsigned kibs = (unsigned)((desc->bytes + 1023) >> 10);
    const unsigned chunks = (kibs + desc->chunk_kib - 1) / desc->chunk_kib;
    return (chunks + desc->slots - 1 - slot) / desc->slots;
}

/* Leader only. Returns false if the other side is late, or another block has taken the round. */
WEIR_SHARED_CODE bool weir_await_round(const weir_rounds_t *rounds, unsigned round)
{
    const uint32_t start = (uint32_t)weir_block_clock();
    for (;;) {
        const bool must_stop = weir_load(rounds->stop) == rounds->stop_at;
        const uint64_t flag = weir_ring_poll(rounds->side, rounds->desc, rounds->slot);
        const bool is_allowed = weir_ring_allows(rounds->side, rounds->desc, round, flag);
        if (is_allowed && !must_stop)
            break;
        if (must_stop || (uint32_t)weir_block_clock() - start > WEIR_STALL_NS) {
            if (round + 1 < rounds->end)
                weir_store(rounds->claim, rounds->first_claim + round);
            return false;
        }
    }
    const uint64_t claim = rounds->first_claim + round + 1;
    return round + 1 < rounds->end || weir_fetch_max(rounds->claim, claim) < claim;
}

/* The last thread's fence overlaps the leader's next wait. */
WEIR_SHARED_CODE void weir_end_round(const weir_rounds_t *rounds, unsigned round)
{
    weir_block_sync();
    if (weir_is_last_thread())
        weir_ring_release(rounds->side, rounds->desc, rounds->slot, round);
}

WEIR_SHARED_CODE bool weir_may_go_on(const weir_rounds_t *rounds, unsigned round, unsigned first)
{
    return round == first || weir_block_any(weir_is_leader() && weir_await_round(rounds, round));
}

WEIR_SHARED_CODE bool weir_holds_round(const weir_rounds_t *rounds, unsigned round)
{
    return weir_block_holds_a_chunk() && rounds->side->buffer % 16 == 0 &&
           weir_chunk_bytes(rounds->desc, rounds->slot, round) == WEIR_DEVICE_CHUNK_BYTES;
}

WEIR_SHARED_CODE void *weir_own_slot(const weir_rounds_t *rounds)
{
    return weir_ring_slot(rounds->side, rounds->desc, rounds->slot);
}

WEIR_SHARED_CODE void *weir_own_chunk(const weir_rounds_t *rounds, unsigned round)
{
    return WEIR_POINTER_AT(rounds->side->buffer +
                           weir_chunk_offset(rounds->desc, rounds->slot, round));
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

    const bool sends = rounds->side->sends;
    weir_held_t held;
    if (weir_is_leader() && first + 2 < rounds->end)
        weir_store(rounds->claim, rounds->first_claim + rounds->end - 1);
    unsigned round = first;
    for (; sends && round < rounds->end && weir_holds_round(rounds, round); round++) {
        weir_hold(&held, weir_own_chunk(rounds, round), true);
        if (!weir_may_go_on(rounds, round, first))
            return round;
        weir_store_held(weir_own_slot(rounds), &held, false);
        weir_end_round(rounds, round);
    }
    for (; !sends && round < rounds->end && weir_holds_round(rounds, round); round++) {
        if (!weir_may_go_on(rounds, round, first))
            return round;
        weir_hold(&held, weir_own_slot(rounds), false);
        weir_end_round(rounds, round);
        weir_store_held(weir_own_chunk(rounds, round), &held, true);
    }
    for (; round < rounds->end && weir_may_go_on(rounds, round, first); round++) {
        weir_chunk_move(rounds->side, rounds->desc, rounds->slot, round);
        weir_end_round(rounds, round);
    }
    return round;
}

#endif
