/* The block that stays, run on the CPU from a state that only a race leaves behind. */
#include "sim/memory.h"

#define WEIR_POINTER_AT(address) sim_translate(address)
#include "coll/exec_queue.h"
#include "coll/kernel/main.h"

#include "harness/rig.h"

#include <stdlib.h>

/* Adjacent copies would be merged. */
enum { BLOCKS = 2, STEP = 2, END = BLOCKS * STEP };

static void *pinned_zeros(size_t bytes)
{
    return memset(buffer_create(PINNED, bytes).at, 0, bytes);
}

/* Block 0 has fallen back and left before its first command, and block 1 has left before it learnt
 * of that. The CPU may issue a command only once the one before is done, so they must go in turn.
 */
TEST(handoff, after_a_fallback_the_block_that_stays_keeps_to_the_turns, 1, NEEDS_GPU)
{
    weir_coll_sync_t *sync = pinned_zeros(sizeof *sync);
    weir_coll_page_t *page = pinned_zeros(sizeof *page);
    char *bytes = pinned_zeros(END + 1);
    const weir_collective_launch_t launch = {.call.signature.kind = WEIR_BARRIER,
                                             .sync = (uintptr_t)sync,
                                             .page = (uintptr_t)page,
                                             .size = 2,
                                             .proto = WEIR_FUSE_LL,
                                             .exec_blocks = BLOCKS};
    /* Each command copies one byte on, so the first byte reaches the end only in that order. */
    bytes[0] = 'x';
    weir_exec_queue_t exec_queue = {.page = page};
    weir_exec_queue_begin(&exec_queue, BLOCKS);
    for (const char *from = bytes; from < bytes + END; from += STEP)
        CHECK_OK(weir_exec_queue_add(
            &exec_queue, (weir_command_t){(uintptr_t)from + STEP, (uintptr_t)from, 0, 1}));
    CHECK_OK(weir_exec_queue_add(&exec_queue, (weir_command_t){0}));
    CHECK(weir_exec_queue_advance(&exec_queue));
    free(exec_queue.queue);
    sync->fell_back = 1;

    weir_collective_block_t shared;
    weir_coll_ctx_t late = weir_coll_ctx(&shared, &launch, NULL, 1, BLOCKS);
    late.is_leaving = true;
    late.left_at = WEIR_AT_SIG_WORDS;
    weir_coll_record(&late);
    weir_coll_go_on(&shared, &launch, NULL, 0, BLOCKS, WEIR_THEN_LEAVE,
                    (weir_coll_pause_t){.place = WEIR_AT_COMMAND});

    CHECK_EQUAL(bytes[END], 'x');
    for (int block = 0; block < BLOCKS; block++) {
        CHECK_EQUAL(page->queues[block].completed, 2);
        CHECK_EQUAL(sync->marks[block], 0);
    }
    CHECK_EQUAL(sync->handoffs, 0);
}
