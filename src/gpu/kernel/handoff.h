/*
 * How a grid shrinks to one block while it waits, so that the program's kernels can have the GPU.
 *
 * A block that has waited too long records its unfinished work in GPU memory, and counts itself as
 * a handoff. The first to do so stays and takes on all such work. The others exit. A block that
 * never waits that long pays nothing for this.
 *
 * One block would be slow to move much data. So a large operation is two launches of its kernel.
 * In the first, the block that stays exits as soon as the peers have arrived. The second resumes
 * the recorded work with a whole grid, and ends at once if there is none.
 *
 * The whole block makes each call. Only its leader's count is meaningful.
 */
#ifndef WEIR_GPU_KERNEL_HANDOFF_H
#define WEIR_GPU_KERNEL_HANDOFF_H

#include "gpu/kernel/protocol.h"

/* Call after recording the work. Returns whether this block is the one that stays. */
WEIR_SHARED_CODE bool weir_hand_off(uint64_t *handoffs)
{
    weir_block_sync();
    if (weir_is_leader())
        weir_fence(true);
    return weir_block_any(weir_is_leader() && weir_fetch_add(handoffs, 1) == 0);
}

/* After this call, the block that stays sees the records of all the handoffs that it counts. */
WEIR_SHARED_CODE uint64_t weir_count_handoffs(const uint64_t *handoffs)
{
    const uint64_t count = weir_is_leader() ? weir_load_acquire(handoffs) : 0;
    weir_block_sync();
    return count;
}

/* The block that stays has dealt with `count` handoffs. Returns whether those were all. */
WEIR_SHARED_CODE bool weir_end_stay(uint64_t *handoffs, uint64_t count)
{
    weir_block_sync();
    if (weir_is_leader())
        weir_fence(true);
    return weir_block_any(weir_is_leader() && weir_fetch_add(handoffs, -count) == count);
}

/* Call after each failed poll, counting from 1. Returns whether the wait has taken too long. */
WEIR_SHARED_CODE bool weir_is_out_of_patience(unsigned polls, uint32_t *since, uint32_t patience)
{
    if (polls == 1)
        *since = (uint32_t)weir_block_clock();
    return polls % WEIR_POLLS_PER_CLOCK_CHECK == 0 &&
           weir_block_any((uint32_t)weir_block_clock() - *since > patience);
}

#endif
