#include "slurm_gpus.h"

#include "text.h"

#include <sys/param.h>

/* With --ntasks-per-gpu, that may be all that asks for GPUs, and a step would get none without it.
 */
static void ask_for_implied_gpus(int ranks, bool is_srun)
{
    const int tasks_per_gpu =
        text_to_number(getenv("SLURM_NTASKS_PER_GPU") ?: getenv("SLURM_NTASKS_PER_TRES"));
    const int tasks = text_to_number(getenv("SLURM_NTASKS"));
    const int nodes = MAX(1, text_to_number(getenv("SLURM_JOB_NUM_NODES")));
    if (tasks_per_gpu < 1 || tasks < 1 || getenv("SLURM_GPUS") || getenv("SLURM_GPUS_PER_NODE"))
        return;
    const int gpus = (MIN(ranks, tasks) - 1) / tasks_per_gpu + 1;
    if (is_srun) /* which spreads even a few ranks over all nodes */
        setenv("SLURM_GPUS", text_format("%d", MAX(gpus, MIN(ranks, nodes))), true);
    else
        setenv("SLURM_GPUS_PER_NODE", text_format("%d", MAX(1, tasks / tasks_per_gpu / nodes)),
               true);
}

/* The option --gpu-bind=none is no cure: with it, Slurm 22.05 shows no GPU at all. */
void slurm_gpus_unbind(int ranks, bool is_srun)
{
    static const char *const binding[] = {"SLURM_GPUS_PER_TASK",  "SLURM_TRES_PER_TASK",
                                          "SLURM_GPU_BIND",       "SLURM_TRES_BIND",
                                          "SLURM_NTASKS_PER_GPU", "SLURM_NTASKS_PER_TRES"};
    ask_for_implied_gpus(ranks, is_srun);
    for (size_t i = 0; i < COUNT_OF(binding); i++)
        unsetenv(binding[i]);
}
