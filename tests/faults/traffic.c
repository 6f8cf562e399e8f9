#include "faults/traffic.h"

#include "base/status.h"

enum { ROUNDS = 3, SEEDS_A_RUN = 4096, WORD_BYTES = sizeof(uint64_t) };

const char *const sort_names[SORTS] = {"messages",       "wildcards",        "a plan",
                                       "a graph",        "a window",         "collectives",
                                       "a reverse plan", "captured messages"};

/* One exchange in progress. */
typedef struct {
    const traffic_t *traffic;
    weir_stream_t *stream;
    int rank, size, left, right;
    buffer_t out, in;
    weir_error_t first;
} run_t;

static run_t begin(const traffic_t *traffic)
{
    run_t run = {traffic, traffic->stream.weir, .out = slice(traffic->out, 0, traffic->bytes),
                 .in = slice(traffic->in, 0, traffic->bytes)};
    CHECK_OK(weir_comm_rank(traffic->comm, &run.rank));
    CHECK_OK(weir_comm_size(traffic->comm, &run.size));
    run.left = (run.rank + run.size - 1) % run.size;
    run.right = (run.rank + 1) % run.size;
    return run;
}

/* For a collective call, whose failure Weir must pass on. Returns whether all is well so far. */
static bool together(run_t *run, weir_status_t status)
{
    weir_error_keep(&run->first, status);
    return run->first.status == WEIR_OK;
}

/* For a call that may fail on one rank alone, while the others count on it. */
static bool alone(run_t *run, weir_status_t status)
{
    const bool is_well = together(run, status);
    if (status != WEIR_OK)
        CHECK_OK(weir_comm_abort(run->traffic->comm));
    return is_well;
}

static bool sync_stream(run_t *run)
{
    return alone(run, weir_stream_sync(run->stream));
}

static void expect_from(run_t *run, buffer_t buffer, int source)
{
    if (sync_stream(run))
        CHECK_PATTERN(buffer, run->traffic->seed + source);
}

static bool can_capture(const run_t *run)
{
    const stream_t stream = run->traffic->stream;
    return rig->offers & NEEDS_CUDA ? stream.cuda != NULL
                                    : rig->begin_capture && stream.weir != WEIR_NOW;
}

static void enqueue_messages(run_t *run)
{
    weir_comm_t *comm = run->traffic->comm;
    weir_request_t *requests[2] = {NULL, NULL};
    if (alone(run,
              weir_irecv(run->in.at, run->in.bytes, run->left, 0, comm, run->stream, requests)))
        alone(run, weir_isend(run->out.at, run->out.bytes, run->right, 0, comm, run->stream,
                              &requests[1]));
    alone(run, weir_wait(2, requests, run->stream, NULL));
}

static void pass_messages(run_t *run)
{
    enqueue_messages(run);
    expect_from(run, run->in, run->left);
}

/* Where the stream can be captured. The graph is launched even if its capture has failed. */
static void pass_captured_messages(run_t *run)
{
    const stream_t stream = run->traffic->stream;
    if (!can_capture(run)) {
        pass_messages(run);
        return;
    }
    rig->begin_capture(stream);
    enqueue_messages(run);
    void *graph = rig->end_capture(stream);
    rig->replay(graph, stream);
    rig->destroy_graph(graph);
    expect_from(run, run->in, run->left);
}

static void pass_to_wildcard(run_t *run)
{
    weir_comm_t *comm = run->traffic->comm;
    weir_request_t *request = NULL;
    weir_envelope_t envelope;
    if (alone(run,
              weir_isend(run->out.at, run->out.bytes, run->right, 1, comm, run->stream, &request)))
        alone(run, weir_recv(run->in.at, run->in.bytes, WEIR_ANY_SOURCE, 1, comm, run->stream,
                             &envelope));
    alone(run, weir_wait(1, &request, run->stream, NULL));
    expect_from(run, run->in, run->left);
    if (run->first.status == WEIR_OK)
        CHECK_ENVELOPE(envelope, run->left, 1, run->in.bytes);
}

weir_status_t traffic_plan(const traffic_t *traffic, weir_plan_t **plan)
{
    const run_t run = begin(traffic);
    const weir_transfer_t transfers[] = {
        {sizeof *transfers, WEIR_SEND, run.right, .buf = run.out.at, .element_bytes = run.in.bytes},
        {sizeof *transfers, WEIR_RECV, run.left, .buf = run.in.at, .element_bytes = run.in.bytes}};
    return weir_plan_create(2, transfers, traffic->comm, plan);
}

static void run_plan(run_t *run, bool is_captured)
{
    const stream_t stream = run->traffic->stream;
    weir_plan_t *plan = NULL;
    void *graph = NULL;
    if (!together(run, traffic_plan(run->traffic, &plan)))
        return;
    if (is_captured) {
        rig->begin_capture(stream);
        alone(run, weir_plan_run(plan, run->stream));
        graph = rig->end_capture(stream);
    }
    for (int round = 0; round < ROUNDS && run->first.status == WEIR_OK; round++) {
        if (graph)
            rig->replay(graph, stream);
        else
            alone(run, weir_plan_run(plan, run->stream));
    }
    expect_from(run, run->in, run->left);
    if (graph)
        rig->destroy_graph(graph);
    CHECK_OK(weir_plan_destroy(plan));
}

static void run_plain_plan(run_t *run)
{
    run_plan(run, false);
}

/* Where the stream can be captured. */
static void run_captured_plan(run_t *run)
{
    run_plan(run, can_capture(run));
}

/* CHECK_BYTES would allocate, which a case may have sabotaged. */
static char first_byte(buffer_t buffer)
{
    char byte = 0;
    if (buffer.kind == PAGEABLE)
        return *buffer.at;
    rig->copy(&byte, buffer.at, 1, false);
    return byte;
}

/* It is bound to `in`, which it first clears by an exclusive or, and then fills again. */
static void run_reverse_plan(run_t *run)
{
    const size_t bytes = run->in.bytes;
    const weir_transfer_t transfers[] = {
        transfer_of(WEIR_SEND, slice(run->in, 1, bytes), run->left, 0),
        transfer_of(WEIR_RECV, run->out, run->right, 0)};
    weir_plan_t *forward = NULL;
    weir_plan_t *reverse = NULL;
    if (!together(run, weir_plan_create(2, transfers, run->traffic->comm, &forward)))
        return;
    buffer_fill(run->in, run->traffic->seed + run->left);
    if (together(run, weir_plan_reverse(forward, WEIR_U8, WEIR_BXOR, &reverse))) {
        alone(run, weir_plan_bind(reverse, 2, (void *[]){run->in.at, run->out.at}));
        if (alone(run, weir_plan_run(reverse, run->stream)) && sync_stream(run) && bytes)
            CHECK_EQUAL(first_byte(run->in), 0);
        alone(run, weir_plan_run(reverse, run->stream));
        expect_from(run, run->in, run->left);
        CHECK_OK(weir_plan_destroy(reverse));
    }
    CHECK_OK(weir_plan_destroy(forward));
}

/* Puts the bytes behind a word in the next rank's window, and gets them back. */
static void use_window(run_t *run)
{
    const size_t bytes = run->in.bytes;
    weir_window_t *window = NULL;
    buffer_write(slice(run->in, 0, WORD_BYTES), &(uint64_t){0});
    if (!together(run,
                  weir_window_create(run->in.at, WORD_BYTES + bytes, run->traffic->comm, &window)))
        return;
    const buffer_t fetched = slice(run->out, 1, bytes);
    if (alone(run, weir_put_signal(run->out.at, bytes, run->right, WORD_BYTES, 0, 1, window,
                                   run->stream)) &&
        alone(run, weir_wait_value(0, WEIR_EQ, 1, window, run->stream)))
        alone(run, weir_get(fetched.at, bytes, run->right, WORD_BYTES, window, run->stream));
    expect_from(run, slice(run->in, WORD_BYTES, bytes), run->left);
    expect_from(run, fetched, run->rank);
    CHECK_OK(weir_window_destroy(window));
}

/* After the broadcast all ranks hold the same bytes, which are then their maximum too. */
static void run_collectives(run_t *run)
{
    weir_comm_t *comm = run->traffic->comm;
    const size_t block = run->in.bytes / (size_t)run->size + 1;
    if (together(run, weir_allgather(run->out.at, run->in.at, block, comm, run->stream)))
        expect_from(run, slice(run->in, block * run->left, block), run->left);
    if (run->first.status == WEIR_OK &&
        together(run, weir_broadcast(run->out.at, run->out.bytes, 0, comm, run->stream)))
        together(run, weir_allreduce(run->out.at, run->in.at, run->in.bytes, WEIR_U8, WEIR_MAX,
                                     comm, run->stream));
    expect_from(run, run->in, 0);
}

traffic_t traffic_create(kind_t kind, size_t bytes, stream_t stream)
{
    return (traffic_t){world, stream, buffer_create(kind, bytes + TRAFFIC_SPARE_BYTES),
                       buffer_create(kind, bytes + TRAFFIC_SPARE_BYTES), .bytes = bytes};
}

weir_status_t traffic_run(traffic_t *traffic, sort_t sort)
{
    static void (*const runners[SORTS])(run_t *) = {
        pass_messages, pass_to_wildcard, run_plain_plan,   run_captured_plan,
        use_window,    run_collectives,  run_reverse_plan, pass_captured_messages};
    traffic->seed += SEEDS_A_RUN;
    run_t run = begin(traffic);
    buffer_fill(slice(run.out, 0, traffic->bytes + 1), traffic->seed + run.rank);
    runners[sort](&run);
    return weir_error_raise(&run.first);
}

void traffic_run_all(traffic_t *traffic)
{
    for (sort_t sort = 0; sort < SORTS; sort++) {
        test_context("%s, %zu bytes of %s memory", sort_names[sort], traffic->bytes,
                     kind_names[traffic->in.kind]);
        CHECK_OK(traffic_run(traffic, sort));
    }
}
