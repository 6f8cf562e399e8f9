/* Sends, puts and waits from inside a kernel. */
#include "harness/check_cuda.h"
#include "mp/fixture.h"

#include <comm.h>

enum { ROUNDS = 6 };

static __device__ void add_one(buffer_t buffer)
{
    for (size_t i = threadIdx.x; i < buffer.bytes; i += blockDim.x)
        buffer.at[i]++;
    __syncthreads();
}

struct chain_descs {
    buffer_t buffers[ROUNDS + 1];
    mp::mlx5::send_desc_t sends[ROUNDS];
    mp::mlx5::wait_desc_t waits[ROUNDS][2];
};

static __global__ void pass_on(chain_descs descs)
{
    for (int round = 0; round < ROUNDS; round++) {
        add_one(descs.buffers[round]);
        if (threadIdx.x == 0) {
            mp::device::mlx5::send(descs.sends[round]);
            for (auto &wait : descs.waits[round]) {
                mp::device::mlx5::wait(wait);
                mp::device::mlx5::signal(wait);
            }
        }
        __syncthreads();
    }
}

static void forward_in_one_kernel(kind_t kind, size_t bytes)
{
    test_context("%zu bytes of %s memory", bytes, kind_names[kind]);
    stream_t stream = stream_create(DEVICE_STREAM);
    region_t chain[ROUNDS + 1];
    mp_request_t requests[2 * ROUNDS];
    chain_descs descs;
    for (int i = 0; i <= ROUNDS; i++) {
        chain[i] = region_filled(kind, bytes, i ? 99 : rank);
        descs.buffers[i] = chain[i].buffer;
    }
    for (int i = 0; i < ROUNDS; i++) {
        CHECK_MP(mp_irecv(WHOLE(chain[i + 1], LEFT), &requests[i]));
        CHECK_MP(mp::mlx5::get_descriptors(&descs.waits[i][0], &requests[i]));
        CHECK_MP(mp_send_prepare(WHOLE(chain[i], RIGHT), &requests[ROUNDS + i]));
        CHECK_MP(mp::mlx5::get_descriptors(&descs.sends[i], &requests[ROUNDS + i]));
        CHECK_MP(mp::mlx5::get_descriptors(&descs.waits[i][1], &requests[ROUNDS + i]));
    }
    pass_on<<<1, 256, 0, stream.cuda>>>(descs);
    rig->drain(stream);
    CHECK_INCREMENTED(chain[ROUNDS].buffer, (rank + ROUNDS * (ranks - 1)) % ranks, ROUNDS);
    CHECK_MP(mp_wait_all(2 * ROUNDS, requests));
}

TEST(kernels, a_kernel_sends_what_it_has_received, 1, NEEDS_CUDA)
{
    start_mp();
    for (size_t bytes : {(size_t)8, 4 * KIB, 300 * KIB}) {
        forward_in_one_kernel(PINNED, bytes);
        forward_in_one_kernel(DEVICE, bytes);
    }
    mp_finalize();
}

static __global__ void exchange(comm_dev_descs_t descs, buffer_t out)
{
    add_one(out);
    if (threadIdx.x == 0) {
        gdsync::device::wait_geq(descs->ready[0]);
        mp::device::mlx5::send(descs->tx[0]);
        mp::device::mlx5::wait(descs->wait[0]);
        mp::device::mlx5::signal(descs->wait[0]);
    }
}

TEST(kernels, a_kernel_takes_a_set_of_the_comm_library, 1, NEEDS_CUDA)
{
    CHECK_MP(comm_init(MPI_COMM_WORLD, 0));
    stream_t stream = stream_create(DEVICE_STREAM);
    buffer_t buffers[2] = {buffer_filled(PINNED, KIB, rank), buffer_create(DEVICE, KIB)};
    comm_reg_t regs[2] = {};
    for (int round = 0; round < ROUNDS; round++) {
        const int out = round % 2;
        const int in = 1 - out;
        comm_request_t requests[3];
        CHECK_MP(comm_irecv(buffers[in].at, KIB, MPI_BYTE, &regs[in], LEFT, &requests[0]));
        CHECK_MP(comm_send_ready_on_stream(LEFT, &requests[1], stream.cuda));
        CHECK_MP(comm_prepare_wait_ready(RIGHT));
        CHECK_MP(
            comm_prepare_isend(buffers[out].at, KIB, MPI_BYTE, &regs[out], RIGHT, &requests[2]));
        CHECK_MP(comm_prepare_wait_all(1, requests));
        exchange<<<1, 64, 0, stream.cuda>>>(comm_prepared_requests(), buffers[out]);
        CHECK_MP(comm_wait_all_on_stream(2, requests + 1, stream.cuda));
    }
    CHECK_MP(comm_flush());
    rig->drain(stream);
    CHECK_INCREMENTED(buffers[ROUNDS % 2], (rank + ROUNDS * (ranks - 1)) % ranks, ROUNDS);
    comm_finalize();
}

/* Each wait is for a value that the word before it did not satisfy, and `seen` gets the word. */
static __global__ void follow_word(gdsync::isem32_t word, gdsync::isem32_t passed,
                                   mp::mlx5::send_desc_t put, uint32_t *seen)
{
    using namespace gdsync::device;
    const uint32_t values[] = {2, 1, 4, ~4U};
    for (int step = 0; step < 4; step++) {
        word.value = values[step];
        const int result = step == 0   ? wait_geq(word)
                           : step == 1 ? wait_eq(word)
                           : step == 2 ? wait_and(word)
                                       : wait_nor(word);
        seen[step] = *word.access_once() + result;
        passed.value = step + 1;
        __threadfence_system();
        release(passed);
    }
    mp::device::mlx5::send(put);
}

TEST(kernels, a_kernel_waits_on_each_condition_and_puts, 1, NEEDS_CUDA)
{
    start_mp();
    stream_t stream = stream_create(DEVICE_STREAM);
    const uint32_t words[] = {3, 1, 6, 2};
    region_t seen = region_filled(PINNED, sizeof words, 98);
    buffer_t landed = buffer_filled(PAGEABLE, sizeof words, 99);
    uint32_t *word = word_create(PAGEABLE);
    uint32_t *passed = word_create(PINNED);
    mp::mlx5::isem32_t descs[2];
    mp::mlx5::send_desc_t put;
    mp_window_t window = NULL;
    mp_request_t request = NULL;
    CHECK_MP(mp_window_create(landed.at, landed.bytes, &window));
    CHECK_MP(
        mp_put_prepare(seen.buffer.at, sizeof words, &seen.reg, RIGHT, 0, &window, &request, 0));
    CHECK_MP(mp::mlx5::get_descriptors(&put, &request));
    CHECK_MP(mp::mlx5::get_descriptors(&descs[0], word, 0));
    CHECK_MP(mp::mlx5::get_descriptors(&descs[1], passed, 0));
    follow_word<<<1, 1, 0, stream.cuda>>>(descs[0], descs[1], put, (uint32_t *)seen.buffer.at);
    for (uint32_t step = 0; step < 4; step++) {
        barrier();
        __atomic_store_n(word, words[step], __ATOMIC_RELEASE);
        CHECK_MP(mp_wait32(passed, step + 1, MP_WAIT_GEQ));
    }
    CHECK_MP(mp_wait(&request));
    barrier();
    CHECK_BYTES(landed, words);
    mp_finalize();
}

/* Hangs: run with WEIR_TIMEOUT=1 --------------------------------------------------------------- */

static __global__ void await_set(comm_dev_descs_t descs, uint32_t *result)
{
    *result = descs->n_ready ? gdsync::device::wait_geq(descs->ready[0])
                             : mp::device::mlx5::wait(descs->wait[0]);
}

/* Returns what the kernel's wait did. */
static uint32_t run_set_on_rank_0(void)
{
    stream_t stream = stream_create(DEVICE_STREAM);
    uint32_t *result = word_create(PINNED);
    if (rank == 0)
        await_set<<<1, 1, 0, stream.cuda>>>(comm_prepared_requests(), result);
    rig->drain(stream);
    return *result;
}

TEST(kernel_hangs, a_kernel_names_a_notice, 2, NEEDS_CUDA)
{
    CHECK_MP(comm_init(MPI_COMM_WORLD, 0));
    CHECK_MP(comm_prepare_wait_ready(RIGHT));
    CHECK_EQUAL(run_set_on_rank_0(), rank ? 0 : gdsync::ERROR_TIMEOUT);
    expect_timeout("a notice that rank 1 is ready");
}

TEST(kernel_hangs, a_kernel_names_a_receive, 2, NEEDS_CUDA)
{
    CHECK_MP(comm_init(MPI_COMM_WORLD, 0));
    comm_reg_t reg = NULL;
    comm_request_t request = NULL;
    CHECK_MP(comm_irecv(buffer_create(PINNED, 100).at, 100, MPI_BYTE, &reg, RIGHT, &request));
    CHECK_MP(comm_prepare_wait_all(1, &request));
    run_set_on_rank_0();
    expect_timeout("a receive of 100 bytes from rank 1 (mp_irecv)");
}
