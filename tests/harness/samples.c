/* Cases with each sort of need, on a machine that has no memory to spare. For test_verdicts.py. */
#include "harness/check.h"

/* NOLINTNEXTLINE(bugprone-reserved-identifier): the linker gives the name */
size_t __wrap_available_memory(void)
{
    return 0;
}

TEST(shapes, anywhere, 1, 0)
{
    CHECK(world);
}

TEST(shapes, on_two_ranks, 2, 0)
{
    CHECK(ranks >= 2);
}

TEST(shapes, in_one_node, 1, NEEDS_ONE_NODE)
{
    CHECK_EQUAL(test_setting("WEIR_RANKS_PER_NODE", ranks), ranks);
}

TEST(shapes, on_a_large_gpu, 1, NEEDS_GPU | NEEDS_LARGE_MACHINE)
{
    test_fail(__FILE__, __LINE__, "it must not run here");
}

TEST(machines, on_a_large_machine, 1, NEEDS_LARGE_MACHINE)
{
    test_fail(__FILE__, __LINE__, "it must not run here");
}

TEST(machines, on_any_machine, 1, 0)
{
    CHECK(world);
}

TEST(failures, wrong, 1, 0)
{
    CHECK_EQUAL(ranks, 0);
}
