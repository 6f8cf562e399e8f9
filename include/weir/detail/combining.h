/*
 * Part of <weir/device.cuh>, and not for direct use: how blocks combine what a reverse plan has
 * received into its targets. Each unit takes its sources in the order of the messages.
 *
 * Define weir_plan_shifts_t, weir_plan_distance and the sizes of weir_combining_block_t first.
 */
#ifndef WEIR_DETAIL_COMBINING_H
#define WEIR_DETAIL_COMBINING_H

#include <weir/detail/combine.h>
#include <weir/detail/vary.h>

enum { WEIR_NO_BUCKET = UINT16_MAX };

/* In the block's shared memory. Units are counted from the first target at hand. */
typedef struct {
    weir_plan_target_t targets[WEIR_TARGETS_AT_HAND]; /* as they are bound */
    uint32_t ends[WEIR_TARGETS_AT_HAND];              /* of their units */
    uint32_t claims[WEIR_COMBINING_BUCKETS];          /* the lowest unit that is pending in each */
    uint32_t pending[WEIR_MOST_PENDING_UNITS];        /* in any order */
    uint16_t buckets[WEIR_MOST_PENDING_UNITS];        /* of those */
    uint32_t pending_count;
} weir_combining_block_t;

/* A constant size spares each type and op an unrolled loop. */
WEIR_RARE_CODE void weir_combine_unit(void *target, const void *source, unsigned bytes,
                                      unsigned type, unsigned op)
{
    if (bytes == 8)
        weir_combine(target, target, source, 8, type, op);
    else if (bytes == 4)
        weir_combine(target, target, source, 4, type, op);
    else if (bytes == 2)
        weir_combine(target, target, source, 2, type, op);
    else
        weir_combine(target, target, source, 1, type, op);
}

WEIR_SHARED_CODE void weir_combining_unit(const weir_plan_combining_launch_t *launch, uint64_t to,
                                          uint64_t from)
{
    weir_combine_unit(WEIR_POINTER_AT(to), WEIR_POINTER_AT(from), launch->unit_bytes, launch->type,
                      launch->op);
}

/* The units of this round's message. */
WEIR_SHARED_CODE uint32_t weir_target_units(const weir_plan_target_t *target)
{
    const uint32_t most = target->chunk.units;
    if (!target->count_word)
        return most;
    const uint64_t count = weir_plan_read_integer(target->count_word, target->count_bytes);
    return count <= most / target->element_units ? (uint32_t)count * target->element_units : 0;
}

/* By cells, which were found when the plan was made ----------------------------------------------
 */

WEIR_SHARED_CODE void weir_combining_cells(const weir_plan_combining_launch_t *launch,
                                           weir_plan_shifts_t shifts, unsigned block,
                                           unsigned blocks)
{
    const weir_plan_cell_t *cells = (const weir_plan_cell_t *)WEIR_POINTER_AT(launch->cells);
    const uint32_t *sources = (const uint32_t *)WEIR_POINTER_AT(launch->sources);
    const uint32_t units = launch->cell_count * launch->cell_units;
    for (uint32_t i = block * weir_thread_count() + weir_thread_index(); i < units;
         i += blocks * weir_thread_count()) {
        const weir_plan_cell_t *cell = &cells[i / launch->cell_units];
        const uint64_t offset = (uint64_t)(i % launch->cell_units) * launch->unit_bytes;
        const uint64_t to = cell->address + weir_plan_distance(shifts, cell->buffer) + offset;
        for (uint32_t source = cell->first_source; source < cell[1].first_source; source++)
            weir_combining_unit(launch, to,
                                launch->received + (uint64_t)sources[source] * launch->unit_bytes +
                                    offset);
    }
}

/* By addresses, for targets that only the round knows --------------------------------------------
 * Each block looks at every unit, and takes those whose addresses are its own. */

/* A unit of one target. */
typedef struct {
    const weir_plan_target_t *target;
    uint32_t unit;
} weir_combining_place_t;

WEIR_SHARED_CODE weir_combining_place_t weir_combining_place(const weir_combining_block_t *self,
                                                             uint32_t unit)
{
    unsigned index = 0;
    WEIR_KEEP_ROLLED
    while (self->ends[index] <= unit)
        index++;
    const weir_combining_place_t place = {&self->targets[index],
                                          unit - (index ? self->ends[index - 1] : 0)};
    return place;
}

/* Each sector of the cache belongs to one block, and each address there to one bucket. */
WEIR_SHARED_CODE uint16_t weir_combining_bucket(uint64_t address, unsigned block, unsigned blocks)
{
    enum { SECTOR_BYTES = 32 };
    const uint32_t golden = 0x9e3779b9;
    const uint32_t sector_hash = (uint32_t)(address / SECTOR_BYTES) * golden >> 16;
    return (uint16_t)(sector_hash * blocks >> 16 == block
                          ? ((uint32_t)address * golden >> 16) * WEIR_COMBINING_BUCKETS >> 16
                          : WEIR_NO_BUCKET);
}

/* Adds the block's own units before `end` to the pending ones. */
WEIR_SHARED_CODE void weir_combining_scan(weir_combining_block_t *self, uint32_t first,
                                          uint32_t end, unsigned block, unsigned blocks)
{
    const unsigned threads = weir_thread_count();
    WEIR_KEEP_ROLLED
    for (first += weir_thread_index(); first < end; first += WEIR_PLAN_CHUNK_DEPTH * threads) {
        weir_combining_place_t places[WEIR_PLAN_CHUNK_DEPTH];
        uint64_t entries[WEIR_PLAN_CHUNK_DEPTH];
        WEIR_UNROLL
        for (unsigned i = 0; i < WEIR_PLAN_CHUNK_DEPTH; i++) {
            places[i] =
                weir_combining_place(self, first + i * threads < end ? first + i * threads : first);
            const weir_plan_chunk_t *chunk = &places[i].target->chunk;
            entries[i] = chunk->offsets ? weir_plan_list_entry(chunk, places[i].unit) : 0;
        }
        WEIR_UNROLL
        for (unsigned i = 0; i < WEIR_PLAN_CHUNK_DEPTH; i++) {
            const weir_plan_chunk_t *chunk = &places[i].target->chunk;
            const int64_t offset = chunk->offsets
                                       ? weir_plan_list_offset(chunk, places[i].unit, entries[i])
                                       : weir_plan_array_offset(chunk, places[i].unit);
            const uint16_t bucket =
                weir_combining_bucket(chunk->buffer + (uint64_t)offset, block, blocks);
            if (bucket == WEIR_NO_BUCKET || first + i * threads >= end)
                continue;
            const uint32_t at = weir_block_count(&self->pending_count);
            self->pending[at] = first + i * threads;
            self->buckets[at] = bucket;
        }
    }
}

WEIR_SHARED_CODE void weir_combining_place_unit(const weir_plan_combining_launch_t *launch,
                                                const weir_plan_target_t *target, uint64_t buffer,
                                                uint32_t unit)
{
    weir_combining_unit(launch, buffer + (uint64_t)weir_plan_chunk_offset(&target->chunk, unit),
                        target->source + (uint64_t)unit * launch->unit_bytes);
}

/* In each pass, the first pending unit of each bucket is combined. */
WEIR_SHARED_CODE void weir_combining_drain(weir_combining_block_t *self,
                                           const weir_plan_combining_launch_t *launch,
                                           uint32_t count)
{
    for (bool is_pending = true; weir_block_any(is_pending);) {
        WEIR_FOR_THREADS (i, count)
            if (self->buckets[i] != WEIR_NO_BUCKET)
                self->claims[self->buckets[i]] = UINT32_MAX;
        if (weir_is_leader())
            self->pending_count = 0;
        weir_block_sync();
        WEIR_FOR_THREADS (i, count)
            if (self->buckets[i] != WEIR_NO_BUCKET)
                weir_block_lower(&self->claims[self->buckets[i]], self->pending[i]);
        weir_block_sync();
        is_pending = false;
        WEIR_FOR_THREADS (i, count) {
            if (self->buckets[i] != WEIR_NO_BUCKET &&
                self->claims[self->buckets[i]] == self->pending[i]) {
                const weir_combining_place_t place = weir_combining_place(self, self->pending[i]);
                weir_combining_place_unit(launch, place.target, place.target->chunk.buffer,
                                          place.unit);
                self->buckets[i] = WEIR_NO_BUCKET;
            }
            is_pending |= self->buckets[i] != WEIR_NO_BUCKET;
        }
    }
}

/* Returns their units. */
WEIR_SHARED_CODE uint32_t weir_combining_fetch(weir_combining_block_t *self,
                                               const weir_plan_target_t *targets, unsigned count,
                                               weir_plan_shifts_t shifts)
{
    weir_block_sync();
    WEIR_FOR_THREADS (i, count) {
        const uint64_t distance = weir_plan_distance(shifts, targets[i].buffer);
        const uint32_t units = weir_target_units(&targets[i]);
        self->targets[i] = targets[i];
        self->targets[i].chunk.buffer += distance;
        self->ends[i] = units;
    }
    weir_block_sync();
    if (weir_is_leader()) {
        self->pending_count = 0;
        for (unsigned i = 1; i < count; i++)
            self->ends[i] += self->ends[i - 1];
    }
    weir_block_sync();
    return self->ends[count - 1];
}

WEIR_SHARED_CODE void weir_combining_addresses(weir_combining_block_t *self,
                                               const weir_plan_combining_launch_t *launch,
                                               weir_plan_shifts_t shifts, unsigned block,
                                               unsigned blocks)
{
    const weir_plan_target_t *targets =
        (const weir_plan_target_t *)WEIR_POINTER_AT(launch->targets);
    for (unsigned left = launch->target_count, at_hand = 0; left;
         left -= at_hand, targets += at_hand) {
        at_hand = left < WEIR_TARGETS_AT_HAND ? left : (unsigned)WEIR_TARGETS_AT_HAND;
        const uint32_t units = weir_combining_fetch(self, targets, at_hand, shifts);
        for (uint32_t first = 0, end = 0; first < units; first = end) {
            end = units - first < WEIR_COMBINING_TILE ? units : first + WEIR_COMBINING_TILE;
            weir_combining_scan(self, first, end, block, blocks);
            weir_block_sync();
            const uint32_t count = self->pending_count;
            if (weir_block_any(end == units ||
                               count > WEIR_MOST_PENDING_UNITS - WEIR_COMBINING_TILE))
                weir_combining_drain(self, launch, count);
        }
    }
}

#endif
