/*
 * Reductions among groups. Each leader first reduces its own group, so a node sends one vector.
 *
 * A group is reduced in the order of its ranks, by the CPU or by GPUs. Which of those it is depends
 * on memory and timing, and the rounding must not.
 */
#include "coll/algo/schedule.h"

/* A leader's running total of each block: at first its input, and then in WEIR_TMP. Incoming blocks
 * land in WEIR_TMP after the totals. */
typedef struct {
    weir_schedule_t *schedule;
    int group, blocks;
    bool leads, has_begun;
} totals_t;

static weir_place_t total_of(const totals_t *totals, int block)
{
    return weir_at(totals->has_begun ? WEIR_TMP : WEIR_IN, block);
}

static weir_place_t inbox_of(const totals_t *totals, int block)
{
    return weir_at(WEIR_TMP, totals->blocks + block);
}

/* Two ranks that swap totals get the same bits by putting the lower group's first. */
static void absorb(totals_t *totals, int peer, bool is_peer_first)
{
    for (int block = 0; block < totals->blocks; block++)
        weir_add_recv(totals->schedule, peer, inbox_of(totals, block), 1);
    weir_add_wait(totals->schedule);
    for (int block = 0; block < totals->blocks; block++)
        weir_add_reduce(totals->schedule, weir_at(WEIR_TMP, block),
                        is_peer_first ? inbox_of(totals, block) : total_of(totals, block),
                        is_peer_first ? total_of(totals, block) : inbox_of(totals, block));
    totals->has_begun = true;
}

/* An empty message between an island's leader and each of its other ranks. */
static void signal_island(weir_schedule_t *schedule, bool from_leader)
{
    const int leader = weir_island_leader(schedule, schedule->rank);
    const bool leads = schedule->rank == leader;
    WEIR_FOR_RANKS_OF (schedule, weir_own_group(schedule), member) {
        if (member == schedule->rank || weir_island_leader(schedule, member) != leader ||
            (!leads && member != leader))
            continue;
        (leads == from_leader ? weir_add_send : weir_add_recv)(schedule, member,
                                                               weir_at(WEIR_TMP, 0), 0);
    }
    weir_add_wait(schedule);
}

static void send_totals(const totals_t *totals, int peer)
{
    for (int block = 0; block < totals->blocks; block++)
        weir_add_send(totals->schedule, peer, total_of(totals, block), 1);
    weir_add_wait(totals->schedule);
}

static void receive_totals(totals_t *totals, int peer)
{
    totals->has_begun = true;
    for (int block = 0; block < totals->blocks; block++)
        weir_add_recv(totals->schedule, peer, total_of(totals, block), 1);
    weir_add_wait(totals->schedule);
}

static void absorb_own_input(const totals_t *totals)
{
    for (int block = 0; block < totals->blocks; block++)
        weir_add_reduce(totals->schedule, total_of(totals, block), total_of(totals, block),
                        weir_at(WEIR_IN, block));
}

static void reduce_on_cpu(totals_t *totals)
{
    weir_schedule_t *schedule = totals->schedule;
    bool is_first = true;
    if (!totals->leads) {
        send_totals(totals, weir_leader(schedule, totals->group));
        return;
    }
    WEIR_FOR_RANKS_OF (schedule, totals->group, member) {
        if (member != schedule->rank && is_first)
            receive_totals(totals, member);
        else if (member != schedule->rank)
            absorb(totals, member, false);
        else if (!is_first)
            absorb_own_input(totals);
        is_first = false;
    }
}

/* The leaders of the islands before and after this rank's, or -1, and of the group's last. */
typedef struct {
    int previous, next, last;
} neighbours_t;

static neighbours_t find_neighbours(const weir_schedule_t *schedule)
{
    const int *islands = schedule->islands;
    neighbours_t found = {-1, -1, -1};
    WEIR_FOR_RANKS_OF (schedule, weir_own_group(schedule), member) {
        found.last = weir_island_leader(schedule, member);
        if (islands[member] < islands[schedule->rank])
            found.previous = found.last;
        else if (islands[member] > islands[schedule->rank] && found.next < 0)
            found.next = found.last;
    }
    return found;
}

/* The total passes from island to island, and from the last to the group's leader. The first
 * signals say that every input is ready, and the second that the island's leader has read them. */
static void reduce_on_gpus(totals_t *totals)
{
    weir_schedule_t *schedule = totals->schedule;
    const bool leads_island = weir_island_leader(schedule, schedule->rank) == schedule->rank;
    const neighbours_t neighbours = find_neighbours(schedule);
    signal_island(schedule, false);
    if (leads_island && neighbours.previous >= 0)
        receive_totals(totals, neighbours.previous);
    for (int block = 0; leads_island && block < totals->blocks; block++)
        weir_add_node_reduce(schedule, weir_at(WEIR_TMP, block), weir_at(WEIR_IN, block),
                             totals->has_begun);
    signal_island(schedule, true);
    schedule->node_steps = schedule->count;
    totals->has_begun = true;
    if (!leads_island)
        return;
    if (neighbours.next >= 0)
        send_totals(totals, neighbours.next);
    else if (!totals->leads)
        send_totals(totals, weir_leader(schedule, totals->group));
    if (totals->leads && neighbours.next >= 0)
        receive_totals(totals, neighbours.last);
}

static totals_t reduce_group(weir_schedule_t *schedule)
{
    const int group = weir_own_group(schedule);
    const bool leads = schedule->rank == weir_leader(schedule, group);
    totals_t totals = {schedule, group, schedule->blocks[WEIR_IN], leads, false};
    schedule->blocks[WEIR_TMP] = 2 * totals.blocks;
    (schedule->islands ? reduce_on_gpus : reduce_on_cpu)(&totals);
    return totals;
}

/* Groups beyond the largest power of two hand their total to a partner, and get the result. */
void weir_build_doubling_allreduce(weir_schedule_t *schedule)
{
    totals_t totals = reduce_group(schedule);
    const int groups = schedule->topo->groups;
    const int power = 1 << (31 - __builtin_clz((unsigned)groups));
    const int own = totals.group;
    const weir_place_t out = weir_at(WEIR_OUT, 0);
    if (totals.leads && own >= power) {
        weir_add_send(schedule, weir_leader(schedule, own - power), total_of(&totals, 0), 1);
        weir_add_recv(schedule, weir_leader(schedule, own - power), out, 1);
        weir_add_wait(schedule);
    } else if (totals.leads) {
        if (own + power < groups)
            absorb(&totals, weir_leader(schedule, own + power), false);
        for (int distance = 1; distance < power; distance *= 2) {
            const int peer = weir_leader(schedule, own ^ distance);
            weir_add_send(schedule, peer, total_of(&totals, 0), 1);
            absorb(&totals, peer, own & distance);
        }
        weir_add_copy(schedule, out, total_of(&totals, 0));
        if (own + power < groups)
            weir_add_send(schedule, weir_leader(schedule, own + power), out, 1);
    }
    weir_add_fanout(schedule, out, 1);
}

/* Each part goes once round the ring to be reduced, and once more to be distributed. */
void weir_build_ring_allreduce(weir_schedule_t *schedule)
{
    const int groups = schedule->topo->groups;
    schedule->parts = schedule->blocks[WEIR_IN] = schedule->blocks[WEIR_OUT] = groups;
    const totals_t totals = reduce_group(schedule);
    const int own = totals.group;
    const int next = weir_leader(schedule, own + 1);
    const int previous = weir_leader(schedule, own - 1);
    weir_place_t passed = total_of(&totals, weir_group(schedule, own - 1));
    for (int round = 1; totals.leads && round < groups; round++) {
        const int part = weir_group(schedule, own - 1 - round);
        weir_add_recv(schedule, previous, inbox_of(&totals, part), 1);
        weir_add_send(schedule, next, passed, 1);
        weir_add_wait(schedule);
        passed = part == own ? weir_at(WEIR_OUT, part) : inbox_of(&totals, part);
        weir_add_reduce(schedule, passed, inbox_of(&totals, part), total_of(&totals, part));
    }
    if (totals.leads && groups == 1)
        weir_add_copy(schedule, weir_at(WEIR_OUT, 0), passed);
    for (int round = 0; round < groups; round++) {
        const weir_place_t known = weir_at(WEIR_OUT, weir_group(schedule, own - round));
        if (totals.leads && round < groups - 1) {
            weir_add_recv(schedule, previous,
                          weir_at(WEIR_OUT, weir_group(schedule, own - round - 1)), 1);
            weir_add_send(schedule, next, known, 1);
        }
        weir_add_fanout(schedule, known, 1);
        weir_add_wait(schedule);
    }
}

void weir_build_binomial_reduce(weir_schedule_t *schedule)
{
    totals_t totals = reduce_group(schedule);
    const int groups = schedule->topo->groups;
    const int place = weir_group(schedule, totals.group - schedule->topo->group_of[schedule->root]);
    if (!totals.leads)
        return;
    int distance = 1;
    for (; distance < groups && !(place & distance); distance *= 2)
        if (place + distance < groups)
            absorb(&totals, weir_leader(schedule, totals.group + distance), false);
    if (place)
        weir_add_send(schedule, weir_leader(schedule, totals.group - distance),
                      total_of(&totals, 0), 1);
    else
        weir_add_copy(schedule, weir_at(WEIR_OUT, 0), total_of(&totals, 0));
}

/* In round k, the leader of group g sends group g + k the blocks of that group's ranks. */
void weir_build_pairwise_reduce_scatter(weir_schedule_t *schedule)
{
    const totals_t totals = reduce_group(schedule);
    totals_t own = totals;
    if (!totals.leads) {
        weir_add_recv(schedule, weir_leader(schedule, own.group), weir_at(WEIR_OUT, 0), 1);
        return;
    }
    for (int distance = 1; distance < schedule->topo->groups; distance++) {
        WEIR_FOR_RANKS_OF (schedule, own.group, block)
            weir_add_recv(schedule, weir_leader(schedule, own.group - distance),
                          inbox_of(&own, block), 1);
        WEIR_FOR_RANKS_OF (schedule, own.group + distance, block)
            weir_add_send(schedule, weir_leader(schedule, own.group + distance),
                          total_of(&totals, block), 1);
        weir_add_wait(schedule);
        WEIR_FOR_RANKS_OF (schedule, own.group, block)
            weir_add_reduce(schedule, weir_at(WEIR_TMP, block), total_of(&own, block),
                            inbox_of(&own, block));
        own.has_begun = true;
    }
    WEIR_FOR_RANKS_OF (schedule, own.group, member)
        if (member != schedule->rank)
            weir_add_send(schedule, member, total_of(&own, member), 1);
    weir_add_copy(schedule, weir_at(WEIR_OUT, 0), total_of(&own, schedule->rank));
}
