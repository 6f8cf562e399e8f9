/*
 * The steps of a collective in users' kernels. The ranks form a tree, first within each node. A
 * group's leader gathers its totals, the last few leaders exchange theirs, and the result goes back
 * down. No rank sends to another in more than one step.
 */
#ifndef WEIR_PLAN_TREE_H
#define WEIR_PLAN_TREE_H

#include <weir/detail/layout.h>

typedef struct {
    int node, rank;
} weir_tree_rank_t;

typedef struct {
    int peers[WEIR_STEP_PEERS];
    unsigned count;
    bool sends, receives; /* to all the peers, and from all */
    unsigned own_place;   /* among the inputs, or UINT32_MAX if the rank's total is none */
} weir_tree_step_t;

/* Returns the number of `rank`'s steps, at most WEIR_MOST_STEPS. It overwrites `ranks`. */
unsigned weir_tree_steps(weir_tree_rank_t *ranks, size_t count, int rank, weir_tree_step_t *steps);

#endif
