/* Whether the job's GPUs post their own puts between nodes. */
#ifndef INFO_DOORBELL_H
#define INFO_DOORBELL_H

#include "job.h"

/* Collective. Makes a window, which connects the doorbells if WEIR_DOORBELL asks for them. Returns
 * why this rank has none, or NULL. */
const char *doorbell_try(const job_t *job);

/* Collective. If it is asked for and the job spans nodes, rank 0 prints each rank's state. */
void doorbell_print(const job_t *job);

#endif
