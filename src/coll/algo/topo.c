#include "coll/algo/topo.h"

#include <stdlib.h>

weir_status_t weir_topo_create(int size, const int *nodes, weir_topo_t *topo)
{
    int *memory = calloc(4 * (size_t)size + 2, sizeof *memory);
    if (!memory)
        return weir_fail_memory("a collective");
    *topo = (weir_topo_t){.size = size,
                          .is_one_node = true,
                          .order = memory,
                          .index_of = memory + size,
                          .group_of = memory + 2 * (size_t)size,
                          .starts = memory + 3 * (size_t)size};
    for (int rank = 0; rank < size; rank++)
        topo->is_one_node &= nodes[rank] == 0;
    /* A counting sort. Counting at index + 2 leaves the starts right once the ranks are placed. */
    for (int rank = 0; rank < size; rank++) {
        const bool is_first = topo->is_one_node || nodes[rank] == rank;
        topo->group_of[rank] = is_first ? topo->groups++ : topo->group_of[nodes[rank]];
        if (++topo->starts[topo->group_of[rank] + 2] > topo->largest_group)
            topo->largest_group++;
    }
    for (int group = 2; group <= topo->groups; group++)
        topo->starts[group] += topo->starts[group - 1];
    for (int rank = 0; rank < size; rank++) {
        topo->index_of[rank] = topo->starts[topo->group_of[rank] + 1]++;
        topo->order[topo->index_of[rank]] = rank;
    }
    topo->smallest_group = size;
    for (int group = 0; group < topo->groups; group++)
        if (weir_group_size(topo, group) < topo->smallest_group)
            topo->smallest_group = weir_group_size(topo, group);
    return WEIR_OK;
}

void weir_topo_destroy(weir_topo_t *topo)
{
    free(topo->order);
}
