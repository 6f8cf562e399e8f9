#include "slowdown.h"

#include "clock.h"
#include "fatal.h"
#include "statistics.h"

#include <math.h>
#include <pthread.h>
#include <stdatomic.h>

enum { TAG_BATCH_DONE = 1 };

/* A batch misses its deadline after so many seconds beyond so many times its time alone. */
static const double DEADLINE_SECONDS = 0.2;
static const double DEADLINE_SLOWDOWN = 50;

/* A computation's time varies less than a message's, so its batches can be shorter. */
static const double SHARE_OF_A_BATCH = 0.25;

/* The batches of a computation. Only the first rank has their times. */
typedef struct {
    const computer_t *computer;
    compute_t compute;
    long runs; /* in a batch */
    int count;
    double deadline; /* in seconds, for each */
    double seconds[BATCHES_MAX];
    atomic_int done;
} batches_t;

static void size_batches(batches_t *batches, double seconds)
{
    double run = batches->computer->seconds[batches->compute];
    batches->runs = lround(fmax(1, seconds / run));
    batches->deadline = DEADLINE_SECONDS + DEADLINE_SLOWDOWN * run * (double)batches->runs;
    batches->done = 0;
}

static void run_batch(batches_t *batches)
{
    double seconds = computer_time(batches->computer, batches->compute, batches->runs);
    batches->seconds[batches->done] = seconds;
    batches->done++;
}

static void *run_batches(void *argument)
{
    batches_t *batches = argument;
    while (batches->done < batches->count)
        run_batch(batches);
    return NULL;
}

/* Enough for an operation to begin, and to move what it can without its peer. */
static double settling_seconds(const operation_t *operation)
{
    return 1e-3 + operation->alone.median_us / 1e6;
}

static void compute_beside_wait(operation_t *operation, batches_t *batches)
{
    const group_t *group = operation->link->group;
    operation_run(operation, 1);
    clock_spin(settling_seconds(operation));
    while (batches->done < batches->count) {
        run_batch(batches);
        watchdog_feed(operation->watchdog);
        MPI_Send(NULL, 0, MPI_BYTE, group->peer, TAG_BATCH_DONE, group->mpi);
    }
}

static bool batch_ends_within(const group_t *group, double seconds)
{
    double deadline = clock_seconds() + seconds;
    for (;;) {
        /* Read first, or a rank that lost its core after the probe would miss the deadline. */
        bool is_late = clock_seconds() > deadline;
        int has_come = 0;
        /* Some MPIs show a message only to the probe after the one that took it in. */
        for (int i = 0; i < 2 && !has_come; i++)
            MPI_Iprobe(group->peer, TAG_BATCH_DONE, group->mpi, &has_come, MPI_STATUS_IGNORE);
        if (has_come || is_late)
            return has_come;
        nanosleep(&(struct timespec){.tv_nsec = 100000}, NULL);
    }
}

/* The peer keeps the deadline, as the first rank may be stuck in any of its calls. */
static outcome_t call_after_batches(operation_t *operation, const batches_t *batches)
{
    const group_t *group = operation->link->group;
    bool has_called = false;
    for (int batch = 0; batch < batches->count; batch++) {
        double seconds = batches->deadline + (batch ? 0 : settling_seconds(operation));
        if (!has_called && !batch_ends_within(group, seconds)) {
            operation_run(operation, 1);
            has_called = true;
        }
        MPI_Recv(NULL, 0, MPI_BYTE, group->peer, TAG_BATCH_DONE, group->mpi, MPI_STATUS_IGNORE);
        watchdog_feed(operation->watchdog);
    }
    if (has_called)
        return OUTCOME_DEADLINE;
    operation_run(operation, 1);
    return OUTCOME_OK;
}

static outcome_t time_beside_waiting(operation_t *operation, batches_t *batches)
{
    outcome_t outcome = OUTCOME_OK;
    if (operation->link->group->rank == 0)
        compute_beside_wait(operation, batches);
    else
        outcome = call_after_batches(operation, batches);
    operation_finish(operation);
    return outcome;
}

/* A thread computes, so that this one can keep the operation's stream full for as long as that
 * takes. The ranks agree after each batch of the operation whether another follows. */
static outcome_t time_beside_running(operation_t *operation, batches_t *batches)
{
    const group_t *group = operation->link->group;
    bool computes = group->rank == 0;
    pthread_t thread = 0;
    operation_run(operation, operation->alone.messages);
    if (computes && pthread_create(&thread, NULL, run_batches, batches) != 0)
        die("cannot start a thread");
    outcome_t outcome = OUTCOME_OK;
    double deadline = 0;
    for (int seen = -1;; operation_run(operation, operation->alone.messages)) {
        operation_finish(operation);
        watchdog_feed(operation->watchdog);
        double now = clock_seconds();
        int done = batches->done;
        if (done != seen)
            deadline = now + batches->deadline;
        else if (computes && now > deadline)
            outcome = OUTCOME_DEADLINE;
        seen = done;
        if (!all_agree(group->mpi, done < batches->count && outcome == OUTCOME_OK &&
                                       !operation->has_seen_abort))
            break;
    }
    /* Nothing is under way, so the batches that are left cannot be taken for a deadlock. */
    operation_unwatch(operation);
    if (computes)
        pthread_join(thread, NULL);
    return outcome;
}

bool slowdown_measure(const options_t *options, operation_t *operation, state_t state,
                      const computer_t *computer, compute_t compute, result_t *result)
{
    const group_t *group = operation->link->group;
    batches_t batches = {.computer = computer, .compute = compute, .count = options->batches};
    double batch_seconds = SHARE_OF_A_BATCH * options->batch_seconds;
    operation_begin(operation);
    size_batches(&batches, batch_seconds);
    if (group->rank == 0)
        run_batches(&batches);
    double alone = sort_for_median(batches.seconds, batches.count);

    /* A batch must see all phases of an operation that runs. */
    if (state == STATE_RUNNING)
        batch_seconds = fmax(batch_seconds, operation->alone.median_us / 1e6);
    size_batches(&batches, batch_seconds);
    MPI_Barrier(group->mpi);
    operation_watch(operation, batches.deadline);
    outcome_t outcome = state == STATE_WAITING ? time_beside_waiting(operation, &batches)
                                               : time_beside_running(operation, &batches);
    if (!operation_end(operation, &outcome))
        return false;

    double seconds[] = {alone, sort_for_median(batches.seconds, batches.count)};
    /* The batches after a missed deadline ran alone. */
    if (outcome != OUTCOME_OK)
        seconds[1] = outcome == OUTCOME_DEADLINE ? batches.seconds[batches.count - 1] : NAN;
    MPI_Bcast(seconds, 2, MPI_DOUBLE, 0, group->mpi);
    *result = operation->alone;
    result->overlap = (overlap_t){.operation = operation_name(operation->kind),
                                  .state = state == STATE_WAITING ? "waiting" : "running",
                                  .compute = compute_name(compute),
                                  .compute_us = seconds[0] * 1e6,
                                  .together_us = seconds[1] * 1e6,
                                  .slowdown = seconds[1] / seconds[0],
                                  .hidden_share = NAN,
                                  .outcome = outcome};
    return true;
}
