/*
 * An algorithm is a pure function from a rank and a topology to a schedule: a list of steps. Steps
 * name blocks, but not their size or memory. Each output block is written once.
 */
#ifndef WEIR_COLL_ALGO_SCHEDULE_H
#define WEIR_COLL_ALGO_SCHEDULE_H

#include "base/status.h"
#include "coll/layout.h"

typedef enum {
    WEIR_AUTO,
    WEIR_DIRECT,
    WEIR_TWO_PHASE,
    WEIR_RING,
    WEIR_RECURSIVE_DOUBLING,
    WEIR_BRUCK,
    WEIR_BINOMIAL,
    WEIR_PIPELINE,
    WEIR_PAIRWISE,
    WEIR_DISSEMINATION,
    WEIR_ALGORITHMS
} weir_algorithm_t;

/* The topology: ranks in groups, of which only the leaders talk to other groups. Between nodes a
 * group is a node; in a single node each rank is a group. */
typedef struct {
    int size, groups;
    bool is_one_node;
    int *order;  /* the ranks, group by group */
    int *starts; /* each group's first index in `order`, and then the end */
    int *group_of;
} weir_topo_t;

/* `nodes` has, for each rank, the lowest rank of its node. */
weir_status_t weir_topo_create(int size, const int *nodes, weir_topo_t *topo);

/* All ranks in one group, as if theirs were one node of several. */
weir_status_t weir_topo_create_one_group(int size, weir_topo_t *topo);
void weir_topo_destroy(weir_topo_t *topo);

enum { WEIR_TMP = 2, WEIR_SPACES }; /* after WEIR_IN and WEIR_OUT */

typedef struct {
    int space, index;
} weir_place_t;

typedef enum {
    WEIR_DO_SEND,        /* `count` blocks at `from`; more than one only in WEIR_TMP */
    WEIR_DO_RECV,        /* likewise, at `to` */
    WEIR_DO_WAIT,        /* for the messages since the last wait; ends a round */
    WEIR_DO_COPY,        /* to = from */
    WEIR_DO_REDUCE,      /* to = from op other */
    WEIR_DO_NODE_REDUCE, /* to = `from` reduced over the island, whose other ranks wait */
} weir_step_kind_t;

typedef struct {
    weir_step_kind_t kind;
    int peer, count;
    weir_place_t to, from, other;
    bool continues; /* a node reduction's first operand is `to` */
} weir_schedule_step_t;

typedef struct {
    const weir_topo_t *topo;
    weir_collective_kind_t kind;
    weir_algorithm_t algorithm;
    int rank, root;
    /* If not NULL, a GPU reduces the input of each island in this rank's group. For each rank of
     * that group, it has the lowest rank of its island. An island's ranks follow each other. */
    const int *islands;

    /* `parts` and `blocks` are the same on all ranks. Block k of any space is as long as part k %
     * parts. */
    int parts, blocks[WEIR_SPACES];
    int tmp_part; /* if not -1, every block of WEIR_TMP is as long as this part */
    weir_schedule_step_t *steps;
    size_t count, capacity;
    size_t node_steps; /* after these, the island's input has been reduced */
    int in_flight, most_in_flight;
    bool is_out_of_memory;
} weir_schedule_t;

/* Fills in the rest from the first six fields, reusing the memory of the steps. */
weir_status_t weir_schedule_build(weir_schedule_t *schedule);

/* select.c ------------------------------------------------------------------------------------- */

extern const char *const weir_algorithm_names[WEIR_ALGORITHMS];

/* What the settings ask for, or WEIR_AUTO. */
weir_algorithm_t weir_algorithm_forced(weir_collective_kind_t kind);
weir_algorithm_t weir_algorithm_select(const weir_signature_t *signature, const weir_topo_t *topo);
bool weir_is_worth_node_reduce(const weir_signature_t *signature, const weir_topo_t *topo);
bool weir_is_worth_fusing_time_sliced(const weir_signature_t *signature);
weir_coll_proto_t weir_proto_select(const weir_signature_t *signature, int size, bool pushes);

/* For the algorithms --------------------------------------------------------------------------- */

void weir_add_send(weir_schedule_t *schedule, int peer, weir_place_t from, int count);
void weir_add_recv(weir_schedule_t *schedule, int peer, weir_place_t to, int count);
void weir_add_wait(weir_schedule_t *schedule);
void weir_add_copy(weir_schedule_t *schedule, weir_place_t to, weir_place_t from);
void weir_add_reduce(weir_schedule_t *schedule, weir_place_t to, weir_place_t from,
                     weir_place_t other);
void weir_add_node_reduce(weir_schedule_t *schedule, weir_place_t to, weir_place_t from,
                          bool continues);

static inline weir_place_t weir_at(int space, int index)
{
    return (weir_place_t){space, index};
}

/* Group numbers wrap around, so any integer names a group. */
int weir_group(const weir_schedule_t *schedule, int group);
int weir_own_group(const weir_schedule_t *schedule);

/* The root if it is in the group, or else the group's first rank. */
int weir_leader(const weir_schedule_t *schedule, int group);

/* Who reduces the input of a member of this rank's group: the group's leader if it is in the same
 * island, or else that island's first rank. */
int weir_island_leader(const weir_schedule_t *schedule, int member);

#define WEIR_FOR_RANKS_OF(schedule, group, member)                                                 \
    for (int group_ = weir_group(schedule, group), at_ = (schedule)->topo->starts[group_],         \
             (member) = 0;                                                                         \
         at_ < (schedule)->topo->starts[group_ + 1] &&                                             \
         ((member) = (schedule)->topo->order[at_], true);                                          \
         at_++)

/* Fan-in: the leader gets an empty message from every other rank of its group. */
void weir_add_fanin(weir_schedule_t *schedule);

/* Fan-out: passes blocks from the leader to the rest of its group. */
void weir_add_fanout(weir_schedule_t *schedule, weir_place_t place, int count);

void weir_build_direct(weir_schedule_t *schedule);
void weir_build_two_phase(weir_schedule_t *schedule);
void weir_build_barrier(weir_schedule_t *schedule);
void weir_build_broadcast(weir_schedule_t *schedule);
void weir_build_ring_allgather(weir_schedule_t *schedule);
void weir_build_doubling_allgather(weir_schedule_t *schedule);
void weir_build_ring_allreduce(weir_schedule_t *schedule);
void weir_build_doubling_allreduce(weir_schedule_t *schedule);
void weir_build_binomial_reduce(weir_schedule_t *schedule);
void weir_build_pairwise_reduce_scatter(weir_schedule_t *schedule);

#endif
