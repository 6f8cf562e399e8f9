/*
 * Making a communicator of very many ranks. The one process is told that it is rank OWN_RANK of
 * many, each alone in its node, and that the others say in each collective what it says.
 */
#include "comm/comm.h"
#include "comm/watchdog.h"
#include "growth/blocks.h"
#include "harness/gauges.h"
#include "harness/rig.h"

#include <stdio.h>

enum { OWN_RANK = 777, FEW = 1024, MANY = 16384 };

_Thread_local uint64_t blocks;

void count_block(void) __asm__("__sanitizer_cov_trace_pc");
void count_block(void)
{
    blocks++;
}

typedef struct {
    uint64_t blocks, poll_blocks;
    uint64_t gathered; /* bytes from all ranks */
    uint64_t searched; /* by an MPI that walks a group for each rank that it looks up */
    long heap;
} cost_t;

static cost_t cost;
static int key = MPI_KEYVAL_INVALID;

#define WRAP(name, ...)                                                                            \
    int real_##name(__VA_ARGS__) __asm__("__real_PMPI_" #name);                                    \
    int fake_##name(__VA_ARGS__) __asm__("__wrap_PMPI_" #name);                                    \
    int fake_##name(__VA_ARGS__)

/* 0 for a communicator that is what it seems. Copies inherit the size, and splits do not. */
static int pretended_size(MPI_Comm mpi)
{
    int *size = NULL;
    int is_set = 0;
    if (key != MPI_KEYVAL_INVALID)
        MPI_Comm_get_attr(mpi, key, &size, &is_set);
    return is_set ? *size : 0;
}

WRAP(Comm_size, MPI_Comm mpi, int *size)
{
    *size = pretended_size(mpi);
    return *size ? MPI_SUCCESS : real_Comm_size(mpi, size);
}

WRAP(Comm_rank, MPI_Comm mpi, int *own)
{
    *own = OWN_RANK;
    return pretended_size(mpi) ? MPI_SUCCESS : real_Comm_rank(mpi, own);
}

WRAP(Allgather, const void *own, int bytes, MPI_Datatype type, void *all, int each,
     MPI_Datatype all_type, MPI_Comm mpi)
{
    const int size = pretended_size(mpi);
    const int *words = own;
    int *next = all;
    for (int other = 0; other < size; other++)
        for (size_t i = 0; i < bytes / sizeof(int); i++)
            *next++ = words[i] == OWN_RANK ? other : words[i];
    cost.gathered += (uint64_t)size * bytes;
    return size ? MPI_SUCCESS : real_Allgather(own, bytes, type, all, each, all_type, mpi);
}

WRAP(Group_translate_ranks, MPI_Group from, int count, const int *given, MPI_Group to, int *found)
{
    if (!pretended_size(MPI_COMM_WORLD))
        return real_Group_translate_ranks(from, count, given, to, found);
    memcpy(found, given, count * sizeof *found);
    cost.searched += (uint64_t)count * pretended_size(MPI_COMM_WORLD);
    return MPI_SUCCESS;
}

WRAP(Comm_compare, MPI_Comm left, MPI_Comm right, int *result)
{
    cost.searched += (uint64_t)pretended_size(left) * pretended_size(right);
    return real_Comm_compare(left, right, result);
}

static uint64_t blocks_a_poll(void)
{
    weir_progress_lock();
    weir_progress_rest_thread();
    weir_progress_poll();
    blocks = 0;
    weir_progress_poll();
    weir_watchdog_look();
    const uint64_t counted = blocks;
    weir_progress_unlock();
    return counted;
}

static cost_t measure(const char *which, int size)
{
    weir_comm_t *comm = NULL;
    const uint64_t poll_before = blocks_a_poll();
    cost = (cost_t){.heap = -heap_bytes()};
    blocks = 0;
    CHECK_OK(weir_comm_create(MPI_COMM_WORLD, NULL, &comm));
    cost.blocks = blocks;
    cost.heap += heap_bytes();
    cost.poll_blocks = blocks_a_poll() - poll_before;
    for (int other = 0; other < size; other++) {
        CHECK_EQUAL(weir_comm_peer(comm, other)->rank, other);
        CHECK_EQUAL(comm->members[other].world_rank, other);
    }
    CHECK_OK(weir_comm_destroy(comm));
    printf("the %s of %d ranks, for each: %.1f basic blocks, %.1f searched, %.1f bytes gathered, "
           "%.1f kept\n",
           which, size, (double)cost.blocks / size, (double)cost.searched / size,
           (double)cost.gathered / size, (double)cost.heap / size);
    return cost;
}

/* The first communicator of a size makes a group of peers, and the second finds that. */
TEST(ranks, a_communicator_costs_no_more_for_each_rank_as_they_grow, 1, 0)
{
    static int sizes[] = {FEW, MANY};
    cost_t costs[2][2];
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, &key, NULL);
    for (int i = 0; i < 2; i++) {
        MPI_Comm_set_attr(MPI_COMM_WORLD, key, &sizes[i]);
        costs[0][i] = measure("first", sizes[i]);
        costs[1][i] = measure("second", sizes[i]);
    }
    MPI_Comm_delete_attr(MPI_COMM_WORLD, key);
    for (int i = 0; i < 2; i++) {
        const cost_t *few = &costs[i][0];
        const cost_t *many = &costs[i][1];
        CHECK(few->blocks > FEW && many->blocks <= few->blocks * (MANY / FEW));
        CHECK(many->searched <= MANY);
        CHECK_EQUAL(many->gathered, (i ? 12 : 24) * MANY);
        CHECK(many->heap < (i ? 64L : 1024L) * MANY);
        CHECK(many->poll_blocks < FEW);
    }
}
