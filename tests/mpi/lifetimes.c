/* What the layer waits for on first use, and what it keeps afterwards. */
#include "harness/gauges.h"
#include "sim/memory.h"
#include "values.h"

/* A shift to the right of a nested type, with holes in and between its blocks. */
static struct {
    MPI_Comm comm;
    MPI_Datatype type;
    buffer_t out, in, expected;
} swap;

static void prepare_swap(int blocks, int block_bytes, matcher_t matcher)
{
    const size_t bytes = 2 * (size_t)blocks * block_bytes;
    MPI_Datatype pair = MPI_DATATYPE_NULL;
    MPI_Type_indexed(2, (int[]){16, block_bytes - 32}, (int[]){0, 32}, MPI_BYTE, &pair);
    MPI_Type_create_hvector(blocks, 1, 2L * block_bytes, pair, &swap.type);
    MPI_Type_commit(&swap.type);
    MPI_Type_free(&pair);
    swap.comm = comm_create(matcher);
    swap.out = buffer_filled(DEVICE, bytes, rank);
    swap.in = buffer_filled(DEVICE, bytes, ranks);
    swap.expected = buffer_filled(PAGEABLE, bytes, ranks);
    const buffer_t lefts = buffer_filled(PAGEABLE, bytes, LEFT);
    CHECK_MPI(PMPI_Sendrecv(lefts.at, 1, swap.type, 0, 0, swap.expected.at, 1, swap.type, 0, 0,
                            MPI_COMM_SELF, MPI_STATUS_IGNORE));
    buffer_destroy(lefts);
}

static void run_swap(void)
{
    CHECK_MPI(MPI_Sendrecv(swap.out.at, 1, swap.type, RIGHT, 0, swap.in.at, 1, swap.type, LEFT, 0,
                           swap.comm, MPI_STATUS_IGNORE));
}

static void end_swap(void)
{
    CHECK_SAME(swap.in, swap.expected);
    MPI_Type_free(&swap.type);
    MPI_Comm_free(&swap.comm);
    buffer_destroy(swap.out);
    buffer_destroy(swap.in);
    buffer_destroy(swap.expected);
}

/* It needs a job of its own. */
TEST(first_packing, a_derived_type_does_not_wait_for_a_running_kernel, 2, NEEDS_GPU)
{
    for (matcher_t matcher = MATCHED_BY_WEIR; matcher < MATCHERS; matcher++) {
        for (int block_bytes = 37; block_bytes < 1000; block_bytes *= 20) {
            test_context("matcher %d, blocks of %d bytes", matcher, block_bytes);
            prepare_swap(50, block_bytes, matcher);
            CHECK(rig->while_busy(false, run_swap));
            end_swap();
        }
    }
}

/* Sends from `count` allocations that are all there at once, and frees them. */
static void send_and_free(int count, size_t bytes)
{
    buffer_t outs[count];
    const buffer_t in = buffer_create(DEVICE, bytes);
    prepare_swap(3, (int)bytes, MATCHED_BY_WEIR);
    for (int i = 0; i < count; i++) {
        outs[i] = buffer_filled(DEVICE, bytes, rank + i);
        CHECK_MPI(MPI_Sendrecv(outs[i].at, (int)bytes, MPI_BYTE, RIGHT, 0, in.at, (int)bytes,
                               MPI_BYTE, LEFT, 0, swap.comm, MPI_STATUS_IGNORE));
        CHECK_PATTERN(in, LEFT + i);
        run_swap();
    }
    end_swap();
    for (int i = 0; i < count; i++)
        buffer_destroy(outs[i]);
    buffer_destroy(in);
}

/* The simulated GPU's memory counts among the shared mappings, also where a peer has mapped it. */
TEST(kept, nothing_of_the_programs_and_no_growing_scratch_memory, 2, NEEDS_GPU)
{
    stream_create(DEVICE_STREAM); /* which loads the kernels */
    send_and_free(2, MIB);
    const long mappings = shared_mappings();
    const size_t on_gpu = sim_allocated_bytes();
    send_and_free(5, MIB - 16);
    CHECK_EQUAL(shared_mappings(), mappings);
    CHECK_EQUAL(sim_allocated_bytes(), on_gpu);
}
