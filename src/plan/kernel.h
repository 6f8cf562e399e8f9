/* The kernel that starts a plan, awaits it, or does both. Each block takes whole chunks. */
#ifndef WEIR_PLAN_KERNEL_H
#define WEIR_PLAN_KERNEL_H

#include "plan/stay.h"

/* The chunks that a block takes in turn: first its sends, and then its receives. */
typedef struct {
    unsigned firsts[2], stride, sends, count;
} weir_block_work_t;

WEIR_SHARED_CODE weir_block_work_t weir_block_work(const weir_plan_launch_t *launch, unsigned block,
                                                   unsigned blocks)
{
    const unsigned sends = (launch->counts[0] + blocks - 1 - block) / blocks;
    const weir_block_work_t share = {{launch->firsts[0] + block, launch->firsts[1] + block},
                                     blocks,
                                     sends,
                                     sends + (launch->counts[1] + blocks - 1 - block) / blocks};
    return share;
}

WEIR_SHARED_CODE unsigned weir_block_work_chunk(weir_block_work_t share, unsigned index)
{
    return index < share.sends ? share.firsts[0] + index * share.stride
                               : share.firsts[1] + (index - share.sends) * share.stride;
}

/* Loads the block's next chunks into shared memory, and returns how many. */
WEIR_SHARED_CODE unsigned weir_plan_fetch(weir_plan_block_t *self, const weir_plan_launch_t *launch,
                                          weir_block_work_t share, unsigned first_index)
{
    const unsigned left = share.count - first_index;
    const unsigned count = left < WEIR_CHUNKS_AT_HAND ? left : (unsigned)WEIR_CHUNKS_AT_HAND;
    weir_block_sync();
    WEIR_FOR_THREADS (i, count * WEIR_PLAN_FETCHED_WORDS) {
        const unsigned place = i / WEIR_PLAN_FETCHED_WORDS;
        weir_plan_fetch_word(self, launch, place, weir_block_work_chunk(share, first_index + place),
                             i % WEIR_PLAN_FETCHED_WORDS);
    }
    weir_block_sync();
    if (WEIR_CHUNKS_VARY) {
        WEIR_FOR_THREADS (i, count)
            weir_plan_bind_at(self, i);
        weir_block_sync();
    }
    return count;
}

/* Flags may lie in host memory, so those of all the chunks are read side by side. */
WEIR_SHARED_CODE void weir_plan_fetch_flags(weir_plan_block_t *self, unsigned place, unsigned count)
{
    WEIR_FOR_THREADS (i, count) {
        const weir_plan_chunk_t *chunk = &self->chunks[i];
        if (i < place)
            continue;
        const uint64_t round = weir_load(weir_plan_chunk_count(chunk));
        self->is_allowed[i] =
            !chunk->uses_ll &&
            weir_plan_chunk_allows(weir_plan_chunk_flags(chunk), chunk->sends, round);
        self->rounds[i] = round;
    }
    weir_block_sync();
}

/* Moves the chunks from `place` on. Returns the first that has not moved in time, or `count`. If
 * inlined, the spin loop would push this function's state out of the registers. */
WEIR_RARE_CODE unsigned weir_plan_move(weir_plan_block_t *self, unsigned place, unsigned count,
                                       uint32_t patience, bool is_large)
{
    weir_plan_fetch_flags(self, place, count);
    for (; place < count; place++) {
        if (is_large && self->chunks[place].sends && weir_is_leader())
            weir_store(&weir_plan_chunk_peers_flags(&self->chunks[place])->started,
                       self->rounds[place] + 1);
        uint32_t since = 0;
        for (unsigned tries = 0; !weir_plan_try_at(self, place, tries);)
            if (weir_is_out_of_patience(++tries, &since, patience))
                return place;
        weir_plan_chunk_post(&self->chunks[place], weir_whole_block(), self->rounds[place]);
    }
    return count;
}

/* Marks the block's unfinished chunks from `first` on, and clears the marks of the others. */
WEIR_RARE_CODE void weir_plan_leave(weir_plan_block_t *self, const weir_plan_launch_t *launch,
                                    weir_block_work_t share, unsigned first)
{
    WEIR_FOR_THREADS (i, share.count) {
        uint32_t *mark = &weir_plan_marks(launch)[weir_block_work_chunk(share, i)];
        const bool is_left = i >= first && (!launch->resumes || weir_load_bits(mark));
        weir_store_half(mark, is_left ? weir_plan_left_mark(launch) : 0);
    }
    if (first < share.count && weir_hand_off(weir_plan_handoffs(launch)))
        weir_plan_stay(self, launch);
}

/* In the second launch: moves the marked ones of the chunks at hand, as weir_plan_move does. */
WEIR_RARE_CODE unsigned weir_plan_move_marked(weir_plan_block_t *self,
                                              const weir_plan_launch_t *launch,
                                              weir_block_work_t share, unsigned first,
                                              unsigned count)
{
    WEIR_FOR_THREADS (i, count) {
        const unsigned index = weir_block_work_chunk(share, first + i);
        self->indices[i] = weir_load_bits(&weir_plan_marks(launch)[index]) ? index : WEIR_NOBODY;
    }
    weir_block_sync();
    for (unsigned place = 0, end = 0; place < count; place = end + 1) {
        for (end = place; end < count && self->indices[end] != WEIR_NOBODY;)
            end++;
        if (place < end)
            place = weir_plan_move(self, place, end, WEIR_PATIENCE_NS, true);
        if (place < end)
            return place;
    }
    return count;
}

WEIR_RARE_CODE void weir_plan_resume(weir_plan_block_t *self, const weir_plan_launch_t *launch,
                                     weir_block_work_t share)
{
    bool has_marks = false;
    weir_await_previous_grid();
    WEIR_FOR_THREADS (i, share.count)
        has_marks |= weir_load_bits(&weir_plan_marks(launch)[weir_block_work_chunk(share, i)]) != 0;
    if (!weir_block_any(has_marks))
        return;
    unsigned first = 0;
    for (unsigned count = 0, moved = 0; first < share.count && moved == count; first += moved) {
        count = weir_plan_fetch(self, launch, share, first);
        moved = weir_plan_move_marked(self, launch, share, first, count);
    }
    weir_plan_leave(self, launch, share, first);
}

/* In one thread of the first block, which has the first chunk of each direction. */
WEIR_SHARED_CODE void weir_plan_tell_cpu(const weir_plan_launch_t *launch)
{
    if (launch->stream_wait)
        weir_store((uint64_t *)WEIR_POINTER_AT(launch->stream_wait), 0);
    if (launch->alert.word)
        weir_plan_raise_alert(launch->alert,
                              &weir_plan_chunks(launch)[launch->counts[0] ? 0 : launch->firsts[1]]);
}

WEIR_SHARED_CODE void weir_execute_plan(weir_plan_block_t *self, const weir_plan_launch_t *launch,
                                        unsigned block, unsigned blocks)
{
    const weir_block_work_t share = weir_block_work(launch, block, blocks);
    if (launch->resumes) {
        weir_plan_resume(self, launch, share);
        return;
    }
    /* If the kernel started early, the fetch overlaps the previous kernel. */
    unsigned count = weir_plan_fetch(self, launch, share, 0);
    weir_await_previous_grid();
    if (blocks == 1)
        weir_let_next_kernel_start();
    if (block == 0 && weir_is_last_thread())
        weir_plan_tell_cpu(launch);
    for (unsigned first = 0; count;) {
        const unsigned moved = weir_plan_move(
            self, 0, count, launch->is_followed ? WEIR_SHORT_PATIENCE_NS : WEIR_PATIENCE_NS,
            launch->is_large);
        first += moved;
        if (moved < count) {
            weir_plan_leave(self, launch, weir_block_work(launch, block, blocks), first);
            return;
        }
        count = first < share.count ? weir_plan_fetch(self, launch, share, first) : 0;
    }
}

#if WEIR_CHUNKS_VARY
/* A barrier comes before the first use of what this stores. */
WEIR_SHARED_CODE void weir_execute_varying_plan(weir_plan_block_t *self,
                                                const weir_plan_varying_launch_t *launch,
                                                const weir_plan_shift_t *shifts, unsigned block,
                                                unsigned blocks)
{
    const bool has_few = launch->shift_count <= WEIR_FEW_SHIFTS;
    if (weir_is_leader()) {
        /* Parameters are slow to read through a pointer. */
        WEIR_KEEP_ROLLED
        for (unsigned i = 0; has_few && i < launch->shift_count; i++)
            self->few_shifts[i] = shifts[i];
        self->all_notes = (const weir_plan_note_t *)WEIR_POINTER_AT(launch->notes);
        self->shifts.at = has_few ? self->few_shifts : shifts;
        self->shifts.count = (unsigned)launch->shift_count;
    }
    weir_execute_plan(self, &launch->plan, block, blocks);
}
#endif

/* For a plan that a CPU moves: see plan/proxy.c. */
WEIR_SHARED_CODE void weir_execute_plan_by_proxy(weir_block_t *helper,
                                                 const weir_plan_proxy_launch_t *launch)
{
    uint64_t *request = (uint64_t *)WEIR_POINTER_AT(launch->request);
    weir_waiter_t waiter = weir_waiter(&launch->wait_ctx, helper);
    weir_waiter_begin(&waiter, WEIR_NO_DETAIL); /* the CPU knows what is awaited */
    weir_await_earlier_kernels();
    if (weir_is_leader()) {
        weir_store_release(request, launch->call, false);
        weir_fence(false);
        weir_store_half((uint32_t *)WEIR_POINTER_AT(launch->alert), 1);
    }
    while (weir_block_any(weir_is_leader() && weir_load_acquire(request)))
        if (weir_waiter_gives_up(&waiter))
            return;
}

#endif
