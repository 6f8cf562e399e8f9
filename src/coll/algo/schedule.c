/* Topologies, and the helpers with which algorithms build schedules. */
#include "coll/algo/schedule.h"

#include "base/sizes.h"

#include <stdlib.h>

static weir_status_t allocate(int size, weir_topo_t *topo)
{
    int *memory = calloc(3 * (size_t)size + 2, sizeof *memory);
    if (!memory)
        return weir_fail_memory("a collective");
    *topo = (weir_topo_t){size, 0, true, memory, memory + size, memory + 2 * (size_t)size + 2};
    return WEIR_OK;
}

weir_status_t weir_topo_create(int size, const int *nodes, weir_topo_t *topo)
{
    WEIR_TRY(allocate(size, topo));
    for (int rank = 0; rank < size; rank++)
        topo->is_one_node &= nodes[rank] == 0;
    /* A counting sort. Counting at index + 2 leaves the starts right once the ranks are placed. */
    for (int rank = 0; rank < size; rank++) {
        bool leads = topo->is_one_node || nodes[rank] == rank;
        topo->group_of[rank] = leads ? topo->groups++ : topo->group_of[nodes[rank]];
        topo->starts[topo->group_of[rank] + 2]++;
    }
    for (int group = 2; group <= topo->groups; group++)
        topo->starts[group] += topo->starts[group - 1];
    for (int rank = 0; rank < size; rank++)
        topo->order[topo->starts[topo->group_of[rank] + 1]++] = rank;
    return WEIR_OK;
}

weir_status_t weir_topo_create_one_group(int size, weir_topo_t *topo)
{
    WEIR_TRY(allocate(size, topo));
    topo->groups = 1;
    topo->is_one_node = false;
    topo->starts[1] = size;
    for (int rank = 0; rank < size; rank++)
        topo->order[rank] = rank;
    return WEIR_OK;
}

void weir_topo_destroy(weir_topo_t *topo)
{
    free(topo->order);
}

int weir_group(const weir_schedule_t *schedule, int group)
{
    const int groups = schedule->topo->groups;
    return (group % groups + groups) % groups;
}

int weir_own_group(const weir_schedule_t *schedule)
{
    return schedule->topo->group_of[schedule->rank];
}

int weir_leader(const weir_schedule_t *schedule, int group)
{
    const weir_topo_t *topo = schedule->topo;
    group = weir_group(schedule, group);
    return topo->group_of[schedule->root] == group ? schedule->root
                                                   : topo->order[topo->starts[group]];
}

int weir_island_leader(const weir_schedule_t *schedule, int member)
{
    const int *islands = schedule->islands;
    const int leader = weir_leader(schedule, weir_own_group(schedule));
    return islands[member] == islands[leader] ? leader : islands[member];
}

/* Steps ---------------------------------------------------------------------------------------- */

static void add(weir_schedule_t *schedule, weir_schedule_step_t step)
{
    if (schedule->count == schedule->capacity) {
        size_t capacity = weir_max(2 * schedule->capacity, 16);
        weir_schedule_step_t *steps = reallocarray(schedule->steps, capacity, sizeof *steps);
        schedule->is_out_of_memory |= !steps;
        if (!steps)
            return;
        schedule->steps = steps;
        schedule->capacity = capacity;
    }
    schedule->steps[schedule->count++] = step;
    if (step.kind < WEIR_DO_WAIT && ++schedule->in_flight > schedule->most_in_flight)
        schedule->most_in_flight = schedule->in_flight;
}

void weir_add_send(weir_schedule_t *schedule, int peer, weir_place_t from, int count)
{
    add(schedule, (weir_schedule_step_t){WEIR_DO_SEND, peer, count, .from = from});
}

void weir_add_recv(weir_schedule_t *schedule, int peer, weir_place_t to, int count)
{
    add(schedule, (weir_schedule_step_t){WEIR_DO_RECV, peer, count, .to = to});
}

void weir_add_wait(weir_schedule_t *schedule)
{
    if (schedule->in_flight)
        add(schedule, (weir_schedule_step_t){.kind = WEIR_DO_WAIT});
    schedule->in_flight = 0;
}

void weir_add_copy(weir_schedule_t *schedule, weir_place_t to, weir_place_t from)
{
    add(schedule, (weir_schedule_step_t){.kind = WEIR_DO_COPY, .count = 1, .to = to, .from = from});
}

void weir_add_reduce(weir_schedule_t *schedule, weir_place_t to, weir_place_t from,
                     weir_place_t other)
{
    add(schedule, (weir_schedule_step_t){WEIR_DO_REDUCE, 0, 1, to, from, other, false});
}

void weir_add_node_reduce(weir_schedule_t *schedule, weir_place_t to, weir_place_t from,
                          bool continues)
{
    add(schedule,
        (weir_schedule_step_t){WEIR_DO_NODE_REDUCE, 0, 1, to, from, .continues = continues});
}

void weir_add_fanin(weir_schedule_t *schedule)
{
    const int leader = weir_leader(schedule, weir_own_group(schedule));
    if (schedule->rank != leader)
        weir_add_send(schedule, leader, weir_at(WEIR_TMP, 0), 0);
    WEIR_FOR_RANKS_OF (schedule, weir_own_group(schedule), member)
        if (schedule->rank == leader && member != leader)
            weir_add_recv(schedule, member, weir_at(WEIR_TMP, 0), 0);
    weir_add_wait(schedule);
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

/* Building ------------------------------------------------------------------------------------- */

weir_status_t weir_schedule_build(weir_schedule_t *schedule)
{
    static void (*const builders[WEIR_ALGORITHMS][2])(weir_schedule_t *) = {
        /* To move blocks, and to reduce them. */
        [WEIR_DIRECT] = {weir_build_direct, weir_build_direct},
        [WEIR_TWO_PHASE] = {NULL, weir_build_two_phase},
        [WEIR_RING] = {weir_build_ring_allgather, weir_build_ring_allreduce},
        [WEIR_RECURSIVE_DOUBLING] = {weir_build_doubling_allgather, weir_build_doubling_allreduce},
        [WEIR_BRUCK] = {weir_build_doubling_allgather, NULL},
        [WEIR_BINOMIAL] = {weir_build_broadcast, weir_build_binomial_reduce},
        [WEIR_PIPELINE] = {weir_build_broadcast, NULL},
        [WEIR_PAIRWISE] = {NULL, weir_build_pairwise_reduce_scatter},
        [WEIR_DISSEMINATION] = {weir_build_barrier, NULL},
    };
    schedule->count = schedule->node_steps = 0;
    schedule->in_flight = schedule->most_in_flight = 0;
    schedule->is_out_of_memory = false;
    schedule->parts = 1;
    schedule->tmp_part = -1;
    for (int side = WEIR_IN; side <= WEIR_OUT; side++)
        schedule->blocks[side] = weir_is_wide(schedule->kind, side) ? schedule->topo->size : 1;
    schedule->blocks[WEIR_TMP] = 0;
    builders[schedule->algorithm][weir_is_reduction(schedule->kind)](schedule);
    weir_add_wait(schedule);
    return schedule->is_out_of_memory ? weir_fail_memory("a collective") : WEIR_OK;
}
