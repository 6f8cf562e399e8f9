/*
 * Part of <weir/doorbell.cuh>, and not for direct use: a plan's chunks through the doorbell.
 *
 * Each side has its own slots and flags, and moves a chunk as it would within a node. It then does
 * what a slot channel would: it puts a filled slot, and adds one to the count in the peer's flags.
 * No post is awaited. A slot is filled again only after the peer's credit, which shows that it has
 * been read.
 */
#ifndef WEIR_DETAIL_DOORBELL_CHUNKS_H
#define WEIR_DETAIL_DOORBELL_CHUNKS_H

#include <weir/detail/ucx_device.cuh>

/* The whole crew calls this once it has moved the round, which only its first thread need know. */
WEIR_SHARED_CODE void weir_plan_chunk_post(const weir_plan_chunk_t *chunk, weir_crew_t crew,
                                           uint64_t round)
{
    if (!chunk->has_doorbell)
        return;
    const weir_plan_chunk_flags_t *flags =
        (const weir_plan_chunk_flags_t *)WEIR_POINTER_AT(chunk->flags);
    const weir_doorbell_t *doorbell = (const weir_doorbell_t *)WEIR_POINTER_AT(flags->doorbell);
    if (chunk->sends) {
        const uint64_t slot = weir_crew_any(crew, crew.index == 0 && round % WEIR_PLAN_SLOTS)
                                  ? chunk->slot_stride
                                  : 0;
        const weir_post_put_t put = {chunk->slot - doorbell->base + slot, flags->peers_slot + slot,
                                     chunk->units * chunk->unit_bytes, WEIR_SOURCE_EXPOSED};
        weir_post_put(crew, doorbell, put, NULL);
        weir_crew_sync(crew);
    }
    if (crew.index == 0)
        weir_post_add(doorbell, flags->peers_count, 1, NULL);
}

#endif
