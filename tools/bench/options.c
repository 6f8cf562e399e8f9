#include "options.h"

#include "arguments.h"
#include "text.h"

#include <ctype.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

enum {
    KEY_MEMORY = 256,
    KEY_GPU_MEMORY,
    KEY_SIZES,
    KEY_OFFSETS,
    KEY_SECONDS,
    KEY_REWRITE,
    KEY_ROWS,
    KEY_ITEMS,
    KEY_MODES,
    KEY_PAIR,
    KEY_KERNEL,
    KEY_BATCHES,
    KEY_QUICK,
    KEY_SHOW,
    KEY_THREAD_LEVEL,
    KEY_CSV,
    KEY_LABEL
};

static const struct argp_option option_table[] = {
    {"memory", KEY_MEMORY, "LIST", 0,
     "some of host,gpu,host-gpu,gpu-host, or auto (the default: gpu if there is one; with all and "
     "copy, every kind)",
     0},
    {"gpu-memory", KEY_GPU_MEMORY, "LIST", 0,
     "for Weir's modes, some of plain (cudaMalloc, the default), pool (cudaMallocAsync), arena "
     "(slices of a 3 GiB allocation) and registered (plain, in weir_register); a sweep takes all "
     "but arena",
     0},
    {"sizes", KEY_SIZES, "LIST", 0,
     "bytes of a message, a rank's block or its halo, such as 8,64K,64M; 8:1M doubles from 8 to 1M",
     0},
    {"offsets", KEY_OFFSETS, "LIST", 0,
     "in a sweep, bytes by which the buffers also lie off their alignment, up to 255 (default: "
     "1,8)",
     0},
    {"seconds", KEY_SECONDS, "N", 0, "the time for a sweep (default: 60)", 0},
    {"rewrite", KEY_REWRITE, NULL, 0,
     "in a sweep of host memory, write to what is sent before each round, as programs do", 0},
    {"rows", KEY_ROWS, "N", 0, "rows of each rank in cg, from 1000 (default: 100000)", 0},
    {"items", KEY_ITEMS, "N", 0, "in matching, waiting and setup, the smaller number of items", 0},
    {"modes", KEY_MODES, "LIST", 0, "some of the modes below (default: all that can run)", 0},
    {"pair", KEY_PAIR, "A,B", 0, "the two ranks to measure (default: 0,1)", 0},
    {"kernel", KEY_KERNEL, NULL, 0, "turn pingpong into pingpong-kernel", 0},
    {"batches", KEY_BATCHES, "N", 0,
     "timed batches of each mode, 5 to 1000 (default: 9; in a sweep, 5)", 0},
    {"quick", KEY_QUICK, NULL, 0, "fewer sizes, and 5 short batches", 0},
    {"show", KEY_SHOW, "FIGURE", 0, "in the table: median (the default), min, p99 or enqueue", 0},
    {"thread-level", KEY_THREAD_LEVEL, "LEVEL", 0,
     "multiple (the default), or single, which suits MPI best but keeps Weir in one node", 0},
    {"csv", KEY_CSV, "FILE", 0, "also write the results to FILE", 0},
    {"label", KEY_LABEL, "TEXT", 0, "a name for this run in the CSV", 0},
    {0},
};

static const char description[] =
    "Measure Weir beside MPI, NVSHMEM and NCCL.\v"
    "Benchmarks between two ranks:\n"
    "  pingpong         the time of one message, one way\n"
    "  pingpong-kernel  the same, with a tiny GPU kernel before each send\n"
    "  bandwidth        windows of 64 nonblocking messages, one way\n"
    "  bibandwidth      such windows both ways at once\n"
    "  rate             small messages a second\n"
    "  put              a put with a signal, one way\n"
    "  get              a get from the other rank's window\n"
    "  face             the strided face of a cube of doubles, both ways\n"
    "  overlap          what communication costs a computation beside it\n"
    "  idle             the time of a message after a wait of up to 50 ms\n"
    "  growth           all of the next four\n"
    "  matching         the time a message, with some pending and ten times as many\n"
    "  waiting          the same, awaited all at once and one by one\n"
    "  setup            the same for communicators, plans, transfers and windows\n"
    "  threads          the message rate of 1, 2, 4 and 8 threads\n"
    "On all ranks:\n"
    "  plan             one contiguous message each way\n"
    "  step             a tiny kernel, then six messages each way\n"
    "  cg               an iteration of conjugate gradients: a halo and two sums\n"
    "  particles        ghost atoms forward and their forces back, with device counts\n"
    "  dot              a dot product over all ranks\n"
    "  collectives      all of barrier, broadcast, allgather, allgatherv, gather,\n"
    "                   gatherv, scatter, scatterv, alltoall, alltoallv, reduce,\n"
    "                   allreduce, reduce-scatter and scan, which can also be named\n"
    "In one process:\n"
    "  copy             copies between host and GPU memory\n"
    "  handover         a few bytes from the CPU to the GPU and back\n"
    "All but overlap, idle and growth, with a pair for each placement:\n"
    "  all\n"
    "Every operation, or those that are named, around each power of two:\n"
    "  sweep\n\n"
    "Modes:\n"
    "  mpi, mpi-staged, memcpy, memcpy-pinned, weir-now, weir-stream, weir-graph,\n"
    "  weir-kernel, weir-packed, weir-rebound, weir-rebound-graph, weir-reverse,\n"
    "  weir-reverse-graph, nvshmem, nvshmem-graph, nvshmem-kernel, nccl,\n"
    "  nccl-graph, cublas, cublas-graph\n\n"
    "Example:\n"
    "  weir-run -n 4 --mps weir-bench step allreduce --csv run.csv\n\n"
    "Exit status: 0 if all was measured, 1 after a failure, 2 for bad usage.";

static const bench_mode_t *const all_modes[MODE_COUNT] = {&mode_mpi,
                                                          &mode_mpi_staged,
                                                          &mode_memcpy,
                                                          &mode_memcpy_pinned,
                                                          &mode_weir_now,
                                                          &mode_weir_stream,
                                                          &mode_weir_graph,
                                                          &mode_weir_kernel,
                                                          &mode_weir_packed,
                                                          &mode_weir_rebound,
                                                          &mode_weir_rebound_graph,
                                                          &mode_weir_reverse,
                                                          &mode_weir_reverse_graph,
                                                          &mode_nvshmem,
                                                          &mode_nvshmem_graph,
                                                          &mode_nvshmem_kernel,
                                                          &mode_nccl,
                                                          &mode_nccl_graph,
                                                          &mode_cublas,
                                                          &mode_cublas_graph};

static size_t parse_size(struct argp_state *state, const char *text)
{
    static const char units[] = "KMG";
    char *rest = NULL;
    unsigned long long count = strtoull(text, &rest, 10);
    const char *unit = *rest ? strchr(units, toupper((unsigned char)*rest)) : NULL;
    int shift = unit ? 10 * (int)(unit - units + 1) : 0;
    if (!isdigit((unsigned char)*text) || rest[unit != NULL])
        argp_error(state, "--sizes: '%s' is not a size such as 8, 64K or 16M", text);
    else if (count > (unsigned)INT_MAX >> shift)
        argp_error(state, "--sizes: %s is too large: MPI counts end below 2G", text);
    return (size_t)count << shift;
}

/* One size, or a range in which each is twice the last. */
static void add_sizes(struct argp_state *state, const char *text)
{
    sizes_t *sizes = &((options_t *)state->input)->sizes;
    char *end = strdupa(text);
    size_t bytes = parse_size(state, strsep(&end, ":"));
    size_t last = end ? parse_size(state, end) : bytes;
    if (end && (bytes == 0 || last < bytes))
        argp_error(state, "--sizes: '%s' is not a rising range from 1 or more, such as 8:64K",
                   text);
    do {
        if (sizes->count == SIZES_MAX)
            argp_error(state, "--sizes: more than %d sizes", SIZES_MAX);
        else
            sizes->bytes[sizes->count++] = bytes;
        bytes *= 2;
    } while (end && bytes <= last);
}

static void add_mode(struct argp_state *state, const char *name)
{
    options_t *options = state->input;
    for (int i = 0; i < options->mode_count; i++)
        if (strcmp(options->modes[i]->name, name) == 0)
            return;
    for (int i = 0; i < MODE_COUNT; i++)
        if (strcmp(all_modes[i]->name, name) == 0) {
            options->modes[options->mode_count++] = all_modes[i];
            return;
        }
    argp_error(state, "--modes: '%s' is not a mode", name);
}

static void add_memory(struct argp_state *state, const char *name)
{
    options_t *options = state->input;
    for (memory_t memory = 0; memory < MEMORY_COUNT; memory++)
        if (strcmp(memory_name(memory), name) == 0) {
            options->has_chosen_memories = options->memories[memory] = true;
            return;
        }
    argp_error(state, "--memory: '%s' is not host, gpu, host-gpu or gpu-host, nor auto alone",
               name);
}

static void add_gpu_memory(struct argp_state *state, const char *name)
{
    options_t *options = state->input;
    for (gpu_memory_t memory = 0; memory < GPU_MEMORY_COUNT; memory++)
        if (strcmp(gpu_memory_name(memory), name) == 0) {
            options->has_chosen_gpu_memories = options->gpu_memories[memory] = true;
            return;
        }
    argp_error(state, "--gpu-memory: '%s' is not plain, pool, arena or registered", name);
}

static void add_each(struct argp_state *state, const char *list,
                     void (*add)(struct argp_state *, const char *))
{
    for (char *rest = strdupa(list); rest;)
        add(state, strsep(&rest, ","));
}

static int parse_thread_level(struct argp_state *state, const char *text)
{
    if (strcmp(text, "single") == 0)
        return MPI_THREAD_SINGLE;
    if (strcmp(text, "multiple") != 0)
        argp_error(state, "--thread-level: '%s' is not single or multiple", text);
    return MPI_THREAD_MULTIPLE;
}

static int parse_number(struct argp_state *state, const char *option, const char *text, int least,
                        int most)
{
    int number = text_to_number(text);
    if (number < least || number > most)
        argp_error(state, "%s: '%s' is not a number from %d to %d", option, text, least, most);
    return number;
}

static void add_offset(struct argp_state *state, const char *text)
{
    options_t *options = state->input;
    options->offsets[parse_number(state, "--offsets", text, 0, OFFSET_MAX)] = true;
    if (++options->offset_count > MOST_OFFSETS)
        argp_error(state, "--offsets: more than %d offsets", MOST_OFFSETS);
}

static void parse_pair(struct argp_state *state, const char *text)
{
    options_t *options = state->input;
    char *second = strdupa(text);
    options->pair[0] = text_to_number(strsep(&second, ","));
    options->pair[1] = second ? text_to_number(second) : -1;
    options->has_chosen_pair = true;
    if (options->pair[0] < 0 || options->pair[1] < 0 || options->pair[0] == options->pair[1])
        argp_error(state, "--pair: '%s' is not two different ranks, such as 0,3", text);
}

static show_t parse_show(struct argp_state *state, const char *text)
{
    static const char *const names[SHOW_COUNT] = {"median", "min", "p99", "enqueue"};
    for (show_t show = 0; show < SHOW_COUNT; show++)
        if (strcmp(names[show], text) == 0)
            return show;
    argp_error(state, "--show: '%s' is not median, min, p99 or enqueue", text);
    return SHOW_MEDIAN;
}

static choice_t *choice_of(options_t *options, const char *name)
{
    const benchmark_t *benchmark = benchmark_named(name);
    return benchmark ? &options->choices[benchmark - benchmarks] : NULL;
}

static bool is_collective(const benchmark_t *benchmark)
{
    return benchmark->work == WORK_COLLECTIVE;
}

static void include(options_t *options, bool (*belongs)(const benchmark_t *))
{
    for (int i = 0; i < BENCHMARK_COUNT; i++)
        if (options->choices[i] == UNWANTED && belongs(&benchmarks[i]))
            options->choices[i] = INCLUDED;
}

static void add_benchmarks(struct argp_state *state, const char *name)
{
    options_t *options = state->input;
    choice_t *choice = choice_of(options, name);
    if (!choice)
        options->group = name;
    if (choice) {
        *choice = NAMED;
    } else if (strcmp(name, "all") == 0) {
        options->is_all = true;
        include(options, benchmark_is_in_all);
    } else if (strcmp(name, "collectives") == 0) {
        include(options, is_collective);
    } else if (strcmp(name, "growth") == 0) {
        include(options, benchmark_is_in_growth);
    } else if (strcmp(name, "sweep") == 0) {
        options->is_sweep = true;
    } else {
        argp_error(state, "'%s' is not a benchmark", name);
    }
}

static void apply_sweep(struct argp_state *state)
{
    options_t *options = state->input;
    bool has_benchmark = false;
    if (options->is_all)
        argp_error(state, "sweep does not go with all: alone, it takes every operation");
    if (options->show == SHOW_P99)
        argp_error(state, "--show: a sweep has no p99");
    for (int i = 0; i < BENCHMARK_COUNT; i++) {
        has_benchmark |= options->choices[i] != UNWANTED;
        if (options->choices[i] == UNWANTED || benchmark_suits_sweep(&benchmarks[i]))
            continue;
        if (options->choices[i] == NAMED || !is_collective(&benchmarks[i]))
            argp_error(state, "sweep does not take %s", benchmarks[i].name);
        options->choices[i] = UNWANTED;
    }
    if (!has_benchmark)
        include(options, benchmark_is_in_sweep);
    if (!options->offset_count)
        options->offsets[1] = options->offsets[sizeof(double)] = true;
    if (!options->has_chosen_gpu_memories)
        options->gpu_memories[GPU_POOL] = options->gpu_memories[GPU_REGISTERED] = true;
}

static void apply_kernel(struct argp_state *state)
{
    options_t *options = state->input;
    if (*choice_of(options, "pingpong") != NAMED)
        argp_error(state, "--kernel goes with pingpong");
    *choice_of(options, "pingpong") = UNWANTED;
    *choice_of(options, "pingpong-kernel") = NAMED;
}

/* Returns whether one of the chosen memories suits the benchmark, and lists those that would. */
static bool has_memory_for(const options_t *options, const benchmark_t *benchmark, char *suitable)
{
    bool has_one = !options->has_chosen_memories;
    for (memory_t memory = 0; memory < MEMORY_COUNT; memory++)
        if (benchmark_takes_memory(benchmark, memory)) {
            has_one |= options->memories[memory];
            suitable = stpcpy(stpcpy(suitable, " or "), memory_name(memory));
        }
    return has_one;
}

static void check_benchmarks(struct argp_state *state)
{
    const options_t *options = state->input;
    bool can_run_one = false;
    bool has_pair = false;
    char suitable[64] = "";
    for (int i = 0; i < BENCHMARK_COUNT; i++) {
        if (options->choices[i] == UNWANTED)
            continue;
        bool can_run = has_memory_for(options, &benchmarks[i], suitable);
        if (!can_run && options->choices[i] == NAMED)
            argp_error(state, "%s needs --memory %s", benchmarks[i].name,
                       suitable + strlen(" or "));
        can_run_one |= can_run;
        has_pair |= benchmark_scope(&benchmarks[i]) == SCOPE_PAIR;
    }
    if (!can_run_one)
        argp_error(state, "%s needs --memory %s", options->group, suitable + strlen(" or "));
    if (options->has_chosen_gpu_memories && options->has_chosen_memories &&
        !options_name_gpu(options))
        argp_error(state, "--gpu-memory does not go with --memory host");
    if (options->has_chosen_pair && !has_pair)
        argp_error(state, "--pair goes with a benchmark between two ranks");
}

static void check_options_of_one_benchmark(struct argp_state *state)
{
    const options_t *options = state->input;
    if ((options->offset_count || options->seconds) && !options->is_sweep)
        argp_error(state, "%s goes with sweep", options->seconds ? "--seconds" : "--offsets");
    if (options->rewrites &&
        (!options->is_sweep || !options->memories[HOST_HOST] || options_name_gpu(options)))
        argp_error(state, "--rewrite goes with sweep and --memory host");
    bool has_items = options_has(options, "matching") || options_has(options, "waiting") ||
                     options_has(options, "setup");
    if (options->items && !has_items)
        argp_error(state, "--items goes with matching, waiting or setup");
    if (options->show != SHOW_MEDIAN && has_items)
        argp_error(state, "--show: growth has only medians");
    if (options->rows && !options_has(options, "cg"))
        argp_error(state, "--rows goes with cg");
    if (options->show != SHOW_MEDIAN && options_has(options, "overlap"))
        argp_error(state, "--show: overlap has only medians");
}

static void apply_defaults(options_t *options)
{
    options->has_chosen_modes = options->mode_count > 0;
    for (int i = 0; !options->has_chosen_modes && i < MODE_COUNT; i++)
        if (!options->is_sweep || !all_modes[i]->varies_plan)
            options->modes[options->mode_count++] = all_modes[i];
    options->gpu_memories[GPU_PLAIN] |= !options->has_chosen_gpu_memories;
    if (!options->rows)
        options->rows = ROWS_DEFAULT;
    if (!options->seconds)
        options->seconds = SECONDS_DEFAULT;
    if (!options->batches)
        options->batches = options->is_quick || options->is_sweep ? BATCHES_MIN : 9;
    options->batch_seconds = options->is_sweep ? 0.005 : 0.030;
    if (options->is_quick)
        options->batch_seconds = options->is_all ? 0.001 : 0.005;
}

/* The options that say how to measure and report, rather than what. */
static error_t parse_how(int key, const char *text, struct argp_state *state)
{
    options_t *options = state->input;
    switch (key) {
    case KEY_BATCHES:
        options->batches = parse_number(state, "--batches", text, BATCHES_MIN, BATCHES_MAX);
        break;
    case KEY_REWRITE:
        options->rewrites = true;
        break;
    case KEY_QUICK:
        options->is_quick = true;
        break;
    case KEY_SHOW:
        options->show = parse_show(state, text);
        break;
    case KEY_THREAD_LEVEL:
        options->thread_level = parse_thread_level(state, text);
        break;
    case KEY_CSV:
        options->csv = text;
        break;
    case KEY_LABEL:
        options->label = text;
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
    case KEY_MEMORY:
        if (strcmp(text, "auto") != 0)
            add_each(state, text, add_memory);
        break;
    case KEY_GPU_MEMORY:
        add_each(state, text, add_gpu_memory);
        break;
    case KEY_SIZES:
        add_each(state, text, add_sizes);
        break;
    case KEY_OFFSETS:
        add_each(state, text, add_offset);
        break;
    case KEY_SECONDS:
        options->seconds = parse_number(state, "--seconds", text, 1, SECONDS_MAX);
        break;
    case KEY_ROWS:
        options->rows = parse_number(state, "--rows", text, ROWS_MIN, ROWS_MAX);
        break;
    case KEY_ITEMS:
        options->items = parse_number(state, "--items", text, 1, ITEMS_MAX);
        break;
    case KEY_MODES:
        add_each(state, text, add_mode);
        break;
    case KEY_PAIR:
        parse_pair(state, text);
        break;
    case KEY_KERNEL:
        options->wants_kernel = true;
        break;
    case ARGP_KEY_ARG:
        add_benchmarks(state, text);
        break;
    case ARGP_KEY_NO_ARGS:
        argp_error(state, "name a benchmark, such as pingpong or all");
        break;
    case ARGP_KEY_END:
        if (options->wants_kernel)
            apply_kernel(state);
        if (options->is_sweep)
            apply_sweep(state);
        check_benchmarks(state);
        check_options_of_one_benchmark(state);
        apply_defaults(options);
        break;
    default:
        return parse_how(key, text, state);
    }
    return 0;
}

options_t options_parse(int argc, char **argv)
{
    static const struct argp parser = {.options = option_table,
                                       .parser = parse_option,
                                       .args_doc = "BENCHMARK...",
                                       .doc = description};
    options_t options = {.pair = {0, 1}, .thread_level = MPI_THREAD_MULTIPLE, .label = ""};
    arguments_prepare("weir-bench", weir_version());
    argp_parse(&parser, argc, argv, 0, NULL, &options);
    return options;
}

bool options_name_gpu(const options_t *options)
{
    return options->memories[HOST_GPU] || options->memories[GPU_HOST] || options->memories[GPU_GPU];
}

bool options_has(const options_t *options, const char *benchmark)
{
    return options->choices[benchmark_named(benchmark) - benchmarks] != UNWANTED;
}

/* Larger ones would take most of the time. */
static sizes_t powers_of_two(const benchmark_t *benchmark, memory_t memory)
{
    sizes_t sizes = {0};
    size_t last = memory == HOST_HOST ? 4 << 20 : 16 << 20;
    if (benchmark->work == WORK_WINDOW)
        last = 1 << 20;
    for (size_t bytes = 8; bytes <= last; bytes *= 2)
        sizes.bytes[sizes.count++] = bytes;
    return sizes;
}

sizes_t options_sizes(const options_t *options, const benchmark_t *benchmark, memory_t memory)
{
    static const sizes_t usual = {
        {8, 64, 512, 4 << 10, 32 << 10, 64 << 10, 256 << 10, 1 << 20, 4 << 20, 16 << 20}, 10};
    static const sizes_t quick = {{8, 64 << 10, 1 << 20}, 3};
    static const sizes_t quick_for_all = {{8, 256 << 10}, 2};
    static const sizes_t overlap = {{8, 64 << 10, 256 << 10, 1 << 20, 4 << 20, 16 << 20, 64 << 20},
                                    7};
    static const sizes_t quick_overlap = {{8, 1 << 20, 16 << 20}, 3};
    if (benchmark_is_barrier(benchmark))
        return (sizes_t){{0}, 1};
    if (options->sizes.count)
        return options->sizes;
    if (options->is_sweep)
        return options->is_quick ? quick : powers_of_two(benchmark, memory);
    if (benchmark->work == WORK_OVERLAP)
        return options->is_quick ? quick_overlap : overlap;
    sizes_t own = {0};
    for (size_t i = 0; i < sizeof benchmark->sizes / sizeof(size_t) && benchmark->sizes[i]; i++)
        own.bytes[own.count++] = benchmark->sizes[i];
    if (own.count)
        return own;
    if (!options->is_quick)
        return usual;
    return options->is_all ? quick_for_all : quick;
}
