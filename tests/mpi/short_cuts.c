/* The ways by which small messages and host memory are made fast. */
#include "values.h"

#include "gpu/gpu.h"
#include "harness/gauges.h"

#include <errno.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

TEST(short_cuts, a_send_that_has_gone_is_a_request_like_any, 1, 0)
{
    enum { SENDS = 6 };
    MPI_Request requests[SENDS];
    MPI_Status status;
    int flag = 0;
    int index = 0;
    for (int i = 0; i < SENDS; i++)
        CHECK_MPI(MPI_Isend(&i, 1, MPI_INT, RIGHT, 0, MPI_COMM_WORLD, &requests[i]));
#ifdef MPI_ABI_VERSION
    requests[0] = MPI_Request_fromint(MPI_Request_toint(requests[0]));
#else
    requests[0] = MPI_Request_f2c(MPI_Request_c2f(requests[0]));
#endif
    CHECK_MPI(MPI_Request_free(&requests[1]));
    CHECK_MPI(MPI_Request_get_status(requests[0], &flag, &status));
    CHECK(flag && requests[0] != MPI_REQUEST_NULL);
    CHECK_MPI(MPI_Cancel(&requests[0]));
    CHECK_MPI(MPI_Wait(&requests[0], &status));
    MPI_Test_cancelled(&status, &flag);
    CHECK(!flag);
    for (int i = 2; i < SENDS; i++) {
        CHECK_MPI(MPI_Waitany(SENDS, requests, &index, &status));
        CHECK_EQUAL(index, i);
    }
    for (int i = 0; i < SENDS; i++) {
        CHECK(requests[i] == MPI_REQUEST_NULL);
        CHECK_MPI(MPI_Recv(&index, 1, MPI_INT, LEFT, 0, MPI_COMM_WORLD, &status));
        CHECK_EQUAL(index, i);
    }
}

TEST(short_cuts, an_error_late_in_an_array_marks_the_earlier_statuses, 1, 0)
{
    MPI_Comm comm = comm_create(MATCHED_BY_WEIR);
    const int out[2] = {1, 2};
    int in[3] = {0};
    MPI_Request requests[4];
    MPI_Status statuses[4];
    for (int i = 0; i < 4; i++)
        statuses[i].MPI_ERROR = MPI_ERR_OTHER;
    MPI_Irecv(&in[0], 1, MPI_INT, LEFT, 0, comm, &requests[1]);
    MPI_Irecv(&in[1], 1, MPI_INT, LEFT, 1, comm, &requests[2]);
    MPI_Isend(out, 1, MPI_INT, RIGHT, 0, comm, &requests[0]);
    MPI_Isend(out, 2, MPI_INT, RIGHT, 1, comm, &requests[3]);
    CHECK_CLASS(MPI_Waitall(4, requests, statuses), MPI_ERR_IN_STATUS);
    for (int i = 0; i < 4; i++)
        CHECK_CLASS(statuses[i].MPI_ERROR, i == 2 ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
    CHECK_STATUS(statuses[1], LEFT, 0, sizeof(int));
    CHECK_STATUS(statuses[2], LEFT, 1, sizeof(int));
    CHECK(in[0] == 1 && in[1] == 1 && in[2] == 0);
    MPI_Comm_free(&comm);
}

TEST(short_cuts, a_handle_that_comes_back_is_another_communicator, 1, 0)
{
    for (int i = 0; i < 4; i++) {
        MPI_Comm comm = comm_create(i % 2 ? MATCHED_BY_MPI : MATCHED_BY_WEIR);
        const uint64_t before = delivered_by_weir();
        int value = rank;
        CHECK_MPI(
            MPI_Sendrecv_replace(&value, 1, MPI_INT, RIGHT, 0, LEFT, 0, comm, MPI_STATUS_IGNORE));
        CHECK_EQUAL(value, LEFT);
        CHECK_EQUAL(delivered_by_weir() - before, i % 2 == 0);
        MPI_Comm_free(&comm);
    }
}

static void shift(buffer_t out, buffer_t in, uint64_t seed)
{
    buffer_fill(out, seed + (uint64_t)rank);
    CHECK_MPI(MPI_Sendrecv(out.at, (int)out.bytes, MPI_BYTE, RIGHT, 0, in.at, (int)in.bytes,
                           MPI_BYTE, LEFT, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
    CHECK_PATTERN(in, seed + (uint64_t)LEFT);
}

TEST(short_cuts, the_largest_copies_between_gpus_end_where_they_should, 1, NEEDS_GPU)
{
    const size_t bytes = 16 * MIB + 3;
    buffer_t in = buffer_create(DEVICE, bytes + 8);
    buffer_fill(slice(in, bytes + 1, 7), 1);
    shift(buffer_create(DEVICE, bytes), slice(in, 1, bytes), 2);
    CHECK_PATTERN(slice(in, bytes + 1, 7), 1);
}

static atomic_int reads, failing_read;

/* Stands before the C library's, so that one of the reads can fail. */
ssize_t process_vm_readv(pid_t pid, const struct iovec *lvec, unsigned long liovcnt,
                         const struct iovec *rvec, unsigned long riovcnt, unsigned long flags)
{
    if (++reads == failing_read) {
        errno = EFAULT;
        return -1;
    }
    return syscall(SYS_process_vm_readv, pid, lvec, liovcnt, rvec, riovcnt, flags);
}

/* A process may always read its own memory. */
static uint64_t copies_to_self(size_t bytes, int fails)
{
    buffer_t out = buffer_filled(PAGEABLE, bytes, 5);
    buffer_t in = buffer_create(PAGEABLE, bytes);
    const uint64_t before = read_counters().received[WEIR_PATH_HOST_COPY];
    reads = 0;
    failing_read = fails;
    CHECK_MPI(MPI_Sendrecv(out.at, (int)bytes, MPI_BYTE, 0, 0, in.at, (int)bytes, MPI_BYTE, 0, 0,
                           MPI_COMM_SELF, MPI_STATUS_IGNORE));
    failing_read = 0;
    CHECK_PATTERN(in, 5);
    return read_counters().received[WEIR_PATH_HOST_COPY] - before;
}

TEST(short_cuts, a_single_copy_between_cpus_falls_back_on_the_ring, 1, 0)
{
    CHECK_EQUAL(copies_to_self(3 * MIB + 1, 0), 1);
    CHECK_EQUAL(copies_to_self(9 * KIB, 1), 0);
    CHECK_EQUAL(copies_to_self(3 * MIB + 1, 2), 0);
    CHECK_EQUAL(copies_to_self(9 * KIB, 0), 1);
}

static bool kernels_may_spin(buffer_t buffer)
{
    weir_memory_t memory;
    weir_gpu_t *gpu = NULL;
    weir_accelerator()->classify(buffer.at, &memory);
    CHECK_OK(weir_gpu_of_memory(&memory, &gpu));
    weir_progress_lock();
    const bool spins = weir_gpu_spins(gpu);
    weir_progress_unlock();
    return spins;
}

static void send_burst(buffer_t out, buffer_t in, uint64_t seed)
{
    static const size_t sizes[] = {8, 1000, 0, 8 * KIB, 40 * KIB};
    enum { COUNT = COUNT_OF(sizes) };
    MPI_Request requests[2 * COUNT];
    MPI_Status statuses[2 * COUNT];
    buffer_fill(out, seed + (uint64_t)rank);
    for (size_t i = 0, at = 0; i < COUNT; at += sizes[i++]) {
        MPI_Isend(out.at + at, (int)sizes[i], MPI_BYTE, RIGHT, 0, MPI_COMM_WORLD, &requests[i]);
        MPI_Irecv(in.at + at, (int)sizes[i], MPI_BYTE, LEFT, 0, MPI_COMM_WORLD,
                  &requests[COUNT + i]);
    }
    CHECK_MPI(MPI_Waitall(2 * COUNT, requests, statuses));
    CHECK_PATTERN(in, seed + (uint64_t)LEFT);
}

TEST(short_cuts, a_kernel_that_stands_by_takes_later_messages, 1, NEEDS_GPU)
{
    buffer_t out = buffer_create(DEVICE, 48 * KIB + 1008);
    buffer_t in = buffer_create(DEVICE, out.bytes);
    const uint64_t before = read_counters().posted_to_work_slot;
    for (int burst = 0, has_handed = false; burst < 8 || !has_handed; burst++) {
        send_burst(out, in, (uint64_t)burst);
        has_handed = read_counters().posted_to_work_slot > before || !kernels_may_spin(in);
        PMPI_Allreduce(MPI_IN_PLACE, &has_handed, 1, MPI_INT, MPI_LOR, MPI_COMM_WORLD);
    }
}

/* One kernel may serve them all, and must not see what it read before. */
TEST(short_cuts, small_collectives_in_a_row_see_each_others_results, 1, NEEDS_GPU)
{
    buffer_t sum = buffer_create(DEVICE, sizeof(unsigned));
    unsigned value = 3;
    copy_in(sum, &value);
    for (int i = 0; i < 15; i++, value *= (unsigned)ranks)
        CHECK_MPI(MPI_Allreduce(MPI_IN_PLACE, sum.at, 1, MPI_UNSIGNED, MPI_SUM, MPI_COMM_WORLD));
    CHECK_BYTES(sum, &value);
}
