/*
 * MPICH's MPI_Win_start waits until the number of posts that have arrived, from any ranks, equals
 * its group's size. A second thread that advances MPICH can take in a post for a later epoch too,
 * and then the two are never equal. So where Weir's threads call MPICH, the layer sends the posts
 * as messages of its own, and tells MPICH that it has nothing to check.
 */
#ifndef WEIR_MPI_RMA_POSTS_H
#define WEIR_MPI_RMA_POSTS_H

#include "comm.h"

/* Collective, for MPI_Init and MPI_Finalize. */
void posts_start(void);
void posts_stop(void);

/* Collective, for each new window of the program's. */
void posts_adopt(MPI_Win win, const comm_t *comm);

/* MPI_Win_post and MPI_Win_start. They raise their errors. */
int posts_send(MPI_Group group, int assertion, MPI_Win win);
int posts_await(MPI_Group group, int assertion, MPI_Win win);

#endif
