#include "hidden.h"

#include "clock.h"
#include "compute.h"
#include "statistics.h"

#include <math.h>

enum { FIRST_STEPS = 1000, CALIBRATION_BATCHES = 3, MOST_CORRECTIONS = 6 };
static const double CALIBRATION_TOLERANCE = 0.03;

typedef enum { EXCHANGE_ALONE, COMPUTE_ALONE, BOTH, PART_COUNT } part_t;

typedef struct {
    operation_t *plan;
    long rounds; /* in a batch */
    long steps;  /* of the computation */
    bool is_aborted;
} loop_t;

static void compute(loop_t *loop)
{
    const link_t *link = loop->plan->link;
    const group_t *group = link->group;
    /* The steps suit one kind of processor, so a CPU beside a GPU only exchanges. */
    if (group->gpu)
        launch_fma(loop->steps, group->gpu);
    else if (group->memory == HOST_HOST && link->stream == WEIR_NOW)
        compute_on_cpu(&loop->steps);
    else if (group->memory == HOST_HOST)
        operation_require(loop->plan, weir_stream_call(link->stream, compute_on_cpu, &loop->steps));
}

/* The slowest rank's seconds for a round. After an abort, NAN. */
static double time_batch(loop_t *loop, part_t part)
{
    operation_t *plan = loop->plan;
    const link_t *link = plan->link;
    if (loop->is_aborted)
        return NAN;
    MPI_Barrier(link->group->mpi);
    watchdog_feed(plan->watchdog);
    double start = clock_seconds();
    for (long i = 0; i < loop->rounds; i++) {
        if (part != COMPUTE_ALONE)
            operation_require(plan, weir_plan_start(plan->trial.plan, link->stream));
        if (part != EXCHANGE_ALONE)
            compute(loop);
        if (part != COMPUTE_ALONE)
            operation_require(plan, weir_plan_wait(plan->trial.plan, link->stream));
    }
    operation_finish(plan);
    double seconds = (clock_seconds() - start) / (double)loop->rounds;
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, link->group->mpi);
    loop->is_aborted = !all_agree(link->group->mpi, !plan->has_seen_abort);
    return loop->is_aborted ? NAN : seconds;
}

/* Makes the computation as long as the exchange. All ranks see the same times, so they agree. */
static void calibrate(loop_t *loop)
{
    /* The first launch is slow, and must not come while the plan waits. */
    time_batch(loop, COMPUTE_ALONE);
    double seconds[CALIBRATION_BATCHES];
    for (int i = 0; i < CALIBRATION_BATCHES; i++)
        seconds[i] = time_batch(loop, EXCHANGE_ALONE);
    double exchange = sort_for_median(seconds, CALIBRATION_BATCHES);
    for (int i = 0; i < MOST_CORRECTIONS; i++) {
        double ratio = exchange / time_batch(loop, COMPUTE_ALONE);
        if (loop->is_aborted || fabs(ratio - 1) < CALIBRATION_TOLERANCE)
            return;
        loop->steps = lround(fmax(1, ratio * (double)loop->steps));
    }
}

bool hidden_measure(const options_t *options, operation_t *plan, result_t *result)
{
    loop_t loop = {.plan = plan, .rounds = plan->alone.messages, .steps = FIRST_STEPS};
    double seconds[PART_COUNT][BATCHES_MAX];
    outcome_t outcome = OUTCOME_OK;
    MPI_Barrier(plan->link->group->mpi);
    operation_watch(plan, 0);
    calibrate(&loop);
    for (int batch = 0; batch < options->batches; batch++)
        for (part_t part = 0; part < PART_COUNT; part++)
            seconds[part][batch] = time_batch(&loop, part);
    /* One more, untimed, so that what is checked has come beside the computation. */
    operation_unwatch(plan);
    operation_begin(plan);
    operation_watch(plan, 0);
    time_batch(&loop, BOTH);
    if (!operation_end(plan, &outcome))
        return false;

    double compute_us = NAN;
    double both_us = NAN;
    *result = plan->alone;
    if (outcome == OUTCOME_OK) {
        *result =
            result_of(&plan->trial, loop.rounds, 1, seconds[EXCHANGE_ALONE], options->batches);
        compute_us = sort_for_median(seconds[COMPUTE_ALONE], options->batches) * 1e6;
        both_us = sort_for_median(seconds[BOTH], options->batches) * 1e6;
    }
    bool is_on_gpu = memory_is_gpu(plan->link->group->memory, 0);
    result->overlap = (overlap_t){.operation = operation_name(plan->kind),
                                  .state = STATE_OVERLAPPED,
                                  .compute = compute_name(is_on_gpu ? COMPUTE_FMA : COMPUTE_CPU),
                                  .compute_us = compute_us,
                                  .together_us = both_us,
                                  .slowdown = NAN,
                                  .hidden_share = (result->median_us + compute_us - both_us) /
                                                  fmin(result->median_us, compute_us),
                                  .outcome = outcome};
    return true;
}
