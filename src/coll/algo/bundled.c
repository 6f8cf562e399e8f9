/* Gather, scatter and alltoall of small blocks. Those that go the same way between two groups are
 * put side by side, and travel as one message. */
#include "coll/algo/build.h"

/* Gather and scatter: a leader holds its subtree's blocks, beginning with its group's ---------- */

static weir_place_t block_of(const weir_schedule_t *schedule, int rank)
{
    const weir_topo_t *topo = schedule->topo;
    const int first = topo->starts[weir_own_group(schedule)];
    return weir_at(WEIR_TMP, (topo->index_of[rank] + topo->size - first) % topo->size);
}

typedef void add_message_t(weir_schedule_t *schedule, int peer, weir_place_t place, int count);

/* The blocks of the subtree that begins `distance` groups on, and has up to `reach` groups. */
static void pass_subtree(weir_schedule_t *schedule, add_message_t *add, int peers_group,
                         int distance, int reach)
{
    const int own = weir_own_group(schedule);
    const int left = schedule->topo->groups - weir_tree(schedule).position - distance;
    add(schedule, weir_leader(schedule, peers_group),
        weir_at(WEIR_TMP, weir_ranks_in(schedule, own, distance)),
        weir_ranks_in(schedule, own + distance, left < reach ? left : reach));
}

/* A leader's messages with the rest of its group, and with its children. */
static void pass_below(weir_schedule_t *schedule, add_message_t *add)
{
    const int own = weir_own_group(schedule);
    const weir_tree_t tree = weir_tree(schedule);
    for (int child = tree.children; child-- > 0;)
        pass_subtree(schedule, add, own + tree.down[child], tree.down[child], tree.down[child]);
    WEIR_FOR_RANKS_OF (schedule, own, member)
        if (member != schedule->rank)
            add(schedule, member, block_of(schedule, member), 1);
}

void weir_build_binomial_gather(weir_schedule_t *schedule)
{
    const int own = weir_own_group(schedule);
    const weir_tree_t tree = weir_tree(schedule);
    schedule->blocks[WEIR_TMP] = schedule->topo->size;
    if (schedule->rank != weir_leader(schedule, own)) {
        weir_add_send(schedule, weir_leader(schedule, own), weir_at(WEIR_IN, 0), 1);
        return;
    }
    pass_below(schedule, weir_add_recv);
    weir_add_copy(schedule, block_of(schedule, schedule->rank), weir_at(WEIR_IN, 0));
    weir_add_wait(schedule);
    if (tree.position)
        pass_subtree(schedule, weir_add_send, own - tree.up, 0, tree.up);
    for (int rank = 0; !tree.position && rank < schedule->topo->size; rank++)
        weir_add_copy(schedule, weir_at(WEIR_OUT, rank), block_of(schedule, rank));
}

void weir_build_binomial_scatter(weir_schedule_t *schedule)
{
    const int own = weir_own_group(schedule);
    const weir_tree_t tree = weir_tree(schedule);
    schedule->blocks[WEIR_TMP] = schedule->topo->size;
    if (schedule->rank != weir_leader(schedule, own)) {
        weir_add_recv(schedule, weir_leader(schedule, own), weir_at(WEIR_OUT, 0), 1);
        return;
    }
    if (tree.position)
        pass_subtree(schedule, weir_add_recv, own - tree.up, 0, tree.up);
    for (int rank = 0; !tree.position && rank < schedule->topo->size; rank++)
        weir_add_copy(schedule, block_of(schedule, rank), weir_at(WEIR_IN, rank));
    weir_add_wait(schedule);
    pass_below(schedule, weir_add_send);
    weir_add_copy(schedule, weir_at(WEIR_OUT, 0), block_of(schedule, schedule->rank));
}

/* Alltoall: rank number i of any group is served by this group's carrier of rail i ------------- */

enum { GROUPS_A_ROUND = 32 };

/* Areas of WEIR_TMP. `outgoing` and `incoming` have a block for each rank. `collected` and
 * `bundles` have one for each member and each rank that this one serves. */
typedef struct {
    int outgoing, collected, bundles, incoming;
} areas_t;

static int server_of(const weir_schedule_t *schedule, int group, int rank)
{
    return weir_carrier(schedule, group, weir_index_in_group(schedule->topo, rank));
}

/* Of any rank's `collected`. A member serves at most one more than its share of each group. */
static int count_most_collected(const weir_topo_t *topo)
{
    int most = 0;
    for (int group = 0, counted = 0; group < topo->groups; group++) {
        const int size = weir_group_size(topo, group);
        int blocks = 0;
        for (int other = 0; size != counted && other < topo->groups; other++)
            blocks += (weir_group_size(topo, other) + size - 1) / size * size;
        counted = size;
        most = blocks > most ? blocks : most;
    }
    return most;
}

/* Returns how many ranks this one serves. */
static int collect(weir_schedule_t *schedule, const areas_t *areas)
{
    const weir_topo_t *topo = schedule->topo;
    const int own = weir_own_group(schedule);
    const int members = weir_group_size(topo, own);
    int served = 0;
    for (int rank = 0; rank < topo->size; rank++)
        served += server_of(schedule, own, rank) == schedule->rank;
    for (int index = 0, next = areas->outgoing; index < members; index++) {
        const int member = topo->order[topo->starts[own] + index];
        const int from_member = areas->collected + index * served;
        const int first = member == schedule->rank ? from_member : next;
        int count = 0;
        for (int group = 0; group < topo->groups; group++)
            for (int at = topo->starts[group] + index; at < topo->starts[group + 1]; at += members)
                weir_add_copy(schedule, weir_at(WEIR_TMP, first + count++),
                              weir_at(WEIR_IN, topo->order[at]));
        if (member == schedule->rank)
            continue;
        weir_add_recv(schedule, member, weir_at(WEIR_TMP, from_member), served);
        weir_add_send(schedule, member, weir_at(WEIR_TMP, first), count);
        next += count;
    }
    weir_add_wait(schedule);
    return served;
}

/* A rank's bundle is the blocks that it gets from this group. That for this rank is in its place
 * at once. */
static int bundle_for(const weir_schedule_t *schedule, const areas_t *areas, int rank, int number)
{
    const int own = weir_own_group(schedule);
    return rank == schedule->rank ? areas->incoming + schedule->topo->starts[own]
                                  : areas->bundles + number * weir_group_size(schedule->topo, own);
}

static int count_served_in(const weir_schedule_t *schedule, int group)
{
    const weir_topo_t *topo = schedule->topo;
    const int members = weir_group_size(topo, weir_own_group(schedule));
    const int index = weir_index_in_group(topo, schedule->rank);
    return (weir_group_size(topo, group) - index + members - 1) / members;
}

void weir_build_bundled_alltoall(weir_schedule_t *schedule)
{
    const weir_topo_t *topo = schedule->topo;
    const int own = weir_own_group(schedule);
    const int members = weir_group_size(topo, own);
    const int most = count_most_collected(topo);
    const areas_t areas = {0, topo->size, topo->size + most, topo->size + 2 * most};
    schedule->blocks[WEIR_TMP] = areas.incoming + topo->size;
    const int served = collect(schedule, &areas);
    int number = 0;
    for (int group = 0; group < own; group++)
        number += count_served_in(schedule, group);
    for (int distance = 0; distance < topo->groups; distance++) {
        const int to = weir_group(schedule, own + distance);
        const int from = weir_group(schedule, own - distance);
        if (distance)
            weir_add_recv(schedule, server_of(schedule, from, schedule->rank),
                          weir_at(WEIR_TMP, areas.incoming + topo->starts[from]),
                          weir_group_size(topo, from));
        for (int i = 0; i < count_served_in(schedule, to); i++, number = (number + 1) % served) {
            const int rank = topo->order[topo->starts[to] +
                                         weir_index_in_group(topo, schedule->rank) + i * members];
            const int bundle = bundle_for(schedule, &areas, rank, number);
            for (int member = 0; member < members; member++)
                weir_add_copy(schedule, weir_at(WEIR_TMP, bundle + member),
                              weir_at(WEIR_TMP, areas.collected + member * served + number));
            if (rank != schedule->rank)
                weir_add_send(schedule, rank, weir_at(WEIR_TMP, bundle), members);
        }
        if (distance % GROUPS_A_ROUND == 0)
            weir_add_wait(schedule);
    }
    weir_add_wait(schedule);
    for (int rank = 0; rank < topo->size; rank++)
        weir_add_copy(schedule, weir_at(WEIR_OUT, rank),
                      weir_at(WEIR_TMP, areas.incoming + topo->index_of[rank]));
}
