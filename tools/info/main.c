/* weir-info shows the machine, the software and the paths in use. See docs/info.md. */
#include "arguments.h"
#include "complain.h"
#include "rank.h"
#include "sections.h"

#include <stdio.h>
#include <weir/info.h>

enum { KEY_SETTINGS = 256, KEY_TOPOLOGY };

typedef struct {
    bool lists_settings;
    const char *topology;
} options_t;

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    options_t *options = state->input;
    if (key == KEY_SETTINGS)
        options->lists_settings = true;
    else if (key == KEY_TOPOLOGY)
        options->topology = text;
    else if (key == ARGP_KEY_ARG)
        argp_error(state, "unexpected '%s'", text);
    else if (key == ARGP_KEY_END && options->lists_settings && options->topology)
        argp_error(state, "choose one of --settings and --topology");
    else
        return ARGP_ERR_UNKNOWN;
    return 0;
}

static options_t parse_options(int argc, char **argv)
{
    static const struct argp_option table[] = {
        {"settings", KEY_SETTINGS, NULL, 0, "list every WEIR_* variable, with its value and help",
         0},
        {"topology", KEY_TOPOLOGY, "FILE", 0, "show the machine that 'lstopo FILE.xml' saved", 0},
        {0},
    };
    static const struct argp parser = {
        .options = table,
        .parser = parse_option,
        .doc = "Show this machine, its software, and what to change.\v"
               "Under a launcher, as in 'weir-run -n 4 weir-info', it also shows the path between "
               "each pair of ranks.\n\n"
               "Exit status: 0, with or without advice; 1 after a failure or a bad setting; 2 for "
               "bad usage."};
    options_t options = {0};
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
        words_add(&advice, text_format("The launcher started %d jobs of one rank, as it does not "
                                       "suit this MPI: use weir-run.",
                                       launched.world_size));
    if (reports)
        print_advice(&advice);
    MPI_Finalize();
}

int main(int argc, char **argv)
{
    options_t options = parse_options(argc, argv);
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
