/* A process's first collectives, beside a kernel of the program's. */
#include "coll/inspect.h"

/* It has more slices than run at once. */
enum { BYTES = 1300 * KIB + 1 };

static buffer_t own, all, vector;

static void run_calls(void)
{
    barrier();
    CHECK_OK(weir_allgather(own.at, all.at, BYTES, world, WEIR_NOW));
    CHECK_OK(weir_broadcast(vector.at, vector.bytes, 0, world, WEIR_NOW));
    CHECK_OK(
        weir_allreduce(vector.at, vector.at, vector.bytes, WEIR_U8, WEIR_MAX, world, WEIR_NOW));
}

static void run_and_check(bool is_busy, uint64_t seed)
{
    own = buffer_filled(DEVICE, BYTES, seed + rank);
    all = buffer_create(DEVICE, (size_t)ranks * BYTES);
    vector = buffer_filled(DEVICE, 5000, seed + rank);
    if (is_busy)
        CHECK(rig->while_busy(false, run_calls));
    else
        run_calls();
    for (int from = 0; from < ranks; from++)
        CHECK_PATTERN(slice(all, (size_t)from * BYTES, BYTES), seed + from);
    CHECK_PATTERN(vector, seed);
}

/* It needs a job of its own. Rank 1's GPU is idle, so that rank's kernels meet the others' CPUs. */
TEST(first_call, a_blocking_call_does_not_wait_for_a_running_kernel, 2, NEEDS_GPU)
{
    run_and_check(rank != 1, 0);
    CHECK(rank == 1 || !world_team()->res->gpu->has_kernels);
    stream_create(DEVICE_STREAM); /* loads the kernels */
    run_and_check(false, ranks);
}
