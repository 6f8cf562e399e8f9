/* The channel primitives for kernels, on the sync areas in GPU memory. */
#ifndef WEIR_COLL_KERNEL_SYNC_H
#define WEIR_COLL_KERNEL_SYNC_H

#include "coll/kernel/channel.h"

WEIR_SHARED_CODE weir_coll_sync_t *weir_sync_of(const weir_coll_ctx_t *self, unsigned rank)
{
    return (weir_coll_sync_t *)WEIR_POINTER_AT(self->launch->peer_sync[rank]);
}

WEIR_SHARED_CODE char *weir_stages_of(const weir_coll_ctx_t *self, unsigned rank)
{
    return weir_sync_of(self, rank)->stages + (size_t)self->block * 2 * WEIR_STAGE_BYTES;
}

WEIR_SHARED_CODE unsigned weir_stage_offset(const weir_coll_ctx_t *self, uint64_t round)
{
    (void)self;
    return round % 2 * WEIR_STAGE_BYTES;
}

/* Begins the next round's barrier. A vote against means that this rank has not done its part, and
 * keeps all waiting for an abort. A rank may be one round ahead, so odd and even rounds use
 * separate words. */
WEIR_SHARED_CODE void weir_vote(weir_coll_ctx_t *self, bool is_for)
{
    const weir_collective_launch_t *launch = self->launch;
    const uint64_t round = ++self->round;
    weir_block_sync();
    WEIR_FOR_RANKS (rank, launch->size) {
        weir_fence(launch->same_gpu);
        weir_store(&weir_sync_of(self, rank)->channels[self->block].votes[round % 2][launch->rank],
                   2 * round + is_for);
    }
}

WEIR_SHARED_CODE bool weir_await_votes(weir_coll_ctx_t *self)
{
    const weir_collective_launch_t *launch = self->launch;
    const uint64_t *votes = self->sync->channels[self->block].votes[self->round % 2];
    self->resumes_at = WEIR_AT_START;
    weir_waiter_begin(&self->waiter, launch->call.signature.kind);
    uint32_t since = 0;
    for (unsigned polls = 1;; polls++) {
        bool whole = true;
        WEIR_FOR_RANKS (rank, launch->size)
            whole &= weir_load_acquire(&votes[rank]) == 2 * self->round + 1;
        if (weir_block_all(whole))
            return !weir_coll_hands_over(self);
        if (weir_coll_stops_waiting(self, polls, &since, launch->patience))
            return false;
    }
}

WEIR_SHARED_CODE bool weir_meet(weir_coll_ctx_t *self)
{
    if (self->resumes_at == WEIR_AT_START)
        weir_vote(self, true);
    return weir_await_votes(self);
}

/* The rounds in which this rank has voted on the channel. */
WEIR_SHARED_CODE uint64_t weir_rounds_so_far(const weir_coll_ctx_t *self)
{
    const uint64_t even =
        weir_load(&self->sync->channels[self->block].votes[0][self->launch->rank]);
    const uint64_t odd = weir_load(&self->sync->channels[self->block].votes[1][self->launch->rank]);
    return (even > odd ? even : odd) / 2;
}

#endif
