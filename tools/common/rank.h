/* What a launcher tells a process about its place in the job, before MPI starts. */
#ifndef TOOLS_RANK_H
#define TOOLS_RANK_H

#include <stdbool.h>

typedef struct {
    int world;
    int world_size; /* where the launcher does not tell it, the least that it can be */
    int local;      /* -1 under a launcher that is not known */
    int local_size; /* -1 there too, and under Flux on several nodes */
    bool is_on_one_node;
    const char *job;    /* the same for the ranks of a node, and for no other job that runs there */
    const char *source; /* the variable that gave `world` */
} rank_t;

/* Returns false, and the only rank of a job, where no launcher started the process. */
bool rank_from_environment(rank_t *rank);

#endif
