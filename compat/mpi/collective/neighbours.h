/* A rank's neighbours in a communicator's topology, in the order of their blocks. */
#ifndef WEIR_MPI_COLLECTIVE_NEIGHBOURS_H
#define WEIR_MPI_COLLECTIVE_NEIGHBOURS_H

#include "comm.h"

struct neighbours {
    int sources, targets;
    bool is_cartesian;
    int ranks[]; /* the sources, and then the targets */
};

/* NULL if it has no topology. The communicator keeps the list. */
const neighbours_t *neighbours_of(comm_t *comm);

#endif
