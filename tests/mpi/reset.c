/* GPU memory before and after cudaDeviceReset. */
#include "sim/sim.h"
#include "values.h"

#ifdef TEST_HAVE_CUDA
#include "harness/check_cuda.h"
#endif

enum { BYTES = 400 << 10, RUNS = 12 };

/* It releases the case's buffers too. */
static void reset_gpu(void)
{
    rig_release_all();
#ifdef TEST_HAVE_CUDA
    if (rig->offers & NEEDS_CUDA) {
        CHECK_CUDA(cudaDeviceReset());
        CHECK(cuda_rig() == rig); /* which makes its stream and its memory again */
        return;
    }
#endif
    sim_reset();
}

/* Its runs are uneven, so that a kernel needs a table of them. */
static MPI_Datatype uneven_type(void)
{
    int lengths[RUNS];
    int places[RUNS];
    MPI_Datatype type = MPI_DATATYPE_NULL;
    for (int i = 0; i < RUNS; i++) {
        lengths[i] = 2000 + i;
        places[i] = 3000 * i;
    }
    MPI_Type_indexed(RUNS, lengths, places, MPI_BYTE, &type);
    MPI_Type_commit(&type);
    return type;
}

static void shift(MPI_Comm comm, int count, MPI_Datatype type, size_t checked)
{
    const buffer_t out = buffer_filled(DEVICE, BYTES, rank + count);
    const buffer_t in = buffer_create(DEVICE, BYTES);
    CHECK_MPI(MPI_Sendrecv(out.at, count, type, RIGHT, 0, in.at, count, type, LEFT, 0, comm,
                           MPI_STATUS_IGNORE));
    CHECK_PATTERN(slice(in, 0, checked), LEFT + count);
}

static void reduce(MPI_Comm comm, int count, bool blocks)
{
    const buffer_t expected = buffer_filled(PAGEABLE, count, rank);
    const buffer_t data = copy_as(DEVICE, expected);
    MPI_Request request = MPI_REQUEST_NULL;
    CHECK_MPI(PMPI_Allreduce(MPI_IN_PLACE, expected.at, count, MPI_BYTE, MPI_BXOR, comm));
    CHECK_MPI(
        blocks ? MPI_Allreduce(MPI_IN_PLACE, data.at, count, MPI_BYTE, MPI_BXOR, comm)
               : MPI_Iallreduce(MPI_IN_PLACE, data.at, count, MPI_BYTE, MPI_BXOR, comm, &request));
    CHECK_MPI(MPI_Wait(&request, MPI_STATUS_IGNORE));
    CHECK_SAME(data, expected);
}

static void put(MPI_Comm comm)
{
    const buffer_t out = buffer_filled(DEVICE, 4 * KIB, rank);
    const buffer_t in = buffer_create(DEVICE, out.bytes);
    MPI_Win window = MPI_WIN_NULL;
    CHECK_MPI(MPI_Win_create(in.at, 4 * KIB, 1, MPI_INFO_NULL, comm, &window));
    CHECK_MPI(MPI_Win_fence(0, window));
    CHECK_MPI(MPI_Put(out.at, 4 * KIB, MPI_BYTE, RIGHT, 0, 4 * KIB, MPI_BYTE, window));
    CHECK_MPI(MPI_Win_fence(0, window));
    CHECK_PATTERN(in, LEFT);
    CHECK_MPI(MPI_Win_free(&window));
}

static void use_gpu(MPI_Comm comm, MPI_Datatype uneven)
{
    for (int bytes = 8; bytes <= BYTES; bytes *= 32)
        shift(comm, bytes, MPI_BYTE, bytes);
    shift(comm, 1, uneven, 2000);
    reduce(comm, 8, true);
    reduce(comm, BYTES, true);
    reduce(comm, BYTES, false);
    put(comm);
}

/* At first only one rank resets its GPU. Each round has an old communicator and a new one. */
TEST(reset, each_kind_of_call_works_after_resets, 2, NEEDS_GPU)
{
    MPI_Datatype uneven = uneven_type();
    for (int round = 0; round < 3; round++) {
        test_context("round %d", round);
        MPI_Comm comm = comm_create(MATCHED_BY_WEIR);
        use_gpu(MPI_COMM_WORLD, uneven);
        use_gpu(comm, uneven);
        if (round || rank == 0)
            reset_gpu();
        const buffer_t kept = buffer_filled(DEVICE, BYTES, round);
        MPI_Comm_free(&comm);
        CHECK_PATTERN(kept, round);
    }
    MPI_Type_free(&uneven);
}

/* Puts to the right from memory of `kind`, adds there, and gets the sum. */
static void access_right(MPI_Win window, MPI_Aint place, int bytes, kind_t kind, int seed)
{
    const buffer_t out = buffer_filled(kind, bytes, seed);
    const buffer_t in = buffer_create(kind, bytes);
    CHECK_MPI(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, RIGHT, 0, window));
    CHECK_MPI(MPI_Put(out.at, bytes, MPI_BYTE, RIGHT, place, bytes, MPI_BYTE, window));
    CHECK_MPI(MPI_Win_flush(RIGHT, window));
    CHECK_MPI(
        MPI_Accumulate(out.at, bytes, MPI_BYTE, RIGHT, place, bytes, MPI_BYTE, MPI_BOR, window));
    CHECK_MPI(MPI_Win_flush(RIGHT, window));
    CHECK_MPI(MPI_Get(in.at, bytes, MPI_BYTE, RIGHT, place, bytes, MPI_BYTE, window));
    CHECK_MPI(MPI_Win_unlock(RIGHT, window));
    CHECK_PATTERN(in, seed);
}

/* Rank 0 resets its GPU, and goes on with its accesses to that of rank 1. */
static void use_created_window(void)
{
    const buffer_t part = buffer_create(DEVICE, BYTES);
    MPI_Win window = MPI_WIN_NULL;
    CHECK_MPI(MPI_Win_create(part.at, BYTES, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window));
    for (int round = 0; rank == 0 && round < 3; round++) {
        access_right(window, 0, 8, round % 2 ? PAGEABLE : DEVICE, round);
        access_right(window, 0, BYTES, DEVICE, round);
        reset_gpu();
    }
    CHECK_MPI(MPI_Win_free(&window));
    if (rank == 1)
        CHECK_PATTERN(part, 2);
}

static void use_dynamic_window(void)
{
    MPI_Win window = MPI_WIN_NULL;
    CHECK_MPI(MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &window));
    for (int round = 0; round < 3; round++) {
        const buffer_t part = buffer_create(DEVICE, BYTES);
        MPI_Aint place = (MPI_Aint)part.at;
        CHECK_MPI(MPI_Win_attach(window, part.at, BYTES));
        CHECK_MPI(MPI_Sendrecv_replace(&place, 1, MPI_AINT, LEFT, 0, RIGHT, 0, MPI_COMM_WORLD,
                                       MPI_STATUS_IGNORE));
        access_right(window, place, BYTES, DEVICE, rank + round);
        access_right(window, place, 8, PAGEABLE, rank + round);
        CHECK_MPI(MPI_Barrier(MPI_COMM_WORLD));
        CHECK_PATTERN(part, LEFT + round);
        CHECK_MPI(MPI_Win_detach(window, part.at));
        if (round < 2)
            reset_gpu();
    }
    CHECK_MPI(MPI_Win_free(&window));
}

TEST(reset, a_window_outlives_resets, 2, NEEDS_GPU)
{
    use_created_window();
    use_dynamic_window();
}

TEST(reset, there_may_be_more_resets_than_a_process_has_contexts, 1, NEEDS_GPU)
{
    for (int round = 0; round < 18; round++) {
        shift(MPI_COMM_WORLD, 8, MPI_BYTE, 8);
        reset_gpu();
    }
}

TEST(reset, a_buffered_send_outlives_its_gpu, 2, NEEDS_GPU)
{
    static char room[BYTES + MPI_BSEND_OVERHEAD];
    CHECK_MPI(MPI_Buffer_attach(room, sizeof room));
    CHECK_MPI(MPI_Bsend(buffer_filled(DEVICE, BYTES, rank).at, BYTES, MPI_BYTE, RIGHT, 0,
                        MPI_COMM_WORLD));
    reset_gpu();
    const buffer_t in = buffer_create(DEVICE, BYTES);
    CHECK_MPI(MPI_Recv(in.at, BYTES, MPI_BYTE, LEFT, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
    CHECK_PATTERN(in, LEFT);
    CHECK_MPI(MPI_Buffer_detach(&(void *){0}, &(int){0}));
}
