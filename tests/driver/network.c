/* GPU memory and the network: a CUDA-aware MPI, and GPUDirect RDMA on the adapter of tests/net. */
#include "base/counters.h"
#include "base/settings.h"
#include "driver/fixture.h"
#include "net/transport.h"
#include "progress/progress.h"

#include <pthread.h>

enum { BYTES = 256 * KIB };

/* A CUDA-aware MPI ----------------------------------------------------------------------------- */

int real_isend(const void *buffer, int count, MPI_Datatype type, int to, int tag, MPI_Comm comm,
               MPI_Request *request) __asm__("__real_PMPI_Isend");
int noting_isend(const void *buffer, int count, MPI_Datatype type, int to, int tag, MPI_Comm comm,
                 MPI_Request *request) __asm__("__wrap_PMPI_Isend");

static _Thread_local CUcontext context_in_mpi;

int noting_isend(const void *buffer, int count, MPI_Datatype type, int to, int tag, MPI_Comm comm,
                 MPI_Request *request)
{
    context_in_mpi = stand_in_current_context();
    return real_isend(buffer, count, type, to, tag, comm, request);
}

typedef struct {
    weir_net_t *net;
    weir_net_region_t region;
    CUcontext context;
} gpu_memory_t;

static void *put_to_self(void *arg)
{
    const gpu_memory_t *memory = arg;
    CUcontext before = stand_in_current_context();
    const weir_net_remote_t remote = {.rank = 0, .key = memory->region.key};
    weir_net_op_t put = {.local = memory->region.base,
                         .region = &memory->region,
                         .remote = &remote,
                         .offset = BYTES,
                         .bytes = BYTES};
    CHECK_OK(weir_net_put(memory->net, &put));
    CHECK(context_in_mpi == memory->context && stand_in_current_context() == before);
    while (!put.is_complete) {
        CHECK_OK(weir_net_progress(memory->net, &(weir_net_received_t){0}, &(bool){false}));
        CHECK(stand_in_current_context() == before);
    }
    return NULL;
}

/* This MPI cannot read GPU memory, so it gets host memory that is said to be a GPU's. */
TEST(aware_mpi, a_cuda_aware_mpi_has_its_context_and_the_caller_keeps_its_own, 1, 0)
{
    const buffer_t buffer = buffer_filled(PAGEABLE, 2 * (size_t)BYTES, 1);
    gpu_memory_t memory = {
        .region = {.base = buffer.at, .bytes = buffer.bytes, .device = device_at(AMPERE)}};
    memory.context = stand_in_current_context();
    weir_settings.cuda_aware_mpi = true;
    CHECK_OK(weir_transport_mpi.open(MPI_COMM_SELF, &memory.net));
    weir_settings.cuda_aware_mpi = false;
    CHECK_OK(weir_net_register(memory.net, &memory.region));
    stand_in_set_device(TURING);
    put_to_self(&memory);
    pthread_t without_context;
    CHECK_EQUAL(pthread_create(&without_context, NULL, put_to_self, &memory), 0);
    CHECK_EQUAL(pthread_join(without_context, NULL), 0);
    while (!weir_net_deregister(memory.net, &memory.region, false))
        CHECK_OK(weir_net_progress(memory.net, &(weir_net_received_t){0}, &(bool){false}));
    weir_net_close(memory.net);
    CHECK_BYTES(slice(buffer, BYTES, BYTES), buffer.at);
}

/* GPUDirect RDMA ------------------------------------------------------------------------------- */

TEST(rdma, the_driver_says_which_gpus_need_a_flush, 1, 0)
{
    CHECK(device_at(HOPPER_B)->orders_rdma_writes);
    CHECK(!device_at(TURING)->orders_rdma_writes);
}

static uint64_t count_direct_messages(void)
{
    weir_progress_lock();
    const uint64_t count = weir_counters.received[WEIR_PATH_GPUDIRECT];
    weir_progress_unlock();
    return count;
}

/* The adapter makes the copies that it would on a real GPU. */
TEST(rdma, registered_memory_has_its_copies_wait_and_crosses_the_adapter, 2, 0)
{
    const origin_t origins[] = {BY_MALLOC, BY_MAP};
    for (size_t i = 0; i < COUNT_OF(origins); i++) {
        char *at = allocate_on(AMPERE, origins[i], 2 * (size_t)BYTES);
        CUcontext context = stand_in_set_device(TURING);
        weir_region_t *region = NULL;
        CHECK(!stand_in_copies_wait(at));
        CHECK_OK(weir_register(at, 2 * (size_t)BYTES, world, &region));
        CHECK(stand_in_copies_wait(at));
        const uint64_t before = count_direct_messages();
        for (int round = 0, direct = false; !direct; round++) {
            CHECK(round < 1000);
            cpu_fill(contents_of(at, BYTES), (uint64_t)round + (uint64_t)rank);
            shift_right((buffer_t){at, BYTES, DEVICE}, (buffer_t){at + BYTES, BYTES, DEVICE}, 0,
                        world, (stream_t){WEIR_NOW, NULL});
            CHECK_PATTERN(contents_of(at + BYTES, BYTES), (uint64_t)round + (uint64_t)LEFT);
            direct = count_direct_messages() > before;
            MPI_Allreduce(MPI_IN_PLACE, &direct, 1, MPI_INT, MPI_LAND, MPI_COMM_WORLD);
        }
        CHECK_OK(weir_deregister(region));
        CHECK(stand_in_current_context() == context);
    }
}
