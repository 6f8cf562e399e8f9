/* Who meets whom. In a round, each rank has at most one partner. */
#ifndef INFO_ROUNDS_H
#define INFO_ROUNDS_H

enum { NO_PARTNER = -1 };

typedef struct {
    int in_a_node;     /* the first rounds, in which the ranks of each node meet */
    int between_nodes; /* the rest: every two nodes meet once, before any two meet again */
    int nodes;
    int *starts;     /* of each node in `members`, and then their end */
    int *members;    /* the ranks, node by node */
    int node, index; /* this rank's node, and its place there */
} rounds_t;

/* `leaders` has, for each rank, the lowest rank of its node. */
rounds_t rounds_make(const int *leaders, int ranks, int rank);

int rounds_partner(const rounds_t *rounds, int round);

/* The most nodes that a node has not met, after so many rounds between nodes. */
int rounds_nodes_unmet(const rounds_t *rounds, int done);

#endif
