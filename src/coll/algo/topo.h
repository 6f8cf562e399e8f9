/* The topology: ranks in groups. Between nodes a group is a node, and in a single node each rank is
 * a group. */
#ifndef WEIR_COLL_ALGO_TOPO_H
#define WEIR_COLL_ALGO_TOPO_H

#include "base/status.h"

#include <stdbool.h>

typedef struct {
    int size, groups;
    int smallest_group, largest_group;
    bool is_one_node;
    int *order;    /* the ranks, group by group */
    int *index_of; /* each rank's index in `order` */
    int *starts;   /* each group's first index in `order`, and then the end */
    int *group_of;
} weir_topo_t;

/* `nodes` has, for each rank, the lowest rank of its node. */
weir_status_t weir_topo_create(int size, const int *nodes, weir_topo_t *topo);
void weir_topo_destroy(weir_topo_t *topo);

static inline int weir_group_size(const weir_topo_t *topo, int group)
{
    return topo->starts[group + 1] - topo->starts[group];
}

static inline int weir_index_in_group(const weir_topo_t *topo, int rank)
{
    return topo->index_of[rank] - topo->starts[topo->group_of[rank]];
}

static inline int weir_index_in_node(const weir_topo_t *topo, int rank)
{
    return topo->is_one_node ? rank : weir_index_in_group(topo, rank);
}

static inline bool weir_share_node(const weir_topo_t *topo, int rank, int other)
{
    return topo->is_one_node || topo->group_of[rank] == topo->group_of[other];
}

#endif
