#include "idle.h"

#include "csv.h"
#include "series.h"
#include "table.h"

#include <sys/param.h>

enum { WAIT_COUNT = 4, FEWEST_ROUNDS = 3, MOST_ROUNDS = 50, WARM_UP_BATCHES = 2 };

static const int waits_ms[WAIT_COUNT] = {0, 1, 10, 50};

static long rounds_in_batch(const options_t *options, int wait_ms)
{
    long fitting = wait_ms ? (long)(options->batch_seconds * 1e3 / wait_ms) : MOST_ROUNDS;
    return MAX(options->is_quick ? 1 : FEWEST_ROUNDS, MIN(fitting, MOST_ROUNDS));
}

static bool warm_up(series_t *series)
{
    series_set_rounds(series, 1);
    for (int i = 0; i < WARM_UP_BATCHES; i++)
        if (!series_run_batch(series))
            return false;
    return true;
}

static bool take_turns(const options_t *options, series_t *all, int count, int wait_ms,
                       result_t *results)
{
    double times[MOST_LINKS][BATCHES_MAX];
    long rounds = rounds_in_batch(options, wait_ms);
    for (int batch = 0; batch < options->batches; batch++)
        for (int i = 0; i < count; i++) {
            if (!series_run_after_waits(&all[i], rounds, wait_ms / 1e3))
                return false;
            times[i][batch] = all[i].round_seconds;
        }
    for (int i = 0; i < count; i++) {
        /* A graph's round is one exchange, and any other a round trip. */
        int messages = all[i].graph ? 1 : 2;
        results[i] = result_of(&all[i].trial, rounds, messages, times[i], options->batches);
        results[i].messages_in_launch = all[i].rounds_in_launch;
        results[i].wait_ms = wait_ms;
    }
    return true;
}

/* Measures the modes that replay graphs, or else the others. */
static bool measure_modes(const options_t *options, const comparison_t *comparison, size_t bytes,
                          bool of_graphs, result_t results[][MOST_LINKS])
{
    payload_t payloads[MOST_LINKS] = {0};
    series_t all[MOST_LINKS];
    int columns[MOST_LINKS];
    int count = 0;
    bool is_right = true;
    for (int i = 0; is_right && i < comparison->count; i++)
        if (comparison->links[i]->mode->replays_graph == of_graphs) {
            columns[count] = i;
            all[count] = series_open(comparison->links[i],
                                     comparison_payload(comparison, i, bytes, payloads));
            is_right = warm_up(&all[count++]);
        }
    for (int wait = 0; is_right && wait < WAIT_COUNT; wait++) {
        result_t found[MOST_LINKS];
        is_right = take_turns(options, all, count, waits_ms[wait], found);
        for (int i = 0; is_right && i < count; i++)
            results[wait][columns[i]] = found[i];
    }
    for (int i = 0; i < count; i++)
        series_close(&all[i]);
    for (int i = 0; i < comparison->count; i++)
        payload_destroy(&payloads[i]);
    return is_right;
}

bool idle_run_size(const options_t *options, const comparison_t *comparison, size_t bytes)
{
    result_t results[WAIT_COUNT][MOST_LINKS];
    /* Graphs come last: while one exists, Weir's thread may stay awake for the other modes too. */
    bool is_right = measure_modes(options, comparison, bytes, false, results) &&
                    measure_modes(options, comparison, bytes, true, results);
    for (int wait = 0; is_right && comparison->group->reports && wait < WAIT_COUNT; wait++) {
        table_print_row(options, comparison, results[wait]);
        csv_write_rows(options, comparison, results[wait], comparison->count);
    }
    return is_right;
}
