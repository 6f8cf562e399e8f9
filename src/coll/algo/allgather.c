/* Allgather among groups. A block crosses to each other group once. */
#include "coll/algo/build.h"

static weir_place_t block_of(const weir_schedule_t *schedule, int rank)
{
    return rank == schedule->rank ? weir_at(WEIR_IN, 0) : weir_at(WEIR_OUT, rank);
}

/* A group's blocks take the rails in turn. */
static int carrier_of(const weir_schedule_t *schedule, int group, int block)
{
    return weir_carrier(schedule, group,
                        weir_index_in_group(schedule->topo, block) % schedule->rails);
}

/* First a group's ranks swap their blocks. Then in each round a carrier passes on, and hands to its
 * group, what it got in the round before. */
void weir_build_ring_allgather(weir_schedule_t *schedule)
{
    const int own = weir_own_group(schedule);
    const int groups = schedule->topo->groups;
    const int rank = schedule->rank;
    const int largest = schedule->topo->largest_group;
    const int most_rails = (schedule->rails - 1) / schedule->topo->smallest_group + 1;
    schedule->slots = largest + most_rails * ((largest - 1) / schedule->rails + 1) + 1;
    WEIR_FOR_RANKS_OF (schedule, own, member)
        weir_add_group_share(schedule, member, weir_at(WEIR_IN, 0), member);
    weir_add_copy(schedule, weir_at(WEIR_OUT, rank), weir_at(WEIR_IN, 0));
    for (int round = 0; round < groups; round++) {
        weir_add_wait(schedule);
        WEIR_FOR_RANKS_OF (schedule, own - round - 1, block)
            if (round < groups - 1 && carrier_of(schedule, own, block) == rank)
                weir_add_recv(schedule, carrier_of(schedule, own - 1, block),
                              weir_at(WEIR_OUT, block), 1);
        WEIR_FOR_RANKS_OF (schedule, own - round, block) {
            const int carrier = carrier_of(schedule, own, block);
            if (round < groups - 1 && carrier == rank)
                weir_add_send(schedule, carrier_of(schedule, own + 1, block),
                              block_of(schedule, block), 1);
            if (round > 0)
                weir_add_group_share(schedule, carrier, weir_at(WEIR_OUT, block), block);
        }
    }
}

/* The number of groups is a power of two. Each swaps all its blocks with one other group. */
static void double_recursively(weir_schedule_t *schedule, int own, int distance)
{
    const int *starts = schedule->topo->starts;
    const int held = own & -distance;
    const int other = held ^ distance;
    const int peer = weir_leader(schedule, own ^ distance);
    weir_add_recv(schedule, peer, weir_at(WEIR_TMP, starts[other]),
                  weir_ranks_in(schedule, other, distance));
    weir_add_send(schedule, peer, weir_at(WEIR_TMP, starts[held]),
                  weir_ranks_in(schedule, held, distance));
}

/* Each group stores blocks starting with its own, and appends those of a later group. */
static void double_as_bruck(weir_schedule_t *schedule, int own, int distance)
{
    const int missing = schedule->topo->groups - distance;
    const int count = missing < distance ? missing : distance;
    weir_add_recv(schedule, weir_leader(schedule, own + distance),
                  weir_at(WEIR_TMP, weir_ranks_in(schedule, own, distance)),
                  weir_ranks_in(schedule, own + distance, count));
    weir_add_send(schedule, weir_leader(schedule, own - distance), weir_at(WEIR_TMP, 0),
                  weir_ranks_in(schedule, own, count));
}

/* The blocks are gathered side by side, so that each round is one message. Those of an allgatherv
 * travel padded to the largest, as all blocks of WEIR_TMP are that long. */
void weir_build_doubling_allgather(weir_schedule_t *schedule)
{
    const weir_topo_t *topo = schedule->topo;
    const int own = weir_own_group(schedule);
    const int leader = weir_leader(schedule, own);
    const bool leads = schedule->rank == leader;
    const bool is_bruck = schedule->algorithm == WEIR_BRUCK;
    const int shift = is_bruck ? topo->starts[own] : 0;
    schedule->blocks[WEIR_TMP] = topo->size;
    const weir_place_t given = weir_at(WEIR_TMP, topo->index_of[schedule->rank] - shift);
    weir_add_copy(schedule, given, weir_at(WEIR_IN, 0));
    if (!leads)
        weir_add_send(schedule, leader, given, 1);
    WEIR_FOR_RANKS_OF (schedule, own, member)
        if (leads && member != leader)
            weir_add_recv(schedule, member, weir_at(WEIR_TMP, topo->index_of[member] - shift), 1);
    weir_add_wait(schedule);
    for (int distance = 1; leads && distance < topo->groups; distance *= 2) {
        (is_bruck ? double_as_bruck : double_recursively)(schedule, own, distance);
        weir_add_wait(schedule);
    }
    weir_add_fanout(schedule, weir_at(WEIR_TMP, 0), topo->size);
    if (!leads)
        weir_add_wait(schedule);
    for (int at = 0; at < topo->size; at++)
        weir_add_copy(schedule, weir_at(WEIR_OUT, topo->order[at]),
                      weir_at(WEIR_TMP, (at + topo->size - shift) % topo->size));
}
