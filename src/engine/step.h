/*
 * One block of a kernel advances one job.
 *
 * Blocks keep nothing between visits: they claim each chunk in the job's twin before they move it.
 * So any block of any kernel can advance any job, and none depends on another being resident.
 * Every function here is called by the whole block and returns the same in all its threads.
 */
#ifndef WEIR_ENGINE_STEP_H
#define WEIR_ENGINE_STEP_H

#include "engine/protocol.h"

enum { WEIR_STALL_NS = 10 * 1000 };
#define WEIR_NOBODY UINT32_MAX

typedef enum { WEIR_IDLE, WEIR_MOVED, WEIR_FINISHED } weir_outcome_t;

/* In the block's shared memory. */
typedef struct {
    weir_launch_header_t header;
    weir_step_t steps[WEIR_MOST_STEPS];
    weir_step_t swept;
    uint64_t scratch[WEIR_PACKET_BYTES / 8];
    uint64_t round;
    uint32_t lane, elected;
    bool took_over; /* that lane is another block's */
    uint32_t open[WEIR_OPEN_WORDS];
} weir_block_t;

typedef struct {
    unsigned block, blocks;
    bool stalled; /* block 0, idle for a while: take on any lane, and look for an abort */
    bool stays;   /* until the job is finished, not just until its own lanes are taken */
} weir_visit_t;

WEIR_SHARED_CODE weir_ticket_t *weir_step_ticket(const weir_block_t *self, const weir_step_t *step)
{
    return &weir_segment_at(self->header.segment)->tickets[step->ticket];
}

WEIR_SHARED_CODE weir_twin_t *weir_step_twin(const weir_block_t *self, const weir_step_t *step)
{
    return &weir_arena_at(self->header.arena)->twins[step->ticket];
}

WEIR_SHARED_CODE bool weir_step_sees(const weir_step_t *step, const uint64_t *word)
{
    return weir_block_sees(word, step->generation);
}

/* Scouting ----------------------------------------------------------------------------------- */

/* Reads of one line of host memory take turns, at 2 us each. So one block reads the ticket, and the
 * others hear of it in the twin. */

WEIR_SHARED_CODE bool weir_step_fetch_order(weir_block_t *self, weir_step_t *step)
{
    return step->order.route != WEIR_ROUTE_NONE ||
           weir_fetch_descriptor(&step->order, weir_step_ticket(self, step)->order,
                                 step->generation, self->scratch);
}

WEIR_SHARED_CODE bool weir_step_look(weir_block_t *self, weir_step_t *step, bool tells)
{
    weir_twin_t *twin = weir_step_twin(self, step);
    bool found = weir_step_fetch_order(self, step) &&
                 (!(step->flags & WEIR_STEP_GATED) ||
                  weir_step_sees(step, &weir_step_ticket(self, step)->reached));
    if (tells && found) {
        if (step->flags & WEIR_STEP_GATED)
            weir_fence(true);
        weir_packets_write(twin->order, &step->order, sizeof step->order, step->generation);
    } else if (tells && weir_is_leader()) {
        weir_store(&twin->scouted, step->generation);
    }
    return found;
}

/* A kernel that starts a job may not linger, so it waits for the outcome of the first look. */
WEIR_SHARED_CODE bool weir_step_listen(weir_block_t *self, weir_step_t *step)
{
    const weir_twin_t *twin = weir_step_twin(self, step);
    const uint64_t start = weir_block_clock();
    while (!weir_fetch_descriptor(&step->order, twin->order, step->generation, self->scratch))
        if (!(step->flags & WEIR_STEP_START) || weir_step_sees(step, &twin->scouted) ||
            weir_block_any(weir_block_clock() - start > WEIR_STALL_NS))
            return false;
    if (step->flags & WEIR_STEP_GATED)
        weir_fence(true);
    return true;
}

/* Returns whether the job is reached and has its order, which a CPU may deliver at any time. */
WEIR_SHARED_CODE bool weir_step_scout(weir_block_t *self, weir_step_t *step, weir_visit_t visit)
{
    if (step->flags & (WEIR_STEP_SCOUTED | WEIR_STEP_WATCH))
        return step->flags & WEIR_STEP_SCOUTED;
    bool looks = visit.stalled || visit.block == step->first_block;
    if (looks ? !weir_step_look(self, step, visit.blocks > 1) : !weir_step_listen(self, step))
        return false;
    weir_block_sync();
    if (weir_is_leader())
        step->flags |= WEIR_STEP_SCOUTED;
    weir_block_sync();
    return true;
}

/* Claims ------------------------------------------------------------------------------------- */

/* Past every real round if a later job has the ticket. */
WEIR_SHARED_CODE uint64_t weir_next_round(const weir_block_t *self, const weir_step_t *step,
                                          unsigned lane)
{
    uint64_t claim = weir_load(&weir_step_twin(self, step)->claims[lane]);
    uint64_t first = step->generation << WEIR_ROUND_BITS;
    return claim > first ? claim - first : 0;
}

WEIR_SHARED_CODE bool weir_round_exists(const weir_order_t *order, unsigned lane, uint64_t round)
{
    if (order->route == WEIR_ROUTE_LEND)
        return round < 2; /* lend the buffer, then take it back */
    return round >> WEIR_ROUND_BITS == 0 && weir_chunk_exists(order, lane, round);
}

WEIR_SHARED_CODE bool weir_claim_round(weir_block_t *self, const weir_step_t *step, unsigned lane,
                                       uint64_t round)
{
    uint64_t claim = (step->generation << WEIR_ROUND_BITS) + round + 1;
    return weir_fetch_max(&weir_step_twin(self, step)->claims[lane], claim) < claim;
}

/* MOVED, with the lane and the round in `self`, if the block has won a chunk. FINISHED if the lanes
 * that it may take have none left. */
WEIR_SHARED_CODE weir_outcome_t weir_step_claim(weir_block_t *self, const weir_step_t *step,
                                                weir_visit_t visit)
{
    const unsigned lanes = step->order.lanes;
    const unsigned own = (visit.block + visit.blocks - step->first_block) % visit.blocks;
    const unsigned stride = visit.stalled ? 1 : visit.blocks;
    const unsigned count = visit.stalled ? lanes : (lanes + stride - 1 - own) / stride;
    bool has_more = false;
    uint32_t choice = WEIR_NOBODY;
    unsigned lane = 0;
    uint64_t round = 0;
    WEIR_FOR_THREADS (i, count) {
        lane = (own + i * stride) % lanes;
        round = weir_next_round(self, step, lane);
        uint64_t flag = weir_lane_poll(&step->end, &step->order, lane);
        if (!weir_round_exists(&step->order, lane, round))
            continue;
        has_more = true;
        if (weir_round_is_allowed(&step->end, &step->order, round, flag)) {
            choice = i; /* the lowest wins, so its own lane comes first */
            weir_block_lower(&self->elected, choice);
            break;
        }
    }
    if (!weir_block_any(has_more))
        return WEIR_FINISHED;
    const uint32_t elected = self->elected;
    bool won = false;
    if (choice != WEIR_NOBODY && choice == elected) {
        won = weir_claim_round(self, step, lane, round);
        self->lane = lane;
        self->round = round;
        self->took_over = choice * stride % visit.blocks != 0;
    }
    won = weir_block_any(won);
    if (weir_is_leader())
        self->elected = WEIR_NOBODY;
    weir_block_sync();
    return won ? WEIR_MOVED : WEIR_IDLE;
}

/* Moving ------------------------------------------------------------------------------------- */

/* The leader's. `done` lets the CPU reuse the ticket and the ring, and may hand it the data. */
WEIR_SHARED_CODE void weir_step_finish(weir_block_t *self, const weir_step_t *step)
{
    const uint16_t in_one_call = WEIR_STEP_START | WEIR_STEP_AWAIT;
    weir_store(&weir_step_twin(self, step)->finished, step->generation);
    weir_fence(step->order.same_gpu && (step->flags & in_one_call) == in_one_call &&
               self->header.blocks_stream);
    weir_store(&weir_step_ticket(self, step)->done, step->generation);
}

/* The leader's. Returns whether the chunk was the job's last. */
WEIR_SHARED_CODE bool weir_step_account(weir_block_t *self, const weir_step_t *step)
{
    const uint64_t chunk_size = weir_chunk_size(&step->order);
    if (step->order.bytes <= chunk_size)
        return true;
    uint64_t *moved = &weir_step_twin(self, step)->chunks_moved;
    weir_fetch_max(moved, step->generation << 32);
    if (((uint32_t)weir_fetch_add(moved, 1) + 1) * chunk_size < step->order.bytes)
        return false;
    /* The other blocks' chunks come before what follows. A CPU hears after a wider fence. */
    weir_fence(step->order.same_gpu || !step->order.flags_on_device);
    return true;
}

WEIR_SHARED_CODE bool weir_step_move_chunk(weir_block_t *self, const weir_step_t *step)
{
    const weir_order_t *order = &step->order;
    weir_chunk_move(&step->end, order, self->lane, self->round);
    weir_block_sync();
    if (!weir_is_leader())
        return false;
    weir_fence(order->same_gpu);
    if (order->route == WEIR_ROUTE_RING)
        weir_ring_pass(&step->end, order, self->lane, self->round);
    if (!weir_step_account(self, step))
        return false;
    if (order->route == WEIR_ROUTE_COPY)
        weir_return_loan(&step->end, order);
    weir_step_finish(self, step);
    return true;
}

WEIR_SHARED_CODE bool weir_step_lend(weir_block_t *self, const weir_step_t *step)
{
    if (!weir_is_leader())
        return false;
    if (self->round == 0)
        weir_lend(&step->end, &step->order);
    else
        weir_step_finish(self, step);
    return self->round != 0;
}

WEIR_SHARED_CODE weir_outcome_t weir_step_packets(weir_block_t *self, const weir_step_t *step,
                                                  weir_visit_t visit)
{
    const weir_order_t *order = &step->order;
    if (!visit.stalled && visit.block != step->first_block)
        return visit.stays ? WEIR_IDLE : WEIR_FINISHED;
    if (!step->end.sends && !weir_packets_read(self->scratch, weir_home_packets(&step->end, order),
                                               order->bytes, order->stamp))
        return WEIR_IDLE;
    if (!weir_block_any(weir_is_leader() && weir_claim_round(self, step, 0, 0)))
        return WEIR_IDLE;
    weir_packets_move(&step->end, order, self->scratch);
    weir_block_sync();
    if (weir_is_leader())
        weir_step_finish(self, step);
    return WEIR_FINISHED;
}

WEIR_SHARED_CODE weir_outcome_t weir_step_chunks(weir_block_t *self, const weir_step_t *step,
                                                 weir_visit_t visit)
{
    weir_outcome_t claimed = weir_step_claim(self, step, visit);
    if (claimed != WEIR_MOVED)
        return visit.stays ? WEIR_IDLE : claimed;
    bool finished = step->order.route == WEIR_ROUTE_LEND ? weir_step_lend(self, step)
                                                         : weir_step_move_chunk(self, step);
    return weir_block_any(finished) ? WEIR_FINISHED : WEIR_MOVED;
}

/* Block 0 alone sees that a CPU has finished or aborted the job, and tells the others. */
WEIR_SHARED_CODE bool weir_step_is_done(weir_block_t *self, const weir_step_t *step)
{
    if (!weir_step_sees(step, &weir_step_ticket(self, step)->done))
        return false;
    if (weir_is_leader())
        weir_fetch_max(&weir_step_twin(self, step)->finished, step->generation);
    return true;
}

WEIR_SHARED_CODE weir_outcome_t weir_step_attend(weir_block_t *self, weir_step_t *step,
                                                 weir_visit_t visit)
{
    bool watches = visit.stalled || (visit.block == 0 && (step->flags & WEIR_STEP_WATCH));
    if (watches && weir_step_is_done(self, step))
        return WEIR_FINISHED;
    weir_outcome_t outcome = !weir_step_scout(self, step, visit) ? WEIR_IDLE
                             : step->order.route == WEIR_ROUTE_PACKETS
                                 ? weir_step_packets(self, step, visit)
                                 : weir_step_chunks(self, step, visit);
    if (outcome == WEIR_IDLE && weir_step_sees(step, &weir_step_twin(self, step)->finished))
        return WEIR_FINISHED;
    return outcome;
}

#endif
