/* The channel primitives for kernels, on the sync areas in GPU memory. */
#ifndef WEIR_COLL_KERNEL_SYNC_H
#define WEIR_COLL_KERNEL_SYNC_H

#include "coll/kernel/channel.h"

WEIR_SHARED_CODE weir_coll_sync_t *weir_sync_of(const weir_coll_ctx_t *self, unsigned rank)
{
    return (weir_coll_sync_t *)WEIR_POINTER_AT(self->launch->peer_sync[rank]);
}

WEIR_SHARED_CODE unsigned weir_stage_bytes(void)
{
    return WEIR_STAGE_BYTES;
}

WEIR_SHARED_CODE bool weir_reduces_own_part_unstaged(void)
{
    return false;
}

WEIR_SHARED_CODE char *weir_stage_of(const weir_coll_ctx_t *self, unsigned rank, uint64_t round)
{
    return weir_sync_of(self, rank)->stages[self->block][round % 2];
}

/* The channel's barrier, with a vote: *is_for goes in as this rank's, and comes out as the AND of
 * all. A rank may be one round ahead, so odd and even rounds use separate words. */
WEIR_SHARED_CODE bool weir_vote(weir_coll_ctx_t *self, bool *is_for)
{
    const weir_collective_launch_t *launch = self->launch;
    const bool has_voted = self->resumes_at != WEIR_AT_START;
    const uint64_t round = self->round += !has_voted;
    self->resumes_at = WEIR_AT_START;
    weir_block_sync();
    WEIR_FOR_THREADS (rank, launch->size) {
        if (!has_voted) {
            weir_fence(launch->same_gpu);
            weir_store(
                &weir_sync_of(self, rank)->channels[self->block].votes[round % 2][launch->rank],
                2 * round + *is_for);
        }
        self->shared->sources[rank] = weir_stage_of(self, rank, round - 1);
    }
    weir_waiter_begin(&self->waiter, launch->call.signature.kind);
    uint32_t since = 0;
    for (unsigned polls = 1;; polls++) {
        bool whole = true;
        bool is_unanimous = true;
        WEIR_FOR_THREADS (rank, launch->size) {
            const uint64_t vote =
                weir_load_acquire(&self->sync->channels[self->block].votes[round % 2][rank]);
            whole &= vote / 2 == round;
            is_unanimous &= vote % 2;
        }
        if (weir_block_all(whole)) {
            *is_for = weir_block_all(is_unanimous);
            return !weir_coll_hands_over(self);
        }
        if (weir_coll_stops_waiting(self, polls, &since, launch->patience))
            return false;
    }
}

WEIR_SHARED_CODE bool weir_meet(weir_coll_ctx_t *self)
{
    bool is_for = true;
    return weir_vote(self, &is_for);
}

/* The rounds that this channel has finished. */
WEIR_SHARED_CODE uint64_t weir_rounds_so_far(const weir_coll_ctx_t *self)
{
    const uint64_t even =
        weir_load(&self->sync->channels[self->block].votes[0][self->launch->rank]);
    const uint64_t odd = weir_load(&self->sync->channels[self->block].votes[1][self->launch->rank]);
    return (even > odd ? even : odd) / 2;
}

#endif
