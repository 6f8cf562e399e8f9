/*
 * Seeded random traffic, checked against a model of MPI's matching: in the order of posting, each
 * receive takes its source's first message that fits and is not taken yet.
 *
 * Each rank's GPU memory is registered in some rounds, so rings and single copies mix.
 *
 * All ranks draw the same script. TEST_SEED and TEST_ROUNDS choose others.
 */
#include "harness/pattern.h"
#include "harness/rig.h"

enum { MOST_MESSAGES = 40, TAGS = 4, STREAMS = MODES + 1, GUARD = 16 };
enum { BACKGROUND = 999, ROUNDS_A_REGION = 4 };
#define SLAB_BYTES (32 * MIB)

/* In a round of any style, every matching that MPI allows takes all the messages. */
typedef enum {
    IN_GLOBAL_ORDER, /* blocking calls */
    NAMED_SOURCES,
    ONE_WILD_TAG, /* tag 0 is received from any source, among named receives of other tags */
    WILD_AT_LAST, /* named receives, then any source, then anything */
    STYLES
} style_t;

typedef struct {
    int source, target, tag;
    size_t bytes;
    bool is_taken;
} message_t;

typedef struct {
    bool sends;
    int peer, tag;
    stream_t stream;
    buffer_t buffer; /* a receive's has a guard before and after it */
    weir_request_t *request;
    weir_envelope_t envelope;
    bool has_envelope;
} call_t;

static struct {
    uint64_t shared, own; /* the generators */
    stream_t streams[STREAMS];
    buffer_t slabs[KINDS];
    size_t used[KINDS];
    weir_region_t *region; /* of the GPU's slab, or NULL */
    uint64_t first_seed;
    style_t style;
    int message_count, call_count;
    message_t messages[MOST_MESSAGES];
    call_t calls[2 * MOST_MESSAGES];
} run;

static int draw(uint64_t *state, int limit)
{
    return (int)random_below(state, (uint64_t)limit);
}

/* The script ----------------------------------------------------------------------------------- */

static size_t draw_size(void)
{
    static const size_t limits[] = {1, 16, 16, 140, 140, 2000, 9000, 9000, 70 * KIB, 600 * KIB};
    return random_below(&run.shared, limits[draw(&run.shared, COUNT_OF(limits))]);
}

static void draw_messages(void)
{
    run.first_seed += MOST_MESSAGES;
    run.style = (style_t)draw(&run.shared, STYLES);
    if (ranks == 1 && run.style == IN_GLOBAL_ORDER)
        run.style = NAMED_SOURCES;
    run.message_count = 1 + draw(&run.shared, MOST_MESSAGES);
    int busy_ranks = ranks > 2 && draw(&run.shared, 2) ? 2 + draw(&run.shared, ranks - 1) : ranks;
    int skip = run.style == IN_GLOBAL_ORDER; /* a blocking send to oneself may never end */
    for (int i = 0; i < run.message_count; i++) {
        message_t *message = &run.messages[i];
        *message = (message_t){.source = draw(&run.shared, busy_ranks)};
        message->target =
            (message->source + skip + draw(&run.shared, busy_ranks - skip)) % busy_ranks;
        message->tag = draw(&run.shared, TAGS);
        message->bytes = draw_size();
    }
    if (run.style <= NAMED_SOURCES && draw(&run.shared, 8) == 0) /* longer than any ring */
        run.messages[0].bytes = 8 * MIB + random_below(&run.shared, MIB);
}

/* The model ------------------------------------------------------------------------------------ */

static bool is_open_for_me(const message_t *message)
{
    return message->target == rank && !message->is_taken;
}

static message_t *take_first_fitting(int source, int tag)
{
    for (int i = 0; i < run.message_count; i++) {
        message_t *message = &run.messages[i];
        if (is_open_for_me(message) && message->source == source &&
            (tag == WEIR_ANY_TAG || tag == message->tag)) {
            message->is_taken = true;
            return message;
        }
    }
    test_fail(__FILE__, __LINE__, "rank %d has no message left for tag %d", source, tag);
}

static void untake_all(void)
{
    for (int i = 0; i < run.message_count; i++)
        run.messages[i].is_taken = false;
}

/* This rank's calls ---------------------------------------------------------------------------- */

static buffer_t carve(size_t bytes)
{
    int kind = draw(&run.own, 2) && rig->kinds > DEVICE ? DEVICE : draw(&run.own, rig->kinds);
    size_t offset = run.used[kind] + (draw(&run.own, 2) ? 0 : (size_t)draw(&run.own, 16));
    run.used[kind] = (offset + bytes + 255) / 256 * 256;
    CHECK(run.used[kind] <= SLAB_BYTES);
    return slice(run.slabs[kind], offset, bytes);
}

static stream_t draw_stream(void)
{
    return run.streams[draw(&run.own, rig->modes + 1)];
}

static void add_send(const message_t *message, stream_t stream)
{
    call_t *call = &run.calls[run.call_count++];
    *call = (call_t){.sends = true, .peer = message->target, .tag = message->tag, .stream = stream};
    call->buffer = carve(message->bytes);
    buffer_fill(call->buffer, run.first_seed + (uint64_t)(message - run.messages));
}

static size_t largest_message(void)
{
    size_t largest = 0;
    for (int i = 0; i < run.message_count; i++)
        if (run.messages[i].target == rank && run.messages[i].bytes > largest)
            largest = run.messages[i].bytes;
    return largest;
}

/* Adds a receive that `wanted` fits, though an earlier message may be the one that it takes. */
static void add_receive(const message_t *wanted, bool any_source, bool any_tag)
{
    call_t *call = &run.calls[run.call_count++];
    *call = (call_t){.peer = any_source ? WEIR_ANY_SOURCE : wanted->source,
                     .tag = any_tag ? WEIR_ANY_TAG : wanted->tag,
                     .stream = draw_stream(),
                     .has_envelope = any_source || draw(&run.own, 2)};
    size_t room = take_first_fitting(wanted->source, call->tag)->bytes;
    if (any_source)
        room = largest_message();
    else if (draw(&run.own, 3) == 0)
        room += (size_t)draw(&run.own, 50000);
    call->buffer = carve(room + 2 * (size_t)GUARD);
    buffer_fill(slice(call->buffer, 0, GUARD), BACKGROUND);
    buffer_fill(slice(call->buffer, GUARD + room, GUARD), BACKGROUND);
}

static const message_t *draw_open_message(int *open_count)
{
    const message_t *drawn = NULL;
    *open_count = 0;
    for (int i = 0; i < run.message_count; i++)
        if (is_open_for_me(&run.messages[i]) && draw(&run.own, ++*open_count) == 0)
            drawn = &run.messages[i];
    return drawn;
}

static void plan_blocking_calls(void)
{
    for (int i = 0; i < run.message_count; i++) {
        if (run.messages[i].source == rank)
            add_send(&run.messages[i], draw_stream());
        if (run.messages[i].target == rank)
            add_receive(&run.messages[i], false, draw(&run.own, 4) == 0);
    }
}

static void plan_receive(const message_t *wanted, int open_count)
{
    if (run.style == ONE_WILD_TAG)
        add_receive(wanted, wanted->tag == 0, false);
    else if (run.style == WILD_AT_LAST && open_count <= 6)
        add_receive(wanted, true, open_count <= 3);
    else
        add_receive(wanted, false, draw(&run.own, 4) == 0);
}

/* A wildcard sees sends as they are reached, so only those of one stream keep their order. */
static void plan_nonblocking_calls(void)
{
    stream_t one_stream = draw_stream();
    for (int next = 0, open_count = 1; next < run.message_count || open_count;) {
        const message_t *wanted = draw_open_message(&open_count);
        if (wanted && draw(&run.own, ranks + 1) == 0)
            plan_receive(wanted, open_count);
        else if (next < run.message_count && run.messages[next++].source == rank)
            add_send(&run.messages[next - 1],
                     run.style == NAMED_SOURCES ? draw_stream() : one_stream);
    }
}

/* Running them --------------------------------------------------------------------------------- */

static void post(call_t *call)
{
    weir_stream_t *stream = call->stream.weir;
    size_t guard = call->sends ? 0 : GUARD;
    char *at = call->buffer.at + guard;
    size_t bytes = call->buffer.bytes - 2 * guard;
    if (run.style != IN_GLOBAL_ORDER && call->sends)
        CHECK_OK(weir_isend(at, bytes, call->peer, call->tag, world, stream, &call->request));
    else if (run.style != IN_GLOBAL_ORDER)
        CHECK_OK(weir_irecv(at, bytes, call->peer, call->tag, world, stream, &call->request));
    else if (call->sends)
        CHECK_OK(weir_send(at, bytes, call->peer, call->tag, world, stream));
    else
        CHECK_OK(weir_recv(at, bytes, call->peer, call->tag, world, stream,
                           call->has_envelope ? &call->envelope : NULL));
}

/* Awaits the call's request alone, or with all that share its stream and want no envelope. */
static void await(call_t *call)
{
    weir_stream_t *own = call->stream.weir;
    weir_stream_t *stream = draw(&run.own, 4) ? own
                            : own == WEIR_NOW ? draw_stream().weir
                                              : WEIR_NOW;
    if (call->has_envelope || draw(&run.own, 2)) {
        CHECK_OK(weir_wait(1, &call->request, stream, call->has_envelope ? &call->envelope : NULL));
        return;
    }
    weir_request_t *requests[2 * MOST_MESSAGES] = {0};
    for (int i = 0; i < run.call_count; i++) {
        if (run.calls[i].stream.weir == own && !run.calls[i].has_envelope) {
            requests[i] = run.calls[i].request;
            run.calls[i].request = NULL;
        }
    }
    CHECK_OK(weir_wait((size_t)run.call_count, requests, stream, NULL));
}

static void check_receive(const call_t *call)
{
    int source = call->peer == WEIR_ANY_SOURCE ? call->envelope.source : call->peer;
    const message_t *message = take_first_fitting(source, call->tag);
    if (call->has_envelope)
        CHECK_ENVELOPE(call->envelope, source, message->tag, message->bytes);
    CHECK_PATTERN(slice(call->buffer, GUARD, message->bytes),
                  run.first_seed + (uint64_t)(message - run.messages));
    CHECK_PATTERN(slice(call->buffer, 0, GUARD), BACKGROUND);
    CHECK_PATTERN(slice(call->buffer, call->buffer.bytes - GUARD, GUARD), BACKGROUND);
}

static void run_round(void)
{
    for (int kind = 0; kind < KINDS; kind++)
        run.used[kind] = 0;
    run.call_count = 0;
    (run.style == IN_GLOBAL_ORDER ? plan_blocking_calls : plan_nonblocking_calls)();
    barrier(); /* also keeps this round's messages from the last one's wildcards */
    for (int i = 0; i < run.call_count; i++)
        post(&run.calls[i]);
    for (int i = 0, first = draw(&run.own, MOST_MESSAGES); i < run.call_count; i++)
        if (run.calls[(first + i) % run.call_count].request)
            await(&run.calls[(first + i) % run.call_count]);
    for (int i = 0; i <= rig->modes; i++)
        CHECK_OK(weir_stream_sync(run.streams[i].weir));
    untake_all();
    for (int i = 0; i < run.call_count; i++)
        if (!run.calls[i].sends)
            check_receive(&run.calls[i]);
}

/* All ranks call it, as a peer unmaps only while its streams wait for nothing. */
static void renew_region(bool registers)
{
    const buffer_t slab = run.slabs[rig->kinds > DEVICE ? DEVICE : PAGEABLE];
    barrier();
    if (run.region)
        CHECK_OK(weir_deregister(run.region));
    run.region = NULL;
    if (registers)
        CHECK_OK(weir_register(slab.at, slab.bytes, world, &run.region));
}

TEST(model, random_traffic_matches_as_mpi_does, 1, 0)
{
    long seed = test_setting("TEST_SEED", 1);
    run.shared = (uint64_t)seed << 40;
    run.own = run.shared + ((uint64_t)(rank + 1) << 32);
    run.first_seed = BACKGROUND;
    FOR_EACH_MODE (mode)
        run.streams[mode] = stream_create(mode);
    run.streams[rig->modes] = stream_create(DEVICE_STREAM);
    for (int kind = 0; kind < rig->kinds; kind++)
        run.slabs[kind] = buffer_create((kind_t)kind, SLAB_BYTES);
    for (long round = 0, rounds = test_setting("TEST_ROUNDS", 100); round < rounds; round++) {
        draw_messages();
        test_context("seed %ld, round %ld, style %d", seed, round, run.style);
        if (round % ROUNDS_A_REGION == 0)
            renew_region(draw(&run.own, 2));
        run_round();
    }
    renew_region(false);
}
