#include "options.h"

#include "arguments.h"
#include "formats/rule.h"
#include "start/course.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    KEY_INPUT = 256,
    KEY_RANDOM,
    KEY_SEED,
    KEY_SIZE,
    KEY_EDGES,
    KEY_RULE,
    KEY_GENERATIONS,
    KEY_UNTIL,
    KEY_OUTPUT,
    KEY_PNG,
    KEY_CHECKPOINT,
    KEY_EVERY,
    KEY_STATS,
    KEY_STATS_EVERY,
    KEY_PROGRESS,
    KEY_DEVICE,
    KEY_SIMD,
    KEY_EXCHANGE,
    KEY_GHOST_ROWS,
};

enum { COURSE_PATTERN, COURSE_SIZE, COURSE_ITERATIONS, COURSE_THREADS, COURSE_ARGUMENTS };

static const struct argp_option option_table[] = {
    {NULL, 0, NULL, 0, "The start:", 1},
    {"input", KEY_INPUT, "FILE", 0, "a pattern in RLE or .cells, or a checkpoint", 0},
    {"random", KEY_RANDOM, "DENSITY", 0, "a soup with this share of live cells, 0 to 1", 0},
    {"seed", KEY_SEED, "S", 0, "which soup (default: 1)", 0},
    {NULL, 0, NULL, 0, "The world (by default as the file says):", 2},
    {"size", KEY_SIZE, "WxH", 0, "its width and height", 0},
    {"edges", KEY_EDGES, "KIND", 0, "torus (the default) or dead", 0},
    {"rule", KEY_RULE, "RULE", 0, "such as B3/S23 (default without a file: HighLife, B36/S23)", 0},
    {NULL, 0, NULL, 0, "How long:", 3},
    {"generations", KEY_GENERATIONS, "N", 0, "run N more generations", 0},
    {"until", KEY_UNTIL, "G", 0, "run to generation G, from wherever the file stands", 0},
    {NULL, 0, NULL, 0, "Results:", 4},
    {"output", KEY_OUTPUT, "FILE", 0, "the last generation as RLE", 0},
    {"png", KEY_PNG, "FILE", 0, "a picture of it, at most 2048 pixels a side", 0},
    {"checkpoint", KEY_CHECKPOINT, "FILE", 0, "the world as PBM, at the end or on SIGTERM", 0},
    {"every", KEY_EVERY, "N", 0, "also a checkpoint at each multiple of N generations", 0},
    {"stats", KEY_STATS, "FILE", 0, "the population over time as CSV", 0},
    {"stats-every", KEY_STATS_EVERY, "N", 0,
     "generations between its rows (default: --every, or enough for about 1000 rows)", 0},
    {"progress", KEY_PROGRESS, NULL, 0, "show a progress line even without a terminal", 0},
    {NULL, 0, NULL, 0, "Method (the result is the same):", 5},
    {"device", KEY_DEVICE, "KIND", 0, "auto (the default: gpu if all ranks have one), cpu or gpu",
     0},
    {"simd", KEY_SIMD, "NAME", 0, "on the CPU: avx512, avx2 or portable (default: the best)", 0},
    {"exchange", KEY_EXCHANGE, "HOW", 0,
     "ghost rows go by weir (the default) or by mpi, after synchronising", 0},
    {"ghost-rows", KEY_GHOST_ROWS, "N", 0,
     "generations between exchanges, 1 to 64 (default: by the rows of a rank)", 0},
    {0},
};

static const char usage[] = "--input FILE [--size WxH] --generations N\n"
                            "--random DENSITY --size WxH --generations N\n"
                            "PATTERN SIZE ITERATIONS THREADS";

static const char description[] =
    "Run a Life-like cellular automaton on any number of MPI ranks, on GPUs or CPUs.\v"
    "The third form is the HighLife course program's. Each rank holds SIZE x SIZE cells. PATTERN "
    "is 0 (empty), 1 (full), 2 (a bar), 3 (corners), 4 (a spinner) or 5 (a replicator). THREADS "
    "is accepted but not used: the kernel chooses its own block size.\n\n"
    "Example:\n"
    "  mpiexec -n 2 weir-life --random 0.3 --size 8192x8192 --generations 1000\n\n"
    "Exit status: 0 when done, 1 after an error, 2 for bad usage, and 128 plus the signal when "
    "stopped with a checkpoint.";

static int64_t parse_number(struct argp_state *state, const char *name, const char *argument,
                            int64_t min, int64_t max)
{
    text_t text = text_of(argument);
    int64_t number = 0;
    if (!text_take_number(&text, min, max, &number) || !text_is_empty(text))
        argp_error(state, "%s: '%s' is not a whole number from %" PRId64 " to %" PRId64, name,
                   argument, min, max);
    return number;
}

static double parse_density(struct argp_state *state, const char *argument)
{
    char *rest = NULL;
    double density = strtod(argument, &rest);
    if (rest == argument || *rest || !(density >= 0 && density <= 1))
        argp_error(state, "--random: '%s' is not a density from 0 to 1, such as 0.3", argument);
    return density;
}

static void check_one_size(struct argp_state *state, world_t before, const world_t *world)
{
    if (before.width && (before.width != world->width || before.height != world->height))
        argp_error(state, "the world is given two different sizes");
}

static void parse_size(struct argp_state *state, const char *argument, world_t *world)
{
    const world_t before = *world;
    text_t text = text_of(argument);
    if (!text_take_number(&text, 1, WORLD_SIDE_MAX, &world->width) || !text_take(&text, "x") ||
        !text_take_number(&text, 1, WORLD_SIDE_MAX, &world->height) || !text_is_empty(text))
        argp_error(state, "--size: '%s' is not WxH, such as 640x480, with sides from 1 to %d",
                   argument, WORLD_SIDE_MAX);
    check_one_size(state, before, world);
}

static void parse_rule(struct argp_state *state, const char *argument, options_t *options)
{
    const world_t before = options->world;
    text_t grid = text_of(argument);
    if (!rule_parse(rule_split(&grid), &options->world.rule) ||
        !rule_parse_grid(grid, &options->world))
        argp_error(state, "--rule: %s", error_text());
    check_one_size(state, before, &options->world);
    options->has_rule = true;
    options->has_edges |= !text_is_empty(grid);
}

static void parse_course_argument(struct argp_state *state, const char *argument,
                                  options_t *options)
{
    if (options->input || options->is_random || state->arg_num >= COURSE_ARGUMENTS)
        argp_error(state, "unexpected '%s'", argument);
    if (state->arg_num == COURSE_PATTERN) {
        if (strpbrk(argument, "./"))
            argp_error(state, "unexpected '%s': a file goes after --input", argument);
        if (options->world.width || options->generations >= 0 || options->until >= 0)
            argp_error(state, "SIZE and ITERATIONS leave no use for a second size or length");
        options->is_course = true;
        options->pattern = (int)parse_number(state, "PATTERN", argument, 0, COURSE_PATTERNS - 1);
    } else if (state->arg_num == COURSE_SIZE) {
        options->world.width = parse_number(state, "SIZE", argument, 1, WORLD_SIDE_MAX);
        options->world.height = options->world.width;
    } else if (state->arg_num == COURSE_ITERATIONS) {
        options->generations = parse_number(state, "ITERATIONS", argument, 0, GENERATION_MAX);
    } else {
        parse_number(state, "THREADS", argument, 1, INT32_MAX);
    }
}

static const char *find_conflict(const options_t *options, unsigned arguments)
{
    if (options->is_course && arguments < COURSE_ARGUMENTS)
        return "give all of PATTERN SIZE ITERATIONS THREADS";
    if ((options->input != NULL) + options->is_random + options->is_course != 1)
        return "give one start: --input, --random, or PATTERN SIZE ITERATIONS THREADS";
    if (options->is_random && !options->world.width)
        return "--random needs --size WxH";
    if (options->has_seed && !options->is_random)
        return "--seed goes with --random";
    if ((options->generations >= 0) == (options->until >= 0))
        return "give either --generations N or --until G";
    if (options->every && !options->checkpoint && !options->stats)
        return "--every needs --checkpoint or --stats";
    if (options->stats_every && !options->stats)
        return "--stats-every needs --stats";
    if (options->method.simd && options->method.device == DEVICE_GPU)
        return "--simd is for the CPU, not for --device gpu";
    return NULL;
}

static void finish(struct argp_state *state, options_t *options)
{
    const char *conflict = find_conflict(options, state->arg_num);
    if (conflict)
        argp_error(state, "%s", conflict);
    if (options->method.simd)
        options->method.device = DEVICE_CPU;
}

static error_t parse_result_or_method(int key, const char *text, struct argp_state *state)
{
    options_t *options = state->input;
    switch (key) {
    case KEY_OUTPUT:
        options->output = text;
        break;
    case KEY_PNG:
        options->png = text;
        break;
    case KEY_CHECKPOINT:
        options->checkpoint = text;
        break;
    case KEY_EVERY:
        options->every = parse_number(state, "--every", text, 1, GENERATION_MAX);
        break;
    case KEY_STATS:
        options->stats = text;
        break;
    case KEY_STATS_EVERY:
        options->stats_every = parse_number(state, "--stats-every", text, 1, GENERATION_MAX);
        break;
    case KEY_PROGRESS:
        options->progress = true;
        break;
    case KEY_DEVICE:
        options->method.device =
            (device_kind_t)arguments_choose(state, "--device", text, "auto, cpu, gpu");
        break;
    case KEY_SIMD:
        options->method.simd = text;
        break;
    case KEY_EXCHANGE:
        options->method.exchange =
            (exchange_t)arguments_choose(state, "--exchange", text, "weir, mpi");
        break;
    case KEY_GHOST_ROWS:
        options->method.ghost_rows =
            (int)parse_number(state, "--ghost-rows", text, 1, GHOST_ROWS_MAX);
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    options_t *options = state->input;
    switch (key) {
    case KEY_INPUT:
        options->input = text;
        break;
    case KEY_RANDOM:
        options->density = parse_density(state, text);
        options->is_random = true;
        break;
    case KEY_SEED:
        options->seed = (uint64_t)parse_number(state, "--seed", text, 0, INT64_MAX);
        options->has_seed = true;
        break;
    case KEY_SIZE:
        parse_size(state, text, &options->world);
        break;
    case KEY_EDGES:
        options->world.edges = (edges_t)arguments_choose(state, "--edges", text, "torus, dead");
        options->has_edges = true;
        break;
    case KEY_RULE:
        parse_rule(state, text, options);
        break;
    case KEY_GENERATIONS:
        options->generations = parse_number(state, "--generations", text, 0, GENERATION_MAX);
        break;
    case KEY_UNTIL:
        options->until = parse_number(state, "--until", text, 0, GENERATION_MAX);
        break;
    case ARGP_KEY_ARG:
        parse_course_argument(state, text, options);
        break;
    case ARGP_KEY_END:
        finish(state, options);
        break;
    default:
        return parse_result_or_method(key, text, state);
    }
    return 0;
}

options_t options_parse(int argc, char **argv)
{
    static const struct argp parser = {
        .options = option_table, .parser = parse_option, .args_doc = usage, .doc = description};
    options_t options = {
        .seed = 1, .world.rule = {HIGHLIFE_BIRTH, LIFE_SURVIVAL}, .generations = -1, .until = -1};
    arguments_prepare("weir-life", weir_version());
    argp_parse(&parser, argc, argv, 0, NULL, &options);
    return options;
}
