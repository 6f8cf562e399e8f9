/* What algorithms build their schedules with. */
#ifndef WEIR_COLL_ALGO_BUILD_H
#define WEIR_COLL_ALGO_BUILD_H

#include "coll/algo/schedule.h"

/* schedule.c ----------------------------------------------------------------------------------- */

void weir_add_send(weir_schedule_t *schedule, int peer, weir_place_t from, int count);
void weir_add_recv(weir_schedule_t *schedule, int peer, weir_place_t to, int count);
void weir_add_wait(weir_schedule_t *schedule);
void weir_add_copy(weir_schedule_t *schedule, weir_place_t to, weir_place_t from);
void weir_add_reduce(weir_schedule_t *schedule, weir_place_t to, weir_place_t from,
                     weir_place_t other);

/* For an algorithm that sets blocks[WEIR_TMP] itself, or for the input or output. */
static inline weir_place_t weir_at(int space, int index)
{
    return (weir_place_t){space, index, index, 0};
}

/* Receives into a new block of WEIR_TMP. An algorithm that does so sets `slots`. */
weir_place_t weir_add_recv_new(weir_schedule_t *schedule, int peer, int part);

/* Reduces into the first operand that is in WEIR_TMP, and returns that. */
weir_place_t weir_add_reduce_in_place(weir_schedule_t *schedule, weir_place_t first,
                                      weir_place_t second);

/* Cuts the vector into parts, which are then the blocks of the input and output. */
void weir_cut_into_parts(weir_schedule_t *schedule, int parts);

/* groups.c: a group's number wraps around, so any integer names one ---------------------------- */

int weir_group(const weir_schedule_t *schedule, int group);
int weir_own_group(const weir_schedule_t *schedule);

/* The ranks in `count` groups, from `first` on. */
int weir_ranks_in(const weir_schedule_t *schedule, int first, int count);

/* A group's ranks carry the rails in turn, beginning with the root if it is among them. */
int weir_carrier(const weir_schedule_t *schedule, int group, int rail);
int weir_first_own_rail(const weir_schedule_t *schedule);

static inline int weir_leader(const weir_schedule_t *schedule, int group)
{
    return weir_carrier(schedule, group, 0);
}

/* NOLINTBEGIN(bugprone-macro-parentheses): they declare their variables */
#define WEIR_FOR_RANKS_OF(schedule, group, member)                                                 \
    for (int group_ = weir_group(schedule, group), at_ = (schedule)->topo->starts[group_],         \
             member = 0;                                                                           \
         at_ < (schedule)->topo->starts[group_ + 1] &&                                             \
         (member = (schedule)->topo->order[at_], true);                                            \
         at_++)

#define WEIR_FOR_OWN_RAILS(schedule, rail)                                                         \
    for (int rail = weir_first_own_rail(schedule); rail < (schedule)->rails;                       \
         rail += weir_group_size((schedule)->topo, weir_own_group(schedule)))
/* NOLINTEND(bugprone-macro-parentheses) */

/* Where a rank's group stands in a tree from the root's: a chain for WEIR_PIPELINE, a binary tree
 * for WEIR_BINARY_TREE, and else a binomial one. There a subtree is a run of groups, and no longer
 * than the distance to its parent. */
typedef struct {
    int position; /* 0 for the root's group */
    int up;       /* the parent is so many groups before this one */
    int children;
    int down[31]; /* each child is so many after it; the nearest comes first */
} weir_tree_t;

weir_tree_t weir_tree(const weir_schedule_t *schedule);

/* A block for each rail. A rail that has none has the index -1. */
typedef struct {
    weir_place_t on[WEIR_MOST_RAILS];
} weir_rail_blocks_t;

/* Block `first` for rail 0, the next for rail 1, and so on. */
weir_rail_blocks_t weir_rail_blocks(const weir_schedule_t *schedule, int space, int first);

/* Reduces each rail's block over the group, in the order of the ranks. Returns the totals of this
 * rank's rails. It also waits for the messages before it. */
weir_rail_blocks_t weir_add_group_reduce(weir_schedule_t *schedule, weir_rail_blocks_t inputs);

/* Passes a block from `owner`, who holds it at `from`, to output block `index` of the rest of the
 * group, but for a broadcast's root. */
void weir_add_group_share(weir_schedule_t *schedule, int owner, weir_place_t from, int index);

/* Sets `slots` for an algorithm that holds, for each of a rank's rails, `held` blocks beside those
 * of weir_add_group_reduce, and `most` at other times. */
void weir_need_slots(weir_schedule_t *schedule, int held, int most);

/* Fan-out: passes blocks of WEIR_TMP from the leader to the rest of its group. */
void weir_add_fanout(weir_schedule_t *schedule, weir_place_t place, int count);

/* The algorithms ------------------------------------------------------------------------------- */

void weir_build_direct(weir_schedule_t *schedule);
void weir_build_two_phase(weir_schedule_t *schedule);
void weir_build_barrier(weir_schedule_t *schedule);
void weir_build_broadcast(weir_schedule_t *schedule);
void weir_build_ring_allgather(weir_schedule_t *schedule);
void weir_build_doubling_allgather(weir_schedule_t *schedule);
void weir_build_binomial_gather(weir_schedule_t *schedule);
void weir_build_binomial_scatter(weir_schedule_t *schedule);
void weir_build_bundled_alltoall(weir_schedule_t *schedule);
void weir_build_ring_allreduce(weir_schedule_t *schedule);
void weir_build_doubling_allreduce(weir_schedule_t *schedule);
void weir_build_reduce(weir_schedule_t *schedule);
void weir_build_pairwise_reduce_scatter(weir_schedule_t *schedule);
void weir_build_bruck_reduce_scatter(weir_schedule_t *schedule);
void weir_build_doubling_scan(weir_schedule_t *schedule);
void weir_build_pipeline_scan(weir_schedule_t *schedule);

#endif
