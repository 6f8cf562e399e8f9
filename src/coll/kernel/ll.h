/*
 * What travels with a signature word, as LL words: the blocks of a small collective, or the
 * metadata of a large one. Block 0 writes them to each reader's sync area, two words at a time.
 */
#ifndef WEIR_COLL_KERNEL_LL_H
#define WEIR_COLL_KERNEL_LL_H

#include "coll/kernel/zcopy.h"

typedef struct {
    const char *data;
    weir_signature_t signature;
    unsigned pairs; /* of LL words, in the longest block */
} weir_ll_blocks_t;

WEIR_SHARED_CODE bool weir_has_meta(const weir_coll_ctx_t *self)
{
    return self->wide && self->launch->call.signature.kind != WEIR_ALLGATHERV;
}

/* Parameters are slow to read the first time, and reading them need not await earlier kernels. */
WEIR_SHARED_CODE void weir_prepare_meta(const weir_coll_ctx_t *self)
{
    if (weir_has_offers(self))
        weir_make_offer(self);
    else if (weir_is_leader())
        self->shared->meta.sizes = self->wide->sizes;
    weir_block_sync();
}

WEIR_SHARED_CODE weir_ll_blocks_t weir_ll_blocks_of(const weir_coll_ctx_t *self)
{
    weir_ll_blocks_t ll = {weir_own_buffer(self, WEIR_IN), self->launch->call.signature, 0};
    if (weir_has_meta(self)) {
        ll.data = (const char *)&self->shared->meta;
        ll.signature.kind = WEIR_ALLGATHER;
        ll.signature.bytes =
            weir_has_offers(self) ? weir_offer_bytes(self->launch->size) : sizeof(weir_sizes_t);
    } else if (self->launch->proto != WEIR_FUSE_LL) {
        return ll;
    }
    ll.pairs = (unsigned)(ll.signature.bytes + 7) / 8;
    return ll;
}

/* A retracted word has the stamp of the last collective that used the same words. */
WEIR_SHARED_CODE void weir_post_ll(const weir_coll_ctx_t *self, const weir_ll_blocks_t *ll,
                                   bool retracts)
{
    const weir_collective_launch_t *launch = self->launch;
    const unsigned start = weir_comes_from_root(ll->signature.kind) ? 0 : launch->rank * ll->pairs;
    const uint64_t flag = (self->stamp - 2ULL * retracts) << 32;
    if (!weir_rank_has(&ll->signature, WEIR_IN, launch->rank))
        return;
    WEIR_FOR_THREADS (i, launch->size * ll->pairs) {
        const unsigned rank = i / ll->pairs;
        const unsigned pair = i % ll->pairs;
        const weir_span_t span =
            weir_span_cut(weir_span_for(self, &ll->signature, WEIR_IN, rank), 8ULL * pair, 8);
        if (!span.bytes || !weir_rank_has(&ll->signature, WEIR_OUT, rank))
            continue;
        const uint64_t data = retracts ? 0 : weir_pair_at(ll->data + span.offset, span.bytes);
        weir_store_pair(weir_sync_of(self, rank)->ll[self->stamp % 2][start + pair],
                        flag | (uint32_t)data, flag | data >> 32);
    }
}

/* Where pair `i` of those that arrive belongs in the output. */
WEIR_SHARED_CODE weir_span_t weir_pair_span(const weir_coll_ctx_t *self, const weir_ll_blocks_t *ll,
                                            weir_sources_t sources, unsigned i)
{
    return weir_span_cut(
        weir_span_for(self, &ll->signature, WEIR_OUT, sources.first + i / ll->pairs),
        8ULL * (i % ll->pairs), 8);
}

/* Returns whether all of this thread's LL words have arrived. */
WEIR_SHARED_CODE bool weir_read_ll(const weir_coll_ctx_t *self, const weir_ll_blocks_t *ll)
{
    const weir_sources_t sources = weir_sources_of(self, &ll->signature);
    bool whole = true;
    WEIR_FOR_THREADS (i, sources.count * ll->pairs) {
        if (weir_is_uneven(ll->signature.kind) && !weir_pair_span(self, ll, sources, i).bytes)
            continue;
        weir_ll_word_t low = 0;
        weir_ll_word_t high = 0;
        weir_load_pair(self->sync->ll[self->stamp % 2][i], &low, &high);
        whole &= low >> 32 == (uint32_t)self->stamp && high >> 32 == (uint32_t)self->stamp;
        self->shared->ll[i] = high << 32 | (uint32_t)low;
    }
    return whole;
}

WEIR_SHARED_CODE void weir_deliver_ll(const weir_coll_ctx_t *self, const weir_ll_blocks_t *ll)
{
    const weir_signature_t *signature = &ll->signature;
    const weir_sources_t sources = weir_sources_of(self, signature);
    const bool reduces = weir_is_reduction(signature->kind) && sources.count;
    WEIR_KEEP_ROLLED
    WEIR_FOR_THREADS (i, (reduces ? 1 : sources.count) * ll->pairs) {
        const weir_span_t span = weir_pair_span(self, ll, sources, i);
        uint64_t data = self->shared->ll[i];
        WEIR_KEEP_ROLLED
        for (unsigned source = 1; reduces && source < sources.count; source++)
            data = weir_combine_pairs(data, self->shared->ll[source * ll->pairs + i],
                                      signature->type, signature->op);
        if (span.bytes)
            weir_put_pair(weir_own_buffer(self, WEIR_OUT) + span.offset, data, span.bytes);
    }
}

WEIR_SHARED_CODE bool weir_has_sizes(const weir_coll_ctx_t *self)
{
    return self->wide && self->launch->call.signature.kind == WEIR_ALLTOALLV;
}

/* Returns whether an alltoallv's sizes match. Sets *largest to the largest block of any rank, and
 * counts the channels. */
WEIR_SHARED_CODE bool weir_read_sizes(weir_coll_ctx_t *self, uint64_t *largest)
{
    uint64_t balance = 0;
    WEIR_KEEP_ROLLED
    for (unsigned rank = 0; rank < self->launch->size; rank++) {
        weir_sizes_t sizes;
        memcpy(&sizes, &self->shared->ll[rank * sizeof sizes / 8], sizeof sizes);
        *largest = sizes.largest > *largest ? sizes.largest : *largest;
        balance += sizes.balance;
        const unsigned channels = weir_most_channels_for(sizes.largest * self->launch->size);
        self->channels = channels < self->channels ? channels : self->channels;
    }
    return balance == 0;
}

#endif
