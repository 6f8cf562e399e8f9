/* The transfers between two ranks. In each, both send and both receive. */
#include "deadline.h"
#include "run.h"

#include <math.h>
#include <sys/param.h>

enum { NOTE_BYTES = 8, TAG = 0 };
enum { FLAG_DATA = 0, FLAG_DONE = FLAG_BYTES / 2 };
enum { MOST_REPEATS = 500 };

static const double TIMED_SECONDS = 0.004;

static int peer_of(const run_t *run)
{
    return 1 - run->team->rank;
}

static void produce(run_t *run, size_t offset, size_t bytes)
{
    run_produce(run, run->team->job->rank, offset, bytes);
}

/* Three quarters of the most, or more. One transfer in four has an odd size and address. */
static size_t choose_bytes(const run_t *run, size_t most, size_t *offset)
{
    uint64_t chance = scramble(run->transfer);
    bool is_odd = chance % 4 == 0;
    size_t bytes = most - (chance >> 8) % (most / 4 + 1);
    *offset = is_odd ? (chance >> 2) % ALIGNMENT : 0;
    return is_odd ? bytes : roundup(bytes, ALIGNMENT);
}

/* Messages ------------------------------------------------------------------------------------- */

static void send_in_turn(const run_t *run, int first, size_t offset, size_t bytes)
{
    const team_t *team = run->team;
    char *in = run->to->in + offset;
    if (team->rank != first)
        step_require(weir_recv(in, bytes, peer_of(run), TAG, team->comm, run->stream, NULL));
    step_require(
        weir_send(run->from->out + offset, bytes, peer_of(run), TAG, team->comm, run->stream));
    if (team->rank == first)
        step_require(weir_recv(in, bytes, peer_of(run), TAG, team->comm, run->stream, NULL));
}

/* A short note follows the data with the same tag. If it overtook them, it would take their place.
 */
static void send_with_note(run_t *run, size_t offset, size_t bytes)
{
    weir_comm_t *comm = run->team->comm;
    const size_t starts[] = {offset, offset + bytes};
    const size_t lengths[] = {bytes, NOTE_BYTES};
    weir_request_t *requests[4];
    for (int i = 0; i < 2; i++)
        step_require(weir_irecv(run->to->in + starts[i], lengths[i], peer_of(run), TAG, comm,
                                run->stream, &requests[i]));
    for (int i = 0; i < 2; i++)
        step_require(weir_isend(run->from->out + starts[i], lengths[i], peer_of(run), TAG, comm,
                                run->stream, &requests[2 + i]));
    step_require(weir_wait(4, requests, run->stream, NULL));
    run->notes++;
}

static void pass_messages(run_t *run)
{
    size_t offset = 0;
    size_t bytes = choose_bytes(run, run->bytes, &offset);
    bool has_note = run->transfer % 2;
    size_t all_bytes = has_note ? bytes + NOTE_BYTES : bytes;
    produce(run, offset, all_bytes);
    if (has_note)
        send_with_note(run, offset, bytes);
    else
        send_in_turn(run, (int)(run->transfer / 2 % 2), offset, bytes);
    run_consume(run, offset, all_bytes);
}

const operation_t messages = {.name = "messages", .fewest_batches = 1, .transfer = pass_messages};

/* Each time tells how many repeats will hide the next one's start and end. */
static void time_ping_pongs(run_t *run)
{
    long repeats = MAX(run->repeats, 1);
    produce(run, 0, run->bytes);
    run_drain(run);
    MPI_Barrier(run->team->mpi);
    double start = MPI_Wtime();
    for (long i = 0; i < repeats; i++)
        send_in_turn(run, 0, 0, run->bytes);
    run_drain(run);
    double seconds = fmax(MPI_Wtime() - start, 1e-9) / (double)repeats;
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, run->team->mpi);
    run->best_seconds = run->repeats ? fmin(run->best_seconds, seconds / 2) : seconds / 2;
    run->repeats = (long)fmin(ceil(TIMED_SECONDS / seconds), MOST_REPEATS);
    run_consume(run, 0, run->bytes);
}

const operation_t ping_pongs = {
    .name = "ping-pongs", .fewest_batches = 2, .transfer = time_ping_pongs};

/* Plans ---------------------------------------------------------------------------------------- */

static void create_plan(run_t *run)
{
    weir_transfer_t send = {.size = sizeof send,
                            .direction = WEIR_SEND,
                            .peer = peer_of(run),
                            .buf = run->from->out,
                            .element_bytes = run->bytes};
    weir_transfer_t both[] = {send, send};
    both[1].direction = WEIR_RECV;
    both[1].buf = run->to->in;
    step_require(weir_plan_create(2, both, run->team->comm, &run->plan));
}

static void run_plan(run_t *run)
{
    produce(run, 0, run->bytes);
    if (run->transfer % 2) {
        step_require(weir_plan_start(run->plan, run->stream));
        step_require(weir_plan_wait(run->plan, run->stream));
    } else {
        step_require(weir_plan_run(run->plan, run->stream));
    }
    run_consume(run, 0, run->bytes);
}

/* Two batches, so that each of a plan's two slots is used again. */
const operation_t plans = {
    .name = "plans", .fewest_batches = 2, .prepare = create_plan, .transfer = run_plan};

/* Windows -------------------------------------------------------------------------------------- */

static void create_window(run_t *run)
{
    memory_clear_flags(run->to);
    step_require(weir_window_create(run->to->flags, run->to->bytes, run->team->comm, &run->window));
}

/* A flag is likeliest to overtake few bytes, so accesses have sizes of every order. */
static size_t choose_access(const run_t *run, size_t *offset)
{
    enum { ORDERS = 16 };
    return choose_bytes(run, run->bytes >> scramble(~run->transfer) % ORDERS, offset);
}

static size_t in_window(const run_t *run, const char *address)
{
    return (size_t)(address - run->to->flags);
}

/* Puts `bytes` from `offset`, if any, then raises the peer's flag and waits for this rank's. */
static void signal_and_wait(const run_t *run, size_t flag, size_t offset, size_t bytes)
{
    uint64_t value = run->transfer + 1;
    step_require(weir_put_signal(run->from->out + offset, bytes, peer_of(run),
                                 in_window(run, run->to->in + offset), flag, value, run->window,
                                 run->stream));
    step_require(weir_wait_value(flag, WEIR_GEQ, value, run->window, run->stream));
}

static void put(run_t *run)
{
    size_t offset = 0;
    size_t bytes = choose_access(run, &offset);
    produce(run, offset, bytes);
    signal_and_wait(run, FLAG_DATA, offset, bytes);
    run_consume(run, offset, bytes);
    signal_and_wait(run, FLAG_DONE, 0, 0);
}

static void get(run_t *run)
{
    size_t offset = 0;
    size_t bytes = choose_access(run, &offset);
    produce(run, offset, bytes);
    signal_and_wait(run, FLAG_DATA, 0, 0);
    step_require(weir_get(run->to->in + offset, bytes, peer_of(run),
                          in_window(run, run->from->out + offset), run->window, run->stream));
    run_consume(run, offset, bytes);
    signal_and_wait(run, FLAG_DONE, 0, 0);
}

const operation_t window_puts = {
    .name = "puts", .fewest_batches = 1, .prepare = create_window, .transfer = put};
const operation_t window_gets = {
    .name = "gets", .fewest_batches = 1, .prepare = create_window, .transfer = get};
