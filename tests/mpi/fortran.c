#include "values.h"

typedef void shift_t(void *out, void *in, int count, int *received);
shift_t shift_with_mpif_h, shift_with_use_mpi, shift_with_use_mpi_f08;

TEST(fortran, each_binding_passes_gpu_memory, 1, 0)
{
    enum { COUNT = 3000 };
    shift_t *const shifts[] = {shift_with_mpif_h, shift_with_use_mpi, shift_with_use_mpi_f08};
    for (size_t i = 0; i < COUNT_OF(shifts); i++) {
        buffer_t out = buffer_filled(DEVICE, COUNT * sizeof(int), i + rank);
        buffer_t in = buffer_create(DEVICE, out.bytes);
        buffer_t expected = on_host(out);
        uint64_t before = delivered_by_weir();
        int received = 0;
        test_context("binding %zu", i);
        shifts[i](out.at, in.at, COUNT, &received);
        CHECK(delivered_by_weir() > before);
        CHECK_EQUAL(received, COUNT);
        CHECK_PATTERN(in, i + LEFT);
        PMPI_Allreduce(MPI_IN_PLACE, expected.at, COUNT, MPI_INT, MPI_BXOR, MPI_COMM_WORLD);
        CHECK_SAME(out, expected);
    }
}

typedef void ask_t(MPI_Fint window, MPI_Aint *base, MPI_Aint *size);
ask_t ask_with_mpif_h, ask_with_use_mpi, ask_with_use_mpi_f08;

TEST(fortran, each_binding_gives_a_windows_own_base_and_size, 1, 0)
{
    ask_t *const asks[] = {ask_with_mpif_h, ask_with_use_mpi, ask_with_use_mpi_f08};
    const buffer_t memory = buffer_create(rank ? PAGEABLE : DEVICE, 24 * KIB);
    MPI_Win window = MPI_WIN_NULL;
    CHECK_MPI(MPI_Win_create(memory.at, (MPI_Aint)memory.bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD,
                             &window));
    for (size_t i = 0; i < COUNT_OF(asks); i++) {
        MPI_Aint base = 0;
        MPI_Aint size = 0;
        test_context("binding %zu", i);
        asks[i](MPI_Win_c2f(window), &base, &size);
        CHECK_EQUAL(base, (uintptr_t)memory.at);
        CHECK_EQUAL(size, memory.bytes);
    }
    CHECK_MPI(MPI_Win_free(&window));
}
