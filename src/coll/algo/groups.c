/* Groups and rails, and the steps that algorithms take within a group. */
#include "base/sizes.h"
#include "coll/algo/build.h"

/* A carrier receives the operands of this many ranks at once. */
enum { OPERANDS_A_ROUND = 8 };

int weir_group(const weir_schedule_t *schedule, int group)
{
    const int groups = schedule->topo->groups;
    return (group % groups + groups) % groups;
}

int weir_own_group(const weir_schedule_t *schedule)
{
    return schedule->topo->group_of[schedule->rank];
}

int weir_ranks_in(const weir_schedule_t *schedule, int first, int count)
{
    const weir_topo_t *topo = schedule->topo;
    const int begin = weir_group(schedule, first);
    const int end = begin + count;
    return topo->starts[end % topo->groups] + end / topo->groups * topo->size - topo->starts[begin];
}

static int leaders_index(const weir_schedule_t *schedule, int group)
{
    const weir_topo_t *topo = schedule->topo;
    return topo->group_of[schedule->root] == group ? weir_index_in_group(topo, schedule->root) : 0;
}

int weir_carrier(const weir_schedule_t *schedule, int group, int rail)
{
    const weir_topo_t *topo = schedule->topo;
    group = weir_group(schedule, group);
    return topo->order[topo->starts[group] +
                       (leaders_index(schedule, group) + rail) % weir_group_size(topo, group)];
}

int weir_first_own_rail(const weir_schedule_t *schedule)
{
    const int own = weir_own_group(schedule);
    const int size = weir_group_size(schedule->topo, own);
    return (weir_index_in_group(schedule->topo, schedule->rank) + size -
            leaders_index(schedule, own)) %
           size;
}

weir_tree_t weir_tree(const weir_schedule_t *schedule)
{
    const int roots = schedule->topo->group_of[schedule->root];
    const int position = weir_group(schedule, weir_own_group(schedule) - roots);
    const int after = schedule->topo->groups - 1 - position;
    weir_tree_t tree = {.position = position, .up = 1};
    if (schedule->algorithm == WEIR_PIPELINE) {
        tree.children = after > 0;
        tree.down[0] = 1;
    } else if (schedule->algorithm == WEIR_BINARY_TREE) {
        tree.up = position / 2 + 1;
        for (int down = position + 1; down <= position + 2 && down <= after; down++)
            tree.down[tree.children++] = down;
    } else {
        for (; tree.up < schedule->topo->groups && !(position & tree.up); tree.up *= 2)
            if (tree.up <= after)
                tree.down[tree.children++] = tree.up;
    }
    return tree;
}

weir_rail_blocks_t weir_rail_blocks(const weir_schedule_t *schedule, int space, int first)
{
    weir_rail_blocks_t blocks;
    for (int rail = 0; rail < WEIR_MOST_RAILS; rail++)
        blocks.on[rail] = weir_at(space, rail < schedule->rails ? first + rail : -1);
    return blocks;
}

/* Returns, on the rails of this rank, the member's operands. */
static weir_rail_blocks_t fetch_operands(weir_schedule_t *schedule, weir_rail_blocks_t inputs,
                                         int member)
{
    for (int rail = 0; rail < schedule->rails; rail++) {
        const int carrier = weir_carrier(schedule, weir_own_group(schedule), rail);
        if (inputs.on[rail].index < 0 || carrier == member)
            continue;
        if (schedule->rank == member)
            weir_add_send(schedule, carrier, inputs.on[rail], 1);
        else if (schedule->rank == carrier)
            inputs.on[rail] = weir_add_recv_new(schedule, member, inputs.on[rail].part);
    }
    return inputs;
}

weir_rail_blocks_t weir_add_group_reduce(weir_schedule_t *schedule, weir_rail_blocks_t inputs)
{
    const weir_topo_t *topo = schedule->topo;
    const int *members = topo->order + topo->starts[weir_own_group(schedule)];
    const int size = weir_group_size(topo, weir_own_group(schedule));
    weir_rail_blocks_t totals = inputs;
    for (int first = 0; first < size; first += OPERANDS_A_ROUND) {
        const int count = (int)weir_min((uint64_t)(size - first), OPERANDS_A_ROUND);
        weir_rail_blocks_t operands[OPERANDS_A_ROUND];
        for (int i = 0; i < count; i++)
            operands[i] = fetch_operands(schedule, inputs, members[first + i]);
        weir_add_wait(schedule);
        for (int i = 0; i < count; i++)
            WEIR_FOR_OWN_RAILS (schedule, rail)
                totals.on[rail] =
                    first + i == 0 || inputs.on[rail].index < 0
                        ? operands[i].on[rail]
                        : weir_add_reduce_in_place(schedule, totals.on[rail], operands[i].on[rail]);
    }
    return totals;
}

void weir_need_slots(weir_schedule_t *schedule, int held, int most)
{
    const weir_topo_t *topo = schedule->topo;
    for (int size = topo->smallest_group; size <= topo->largest_group; size++) {
        const int own_rails = (schedule->rails + size - 1) / size;
        const int operands = size <= OPERANDS_A_ROUND ? size - 1 : OPERANDS_A_ROUND + 1;
        const int slots =
            schedule->rails + own_rails * (held + operands > most ? held + operands : most);
        schedule->slots = slots > schedule->slots ? slots : schedule->slots;
    }
}

static bool has_output(const weir_schedule_t *schedule, int rank)
{
    return weir_has_side(schedule->kind, WEIR_OUT, rank == schedule->root);
}

void weir_add_group_share(weir_schedule_t *schedule, int owner, weir_place_t from, int index)
{
    if (schedule->rank != owner) {
        if (has_output(schedule, schedule->rank))
            weir_add_recv(schedule, owner, weir_at(WEIR_OUT, index), 1);
        return;
    }
    WEIR_FOR_RANKS_OF (schedule, weir_own_group(schedule), member)
        if (member != owner && has_output(schedule, member))
            weir_add_send(schedule, member, from, 1);
}

void weir_add_fanout(weir_schedule_t *schedule, weir_place_t place, int count)
{
    const int leader = weir_leader(schedule, weir_own_group(schedule));
    if (schedule->rank != leader) {
        weir_add_recv(schedule, leader, place, count);
        return;
    }
    WEIR_FOR_RANKS_OF (schedule, weir_own_group(schedule), member)
        if (member != leader)
            weir_add_send(schedule, member, place, count);
}
