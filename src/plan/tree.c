#include "plan/tree.h"

#include <stdlib.h>

enum { GROUP = WEIR_STEP_PEERS + 1 };

static int compare_ranks(const void *first, const void *second)
{
    const weir_tree_rank_t *a = first;
    const weir_tree_rank_t *b = second;
    return a->node != b->node ? a->node - b->node : a->rank - b->rank;
}

/* A hop between nodes costs most, so each node first comes down to one rank. */
static bool groups_by_node(const weir_tree_rank_t *ranks, size_t count)
{
    bool share_a_node = false;
    for (size_t i = 1; i < count; i++)
        share_a_node |= ranks[i].node == ranks[i - 1].node;
    return share_a_node && ranks[0].node != ranks[count - 1].node;
}

static weir_tree_step_t exchange_in(const weir_tree_rank_t *group, size_t count, size_t own_place)
{
    weir_tree_step_t step = {.sends = true, .receives = true, .own_place = (unsigned)own_place};
    for (size_t i = 0; i < count; i++)
        if (i != own_place)
            step.peers[step.count++] = group[i].rank;
    return step;
}

static weir_tree_step_t hand_to(int leader)
{
    return (weir_tree_step_t){{leader}, 1, true, true, UINT32_MAX};
}

/* Leaves the groups' leaders in `ranks`, and returns the exchange within `rank`'s group. */
static weir_tree_step_t climb(weir_tree_rank_t *ranks, size_t *count, int rank)
{
    const bool by_node = groups_by_node(ranks, *count);
    weir_tree_step_t own = {0};
    size_t leaders = 0;
    for (size_t first = 0, end = 0; first < *count; first = end) {
        while (end < *count && end - first < GROUP &&
               (!by_node || ranks[end].node == ranks[first].node))
            end++;
        for (size_t i = first; i < end; i++)
            if (ranks[i].rank == rank)
                own = exchange_in(ranks + first, end - first, i - first);
        ranks[leaders++] = ranks[first];
    }
    *count = leaders;
    return own;
}

unsigned weir_tree_steps(weir_tree_rank_t *ranks, size_t count, int rank, weir_tree_step_t *steps)
{
    unsigned levels = 0;
    weir_tree_step_t turn = hand_to(rank); /* a rank that is alone */
    qsort(ranks, count, sizeof *ranks, compare_ranks);
    while (count > 1) {
        const weir_tree_step_t step = climb(ranks, &count, rank);
        if (count == 1 || step.own_place) {
            turn = count == 1 ? step : hand_to(step.peers[0]);
            break;
        }
        if (step.count)
            steps[levels++] = step;
    }
    steps[levels] = turn;
    for (unsigned level = 0; level < levels; level++) {
        steps[2 * levels - level] = steps[level];
        steps[2 * levels - level].receives = steps[level].sends = false;
    }
    return 2 * levels + 1;
}
