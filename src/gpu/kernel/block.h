/*
 * The primitives that kernel bodies are written in, for a CPU: a block of one thread. block.cuh has
 * the same for a GPU.
 */
#ifndef WEIR_GPU_KERNEL_BLOCK_H
#define WEIR_GPU_KERNEL_BLOCK_H

#include "base/thread.h"

#include <sched.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define WEIR_SHARED_CODE static inline
#define WEIR_RARE_CODE static inline
#define WEIR_UNROLL
#define WEIR_KEEP_ROLLED
#define WEIR_ASSUME_SHARED(pointer)
#define WEIR_FOR_THREADS(index, count) for (unsigned(index) = 0; (index) < (count); (index)++)

#ifndef WEIR_POINTER_AT
#define WEIR_POINTER_AT(address) ((void *)(uintptr_t)(address))
#endif

static inline unsigned weir_thread_index(void)
{
    return 0;
}

static inline unsigned weir_thread_count(void)
{
    return 1;
}

static inline bool weir_is_leader(void)
{
    return true;
}

static inline bool weir_is_last_thread(void)
{
    return true;
}

static inline void weir_block_sync(void)
{
}

/* Both votes are barriers as well. */
static inline bool weir_block_any(bool vote)
{
    return vote;
}

static inline bool weir_block_all(bool vote)
{
    return vote;
}

/* Atomic updates of the block's shared memory. */
static inline void weir_block_lower(uint32_t *word, uint32_t value)
{
    *word = value < *word ? value : *word;
}

/* Adds one, and returns what it was. */
static inline uint32_t weir_block_count(uint32_t *word)
{
    return (*word)++;
}

static inline void weir_block_clear_bits(uint32_t *word, uint32_t bits)
{
    *word &= ~bits;
}

/* Only a barrier makes the word whole. */
static inline void weir_block_add(uint64_t *word, uint64_t amount)
{
    *word += amount;
}

/* Of a word that is not 0. */
static inline unsigned weir_leading_zeros(uint32_t word)
{
    return (unsigned)__builtin_clz(word);
}

/* Rounded, and never fused with an addition. */
static inline double weir_multiply(double a, double b)
{
    const volatile double product = a * b;
    return product;
}

/* On some AMD CPUs memcpy is over ten times slower if its target lies a few bytes further into a
 * page than its source. A slot begins on a page, and a large block from malloc 16 bytes into one.
 */
static inline void weir_block_copy(void *to, const void *from, uint64_t bytes)
{
    enum { PAGE = 4096, SLOW_DISTANCES = 32, LINE = 64 };
    const uintptr_t distance = ((uintptr_t)to - (uintptr_t)from) % PAGE;
    /* Going backward, no load waits for an earlier store to the same place of another page. */
    for (; distance && distance < SLOW_DISTANCES && bytes >= LINE; bytes -= LINE)
        memcpy((char *)to + bytes - LINE, (const char *)from + bytes - LINE, LINE);
    memcpy(to, from, bytes);
}

typedef struct {
    unsigned index, count;
    unsigned thread, threads;
} weir_group_t;

static inline weir_group_t weir_group_for(unsigned copies)
{
    (void)copies;
    return (weir_group_t){0, 1, 0, 1};
}

static inline void weir_group_copy(void *to, const void *from, uint64_t bytes, weir_group_t group)
{
    (void)group;
    weir_block_copy(to, from, bytes);
}

/* A CPU needs no weaker order than acquire and release, and has no narrower scope. */
static inline uint64_t weir_load_acquire(const uint64_t *word)
{
    return __atomic_load_n(word, __ATOMIC_ACQUIRE);
}

static inline uint64_t weir_load(const uint64_t *word)
{
    return weir_load_acquire(word);
}

static inline uint32_t weir_load_bits(const uint32_t *word)
{
    return __atomic_load_n(word, __ATOMIC_ACQUIRE);
}

/* One thread has all bits, so it leaves out a word that has none. */
static inline unsigned weir_skip_clear_bits(const uint32_t *words, unsigned index)
{
    return words[index / 32] ? index : index | 31;
}

static inline uint32_t weir_load_acquire_half(const uint32_t *word)
{
    return weir_load_bits(word);
}

static inline void weir_store_half(uint32_t *word, uint32_t value)
{
    __atomic_store_n(word, value, __ATOMIC_RELEASE);
}

static inline void weir_store(uint64_t *word, uint64_t value)
{
    __atomic_store_n(word, value, __ATOMIC_RELEASE);
}

static inline void weir_load_pair(const uint64_t *words, uint64_t *first, uint64_t *second)
{
    *first = weir_load(words);
    *second = weir_load(words + 1);
}

static inline void weir_store_pair(uint64_t *words, uint64_t first, uint64_t second)
{
    weir_store(words, first);
    weir_store(words + 1, second);
}

static inline void weir_store_release(uint64_t *word, uint64_t value, bool same_gpu)
{
    (void)same_gpu;
    weir_store(word, value);
}

/* Orders what the block did before its last barrier ahead of this thread's later stores. */
static inline void weir_fence(bool same_gpu)
{
    (void)same_gpu;
}

static inline uint64_t weir_fetch_add(uint64_t *word, uint64_t amount)
{
    return __atomic_fetch_add(word, amount, __ATOMIC_ACQ_REL);
}

static inline void weir_add(uint64_t *word, uint64_t amount)
{
    weir_fetch_add(word, amount);
}

static inline uint64_t weir_fetch_max(uint64_t *word, uint64_t value)
{
    uint64_t seen = weir_load(word);
    while (seen < value && !__atomic_compare_exchange_n(word, &seen, value, true, __ATOMIC_ACQ_REL,
                                                        __ATOMIC_ACQUIRE))
        continue;
    return seen;
}

static inline uint64_t weir_block_clock(void)
{
    return weir_now();
}

static inline uint64_t weir_wall_clock(void)
{
    return weir_now();
}

static inline void weir_block_rest(void)
{
    sched_yield();
}

static inline void weir_await_previous_grid(void)
{
}

static inline void weir_let_next_kernel_start(void)
{
}

static inline void weir_await_earlier_kernels(void)
{
}

#endif
