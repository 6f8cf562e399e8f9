/*
 * The kernel for a blocking call whose message is one chunk or tiled, while no other job is open.
 *
 * No other block knows of the job, so it needs no claims, and the code is short enough to start
 * fast. This is the path of a ping-pong. Peers may open jobs on a window at any time, so with one
 * the kernel has a helper, and after a long wait advances those too.
 */
#ifndef WEIR_ENGINE_SOLO_H
#define WEIR_ENGINE_SOLO_H

#include "engine/tiles.h"
#include "engine/vigil.h"

enum { WEIR_POLLS_A_LOOK = 64, WEIR_ORDER_POLLS_A_LOOK = 4 };

/* In the block's shared memory. */
typedef struct {
    weir_order_t order;
    uint64_t scratch[WEIR_PACKET_BYTES / 8];
} weir_solo_t;

typedef struct {
    const weir_step_t *step;
    weir_ticket_t *ticket;
    unsigned polls;
    const weir_lookout_t *lookout;
    weir_block_t *helper; /* or NULL */
} weir_vigil_t;

/* Whether a CPU has finished or aborted the job. Host memory is slow, so it seldom looks. */
WEIR_SHARED_CODE bool weir_solo_gives_up(weir_vigil_t *vigil, unsigned polls_a_look)
{
    if (++vigil->polls % polls_a_look)
        return false;
    weir_block_rest();
    if (vigil->helper && vigil->polls % WEIR_OTHER_BLOCKS_POLLS == 0)
        weir_advance_open_jobs(*vigil->lookout, vigil->helper);
    return weir_block_sees(&vigil->ticket->done, vigil->step->generation);
}

WEIR_SHARED_CODE bool weir_solo_fetch_order(weir_solo_t *self, const weir_vigil_t *vigil)
{
    return weir_fetch_descriptor(&self->order, vigil->ticket->order, vigil->step->generation,
                                 self->scratch);
}

/* These two return false if they gave up. */
WEIR_SHARED_CODE bool weir_solo_packets(weir_solo_t *self, weir_vigil_t *vigil)
{
    const weir_end_t *end = &vigil->step->end;
    const weir_order_t *order = &self->order;
    while (!end->sends && !weir_packets_read(self->scratch, weir_home_packets(end, order),
                                             order->bytes, order->stamp))
        if (weir_solo_gives_up(vigil, WEIR_POLLS_A_LOOK))
            return false;
    weir_packets_move(end, order, self->scratch);
    weir_block_sync();
    return true;
}

WEIR_SHARED_CODE bool weir_solo_chunk(weir_solo_t *self, weir_vigil_t *vigil)
{
    const weir_end_t *end = &vigil->step->end;
    const weir_order_t *order = &self->order;
    const bool lends = order->route == WEIR_ROUTE_LEND;
    if (lends && weir_is_leader())
        weir_lend(end, order);
    while (!weir_block_any(weir_is_leader() &&
                           weir_round_is_allowed(end, order, lends, weir_lane_poll(end, order, 0))))
        if (weir_solo_gives_up(vigil, WEIR_POLLS_A_LOOK))
            return false;
    if (lends || (vigil->step->flags & WEIR_STEP_TILED))
        return true;
    weir_chunk_move(end, order, 0, 0);
    weir_block_sync();
    if (!weir_is_leader())
        return true;
    weir_fence(order->same_gpu);
    if (order->route == WEIR_ROUTE_RING) {
        weir_ring_pass(end, order, 0, 0);
        weir_fence(order->same_gpu); /* before the CPU may grant the ring anew */
    } else {
        weir_return_loan(end, order);
    }
    return true;
}

/* The end of the kernel orders the received data ahead of the rest of the stream. */
WEIR_SHARED_CODE void weir_execute_solo(weir_solo_t *self, const weir_solo_launch_t *launch,
                                        weir_block_t *helper)
{
    const weir_step_t *step = &launch->step;
    weir_vigil_t vigil = {step, &weir_segment_at(launch->lookout.segment)->tickets[step->ticket], 0,
                          &launch->lookout, helper};
    if (weir_is_leader())
        self->order = step->order;
    weir_block_sync();
    /* If the kernel started early, this read of host memory costs nothing. */
    bool has_order = step->order.route != WEIR_ROUTE_NONE || weir_solo_fetch_order(self, &vigil);
    weir_await_turn();
    if (!(step->flags & WEIR_STEP_TILED)) /* the tiles would fill the GPU during the wait */
        weir_let_next_kernel_start();
    if (weir_is_leader())
        weir_store(&vigil.ticket->reached, step->generation);
    for (; !has_order; has_order = weir_solo_fetch_order(self, &vigil))
        if (weir_solo_gives_up(&vigil, WEIR_ORDER_POLLS_A_LOOK))
            return;
    bool is_finished = self->order.route == WEIR_ROUTE_PACKETS ? weir_solo_packets(self, &vigil)
                                                               : weir_solo_chunk(self, &vigil);
    if (is_finished && weir_is_leader())
        weir_store(step->flags & WEIR_STEP_TILED ? weir_tiles_permit(launch) : &vigil.ticket->done,
                   step->generation);
}

#endif
