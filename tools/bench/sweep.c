#include "sweep.h"

#include "csv.h"
#include "fatal.h"
#include "neighbours.h"
#include "output.h"
#include "table.h"

#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

static const double SHORTEST_BATCH_SECONDS = 0.0005;

/* The batches get a third of the time. The rest is for set-up, payloads and slow rounds. */
enum { TIME_OVER_BATCHES = 3, ENOUGH_MESSAGES = 8, PASSES = 3 };

/* Below this, a size says little of the time. */
enum { FLAT_BYTES = 4096 };

typedef struct {
    const options_t *options;
    const comparison_t *comparison;
    sizes_t sizes;
    neighbours_t *measured[SIZES_MAX]; /* NULL for a size that was left out */
    bool is_late[SIZES_MAX];
    bool has_late_sizes;
    double seconds; /* its share of the time */
    double start;
} sweep_t;

/* Time that one benchmark leaves goes to the later ones. All ranks get the same. */
static double share_of_time(const sweep_t *sweep, tally_t tally)
{
    const group_t *group = sweep->comparison->group;
    double left = sweep->options->seconds - (sweep->start - group->job->start_seconds);
    MPI_Allreduce(MPI_IN_PLACE, &left, 1, MPI_DOUBLE, MPI_MIN, group->mpi);
    return left * sweep->sizes.count / (tally.total - tally.done);
}

static pace_t pace_of(const sweep_t *sweep, int points)
{
    const options_t *options = sweep->options;
    double batches =
        (double)sweep->sizes.count * points * sweep->comparison->count * options->batches;
    double seconds = fmin(sweep->seconds / TIME_OVER_BATCHES / batches, options->batch_seconds);
    return (pace_t){options->is_quick ? SHORTEST_BATCH_SECONDS
                                      : fmax(seconds, SHORTEST_BATCH_SECONDS),
                    ENOUGH_MESSAGES};
}

static void write_rows(const sweep_t *sweep, const neighbours_t *neighbours)
{
    for (int index = 0; index < neighbours->count; index++)
        for (int link = 0; link < sweep->comparison->count; link++)
            if (neighbours->results[index][link].batches)
                csv_write_rows(sweep->options, sweep->comparison, &neighbours->results[index][link],
                               1);
}

static bool measure(sweep_t *sweep, int index, tally_t tally)
{
    const comparison_t *comparison = sweep->comparison;
    size_t bytes = sweep->sizes.bytes[index];
    neighbours_t *neighbours = must_allocate(sizeof *neighbours);
    table_show_progress(comparison, bytes, tally);
    neighbours_list(sweep->options, comparison, bytes, neighbours);
    if (!neighbours_measure(sweep->options, comparison, pace_of(sweep, neighbours->count),
                            neighbours)) {
        free(neighbours);
        return false;
    }
    sweep->measured[index] = neighbours;
    if (comparison->group->reports)
        write_rows(sweep, neighbours);
    return all_agree(comparison->group->mpi, output_is_sound());
}

/* Its rounds would take at most so long, going by the nearest smaller size. */
static double seconds_expected(const sweep_t *sweep, int index)
{
    const comparison_t *comparison = sweep->comparison;
    int known = index;
    while (known >= 0 && !sweep->measured[known])
        known--;
    double us = 0;
    for (int point = 0; known >= 0 && point < sweep->measured[known]->count; point++)
        for (int link = 0; link < comparison->count; link++) {
            const result_t *result = &sweep->measured[known]->results[point][link];
            if (result->batches)
                us += result->batches * result->median_us / (double)MAX(result->bytes, FLAT_BYTES);
        }
    return us / 1e6 * benchmark_messages_in_round(comparison->benchmark) *
           (double)MAX(sweep->sizes.bytes[index], FLAT_BYTES);
}

static bool has_time_for(const sweep_t *sweep, int index)
{
    double end = MPI_Wtime() + seconds_expected(sweep, index);
    return all_agree(sweep->comparison->group->mpi, end < sweep->start + sweep->seconds);
}

/* Every fourth size down from the last comes first, so a sweep that runs out of time has still
 * spanned them. */
static int pass_of(const sweep_t *sweep, int index)
{
    int distance = sweep->sizes.count - 1 - index;
    return distance % 2 ? 2 : distance % 4 / 2;
}

static bool measure_sizes(sweep_t *sweep, tally_t tally)
{
    bool is_first = true;
    for (int pass = 0; pass < PASSES; pass++)
        for (int index = 0; index < sweep->sizes.count; index++) {
            if (pass_of(sweep, index) != pass ||
                !table_takes_size(sweep->comparison, sweep->sizes.bytes[index]))
                continue;
            if (!is_first && !has_time_for(sweep, index))
                sweep->is_late[index] = sweep->has_late_sizes = true;
            else if (!measure(sweep, index, tally))
                return false;
            is_first = false;
            tally.done++;
        }
    return true;
}

static void print_table(const sweep_t *sweep)
{
    for (int i = 0; i < sweep->sizes.count; i++)
        for (int index = 0; sweep->measured[i] && index < sweep->measured[i]->count; index++)
            table_print_row(sweep->options, sweep->comparison, sweep->measured[i]->results[index]);
    if (!sweep->has_late_sizes)
        return;
    FILE *file = output_begin();
    fputs("# left out for lack of time, so give more --seconds:", file);
    for (int i = 0; i < sweep->sizes.count; i++)
        if (sweep->is_late[i])
            fprintf(file, " %zu", sweep->sizes.bytes[i]);
    fputc('\n', file);
    output_end(TO_TABLE);
}

bool sweep_run(const options_t *options, const comparison_t *comparison, tally_t tally)
{
    sweep_t sweep = {.options = options,
                     .comparison = comparison,
                     .sizes =
                         options_sizes(options, comparison->benchmark, comparison->group->memory),
                     .start = MPI_Wtime()};
    sweep.seconds = share_of_time(&sweep, tally);
    bool is_right = measure_sizes(&sweep, tally);
    if (comparison->group->reports)
        print_table(&sweep);
    for (int i = 0; i < sweep.sizes.count; i++)
        free(sweep.measured[i]);
    return is_right;
}
