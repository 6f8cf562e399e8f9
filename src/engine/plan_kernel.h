/* The kernel that starts a plan, awaits it, or does both. Each block takes whole pieces. */
#ifndef WEIR_ENGINE_PLAN_KERNEL_H
#define WEIR_ENGINE_PLAN_KERNEL_H

#include "engine/launches.h"
#include "engine/vigil.h"

#include <weir/detail/pieces.h>

/* In the block's shared memory. */
typedef struct {
    weir_plan_piece_t pieces[2]; /* the send and the receive at hand */
    weir_block_t helper;
} weir_plan_block_t;

WEIR_SHARED_CODE void weir_plan_fetch(weir_plan_piece_t *piece, const weir_plan_launch_t *launch,
                                      unsigned index)
{
    const weir_plan_piece_t *pieces = (const weir_plan_piece_t *)WEIR_POINTER_AT(launch->pieces);
    WEIR_FOR_THREADS (i, sizeof *piece / sizeof(uint64_t))
        memcpy((uint64_t *)piece + i, (const uint64_t *)&pieces[index] + i, sizeof(uint64_t));
}

WEIR_SHARED_CODE void weir_execute_plan(weir_plan_block_t *self, const weir_plan_launch_t *launch,
                                        unsigned block, unsigned blocks)
{
    weir_watch_t watch = weir_watch(&launch->lookout, &self->helper, block);
    /* If the kernel started early, these reads cost nothing. */
    for (unsigned side = 0; side < 2; side++)
        if (block < launch->counts[side])
            weir_plan_fetch(&self->pieces[side], launch, launch->firsts[side] + block);
    weir_block_sync();
    weir_await_earlier_kernels();
    if (launch->gate && block == 0 && weir_is_leader())
        weir_store((uint64_t *)WEIR_POINTER_AT(launch->gate), 0);
    /* The second read overlaps the sending. */
    uint64_t rounds[2] = {0, 0};
    for (unsigned side = 0; side < 2; side++)
        if (block < launch->counts[side])
            rounds[side] = weir_load(weir_piece_count(&self->pieces[side]));
    for (unsigned side = 0; side < 2; side++) {
        weir_plan_piece_t *piece = &self->pieces[side];
        uint64_t round = side ? rounds[1] : rounds[0];
        for (unsigned i = block; i < launch->counts[side]; i += blocks) {
            if (i != block) {
                weir_block_sync();
                weir_plan_fetch(piece, launch, launch->firsts[side] + i);
                weir_block_sync();
                round = weir_load(weir_piece_count(piece));
            }
            weir_watch_begin(&watch, launch->firsts[side] + i);
            for (uint64_t tries = 0; !weir_piece_try(piece, weir_whole_block(), round, tries);
                 tries++)
                if (weir_watch_gives_up(&watch))
                    return;
        }
    }
}

#endif
