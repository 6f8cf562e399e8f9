#include "rank.h"

#include "text.h"

#include <limits.h>
#include <sys/param.h>
#include <unistd.h>

typedef struct {
    const char *world, *world_size, *local, *local_size;
    const char *job; /* or NULL */
} variables_t;

/* These launchers may start their daemons with Flux or srun, whose variables the ranks inherit. */
static const variables_t inner_launchers[] = {
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK",
     "OMPI_COMM_WORLD_LOCAL_SIZE", NULL},
    {"MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE", "MV2_COMM_WORLD_LOCAL_RANK",
     "MV2_COMM_WORLD_LOCAL_SIZE", NULL},
    /* Hydra, of MPICH and Intel MPI */
    {"PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS", NULL},
    /* LSF's jsrun, and its Platform MPI */
    {"JSM_NAMESPACE_RANK", "JSM_NAMESPACE_SIZE", "JSM_NAMESPACE_LOCAL_RANK",
     "JSM_NAMESPACE_LOCAL_SIZE", NULL},
    {"MPI_RANKID", "MPI_NRANKS", "MPI_LOCALRANKID", "MPI_LOCALNRANKS", NULL},
    /* Cray's PALS, which tells no size where it speaks PMIx */
    {"PALS_RANKID", "PMI_SIZE", "PALS_LOCAL_RANKID", "PALS_LOCAL_SIZE", "PALS_APID"},
    /* The user's own, under any other */
    {"RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE", NULL},
};

/* A shell that srun started on a Cray has these too, and hands them down to the next srun. */
static const variables_t cray_pmi = {"PMI_RANK", "PMI_SIZE", "PMI_LOCAL_RANK", "PMI_LOCAL_SIZE",
                                     "PALS_APID"};

/* Each is a rank in the job, and so shows that some launcher is at work. */
static const char *const signs[] = {"PMI_RANK",
                                    "PMIX_RANK",
                                    "PMI_ID",
                                    "OMPI_COMM_WORLD_RANK",
                                    "MV2_COMM_WORLD_RANK",
                                    "MPIRUN_RANK",
                                    "JSM_NAMESPACE_RANK",
                                    "MPI_RANKID",
                                    "PALS_RANKID",
                                    "FLUX_TASK_RANK",
                                    "ALPS_APP_PE",
                                    "MP_CHILD",
                                    "MPT_MPI_RANK"};

static int number_in(const char *variable)
{
    return text_to_number(getenv(variable));
}

/* Without a name, the job is known by the daemon that started all its ranks here. */
static const char *job_in(const char *variable)
{
    return getenv(variable ?: "") ?: getenv("PMIX_NAMESPACE") ?: text_format("%d", getppid());
}

static int least_size(const rank_t *rank)
{
    return MAX(MIN(rank->world, INT_MAX - 1) + 1, rank->local_size);
}

/* Completes a rank, unless its numbers are missing or do not fit together. */
static bool complete(rank_t *rank)
{
    rank->is_on_one_node = rank->world_size == rank->local_size;
    if (rank->world_size < 0)
        rank->world_size = least_size(rank);
    return rank->world >= 0 && rank->world < rank->world_size && rank->local >= 0 &&
           rank->local < rank->local_size && rank->local_size <= rank->world_size;
}

static bool read_variables(const variables_t *names, rank_t *rank)
{
    *rank = (rank_t){number_in(names->world),   number_in(names->world_size),
                     number_in(names->local),   number_in(names->local_size),
                     .job = job_in(names->job), .source = names->world};
    return complete(rank);
}

static bool read_flux(rank_t *rank)
{
    /* A job's id is unique only within its instance of Flux, but its folder is so in the node. */
    static const variables_t flux = {"FLUX_TASK_RANK", "FLUX_JOB_SIZE", "FLUX_TASK_LOCAL_ID",
                                     "FLUX_JOB_SIZE", "FLUX_JOB_TMPDIR"};
    if (!read_variables(&flux, rank))
        return false;
    if (number_in("FLUX_JOB_NNODES") > 1) {
        rank->local_size = -1;
        rank->is_on_one_node = false;
    }
    return true;
}

/* The list has a count for each node, and runs of equal counts: 4(x2),3. */
static int slurm_tasks_on(int node)
{
    words_t runs = words_split(getenv("SLURM_STEP_TASKS_PER_NODE") ?: "", ",");
    for (int i = 0; i < runs.count; i++) {
        words_t parts = words_split(runs.items[i], "(x)");
        node -= parts.count > 1 ? text_to_number(parts.items[1]) : 1;
        if (node < 0 && parts.count > 0)
            return text_to_number(parts.items[0]);
    }
    return -1;
}

/* Whether Slurm's task is another launcher, or its daemon. A 0 may be left over from a shell. */
static bool is_overruled(int task)
{
    bool differs = false;
    for (size_t i = 0; i < COUNT_OF(signs); i++) {
        if (number_in(signs[i]) == task && task > 0)
            return false;
        differs |= number_in(signs[i]) > 0;
    }
    return differs;
}

static bool read_slurm(rank_t *rank)
{
    *rank =
        (rank_t){number_in("SLURM_PROCID"),
                 number_in("SLURM_STEP_NUM_TASKS"),
                 number_in("SLURM_LOCALID"),
                 slurm_tasks_on(number_in("SLURM_NODEID")),
                 .job = text_format("%d.%d", number_in("SLURM_JOB_ID"), number_in("SLURM_STEP_ID")),
                 .source = "SLURM_PROCID"};
    return complete(rank) && !is_overruled(rank->world);
}

static void take_if_higher(rank_t *rank, const char *variable, int world)
{
    if (world > rank->world) {
        rank->world = world;
        rank->source = variable;
    }
}

/* A batch script has Slurm's and LSF's numbers too, as their first task. LSF counts from 1. */
static bool read_unknown(rank_t *rank)
{
    *rank = (rank_t){.world = -1, .local = -1, .local_size = -1};
    for (size_t i = 0; i < COUNT_OF(signs); i++)
        take_if_higher(rank, signs[i], number_in(signs[i]));
    if (number_in("SLURM_PROCID") > 0)
        take_if_higher(rank, "SLURM_PROCID", number_in("SLURM_PROCID"));
    if (number_in("LSF_PM_TASKID") > 1)
        take_if_higher(rank, "LSF_PM_TASKID", number_in("LSF_PM_TASKID") - 1);
    rank->world_size = MAX(number_in("PMI_SIZE"), least_size(rank));
    return rank->world > 0 || (rank->world == 0 && number_in("PMI_SIZE") != 1);
}

bool rank_from_environment(rank_t *rank)
{
    for (size_t i = 0; i < COUNT_OF(inner_launchers); i++)
        if (read_variables(&inner_launchers[i], rank))
            return true;
    if (read_flux(rank) || read_slurm(rank) || read_variables(&cray_pmi, rank) ||
        read_unknown(rank))
        return true;
    *rank = (rank_t){.world_size = 1,
                     .local_size = 1,
                     .is_on_one_node = true,
                     .job = text_format("%d", getpid())};
    return false;
}
