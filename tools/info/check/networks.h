/* Trying each way between nodes that is built, to find the fastest. */
#ifndef INFO_NETWORKS_H
#define INFO_NETWORKS_H

#include "visits.h"

/* Collective, after the summary. Gives each way one round of about so long, and replaces the job's
 * communicator. Rank 0 prints the outcome. Returns whether every payload was right. */
bool networks_compare(check_t *check, double seconds);

#endif
