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

/* In the block's shared memory. */
typedef struct {
    uint64_t buffers[WEIR_TARGETS_AT_HAND];  /* as they are bound */
    uint32_t ends[WEIR_TARGETS_AT_HAND];     /* of their units, counted from the first at hand */
    uint32_t claims[WEIR_COMBINING_BUCKETS]; /* the lowest place that is pending in each */
    uint16_t buckets[WEIR_COMBINING_TILE];   /* of the places that are pending */
} weir_combining_block_t;

/* A constant size spares each type and op an unrolled loop. */
WEIR_RARE_CODE void weir_combining_unit(const weir_plan_combining_launch_t *launch, uint64_t to,
                                        uint64_t from)
{
    void *target = WEIR_POINTER_AT(to);
    const void *source = WEIR_POINTER_AT(from);
    if (launch->unit_bytes == 8)
        weir_combine(target, target, source, 8, launch->type, launch->op);
    else if (launch->unit_bytes == 4)
        weir_combine(target, target, source, 4, launch->type, launch->op);
    else if (launch->unit_bytes == 2)
        weir_combine(target, target, source, 2, launch->type, launch->op);
    else
        weir_combine(target, target, source, 1, launch->type, launch->op);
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
 */

typedef struct {
    uint64_t to, from;
} weir_combining_pair_t;

WEIR_SHARED_CODE weir_combining_pair_t weir_combining_locate(const weir_combining_block_t *self,
                                                             const weir_plan_target_t *targets,
                                                             uint32_t unit)
{
    unsigned index = 0;
    while (self->ends[index] <= unit)
        index++;
    const weir_plan_chunk_t *chunk = &targets[index].chunk;
    unit -= index ? self->ends[index - 1] : 0;
    const weir_combining_pair_t pair = {self->buffers[index] +
                                            (uint64_t)weir_plan_chunk_offset(chunk, unit),
                                        targets[index].source + (uint64_t)unit * chunk->unit_bytes};
    return pair;
}

/* An address belongs to one block, and there to one bucket. */
WEIR_SHARED_CODE uint16_t weir_combining_bucket(uint64_t address, unsigned block, unsigned blocks)
{
    const uint64_t hash = address * 0x9e3779b97f4a7c15;
    return (uint16_t)((uint32_t)(hash >> 32 & 0xffff) % blocks == block
                          ? (hash >> 52) % WEIR_COMBINING_BUCKETS
                          : WEIR_NO_BUCKET);
}

/* In each pass, the first pending unit of each bucket is combined. */
WEIR_SHARED_CODE void weir_combining_tile(weir_combining_block_t *self,
                                          const weir_plan_combining_launch_t *launch,
                                          const weir_plan_target_t *targets, uint32_t first,
                                          uint32_t count)
{
    for (bool is_pending = true; weir_block_any(is_pending);) {
        WEIR_FOR_THREADS (i, count)
            if (self->buckets[i] != WEIR_NO_BUCKET)
                self->claims[self->buckets[i]] = UINT32_MAX;
        weir_block_sync();
        WEIR_FOR_THREADS (i, count)
            if (self->buckets[i] != WEIR_NO_BUCKET)
                weir_block_lower(&self->claims[self->buckets[i]], i);
        weir_block_sync();
        is_pending = false;
        WEIR_FOR_THREADS (i, count) {
            if (self->buckets[i] != WEIR_NO_BUCKET && self->claims[self->buckets[i]] == i) {
                const weir_combining_pair_t pair = weir_combining_locate(self, targets, first + i);
                weir_combining_unit(launch, pair.to, pair.from);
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
        self->buffers[i] = targets[i].chunk.buffer + weir_plan_distance(shifts, targets[i].buffer);
        self->ends[i] = weir_target_units(&targets[i]);
    }
    weir_block_sync();
    for (unsigned i = 1; weir_is_leader() && i < count; i++)
        self->ends[i] += self->ends[i - 1];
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
        for (uint32_t first = 0; first < units; first += WEIR_COMBINING_TILE) {
            const uint32_t count =
                units - first < WEIR_COMBINING_TILE ? units - first : (uint32_t)WEIR_COMBINING_TILE;
            WEIR_FOR_THREADS (i, count)
                self->buckets[i] = weir_combining_bucket(
                    weir_combining_locate(self, targets, first + i).to, block, blocks);
            weir_combining_tile(self, launch, targets, first, count);
        }
    }
}

#endif
