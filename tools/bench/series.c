#include "series.h"

#include "clock.h"
#include "fatal.h"

#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

/* Enqueueing is timed over the first messages only: later calls may wait for room in the stream. */
enum { ENQUEUE_MESSAGES = 2 * WINDOW };

series_t series_open(const link_t *link, payload_t *payload)
{
    series_t series = {.trial = {.link = link, .payload = payload},
                       .method = link->mode->methods[payload->benchmark->work]};
    trial_register(&series.trial);
    if (series.method->prepare)
        series.method->prepare(&series.trial);
    return series;
}

void series_close(series_t *series)
{
    trial_t *trial = &series->trial;
    if (series->graph)
        gpu_graph_destroy(series->graph);
    if (trial->plan)
        must_weir(weir_plan_destroy(trial->plan));
    if (trial->reverse_plan)
        must_weir(weir_plan_destroy(trial->reverse_plan));
    if (trial->window)
        must_weir(weir_window_destroy(trial->window));
    trial_deregister(trial);
    must_weir(weir_shared_free(trial->shared));
    buffer_release(&trial->packed_out);
    buffer_release(&trial->packed_in);
    free(trial->tables);
}

static void capture(series_t *series, long rounds)
{
    gpu_stream_t *gpu = series->trial.link->group->gpu;
    if (series->graph) {
        gpu_graph_destroy(series->graph);
    } else {
        /* A first call may allocate, which a capture forbids. */
        series->method->run_round(&series->trial);
        link_finish(series->trial.link);
    }
    gpu_capture_begin(gpu);
    for (long i = 0; i < rounds; i++)
        series->method->run_round(&series->trial);
    series->graph = gpu_capture_end(gpu);
    series->rounds_in_launch = rounds;
}

void series_set_rounds(series_t *series, long rounds)
{
    series->rounds = rounds;
    if (series->method->run_in_kernel)
        series->rounds_in_launch = rounds;
    if (!series->trial.link->mode->replays_graph)
        return;
    long in_graph = MIN(rounds, MOST_ROUNDS_IN_GRAPH);
    series->rounds -= rounds % in_graph;
    if (in_graph != series->rounds_in_launch)
        capture(series, in_graph);
}

void series_end_turn(series_t *series)
{
    if (!series->graph || group_placement(series->trial.link->group) < SPLIT_NODE)
        return;
    gpu_graph_destroy(series->graph);
    series->graph = NULL;
}

void series_begin_turn(series_t *series)
{
    const link_t *link = series->trial.link;
    if (series->graph || !link->mode->replays_graph)
        return;
    capture(series, series->rounds_in_launch);
    /* A graph's first launch is slower. */
    gpu_graph_launch(series->graph, link->group->gpu);
    link_finish(link);
}

/* A store to each cache line takes it from the peers' caches. */
static void store_again(void *buffer)
{
    enum { LINE_BYTES = 64 };
    const buffer_t *out = buffer;
    volatile char *content = out->start;
    for (size_t at = 0, bytes = buffer_content_bytes(out); at < bytes; at += LINE_BYTES)
        content[at] = content[at];
}

static void rewrite(const trial_t *trial)
{
    if (trial->link->mode->only_enqueues)
        must_weir(weir_stream_call(trial->link->stream, store_again, &trial->payload->out));
    else
        store_again(&trial->payload->out);
}

static void run_rounds(series_t *series, long rounds)
{
    series->trial.payload->rounds += rounds;
    if (series->method->run_rounds) {
        series->method->run_rounds(&series->trial, rounds);
        return;
    }
    for (long done = 0; done < rounds; done += MAX(series->rounds_in_launch, 1)) {
        if (series->rewrites)
            rewrite(&series->trial);
        if (series->graph)
            gpu_graph_launch(series->graph, series->trial.link->group->gpu);
        else if (series->method->run_in_kernel)
            series->method->run_in_kernel(&series->trial, rounds);
        else
            series->method->run_round(&series->trial);
    }
}

void series_run_rounds(series_t *series, long rounds)
{
    run_rounds(series, rounds);
    link_finish(series->trial.link);
}

static void begin_batch(const series_t *series)
{
    payload_renew(series->trial.payload);
    MPI_Barrier(series->trial.link->group->mpi);
}

/* Leaves the slowest rank's times in `seconds`. */
static bool end_batch(const series_t *series, double *seconds, int count)
{
    const link_t *link = series->trial.link;
    MPI_Allreduce(MPI_IN_PLACE, seconds, count, MPI_DOUBLE, MPI_MAX, link->group->mpi);
    return all_agree(link->group->mpi, payload_has_arrived(series->trial.payload, link->name));
}

bool series_run_batch(series_t *series)
{
    int messages = benchmark_messages_in_round(series->trial.payload->benchmark);
    long head = series->rounds_in_launch ?: MIN(series->rounds, ENQUEUE_MESSAGES / messages);
    if (series->method->run_rounds)
        head = series->rounds;
    begin_batch(series);
    double start = MPI_Wtime();
    run_rounds(series, head);
    double enqueued = MPI_Wtime();
    run_rounds(series, series->rounds - head);
    link_finish(series->trial.link);
    double end = MPI_Wtime();

    double seconds[] = {(end - start) / (double)series->rounds, (enqueued - start) / (double)head};
    bool is_right = end_batch(series, seconds, 2);
    series->round_seconds = seconds[0];
    series->enqueue_round_seconds = seconds[1];
    return is_right;
}

bool series_run_singly(series_t *series, int rounds, double *seconds)
{
    begin_batch(series);
    double start = MPI_Wtime();
    for (int i = 0; i < rounds; i++) {
        series_run_rounds(series, 1);
        double end = MPI_Wtime();
        seconds[i] = end - start;
        start = end;
    }
    return end_batch(series, seconds, rounds);
}

/* Up to a tenth longer, or a thread that sleeps in a fixed rhythm could always wake just in time.
 * All ranks get the same. */
static double vary(double seconds, uint64_t turn)
{
    const double golden_ratio = 1.618033988749895;
    return seconds * (1 + fmod((double)turn * golden_ratio, 1) / 10);
}

/* In a ping-pong the first rank comes late, and only its time is free of the wait. Before a graph
 * both ranks rest, from the same moment. */
bool series_run_after_waits(series_t *series, long rounds, double wait_seconds)
{
    const link_t *link = series->trial.link;
    bool rests = series->graph || link->group->rank == 0;
    double seconds = 0;
    begin_batch(series);
    /* The first wait must follow a round of this mode, as the others do. */
    series_run_rounds(series, 1);
    for (long i = 0; i < rounds; i++) {
        if (series->graph)
            MPI_Barrier(link->group->mpi);
        if (rests)
            clock_spin(vary(wait_seconds, series->rounds_waited++));
        double start = MPI_Wtime();
        series_run_rounds(series, 1);
        if (rests)
            seconds += (MPI_Wtime() - start) / (double)rounds;
    }
    bool is_right = end_batch(series, &seconds, 1);
    series->round_seconds = seconds;
    return is_right;
}
