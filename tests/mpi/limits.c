/* Ranks that can no longer make or open shared memory. */
#include "values.h"

#include <sys/resource.h>
#include <unistd.h>

static void reduce_thrice(MPI_Comm comm)
{
    for (int round = 1; round <= 3; round++) {
        int sum = round;
        CHECK_MPI(MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, comm));
        CHECK_EQUAL(sum, round * ranks);
    }
}

static void reduce_under_limit(int resource, bool is_limited)
{
    struct rlimit usual;
    MPI_Comm comm = comm_create(MATCHED_BY_WEIR);
    CHECK_EQUAL(getrlimit(resource, &usual), 0);
    if (is_limited)
        CHECK_EQUAL(setrlimit(resource, &(struct rlimit){STDERR_FILENO + 1, usual.rlim_max}), 0);
    reduce_thrice(comm);
    CHECK_EQUAL(setrlimit(resource, &usual), 0);
    reduce_thrice(comm);
    MPI_Comm_free(&comm);
}

/* Rank 0 makes the memory, and the others open it. */
TEST(process_limits, collectives_go_on_without_new_shared_memory, 3, NEEDS_ONE_NODE)
{
    reduce_under_limit(RLIMIT_FSIZE, true);
    for (int limited = 0; limited < ranks; limited++) {
        test_context("rank %d has no descriptors", limited);
        reduce_under_limit(RLIMIT_NOFILE, rank == limited);
    }
}
