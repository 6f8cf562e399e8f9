#include "run.h"

#include "complain.h"
#include "deadline.h"
#include "driver.h"

#include <sys/param.h>

/* The shortest batch has two transfers, so that one follows another with no wait between. */
enum { FEWEST_IN_BATCH = 2, MOST_COMPLAINTS = 3 };

void run_produce(run_t *run, int sender, size_t offset, size_t bytes)
{
    const space_t *space = run->from;
    memory_copy(run->team->memory, space, space->out + offset,
                space->pattern + memory_payload_offset(run->transfer, sender), bytes, run->stream);
    if (run->stream == WEIR_NOW)
        run_drain(run);
}

void run_consume(run_t *run, size_t offset, size_t bytes)
{
    const space_t *space = run->to;
    memory_copy(run->team->memory, space, space->log + run->logged, space->in + offset, bytes,
                run->stream);
    run->logged += bytes;
    if (run->stream == WEIR_NOW)
        run_drain(run);
}

void run_drain(const run_t *run)
{
    if (run->stream != WEIR_NOW)
        step_require(weir_stream_sync(run->stream));
    else if (run->trial->memory != HOST)
        step_require_cuda(driver.synchronize_stream(run->team->memory->cuda));
}

const char *run_payload(const run_t *run, int sender)
{
    return run->team->memory->host.pattern + memory_payload_offset(run->transfer, sender);
}

size_t first_difference(const char *one, const char *other, size_t bytes)
{
    if (memcmp(one, other, bytes) == 0)
        return bytes;
    size_t at = 0;
    while (at < bytes - 1 && one[at] == other[at])
        at++;
    return at;
}

static step_t step_of(const run_t *run)
{
    const team_t *team = run->team;
    const operation_t *operation = run->trial->operation;
    const char *name =
        trial_name(run->trial, operation->name_batch ? operation->name_batch(run) : NULL);
    const char *path = trial_path(run->trial, team->link);
    return (step_t){.what = path ? text_format("%s, %s (meant for: %s)", team->name, name, path)
                                 : text_format("%s, %s", team->name, name),
                    .remedy = trial_remedy(run->trial, team->link),
                    .comm = team->comm};
}

/* The summary has all failures, so a rank tells only of its first few. */
static void complain_of(const run_t *run, const step_t *step, size_t wrong, size_t bytes)
{
    static int complaints;
    if (complaints++ < MOST_COMPLAINTS)
        complain("FAILED on rank %d, %s: byte %zu of %zu is wrong, or came late. %s",
                 run->team->job->rank, step->what, wrong, bytes, step->remedy);
}

/* `starts` has each transfer's place in the log, and `lengths` its bytes. */
static bool is_log_right(run_t run, const step_t *step, const size_t *starts, const size_t *lengths,
                         int count)
{
    const operation_t *operation = run.trial->operation;
    const char *log = memory_read_log(run.team->memory, run.to, run.logged);
    run.transfer -= count;
    for (int i = 0; i < count; i++, run.transfer++) {
        const char *received = log + starts[i];
        size_t wrong =
            operation->find_wrong
                ? operation->find_wrong(&run, received, lengths[i])
                : first_difference(received, run_payload(&run, run.team->partner), lengths[i]);
        if (wrong < lengths[i]) {
            complain_of(&run, step, wrong, lengths[i]);
            return false;
        }
    }
    return true;
}

static bool run_batch(run_t *run, const step_t *step, int count)
{
    size_t starts[MOST_IN_BATCH];
    size_t lengths[MOST_IN_BATCH];
    step_begin(*step);
    run->logged = 0;
    for (int i = 0; i < count; i++, run->transfer++) {
        starts[i] = run->logged = roundup(run->logged, ALIGNMENT);
        run->trial->operation->transfer(run);
        lengths[i] = run->logged - starts[i];
    }
    run_drain(run);
    step_require(weir_comm_error(run->team->comm));
    return is_log_right(*run, step, starts, lengths, count);
}

static int most_in_batch(const run_t *run)
{
    size_t bytes = run->bytes;
    if (run->trial->operation == &collectives)
        bytes = MIN(bytes * run->team->size, MOST_COLLECTIVE_BYTES);
    return (int)MIN(run->team->memory->log_bytes / (bytes + SPARE_BYTES), MOST_IN_BATCH);
}

/* Batches grow while there is time for that. All ranks decide on the same figures. */
static void run_batches(run_t *run, step_t step, double seconds, outcome_t *outcome)
{
    const operation_t *operation = run->trial->operation;
    double start = MPI_Wtime();
    double elapsed = 0;
    for (int count = FEWEST_IN_BATCH; run->batch < operation->fewest_batches || elapsed < seconds;
         run->batch++) {
        if (operation->name_batch)
            step.what = step_of(run).what;
        outcome->is_wrong = !run_batch(run, &step, count);
        outcome->transfers += count;
        double worst[] = {MPI_Wtime() - start, outcome->is_wrong};
        MPI_Allreduce(MPI_IN_PLACE, worst, 2, MPI_DOUBLE, MPI_MAX, run->team->mpi);
        if (worst[1] > 0)
            return;
        if (operation->fewest_batches * 2 * (worst[0] - elapsed) < seconds - worst[0])
            count = MIN(2 * count, most_in_batch(run));
        elapsed = worst[0];
    }
}

/* A note comes eagerly or as packets, so neither path gets the credit for it. */
static counts_t count_without_notes(const run_t *run, const counts_t *before)
{
    counts_t counts = counts_since(before);
    for (int path = 0; path < MOST_PATHS; path++)
        if (path_is(path, "eager") || path_is(path, "packets"))
            counts.of_path[path] -= MIN(counts.of_path[path], run->notes);
    return counts;
}

static run_t open_run(const team_t *team, const trial_t *trial)
{
    enum { MOST_BETWEEN_NODES = 8 * MIB }; /* a slow network must meet the deadline too */
    const memory_t *memory = team->memory;
    memory_kind_t kind = trial->memory;
    weir_stream_t *stream = kind == HOST ? memory->host_stream : team->job->stream;
    bool is_far = team->link == WEIR_INFO_OTHER_NODE;
    return (run_t){.team = team,
                   .trial = trial,
                   .from = kind == HOST || kind == HOST_TO_GPU ? &memory->host : &memory->gpu,
                   .to = kind == HOST || kind == GPU_TO_HOST ? &memory->host : &memory->gpu,
                   .stream = trial->is_on_stream ? stream : WEIR_NOW,
                   .bytes = is_far ? MIN(trial->bytes, MOST_BETWEEN_NODES) : trial->bytes,
                   .transfer = team->transfers};
}

outcome_t run_trial(team_t *team, const trial_t *trial, double seconds)
{
    run_t run = open_run(team, trial);
    outcome_t outcome = {0};
    weir_region_t *region = NULL;
    step_t step = step_of(&run);
    step_begin(step);
    if (trial->memory == REGISTERED)
        step_require(weir_register(run.to->flags, run.to->bytes, team->comm, &region));
    if (trial->operation->prepare)
        trial->operation->prepare(&run);
    MPI_Barrier(team->mpi);
    counts_t before = counts_since(NULL);
    run_batches(&run, step, seconds, &outcome);
    outcome.counts = count_without_notes(&run, &before);
    if (trial->figure)
        outcome.figure = trial->bytes < KIB ? run.best_seconds * 1e6
                                            : (double)run.bytes / run.best_seconds / 1e9;
    team->transfers = run.transfer;

    step_begin(step);
    if (run.plan)
        step_require(weir_plan_destroy(run.plan));
    if (run.window)
        step_require(weir_window_destroy(run.window));
    if (region)
        step_require(weir_deregister(region));
    MPI_Barrier(team->mpi);
    return outcome;
}
