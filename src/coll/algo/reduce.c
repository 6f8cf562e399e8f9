/*
 * Reductions among groups. Each rail has a part of the vector. Its carrier reduces that over its
 * group, then with the rail's other carriers, and passes the result back to its group.
 *
 * The order of the operands is fixed here. Whether a CPU or a GPU adds them depends on memory and
 * timing, and the rounding must not.
 */
#include "coll/algo/build.h"

/* More halving would save few bytes, and make slices small. */
enum { MOST_HALVED_PARTS = 8 };

static void send_on_rails(weir_schedule_t *schedule, int group, const weir_rail_blocks_t *blocks)
{
    WEIR_FOR_OWN_RAILS (schedule, rail)
        if (blocks->on[rail].index >= 0)
            weir_add_send(schedule, weir_carrier(schedule, group, rail), blocks->on[rail], 1);
}

/* Into new blocks that are as long as those of `like`. */
static weir_rail_blocks_t receive_on_rails(weir_schedule_t *schedule, int group,
                                           weir_rail_blocks_t like)
{
    WEIR_FOR_OWN_RAILS (schedule, rail)
        if (like.on[rail].index >= 0)
            like.on[rail] = weir_add_recv_new(schedule, weir_carrier(schedule, group, rail),
                                              like.on[rail].part);
    return like;
}

static weir_rail_blocks_t reduce_on_rails(weir_schedule_t *schedule, weir_rail_blocks_t first,
                                          weir_rail_blocks_t second)
{
    weir_add_wait(schedule);
    WEIR_FOR_OWN_RAILS (schedule, rail)
        if (first.on[rail].index >= 0)
            first.on[rail] = weir_add_reduce_in_place(schedule, first.on[rail], second.on[rail]);
    return first;
}

/* Allreduce. A chunk is a part for each rail --------------------------------------------------- */

static weir_rail_blocks_t chunk_of(const weir_schedule_t *schedule, int space, int chunk)
{
    return weir_rail_blocks(schedule, space, chunk * schedule->rails);
}

static weir_rail_blocks_t receive_result(weir_schedule_t *schedule, int group, int chunk)
{
    const weir_rail_blocks_t result = chunk_of(schedule, WEIR_OUT, chunk);
    WEIR_FOR_OWN_RAILS (schedule, rail)
        weir_add_recv(schedule, weir_carrier(schedule, group, rail), result.on[rail], 1);
    return result;
}

static void keep_result(weir_schedule_t *schedule, const weir_rail_blocks_t *result)
{
    WEIR_FOR_OWN_RAILS (schedule, rail)
        weir_add_copy(schedule, weir_at(WEIR_OUT, result->on[rail].part), result->on[rail]);
}

static void share_result(weir_schedule_t *schedule, const weir_rail_blocks_t *result)
{
    for (int rail = 0; rail < schedule->rails; rail++)
        weir_add_group_share(schedule, weir_carrier(schedule, weir_own_group(schedule), rail),
                             result->on[rail], result->on[rail].part);
}

/* Each chunk goes once round the ring to be reduced, and once more to be distributed. */
void weir_build_ring_allreduce(weir_schedule_t *schedule)
{
    const int groups = schedule->topo->groups;
    const int own = weir_own_group(schedule);
    weir_cut_into_parts(schedule, groups * schedule->rails);
    weir_need_slots(schedule, 3, 3);
    weir_rail_blocks_t passed =
        weir_add_group_reduce(schedule, chunk_of(schedule, WEIR_IN, weir_group(schedule, own - 1)));
    for (int round = 1; round < groups; round++) {
        const weir_rail_blocks_t inputs =
            chunk_of(schedule, WEIR_IN, weir_group(schedule, own - 1 - round));
        const weir_rail_blocks_t received = receive_on_rails(schedule, own - 1, inputs);
        send_on_rails(schedule, own + 1, &passed);
        passed = reduce_on_rails(schedule, received, weir_add_group_reduce(schedule, inputs));
    }
    keep_result(schedule, &passed);
    for (int round = 1; round <= groups; round++) {
        const weir_rail_blocks_t known = passed;
        if (round < groups) {
            passed = receive_result(schedule, own - 1, weir_group(schedule, own - round));
            send_on_rails(schedule, own + 1, &known);
        }
        share_result(schedule, &known);
        weir_add_wait(schedule);
    }
}

/* Two groups swap `count` chunks, and each reduces those that it keeps. Both would get the same
 * bits, as the lower group's come first. */
static void swap_and_reduce(weir_schedule_t *schedule, int other, weir_rail_blocks_t *kept,
                            const weir_rail_blocks_t *sent, int count)
{
    const bool is_first = weir_own_group(schedule) < other;
    weir_rail_blocks_t received[MOST_HALVED_PARTS];
    for (int i = 0; i < count; i++) {
        received[i] = receive_on_rails(schedule, other, kept[i]);
        send_on_rails(schedule, other, &sent[i]);
    }
    for (int i = 0; i < count; i++)
        kept[i] = is_first ? reduce_on_rails(schedule, kept[i], received[i])
                           : reduce_on_rails(schedule, received[i], kept[i]);
}

/* Among `power` groups, a power of two. Each halves the chunks that it holds until one is left,
 * reduces that by recursive doubling, and doubles its chunks again. */
static void halve_and_double(weir_schedule_t *schedule, int power, weir_rail_blocks_t *totals,
                             int chunks)
{
    const int own = weir_own_group(schedule);
    const int last = own % chunks;
    for (int half = chunks / 2; half; half /= 2)
        swap_and_reduce(schedule, own ^ half, &totals[last & -half], &totals[(last & -half) ^ half],
                        half);
    for (int distance = chunks; distance < power; distance *= 2)
        swap_and_reduce(schedule, own ^ distance, &totals[last], &totals[last], 1);
    keep_result(schedule, &totals[last]);
    for (int half = 1; half < chunks; half *= 2) {
        for (int chunk = last & -half; chunk < (last & -half) + half; chunk++) {
            totals[chunk ^ half] = receive_result(schedule, own ^ half, chunk ^ half);
            send_on_rails(schedule, own ^ half, &totals[chunk]);
        }
        weir_add_wait(schedule);
    }
}

/* Groups beyond the largest power of two hand their totals to a partner, and get the result.
 * Recursive doubling is the case of one chunk. */
void weir_build_doubling_allreduce(weir_schedule_t *schedule)
{
    const int groups = schedule->topo->groups;
    const int power = 1 << (31 - __builtin_clz((unsigned)groups));
    const int own = weir_own_group(schedule);
    const int partner = own ^ power;
    const int chunks = schedule->algorithm == WEIR_RECURSIVE_DOUBLING ? 1
                       : power < MOST_HALVED_PARTS                    ? power
                                                                      : MOST_HALVED_PARTS;
    weir_rail_blocks_t totals[MOST_HALVED_PARTS];
    weir_cut_into_parts(schedule, chunks * schedule->rails);
    weir_need_slots(schedule, chunks + 1, chunks + chunks / 2 + 1);
    for (int chunk = 0; chunk < chunks; chunk++) {
        totals[chunk] = weir_add_group_reduce(schedule, chunk_of(schedule, WEIR_IN, chunk));
        if (own >= power)
            send_on_rails(schedule, partner, &totals[chunk]);
        else if (partner < groups)
            totals[chunk] = reduce_on_rails(schedule, totals[chunk],
                                            receive_on_rails(schedule, partner, totals[chunk]));
    }
    if (own < power)
        halve_and_double(schedule, power, totals, chunks);
    for (int chunk = 0; partner < groups && chunk < chunks; chunk++)
        if (own < power)
            send_on_rails(schedule, partner, &totals[chunk]);
        else
            totals[chunk] = receive_result(schedule, partner, chunk);
    for (int chunk = 0; chunk < chunks; chunk++) {
        if (own >= power || chunk > 0)
            weir_add_wait(schedule);
        share_result(schedule, &totals[chunk]);
    }
}

/* Reduce and reduce-scatter -------------------------------------------------------------------- */

/* Passes a rail's total to block `index` of a rank's output, in this group. */
static void deliver(weir_schedule_t *schedule, int rail, weir_place_t total, int rank, int index)
{
    const int carrier = weir_carrier(schedule, weir_own_group(schedule), rail);
    if (schedule->rank == carrier && carrier == rank)
        weir_add_copy(schedule, weir_at(WEIR_OUT, index), total);
    else if (schedule->rank == carrier)
        weir_add_send(schedule, rank, total, 1);
    else if (schedule->rank == rank)
        weir_add_recv(schedule, carrier, weir_at(WEIR_OUT, index), 1);
}

void weir_build_reduce(weir_schedule_t *schedule)
{
    const int own = weir_own_group(schedule);
    const weir_tree_t tree = weir_tree(schedule);
    weir_cut_into_parts(schedule, schedule->rails);
    weir_need_slots(schedule, 1, 2);
    weir_rail_blocks_t totals = weir_add_group_reduce(schedule, chunk_of(schedule, WEIR_IN, 0));
    for (int child = 0; child < tree.children; child++)
        totals = reduce_on_rails(schedule, totals,
                                 receive_on_rails(schedule, own + tree.down[child], totals));
    if (tree.position)
        send_on_rails(schedule, own - tree.up, &totals);
    for (int rail = 0; !tree.position && rail < schedule->rails; rail++)
        deliver(schedule, rail, totals.on[rail], schedule->root, rail);
}

/* The input blocks for a group's ranks, from its rank number `first` on. */
static weir_rail_blocks_t blocks_for(const weir_schedule_t *schedule, int group, int first)
{
    const weir_topo_t *topo = schedule->topo;
    weir_rail_blocks_t blocks = weir_rail_blocks(schedule, WEIR_IN, 0);
    group = weir_group(schedule, group);
    for (int rail = 0; rail < schedule->rails; rail++)
        blocks.on[rail].index = first + rail < weir_group_size(topo, group)
                                    ? topo->order[topo->starts[group] + first + rail]
                                    : -1;
    return blocks;
}

/* In round k, group g sends group g + k the blocks of that group's ranks, one on each rail. */
void weir_build_pairwise_reduce_scatter(weir_schedule_t *schedule)
{
    const int own = weir_own_group(schedule);
    weir_need_slots(schedule, 2, 3);
    for (int first = 0; first < schedule->topo->largest_group; first += schedule->rails) {
        const weir_rail_blocks_t owners = blocks_for(schedule, own, first);
        weir_rail_blocks_t totals = weir_add_group_reduce(schedule, owners);
        for (int distance = 1; distance < schedule->topo->groups; distance++) {
            const weir_rail_blocks_t sent =
                weir_add_group_reduce(schedule, blocks_for(schedule, own + distance, first));
            const weir_rail_blocks_t received = receive_on_rails(schedule, own - distance, totals);
            send_on_rails(schedule, own + distance, &sent);
            totals = reduce_on_rails(schedule, totals, received);
        }
        for (int rail = 0; rail < schedule->rails && owners.on[rail].index >= 0; rail++)
            deliver(schedule, rail, totals.on[rail], owners.on[rail].index, 0);
        weir_add_wait(schedule);
    }
}

/* Bruck's allgather backwards, among ranks and not groups. A rank holds totals for the ranks from
 * itself on. In each round it hands the far half, as one message, to the first rank of that half.
 */
void weir_build_bruck_reduce_scatter(weir_schedule_t *schedule)
{
    const weir_topo_t *topo = schedule->topo;
    const int size = topo->size;
    const int own = topo->index_of[schedule->rank];
    schedule->blocks[WEIR_TMP] = size + size / 2;
    for (int i = 0; i < size; i++)
        weir_add_copy(schedule, weir_at(WEIR_TMP, i),
                      weir_at(WEIR_IN, topo->order[(own + i) % size]));
    for (int held = size; held > 1;) {
        const int handed = held / 2;
        held -= handed;
        weir_add_recv(schedule, topo->order[(own + size - held) % size], weir_at(WEIR_TMP, size),
                      handed);
        weir_add_send(schedule, topo->order[(own + held) % size], weir_at(WEIR_TMP, held), handed);
        weir_add_wait(schedule);
        for (int i = 0; i < handed; i++)
            weir_add_reduce_in_place(schedule, weir_at(WEIR_TMP, i), weir_at(WEIR_TMP, size + i));
    }
    weir_add_copy(schedule, weir_at(WEIR_OUT, 0), weir_at(WEIR_TMP, 0));
}
