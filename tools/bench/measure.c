#include "measure.h"

#include "fatal.h"
#include "statistics.h"

#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

/* A batch may take STRETCH times as long to reach enough messages. */
enum { ENOUGH_MESSAGES = 400, STRETCH = 4 };

enum { WARM_UP_GROWTH = 4, MOST_SINGLE_ROUNDS = 2000 };

static long suitable_rounds(const series_t *series, pace_t pace)
{
    int messages = benchmark_messages_in_round(series->trial.payload->benchmark);
    /* A short round may take no time by a coarse clock. */
    long fitting = (long)(pace.batch_seconds / fmax(series->round_seconds, 1e-9));
    return MAX(1, MAX(fitting, MIN(howmany(pace.enough_messages, messages), fitting * STRETCH)));
}

/* All ranks see the same times, so they agree. */
bool measure_warm_up(series_t *series, pace_t pace)
{
    series_set_rounds(series, 1);
    /* The first use maps and registers memory, and the second may still: ignore their times. */
    for (int i = 0; i < 2; i++)
        if (!series_run_batch(series))
            return false;
    /* One slow batch must not end the growth, or a short batch's start and end would count. */
    for (long suggested = 0;;) {
        if (!series_run_batch(series))
            return false;
        long suitable = suitable_rounds(series, pace);
        long grown = series->rounds * WARM_UP_GROWTH;
        if (suitable > grown) {
            series_set_rounds(series, grown);
            suggested = 0;
        } else if (suggested) {
            series_set_rounds(series, MAX(suitable, suggested));
            return true;
        } else {
            suggested = suitable;
        }
    }
}

static double microseconds_a_message(const series_t *series, double round_seconds)
{
    return round_seconds * 1e6 / benchmark_messages_in_round(series->trial.payload->benchmark);
}

static result_t summarise(const series_t *series, double *times, double *enqueue_times, int count)
{
    const payload_t *payload = series->trial.payload;
    int messages = benchmark_messages_in_round(payload->benchmark);
    result_t result = result_of(&series->trial, series->rounds, messages, times, count);
    result.messages_in_launch = series->rounds_in_launch * messages;
    if (result.link->mode->only_enqueues && payload->benchmark->work != WORK_COPY)
        result.enqueue_us = microseconds_a_message(series, sort_for_median(enqueue_times, count));
    return result;
}

bool measure_in_turns(series_t *all, int count, int batches, result_t *results)
{
    struct {
        double round[BATCHES_MAX], enqueue[BATCHES_MAX];
    } *times = must_allocate(count * sizeof *times);
    bool is_right = true;
    for (int batch = 0; batch < batches; batch++)
        for (int i = 0; is_right && i < count; i++) {
            series_begin_turn(&all[i]);
            is_right = series_run_batch(&all[i]);
            series_end_turn(&all[i]);
            times[i].round[batch] = all[i].round_seconds;
            times[i].enqueue[batch] = all[i].enqueue_round_seconds;
        }
    for (int i = 0; is_right && i < count; i++)
        results[i] = summarise(&all[i], times[i].round, times[i].enqueue, batches);
    free(times);
    return is_right;
}

/* A batch's mean hides a slow round. The CPU cannot time one inside a graph or a kernel. */
static bool measure_tail(series_t *series, result_t *result)
{
    double times[MOST_SINGLE_ROUNDS];
    int rounds = (int)MIN(series->rounds, MOST_SINGLE_ROUNDS);
    if (series->rounds_in_launch)
        return true;
    if (!series_run_singly(series, rounds, times))
        return false;
    sort_times(times, rounds);
    result->p99_us = microseconds_a_message(series, times[howmany(rounds * 99, 100) - 1]);
    return true;
}

static const heap_t *heap_of(const comparison_t *comparison, int index)
{
    const link_t *link = comparison->links[index];
    return link->mode->methods[comparison->benchmark->work]->heap
               ?: gpu_memory_heap(link->gpu_memory);
}

payload_t *comparison_payload(const comparison_t *comparison, int index, size_t bytes,
                              payload_t *payloads)
{
    const heap_t *heap = heap_of(comparison, index);
    payload_t *payload = payloads;
    for (int i = 0; heap_of(comparison, i) != heap; i++)
        payload++;
    if (!payload->group)
        *payload =
            payload_create(comparison->benchmark, comparison->group, bytes, comparison->rows, heap);
    return payload;
}

bool measure_size(const options_t *options, const comparison_t *comparison, size_t bytes,
                  result_t *results)
{
    payload_t payloads[MOST_LINKS] = {0};
    series_t all[MOST_LINKS];
    int count = 0;
    bool is_right = true;
    for (; is_right && count < comparison->count; count++) {
        all[count] = series_open(comparison->links[count],
                                 comparison_payload(comparison, count, bytes, payloads));
        is_right = measure_warm_up(&all[count], (pace_t){options->batch_seconds, ENOUGH_MESSAGES});
        series_end_turn(&all[count]);
    }
    is_right = is_right && measure_in_turns(all, count, options->batches, results);
    for (int i = 0; is_right && i < count; i++)
        is_right = measure_tail(&all[i], &results[i]);
    for (int i = 0; i < count; i++)
        series_close(&all[i]);
    for (int i = 0; i < count; i++)
        payload_destroy(&payloads[i]);
    return is_right;
}
