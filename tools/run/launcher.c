#include "launcher.h"

#include "command.h"
#include "complain.h"
#include "quote.h"
#include "slurm_gpus.h"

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

/* What a launcher prints for one option, or nothing if that fails. */
static const char *ask(const char *launcher, const char *option)
{
    words_t command = {0};
    words_add(&command, launcher);
    words_add(&command, option);
    const char *output = NULL;
    return command_run(&command, "", &output) ? output : "";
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

/* The ranks that each host has, but for the last, which may have fewer. Otherwise 0. */
static int even_share(const hosts_t *hosts)
{
    const int share = hosts->first->ranks;
    for (const host_t *host = hosts->first; host; host = host->next)
        if (host->next ? host->ranks != share : host->ranks > share)
            return 0;
    return share;
}

/* Names a host once for each `share` of its ranks. */
static const char *list_names(const hosts_t *hosts, int share)
{
    words_t names = {0};
    for (const host_t *host = hosts->first; host; host = host->next)
        for (int i = 0; i < host->ranks; i += share)
            words_add(&names, host->name);
    return words_join(&names, ",");
}

/* Intel's Hydra ignores -bind-to, takes a:2 for a name, and puts a scheduler's word before -ppn. */
static void add_intel_options(words_t *command, const hosts_t *hosts)
{
    add_all(command, "-genv I_MPI_PIN off");
    if (!hosts->first)
        return;
    const int share = even_share(hosts) ?: 1;
    setenv("I_MPI_JOB_RESPECT_PROCESS_PLACEMENT", "off", true);
    add_all(command, text_format("-ppn %d -hosts %s", share, list_names(hosts, share)));
}

/* PALS would run a copy of weir-run, which cannot find the libraries beside it. */
static void add_pals_options(words_t *command, const hosts_t *hosts)
{
    add_all(command, "--cpu-bind none --no-transfer");
    if (!hosts->first)
        return;
    const int share = even_share(hosts);
    if (!share)
        fail(EXIT_USAGE,
             "PALS gives each host the same number of ranks, and the last what is left: "
             "change -n or the slots");
    add_all(command, text_format("--ppn %d --hosts %s", share, list_names(hosts, share)));
}

/* Several launchers are called mpiexec, and one MPI may run under more than one of them. */
static void add_mpiexec_options(words_t *command, const options_t *options, const hosts_t *hosts)
{
    const char *version = ask(command->items[0], "--version");
    if (strstr(version, "Intel(R) MPI"))
        add_intel_options(command, hosts);
    else if (text_starts_with(version, "mpiexec version "))
        add_pals_options(command, hosts);
    else if (RUN_FOR_OPENMPI)
        add_open_mpi_options(command, options, hosts);
    else
        add_hydra_options(command, hosts);
}

static void add_srun_options(words_t *command, const options_t *options, const hosts_t *hosts)
{
    words_add(command, text_format("--mpi=%s", options->pmi));
    add_all(command, "--cpu-bind=none --export=ALL --kill-on-bad-exit=1 --disable-status");
    /* In a shell from 'srun --pty', the job would wait for the CPUs that the shell holds. */
    if (text_to_number(getenv("SLURM_STEP_ID")) >= 0)
        words_add(command, "--overlap");
    if (hosts->first)
        add_all(command,
                text_format("--distribution=arbitrary --nodelist=%s", list_names(hosts, 1)));
}

/* With a PMI that the MPI does not speak, srun would start N jobs of one rank. */
static bool srun_offers(const char *srun, const char *pmi)
{
    words_t offers = words_split(ask(srun, "--mpi=list"), " \t\n,");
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
    slurm_gpus_unbind(hosts->ranks, launcher_is_srun(launcher));
    if (launcher_is_srun(launcher))
        add_srun_options(&command, options, hosts);
    else
        add_mpiexec_options(&command, options, hosts);
    words_extend(&command, &options->launcher_arguments);
    add_all(&command, text_format("-n %d", hosts->ranks));
    add_rank_command(&command, options);
    return command;
}
