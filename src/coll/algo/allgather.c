/* Allgather among groups. A block crosses to each other group once. */
#include "coll/algo/schedule.h"

static void forward_group(weir_schedule_t *schedule, int group, bool goes_on)
{
    const int own = weir_own_group(schedule);
    const bool leads = schedule->rank == weir_leader(schedule, own);
    WEIR_FOR_RANKS_OF (schedule, group, block) {
        if (leads && goes_on)
            weir_add_send(schedule, weir_leader(schedule, own + 1), weir_at(WEIR_OUT, block), 1);
        if (!leads && block != schedule->rank)
            weir_add_recv(schedule, weir_leader(schedule, own), weir_at(WEIR_OUT, block), 1);
        for (int at = schedule->topo->starts[own]; leads && at < schedule->topo->starts[own + 1];
             at++) {
            const int member = schedule->topo->order[at];
            if (member != schedule->rank && member != block)
                weir_add_send(schedule, member, weir_at(WEIR_OUT, block), 1);
        }
    }
}

/* In each round a leader passes on, and hands to its group, what it got in the round before. */
void weir_build_ring_allgather(weir_schedule_t *schedule)
{
    const int own = weir_own_group(schedule);
    const int leader = weir_leader(schedule, own);
    const bool leads = schedule->rank == leader;
    if (!leads)
        weir_add_send(schedule, leader, weir_at(WEIR_IN, 0), 1);
    WEIR_FOR_RANKS_OF (schedule, own, member)
        if (leads && member != leader)
            weir_add_recv(schedule, member, weir_at(WEIR_OUT, member), 1);
    weir_add_copy(schedule, weir_at(WEIR_OUT, schedule->rank), weir_at(WEIR_IN, 0));
    for (int round = 0; round < schedule->topo->groups; round++) {
        const bool goes_on = round < schedule->topo->groups - 1;
        weir_add_wait(schedule);
        WEIR_FOR_RANKS_OF (schedule, own - round - 1, block)
            if (leads && goes_on)
                weir_add_recv(schedule, weir_leader(schedule, own - 1), weir_at(WEIR_OUT, block),
                              1);
        forward_group(schedule, own - round, goes_on);
    }
}

/* The ranks in `count` groups, from `first` on and wrapping around. */
static int ranks_in(const weir_schedule_t *schedule, int first, int count)
{
    const weir_topo_t *topo = schedule->topo;
    const int begin = weir_group(schedule, first);
    const int end = begin + count;
    return topo->starts[end % topo->groups] + end / topo->groups * topo->size - topo->starts[begin];
}

/* The number of groups is a power of two. Each swaps all its blocks with one other group. */
static void double_recursively(weir_schedule_t *schedule, int own, int distance)
{
    const int *starts = schedule->topo->starts;
    const int held = own & -distance;
    const int other = held ^ distance;
    const int peer = weir_leader(schedule, own ^ distance);
    weir_add_recv(schedule, peer, weir_at(WEIR_TMP, starts[other]),
                  ranks_in(schedule, other, distance));
    weir_add_send(schedule, peer, weir_at(WEIR_TMP, starts[held]),
                  ranks_in(schedule, held, distance));
}

/* Each group stores blocks starting with its own, and appends those of a later group. */
static void double_as_bruck(weir_schedule_t *schedule, int own, int distance)
{
    const int missing = schedule->topo->groups - distance;
    const int count = missing < distance ? missing : distance;
    weir_add_recv(schedule, weir_leader(schedule, own + distance),
                  weir_at(WEIR_TMP, ranks_in(schedule, own, distance)),
                  ranks_in(schedule, own + distance, count));
    weir_add_send(schedule, weir_leader(schedule, own - distance), weir_at(WEIR_TMP, 0),
                  ranks_in(schedule, own, count));
}

/* The blocks are gathered side by side, so that each round is one message. */
void weir_build_doubling_allgather(weir_schedule_t *schedule)
{
    const weir_topo_t *topo = schedule->topo;
    const int own = weir_own_group(schedule);
    const int leader = weir_leader(schedule, own);
    const bool leads = schedule->rank == leader;
    const bool is_bruck = schedule->algorithm == WEIR_BRUCK;
    const int shift = is_bruck ? topo->starts[own] : 0;
    schedule->blocks[WEIR_TMP] = topo->size;
    if (!leads)
        weir_add_send(schedule, leader, weir_at(WEIR_IN, 0), 1);
    for (int at = topo->starts[own]; leads && at < topo->starts[own + 1]; at++) {
        if (topo->order[at] == leader)
            weir_add_copy(schedule, weir_at(WEIR_TMP, at - shift), weir_at(WEIR_IN, 0));
        else
            weir_add_recv(schedule, topo->order[at], weir_at(WEIR_TMP, at - shift), 1);
    }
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
