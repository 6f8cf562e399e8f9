/* Broadcast and barrier among groups. */
#include "coll/algo/build.h"

/* The root deals the parts to its group's carriers. The executor cuts a long message into slices,
 * which follow each other down the tree. */
void weir_build_broadcast(weir_schedule_t *schedule)
{
    const int own = weir_own_group(schedule);
    const weir_tree_t tree = weir_tree(schedule);
    const bool is_root = schedule->rank == schedule->root;
    const weir_rail_blocks_t parts = weir_rail_blocks(schedule, is_root ? WEIR_IN : WEIR_OUT, 0);
    weir_cut_into_parts(schedule, schedule->rails);
    schedule->slots = schedule->rails;
    for (int rail = 0; rail < schedule->rails; rail++) {
        const int carrier = weir_carrier(schedule, own, rail);
        const int parent =
            tree.position ? weir_carrier(schedule, own - tree.up, rail) : schedule->root;
        if (is_root && carrier != schedule->root)
            weir_add_send(schedule, carrier, parts.on[rail], 1);
        else if (!is_root && carrier == schedule->rank)
            weir_add_recv(schedule, parent, parts.on[rail], 1);
    }
    if (!is_root)
        weir_add_wait(schedule);
    for (int child = tree.children; child-- > 0;)
        WEIR_FOR_OWN_RAILS (schedule, rail)
            weir_add_send(schedule, weir_carrier(schedule, own + tree.down[child], rail),
                          parts.on[rail], 1);
    for (int rail = 0; rail < schedule->rails; rail++)
        weir_add_group_share(schedule, weir_carrier(schedule, own, rail), parts.on[rail], rail);
}

/* Dissemination: after round k a leader has heard, directly or not, from 2^k others. */
void weir_build_barrier(weir_schedule_t *schedule)
{
    const int own = weir_own_group(schedule);
    const int leader = weir_leader(schedule, own);
    const bool leads = schedule->rank == leader;
    const weir_place_t nothing = weir_at(WEIR_TMP, 0);
    if (!leads)
        weir_add_send(schedule, leader, nothing, 0);
    WEIR_FOR_RANKS_OF (schedule, own, member)
        if (leads && member != leader)
            weir_add_recv(schedule, member, nothing, 0);
    weir_add_wait(schedule);
    for (int distance = 1; leads && distance < schedule->topo->groups; distance *= 2) {
        weir_add_recv(schedule, weir_leader(schedule, own - distance), nothing, 0);
        weir_add_send(schedule, weir_leader(schedule, own + distance), nothing, 0);
        weir_add_wait(schedule);
    }
    weir_add_fanout(schedule, nothing, 0);
}
