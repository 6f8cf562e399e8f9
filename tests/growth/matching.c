/* A send or a receive costs the same beside any number of open ones. A rank sends to itself, so
 * that the calling thread does the matching. */
#include "growth/blocks.h"
#include "harness/rig.h"

#include <stdio.h>
#include <stdlib.h>

typedef struct {
    int count, source;
    bool receives_first;
    stream_t stream; /* of the sends */
    hold_t *hold;    /* on that, or NULL */
    buffer_t out, in;
    weir_request_t **requests[2]; /* the receives, and the sends */
} burst_t;

static void post(const burst_t *burst, bool sends, bool is_reversed)
{
    for (int k = 0; k < burst->count; k++) {
        const int i = is_reversed ? burst->count - 1 - k : k;
        weir_request_t **request = &burst->requests[sends][i];
        CHECK_OK(sends
                     ? weir_isend(burst->out.at + i, 1, 0, i, world, burst->stream.weir, request)
                     : weir_irecv(burst->in.at + i, 1, burst->source, i, world, WEIR_NOW, request));
    }
}

static void finish(const burst_t *burst)
{
    if (burst->hold)
        hold_release(burst->hold);
    for (int sends = 0; sends < 2; sends++) {
        CHECK_OK(weir_wait((size_t)burst->count, burst->requests[sends], WEIR_NOW, NULL));
        free(burst->requests[sends]);
    }
    CHECK_PATTERN(burst->in, burst->count);
}

static burst_t prepare(burst_t burst, kind_t kind)
{
    burst.out = buffer_filled(kind, (size_t)burst.count, burst.count);
    burst.in = buffer_create(kind, (size_t)burst.count);
    for (int sends = 0; sends < 2; sends++)
        CHECK((burst.requests[sends] = calloc((size_t)burst.count, sizeof(weir_request_t *))));
    return burst;
}

static uint64_t blocks_a_message(burst_t burst, stream_mode_t mode)
{
    burst = prepare(burst, PAGEABLE);
    burst.stream = stream_create(mode);
    burst.hold = mode == NOW ? NULL : stream_hold(burst.stream);
    blocks = 0;
    post(&burst, !burst.receives_first, false);
    post(&burst, burst.receives_first, true);
    const uint64_t each = blocks / (uint64_t)burst.count;
    finish(&burst);
    return each;
}

static void check_same_work(uint64_t beside_few, uint64_t beside_many)
{
    printf("%d basic blocks beside few, and %d beside many\n", (int)beside_few, (int)beside_many);
    CHECK(beside_few > 0 && beside_many < 2 * beside_few);
}

static void check_both_orders(int source, stream_mode_t mode, int few, int many)
{
    for (int receives_first = 0; receives_first < 2; receives_first++)
        check_same_work(
            blocks_a_message((burst_t){few, source, .receives_first = receives_first}, mode),
            blocks_a_message((burst_t){many, source, .receives_first = receives_first}, mode));
}

TEST(matching, tags_in_reverse_order, 1, 0)
{
    check_both_orders(0, NOW, 1000, 100000);
}

TEST(matching, wildcards_beside_sends_that_are_not_triggered, 1, 0)
{
    check_both_orders(WEIR_ANY_SOURCE, HOST_STREAM, 50, 1000);
}

/* The CPU polls each triggered send, to see when a kernel has finished it. */
static uint64_t blocks_to_enqueue_beside(int count)
{
    burst_t burst = prepare((burst_t){count, .stream = stream_create(DEVICE_STREAM)}, DEVICE);
    weir_request_t *last = NULL;
    post(&burst, true, false);
    rig->drain(burst.stream);
    CHECK_OK(weir_comm_error(world));
    blocks = 0;
    CHECK_OK(weir_isend(NULL, 0, WEIR_PROC_NULL, 0, world, burst.stream.weir, &last));
    const uint64_t taken = blocks;
    CHECK_OK(weir_wait(1, &last, WEIR_NOW, NULL));
    post(&burst, false, true);
    finish(&burst);
    return taken;
}

TEST(matching, a_call_on_a_stream_does_not_poll_every_open_send, 1, NEEDS_GPU)
{
    check_same_work(blocks_to_enqueue_beside(100), blocks_to_enqueue_beside(1000));
}
