/*
 * The work for each pending request does not grow with their number. The message layer is compiled
 * again for this program, so that it calls a counter in each basic block.
 */
#include "harness/rig.h"
#include "progress/progress.h"

#include <stdio.h>

enum { FEW = 1000, MANY = 100000 };

/* Only this thread's count, since the others run by the clock. */
static _Thread_local uint64_t blocks;

void count_block(void) __asm__("__sanitizer_cov_trace_pc");
void count_block(void)
{
    blocks++;
}

typedef struct {
    const char *name;
    bool sends_first, has_own_tags, takes_any_source, takes_any_tag, awaits_each, is_on_stream;
} pattern_t;

static int numbers[2][MANY];
static weir_request_t *requests[2][MANY];

/* With tags of their own, the receives come against the order of the sends. */
static void post_all(const pattern_t *pattern, bool sends, int count, weir_stream_t *stream)
{
    for (int i = 0; i < count; i++) {
        const int index = pattern->has_own_tags && !sends ? count - 1 - i : i;
        const int tag = pattern->has_own_tags ? index : 0;
        int *number = &numbers[sends][index];
        *number = sends ? index : -1;
        if (sends)
            CHECK_OK(weir_isend(number, sizeof(int), rank, tag, world, stream, &requests[1][i]));
        else
            CHECK_OK(weir_irecv(
                number, sizeof(int), pattern->takes_any_source ? WEIR_ANY_SOURCE : rank,
                pattern->takes_any_tag ? WEIR_ANY_TAG : tag, world, stream, &requests[0][i]));
    }
    CHECK_OK(weir_stream_sync(stream));
}

static double blocks_a_message(const pattern_t *pattern, int count)
{
    weir_stream_t *stream = stream_create(pattern->is_on_stream ? HOST_STREAM : NOW).weir;
    const size_t at_once = pattern->awaits_each ? 1 : (size_t)count;
    blocks = 0;
    post_all(pattern, pattern->sends_first, count, stream);
    post_all(pattern, !pattern->sends_first, count, stream);
    for (int side = 0; side < 2; side++)
        for (size_t left = (size_t)count; left; left -= at_once)
            CHECK_OK(weir_wait(at_once, &requests[side][left - at_once], WEIR_NOW, NULL));
    for (int i = 0; i < count; i++)
        CHECK_EQUAL(numbers[0][i], i);
    return (double)blocks / count;
}

/* Beyond the credit a message takes more steps, but quadratic work would be 100 times as much. */
TEST(work, pending_requests_cost_linear_work, 1, 0)
{
    static const pattern_t patterns[] = {
        {"receives first", .has_own_tags = true},
        {"sends first", .sends_first = true, .has_own_tags = true},
        {"one tag, awaited one by one", .sends_first = true, .awaits_each = true},
        {"any source", .has_own_tags = true, .takes_any_source = true},
        {"anything", .sends_first = true, .takes_any_source = true, .takes_any_tag = true},
        {"on a stream", .sends_first = true, .has_own_tags = true, .takes_any_source = true,
         .is_on_stream = true},
    };
    weir_progress_lock();
    weir_progress_rest_thread();
    weir_progress_unlock();
    for (size_t i = 0; i < COUNT_OF(patterns); i++) {
        test_context("%s", patterns[i].name);
        const double among_few = blocks_a_message(&patterns[i], FEW);
        const double among_many = blocks_a_message(&patterns[i], MANY);
        printf("%s: %.0f basic blocks a message among %d, and %.0f among %d\n", patterns[i].name,
               among_few, FEW, among_many, MANY);
        CHECK(among_few > 0 && among_many < 6 * among_few);
    }
}
