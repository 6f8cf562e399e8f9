/*
 * A collective that the kernels of a node finish alone.
 *
 * The kernel first writes its signature word (its stamp and digest) to every rank. If all words
 * match, the kernels finish the collective among themselves. If one differs, or a peer's CPU is
 * running this collective, the kernel retracts its word and falls back. No output but its own
 * block has been written by then, so ranks need not know each other's kind of memory.
 */
#ifndef WEIR_COLL_KERNEL_FUSED_H
#define WEIR_COLL_KERNEL_FUSED_H

#include "coll/kernel/ll.h"

enum { WEIR_DIGEST_BITS = 48 };

/* A block gives up after an abort, or to leave. */
typedef enum { WEIR_AGREED, WEIR_FELL_BACK, WEIR_GAVE_UP } weir_verdict_t;

WEIR_SHARED_CODE uint64_t weir_sig_word(const weir_coll_ctx_t *self)
{
    return self->stamp << WEIR_DIGEST_BITS |
           self->launch->call.signature.digest >> (64 - WEIR_DIGEST_BITS);
}

/* Writes the signature word and the LL words to every sync area, or retracts them. */
WEIR_SHARED_CODE void weir_post_sig_word(const weir_coll_ctx_t *self, const weir_ll_blocks_t *ll,
                                         bool retracts)
{
    const weir_collective_launch_t *launch = self->launch;
    WEIR_FOR_RANKS (rank, launch->size) {
        weir_store(&weir_sync_of(self, rank)->sig_words[self->stamp % 2][launch->rank],
                   weir_sig_word(self) - ((uint64_t)(2 * retracts) << WEIR_DIGEST_BITS));
    }
    weir_post_ll(self, ll, retracts);
}

WEIR_SHARED_CODE bool weir_must_fall_back(const weir_coll_ctx_t *self, bool differs)
{
    return weir_block_any(differs ||
                          (weir_is_leader() && weir_load(&self->page->fallback) == self->stamp));
}

/* For the watchdog: kind + WEIR_COLLECTIVES * (the first missing rank + 1, or 0 if none). */
WEIR_SHARED_CODE uint32_t weir_detail_of_absence(const weir_coll_ctx_t *self, uint64_t sig_word)
{
    unsigned rank = 0;
    while (rank < self->launch->size &&
           weir_load(&self->sync->sig_words[self->stamp % 2][rank]) == sig_word)
        rank++;
    return self->launch->call.signature.kind +
           (rank + 1) % (self->launch->size + 1) * WEIR_COLLECTIVES;
}

/* Block 0 alone decides to fall back. This rank's own word must match too, so once that is
 * retracted, a late block cannot mistake the next collective's words for this one's. */
WEIR_SHARED_CODE weir_verdict_t weir_await_sig_words(weir_coll_ctx_t *self,
                                                     const weir_ll_blocks_t *ll)
{
    const uint64_t sig_word = weir_sig_word(self);
    uint32_t since = 0;
    for (unsigned polls = 1;; polls++) {
        bool whole = true;
        bool differs = false;
        WEIR_FOR_RANKS (rank, self->launch->size) {
            const uint64_t *word = &self->sync->sig_words[self->stamp % 2][rank];
            const uint64_t heard =
                weir_has_offers(self) ? weir_load_acquire(word) : weir_load(word);
            whole &= heard == sig_word;
            differs |= heard != sig_word && (heard ^ sig_word) >> WEIR_DIGEST_BITS == 0;
        }
        whole &= weir_read_ll(self, ll);
        if (weir_block_all(whole))
            return WEIR_AGREED;
        if (self->block
                ? weir_block_sees(&self->sync->fell_back, self->launch_number)
                : polls % WEIR_POLLS_PER_FALLBACK_CHECK == 0 && weir_must_fall_back(self, differs))
            return WEIR_FELL_BACK;
        if (self->stays && weir_is_leader() && polls % WEIR_POLLS_PER_RARE_CHECK == 0)
            self->waiter.spin.detail = weir_detail_of_absence(self, sig_word);
        if (weir_coll_stops_waiting(self, polls, &since, weir_coll_patience(self)))
            return WEIR_GAVE_UP;
    }
}

/* A kernel ends only when its writes to host memory have landed. So unless the CPU awaits the
 * page's `fused`, it is written at the start, and retracted with the signature word. */
WEIR_SHARED_CODE void weir_tell_page_early(const weir_coll_ctx_t *self, uint64_t fused)
{
    if (weir_is_last_thread() && !self->launch->is_awaited)
        weir_store(&self->page->fused, fused);
}

/* Until one collective has fused, some ranks may turn out not to reach each other. Then their CPUs
 * use the stages. */
WEIR_SHARED_CODE bool weir_stages_early(const weir_coll_ctx_t *self)
{
    return self->launch->proto != WEIR_FUSE_LL && self->stamp > 1 && !weir_is_registered(self) &&
           self->launch->call.signature.kind != WEIR_ALLTOALLV;
}

/* Sets *largest to the largest block of any rank. */
WEIR_SHARED_CODE weir_verdict_t weir_coll_verdict(weir_coll_ctx_t *self, const weir_ll_blocks_t *ll,
                                                  uint64_t *largest)
{
    if (self->block == 0 && !self->resumes_at) {
        weir_post_sig_word(self, ll, false);
        weir_tell_page_early(self, self->stamp);
    }
    if (weir_stages_early(self) && !self->resumes_at)
        weir_stage_first_chunk(self);
    self->resumes_at = WEIR_AT_START;
    weir_verdict_t verdict = weir_await_sig_words(self, ll);
    if (verdict == WEIR_GAVE_UP ? self->is_leaving : weir_coll_hands_over(self)) {
        weir_coll_stop_at(self, WEIR_AT_SIG_WORDS, 0);
        return WEIR_GAVE_UP;
    }
    if (verdict == WEIR_AGREED && weir_has_sizes(self) && !weir_read_sizes(self, largest))
        verdict = WEIR_FELL_BACK;
    if (verdict != WEIR_AGREED && self->block == 0) {
        weir_post_sig_word(self, ll, true);
        weir_tell_page_early(self, self->stamp - 1);
        if (verdict == WEIR_FELL_BACK && weir_is_leader())
            weir_store(&self->sync->fell_back, self->launch_number);
    }
    return verdict;
}

/* Returns true in the last block to arrive. */
WEIR_SHARED_CODE bool weir_is_last_to_pass(const weir_coll_ctx_t *self, uint64_t *count)
{
    if (self->blocks > 1 && weir_fetch_add(count, 1) + 1 < self->blocks)
        return false;
    if (self->blocks > 1)
        weir_store(count, 0);
    return true;
}

/* Every block reads the counts as it starts, so they change only once all have their verdict. */
WEIR_SHARED_CODE void weir_count_launch(const weir_coll_ctx_t *self, bool is_fused)
{
    if (!weir_is_last_thread() || !weir_is_last_to_pass(self, &self->sync->deciders))
        return;
    weir_store(&self->sync->launches, self->launch_number);
    if (is_fused)
        weir_store(&self->sync->fused, self->stamp);
}

WEIR_SHARED_CODE void weir_tell_waiting_cpu(const weir_coll_ctx_t *self)
{
    weir_block_sync();
    if (!weir_is_leader())
        return;
    if (self->blocks > 1)
        weir_fence(true);
    if (!weir_is_last_to_pass(self, &self->sync->leavers))
        return;
    weir_fence(false);
    weir_store(&self->page->fused, self->stamp);
}

/* Reads what the block needs of the sync area, and waits for the verdict. */
WEIR_SHARED_CODE weir_verdict_t weir_meet_ranks(weir_coll_ctx_t *self, const weir_ll_blocks_t *ll,
                                                uint64_t *largest)
{
    const weir_collective_launch_t *launch = self->launch;
    self->stamp = weir_load(&self->sync->fused) + 1;
    self->launch_number = weir_load(&self->sync->launches) + 1;
    /* The fence makes the signature word release the buffers, and overlaps the loads above. */
    if (weir_is_registered(self) && self->block == 0) {
        WEIR_FOR_RANKS (rank, launch->size)
            weir_fence(launch->same_gpu);
    }
    const weir_verdict_t verdict = weir_coll_verdict(self, ll, largest);
    if (verdict != WEIR_GAVE_UP)
        weir_count_launch(self, verdict == WEIR_AGREED);
    if (verdict == WEIR_AGREED && !self->stays && !launch->is_followed)
        weir_let_next_kernel_start();
    return verdict;
}

/* The peers' metadata stay in the sync area until this rank has begun its next collective. */
WEIR_SHARED_CODE void weir_recall_meta(weir_coll_ctx_t *self, const weir_ll_blocks_t *ll,
                                       uint64_t *largest)
{
    weir_read_ll(self, ll);
    weir_block_sync();
    if (weir_has_sizes(self))
        weir_read_sizes(self, largest);
}

/* Returns false after an abort, or to leave. */
WEIR_SHARED_CODE bool weir_move_data(weir_coll_ctx_t *self, uint64_t largest)
{
    if (weir_is_registered(self) && weir_all_see_all(self))
        return weir_coll_zcopy(self);
    return (weir_has_sizes(self) && self->block >= self->channels) ||
           weir_run_channel(self, largest, weir_stages_early(self));
}

/* Runs the block's channel, from the start or from where another block has left it. Its moves
 * have been listed. */
WEIR_SHARED_CODE weir_verdict_t weir_fuse(weir_coll_ctx_t *self)
{
    const weir_collective_launch_t *launch = self->launch;
    const weir_ll_blocks_t ll = weir_ll_blocks_of(self);
    uint64_t largest = launch->part_bytes;
    self->round = weir_rounds_so_far(self);
    if (self->resumes_at > WEIR_AT_SIG_WORDS) {
        weir_recall_meta(self, &ll, &largest);
    } else {
        const weir_verdict_t verdict = weir_meet_ranks(self, &ll, &largest);
        if (verdict != WEIR_AGREED)
            return verdict;
    }
    if (launch->proto == WEIR_FUSE_LL)
        weir_deliver_ll(self, &ll);
    else if (!weir_move_data(self, largest))
        return WEIR_GAVE_UP;
    if (launch->is_awaited)
        weir_tell_waiting_cpu(self);
    return WEIR_AGREED;
}

#endif
