#ifndef RUN_OWN_RANK_H
#define RUN_OWN_RANK_H

#include "options.h"
#include "rank.h"

/* This process's place in its job, in full. Stops where that would be a guess, or where the MPI
 * would not find the same job. */
rank_t own_rank_find(const options_t *options);

#endif
