/* weir-info shows the machine, the software and the paths in use. See docs/info.md. */
#include "arguments.h"
#include "check/check.h"
#include "complain.h"
#include "job.h"
#include "rank.h"
#include "sections.h"

#include <stdio.h>
#include <weir/info.h>

enum {
    KEY_SETTINGS = 256,
    KEY_TOPOLOGY,
    KEY_CHECK,
    KEY_SECONDS,
    KEY_DEADLINE,
    KEY_ALL_PAIRS,
    KEY_THIS_NETWORK
};
enum { MOST_SECONDS = 1000000 };

typedef struct {
    bool lists_settings;
    const char *topology;
    bool checks;
    bool has_check_option;
    check_options_t check;
} options_t;

static int parse_seconds(struct argp_state *state, const char *option, const char *text, int least)
{
    int seconds = text_to_number(text);
    if (seconds < least || seconds > MOST_SECONDS)
        argp_error(state, "%s: '%s' is not a whole number from %d to %d", option, text, least,
                   MOST_SECONDS);
    return seconds;
}

static void check_options(struct argp_state *state)
{
    const options_t *options = state->input;
    if (options->lists_settings + options->checks + !!options->topology > 1)
        argp_error(state, "choose one of --check, --settings and --topology");
    if (options->has_check_option && !options->checks)
        argp_error(state, "--seconds, --deadline, --all-pairs and --this-network go with --check");
}

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    options_t *options = state->input;
    options->has_check_option |= key >= KEY_SECONDS && key <= KEY_THIS_NETWORK;
    if (key == KEY_SETTINGS)
        options->lists_settings = true;
    else if (key == KEY_TOPOLOGY)
        options->topology = text;
    else if (key == KEY_CHECK)
        options->checks = true;
    else if (key == KEY_SECONDS)
        options->check.seconds = parse_seconds(state, "--seconds", text, 0);
    else if (key == KEY_DEADLINE)
        options->check.deadline = parse_seconds(state, "--deadline", text, 1);
    else if (key == KEY_ALL_PAIRS)
        options->check.lists_all_pairs = true;
    else if (key == KEY_THIS_NETWORK)
        options->check.keeps_network = true;
    else if (key == ARGP_KEY_ARG)
        argp_error(state, "unexpected '%s'", text);
    else if (key == ARGP_KEY_END)
        check_options(state);
    else
        return ARGP_ERR_UNKNOWN;
    return 0;
}

static options_t parse_options(int argc, char **argv)
{
    static const struct argp_option table[] = {
        {"check", KEY_CHECK, NULL, 0,
         "under a launcher: stress each path between each pair of ranks, and check what arrives",
         0},
        {"seconds", KEY_SECONDS, "N", 0,
         "how long the check stresses (default: 20); 0 tries everything once", 0},
        {"deadline", KEY_DEADLINE, "N", 0,
         "seconds after which a step of the check counts as hung (default: 15)", 0},
        {"all-pairs", KEY_ALL_PAIRS, NULL, 0,
         "let the check list each pair's speed, even above 16 ranks", 0},
        {"this-network", KEY_THIS_NETWORK, NULL, 0,
         "let the check try no other values of WEIR_NET, WEIR_GPUDIRECT and WEIR_DOORBELL "
         "than yours",
         0},
        {"settings", KEY_SETTINGS, NULL, 0, "list every WEIR_* variable, with its value and help",
         0},
        {"topology", KEY_TOPOLOGY, "FILE", 0, "show the machine that 'lstopo FILE.xml' saved", 0},
        {0},
    };
    static const struct argp parser = {.options = table,
                                       .parser = parse_option,
                                       .doc =
                                           "Show this machine, its software, and what to change.\v"
                                           "Under a launcher, as in 'weir-run -n 4 weir-info', it "
                                           "also shows the link and the path between "
                                           "each pair of ranks.\n\n"
                                           "Example:\n  weir-run -n 8 weir-info --check\n\n"
                                           "Exit status: 0, with or without advice; 1 after a "
                                           "failure, a failed check or a bad setting; 2 for "
                                           "bad usage."};
    options_t options = {.check = {.seconds = 20, .deadline = 15}};
    arguments_prepare("weir-info", weir_version());
    argp_parse(&parser, argc, argv, 0, NULL, &options);
    return options;
}

static void check_settings(void)
{
    fflush(stdout);
    if (weir_info_check_settings() != WEIR_OK)
        fail(EXIT_FAILURE, "%s", weir_last_error());
}

static void print_advice(const words_t *advice)
{
    if (advice->count > 0)
        printf("\nWhat to change\n  %s\n", words_join(advice, "\n  "));
}

static void show_this_machine(void)
{
    rank_t launched;
    rank_from_environment(&launched);
    const machine_t *machine = machine_load(NULL, 0);
    /* This much is shown even if the MPI cannot start. */
    if (launched.world == 0) {
        printf("Host %s\n", machine_host_name());
        hardware_print(machine);
    }
    check_settings();

    int level = 0;
    int rank = 0;
    int size = 0;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    words_t advice = {0};
    bool reports = rank == 0 && launched.world == 0;
    if (reports)
        software_print(machine, &advice);
    if (size > 1)
        paths_print(machine, &advice);
    else if (launched.world_size > 1)
        words_add(&advice, job_describe_wrong_launcher(launched.world_size));
    if (reports)
        print_advice(&advice);
    MPI_Finalize();
}

int main(int argc, char **argv)
{
    options_t options = parse_options(argc, argv);
    if (options.checks)
        return check_run(&options.check);
    if (options.lists_settings) {
        settings_print();
        check_settings();
    } else if (options.topology) {
        const machine_t *machine = machine_load(options.topology, 0);
        printf("Topology %s\n", options.topology);
        hardware_print(machine);
    } else {
        show_this_machine();
    }
    return finish_output();
}
