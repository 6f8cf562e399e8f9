#ifndef RUN_SLURM_GPUS_H
#define RUN_SLURM_GPUS_H

#include <stdbool.h>

/* Changes what srun inherits from an allocation, so that each task sees all the GPUs of its node,
 * as CUDA IPC needs. Without `is_srun`, the tasks are an mpiexec's daemons, one for each node. */
void slurm_gpus_unbind(int ranks, bool is_srun);

#endif
