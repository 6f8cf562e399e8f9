/*
 * How Weir's kernels land the puts that the CPU has received for GPU memory. Users' kernels do not,
 * as it would cost them registers, and a large block that needs too many fails to launch.
 *
 * Any block may land the queue's oldest put, and a word in GPU memory lets only one do so. Host
 * memory is slow to read, so a put takes two reads: its entry, and then its data. One thread claims
 * the put, the block copies it, and that thread finishes it.
 */
#ifndef WEIR_GPU_KERNEL_LANDING_H
#define WEIR_GPU_KERNEL_LANDING_H

#include "gpu/kernel/protocol.h"
#include "gpu/landing_queue.h"

#include <weir/detail/protocol.h>

/* A put that a block has claimed, in its shared memory. */
typedef struct {
    uint64_t number, to, from, signal, value;
    uint32_t bytes, signal_op;
} weir_landing_t;

/* An entry's word has four bytes of a field, below the low half of the put's number plus one. */
WEIR_SHARED_CODE uint64_t weir_landing_word(uint64_t number, uint32_t half)
{
    return (number + 1) << 32 | half;
}

WEIR_SHARED_CODE uint64_t weir_landing_field(const uint64_t *words, unsigned first)
{
    return words[first + 1] << 32 | (uint32_t)words[first];
}

/* For one thread. The state is twice the next put's number, and one more while a block has it. */
WEIR_SHARED_CODE bool weir_landing_claim(weir_landing_ref_t ref, weir_landing_t *put)
{
    enum { LAST = WEIR_LANDING_WORDS - 1 };
    uint64_t *state = (uint64_t *)WEIR_POINTER_AT(ref.state);
    const uint64_t seen = weir_load_acquire(state);
    if (seen % 2)
        return false;
    const uint64_t number = seen / 2;
    const weir_landing_queue_t *queue = (const weir_landing_queue_t *)WEIR_POINTER_AT(ref.queue);
    const uint64_t *entry = queue->entries[number % WEIR_LANDING_DEPTH];
    uint64_t words[WEIR_LANDING_WORDS];
    WEIR_UNROLL
    for (unsigned i = 0; i + 1 < LAST; i += 2)
        weir_load_pair(&entry[i], &words[i], &words[i + 1]);
    words[LAST - 1] = weir_load(&entry[LAST - 1]);
    words[LAST] = weir_load_acquire(&entry[LAST]);
    bool is_whole = true;
    WEIR_UNROLL
    for (unsigned i = 0; i < WEIR_LANDING_WORDS; i++)
        is_whole &= words[i] == weir_landing_word(number, (uint32_t)words[i]);
    const uint32_t sizes = (uint32_t)words[WEIR_LANDING_SIZES];
    const uint32_t bytes = sizes % (1U << WEIR_LANDING_SIGNAL_SHIFT);
    if (!is_whole || weir_fetch_max(state, seen + 1) != seen)
        return false;
    put->number = number;
    put->to = weir_landing_field(words, WEIR_LANDING_TO);
    put->from =
        ref.queue + offsetof(weir_landing_queue_t, data) + (uint32_t)words[WEIR_LANDING_FROM];
    put->signal = weir_landing_field(words, WEIR_LANDING_SIGNAL);
    put->value = weir_landing_field(words, WEIR_LANDING_VALUE);
    put->bytes = bytes;
    put->signal_op = sizes >> WEIR_LANDING_SIGNAL_SHIFT;
    return true;
}

/* For one thread, after a barrier. The second fence keeps a later put, which another block may
 * land, from passing the signal. */
WEIR_SHARED_CODE void weir_landing_finish(weir_landing_ref_t ref, const weir_landing_t *put)
{
    weir_landing_queue_t *queue = (weir_landing_queue_t *)WEIR_POINTER_AT(ref.queue);
    const uint64_t number = put->number;
    weir_fence(false);
    if (put->signal_op) {
        weir_word_update(WEIR_POINTER_AT(put->signal), put->signal_op, put->value);
        weir_fence(false);
    }
    weir_store(&queue->landed[number % WEIR_LANDING_DEPTH], number + 1);
    weir_store((uint64_t *)WEIR_POINTER_AT(ref.state), 2 * (number + 1));
}

#endif
