#include "operation.h"

#include "clock.h"
#include "fatal.h"
#include "modes/weir_methods.h"
#include "options.h"

#include <sys/param.h>

/* A batch fits in a CUDA stream's queue. */
enum { WARM_UP_ROUNDS = 3, MOST_ROUNDS = 100 };

/* A deadlock is a wait of so many seconds beyond so many times a batch. */
enum { MARGIN_SECONDS = 2, MARGIN_BATCHES = 50 };

/* These choose the payload's content. Their buffers are alike. */
static const benchmark_t of_bytes = {.name = "overlap", .work = WORK_OVERLAP};
static const benchmark_t of_sums = {
    .name = "overlap", .work = WORK_COLLECTIVE, .collective = CALL_ALLREDUCE};

const char *operation_name(operation_kind_t kind)
{
    static const char *const names[] = {"receive", "send", "plan", "window", "allreduce"};
    return names[kind];
}

void operation_require(operation_t *operation, weir_status_t status)
{
    operation->has_seen_abort |= status == WEIR_ERR_ABORTED && operation->watchdog;
    if (!operation->has_seen_abort)
        must_weir(status);
}

static bool only_sends(const operation_t *operation)
{
    return operation->kind ==
           (operation->link->group->rank == 0 ? OPERATION_SEND : OPERATION_RECEIVE);
}

static weir_status_t put_and_wait(trial_t *trial)
{
    const link_t *link = trial->link;
    payload_t *payload = trial->payload;
    size_t signal = buffer_signal_offset(&payload->in);
    uint64_t round = ++payload->rounds_signalled;
    weir_status_t status =
        weir_put_signal(payload->out.start, payload->out.bytes, link->group->peer, 0, signal, round,
                        trial->window, link->stream);
    if (status != WEIR_OK)
        return status;
    return weir_wait_value(signal, WEIR_GEQ, round, trial->window, link->stream);
}

static weir_status_t call(operation_t *operation)
{
    const link_t *link = operation->link;
    char *out = operation->trial.payload->out.start;
    char *in = operation->trial.payload->in.start;
    size_t bytes = operation->trial.payload->out.bytes;
    switch (operation->kind) {
    case OPERATION_PLAN:
        return weir_plan_run(operation->trial.plan, link->stream);
    case OPERATION_WINDOW:
        return put_and_wait(&operation->trial);
    case OPERATION_ALLREDUCE:
        return weir_allreduce(out, in, bytes / sizeof(float), WEIR_F32, WEIR_SUM, link->weir,
                              link->stream);
    default:
        if (only_sends(operation))
            return weir_send(out, bytes, link->group->peer, 0, link->weir, link->stream);
        return weir_recv(in, bytes, link->group->peer, 0, link->weir, link->stream, NULL);
    }
}

void operation_run(operation_t *operation, long rounds)
{
    for (long i = 0; i < rounds; i++)
        operation_require(operation, call(operation));
}

void operation_finish(operation_t *operation)
{
    const link_t *link = operation->link;
    if (link->stream != WEIR_NOW)
        operation_require(operation, weir_stream_sync(link->stream));
    /* Weir's stream does not see a computation. */
    if (link->group->gpu)
        gpu_stream_sync(link->group->gpu);
}

operation_t operation_open(operation_kind_t kind, link_t *link, payload_t *payload)
{
    operation_t operation = {
        .kind = kind, .link = link, .trial = {.link = link, .payload = payload}};
    payload->benchmark = kind == OPERATION_ALLREDUCE ? &of_sums : &of_bytes;
    payload->rounds_signalled = 0;
    trial_register(&operation.trial);
    if (kind == OPERATION_PLAN)
        exchange_by_plan.prepare(&operation.trial);
    if (kind == OPERATION_WINDOW)
        trial_create_window(&operation.trial);
    for (int i = 0; i < WARM_UP_ROUNDS; i++) {
        operation_run(&operation, 1);
        operation_finish(&operation);
    }
    return operation;
}

void operation_close(operation_t *operation)
{
    if (operation->trial.plan)
        operation_require(operation, weir_plan_destroy(operation->trial.plan));
    if (operation->trial.window)
        operation_require(operation, weir_window_destroy(operation->trial.window));
    trial_deregister(&operation->trial);
}

static void reopen(operation_t *operation)
{
    link_t *link = operation->link;
    result_t alone = operation->alone;
    operation->has_seen_abort = true;
    operation_close(operation);
    link->mode->close(link);
    link->mode->open(link);
    *operation = operation_open(operation->kind, link, operation->trial.payload);
    operation->alone = alone;
}

void operation_begin(operation_t *operation)
{
    payload_renew(operation->trial.payload);
    MPI_Barrier(operation->link->group->mpi);
}

static void abort_comm(void *comm)
{
    weir_comm_abort(comm);
}

void operation_watch(operation_t *operation, double seconds)
{
    double batch = operation->alone.median_us / 1e6 * (double)operation->alone.messages;
    operation->watchdog = watchdog_start(seconds + MARGIN_BATCHES * batch + MARGIN_SECONDS,
                                         abort_comm, operation->link->weir);
}

void operation_unwatch(operation_t *operation)
{
    if (operation->watchdog)
        operation->has_timed_out |= watchdog_stop(operation->watchdog);
    operation->watchdog = NULL;
}

bool operation_end(operation_t *operation, outcome_t *outcome)
{
    const link_t *link = operation->link;
    operation_unwatch(operation);
    int worst = operation->has_timed_out ? OUTCOME_DEADLOCK : (int)*outcome;
    MPI_Allreduce(MPI_IN_PLACE, &worst, 1, MPI_INT, MPI_MAX, link->group->mpi);
    *outcome = (outcome_t)worst;
    if (*outcome == OUTCOME_DEADLOCK) {
        reopen(operation);
        return true;
    }
    /* An abort that was not a watchdog's is a failure. */
    must_weir(weir_comm_error(link->weir));
    return all_agree(link->group->mpi,
                     only_sends(operation) ||
                         payload_has_arrived(operation->trial.payload, link->name));
}

/* The slowest rank's seconds for a round. */
static double time_batch(operation_t *operation, long rounds)
{
    MPI_Comm mpi = operation->link->group->mpi;
    MPI_Barrier(mpi);
    double start = clock_seconds();
    operation_run(operation, rounds);
    operation_finish(operation);
    double seconds = (clock_seconds() - start) / (double)rounds;
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, mpi);
    return seconds;
}

bool operation_time_alone(operation_t *operation, int batches, double batch_seconds)
{
    double seconds[BATCHES_MAX];
    outcome_t outcome = OUTCOME_OK;
    long fitting = (long)(batch_seconds / time_batch(operation, 1));
    long rounds = MAX(1, MIN(fitting, MOST_ROUNDS));
    operation_begin(operation);
    for (int batch = 0; batch < batches; batch++)
        seconds[batch] = time_batch(operation, rounds);
    operation->alone = result_of(&operation->trial, rounds, 1, seconds, batches);
    return operation_end(operation, &outcome);
}
