/* How the two sides of a message move its bytes. CPUs and kernels both run this code. */
#ifndef WEIR_GPU_KERNEL_PROTOCOL_H
#define WEIR_GPU_KERNEL_PROTOCOL_H

#ifdef __CUDACC__
#include "gpu/kernel/block.cuh"
#else
#include "gpu/kernel/block.h"
#endif
#include "gpu/layout.h"

WEIR_SHARED_CODE weir_segment_t *weir_segment_at(uint64_t address)
{
    return (weir_segment_t *)WEIR_POINTER_AT(address);
}

WEIR_SHARED_CODE weir_dev_segment_t *weir_dev_segment_at(uint64_t address)
{
    return (weir_dev_segment_t *)WEIR_POINTER_AT(address);
}

/* Unlike weir_fence, it also keeps a store ahead of a later load. */
WEIR_SHARED_CODE void weir_full_fence(bool same_gpu)
{
#ifdef __CUDACC__
    if (same_gpu)
        __threadfence();
    else
        __threadfence_system();
#else
    uint64_t word = 0;
    weir_fence(same_gpu);
    __sync_fetch_and_add(&word, 1);
#endif
}

WEIR_SHARED_CODE bool weir_block_sees(const uint64_t *word, uint64_t generation)
{
    return weir_block_any(weir_is_leader() && weir_load_acquire(word) >= generation);
}

/* LL ------------------------------------------------------------------------------------------- */

typedef uint32_t __attribute__((may_alias)) weir_half_t;

/* Even an empty message has one word, to say that it was sent. */
WEIR_SHARED_CODE unsigned weir_ll_word_count(uint64_t bytes)
{
    return bytes ? (unsigned)(bytes + 3) / 4 : 1;
}

WEIR_SHARED_CODE void weir_ll_write(weir_ll_word_t *ll_words, const void *data, uint64_t bytes,
                                    uint64_t generation)
{
    WEIR_FOR_THREADS (i, weir_ll_word_count(bytes)) {
        uint64_t ll_word = generation << 32;
        for (unsigned byte = 0; byte < 4; byte++)
            if (4 * i + byte < bytes)
                ll_word |= (uint64_t)((const uint8_t *)data)[4 * i + byte] << 8 * byte;
        weir_store(&ll_words[i], ll_word);
    }
}

/* By one thread. */
WEIR_SHARED_CODE bool weir_ll_has_begun(const weir_ll_word_t *ll_words, uint64_t generation)
{
    return (uint32_t)(weir_load(ll_words) >> 32) == (uint32_t)generation;
}

/* Returns whether all words have come. Until then `data` is scratch. It must hold whole words. */
WEIR_SHARED_CODE bool weir_ll_read(void *data, const weir_ll_word_t *ll_words, uint64_t bytes,
                                   uint64_t generation)
{
    bool whole = true;
    WEIR_FOR_THREADS (i, weir_ll_word_count(bytes)) {
        uint64_t ll_word = weir_load(&ll_words[i]);
        whole &= (uint32_t)(ll_word >> 32) == (uint32_t)generation;
        for (unsigned byte = 0; byte < 4; byte++)
            ((uint8_t *)data)[4 * i + byte] = (uint8_t)(ll_word >> 8 * byte);
    }
    return weir_block_all(whole);
}

WEIR_SHARED_CODE weir_ll_word_t *weir_owner_ll_words(const weir_side_t *side,
                                                     const weir_xfer_desc_t *desc)
{
    return desc->data_on_device
               ? (weir_ll_word_t *)WEIR_POINTER_AT(desc->data)
               : weir_segment_at(side->owner_segment)->op_slots[desc->owner].ll_words;
}

/* A sender writes its buffer as LL words. A receiver copies out what it has read into `scratch`. */
WEIR_SHARED_CODE void weir_ll_move(const weir_side_t *side, const weir_xfer_desc_t *desc,
                                   const void *scratch)
{
    uint8_t *buffer = desc->bytes ? (uint8_t *)WEIR_POINTER_AT(side->buffer) : NULL;
    if (side->sends) {
        weir_ll_write(weir_owner_ll_words(side, desc), buffer, desc->bytes, desc->stamp);
        return;
    }
    /* A window's signal may come this way, and its reader must not see it torn. */
    if (desc->bytes == sizeof(uint64_t) && side->buffer % sizeof(uint64_t) == 0) {
        WEIR_FOR_THREADS (i, 1)
            *(uint64_t *)(void *)buffer = *(const uint64_t *)scratch;
    } else if (desc->bytes == sizeof(uint32_t) && side->buffer % sizeof(uint32_t) == 0) {
        WEIR_FOR_THREADS (i, 1)
            *(uint32_t *)(void *)buffer = *(const weir_half_t *)scratch;
    } else {
        WEIR_FOR_THREADS (i, desc->bytes)
            /* NOLINTNEXTLINE(clang-analyzer-core.*): with any bytes, both sides have them */
            buffer[i] = ((const uint8_t *)scratch)[i];
    }
}

/* Copies a descriptor or a side from its LL words, if all have come. */
WEIR_SHARED_CODE bool weir_fetch_record(void *record, unsigned bytes,
                                        const weir_ll_word_t *ll_words, uint64_t generation,
                                        void *scratch)
{
    if (!weir_ll_read(scratch, ll_words, bytes, generation))
        return false;
    WEIR_FOR_THREADS (i, bytes / 4)
        ((weir_half_t *)record)[i] = ((const weir_half_t *)scratch)[i];
    weir_block_sync();
    return true;
}

WEIR_SHARED_CODE bool weir_fetch_descriptor(weir_xfer_desc_t *desc, const weir_ll_word_t *ll_words,
                                            uint64_t generation, void *scratch)
{
    return weir_fetch_record(desc, sizeof *desc, ll_words, generation, scratch);
}

/* Chunks --------------------------------------------------------------------------------------- */

WEIR_SHARED_CODE uint64_t weir_chunk_size(const weir_xfer_desc_t *desc)
{
    return (uint64_t)desc->chunk_kib << 10;
}

WEIR_SHARED_CODE uint64_t weir_chunk_offset(const weir_xfer_desc_t *desc, unsigned slot,
                                            uint64_t round)
{
    return (round * desc->slots + slot) * weir_chunk_size(desc);
}

/* An empty message has one empty chunk. */
WEIR_SHARED_CODE bool weir_chunk_exists(const weir_xfer_desc_t *desc, unsigned slot, uint64_t round)
{
    uint64_t offset = weir_chunk_offset(desc, slot, round);
    return offset < desc->bytes || offset == 0;
}

WEIR_SHARED_CODE uint64_t weir_chunk_bytes(const weir_xfer_desc_t *desc, unsigned slot,
                                           uint64_t round)
{
    uint64_t left = desc->bytes - weir_chunk_offset(desc, slot, round);
    return left < weir_chunk_size(desc) ? left : weir_chunk_size(desc);
}

WEIR_SHARED_CODE bool weir_is_for_one_block(const weir_xfer_desc_t *desc)
{
    return desc->slots == 1 && (desc->proto != WEIR_PROTO_RING || !weir_chunk_exists(desc, 0, 1));
}

/* Rings ---------------------------------------------------------------------------------------- */

/* The slot's flags, if they are in the owner's segment. */
WEIR_SHARED_CODE weir_slot_flags_t *weir_ring_flags(const weir_side_t *side,
                                                    const weir_xfer_desc_t *desc, unsigned slot)
{
    return &weir_segment_at(side->owner_segment)->flags[desc->owner + slot];
}

/* The words go by page, which keeps those of a long ring apart. */
WEIR_SHARED_CODE uint64_t *weir_device_flag(uint64_t flags, const weir_xfer_desc_t *desc,
                                            unsigned slot)
{
    return (uint64_t *)WEIR_POINTER_AT(flags) +
           (size_t)slot * (desc->chunk_kib / (WEIR_PAGE_BYTES >> 10));
}

WEIR_SHARED_CODE void *weir_ring_slot(const weir_side_t *side, const weir_xfer_desc_t *desc,
                                      unsigned slot)
{
    const uint64_t base = desc->data_on_device ? 0 : side->owner_segment;
    return WEIR_POINTER_AT(base + desc->data + slot * weir_chunk_size(desc));
}

/* The flag that the other side writes. */
WEIR_SHARED_CODE const uint64_t *weir_ring_polled(const weir_side_t *side,
                                                  const weir_xfer_desc_t *desc, unsigned slot)
{
    if (desc->flags_on_device)
        return weir_device_flag(desc->polled, desc, slot);
    const weir_slot_flags_t *flags = weir_ring_flags(side, desc, slot);
    return side->sends ? &flags->drained : &flags->filled;
}

WEIR_SHARED_CODE uint64_t weir_ring_poll(const weir_side_t *side, const weir_xfer_desc_t *desc,
                                         unsigned slot)
{
    return weir_load_acquire(weir_ring_polled(side, desc, slot));
}

/* Whether the flag from weir_ring_poll lets this side use the slot. */
WEIR_SHARED_CODE bool weir_ring_allows(const weir_side_t *side, const weir_xfer_desc_t *desc,
                                       uint64_t round, uint64_t flag)
{
    return side->sends ? round == 0 || flag >= desc->stamp + round : flag > desc->stamp + round;
}

/* Raises the slot's flag in the owner's segment. */
WEIR_SHARED_CODE void weir_ring_pass(const weir_side_t *side, const weir_xfer_desc_t *desc,
                                     unsigned slot, uint64_t round)
{
    weir_slot_flags_t *flags = weir_ring_flags(side, desc, slot);
    weir_store(side->sends ? &flags->filled : &flags->drained, desc->stamp + round + 1);
}

/* A block hands the slot to the other side: one thread calls this, after a barrier. Beside flags on
 * the device, those on the host only tell a CPU when to launch, and so need no fence. */
WEIR_SHARED_CODE void weir_ring_release(const weir_side_t *side, const weir_xfer_desc_t *desc,
                                        unsigned slot, uint64_t round)
{
    if (desc->flags_on_device && !desc->is_hidden)
        weir_ring_pass(side, desc, slot, round);
    weir_fence(desc->same_gpu);
    if (!desc->flags_on_device)
        weir_ring_pass(side, desc, slot, round);
    else if (side->sends || weir_chunk_exists(desc, slot, round + 1))
        weir_store(weir_device_flag(desc->raised, desc, slot), desc->stamp + round + 1);
}

/* Zero-copy ------------------------------------------------------------------------------------ */

/* The sender's round 0, by one thread. It releases what earlier kernels wrote to the buffer. */
WEIR_SHARED_CODE void weir_zcopy_expose(const weir_xfer_desc_t *desc)
{
    if (!desc->is_exposed)
        weir_store_release(weir_device_flag(desc->raised, desc, 0), desc->stamp, desc->same_gpu);
}

/* Allows the sender's round 1. One thread calls it, after a barrier and a fence. */
WEIR_SHARED_CODE void weir_zcopy_finish(const weir_xfer_desc_t *desc)
{
    if (desc->flags_on_device)
        weir_store(weir_device_flag(desc->raised, desc, 0), desc->stamp);
}

/* Ring or zero-copy ---------------------------------------------------------------------------- */

/* Reads the word that the other side writes to let this one go on. */
WEIR_SHARED_CODE uint64_t weir_slot_poll(const weir_side_t *side, const weir_xfer_desc_t *desc,
                                         unsigned slot)
{
    if (desc->proto == WEIR_PROTO_RING)
        return weir_ring_poll(side, desc, slot);
    return desc->proto == WEIR_PROTO_ZCOPY && desc->is_exposed
               ? desc->stamp
               : weir_load_acquire(weir_device_flag(desc->polled, desc, 0));
}

WEIR_SHARED_CODE bool weir_round_is_allowed(const weir_side_t *side, const weir_xfer_desc_t *desc,
                                            uint64_t round, uint64_t flag)
{
    if (desc->proto == WEIR_PROTO_RING)
        return weir_ring_allows(side, desc, round, flag);
    return flag == desc->stamp || (desc->proto == WEIR_PROTO_EXPOSE && round == 0);
}

/* Moves one chunk between the buffer and its slot or, with zero-copy, the other buffer. */
WEIR_SHARED_CODE void weir_chunk_move(const weir_side_t *side, const weir_xfer_desc_t *desc,
                                      unsigned slot, uint64_t round)
{
    uint64_t bytes = weir_chunk_bytes(desc, slot, round);
    if (bytes == 0)
        return;
    uint64_t offset = weir_chunk_offset(desc, slot, round);
    void *own = WEIR_POINTER_AT(side->buffer + offset);
    void *other = desc->proto == WEIR_PROTO_RING ? weir_ring_slot(side, desc, slot)
                                                 : WEIR_POINTER_AT(desc->data + offset);
    weir_block_copy(side->sends ? other : own, side->sends ? own : other, bytes);
}

#endif
