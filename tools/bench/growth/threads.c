#include "threads.h"

#include "csv.h"
#include "fatal.h"
#include "table.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { STEPS = 4, MOST_THREADS = 1 << (STEPS - 1) };

/* What a thread has of its own: copies of the mode's, with its streams, its tag and its slots. */
typedef struct {
    pthread_t thread;
    group_t group;
    link_t link;
    payload_t payload;
    long rounds;
} worker_t;

/* A trial's tables. */
typedef struct {
    worker_t *workers;
    int count;
} team_t;

static void *work(void *argument)
{
    worker_t *worker = argument;
    trial_t trial = {.link = &worker->link, .payload = &worker->payload};
    if (worker->group.gpu)
        gpu_enter_thread();
    for (long round = 0; round < worker->rounds; round++)
        window_by_messages.run_round(&trial);
    link_finish(&worker->link);
    return NULL;
}

static void take_window_of_slots(buffer_t *buffer, int index)
{
    if (!buffer->slots)
        return;
    buffer->start = buffer_slot(buffer, index * WINDOW);
    buffer->slots = WINDOW;
}

static void run_threads(trial_t *trial, long rounds)
{
    const team_t *team = trial->tables;
    for (int i = 0; rounds && i < team->count; i++) {
        worker_t *worker = &team->workers[i];
        worker->payload = *trial->payload;
        worker->rounds = rounds;
        take_window_of_slots(&worker->payload.out, i);
        take_window_of_slots(&worker->payload.in, i);
        int error = pthread_create(&worker->thread, NULL, work, worker);
        if (error)
            die("cannot start a thread: %s", strerror(error));
    }
    for (int i = 0; rounds && i < team->count; i++)
        pthread_join(team->workers[i].thread, NULL);
}

static void open_workers(const link_t *link, worker_t *workers)
{
    for (int i = 0; i < MOST_THREADS; i++) {
        worker_t *worker = &workers[i];
        *worker = (worker_t){.group = *link->group, .link = *link};
        worker->link.group = &worker->group;
        worker->link.tag = i;
        if (worker->group.gpu)
            worker->group.gpu = gpu_stream_create();
        if (link->mode->only_enqueues)
            link_create_stream(&worker->link);
    }
}

static void close_workers(worker_t *workers)
{
    for (worker_t *worker = workers; worker < workers + MOST_THREADS; worker++) {
        if (worker->link.mode->only_enqueues)
            must_weir(weir_stream_destroy(worker->link.stream));
        if (worker->group.gpu)
            gpu_stream_destroy(worker->group.gpu);
    }
}

static series_t open_series(const link_t *link, payload_t *payload, team_t team)
{
    static const method_t in_threads = {.run_rounds = run_threads};
    series_t series = {.trial = {.link = link, .payload = payload}, .method = &in_threads};
    series.trial.tables = memcpy(must_allocate(sizeof team), &team, sizeof team);
    trial_register(&series.trial);
    return series;
}

/* From the times of a round, in which each thread sends a window. */
static result_t for_each_message(result_t result, int threads)
{
    int messages = threads * WINDOW;
    result.median_us /= messages;
    result.min_us /= messages;
    result.max_us /= messages;
    result.gb_per_s *= messages;
    result.messages *= messages;
    result.enqueue_us = NAN;
    result.threads = threads;
    return result;
}

/* The numbers of threads take turns, since it is they that are compared. */
static bool measure_link(const options_t *options, const comparison_t *comparison, int index,
                         size_t bytes, result_t results[][MOST_LINKS])
{
    const link_t *link = comparison->links[index];
    worker_t workers[MOST_THREADS];
    payload_t payloads[STEPS];
    series_t all[STEPS];
    result_t found[STEPS];
    bool is_right = true;
    open_workers(link, workers);
    for (int step = 0; step < STEPS; step++) {
        payloads[step] = payload_create(comparison->benchmark, link->group, bytes, WINDOW << step,
                                        gpu_memory_heap(link->gpu_memory));
        all[step] = open_series(link, &payloads[step], (team_t){workers, 1 << step});
        is_right = is_right && measure_warm_up(&all[step], (pace_t){options->batch_seconds, 1});
    }
    is_right = is_right && measure_in_turns(all, STEPS, options->batches, found);
    for (int step = 0; step < STEPS; step++) {
        if (is_right)
            results[step][index] = for_each_message(found[step], 1 << step);
        series_close(&all[step]);
        payload_destroy(&payloads[step]);
    }
    close_workers(workers);
    return is_right;
}

bool threads_run_size(const options_t *options, const comparison_t *comparison, size_t bytes)
{
    result_t results[STEPS][MOST_LINKS];
    for (int i = 0; i < comparison->count; i++)
        if (!measure_link(options, comparison, i, bytes, results))
            return false;
    for (int step = 0; comparison->group->reports && step < STEPS; step++) {
        table_print_row(options, comparison, results[step]);
        csv_write_rows(options, comparison, results[step], comparison->count);
    }
    return true;
}
