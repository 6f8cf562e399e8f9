/*
 * Algorithms in which each block goes straight to the rank that wants it. They reduce in the order
 * of the ranks, as the fused kernels do, so both give the same bits.
 */
#include "coll/algo/schedule.h"

enum { PEERS_A_ROUND = 32 };

static bool flows(const weir_schedule_t *schedule, int from, int to)
{
    return weir_has_side(schedule->kind, WEIR_IN, from == schedule->root) &&
           weir_has_side(schedule->kind, WEIR_OUT, to == schedule->root);
}

static weir_place_t block_for(const weir_schedule_t *schedule, int side, int other)
{
    return weir_at(side, schedule->blocks[side] > 1 ? other : 0);
}

static weir_place_t operand(int rank)
{
    return weir_at(WEIR_TMP, rank);
}

static void reduce_operands(weir_schedule_t *schedule)
{
    const int size = schedule->topo->size;
    const int rank = schedule->rank;
    const weir_place_t own = block_for(schedule, WEIR_IN, rank);
    const weir_place_t out = block_for(schedule, WEIR_OUT, rank);
    weir_place_t total = rank == 0 ? own : operand(0);
    for (int other = 1; other < size; other++) {
        weir_place_t to = other == size - 1 ? out : operand(rank);
        weir_add_reduce(schedule, to, total, other == rank ? own : operand(other));
        total = to;
    }
    if (size == 1)
        weir_add_copy(schedule, out, own);
}

/* A barrier has no step: in a node, the signature messages already go from each to all. */
void weir_build_direct(weir_schedule_t *schedule)
{
    const int size = schedule->topo->size;
    const int rank = schedule->rank;
    const bool reduces = weir_is_reduction(schedule->kind);
    schedule->blocks[WEIR_TMP] = reduces ? size : 0;
    for (int distance = 1; distance < size; distance++) {
        const int to = (rank + distance) % size;
        const int from = (rank + size - distance) % size;
        if (flows(schedule, from, rank))
            weir_add_recv(schedule, from,
                          reduces ? operand(from) : block_for(schedule, WEIR_OUT, from), 1);
        if (flows(schedule, rank, to))
            weir_add_send(schedule, to, block_for(schedule, WEIR_IN, to), 1);
        if (distance % PEERS_A_ROUND == 0)
            weir_add_wait(schedule);
    }
    if (!reduces && flows(schedule, rank, rank))
        weir_add_copy(schedule, block_for(schedule, WEIR_OUT, rank),
                      block_for(schedule, WEIR_IN, rank));
    weir_add_wait(schedule);
    if (reduces && flows(schedule, rank, rank))
        reduce_operands(schedule);
}

/* Each rank reduces one part of the vector, and sends it to the others. */
void weir_build_two_phase(weir_schedule_t *schedule)
{
    const int size = schedule->topo->size;
    const int rank = schedule->rank;
    schedule->parts = schedule->blocks[WEIR_IN] = schedule->blocks[WEIR_OUT] = size;
    schedule->tmp_part = rank;
    weir_build_direct(schedule);
    for (int distance = 1; distance < size; distance++) {
        const int from = (rank + size - distance) % size;
        weir_add_recv(schedule, from, weir_at(WEIR_OUT, from), 1);
        weir_add_send(schedule, (rank + distance) % size, weir_at(WEIR_OUT, rank), 1);
    }
}
