#include "launcher.h"

#include "command.h"
#include "complain.h"
#include "quote.h"

#include <fnmatch.h>
#include <string.h>
#include <unistd.h>

/* MPICH and srun hand the whole environment to other nodes, but Open MPI only what it is told. */
static const char exported[] = "@(PATH|LD_LIBRARY_PATH|LD_PRELOAD|PYTHONPATH|"
                               "@(WEIR|CUDA|UCX|NCCL|NVSHMEM|OMP|COMM|MP|HWLOC)_*([[:alnum:]_]))";

static void add_all(words_t *command, const char *words)
{
    words_t split = words_split(words, " ");
    words_extend(command, &split);
}

static void add_host_counts(words_t *command, const char *option, const hosts_t *hosts)
{
    words_t list = {0};
    for (const host_t *host = hosts->first; host; host = host->next)
        words_add(&list, text_format("%s:%d", host->name, host->ranks));
    if (list.count > 0)
        add_all(command, text_format("%s %s", option, words_join(&list, ",")));
}

static void add_open_mpi_options(words_t *command, const options_t *options, const hosts_t *hosts)
{
    add_all(command, "--bind-to none --oversubscribe");
    add_host_counts(command, "--host", hosts);
    for (int i = 0; i < options->exports.count; i++)
        add_all(command, text_format("-x %s", options->exports.items[i]));
    for (char **entry = environ; *entry; entry++) {
        const char *name = text_format("%.*s", (int)strcspn(*entry, "="), *entry);
        if (fnmatch(exported, name, FNM_EXTMATCH) == 0)
            add_all(command, text_format("-x %s", name));
    }
}

static void add_hydra_options(words_t *command, const hosts_t *hosts)
{
    add_all(command, "-bind-to none");
    add_host_counts(command, "-hosts", hosts);
}

static void add_srun_options(words_t *command, const options_t *options, const hosts_t *hosts)
{
    words_add(command, text_format("--mpi=%s", options->pmi));
    add_all(command, "--cpu-bind=none --export=ALL --kill-on-bad-exit=1 --disable-status");
    /* These would hide each task's GPU from the others, and CUDA IPC with it. The option
     * --gpu-bind=none is no cure: with it, Slurm 22.05 shows no GPU at all. */
    unsetenv("SLURM_GPUS_PER_TASK");
    unsetenv("SLURM_TRES_PER_TASK");
    /* In a shell from 'srun --pty', the job would wait for the CPUs that the shell holds. */
    if (text_to_number(getenv("SLURM_STEP_ID")) >= 0)
        words_add(command, "--overlap");
    words_t nodes = {0};

    for (const host_t *host = hosts->first; host; host = host->next)
        for (int i = 0; i < host->ranks; i++)
            words_add(&nodes, host->name);
    if (nodes.count > 0)
        add_all(command,
                text_format("--distribution=arbitrary --nodelist=%s", words_join(&nodes, ",")));
}

/* With a PMI that the MPI does not speak, srun would start N jobs of one rank. */
static bool srun_offers(const char *srun, const char *pmi)
{
    words_t command = {0};
    words_add(&command, srun);
    words_add(&command, "--mpi=list");
    const char *output = NULL;
    if (!command_run(&command, "", &output))
        return false;
    words_t offers = words_split(output, " \t\n,");
    for (int i = 0; i < offers.count; i++)
        if (strcmp(offers.items[i], pmi) == 0)
            return true;
    return false;
}

bool launcher_is_srun(const char *launcher)
{
    return strcmp(basename(launcher), "srun") == 0;
}

/* On another machine the MPI may lie elsewhere. */
static const char *own_mpiexec(void)
{
    return access(RUN_MPIEXEC, X_OK) == 0 ? RUN_MPIEXEC : basename(RUN_MPIEXEC);
}

static const char *choose_launcher(const options_t *options)
{
    const char *named = options->launcher;
    if (named && launcher_is_srun(named) && !srun_offers(named, options->pmi))
        fail(EXIT_FAILURE, "'%s --mpi=list' does not offer %s, which the MPI needs: see --pmi",
             named, options->pmi);
    if (named || !getenv("SLURM_JOB_ID"))
        return named ? named : own_mpiexec();
    /* Where the MPI is of no known family, only its own launcher is safe. */
    if (strcmp(options->pmi, "none") == 0 && strcmp(RUN_PMI, "none") == 0)
        return own_mpiexec();
    if (srun_offers("srun", options->pmi))
        return "srun";
    complain("using %s, as 'srun --mpi=list' does not offer %s", own_mpiexec(), options->pmi);
    return own_mpiexec();
}

static void add_rank_command(words_t *command, const options_t *options)
{
    words_t words = {0};
    words_extend(&words, &options->rank_words);
    if (options->program.count > 0 && *options->program.items[0] == '-')
        words_add(&words, "--");
    words_extend(&words, &options->program);
    words_add(command, command_own_path());
    words_add(command, OPTION_ENCODED);
    for (int i = 0; i < words.count; i++)
        words_add(command, quote_encode(words.items[i]));
}

words_t launcher_command(const options_t *options, const hosts_t *hosts)
{
    for (int i = 0; i < options->exports.count; i++)
        if (!getenv(options->exports.items[i]))
            fail(EXIT_USAGE, "--env: %s is not set", options->exports.items[i]);
    words_t command = {0};
    const char *launcher = choose_launcher(options);
    words_add(&command, launcher);
    if (launcher_is_srun(launcher))
        add_srun_options(&command, options, hosts);
    else if (RUN_FOR_OPENMPI)
        add_open_mpi_options(&command, options, hosts);
    else
        add_hydra_options(&command, hosts);
    words_extend(&command, &options->launcher_arguments);
    add_all(&command, text_format("-n %d", hosts->ranks));
    add_rank_command(&command, options);
    return command;
}
