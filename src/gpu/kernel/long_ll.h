/*
 * Messages of more than WEIR_LL_BYTES as LL words, which one block moves between two kernels. They
 * save a ring's two fences. The words lie in the receiver's staging memory, in pairs.
 */
#ifndef WEIR_GPU_KERNEL_LONG_LL_H
#define WEIR_GPU_KERNEL_LONG_LL_H

#include "gpu/kernel/protocol.h"

/* The loads that a thread has in flight. */
enum { WEIR_LONG_LL_DEPTH = 4 };

typedef uint64_t __attribute__((may_alias)) weir_whole_t;

WEIR_SHARED_CODE bool weir_ll_is_long(const weir_xfer_desc_t *desc)
{
    return desc->bytes > WEIR_LL_BYTES;
}

/* These two move eight bytes from `at` on, or as many as the buffer has left. */
WEIR_SHARED_CODE uint64_t weir_long_ll_get(const uint8_t *buffer, unsigned at, unsigned bytes)
{
    if (at + 8 <= bytes && (uintptr_t)buffer % 8 == 0)
        return *(const weir_whole_t *)(const void *)(buffer + at);
    uint64_t value = 0;
    WEIR_KEEP_ROLLED
    for (unsigned i = 0; i < 8 && at + i < bytes; i++)
        value |= (uint64_t)buffer[at + i] << 8 * i;
    return value;
}

WEIR_SHARED_CODE void weir_long_ll_put(uint8_t *buffer, unsigned at, unsigned bytes, uint64_t value)
{
    if (at + 8 <= bytes && (uintptr_t)buffer % 8 == 0) {
        *(weir_whole_t *)(void *)(buffer + at) = value;
        return;
    }
    WEIR_KEEP_ROLLED
    for (unsigned i = 0; i < 8 && at + i < bytes; i++)
        buffer[at + i] = (uint8_t)(value >> 8 * i);
}

WEIR_RARE_CODE void weir_long_ll_send(weir_ll_word_t *words, const uint8_t *buffer, unsigned bytes,
                                      uint64_t stamp)
{
    const unsigned stride = 8 * weir_thread_count();
    WEIR_KEEP_ROLLED
    for (unsigned first = 8 * weir_thread_index(); first < bytes;
         first += WEIR_LONG_LL_DEPTH * stride) {
        uint64_t held[WEIR_LONG_LL_DEPTH];
        WEIR_UNROLL
        for (unsigned i = 0; i < WEIR_LONG_LL_DEPTH; i++)
            held[i] = weir_long_ll_get(buffer, first + i * stride, bytes);
        WEIR_UNROLL
        for (unsigned i = 0; i < WEIR_LONG_LL_DEPTH; i++)
            if (first + i * stride < bytes)
                weir_store_pair(words + (first + i * stride) / 4, stamp << 32 | (uint32_t)held[i],
                                stamp << 32 | held[i] >> 32);
    }
}

/* Returns whether all of this thread's words had come. It stores only those that have. */
WEIR_RARE_CODE bool weir_long_ll_receive(uint8_t *buffer, const weir_ll_word_t *words,
                                         unsigned bytes, uint64_t stamp)
{
    const unsigned stride = 8 * weir_thread_count();
    WEIR_KEEP_ROLLED
    for (unsigned first = 8 * weir_thread_index(); first < bytes;
         first += WEIR_LONG_LL_DEPTH * stride) {
        uint64_t low[WEIR_LONG_LL_DEPTH];
        uint64_t high[WEIR_LONG_LL_DEPTH];
        uint64_t mismatch = 0;
        WEIR_UNROLL
        for (unsigned i = 0; i < WEIR_LONG_LL_DEPTH; i++) {
            low[i] = high[i] = stamp << 32;
            if (first + i * stride < bytes)
                weir_load_pair(words + (first + i * stride) / 4, &low[i], &high[i]);
        }
        WEIR_UNROLL
        for (unsigned i = 0; i < WEIR_LONG_LL_DEPTH; i++)
            mismatch |= (low[i] ^ stamp << 32) | (high[i] ^ stamp << 32);
        if (mismatch >> 32)
            return false;
        WEIR_UNROLL
        for (unsigned i = 0; i < WEIR_LONG_LL_DEPTH; i++)
            weir_long_ll_put(buffer, first + i * stride, bytes, high[i] << 32 | (uint32_t)low[i]);
    }
    return true;
}

/* Returns false if the receiver has to try again. It is a barrier too. */
WEIR_SHARED_CODE bool weir_long_ll_try(const weir_side_t *side, const weir_xfer_desc_t *desc)
{
    uint8_t *buffer = (uint8_t *)WEIR_POINTER_AT(side->buffer);
    weir_ll_word_t *words = (weir_ll_word_t *)WEIR_POINTER_AT(desc->data);
    if (side->sends)
        weir_long_ll_send(words, buffer, (unsigned)desc->bytes, desc->stamp);
    return weir_block_all(side->sends ||
                          weir_long_ll_receive(buffer, words, (unsigned)desc->bytes, desc->stamp));
}

#endif
