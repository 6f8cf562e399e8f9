/* The kernel that starts a plan, awaits it, or does both. Each block takes whole chunks. */
#ifndef WEIR_PLAN_KERNEL_H
#define WEIR_PLAN_KERNEL_H

#include "gpu/kernel/spin.h"
#include "plan/launch.h"

#include <weir/detail/chunks.h>

enum { WEIR_CHUNKS_AT_HAND = 16 };

/* The chunks that a block takes in turn: first its sends, and then its receives. */
typedef struct {
    unsigned firsts[2], stride, sends, count;
} weir_block_work_t;

/* In the block's shared memory. */
typedef struct {
    weir_plan_chunk_t chunks[WEIR_CHUNKS_AT_HAND];
    weir_block_t helper;
} weir_plan_block_t;

WEIR_SHARED_CODE weir_block_work_t weir_block_work(const weir_plan_launch_t *launch, unsigned block,
                                                   unsigned blocks)
{
    const unsigned sends = (launch->counts[0] + blocks - 1 - block) / blocks;
    const weir_block_work_t share = {{launch->firsts[0] + block, launch->firsts[1] + block},
                                     blocks,
                                     sends,
                                     sends + (launch->counts[1] + blocks - 1 - block) / blocks};
    return share;
}

WEIR_SHARED_CODE unsigned weir_block_work_chunk(weir_block_work_t share, unsigned index)
{
    return index < share.sends ? share.firsts[0] + index * share.stride
                               : share.firsts[1] + (index - share.sends) * share.stride;
}

/* Loads the block's next chunks into shared memory, and returns how many. */
WEIR_SHARED_CODE unsigned weir_plan_fetch(weir_plan_block_t *self, const weir_plan_launch_t *launch,
                                          weir_block_work_t share, unsigned first_index)
{
    typedef uint64_t __attribute__((may_alias)) word_t;
    enum { WORDS = sizeof(weir_plan_chunk_t) / sizeof(word_t) };
    const weir_plan_chunk_t *chunks = (const weir_plan_chunk_t *)WEIR_POINTER_AT(launch->chunks);
    const unsigned left = share.count - first_index;
    const unsigned count = left < WEIR_CHUNKS_AT_HAND ? left : (unsigned)WEIR_CHUNKS_AT_HAND;
    weir_block_sync();
    WEIR_FOR_THREADS (i, count * WORDS)
        ((word_t *)self->chunks)[i] =
            ((const word_t *)&chunks[weir_block_work_chunk(share, first_index + i / WORDS)])[i %
                                                                                             WORDS];
    weir_block_sync();
    return count;
}

/* Moves the chunks from `place` on. Returns the first that has not moved after `patience` tries, or
 * `count`. If inlined, the spin loop would push this function's state out of the registers. */
WEIR_RARE_CODE unsigned weir_plan_move(const weir_plan_chunk_t *chunks, unsigned place,
                                       unsigned count, unsigned patience)
{
    const weir_crew_t crew = weir_whole_block();
    /* Each chunk's round is read one chunk ahead, so that no copy waits for that load. */
    uint64_t round = weir_plan_chunk_round(&chunks[place], crew);
    uint64_t next = place + 1 < count ? weir_plan_chunk_round(&chunks[place + 1], crew) : 0;
    for (; place < count; place++) {
        for (unsigned tries = 0; !weir_plan_chunk_try(&chunks[place], crew, round, tries);)
            if (++tries == patience)
                return place;
        round = next;
        if (place + 2 < count)
            next = weir_plan_chunk_round(&chunks[place + 2], crew);
    }
    return count;
}

WEIR_SHARED_CODE void weir_execute_plan(weir_plan_block_t *self, const weir_plan_launch_t *launch,
                                        unsigned block, unsigned blocks)
{
    weir_waiter_t waiter = weir_waiter(&launch->wait_ctx, &self->helper, block);
    const weir_block_work_t share = weir_block_work(launch, block, blocks);
    /* If the kernel started early, the fetch overlaps the previous kernel. */
    unsigned count = weir_plan_fetch(self, launch, share, 0);
    weir_await_earlier_kernels();
    if (launch->stream_wait && block == 0 && weir_is_leader())
        weir_store((uint64_t *)WEIR_POINTER_AT(launch->stream_wait), 0);
    for (unsigned first = 0, place = 0; count;) {
        place = weir_plan_move(self->chunks, place, count, waiter.spin.period);
        if (place < count) {
            if (waiter.spin.detail != weir_block_work_chunk(share, first + place))
                weir_waiter_begin(&waiter, weir_block_work_chunk(share, first + place));
            if (weir_waiter_must_stop(&waiter))
                return;
            continue;
        }
        first += count;
        place = 0;
        count = first < share.count ? weir_plan_fetch(self, launch, share, first) : 0;
    }
}

#endif
