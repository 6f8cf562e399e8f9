/* The points share their memory, take turns and have batches of as many rounds. So their times
 * compare well, though the batches are short and the machine's speed drifts. */
#include "neighbours.h"

#include <limits.h>
#include <math.h>
#include <sys/param.h>

enum { STEP_BYTES = 8, MOST_SERIES = MODE_COUNT * MOST_VIEWS };

/* A peer that takes so many times as long as each of Weir's modes would use up the time. */
enum { FAR_BEHIND = 3 };

/* The links of one kind of GPU memory. With all kinds at once, plans would take too much memory. */
typedef struct {
    comparison_t comparison;
    bool rewrites;
    int columns[MODE_COUNT]; /* of its links, among all */
    payload_t wholes[MOST_LINKS];
    trial_t registrations[MODE_COUNT];
    payload_t views[MOST_SERIES];
    series_t series[MOST_SERIES]; /* the round size's come first, in the order of the links */
    result_t *places[MOST_SERIES];
    int count;
} kind_run_t;

static void add_point(const comparison_t *comparison, point_t point, neighbours_t *neighbours)
{
    const point_t *last = neighbours->count ? &neighbours->points[neighbours->count - 1] : NULL;
    bool is_new = !last || last->bytes != point.bytes || last->offset != point.offset;
    if (is_new && point.bytes <= INT_MAX &&
        !benchmark_size_obstacle(comparison->benchmark, point.bytes, comparison->group->size, 0))
        neighbours->points[neighbours->count++] = point;
}

void neighbours_list(const options_t *options, const comparison_t *comparison, size_t bytes,
                     neighbours_t *neighbours)
{
    size_t element = benchmark_element_bytes(comparison->benchmark);
    neighbours->count = 0;
    /* Nearer to zero, the neighbours would be those of other sizes. */
    if (bytes / 4 > STEP_BYTES)
        add_point(comparison, (point_t){bytes - STEP_BYTES, 0}, neighbours);
    neighbours->round = neighbours->count;
    add_point(comparison, (point_t){bytes, 0}, neighbours);
    for (size_t offset = 1; offset <= OFFSET_MAX; offset++)
        if (options->offsets[offset])
            add_point(comparison, (point_t){bytes, roundup(offset, element)}, neighbours);
    if (bytes > STEP_BYTES)
        add_point(comparison, (point_t){bytes + STEP_BYTES, 0}, neighbours);
}

static payload_t *whole_of(kind_run_t *run, int link, const neighbours_t *neighbours)
{
    size_t bytes = 0;
    for (int i = 0; i < neighbours->count; i++)
        bytes = MAX(bytes, neighbours->points[i].bytes + neighbours->points[i].offset);
    return comparison_payload(&run->comparison, link, bytes, run->wholes);
}

static series_t *open_series(kind_run_t *run, int link, int index, neighbours_t *neighbours)
{
    point_t point = neighbours->points[index];
    int at = run->count++;
    run->views[at] =
        payload_view(whole_of(run, link, neighbours), point.bytes, point.offset, index);
    run->views[at].batch = payload_first_batch(at);
    run->series[at] = series_open(run->comparison.links[link], &run->views[at]);
    run->series[at].rewrites = run->rewrites;
    run->places[at] = &neighbours->results[index][run->columns[link]];
    return &run->series[at];
}

static bool open_round_size(kind_run_t *run, pace_t pace, neighbours_t *neighbours)
{
    bool is_right = true;
    for (int link = 0; is_right && link < run->comparison.count; link++) {
        run->registrations[link] = (trial_t){.link = run->comparison.links[link],
                                             .payload = whole_of(run, link, neighbours)};
        trial_register(&run->registrations[link]);
        series_t *series = open_series(run, link, neighbours->round, neighbours);
        is_right = measure_warm_up(series, pace);
        series_end_turn(series);
    }
    return is_right;
}

static bool is_far_behind(const kind_run_t *run, int link)
{
    double weirs = 0;
    for (int i = 0; i < run->comparison.count; i++)
        if (run->comparison.links[i]->mode->side == SIDE_WEIR)
            weirs = fmax(weirs, run->series[i].round_seconds);
    return run->series[link].round_seconds > FAR_BEHIND * weirs;
}

static void open_neighbours(kind_run_t *run, int link, neighbours_t *neighbours)
{
    for (int index = 0; index < neighbours->count; index++) {
        if (index == neighbours->round)
            continue;
        series_t *series = open_series(run, link, index, neighbours);
        series_set_rounds(series, run->series[link].rounds);
        series_run_rounds(series, 1);
        series_end_turn(series);
    }
}

static bool measure_kind(const options_t *options, kind_run_t *run, pace_t pace,
                         neighbours_t *neighbours)
{
    result_t results[MOST_SERIES];
    int links = run->comparison.count;
    bool is_right = open_round_size(run, pace, neighbours);
    for (int link = 0; is_right && link < links; link++)
        if (options->has_chosen_modes || !is_far_behind(run, link))
            open_neighbours(run, link, neighbours);
    is_right = is_right && measure_in_turns(run->series, run->count, options->batches, results);
    for (int i = 0; is_right && i < run->count; i++)
        *run->places[i] = results[i];
    for (int i = 0; i < run->count; i++)
        series_close(&run->series[i]);
    for (int link = 0; link < links; link++)
        trial_deregister(&run->registrations[link]);
    for (int link = 0; link < links; link++)
        payload_destroy(&run->wholes[link]);
    return is_right;
}

static void clear_results(const comparison_t *comparison, neighbours_t *neighbours)
{
    for (int index = 0; index < neighbours->count; index++)
        for (int link = 0; link < comparison->count; link++)
            neighbours->results[index][link] =
                (result_t){.link = comparison->links[link],
                           .bytes = neighbours->points[index].bytes,
                           .offset = neighbours->points[index].offset,
                           .median_us = NAN,
                           .min_us = NAN,
                           .enqueue_us = NAN};
}

bool neighbours_measure(const options_t *options, const comparison_t *comparison, pace_t pace,
                        neighbours_t *neighbours)
{
    clear_results(comparison, neighbours);
    for (gpu_memory_t kind = 0; kind < GPU_MEMORY_COUNT; kind++) {
        kind_run_t run = {
            .comparison = {.benchmark = comparison->benchmark, .group = comparison->group},
            .rewrites = options->rewrites};
        for (int i = 0; i < comparison->count; i++)
            if (comparison->links[i]->gpu_memory == kind) {
                run.columns[run.comparison.count] = i;
                run.comparison.links[run.comparison.count++] = comparison->links[i];
            }
        if (run.comparison.count && !measure_kind(options, &run, pace, neighbours))
            return false;
    }
    return true;
}
