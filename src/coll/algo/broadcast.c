/* Broadcast and barrier among groups. */
#include "coll/algo/schedule.h"

/* A pipeline is a chain. The executor cuts a long message into slices, which follow each other. */
void weir_build_broadcast(weir_schedule_t *schedule)
{
    const int groups = schedule->topo->groups;
    const int own = weir_own_group(schedule);
    const int place = weir_group(schedule, own - schedule->topo->group_of[schedule->root]);
    const weir_place_t data = weir_at(schedule->rank == schedule->root ? WEIR_IN : WEIR_OUT, 0);
    const bool is_chain = schedule->algorithm == WEIR_PIPELINE;
    if (schedule->rank == weir_leader(schedule, own)) {
        int reach = 1; /* the distance to the parent in the tree; children are nearer */
        while (reach < groups && !(place & reach))
            reach *= 2;
        if (place)
            weir_add_recv(schedule, weir_leader(schedule, own - (is_chain ? 1 : reach)), data, 1);
        weir_add_wait(schedule);
        for (int distance = is_chain ? 1 : reach / 2; distance; distance /= 2)
            if (place + distance < groups)
                weir_add_send(schedule, weir_leader(schedule, own + distance), data, 1);
    }
    weir_add_fanout(schedule, data, 1);
}

/* Dissemination: after round k a leader has heard, directly or not, from 2^k others. */
void weir_build_barrier(weir_schedule_t *schedule)
{
    const int own = weir_own_group(schedule);
    const bool leads = schedule->rank == weir_leader(schedule, own);
    const weir_place_t nothing = weir_at(WEIR_TMP, 0);
    weir_add_fanin(schedule);
    for (int distance = 1; leads && distance < schedule->topo->groups; distance *= 2) {
        weir_add_recv(schedule, weir_leader(schedule, own - distance), nothing, 0);
        weir_add_send(schedule, weir_leader(schedule, own + distance), nothing, 0);
        weir_add_wait(schedule);
    }
    weir_add_fanout(schedule, nothing, 0);
}
