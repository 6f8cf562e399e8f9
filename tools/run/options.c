#include "options.h"

#include "arguments.h"
#include "quote.h"

#include <fnmatch.h>
#include <string.h>

enum { RANKS_MAX = 1 << 20 };
enum { GROUP_LAUNCH = 1, GROUP_RANK, GROUP_BATCH, GROUP_ACTION };

enum {
    KEY_RANKS = 'n',
    KEY_HOSTS = 'H',
    KEY_ENV = 'x',
    KEY_VERBOSE = 'v',
    KEY_HOSTFILE = 256,
    KEY_LAUNCHER,
    KEY_LAUNCHER_ARGUMENT,
    KEY_PMI,
    KEY_MAP,
    KEY_TOPOLOGY,
    KEY_NO_BIND,
    KEY_CUDA_AWARE,
    KEY_PROFILE,
    KEY_PROFILE_FILE,
    KEY_MPS,
    KEY_LOG_FOLDER,
    KEY_LOG_MODE,
    KEY_NODES,
    KEY_GPUS_PER_NODE,
    KEY_CPUS_PER_RANK,
    KEY_TIME,
    KEY_MODULE,
    KEY_DRY_RUN,
    KEY_PLACE,
    KEY_SBATCH
};

static const struct argp_option option_table[] = {
    {NULL, 0, NULL, 0, "The job:", GROUP_LAUNCH},
    {"ranks", KEY_RANKS, "N", 0, "ranks in all (default: the hosts' slots, or Slurm's tasks)",
     GROUP_LAUNCH},
    {"hosts", KEY_HOSTS, "LIST", 0, "hosts, with or without slots: a:4,b:4", GROUP_LAUNCH},
    {"hostfile", KEY_HOSTFILE, "FILE", 0, "lines such as 'a', 'a slots=4' or 'a:4'", GROUP_LAUNCH},
    {"launcher", KEY_LAUNCHER, "PROGRAM", 0, "srun, or an mpiexec of Weir's MPI", GROUP_LAUNCH},
    {"launcher-arg", KEY_LAUNCHER_ARGUMENT, "WORD", 0, "pass a word to the launcher; repeatable",
     GROUP_LAUNCH},

    {NULL, 0, NULL, 0, "Each rank:", GROUP_RANK},
    {"map", KEY_MAP, "FILE", 0, "override the placement with lines such as 'node* 0 gpu=3'",
     GROUP_RANK},
    {"topology", KEY_TOPOLOGY, "FILE", 0, "take the machine from hwloc's XML", GROUP_RANK},
    {"no-bind", KEY_NO_BIND, NULL, 0, "bind to neither CPUs nor memory", GROUP_RANK},
    {"cuda-aware", KEY_CUDA_AWARE, NULL, 0, "let MPI take GPU pointers: preload libweir-mpi",
     GROUP_RANK},
    {"profile", KEY_PROFILE, "LEVEL", OPTION_ARG_OPTIONAL,
     "profile the communication: summary (the default) or all", GROUP_RANK},
    {"profile-file", KEY_PROFILE_FILE, "FILE", 0, "write the profile as CSV", GROUP_RANK},
    {"mps", KEY_MPS, NULL, 0, "run a private MPS daemon on each node", GROUP_RANK},
    {"log-dir", KEY_LOG_FOLDER, "DIR", 0, "append each rank's output to its own files", GROUP_RANK},
    {"log-mode", KEY_LOG_MODE, "MODE", 0, "apart (the default), merged, stdout or stderr",
     GROUP_RANK},
    {"env", KEY_ENV, "NAME[=VALUE]", 0, "set or pass on a variable; repeatable", GROUP_RANK},
    {"pmi", KEY_PMI, "TYPE", 0,
     "how the MPI finds its ranks, as for srun --mpi (default: the one that Weir's MPI speaks)",
     GROUP_RANK},
    {"verbose", KEY_VERBOSE, NULL, 0, "each rank says where it runs", GROUP_RANK},

    {NULL, 0, NULL, 0, "With --sbatch:", GROUP_BATCH},
    {"nodes", KEY_NODES, "N", 0, "nodes to ask for (default: 1)", GROUP_BATCH},
    {"gpus-per-node", KEY_GPUS_PER_NODE, "N", 0, "GPUs; without -n, each gets a rank", GROUP_BATCH},
    {"cpus-per-rank", KEY_CPUS_PER_RANK, "N", 0, "CPUs (default: 2)", GROUP_BATCH},
    {"time", KEY_TIME, "TIME", 0, "the time limit, such as 30 (minutes) or 1:30:00", GROUP_BATCH},
    {"module", KEY_MODULE, "NAME", 0, "a module to load; repeatable", GROUP_BATCH},

    {NULL, 0, NULL, 0, "In place of a launch:", GROUP_ACTION},
    {"dry-run", KEY_DRY_RUN, NULL, 0, "show the placement and the command", GROUP_ACTION},
    {"place", KEY_PLACE, NULL, 0, "place one rank, under your own mpirun or srun", GROUP_ACTION},
    {"sbatch", KEY_SBATCH, NULL, 0, "print a batch script for Slurm", GROUP_ACTION},
    {0},
};

static const char description[] =
    "Start an MPI job, and give each rank a GPU with the cores, memory and network adapter near "
    "it.\v"
    "Examples:\n"
    "  weir-run -n 8 --hostfile hosts --cuda-aware ./solver input.dat\n"
    "  mpiexec -n 8 weir-run --place ./solver\n"
    "  weir-run --sbatch --nodes 2 --gpus-per-node 4 --time 30 ./solver >job.sh\n\n"
    "Exit status: the job's; 2 for bad usage; 126 or 127 if a program cannot be run; 128 + N after "
    "signal N.";

typedef struct {
    options_t *options;
    const char *batch_option; /* the last that was given */
    bool has_log_mode;
} parser_t;

static const struct argp_option *find_option(int key)
{
    for (size_t i = 0; i < COUNT_OF(option_table); i++)
        if (option_table[i].name && option_table[i].key == key)
            return &option_table[i];
    return NULL;
}

static int parse_count(struct argp_state *state, int key, const char *text, int least)
{
    int count = text_to_number(text);
    if (key == KEY_RANKS && *text == 'p')
        argp_error(state, "write -n in place of -np");
    if (count < least || count > RANKS_MAX)
        argp_error(state, "--%s: '%s' is not a number from %d to %d", find_option(key)->name, text,
                   least, RANKS_MAX);
    return count;
}

static const char *parse_time(struct argp_state *state, const char *text)
{
    if (fnmatch("?(+([0-9])-)+([0-9])?(:+([0-9]))?(:+([0-9]))", text, FNM_EXTMATCH) != 0)
        argp_error(state, "--time: '%s' is not MINUTES, HOURS:MINUTES:SECONDS or DAYS-HOURS", text);
    return text;
}

static const char *parse_variable(struct argp_state *state, const char *text)
{
    if (fnmatch("[[:alpha:]_]*([[:alnum:]_])?(=*)", text, FNM_EXTMATCH) != 0)
        argp_error(state, "--env: '%s' is not NAME or NAME=VALUE", text);
    return text;
}

static void parse_launch_option(struct argp_state *state, options_t *options, int key, char *text)
{
    if (key == KEY_RANKS)
        options->ranks = parse_count(state, key, text, 1);
    else if (key == KEY_HOSTS)
        options->hosts = text;
    else if (key == KEY_HOSTFILE)
        options->hostfile = text;
    else if (key == KEY_LAUNCHER)
        options->launcher = text;
    else if (key == KEY_ENV)
        words_add(&options->exports, parse_variable(state, text));
    else
        words_add(&options->launcher_arguments, text);
}

static void parse_rank_option(struct argp_state *state, options_t *options, int key, char *text)
{
    switch (key) {
    case KEY_MAP:
        options->map = text;
        break;
    case KEY_TOPOLOGY:
        options->topology = text;
        break;
    case KEY_PMI:
        options->pmi = text;
        break;
    case KEY_PROFILE_FILE:
        options->profile_file = text;
        break;
    case KEY_LOG_FOLDER:
        options->log_folder = text;
        break;
    case KEY_PROFILE:
        options->profile = *text ? text : "summary";
        arguments_choose(state, "--profile", options->profile, "summary, all");
        break;
    case KEY_LOG_MODE:
        options->log_mode =
            arguments_choose(state, "--log-mode", text, "apart, merged, stdout, stderr");
        break;
    case KEY_ENV:
        words_add(&options->variables, parse_variable(state, text));
        break;
    default:
        options->binds &= key != KEY_NO_BIND;
        options->is_cuda_aware |= key == KEY_CUDA_AWARE;
        options->uses_mps |= key == KEY_MPS;
        options->is_verbose |= key == KEY_VERBOSE;
    }
}

static void parse_batch_option(struct argp_state *state, batch_options_t *batch, int key,
                               char *text)
{
    if (key == KEY_NODES)
        batch->nodes = parse_count(state, key, text, 1);
    else if (key == KEY_GPUS_PER_NODE)
        batch->gpus_per_node = parse_count(state, key, text, 0);
    else if (key == KEY_CPUS_PER_RANK)
        batch->cpus_per_rank = parse_count(state, key, text, 1);
    else if (key == KEY_TIME)
        batch->time = parse_time(state, text);
    else
        words_add(&batch->modules, text);
}

static const char *spell(const struct argp_option *option, const char *text)
{
    return text_format("--%s%s%s", option->name, *text ? "=" : "", text);
}

static void take_option(struct argp_state *state, const struct argp_option *option, char *text)
{
    parser_t *parser = state->input;
    options_t *options = parser->options;
    int key = option->key;
    if (text && !*text)
        argp_error(state, "--%s: the value is empty", option->name);
    if (!text)
        text = "";
    /* A bare name is the launcher's to pass on, which keeps the value off command lines. */
    if (option->group == GROUP_LAUNCH || (key == KEY_ENV && !strchr(text, '='))) {
        parse_launch_option(state, options, key, text);
        words_add(&options->launch_words, spell(option, text));
    } else if (option->group == GROUP_RANK) {
        parse_rank_option(state, options, key, text);
        words_add(&options->rank_words, spell(option, text));
    } else if (option->group == GROUP_BATCH) {
        parse_batch_option(state, &options->batch, key, text);
        parser->batch_option = option->name;
    }
    parser->has_log_mode |= key == KEY_LOG_MODE;
    options->is_dry_run |= key == KEY_DRY_RUN;
    options->is_place_step |= key == KEY_PLACE;
    options->is_sbatch |= key == KEY_SBATCH;
}

static void check_together(struct argp_state *state)
{
    const parser_t *parser = state->input;
    const options_t *options = parser->options;
    if (options->is_dry_run + options->is_place_step + options->is_sbatch > 1)
        argp_error(state, "choose one of --dry-run, --place and --sbatch");
    if (options->program.count == 0 && !options->is_dry_run)
        argp_error(state, "name a program to run");
    if (options->hosts && options->hostfile)
        argp_error(state, "choose one of --hosts and --hostfile");
    if (options->is_sbatch && (options->hosts || options->hostfile))
        argp_error(state, "with --sbatch, Slurm chooses the hosts: give --nodes");
    if (options->is_place_step && options->launch_words.count > 0)
        argp_error(state, "with --place, %s is for your own launcher",
                   options->launch_words.items[0]);
    if (parser->batch_option && !options->is_sbatch)
        argp_error(state, "--%s goes with --sbatch", parser->batch_option);
    if (parser->has_log_mode && !options->log_folder)
        argp_error(state, "--log-mode goes with --log-dir");
}

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    const struct argp_option *option = find_option(key);
    if (option) {
        take_option(state, option, text);
    } else if (key == ARGP_KEY_ARGS) {
        parser_t *parser = state->input;
        while (state->next < state->argc)
            words_add(&parser->options->program, state->argv[state->next++]);
    } else if (key == ARGP_KEY_SUCCESS) {
        check_together(state);
    } else {
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

options_t options_parse(int argc, char **argv)
{
    static const struct argp argp = {.options = option_table,
                                     .parser = parse_option,
                                     .args_doc = "PROGRAM [ARGUMENT...]",
                                     .doc = description};
    options_t options = {.pmi = RUN_PMI, .binds = true, .batch = {.nodes = 1, .cpus_per_rank = 2}};
    options.was_encoded = argc > 1 && strcmp(argv[1], OPTION_ENCODED) == 0;
    if (options.was_encoded) {
        argv[1] = "--place";
        for (int i = 2; i < argc; i++)
            argv[i] = quote_decode(argv[i]);
    }
    arguments_prepare("weir-run", RUN_VERSION);
    argp_parse(&argp, argc, argv, ARGP_IN_ORDER, NULL, &(parser_t){.options = &options});
    return options;
}
