#include "options.h"

#include "arguments.h"
#include "complain.h"
#include "grid.h"

#include <stdlib.h>

enum { KEY_SIZE = 256, KEY_COMM, KEY_DEVICE, KEY_TOLERANCE, KEY_SOLVES };
enum { MOST_SOLVES = 100000 };

static const struct argp_option option_table[] = {
    {"size", KEY_SIZE, "N", 0, "cells a side on each rank, 2 to 1024 (default: 64)", 0},
    {"comm", KEY_COMM, "MODE", 0,
     "mpi, stream, graph or kernel; the last two need a GPU (default: graph on a GPU, else stream)",
     0},
    {"device", KEY_DEVICE, "KIND", 0, "auto (the default: gpu if all ranks have one), cpu or gpu",
     0},
    {"tolerance", KEY_TOLERANCE, "T", 0,
     "stop when the residual has fallen to T times the first (default: 1e-9)", 0},
    {"solves", KEY_SOLVES, "N", 0, "solve N times, for a steadier time a cycle (default: 1)", 0},
    {0},
};

static const char description[] =
    "Solve Poisson's equation in three dimensions by geometric multigrid, on GPUs or CPUs.\v"
    "Sizes with many factors of 2 are the fastest.\n\n"
    "Example:\n"
    "  mpiexec -n 4 weir-poisson --size 64 --comm stream\n\n"
    "Exit status: 0 when converged, 1 after an error, 2 for bad usage.";

/* A silent parse goes on after argp_error, and must be told. */
#define REFUSE(state, ...) (argp_error(state, __VA_ARGS__), EINVAL)

static error_t parse_number(struct argp_state *state, const char *name, const char *argument,
                            int min, int max, int *number)
{
    char *rest = NULL;
    const long value = strtol(argument, &rest, 10);
    if (*rest || value < min || value > max)
        return REFUSE(state, "%s: '%s' is not a whole number from %d to %d", name, argument, min,
                      max);
    *number = (int)value;
    return 0;
}

static error_t parse_tolerance(struct argp_state *state, const char *argument, double *tolerance)
{
    char *rest = NULL;
    *tolerance = strtod(argument, &rest);
    if (*rest || !(*tolerance > 0 && *tolerance < 1))
        return REFUSE(state, "--tolerance: '%s' is not between 0 and 1, such as 1e-9", argument);
    return 0;
}

/* The choices stand in the order of their enum. */
static error_t parse_choice(struct argp_state *state, const char *name, const char *argument,
                            const char *choices, unsigned *choice)
{
    const int index = arguments_choose(state, name, argument, choices);
    *choice = (unsigned)index;
    return index < 0 ? EINVAL : 0;
}

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
    options_t *options = state->input;
    switch (key) {
    case KEY_SIZE:
        return parse_number(state, "--size", argument, 2, LARGEST_SIZE, &options->size);
    case KEY_SOLVES:
        return parse_number(state, "--solves", argument, 1, MOST_SOLVES, &options->solves);
    case KEY_TOLERANCE:
        return parse_tolerance(state, argument, &options->tolerance);
    case KEY_COMM:
        return parse_choice(state, "--comm", argument, "mpi, stream, graph, kernel",
                            &options->comm);
    case KEY_DEVICE:
        return parse_choice(state, "--device", argument, "auto, cpu, gpu", &options->device);
    case ARGP_KEY_ARG:
        return REFUSE(state, "unexpected argument '%s'", argument);
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static bool parse(int argc, char **argv, unsigned flags, options_t *options)
{
    static const struct argp parser = {
        .options = option_table, .parser = parse_option, .doc = description};
    *options = (options_t){.size = 64, .solves = 1, .tolerance = 1e-9, .comm = COMM_DEFAULT};
    return argp_parse(&parser, argc, argv, flags | ARGP_IN_ORDER, NULL, options) == 0;
}

bool options_parse(int argc, char **argv, options_t *options)
{
    return parse(argc, argv, ARGP_SILENT, options);
}

void options_explain(int argc, char **argv)
{
    arguments_prepare("weir-poisson", weir_version());
    parse(argc, argv, 0, &(options_t){0});
    exit(EXIT_USAGE);
}
