/* The network between the job's nodes, as each rank has it. */
#ifndef INFO_NETWORK_H
#define INFO_NETWORK_H

#include "job.h"

/* Collective, after job_find_links. If the job spans nodes, rank 0 prints each rank's transport and
 * adapter, and the pairs that have GPUDirect RDMA. */
void network_print(const job_t *job);

const char *network_part(const job_t *job, weir_network_part_t part);

bool network_has_gpudirect(const job_t *job);

#endif
