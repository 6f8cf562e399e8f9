#include "lineup.h"

#include "complain.h"
#include "csv.h"
#include "growth/growth.h"
#include "growth/threads.h"
#include "idle.h"
#include "output.h"
#include "overlap/overlap.h"
#include "sweep.h"

/* A mode is opened for the first benchmark that uses it. */
typedef struct {
    link_t link;
    const char *obstacle;
} entrant_t;

typedef struct {
    const options_t *options;
    const group_t *group;
    entrant_t entrants[MODE_COUNT][GPU_MEMORY_COUNT];
    tally_t tally;
} turn_t;

static const char *misfit(const bench_mode_t *mode, const comparison_t *comparison)
{
    memory_t memory = comparison->group->memory;
    const method_t *method = mode->methods[comparison->benchmark->work];
    if (!method)
        return "it does not do this benchmark";
    if ((mode->needs == NEEDS_A_GPU && memory == HOST_HOST) ||
        (mode->needs == NEEDS_ONLY_GPUS && memory != GPU_GPU))
        return "it is for GPU memory";
    return method->obstacle ? method->obstacle(comparison->benchmark, comparison->group) : NULL;
}

static bool runs_on(const turn_t *turn, const bench_mode_t *mode, gpu_memory_t gpu_memory)
{
    if (mode->takes_any_gpu_memory && turn->group->memory != HOST_HOST)
        return turn->options->gpu_memories[gpu_memory];
    return gpu_memory == GPU_PLAIN;
}

static void open_entrant(const turn_t *turn, const bench_mode_t *mode, gpu_memory_t gpu_memory,
                         entrant_t *entrant)
{
    link_t *link = &entrant->link;
    *link = (link_t){.mode = mode, .group = turn->group, .gpu_memory = gpu_memory};
    if (gpu_memory == GPU_PLAIN)
        snprintf(link->name, sizeof link->name, "%s", mode->name);
    else
        snprintf(link->name, sizeof link->name, "%s/%s", mode->name, gpu_memory_name(gpu_memory));
    entrant->obstacle = mode->open ? mode->open(link) : NULL;
}

static void close_entrant(entrant_t *entrant)
{
    link_t *link = &entrant->link;
    if (link->mode && link->mode->close && !entrant->obstacle)
        link->mode->close(link);
}

static void enter(turn_t *turn, int index, comparison_t *comparison)
{
    const bench_mode_t *mode = turn->options->modes[index];
    bool is_worth_saying = turn->options->has_chosen_modes;
    const char *obstacle = mode->absence ? mode->absence : misfit(mode, comparison);
    for (gpu_memory_t gpu_memory = 0; !obstacle && gpu_memory < GPU_MEMORY_COUNT; gpu_memory++) {
        entrant_t *entrant = &turn->entrants[index][gpu_memory];
        if (!runs_on(turn, mode, gpu_memory))
            continue;
        if (!entrant->link.mode) {
            open_entrant(turn, mode, gpu_memory, entrant);
            is_worth_saying = true;
        }
        obstacle = entrant->obstacle;
        if (!obstacle)
            comparison->links[comparison->count++] = &entrant->link;
    }
    if (obstacle && is_worth_saying && turn->group->reports)
        output_print(TO_TABLE, "# %s is not available: %s\n", mode->name, obstacle);
}

static bool run_size(const options_t *options, const comparison_t *comparison, size_t bytes)
{
    result_t results[MOST_LINKS];
    if (comparison->benchmark->work == WORK_OVERLAP)
        return overlap_run_size(options, comparison, bytes);
    if (comparison->benchmark->work == WORK_IDLE)
        return idle_run_size(options, comparison, bytes);
    if (comparison->benchmark->work == WORK_GROWTH)
        return growth_run_size(options, comparison, bytes);
    if (comparison->benchmark->work == WORK_THREADS)
        return threads_run_size(options, comparison, bytes);
    if (!measure_size(options, comparison, bytes, results))
        return false;
    if (comparison->group->reports) {
        table_print_row(options, comparison, results);
        csv_write_rows(options, comparison, results, comparison->count);
    }
    return true;
}

static bool run_sizes(const options_t *options, const comparison_t *comparison, tally_t tally)
{
    sizes_t sizes = options_sizes(options, comparison->benchmark, comparison->group->memory);
    for (int i = 0; i < sizes.count; i++, tally.done++) {
        if (!table_takes_size(comparison, sizes.bytes[i]))
            continue;
        table_show_progress(comparison, sizes.bytes[i], tally);
        if (!run_size(options, comparison, sizes.bytes[i]) ||
            !all_agree(comparison->group->mpi, output_is_sound()))
            return false;
    }
    return true;
}

static bool run_benchmark(turn_t *turn, const benchmark_t *benchmark, bool is_named)
{
    const group_t *group = turn->group;
    comparison_t comparison = {.benchmark = benchmark, .group = group, .rows = turn->options->rows};
    tally_t tally = turn->tally;
    turn->tally.done += options_sizes(turn->options, benchmark, group->memory).count;
    if (group->reports)
        table_print_title(turn->options, &comparison);
    for (int i = 0; i < turn->options->mode_count; i++)
        enter(turn, i, &comparison);
    if (comparison.count == 0) {
        if (is_named && group->reports)
            complain("--modes: none of them is available for %s with %s memory", benchmark->name,
                     memory_name(group->memory));
        return !is_named;
    }
    if (benchmark->work == WORK_OVERLAP)
        overlap_print_header(&comparison);
    else if (benchmark->work == WORK_GROWTH)
        growth_print_header(&comparison);
    else if (group->reports)
        table_print_header(turn->options, &comparison);
    return (turn->options->is_sweep ? sweep_run : run_sizes)(turn->options, &comparison, tally);
}

static bool run_benchmarks(turn_t *turn, const lineup_t *lineup)
{
    const options_t *options = turn->options;
    bool is_done = true;
    for (int i = 0; is_done && i < BENCHMARK_COUNT; i++)
        if (lineup->runs[i])
            is_done = run_benchmark(turn, &benchmarks[i], options->choices[i] == NAMED);
    for (int i = 0; i < options->mode_count; i++)
        for (gpu_memory_t gpu_memory = 0; gpu_memory < GPU_MEMORY_COUNT; gpu_memory++)
            close_entrant(&turn->entrants[i][gpu_memory]);
    return is_done;
}

int lineup_count_sizes(const options_t *options, const lineup_t *lineup)
{
    int count = 0;
    for (int i = 0; i < BENCHMARK_COUNT; i++)
        if (lineup->runs[i])
            count += options_sizes(options, &benchmarks[i], lineup->memory).count;
    return count;
}

bool lineup_run(const options_t *options, const job_t *job, const lineup_t *lineup, tally_t tally)
{
    group_t group = group_open(job, lineup->scope, lineup->memory, lineup->job_ranks);
    turn_t turn = {.options = options, .group = &group, .tally = tally};
    bool is_done = group.mpi == MPI_COMM_NULL || run_benchmarks(&turn, lineup);
    group_close(&group);
    output_serve_until_all_arrive();
    return all_agree(MPI_COMM_WORLD, is_done && output_is_sound());
}
