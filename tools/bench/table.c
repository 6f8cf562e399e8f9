#include "table.h"

#include "output.h"
#include "series.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

enum { WIDTH = 13, MOST_RANKS_LISTED = 8 };

void table_show_progress(const comparison_t *comparison, size_t bytes, tally_t tally)
{
    if (comparison->group->reports)
        output_print(TO_PROGRESS, "%d of %d: %s, %zu bytes", tally.done + 1, tally.total,
                     comparison->benchmark->name, bytes);
}

bool table_takes_size(const comparison_t *comparison, size_t bytes)
{
    const group_t *group = comparison->group;
    const char *obstacle =
        benchmark_size_obstacle(comparison->benchmark, bytes, group->size, comparison->rows);
    if (obstacle && group->reports)
        output_print(TO_TABLE, "# %zu bytes is left out: %s\n", bytes, obstacle);
    return !obstacle;
}

void table_print_job(const job_t *job)
{
    FILE *file = output_begin();
    fprintf(file, "# Weir %s, %s, thread level %s\n", weir_version(), job->mpi_version,
            job->thread_level);
    for (int rank = 0; rank < MIN(job->size, MOST_RANKS_LISTED); rank++) {
        const place_t *place = &job->places[rank];
        fprintf(file, "# rank %d: %s", rank, place->host);
        if (*place->gpu.name)
            fprintf(file, ", %s at %s", place->gpu.name, place->gpu.bus);
        if (*place->gpu.mps)
            fprintf(file, ", MPS: %s", place->gpu.mps);
        fputc('\n', file);
    }
    if (job->size > MOST_RANKS_LISTED)
        fprintf(file, "# and %d more\n", job->size - MOST_RANKS_LISTED);
    if (*job->settings)
        fprintf(file, "# %s\n", job->settings);
    output_end(TO_TABLE);
}

void table_print_title(const options_t *options, const comparison_t *comparison)
{
    const group_t *group = comparison->group;
    FILE *file = output_begin();
    fprintf(file, "#\n# %s, %s memory", comparison->benchmark->name, memory_name(group->memory));
    if (options->rewrites)
        fputs(", rewritten", file);
    if (group->scope == SCOPE_PAIR)
        fprintf(file, ", ranks %d and %d", group->job_ranks[0], group->job_ranks[1]);
    if (group->scope == SCOPE_JOB)
        fprintf(file, ", %d ranks", group->size);
    if (comparison->benchmark->work == WORK_CG)
        fprintf(file, " of %d rows", comparison->rows);
    if (group->size > 1)
        fprintf(file, " (%s)", placement_name(group_placement(group)));
    if (options->show == SHOW_ENQUEUE)
        fputs(": the CPU's microseconds to enqueue a message\n", file);
    else if (options->show == SHOW_P99)
        fprintf(file, ": %s, at the 99th percentile of single rounds\n",
                comparison->benchmark->figure);
    else
        fprintf(file, ": %s, %s of %d batches\n", comparison->benchmark->figure,
                options->show == SHOW_MIN ? "best" : "median", options->batches);
    output_end(TO_TABLE);
}

static int width_of(const link_t *link)
{
    return MAX(WIDTH, (int)strlen(link->name) + 2);
}

static bool is_idle(const comparison_t *comparison)
{
    return comparison->benchmark->work == WORK_IDLE;
}

/* In idle, a graph does other work than the baselines. */
static side_t side_of(const comparison_t *comparison, const bench_mode_t *mode)
{
    return is_idle(comparison) && mode->replays_graph ? SIDE_OTHER : mode->side;
}

static bool has_speed_up(const comparison_t *comparison)
{
    bool has_side[SIDE_COUNT] = {0};
    for (int i = 0; i < comparison->count; i++)
        has_side[side_of(comparison, comparison->links[i]->mode)] = true;
    return has_side[SIDE_BASELINE] && has_side[SIDE_WEIR];
}

void table_print_header(const options_t *options, const comparison_t *comparison)
{
    FILE *file = output_begin();
    for (int i = 0; i < comparison->count; i++) {
        const bench_mode_t *mode = comparison->links[i]->mode;
        if (i > 0 && mode == comparison->links[i - 1]->mode)
            continue;
        if (comparison->links[i]->nccl_version)
            fprintf(file, "# %s: NCCL %s\n", mode->name, comparison->links[i]->nccl_version);
        if (mode->replays_graph && is_idle(comparison))
            fprintf(file, "# %s: one launch of an exchange, after both ranks have rested\n",
                    mode->name);
        else if (mode->replays_graph)
            fprintf(file, "# %s: one graph holds up to %d rounds\n", mode->name,
                    MOST_ROUNDS_IN_GRAPH);
        if (mode->methods[comparison->benchmark->work]->run_in_kernel)
            fprintf(file, "# %s: one kernel runs a whole batch\n", mode->name);
    }
    fprintf(file, "%*s", WIDTH, "bytes");
    if (options->is_sweep)
        fprintf(file, "%*s", WIDTH, "offset");
    if (is_idle(comparison))
        fprintf(file, "%*s", WIDTH, "wait_ms");
    if (comparison->benchmark->work == WORK_THREADS)
        fprintf(file, "%*s", WIDTH, "threads");
    for (int i = 0; i < comparison->count; i++)
        fprintf(file, "%*s", width_of(comparison->links[i]), comparison->links[i]->name);
    if (has_speed_up(comparison))
        fprintf(file, "%*s", WIDTH, "speed-up");
    fputc('\n', file);
    output_end(TO_TABLE);
}

static double figure_of(show_t show, unit_t unit, const result_t *result)
{
    const double times[SHOW_COUNT] = {result->median_us, result->min_us, result->p99_us,
                                      result->enqueue_us};
    if (unit == MICROSECONDS || show == SHOW_ENQUEUE)
        return times[show];
    return (unit == GB_PER_SECOND ? (double)result->bytes / 1e3 : 1) / times[show];
}

static void print_figure(FILE *file, int width, int decimals, double figure)
{
    if (isnan(figure))
        fprintf(file, "%*s", width, "-");
    else
        fprintf(file, "%*.*f", width, decimals, figure);
}

void table_print_row(const options_t *options, const comparison_t *comparison,
                     const result_t *results)
{
    double best[SIDE_COUNT] = {NAN, NAN, NAN};
    FILE *file = output_begin();
    fprintf(file, "%*zu", WIDTH, results->bytes);
    if (options->is_sweep)
        fprintf(file, "%*zu", WIDTH, results->offset);
    if (is_idle(comparison))
        fprintf(file, "%*d", WIDTH, results->wait_ms);
    if (results->threads)
        fprintf(file, "%*d", WIDTH, results->threads);
    for (const result_t *result = results; result < results + comparison->count; result++) {
        print_figure(file, width_of(result->link), 3,
                     figure_of(options->show, comparison->benchmark->unit, result));
        side_t side = side_of(comparison, result->link->mode);
        best[side] = fmin(best[side], result->median_us);
    }
    if (has_speed_up(comparison))
        print_figure(file, WIDTH, 2, best[SIDE_BASELINE] / best[SIDE_WEIR]);
    fputc('\n', file);
    output_end(TO_TABLE);
}
