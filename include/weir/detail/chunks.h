/* Part of <weir/device.cuh>, and not for direct use: how a plan's chunks move. */
#ifndef WEIR_DETAIL_CHUNKS_H
#define WEIR_DETAIL_CHUNKS_H

#include <string.h>
#include <weir/detail/protocol.h>

/* The loads that a thread has in flight before its first store. */
enum { WEIR_PLAN_CHUNK_DEPTH = 4 };

/* Whether chunks may be bound to other buffers, or have the program's lists and counts. A kernel
 * is shorter and needs fewer registers without. */
#ifndef WEIR_CHUNKS_VARY
#ifdef __CUDACC__
#define WEIR_CHUNKS_VARY 0
#else
#define WEIR_CHUNKS_VARY 1
#endif
#endif

/* One of the program's integers. A negative one is above any limit. */
WEIR_SHARED_CODE uint64_t weir_plan_read_integer(uint64_t address, unsigned bytes)
{
    const void *integer = WEIR_POINTER_AT(address);
    return (uint64_t)(bytes == sizeof(int32_t) ? *(const int32_t *)integer
                                               : *(const int64_t *)integer);
}

WEIR_SHARED_CODE void weir_plan_report_fault(uint64_t address, uint32_t position,
                                             weir_fault_kind_t kind, uint64_t value)
{
    weir_plan_fault_t *fault = (weir_plan_fault_t *)WEIR_POINTER_AT(address);
    if (weir_load(&fault->is_written) || weir_fetch_add(&fault->claims, 1))
        return;
    weir_store(&fault->position, position);
    weir_store(&fault->kind, kind);
    weir_store(&fault->value, value);
    weir_store_release(&fault->is_written, 1, false);
    weir_alert_raise(weir_load(&fault->alert));
}

/* The entry for a unit's run in its list: one of the program's indices, or an offset. */
WEIR_SHARED_CODE uint64_t weir_plan_list_entry(const weir_plan_chunk_t *chunk, uint32_t unit)
{
    const uint64_t place = chunk->start[1] + (chunk->start[0] + unit) / chunk->counts[0];
    const unsigned bytes =
        WEIR_CHUNKS_VARY && chunk->list.element_bytes ? chunk->list.index_bytes : sizeof(int64_t);
    return weir_plan_read_integer(chunk->offsets + place * bytes, bytes);
}

WEIR_RARE_CODE void weir_plan_report_index(const weir_plan_list_t *list, uint64_t index)
{
    weir_plan_report_fault(list->fault, list->position, WEIR_FAULT_INDEX, index);
}

/* A bad index aborts the communicator. Until then it stands for the first element. */
WEIR_SHARED_CODE int64_t weir_plan_list_offset(const weir_plan_chunk_t *chunk, uint32_t unit,
                                               uint64_t entry)
{
    const uint64_t element_bytes = WEIR_CHUNKS_VARY ? chunk->list.element_bytes : 0;
    if (element_bytes && entry >= chunk->list.elements) {
        weir_plan_report_index(&chunk->list, entry);
        entry = 0;
    }
    const uint64_t in_run = (chunk->start[0] + unit) % chunk->counts[0];
    return (int64_t)((element_bytes ? entry * element_bytes : entry) + in_run * chunk->unit_bytes);
}

WEIR_RARE_CODE int64_t weir_plan_array_offset(const weir_plan_chunk_t *chunk, uint32_t unit)
{
    uint32_t position = chunk->start[0] + unit;
    uint32_t carry = position / chunk->counts[0];
    int64_t offset = (int64_t)(position - carry * chunk->counts[0]) * chunk->unit_bytes;
    WEIR_KEEP_ROLLED
    for (unsigned axis = 1; axis <= chunk->dimensions; axis++) {
        position = chunk->start[axis] + carry;
        carry = axis < chunk->dimensions ? position / chunk->counts[axis] : 0;
        offset += (position - carry * chunk->counts[axis]) * chunk->strides[axis - 1];
    }
    return offset;
}

/* Where a unit lies in the buffer of an array or a list. */
WEIR_SHARED_CODE int64_t weir_plan_chunk_offset(const weir_plan_chunk_t *chunk, uint32_t unit)
{
    return chunk->offsets ? weir_plan_list_offset(chunk, unit, weir_plan_list_entry(chunk, unit))
                          : weir_plan_array_offset(chunk, unit);
}

/* Past the end of the chunk, a thread repeats its first unit. */
WEIR_SHARED_CODE uint32_t weir_plan_nth_unit(const weir_plan_chunk_t *chunk, uint32_t first,
                                             unsigned threads, unsigned n)
{
    return first + n * threads < chunk->units ? first + n * threads : first;
}

typedef struct {
    int64_t of[WEIR_PLAN_CHUNK_DEPTH];
} weir_plan_offsets_t;

/* One call for all of a thread's units, so that their entries are in flight together. */
WEIR_RARE_CODE weir_plan_offsets_t weir_plan_list_offsets(const weir_plan_chunk_t *chunk,
                                                          uint32_t first, unsigned threads)
{
    uint64_t entries[WEIR_PLAN_CHUNK_DEPTH];
    weir_plan_offsets_t offsets;
    WEIR_UNROLL
    for (unsigned i = 0; i < WEIR_PLAN_CHUNK_DEPTH; i++)
        entries[i] = weir_plan_list_entry(chunk, weir_plan_nth_unit(chunk, first, threads, i));
    WEIR_UNROLL
    for (unsigned i = 0; i < WEIR_PLAN_CHUNK_DEPTH; i++)
        offsets.of[i] =
            weir_plan_list_offset(chunk, weir_plan_nth_unit(chunk, first, threads, i), entries[i]);
    return offsets;
}

WEIR_RARE_CODE weir_plan_offsets_t weir_plan_array_offsets(const weir_plan_chunk_t *chunk,
                                                           uint32_t first, unsigned threads)
{
    weir_plan_offsets_t offsets;
    WEIR_UNROLL
    for (unsigned i = 0; i < WEIR_PLAN_CHUNK_DEPTH; i++)
        offsets.of[i] = weir_plan_array_offset(chunk, weir_plan_nth_unit(chunk, first, threads, i));
    return offsets;
}

/* The addresses of a thread's units, from `first` on. A kernel starts with a cold instruction
 * cache, so the code is kept short. */
WEIR_SHARED_CODE void weir_plan_chunk_locate(const weir_plan_chunk_t *chunk, uint32_t first,
                                             weir_crew_t crew, char **own)
{
    char *const buffer = (char *)WEIR_POINTER_AT(chunk->buffer);
    weir_plan_offsets_t offsets;
    if (!chunk->dimensions) {
        WEIR_UNROLL
        for (unsigned i = 0; i < WEIR_PLAN_CHUNK_DEPTH; i++)
            offsets.of[i] =
                (int64_t)weir_plan_nth_unit(chunk, first, crew.size, i) * chunk->unit_bytes;
    } else {
        offsets = chunk->offsets ? weir_plan_list_offsets(chunk, first, crew.size)
                                 : weir_plan_array_offsets(chunk, first, crew.size);
    }
    WEIR_UNROLL
    for (unsigned i = 0; i < WEIR_PLAN_CHUNK_DEPTH; i++)
        own[i] = buffer + offsets.of[i];
}

/* Copies --------------------------------------------------------------------------------------- */

#ifdef __CUDACC__
template <typename Unit>
WEIR_RARE_CODE void weir_plan_chunk_copy_units(const weir_plan_chunk_t *chunk, Unit *slot,
                                               weir_crew_t crew)
{
    const uint32_t units = chunk->units;
    const bool sends = chunk->sends;
    WEIR_KEEP_ROLLED
    for (uint32_t first = crew.index; first < units; first += WEIR_PLAN_CHUNK_DEPTH * crew.size) {
        char *own[WEIR_PLAN_CHUNK_DEPTH];
        Unit held[WEIR_PLAN_CHUNK_DEPTH];
        weir_plan_chunk_locate(chunk, first, crew, own);
        WEIR_UNROLL
        for (unsigned i = 0; i < WEIR_PLAN_CHUNK_DEPTH; i++)
            if (first + i * crew.size < units)
                held[i] = *(sends ? (Unit *)own[i] : slot + first + i * crew.size);
        WEIR_UNROLL
        for (unsigned i = 0; i < WEIR_PLAN_CHUNK_DEPTH; i++)
            if (first + i * crew.size < units)
                *(sends ? slot + first + i * crew.size : (Unit *)own[i]) = held[i];
    }
}

WEIR_SHARED_CODE void weir_plan_chunk_copy(const weir_plan_chunk_t *chunk, char *slot,
                                           weir_crew_t crew)
{
#ifdef WEIR_COPY_ANY_ALIGNMENT
    /* Weir's own kernels shift whole vectors into place. Users' kernels are spared its registers.
     * Its head and tail make it the slower way for units that one pass takes. */
    if (!chunk->dimensions && chunk->units > WEIR_PLAN_CHUNK_DEPTH * crew.size) {
        char *own = (char *)WEIR_POINTER_AT(chunk->buffer);
        return WEIR_COPY_ANY_ALIGNMENT(chunk->sends ? slot : own, chunk->sends ? own : slot,
                                       (uint64_t)chunk->units * chunk->unit_bytes, crew.index,
                                       crew.size);
    }
#endif
    switch (chunk->unit_bytes) {
    case 16:
        return weir_plan_chunk_copy_units(chunk, (uint4 *)slot, crew);
    case 8:
        return weir_plan_chunk_copy_units(chunk, (uint64_t *)slot, crew);
    case 4:
        return weir_plan_chunk_copy_units(chunk, (uint32_t *)slot, crew);
    default:
        return weir_plan_chunk_copy_units(chunk, slot, crew);
    }
}
#else
/* A CPU copies whole runs. */
WEIR_SHARED_CODE void weir_plan_chunk_copy(const weir_plan_chunk_t *chunk, char *slot,
                                           weir_crew_t crew)
{
    (void)crew;
    char *const buffer = chunk->units ? WEIR_POINTER_AT(chunk->buffer) : NULL;
    for (uint32_t unit = 0, run = chunk->counts[0] - chunk->start[0]; unit < chunk->units;
         unit += run, run = chunk->counts[0]) {
        run = run < chunk->units - unit ? run : chunk->units - unit;
        char *own = buffer + weir_plan_chunk_offset(chunk, unit);
        char *packed = slot + (size_t)unit * chunk->unit_bytes;
        weir_block_copy(chunk->sends ? packed : own, chunk->sends ? own : packed,
                        (size_t)run * chunk->unit_bytes);
    }
}
#endif

/* LL words ------------------------------------------------------------------------------------- */

/* As in NCCL's LL protocol, each word of the slot has four bytes of data below its round's stamp,
 * so data and signal are one indivisible store. Each side's stores depend on what it has read, so
 * neither needs a fence. */

WEIR_SHARED_CODE uint64_t weir_plan_chunk_stamp(uint64_t round)
{
    return (round + 1) << 32;
}

/* nvcc would merge a memcpy with the aligned load in the next branch. */
WEIR_SHARED_CODE uint32_t weir_plan_load_bytes(const char *at)
{
    const volatile uint8_t *bytes = (const volatile uint8_t *)at;
    return bytes[0] | bytes[1] << 8 | bytes[2] << 16 | (uint32_t)bytes[3] << 24;
}

/* Reads the buffer while the load behind `is_allowed` is in flight. Returns `is_allowed`. */
WEIR_SHARED_CODE bool weir_plan_chunk_write_ll(const weir_plan_chunk_t *chunk, uint64_t *slot,
                                               weir_crew_t crew, uint64_t round, bool is_allowed)
{
    const uint32_t units = chunk->units;
    const bool has_pairs = chunk->unit_bytes == sizeof(uint64_t);
    const uint64_t stamp = weir_plan_chunk_stamp(round);
    WEIR_KEEP_ROLLED
    for (uint32_t first = crew.index; first < units; first += WEIR_PLAN_CHUNK_DEPTH * crew.size) {
        char *own[WEIR_PLAN_CHUNK_DEPTH];
        uint64_t held[WEIR_PLAN_CHUNK_DEPTH];
        weir_plan_chunk_locate(chunk, first, crew, own);
        WEIR_UNROLL
        for (unsigned i = 0; i < WEIR_PLAN_CHUNK_DEPTH; i++)
            held[i] = has_pairs                                 ? *(const uint64_t *)own[i]
                      : WEIR_CHUNKS_VARY && chunk->is_unaligned ? weir_plan_load_bytes(own[i])
                                                                : *(const uint32_t *)own[i];
        if (!is_allowed)
            break;
        WEIR_UNROLL
        for (unsigned i = 0; i < WEIR_PLAN_CHUNK_DEPTH; i++) {
            const size_t unit = first + i * crew.size;
            if (unit < units && has_pairs)
                weir_store_pair(slot + 2 * unit, stamp | (uint32_t)held[i], stamp | held[i] >> 32);
            else if (unit < units)
                weir_store(slot + unit, stamp | held[i]);
        }
    }
    return is_allowed;
}

/* Returns whether all of this thread's LL words had arrived. */
WEIR_SHARED_CODE bool weir_plan_chunk_read_ll(const weir_plan_chunk_t *chunk, const uint64_t *slot,
                                              weir_crew_t crew, uint64_t round)
{
    const uint32_t units = chunk->units;
    const bool has_pairs = chunk->unit_bytes == sizeof(uint64_t);
    const uint64_t stamp = weir_plan_chunk_stamp(round);
    WEIR_KEEP_ROLLED
    for (uint32_t first = crew.index; first < units; first += WEIR_PLAN_CHUNK_DEPTH * crew.size) {
        char *own[WEIR_PLAN_CHUNK_DEPTH];
        uint64_t low[WEIR_PLAN_CHUNK_DEPTH];
        uint64_t high[WEIR_PLAN_CHUNK_DEPTH];
        weir_plan_chunk_locate(chunk, first, crew, own);
        WEIR_UNROLL
        for (unsigned i = 0; i < WEIR_PLAN_CHUNK_DEPTH; i++) {
            const size_t unit = first + i * crew.size;
            low[i] = high[i] = stamp;
            if (unit < units && has_pairs)
                weir_load_pair(slot + 2 * unit, &low[i], &high[i]);
            else if (unit < units)
                low[i] = weir_load(slot + unit);
        }
        uint64_t mismatch = 0;
        WEIR_UNROLL
        for (unsigned i = 0; i < WEIR_PLAN_CHUNK_DEPTH; i++)
            mismatch |= (low[i] ^ stamp) | (high[i] ^ stamp);
        if (mismatch >> 32)
            return false;
        WEIR_UNROLL
        for (unsigned i = 0; i < WEIR_PLAN_CHUNK_DEPTH; i++) {
            const bool exists = first + i * crew.size < units;
            if (exists && has_pairs)
                *(uint64_t *)own[i] = high[i] << 32 | (uint32_t)low[i];
            else if (WEIR_CHUNKS_VARY && exists && chunk->is_unaligned)
                memcpy(own[i], &low[i], sizeof(uint32_t));
            else if (exists)
                *(uint32_t *)own[i] = (uint32_t)low[i];
        }
    }
    return true;
}

/* Rounds --------------------------------------------------------------------------------------- */

WEIR_SHARED_CODE weir_plan_chunk_flags_t *weir_plan_chunk_flags(const weir_plan_chunk_t *chunk)
{
    return (weir_plan_chunk_flags_t *)WEIR_POINTER_AT(chunk->flags);
}

/* Only for stores. */
WEIR_SHARED_CODE weir_plan_chunk_flags_t *
weir_plan_chunk_peers_flags(const weir_plan_chunk_t *chunk)
{
    return (weir_plan_chunk_flags_t *)WEIR_POINTER_AT(chunk->peers_flags);
}

/* The rounds that this side has finished. */
WEIR_SHARED_CODE uint64_t *weir_plan_chunk_count(const weir_plan_chunk_t *chunk)
{
    return chunk->sends ? &weir_plan_chunk_flags(chunk)->filled
                        : &weir_plan_chunk_flags(chunk)->drained;
}

/* Counts the round as finished, in both copies of the flags. Call in one thread, after a barrier.
 * With `releases`, the other side sees the count only after the crew's accesses to the slot. */
WEIR_SHARED_CODE void weir_plan_chunk_pass(const weir_plan_chunk_t *chunk, uint64_t round,
                                           bool releases)
{
    weir_plan_chunk_flags_t *peers = weir_plan_chunk_peers_flags(chunk);
    uint64_t *count = chunk->sends ? &peers->filled : &peers->drained;
    const bool same_gpu = chunk->same_gpu;
    if (chunk->flags != chunk->peers_flags)
        weir_store(weir_plan_chunk_count(chunk), round + 1);
    if (releases)
        weir_store_release(count, round + 1, same_gpu);
    else
        weir_store(count, round + 1);
}

/* The count of rounds, in the threads that need it. Without LL words the count may lie in host
 * memory, where the reads of a block's warps would be serialised. */
WEIR_SHARED_CODE uint64_t weir_plan_chunk_round(const weir_plan_chunk_t *chunk, weir_crew_t crew)
{
    return chunk->uses_ll || crew.index == 0 ? weir_load(weir_plan_chunk_count(chunk)) : 0;
}

/* Tells the CPU that the chunk's next round begins. Call in one thread, before the crew moves it.
 */
WEIR_SHARED_CODE void weir_plan_raise_alert(weir_plan_alert_t alert, const weir_plan_chunk_t *chunk)
{
    weir_store((uint64_t *)WEIR_POINTER_AT(alert.rounds) + chunk->sends,
               weir_load(weir_plan_chunk_count(chunk)) + 1);
    weir_alert_raise(alert.word);
}

WEIR_SHARED_CODE char *weir_plan_chunk_slot(const weir_plan_chunk_t *chunk, bool is_second)
{
    return (char *)WEIR_POINTER_AT(chunk->slot + (is_second ? chunk->slot_stride : 0));
}

/* Whether the sender has a slot for its round, or the receiver has data in it. */
WEIR_SHARED_CODE bool weir_plan_chunk_allows(const weir_plan_chunk_flags_t *flags, bool sends,
                                             uint64_t round)
{
    return round < weir_load_acquire(sends ? &flags->drained : &flags->filled) +
                       (sends ? WEIR_PLAN_SLOTS : 0);
}

WEIR_SHARED_CODE bool weir_plan_chunk_poll(const weir_plan_chunk_t *chunk, weir_crew_t crew,
                                           uint64_t round)
{
    return crew.index == 0 &&
           weir_plan_chunk_allows(weir_plan_chunk_flags(chunk), chunk->sends, round);
}

/* `tries` counts failed attempts. After a few, one thread polls for all, to spare the GPU's
 * cache. */
WEIR_SHARED_CODE bool weir_plan_chunk_try_ll(const weir_plan_chunk_t *chunk, weir_crew_t crew,
                                             uint64_t round, unsigned tries)
{
    enum { EAGER_TRIES = 8 };
    if (tries >= EAGER_TRIES && !weir_crew_any(crew, weir_plan_chunk_poll(chunk, crew, round)))
        return false;
    uint64_t *slot = (uint64_t *)(void *)weir_plan_chunk_slot(chunk, round % WEIR_PLAN_SLOTS != 0);
    const bool has_moved =
        chunk->sends
            ? weir_plan_chunk_write_ll(chunk, slot, crew, round,
                                       round < weir_load(&weir_plan_chunk_flags(chunk)->drained) +
                                                   WEIR_PLAN_SLOTS)
            : weir_plan_chunk_read_ll(chunk, slot, crew, round);
    if (weir_crew_any(crew, !has_moved))
        return false;
    if (crew.index == 0)
        weir_plan_chunk_pass(chunk, round, false);
    return true;
}

/* Without LL words, once the other side allows the round. */
WEIR_SHARED_CODE void weir_plan_chunk_move(const weir_plan_chunk_t *chunk, weir_crew_t crew,
                                           uint64_t round)
{
    const bool is_second = weir_crew_any(crew, round % WEIR_PLAN_SLOTS != 0);
    weir_plan_chunk_copy(chunk, weir_plan_chunk_slot(chunk, is_second), crew);
    weir_crew_sync(crew);
    if (crew.index == 0)
        weir_plan_chunk_pass(chunk, round, true);
}

/* Moves the round that weir_plan_chunk_round gave, and returns true, if the other side allows it.
 */
WEIR_SHARED_CODE bool weir_plan_chunk_try(const weir_plan_chunk_t *chunk, weir_crew_t crew,
                                          uint64_t round, unsigned tries)
{
    if (chunk->uses_ll)
        return weir_plan_chunk_try_ll(chunk, crew, round, tries);
    if (!weir_crew_any(crew, weir_plan_chunk_poll(chunk, crew, round)))
        return false;
    weir_plan_chunk_move(chunk, crew, round);
    return true;
}

#endif
