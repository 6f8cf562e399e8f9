/* The kernel that starts a plan, awaits it, or does both. Each block takes whole pieces. */
#ifndef WEIR_ENGINE_PLAN_KERNEL_H
#define WEIR_ENGINE_PLAN_KERNEL_H

#include "engine/launches.h"
#include "engine/vigil.h"

#include <weir/detail/pieces.h>

enum { WEIR_PIECES_AT_HAND = 16 };

/* The pieces that a block takes in turn: first its sends, and then its receives. */
typedef struct {
    unsigned firsts[2], stride, sends, turns;
} weir_rota_t;

/* In the block's shared memory. */
typedef struct {
    weir_plan_piece_t pieces[WEIR_PIECES_AT_HAND];
    weir_block_t helper;
} weir_plan_block_t;

WEIR_SHARED_CODE weir_rota_t weir_rota(const weir_plan_launch_t *launch, unsigned block,
                                       unsigned blocks)
{
    const unsigned sends = (launch->counts[0] + blocks - 1 - block) / blocks;
    const weir_rota_t rota = {{launch->firsts[0] + block, launch->firsts[1] + block},
                              blocks,
                              sends,
                              sends + (launch->counts[1] + blocks - 1 - block) / blocks};
    return rota;
}

WEIR_SHARED_CODE unsigned weir_rota_piece(weir_rota_t rota, unsigned turn)
{
    return turn < rota.sends ? rota.firsts[0] + turn * rota.stride
                             : rota.firsts[1] + (turn - rota.sends) * rota.stride;
}

/* Returns how many pieces are now at hand. */
WEIR_SHARED_CODE unsigned weir_plan_fetch(weir_plan_block_t *self, const weir_plan_launch_t *launch,
                                          weir_rota_t rota, unsigned first_turn)
{
    typedef uint64_t __attribute__((may_alias)) word_t;
    enum { WORDS = sizeof(weir_plan_piece_t) / sizeof(word_t) };
    const weir_plan_piece_t *pieces = (const weir_plan_piece_t *)WEIR_POINTER_AT(launch->pieces);
    const unsigned left = rota.turns - first_turn;
    const unsigned count = left < WEIR_PIECES_AT_HAND ? left : (unsigned)WEIR_PIECES_AT_HAND;
    weir_block_sync();
    WEIR_FOR_THREADS (i, count * WORDS)
        ((word_t *)self->pieces)[i] =
            ((const word_t *)&pieces[weir_rota_piece(rota, first_turn + i / WORDS)])[i % WORDS];
    weir_block_sync();
    return count;
}

/* Moves the pieces from `place` on. Returns the first that had not moved after `patience` tries, or
 * `count`. It is not inlined, as the watch would push its state out of the registers. */
WEIR_RARE_CODE unsigned weir_plan_move(const weir_plan_piece_t *pieces, unsigned place,
                                       unsigned count, unsigned patience)
{
    const weir_crew_t crew = weir_whole_block();
    /* Each round is read a piece ahead, so that no move waits for it. */
    uint64_t round = weir_piece_round(&pieces[place], crew);
    uint64_t next = place + 1 < count ? weir_piece_round(&pieces[place + 1], crew) : 0;
    for (; place < count; place++) {
        for (unsigned tries = 0; !weir_piece_try(&pieces[place], crew, round, tries);)
            if (++tries == patience)
                return place;
        round = next;
        if (place + 2 < count)
            next = weir_piece_round(&pieces[place + 2], crew);
    }
    return count;
}

WEIR_SHARED_CODE void weir_execute_plan(weir_plan_block_t *self, const weir_plan_launch_t *launch,
                                        unsigned block, unsigned blocks)
{
    weir_watch_t watch = weir_watch(&launch->lookout, &self->helper, block);
    const weir_rota_t rota = weir_rota(launch, block, blocks);
    /* If the kernel started early, this costs nothing. */
    unsigned count = weir_plan_fetch(self, launch, rota, 0);
    weir_await_earlier_kernels();
    if (launch->gate && block == 0 && weir_is_leader())
        weir_store((uint64_t *)WEIR_POINTER_AT(launch->gate), 0);
    for (unsigned first = 0, place = 0; count;) {
        place = weir_plan_move(self->pieces, place, count, watch.period);
        if (place < count) {
            if (watch.detail != weir_rota_piece(rota, first + place))
                weir_watch_begin(&watch, weir_rota_piece(rota, first + place));
            if (weir_watch_sees_abort(&watch))
                return;
            continue;
        }
        first += count;
        place = 0;
        count = first < rota.turns ? weir_plan_fetch(self, launch, rota, first) : 0;
    }
}

#endif
