/* The block of a plan's kernel that stays, and takes on the chunks that others have left. */
#ifndef WEIR_PLAN_STAY_H
#define WEIR_PLAN_STAY_H

#include "gpu/kernel/handoff.h"
#include "gpu/kernel/spin.h"
#include "plan/shifts.h"

/* Only plan/doorbell/kernel.h posts the chunks that it has moved. */
#ifndef WEIR_CHUNKS_POST
#define WEIR_CHUNKS_POST 0
#define weir_plan_chunk_post(chunk, crew, round) (void)0
#endif

enum { WEIR_CHUNKS_AT_HAND = 16 };

/* In the block's shared memory. */
typedef struct {
    weir_plan_chunk_t chunks[WEIR_CHUNKS_AT_HAND];
    uint32_t indices[WEIR_CHUNKS_AT_HAND]; /* of those chunks, or WEIR_NOBODY for one to skip */
    uint64_t rounds[WEIR_CHUNKS_AT_HAND];
    bool is_allowed[WEIR_CHUNKS_AT_HAND]; /* the round is known to need no wait */
    uint64_t ready;
    uint32_t first_late;
    weir_block_t helper;
#if WEIR_CHUNKS_VARY
    const weir_plan_note_t *all_notes; /* NULL where the simulator runs the kernel without them */
    weir_plan_shifts_t shifts;
    weir_plan_shift_t few_shifts[WEIR_FEW_SHIFTS];
    weir_plan_note_t notes[WEIR_CHUNKS_AT_HAND];
#endif
} weir_plan_block_t;

typedef uint64_t __attribute__((may_alias)) weir_plan_word_t;
enum {
    WEIR_PLAN_CHUNK_WORDS = sizeof(weir_plan_chunk_t) / sizeof(weir_plan_word_t),
    WEIR_PLAN_NOTE_WORDS = sizeof(weir_plan_note_t) / sizeof(weir_plan_word_t),
    WEIR_PLAN_FETCHED_WORDS = WEIR_PLAN_CHUNK_WORDS + WEIR_CHUNKS_VARY * WEIR_PLAN_NOTE_WORDS
};

WEIR_SHARED_CODE const weir_plan_chunk_t *weir_plan_chunks(const weir_plan_launch_t *launch)
{
    return (const weir_plan_chunk_t *)WEIR_POINTER_AT(launch->chunks);
}

/* A chunk's note comes with it, so that one wait for memory serves both. */
WEIR_SHARED_CODE void weir_plan_fetch_word(weir_plan_block_t *self,
                                           const weir_plan_launch_t *launch, unsigned place,
                                           unsigned index, unsigned word)
{
    const weir_plan_word_t *from = (const weir_plan_word_t *)&weir_plan_chunks(launch)[index];
    weir_plan_word_t *to = (weir_plan_word_t *)&self->chunks[place];
#if WEIR_CHUNKS_VARY
    if (word >= WEIR_PLAN_CHUNK_WORDS) {
        if (!self->all_notes)
            return;
        from = (const weir_plan_word_t *)&self->all_notes[index];
        to = (weir_plan_word_t *)&self->notes[place];
        word -= WEIR_PLAN_CHUNK_WORDS;
    }
#endif
    to[word] = from[word];
}

/* These two fit the chunk that has been fetched to `place`. */
#if WEIR_CHUNKS_VARY
WEIR_SHARED_CODE void weir_plan_bind_at(weir_plan_block_t *self, unsigned place)
{
    weir_plan_chunk_shift(&self->chunks[place],
                          weir_plan_distance(self->shifts, self->notes[place].buffer));
}

WEIR_SHARED_CODE void weir_plan_cut_at(weir_plan_block_t *self, unsigned place)
{
    if (self->notes[place].header)
        weir_plan_chunk_cut(&self->chunks[place], &self->notes[place], self->rounds[place]);
}
#else
#define weir_plan_bind_at(self, place) (void)0
#define weir_plan_cut_at(self, place) (void)0
#endif

/* weir_plan_chunk_try, for a chunk at hand. */
WEIR_SHARED_CODE bool weir_plan_try_at(weir_plan_block_t *self, unsigned place, unsigned tries)
{
    const weir_plan_chunk_t *chunk = &self->chunks[place];
    const weir_crew_t crew = weir_whole_block();
    const uint64_t round = self->rounds[place];
    if (chunk->uses_ll)
        return weir_plan_chunk_try_ll(chunk, crew, round, tries);
    const bool may_move =
        self->is_allowed[place] ? weir_is_leader() : weir_plan_chunk_poll(chunk, crew, round);
    if (may_move)
        weir_plan_cut_at(self, place);
    if (!weir_block_any(may_move))
        return false;
    weir_plan_chunk_move(chunk, crew, round);
    return true;
}

WEIR_SHARED_CODE uint64_t *weir_plan_handoffs(const weir_plan_launch_t *launch)
{
    return &((weir_plan_handoffs_t *)WEIR_POINTER_AT(launch->handoffs))->counts[!launch->counts[0]];
}

WEIR_SHARED_CODE uint32_t *weir_plan_marks(const weir_plan_launch_t *launch)
{
    return (uint32_t *)WEIR_POINTER_AT(launch->handoffs + sizeof(weir_plan_handoffs_t));
}

/* The mark of a chunk that a block has left. One more means that it is ready to move. The second
 * launch has its own marks, since those of the first still belong to blocks that have not left. */
WEIR_SHARED_CODE uint32_t weir_plan_left_mark(const weir_plan_launch_t *launch)
{
    return launch->resumes ? 3 : 1;
}

/* Whether a second launch may count on a chunk that is not ready, as its sender is filling it. */
WEIR_SHARED_CODE bool weir_plan_is_coming(const weir_plan_launch_t *launch,
                                          const weir_plan_chunk_t *chunk, uint64_t round)
{
    return launch->is_followed && !chunk->sends &&
           weir_load(&weir_plan_chunk_flags(chunk)->started) > round;
}

typedef struct {
    bool has_late; /* some chunk would keep a grid waiting */
    bool has_new_ready;
} weir_plan_scan_t;

/* Polls the marked chunks, and lists those that are ready. Flags may lie in host memory, so unless
 * the scan is thorough, each thread polls only up to its first late chunk. */
WEIR_SHARED_CODE weir_plan_scan_t weir_plan_scan(weir_plan_block_t *self,
                                                 const weir_plan_launch_t *launch, bool is_thorough)
{
    const uint32_t left = weir_plan_left_mark(launch);
    uint32_t *marks = weir_plan_marks(launch);
    weir_plan_scan_t scan = {false, false};
    WEIR_FOR_THREADS (i, launch->counts[0] + launch->counts[1]) {
        const unsigned index =
            i < launch->counts[0] ? i : launch->firsts[1] + i - launch->counts[0];
        uint32_t mark = weir_load_bits(&marks[index]);
        if (mark == left && (!scan.has_late || is_thorough)) {
            const weir_plan_chunk_t *chunk = &weir_plan_chunks(launch)[index];
            const weir_plan_chunk_flags_t *flags = weir_plan_chunk_flags(chunk);
            const uint64_t round = weir_load(weir_plan_chunk_count(chunk));
            if (weir_plan_chunk_allows(flags, chunk->sends, round)) {
                weir_store_half(&marks[index], ++mark);
                scan.has_new_ready = true;
            } else if (!weir_plan_is_coming(launch, chunk, round)) {
                scan.has_late = true;
                weir_block_lower(&self->first_late, index);
            }
        }
        const uint64_t place = mark == left + 1 ? weir_fetch_add(&self->ready, 1) : UINT64_MAX;
        if (place < WEIR_CHUNKS_AT_HAND)
            self->indices[place] = index;
    }
    scan.has_late = weir_block_any(scan.has_late);
    scan.has_new_ready = weir_block_any(scan.has_new_ready);
    return scan;
}

/* Returns false if some of its LL words have yet to arrive. */
WEIR_SHARED_CODE bool weir_plan_copy_ready(const weir_plan_chunk_t *chunk, weir_crew_t crew,
                                           uint64_t round)
{
    char *slot = weir_plan_chunk_slot(chunk, round % WEIR_PLAN_SLOTS != 0);
    if (chunk->uses_ll)
        return chunk->sends
                   ? weir_plan_chunk_write_ll(chunk, (uint64_t *)(void *)slot, crew, round, true)
                   : weir_plan_chunk_read_ll(chunk, (uint64_t *)(void *)slot, crew, round);
    weir_plan_chunk_copy(chunk, slot, crew);
    return true;
}

/* Moves the first `count` listed chunks side by side, so that their latencies overlap. */
WEIR_SHARED_CODE void weir_plan_move_ready(weir_plan_block_t *self,
                                           const weir_plan_launch_t *launch, unsigned count)
{
    const weir_plan_chunk_t *chunks = weir_plan_chunks(launch);
    WEIR_FOR_THREADS (i, count * WEIR_PLAN_FETCHED_WORDS)
        weir_plan_fetch_word(self, launch, i / WEIR_PLAN_FETCHED_WORDS,
                             self->indices[i / WEIR_PLAN_FETCHED_WORDS],
                             i % WEIR_PLAN_FETCHED_WORDS);
    WEIR_FOR_THREADS (i, count)
        self->rounds[i] = weir_load(weir_plan_chunk_count(&chunks[self->indices[i]]));
    weir_block_sync();
    if (WEIR_CHUNKS_VARY) {
        WEIR_FOR_THREADS (i, count) {
            weir_plan_bind_at(self, i);
            weir_plan_cut_at(self, i);
        }
        weir_block_sync();
    }
    const weir_group_t group = weir_group_for(count);
    const weir_crew_t crew = {group.thread, group.threads};
    bool is_whole = true;
    for (unsigned i = group.index; i < count; i += group.count)
        is_whole &= weir_plan_copy_ready(&self->chunks[i], crew, self->rounds[i]);
    if (!weir_block_all(is_whole))
        return;
    WEIR_FOR_THREADS (i, count) {
        weir_plan_chunk_pass(&self->chunks[i], self->rounds[i], true);
        weir_store_half(&weir_plan_marks(launch)[self->indices[i]], 0);
    }
    for (unsigned i = 0; WEIR_CHUNKS_POST && i < count; i++)
        weir_plan_chunk_post(&self->chunks[i], weir_whole_block(), self->rounds[i]);
}

/* Many threads that poll host memory would slow the program's kernels. So between two scans, one
 * thread polls one chunk. Returns whether that has changed. */
WEIR_SHARED_CODE bool weir_plan_watch(const weir_plan_launch_t *launch, unsigned index)
{
    const weir_plan_chunk_t *chunk = &weir_plan_chunks(launch)[index];
    bool has_changed = false;
    if (weir_is_leader()) {
        const weir_plan_chunk_flags_t *flags = weir_plan_chunk_flags(chunk);
        const uint64_t round = weir_load(weir_plan_chunk_count(chunk));
        for (unsigned polls = 0; polls < WEIR_POLLS_PER_SCAN && !has_changed; polls++)
            has_changed = weir_plan_chunk_allows(flags, chunk->sends, round) ||
                          weir_plan_is_coming(launch, chunk, round);
    }
    return weir_block_any(has_changed);
}

/* Before a second launch, it moves chunks only while no more become ready: so it keeps up with a
 * slow network, and leaves a burst to the grid. */
WEIR_RARE_CODE void weir_plan_stay(weir_plan_block_t *self, const weir_plan_launch_t *launch)
{
    enum { CHUNKS_BETWEEN_SCANS = 2 };
    const unsigned most =
        launch->is_followed ? (unsigned)CHUNKS_BETWEEN_SCANS : WEIR_CHUNKS_AT_HAND;
    weir_waiter_t waiter = weir_waiter(&launch->wait_ctx, &self->helper);
    const bool has_many = launch->counts[0] + launch->counts[1] > WEIR_CHUNKS_AT_HAND;
    waiter.spin.period = has_many ? WEIR_SCANS_PER_ABORT_CHECK : WEIR_SINGLE_OP_POLLS;
    for (bool is_thorough = true;;) {
        weir_block_sync();
        if (weir_is_leader()) {
            self->ready = 0;
            self->first_late = WEIR_NOBODY;
        }
        const uint64_t handoffs = weir_count_handoffs(weir_plan_handoffs(launch));
        const weir_plan_scan_t scan = weir_plan_scan(self, launch, is_thorough);
        const unsigned ready = self->ready < most ? (unsigned)self->ready : most;
        const bool moves = !launch->is_followed || (scan.has_late && !scan.has_new_ready);
        if (ready && moves)
            weir_plan_move_ready(self, launch, ready);
        else if (!scan.has_late && weir_end_stay(weir_plan_handoffs(launch), handoffs))
            return;
        is_thorough =
            has_many && scan.has_late && !ready && !weir_plan_watch(launch, self->first_late);
        is_thorough |= waiter.spin.polls == 0;
        if (waiter.spin.detail != self->first_late)
            weir_waiter_begin(&waiter, self->first_late);
        if (weir_waiter_gives_up(&waiter))
            return;
    }
}

#endif
