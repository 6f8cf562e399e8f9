/* Between GPUs, plans and windows poll only their own memory. Needs TEST_LINKS on the simulator. */
#include "harness/rig.h"
#include "sim/access.h"

#include <unistd.h>

enum { ROUNDS = 4 };

/* The first rank is late once, so that the others' blocks leave their chunks to one that stays. */
static void run_plan(size_t bytes, stream_t stream)
{
    const buffer_t out = buffer_filled(DEVICE, bytes, rank);
    const buffer_t in = buffer_create(DEVICE, bytes);
    weir_plan_t *plan = plan_shift(out, in);
    const uint64_t before = sim_count_remote_reads();
    for (int round = 0; round < ROUNDS; round++) {
        if (rank == 0 && round == 1)
            usleep(20 * 1000);
        rig->increment(stream, out);
        CHECK_OK(weir_plan_run(plan, stream.weir));
    }
    rig->drain(stream);
    CHECK_EQUAL(sim_count_remote_reads(), before);
    CHECK_INCREMENTED(in, LEFT, ROUNDS);
    CHECK_OK(weir_plan_destroy(plan));
}

TEST(own_flags, a_plan_reads_no_other_gpu, 2, NEEDS_GPU)
{
    const stream_t stream = stream_create(DEVICE_STREAM);
    run_plan(20 * KIB, stream); /* as LL words */
    run_plan(300 * KIB, stream);
}

TEST(own_flags, nor_do_a_windows_puts_and_waits, 2, NEEDS_GPU)
{
    const stream_t stream = stream_create(DEVICE_STREAM);
    const buffer_t out = buffer_filled(DEVICE, KIB, rank);
    const buffer_t memory = buffer_create(DEVICE, 2 * KIB);
    weir_window_t *window = NULL;
    uint64_t before = 0;
    buffer_write(slice(memory, 0, 8), &(uint64_t){0});
    CHECK_OK(weir_window_create(memory.at, memory.bytes, world, &window));
    for (uint64_t round = 1; round <= ROUNDS; round++) {
        if (round == 2) /* the link's trial reads a word back */
            before = sim_count_remote_reads();
        CHECK_OK(weir_put_signal(out.at, KIB, RIGHT, KIB, 0, round, window, stream.weir));
        CHECK_OK(weir_wait_value(0, WEIR_GEQ, round, window, stream.weir));
        rig->drain(stream);
    }
    CHECK_EQUAL(sim_count_remote_reads(), before);
    CHECK_OK(weir_window_destroy(window));
    CHECK_PATTERN(slice(memory, KIB, KIB), LEFT);
}
