#include "rounds.h"

#include "text.h"

#include <sys/param.h>

/* A round-robin tournament by the circle method. An odd number of players gets a dummy. */
static int count_turns(int players)
{
    return players < 2 ? 0 : roundup(players, 2) - 1;
}

static int opponent(int player, int players, int turn)
{
    int last = count_turns(players);
    if (last == 0 || turn >= last)
        return NO_PARTNER;
    int other = player == last ? turn : (2 * turn + last - player) % last;
    if (other == player)
        other = last;
    return other < players ? other : NO_PARTNER;
}

static int size_of(const rounds_t *rounds, int node)
{
    return rounds->starts[node + 1] - rounds->starts[node];
}

static void add_node(rounds_t *rounds, const int *leaders, int ranks, int leader, int own_rank)
{
    int start = rounds->starts[rounds->nodes];
    int size = 0;
    for (int rank = leader; rank < ranks; rank++) {
        if (leaders[rank] != leader)
            continue;
        if (rank == own_rank) {
            rounds->node = rounds->nodes;
            rounds->index = size;
        }
        rounds->members[start + size++] = rank;
    }
    rounds->starts[++rounds->nodes] = start + size;
}

rounds_t rounds_make(const int *leaders, int ranks, int rank)
{
    rounds_t rounds = {.starts = allocate_zeros(ranks + 1, sizeof(int)),
                       .members = allocate_zeros(ranks, sizeof(int))};
    int largest = 0;
    for (int leader = 0; leader < ranks; leader++)
        if (leaders[leader] == leader) {
            add_node(&rounds, leaders, ranks, leader, rank);
            largest = MAX(largest, size_of(&rounds, rounds.nodes - 1));
        }
    rounds.in_a_node = count_turns(largest);
    rounds.between_nodes = count_turns(rounds.nodes) * largest;
    return rounds;
}

/* Each time that two nodes meet, the ranks of one are shifted by one more against the other's. */
static int partner_between_nodes(const rounds_t *rounds, int round)
{
    int turns = count_turns(rounds->nodes);
    int node = turns ? opponent(rounds->node, rounds->nodes, round % turns) : NO_PARTNER;
    if (node == NO_PARTNER)
        return NO_PARTNER;
    int shift = round / turns;
    int places = MAX(size_of(rounds, node), size_of(rounds, rounds->node));
    if (shift >= places)
        return NO_PARTNER;
    int index = (rounds->index + (rounds->node < node ? shift : places - shift)) % places;
    return index < size_of(rounds, node) ? rounds->members[rounds->starts[node] + index]
                                         : NO_PARTNER;
}

int rounds_partner(const rounds_t *rounds, int round)
{
    if (round >= rounds->in_a_node)
        return partner_between_nodes(rounds, round - rounds->in_a_node);
    int index = opponent(rounds->index, size_of(rounds, rounds->node), round);
    return index == NO_PARTNER ? NO_PARTNER : rounds->members[rounds->starts[rounds->node] + index];
}

int rounds_nodes_unmet(const rounds_t *rounds, int done)
{
    return MAX(count_turns(rounds->nodes) - done, 0);
}
