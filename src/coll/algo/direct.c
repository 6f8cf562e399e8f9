/*
 * Algorithms in which each block goes straight to the rank that wants it. They reduce in the order
 * of the ranks, as the fused kernels do, so both give the same bits.
 */
#include "coll/algo/build.h"

/* The pairwise algorithm has fewer at once, so that its slices are larger. */
enum { PEERS_A_ROUND = 32, PAIRS_A_ROUND = 4 };

static bool flows(const weir_schedule_t *schedule, int from, int to)
{
    return weir_call_has_side(schedule->call, WEIR_IN, from, schedule->root) &&
           weir_call_has_side(schedule->call, WEIR_OUT, to, schedule->root);
}

static weir_place_t block_for(const weir_schedule_t *schedule, int side, int other)
{
    return weir_at(side, schedule->blocks[side] > 1 ? other : 0);
}

/* It is as long as this rank's part. */
static weir_place_t operand(const weir_schedule_t *schedule, int rank)
{
    return (weir_place_t){WEIR_TMP, rank, schedule->rank, 0};
}

static void reduce_operands(weir_schedule_t *schedule)
{
    const int size = schedule->topo->size;
    const int rank = schedule->rank;
    const weir_place_t own = block_for(schedule, WEIR_IN, rank);
    const weir_place_t out = block_for(schedule, WEIR_OUT, rank);
    weir_place_t total = rank == 0 ? own : operand(schedule, 0);
    for (int other = 1; other < size; other++) {
        weir_place_t to = other == size - 1 ? out : operand(schedule, rank);
        weir_add_reduce(schedule, to, total, other == rank ? own : operand(schedule, other));
        total = to;
    }
    if (size == 1)
        weir_add_copy(schedule, out, own);
}

/* Two ranks swap their blocks in the same round, so that an alltoall can be in place. A barrier has
 * no step: in a node, the signature messages already go from each to all. */
void weir_build_direct(weir_schedule_t *schedule)
{
    const int size = schedule->topo->size;
    const int rank = schedule->rank;
    const bool reduces = weir_is_reduction(schedule->kind);
    const int at_once = schedule->algorithm == WEIR_PAIRWISE ? PAIRS_A_ROUND : PEERS_A_ROUND;
    schedule->blocks[WEIR_TMP] = reduces ? size : 0;
    if (!reduces && size > at_once)
        schedule->slots = 2 * at_once + 1;
    const bool meets_all = flows(schedule, rank, rank) || rank == schedule->root;
    const int first = meets_all ? 0 : (rank + schedule->root) % size;
    for (int turn = first; turn < (meets_all ? size : first + 1); turn++) {
        const int peer = (turn + size - rank) % size;
        const weir_place_t in = block_for(schedule, WEIR_IN, peer);
        const weir_place_t out = block_for(schedule, WEIR_OUT, peer);
        if (peer != rank && flows(schedule, peer, rank))
            weir_add_recv(schedule, peer, reduces ? operand(schedule, peer) : out, 1);
        if (peer != rank && flows(schedule, rank, peer))
            weir_add_send(schedule, peer, in, 1);
        if (peer == rank && !reduces && flows(schedule, rank, rank))
            weir_add_copy(schedule, out, in);
        if (turn % at_once == at_once - 1)
            weir_add_wait(schedule);
    }
    weir_add_wait(schedule);
    if (reduces && flows(schedule, rank, rank))
        reduce_operands(schedule);
}

/* Each rank reduces one part of the vector, and sends it to the others. */
void weir_build_two_phase(weir_schedule_t *schedule)
{
    const int size = schedule->topo->size;
    const int rank = schedule->rank;
    weir_cut_into_parts(schedule, size);
    weir_build_direct(schedule);
    for (int distance = 1; distance < size; distance++) {
        const int from = (rank + size - distance) % size;
        weir_add_recv(schedule, from, weir_at(WEIR_OUT, from), 1);
        weir_add_send(schedule, (rank + distance) % size, weir_at(WEIR_OUT, rank), 1);
    }
}
